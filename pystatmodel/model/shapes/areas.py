"""Pieces that several shapes share: integrals that stay right at poles and in far tails."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...expression import ZERO, Symbol, integrate, is_infinite, lift, symbols
from ...expression import Expression as E
from ...expression.operations import detach, exp, join, log, log1p, polynomial, sqrt
from ...expression.scaling import LOWEST
from ...expression.special import betaln, exprel
from ..variables import Parameter

ROOT_TWO_PI = math.sqrt(2 * math.pi)
#: So many standard deviations that nothing lies beyond, yet safe to square and differentiate.
FAR = 1e6
#: An integrand has died out where its logarithm has dropped by this much.
_DROP = 45
_V = Symbol("v", column=True)


def standardised(end: E, location: E, scale: E) -> E:
    """(end − location) / scale; an infinite end stays a constant, as integrals need it to."""
    return end if is_infinite(end) else (end - location) * (1 / scale)


def is_known(*expressions: E) -> bool:
    """Whether no parameter enters."""
    return not any(isinstance(s, Parameter) for s in symbols(*expressions))


def power(x: E, exponent: E, landmark: E = ZERO) -> E:
    """x ** exponent for x ≥ 0, as an exponential, so that it cannot overflow on its own.

    A positive `landmark` changes no value, but shows a quadrature where the peak is.
    """
    at_zero = join(exponent > 0, 0, join(exponent < 0, math.inf, 1))
    logarithm = join(x > 0, exponent * log(x), join(exponent > 0, LOWEST, 0))
    return exp(logarithm) * join((x > 0) | (x > landmark), 1, at_zero)


def logrel(x: E) -> E:
    """ln(1 + x) / x, with derivatives that are right at and near zero."""
    series = polynomial(x, [(-1) ** k / (k + 1) for k in range(10)])
    return join(abs(x) < 0.03, series, log(1 + x) / x)


def beyond(start: E, near: E, far: E, area: Callable[[E, E], E]) -> E:
    """`area` of the part of [near, far] that lies above `start`.

    An end exactly at `start` belongs to the side that its interval lies on, and moves with it.
    """
    first = start if is_infinite(near) else join(near >= start, near, start)
    return area(first, far) if is_infinite(far) else join(far > start, area(first, far), 0)


def overlap(low: E, high: E, left: E, right: E) -> tuple[E, E]:
    """The part of [low, high] in [left, right]; it is empty unless the first end is the lower."""

    def larger(end: E, limit: E) -> E:
        if is_infinite(end) or is_infinite(limit):
            return limit if is_infinite(end) else end
        return join(end >= limit, end, limit)

    return larger(low, left), -larger(-high, -right)


def power_tail_area(near: E, far: E, start: E, n: E, ratio: E) -> E:
    """∫ (1 + ratio (u − start))^(−n) du over [near, far], beyond start; smooth at n = 1."""

    def area(near: E, far: E) -> E:
        first = log1p(ratio * (near - start)) if near is not start else lift(0)
        height = exp((1 - n) * first) / ratio
        if is_infinite(far):
            return height * join(n > 1, 1 / (n - 1), math.nan)
        span = log1p(ratio * (far - start)) - first
        return height * span * exprel((1 - n) * span)

    return beyond(start, near, far, area)


def reach(curvature: E, drop: float = _DROP) -> E:
    """The d beyond which exp(−curvature · (d − 1 + exp(−d))) has died out."""
    return drop / curvature + sqrt(2 * drop / curvature)


def gamma_area(lower: E, upper: E, shape: E, rate: E) -> E:
    """∫ x^(shape − 1) exp(−rate x) dx, from lower ≥ 0; on a finite range the rate may be negative.

    The quadrature is in ln x, which removes the pole. Unlike the incomplete gamma function it has
    exact derivatives in `shape`, and does not underflow.
    """
    mode = join(rate > 0, shape / rate, math.inf)
    if is_infinite(upper):
        top = join(lower > mode, lower, mode)
        last = detach(log(top) + log1p(reach(rate * top)))
    else:
        top, last = join(upper < mode, upper, mode), log(upper)
    first = join(lower > 0, log(lower), detach(log(top) - reach(shape)))
    area = integrate(exp(shape * _V - rate * exp(_V)), _V, first, last, [log(mode)])
    return area if is_infinite(upper) else join(upper > lower, area, 0)


def beta_probability(lower: E, upper: E, a: E, b: E) -> E:
    """The beta distribution's share of a part of [0, 1], by quadrature in ln(x / (1 − x))."""
    if lower is ZERO and upper is lift(1):
        return lift(1)
    low, high = (log(end / (1 - end)) for end in (lower, upper))
    mode, distance = log(a / b), reach(a * b / (a + b))
    first = join(lower > 0, low, detach(join(high < mode, high, mode) - distance))
    last = join(upper < 1, high, detach(join(low > mode, low, mode) + distance))
    below = _V < 0
    exponent = join(below, a, -b) * _V - (a + b) * log1p(exp(join(below, _V, -_V)))
    area = integrate(exp(exponent - betaln(a, b)), _V, first, last, [mode])
    return join(upper > lower, area, 0)
