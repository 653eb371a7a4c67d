"""Sums, integrals and interpolations: the nodes that loop.

sum(variable, body, domain)            Σ weight · body over the domain's points
grid(points, weights)                  a constant domain
mesh(variable, body, lower, upper, …)  Gauss points on panels that are refined, from the given
                                       breaks, until `body` is resolved: anew at each evaluation
interpolate(variable, body, mesh, x)   body at variable = x, from a polynomial on each panel
row_sum(body)                          Σ body over the rows of the data
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from .features import EDGE, flanks, landmarks, moving_edges, steps, unsolved_crossings
from .graph import ZERO, Expression, Operand, Symbol, array, lift, node, substitute
from .operations import (
    add_up,
    arcsinh,
    detach,
    equal,
    exp,
    factor_out,
    join,
    maximum,
    sinh,
    take,
    times,
)
from .scaling import LOWEST, split_exponential

POINTS = 16
MAX_PANELS = 400
#: The estimated error allowed in an integral, relative to ∫|f|. It is that of a polynomial fit:
#: the Gauss sum itself is far better wherever the integrand is smooth.
INTEGRAL_TOLERANCE = 3e-9
#: The error allowed in an interpolation, averaged over its range.
TABLE_TOLERANCE = 1e-7
#: A mesh that runs out of panels this many times above its tolerance gives NaN.
FAILURE_FACTOR = 1e4
#: How far a panel's end points are moved inside it, in units of its width and of its position.
NUDGE_WIDTH, NUDGE_POSITION = 1e-14, 1e-15
#: Panels narrower than this, relative to their position, are not halved.
FINEST = 1e-12
_LURE = 1e-4
# An infinite range is mapped by x = centre + UNIT · sinh(v), which treats every scale alike.
UNIT, REACH = 1e-25, 288.0
#: A tamed integrand is flattened below exp(−DEEP), and cut off far above its values at the breaks.
DEEP, _HEADROOM = 1e6, 200.0


class Rule(NamedTuple):
    """The points and weights of one panel, [−1, 1]."""

    points: NDArray[np.float64]
    weights: NDArray[np.float64]
    #: Points that include the ends, so that a spike there is seen.
    probes: NDArray[np.float64]
    #: Rows: the probes' quadrature weights, and their two highest Legendre coefficients.
    probe_weights: NDArray[np.float64]
    #: From values at `points` to the coefficients of the polynomial through them.
    to_powers: NDArray[np.float64]


@cache
def rule() -> Rule:
    points, weights = legendre.leggauss(POINTS)
    probes = -np.cos(np.arange(POINTS) * (math.pi / (POINTS - 1)))
    to_legendre = np.linalg.inv(legendre.legvander(probes, POINTS - 1))
    to_powers = np.linalg.inv(np.vander(points, increasing=True)).astype(np.float64)
    return Rule(points, weights, probes, 2 * to_legendre[[0, -2, -1]], to_powers)


def _bind(body: Expression, symbol: Expression, *others: Expression) -> tuple[Expression, ...]:
    """A new loop variable, and `body` in terms of it. Equal loops get equal variables."""
    variable = node("variable", (), 1 + max(e.level for e in (body, *others)))
    return variable, substitute(body, {symbol: variable})


def row_sum(body: Operand) -> Expression:
    """Σ body over the rows of the data."""
    return ZERO if lift(body) is ZERO else node("row_sum", (lift(body),))


def grid_sum(body: Operand, symbol: Expression, points: Any, weights: Any = None) -> Expression:
    """Σ weight · body over constant values of `symbol`."""
    points = np.asarray(points, float)
    weights = np.ones(len(points)) if weights is None else np.asarray(weights, float)
    if len(points) <= 4:
        pairs = zip(points, weights, strict=True)
        return add_up(w * substitute(lift(body), {symbol: p}) for p, w in pairs)
    padding = -len(points) % POINTS
    grid = array(np.pad(points, (0, padding), "edge")), array(np.pad(weights, (0, padding)))
    return node("sum", (*_bind(lift(body), symbol), node("grid", grid)))


def is_infinite(end: Expression) -> bool:
    return end.op == "constant" and math.isinf(end.payload)


def _is_moving(end: Expression) -> bool:
    return end.op not in ("constant", "symbol") or (end.op == "symbol" and not end.varying)


def _clipped(point: Expression, lower: Expression, upper: Expression) -> Expression:
    """`point` inside the range; NaN becomes an end."""
    return join(point > lower, join(point < upper, point, upper), lower)


def centre_among(points: Sequence[Expression]) -> Expression:
    """Where the map of the whole line starts: at the landmark nearest zero, which costs none of
    the others its digits."""
    centre = lift(1e30)
    for point in points:
        centre = join(abs(point) < abs(centre), point, centre)
    return detach(join(centre < 1e30, centre, 0))


def integrate(
    body: Operand,
    symbol: Expression,
    lower: Operand,
    upper: Operand,
    breaks: Sequence[Any] = (),
    *,
    tamed: bool = False,
) -> Expression:
    """∫ body d symbol, by adaptive quadrature, as exp(shift) · rest so that it cannot underflow.

    The limits may be expressions; an infinite one must be a number. `breaks` are further points
    where the integrand changes quickly. A divergent integral is NaN. One that is `tamed`
    gives up accuracy far out in a tail, so that it neither overflows nor chases rounding there.
    """
    t = Symbol("t", column=True)
    body, lower, upper = substitute(lift(body), {symbol: t}), lift(lower), lift(upper)
    if t not in body.varying:
        return body * (upper - lower)
    points = list(dict.fromkeys([*landmarks(body, t), *map(lift, breaks)]))
    slopes = flanks(body, t)
    exponent, factor = split_exponential(body)
    fixed, factor = factor_out(factor)
    shift = _highest(exponent, t, lower, upper, points)
    exponent -= shift
    if tamed:
        exponent *= 1 / (1 + join(shift < 0, shift / DEEP, 0) ** 4)
        exponent = join(exponent > _HEADROOM, _HEADROOM, exponent)
    body = times(factor, exp(exponent))

    # Cutting at edges that move with a parameter puts their motion into the derivatives.
    edges = moving_edges(body, t)[:4]
    edges = [_clipped(join(abs(e) < np.inf, e, 0), lower, upper) for e in edges]
    for last in range(len(edges) - 1, 0, -1):
        for k in range(last):
            a, b = edges[k : k + 2]
            edges[k : k + 2] = join(a < b, a, b), join(a < b, b, a)
    ends = [lower, *edges, upper]
    pieces = [_by_bin(body, t, ends[k], ends[k + 1], points, slopes) for k in range(len(ends) - 1)]
    # So far out in a tail, the exponent's rounding is all that is left after the shift.
    return exp(shift) * times(fixed, join(shift < -1e10, 0, add_up(pieces)))


def _highest(
    exponent: Expression, t: Symbol, lower: Expression, upper: Expression, points: list[Expression]
) -> Expression:
    """The largest value of `exponent` at the landmarks and the finite ends."""
    if t not in exponent.varying:
        return exponent
    places = [end for end in (lower, upper) if not is_infinite(end)]
    if len(places) == 2:
        places.append(0.5 * (lower + upper))
    places += [_clipped(p, lower, upper) for p in points]
    values = [substitute(exponent, {t: p}) for p in dict.fromkeys(places)]
    highest = reduce(maximum, (join(v < np.inf, v, LOWEST) for v in values), LOWEST)
    return detach(join(highest > 0.5 * LOWEST, highest, 0))


def _by_bin(
    body: Expression, t: Symbol, lower: Expression, upper: Expression, *points: list[Expression]
) -> Expression:
    """The integral, taken separately over each bin of any constant table that the body reads."""
    found = steps(body, t)
    if not found:
        return _piece(body, t, lower, upper, *points)
    crossing, lookups = next(iter(found.items()))
    tables = {n: n.args[0].payload for n in lookups}
    edges = reduce(np.union1d, (table[1:-1] for table in tables.values()), np.zeros(0))
    if not len(edges):
        return _by_bin(substitute(body, dict.fromkeys(tables, 0)), t, lower, upper, *points)

    def end(edge: Operand) -> Expression:
        return _clipped(substitute(crossing, {EDGE: edge}), lower, upper)

    def between(a: Expression, b: Expression, passed: Expression) -> Expression:
        """Over a stretch in which the lookups have passed this many of the edges."""
        bins = {
            n: take(np.searchsorted(table[1:-1], [-np.inf, *edges], "right"), passed)
            for n, table in tables.items()
        }
        return _by_bin(substitute(body, bins), t, a, b, *points)

    count, k = len(edges), Symbol("k", column=True)
    rising = substitute(crossing, {EDGE: edges[0]}) < substitute(crossing, {EDGE: edges[-1] + 1})

    def nth(position: Expression) -> Expression:
        return end(take(edges, join(rising, position, count - 1 - position)))

    # Stretch k ends at the k-th crossing. An infinite one needs a quadrature of its own.
    first, last = int(is_infinite(lower)), count - is_infinite(upper)
    a = nth(k - 1) if first else join(k > 0, nth(k - 1), lower)
    b = nth(k) if last < count else join(k < count, nth(k), upper)
    total = grid_sum(between(a, b, join(rising, k, count - k)), k, np.arange(first, last + 1))
    if first:
        total += between(lower, nth(ZERO), join(rising, 0, count))
    if last < count:
        total += between(nth(lift(last)), upper, join(rising, count, 0))
    return total


def _piece(
    body: Expression,
    t: Symbol,
    lower: Expression,
    upper: Expression,
    marks: list[Expression],
    slopes: list[Expression],
) -> Expression:
    points = [*marks, *slopes]
    if is_infinite(lower) or is_infinite(upper):
        centre = lower if is_infinite(upper) else upper
        centre = centre_among(marks) if is_infinite(centre) else centre
        step = UNIT * sinh(t)
        mapped = substitute(body, {t: centre + step}) * (UNIT * np.cosh(t))
        # Overflow, far beyond any physical scale, is not part of the integral.
        mapped = join(~equal(mapped, 0) & (equal(mapped, mapped) | (abs(step) < 1e30)), mapped, 0)
        ends = [math.copysign(REACH, float(e)) if is_infinite(e) else 0.0 for e in (lower, upper)]
        breaks = [arcsinh((p - centre) / UNIT) for p in points] + [lift(v) for v in (-58, 0, 58)]
        total = _quadrature(mapped, t, lift(ends[0]), lift(ends[1]), breaks)
        remainder = add_up(abs(substitute(mapped, {t: end})) for end in ends if end)
        return total + detach(join(remainder > 1e-9 * abs(total), np.nan, 0))
    if _is_moving(lower) or _is_moving(upper):
        width = upper - lower
        mapped = substitute(body, {t: lower + width * t})
        unit = _quadrature(mapped, t, ZERO, lift(1), [(p - lower) / width for p in points])
        return join(width > 0, width * unit, 0)
    return _quadrature(body, t, lower, upper, points)


def _quadrature(
    body: Expression, t: Symbol, lower: Expression, upper: Expression, breaks: Sequence[Expression]
) -> Expression:
    variable, bound = _bind(body, t, lower, upper, *breaks)
    # A small step at each zero that could not be solved for leads the bisection to it.
    lures = add_up(join(zero < 0, _LURE, 0) for zero in unsolved_crossings(bound, variable))
    mesh = node("mesh", (variable, bound * (1 + lures), lower, upper, *breaks), "integral")
    return node("sum", (variable, bound, mesh))


def tabulate(
    body: Expression, symbol: Expression, lower: float, upper: float, breaks: Sequence[Any] = ()
) -> Expression:
    """`body`, read from a table over a finite range of `symbol`, to an absolute 1e-7.

    The table is made once for each evaluation, however many rows read it. It suits a costly,
    smooth function of one column, such as the logarithm of a convolution.
    """
    points = [*landmarks(body, symbol), *map(lift, breaks)]
    points = [p for p in points if symbol not in p.varying]
    # An unresolved mesh has NaN for points, which must show in the table whatever the body is.
    variable, bound = _bind(body + detach(symbol - symbol), symbol, *points)
    mesh = node("mesh", (variable, bound, lift(lower), lift(upper), *points), "table")
    return node("interpolate", (variable, bound, mesh, symbol))
