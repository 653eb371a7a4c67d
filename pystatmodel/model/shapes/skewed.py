"""Asymmetric peaks, with RooFit's arguments in its order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy

from ...expression import ZERO, is_infinite
from ...expression import Expression as E
from ...expression.operations import arcsinh, exp, join, polynomial, sqrt
from ...expression.special import normal_probability
from ..columns import Array
from ..pdf import PDF
from . import inverses
from .areas import FAR, ROOT_TWO_PI, beyond, logrel, standardised

#: A Gaussian's half width at half maximum, in sigmas.
_HALF_WIDTH = math.sqrt(2 * math.log(2))


class BifurcatedGaussian(PDF):
    """A Gaussian with one width below its `mean` and another above; it is continuous.

    >>> import pystatmodel as psm
    >>> round(psm.BifurcatedGaussian(psm.Observable("x"), 0, 0.5, 1.5).pdf(0), 6)
    0.398942
    """

    positive = ("sigma_left", "sigma_right")
    never_negative = True

    def formula(self, x: E, mean: E, sigma_left: E, sigma_right: E) -> E:
        return exp(-0.5 * ((x - mean) * join(x < mean, 1 / sigma_left, 1 / sigma_right)) ** 2)

    def area(self, lower: E, upper: E, mean: E, sigma_left: E, sigma_right: E) -> E:
        def side(near: E, far: E, centre: E, sigma: E) -> E:
            ends = (standardised(end, centre, sigma) for end in (near, far))
            return sigma * beyond(ZERO, next(ends), next(ends), normal_probability)

        left, right = side(-upper, -lower, -mean, sigma_left), side(lower, upper, mean, sigma_right)
        return ROOT_TWO_PI * (left + right)

    def draw(
        self, rng: np.random.Generator, size: int, mean: Any, sigma_left: Any, sigma_right: Any
    ) -> Any:
        left = rng.random(size) * (sigma_left + sigma_right) < sigma_left
        return mean + np.where(left, -sigma_left, sigma_right) * abs(rng.standard_normal(size))


class JohnsonSU(PDF):
    """gamma + delta · arcsinh((x − mu) / `lambda_`) is a standard normal variable.

    >>> import pystatmodel as psm
    >>> round(psm.JohnsonSU(psm.Observable("x"), 0, 1, 0, 1).pdf(0), 6)
    0.398942
    """

    positive = ("lambda_", "delta")
    never_negative = True

    def formula(self, x: E, mu: E, lambda_: E, gamma: E, delta: E) -> E:
        z = standardised(x, mu, lambda_)
        return exp(-0.5 * (gamma + delta * arcsinh(z)) ** 2) / sqrt(1 + z * z)

    def area(self, lower: E, upper: E, mu: E, lambda_: E, gamma: E, delta: E) -> E:
        ends = (
            end if is_infinite(end) else gamma + delta * arcsinh((end - mu) / lambda_)
            for end in (lower, upper)
        )
        return ROOT_TWO_PI * lambda_ / delta * normal_probability(*ends)

    def draw(
        self, rng: np.random.Generator, size: int, mu: Any, lambda_: Any, gamma: Any, delta: Any
    ) -> Any:
        return mu + lambda_ * np.sinh((rng.standard_normal(size) - gamma) / delta)

    def quantile(
        self,
        levels: Array,
        lower: float,
        upper: float,
        mu: Any,
        lambda_: Any,
        gamma: Any,
        delta: Any,
    ) -> Array:
        ends = (gamma + delta * np.arcsinh((end - mu) / lambda_) for end in (lower, upper))
        return mu + lambda_ * np.sinh((inverses.normal(levels, *ends) - gamma) / delta)


def _arcsinh_ratio(x: E) -> E:
    """arcsinh(x) / x, with derivatives that are right at and near zero."""
    series = polynomial(x * x, [1, -1 / 6, 3 / 40, -5 / 112, 35 / 1152])
    return join(abs(x) < 0.03, series, arcsinh(x) / x)


class Novosibirsk(PDF):
    """f ∝ exp(−ln²(1 − tail (x − peak) / width) / (2 s²)), where sinh(s h) = tail · h, h = √ln 4.

    The tail is on the left if `tail` > 0. The full width at half maximum is 2.355 `width`.

    >>> import pystatmodel as psm
    >>> round(psm.Novosibirsk(psm.Observable("x", -6, 4), 0.5, 1, 0.25).pdf(0.5), 6)
    0.392507
    """

    positive = ("width",)
    never_negative = True

    def _normal(self, x: E, peak: E, width: E, tail: E) -> tuple[E, E]:
        """Whether x is in the support, and the variable in which the formula is a Gaussian."""
        z = standardised(x, peak, width)
        return z * tail < 1, z * logrel(-tail * z) / _arcsinh_ratio(_HALF_WIDTH * tail)

    def formula(self, x: E, peak: E, width: E, tail: E) -> E:
        inside, y = self._normal(x, peak, width, tail)
        return join(inside, exp(-0.5 * y * y), 0)

    def area(self, lower: E, upper: E, peak: E, width: E, tail: E) -> E:
        ratio = _arcsinh_ratio(_HALF_WIDTH * tail)

        def moved(end: E) -> E:
            inside, y = self._normal(end, peak, width, tail)
            return join(inside, y + ratio * tail, join(tail > 0, FAR, -FAR))

        share = normal_probability(*(e if is_infinite(e) else moved(e) for e in (lower, upper)))
        return ROOT_TWO_PI * width * ratio * exp(0.5 * (ratio * tail) ** 2) * share

    def draw(self, rng: np.random.Generator, size: int, peak: Any, width: Any, tail: Any) -> Any:
        s = np.arcsinh(_HALF_WIDTH * tail) / _HALF_WIDTH
        y = rng.standard_normal(size) - s
        ratio = np.divide(s, tail, out=np.ones_like(s), where=tail != 0)
        return peak + width * ratio * y * scipy.special.exprel(-s * y)


class Bukin(PDF):
    """A `Novosibirsk` core of asymmetry `xi`, with a tail from half the maximum on each side.

    The logarithm of a tail is a parabola, of curvature `rho_left` or `rho_right`. The full width
    at half maximum is 2.355 `width`.

    >>> import pystatmodel as psm
    >>> round(psm.Bukin(psm.Observable("x", -5, 8), 0.5, 1, 0.2, -0.3, 0.05).pdf(0.8), 6)
    0.342406
    """

    positive = ("width",)
    never_negative = True

    def formula(self, x: E, peak: E, width: E, xi: E, rho_left: E, rho_right: E) -> E:
        y, root = standardised(x, peak, _HALF_WIDTH * width), sqrt(1 + xi * xi)
        stretch = root / _arcsinh_ratio(xi)
        core = -math.log(2) * (stretch * y * logrel(2 * xi * root * y)) ** 2
        # The half maxima are at y = first and last; `past` is zero there, and −1 at the peak.
        left, first, last = y < 0, xi / root - 1, xi / root + 1
        past = y * join(left, 1 / first, 1 / last) - 1
        slope = 2 * math.log(2) / _arcsinh_ratio(xi) * join(left, root + xi, root - xi)
        tail = (join(left, rho_left, rho_right) * past - slope) * past - math.log(2)
        return exp(join((y < first) | (y > last), tail, core))
