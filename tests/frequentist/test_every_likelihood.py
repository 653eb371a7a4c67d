"""Every method, on every kind of likelihood."""

import numpy as np
import pytest
from counting import bump, s
from pytest import approx

import pystatmodel as psm

m, EDGES = psm.Observable("m", 0, 10), np.linspace(0, 10, 6)
b = psm.Parameter("b", 1000, bounds=(0, None))
SIGNAL, BACKGROUND = np.array([0, 2, 6, 2, 0.0]), np.array([300, 250, 200, 150, 100.0])
COUNTS = np.array([291, 262, 226, 161, 95])


def peak_on(background):
    return psm.Mixture([psm.Gaussian(m, 5, 1), background], yields=[s, b])


def falling():
    return psm.Exponential(m, psm.Parameter("slope", -0.1, bounds=(-2, 2)))


def binned():
    return psm.Likelihood(peak_on(falling()), (COUNTS, EDGES))


def multinomial():
    model = psm.Mixture([psm.Gaussian(m, 5, 1), falling()], fractions=[s / (s + 1000)])
    return psm.Likelihood(model, (COUNTS, EDGES))


def barlow_beeston():
    template = psm.Template(m, (10 * BACKGROUND, EDGES), uncertainty="lite")
    return psm.Likelihood(peak_on(template), (COUNTS, EDGES))


def envelope():
    line = psm.Chebyshev(m, [psm.Parameter("tilt", -0.4, bounds=(-0.9, 0.9))])
    return psm.Likelihood(peak_on(psm.Envelope([falling(), line])), (COUNTS, EDGES))


def gaussian():
    expected = s * SIGNAL / 10 + b * BACKGROUND / 1000
    return psm.GaussianLikelihood(COUNTS, expected, np.diag(BACKGROUND) + 20)


def histfactory():
    strength = {"name": "s", "type": "normfactor", "data": None}
    modifiers = [
        {"name": "rate", "type": "normsys", "data": {"hi": 1.1, "lo": 0.9}},
        {"name": "shape", "type": "shapesys", "data": (0.02 * BACKGROUND).tolist()},
    ]
    samples = [
        {"name": "signal", "data": (SIGNAL / 10).tolist(), "modifiers": [strength]},
        {"name": "background", "data": BACKGROUND.tolist(), "modifiers": modifiers},
    ]
    config = {"poi": "s", "parameters": [{"name": "s", "bounds": [[0, 500]]}]}
    return psm.load_histfactory(
        {
            "channels": [{"name": "only", "samples": samples}],
            "observations": [{"name": "only", "data": COUNTS.tolist()}],
            "measurements": [{"name": "search", "config": config}],
            "version": "1.0.0",
        }
    )


def mixed():
    model = psm.Uniform(m).extended(s + 2000)
    return bump(12, 200) + psm.Likelihood(model, ([1010, 1022], [0, 5, 10]))


KINDS = [binned, multinomial, barlow_beeston, envelope, gaussian, histfactory, mixed]


@pytest.mark.parametrize("kind", KINDS)
def test_toys_agree_with_large_sample_results(kind):
    likelihood = kind()
    asymptotic, toys = (psm.HypoTest(likelihood, "s", toys=n, rng=1) for n in (None, 300))
    limit = asymptotic.upper_limit()
    # A choice between models widens the toys' distribution a little.
    slack = 0.1 * (kind is envelope)

    found = toys.upper_limit()
    assert found.observed == approx(limit.observed, abs=4 * found.error + slack * limit.observed)
    found, exact = toys.discovery(), asymptotic.discovery().p_value
    assert found.p_value == approx(exact, abs=4 * found.p_error + slack)
    between = psm.HypoTest.between(likelihood.fix({"s": 0}), likelihood, toys=300, rng=1)
    assert between.statistic == approx(found.statistic, abs=1e-4 + 10 * slack)
    assert between.p_value == approx(exact, abs=4 * between.p_error + slack)

    interval = psm.NeymanConstruction(likelihood, "s", toys=200, rng=1).interval()
    upper = psm.ProfileLikelihood(likelihood, "s").interval().upper
    assert interval.upper == approx(upper, abs=4 * interval.upper_error + slack * upper)

    study = psm.ToyStudy(likelihood, {"s": 2 * limit.observed}).run(300, rng=1)
    assert study.pulls["s"].std() == approx(1, abs=0.15 + 2 * slack) and not study.failed

    fit = likelihood.fit()
    assert 0.01 < psm.goodness_of_fit(fit, "ks", toys=50, rng=1).p_value <= 1
    if kind is not mixed:
        exact, found = psm.goodness_of_fit(fit), psm.goodness_of_fit(fit, toys=200, rng=1)
        assert np.mean(found.null_toys) == approx(exact.dof, abs=0.65)
