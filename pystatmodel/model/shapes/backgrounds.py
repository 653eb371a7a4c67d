"""Smooth backgrounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import is_infinite, lift
from ...expression.operations import add_up, exp, expm1, join, log, polynomial
from ...expression.special import exprel
from ..arguments import listed
from ..columns import Array
from ..pdf import PDF
from ..variables import Parameter
from .areas import gamma_area, power


def finite_range(pdf: PDF) -> tuple[float, float]:
    """The range of a shape that needs it to be finite."""
    x = pdf.variables[0]
    if not math.isfinite(x.upper - x.lower):
        raise ValueError(f"{pdf.name} needs a finite range; give '{x.name}' both its ends.")
    return x.lower, x.upper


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

    def quantile(self, levels: Array, lower: float, upper: float) -> Array:
        return lower + (upper - lower) * levels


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
        x = self.variables[0]
        return _from_top(rng.random(size), x.lower, x.upper, slope)

    def quantile(self, levels: Array, lower: float, upper: float, slope: Any) -> Array:
        # Counted from the top, a rising exponential would lose the digits of its lower tail.
        found = _from_top(np.where(slope > 0, 1 - levels, levels), lower, upper, slope)
        return np.where((slope > 0) & (levels < 1e-6), np.nan, found)


def _from_top(shares: Array, lower: float, upper: float, slope: Any) -> Array:
    """The points with these shares of exp(slope · x) between them and its higher end."""
    rate = np.maximum(abs(slope), 1e-100)
    top, step = np.where(slope > 0, upper, lower), np.where(slope > 0, rate, -rate)
    return top + np.log1p(shares * np.expm1(-rate * (upper - lower))) / step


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


def _polynomial_area(function: Callable[[E], E], degree: int, lower: E, upper: E) -> E:
    """By a Gauss rule, which is exact and, unlike a difference of primitives, does not cancel."""
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    middle, half = (lower + upper) / 2, (upper - lower) / 2
    pairs = zip(points.tolist(), weights.tolist(), strict=True)
    return half * add_up(weight * function(middle + half * point) for point, weight in pairs)


class Polynomial(PDF):
    """f ∝ 1 + Σ c_k x^k, from k = 1.

    >>> import pystatmodel as psm
    >>> round(psm.Polynomial(psm.Observable("x", 0, 2), [1]).pdf(2), 6)
    0.75
    """

    def formula(self, x: E, coefficients: Sequence[E]) -> E:
        finite_range(self)
        return polynomial(x, [1, *listed(coefficients)])

    def area(self, lower: E, upper: E, coefficients: Sequence[E]) -> E:
        degree = len(listed(coefficients))
        return _polynomial_area(lambda x: self.formula(x, coefficients), degree, lower, upper)


class Bernstein(PDF):
    """f ∝ Σ c_k C(n, k) u^k (1 − u)^(n − k), from k = 0 to n, where u maps the range to [0, 1].

    It is positive if the coefficients are. Their common scale cancels, so fix one of them.

    >>> import pystatmodel as psm
    >>> round(psm.Bernstein(psm.Observable("x", 0, 1), [1, 3]).pdf(1), 6)
    1.5
    """

    def formula(self, x: E, coefficients: Sequence[E]) -> E:
        (low, high), n = finite_range(self), len(listed(coefficients)) - 1
        if n < 0:
            raise ValueError("Bernstein needs at least one coefficient.")
        u, rest = (x - low) * (1 / (high - low)), (high - x) * (1 / (high - low))
        terms = enumerate(listed(coefficients))
        return add_up(c * math.comb(n, k) * (u**k * rest ** (n - k)) for k, c in terms)

    def area(self, lower: E, upper: E, coefficients: Sequence[E]) -> E:
        degree = len(listed(coefficients)) - 1
        if (lower, upper) == tuple(map(lift, finite_range(self))):
            return add_up(listed(coefficients)) * ((upper - lower) / (degree + 1))
        return _polynomial_area(lambda x: self.formula(x, coefficients), degree, lower, upper)


class PowerLaw(PDF):
    """f ∝ x^exponent, for x ≥ 0.

    >>> import pystatmodel as psm
    >>> psm.PowerLaw(psm.Observable("x", 1), -3).pdf(1)
    2.0
    """

    never_negative = True

    def formula(self, x: E, exponent: E) -> E:
        return power(x, exponent)

    def support(self, exponent: E) -> tuple[float, float]:
        return 0, math.inf

    def conditions(self, exponent: E) -> dict[str, E]:
        x, found = self.variables[0], {}
        if isinstance(x, Parameter) or self._first is not x:  # a prior may be improper
            return {}
        if x.lower <= 0:
            found[f"'exponent' must be above −1, as '{x.name}' reaches 0"] = exponent > -1
        if math.isinf(x.upper):
            found[f"'exponent' must be below −1, as '{x.name}' has no upper end"] = exponent < -1
        return found

    def area(self, lower: E, upper: E, exponent: E) -> E:
        k = exponent + 1
        if is_infinite(upper):
            return join((k < 0) & (lower > 0), power(lower, k) / -k, math.inf)
        rises, length = k > 0, log(upper / lower)
        share = join(lower > 0, length * exprel(join(rises, -k, k) * length), 1 / k)
        area = power(join(rises, upper, lower), k) * share
        return join(rises | (lower > 0), area, math.inf)

    def draw(self, rng: np.random.Generator, size: int, exponent: Any) -> Any:
        ends = self.variables[0].lower, self.variables[0].upper
        low, high = (math.log(end) if end > 0 else -math.inf for end in ends)
        return np.exp(_from_top(rng.random(size), low, high, exponent + 1))


class Argus(PDF):
    """f ∝ x u^p exp(c u), with u = 1 − (x / m0)², from 0 up to the endpoint `m0`.

    >>> import pystatmodel as psm
    >>> round(psm.Argus(psm.Observable("mass", 5.2, 5.29), 5.29, -20).pdf(5.26), 4)
    11.3882
    """

    positive = ("m0",)
    never_negative = True

    def formula(self, x: E, m0: E, c: E, p: E = 0.5) -> E:  # type: ignore[assignment]
        u = _below_endpoint(x, m0)
        return x * power(u, p) * exp(c * u)

    def support(self, m0: E, c: E, p: E) -> tuple[float, E]:
        return 0, m0

    def conditions(self, m0: E, c: E, p: E) -> dict[str, E]:
        return {"'p' must be above −1": p > -1}

    def area(self, lower: E, upper: E, m0: E, c: E, p: E) -> E:
        near, far = _below_endpoint(upper, m0), _below_endpoint(lower, m0)
        return m0 * m0 / 2 * gamma_area(near, far, p + 1, -c)


def _below_endpoint(x: E, m0: E) -> E:
    return (m0 - x) * (m0 + x) / m0**2


class DstD0(PDF):
    """f ∝ (1 − exp(−(x − dm0) / c)) (x / dm0)^a + b (x / dm0 − 1), above the threshold `dm0`.

    The background in the mass difference of D* and D⁰.

    >>> import pystatmodel as psm
    >>> round(psm.DstD0(psm.Observable("dm", 139, 165), 139.57, 6, -2, 0.8).pdf(146), 6)
    0.035668
    """

    positive = ("dm0", "c")

    def formula(self, x: E, dm0: E, c: E, a: E, b: E) -> E:
        return -expm1((dm0 - x) / c) * exp(a * (log(x) - log(dm0))) + b * ((x - dm0) / dm0)

    def support(self, dm0: E, c: E, a: E, b: E) -> tuple[E, float]:
        return dm0, math.inf
