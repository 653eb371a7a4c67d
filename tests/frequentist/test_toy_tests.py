import numpy as np
import pytest
from counting import bump, count, measurement, n, on_off, s, uncertain_count, x
from pytest import approx
from scipy import optimize, stats

import pystatmodel as psm


def test_toys_use_profiled_nuisances():
    found = psm.HypoTest(on_off(130, 100, start=0.1), s, toys=20_000, rng=1).discovery()
    assert found.p_value == approx(0.02398, abs=3 * found.p_error)
    assert found.p_error == approx(0.0011, rel=0.1) and found.failed == 0


def test_ties_count():
    found = psm.HypoTest(count(0, 3), s, toys=20_000, rng=1).cls(1)
    assert found.clsb == approx(0.018316, abs=3 * found.clsb_error)
    assert found.clb == approx(0.049787, abs=3 * found.clb_error)
    assert found.cls == approx(0.367879, abs=3 * found.cls_error)
    assert list(found.expected) == sorted(found.expected)


def test_cls_is_not_clsb():
    limit = psm.HypoTest(count(0, 3), s, toys=4000, rng=1).upper_limit()
    assert limit.observed == approx(2.995732, abs=max(3 * limit.error, 0.01))


def test_cls_underflow():
    test = psm.HypoTest(measurement(-40), s, toys=1000, rng=1)
    with pytest.warns(UserWarning, match="unresolved"):
        found = test.cls(1)
    assert found.cls > 0 and not found.resolved and "unresolved" in repr(found)
    with pytest.raises(ValueError, match="unresolved"):
        test.upper_limit()


def test_a_p_value_is_never_zero():
    found = psm.HypoTest(measurement(9), s, toys=99, rng=1).discovery()
    assert found.p_value == 0.01 and not found.resolved


def test_toys_agree_with_formulae_that_are_exact():
    exact, toys = (
        psm.HypoTest(measurement(0.7), s),
        psm.HypoTest(measurement(0.7), s, toys=5000, rng=1),
    )
    for method, value in (("discovery", 0), ("test", 2), ("cls", 2)):
        found = getattr(toys, method)(value)
        assert found.p_value == approx(getattr(exact, method)(value).p_value, abs=3 * found.p_error)
    assert toys.cls(2).expected[:4] == approx(exact.cls(2).expected[:4], rel=0.15)
    assert toys.expected_significance(2) == approx(2, abs=0.12)
    limit, truth = toys.upper_limit(), exact.upper_limit()
    assert limit.observed == approx(truth.observed, abs=3 * limit.error)
    assert (abs(limit.expected - truth.expected) < 3.5 * limit.expected_errors).all()
    assert limit.error < 0.02
    near = abs(limit.scan.points[:, None] / np.r_[limit.expected, limit.observed] - 1).min(axis=1)
    assert np.mean(near < 0.1) > 0.8


def test_the_error_of_a_limit_is_its_scatter():
    exact = optimize.brentq(
        lambda s: stats.poisson.cdf(5, s + 3) / stats.poisson.cdf(5, 3) - 0.05, 1, 20
    )
    limits = [psm.HypoTest(count(5, 3), s, toys=500, rng=k).upper_limit() for k in range(12)]
    pulls = [(limit.observed - exact) / limit.error for limit in limits]
    assert abs(np.mean(pulls)) < 0.9 and 0.5 < np.std(pulls) < 1.7


def test_a_test_repeats_itself():
    test = psm.HypoTest(uncertain_count(7, 3, 1), s, toys=300)
    assert test.discovery().p_value == test.discovery().p_value


def test_neyman_pearson():
    data = [0.9, 0.2, 1.4, 0.5]
    null, alternative = (measurement(data, mean) for mean in (0, 1))
    found = psm.HypoTest.between(null, alternative, toys=10_000, rng=1)
    assert found.p_value == approx(stats.norm.sf(1.5), abs=3 * found.p_error)
    assert found.power(0.05) == approx(stats.norm.cdf(2 - 1.645), abs=0.025)
    assert found.size(0.05) == approx(0.05, abs=1e-3)
    largest = psm.HypoTest.between(
        null, alternative, statistic=lambda d: d["x"].max(), toys=2000, rng=1
    )
    assert largest.p_value == approx(1 - stats.norm.cdf(1.4) ** 4, abs=3 * largest.p_error)
    threshold = stats.norm.ppf(0.95**0.25)
    assert largest.power(0.05) == approx(1 - stats.norm.cdf(threshold - 1) ** 4, abs=0.06)


def test_a_discrete_test_keeps_below_its_size():
    null, alternative = (psm.Likelihood(psm.Poisson(n, rate), 6) for rate in (3, 8))
    found = psm.HypoTest.between(null, alternative, toys=20_000, rng=1)
    assert found.p_value == approx(stats.poisson.sf(5, 3), abs=3 * found.p_error)
    assert found.size(0.05) == approx(stats.poisson.sf(6, 3), abs=0.004)
    assert found.power(0.05) == approx(stats.poisson.sf(6, 8), abs=0.01)


def test_wilks_only_inside():
    mean, sigma = psm.Parameter("mean", 0), psm.Parameter("sigma", 1, bounds=(0.1, 5))
    data = np.random.default_rng(1).normal(0.2, 1.2, 80)
    free = psm.Likelihood(psm.Gaussian(x, mean, sigma), data)
    found = psm.HypoTest.between(free.fix({mean: 0, sigma: 1}), free)
    statistic = np.sum(data**2) - 80 - 80 * np.log(data.var())
    assert (found.dof, found.null_toys) == (2, None)
    assert found.p_value == approx(stats.chi2.sf(statistic, 2))
    assert found.power() == approx(stats.ncx2.sf(stats.chi2.isf(0.05, 2), 2, statistic), rel=1e-4)
    edge = psm.HypoTest.between(measurement(1.5).fix({s: 0}), measurement(1.5), rng=1)
    assert edge.dof is None and edge.p_value == approx(stats.norm.sf(1.5), abs=3 * edge.p_error)


def test_non_nested_models_refit_both():
    data = np.random.default_rng(3).laplace(0, 1, 300)
    mean, scale = psm.Parameter("mean", 0), psm.Parameter("scale", 1, bounds=(0.01, 50))
    normal, logistic = (
        psm.Likelihood(m, data)
        for m in (psm.Gaussian(x, mean, scale), psm.StudentT(x, mean, scale, 4))
    )
    found = psm.HypoTest.between(normal, logistic, toys=500, rng=1)
    assert found.statistic == approx(2 * (normal.fit().nll - logistic.fit().nll))
    assert found.p_value < 0.01 and found.power() > 0.95 and found.failed == 0


def test_constraints_are_redrawn_for_both_hypotheses():
    b = psm.Parameter("b", 0)
    null, alternative = (
        psm.Likelihood(
            psm.Gaussian(x, b + shift, 1), 2, constraints=[psm.GaussianConstraint(b, 0, 1)]
        )
        for shift in (0, 2)
    )
    found = psm.HypoTest.between(null, alternative, toys=5000, rng=1)
    assert found.p_value == approx(stats.norm.sf(2**0.5), abs=3 * found.p_error)


def test_different_data_are_refused():
    with pytest.raises(ValueError, match="same data"):
        psm.HypoTest.between(measurement(1, 0), measurement(2, 1))


@pytest.fixture(scope="module")
def search():
    return psm.Search(bump(14, 300, floating=True), s, "mass", rng=1)


def test_local_results_are_those_at_a_fixed_mass(search):
    few = psm.Search(search.likelihood, s, "mass", [3, 4, 7])
    results = few.local().results, few.limits().results
    for mass, local, limit in zip(few.points, *results, strict=True):
        fixed = psm.HypoTest(search.likelihood.fix({"mass": mass}), s)
        assert local.p_value == approx(fixed.discovery().p_value, rel=1e-5)
        assert limit.expected == approx(fixed.upper_limit().expected)
        assert limit.observed == approx(fixed.upper_limit().observed)


def test_a_search_whose_background_moves_too():
    place = psm.Parameter("place", 0, bounds=(0, 2))
    search = psm.Search(measurement(3, s + place), s, place, 3)
    assert search.local().significances == approx([3, 2, 1])
    with pytest.raises(ValueError, match="nothing else"):
        search.global_significance()


def test_a_blinded_parameter_is_not_tested():
    mu, other = psm.Parameter("mu", 0), psm.Parameter("other", 0, bounds=(-1, 1))
    likelihood = measurement(1, psm.blind(mu, "closed", 5)) + psm.GaussianConstraint(other, 1, 1)
    for call in (
        lambda: psm.HypoTest(likelihood, mu),
        lambda: psm.Search(likelihood, mu, other),
        lambda: psm.HypoTest.between(likelihood.fix({mu: 0}), likelihood),
    ):
        with pytest.raises(ValueError, match="'mu' is blinded"):
            call()
    assert psm.HypoTest(likelihood, other).test(0).statistic == approx(1)


def test_the_look_elsewhere_effect_three_ways(search):
    toys, crossings = search.global_significance("toys", toys=600), search.global_significance()
    floating = psm.HypoTest(search.likelihood, s, toys=600, rng=1).discovery()
    assert floating.statistic == approx(toys.statistic, rel=0.02) and floating.failed < 6
    assert floating.p_value == approx(toys.p_value, abs=4 * toys.p_error)
    assert crossings.p_value == approx(toys.p_value, abs=3 * toys.p_error + toys.p_value**2)
    assert crossings.trials_factor > 10
    # Rice's formula for a Gaussian peak of width w over a range L: L / (2π √2 w) · exp(−u / 2).
    assert crossings.upcrossings == approx(8 / (2 * np.pi * 2**0.5 * 0.2) * np.exp(-0.25), rel=0.2)


def test_between_searches_a_floating_mass(search):
    alternative = search.likelihood
    found = psm.HypoTest.between(alternative.fix({s: 0, "mass": 4}), alternative, toys=150, rng=1)
    largest = search.global_significance()
    assert found.statistic == approx(largest.statistic, rel=0.02)
    assert np.mean(found.null_toys) == approx(np.mean(largest.null_toys), abs=0.9)
