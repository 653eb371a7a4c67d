"""The function minimised with some parameters held, and where that rises to a level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import matrices
from .matrices import Mask
from .minimise import solve
from .native import follow
from .objective import Array, Indices, Smoothness
from .problem import Minima, Problem, Stop

#: The unchecked last step of a profile's fits may gain this much; its own error is far smaller.
TOLERANCE = 1e-4


class Deeper(Exception):
    """A point lower than the minimum has been found."""

    def __init__(self, point: Array) -> None:
        self.point = point


class Failed(Exception):
    """A fit that was needed has failed; `minima` is a batch of one."""

    def __init__(self, minima: Minima) -> None:
        self.minima = minima


class Crossings(NamedTuple):
    #: How far along each ray; inf if the level is never reached.
    distance: Array
    #: The ray met a bound first.
    at_bound: Mask
    #: The last fit on each ray, at or very near its end.
    last: Minima


class Section:
    """Fits with parameters held, measured from the minimum `best` (a batch of one)."""

    def __init__(self, problem: Problem, best: Minima) -> None:
        self.problem, self.best = problem, best
        #: Points in other valleys of the parameters that are not held; every fit tries them too.
        self.branches = best.points[:0]
        self.floor = float(best.values[0])
        self.margin = 1e-4 + 1e-14 * abs(self.floor)

    def statistic(self, minima: Minima) -> Array:
        """2Δnll."""
        return np.maximum(2 * (minima.values - self.floor), 0.0)

    def origins(self, count: int) -> Minima:
        return self.best.repeated(count)

    def posed(self, held: Mask) -> Problem:
        return self.problem._replace(free=self.problem.free & ~held)

    def predict(self, held: Mask, targets: Array, near: Minima) -> Array:
        """Starts with the `held` parameters at their `targets`, extrapolated from nearby fits."""
        problem, points = self.posed(held), near.points
        following = problem.free & near.free & ~near.at_bound
        move = follow(near.hessian, following, np.where(held, targets - points, 0.0))
        lower, upper = (points + 0.9 * (bound - points) for bound in (problem.lower, problem.upper))
        return np.where(held, targets, np.minimum(np.maximum(points + move, lower), upper))

    def fit(self, held: Mask, targets: Array, near: Minima) -> Minima:
        """Minimise with the `held` parameters at their `targets`; both are (B, n)."""
        problem, anchor = self.posed(held), self.best.points[0]
        minima = solve(problem, self.predict(held, targets, near), TOLERANCE, anchor)
        # Where the prediction was poor, it may have led into another valley.
        rows = np.flatnonzero(
            ((minima.detours > 1) | self.failed(minima)) & problem.free.any(axis=1)
        )
        if rows.size:
            default = np.broadcast_to(problem.objective.start, targets.shape)
            self._retry(minima, rows, held, targets, np.array([near.points, default])[:, rows])
        if len(self.branches) and problem.free.any():
            self._retry(minima, np.arange(len(held)), held, targets, self.branches[:, None])
        self.check(minima)
        return minima

    def _retry(
        self, minima: Minima, rows: Indices, held: Mask, targets: Array, starts: Array
    ) -> None:
        """Improve some rows, in place, by the best of the fits from (k, len(rows), n) starts."""
        batch = self.posed(held).take(np.tile(rows, len(starts)))
        points = batch.clip(np.concatenate(np.where(held[rows], targets[rows], starts)))
        found = solve(batch, points, TOLERANCE, self.best.points[0])
        # As in `improve`, a point against a wall counts if it is clearly lower than any minimum.
        handicap = np.where(found.converged, 0.0, np.where(found.stop == Stop.WALL, 1e-2, 1e9))
        winners = (found.values + handicap).reshape(len(starts), -1).argmin(axis=0)
        minima.improve(rows, found.take(winners * len(rows) + np.arange(len(rows))), 1e-5)

    def check(self, minima: Minima) -> None:
        """Raise `Deeper` if the minimum has been beaten, other than by a singularity."""
        values = np.where(minima.stop == Stop.RUNAWAY, np.inf, minima.values)
        if values.min(initial=np.inf) < self.floor - self.margin:
            raise Deeper(minima.points[values.argmin()])

    @staticmethod
    def failed(minima: Minima) -> Mask:
        """The rows with no answer. An impossible point has one: infinity."""
        return ~minima.converged & (minima.values < np.inf)

    def require(self, minima: Minima) -> Minima:
        failed = np.flatnonzero(self.failed(minima))
        if failed.size:
            raise Failed(minima.take(failed[:1]))
        return minima

    def reach(self, held: Mask, directions: Array, origins: Minima, level: float) -> Array:
        """How far along each ray the local parabola reaches the level."""
        free = self.problem.free & origins.free & ~held & ~origins.at_bound
        move = directions + follow(origins.hessian, free, directions)
        curvature = np.maximum((move * matrices.product(origins.hessian, move)).sum(axis=1), 0.0)
        slope = np.maximum((origins.gradient * directions).sum(axis=1), 0.0)
        rise = level - self.statistic(origins)
        distance = rise / (slope + np.sqrt(slope * slope + curvature * rise))
        # Where the parabola is flat, or all but, begin at the scale of the parameters.
        scale = self._scale(origins.points, directions)
        alone = (directions * matrices.product(origins.hessian, directions)).sum(axis=1)
        flat = (slope * slope < 1e-9 * alone) & (curvature < 1e4 * self.problem.rounding * alone)
        return np.where((distance > 0) & (distance < np.inf) & ~flat, distance, 0.25 * scale)

    def _scale(self, points: Array, directions: Array) -> Array:
        return (self.problem.widths(points) / abs(directions)).min(axis=1)

    def cross(
        self,
        held: Mask,
        directions: Array,
        origins: Minima,
        level: float,
        outer: Array | None = None,
    ) -> Crossings:
        """Follow rays from fits below the level until they reach it, a bound, or `outer`.

        This is Newton's method on √(2Δnll), which is nearly linear and whose slope is the gradient
        in the held parameters. A bracket guards it. `outer` are distances known to be outside.
        """
        problem, count, goal = self.problem, len(directions), np.sqrt(level)
        base = origins.points
        ahead = np.where(directions > 0, problem.upper, problem.lower)
        limits = np.where(directions != 0, (ahead - base) / directions, np.inf)
        limit = limits.min(axis=1)
        inner = np.zeros(count)
        outer = np.full(count, np.inf) if outer is None else outer.copy()
        first = np.minimum(self.reach(held, directions, origins, level), 0.5 * outer)
        horizon = np.maximum(1e4 * first, 1e8 * self._scale(base, directions))
        t = np.minimum(first, limit)
        at_bound = limit <= 0
        t[at_bound] = 0.0
        near, last = origins.take(np.arange(count)), origins.take(np.arange(count))
        blocked, miss = np.zeros(count, dtype=bool), np.full(count, np.inf)
        smooth = problem.objective.smoothness >= Smoothness.NUMERICAL
        rows: Indices = np.flatnonzero(~at_bound)
        for iteration in range(120):
            if not rows.size:
                return Crossings(t, at_bound, last)
            now = t[rows]
            targets = np.where(
                now[:, None] >= limits[rows],
                ahead[rows],
                base[rows] + now[:, None] * directions[rows],
            )
            found = self.fit(held[rows], targets, near.take(rows))
            z, failed = np.sqrt(self.statistic(found)), self.failed(found)
            if (found.stop == Stop.RUNAWAY).any():
                z[found.stop == Stop.RUNAWAY] = np.inf
            # Even an unfinished fit proves that a point is inside; it cannot prove the opposite.
            inside = z < goal
            inner[rows[inside]], outer[rows[~inside]] = now[inside], now[~inside]
            blocked[rows[~inside]] = failed[~inside]
            last.put(rows[~(inside & blocked[rows])], found.take(~(inside & blocked[rows])))
            guide = found.converged & (z < 2 * goal + 1)
            near.put(rows[guide], found.take(guide))

            low, high = inner[rows], outer[rows]
            slope = (found.gradient * directions[rows]).sum(axis=1) / z
            newton = now + (goal - z) / slope
            error = abs(goal - z)
            trusted = found.converged & (slope > 0) & (newton >= low) & (newton <= high)
            trusted &= error < 0.7 * miss[rows]
            miss[rows] = np.where(trusted, error, np.inf)
            halfway = np.where(low > 0, np.sqrt(low * high), high * 0.5 ** (1 + iteration // 4))
            halfway = np.where(high < 4 * low, 0.5 * (low + high), halfway)
            further = now * 2.0 ** (1 + iteration // 2)
            guess = np.where(high < np.inf, halfway, further)
            guess = np.where(trusted, np.minimum(newton, 10 * further), guess)
            t[rows] = np.minimum(guess, limit[rows])

            short = abs(newton - now) < (2e-3 if smooth else 1e-6) * now
            solved = trusted & short & (error < 2e-3) & (newton < limit[rows])
            closed = high - low < (1e-9 if smooth else 1e-6) * np.maximum(low, 1e-6 * first[rows])
            closed |= blocked[rows] & (high - low < 1e-2 * low)
            stopped = inside & (now >= limit[rows])
            endless = inside & (high == np.inf) & (limit[rows] == np.inf) & (now > horizon[rows])
            if (closed & blocked[rows]).any():
                raise Failed(last.take(rows[closed & blocked[rows]][:1]))
            t[rows[closed & ~solved]] = low[closed & ~solved]
            t[rows[stopped]], at_bound[rows[stopped]] = now[stopped], True
            t[rows[endless]] = np.inf
            rows = rows[~(solved | closed | stopped | endless)]
        raise Failed(last.take(rows[:1]))
