import numpy as np
import pytest
from counting import measurement, n, s, x
from pytest import approx
from scipy import stats

import pystatmodel as psm
from pystatmodel.frequentist.goodness import _refit

y, total = psm.Observable("y", 0, 3), psm.Parameter("total", 20, bounds=(0, None))
EDGES = np.arange(4.0)
mean, sigma = psm.Parameter("mean", 0), psm.Parameter("sigma", 1, bounds=(0.01, None))
OF_EVENTS = ["anderson-darling", "ks", "cramer-von-mises", "moran", "greenwood"]


def test_range_reaches_goodness_of_fit():
    model = psm.Uniform(y).extended(total)
    found = psm.goodness_of_fit(psm.Likelihood(model, ([10, 10, 40], EDGES), ranges=(0, 2)).fit())
    assert (found.statistic, found.dof) == approx((0, 1), abs=1e-7)


def test_fixed_parameter_keeps_dof():
    templates = [psm.Template(y, (np.array(c), EDGES)) for c in ([1, 2, 1], [1, 1, 1])]
    model = psm.Mixture(templates, yields=[total, psm.Parameter("known", 30, fixed=True)])
    found = psm.goodness_of_fit(psm.Likelihood(model, ([18, 14, 9], EDGES)).fit())
    assert (found.statistic, found.dof, found.p_value) == approx((3.280584, 2, 0.193923), rel=1e-5)


@pytest.mark.parametrize(("test", "power"), [("saturated", 0), ("pearson", 1)])
def test_multinomial_counts_against_scipy(test, power):
    fit = psm.Likelihood(psm.Uniform(y), ([40, 55, 31], EDGES)).fit()
    exact = stats.power_divergence([40, 55, 31], lambda_=power)
    found, toys = psm.goodness_of_fit(fit, test), psm.goodness_of_fit(fit, test, toys=1000, rng=1)
    assert (found.statistic, found.p_value, found.dof) == approx((*exact, 2))
    assert toys.p_value == approx(exact.pvalue, abs=3 * toys.p_error)


def test_a_line_with_a_constraint_gives_chi_squared():
    t, slope = psm.Observable("t"), psm.Parameter("slope", 1)
    data = {"t": np.arange(5.0), "x": np.array([0.3, 0.8, 2.9, 2.5, 4.4])}
    constraint = psm.GaussianConstraint(mean, 1, 0.5)
    fit = psm.Likelihood(
        psm.Gaussian(x, slope * t + mean, 0.5), data, constraints=[constraint]
    ).fit()
    design = np.column_stack([np.r_[data["t"], 0], np.ones(6)])
    squares = np.linalg.lstsq(design / 0.5, np.r_[data["x"], 1] / 0.5)[1][0]
    found = psm.goodness_of_fit(fit)
    assert (found.statistic, found.dof) == approx((squares, 4))


def test_sparse_histograms_take_toys():
    wide = psm.Observable("wide", -8, 8)
    histogram = np.histogram(np.random.default_rng(1).normal(size=200), 80, (-8, 8))
    fit = psm.Likelihood(psm.Gaussian(wide, mean, sigma), histogram).fit()
    found = psm.goodness_of_fit(fit, rng=1)
    assert found.p_error > 0 and stats.chi2.sf(found.statistic, found.dof) > 0.999 > found.p_value


def test_many_bins_of_a_few_events_are_not_rejected():
    histogram = np.histogram(np.random.default_rng(1).uniform(0, 3, 2000), 1000, (0, 3))
    fit = psm.Likelihood(psm.Uniform(y).extended(total), histogram).fit()
    found = psm.goodness_of_fit(fit, rng=1)
    assert stats.chi2.sf(found.statistic, found.dof) < 0.05 and found.p_value > 0.5
    assert psm.goodness_of_fit(fit, "pearson").null_toys is None


def test_one_event_in_a_far_tail_is_as_unlikely_as_its_expectation():
    shape = psm.Template(y, (np.array([50, 50, 0.05]), EDGES))
    fit = psm.Likelihood(shape.extended(total), ([50, 50, 1], EDGES)).fit()
    found = psm.goodness_of_fit(fit, "pearson", rng=1)
    assert found.p_value == approx(0.05, abs=3 * found.p_error)


def test_a_redundant_parameter_takes_no_degree_of_freedom():
    model = psm.Uniform(y).extended(total + psm.Parameter("more", 1))
    with pytest.warns(psm.FitWarning):
        fit = psm.Likelihood(model, ([40, 55, 31], EDGES)).fit()
    assert psm.goodness_of_fit(fit).dof == 2


def test_statistics_of_events_against_scipy():
    data = np.random.default_rng(1).normal(0.1, 1, 60)
    fit, levels = measurement(data, 0).fit(), np.sort(stats.norm.cdf(data))
    for test, exact in (
        ("ks", stats.kstest(data, "norm")),
        ("cramer-von-mises", stats.cramervonmises(data, "norm")),
    ):
        found = psm.goodness_of_fit(fit, test, rng=1)
        assert found.statistic == approx(exact.statistic) and found.dof is None
        assert found.p_value == approx(exact.pvalue, abs=3 * found.p_error)
    gaps = np.diff(np.r_[0, levels, 1])
    for test, exact in (("moran", -np.log(gaps).sum()), ("greenwood", gaps @ gaps)):
        assert psm.goodness_of_fit(fit, test, toys=5).statistic == approx(exact)


def test_toys_are_refitted():
    data = np.random.default_rng(5).standard_t(6, 100)
    found = psm.goodness_of_fit(psm.Likelihood(psm.Gaussian(x, mean, sigma), data).fit(), rng=1)
    known = {"loc": data.mean(), "scale": data.std()}
    exact = stats.goodness_of_fit(stats.norm, data, known_params=known, n_mc_samples=1, rng=1)
    assert found.test == "anderson-darling" and found.statistic == approx(exact.statistic)
    assert np.mean(found.null_toys > 0.752) == approx(0.05, abs=0.021)  # Stephens's 5% point


@pytest.mark.parametrize("test", OF_EVENTS)
def test_every_test_sees_a_wrong_shape(test):
    data = np.random.default_rng(1).exponential(size=150)
    fit = psm.Likelihood(psm.Gaussian(x, mean, sigma).extended(total), data).fit()
    assert psm.goodness_of_fit(fit, test, toys=99, rng=1).p_value < 0.05


@pytest.mark.parametrize("test", OF_EVENTS)
def test_toys_of_many_sizes_are_tested_as_data_would_be(test):
    model = psm.Exponential(y, mean).extended(total)
    fit = psm.Likelihood(model, model.sample(8, rng=1), ranges=[(0, 1), (1.5, 3)]).fit()
    toys = fit.likelihood.toys(fit.values, 6, np.random.default_rng(1))
    together = _refit(test, fit.minimum.point, (), None, toys, np.array([5, 0, 2]))["statistic"]
    alone = [psm.goodness_of_fit(toys.dataset(k).fit(), test, toys=1) for k in (5, 0, 2)]
    assert together == approx([found.statistic for found in alone], rel=1e-4)


def test_a_gap_in_the_range_is_no_misfit():
    model = psm.Exponential(y, mean)
    data = model.sample(400, {mean: -1}, rng=1)
    fit = psm.Likelihood(model, data, ranges=[(0, 0.5), (1.5, 3)]).fit()
    kept, rate = fit.likelihood.data["y"], -fit.values[mean]
    below = stats.expon(scale=1 / rate).cdf
    gap = below(1.5) - below(0.5)
    levels = (below(kept) - gap * (kept > 1)) / (below(3) - gap)
    assert psm.goodness_of_fit(fit, "ks", toys=5).statistic == approx(
        stats.kstest(levels, "uniform").statistic
    )


def test_a_missed_correlation_is_seen():
    z = psm.Observable("z")
    columns = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 400).T
    model = psm.Product([psm.Gaussian(x, mean, 1), psm.Gaussian(z, 0, sigma)])
    fit = psm.Likelihood(model, dict(zip("xz", columns, strict=True))).fit()
    assert psm.goodness_of_fit(fit, toys=99, rng=1).p_value == 0.01


def test_overdispersed_counts_are_seen():
    rng = np.random.default_rng(1)
    for data, good in ((rng.poisson(2, 300), True), (rng.negative_binomial(2, 0.5, 300), False)):
        found = psm.goodness_of_fit(psm.Likelihood(psm.Poisson(n, s), data).fit(), toys=199, rng=1)
        assert (found.p_value > 0.02) == good


def test_bad_input():
    fit = measurement([1.0, 2.0, 3.0]).fit()
    with pytest.raises(ValueError, match="needs bins"):
        psm.goodness_of_fit(fit, "pearson")
    with pytest.raises(ValueError, match="greenwood"):
        psm.goodness_of_fit(fit, "chi2")
    with pytest.raises(TypeError, match="fit"):
        psm.goodness_of_fit(fit.likelihood)
    with pytest.raises(ValueError, match="weighted"):
        psm.goodness_of_fit(psm.Likelihood(fit.likelihood.model, [1, 2], weights=[1, 2]).fit())


def test_a_perfect_fit_has_a_p_value_of_one():
    x, total = psm.Observable("x", 0, 10), psm.Parameter("total", 200)
    model = psm.Exponential(x, psm.Parameter("slope", -0.3)).extended(total)
    likelihood = psm.Likelihood(model, (np.ones(10), np.linspace(0, 10, 11)))
    for value in range(1000, 1012):
        fit = likelihood.asimov({total: value}).fit()
        assert psm.goodness_of_fit(fit).p_value == pytest.approx(1)
