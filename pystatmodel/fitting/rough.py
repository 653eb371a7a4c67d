"""Minimise functions with kinks or jumps, where derivatives tell only part of the story."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from . import matrices
from .matrices import Mask
from .native import follow
from .newton import descend
from .objective import Array, Indices, Smoothness
from .problem import Minima, Problem, Stop
from .rescue import feasible, from_the_middle

#: Points in the first scan of a parameter that makes the function jump.
SCAN_POINTS = 129


def rough_mask(problem: Problem) -> Mask:
    """The parameters in which the function is not smooth; all, if it does not say."""
    mask = np.zeros(problem.free.shape[1], dtype=bool)
    mask[list(problem.objective.rough) or slice(None)] = True
    return mask


def minimise_rough(problem: Problem, starts: Array, anchor: Array | None = None) -> Minima:
    """Search the rough parameters without derivatives, and the others by Newton's method."""
    rough = rough_mask(problem)
    smooth = problem._replace(free=problem.free & ~rough)
    starts = starts.copy()
    lost = np.flatnonzero(~problem.derivatives(starts)[3])
    if lost.size:
        starts[lost] = feasible(problem.take(lost), starts[lost], anchor)
    kinks = problem.objective.smoothness != Smoothness.JUMPS
    if kinks:
        starts = descend(problem, starts, 1e-3, passes=40).points
    minima = descend(smooth, starts)
    rows = np.flatnonzero(minima.stop > Stop.UNDEFINED)
    if rows.size:
        minima.improve(rows, from_the_middle(smooth.take(rows), starts[rows]))

    searched = problem.free & rough
    rows = np.flatnonzero(searched.any(axis=1))
    for _ in range(8):
        if not rows.size:
            break
        before = minima.values[rows]
        if not kinks:
            for index in np.flatnonzero(rough).tolist():
                some = rows[searched[rows, index]]
                if some.size:
                    minima.improve(some, _scan(smooth.take(some), minima.points[some], index), 0.0)
        several = searched[rows].sum(axis=1) > 1
        for pattern in np.unique(searched[rows if kinks else rows[several]], axis=0):
            some = rows[(searched[rows] == pattern).all(axis=1)]
            found = simplex_search(problem.take(some), minima.take(some), pattern)
            minima.improve(some, descend(smooth.take(some), found.points), 0.0)
        rows = rows[(minima.values[rows] < before - 1e-5) & (kinks | several)]
    minima.converged[rows], minima.stop[rows] = False, Stop.STALLED
    minima.free[:] = problem.free
    room = np.minimum(minima.points - problem.lower, problem.upper - minima.points)
    minima.at_bound[:] |= searched & (room <= 1e-9 * problem.widths(minima.points))
    return minima


def scan_range(problem: Problem, points: Array, index: int) -> tuple[Array, Array]:
    """A parameter's bounds; where it has none, a range around its value."""
    reach = 4 * problem.widths(points)[:, index]
    lower, upper = problem.lower[index], problem.upper[index]
    return (
        np.where(lower > -np.inf, lower, points[:, index] - reach),
        np.where(upper < np.inf, upper, points[:, index] + reach),
    )


def _scan(smooth: Problem, points: Array, index: int) -> Minima:
    """Scan one parameter with the smooth ones profiled, zooming in on the best few points."""
    count = len(points)
    low, high = scan_range(smooth, points, index)
    spacing = (high - low)[:, None, None] / (SCAN_POINTS - 1)
    grid = np.c_[np.linspace(low, high, SCAN_POINTS, axis=1), points[:, index]]
    starts = np.repeat(points, grid.shape[1], axis=0)
    offsets = np.arange(-4, 5) / 4
    for level in range(18):
        each = grid.shape[1]
        starts[:, index] = grid.clip(smooth.lower[index], smooth.upper[index]).ravel()
        batch = smooth.take(np.repeat(np.arange(count), each))
        found = descend(batch, starts, 1e-4, passes=25)
        values = np.where(found.stop == Stop.RUNAWAY, np.inf, found.values).reshape(count, each)
        # Neighbouring zooms overlap, and a point that was met twice must not be kept twice.
        order = np.argsort(grid, axis=1)
        repeated = np.diff(np.take_along_axis(grid, order, 1), axis=1) < 1e-3 * spacing[:, 0]
        values[np.nonzero(repeated)[0], order[:, 1:][repeated]] = np.inf
        keep = 8 if level < 4 else 2 if level < 7 else 1
        best = (
            np.argsort(values, axis=1, kind="stable")[:, :keep] + each * np.arange(count)[:, None]
        )
        grid = (found.points[best, index][:, :, None] + spacing * offsets).reshape(count, -1)
        starts = np.repeat(found.points[best.ravel()], len(offsets), axis=0)
        spacing = spacing / 4
    return descend(smooth, found.points[best[:, 0]])


def simplex_search(problem: Problem, minima: Minima, searched: Mask) -> Minima:
    """Nelder and Mead's search over some parameters; the other free ones follow linearly."""
    points, hessian = minima.points, minima.hessian
    curvature = abs(matrices.diagonal(hessian))
    sizes = np.fmin(curvature**-0.5, 0.1 * problem.widths(points))
    axes = []
    for index in np.flatnonzero(searched):
        shift = np.zeros_like(points)
        inwards = np.where(points[:, index] + sizes[:, index] > problem.upper[index], -1, 1)
        shift[:, index] = sizes[:, index] * inwards
        axes.append(shift + follow(hessian, problem.free & ~searched & ~minima.at_bound, shift))
    basis = np.stack(axes, axis=2)

    def place(rows: Indices, coordinates: Array) -> Array:
        return problem.take(rows).clip(points[rows] + matrices.product(basis[rows], coordinates))

    def value(rows: Indices, coordinates: Array) -> Array:
        return problem.take(rows).value(place(rows, coordinates))

    every = np.arange(len(points))
    coordinates, settled = _nelder_mead(value, len(points), len(axes))
    result = minima.take(every)
    result.points[:] = place(every, coordinates)
    result.values[:], result.gradient[:], result.hessian[:], usable = problem.derivatives(
        result.points
    )
    result.converged[:] = settled & usable
    result.stop[:] = np.where(result.converged, Stop.MINIMUM, Stop.STALLED)
    result.at_bound[:] = problem.free & (
        (result.points <= problem.lower) | (result.points >= problem.upper)
    )
    return result


def _nelder_mead(
    value: Callable[[Indices, Array], Array], count: int, n: int
) -> tuple[Array, Mask]:
    """The best corner of each of `count` simplices that start at the origin, and if it settled."""
    corners = np.tile(np.eye(n + 1, n, -1), (count, 1, 1))
    rows = np.arange(count)
    values = value(np.repeat(rows, n + 1), corners.reshape(-1, n)).reshape(count, n + 1)
    settled = np.zeros(count, dtype=bool)
    for _ in range(100 + 200 * n):
        order = np.argsort(values[rows], axis=1, kind="stable")
        corners[rows], values[rows] = corners[rows[:, None], order], values[rows[:, None], order]
        size = abs(corners[rows] - corners[rows, :1]).max(axis=(1, 2))
        level = values[rows, -1] - values[rows, 0] < 1e-8
        settled[rows] = (size < 1e-9) | (level & (size < 1e-3))
        rows = rows[~settled[rows]]
        if not rows.size:
            break
        centre = corners[rows, :-1].mean(axis=1)
        away = centre - corners[rows, -1]
        reflected = value(rows, centre + away)
        best, second, worst = values[rows, 0], values[rows, -2], values[rows, -1]
        factor = np.select(
            [reflected < best, reflected < second, reflected < worst], [2, 1, 0.5], -0.5
        )
        other = reflected.copy()
        again = factor != 1
        if again.any():
            other[again] = value(rows[again], (centre + factor[:, None] * away)[again])
        factor[reflected <= other] = 1.0
        other = np.minimum(other, reflected)
        moved = other < worst
        corners[rows[moved], -1] = (centre + factor[:, None] * away)[moved]
        values[rows[moved], -1] = other[moved]
        stuck = rows[~moved]
        if stuck.size:
            corners[stuck] = 0.5 * (corners[stuck] + corners[stuck, :1])
            shrunk = value(np.repeat(stuck, n), corners[stuck, 1:].reshape(-1, n))
            values[stuck, 1:] = shrunk.reshape(-1, n)
    return corners[np.arange(count), values.argmin(axis=1)], settled
