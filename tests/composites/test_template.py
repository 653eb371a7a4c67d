import hist
import numpy as np
import pytest
from composites.checks import check_asimov, check_derivatives, check_pickle, check_sampling
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pystatmodel as psm

x = psm.Observable("x", 0, 3)
EDGES = [0, 1, 2, 3]


def test_integral_through_bin():
    assert psm.Template(x, ([2, 6, 2], EDGES)).integral({x: (0.5, 1.5)}) == pytest.approx(0.4)


def test_unequal_bin_widths():
    template = psm.Template(x, ([10, 10], [0, 1, 3]))
    assert template.pdf([0, 0.5, 1, 3]) == pytest.approx([0.5, 0.5, 0.25, 0.25])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, float])
def test_integer_counts(dtype):
    n = psm.Parameter("n", 18.5, bounds=(0, 100))
    model = psm.Template(x, ([3.5, 4, 11], EDGES)).extended(n)
    likelihood = psm.Likelihood(model, (np.array([3, 5, 10], dtype), EDGES))
    assert likelihood.nll() == pytest.approx(5.514950, abs=1e-6)
    fit = likelihood.fit()
    assert fit.values[n] == pytest.approx(18, abs=1e-3)
    assert psm.goodness_of_fit(fit).statistic == pytest.approx(0.386691, abs=1e-6)


@pytest.mark.parametrize("uncertainty", [None, "full", "lite"])
def test_empty_template_bin(uncertainty):
    y, n = psm.Observable("y", 0, 2), psm.Parameter("n", 3, bounds=(0, 100))
    model = psm.Template(y, ([0, 5], [0, 1, 2]), uncertainty=uncertainty).extended(n)
    fit = psm.Likelihood(model, ([0, 5], [0, 1, 2])).fit()
    error = np.sqrt(10 if uncertainty else 5)
    assert (fit.values[n], fit.errors[n]) == pytest.approx((5, error), abs=1e-3)
    with pytest.warns(psm.FitWarning, match="bin 0"):
        assert not psm.Likelihood(model, ([1, 5], [0, 1, 2])).fit().valid


def test_edges_that_differ_by_rounding_leak_nothing_into_an_empty_bin():
    edges = np.linspace(0, 3, 31)
    model = psm.Template(x, (np.arange(30) % 2, edges)).extended(10)
    term = psm.Likelihood(model, (np.zeros(30), np.arange(31) / 10)).terms[0]
    assert not term.expected_counts({})[::2].any()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 12))
def test_it_equals_scipys_histogram_distribution(seed, bins):
    rng = np.random.default_rng(seed)
    edges = np.r_[-0.5, np.sort(rng.uniform(-0.5, 3.5, bins - 1)), 3.5]
    counts = rng.uniform(0.1, 5, bins)
    reference = stats.rv_histogram((counts, edges), density=False)
    inside, template = np.diff(reference.cdf([0, 3]))[0], psm.Template(x, (counts, edges))
    points = rng.uniform(0, 3, 20)
    np.testing.assert_allclose(template.pdf(points), reference.pdf(points) / inside, 1e-12)
    below = (reference.cdf(points) - reference.cdf(0)) / inside
    np.testing.assert_allclose(template.cdf(points), below, 1e-10)


def test_several_dimensions_with_a_category():
    y, kind = psm.Observable("y", 0, 2), psm.Category("kind", ["a", "b"])
    histogram = hist.Hist(
        hist.axis.StrCategory(["b", "a"], name="kind"),
        hist.axis.Variable([0, 0.5, 2], name="y"),
        hist.axis.Regular(6, 0, 3, name="x"),
    )
    counts = np.random.default_rng(1).integers(0, 9, (2, 2, 6))
    histogram[...] = counts
    template, shares = psm.Template([x, y, kind], histogram), counts / counts.sum()
    assert template.pdf({"x": 0.7, "y": 1, "kind": "a"}) == pytest.approx(shares[1, 1, 1] / 0.75)
    box = {x: (0.25, 2), y: (0.25, 1), kind: ["b"]}
    expected = np.array([0.5, 1 / 3]) @ shares[0] @ [0.5, 1, 1, 1, 0, 0]
    assert template.integral(box) == pytest.approx(expected)
    assert template.marginal(x).pdf(2.9) == pytest.approx(2 * shares[..., 5].sum())
    drawn = template.sample(20000, rng=1)
    inside = (drawn["x"] > 0.25) & (drawn["x"] < 2) & (abs(drawn["y"] - 0.625) < 0.375)
    assert np.mean(inside & (drawn["kind"] == "b")) == pytest.approx(expected, abs=0.01)
    fit = psm.Likelihood(template.extended(psm.Parameter("n", 50)), histogram).fit()
    assert fit.values["n"] == pytest.approx(counts.sum())


def test_a_thousand_bins_times_an_efficiency():
    edges, counts = np.linspace(0, 3, 1001), np.random.default_rng(1).uniform(0, 5, 1000)
    centres, template = edges[1:] - 0.0015, psm.Template(x, (counts, edges))
    assert template.mean() == pytest.approx(counts @ centres / counts.sum(), 1e-12)
    product = psm.Product([template, psm.Formula(x, x)])
    np.testing.assert_allclose(product.pdf(centres), counts * centres / (counts @ centres) / 0.003)
    check_sampling(template)


def test_data_binned_differently_and_unbinned():
    n, f = psm.Parameter("n", 100, bounds=(0, 1e3)), psm.Parameter("f", 0.4, bounds=(0, 1))
    parts = [psm.Template(x, ([1, 8, 1], EDGES)), psm.Template(x, ([3, 1], [0, 1.2, 3]))]
    model = psm.Mixture(parts, fractions=[f]).extended(n)
    binned = psm.Likelihood(model, ([30, 45, 25], [0, 0.7, 1.5, 3]))
    shares = 0.4 * np.array([0.07, 0.43, 0.5]) + 0.6 * np.array([7 / 16, 17 / 48, 5 / 24])
    assert binned.nll() == pytest.approx(-stats.poisson.logpmf([30, 45, 25], 100 * shares).sum())
    for likelihood in binned, psm.Likelihood(model, model.sample(rng=1)):
        check_derivatives(likelihood)
        check_asimov(likelihood, {"n": 120, "f": 0.3})
        check_pickle(likelihood)


def test_a_shifted_template_has_derivatives_through_its_edges():
    shift = psm.Parameter("shift", 0.13, bounds=(-0.4, 0.4))
    template = psm.Template(x - shift, ([1, 2, 8, 3, 1], np.arange(-1, 5)))
    assert template.pdf(1.1) == pytest.approx(2 / (0.13 + 2 + 8 + 3 * 0.87))
    check_derivatives(psm.Likelihood(template, ([20, 70, 40], EDGES)))


def test_a_narrow_negative_bin_is_seen():
    counts = np.ones(500)
    counts[251] = -3
    f = psm.Parameter("f", 0.1, bounds=(0, 1))
    model = psm.Mixture(
        [psm.Template(x, (counts, np.linspace(0, 3, 501))), psm.Uniform(x)], fractions=[f]
    )
    likelihood = psm.Likelihood(model, [0.5, 2.5])
    assert np.isfinite(likelihood.nll())
    assert likelihood.nll({f: 0.5}) == np.inf


@pytest.mark.parametrize(
    ("histogram", "options", "message"),
    [
        (([0, 0, 0], EDGES), {}, "no content"),
        (([1, 2], [5, 6, 7]), {}, "no content in the range"),
        (([1, 2, 3], EDGES), {"uncertainty": "light"}, "'full' or 'lite'"),
        (([1, np.nan, 3], EDGES), {}, "NaN"),
    ],
)
def test_bad_input(histogram, options, message):
    with pytest.raises(ValueError, match=message):
        psm.Template(x, histogram, **options)
