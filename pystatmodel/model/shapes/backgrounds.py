"""Smooth backgrounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import lift
from ...expression.operations import add_up, exp, join
from ...expression.special import exprel
from ..pdf import PDF
from ..regions import is_infinite


def finite_range(pdf: PDF) -> tuple[float, float]:
    """The range of a shape that needs it to be finite."""
    x = pdf.variables[0]
    if not math.isfinite(x.upper - x.lower):
        raise ValueError(f"{pdf.name} needs a finite range; give '{x.name}' both its ends.")
    return x.lower, x.upper


def listed(coefficients: Any) -> Sequence[E]:
    return coefficients if isinstance(coefficients, tuple) else (coefficients,)


class Uniform(PDF):
    """f = 1 / (upper − lower), or equal shares for the states of a `Category`.

    >>> import pystatmodel as psm
    >>> psm.Uniform(psm.Observable("x", 0, 4)).pdf(1)
    0.25
    """

    never_negative = True

    def formula(self, x: E) -> E:
        finite_range(self)
        return lift(1)

    def area(self, lower: E, upper: E) -> E:
        return upper - lower

    def draw(self, rng: np.random.Generator, size: int) -> Any:
        return rng.uniform(*finite_range(self), size)


class Exponential(PDF):
    """f ∝ exp(slope · x); it falls if the slope is negative.

    >>> import pystatmodel as psm
    >>> psm.Exponential(psm.Observable("t", 0), -2).pdf(0)
    2.0
    """

    never_negative = True

    def _origin(self) -> float:
        x = self.variables[0]
        if math.isinf(x.lower) and math.isinf(x.upper):
            raise ValueError(f"Exponential needs a range with an end; give '{x.name}' one.")
        return x.lower if math.isfinite(x.lower) else x.upper

    def formula(self, x: E, slope: E) -> E:
        return exp(slope * (x - self._origin()))

    def conditions(self, slope: E) -> dict[str, E]:
        x = self.variables[0]
        falls = slope < 0 if math.isinf(x.upper) else slope > 0 if math.isinf(x.lower) else lift(1)
        return {f"'slope' must make it fall towards the open end of '{x.name}'": falls}

    def area(self, lower: E, upper: E, slope: E) -> E:
        if is_infinite(lower) or is_infinite(upper):
            end, sign = (upper, 1) if is_infinite(lower) else (lower, -1)
            return self.formula(end, slope) * sign / slope
        rises, width = slope > 0, upper - lower
        top = self.formula(join(rises, upper, lower), slope)
        return top * width * exprel(join(rises, -slope, slope) * width)

    def draw(self, rng: np.random.Generator, size: int, slope: Any) -> Any:
        x, uniform = self.variables[0], rng.random(size)
        rate = np.maximum(abs(slope), 1e-100)
        distance = np.log1p(uniform * np.expm1(-rate * (x.upper - x.lower))) / -rate
        return np.where(slope > 0, x.upper - distance, x.lower + distance)


class Chebyshev(PDF):
    """f ∝ 1 + Σ c_k T_k(u), from k = 1, where u maps the range to [−1, 1].

    >>> import pystatmodel as psm
    >>> psm.Chebyshev(psm.Observable("x", 0, 2), [0.5]).pdf(2)
    0.75
    """

    def _polynomials(self, x: E, count: int) -> list[E]:
        low, high = finite_range(self)
        u = (x - (low + high) / 2) * (2 / (high - low))
        terms = [lift(1), u]
        while len(terms) < count:
            terms.append((2 * u) * terms[-1] - terms[-2])
        return terms

    def formula(self, x: E, coefficients: Sequence[E]) -> E:
        terms = self._polynomials(x, len(listed(coefficients)) + 1)
        return 1 + add_up(c * t for c, t in zip(listed(coefficients), terms[1:], strict=False))

    def area(self, lower: E, upper: E, coefficients: Sequence[E]) -> E:
        at_ends = (self._polynomials(end, len(listed(coefficients)) + 2) for end in (lower, upper))
        rise = [b - a for a, b in zip(*at_ends, strict=True)]
        areas = [
            rise[k + 1] / (2 * k + 2) - (rise[k - 1] / (2 * k - 2) if k > 1 else 0)
            for k in range(1, len(rise) - 1)
        ]
        low, high = finite_range(self)
        terms = (c * a for c, a in zip(listed(coefficients), areas, strict=True))
        return (upper - lower) + (high - low) / 2 * add_up(terms)
