import numpy as np
import pytest
from fitting.objectives import (
    Events,
    Function,
    absolute,
    exp,
    log,
    peak,
    peak_events,
    poisson,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from pystatmodel.fitting import Objective, Profile, Smoothness, Stop, covariances, fit, minimise

INF = np.inf


def run(objective, **keywords):
    return minimise(objective, objective.start[None], **keywords)


class LeastSquares(Objective):
    """½ |A x − b|²."""

    def __init__(self, a, b, lower, upper):
        self.a, self.b, self.lower, self.upper = a, b, lower, upper
        self.names = tuple(f"p{k}" for k in range(a.shape[1]))
        self.start, self.sparse = np.zeros(a.shape[1]), sparse.issparse(a)

    def hessian(self, points, which=None):
        residuals = (self.a @ points.T).T - self.b
        matrix = self.a.T @ self.a
        matrices = [matrix.tocsc() if self.sparse else matrix for _ in points]
        value, gradient = 0.5 * (residuals**2).sum(axis=1), (self.a.T @ residuals.T).T
        return value, gradient, matrices if self.sparse else np.array(matrices)

    def gradient(self, points, which=None):
        return self.hessian(points)[:2]

    def value(self, points, which=None):
        return self.hessian(points)[0]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 5, 12, 40]))
def test_bounded_least_squares_in_any_units(seed, n):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(n + 1, n)) + 3 * rng.normal(size=(n + 1, 1))
    b = 5 * rng.normal(size=n + 1)
    lower, upper = -rng.choice([0, 0.3, INF], n), rng.choice([0.2, 1, INF], n)
    reference = optimize.lsq_linear(a, b, (lower, upper), method="bvls", tol=1e-14, max_iter=999)
    units = 10.0 ** rng.integers(-9, 10, n)
    found = run(LeastSquares(a / units, b, lower * units, upper * units))
    assert found.converged[0]
    assert found.values[0] == pytest.approx(reference.cost, abs=1e-7)
    assert np.array_equal(found.at_bound[0], reference.active_mask != 0)


def test_block_arrow_matches_dense():
    rng = np.random.default_rng(0)
    blocks = sparse.block_diag([sparse.coo_array(rng.normal(size=(6, 3))) for _ in range(100)])
    a = sparse.hstack([sparse.csc_array(rng.normal(size=(600, 2))), blocks], format="csc")
    b, lower, upper = rng.normal(size=600), np.full(302, -0.6), np.full(302, INF)
    found = fit(LeastSquares(sparse.csc_array(a), b, lower, upper), np.zeros(302))
    reference = optimize.lsq_linear(a.toarray(), b, (lower, upper), method="bvls")
    assert found.valid and found.at_bound.any() and sparse.issparse(found.hessian)
    np.testing.assert_allclose(found.point, reference.x, atol=1e-7)
    covariance = np.linalg.inv((a.T @ a).toarray())
    np.testing.assert_allclose(found.covariance, covariance, atol=1e-9)
    np.testing.assert_allclose(found.errors, np.sqrt(np.diag(covariance)))
    np.testing.assert_allclose(covariances(found.minima)[0][0], covariance, atol=1e-9)


def test_counting_toys_match_the_closed_form():
    counts = np.random.default_rng(1).poisson([3.0, 2.0], (9000, 2))
    objective = Function(
        lambda n, s, b: poisson(s + b, n[:, :1]) + poisson(b, n[:, 1:]),
        counts,
        s=(1, 0, INF),
        b=(2, 0, INF),
    )
    found = minimise(objective, np.tile(objective.start, (9000, 1)), np.arange(9000))
    on, off = counts.T
    expected = np.c_[np.maximum(on - off, 0), np.minimum(off, (on + off) / 2)]
    assert found.converged.all()
    np.testing.assert_allclose(found.points, expected, atol=1e-4)
    assert found.at_bound[on < off, 0].all() and not found.at_bound[on > off, 0].any()
    assert objective.evaluations < 7 * 9000

    covariance, ok = covariances(found)
    inside = (on > off) & (off > 0)
    assert ok.all()
    np.testing.assert_allclose(covariance[inside, 0, 0], (on + off)[inside], rtol=1e-2)

    empty = np.flatnonzero((on == 0) & (off == 0))
    np.testing.assert_allclose(covariance[empty[0]], np.diag([1 / 4, 1 / 16]))

    some = np.array([8999, 5, 17])
    alone = minimise(objective, np.tile(objective.start, (3, 1)), some)
    assert np.array_equal(alone.points, found.points[some])


@pytest.mark.parametrize("floating", [False, True])
def test_toys_without_signal_converge(floating):
    objective = peak(peak_events(np.random.default_rng(2), (200, 100), share=0))
    starts = np.tile([5.28, 0.03, -2, 0, 100], (200, 1))
    fixed = np.array([not floating] * 2 + [False] * 3)
    found = minimise(objective, starts, np.arange(200), fixed=fixed)
    assert found.converged.all()
    assert 0.3 < found.at_bound[:, 3].mean() < 0.7
    assert abs(found.gradient[~found.at_bound[:, 3], 3]).max() < 1e-3
    assert covariances(found)[1].all()


@pytest.mark.parametrize(
    ("formula", "parameters", "value"),
    [
        (lambda s: s, {"s": (1000, 0, INF)}, 0),
        (lambda s: s * 1e-9, {"s": (1e10, 0, INF)}, 0),
        (lambda s: s**0.5, {"s": (3, 0, INF)}, 0),
        (lambda s: s - 0 * log(s), {"s": (3, 0, INF)}, 0),
        (lambda s: s - log(s), {"s": (0, 0, INF)}, 1),
        (lambda s: s - log(s), {"s": 1e4}, 1),
        (lambda s: s - log(s), {"s": (-1, -2, 9)}, 1),
        (lambda mu: (mu**2 - 1) ** 2, {"mu": 0}, 0),
        (lambda mu: (mu**2 - 1) ** 2, {"mu": (0, 0, INF)}, 0),
        (lambda mu: (mu**2 - 1) ** 2, {"mu": (0, -INF, 0)}, 0),
        (lambda mu: (mu**2 * mu**2 - 1) ** 2, {"mu": 0}, 0),
        (lambda mu: (mu**2 * mu + 1) ** 2, {"mu": 0}, 0),
        (lambda a, b: (a * b - 1) ** 2, {"a": 0, "b": 0}, 0),
        (lambda a, b: (a * b - 1) ** 2, {"a": (0, 0, 5), "b": (0, 0, 5)}, 0),
        (lambda a, b: 100 * (b - a**2) ** 2 + (1 - a) ** 2, {"a": -1.2, "b": 1}, 0),
        (lambda a, b: (a + b - 3) ** 2, {"a": 0, "b": 0}, 0),
        (lambda a: (a * 1e-9 - 5) ** 2, {"a": 0}, 0),
        (lambda a: exp(a) - a, {"a": 60}, 1),
        (lambda a: exp(a) - a, {"a": -60}, 1),
        (lambda a: log(1 + (a - 300) ** 2), {"a": 0}, 0),
        (lambda a: -exp(-((a - 7) ** 2) / 2), {"a": 0}, -1),
        (lambda mu: poisson(mu + 1, 0), {"mu": (3, -1.5, 10)}, 0),
    ],
)
def test_hard_starts(formula, parameters, value):
    found = run(Function(formula, **parameters))
    assert found.converged[0]
    assert found.values[0] == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "parameters", "stop"),
    [
        (lambda a, b: b**2 - a, {"a": 0, "b": 1}, Stop.RUNAWAY),
        (lambda a: -(a**2), {"a": 0}, Stop.RUNAWAY),
        (lambda m, s: log(s) + ((m - 0.3) / s) ** 2 / 2, {"m": 0, "s": (1, 0, INF)}, Stop.RUNAWAY),
        (lambda s: log(s), {"s": 1}, Stop.RUNAWAY),
        (lambda a: log(-(a**2) - 1), {"a": 1}, Stop.UNDEFINED),
    ],
)
def test_no_minimum_fails_promptly(formula, parameters, stop):
    objective = Function(formula, **parameters)
    found = run(objective)
    assert not found.converged[0] and found.stop[0] == stop
    assert objective.evaluations < 500


@pytest.mark.parametrize("start", [(3, 1), (0.1, 5), (9, -3)])
def test_a_minimum_against_a_straight_wall(start):
    objective = Function(lambda s, b: poisson(s + b, 0) + (b - 2) ** 2, s=start[0], b=start[1])
    found = fit(objective, objective.start)
    assert found.valid and "edge of the region" in found.status
    np.testing.assert_allclose([found.value, *found.point], [0, -2, 2], atol=1e-6)


def test_minima_against_a_curved_wall():
    def formula(centre, x, y, z):
        wall = 0 * log(1 - x**2 - y**2)
        return (x - centre[:, :1]) ** 2 + (y - centre[:, 1:]) ** 2 + (z - x) ** 2 + wall

    rng = np.random.default_rng(5)
    centres = rng.normal(0, 2, (40, 2))
    starts = rng.uniform(-0.7, 0.7, (40, 3))
    found = minimise(Function(formula, centres, x=0, y=0, z=0), starts, np.arange(40))
    assert found.converged.all()
    beyond = np.maximum(np.linalg.norm(centres, axis=1) - 1, 0)
    np.testing.assert_allclose(found.values, beyond**2, atol=1e-6)


def test_a_corner_between_walls_gives_the_right_number_or_none():
    objective = Function(lambda a, b: poisson(a + b, 0) + poisson(a - 2 * b, 0), a=3, b=1)
    found = run(objective)
    assert not found.converged[0] or found.values[0] == pytest.approx(0, abs=1e-4)


def test_a_pole_at_a_wall_is_no_minimum():
    assert not run(Function(lambda s, b: log(s - 1) + b**2, s=3, b=1)).converged[0]


def test_fixed_parameters_and_other_bounds():
    objective = Function(lambda a, b: (a - b) ** 2 + (b - 3) ** 2, a=0, b=0)
    starts = np.array([[1.0, 0.0], [5.0, 0.0]])
    held = minimise(objective, starts, fixed=np.array([True, False]))
    np.testing.assert_allclose(held.points, [[1, 2], [5, 4]])
    np.testing.assert_allclose(held.gradient[:, 0], [-2, 2])
    np.testing.assert_allclose(minimise(objective, starts, upper=[1, INF]).points, [[1, 2]] * 2)
    frozen = minimise(objective, starts, fixed=np.array([True, True]))
    assert frozen.converged.all() and frozen.values.tolist() == [10, 34]
    assert minimise(objective, np.zeros((0, 2))).values.shape == (0,)
    with pytest.raises(ValueError, match=r"shape \(B, 2\)"):
        minimise(objective, np.zeros(2))


def test_a_held_parameter_may_have_no_derivative():
    objective = Function(lambda a, b: (b - 1) ** 2 + a**0.5, a=(0, 0, 1), b=0)
    objective.hessian, exact = None, objective.hessian

    def hessian(points, which=None):
        value, gradient, matrix = exact(np.c_[np.ones(len(points)), points[:, 1]])
        gradient[:, 0] = matrix[:, 0, :] = matrix[:, :, 0] = np.nan
        return value - 1, gradient, matrix

    objective.hessian = hessian
    assert run(objective, fixed=np.array([True, False])).points[0, 1] == pytest.approx(1)


def test_kinks_give_the_median():
    data = np.random.default_rng(3).laplace(2, 3, (20, 101))
    objective = Events(
        lambda x, mu, b: absolute(x - mu) / b + log(b),
        data,
        smoothness=Smoothness.KINKS,
        mu=0,
        b=(1, 0, INF),
    )
    objective.rough = (0,)
    found = minimise(objective, np.tile(objective.start, (20, 1)), np.arange(20))
    medians = np.median(data, axis=1)
    assert found.converged.all()
    np.testing.assert_allclose(found.points[:, 0], medians, atol=1e-4)
    np.testing.assert_allclose(found.points[:, 1], abs(data.T - medians).mean(axis=0), rtol=1e-4)
    errors = np.sqrt(covariances(found)[0][:, 0, 0])
    np.testing.assert_allclose(errors, found.points[:, 1] / np.sqrt(101), rtol=0.1)


def test_least_absolute_deviations():
    rng = np.random.default_rng(4)
    x = np.linspace(5, 10, 60)
    y = 2 * x + 1 + rng.laplace(size=60)
    objective = Events(
        lambda y, a, b: absolute(y - a * x - b), y, smoothness=Smoothness.KINKS, a=0, b=0
    )
    design = np.c_[x, np.ones(60), np.eye(60), -np.eye(60)]
    bounds = [(None, None)] * 2 + [(0, None)] * 120
    reference = optimize.linprog(np.r_[0, 0, np.ones(120)], A_eq=design, b_eq=y, bounds=bounds)
    found = run(objective)
    assert found.converged[0] and found.values[0] == pytest.approx(reference.fun, abs=1e-5)


@pytest.mark.parametrize("channels", [15, 70])
def test_profiles_with_many_parameters(channels):
    rng = np.random.default_rng(1)
    blocks = sparse.block_diag([sparse.coo_array(rng.normal(size=(5, 2))) for _ in range(channels)])
    a = sparse.csc_array(sparse.hstack([rng.normal(size=(5 * channels, 2)), blocks]))
    endless = np.full(a.shape[1], INF)
    objective = LeastSquares(a, rng.normal(size=5 * channels), -endless, endless)
    found = fit(objective, objective.start)
    interval = Profile(objective, found, [0]).interval(1.0)
    np.testing.assert_allclose(interval, found.point[0] + found.errors[0] * np.array([-1, 1]))
    (path,) = Profile(objective, found, [0, 1]).contour(2.0, 12)
    offsets = path - found.point[:2]
    distances = (offsets @ np.linalg.inv(found.covariance[:2, :2]) * offsets).sum(axis=1)
    np.testing.assert_allclose(distances, 2.0)
    assert found.minuit.fval == pytest.approx(found.value)

    twin = sparse.csc_array(sparse.hstack([a, a[:, [0]]]))
    endless = np.full(twin.shape[1], INF)
    degenerate = fit(LeastSquares(twin, objective.b, -endless, endless), np.zeros(len(endless)))
    assert degenerate.converged and f"'p0' and 'p{a.shape[1]}' separately" in degenerate.status
