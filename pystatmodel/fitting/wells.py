"""Lower minima along systematic uncertainties, whose effect need not be linear, or even monotonic.

A systematic whose two variations lie on the same side has a well on either side of zero, and k of
them have 2ᵏ. A Poisson term is convex in its mean, so it lies above its tangent at the minimum.
That gives a floor under the profile of each systematic, which `Objective.floors` has for all at
once; a descent is tried only from where the floor is low. The floor takes the effects of different
systematics to add. Where they multiply they can make a soft valley, and both its ends are tried.
"""

from __future__ import annotations

import numpy as np

from . import matrices
from .native import falling_axes
from .newton import descend
from .objective import SYSTEMATIC_GRID, Array, Indices
from .problem import Minima, Problem

#: A floor is low if it rises by less than this share of a unit Gaussian's parabola.
_LOW = 0.25
#: A valley is soft if its curvature is below this share of that of the constraints alone.
_SOFT = 0.4
#: Starts lie at least `_NEAR` from the minimum, and `_BEYOND` past its mirror image at most.
_NEAR, _BEYOND = 0.2, 1.1
_MOST_STARTS, _ROUNDS = 16, 12


def try_other_wells(problem: Problem, minima: Minima, tolerance: float | None) -> None:
    """Replace, in place, the minima that a descent from a promising start beats."""
    rows = np.flatnonzero(minima.converged & (minima.fall > 1e-14))  # else it was found before
    for _ in range(_ROUNDS):
        tries = [find(problem, minima, rows) for find in (_low_floors, _valleys) if len(rows)]
        if not any(len(owners) for owners, _ in tries):
            return
        owners, starts = map(np.concatenate, zip(*tries, strict=True))
        each = problem.take(owners)
        found = descend(each, each.clip(starts), tolerance)
        order = np.lexsort((np.where(found.converged, found.values, np.inf), owners))
        best = order[np.unique(owners[order], return_index=True)[1]]
        best = best[found.converged[best]]
        rows = owners[best][minima.improve(owners[best], found.take(best), 1e-4)]


def _low_floors(problem: Problem, minima: Minima, rows: Indices) -> tuple[Indices, Array]:
    """Starts with one systematic moved, or all the promising ones; and the row of each."""
    columns, grid = np.array(problem.objective.systematics), SYSTEMATIC_GRID
    points, some = minima.points[rows], problem.take(rows)
    now = points[:, columns, None]
    room = (grid >= problem.lower[columns, None]) & (grid <= problem.upper[columns, None])
    allowed = room & some.free[:, columns, None]
    allowed &= (abs(grid - now) > _NEAR) & (abs(grid) < abs(now) + _BEYOND)
    floors = problem.objective.floors(points, some.which)
    floors += minima.gradient[rows][:, columns, None] * (grid - now)  # on a bound it is not zero
    margins = np.where(allowed, floors - _LOW / 2 * (grid - now) ** 2, np.inf)
    lowest, targets = margins.min(axis=2), grid[margins.argmin(axis=2)]
    chosen = (lowest < 0) & (lowest.argsort(axis=1).argsort(axis=1) < _MOST_STARTS)
    owners, moved = np.nonzero(chosen)
    alone = points[owners]
    alone[np.arange(len(owners)), columns[moved]] = targets[chosen]

    # Similar systematics favour a common side, so a barrier that stops each may not stop all.
    rugged = chosen.sum(axis=1) > 1
    now, several = now[rugged, :, 0], np.tile(np.flatnonzero(rugged), 4)
    choices = np.where(chosen[rugged], [targets[rugged], abs(now), -abs(now), 0 * now], now)
    together = points[several]
    together[:, columns] = choices.reshape(-1, len(columns))
    return rows[np.append(owners, several)], np.vstack([alone, together])


def _valleys(problem: Problem, minima: Minima, rows: Indices) -> tuple[Indices, Array]:
    """Starts one error away on both sides of a soft valley, and the row of each."""
    hessian = minima.hessian[rows]
    curvatures = matrices.diagonal(hessian)
    moving = minima.free[rows] & ~minima.at_bound[rows] & (curvatures > 0)
    scale, shares = np.where(moving, curvatures**-0.5, 0.0), np.zeros(moving.shape[1])
    shares[list(problem.objective.systematics)] = _SOFT * problem.objective.precisions
    weakened = matrices.scaled(hessian, scale, 1 - shares * scale**2)
    steps = falling_axes(weakened) * scale
    soft = steps.any(axis=1)
    if not soft.any():
        return rows[soft], minima.points[:0]
    steps = steps[soft]
    steps /= np.sqrt(abs(np.vecdot(steps, matrices.product(hessian[soft], steps))))[:, None]
    points = minima.points[rows[soft]]
    return np.tile(rows[soft], 2), np.concatenate([points + steps, points - steps])
