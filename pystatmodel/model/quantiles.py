"""Distribution functions, their inverses and moments, for any PDF of one variable."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..expression import Expression, Symbol, integrate, lift, stable, substitute
from ..expression.evaluation import plan
from ..expression.features import landmarks
from ..expression.loops import centre_among
from ..expression.operations import join
from .axes import Coordinate
from .columns import Array, Columns
from .cubature import weighted_points
from .cumulative_table import CumulativeTable, table_of
from .regions import integrate_box
from .variables import Category

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

_END = Symbol("end", column=True)
_LARGEST_INTEGER = 2.0**52
#: Up to this many integrals take less time than a table.
_FEW = 150
#: A density or a distribution function is seldom asked for only once.
USUAL_CALLS = 20


def _tail(pdf: PDF, upper: bool, at: Array, values: Resolved, given: Columns) -> Array:
    """The probability below `at`, or above it."""
    x = pdf.variables[0]

    def side(above: bool) -> Array:
        limits = (_END, x.upper) if above else (x.lower, _END)
        tail = pdf.remember(("tail", above), lambda: stable(pdf.probability({x: limits})))
        return pdf.evaluate(tail, values, {**given, _END: at}, USUAL_CALLS)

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


def _is_costly(pdf: PDF) -> bool:
    """Whether each value of the distribution function takes an integral of its own."""
    x = pdf.variables[0]
    return pdf.remember("costly", lambda: plan((pdf.probability({x: (x.lower, _END)}),)).has_loops)


def _table(pdf: PDF, values: Resolved, given: Columns) -> CumulativeTable | None:
    x = pdf.variables[0]
    return None if given or pdf.is_discrete(x) else table_of(pdf, values, {}, {})


def cumulative(pdf: PDF, values: Resolved, columns: Columns) -> Array:
    x = pdf.variables[0]
    at, given = columns[x], {o: columns[o] for o in pdf.conditionals}
    lower_counts = pdf.is_discrete(x) and x.lower > -math.inf
    inside = (at >= x.lower if lower_counts else at > x.lower) & (at < x.upper)
    safe = np.where(inside, at, min(max(0.0, x.lower), x.upper))
    if at.size > _FEW and _is_costly(pdf) and (table := _table(pdf, values, given)):
        result = table.cdf(safe)
        if (left := np.isnan(result) & inside).any():
            result[left] = _tail(pdf, False, safe[left], values, given)
    else:
        result = _tail(pdf, False, safe, values, given)
    clipped = result.clip(0, 1)
    # Only rounding is clipped: a density that is negative somewhere is left to show.
    result = np.where(abs(result - clipped) < 1e-6, clipped, result)
    return np.where(inside, result, at >= x.upper)


def invert(pdf: PDF, levels: Array, values: Resolved, given: Columns) -> Array:
    """The least x whose cumulative probability reaches each level."""
    x = pdf.variables[0]
    if given:
        levels, *columns = np.broadcast_arrays(levels, *given.values())
        given = {o: column.ravel() for o, column in zip(given, columns, strict=True)}
    flat = levels.ravel()
    if pdf.is_discrete(x):
        return _invert_discrete(pdf, flat, values, given).reshape(levels.shape)
    result = _directly(pdf, flat, values, given)
    if not np.isnan(result).any():
        return result.reshape(levels.shape)
    result = np.where(flat == 0, x.lower, np.where(flat == 1, x.upper, result))
    # Near the top the upper tail is solved for, as 1 − cdf has lost its digits.
    for upper, rows in ((False, flat <= 0.9), (True, flat > 0.9)):
        if (rows := rows & np.isnan(result)).any():
            targets = 1 - flat[rows] if upper else flat[rows]
            own = {o: c[rows] for o, c in given.items()}
            result[rows] = _solve(pdf, upper, targets, values, own)
    return result.reshape(levels.shape)


def _directly(pdf: PDF, levels: Array, values: Resolved, given: Columns) -> Array:
    """Quantiles from a closed form or a table; NaN where those do not serve."""
    x, inside = pdf.variables[0], (levels > 0) & (levels < 1)
    levels, result = np.where(inside, levels, 0.5), np.array(np.nan)
    closed = pdf.quantile if pdf.has_shortcuts() else None
    # The inverse of a special function is slower than a table, once that is made.
    prefers_table = not closed or (len(levels) > 4 * _FEW and _is_costly(pdf))
    if prefers_table and (table := _table(pdf, values, given)):
        result = table.ppf(levels).clip(x.lower, x.upper)
    elif closed:
        with np.errstate(all="ignore"):
            result = closed(levels, x.lower, x.upper, **pdf.numeric_arguments(values, given))
        result = result.clip(x.lower, x.upper)
    return np.where(inside, result, np.nan)


def _solve(pdf: PDF, upper: bool, targets: Array, values: Resolved, given: Columns) -> Array:
    """Newton's method on the tail probability, kept inside a bracket that it halves otherwise."""
    x = pdf.variables[0]
    density = substitute(pdf.stable_density(), {x: _END})
    centres = np.broadcast_to(_centre(pdf, values, given), targets.shape)

    def coordinate(rows: Any) -> Coordinate:
        return Coordinate.around(x.lower, x.upper, centres[rows])

    low, high = (np.full(len(targets), coordinate(0).from_x(end)) for end in (x.lower, x.upper))
    result, previous = coordinate(np.s_[:]).to_x((low + high) / 2), np.full(len(targets), np.inf)
    if given and len(targets) > 4 * _FEW:  # one row's quantiles are a good start for all
        table = table_of(pdf, values, {}, {o: np.array(np.median(c)) for o, c in given.items()})
        start = table.ppf(1 - targets if upper else targets) if table else np.nan
        result = np.where((start > x.lower) & (start < x.upper), start, result)
    rows = np.arange(len(targets))
    for attempt in range(200):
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
        middle = (low[rows] + high[rows]) / 2
        if attempt > 40:  # next to a pole at zero, a quantile can have any magnitude
            middle = _between(low[rows], high[rows], 0.5, 1e-200)
        following = np.where(useful, at - step, space.to_x(middle))
        collapsed = high[rows] - low[rows] <= 4e-16 * np.maximum(abs(low[rows]), abs(high[rows]))
        close = abs(miss) <= 1e-9 * targets[rows]
        result[rows] = np.where(np.isnan(miss), np.nan, np.where(close & ~useful, at, following))
        previous[rows] = np.where(useful, abs(step), np.inf)
        rows = rows[~(close | collapsed | np.isnan(miss) | (following == at) & useful)]
        if not len(rows):
            break
    return result


def _between(low: Array, high: Array, shares: Any, unit: float) -> Array:
    """Points in a bracket; spaced by orders of magnitude above `unit`, if it spans several."""
    wide = high - low > 4 * (unit + np.maximum(low, -high).clip(0))
    orders = np.arcsinh(low / unit) * (1 - shares) + np.arcsinh(high / unit) * shares
    return np.where(wide, unit * np.sinh(orders), low + (high - low) * shares)


def _invert_discrete(pdf: PDF, levels: Array, values: Resolved, given: Columns) -> Array:
    x = pdf.variables[0]
    targets = np.maximum(levels * (1 - 1e-14), 1e-300)

    def reached(at: Array) -> Any:
        return cumulative(pdf, values, {**given, x: at}) >= targets

    if isinstance(x, Category):
        codes = np.sort(x.codes)
        return codes[sum((~reached(np.full(len(levels), c)) for c in codes[:-1]), 0 * (levels < 0))]
    if not given and len(levels) > 2:
        # All the outcomes between the extreme ones are cheaper than a search for each.
        inner = levels[levels < 1]
        extremes = np.array([inner.min(initial=0.5), inner.max(initial=0.5)])
        first, last = _invert_discrete(pdf, extremes, values, {})
        if last - first < 20 * len(levels):
            below = cumulative(pdf, values, {x: np.arange(first, last)})
            return np.where(levels == 1, np.floor(x.upper), first + np.searchsorted(below, targets))
    low = np.full(len(levels), np.ceil(max(x.lower, -_LARGEST_INTEGER)) - 1)
    high = np.full(len(levels), np.floor(min(x.upper, _LARGEST_INTEGER)))
    # A few brackets are each cut in many places, which costs no more than one.
    count, rows = 1 + 128 // (1 + len(levels)), np.arange(len(levels))
    shares = np.arange(1, count + 1)[:, None] / (count + 1)
    while (high - low > 1).any():
        cuts = np.floor(_between(low, high, shares, 4 * count))
        cuts = cuts.clip(np.minimum(low + 1, high), np.maximum(high - 1, low + 1))
        passed, edges = (~reached(cuts)).sum(axis=0), np.vstack([low, cuts, high])
        low, high = edges[passed, rows], edges[passed + 1, rows]
    return np.where(levels == 1, np.floor(x.upper), high)


def moment(pdf: PDF, values: Resolved, given: Columns, *, central: bool) -> Array:
    """The mean, or the variance. One that does not exist is NaN, or infinite."""
    x = pdf.variables[0]
    if pdf.moments and pdf.is_uncut():
        return pdf.evaluate(lift(pdf.moments(**pdf.arguments)[central]), values, given)
    shape = np.broadcast_shapes(*(c.shape for c in given.values()))

    def of_row(index: tuple[int, ...]) -> Any:
        row = {o: np.broadcast_to(c, shape)[index] for o, c in given.items()}
        if not pdf.is_discrete(x):
            table = table_of(pdf, values, {}, row)
            return table.moment(central) if table else math.nan
        columns, weights = weighted_points(pdf, values, {}, row)
        mean = weights @ columns[x]
        return weights @ (columns[x] - mean) ** 2 if central else mean

    # Integrals take all rows at once. A table costs more for each, but resolves poles.
    by_integrals = x not in pdf.integers and bool(given)
    result = _integrated(pdf, values, given, central) if by_integrals else np.full(shape, np.nan)
    for index in map(tuple, np.argwhere(np.isnan(result))):
        result[index] = of_row(index)
        if np.isnan(result[index]):
            return result if by_integrals else _integrated(pdf, values, given, central)
    return result


def _integrated(pdf: PDF, values: Resolved, given: Columns, central: bool) -> Array:
    x = pdf.variables[0]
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
