"""Slower ways down, for starts from which Newton's method fails."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from . import matrices
from .newton import descend
from .objective import Array, Indices
from .problem import Derived, Minima, Problem


def scatter(count: int, n: int) -> Array:
    """Points spread evenly over the unit cube, the same every time."""
    ratio = 2.0
    for _ in range(30):  # the root of x^(n+1) = x + 1 generalises the golden ratio
        ratio = (1 + ratio) ** (1 / (n + 1))
    return np.mod(0.5 + np.outer(np.arange(count), ratio ** -np.arange(1.0, n + 1)), 1.0)


def off_bounds(problem: Problem, points: Array, share: float) -> Array:
    """The points, moved at least a share of each parameter's scale away from its bounds."""
    margin = share * problem.widths(points)
    inner = np.clip(points, problem.lower + margin, problem.upper - margin)
    return np.where(problem.free, inner, points)


def feasible(problem: Problem, starts: Array, anchor: Array | None = None) -> Array:
    """Points near the starts at which the function and its derivatives are finite, if any."""
    default = problem.objective.start
    goals = [default] if anchor is None else [anchor, default]
    bounded = np.isfinite(problem.upper - problem.lower)
    widths = problem.widths(default)

    def candidates() -> Iterator[Array]:
        yield off_bounds(problem, starts, 1e-6)
        for goal in goals:
            for share in (0.25, 0.5, 0.75, 1.0):
                yield off_bounds(problem, starts + share * (goal - starts), 1e-6)
        # Coefficients near zero make most densities positive.
        for share in (0.8, 0.4, 0.0):
            yield off_bounds(problem, np.where(problem.lower < 0, share * starts, starts), 1e-3)
        for index, unit in enumerate(scatter(48, starts.shape[1])):
            around = default + (2 * unit - 1) * widths * 2.0 ** (index // 4)
            spread = np.where(bounded, problem.lower + unit * widths, around)
            yield off_bounds(problem, np.broadcast_to(spread, starts.shape), 1e-3)

    found = starts.copy()
    rows = np.flatnonzero(problem.free.any(axis=1))
    remaining = candidates()
    for size in (1, 2, 4, 8, 16, 16, 16):  # the first few nearly always serve
        if not rows.size:
            break
        points = np.array(
            [np.where(problem.free, c, starts)[rows] for c in islice(remaining, size)]
        )
        if not len(points):
            break
        tried = problem.take(np.tile(rows, len(points)))
        usable = tried.derivatives(np.concatenate(points))[3].reshape(len(points), -1)
        served = usable.any(axis=0)
        found[rows[served]] = points[usable.argmax(axis=0)[served], served]
        rows = rows[~served]
    return found


class _Barrier(Derived):
    """The function plus −weight · ln(distance to each bound), curved by its information."""

    def __init__(self, problem: Problem, weight: float) -> None:
        super().__init__(problem)
        self.weight = weight
        # A lone bound would push a parameter to infinity: balance it at the default value.
        below, above = self.start - self.lower, self.upper - self.start
        widths = problem.widths(self.start)
        pull = 1 / np.where(below > 0, below, widths) - 1 / np.where(above > 0, above, widths)
        self.pull = np.where(np.isfinite(below + above), 0.0, pull)

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        values, gradient, information = self.problem.objective.information(points, which)
        room = np.array([points - self.lower, self.upper - points])
        room[room <= 0] = np.inf  # only a held parameter can be there
        logs = np.log(np.where(room < np.inf, room, 1.0)).sum(axis=(0, 2))
        values = values + self.weight * ((points - self.start) @ self.pull - logs)
        gradient = gradient + self.weight * (self.pull - 1 / room[0] + 1 / room[1])
        stiffness = self.weight * (room**-2.0).sum(axis=0)
        return values, gradient, matrices.add_diagonal(matrices.as_batch(information), stiffness)


def from_the_middle(problem: Problem, starts: Array, tolerance: float | None = None) -> Minima:
    """Follow the minimum as a barrier at the bounds fades, then descend from there.

    The barrier keeps yields and widths large, so every component sees the data until it has
    found its place.
    """
    points = off_bounds(problem, starts, 1e-2)
    lost = np.flatnonzero(~problem.derivatives(points)[3])
    if lost.size:
        points[lost] = feasible(problem.take(lost), points[lost])
    weight = max(problem.objective.events, 1.0) / 10
    for _ in range(12):
        barrier = problem._replace(objective=_Barrier(problem, weight))
        points = descend(barrier, points, 0.1 * weight, passes=12, cautious=True).points
        weight /= 5
        if weight < max(0.1, 1e-5 * problem.objective.events):
            break
    return descend(problem, points, tolerance)
