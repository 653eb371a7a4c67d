"""`Landau`: the energy that a charged particle loses in a thin layer."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from ...expression import ZERO, is_infinite
from ...expression import Expression as E
from ...expression.operations import detach, exp, floor, join, log, take
from ..columns import Array
from ..pdf import PDF
from .areas import ROOT_TWO_PI, standardised

# What varies slowly is read from tables of polynomials in 1 / ln(z + _SHIFT), from z = _FIRST.
_SHIFT, _FIRST = 16, -10
_PANELS, _TERMS = 256, 6
_WIDTH = 1 / math.log(_SHIFT + _FIRST) / _PANELS
#: The left side has its own integral representation. This is where it ends, in panels: z = 2.1.
_LEFT_FROM = 158


def _log_kernel(angle: Array) -> Array:
    """ln A; the distribution function is the mean of exp(−A(angle) e^(−z)) over (0, π)."""
    return np.log(angle / np.sin(angle)) - angle / np.tan(angle)


def _slow_parts(z: Array, left: Any) -> Array:
    """The logarithms of φ(z) and of the nearer tail, plus exp(−z − 1); by the trapezoidal rule."""
    result, low, high = np.empty((2, len(z))), z[left], z[~left, None]
    kernel = np.minimum(_log_kernel((np.arange(400) + 0.5) * (math.pi / 400)), 100)
    terms = np.exp(-np.outer(np.exp(-low - 1), np.expm1(kernel + 1)))
    result[:, left] = np.log(terms @ np.exp(kernel) / 400) - low, np.log(terms.mean(axis=1))
    # φ = ∫ exp(−t ln t − z t) sin(π t) dt / π, in ln t; the tail has one t less.
    t = np.exp(np.arange(-34, 4, step := 0.1)) / high
    terms = np.exp(-t * (np.log(t) + high)) * np.sin(math.pi * t) * (step / math.pi)
    result[:, ~left] = np.log([(terms * t).sum(axis=1), terms.sum(axis=1)]) + np.exp(-high.T - 1)
    return result


@cache
def _tables() -> list[Array]:
    """For φ and for the tail, coefficients (term, panel) in the distance from a panel's middle."""
    nodes = np.polynomial.chebyshev.chebpts1(_TERMS) / 2
    position = (nodes[:, None] + np.arange(_PANELS) + 0.5).ravel()
    logarithm = np.minimum(1 / (position * _WIDTH), 100)
    values = _slow_parts(np.exp(logarithm) - _SHIFT, position > _LEFT_FROM)
    values += np.outer([2, 1], logarithm)
    return [
        np.linalg.solve(np.vander(nodes, increasing=True), v.reshape(_TERMS, -1)) for v in values
    ]


def _position(z: E) -> E:
    return (1 / _WIDTH) / log(z + _SHIFT)


def _logarithm(z: E, *, of_tail: bool = False) -> E:
    """ln φ(z), or ln of the probability beyond z on the nearer side."""
    panel = detach(floor(_position(z)))
    # Horner's rule has no square, at whose every zero a quadrature would look for a peak.
    slow, u = ZERO, _position(z) - panel - 0.5
    for row in _tables()[of_tail][::-1]:
        slow = slow * u + take(row, panel)
    # The fall is cut off where it is certain to give zero, so that its derivatives stay finite.
    limited = join(z > -200, z, -200)
    fall, slope = exp(-1 - limited), 0.5 if of_tail else -0.5
    far_left = (1 / 24 - of_tail / 2) / fall + slope * (limited + 1) - math.log(ROOT_TWO_PI)
    return join(z > _FIRST, slow - (2 - of_tail) * log(z + _SHIFT), far_left) - fall


def _beyond(z: E) -> tuple[E, E]:
    """Whether z is on the left side, and the probability beyond it on its side."""
    if is_infinite(z):
        return z < 0, ZERO
    return (z <= _FIRST) | (_position(z) >= _LEFT_FROM), exp(_logarithm(z, of_tail=True))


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
        return exp(_logarithm(standardised(x, mean, sigma)))

    def area(self, lower: E, upper: E, mean: E, sigma: E) -> E:
        (from_left, first), (to_left, last) = (
            _beyond(standardised(end, mean, sigma)) for end in (lower, upper)
        )
        across = join(from_left, 1 - first - last, first - last)
        return sigma * join(to_left, last - first, across)

    def draw(self, rng: np.random.Generator, size: int, mean: Any, sigma: Any) -> Any:
        angle = math.pi * (1 - rng.random(size))
        return mean + sigma * (_log_kernel(angle) + rng.gumbel(size=size))
