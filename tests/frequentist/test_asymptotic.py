import pickle

import numpy as np
import pytest
from counting import bump, count, measurement, n, on_off, s, uncertain_count, x
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import pystatmodel as psm


def test_cls_branches():
    test = psm.HypoTest(measurement(-1), s)
    assert test.cls(0).cls == 1
    found = test.cls(1)
    assert (found.clsb, found.clb, found.cls) == approx((0.0227501, 0.158655, 0.143393), rel=1e-5)
    assert psm.HypoTest(uncertain_count(28, 28, 5), s).cls(0.005).cls == approx(0.99945, abs=1e-5)


def test_cls_underflow():
    assert psm.HypoTest(measurement(-40), s).cls(1).cls == approx(2.51398e-18, rel=1e-5, abs=0)


def test_poi_beyond_bounds():
    def test(bound):
        mu = psm.Parameter("mu", 1, bounds=(0, bound))
        return psm.HypoTest(psm.Likelihood(psm.Poisson(n, 10 * mu + 50), 65), mu)

    for value in (6, 7):
        with pytest.raises(ValueError, match="bounds"):
            test(5).cls(value)
    assert test(5).upper_limit().observed == approx(2.93153, abs=1e-5)
    with pytest.warns(UserWarning, match="above the bound"):
        assert test(2).upper_limit().observed == approx(2.93153, abs=1e-5)
    assert test(3).upper_limit().expected == approx(test(5).upper_limit().expected, rel=1e-6)


def test_a_model_that_ends_before_its_limit_says_so():
    share = psm.Parameter("share", 0.5, bounds=(0, 1))
    model = psm.Binomial(n, 3, share)
    with pytest.raises(ValueError, match="no upper limit"):
        psm.HypoTest(psm.Likelihood(model, 3), share).upper_limit()


def test_failed_fit_is_no_number():
    a, b = psm.Parameter("a", 0), psm.Parameter("b", 0)
    with pytest.raises(psm.FitError) as caught:
        psm.HypoTest(psm.ExternalLikelihood(lambda a, b: b * b - a, [a, b]), b).test(1)
    assert not caught.value.fit.valid


def test_deeper_minimum_found_later():
    a = psm.Parameter("a", 0)
    likelihood = psm.ExternalLikelihood(
        lambda a: -np.logaddexp(-a * a / 2, 2 - (a - 6) ** 2 / 2), [a]
    )
    assert psm.ProfileLikelihood(likelihood, a).scan([0, 6]).statistic == approx([4, 0], abs=1e-5)


def test_significance_is_not_zero():
    found = psm.HypoTest(count(370, 340), s).discovery()
    assert (found.significance, found.p_value) == approx((1.603891, 0.0543690), rel=1e-6)


def test_ninety_five_is_not_two_sigma():
    mu = psm.Parameter("mu", 1)
    profile = psm.ProfileLikelihood(measurement(0, mu), mu)
    assert tuple(profile.interval(0.95)) == approx((-1.959964, 1.959964), rel=1e-6)
    assert profile.profile(1.959964) == approx(3.841459, rel=1e-6)


def test_band_order():
    limit = psm.HypoTest(measurement(0), s).upper_limit()
    assert limit.expected == approx([1.05176, 1.41199, 1.95996, 2.72718, 3.65598], abs=1e-5)
    assert psm.HypoTest(count(0, 3), s).upper_limit().observed == approx(2.5663, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(-6, 6), st.sampled_from([-np.inf, -1.0, 0.0]), st.sampled_from([0.9, 0.95]))
def test_the_limit_of_a_measurement_is_the_same_wherever_its_bound(observed, bound, cl):
    mu = psm.Parameter("mu", 1, bounds=(bound, None))
    exact = observed + stats.norm.isf((1 - cl) * stats.norm.cdf(observed))
    for likelihood in (
        measurement(observed, mu),
        psm.ExternalLikelihood(lambda mu: (mu - observed) ** 2 / 2, [mu]),
    ):
        assert psm.HypoTest(likelihood, mu).upper_limit(cl).observed == approx(exact, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_a_limit_finds_its_bracket_on_any_scale(scale):
    limit = psm.HypoTest(psm.Likelihood(psm.Poisson(n, s / scale + 50), 45), s).upper_limit()
    assert limit.observed / scale == approx(psm.HypoTest(count(45, 50), s).upper_limit().observed)


@pytest.mark.parametrize(("observed", "value"), [(-1, 1), (2, 0), (2, 0.5), (3, 5), (0.2, 2)])
def test_two_sided_test_knows_the_bound(observed, value):
    draws = value + stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)

    def statistic(z):
        return (z - value) ** 2 - np.minimum(z, 0) ** 2

    found = psm.HypoTest(measurement(observed), s).test(value)
    assert found.p_value == approx(np.mean(statistic(draws) >= statistic(observed)), abs=2e-5)
    assert found.significance == approx(stats.norm.isf(found.p_value / 2))


def test_on_off_is_li_and_ma():
    on, off, alpha = 30, 80, 0.2
    share = (1 + alpha) / (on + off)
    exact = np.sqrt(2 * (on * np.log(share / alpha * on) + off * np.log(share * off)))
    assert psm.HypoTest(on_off(on, off, 5), s).discovery().significance == approx(exact)


def test_expected_significance_is_the_asimov_formula():
    exact = np.sqrt(2 * (30 * np.log(1.5) - 10))
    assert psm.HypoTest(count(17, 20), s).expected_significance(10) == approx(exact)


def test_a_deficit_is_no_discovery_and_a_huge_excess_keeps_its_significance():
    assert psm.HypoTest(count(10, 20), s).discovery().p_value == 0.5
    assert psm.HypoTest(measurement(50), s).discovery().significance == approx(50)
    assert psm.HypoTest(measurement(50), s).test(1).significance == approx(49, abs=0.05)


def test_a_floating_mass_is_refused():
    test = psm.HypoTest(bump(20, floating=True), s)
    for method in (test.discovery, test.upper_limit, lambda: test.cls(10)):
        with pytest.raises(ValueError, match=r"mass.*toys="):
            method()


def test_a_constrained_mass_is_not_refused():
    likelihood = bump(20, floating=True)
    mass = likelihood.free_parameters[likelihood.index("mass")]
    tight = psm.HypoTest(likelihood + psm.GaussianConstraint(mass, 4, 1e-3), s).discovery()
    assert tight.significance == approx(
        psm.HypoTest(bump(20), s).discovery().significance, abs=1e-3
    )


def test_asimov_limits_do_not_depend_on_a_binning():
    likelihood = bump(10)
    histogram = np.histogram(likelihood.data["m"], 4000, (0, 10))
    binned = psm.HypoTest(psm.Likelihood(likelihood.model, histogram), s).upper_limit()
    assert psm.HypoTest(likelihood, s).upper_limit().expected == approx(binned.expected, rel=1e-3)


def test_weights_rescale_a_test_and_refuse_a_limit():
    data = np.random.default_rng(1).normal(0.3, 1, 100)
    plain = psm.HypoTest(psm.Likelihood(psm.Gaussian(x, s, 1), data), s)
    doubled = psm.Likelihood(psm.Gaussian(x, s, 1), data, weights=np.full(100, 2.0))
    weighted = psm.HypoTest(doubled, s)
    spread = np.std(data)
    assert weighted.discovery().significance == approx(plain.discovery().significance / spread)
    with pytest.raises(ValueError, match="weight"):
        weighted.upper_limit()
    with pytest.raises(ValueError, match="weight"):
        psm.HypoTest(doubled, s, toys=100).discovery()


def test_results_survive_pickling():
    limit = pickle.loads(pickle.dumps(psm.HypoTest(uncertain_count(5, 3, 1), s).upper_limit()))
    assert np.interp(limit.observed, limit.scan.points, limit.scan.cls) == approx(0.05, rel=0.02)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: psm.HypoTest(count(1, 1), "t"), KeyError, "no parameter"),
        (lambda: psm.HypoTest(count(1, 1).fix(s), s), ValueError, "fixed"),
        (lambda: psm.HypoTest(count(1, 1).fit(), s), TypeError, "likelihood"),
        (lambda: psm.HypoTest(count(1, 1), s, toys=0), ValueError, "whole number"),
        (lambda: psm.HypoTest(count(1, 1), s, toys=True), TypeError, "count"),
        (lambda: psm.HypoTest(count(1, 1), s, workers=0), ValueError, "workers"),
        (lambda: psm.HypoTest(count(1, 1), s).upper_limit(95), ValueError, "between 0 and 1"),
        (lambda: psm.HypoTest(count(1, 1), s).test(np.nan), ValueError, "'s'"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_profile_takes_points_in_any_form():
    profile = psm.ProfileLikelihood(measurement(3), s)
    assert profile([{s: 1}, {"s": 2}]) == approx([4, 1])
    assert profile(np.array([[0, 1], [2, 3]])) == approx(np.array([[9, 4], [1, 0]]), abs=1e-9)
    assert profile.scan(v for v in (1, 2)).statistic == approx([4, 1])
    assert len(profile.scan(np.int64(7)).points) == 7
    with pytest.raises(TypeError, match=r"number for each of \['s'\]"):
        profile("a")
    with pytest.raises(ValueError, match="points must be a whole number"):
        profile.scan(0)
