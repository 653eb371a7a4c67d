"""Where Newton's method goes next, within bounds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import matrices
from .matrices import Mask, Matrices
from .objective import Array, Indices
from .problem import Problem

#: The share of the way to a bound that a step may go while the minimum is far. A yield that
#: reaches zero too early takes with it all that is known about its shape.
CAUTION = 0.7
#: The most that a last, unchecked step may gain.
LEAP = 1e-5
#: After a step that gains this much per event, the curvature is too old to give errors.
STALE = 1e-10


class Step(NamedTuple):
    target: Array
    #: The expected fall in value: the estimated distance to the minimum.
    gain: Array
    #: The curvature was positive in all directions that may move.
    definite: Mask
    #: The curvature was positive and no bound was met.
    plain: Mask

    def take(self, rows: Mask) -> Step:
        return Step(self.target[rows], self.gain[rows], self.definite[rows], self.plain[rows])


def arrived(gain: Any, last_gain: Any, plain: Any, tolerance: float) -> Any:
    """Whether a step is the last. After one that cut the gain a thousandfold, a small one is."""
    return (gain < tolerance) | (plain & (gain < LEAP) & (gain < 1e-3 * last_gain))


def pressed(problem: Problem, x: Array, g: Array) -> Mask:
    """The parameters on a bound whose way down leads out."""
    return np.where(g > 0, x <= problem.lower, (x >= problem.upper) & (g < 0))


def newton_step(
    problem: Problem, x: Array, f: Array, g: Array, hessian: Matrices, cautious: bool = False
) -> Step:
    """The minimum of the local parabola within the bounds."""
    lower, upper = problem.lower, problem.upper
    events = max(problem.objective.events, 1.0)
    diagonal = matrices.diagonal(hessian)
    # Where there is no curvature, ask for a fall of ten times the function's own size.
    curvature = np.maximum(abs(diagonal), g * g * (0.1 / (abs(f) + events))[:, None])
    scale = np.where(
        (problem.free > pressed(problem, x, g)) & (curvature > 0), curvature**-0.5, 0.0
    )
    guided = problem.objective.has_fisher and x.shape[1] > matrices.SMALL
    step, definite = scaled_step(hessian, diagonal, scale, g, mend=not guided)
    if guided and not definite.all():
        # Fisher scoring: one more evaluation costs less than the search for a damping.
        rows, hessian = np.flatnonzero(~definite), hessian.copy()
        hessian[rows] = problem.take(rows).information(x[rows])
        diagonal = matrices.diagonal(hessian[rows])
        scale[rows] = np.where((scale[rows] > 0) & (diagonal > 0), diagonal**-0.5, scale[rows])
        step[rows] = scaled_step(hessian[rows], diagonal, scale[rows], g[rows])[0]
    target = x + step
    gain = -0.5 * np.add.reduce(g * step, 1)
    if cautious:
        lower, upper = x + CAUTION * (lower - x), x + CAUTION * (upper - x)
    inside = ~np.logical_or.reduce(((target <= lower) | (target >= upper)) & (step != 0), 1)
    plain = definite & inside
    if np.count_nonzero(plain) < len(plain):
        rows, unbounded = np.flatnonzero(~plain), target.copy()
        lower, upper = (np.broadcast_to(bound, x.shape) for bound in (lower, upper))

        def confine(rows: Indices, lower: Array, upper: Array) -> None:
            state: list[Any] = [x, g, hessian, scale, definite, unbounded, lower, upper]
            target[rows], gain[rows] = _within_bounds(*(item[rows] for item in state))

        confine(rows, lower, upper)
        far = ~inside & (gain > np.where(definite, 10 + 0.01 * events, 1.0))
        if not cautious and far.any():
            confine(np.flatnonzero(far), x + CAUTION * (lower - x), x + CAUTION * (upper - x))
    return Step(target, gain, definite, plain)


def scaled_step(
    hessian: Matrices, diagonal: Array, scale: Array, g: Array, *, mend: bool = True
) -> tuple[Array, Mask]:
    """−H⁻¹g over the parameters whose scale is not zero."""
    unit = matrices.scaled(hessian, scale, np.where(diagonal * scale < 0, -1.0, 1.0))
    solution, definite = matrices.solve(unit, g * scale, mend=mend)
    return -scale * solution, definite


def follow(hessian: Matrices, free: Mask, shift: Array) -> Array:
    """How the free parameters of a minimum move, to first order, when the others are shifted."""
    diagonal = matrices.diagonal(hessian)
    scale = np.where(free & (diagonal > 0), diagonal**-0.5, 0.0)
    step, definite = scaled_step(hessian, diagonal, scale, matrices.product(hessian, shift))
    return np.where(definite[:, None] & np.isfinite(step), step, 0.0)


def _fall(g: Array, hessian: Matrices, move: Array) -> Array:
    return -(move * (g + 0.5 * matrices.product(hessian, move))).sum(axis=1)


def _within_bounds(
    x: Array,
    g: Array,
    hessian: Matrices,
    scale: Array,
    definite: Mask,
    target: Array,
    lower: Array,
    upper: Array,
) -> tuple[Array, Array]:
    """Minimise the parabola in a box, given its minimum without one.

    This is the active-set method: go towards the minimum until a bound is met, pin what met it
    and solve again; at the minimum, release what is pulled back inside. Every round goes down.
    """
    diagonal = matrices.diagonal(hessian)
    moving = scale > 0
    lower, upper = np.where(moving, lower, x), np.where(moving, upper, x)
    reached, slope, loose = x.copy(), g.copy(), moving.copy()
    rows = np.arange(len(x))
    for _ in range(min(3 * x.shape[1], 40)):
        here, matrix = reached[rows], hessian[rows]
        clipped = np.minimum(np.maximum(target, lower[rows]), upper[rows])
        crossing = clipped != target
        blocked = crossing.any(axis=1)
        if blocked.any():
            reach = np.where(crossing, (clipped - here) / (target - here), 1.0)
            share = reach.min(axis=1)[:, None]
            met = crossing & (reach <= share)
            short = np.where(met, clipped, here + share * (target - here))
            # Pinning all at once saves rounds, if it goes lower.
            drop = [_fall(slope[rows], matrix, point - here) for point in (short, clipped)]
            cautious = (blocked & (drop[0] > drop[1]))[:, None]
            clipped, crossing = (
                np.where(cautious, short, clipped),
                np.where(cautious, met, crossing),
            )
        reached[rows] = clipped
        slope[rows] += matrices.product(matrix, clipped - here)
        pulled = np.where(slope[rows] > 0, clipped > lower[rows], clipped < upper[rows])
        released = pulled & ~loose[rows] & (definite[rows] & ~blocked)[:, None] & (slope[rows] != 0)
        loose[rows] = (loose[rows] & ~crossing) | released
        rows = rows[(blocked | released.any(axis=1)) & loose[rows].any(axis=1)]
        if not rows.size:
            break
        step, _ = scaled_step(hessian[rows], diagonal[rows], scale[rows] * loose[rows], slope[rows])
        target = reached[rows] + step
    clipped = np.minimum(np.maximum(reached, lower), upper)
    gain = -0.5 * (g * (clipped - x)).sum(axis=1)

    # The best move of one parameter is always downhill, and is zero only at a stationary point.
    alone = np.minimum(np.maximum(x - g * scale * scale, lower), upper)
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
    movable = problem.free & ~pressed(problem, x, g)
    scale = np.where(diagonal != 0, abs(diagonal) ** -0.5, problem.widths(x)) * movable
    unit = matrices.scaled(hessian, scale, np.where(movable, np.sign(diagonal), 1.0))
    eigenvalue, axis = matrices.softest(unit, x.shape[1])
    step = scale * axis / np.sqrt(np.maximum(-eigenvalue, 1.0))[:, None]
    target, gain = x, np.zeros(len(x))
    for candidate in (problem.clip(x + step), problem.clip(x - step)):
        expected = _fall(g, hessian, candidate - x)
        better = (expected > gain) & (eigenvalue < -1e-7)
        target, gain = (
            np.where(better[:, None], candidate, target),
            np.where(better, expected, gain),
        )
    return target, gain
