"""Where several rising functions cross zero, with all of them evaluated in one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fitting.matrices import Mask
from ..fitting.objective import Array, Indices


def rising_roots(
    function: Callable[[Array, Indices], tuple[Array, Array]],
    start: float,
    at_start: Array,
    guesses: Array,
    ceiling: float,
    tolerance: float = 5e-7,
) -> Array:
    """The zeros above `start`, where the functions are `at_start` < 0; inf if beyond `ceiling`.

    `function(x, rows)` gives function `rows[k]` at `x[k]`, and its slope or else NaN. This is
    Halley's method, or without slopes the secant's, guarded by a bracket that it finds for itself.
    """
    count = len(guesses)
    low, high = np.full(count, float(start)), np.full(count, np.inf)
    last, at_last = low.copy(), np.array(at_start, dtype=np.float64)
    x, rows = np.minimum(guesses, ceiling), np.arange(count)
    for turn in range(200):
        now = x[rows]
        (found, slope), reach, stride = function(now, rows), now - start, now - last[rows]
        below = found < 0
        low[rows[below]], high[rows[~below]] = now[below], now[~below]
        with np.errstate(all="ignore"):
            secant, sloped = (found - at_last[rows]) / stride, slope > 0
            bend = np.clip(1 - (slope - secant) / stride * found / slope**2, 0.5, 2)
            step = -found / np.where(sloped, slope * bend, secant)
        trusted = (now + step >= low[rows]) & (now + step <= high[rows]) & np.isfinite(secant)
        trusted &= turn < 12 or turn % 2 == 0
        further = start + 10 * reach
        halfway = np.where(low[rows] > start, (low + high)[rows] / 2, start + reach / 10)
        guess = np.where(trusted, now + step, np.where(high[rows] < np.inf, halfway, further))
        x[rows] = np.minimum(guess, np.minimum(further, ceiling))
        # Relative to the whole, the error is about the product of the steps that went into it.
        move = abs(guess - now) / reach
        gain = np.clip(abs(stride) / reach, 1e-2, 1) * np.where(sloped, np.maximum(move, 1e-3), 1)
        settled = move * np.where(trusted, gain, 1) <= tolerance
        last[rows], at_last[rows] = now, found
        beyond = below & ((now >= ceiling) | (reach > 1e15 * (guesses[rows] - start)))
        x[rows[beyond]] = np.inf
        rows = rows[~(beyond | settled)]
        if not rows.size:
            return x
    raise RuntimeError(f"No crossing was found between {low[rows[0]]:g} and {high[rows[0]]:g}.")


class Crossing(NamedTuple):
    """Where a rising function that is known only with errors passes zero."""

    value: float
    error: float
    #: The points that lie within the bracket: those that cannot be told from zero.
    near: Mask
    #: The width of the bracket, which is infinite while nothing is known to lie above zero.
    width: float
    #: Where to look next.
    trial: float


def noisy_crossing(x: Array, y: Array, errors: Array) -> Crossing:
    """Estimate the first zero of y(x) from some points. The lowest x is known to lie below it.

    Points four errors from zero make a bracket. Those inside it are each moved to zero along the
    bracket's slope, and averaged. With none inside, the function may jump, and the bracket is all.
    """

    def bracket(sigmas: float) -> tuple[int, int | None]:
        clear = abs(y) > sigmas * errors
        above = np.flatnonzero(clear & (y > 0) & (x > x.min()))
        last = above[x[above].argmin()] if above.size else None
        below = clear & (y < 0) & (x < (np.inf if last is None else x[last]))
        return int(np.where(below | (x == x.min()), x, -np.inf).argmax()), last

    low, high = bracket(4)
    right = np.inf if high is None else x[high]
    near = np.isfinite(y) & (x > x[low]) & (x < right)
    weights = errors[near] ** -2.0
    if high is not None:
        # Points that only just make a bracket have fluctuated outwards, and overstate the slope.
        first, last = bracket(10) if near.any() else (low, high)
        last = high if last is None else last
        slope = (y[last] - y[first]) / (x[last] - x[first])
    elif near.any():
        slope = np.average(y[near] - y[low], weights=weights) / np.average(
            x[near] - x[low], weights=weights
        )
    else:
        slope = (y[low] - y[x.argmin()]) / (x[low] - x.min()) if x[low] > x.min() else 0.0
    width, reach = right - x[low], x.max() - x.min()
    if not slope > 0:
        return Crossing(np.inf, np.inf, near, width, x.max() + reach)
    if near.any():
        value = np.average(x[near] - y[near] / slope, weights=weights)
        error = weights.sum() ** -0.5 / slope
    else:
        value, error = x[low] - y[low] / slope, width / 12**0.5
    value = float(np.clip(value, x[low], right))
    margin = 0.0 if high is None else (0.05 if near.any() else 0.2) * width
    trial = np.clip(value, x[low] + margin, min(right - margin, x.max() + 3 * reach))
    return Crossing(value, float(error), near, width, float(trial))
