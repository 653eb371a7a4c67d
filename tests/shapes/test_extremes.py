"""Far tails, poles, edges, and arguments at which a formula changes its form."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import pystatmodel as psm
from pystatmodel.compiler import compute
from pystatmodel.model.shapes.hypatia import scaled_bessel_k

P, approx = psm.Parameter, pytest.approx
X = psm.Observable("x")


def on(low, high=None):
    return psm.Observable("x", low, high)


@pytest.mark.parametrize(
    ("model", "exponent"),
    [
        (psm.Laplace(on(2000, 2003), 0, 1), lambda x: -x),
        (psm.Laplace(on(-2003, -2000), 0, 1), lambda x: x),
        (psm.Gamma(on(2000, 2003), 2.5, 1), lambda x: 1.5 * mpmath.log(x) - x),
        (psm.Gamma(on(1, 1.01), 500, 1), lambda x: 499 * mpmath.log(x) - x),
        (psm.ChiSquared(on(4000, 4010), 3), lambda x: mpmath.log(x) / 2 - x / 2),
        (psm.Beta(on(0.9, 0.901), 2, 1000), lambda x: mpmath.log(x) + 999 * mpmath.log(1 - x)),
        (psm.LogNormal(on(100, 101), 0, 0.1), lambda x: -50 * mpmath.log(x) ** 2 - mpmath.log(x)),
        (psm.Decay(on(2000, 2003), 1, 0.1), lambda x: -x),
        (psm.Decay(on(2000, 2003), 1), lambda x: -x),
        (psm.Decay(on(-2003, -2000), 1, P("s", 0), double_sided=True), lambda x: x),
        (psm.Decay(on(-5.01, -5), 1, 0.1), lambda x: mpmath.log(mpmath.ncdf(10 * x - 0.1)) - x),
        (psm.BifurcatedGaussian(on(-50.1, -50), 0, 1, 2), lambda x: -x * x / 2),
        (psm.StudentT(on(1e9, 2e9), 0, 1, 50), lambda x: -51 * mpmath.log(x)),
        (psm.Cauchy(on(1e9, 2e9), 0, 1), lambda x: -2 * mpmath.log(x)),
        (psm.PowerLaw(on(1e9, 1.01e9), -80), lambda x: -80 * mpmath.log(x)),
        (psm.PowerLaw(on(1, 3), -1), lambda x: -mpmath.log(x)),
        (
            psm.JohnsonSU(on(1e3, 1.01e3), 0, 1, 0, 9),
            lambda x: -40.5 * mpmath.asinh(x) ** 2 - mpmath.log(1 + x * x) / 2,
        ),
        (
            psm.Argus(on(0.1, 0.11), 1, 2000),
            lambda x: mpmath.log(x * mpmath.sqrt(1 - x * x)) - 2000 * x * x,
        ),
        (psm.Polynomial(on(1e9, 1e9 + 1), [0, 0, 1]), lambda x: 3 * mpmath.log(x)),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_ranges_in_a_far_tail(model, exponent):
    low, high = model.variables[0].lower, model.variables[0].upper
    with mpmath.workdps(30):
        start = exponent(mpmath.mpf(low))
        area = mpmath.quad(lambda x: mpmath.exp(exponent(x) - start), [low, high])
    assert model.pdf(low) * float(area) == approx(1, rel=1e-8)


@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (psm.Gamma(X, 0.02, 3), stats.gamma(0.02, 0, 3)),
        (psm.Gamma(X, 1e6, 3), stats.gamma(1e6, 0, 3)),
        (psm.ChiSquared(X, 1000), stats.chi2(1000)),
        (psm.Beta(X, 0.05, 0.5), stats.beta(0.05, 0.5)),
        (psm.Beta(X, 3, 1e6), stats.beta(3, 1e6)),
        (psm.StudentT(X, 0, 1, 0.3), stats.t(0.3)),
        (psm.StudentT(X, 0, 1, 101), stats.t(101)),
        (psm.StudentT(X, 0, 1, 1e12), stats.norm()),
        (
            psm.RelativisticBreitWigner(on(0), 3.0969, 9.3e-5),
            stats.rel_breitwigner(3.0969 / 9.3e-5, 0, 9.3e-5),
        ),
        (psm.Novosibirsk(X, 0, 1, 0), stats.norm()),
        (psm.Bukin(X, 0, 1, 0, -np.log(2), -np.log(2)), stats.norm()),
        (psm.Hypatia(X, -2, 0, 0, 2, 0, 1e3, 5, 1e3, 5), stats.t(4)),
        (psm.Hypatia(X, -2, P("zeta", 0), 0, 2, 0, 1e3, 5, 1e3, 5), stats.t(4)),
        (psm.Decay(X, 2, P("sigma", 0)), stats.expon(0, 2)),
        (psm.Decay(X, 2, 1e-12), stats.expon(0, 2)),
        (psm.Decay(X, 2, double_sided=True), stats.laplace(0, 2)),
        (psm.Decay(X, 1e-9, 1), stats.norm()),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_extreme_arguments(model, peer):
    levels = np.array([0.001, 0.3, 0.6, 0.99])
    x = peer.ppf(levels)
    assert model.pdf(x) == approx(peer.pdf(x), rel=1e-7, abs=0)
    assert model.cdf(x) == approx(peer.cdf(x), rel=1e-7)
    assert model.ppf(levels[1:]) == approx(x[1:], rel=1e-6)
    assert stats.kstest(model.sample(2000, rng=1)["x"], peer.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("make", "peer"),
    [
        (lambda x: psm.Gamma(x, 1e6, 1e-9), stats.gamma(1e6, 0, 1e-9)),
        (lambda x: psm.Gamma(x, 0.3, 1e-3), stats.gamma(0.3, 0, 1e-3)),
        (lambda x: psm.Beta(x, 1e5, 3e5), stats.beta(1e5, 3e5)),
        (lambda x: psm.LogNormal(x, -9, 1e-3), stats.lognorm(1e-3, 0, np.exp(-9))),
    ],
)
def test_a_narrow_peak_is_found_by_quadrature(make, peer):
    x = on(0, 0.9)
    product = psm.Product([make(x), psm.Uniform(x)])
    assert product.pdf(peer.mean()) == approx(peer.pdf(peer.mean()), rel=1e-7)
    for model in (make(x), make(X)):
        assert (model.mean(), model.var()) == approx(peer.stats(), rel=1e-6, abs=0)


def test_moments_with_a_pole_at_one():
    model = psm.Beta(X, 0.3, 0.1)
    assert (model.mean(), model.var()) == approx(stats.beta(0.3, 0.1).stats(), rel=1e-12)


def test_edges_of_the_support():
    assert [psm.Gamma(X, a, 2).pdf(0) for a in (0.5, 1, 2)] == [np.inf, 0.5, 0]
    assert psm.Beta(X, 1, 2).pdf([-0.1, 0, 1, 1.1]) == approx([0, 2, 0, 0])
    assert psm.LogNormal(X, 0, 1).pdf([-1, 0]) == approx([0, 0])
    assert psm.Argus(X, 2, -1).pdf([-1, 0, 2, 3]) == approx([0, 0, 0, 0])
    assert psm.Novosibirsk(X, 0, 1, 0.5).pdf([2, 3]) == approx([0, 0])
    assert psm.Binomial(X, 3, 0).pdf([-1, 0, 1, 4]) == approx([0, 1, 0, 0])
    assert psm.Binomial(X, 3, 1).pdf([0, 2, 3, 4]) == approx([0, 0, 1, 0])
    for sigma in (0, P("sigma", 0)):
        assert psm.Decay(X, 2, sigma).logpdf([-1e-9, 0]) == approx([-np.inf, -np.log(2)])
        assert psm.Decay(X, 2, sigma, double_sided=True).pdf([-1e-12, 0]) == approx([0.25, 0.25])


def test_landau_in_both_tails():
    z = np.concatenate([np.linspace(-6.5, 30, 1001), np.geomspace(30, 1e20, 100)])
    expected = stats.landau.logpdf(z, np.log(np.pi / 2), np.pi / 2)
    assert psm.Landau(X, 0, 1).logpdf(z) == approx(expected, abs=1e-10)


def test_bessel_function():
    order = psm.Observable("order")
    orders, x = np.meshgrid([0, 0.1, -0.5, 1, 2, -3.3, 8, 30], np.geomspace(1e-4, 1e6, 11))
    found = compute([scaled_bessel_k(order, X)], {order: orders, X: x})[0]
    assert found == approx(2 * special.kve(orders, x), rel=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, p: psm.Laplace(x, p, 1),
        lambda x, p: psm.BifurcatedGaussian(x, p, 1, 2),
        lambda x, p: psm.CrystalBall(x, p, 1, 1, 3),
        lambda x, p: psm.DoubleCrystalBall(x, p, 1, 1, 3, 2, 3),
        lambda x, p: psm.Novosibirsk(x, 0, 1, p),
        lambda x, p: psm.Bukin(x, 0, 1, p, -0.1, -0.2),
        lambda x, p: psm.PowerLaw(x + 4, p - 1),
        lambda x, p: psm.Argus(x + 3, 7, p),
        lambda x, p: psm.Decay(x, 1, 0.5, p),
    ],
)
def test_slopes_where_the_formula_changes(make):
    """With p = 0, a bin edge lies on a junction, or a series takes over."""
    histogram = [1, 4, 9, 7, 5, 2], np.arange(-3, 4)
    likelihood = psm.Likelihood(make(on(-3, 3), P("p", 0)), histogram)
    slope = (likelihood.nll({"p": 1e-7}) - likelihood.nll({"p": -1e-7})) / 2e-7
    assert likelihood.gradient() == approx([slope], rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, p: psm.Landau(x, 5, 1e-3 * (1 + p)),
        lambda x, p: psm.Gamma(x, 1.5 + p, 1e-3),
        lambda x, p: psm.Beta(x, 1.5 + p, 2),
        lambda x, p: psm.LogNormal(x, p, 0.01),
        lambda x, p: psm.Argus(x, 5 + p, -2),
        lambda x, p: psm.Novosibirsk(x, 5, 0.5, 0.5 + p),
        lambda x, p: psm.DstD0(x, 5 + p, 1, 1, 0),
        lambda x, p: psm.Decay(x, 1 + p, P("sigma", 0, fixed=True), 4),
        lambda x, p: psm.Hypatia(x, -2 + p, P("zeta", 0, fixed=True), 0, 1, 5, 2, 3, 2, 3),
    ],
)
@pytest.mark.parametrize("binned", [False, True])
def test_a_component_that_vanishes_at_some_events(make, binned):
    x, events = on(-1, 10), np.array([-0.5, 0, 0.5, 1, 3, 5.5, 6, 9])
    model = psm.Mixture([make(x, P("p", 0)), psm.Uniform(x)], yields=[3, 4])
    likelihood = psm.Likelihood(
        model, np.histogram(events, [-1, -0.5, 0, 1, 4.5, 7, 10]) if binned else events
    )
    for exact, below in (
        (likelihood.gradient, likelihood.nll),
        (likelihood.hessian, likelihood.gradient),
    ):
        slope = (below({"p": 1e-6}) - below({"p": -1e-6})) / 2e-6
        assert exact().item() == approx(np.squeeze(slope), rel=1e-5, abs=1e-6)


def test_laplace_fits_the_median():
    x = np.random.default_rng(1).laplace(0.3, 2, 2001)
    model = psm.Laplace(X, P("location", 0), P("scale", 1, bounds=(0, None)))
    fit = psm.Likelihood(model, x).fit()
    scale = np.mean(abs(x - np.median(x)))
    assert fit.valid
    assert [fit.values["location"], fit.values["scale"]] == approx([np.median(x), scale], abs=2e-3)
    assert list(fit.errors.values()) == approx([scale / np.sqrt(len(x))] * 2, rel=0.05)


def test_a_resolution_that_fits_to_zero():
    t = np.random.default_rng(1).exponential(1.5, 1000)
    model = psm.Decay(on(-1), P("tau", 1, bounds=(0.1, 5)), P("sigma", 0.1, bounds=(0, 1)))
    fit = psm.Likelihood(model, t).fit()
    assert fit.valid
    assert fit.values["sigma"] < t.min()
    assert fit.values["tau"] == approx(t.mean(), rel=1e-3)


@pytest.mark.parametrize("limit", [None, 100])
def test_an_efficiency_from_trials_by_event(limit):
    rng, trials = np.random.default_rng(1), psm.Observable("trials")
    model = psm.Binomial(on(0, limit), trials, P("p", 0.5, bounds=(0, 1)))
    data = model.sample(values={"p": 0.8}, given={"trials": rng.integers(0, 30, 500)}, rng=rng)
    likelihood, p = psm.Likelihood(model, data), data["x"].sum() / data["trials"].sum()
    fit = likelihood.fit()
    assert fit.values["p"] == approx(p, abs=1e-5)
    assert fit.errors["p"] == approx(np.sqrt(p * (1 - p) / data["trials"].sum()), rel=1e-3)
    assert likelihood.asimov({"p": 0.3}).fit().values["p"] == approx(0.3, abs=1e-5)


@pytest.mark.parametrize("passed", [0, 10])
def test_an_efficiency_at_its_bound(passed):
    model = psm.Binomial(X, 10, P("p", 0.5, bounds=(0, 1)))
    likelihood = psm.Likelihood(model, passed)
    assert likelihood.gradient({"p": passed / 10}) == approx([-10 if passed else 10])
    fit = likelihood.fit(minos=True)
    assert fit.valid
    assert fit.values["p"] == passed / 10
    assert np.ptp(list(fit.minos["p"])) == approx(1 - np.exp(-0.05), rel=1e-3)
