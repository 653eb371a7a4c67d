"""Lower minima across zero, for parameters in which the function is nearly even.

A systematic whose two variations lie on the same side has a well at ±α, and k of them have 2ᵏ.
"""

from __future__ import annotations

import numpy as np

from . import matrices
from .newton import descend
from .objective import Array, Indices
from .problem import Minima, Problem

#: How many parameters are tried in each fit: the largest, of those at least `_FAR` from zero.
_MOST, _FAR = 32, 0.2
#: A mirror image is another well if it is up by less than this share of the parabola's rise.
_SHALLOW = 0.1
_ROUNDS = 12


def cross_zero(problem: Problem, minima: Minima, tolerance: float | None) -> None:
    """Replace, in place, the minima that a descent from a mirror image beats."""
    rows = np.flatnonzero(minima.converged & (minima.fall > 1e-14))  # else it was found before
    for _ in range(_ROUNDS):
        owners, starts = _images(problem, minima, rows)
        if not len(owners):
            return
        found = descend(problem.take(owners), starts, tolerance)
        order = np.lexsort((np.where(found.converged, found.values, np.inf), owners))
        best = order[np.unique(owners[order], return_index=True)[1]]
        best = best[found.converged[best]]
        rows = owners[best][minima.improve(owners[best], found.take(best), 1e-4)]


def _images(problem: Problem, minima: Minima, rows: Indices) -> tuple[Indices, Array]:
    """The promising starts, with one sign changed or several, and the row of each."""
    mirrored = np.array(problem.objective.mirrored)
    sizes = (abs(minima.points[rows]) * problem.free[rows])[:, mirrored]
    largest = np.argsort(-sizes, axis=1, kind="stable")[:, :_MOST]
    places, ranks = np.nonzero(np.take_along_axis(sizes, largest, axis=1) > _FAR)
    owners, columns = rows[places], mirrored[largest[places, ranks]]
    starts, values = minima.points[owners], minima.points[owners, columns]
    if not len(owners):
        return owners, starts
    starts[np.arange(len(owners)), columns] = -values
    each = problem.take(owners)
    starts = each.clip(starts)
    rises = each.value(starts) - minima.values[owners]
    parabola = 2 * values**2 * matrices.diagonal(minima.hessian)[owners, columns]
    # Toys are many, so they try only what is lower already.
    chosen = rises < (_SHALLOW * parabola if problem.which is None else -1e-3)
    owners, columns, starts = owners[chosen], columns[chosen], starts[chosen]
    several = np.flatnonzero(np.bincount(owners) > 1)
    if not len(several):
        return owners, starts
    together = minima.points.copy()
    together[owners, columns] = starts[np.arange(len(owners)), columns]
    return np.r_[owners, several], np.r_[starts, together[several]]
