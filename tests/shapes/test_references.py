"""Recorded numbers: RooFit's, and the right answers to known traps."""

import decay_data
import numpy as np
import pytest
from workloads import reference

import pystatmodel as psm

P = psm.Parameter


def test_densities_equal_roofit():
    for case in reference("shapes.json")["cases"]:
        model = getattr(psm, case["shape"])(psm.Observable("x", *case["range"]), *case["args"])
        assert model.pdf(case["x"]) == pytest.approx(case["pdf"], rel=1e-8), case


def assert_fit_equals(model, data, nll, recorded):
    """The numbers come from tests/calibration/roofit_shapes.py, with RooFit 6.40."""
    fit = psm.Likelihood(model, data).fit()
    assert fit.valid
    assert fit.nll == pytest.approx(nll, abs=1e-3)
    for name, (value, error) in recorded.items():
        assert fit.values[name] == pytest.approx(value, abs=0.02 * error)
        assert fit.errors[name] == pytest.approx(error, rel=0.005)


T = psm.Observable("t", -10, 10)
MIXED, FLAVOUR = psm.Category("mixed", [-1, 1]), psm.Category("flavour", [-1, 1])
TAU, DM = P("tau", 1.5, bounds=(0.5, 3)), P("dm", 0.5, bounds=(0.1, 1))


def test_decay_with_errors_by_event_equals_roodecay():
    error, scale = psm.Observable("error", 0.1, 5), P("scale", 1, bounds=(0.1, 5))
    model = psm.Decay(T, TAU, scale * error, P("bias", 0) * error, double_sided=True)
    recorded = {"bias": (0.21317, 0.03091), "scale": (1.09894, 0.0531), "tau": (1.57171, 0.03807)}
    assert_fit_equals(model, decay_data.with_errors(), 11487.0304, recorded)


def test_mixing_equals_roobmixdecay():
    mistag, dw = psm.Observable("mistag", 0, 0.5), P("dw", 0, bounds=(-0.09, 0.09))
    terms = {"cosh": 1 - FLAVOUR * dw, "cos": MIXED * (1 - 2 * mistag)}
    model = psm.MixingDecay(T, [MIXED, FLAVOUR], TAU, DM, 0, **terms, sigma=0.3, double_sided=True)
    recorded = {"dm": (0.47503, 0.0118), "dw": (0.04784, 0.00934), "tau": (1.55827, 0.01868)}
    assert_fit_equals(model, decay_data.mixing(), 26406.8507, recorded)


def test_cp_violation_equals_roobdecay():
    d, c, s = (P(name, v, bounds=(-1, 1)) for name, v in (("d", 0.4), ("c", 0.2), ("s", 0.6)))
    terms = {"sinh": d, "cos": FLAVOUR * c, "sin": FLAVOUR * s}
    model = psm.MixingDecay(T, FLAVOUR, TAU, DM, 0.2, **terms, sigma=0.3, double_sided=True)
    recorded = {
        "c": (0.33941, 0.0131),
        "d": (0.49496, 0.04036),
        "dm": (0.48174, 0.01031),
        "s": (0.69304, 0.01649),
        "tau": (1.55358, 0.01754),
    }
    assert_fit_equals(model, decay_data.cp_violation(), 21574.2337, recorded)


def test_decay_subrange():
    t, unbounded = psm.Observable("t", 0), psm.Observable("t")
    assert psm.Exponential(t, -1).integral((1, 2)) == pytest.approx(0.232544, abs=1e-6)
    assert psm.Decay(unbounded, 1, 0.1).integral((1, 2)) == pytest.approx(0.233710, abs=1e-6)


def test_far_tail_norm():
    for ends in ((9, 10), (-10, -9)):
        share = psm.Gaussian(psm.Observable("x"), 0, 1).integral(ends)
        assert share == pytest.approx(1.128512e-19, rel=1e-6, abs=0)
    assert psm.Gaussian(psm.Observable("x", 9, 10), 0, 1).pdf(9) == pytest.approx(9.109138)
    assert psm.Gaussian(psm.Observable("x", 40, 41), 0, 1).pdf(40) == pytest.approx(40.02497)


@pytest.mark.parametrize("n", 1 + np.array([0, 1e-9, -1e-9, 1e-5, -1e-5]))
def test_crystal_ball_n_near_one(n):
    model = psm.CrystalBall(psm.Observable("x", -10, 5), 0, 1, 1, P("n", n))
    assert model.pdf(0) == pytest.approx(0.28526387 + 0.061615 * (n - 1), abs=1e-8)
    assert psm.Likelihood(model, 0.0).gradient() == pytest.approx([-0.21599], abs=1e-5)


def test_crystal_ball_large_n():
    model = psm.CrystalBall(psm.Observable("x", -10, 5), 0, 1, 1, 200)
    assert model.pdf([0, -3]) == pytest.approx([0.3678607, 0.0304973], abs=1e-7)


def test_poisson_open_range():
    share = psm.Poisson(psm.Observable("n"), 100).integral((99.5, np.inf))
    assert share == pytest.approx(0.513299, abs=1e-6)
