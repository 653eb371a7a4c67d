"""Peaks: the Gaussian, with power-law tails, and resonances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import is_infinite, lift
from ...expression.operations import arctan, exp, expm1, join, log, log1p
from ...expression.special import gammaln, normal_probability, voigt_profile
from ..columns import Array
from ..pdf import PDF
from . import inverses
from .areas import ROOT_TWO_PI, beyond, is_known, overlap, power_tail_area, standardised


class Gaussian(PDF):
    """f ∝ exp(−(x − mean)² / (2 sigma²)).

    >>> import pystatmodel as psm
    >>> round(psm.Gaussian(psm.Observable("x"), 0, 1).pdf(0), 6)
    0.398942
    """

    positive = ("sigma",)
    never_negative = True

    def formula(self, x: E, mean: E, sigma: E) -> E:
        return exp(-0.5 * standardised(x, mean, sigma) ** 2)

    def area(self, lower: E, upper: E, mean: E, sigma: E) -> E:
        ends = (standardised(end, mean, sigma) for end in (lower, upper))
        return ROOT_TWO_PI * sigma * normal_probability(*ends)

    def draw(self, rng: np.random.Generator, size: int, mean: Any, sigma: Any) -> Any:
        return mean + sigma * rng.standard_normal(size)

    def representatives(self, mean: E, sigma: E) -> list[E]:
        return [mean] if is_known(sigma) else [mean - sigma, mean + sigma]

    def quantile(self, levels: Array, lower: float, upper: float, mean: Any, sigma: Any) -> Array:
        return mean + sigma * inverses.normal(
            levels, (lower - mean) / sigma, (upper - mean) / sigma
        )

    def moments(self, mean: E, sigma: E) -> tuple[E, E]:
        return mean, sigma**2


def _log_tail(u: E, alpha: E, n: E, ratio: E) -> E:
    """The power law that meets exp(−u²/2) at u = alpha with equal slope; ratio = alpha / n."""
    return -0.5 * alpha * alpha - n * log(1 + ratio * (u - alpha))


def _tail_area(near: E, far: E, alpha: E, n: E) -> E:
    return exp(-0.5 * alpha * alpha) * power_tail_area(near, far, alpha, n, alpha / n)


def _core_area(low: E, high: E, left: E, right: E) -> E:
    """The area under exp(−t²/2) in the part of [low, high] that lies in [left, right]."""
    first, last = overlap(low, high, left, right)
    return join(first < last, ROOT_TWO_PI * normal_probability(first, last), 0)


class CrystalBall(PDF):
    """A Gaussian with a power-law tail beyond `|alpha|` sigma: on the left if alpha > 0.

    With u the distance from the mean towards the tail, in sigmas, the tail is
    exp(−a²/2) (1 + a (u − a) / n)^(−n), where a = `|alpha|`.

    >>> import pystatmodel as psm
    >>> round(psm.CrystalBall(psm.Observable("x", -10, 5), 0, 1, 1, 1).pdf(0), 6)
    0.285264
    """

    positive = ("sigma", "n")
    never_negative = True

    def formula(self, x: E, mean: E, sigma: E, alpha: E, n: E) -> E:
        side = join(alpha > 0, -1, 1)
        u, start = (x - mean) * (side / sigma), side * -alpha
        return exp(join(u > start, _log_tail(u, start, n, start / n), -0.5 * u**2))

    def conditions(self, mean: E, sigma: E, alpha: E, n: E) -> dict[str, E]:
        return {"'alpha' must not be zero": abs(alpha) > 0}

    def area(self, lower: E, upper: E, mean: E, sigma: E, alpha: E, n: E) -> E:
        low, high = (standardised(end, mean, sigma) for end in (lower, upper))

        def towards_tail(near: E, far: E, start: E) -> E:
            return _core_area(near, far, lift(-math.inf), start) + _tail_area(near, far, start, n)

        if is_infinite(low) or is_infinite(high):
            sides = towards_tail(-high, -low, alpha), towards_tail(low, high, -alpha)
            return sigma * join(alpha > 0, *sides)
        flipped = (join(alpha > 0, -a, b) for a, b in ((high, low), (low, high), (-alpha, -alpha)))
        return sigma * towards_tail(*flipped)


class DoubleCrystalBall(PDF):
    """A Gaussian with a `CrystalBall` tail on each side; both alphas are positive.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", -6, 8)
    >>> round(psm.DoubleCrystalBall(x, 0.3, 0.8, 2, 1.5, 0.7, 8).pdf(0.5), 6)
    0.374721
    """

    positive = ("sigma", "alpha_left", "n_left", "alpha_right", "n_right")
    never_negative = True

    def formula(
        self, x: E, mean: E, sigma: E, alpha_left: E, n_left: E, alpha_right: E, n_right: E
    ) -> E:
        t = standardised(x, mean, sigma)
        left = t < 0
        u, alpha, n = (
            join(left, -t, t),
            join(left, alpha_left, alpha_right),
            join(left, n_left, n_right),
        )
        ratio = alpha * join(left, 1 / n_left, 1 / n_right)
        in_tail = (t < -alpha_left) | (t > alpha_right)  # in a form that quadrature can solve for
        return exp(join(in_tail, _log_tail(u, alpha, n, ratio), -0.5 * t**2))

    def area(
        self,
        lower: E,
        upper: E,
        mean: E,
        sigma: E,
        alpha_left: E,
        n_left: E,
        alpha_right: E,
        n_right: E,
    ) -> E:
        low, high = (standardised(end, mean, sigma) for end in (lower, upper))
        tails = _tail_area(-high, -low, alpha_left, n_left) + _tail_area(
            low, high, alpha_right, n_right
        )
        return sigma * (_core_area(low, high, -alpha_left, alpha_right) + tails)


def cauchy_angle(low: E, high: E) -> E:
    """arctan(high) − arctan(low), without losing the digits of a far tail."""
    if is_infinite(low) and is_infinite(high):
        return arctan(high) - arctan(low)
    if is_infinite(low) or is_infinite(high):
        return np.arctan2(1, -high if is_infinite(low) else low)  # type: ignore[call-overload]
    return np.arctan2(high - low, 1 + low * high)  # type: ignore[call-overload]


class BreitWigner(PDF):
    """f ∝ 1 / ((x − mean)² + width² / 4); `width` is the full width at half maximum.

    >>> import pystatmodel as psm
    >>> round(psm.BreitWigner(psm.Observable("x"), 0, 2).pdf(0), 6)
    0.31831
    """

    positive = ("width",)
    never_negative = True

    def formula(self, x: E, mean: E, width: E) -> E:
        return 1 / (1 + standardised(x, mean, width / 2) ** 2)

    def area(self, lower: E, upper: E, mean: E, width: E) -> E:
        return width / 2 * cauchy_angle(*(standardised(e, mean, width / 2) for e in (lower, upper)))

    def draw(self, rng: np.random.Generator, size: int, mean: Any, width: Any) -> Any:
        return mean + width / 2 * rng.standard_cauchy(size)

    def quantile(self, levels: Array, lower: float, upper: float, mean: Any, width: Any) -> Array:
        half = width / 2
        return mean + half * inverses.cauchy(levels, (lower - mean) / half, (upper - mean) / half)


class Cauchy(PDF):
    """f ∝ 1 / (1 + ((x − location) / scale)²); `scale` is the half width at half maximum.

    >>> import pystatmodel as psm
    >>> round(psm.Cauchy(psm.Observable("x"), 0, 1).pdf(0), 6)
    0.31831
    """

    positive = ("scale",)
    never_negative = True

    def formula(self, x: E, location: E, scale: E) -> E:
        return 1 / (1 + standardised(x, location, scale) ** 2)

    def area(self, lower: E, upper: E, location: E, scale: E) -> E:
        return scale * cauchy_angle(*(standardised(e, location, scale) for e in (lower, upper)))

    def draw(self, rng: np.random.Generator, size: int, location: Any, scale: Any) -> Any:
        return location + scale * rng.standard_cauchy(size)

    def quantile(
        self, levels: Array, lower: float, upper: float, location: Any, scale: Any
    ) -> Array:
        return location + scale * inverses.cauchy(
            levels, (lower - location) / scale, (upper - location) / scale
        )


class RelativisticBreitWigner(PDF):
    """f ∝ 1 / ((x² − mass²)² + mass² width²).

    >>> import pystatmodel as psm
    >>> round(psm.RelativisticBreitWigner(psm.Observable("x", 0), 91.19, 2.5).pdf(91.19), 5)
    0.25472
    """

    positive = ("mass", "width")
    never_negative = True

    def formula(self, x: E, mass: E, width: E) -> E:
        return 1 / (1 + ((x - mass) / width * ((x + mass) / mass)) ** 2)


class Voigtian(PDF):
    """A `BreitWigner` of full `width`, convolved with a Gaussian of `sigma`; either may be zero.

    f ∝ Re w((x − mean + i width / 2) / (sigma √2)), with w the Faddeeva function.

    >>> import pystatmodel as psm
    >>> round(psm.Voigtian(psm.Observable("x", 70, 110), 91.19, 2.5, 1.5).pdf(91), 6)
    0.157987
    """

    non_negative = ("width", "sigma")
    never_negative = True

    def formula(self, x: E, mean: E, width: E, sigma: E) -> E:
        return voigt_profile(x - mean, sigma, width / 2)

    def conditions(self, mean: E, width: E, sigma: E) -> dict[str, E]:
        return {"'width' and 'sigma' must not both be zero": width + sigma > 0}

    def area(self, lower: E, upper: E, mean: E, width: E, sigma: E) -> float | None:
        return 1.0 if is_infinite(lower) and is_infinite(upper) else None

    def draw(self, rng: np.random.Generator, size: int, mean: Any, width: Any, sigma: Any) -> Any:
        return mean + width / 2 * rng.standard_cauchy(size) + sigma * rng.standard_normal(size)


class Laplace(PDF):
    """f ∝ exp(−|x − location| / scale).

    >>> import pystatmodel as psm
    >>> psm.Laplace(psm.Observable("x"), 0, 1).pdf(0)
    0.5
    """

    positive = ("scale",)
    never_negative = True

    def formula(self, x: E, location: E, scale: E) -> E:
        return exp(-abs(x - location) / scale)

    def area(self, lower: E, upper: E, location: E, scale: E) -> E:
        def side(near: E, far: E) -> E:
            return exp(-near) * (1 if is_infinite(far) else -expm1(near - far))

        low, high = (standardised(end, location, scale) for end in (lower, upper))
        return scale * (beyond(lift(0), low, high, side) + beyond(lift(0), -high, -low, side))

    def draw(self, rng: np.random.Generator, size: int, location: Any, scale: Any) -> Any:
        return rng.laplace(location, scale, size)

    def quantile(
        self, levels: Array, lower: float, upper: float, location: Any, scale: Any
    ) -> Array:
        def cdf(z: Any) -> Any:
            return np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2)

        ends = (lower - location) / scale, (upper - location) / scale
        return location + scale * inverses.symmetric(cdf, lambda p: np.log(2 * p), levels, *ends)

    def moments(self, location: E, scale: E) -> tuple[E, E]:
        return location, 2 * scale**2


class StudentT(PDF):
    """f ∝ (1 + t² / dof)^(−(dof + 1) / 2), with t = (x − location) / scale.

    >>> import pystatmodel as psm
    >>> round(psm.StudentT(psm.Observable("x"), 0, 1, 4).pdf(0), 6)
    0.375
    """

    positive = ("scale", "dof")
    never_negative = True

    def formula(self, x: E, location: E, scale: E, dof: E) -> E:
        return exp(-0.5 * (dof + 1) * log1p(standardised(x, location, scale) ** 2 / dof))

    def area(self, lower: E, upper: E, location: E, scale: E, dof: E) -> E | None:
        if not (is_infinite(lower) and is_infinite(upper)):
            return None
        exact = gammaln(dof / 2) - gammaln((dof + 1) / 2) + 0.5 * log(dof / 2)
        series = (1 / 4 - (1 / 24 - 1 / (20 * dof**2)) / dof**2) / dof  # where `exact` cancels
        return ROOT_TWO_PI * scale * exp(join(dof < 100, exact, series))

    def draw(self, rng: np.random.Generator, size: int, location: Any, scale: Any, dof: Any) -> Any:
        return location + scale * rng.standard_t(dof, size)
