"""Where Newton's method goes next, within bounds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import matrices
from .matrices import Mask, Matrices
from .objective import Array
from .problem import Problem

#: The share of the way to a bound that a step may go while the minimum is far. A yield that
#: reaches zero too early takes with it all that is known about its shape.
CAUTION = 0.7


class Step(NamedTuple):
    target: Array
    #: The expected fall in value: the estimated distance to the minimum.
    gain: Array
    #: The curvature was positive in all directions that may move.
    definite: Mask
    #: The curvature was positive and no bound was met.
    plain: Mask


def newton_step(
    problem: Problem, x: Array, f: Array, g: Array, hessian: Matrices, cautious: bool = False
) -> Step:
    """The minimum of the local parabola within the bounds."""
    lower, upper = problem.lower, problem.upper
    events = max(problem.objective.events, 1.0)
    diagonal = matrices.diagonal(hessian)
    # Where there is no curvature, ask for a fall of ten times the function's own size.
    curvature = np.maximum(abs(diagonal), g * g * (0.1 / (abs(f) + events))[:, None])
    pressed = np.where(g > 0, x <= lower, (x >= upper) & (g < 0))
    scale = np.where((problem.free > pressed) & (curvature > 0), curvature**-0.5, 0.0)
    step, definite = _solve(hessian, diagonal, scale, g)
    target = x + step
    gain = -0.5 * np.add.reduce(g * step, 1)
    if cautious:
        lower, upper = x + CAUTION * (lower - x), x + CAUTION * (upper - x)
    inside = ~np.logical_or.reduce(((target <= lower) | (target >= upper)) & (step != 0), 1)
    plain = definite & inside
    if np.count_nonzero(plain) < len(plain):
        rows = np.flatnonzero(~plain)
        state = x[rows], g[rows], hessian[rows], scale[rows]
        lower, upper = (np.broadcast_to(bound, x.shape)[rows] for bound in (lower, upper))
        if not cautious:
            # What could be won on the way to the bounds tells whether the minimum is far.
            moved = np.minimum(np.maximum(target[rows], lower), upper) - x[rows]
            stake = np.minimum(gain[rows], abs(g[rows] * moved).sum(axis=1))
            far = (stake > np.where(definite[rows], 10 + 0.01 * events, 1.0))[:, None]
            lower = np.where(far, x[rows] + CAUTION * (lower - x[rows]), lower)
            upper = np.where(far, x[rows] + CAUTION * (upper - x[rows]), upper)
        target[rows], gain[rows] = _within_bounds(*state, target[rows], lower, upper)
    return Step(target, gain, definite, plain)


def _solve(hessian: Matrices, diagonal: Array, scale: Array, g: Array) -> tuple[Array, Mask]:
    """−H⁻¹g over the parameters whose scale is not zero."""
    unit = matrices.scaled(hessian, scale, np.where(diagonal * scale < 0, -1.0, 1.0))
    solution, definite = matrices.solve(unit, g * scale)
    return -scale * solution, definite


def follow(hessian: Matrices, free: Mask, shift: Array) -> Array:
    """How the free parameters of a minimum move, to first order, when the others are shifted."""
    diagonal = matrices.diagonal(hessian)
    scale = np.where(free & (diagonal > 0), diagonal**-0.5, 0.0)
    step, definite = _solve(hessian, diagonal, scale, matrices.product(hessian, shift))
    return np.where(definite[:, None] & np.isfinite(step), step, 0.0)


def _within_bounds(
    x: Array, g: Array, hessian: Matrices, scale: Array, target: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """Pin parameters to the bounds they cross, and solve again for the rest."""
    diagonal = matrices.diagonal(hessian)
    moving = scale > 0
    loose = moving.copy()
    for attempt in range(6):
        clipped = np.where(moving, np.minimum(np.maximum(target, lower), upper), x)
        crossing = (clipped != target) & loose
        rows = np.flatnonzero(crossing.any(axis=1))
        if not rows.size or attempt == 5:
            break
        # Those that their own slope drives out go first: the others may only have been dragged.
        driven = crossing & (g * (target - x) < 0)
        crossing = np.where(driven.any(axis=1)[:, None], driven, crossing)
        if attempt < 2:
            reach = np.where(crossing, (clipped - x) / (target - x), np.inf)
            crossing &= reach <= 2 * reach.min(axis=1)[:, None]
        loose &= ~crossing
        pinned = np.where(loose, x, clipped)[rows]
        slope = g[rows] + matrices.product(hessian[rows], pinned - x[rows])
        target[rows] = (
            pinned + _solve(hessian[rows], diagonal[rows], (scale * loose)[rows], slope)[0]
        )
    gain = -0.5 * (g * (clipped - x)).sum(axis=1)

    # The best move of one parameter is always downhill, and is zero only at a stationary point.
    alone = np.where(moving, np.minimum(np.maximum(x - g * scale * scale, lower), upper), x)
    gains = -0.5 * g * (alone - x)
    best = gains.max(axis=1)
    rows = np.flatnonzero(~(gain >= 0.5 * best))
    if rows.size:
        columns = gains[rows].argmax(axis=1)
        clipped[rows] = x[rows]
        clipped[rows, columns], gain[rows] = alone[rows, columns], best[rows]
    return clipped, gain


def escape_step(problem: Problem, x: Array, g: Array, hessian: Matrices) -> tuple[Array, Array]:
    """From a stationary point, a step along negative curvature and its expected gain."""
    diagonal = matrices.diagonal(hessian)
    movable = problem.free & ~np.where(g > 0, x <= problem.lower, (x >= problem.upper) & (g < 0))
    scale = np.where(diagonal != 0, abs(diagonal) ** -0.5, problem.widths(x)) * movable
    unit = matrices.scaled(hessian, scale, np.where(movable, np.sign(diagonal), 1.0))
    eigenvalue, axis = matrices.softest(unit, x.shape[1])
    step = scale * axis / np.sqrt(np.maximum(-eigenvalue, 1.0))[:, None]
    target, gain = x, np.zeros(len(x))
    for candidate in (problem.clip(x + step), problem.clip(x - step)):
        move = candidate - x
        expected = -(move * (g + 0.5 * matrices.product(hessian, move))).sum(axis=1)
        better = (expected > gain) & (eigenvalue < -1e-7)
        target, gain = (
            np.where(better[:, None], candidate, target),
            np.where(better, expected, gain),
        )
    return target, gain
