"""Every kind of inference on a HistFactory model, against the same model written with PDFs."""

import numpy as np
import pytest

import pystatmodel as psm


@pytest.fixture(scope="module")
def twins():
    mu, alpha = psm.Parameter("mu", 1, bounds=(0, 10)), psm.Parameter("alpha", 0, bounds=(-5, 5))
    signal = psm.Sample("signal", [10], psm.NormFactor(mu))
    background = psm.Sample("background", [30], psm.HistoSys(alpha, [26], [34]))
    rate = psm.Poisson(psm.Observable("n"), 10 * mu + 30 + 4 * alpha)
    return (
        psm.HistFactory(psm.Channel("a", [41], [signal, background])),
        psm.Likelihood(rate, 41, constraints=[psm.GaussianConstraint(alpha, 0, 1)]),
    )


def test_profiles_and_asymptotic_tests(twins):
    def answers(likelihood):
        test = psm.HypoTest(likelihood, "mu")
        interval, limit = psm.ProfileLikelihood(likelihood, "mu").interval(), test.upper_limit()
        return [*interval, limit.observed, *limit.expected, test.discovery().significance]

    np.testing.assert_allclose(*map(answers, twins), rtol=1e-4)


def test_toys(twins):
    ours, theirs = (psm.HypoTest(each, "mu", toys=4000, rng=1).cls(2.0).cls for each in twins)
    assert ours == pytest.approx(theirs, abs=0.025)
    pulls = psm.ToyStudy(twins[0], {"mu": 4}).run(2000, rng=1).pulls["alpha"]
    assert np.std(pulls) == pytest.approx(1, abs=0.05)


def test_neyman_construction(twins):
    ours, theirs = (psm.NeymanConstruction(each, "mu", toys=1000, rng=1) for each in twins)
    assert list(ours.interval(0.9)) == pytest.approx(list(theirs.interval(0.9)), abs=0.2)
    signal = psm.Sample("signal", [1], psm.NormFactor(psm.Parameter("s", 1, bounds=(0, 50))))
    count = psm.HistFactory(psm.Channel("a", [6], [signal, psm.Sample("background", [3])]))
    interval = psm.NeymanConstruction(count, "s").interval(0.9)
    assert list(interval) == pytest.approx([0.1519, 8.4693], abs=1e-3)


def test_sampler(twins):
    ours, theirs = (psm.Sampler(each).run(500, rng=1) for each in twins)
    assert ours.mean["mu"] == pytest.approx(theirs.mean["mu"], abs=0.12)
    assert ours.std["mu"] == pytest.approx(theirs.std["mu"], rel=0.15)
