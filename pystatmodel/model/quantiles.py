"""Distribution functions, their inverses and moments, for any PDF of one variable."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..expression import Expression, Symbol, integrate, lift, stable, substitute
from ..expression.features import landmarks
from ..expression.loops import centre_among
from ..expression.operations import join
from .axes import Coordinate, weighted_points
from .columns import Array, Columns
from .regions import integrate_box
from .variables import Category

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

_END = Symbol("end", column=True)
_LARGEST_INTEGER = 2.0**52


def _tail(pdf: PDF, upper: bool, at: Array, values: Resolved, given: Columns) -> Array:
    """The probability below `at`, or above it."""
    x = pdf.variables[0]

    def side(above: bool) -> Array:
        limits = (_END, x.upper) if above else (x.lower, _END)
        tail = pdf.remember(("tail", above), lambda: stable(pdf.probability({x: limits})))
        return pdf.evaluate(tail, values, {**given, _END: at})

    direct = side(upper)
    if x in pdf.integers or math.isfinite(x.upper - x.lower):
        return direct
    # From very far beyond a peak, a quadrature misses all or part of it.
    centre = _centre(pdf, values, given)
    beyond = (at < centre) == upper
    if not (beyond & (~(direct > 1e-3) | (abs(at) > 1e6 * abs(centre)))).any():
        return direct
    opposite = side(not upper)
    return np.where(beyond & (opposite < 0.5), 1 - opposite, direct)


def _centre(pdf: PDF, values: Resolved, given: Columns) -> Array:
    def make() -> Expression:
        return centre_among(landmarks(substitute(pdf.density(), {pdf.variables[0]: _END}), _END))

    return pdf.evaluate(pdf.remember("centre", make), values, given)


def cumulative(pdf: PDF, values: Resolved, columns: Columns) -> Array:
    x = pdf.variables[0]
    at = columns[x]
    inside = (at >= x.lower) & (at < x.upper) & np.isfinite(at)
    given = {o: columns[o] for o in pdf.conditionals}
    safe = np.where(inside, at, np.clip(0.0, x.lower, x.upper))
    result = _tail(pdf, False, safe, values, given)
    return np.where(inside, np.clip(result, 0, 1), at >= x.upper)


def invert(pdf: PDF, levels: Array, values: Resolved, given: Columns) -> Array:
    """The least x whose cumulative probability reaches each level."""
    shape = np.broadcast_shapes(levels.shape, *(c.shape for c in given.values()))
    flat = np.broadcast_to(levels, shape).ravel()
    given = {o: np.broadcast_to(c, shape).ravel() for o, c in given.items()}
    x = pdf.variables[0]
    if isinstance(x, Category) or x in pdf.integers:
        return _invert_discrete(pdf, flat, values, given).reshape(shape)
    result = np.where(flat == 0, x.lower, x.upper)
    # Above the median the upper tail is solved for, as 1 − cdf has lost its digits.
    for upper, rows in ((False, (flat > 0) & (flat <= 0.9)), (True, (flat > 0.9) & (flat < 1))):
        if rows.any():
            targets = 1 - flat[rows] if upper else flat[rows]
            result[rows] = _solve(
                pdf, upper, targets, values, {o: c[rows] for o, c in given.items()}
            )
    return result.reshape(shape)


def _solve(pdf: PDF, upper: bool, targets: Array, values: Resolved, given: Columns) -> Array:
    """Newton's method on the tail probability, kept inside a bracket that it halves otherwise."""
    x = pdf.variables[0]
    density = substitute(pdf.stable_density(), {x: _END})
    centres = np.broadcast_to(_centre(pdf, values, given), targets.shape)

    def coordinate(rows: Any) -> Coordinate:
        return Coordinate.around(x.lower, x.upper, centres[rows])

    low, high = (np.full(len(targets), coordinate(0).from_x(end)) for end in (x.lower, x.upper))
    result, previous = coordinate(np.s_[:]).to_x((low + high) / 2), np.full(len(targets), np.inf)
    if not given and len(targets) > 50:
        columns, weights = weighted_points(pdf, values, {}, {})
        levels = 1 - targets if upper else targets
        result = np.interp(levels, np.cumsum(weights) - weights / 2, columns[x])
    rows = np.arange(len(targets))
    for _ in range(200):
        at, space = result[rows], coordinate(rows)
        columns = {o: c[rows] for o, c in given.items()}
        miss = (_tail(pdf, upper, at, values, columns) - targets[rows]) * (-1 if upper else 1)
        u = space.from_x(at)
        low[rows], high[rows] = np.where(miss < 0, u, low[rows]), np.where(miss < 0, high[rows], u)
        with np.errstate(all="ignore"):
            step = miss / pdf.evaluate(density, values, {**columns, _END: at})
            landing = space.from_x(at - step)
        useful = (landing >= low[rows]) & (landing <= high[rows]) & (abs(step) < previous[rows] / 2)
        useful &= step != 0  # at a pole
        following = np.where(useful, at - step, space.to_x((low[rows] + high[rows]) / 2))
        collapsed = high[rows] - low[rows] <= 4e-16 * np.maximum(abs(low[rows]), abs(high[rows]))
        close = abs(miss) <= 1e-9 * targets[rows]
        result[rows] = np.where(np.isnan(miss), np.nan, np.where(close & ~useful, at, following))
        previous[rows] = np.where(useful, abs(step), np.inf)
        rows = rows[~(close | collapsed | np.isnan(miss) | (following == at) & useful)]
        if not len(rows):
            break
    return result


def _invert_discrete(pdf: PDF, levels: Array, values: Resolved, given: Columns) -> Array:
    x = pdf.variables[0]
    targets = np.maximum(levels * (1 - 1e-14), 1e-300)

    def reached(at: Array) -> Any:
        return cumulative(pdf, values, {**given, x: at}) >= targets

    if isinstance(x, Category):
        codes = np.sort(x.codes)
        return codes[sum((~reached(np.full(len(levels), c)) for c in codes[:-1]), 0 * (levels < 0))]
    low = np.full(len(levels), np.ceil(max(x.lower, -_LARGEST_INTEGER)) - 1)
    high = np.full(len(levels), np.floor(min(x.upper, _LARGEST_INTEGER)))
    while (high - low > 1).any():
        # A wide bracket is halved in orders of magnitude, as most counts are small.
        wide = high - low > 16 + 4 * np.minimum(abs(low), abs(high))
        magnitude = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        middle = np.floor(np.where(wide, magnitude, (low + high) / 2))
        above = reached(middle)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.where(levels == 1, np.floor(x.upper), high)


def moment(pdf: PDF, values: Resolved, given: Columns, *, central: bool) -> Array:
    """The mean, or the variance. One that does not exist is NaN, or infinite."""
    x = pdf.variables[0]
    if pdf.moments and pdf.is_uncut():
        return pdf.evaluate(lift(pdf.moments(**pdf.arguments)[central]), values, given)
    if x in pdf.integers:
        shape = np.broadcast_shapes(*(c.shape for c in given.values()))
        result = np.empty(shape)
        for index in np.ndindex(shape):
            row = {o: np.broadcast_to(c, shape)[index] for o, c in given.items()}
            columns, weights = weighted_points(pdf, values, {}, row)
            mean = weights @ columns[x]
            result[index] = weights @ (columns[x] - mean) ** 2 if central else mean
        return result
    # Moments about a point inside the distribution lose no digits.
    origin, whole = Symbol("origin", column=True), {x: (x.lower, x.upper)}
    at = invert(pdf, np.array(0.5), values, given)
    # The integrand vanishes at a peak, so the quadrature is shown its flanks.
    flanks = {
        Symbol("flank", column=True): invert(pdf, np.array(level), values, given)
        for level in (1e-3, 1 - 1e-3)
    }
    for power in (1, 2) if central else (1,):
        body = (x - origin) ** power * pdf.density()
        if isinstance(x, Category):
            integral = integrate_box(body, whole, frozenset())
        else:
            integral = integrate(body, x, x.lower, x.upper, list(flanks))
        if power == 1:
            integral = origin + join(abs(integral) < math.inf, stable(integral), math.nan)
        at = pdf.evaluate(stable(integral), values, {**given, **flanks, origin: at})
    return at
