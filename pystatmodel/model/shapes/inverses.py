"""Quantiles of standard distributions that are cut to [low, high]; NaN where a tail underflows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..columns import Array

Function = Callable[[Any], Any]


def _reliable(tail: Array, mass: Any) -> Array:
    """Digits are lost if the tail beyond a quantile underflows, or dwarfs the range's `mass`."""
    return np.where((tail > 1e-290) & (tail < 1e6 * mass), tail, np.nan)


def symmetric(cdf: Function, inverse: Function, levels: Array, low: Any, high: Any) -> Array:
    """For a distribution that is symmetric about zero. `inverse` is only used up to one half."""
    first, last, from_first, from_last = cdf(low), cdf(high), cdf(-low), cdf(-high)
    rest = 1 - levels
    below, above = first * rest + last * levels, from_first * rest + from_last * levels
    mass = np.where(low > 0, from_first - from_last, last - first)
    return np.copysign(inverse(_reliable(np.minimum(below, above), mass)), below - above)


def normal(levels: Array, low: Any, high: Any) -> Array:
    return symmetric(scipy.special.ndtr, scipy.special.ndtri, levels, low, high)


def cauchy(levels: Array, low: Any, high: Any) -> Array:
    return symmetric(
        lambda z: np.arctan2(1, -z) / np.pi, lambda p: 1 / np.tan(np.pi * p), levels, low, high
    )


def special(name: str, shapes: tuple[Any, ...], levels: Array, low: Any, high: Any) -> Array:
    """For SciPy's `gammainc` or `betainc`, with their complements and inverses."""
    result, done = np.full(levels.shape, np.nan), np.zeros(levels.shape, bool)
    for side in (name, name + "c"):
        first, last = (getattr(scipy.special, side)(*shapes, end) for end in (low, high))
        tail = _reliable(first * (1 - levels) + last * levels, abs(last - first))
        rows = ~done & (tail < 0.9)
        own = (np.broadcast_to(shape, rows.shape)[rows] for shape in shapes)
        result[rows] = getattr(scipy.special, side + "inv")(*own, tail[rows])
        done |= rows
    return result
