"""Special functions. Those that run once an event are also written in plain arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy

from .graph import FUNCTIONS, Expression, Operand, apply, lift
from .operations import (
    Builder,
    define,
    detach,
    equal,
    exp,
    join,
    log,
    log1p,
    maximum,
    polynomial,
    sign,
    sin,
    where,
)

ROOT_PI, ROOT_HALF = math.sqrt(math.pi), math.sqrt(0.5)


def _from_scipy(name: str) -> Callable[..., Any]:
    """The function, loaded when first called: importing it takes longer than most fits."""

    def function(*args: Any) -> Any:
        return getattr(scipy.special, name)(*args)

    function.__name__ = name
    return function


@cache
def _erfcx_coefficients() -> list[float]:
    """(x + 3) erfcx(x) as a polynomial in t = (x − 3) / (x + 3), which maps [0, ∞) to [−1, 1)."""

    def scaled(t: Any) -> Any:
        x = 3 * (1 + t) / (1 - t)
        fraction = x
        for k in range(300, 0, -1):  # Laplace's continued fraction
            fraction = x + 0.5 * k / fraction
        direct = np.exp(np.minimum(x, 2) ** 2) * np.vectorize(math.erfc)(x)
        return (x + 3) * np.where(x < 2, direct, 1 / (ROOT_PI * fraction))

    chebyshev = np.polynomial.chebyshev
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 21)))


def _erfcx_positive(x: Expression) -> Expression:
    scale = 1 / (x + 3)
    return scale * polynomial(1 - 6 * scale, _erfcx_coefficients())


#: erfcx for arguments known not to be negative, which saves an exponential.
erfcx_positive = define(
    "erfcx_positive",
    _from_scipy("erfcx"),
    lambda r, x: (_erfcx_slope(r, x),),
    expand=_erfcx_positive,
)


def _erfcx_slope(value: Expression, x: Expression) -> Expression:
    # Far out the two terms of the exact rule cancel; the asymptotic series does not.
    q = 1 / (x * x)
    series = -q / ROOT_PI * polynomial(q, [1, -1.5, 3.75, -13.125])
    return join(x > 100, series, 2 * x * value - 2 / ROOT_PI)


def _expand_erfcx(x: Expression) -> Expression:
    tail = erfcx_positive(abs(x))
    return where(x < 0, 2 * exp(x * x) - tail, tail)


def _expand_erfc(x: Expression) -> Expression:
    tail = exp(-(x * x)) * erfcx_positive(abs(x))
    return where(x < 0, 2 - tail, tail)


def _expand_erf(x: Expression) -> Expression:
    terms = [2 / ROOT_PI * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(9)]
    return where(abs(x) < 0.25, x * polynomial(x * x, terms), sign(x) * (1 - erfc(abs(x))))


erfcx = define(
    "erfcx",
    _from_scipy("erfcx"),
    lambda r, x: (_erfcx_slope(r, x),),
    expand=_expand_erfcx,
    native="erfcx",
)
erfc = define(
    "erfc",
    _from_scipy("erfc"),
    lambda r, x: (-2 / ROOT_PI * exp(-(x * x)),),
    expand=_expand_erfc,
    native="erfc",
)
erf = define(
    "erf",
    _from_scipy("erf"),
    lambda r, x: (2 / ROOT_PI * exp(-(x * x)),),
    expand=_expand_erf,
    native="erf",
)


def ndtr(z: Operand) -> Expression:
    """Φ(z), the standard normal distribution function."""
    return 0.5 * erfc(-ROOT_HALF * lift(z))


def normal_probability(lower: Operand, upper: Operand) -> Expression:
    """Φ(upper) − Φ(lower), as exp(shift) · rest, so that its logarithm is right in far tails.

    An infinite end must be given as a number, not as an expression that evaluates to it.
    """
    ends = [lift(lower) * ROOT_HALF, lift(upper) * ROOT_HALF]
    finite = [not (e.op == "constant" and math.isinf(e.payload)) for e in ends]
    if not any(finite):
        return lift(1)
    nearest = maximum(maximum(ends[0], -ends[1]), 0)
    # Capped, as the rounding of a larger square could overflow the exponential.
    shift = detach(join(nearest < 1e7, nearest * nearest, 1e14))

    def beyond(k: int) -> tuple[Expression, Expression]:
        """Whether the end is below zero, and the signed tail past it, times exp(shift)."""
        z = ends[k]
        below = z < 0
        if not finite[k]:
            return below, lift(0)
        tail = exp(shift - z * z) * erfcx_positive(join(below, -z, z))
        return below, join(below, -0.5, 0.5) * tail

    (first_below, first), (second_below, second) = beyond(0), beyond(1)
    return exp(-shift) * (join(first_below & ~second_below, 1, 0) + (first - second))


_FADDEEVA_TERMS = 40
_FADDEEVA_SCALE = math.sqrt(_FADDEEVA_TERMS / math.sqrt(2))


@cache
def _faddeeva_coefficients() -> list[float]:
    """Weideman, SIAM J. Numer. Anal. 31 (1994) 1497: the Fourier series of (L² + t²) exp(−t²)."""
    angles = (np.arange(4 * _FADDEEVA_TERMS) + 0.5) * (math.pi / (4 * _FADDEEVA_TERMS))
    t = _FADDEEVA_SCALE * np.tan(angles / 2)
    weight = (_FADDEEVA_SCALE**2 + t * t) * np.exp(-t * t)
    return [float(np.mean(weight * np.cos(k * angles))) for k in range(1, _FADDEEVA_TERMS + 1)]


def _expand_faddeeva(x: Expression, y: Expression) -> tuple[Expression, Expression]:
    def product(a: Any, b: Any) -> tuple[Expression, Expression]:
        return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]

    def series(at: Any, coefficients: list[float]) -> tuple[Expression, Expression]:
        # Real coefficients: divide by the quadratic with roots `at` and its conjugate.
        trace, norm = 2 * at[0], at[0] * at[0] + at[1] * at[1]
        high, low = lift(coefficients[-1]), lift(coefficients[-2])
        for c in coefficients[-3::-1]:
            high, low = low + trace * high, c - norm * high
        return at[0] * high + low, at[1] * high

    scale = 1 / ((_FADDEEVA_SCALE + y) ** 2 + x * x)
    pole = (_FADDEEVA_SCALE + y) * scale, x * scale  # 1 / (L − iz)
    ratio = 2 * _FADDEEVA_SCALE * pole[0] - 1, 2 * _FADDEEVA_SCALE * pole[1]
    squared, coefficients = product(ratio, ratio), _faddeeva_coefficients()
    even, odd = series(squared, coefficients[::2]), series(squared, coefficients[1::2])
    odd = product(odd, ratio)
    inner = product((even[0] + odd[0], even[1] + odd[1]), pole)
    real, imaginary = product((2 * inner[0] + 1 / ROOT_PI, 2 * inner[1]), pole)
    # Next to the real axis the real part is lost in the rounding; there it is a Taylor series.
    near_axis = exp(-(x * x)) + y * (2 * x * imaginary - 2 / ROOT_PI)
    return where((y < 1e-6) & (abs(x) > 2) & (abs(x) < 300), near_axis, real), imaginary


def _faddeeva_slope(x: Expression, y: Expression) -> tuple[Expression, Expression]:
    """w′(z) = 2i/√π − 2 z w(z)."""
    real, imaginary = faddeeva(x, y)
    return 2 * (y * imaginary - x * real), 2 / ROOT_PI - 2 * (x * imaginary + y * real)


define(
    "faddeeva_real",
    lambda x, y: scipy.special.wofz(x + 1j * y).real,
    lambda r, x, y: (_faddeeva_slope(x, y)[0], -_faddeeva_slope(x, y)[1]),
    expand=lambda x, y: _expand_faddeeva(x, y)[0],
)
define(
    "faddeeva_imag",
    lambda x, y: scipy.special.wofz(x + 1j * y).imag,
    lambda r, x, y: _faddeeva_slope(x, y)[::-1],
    expand=lambda x, y: _expand_faddeeva(x, y)[1],
)


def faddeeva(x: Operand, y: Operand) -> tuple[Expression, Expression]:
    """The real and imaginary parts of w(z) = exp(−z²) erfc(−iz) at z = x + iy, for y ≥ 0."""
    return apply("faddeeva_real", x, y), apply("faddeeva_imag", x, y)


def voigt_profile(x: Operand, sigma: Operand, gamma: Operand) -> Expression:
    """A Cauchy density of half width `gamma`, convolved with a Gaussian; either may vanish."""
    x, sigma, gamma = lift(x), lift(sigma), lift(gamma)
    scale = ROOT_HALF / sigma
    core = faddeeva(x * scale, gamma * scale)[0] * (scale / ROOT_PI)
    # Far from the core, a series in (σ / distance)², whose derivatives do not cancel.
    distance = x * x + gamma * gamma
    inverse = 1 / distance
    q, c = sigma * sigma * inverse, 1 - gamma * gamma * inverse
    series = 1 + q * (4 * c - 1 + 3 * q * ((16 * c - 12) * c + 1))
    return join(distance > 4e4 * sigma * sigma, gamma / math.pi * inverse * series, core)


def exprel(x: Operand) -> Expression:
    """(eˣ − 1) / x, with derivatives that are right at and near zero."""
    x = lift(x)
    series = polynomial(x, [1 / math.factorial(k + 1) for k in range(11)])
    return join(abs(x) < 0.1, series, (exp(x) - 1) / x)


def xlogy(a: Operand, b: Operand) -> Expression:
    """a ln b, and 0 where both are 0."""
    return a * log(join(equal(a, 0) & equal(b, 0), 1, b))


def _numerical_slope(function: Callable[[Expression], Expression], at: Expression) -> Expression:
    """For orders and shapes, in which these functions have no closed derivative: good to 1e-10."""
    step = detach(2e-3 * where(equal(at, 0), 1, abs(at) / (1 + abs(at) ** 0.5)))
    near, far = (function(at + k * step) - function(at - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def _library(name: str, partials: Any) -> Builder:
    return define(name, _from_scipy(name), partials, native=name)


def _gamma_slopes(name: str, a: Expression, x: Expression, direction: int) -> Any:
    density = x ** (a - 1) * exp(-x - gammaln(a))
    density = join(x < 1, density, exp((a - 1) * log(x) - x - gammaln(a)))
    return _numerical_slope(lambda s: apply(name, s, x), a), direction * density


def _beta_slopes(r: Expression, a: Expression, b: Expression, x: Expression) -> Any:
    return (
        _numerical_slope(lambda s: betainc(s, b, x), a),
        _numerical_slope(lambda s: betainc(a, s, x), b),
        exp(xlogy(a - 1, x) + xlogy(b - 1, 1 - x) - betaln(a, b)),
    )


def _bessel(name: str, slope: Builder) -> Builder:
    def partials(r: Expression, order: Expression, x: Expression) -> Any:
        in_order = _numerical_slope(lambda v: apply(name, v, x), order)
        return in_order, slope(r, apply(name, order - 1, x), apply(name, order + 1, x))

    return _library(name, partials)


def betaln(a: Operand, b: Operand) -> Expression:
    """ln B(a, b)."""
    return gammaln(a) + gammaln(b) - gammaln(a + b)


def _log_ndtr(z: Expression) -> Expression:
    tail = log(0.5 * erfcx(-ROOT_HALF * z)) - 0.5 * z * z
    return join(z < 0, tail, log1p(-ndtr(-z)))


def _orthogonal(following: Builder, n: Any, x: Operand) -> Expression:
    """A polynomial of degree n, from its recurrence (k, x, pₖ, pₖ₋₁) -> pₖ₊₁ with p₀ = 1."""
    if isinstance(n, Expression) or not (0 <= n <= 1000 and n == int(n)):
        raise ValueError(f"A polynomial's degree must be a whole number up to 1000, not {n!r}.")
    last, current = lift(0), lift(1)
    for k in range(int(n)):
        last, current = current, following(k, x, current, last)
    return current


_RECURRENCES: dict[str, Builder] = {
    "eval_legendre": lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1),
    "eval_chebyt": lambda k, x, p, q: (2 if k else 1) * x * p - q,
    "eval_hermite": lambda k, x, p, q: 2 * (x * p - k * q),
    "eval_hermitenorm": lambda k, x, p, q: x * p - k * q,
    "eval_laguerre": lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
}

gammaln = _library("gammaln", lambda r, x: (digamma(x),))
digamma: Builder = _library("psi", lambda r, x: (trigamma(x),))
trigamma: Builder = define(
    "trigamma",
    lambda x: scipy.special.polygamma(1, x),
    lambda r, x: (_numerical_slope(trigamma, x),),
    expand=lambda x: where(
        x > 0, _trigamma(x), (math.pi / sin(math.pi * x)) ** 2 - _trigamma(1 - x)
    ),
)


def _trigamma(x: Expression) -> Expression:
    r = 1 / (x + 10)
    bernoulli = [1, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
    return sum((1 / (x + k) ** 2 for k in range(10)), r * (r / 2 + polynomial(r * r, bernoulli)))


gammainc = _library("gammainc", lambda r, a, x: _gamma_slopes("gammainc", a, x, 1))
gammaincc = _library("gammaincc", lambda r, a, x: _gamma_slopes("gammaincc", a, x, -1))
betainc = _library("betainc", _beta_slopes)
ndtri = _library("ndtri", lambda r, p: (math.sqrt(2 * math.pi) * exp(0.5 * r * r),))
kve = _bessel("kve", lambda r, below, above: r - 0.5 * (below + above))
_bessel("kv", lambda r, below, above: -0.5 * (below + above))
_bessel("iv", lambda r, below, above: 0.5 * (below + above))
_bessel("jv", lambda r, below, above: 0.5 * (below - above))
_library("gamma", lambda r, x: (r * digamma(x),))

FUNCTIONS.update(
    ndtr=ndtr,
    log_ndtr=_log_ndtr,
    erfinv=lambda p: ROOT_HALF * ndtri(0.5 + 0.5 * p),
    erfcinv=lambda p: -ROOT_HALF * ndtri(0.5 * p),
    voigt_profile=voigt_profile,
    exprel=exprel,
    xlogy=xlogy,
    xlog1py=lambda a, b: a * log1p(join(equal(a, 0) & equal(b, -1), 0, b)),
    expit=lambda x: join(x < 0, exp(x) / (1 + exp(x)), 1 / (1 + exp(-x))),
    log_expit=lambda x: -FUNCTIONS["logaddexp"](0, -x),
    logit=lambda p: log(p / (1 - p)),
    loggamma=gammaln,
    betaln=betaln,
    beta=lambda a, b: exp(betaln(a, b)),
    dawsn=lambda x: ROOT_PI / 2 * faddeeva(x, 0)[1],
    **{name: partial(_orthogonal, rule) for name, rule in _RECURRENCES.items()},
    **{
        f"{kind}{order}": lambda x, kind=kind, order=order: apply(f"{kind}v", order, x)
        for kind in "ijk"
        for order in (0, 1)
    },
)
