"""Counting the toys that are at least as extreme as the data."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, ndtri, ndtri_exp

from ..fitting.matrices import Mask
from ..fitting.objective import Array

#: Equal data give statistics that differ by no more than this, relatively, through their fits.
TIE = 2e-7


def least_tie(observed: Any, tie: float = TIE) -> Any:
    """The lowest statistic that counts as equal to the observed one."""
    size = np.where(np.isfinite(observed), np.abs(observed), 0.0)
    return observed - tie * (1 + size)


def as_extreme(statistics: Array, observed: Any, tie: float = TIE) -> Mask:
    """The toys at or above the observed statistic, and those that failed (NaN)."""
    return ~(statistics < least_tie(observed, tie))


def in_order(statistics: Array) -> Array:
    """Sorted, with the toys that failed (NaN) at infinity."""
    return np.sort(np.where(np.isnan(statistics), np.inf, statistics))


def critical_value(statistics: Array, size: float) -> float:
    """The value above which the data have a p-value of at most `size` among these toys."""
    allowed = math.floor(size * (len(statistics) + 1) + 1e-9)
    if not allowed:
        raise ValueError(f"A test of size {size:g} needs at least {math.ceil(1 / size)} toys.")
    return float(in_order(statistics)[-allowed])


class Tail(NamedTuple):
    """`extreme` toys out of `total`."""

    extreme: int
    total: int

    @classmethod
    def of(cls, statistics: Array, observed: float, tie: float = TIE) -> Tail:
        return cls(int(as_extreme(statistics, observed, tie).sum()), len(statistics))

    @property
    def p_value(self) -> float:
        """(k + 1) / (n + 1): the data count as one of the toys, so it is never zero."""
        return (self.extreme + 1) / (self.total + 1)

    @property
    def error(self) -> float:
        """The binomial error, which is not zero even if all toys or none are extreme."""
        p = (self.extreme + 1) / (self.total + 2)
        return math.sqrt(p * (1 - p) / self.total)

    def significance(self, sides: int = 1) -> float:
        return float(-ndtri(self.p_value / sides)) + 0.0


def chi2_significance(statistic: float, dof: int) -> float:
    """Φ⁻¹(1 − p) for a χ² tail, also where p underflows."""
    p_value, half, shape = chdtrc(dof, statistic), statistic / 2, dof / 2
    if p_value > 1e-300 or not half < math.inf:
        return float(-ndtri(p_value))
    log_tail = shape * math.log(half) - half - gammaln(shape) - math.log(half - shape + 1)
    return float(-ndtri_exp(log_tail))
