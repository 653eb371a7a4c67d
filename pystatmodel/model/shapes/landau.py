"""`Landau`: the energy that a charged particle loses in a thin layer."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import is_infinite
from ...expression.operations import detach, exp, floor, join, log, polynomial, take
from ..columns import Array
from ..pdf import PDF
from .areas import standardised

# ln φ(z) + exp(−z − 1) + 2 ln(z + _SHIFT) is a table of polynomials in 1 / ln(z + _SHIFT).
_SHIFT, _FIRST = 16, -10
_PANELS, _TERMS = 256, 6
_WIDTH = 1 / math.log(_SHIFT + _FIRST) / _PANELS


def _log_kernel(angle: Array) -> Array:
    """ln A; the distribution function is the mean of exp(−A(angle) e^(−z)) over (0, π)."""
    return np.log(angle / np.sin(angle)) - angle / np.tan(angle)


def _slow_part(z: Array) -> Array:
    """ln φ(z) + exp(−z − 1), by the trapezoidal rule on one of two integrals."""
    low, result = z < 2, np.empty(len(z))
    kernel = np.minimum(_log_kernel((np.arange(400) + 0.5) * (math.pi / 400)), 100)
    excess = np.outer(np.exp(-z[low] - 1), np.expm1(kernel + 1))
    result[low] = np.log(np.exp(kernel - excess).mean(axis=1)) - z[low]
    # φ = ∫ exp(−t ln t − z t) sin(π t) dt / π, in ln t.
    step, high = 0.1, z[~low, None]
    t = np.exp(np.arange(-20, 4, step)) / high
    terms = np.exp(-t * (np.log(t) + high)) * t * np.sin(math.pi * t)
    result[~low] = np.log(terms.sum(axis=1) * (step / math.pi)) + np.exp(-z[~low] - 1)
    return result


@cache
def _table() -> Array:
    """Coefficients (term, panel), in the distance from each panel's middle."""
    nodes = np.polynomial.chebyshev.chebpts1(_TERMS) / 2
    position = (nodes[:, None] + np.arange(_PANELS) + 0.5) * _WIDTH
    logarithm = np.minimum(1 / position, 100).ravel()
    values = _slow_part(np.exp(logarithm) - _SHIFT) + 2 * logarithm
    return np.linalg.solve(np.vander(nodes, increasing=True), values.reshape(position.shape))


def _log_landau(z: E) -> E:
    logarithm = log(z + _SHIFT)
    position = (1 / _WIDTH) / logarithm
    panel = detach(floor(position))
    slow = polynomial(position - panel - 0.5, [take(row, panel) for row in _table()])
    # The fall is cut off where it is certain to give zero, so that its derivatives stay finite.
    limited = join(z > -200, z, -200)
    fall = exp(-1 - limited)
    left = 1 / (24 * fall) - 0.5 * (limited + 1 + math.log(2 * math.pi))
    return join(z > _FIRST, slow - 2 * logarithm, left) - fall


class Landau(PDF):
    """f ∝ φ((x − mean) / sigma), where φ(z) = ∫₀^∞ exp(−t ln t − z t) sin(π t) dt / π.

    As in ROOT, `mean` is only a location: the peak is at mean − 0.2228 sigma.

    >>> import pystatmodel as psm
    >>> round(psm.Landau(psm.Observable("x"), 0, 1).pdf(0), 6)
    0.178854
    """

    positive = ("sigma",)
    never_negative = True

    def formula(self, x: E, mean: E, sigma: E) -> E:
        return exp(_log_landau(standardised(x, mean, sigma)))

    def area(self, lower: E, upper: E, mean: E, sigma: E) -> E | None:
        return sigma if is_infinite(lower) and is_infinite(upper) else None

    def draw(self, rng: np.random.Generator, size: int, mean: Any, sigma: Any) -> Any:
        angle = math.pi * (1 - rng.random(size))
        return mean + sigma * (_log_kernel(angle) + rng.gumbel(size=size))
