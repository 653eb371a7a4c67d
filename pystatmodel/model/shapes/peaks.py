"""Peaks: the Gaussian, with power-law tails, and resonances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...expression import Expression as E
from ...expression import lift, symbols
from ...expression.operations import arctan, exp, join, log, log1p
from ...expression.special import exprel, normal_probability, voigt_profile
from ..pdf import PDF
from ..regions import is_infinite
from ..variables import Parameter

ROOT_TWO_PI = math.sqrt(2 * math.pi)


def standardised(end: E, location: E, scale: E) -> E:
    """(end − location) / scale; an infinite end stays a constant, as integrals need it to."""
    return end if is_infinite(end) else (end - location) * (1 / scale)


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
        known = not any(isinstance(s, Parameter) for s in symbols(sigma))
        return [mean] if known else [mean - sigma, mean + sigma]


def _log_tail(u: E, alpha: E, n: E, ratio: E) -> E:
    """The power law that meets exp(−u²/2) at u = alpha with equal slope; ratio = alpha / n."""
    return -0.5 * alpha * alpha - n * log(1 + ratio * (u - alpha))


def _tail_area(near: E, far: E, alpha: E, n: E) -> E:
    """The area under that power law, in the part of [near, far] beyond alpha; smooth at n = 1."""
    first = (
        lift(0) if is_infinite(near) else join(near > alpha, log1p(alpha / n * (near - alpha)), 0)
    )
    height = exp(-0.5 * alpha * alpha + (1 - n) * first) * n / alpha
    if is_infinite(far):
        return height * join(n > 1, 1 / (n - 1), math.nan)
    span = log1p(alpha / n * (far - alpha)) - first
    return join(far > alpha, height * span * exprel((1 - n) * span), 0)


def _core_area(low: E, high: E, left: E, right: E) -> E:
    """The area under exp(−t²/2) in the part of [low, high] that lies in [left, right]."""
    first = left if is_infinite(low) else low if is_infinite(left) else join(low > left, low, left)
    last = (
        right
        if is_infinite(high)
        else high
        if is_infinite(right)
        else join(high < right, high, right)
    )
    return join(first < last, ROOT_TWO_PI * normal_probability(first, last), 0)


class CrystalBall(PDF):
    """A Gaussian with a power-law tail beyond |alpha| sigma: on the left if alpha > 0.

    With u the distance from the mean towards the tail, in sigmas, the tail is
    exp(−alpha²/2) (1 + |alpha| (u − |alpha|) / n)^(−n).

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
        return exp(join(u > alpha, _log_tail(u, alpha, n, ratio), -0.5 * t**2))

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
