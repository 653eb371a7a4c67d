"""Distributions of whole numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import lift
from ...expression.operations import exp, join
from ...expression.special import gammainc, gammaincc, gammaln, xlogy
from ..pdf import PDF
from ..regions import is_infinite


class Poisson(PDF):
    """P(n) = rateⁿ exp(−rate) / n!.

    >>> import pystatmodel as psm
    >>> round(psm.Poisson(psm.Observable("n"), 3).pdf(0), 6)
    0.049787
    """

    non_negative = ("rate",)
    discrete = never_negative = True

    def formula(self, n: E, rate: E) -> E:
        possible = (rate > 0) | (n <= 0)
        return join(possible, exp(xlogy(n, rate) - rate - gammaln(n + 1)), 0)

    def support(self, rate: E) -> tuple[float, float]:
        return 0, math.inf

    def area(self, lower: E, upper: E, rate: E) -> E:
        from_lower = join(lower > 0, gammainc(lower, rate), 1)
        if is_infinite(upper):
            return from_lower
        # Of the two equal forms, the one in which both terms are small.
        below = gammaincc(upper + 1, rate) - join(lower > 0, gammaincc(lower, rate), 0)
        return join((lower > 0) & (lower > rate), from_lower - gammainc(upper + 1, rate), below)

    def draw(self, rng: np.random.Generator, size: int, rate: Any) -> Any:
        return rng.poisson(rate, size)

    def representatives(self, rate: E) -> list[E]:
        return [lift(rate)]
