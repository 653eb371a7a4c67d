import pickle

import numpy as np
import pytest
from fitting.objectives import Function, absolute, cos, exp, log, peak, peak_events, poisson
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from pystatmodel.fitting import Interval, MinimisationError, Profile, Smoothness, fit

INF = np.inf


def profile(formula, indices=(0,), **parameters):
    objective = Function(formula, **parameters)
    return Profile(objective, fit(objective, objective.start), indices)


def area(path):
    x, y = path.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 60), st.integers(1, 60), st.floats(0.1, 25), st.integers(-9, 9))
def test_on_off_interval_matches_the_closed_form(on, off, level, power):
    def nll(s):
        total = on + off - 2 * s
        b = max((total + np.sqrt(total**2 + 8 * off * s)) / 4, 1e-300)
        return s + 2 * b - on * np.log(s + b) - off * np.log(b)

    best, unit = max(on - off, 0), 10.0**power

    def excess(s):
        return 2 * (nll(s) - nll(best)) - level

    expected = [
        optimize.brentq(excess, 0, best) if excess(0) > 0 else 0,
        optimize.brentq(excess, best, 500),
    ]
    interval = profile(
        lambda s, b: poisson(s / unit + b, on) + poisson(b, off), s=(unit, 0, INF), b=(3, 0, INF)
    ).interval(level)
    np.testing.assert_allclose(np.array(interval) / unit, expected, atol=2e-5 * np.ptp(expected))
    assert interval.lower_at_bound == (expected[0] == 0) and not interval.upper_at_bound


@pytest.mark.parametrize(
    ("formula", "parameter", "level", "segments"),
    [
        (lambda mu: (mu + 3) ** 2 / 2, (1, 0, INF), 1, [(0, np.sqrt(10) - 3)]),
        (lambda s: poisson(s, 0), (1, 0, INF), 1, [(0, 0.5)]),
        (lambda mu: mu**2 / 2, 1, 3.841459, [(-1.959964, 1.959964)]),
        (lambda mu: mu**2 / 2, (0.1, -0.5, 0.3), 1, [(-0.5, 0.3)]),
        (lambda a: -exp(-(a**2)), 0.5, 4, [(-INF, INF)]),
        (lambda a: (exp(a) - 1) ** 2 / 2, 0.5, 4, [(-INF, np.log(3))]),
        (lambda a: a**2 * a**2 / 2, 0.5, 1, [(-1, 1)]),
        (lambda a: a**2 / 2 + 0 * log(a + 0.25), 0.5, 1, [(-0.25, 1)]),
        (lambda a: (a**2 - 100) ** 2 / 2, 9, 1, np.sqrt([(101, 99), (99, 101)]) * [[-1], [1]]),
        (lambda a: (a**2 - 1) ** 2 / 2, 2, 9, [(-2, 2)]),
        (
            lambda a: 50 * (1 - cos(a)),
            (0.1, -1, 14),
            1,
            2 * np.pi * np.arange(3)[:, None] + np.arccos(0.99) * np.array([-1, 1]),
        ),
    ],
)
def test_intervals(formula, parameter, level, segments):
    interval = profile(formula, x=parameter).interval(level)
    np.testing.assert_allclose(interval.segments, segments, atol=1e-5)
    bounds = parameter[1:] if isinstance(parameter, tuple) else (-INF, INF)
    assert interval.lower_at_bound == (segments[0][0] == bounds[0] > -INF)
    assert interval.upper_at_bound == (segments[-1][1] == bounds[1] < INF)


def test_a_ratio_has_fiellers_two_rays():
    found = profile(lambda ratio, a: circle(a - 1, a * ratio - 3), ratio=1, a=1).interval(2.7)
    left, right = sorted(np.roots([1 - 2.7, -6, 9 - 2.7]))
    np.testing.assert_allclose(found.segments, [(-INF, left), (right, INF)], rtol=1e-5)


def test_a_degenerate_fit_still_has_a_profile():
    def formula(c, a, b):
        return (a + b) ** 2 + (c - 1) ** 2 / 2

    np.testing.assert_allclose(profile(formula, c=0, a=1, b=2).interval(1), [0, 2], atol=1e-6)
    assert tuple(profile(formula, [1], c=0, a=1, b=2).interval(1)) == (-INF, INF)


def test_a_deeper_minimum_replaces_the_first():
    def formula(a):
        return -log(exp(-(a**2) / 2) + exp(2 - (a - 6) ** 2 / 2))

    scanned = profile(formula, a=0)
    np.testing.assert_allclose(scanned.statistic([[0], [6]]), [4, 0], atol=1e-5)
    assert scanned.minimum.valid and scanned.minimum.point[0] == pytest.approx(6, abs=1e-4)
    np.testing.assert_allclose(profile(formula, a=0).interval(1), [5, 7], atol=1e-4)
    assert len(profile(formula, a=0).interval(5).segments) == 2


def test_failures_raise_with_the_fit():
    with pytest.raises(MinimisationError, match="without limit along 'a'") as caught:
        profile(lambda a, b: b**2 - a, [1], a=0, b=1)
    assert not pickle.loads(pickle.dumps(caught.value)).minimum.valid
    with pytest.raises(MinimisationError, match="'a' = 2"):
        profile(lambda a, b: a**2 + (1 - a) * b**2, a=0.1, b=0.1).statistic([[2.0]])
    with pytest.raises(ValueError, match=r"'s' = -1\.0 is outside"):
        profile(lambda s: s, s=(1, 0, 5)).statistic([[-1]])


def test_an_impossible_point_is_infinitely_unlikely():
    found = profile(lambda s, b: poisson(s, 2) + b**2, s=(1, 0, 9), b=1).statistic([[0], [2]])
    np.testing.assert_allclose(found, [INF, 0], atol=1e-8)


def test_few_passes_for_each_end():
    objective = peak(peak_events(np.random.default_rng(1), 5000))
    minimum = fit(objective, objective.start)
    objective.evaluations = 0
    intervals = Profile(objective, minimum, range(5)).minos()
    assert objective.evaluations <= 22
    for index, interval in enumerate(intervals):
        statistic = Profile(objective, minimum, [index]).statistic(list(interval))
        np.testing.assert_allclose(statistic, 1, atol=1e-4)


def banana(width):
    return lambda x, y: x**2 / 2 + ((y - x**2) / width) ** 2 / 2


def ring(x, y):
    return (x**2 + y**2 - 4) ** 2 / 2


def tilted(x, y):
    return (x + y) ** 2 / 2 + (x - y) ** 2 * 1e6 / 2


def circle(x, y):
    return (x**2 + y**2) / 2


SEGMENT = 4 * np.arccos(0.5) - np.sqrt(3)
RISEN = np.sqrt(5.0)


@pytest.mark.parametrize(
    ("formula", "x", "y", "areas"),
    [
        (circle, 1, 1, [4 * np.pi]),
        (tilted, 1, 2, [2e-3 * np.pi]),
        (banana(1), 1, 1, [4 * np.pi]),
        (banana(0.3), 1, 1, [1.2 * np.pi]),
        (banana(0.02), 0.1, 0.1, [0.08 * np.pi]),
        (ring, 1, 1, [-2 * np.pi, 6 * np.pi]),
        (circle, (0.5, -INF, 1), 1, [4 * np.pi - SEGMENT]),
        (circle, (1, 0, INF), 1, [2 * np.pi]),
        (circle, (1, 0, INF), (-1, -5, 0), [np.pi]),
        (circle, (2, 1, INF), 1, [5 * np.arccos(1 / RISEN) - 2]),
        (circle, (0, -1, 1), (0, -0.5, 0.1), [1.2]),
        (lambda x, y: x + 2 * y, (1, 0, INF), (1, 0, INF), [1]),
        (lambda x, y: x * (2 + y), (1, 0, INF), (0.5, 0, 2), [2 * np.log(2)]),
        (lambda x, y: circle(x, y) + 0 * log(1 - x), 0.5, 1, [4 * np.pi - SEGMENT]),
        (lambda x, y: circle(absolute(x) - 5, y), 4, 1, [4 * np.pi] * 2),
        (lambda x, y: circle(x * 1e9, y * 1e-9), 1e-9, 1, [4 * np.pi]),
    ],
)
def test_contours(formula, x, y, areas):
    found = profile(lambda x, y, z: formula(x, y) + (z - x) ** 2, [0, 1], x=x, y=y, z=0)
    paths = found.contour(4.0)
    np.testing.assert_allclose(sorted(map(area, paths)), areas, rtol=0.015)
    for path in paths:
        assert np.array_equal(path[0], path[-1]) and 25 < len(path) < 1000
        statistic = found.statistic(path)
        bound = (path == found.objective.lower[:2]) | (path == found.objective.upper[:2])
        walled = np.isinf(
            found.statistic(np.minimum(np.add(path, [1e-3, 0]), found.objective.upper[:2]))
        )
        edge = (bound.any(axis=1) | walled) & (statistic < 4.002)
        assert ((abs(statistic - 4) < 2e-3) | edge).all()


def test_a_profile_takes_the_lowest_valley_of_the_rest():
    def formula(x, y, z):
        return circle(x, y) + 20 * (z**2 - 1) ** 2 + (z + 1) ** 2 * (2 - z) / 4 * (1 - x)

    found = profile(formula, [0, 1], x=0.1, y=0.1, z=(-1, -1.5, 1.5))
    for path in found.contour(4.0):
        x, y = path.T
        np.testing.assert_allclose(x**2 + y**2 + 2 * np.minimum(1 - x, 0), 4, atol=5e-3)


def test_contour_with_corners():
    objective = Function(
        lambda x, y: absolute(x) + absolute(y), smoothness=Smoothness.KINKS, x=0.3, y=0.2
    )
    (path,) = Profile(objective, fit(objective, objective.start), [0, 1]).contour(4.0)
    assert area(path) == pytest.approx(8, rel=1e-3)


def test_an_open_contour_asks_for_bounds():
    with pytest.raises(ValueError, match="'x' and 'y' does not close"):
        profile(lambda x, y: (x + y) ** 2, [0, 1], x=1, y=1).contour(4.0)


def test_interval_object():
    interval = Interval([(3, 4), (0, 1), (0.5, 2)], name="<b>", cl=0.682689, estimate=1)
    assert interval.segments == ((0, 2), (3, 4)) and tuple(interval) == (0, 4)
    assert 2.5 not in interval and pickle.loads(pickle.dumps(interval)) == interval
    assert str(interval).startswith("68.27% interval for <b>: [0.00, 2.00] and [3.00, 4.00]")
    assert "&lt;b&gt;" in interval._repr_html_()
    assert Interval([]).empty and np.isnan(Interval([]).lower) and "empty" in str(Interval([]))
    with pytest.raises(AttributeError):
        interval.cl = 0.5
    with pytest.raises(ValueError, match="lower <= upper"):
        Interval([(1, 0)])


def test_islands_in_many_valleys_of_the_rest():
    def formula(x, y, z):
        """In the well at z = 2πk, a bowl around (z, 0); only the first three and last are low."""
        ridge = (z * (z - 2 * np.pi) * (z - 4 * np.pi) * (z - 40 * np.pi) / 300) ** 2
        return circle(x - z, y) + 1e4 * (1 - cos(z)) + 1.5 * (1 - exp(-ridge)) + log(1 + ridge)

    parameters = {"x": 0.1, "y": 0.1, "z": (0.1, -1, 128)}
    paths = profile(formula, [0, 1], **parameters).contour(2.0)
    centres = sorted(path[:, 0].mean() / (2 * np.pi) for path in paths)
    np.testing.assert_allclose(centres, [0, 1, 2, 20], atol=0.05)
