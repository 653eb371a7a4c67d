"""A batch of minimisations, and its outcome."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from . import matrices
from .matrices import Mask, Matrices
from .objective import Array, Indices, Objective, Smoothness

Evaluation = tuple[Array, Array, Matrices, Mask]


class Stop(IntEnum):
    """Why a descent ended."""

    MINIMUM = 0
    UNDEFINED = 1  # no point with a finite value and finite derivatives was found
    WALL = 2  # the way down is blocked by a region where the function is infinite
    RUNAWAY = 3  # the function falls without end
    STALLED = 4


@dataclass(frozen=True, eq=False)
class Minima:
    """The outcome of B minimisations. Rows that are not `converged` hold the best point seen."""

    points: Array
    values: Array
    converged: Mask
    #: With respect to every parameter: for a held one it is the slope of the profile.
    gradient: Array
    #: (B, n, n), or (B,) sparse matrices. For a function with kinks, its information.
    hessian: Matrices
    at_bound: Mask
    #: The index of the winning alternative; 0 if there are none.
    choice: Indices
    #: The parameters that were minimised: neither held, nor unused by the winning alternative.
    free: Mask
    stop: Indices
    #: How many steps met negative curvature or had to be shortened: 0 on a parabola.
    detours: Indices
    #: The gains of the last two steps, (B, 2). The Hessian dates from before the very last.
    gains: Array
    #: How far the function fell from the start.
    fall: Array

    def take(self, rows: Any) -> Minima:
        """A copy of some rows."""
        return Minima(*(getattr(self, name)[rows] for name in _FIELDS))

    def repeated(self, count: int) -> Minima:
        """A batch of one, so many times."""
        return self.take(np.zeros(count, dtype=np.int64))

    def put(self, rows: Any, other: Minima) -> None:
        """Overwrite some rows, while the batch is still being built."""
        for name in _FIELDS:
            getattr(self, name)[rows] = getattr(other, name)

    def improve(self, rows: Indices, other: Minima, margin: float = 1e-6) -> Mask:
        """Overwrite the rows for which `other` is better, and say which of its rows were."""
        values, converged = self.values[rows], self.converged[rows]
        # A point well below a minimum disproves it, unless it lies in a singularity.
        better = np.where(
            other.converged == converged,
            other.values < values - margin,
            np.where(
                converged,
                (other.values < values - 1e-2) & (other.stop == Stop.WALL),
                (other.values < values + 1e-2) | (self.stop[rows] == Stop.RUNAWAY),
            ),
        )
        self.put(rows[better], other.take(better))
        return better

    @staticmethod
    def join(parts: list[Minima]) -> Minima:
        return Minima(*(np.concatenate([getattr(p, name) for p in parts]) for name in _FIELDS))


_FIELDS = tuple(field.name for field in fields(Minima))


def widths(points: Any, start: Any, lower: Any, upper: Any, arrays: Any = np) -> Any:
    """A guess at each parameter's scale, for when the curvature offers none."""
    size, span = arrays.maximum(abs(points), abs(start)), upper - lower
    return arrays.where(span < np.inf, span, arrays.where(size > 0, size, 1.0))


class Problem(NamedTuple):
    """An objective with, for each row of a batch, its dataset and the parameters that may move."""

    objective: Objective
    which: Indices | None
    free: Mask
    lower: Array
    upper: Array
    #: The number of points in each evaluation so far, shared by all that derives from a problem.
    calls: list[int]

    def take(self, rows: Any) -> Problem:
        which = None if self.which is None else self.which[rows]
        return Problem(self.objective, which, self.free[rows], self.lower, self.upper, self.calls)

    def repeated(self, count: int) -> Problem:
        """A batch of one, so many times."""
        return self.take(np.zeros(count, dtype=np.int64))

    def clip(self, points: Array) -> Array:
        """The nearest points within the bounds; held parameters stay where they are."""
        return np.where(self.free, np.minimum(np.maximum(points, self.lower), self.upper), points)

    def value(self, points: Array) -> Array:
        self.calls.append(len(points))
        return self.objective.value(points, self.which)

    def derivatives(self, points: Array) -> Evaluation:
        """The value, gradient and curvature, and the rows in which all of them are finite."""
        objective = self.objective
        kinked = objective.smoothness == Smoothness.KINKS
        method = objective.information if kinked else objective.hessian
        self.calls.append(len(points))
        values, gradient, hessian = method(points, self.which)
        hessian = matrices.as_batch(hessian)
        usable = np.isfinite(values + np.add.reduce(gradient, 1) + matrices.totals(hessian))
        if np.count_nonzero(usable) < len(usable) and not self.free.all():
            matrices.clear_undefined(hessian, self.free)
            gradient[~np.isfinite(gradient) & ~self.free] = 0.0
            usable = np.isfinite(values + gradient.sum(axis=1) + matrices.totals(hessian))
        return values, gradient, hessian, usable

    def information(self, points: Array) -> Matrices:
        self.calls.append(len(points))
        return matrices.as_batch(self.objective.information(points, self.which)[2])

    def widths(self, points: Array) -> Array:
        return widths(points, self.objective.start, self.lower, self.upper)

    def on_wall(self, minima: Minima) -> Mask:
        """The parameters held back not by a bound, but by the function's being infinite."""
        if not np.count_nonzero(minima.at_bound):
            return minima.at_bound
        room = np.minimum(minima.points - self.lower, self.upper - minima.points)
        return minima.at_bound & (room * abs(minima.gradient) > 1e-6)

    @property
    def rounding(self) -> float:
        """The relative noise in the function's value."""
        return 4e-15 if self.objective.smoothness != Smoothness.NUMERICAL else 1e-13

    @property
    def tolerance(self) -> float:
        """The distance to the minimum, in value, that counts as none."""
        return 1e-8 if self.objective.smoothness != Smoothness.NUMERICAL else 1e-7


class Derived(Objective):
    """A function made from a problem's, for Newton's method alone: it needs only a `hessian`."""

    def __init__(self, problem: Problem) -> None:
        inner = problem.objective
        self.problem, self.lower, self.upper = problem, problem.lower, problem.upper
        self.names, self.start, self.events = inner.names, inner.start, inner.events

    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        return self.hessian(points, which)[:2]

    def value(self, points: Array, which: Indices | None = None) -> Array:
        return self.hessian(points, which)[0]
