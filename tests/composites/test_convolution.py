import numpy as np
import pytest
from composites.checks import check_asimov, check_derivatives, check_pickle, check_sampling
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pystatmodel as psm
from pystatmodel import Convolution, Gaussian
from pystatmodel.compiler import compute
from pystatmodel.expression import tabulate

normal = stats.norm.pdf
SAMPLE = np.random.default_rng(1).normal(5, 3, 300)
EDGES, CONTENTS = np.linspace(-2, 12, 141), np.random.default_rng(1).uniform(0, 1, 140)


def steps(width):
    return lambda v: -np.diff(special.ndtr((v[:, None] - EDGES) / width)) @ CONTENTS


def landau(v):
    t = np.arange(-5, 60, 0.1)
    return normal(v[:, None] - t, 0, 2) @ stats.landau.pdf(t, 5 + np.log(np.pi / 2), np.pi / 2)


#: name: the range, the two PDFs, and a function proportional to the right result.
CASES = {
    "far tails": (
        (-2, 2),
        lambda x: (Gaussian(x, 0, 0.06), Gaussian(x, 0.5, 0.08)),
        lambda v: normal(v, 0.5, 0.1),
    ),
    "either order": (
        (5200, 5400),
        lambda x: (Gaussian(x, 0, 6), Gaussian(x, 5280, 8)),
        lambda v: normal(v, 5280, 10),
    ),
    "narrow resonance": (
        (60, 120),
        lambda x: (psm.BreitWigner(x, 90, 2e-4), Gaussian(x, 0, 2)),
        lambda v: special.voigt_profile(v - 90, 2, 1e-4),
    ),
    "heavy tails": (
        (60, 120),
        lambda x: (psm.BreitWigner(x, 90, 1), psm.BreitWigner(x, 0, 2)),
        lambda v: 1 / (2.25 + (v - 90) ** 2),
    ),
    "exponential": (
        (0, 10),
        lambda x: (psm.Exponential(x, -0.5), Gaussian(x, 0, 2)),
        lambda v: np.exp(-v / 2),
    ),
    "polynomial": (
        (0, 10),
        lambda x: (psm.Polynomial(x, [0, 1]), Gaussian(x, 0, 2)),
        lambda v: 5 + v * v,
    ),
    "step": (
        (-3, 10),
        lambda x: (psm.Formula(x, np.where(x > 0, np.exp(-x / 1.5), 0)), Gaussian(x, 0, 0.3)),
        lambda v: stats.exponnorm.pdf(v, 5, 0, 0.3),
    ),
    "two supports": (
        (-1, 10),
        lambda x: (psm.Gamma(x, 2, 1), psm.Gamma(x, 3, 1)),
        lambda v: stats.gamma.pdf(v, 5),
    ),
    "landau": ((-10, 30), lambda x: (psm.Landau(x, 5, 1), Gaussian(x, 0, 2)), landau),
    "fractions of a resolution": (
        (80, 100),
        lambda x: (
            Gaussian(x, 90, 1),
            psm.Mixture([Gaussian(x, 0, 1), Gaussian(x, 1, 3)], fractions=[0.7]),
        ),
        lambda v: 0.7 * normal(v, 90, 2**0.5) + 0.3 * normal(v, 91, 10**0.5),
    ),
    "fractions of a model": (
        (0, 20),
        lambda x: (
            psm.Mixture([Gaussian(x, 10, 0.6), psm.Uniform(x)], fractions=[0.3]),
            Gaussian(x, 0, 0.8),
        ),
        lambda v: 0.3 * normal(v, 10, 1) + 0.7 / 20,
    ),
    "nested": (
        (80, 100),
        lambda x: (Gaussian(x, 90, 2), Convolution(psm.BreitWigner(x, 0, 1), Gaussian(x, 1, 2))),
        lambda v: special.voigt_profile(v - 91, 8**0.5, 0.5),
    ),
    "template": (
        (0, 10),
        lambda x: (psm.Template(x, (CONTENTS, EDGES)), Gaussian(x, 0, 0.05)),
        steps(0.05),
    ),
    "template as resolution": (
        (0, 10),
        lambda x: (Gaussian(x, 0, 0.5), psm.Template(x, (CONTENTS, EDGES))),
        steps(0.5),
    ),
    "two templates": (
        (-2, 4),
        lambda x: (psm.Template(x, ([1], [0, 2])), psm.Template(x, ([1], [-1, 1]))),
        lambda v: np.maximum(0, 2 - abs(v - 1)),
    ),
    "kde": (
        (0, 10),
        lambda x: (psm.KDE(x, SAMPLE, bandwidth=0.3), Gaussian(x, 0, 0.4)),
        lambda v: normal(v[:, None], SAMPLE, 0.5).sum(axis=1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_closed_forms(name):
    limits, parts, right = CASES[name]
    points = np.linspace(*limits, 1201)
    expected = right(points) / integrate.simpson(right(points), x=points)
    found = Convolution(*parts(psm.Observable("x", *limits))).pdf(points)
    np.testing.assert_allclose(found, expected, 1e-6, 1e-100)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(-3, 1), st.floats(-3, 1), st.floats(-1, 11))
@example(0, 0, 5e-324)
@example(0, 0, 1e-310)
def test_any_voigt_profile(log_width, log_sigma, mean):
    x, (m, w, s) = psm.Observable("x", 0, 10), (psm.Parameter(name, 1) for name in "mws")
    values = {m: mean, w: 10**log_width, s: 10**log_sigma}
    points = np.r_[np.linspace(0, 10, 50), mean + np.linspace(-5, 5, 50) * values[s]].clip(0, 10)
    found = Convolution(psm.BreitWigner(x, m, w), Gaussian(x, 0, s)).pdf(points, values)
    np.testing.assert_allclose(found, psm.Voigtian(x, m, w, s).pdf(points, values), 1e-5)


def test_convolution_off_centre():
    x = psm.Observable("x", -1, 4)
    model = Convolution(Gaussian(x, 0, 0.6), Gaussian(x, 0.5, 0.8))
    assert model.pdf(0.5) == pytest.approx(0.427609, abs=1e-6)
    assert model.mean() == pytest.approx(0.637889, abs=1e-6)
    assert model.sample(100_000, rng=1)["x"].mean() == pytest.approx(0.637889, abs=3 * 0.0028)
    check_sampling(model)


def test_convolution_in_composite():
    x, s = psm.Observable("x", -10, 10), psm.Parameter("s", 3, bounds=(0, 10))
    peak, resolution = Gaussian(x, 0, s), Gaussian(x, 0, 4)
    plain = Convolution(peak, resolution)
    product = Convolution(psm.Product([peak, psm.Uniform(x)]), resolution)
    mixture = psm.Mixture([plain, peak], fractions=[0.5])
    right = {3: [0.0835919, 0.0835919, 0.1083434], 7.5: [0.0617076, 0.0617076, 0.0633842]}
    for value in 3, 7.5, 3:
        found = [pdf.pdf(0, {s: value}) for pdf in (plain, product, mixture)]
        assert found == pytest.approx(right[value], abs=1e-7)


@pytest.mark.parametrize("limits", [(-2, 5), (-2, np.inf), (-np.inf, np.inf)])
@pytest.mark.parametrize("per_event", [False, True])
def test_fits_equal_those_of_the_closed_form(limits, per_event):
    x, error = psm.Observable("x", *limits), psm.Observable("error", 0, 5)
    m, s = psm.Parameter("m", 0.5), psm.Parameter("s", 1.0, bounds=(0.1, 5))
    width = error if per_event else 0.7
    exact = Gaussian(x, m, np.hypot(s, width))
    data = exact.sample(100, given={"error": np.linspace(0.2, 1, 100)}, rng=1)
    model = Convolution(Gaussian(x, m, s), Gaussian(x, 0, width))
    ours, right = psm.Likelihood(model, data), psm.Likelihood(exact, data)
    assert ours.nll() == pytest.approx(right.nll(), abs=1e-6)
    np.testing.assert_allclose(ours.hessian(), right.hessian(), 1e-6)
    assert ours.fit().values[s] == pytest.approx(right.fit().values[s], abs=1e-4)
    assert stats.kstest(exact.cdf(ours.toy(rng=1).data), "uniform").pvalue > 1e-3


def test_binned_toys_and_asimov_data():
    x, n = psm.Observable("x", -3, 10), psm.Parameter("n", 1000, bounds=(0, None))
    start, s = psm.Parameter("start", 0.2), psm.Parameter("s", 0.5, bounds=(0.05, 5))
    decay = psm.Formula(x, np.where(x > start, np.exp(-x / 1.5), 0)).extended(n)
    model = Convolution(decay, Gaussian(x, 0, s))
    events = model.sample(rng=1)["x"]
    for data in events, np.histogram(events, 26, (-3, 10)):
        likelihood = psm.Likelihood(model, data)
        check_derivatives(likelihood)
        check_asimov(likelihood, {"start": 0.4, "s": 0.3, "n": 900})
        check_pickle(likelihood)


def test_a_smeared_template_has_derivatives():
    x = psm.Observable("x", 0, 10)
    bias, s = psm.Parameter("bias", 0.1), psm.Parameter("s", 0.5, bounds=(0.05, 5))
    model = Convolution(psm.Template(x, np.histogram(SAMPLE, 12)), Gaussian(x, bias, s))
    for data in SAMPLE, np.histogram(SAMPLE, 10, (0, 10)):
        check_derivatives(psm.Likelihood(model, data))
    check_asimov(psm.Likelihood(model, SAMPLE), {"bias": 0.3, "s": 0.8})


def test_a_narrow_peak_is_found_by_what_holds_it():
    x = psm.Observable("x", 0, 1000)
    peak = Convolution(Gaussian(x, 123.4, 0.003), Gaussian(x, 0, 0.004))
    weighted = psm.Product([peak, psm.Formula(x, x)])
    assert weighted.pdf(123.4) == pytest.approx(normal(0, 0, 0.005), 1e-5)


def test_a_measured_resolution_may_lie_outside_the_range():
    x, points, residuals = psm.Observable("x", 60, 120), np.linspace(80, 100, 9), SAMPLE - 5
    counts, edges = np.histogram(residuals, 10)
    template, kde = psm.Template(x, (counts, edges)), psm.KDE(x, residuals, bandwidth=0.8)
    boxes = -np.diff(special.ndtr((points[:, None] - 90 - edges) / 0.6)) / np.diff(edges)
    right = boxes @ counts / 300, normal(points[:, None], 90 + residuals).mean(axis=1)
    for resolution, expected in zip((template, kde), right, strict=True):
        found = Convolution(Gaussian(x, 90, 0.6), resolution).pdf(points)
        np.testing.assert_allclose(found, expected, 1e-6)
        with pytest.raises(ValueError, match="range and the units"):
            resolution.pdf(90)


def test_a_table_that_cannot_be_resolved_is_undefined():
    x = psm.Observable("x", 0, 1)
    table = tabulate(np.where(np.sin(1e5 * x) > 0, 1, 2), x, 0, 1)
    assert np.isnan(compute([table], {x: np.array([0.3])})[0]).all()


def test_what_has_no_convolution_raises():
    x, y = psm.Observable("x", 0, 10), psm.Observable("y")
    with pytest.raises(ValueError, match="infinite"):
        Convolution(psm.Exponential(x, -0.5), psm.BreitWigner(x, 0, 2)).pdf(1)
    with pytest.raises(ValueError, match="share their variables"):
        Convolution(Gaussian(x, 0, 1), Gaussian(y, 0, 1))
    with pytest.raises(ValueError, match="discrete"):
        Convolution(psm.Poisson(x, 1), psm.Poisson(x, 1))
