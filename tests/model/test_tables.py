"""Distribution functions, quantiles, draws and moments that come from a table or a closed form."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from shape_table import SHAPES

import pystatmodel as psm
from pystatmodel.model.shares import Shares

LEVELS = np.r_[np.geomspace(1e-12, 0.5, 400), 1 - np.geomspace(1e-9, 0.5, 400)]


def formula(limits, function):
    x = psm.Observable("x", *limits)
    return psm.Formula(x, function(x))


CASES = {
    "far peak": (formula((0, None), lambda x: np.exp(-0.5 * (x - 1e3) ** 2)), stats.norm(1e3)),
    "needle": (formula((0, 1), lambda x: np.exp(-5e11 * (x - 0.3) ** 2)), stats.norm(0.3, 1e-6)),
    "heavy tails": (formula((None, None), lambda x: (1 + x**2 / 3) ** -2), stats.t(3)),
    "pole": (formula((0, 1), lambda x: x**-0.5), stats.powerlaw(0.5)),
    "zeros at the ends": (formula((0, 1), lambda x: x**2 * (1 - x) ** 1.5), stats.beta(3, 2.5)),
    "corner": (formula((0, 1), lambda x: np.minimum(x / 0.3, (1 - x) / 0.7)), stats.triang(0.3)),
    "strong pole": (psm.Gamma(psm.Observable("x", 0, 90), 0.1, 1), stats.gamma(0.1)),
    "two poles": (psm.Beta(psm.Observable("x", -1, 2), 0.2, 0.7), stats.beta(0.2, 0.7)),
}


@pytest.mark.parametrize(("model", "peer"), CASES.values(), ids=CASES)
def test_many_points_equal_scipy(model, peer):
    at = peer.ppf(LEVELS)
    assert model.cdf(at) == pytest.approx(peer.cdf(at), rel=1e-7, abs=0)
    found = model.ppf(LEVELS)
    assert peer.cdf(found) == pytest.approx(LEVELS, rel=1e-7, abs=0)
    assert peer.sf(found) == pytest.approx(1 - LEVELS, rel=1e-6, abs=1e-11)
    assert model.mean() == pytest.approx(peer.mean(), abs=1e-7 * peer.std())
    assert model.var() == pytest.approx(peer.var(), rel=1e-7, abs=0)
    assert stats.kstest(model.sample(100_000, rng=1)["x"], peer.cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_many_points_equal_few(shape):
    model = shape.model(shape.cut)
    at = model.ppf(levels := np.linspace(1e-4, 1 - 1e-4, 601))
    assert at[::100] == pytest.approx([model.ppf(p) for p in levels[::100]], rel=1e-7, abs=1e-9)
    assert model.cdf(at)[::20] == pytest.approx(model.cdf(at[::20]), rel=1e-8)


@pytest.mark.parametrize("name", ["Gaussian", "Laplace", "LogNormal", "Decay", "Binomial"])
def test_closed_moments_equal_scipy(name):
    shape = SHAPES[name]
    model, peer = shape.model(shape.open), shape.peer(*(p.value for p in shape.parameters()))
    assert (model.mean(), model.var()) == pytest.approx((peer.mean(), peer.var()))


def test_variance_with_a_pole_in_each_row():
    x, a = psm.Observable("x", 0, 2), np.array([0.02, 0.1, 3])
    share = [special.gammainc(a + k, 2) * special.poch(a, k) for k in range(3)]
    expected = share[2] / share[0] - (share[1] / share[0]) ** 2
    assert psm.Gamma(x, psm.Observable("a"), 1).var(given={"a": a}) == pytest.approx(expected)


def test_a_gap_holds_no_draw_and_no_quantile():
    model = formula((0, 3), lambda x: np.where(np.sin(np.pi * x) > 0, 1.0, 0.0))
    drawn = model.sample(20_000, rng=1)["x"]
    assert not ((drawn > 1) & (drawn < 2)).any()
    assert model.ppf([0.25, 0.75]) == pytest.approx([0.5, 2.5])


def test_quantiles_in_a_far_tail():
    for low, high in ((9, 10), (40, 41), (-41, -40)):
        model, levels = psm.Gaussian(psm.Observable("x", low, high), 0, 1), [0.01, 0.5, 0.99]
        assert model.ppf(levels) == pytest.approx(stats.truncnorm(low, high).ppf(levels), 1e-9)


def test_a_half_line_that_ends_far_beyond_the_peak():
    model = formula((None, None), lambda x: np.exp(-(x**4)))
    for ends in ((None, 1e12), (-1e12, None)):
        assert model.integral(ends) == pytest.approx(1, abs=1e-9)


def test_the_table_follows_the_values():
    x, k = psm.Observable("x", 0, 1), psm.Parameter("k", 1.0)
    model = psm.Formula(x, np.exp(k * x))
    for value in (1, -3, 1):
        mean = integrate.quad(lambda t, k=value: t * np.exp(k * t), 0, 1)[0] * value
        assert model.mean({k: value}) == pytest.approx(mean / np.expm1(value))


def test_a_guided_search_equals_a_plain_one():
    rng = np.random.default_rng(1)
    below = np.r_[0, np.cumsum(rng.random(300) ** 8 * (rng.random(300) < 0.7))]
    below /= below[-1]
    levels = np.r_[rng.random(10_000), below[below < 1]]
    assert (Shares(below).find(levels) == np.searchsorted(below, levels, "right") - 1).all()
