"""The values of one parameter at which the profile is below a level."""

from __future__ import annotations

import numpy as np

from .objective import Array, Indices, Smoothness
from .problem import Minima, Problem
from .rough import SCAN_POINTS, rough_mask, scan_range
from .section import Section


def ends(section: Section, indices: Indices, origins: Minima, level: float) -> Array:
    """For each parameter and its origin, the first crossing on either side: shape (B, 2)."""
    count, problem = len(indices), section.problem
    rays, columns = np.arange(2 * count), np.repeat(indices, 2)
    signs = np.tile([-1.0, 1.0], count)
    directions = np.zeros((2 * count, len(problem.lower)))
    directions[rays, columns] = signs
    origins = origins.take(rays // 2)
    crossings = section.cross(directions != 0, directions, origins, level)
    bounds = np.where(signs < 0, problem.lower[columns], problem.upper[columns])
    reached = origins.points[rays, columns] + signs * crossings.distance
    return np.where(crossings.at_bound, bounds, reached).reshape(count, 2)


def jumps_in(problem: Problem, index: int) -> bool:
    return problem.objective.smoothness == Smoothness.JUMPS and bool(rough_mask(problem)[index])


def segments(section: Section, index: int, level: float, valleys: Minima | None = None) -> Array:
    """Ranges (k, 2), which may overlap, around the minimum and other `valleys` below the level."""
    if jumps_in(section.problem, index):
        return _scanned_segments(section, index, level)
    origins = section.best
    if valleys is not None:
        origins = Minima.join([origins, valleys])
    return ends(section, np.full(len(origins.values), index), origins, level)


def _scanned_segments(section: Section, index: int, level: float) -> Array:
    """For a profile that jumps: zoom a grid onto the accepted values, then bisect each edge."""
    problem, best = section.problem, section.best
    centre, n = best.points[0, index], len(problem.lower)
    (low,), (high,) = scan_range(problem, best.points, index)
    for _ in range(8):
        grid = np.unique(np.r_[np.linspace(low, high, SCAN_POINTS), centre])
        held = np.broadcast_to(np.arange(n) == index, (len(grid), n))
        scan = section.fit(held, grid[:, None] * held, section.origins(len(grid)))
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
    directions = signs[:, None] * held[rows].astype(float)
    crossings = section.cross(held[rows], directions, scan.take(rows), level, gaps)
    reached = (grid[rows] + signs * crossings.distance).reshape(-1, 2)
    return reached.clip(problem.lower[index], problem.upper[index])
