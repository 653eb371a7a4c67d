"""Minimise a batch: Newton's method for all, and slower methods for the stragglers."""

from __future__ import annotations

import numpy as np

from . import matrices
from .matrices import Mask
from .migrad import MOST_PARAMETERS, migrad, reached
from .newton import descend
from .objective import Array, Indices, Objective, Smoothness
from .problem import Minima, Problem, Stop
from .rescue import feasible, from_the_middle
from .rough import minimise_rough, simplex_search
from .wall import approach, slide
from .wells import try_other_wells


def minimise(
    objective: Objective,
    starts: Array,
    which: Indices | None = None,
    *,
    fixed: Mask | None = None,
    lower: Array | None = None,
    upper: Array | None = None,
    tolerance: float | None = None,
    anchor: Array | None = None,
) -> Minima:
    """Find a local minimum from each of the (B, n) `starts`, for the datasets `which`.

    `fixed`, of shape (n,) or (B, n), marks the parameters held at their starts. `lower` and
    `upper`, of shape (n,), replace the objective's bounds. `tolerance` is the gain below which
    the last step is taken unchecked. Starts at which the function is undefined are pulled towards
    `anchor`, then towards the objective's own start. No row's result depends on the other rows.
    """
    problem, starts = pose(objective, starts, which, fixed, lower, upper)
    size = min(8192, matrices.batch_size(starts.shape[1]))  # to stay in the cache
    with np.errstate(all="ignore"):
        parts = [
            solve(problem.take(slice(k, k + size)), starts[k : k + size], tolerance, anchor)
            for k in range(0, len(starts), size)
        ]
    return parts[0] if len(parts) == 1 else Minima.join(parts or [_nothing(starts)])


def pose(
    objective: Objective,
    starts: Array,
    which: Indices | None = None,
    fixed: Mask | None = None,
    lower: Array | None = None,
    upper: Array | None = None,
) -> tuple[Problem, Array]:
    """The arguments of `minimise` as a problem, and starts within its bounds."""
    starts = np.asarray(starts, dtype=np.float64)
    if starts.ndim != 2 or starts.shape[1] != len(objective.names):
        raise ValueError(
            f"starts must have shape (B, {len(objective.names)}), but have shape {starts.shape}"
        )
    lower = objective.lower if lower is None else np.asarray(lower, dtype=np.float64)
    upper = objective.upper if upper is None else np.asarray(upper, dtype=np.float64)
    free = np.ones(starts.shape, dtype=bool)
    if fixed is not None:
        free &= ~np.asarray(fixed, dtype=bool)
    if which is not None:
        which = np.ascontiguousarray(which, dtype=np.int64)
    problem = Problem(objective, which, free, lower, upper, [])
    starts = problem.clip(starts)
    free &= lower < upper
    return problem, starts


def solve(
    problem: Problem, starts: Array, tolerance: float | None = None, anchor: Array | None = None
) -> Minima:
    """`minimise`, for a problem already posed."""
    objective = problem.objective
    if objective.alternatives:
        return least([solve(part, starts, tolerance, anchor) for part in alternatives(problem)])
    if not starts.shape[1]:
        minima = _nothing(starts)
        minima.values[:] = problem.value(starts)
        minima.converged[:] = np.isfinite(minima.values)
        minima.stop[~minima.converged] = Stop.UNDEFINED
        return minima
    if objective.smoothness <= Smoothness.KINKS:
        return minimise_rough(problem, starts, anchor)
    minima = descend(problem, starts, tolerance)
    if np.count_nonzero(minima.stop):
        _rescue(problem, starts, minima, tolerance, anchor)
    if np.count_nonzero(minima.points) < minima.points.size:
        _leave_zero(problem, minima, tolerance)
    if objective.systematics:
        try_other_wells(problem, minima, tolerance)
    return minima


def _leave_zero(problem: Problem, minima: Minima, tolerance: float | None) -> None:
    """Try, in place, both sides of a zero at which a high power has neither slope nor curvature."""
    stuck = minima.free & (minima.points == 0) & (minima.gradient == 0)
    stuck &= matrices.diagonal(minima.hessian) == 0
    rows = np.flatnonzero(stuck.any(axis=1) & minima.converged)
    if rows.size:
        some, points = problem.take(rows), minima.points[rows]
        nudge = 0.1 * some.widths(points) * stuck[rows]
        for start in (points + nudge, points - nudge):
            minima.improve(rows, descend(some, some.clip(start), tolerance))


def alternatives(problem: Problem) -> list[Problem]:
    return [
        problem._replace(objective=objective, free=problem.free & used)
        for objective, used in problem.objective.alternatives
    ]


def least(outcomes: list[Minima]) -> Minima:
    """The best alternative in each row."""
    values = np.array([outcome.values for outcome in outcomes])
    ranks = np.argsort(values, axis=0, kind="stable")
    rows = np.arange(values.shape[1])
    every = Minima.join(outcomes)
    best = every.take(ranks[0] * len(rows) + rows)
    best.choice[:] = ranks[0]
    best.detours[:] = np.max([outcome.detours for outcome in outcomes], axis=0)
    # A parameter that the winner ignores keeps its value from the best alternative that uses it.
    for rank in ranks[:0:-1]:
        other = rank * len(rows) + rows
        np.copyto(best.points, every.points[other], where=every.free[other] & ~best.free)
        # An alternative that stopped short might have won.
        doubtful = (every.stop[other] > Stop.UNDEFINED) & (every.values[other] < best.values + 1)
        doubtful &= best.converged
        best.converged[doubtful], best.stop[doubtful] = False, every.stop[other][doubtful]
    return best


def _rescue(
    problem: Problem,
    starts: Array,
    minima: Minima,
    tolerance: float | None = None,
    anchor: Array | None = None,
) -> None:
    """Retry, in place and by ever slower means, the rows that have not converged."""
    rows = np.flatnonzero(minima.stop == Stop.UNDEFINED)
    if rows.size:
        starts = starts.copy()
        starts[rows] = feasible(problem.take(rows), starts[rows], anchor)
        minima.put(rows, descend(problem.take(rows), starts[rows], tolerance))
        minima.fall[rows] = np.inf
    rows = np.flatnonzero(minima.stop > Stop.UNDEFINED)
    if rows.size:
        minima.improve(rows, from_the_middle(problem.take(rows), starts[rows], tolerance))
    rows = np.flatnonzero(minima.stop == Stop.STALLED)
    if rows.size and problem.objective.rough:  # the minimum may lie in a corner
        cornered = minimise_rough(problem.take(rows), minima.points[rows], anchor)
        cornered.gains[:] = 0  # those of the smooth parameters say nothing of the corner
        minima.improve(rows, cornered)
        rows = np.flatnonzero(minima.stop == Stop.STALLED)
    if rows.size:
        minima.improve(rows, descend(problem.take(rows), minima.points[rows], tolerance, 500))
    rows = np.flatnonzero(minima.stop == Stop.WALL)
    if rows.size and problem.objective.has_barrier:
        minima.improve(rows, approach(problem.take(rows), starts[rows], minima.take(rows)))
    for _ in range(2):
        rows = np.flatnonzero(minima.stop == Stop.WALL)
        if rows.size and minima.hessian.ndim == 3 and starts.shape[1] <= MOST_PARAMETERS:
            minima.improve(rows, slide(problem.take(rows), minima.take(rows)))
            rows = rows[~minima.converged[rows]]  # the way down may have left the wall again
        if rows.size:
            minima.improve(rows, descend(problem.take(rows), minima.points[rows], tolerance))
    black_box = problem.objective.smoothness == Smoothness.NUMERICAL
    for row in np.flatnonzero((minima.stop == Stop.STALLED) | (minima.stop == Stop.WALL)):
        rows = np.array([row])
        single = problem.take(rows)
        if single.free.sum() > MOST_PARAMETERS:
            continue
        stuck = minima.take(rows)
        point = reached(single, stuck, migrad(single, stuck))
        minima.improve(rows, descend(single, point, tolerance, passes=40))
        if black_box and minima.stop[row] == Stop.STALLED:
            # Its finite differences may be straddling a kink, or drowning in noise.
            minima.improve(rows, simplex_search(single, minima.take(rows), single.free[0]))


def _nothing(starts: Array) -> Minima:
    """Minima of the right shapes, all zero."""
    count, n = starts.shape
    return Minima(
        points=starts.copy(),
        values=np.zeros(count),
        converged=np.zeros(count, dtype=bool),
        gradient=np.zeros((count, n)),
        hessian=np.zeros((count, n, n)),
        at_bound=np.zeros((count, n), dtype=bool),
        choice=np.zeros(count, dtype=np.int64),
        free=np.zeros((count, n), dtype=bool),
        stop=np.zeros(count, dtype=np.int64),
        detours=np.zeros(count, dtype=np.int64),
        gains=np.zeros((count, 2)),
        fall=np.zeros(count),
    )
