"""How far a term's data lie from what its model expects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

_SPARSE = 0.3


class Discrepancy(NamedTuple):
    """Two measures of misfit, each about χ² with `measurements` degrees of freedom."""

    #: −2 ln of the likelihood over that of a model which passes through every measurement.
    saturated: float
    #: Σ (observed − expected)² / variance.
    pearson: float
    #: How many independent numbers were measured, auxiliary ones included.
    measurements: int
    #: How many of them are counts that expect too little to add a degree of freedom's worth.
    sparse: int = 0
    #: How many of them are one pass or fail, whose deviance follows from the fitted values alone.
    single_trials: int = 0

    @classmethod
    def of_counts(cls, observed: ArrayLike, expected: ArrayLike) -> Discrepancy:
        """For Poisson counts. A bin that expects nothing and holds nothing measures nothing.

        >>> Discrepancy.of_counts([0, 4, 0], [2.0, 4.0, 0.0])
        Discrepancy(saturated=4.0, pearson=2.0, measurements=2, sparse=0, single_trials=0)
        """
        counts, means = np.broadcast_arrays(observed, expected)
        used = (counts > 0) | (means > 0)
        counts, means = counts[used], means[used]
        with np.errstate(divide="ignore"):
            pearson = np.sum((counts - means) ** 2 / means)
        saturated = 2 * scipy.special.kl_div(counts, means).sum()
        return cls(float(saturated), float(pearson), len(counts), int(np.sum(means < _SPARSE)))

    @classmethod
    def of_pulls(cls, pulls: ArrayLike) -> Discrepancy:
        """For independent Gaussian measurements, given (observed − expected) / sigma."""
        squares = float(np.sum(np.square(pulls)))
        return cls(squares, squares, np.size(pulls))

    @classmethod
    def total(cls, *parts: Discrepancy) -> Discrepancy:
        """For independent parts together."""
        return cls(*map(sum, zip(*parts, strict=True)))
