"""What terms of Poisson counts share."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..fitting.objective import Array

_MOST_EVENTS = 5_000_000


def count_outcomes(means: Sequence[float], observed: float) -> Array:
    """The observed count, rounded, and all that are not negligible for these Poisson means."""
    low, high = min(means), max(means)
    first, last = max(0, math.floor(low - 8 * low**0.5)), math.ceil(high + 8 * high**0.5 + 25)
    if last - first > _MOST_EVENTS:
        raise ValueError(f"A mean of {high:g} has too many likely counts; use asymptotic methods.")
    return np.union1d(np.arange(first, last + 1), np.round(observed))


def count_uniforms(counts: Array, expected: Array, rng: np.random.Generator) -> Array:
    """Cumulative probabilities of the events in these bins, each put at random within its own."""
    if counts.sum() > _MOST_EVENTS:
        raise ValueError(f"For a histogram of {counts.sum():.3g} events, use test='saturated'.")
    edges = np.r_[0, np.cumsum(expected)] / (expected.sum() or 1.0)
    bins = np.repeat(np.arange(len(counts)), np.round(counts).astype(np.int64))
    return (edges[bins] + rng.random(len(bins)) * np.diff(edges)[bins])[None]
