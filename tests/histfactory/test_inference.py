"""Every kind of inference on a HistFactory model, against the same model written with PDFs."""

import numpy as np
import pytest
from workspaces import sbottom

import pystatmodel as psm
from pystatmodel.fitting import minimise
from pystatmodel.frequentist.landscape import lowest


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


def test_toy_fits_leave_the_well_of_a_one_sided_systematic():
    patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
    likelihood = psm.load_histfactory(sbottom("RegionA/BkgOnly.json"), [patch])
    fit, which = likelihood.fit(), np.arange(200)
    objective = likelihood.toys(fit.values, len(which), np.random.default_rng(3)).objective
    plain = minimise(objective, np.tile(fit.minimum.point, (len(which), 1)), which)
    best = lowest(objective, fit.minimum.point, which)
    assert best.converged.all()
    assert (best.values <= plain.values).all()
    assert (best.values < plain.values - 0.1).any()


def test_the_lower_of_two_wells_is_found():
    """Both variations raise the first bin; the second bin prefers one sign, slightly."""
    alpha = psm.Parameter("alpha", 0.5, bounds=(-5, 5))
    even = psm.HistoSys(alpha, down=[130, 102], up=[130, 98])
    likelihood = psm.HistFactory(psm.Channel("a", [135, 110], psm.Sample("s", [100, 100], even)))
    grid = np.linspace(-2, 2, 4001)[:, None]
    values = likelihood.objective.value(grid)
    assert values[3000] < values[2000]  # the way down from the start leads to the other well
    assert likelihood.fit().values[alpha] == pytest.approx(grid[values.argmin(), 0], abs=2e-3)
    assert grid[values.argmin()] < -0.9
