import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pystatmodel.display import count_pulls, poisson_interval


def test_each_end_of_an_error_bar_leaves_a_one_sigma_tail():
    counts = np.array([1, 2, 10, 1000])
    lower, upper = poisson_interval(counts)
    assert stats.poisson.sf(counts - 1, lower) == pytest.approx(stats.norm.sf(1))
    assert stats.poisson.cdf(counts, upper) == pytest.approx(stats.norm.sf(1))


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0.01, 1000))
def test_a_squared_pull_is_the_likelihood_ratio(count, mean):
    ratio = 2 * (stats.poisson.logpmf(count, count) - stats.poisson.logpmf(count, mean))
    (pull,) = count_pulls([count], [mean])
    assert pull * abs(pull) == pytest.approx(np.sign(count - mean) * ratio, abs=1e-8)


@pytest.mark.parametrize("weight", [0.01, 7.0])
def test_a_common_weight_changes_no_pull(weight):
    counts, expected = np.array([0, 1, 5, 40]), np.array([2.0, 3.0, 2.0, 50.0])
    weighted = count_pulls(weight * counts, weight * expected, weight**2 * counts)
    assert weighted == pytest.approx(count_pulls(counts, expected))


def test_negative_weights_give_gaussian_pulls():
    assert count_pulls([-2, 10], [1, 0], [9, 25]) == pytest.approx([-1, 2])


def test_impossible_and_excluded_bins():
    pulls = count_pulls([0, 3, np.nan], [0, 0, np.nan])
    np.testing.assert_array_equal(pulls, [0, np.inf, np.nan])
