"""Distributions of whole numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import is_infinite, lift
from ...expression.operations import equal, exp, floor, join
from ...expression.special import betainc, gammainc, gammaincc, gammaln, xlogy
from ..pdf import PDF
from ..regions import Box
from ..variables import span
from .areas import is_known, power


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

    def moments(self, rate: E) -> tuple[E, E]:
        return rate, rate


def binomial_density(k: E, trials: E, probability: E) -> E:
    ways = exp(gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1))
    return ways * power(probability, k) * power(1 - probability, trials - k)


def binomial_probability(lower: E, upper: E, trials: E, p: E) -> E:
    """The probability from `lower` to `upper` successes, which are whole and within the trials."""
    cut_below, cut_above = lower > 0, upper < floor(trials)
    from_lower = join(cut_below, betainc(lower, trials - lower + 1, p), 1)
    above = from_lower - join(cut_above, betainc(upper + 1, trials - upper, p), 0)
    to_upper = join(cut_above, betainc(trials - upper, upper + 1, 1 - p), 1)
    below = to_upper - join(cut_below, betainc(trials - lower + 1, lower, 1 - p), 0)
    # Of the two equal forms, the one in which both terms are small.
    return join(cut_below & (lower > trials * p), above, below)


def whole_if_known(trials: E) -> dict[str, E]:
    """A number of trials that is fitted passes through the numbers between the whole ones."""
    return (
        {"'trials' must be a whole number": equal(floor(trials), trials)}
        if is_known(trials)
        else {}
    )


def countable(trials: Any, owner: str) -> Any:
    """The number of trials as integers, for drawing."""
    if np.any(trials % 1):
        raise ValueError(f"To draw from a {owner}, 'trials' must be a whole number, not {trials}.")
    return np.asarray(trials, dtype=np.int64)


class Binomial(PDF):
    """P(k) = C(trials, k) probability^k (1 − probability)^(trials − k).

    >>> import pystatmodel as psm
    >>> round(psm.Binomial(psm.Observable("k"), 4, 0.5).pdf(2), 6)
    0.375
    """

    non_negative = ("trials", "probability")
    discrete = never_negative = True

    def formula(self, k: E, trials: E, probability: E) -> E:
        return binomial_density(k, trials, probability)

    def support(self, trials: E, probability: E) -> tuple[float, E]:
        return 0, trials

    def conditions(self, trials: E, probability: E) -> dict[str, E]:
        return {"'probability' must not be above 1": probability <= 1, **whole_if_known(trials)}

    def shape_integral(self, box: Box) -> E:
        low, high = map(lift, box[self.variables[0]])
        everything = span(low)[1] <= 0 and span(high)[0] >= span(self.arguments["trials"])[1]
        return lift(1) if everything and self.has_shortcuts() else super().shape_integral(box)

    def area(self, lower: E, upper: E, trials: E, probability: E) -> E:
        return binomial_probability(lower, upper, trials, probability)

    def draw(self, rng: np.random.Generator, size: int, trials: Any, probability: Any) -> Any:
        return rng.binomial(countable(trials, self.name), probability, size)

    def representatives(self, trials: E, probability: E) -> list[E] | None:
        return [trials * probability] if is_known(trials) else None

    def moments(self, trials: E, probability: E) -> tuple[E, E]:
        return trials * probability, trials * probability * (1 - probability)
