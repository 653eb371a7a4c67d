"""Minima against a region where the function is infinite, such as a negative density.

If the objective has a barrier for its walls, the minimum is followed as that fades, also into a
corner. Otherwise nothing tells where a wall is but the function's value. One parameter, the pivot,
is placed against it by bisection, which makes the function on the wall a smooth one of the others.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import matrices
from .newton import descend
from .objective import Array, Indices
from .problem import Derived, Minima, Problem, Stop

#: In standard deviations: how well the wall is located, and the step that finds its slope.
PRECISION, STEP = 1e-12, 1e-4


class _Cushioned(Derived):
    """The function plus `weight` times its barrier."""

    def __init__(self, problem: Problem, weight: float) -> None:
        super().__init__(problem)
        self.weight = weight

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        inner = self.problem.objective
        parts = zip(inner.hessian(points, which), inner.barrier(points), strict=True)
        values, gradient, hessian = (own + self.weight * added for own, added in parts)
        return np.where(values > -np.inf, values, np.inf), gradient, hessian


def approach(problem: Problem, starts: Array, minima: Minima) -> Minima:
    """From points against a wall, step back towards their `starts` and come again under a barrier.

    The parameters that the barrier holds back in the end are `at_bound`.
    """
    inside = minima.points + 0.1 * (starts - minima.points)
    points = np.where(np.isfinite(problem.value(inside))[:, None], inside, minima.points)
    for weight in 10.0 ** np.arange(-2, -9, -1):
        cushioned = problem._replace(objective=_Cushioned(problem, weight))
        found = descend(cushioned, points, 1e-3 * weight, passes=50)
        points = found.points
    found.values[:], gradient, found.hessian[:], usable = problem.derivatives(points)
    # A held parameter keeps the barrier's share of its slope, which makes it that of the profile.
    pressed = (gradient**2 > 1e-6 * abs(matrices.diagonal(found.hessian))) & problem.free
    found.gradient[pressed] = gradient[pressed]
    # The function must press on the wall, and not plunge into it.
    found.converged[:] &= usable & (found.fall < 1e-5)
    found.stop[:] = np.where(found.converged, Stop.MINIMUM, Stop.WALL)
    found.at_bound[:] |= pressed & found.converged[:, None]
    found.gains[:], found.detours[:], found.fall[:] = 0.0, minima.detours, minima.fall
    return found


class _Wall(Derived):
    """The function on the wall. Its datasets are the rows of a batch, each with its own pivot."""

    def __init__(self, problem: Problem, minima: Minima) -> None:
        super().__init__(problem)
        x, g = minima.points, minima.gradient
        count, n = x.shape
        curvature = np.maximum(abs(matrices.diagonal(minima.hessian)), g * g)
        self.scale = np.fmin(curvature**-0.5, problem.widths(x))
        # The pivot is the parameter that meets the wall soonest on its own way down.
        downhill = -np.sign(g) * self.scale * problem.free
        ladder = 10.0 ** -np.arange(0.0, 9.0)[:, None, None]
        trials = x[:, None, None] + ladder * downhill[:, None, None] * np.eye(n)
        tried = problem.take(np.repeat(np.arange(count), 9 * n))
        values = tried.value(tried.clip(trials.reshape(-1, n)))
        hits = np.isinf(values).reshape(count, 9, n).sum(axis=1)
        self.pivot, self.found = hits.argmax(axis=1), hits.any(axis=1)
        self.ahead = downhill[np.arange(count), self.pivot]

    def locate(self, points: Array, rows: Indices) -> Array:
        """The pivot's last value before the wall or its bound; NaN if there is none nearby."""
        pivot, ahead = self.pivot[rows], self.ahead[rows]
        lower, upper = self.lower[pivot], self.upper[pivot]
        trial = points[np.arange(len(rows)), pivot]
        inside, outside = np.full((2, len(rows)), np.nan)
        close = np.maximum(PRECISION * abs(ahead), 2 * np.spacing(abs(trial)))
        live = np.arange(len(rows))
        for attempt in range(80):
            moved = points[live]
            moved[np.arange(len(live)), pivot[live]] = trial[live]
            finite = self.problem.take(rows[live]).value(moved) < np.inf
            inside[live[finite]], outside[live[~finite]] = trial[live[finite]], trial[live[~finite]]
            stride = np.sign(ahead) * close * 30.0 ** min(attempt, 10)
            wider = np.where(np.isnan(outside), inside + stride, outside - stride).clip(
                lower, upper
            )
            bracketed = np.isfinite(inside + outside)
            done = np.where(bracketed, abs(inside - outside) < 2 * close, wider == trial)
            trial = np.where(bracketed, (inside + outside) / 2, wider)
            live = live[~(done | (~bracketed & (attempt > 11)))[live]]
            if not live.size:
                break
        return inside

    def lift(self, points: Array, rows: Indices) -> Array:
        """The points on the wall, or as they were where it is out of reach."""
        lifted, place = points.copy(), self.locate(points, rows)
        found = np.flatnonzero(np.isfinite(place))
        lifted[found, self.pivot[rows][found]] = place[found]
        return lifted

    def _shape(self, points: Array, rows: Indices) -> tuple[Array, Array]:
        """The first and second derivatives of the pivot's place."""
        count, n = points.shape
        steps = STEP * self.scale[rows]
        here = points[np.arange(count), self.pivot[rows]]

        def shift(members: Indices, moves: Array) -> Array:
            change = self.locate(points[members] + moves, rows[members]) - here[members]
            return np.where(abs(change) < 4 * PRECISION * abs(self.ahead[rows][members]), 0, change)

        members, moves = np.repeat(np.arange(count), n), (steps[:, :, None] * np.eye(n))
        up, down = (shift(members, s * moves.reshape(-1, n)).reshape(count, n) for s in (1, -1))
        # At a parameter's own bound only one side is defined.
        up, down = np.where(np.isnan(up), -down, up), np.where(np.isnan(down), -up, down)
        second = (up + down)[:, :, None] * np.eye(n)
        b, i, j = np.nonzero(np.triu((up != 0)[:, :, None] & (up != 0)[:, None, :], 1))
        if b.size:
            both = shift(b, moves[b, i] + moves[b, j]) - up[b, i] - up[b, j]
            second[b, i, j] = second[b, j, i] = np.nan_to_num(both)
        return (up - down) / (2 * steps), second / (steps[:, :, None] * steps[:, None, :])

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        assert which is not None
        every, pivot = np.arange(len(points)), self.pivot[which]
        points = self.lift(points, which)
        values, g, hessian, _ = self.problem.take(which).derivatives(points)
        first, second = self._shape(points, which)
        jacobian = np.tile(np.eye(points.shape[1]), (len(points), 1, 1))
        jacobian[every, pivot] = first
        along = jacobian.swapaxes(1, 2)
        hessian = along @ hessian @ jacobian + g[every, pivot, None, None] * second
        return values, matrices.product(along, g), hessian


def slide(problem: Problem, minima: Minima) -> Minima:
    """From points against a wall, go down along it; the pivot of a minimum is `at_bound`."""
    wall = _Wall(problem, minima)
    result = minima.take(np.arange(len(minima.values)))
    rows = np.flatnonzero(wall.found)
    if not rows.size:
        return result
    problem, every, pivot = problem.take(rows), np.arange(len(rows)), wall.pivot[rows]
    others = problem.free & (np.arange(problem.free.shape[1]) != pivot[:, None])
    along = problem._replace(objective=wall, which=rows, free=others)
    found = descend(along, wall.lift(minima.points[rows], rows), 1e-7, passes=30)
    found.points[:], found.free[:] = wall.lift(found.points, rows), problem.free
    found.values[:], gradient, found.hessian[:], usable = problem.derivatives(found.points)
    found.gradient[every, pivot] = slope = gradient[every, pivot]
    # The function must press on the wall, and not plunge into it.
    pressure = -slope * wall.ahead[rows]
    blur = abs(slope) * np.spacing(abs(found.points[every, pivot])) + PRECISION * pressure
    found.converged[:] &= usable & (pressure > 0) & (blur < 1e-7)
    found.stop[:] = np.where(found.converged, Stop.MINIMUM, Stop.WALL)
    found.at_bound[every, pivot], found.gains[:] = found.converged, 0.0
    result.put(rows, found)
    return result
