"""The values of one parameter at which the profile is below a level."""

from __future__ import annotations

import numpy as np

from .objective import Array, Indices, Smoothness
from .problem import Minima, Problem
from .rough import SCAN_POINTS, rough_mask, scan_range
from .section import Section


def ends(
    section: Section, indices: Indices, origins: Minima, level: float, outer: Array | None = None
) -> Array:
    """For each parameter and its origin, the first crossing on either side: shape (B, 2).

    `outer` are distances, one for each end, at which the profile is known to be above the level.
    """
    count, problem = len(indices), section.problem
    rays, columns = np.arange(2 * count), np.repeat(indices, 2)
    signs = np.tile([-1.0, 1.0], count)
    directions = np.zeros((2 * count, len(problem.lower)))
    directions[rays, columns] = signs
    origins = origins.take(rays // 2)
    crossings = section.cross(directions != 0, directions, origins, level, outer)
    bounds = np.where(signs < 0, problem.lower[columns], problem.upper[columns])
    reached = origins.points[rays, columns] + signs * crossings.distance
    return np.where(crossings.at_bound, bounds, reached).reshape(count, 2)


def jumps_in(problem: Problem, index: int) -> bool:
    return problem.objective.smoothness == Smoothness.JUMPS and bool(rough_mask(problem)[index])


def segments(section: Section, index: int, level: float, valleys: Minima | None = None) -> Array:
    """Ranges (k, 2), which may overlap, around the minimum and other `valleys` below the level."""
    if jumps_in(section.problem, index):
        return _scanned_segments(section, index, level)
    if valleys is None or not len(valleys.values):
        return ends(section, np.array([index]), section.best, level)
    origins = Minima.join([section.best, valleys])
    places = origins.points[:, index]
    # So that no step leaps over the ridge between two valleys, look for those first.
    ridges = np.r_[-np.inf, _ridges(section, index, np.sort(places), level), np.inf]
    beside = ridges[np.searchsorted(ridges, places)[:, None] + [-1, 0]]
    outer = abs(beside - places[:, None]).ravel()
    return ends(section, np.full(len(places), index), origins, level, outer)


def _ridges(section: Section, index: int, places: Array, level: float) -> Array:
    """Sorted values between the places at which the profile is above the level."""
    shares = np.r_[2.0 ** np.arange(-8, 0), 1 - 2.0 ** np.arange(-2, -9, -1)]
    grid = (places[:-1, None] + np.diff(places)[:, None] * shares).ravel()
    scan = _fit_along(section, index, grid)
    return grid[(section.statistic(scan) > level) & ~section.failed(scan)]


def _fit_along(section: Section, index: int, grid: Array) -> Minima:
    held = np.tile(np.arange(len(section.problem.lower)) == index, (len(grid), 1))
    return section.fit(held, grid[:, None] * held, section.origins(len(grid)))


def _scanned_segments(section: Section, index: int, level: float) -> Array:
    """For a profile that jumps: zoom a grid onto the accepted values, then bisect each edge."""
    problem, best = section.problem, section.best
    centre, n = best.points[0, index], len(problem.lower)
    (low,), (high,) = scan_range(problem, best.points, index)
    for _ in range(8):
        grid = np.unique(np.r_[np.linspace(low, high, SCAN_POINTS), centre])
        scan = _fit_along(section, index, grid)
        inside = (section.statistic(scan) < level) | (grid == centre)
        accepted = np.flatnonzero(inside)
        if accepted[-1] - accepted[0] > SCAN_POINTS // 6:
            break
        margin = 3 + accepted[-1] - accepted[0]
        low, high = grid[np.clip([accepted[0] - margin, accepted[-1] + margin], 0, len(grid) - 1)]
    edges = np.flatnonzero(np.diff(np.r_[False, inside, False])).reshape(-1, 2)
    rows = np.column_stack([edges[:, 0], edges[:, 1] - 1]).ravel()
    signs = np.tile([-1, 1], len(edges))
    gaps = abs(np.r_[-np.inf, grid, np.inf][rows + signs + 1] - grid[rows])
    directions = signs[:, None] * np.eye(1, n, index)
    crossings = section.cross(directions != 0, directions, scan.take(rows), level, gaps)
    reached = (grid[rows] + signs * crossings.distance).reshape(-1, 2)
    return reached.clip(problem.lower[index], problem.upper[index])
