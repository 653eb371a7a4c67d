"""The other minima of a function, in which its profile may be lower than in the best one."""

from __future__ import annotations

import numpy as np

from . import matrices
from .matrices import Mask
from .minimise import alternatives, solve
from .newton import descend
from .objective import Array, Indices, Objective, Smoothness
from .problem import Minima, Problem, Stop
from .rescue import scatter
from .section import Section

#: With more parameters than this, the search is cut short.
_FEW_PARAMETERS = 20
#: The numbers of scattered starts after each round, and of minima that are followed up.
_ROUNDS, _MOST_VALLEYS = (12, 60, 252), 48
#: Roughly located minima are one if their values differ by less than this.
_SAME = 0.02


def find_valleys(section: Section, indices: Indices) -> Minima:
    """The minima but the best, lowest first, for a profile in the parameters at `indices`.

    They come from a coarse scan of each of those, and from starts all over the bounds.
    """
    problem, best = section.problem, section.best
    objective, n = problem.objective, len(problem.lower)
    of_interest, starts = np.isin(np.arange(n), indices), [best.points[:0]]
    if objective.alternatives:
        for part in (Section(p, solve(p, best.points)) for p in alternatives(problem)):
            used = indices[part.problem.free[0, indices]]
            if part.best.converged[0] and used.size:
                starts += [part.best.points, *(_dips(part, index) for index in used)]
    elif objective.smoothness > Smoothness.JUMPS:
        starts += [_dips(section, index) for index in indices]
        if objective.smoothness == Smoothness.EXACT and 1 < n <= _FEW_PARAMETERS + len(indices):
            # A held yield keeps a peak alive; a free one lets it change its sign.
            rest = problem.free & ~of_interest
            masks = np.r_[rest, problem.free] if rest.any() else problem.free
            starts.append(_scattered(section, best.points, masks))
    points = np.concatenate(starts)
    if not len(points):
        return best.take(slice(0))
    batch = problem.repeated(len(points))
    found = solve(batch, points)
    # A valley may fall all the way to infinity, as that of a ratio does. Any point of it will do.
    endless = np.flatnonzero(found.stop == Stop.STALLED)
    if endless.size:
        held = batch.take(endless)._replace(free=batch.free[endless] & ~of_interest)
        found.put(endless, solve(held, points[endless]))
    found = Minima.join([best, found.take(found.converged)])
    section.check(found)
    # A parameter without curvature, such as the mass of no signal, tells no minima apart.
    widths = [_width(section, index) for index in indices]
    places = (found.points - best.points)[:, indices] / widths
    places *= matrices.diagonal(found.hessian)[:, indices] != 0
    keys = np.c_[(found.values - section.floor) * 1e3, places * 1e2].round() + 0.0
    rows = np.unique(keys, axis=0, return_index=True)[1]
    return found.take(rows[rows > 0][:_MOST_VALLEYS])


def find_branches(section: Section, stuck: Minima) -> Array:
    """The three lowest minima of the parameters that were free in a fit that failed."""
    problem, starts = section.problem._replace(free=stuck.free), stuck.points
    starts = np.r_[starts, np.where(stuck.free, section.best.points, starts)]
    if problem.objective.alternatives:
        starts = np.r_[starts, _starts(problem, stuck.points, 0, _ROUNDS[0])]
    else:
        starts = np.r_[starts, _scattered(section, stuck.points, stuck.free)]
    found = solve(problem.repeated(len(starts)), starts)
    section.check(found)
    return found.points[_groups(found, 1e-4)[0][:3]]


def _least_sample(problem: Problem) -> Objective:
    """The cheapest estimate of the function."""
    sample = problem.objective
    while (smaller := sample.subsample()) is not None:
        sample = smaller
    return sample


def _groups(minima: Minima, gap: float) -> tuple[Indices, Indices]:
    """One row for each distinct value of a minimum, lowest first, and how many rows reached it."""
    rows = np.flatnonzero(minima.converged)
    rows = rows[np.argsort(minima.values[rows])]
    new = np.flatnonzero(np.diff(minima.values[rows], prepend=-np.inf) > gap)
    return rows[new], np.diff(new, append=len(rows))


def _starts(problem: Problem, point: Array, first: int, last: int) -> Array:
    """The point, with its free and bounded parameters spread evenly."""
    span = problem.upper - problem.lower
    spread = problem.lower + span * scatter(last, len(span))[first:]
    return np.where(problem.free & (span < np.inf), spread, point)


def _scattered(section: Section, point: Array, masks: Mask) -> Array:
    """Rough minima from starts all over the bounds, with each of the `masks` free in turn.

    The share of starts that end where no other did estimates the chance that one more would find
    something new (Good and Turing), so there are more rounds only in a rugged landscape.
    """
    problem = section.problem._replace(objective=_least_sample(section.problem))
    if not (masks & (problem.upper - problem.lower < np.inf)).any():
        return point[:0]
    parts: list[Minima] = []
    for first, last in zip((0, *_ROUNDS), _ROUNDS, strict=False):
        batch = problem._replace(free=masks[np.arange(first, last) % len(masks)])
        parts.append(descend(batch, _starts(batch, point, first, last), 1e-3, passes=25))
        found = Minima.join(parts)
        rows, hits = _groups(found, _SAME)
        if np.count_nonzero(hits == 1) <= 2:
            break
    return found.points[rows[:_MOST_VALLEYS]]


def _width(section: Section, index: int) -> float:
    direction = np.eye(1, len(section.problem.lower), index)
    return float(section.reach(direction != 0, direction, section.best, 1.0)[0])


def _dips(section: Section, index: int) -> Array:
    """Points of a scan beside which the profile has another minimum; finer if there are many."""
    # The rest of the model may have a minimum of its own at each point: keep that affordable.
    if len(section.problem.lower) > _FEW_PARAMETERS:
        return _scan_for_dips(section, index, 8)
    dips = _scan_for_dips(section, index, 32)
    return dips if len(dips) < 4 else _scan_for_dips(section, index, 256)


def _scan_for_dips(section: Section, index: int, count: int) -> Array:
    problem, best = section.problem, section.best
    centre, lower, upper = best.points[0, index], problem.lower[index], problem.upper[index]
    if np.isfinite(upper - lower):
        grid = lower + (upper - lower) * (np.arange(count) + 0.5) / count
    else:
        offsets = _width(section, index) * np.geomspace(2, 60, count // 2)
        grid = np.r_[centre - offsets, centre + offsets]
    grid = np.r_[grid, -centre]  # a parameter that enters squared
    grid = np.unique(np.r_[grid[(grid > lower) & (grid < upper)], centre])

    sample = _least_sample(problem)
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
    return scan.points[np.flatnonzero(dip)[np.argsort(values[dip])[:_MOST_VALLEYS]]]
