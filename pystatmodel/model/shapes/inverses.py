"""Quantiles of standard distributions that are cut to [low, high]; NaN where a tail underflows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..columns import Array

Function = Callable[[Any], Any]


def _tail(levels: Array, first: Any, last: Any) -> Array:
    """The probability beyond each quantile, from those beyond the two ends."""
    tail = first * (1 - levels) + last * levels
    # Digits are lost if the tail underflows, or if the range is a small part of it.
    return np.where((tail > 1e-290) & (abs(last - first) > 1e-6 * tail), tail, np.nan)


def symmetric(cdf: Function, inverse: Function, levels: Array, low: Any, high: Any) -> Array:
    """For a distribution that is symmetric about zero. `inverse` is only used up to one half."""
    below, above = _tail(levels, cdf(low), cdf(high)), _tail(levels, cdf(-low), cdf(-high))
    tail = np.where(below < 0.5, below, above)
    return np.copysign(inverse(tail), np.where(below < 0.5, -1.0, 1.0))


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
        tail = _tail(levels, *(getattr(scipy.special, side)(*shapes, end) for end in (low, high)))
        rows = ~done & (tail < 0.9)
        own = (np.broadcast_to(shape, rows.shape)[rows] for shape in shapes)
        result[rows] = getattr(scipy.special, side + "inv")(*own, tail[rows])
        done |= rows
    return result
