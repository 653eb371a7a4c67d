"""The values of one parameter at which the profile is below a level."""

from __future__ import annotations

import numpy as np

from .minimise import alternatives, solve
from .newton import descend
from .objective import Array, Indices, Smoothness
from .problem import Minima, Problem
from .rough import SCAN_POINTS, rough_mask, scan_range
from .section import FEW_PARAMETERS, Section, least_sample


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
    """Ranges (k, 2), which may overlap, around the minimum and any other `valleys`."""
    if jumps_in(section.problem, index):
        return _scanned_segments(section, index, level)
    origins = section.best
    if valleys is not None:
        origins = Minima.join([origins, valleys.take(section.statistic(valleys) < level)])
    return ends(section, np.full(len(origins.values), index), origins, level)


def survey(section: Section, index: int) -> Minima:
    """Other minima, found by a coarse scan of one parameter and descents from its dips."""
    problem, best = section.problem, section.best
    if problem.objective.smoothness == Smoothness.JUMPS:
        return best.take(slice(0))
    if problem.objective.alternatives:
        parts = [Section(part, solve(part, best.points)) for part in alternatives(problem)]
        starts = [best.points[:0]]
        for part in parts:
            if part.best.converged[0] and part.problem.free[0, index]:
                starts += [part.best.points, _dips(part, index)]
        points = np.concatenate(starts)
    else:
        points = _dips(section, index)
    if not len(points):
        return best.take(slice(0))
    valleys = solve(problem.take(np.zeros(len(points), dtype=np.int64)), points)
    valleys = valleys.take(valleys.converged)
    section.check(valleys)
    place = np.round((valleys.points[:, index] - best.points[0, index]) / _width(section, index), 2)
    _, distinct = np.unique(place, return_index=True)
    return valleys.take(distinct[place[distinct] != 0])


def _width(section: Section, index: int) -> float:
    direction = np.eye(1, len(section.problem.lower), index)
    return float(section.reach(direction != 0, direction, section.best, 1.0)[0])


def _dips(section: Section, index: int) -> Array:
    """Points of a coarse scan beside which the profile has another minimum."""
    problem, best = section.problem, section.best
    centre, lower, upper = best.points[0, index], problem.lower[index], problem.upper[index]
    # The rest of the model may have a minimum of its own at each point: keep that affordable.
    count = 32 if len(problem.lower) <= FEW_PARAMETERS else 8
    if np.isfinite(upper - lower):
        grid = lower + (upper - lower) * (np.arange(count) + 0.5) / count
    else:
        offsets = _width(section, index) * np.geomspace(2, 60, count // 2)
        grid = np.r_[centre - offsets, centre + offsets]
    grid = np.r_[grid, -centre]  # a parameter that enters squared
    grid = np.unique(np.r_[grid[(grid > lower) & (grid < upper)], centre])

    sample = least_sample(problem)
    starts = np.repeat(best.points, len(grid), axis=0)
    starts[:, index] = grid
    held = np.broadcast_to(np.arange(len(problem.lower)) == index, starts.shape)
    scan = descend(section.posed(held)._replace(objective=sample), starts, 1e-2, passes=12)
    values = np.where(np.isfinite(scan.values), scan.values, np.inf)
    slope, home = scan.gradient[:, index], grid == centre
    # Going downhill from a dip, the next point slopes back, or is higher, or does not exist.
    padded = np.r_[np.inf, values, np.inf]
    ahead = np.arange(len(grid)) + np.where(slope < 0, 1, -1)
    turned = np.r_[0.0, slope, 0.0][ahead + 1] * slope < 0
    dip = (padded[ahead + 1] > values) | (turned & (padded[ahead + 1] >= values))
    dip &= (values < np.inf) & ~home & (slope != 0)
    dip &= ~(np.r_[False, home, False][ahead + 1] & (sample is not problem.objective))
    dip |= (grid == -centre) & ~home & (values < values[home] + 10)
    return scan.points[np.flatnonzero(dip)[np.argsort(values[dip])[:12]]]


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
