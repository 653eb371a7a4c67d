"""How far a term's data lie from what its model expects."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike


@cache
def _biases() -> tuple[np.ndarray, np.ndarray]:
    """Some Poisson means, and the expected deviance of each, less one."""
    small, large, counts = np.geomspace(1e-4, 20, 60), np.geomspace(25, 1e6, 40), np.c_[0:80]
    chances = np.exp(counts * np.log(small) - small - scipy.special.gammaln(counts + 1))
    deviances = 2 * (chances * scipy.special.kl_div(counts, small)).sum(axis=0)
    return np.r_[small, large], np.r_[deviances - 1, 1 / (6 * large)]


class Discrepancy(NamedTuple):
    """Two measures of misfit, each about χ² with `measurements` degrees of freedom."""

    #: −2 ln of the likelihood over that of a model which passes through every measurement.
    saturated: float
    #: Σ (observed − expected)² / variance.
    pearson: float
    #: How many independent numbers were measured, auxiliary ones included.
    measurements: int
    #: How many of them are one pass or fail, whose deviance follows from the fitted values alone.
    single_trials: int = 0
    #: By how much the mean of `saturated` exceeds `measurements`, because counts are small.
    bias: float = 0.0
    #: By how much the variance of `pearson` exceeds that of χ², for the same reason.
    excess_variance: float = 0.0

    @classmethod
    def of_counts(cls, observed: ArrayLike, expected: ArrayLike) -> Discrepancy:
        """For Poisson counts. A bin that expects nothing and holds nothing measures nothing.

        >>> Discrepancy.of_counts([0, 4, 0], [2.0, 4.0, 0.0])[:3]
        (4.0, 2.0, 2)
        """
        counts, means = np.broadcast_arrays(observed, expected)
        used = (counts > 0) | (means > 0)
        counts, means = counts[used], means[used]
        with np.errstate(divide="ignore", over="ignore"):
            pearson, excess = np.sum((counts - means) ** 2 / means), np.sum(1 / means)
        # A bin's deviance can round to just below zero.
        saturated = 2 * scipy.special.kl_div(counts, means).clip(0).sum()
        bias = np.interp(means, *_biases()).sum()
        return cls(float(saturated), float(pearson), len(counts), 0, float(bias), float(excess))

    @classmethod
    def of_pulls(cls, pulls: ArrayLike) -> Discrepancy:
        """For independent Gaussian measurements, given (observed − expected) / sigma."""
        squares = float(np.sum(np.square(pulls)))
        return cls(squares, squares, np.size(pulls))

    @classmethod
    def total(cls, *parts: Discrepancy) -> Discrepancy:
        """For independent parts together."""
        return cls(*map(sum, zip(*parts, strict=True)))
