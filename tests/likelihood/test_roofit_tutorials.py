"""The models of RooFit's tutorials give what RooFit 6.40 gives on the same data."""

import json

import numpy as np
import pytest
from likelihood.roofit_numbers import NUMBERS, datasets
from scipy.special import erf

import pystatmodel as psm

DATA = datasets()


def free(name, value, low, high):
    return psm.Parameter(name, value, bounds=(low, high))


def agrees(likelihood, name):
    fit, known = likelihood.fit(), json.loads(NUMBERS.read_text())[name]
    assert fit.valid
    assert set(fit.errors) == set(known)
    for key, (value, error) in known.items():
        assert fit.values[key] == pytest.approx(value, abs=0.01 * error), key
        assert fit.errors[key] == pytest.approx(error, rel=0.01), key


@pytest.mark.parametrize("name", ["left", "sidebands", "sidebands extended", "sidebands sum"])
def test_rf204b_ranges(name):
    x = psm.Observable("x", 10, 100)
    model = psm.Exponential(x, free("alpha", -0.04, -0.1, 0))
    if name == "sidebands sum":
        yields = [free("ns", 1000, -20_000, 20_000), free("nb", 10_000, 0, 20_000)]
        model = psm.Mixture([psm.Gaussian(x, 40, 10), model], yields=yields)
    elif name == "sidebands extended":
        model = model.extended(free("n", 10_000, 0, 20_000))
    ranges = {x: (10, 20) if name == "left" else [(10, 20), (60, 100)]}
    agrees(psm.Likelihood(model, DATA["falling"], ranges=ranges), f"rf204b {name}")


def test_rf204b_yield_from_one_sideband():
    """Here RooFit's HESSE gives the slope 0.0036, against 0.0063 in its fit without a yield."""
    x = psm.Observable("x", 10, 100)
    model = psm.Exponential(x, free("alpha", -0.04, -0.1, 0)).extended(free("n", 1e4, 0, 2e4))
    fit = psm.Likelihood(model, DATA["falling"], ranges={x: (10, 20)}).fit()
    slope, error = json.loads(NUMBERS.read_text())["rf204b left"]["alpha"]
    assert (fit.values["alpha"], fit.errors["alpha"]) == pytest.approx((slope, error), rel=2e-3)
    share = np.expm1(10 * slope) / np.expm1(90 * slope)
    assert fit.values["n"] == pytest.approx(np.sum(DATA["falling"] <= 20) / share, rel=1e-3)


def test_rf501_simultaneous():
    x, sigma = psm.Observable("x", -8, 8), free("sigma", 0.3, 0.1, 10)

    def channel(name, mean, fraction, coefficients):
        parts = [psm.Gaussian(x, mean, sigma), psm.Chebyshev(x, coefficients)]
        return psm.Likelihood(psm.Mixture(parts, fractions=[fraction]), DATA[name])

    a, b = (
        [free("a0", -0.1, -1, 1), free("a1", 0.004, -1, 1)],
        [free("b0", -0.1, -1, 1), free("b1", 0.5, -0.1, 1)],
    )
    physics = channel("physics", free("mean", 0, -8, 8), free("f", 0.2, 0, 1), a)
    agrees(
        physics + channel("control", free("centre", -3, -8, 8), free("g", 0.5, 0, 1), b), "rf501"
    )


@pytest.mark.parametrize("measured", [None, 0.8, 0.2])
def test_rf604_constraints(measured):
    x, f = psm.Observable("x", -10, 10), free("f", 0.5, 0, 1)
    peak = psm.Gaussian(x, free("m", 0, -10, 10), free("s", 2, 0.1, 10))
    constraints = [psm.GaussianConstraint(f, measured, 0.1)] if measured else []
    model = psm.Mixture([peak, psm.Uniform(x)], fractions=[f])
    agrees(psm.Likelihood(model, DATA["few"], constraints=constraints), f"rf604 {measured}")


@pytest.mark.parametrize("name", ["plain", "extended"])
def test_rf611_weights(name):
    model = psm.Polynomial(psm.Observable("x", -1, 1), [free("c0", 0, -1, 1), free("c1", 0, -1, 1)])
    model = model.extended(free("n", 900, 0, 2000)) if name == "extended" else model
    agrees(psm.Likelihood(model, DATA["angle"], weights=DATA["weight"]), f"rf611 {name}")


def test_rf701_efficiency():
    x, a, c = psm.Observable("x", -10, 10), free("a", 0.4, 0, 1), free("c", -1, -10, 10)
    rate, cut = 1 - a + a * np.cos((x - c) / 5), psm.Category("cut", ["reject", "accept"])
    data = {"x": DATA["passing"], "cut": DATA["cut"]}
    chosen = psm.Formula(cut, cut.select({"accept": rate, "reject": 1 - rate}))
    for model in (chosen, psm.Binomial(psm.Observable("cut"), 1, rate)):
        agrees(psm.Likelihood(model, data), "rf701")


def test_rf703_acceptance():
    t = psm.Observable("t", 0, 5)
    decay = psm.Exponential(t, free("tau", -1.54, -4, -0.1))
    model = psm.Product([decay, psm.Formula(t, 0.5 * (erf((t - 1) / 0.5) + 1))])
    agrees(psm.Likelihood(model, DATA["time"]), "rf703")
