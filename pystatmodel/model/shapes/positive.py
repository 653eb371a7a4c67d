"""Distributions of quantities that are never negative, and of fractions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...expression import ZERO, is_infinite, lift
from ...expression import Expression as E
from ...expression.operations import exp, expm1, join, log
from ...expression.special import betaln, gammaln, normal_probability
from ..columns import Array
from ..pdf import PDF
from . import inverses
from .areas import FAR, ROOT_TWO_PI, beta_probability, gamma_area, is_known, power


def _gamma_density(x: E, shape: E, scale: E) -> E:
    norm = shape * log(scale) + gammaln(shape)
    return power(x, shape - 1, shape * scale) * exp(-x / scale - norm)


def _gamma_probability(lower: E, upper: E, shape: E, scale: E) -> E:
    if lower is ZERO and is_infinite(upper):
        return lift(1)
    return gamma_area(lower, upper, shape, 1 / scale) * exp(-shape * log(scale) - gammaln(shape))


class Gamma(PDF):
    """f ∝ x^(shape − 1) exp(−x / scale), for x ≥ 0.

    >>> import pystatmodel as psm
    >>> round(psm.Gamma(psm.Observable("x"), 2, 1).pdf(1), 6)
    0.367879
    """

    positive = ("shape", "scale")
    never_negative = True

    def formula(self, x: E, shape: E, scale: E) -> E:
        return _gamma_density(x, shape, scale)

    def support(self, shape: E, scale: E) -> tuple[float, float]:
        return 0, math.inf

    def area(self, lower: E, upper: E, shape: E, scale: E) -> E:
        return _gamma_probability(lower, upper, shape, scale)

    def draw(self, rng: np.random.Generator, size: int, shape: Any, scale: Any) -> Any:
        return np.maximum(rng.gamma(shape, scale, size), np.finfo(float).tiny)

    def moments(self, shape: E, scale: E) -> tuple[E, E]:
        return shape * scale, shape * scale**2

    def representatives(self, shape: E, scale: E) -> list[E] | None:
        return [shape * scale] if is_known(shape) else None

    def quantile(self, levels: Array, lower: float, upper: float, shape: Any, scale: Any) -> Array:
        return scale * inverses.special(
            "gammainc", (shape,), levels, max(lower, 0) / scale, upper / scale
        )


class ChiSquared(PDF):
    """f ∝ x^(dof / 2 − 1) exp(−x / 2), for x ≥ 0; `dof` need not be a whole number.

    >>> import pystatmodel as psm
    >>> psm.ChiSquared(psm.Observable("x"), 2).pdf(0)
    0.5
    """

    positive = ("dof",)
    never_negative = True

    def formula(self, x: E, dof: E) -> E:
        return _gamma_density(x, dof / 2, lift(2))

    def support(self, dof: E) -> tuple[float, float]:
        return 0, math.inf

    def area(self, lower: E, upper: E, dof: E) -> E:
        return _gamma_probability(lower, upper, dof / 2, lift(2))

    def draw(self, rng: np.random.Generator, size: int, dof: Any) -> Any:
        return np.maximum(rng.chisquare(dof, size), np.finfo(float).tiny)

    def moments(self, dof: E) -> tuple[E, E]:
        return dof, 2 * dof

    def quantile(self, levels: Array, lower: float, upper: float, dof: Any) -> Array:
        return 2 * inverses.special("gammainc", (dof / 2,), levels, max(lower, 0) / 2, upper / 2)


def beta_density(x: E, a: E, b: E) -> E:
    return power(x, a - 1, a / (a + b)) * power(1 - x, b - 1) * exp(-betaln(a, b))


def off_the_poles(fractions: Any) -> Any:
    """Draws that were rounded to 0 or 1, where the density may be infinite, moved just inside."""
    return np.clip(fractions, np.finfo(float).tiny, np.nextafter(1, 0))


class Beta(PDF):
    """f ∝ x^(a − 1) (1 − x)^(b − 1), for 0 ≤ x ≤ 1.

    >>> import pystatmodel as psm
    >>> round(psm.Beta(psm.Observable("x"), 2, 2).pdf(0.5), 6)
    1.5
    """

    positive = ("a", "b")
    never_negative = True

    def formula(self, x: E, a: E, b: E) -> E:
        return beta_density(x, a, b)

    def support(self, a: E, b: E) -> tuple[float, float]:
        return 0, 1

    def area(self, lower: E, upper: E, a: E, b: E) -> E:
        return beta_probability(lower, upper, a, b)

    def draw(self, rng: np.random.Generator, size: int, a: Any, b: Any) -> Any:
        return off_the_poles(rng.beta(a, b, size))

    def moments(self, a: E, b: E) -> tuple[E, E]:
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))

    def quantile(self, levels: Array, lower: float, upper: float, a: Any, b: Any) -> Array:
        return inverses.special("betainc", (a, b), levels, max(lower, 0), min(upper, 1))


class LogNormal(PDF):
    """f ∝ exp(−(ln x − mu)² / (2 sigma²)) / x: `mu` and `sigma` are those of ln x.

    >>> import pystatmodel as psm
    >>> round(psm.LogNormal(psm.Observable("x"), 0, 1).pdf(1), 6)
    0.398942
    """

    positive = ("sigma",)
    never_negative = True

    def formula(self, x: E, mu: E, sigma: E) -> E:
        return join(x > 0, exp(-0.5 * ((log(x) - mu) / sigma) ** 2 - log(x)), 0)

    def support(self, mu: E, sigma: E) -> tuple[float, float]:
        return 0, math.inf

    def area(self, lower: E, upper: E, mu: E, sigma: E) -> E:
        low, high = (
            end if is_infinite(end) else join(end > 0, (log(end) - mu) / sigma, -FAR)
            for end in (lower, upper)
        )
        return ROOT_TWO_PI * sigma * normal_probability(low, high)

    def draw(self, rng: np.random.Generator, size: int, mu: Any, sigma: Any) -> Any:
        return rng.lognormal(mu, sigma, size)

    def representatives(self, mu: E, sigma: E) -> list[E]:
        return [exp(mu)] if is_known(sigma) else [exp(mu - sigma), exp(mu + sigma)]

    def quantile(self, levels: Array, lower: float, upper: float, mu: Any, sigma: Any) -> Array:
        ends = ((np.log(max(end, 0)) - mu) / sigma for end in (lower, upper))
        return np.exp(mu + sigma * inverses.normal(levels, *ends))

    def moments(self, mu: E, sigma: E) -> tuple[E, E]:
        return exp(mu + sigma**2 / 2), expm1(sigma**2) * exp(2 * mu + sigma**2)
