"""BFGS towards the minimum of a black box, whose Hessian costs n² calls and its gradient n."""

from __future__ import annotations

import numpy as np

from .objective import Array
from .problem import Problem
from .step import CAUTION

#: With fewer free parameters, Newton's method is as quick.
_FEWEST = 5
#: The step of forward differences, in standard deviations, and the gain that is left to Newton.
_STEP, _TOLERANCE = 1e-5, 1e-5


def secant_descent(problem: Problem, start: Array) -> Array:
    """A start no worse than this batch of one. At any difficulty, it leaves the rest to Newton."""
    free = np.flatnonzero(problem.free[0])
    if len(free) < _FEWEST:
        return start
    lower, upper, x = problem.lower[free], problem.upper[free], start[0, free]

    def placed(rows: Array) -> Array:
        points = np.repeat(start, len(rows), axis=0)
        points[:, free] = rows.clip(lower, upper)
        return points

    def values(rows: Array) -> Array:
        return problem.repeated(len(rows)).value(placed(rows))

    def slopes(sizes: Array) -> tuple[Array, Array]:
        shifts = x + np.where(upper - x > x - lower, sizes, -sizes) - x
        return (values(x + np.diag(shifts)) - f) / shifts, shifts

    f, probe = values(x[None])[0], 1e-3 * problem.widths(start[0])[free]
    (near, shifts), (far, _) = slopes(probe), slopes(2 * probe)
    variances = abs(shifts / (2 * (far - near)))
    inverse, g = np.diag(variances), 2 * near - far
    for _ in range(6 * len(free)):
        step = np.clip(-inverse @ g, CAUTION * (lower - x), CAUTION * (upper - x))
        gain = -0.5 * g @ step
        if not _TOLERANCE < gain < np.inf:
            break
        for _ in range(8):
            if (fall := f - values((x + step)[None])[0]) > 0.1 * gain:
                break
            # The minimum of the parabola through both values, with the known slope.
            share = np.fmax(gain / (2 * gain - fall), 0.1)
            step, gain = share * step, share * gain
        else:
            break
        x, f, last = x + step, f - fall, g
        g = slopes(_STEP * np.sqrt(np.minimum(variances, inverse.diagonal())))[0]
        if (curvature := step @ (g - last)) > 0:
            turn = np.eye(len(free)) - np.outer(step, g - last) / curvature
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / curvature
    return placed(x[None])
