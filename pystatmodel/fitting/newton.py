"""Active-set Newton descent, for a batch of starts at once."""

from __future__ import annotations

import numpy as np

from . import matrices
from .glide import glide
from .matrices import Mask
from .objective import Array, Smoothness
from .problem import Evaluation, Minima, Problem, Stop
from .step import LEAP, Step, arrived, escape_step, newton_step


def descend(
    problem: Problem,
    starts: Array,
    tolerance: float | None = None,
    passes: int = 150,
    cautious: bool = False,
) -> Minima:
    """Go down from each start until the expected gain is below `tolerance`.

    Each pass evaluates the rows still running, once. A `cautious` descent never reaches a bound.
    """
    tolerance = tolerance or problem.tolerance
    objective = problem.objective
    # Which way a toy goes must not depend on whether it happens to be alone in its batch.
    alone = len(starts) == 1 and problem.which is None and not (cautious or objective.sparse)
    with np.errstate(all="ignore"):
        if not (alone and objective.smoothness >= Smoothness.NUMERICAL and starts.size <= 100):
            return _Descent(problem, starts, problem.derivatives(starts), tolerance).run(
                passes, cautious
            )
        begun = glide(problem, starts, tolerance, passes)
        if begun.stop[0] != Stop.STALLED:
            return begun
        state = begun.values, begun.gradient, begun.hessian, np.ones(1, dtype=bool)
        minima = _Descent(problem, begun.points, state, tolerance).run(passes, cautious)
        minima.detours[:] += begun.detours
        minima.fall[:] += begun.fall
        return minima


class _Descent:
    """The rows still running; each is written to `result` as it ends."""

    def __init__(
        self, problem: Problem, starts: Array, state: Evaluation, tolerance: float
    ) -> None:
        count = len(starts)
        self.problem, self.tolerance = problem, tolerance
        self.x = starts
        self.f, self.g, self.hessian, self.usable = state
        self.first_value, self.first_gradient = self.f, self.g
        self.rows = np.arange(count)
        # The line search: the greatest gain that the next step may aim for.
        self.allowance = np.full(count, np.inf)
        self.last_gain = np.zeros(count)
        self.detours = np.zeros(count, dtype=np.int64)
        self.walled = np.zeros(count, dtype=bool)
        self.open_bound = np.zeros(count, dtype=bool)
        self.searching = False
        self.parts: list[tuple[np.ndarray, Minima]] = []

    def run(self, passes: int, cautious: bool) -> Minima:
        if not self._end(~self.usable, Stop.UNDEFINED):
            for done in range(1, passes + 1):
                if self._advance(cautious, done == passes):
                    break
                if done % 10 == 0 and self._end(self._runaway(), Stop.RUNAWAY):
                    break
        if len(self.parts) == 1:
            return self.parts[0][1]
        order = np.argsort(np.concatenate([rows for rows, _ in self.parts]))
        return Minima.join([part for _, part in self.parts]).take(order)

    def _advance(self, cautious: bool, last: bool) -> bool:
        """One pass; true when no row is left."""
        step = newton_step(self.problem, self.x, self.f, self.g, self.hessian, cautious)
        gain = step.gain
        saddle = None
        if self.searching or last or np.count_nonzero(gain < max(LEAP, self.tolerance)):
            close = arrived(gain, self.last_gain, step.plain, self.tolerance)
            saddle = self._find_saddles(close, step)
            stop, ending = self._verdict(step, close, saddle, last)
            if np.count_nonzero(ending):
                if self._end(ending, stop, step):
                    return True
                step, saddle = step.take(~ending), saddle[~ending]
        self._try(step, saddle)
        return False

    def _find_saddles(self, close: Mask, step: Step) -> Mask:
        """Redirect, in place, the steps of stationary points that are not minima."""
        saddle = np.zeros(len(close), dtype=bool)
        idle = (matrices.diagonal(self.hessian) == 0) & self.problem.free
        doubtful = close > step.definite
        if np.count_nonzero(idle):
            # A parameter with no curvature of its own can still form a saddle with another.
            coupled = matrices.product(
                self.hessian, idle * np.sqrt(np.arange(2, idle.shape[1] + 2))
            )
            inside = (step.target > self.problem.lower) & (step.target < self.problem.upper)
            coupled = (coupled != 0) & self.problem.free & (inside | (self.g == 0))
            doubtful |= close & coupled.any(axis=1)
        if np.count_nonzero(doubtful):
            rows = np.flatnonzero(doubtful)
            problem = self.problem.take(rows)
            target, gain = escape_step(problem, self.x[rows], self.g[rows], self.hessian[rows])
            found = gain > 10 * self.tolerance
            rows = rows[found]
            step.target[rows], step.gain[rows], step.plain[rows] = target[found], gain[found], False
            saddle[rows] = True
        return saddle

    def _verdict(
        self, step: Step, close: Mask, saddle: Mask, last: bool
    ) -> tuple[np.ndarray | Stop, Mask]:
        """Why each row would end now, and which do."""
        there = close > saddle
        if not (
            self.searching or last or np.count_nonzero((there > step.plain) | (self.f < -1e10))
        ):
            return Stop.MINIMUM, there
        floor = np.maximum(self._noise(), 1e-2 * self.tolerance)
        stalled = ~(self.allowance > np.where(saddle, np.sqrt(floor * step.gain), floor))
        stalled |= ~np.isfinite(step.gain) | (
            self.walled & (self.allowance < 1e-4 * np.minimum(step.gain, 1.0))
        )
        minimum = there | (stalled & (saddle | (step.gain < 100 * np.maximum(floor, 1e-8))))
        runaway = self._runaway()
        stop = np.where(self.walled, Stop.WALL, Stop.STALLED)
        stop = np.where(runaway, Stop.RUNAWAY, np.where(minimum, Stop.MINIMUM, stop))
        landing = self._landing(step.target).any(axis=1) & ~self.open_bound
        return stop, (there & ~landing) | stalled | last

    def _noise(self) -> Array:
        return self.problem.rounding * (abs(self.f) + self.problem.objective.events)

    def _landing(self, target: Array) -> Mask:
        return ((target <= self.problem.lower) | (target >= self.problem.upper)) & (
            target != self.x
        )

    def _runaway(self) -> Mask:
        widths = self.problem.widths(self.problem.objective.start) * self.problem.free
        before = abs(self.first_gradient[self.rows] * widths).max(axis=1, initial=1.0)
        now = abs(self.g * widths).max(axis=1, initial=0.0)
        events = max(self.problem.objective.events, 1.0)
        # Far enough down a slope, finite differences no longer see it.
        uncurved = ((matrices.diagonal(self.hessian) == 0) & self.problem.free).any(axis=1)
        depth = np.where(uncurved, 1e10, 1e25) * events
        return (self.f < -depth) | (now > 1e14 * (before + events))

    def _try(self, step: Step, saddle: Mask | None) -> None:
        """Evaluate the step, shortened to the allowance, and keep it where it goes down."""
        trial, aim = step.target, step.gain
        if self.searching:
            aim = np.minimum(aim, self.allowance)
            short = aim < step.gain
            partial = self.x + (aim / step.gain)[:, None] * (trial - self.x)
            trial = np.where(short[:, None], partial, trial)
        f, g, hessian, usable = self.problem.derivatives(trial)
        fall = self.f - f
        needed = 1e-3 * aim - self._noise()
        if saddle is not None:
            needed = np.where(saddle, self.tolerance + self._noise(), needed)
        accepted = usable & (fall >= needed)
        self.detours += ~(accepted & step.definite)
        if not self.searching and np.count_nonzero(accepted) == len(accepted):
            self.x, self.f, self.g, self.hessian = trial, f, g, hessian
            self.last_gain = aim * step.plain
            return

        whole = aim == step.gain
        # The minimum of the parabola through both values, with the known slope.
        shrink = np.where(usable, np.clip(aim / (2 * aim - fall), 0.1, 0.5), 0.3)
        # Many functions are undefined on a bound and fine just inside it.
        on_bound = ~usable & whole & self._landing(trial).any(axis=1)
        shrink[on_bound] = 0.999
        self.open_bound |= on_bound
        self.walled = np.where(accepted, self.walled & ~whole, ~usable & ~on_bound)
        growth = np.where(whole, np.inf, np.where(self.walled, 1.5, 4.0))
        self.allowance = np.where(accepted, np.where(growth < np.inf, growth * aim, np.inf), 0.0)
        self.allowance += np.where(accepted, 0.0, shrink * aim)
        self.searching = bool((self.allowance != np.inf).any())
        self.last_gain = np.where(accepted & whole & step.plain, aim, 0.0)
        refused = ~accepted
        self.x = np.where(refused[:, None], self.x, trial)
        f[refused], g[refused] = self.f[refused], self.g[refused]
        hessian[refused] = self.hessian[refused]
        self.f, self.g, self.hessian = f, g, hessian

    def _end(self, ending: Mask, stop: np.ndarray | Stop, step: Step | None = None) -> bool:
        """Record the rows that end; true when no row is left."""
        count = np.count_nonzero(ending)
        if not count:
            return False
        everything = count == len(ending)
        rows = slice(None) if everything else ending
        problem = self.problem if everything else self.problem.take(rows)
        x, f, g, hessian = self.x[rows], self.f[rows], self.g[rows], self.hessian[rows]
        stops = np.full(len(ending), stop, dtype=np.int64)[rows]
        converged = stops == 0
        if step is not None:
            # The last step is too short to need evaluating, and doubles the digits.
            gain = step.gain[rows]
            leap = converged & step.plain[rows] & (gain < max(LEAP, self.tolerance))
            moved = np.where(leap[:, None], step.target[rows], x)
            x, f, g = moved, f - np.where(leap, gain, 0.0), g + matrices.product(hessian, moved - x)
            gains = np.array([self.last_gain[rows], gain]).T
        else:
            x, gains = x.copy(), np.zeros((count, 2))
        room = np.minimum(x - problem.lower, problem.upper - x)
        at_bound = (room * room * abs(matrices.diagonal(hessian)) < 1e-11) & problem.free
        if step is not None and (self.searching or np.count_nonzero(self.open_bound)):
            at_bound |= (self._landing(step.target) & self.open_bound[:, None])[rows]
        if np.count_nonzero(at_bound):
            at_bound &= (room == 0) | (converged[:, None] & (room < 1e-5 * problem.widths(x)))
            _snap(problem, x, f, at_bound & (room > 0))
        choice = np.zeros(count, dtype=np.int64)
        free, detours = problem.free.copy(), self.detours[rows]
        history = stops, detours, gains, self.first_value[self.rows[rows]] - f
        part = Minima(x, f, converged, g, hessian, at_bound, choice, free, *history)
        self.parts.append((self.rows[rows], part))
        if not everything:
            self.problem = self.problem.take(~ending)
            for name in _PER_ROW:
                setattr(self, name, getattr(self, name)[~ending])
        return bool(everything)


_PER_ROW = (
    *("x", "f", "g", "hessian", "rows"),
    *("allowance", "last_gain", "detours", "walled", "open_bound"),
)


def _snap(problem: Problem, x: Array, f: Array, near: Mask) -> None:
    """Move parameters, in place, onto the bounds they all but touch, if the value allows."""
    rows = np.flatnonzero(near.any(axis=1))
    if not rows.size:
        return
    nearest = np.where(x - problem.lower < problem.upper - x, problem.lower, problem.upper)
    snapped = np.where(near, nearest, x)[rows]
    values = problem.take(rows).derivatives(snapped)[0]
    fine = np.isfinite(values) & (values < f[rows] + 1e-7)
    x[rows[fine]], f[rows[fine]] = snapped[fine], values[fine]
