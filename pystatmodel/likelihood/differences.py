"""Finite differences that find their own steps and stay within bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..fitting.objective import Array

Pair = tuple[float, float]
#: The second difference that a step aims for: far above rounding, far below one sigma.
_AIM = 1e-5
#: A curvature this small, beside that of the single parameters, is measured again.
_VALLEY = 1e-3


def differentiate(
    function: Callable[[Array], float],
    gradient: Callable[[Array], Array] | None,
    point: Array,
    free: Sequence[int],
    bounds: Sequence[Pair],
    *,
    second: bool,
) -> tuple[float, Array, Array]:
    """The value, gradient and (if `second`) Hessian in the coordinates `free`."""
    value, n = function(point), len(free)
    slopes, matrix = np.zeros(n), np.zeros((n, n))
    if not np.isfinite(value):
        return value, slopes, matrix
    if gradient and not second:
        return value, gradient(point), matrix

    def moved(*shifts: tuple[int, float]) -> Array:
        result = point.copy()
        for i, shift in shifts:
            result[free[i]] += shift
        return result

    def rise(i: int, shift: float) -> float:
        return function(moved((i, shift))) - value

    stencils = []
    for i, k in enumerate(free):
        shifts, rises = _stencil(partial(rise, i), float(point[k]), bounds[k], value)
        if second:
            shifts, rises = _above_noise(partial(rise, i), shifts, rises, point[k], bounds[k])
        stencils.append((shifts, rises))
        slopes[i], matrix[i, i] = _parabola(shifts, rises)
    if gradient:
        slopes = gradient(point)
        for i, (shifts, rises) in enumerate(stencils):
            _check_slope(partial(rise, i), shifts, rises, slopes[i], value, free[i])
            matrix[i] = _parabola(shifts, [gradient(moved((i, s))) - slopes for s in shifts])[0]
        matrix = (matrix + matrix.T) / 2
    for i in range(n if second and not gradient else 0):
        for j in range(i):
            pairs = zip(*stencils[i], *stencils[j], strict=True)
            mixed = [
                (function(moved((i, a), (j, b))) - value - up - on) / a / b
                for a, up, b, on in pairs
            ]
            matrix[i, j] = matrix[j, i] = sum(mixed) / 2
    if second and np.isfinite(matrix).all():
        room = np.array([min(point[k] - bounds[k][0], bounds[k][1] - point[k]) for k in free])
        matrix += _valleys(lambda move: function(moved(*enumerate(move))), value, matrix, room)
    return value, slopes, matrix


class WrongSlope(Exception):
    """The gradient contradicts the function: the coordinate, the slope given and the one found."""


def _check_slope(
    rise: Callable[[float], float],
    shifts: Pair,
    rises: Sequence,
    given: float,
    value: float,
    k: int,
) -> None:
    slope, curvature = _parabola(shifts, rises)
    rounding = 1e4 * math.ulp(value) / abs(shifts[0])
    if abs(given - slope) > 0.05 * (math.sqrt(abs(curvature)) + abs(slope)) + rounding:
        # A fault of the differences would change with their step.
        closer = [shift / 4 for shift in shifts]
        if abs(_parabola(closer, [*map(rise, closer)])[0] - slope) < 0.05 * abs(given - slope):
            raise WrongSlope(k, given, slope)


def _above_noise(
    rise: Callable[[float], float], shifts: Pair, rises: list[float], at: float, bounds: Pair
) -> tuple[Pair, list[float]]:
    """The stencil, widened until its curvature is steady; as it is if that never happens."""
    narrow = first = shifts, rises
    for _ in range(10):
        wider = 5 * narrow[0][0], 5 * narrow[0][1]
        curvature = _parabola(*narrow)[1]
        inside = bounds[0] <= at + min(wider) and at + max(wider) <= bounds[1]
        if not (inside and (bend := abs(curvature) * wider[0] * wider[0]) < 3):
            break
        wide = wider, [rise(shift) for shift in wider]
        change = abs(_parabola(*wide)[1] - curvature)
        if change < 0.03 * abs(curvature):
            # Over a long step, a change is the function's own.
            return wide if change > 1e-3 * abs(curvature) and bend < 0.03 else narrow
        narrow = wide
    return first


def _valleys(function: Callable[[Array], float], value: float, matrix: Array, room: Array) -> Array:
    """The correction from measuring again, in long steps, where parameters nearly cancel.

    Along such a valley the curvature is a small difference of the entries, lost in their rounding.
    One that cannot be told from zero even so is taken as zero.
    """
    roots, correction = np.sqrt(abs(matrix.diagonal())), np.zeros_like(matrix)
    inner = np.flatnonzero(room * roots > 0.03)
    unit = matrix[inner][:, inner] / np.outer(roots[inner], roots[inner])
    curvatures, axes = np.linalg.eigh(unit)
    weak = abs(curvatures) < _VALLEY
    if not weak.any():
        return correction
    # Each direction is as long as a tenth of the error along it, if there is room.
    axes, curvatures, roots = axes[:, weak].T, curvatures[weak], roots[inner]
    reach = 0.9 / abs(axes / (roots * room[inner])).max(axis=1, initial=1e-3)
    lengths = np.minimum(0.1 / np.sqrt(abs(curvatures) + 1e-7), reach)
    directions, duals = np.zeros((2, len(axes), len(matrix)))
    directions[:, inner] = axes / roots * lengths[:, None]
    duals[:, inner] = axes * roots / lengths[:, None]

    def measured(step: float) -> Array:
        sums = np.zeros((len(axes), len(axes)))
        for i, j in zip(*np.tril_indices(len(axes)), strict=True):
            move = step * (directions[i] + directions[j]) / 2
            sums[i, j] = sums[j, i] = (function(move) + function(-move) - 2 * value) / step**2
        return 2 * sums - np.add.outer(sums.diagonal(), sums.diagonal()) / 2

    least, coarse, last = np.inf, measured(1.0), np.full(1, np.nan)
    for step in 3.0 ** -np.arange(1, 9):
        fine = measured(step)
        # Richardson's extrapolation, since a valley that bends rises as the fourth power.
        coarse, found = fine, (9 * fine - coarse) / 8
        if (doubt := abs(found - last).max() + math.ulp(value) / step**2) < least:
            least, (own, turn) = doubt, np.linalg.eigh(found)
            sure = (turn * np.where(abs(own) > 10 * doubt, own, 0)) @ turn.T
            correction = duals.T @ (sure - np.diag(curvatures * lengths**2)) @ duals
            if doubt < 1e-3 * abs(own).min():
                break
        last = found
    return correction


def _parabola(shifts: Sequence[float], rises: Sequence) -> tuple:
    """The slope and curvature at 0 of the parabola through 0 and two more points."""
    (a, b), first, second = shifts, rises[0] / shifts[0], rises[1] / shifts[1]
    return (first * b - second * a) / (b - a), 2 * (second - first) / (b - a)


def _stencil(
    rise: Callable[[float], float], at: float, bounds: Pair, value: float
) -> tuple[Pair, list[float]]:
    """Two shifts, on both sides if there is room, and how far the function rises at them."""
    below, above = at - bounds[0], bounds[1] - at
    aim = max(_AIM, 1e-11 * abs(value))
    step = 1e-4 * (abs(at) or min(1.0, below + above))
    largest = min(max(below, above) / 2, 1e6 * max(abs(at), 1.0))
    for _ in range(12):
        step = max(min(step, largest), 4 * math.ulp(at))
        side = 1.0 if above >= below else -1.0
        shifts = (step, -step) if step < min(below, above) else (side * step, 2 * side * step)
        rises = [rise(shift) for shift in shifts]
        if not math.isfinite(sum(rises)):
            step, largest = step / 30, step / 30
            continue
        bend = abs(_parabola(shifts, rises)[1]) * step * step
        # A steep slope limits the step too, so that a straight stretch does not stretch it.
        factor = min(math.sqrt(aim / max(bend, 1e-6 * aim)), 0.3 / max(abs(rises[0]), 1e-300))
        factor = max(factor, min(1.0, math.sqrt(aim / max(bend, 1e-300))))
        if 0.2 < factor < 5 or (factor > 1 and step >= largest):
            break
        step *= factor
    return shifts, rises
