"""Newton's method for one start and an easy function, with as few NumPy calls as possible.

The batched descent costs several times more per step than a small fit's function does. This one
does only what is common, and stops at the first difficulty for the batched one to take over.
"""

from __future__ import annotations

import math

import numpy as np

from . import matrices
from .objective import Array
from .problem import Minima, Problem, Stop
from .step import CAUTION, LEAP, STALE, arrived, pressed


def glide(problem: Problem, start: Array, tolerance: float, passes: int) -> Minima:
    """A batch of one: a minimum, or else the last good point, evaluated."""
    objective, x = problem.objective, start
    f, g, hessian, usable = problem.derivatives(x)
    held = pressed(problem, x, g)
    free = problem.free[0] > held[0]
    everything = np.count_nonzero(free) == len(free)
    columns = slice(None) if everything else np.flatnonzero(free)
    lower, upper = problem.lower[columns], problem.upper[columns]
    first, stop = f, Stop.STALLED if usable[0] else Stop.UNDEFINED
    noise = problem.rounding * (abs(float(f[0])) + objective.events)
    last_gain, gain, detours, blocked = 0.0, 0.0, 0, 0
    parabolic = False
    stale = STALE * objective.events if tolerance <= problem.tolerance else math.inf

    for _ in range(min(passes - 1, 25) if usable[0] and len(lower) else 0):
        here, slope = x[0, columns], g[0, columns]
        matrix = hessian[0] if everything else hessian[0][columns][:, columns]
        diagonal = matrix.diagonal()
        # Once the function has followed its parabola, the curvature needs checking only at the end.
        plain = parabolic or _is_definite(matrix)
        if not plain:
            matrix, detours = matrix + np.diag(abs(diagonal)), detours + 1
            if objective.has_fisher:
                matrix = problem.information(x)[0][columns][:, columns]
            if detours > 2 or not _is_definite(matrix):
                break
        try:
            step = np.linalg.solve(matrix, -slope)
        except np.linalg.LinAlgError:
            break
        gain = -0.5 * float(slope @ step)
        if not 0 <= gain < 10 * (abs(f[0]) + objective.events):
            break
        target = here + step
        room = np.minimum(target - lower, upper - target)
        share = 1.0
        if not min(room.tolist()) > 0:
            step = np.minimum(np.maximum(step, CAUTION * (lower - here)), CAUTION * (upper - here))
            target, gain = here + step, -0.5 * float(slope @ step)
            plain, blocked = False, blocked + 1
            if blocked > 2 or not gain > 1:
                break
        elif arrived(gain, last_gain, plain, tolerance) and not (
            plain and gain > stale and not 0 < last_gain < LEAP
        ):
            plain = plain and (not parabolic or _is_definite(matrix))
            if plain and min((room * room * diagonal).tolist()) > 1e-9:
                moved = x.copy()
                moved[0, columns] = target
                final = g + matrices.product(hessian, moved - x)
                if everything or not ((held & problem.free) > pressed(problem, x, final)).any():
                    x, f, g, stop = moved, f - gain, final, Stop.MINIMUM
            break
        if not plain and gain < LEAP:
            break

        for _ in range(4):
            trial = x.copy()
            trial[0, columns] = target if share == 1.0 else here + share * step
            problem.calls.append(1)
            state = objective.hessian(trial, None)
            fall, aim = float(f[0] - state[0][0]), share * gain
            if fall >= 1e-3 * aim - noise and math.isfinite(
                state[1][0] @ state[2][0] @ state[1][0]
            ):
                x, (f, g, hessian) = trial, state
                last_gain = gain if plain and share == 1.0 else 0.0
                parabolic = abs(fall - last_gain) < 0.1 * last_gain
                break
            share *= min(max(aim / (2 * aim - fall), 0.1), 0.5) if fall < aim else 0.3
            detours += 1
        else:
            break

    choice, stops, counts = np.array([[0], [stop], [detours]], dtype=np.int64)
    at_bound = held & problem.free
    history = stops, counts, np.array([[last_gain, gain]]), first - f
    return Minima(
        x.copy(), f, stops == 0, g, hessian, at_bound, choice, problem.free.copy(), *history
    )


def _is_definite(matrix: Array) -> bool:
    try:
        pivots = np.linalg.cholesky(matrix).diagonal().tolist()
    except np.linalg.LinAlgError:
        return False
    return all(p * p > 1e-9 * d for p, d in zip(pivots, matrix.diagonal().tolist(), strict=True))
