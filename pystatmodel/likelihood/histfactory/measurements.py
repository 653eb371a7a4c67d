"""Poisson counts and auxiliary measurements: −ln of their probability, and its derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy

from ...fitting.objective import Array
from .description import Auxiliary


def saturated(counts: Array) -> Array:
    """−ln Poisson(n | n), summed over the last axis. `kl_div` is the rest, without cancellation."""
    return (counts - scipy.special.xlogy(counts, counts) + scipy.special.gammaln(counts + 1)).sum(
        axis=-1
    )


def poisson_derivatives(counts: Array, means: Array, fisher: bool) -> tuple[Array, Array]:
    """The slope of −ln Poisson(counts | means) in the means, and its curvature or information."""
    inverse = (means > 0) / np.maximum(means, 1e-100)
    ratio = counts * inverse
    return 1 - ratio, inverse if fisher else ratio * inverse


class Measurements:
    """The auxiliary measurements of a term, each of one input. Observed values are kept apart."""

    def __init__(self, auxiliaries: Sequence[Auxiliary], slots: Sequence[int]) -> None:
        self.auxiliaries, self.slots = tuple(auxiliaries), np.array(slots, dtype=np.int64)
        self.scales = np.array([a.scale for a in auxiliaries], dtype=np.float64)
        self.counted = np.flatnonzero([a.kind == "poisson" for a in auxiliaries])
        gaussian = np.array([a.kind == "gaussian" for a in auxiliaries], dtype=bool)
        self.precisions = gaussian / self.scales**2
        self._constant = np.log(self.scales[gaussian] * math.sqrt(2 * math.pi)).sum()
        self._factors = np.where(gaussian, 1.0, self.scales)

    def subset(self, kept: Sequence[int]) -> Self:
        return type(self)([self.auxiliaries[k] for k in kept], [self.slots[k] for k in kept])

    def constant(self, observed: Array) -> Array:
        return self._constant + saturated(observed[:, self.counted])

    def means(self, inputs: Array) -> Array:
        return inputs.take(self.slots, axis=1) * self._factors

    def evaluate(self, inputs: Array, observed: Array, fisher: bool) -> tuple[Array, Array, Array]:
        """The value less `constant`, and the two derivatives of each measurement in its input."""
        means = self.means(inputs)
        offsets = means - observed
        slopes, curvatures = offsets * self.precisions, self.precisions
        value = 0.5 * np.vecdot(slopes, offsets)
        if len(self.counted):
            counts, rates = observed[:, self.counted], means[:, self.counted]
            value += scipy.special.kl_div(counts, rates).sum(axis=1)
            slope, curvature = poisson_derivatives(counts, rates, fisher)
            factors = self.scales[self.counted]
            curvatures = np.tile(curvatures, (len(inputs), 1))
            slopes[:, self.counted] = slope * factors
            curvatures[:, self.counted] = curvature * factors**2
        return value, slopes, curvatures

    def draw(self, means: Array, count: int, rng: np.random.Generator) -> Array:
        observed = means + self.scales * rng.standard_normal((count, len(means)))
        observed[:, self.counted] = rng.poisson(means[self.counted], (count, len(self.counted)))
        return observed

    def estimates(self, observed: Array) -> tuple[Array, Array]:
        """What one dataset alone says of each input, and the error of that."""
        errors = self.scales.copy()
        errors[self.counted] = np.maximum(observed[self.counted], 1) ** 0.5 / errors[self.counted]
        return observed / self._factors, errors
