import numpy as np
import pytest
from counting import count, measurement, n, on_off, s, uncertain_count, x
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import pystatmodel as psm


@pytest.mark.parametrize(
    ("observed", "background", "ends"),
    [
        (0, 0, (0, 2.4359)),
        (1, 0, (0.1054, 4.3574)),
        (10, 0.5, (5.0011, 16.0005)),
        (0, 2, (0, 1.0805)),
        (0, 3, (0, 0.9530)),
        (1, 3, (0, 1.8771)),
        (2, 3, (0, 3.0360)),
        (4, 3, (0, 5.5973)),
        (6, 3, (0.1519, 8.4693)),
        (7, 3, (0.8948, 9.5309)),
        (10, 3, (2.6326, 13.5005)),
        (0, 5, (0, 0.7706)),
    ],
)
def test_feldman_cousins_counts(observed, background, ends):
    found = psm.NeymanConstruction(count(observed, background), s).interval(0.9)
    assert tuple(found) == approx(ends, abs=1e-4)
    assert found.lower_at_bound == (ends[0] == 0) and not found.toys


@pytest.mark.parametrize(
    ("observed", "ends"),
    [
        (-3, (0, 0.2635)),
        (-1, (0, 0.8136)),
        (0, (0, 1.6449)),
        (1.5, (0.2181, 3.1449)),
        (1.7, (0.3802, 3.3449)),
        (2.6, (1.0246, 4.2449)),
    ],
)
def test_feldman_cousins_measurements(observed, ends):
    found = psm.NeymanConstruction(measurement(observed), s).interval(0.9)
    assert tuple(found) == approx(ends, abs=2e-3)


def test_classical_intervals_of_seven():
    def interval(ordering):
        return psm.NeymanConstruction(count(7, 0), s, ordering=ordering).interval(0.9)

    assert tuple(interval("central")) == approx((3.285, 13.148), abs=5e-4)
    assert tuple(interval("upper")) == approx((0, 11.771), abs=5e-4)
    assert tuple(interval("lower")) == approx((stats.gamma.ppf(0.1, 7), np.inf))


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 20), st.booleans())
def test_a_binomial_gives_clopper_and_pearson(passed, falling):
    p = psm.Parameter("p", 0.5, bounds=(0, 1))
    model, k = (
        (psm.Binomial(n, 20, 1 - p), 20 - passed) if falling else (psm.Binomial(n, 20, p), passed)
    )
    for ordering, side in (("central", "two-sided"), ("upper", "less")):
        found = psm.NeymanConstruction(psm.Likelihood(model, k), p, ordering=ordering).interval(0.9)
        exact = stats.binomtest(passed, 20, alternative=side).proportion_ci(0.9)
        assert tuple(found) == approx(tuple(exact), abs=1e-6)


def test_one_bin_is_one_count():
    model = psm.Uniform(psm.Observable("y", 0, 1)).extended(s + 3)
    found = psm.NeymanConstruction(psm.Likelihood(model, ([6], [0, 1])), s).interval(0.9)
    assert tuple(found) == approx((0.1519, 8.4693), abs=1e-4)


def test_an_empty_interval_says_so():
    for likelihood in (count(0, 3), uncertain_count(0, 6, 0.5), measurement(-3)):
        found = psm.NeymanConstruction(likelihood, s, ordering="upper", rng=1).interval(0.95)
        assert found.empty and "empty" in repr(found)


def test_belt_with_vanishing_nuisance():
    construction = psm.NeymanConstruction(uncertain_count(6, 3, 0.01), s, toys=10_000, rng=1)
    assert tuple(construction.interval(0.9)) == approx((0.47, 8.03), abs=0.12)


def test_toys_give_the_gaussian_belt():
    b = psm.Parameter("b", 0)
    constraint = psm.GaussianConstraint(b, 0, 0.6)
    likelihood = psm.Likelihood(psm.Gaussian(x, s + b, 0.8), 1.7, constraints=[constraint])
    for ordering, ends in (("feldman-cousins", (0.3802, 3.3449)), ("central", (0.0551, 3.3449))):
        found = psm.NeymanConstruction(likelihood, s, ordering=ordering, toys=4000, rng=1).interval(
            0.9
        )
        assert found.lower == approx(ends[0], abs=3.5 * found.lower_error)
        assert found.upper == approx(ends[1], abs=3.5 * found.upper_error)
        assert found.upper_error < 0.03 and len(found.segments) == 1


@pytest.mark.parametrize("cl", [0.9, 0.99])
def test_one_decay_time_gives_an_interval_over_decades(cl):
    model = psm.Exponential(psm.Observable("t", 0), -1 / s)
    found = psm.NeymanConstruction(psm.Likelihood(model, 2), s, ordering="central").interval(cl)
    assert tuple(found) == approx(-2 / np.log([(1 - cl) / 2, (1 + cl) / 2]), rel=1e-3)


def test_values_that_the_data_rule_out_are_not_accepted():
    y, end = psm.Observable("y", 0, 10), psm.Parameter("end", 3, bounds=(0, 10))
    likelihood = psm.Likelihood(psm.Formula(y, np.where(y < end, 1, 0)), [1, 2, 0.5, 1.7])
    found = psm.NeymanConstruction(likelihood, end, toys=100, rng=1).interval(0.9)
    assert found.lower == approx(2, abs=1e-4) and not found.lower_at_bound
    assert found.upper == approx(2 / 0.1**0.25, abs=3 * found.upper_error)
    free = psm.Parameter("free", 1)
    found = psm.NeymanConstruction(psm.Likelihood(psm.Poisson(n, free + 1), 0), free).interval(0.9)
    assert tuple(found) == approx((-1, 1.4359), abs=1e-4)


def test_disjoint_intervals():
    mu = psm.Parameter("mu", 1, bounds=(-10, 10))
    for likelihood in (measurement(9, mu**2), psm.Likelihood(psm.Poisson(n, mu**2), 10)):
        left, right = psm.NeymanConstruction(likelihood, mu).interval(0.9).segments
        assert left == approx((-right[1], -right[0]), abs=2e-3) and right[0] < 3 < right[1]
    assert np.square(right) == approx((5.5011, 16.5005), abs=1e-3)


def test_coverage_of_counts_is_that_of_their_intervals():
    intervals = [psm.NeymanConstruction(count(k, 3), s).interval(0.9) for k in range(16)]
    construction = psm.NeymanConstruction(count(3, 3), s)
    for value in (0, 0.5, 2.2, 4):
        exact = sum(stats.poisson.pmf(k, value + 3) for k, i in enumerate(intervals) if value in i)
        assert construction.coverage(value, 0.9) == approx(exact) and exact >= 0.9
    belt = construction.belt(0.9, [0.5])
    assert (belt.lower[0], belt.upper[0]) == (0, 6)  # Table I of Feldman and Cousins


def test_coverage_with_a_nuisance_parameter():
    found = psm.NeymanConstruction(on_off(25, 20), s, toys=1000, rng=1).coverage(
        4, 0.9, experiments=500
    )
    assert found == approx(0.9, abs=3 * found.error)


def test_a_region_of_two_gaussian_means_is_a_circle():
    a, b = psm.Parameter("a", 0), psm.Parameter("b", 0)
    likelihood = measurement(1, a) + psm.Likelihood(psm.Gaussian(psm.Observable("y"), b, 1), -2)
    region = psm.NeymanConstruction(likelihood, [a, b], toys=1000, rng=1).region(0.9)
    (path,) = region.paths
    radii = np.hypot(*(path - [1, -2]).T)
    assert radii.mean() == approx(stats.chi2.ppf(0.9, 2) ** 0.5, rel=0.015) and radii.std() < 0.06
    assert (1, -2) in region and {a: 4, b: -2} not in region


def oscillation(amplitude, splitting):
    """Five energy bins, each with 100 background events and 10⁴ that may oscillate."""
    sin2, dm2 = (
        psm.Parameter("sin2", 0.01, bounds=(1e-4, 1)),
        psm.Parameter("dm2", 10, bounds=(1, 300)),
    )
    energy, energies = psm.Observable("energy"), np.array([15.0, 25, 35, 45, 55])
    model = psm.Poisson(n, 100 + 1e4 * sin2 * np.sin(1.27 * dm2 * 0.8 / energy) ** 2)
    data = model.sample(values={sin2: amplitude, dm2: splitting}, given={"energy": energies}, rng=1)
    return psm.Likelihood(model, data), [sin2, dm2]


def test_a_region_of_oscillations_finds_its_own_grid():
    likelihood, parameters = oscillation(0.006, 40)
    region = psm.NeymanConstruction(likelihood, parameters, toys=200, rng=1).region(0.9)
    grid = np.stack(np.meshgrid(np.linspace(1, 300, 900), np.geomspace(1e-4, 1, 300)), axis=-1)
    assert (
        likelihood.nll(dict(zip(parameters, region.best, strict=True)))
        <= likelihood.objective.value(grid.reshape(-1, 2)).min()
    )
    assert (0.006, 40) in region and (1e-4, 40) not in region and not region.failed
    # Where the phase turns fast, a toy can choose among many valleys, so Wilks's value is too low.
    fast = psm.NeymanConstruction(*oscillation(0.003, 200), toys=200, rng=1)
    assert fast.region(0.9, [[0.002, 0.003, 0.004], [100, 150, 250]]).critical.mean() > 5


def test_oscillations_take_the_lowest_of_many_minima():
    likelihood, parameters = oscillation(0.006, 40)
    construction = psm.NeymanConstruction(likelihood, parameters, toys=100, rng=1)
    region = construction.region(0.9, [[0.001, 0.004, 0.007, 0.012], [20, 35, 60, 250]])
    assert (0.006, 40) in region and (0.001, 40) not in region and not region.failed

    grid = np.meshgrid(np.linspace(1, 300, 300), np.geomspace(1e-4, 1, 200))
    grid, truth = np.stack(grid, axis=-1).reshape(-1, 2), np.array([250, 0.002])
    toys = likelihood.toys(likelihood.values_at(truth), 12, np.random.default_rng(1))
    found = construction._ratio.of_toys(truth)(None, toys, np.arange(12))["t"]
    for k, statistic in enumerate(found):
        objective = toys.dataset(k).objective
        exhaustive = 2 * (objective.value(truth[None])[0] - objective.value(grid).min())
        assert statistic == approx(exhaustive, abs=0.05)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: psm.NeymanConstruction(count(1, 1), s, ordering="fc"), "feldman-cousins"),
        (lambda: psm.NeymanConstruction(count(1, 1), s).region(), "two parameters"),
        (lambda: psm.NeymanConstruction(count(1.5, 1), s).interval(), "whole count"),
        (lambda: psm.NeymanConstruction(on_off(5, 3), s, toys=10).interval(0.95), "10 toys"),
        (lambda: psm.NeymanConstruction(on_off(5, 3), [s, "b"]).interval(), "region"),
        (lambda: psm.NeymanConstruction(on_off(5, 3), [s, "b"]).coverage(1), "each of"),
        (lambda: psm.NeymanConstruction(on_off(5, 3), [s, "b"]).region(0.9, 5), "two lists"),
        (lambda: psm.NeymanConstruction(count(1, 1), s).belt(0.9, []), "at least one"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
