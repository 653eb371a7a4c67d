"""Finds out whether a density is negative anywhere in its range."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..expression import ZERO, Expression, Symbol, derivative, grid_sum, lift, substitute, symbols
from ..expression.features import EDGE, landmarks, steps
from ..expression.operations import add_up, join, log, take
from .columns import Columns
from .variables import Category, Variable, span

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

#: Grid points on each axis, for one, two, and three or more variables.
_GRID = (64, 32, 16)
_CONDITIONAL_ROWS = 16
_ROUNDING = 1e-12


def is_non_negative(expression: Expression) -> bool:
    """Whether the ranges and bounds alone show that it is never negative."""
    return span(expression)[0] >= 0


def negativity(pdf: PDF, given: Columns) -> Expression:
    """An expression of the parameters that is above zero if `pdf` is negative somewhere.

    It looks on a grid. In one variable it also looks at the landmarks, and at the minimum that
    Newton's method finds from each grid point. Conditional observables take their values from some
    rows of `given`, the extreme ones among them.
    """
    continuous = [v for v in pdf.variables if not pdf.is_discrete(v)]
    body = _lifted_density(pdf)
    count = _along(body, continuous[0]) if len(continuous) == 1 else join(body < 0, 1, 0)
    return _over_grid(count, pdf, given)


def barrier(pdf: PDF, given: Columns) -> Expression:
    """−Σ ln(density) on the same grid: smooth, and without limit as the density nears zero."""
    body = _lifted_density(pdf)
    return _over_grid(join(body > 0, -log(body), 0), pdf, given)


def _lifted_density(pdf: PDF) -> Expression:
    """A density that only touches zero may round to just below it."""
    volume = math.prod(v.upper - v.lower for v in pdf.variables if not pdf.is_discrete(v))
    return pdf.stable_density() + _ROUNDING / volume


def _over_grid(count: Expression, pdf: PDF, given: Columns) -> Expression:
    """The sum over a grid of the observables that `count` still depends on."""
    continuous = [v for v in pdf.variables if not pdf.is_discrete(v)]
    for variable in pdf.variables:
        if variable in symbols(count):
            points = _grid(variable, _GRID[min(len(continuous), 3) - 1], variable in pdf.integers)
            count = grid_sum(count, variable, points)
    used = [s for s in symbols(count) if s in given]
    if used and len(given[used[0]]):
        ranks = np.linspace(0, len(given[used[0]]) - 1, _CONDITIONAL_ROWS).astype(int)
        rows = np.unique([np.argsort(given[s])[ranks] for s in used])
        k = Symbol("row", column=True)
        count = substitute(count, {s: take(given[s][rows], k) for s in used})
        count = grid_sum(count, k, np.arange(len(rows)))
    # What is left is conditional on another factor's variable, which can be anywhere in its range.
    for other in [o for o in pdf.conditionals if o in count.varying]:
        count = grid_sum(count, other, _grid(other, _GRID[-1], False))
    return count


def _grid(variable: Variable, count: int, whole: bool) -> Any:
    if isinstance(variable, Category):
        return variable.codes
    low, high = variable.lower, variable.upper
    if math.isfinite(high - low):
        points = np.linspace(low, high, count)
    else:
        centre = low if math.isfinite(low) else high if math.isfinite(high) else 0.0
        steps = np.geomspace(1e-6, 1e9, count)
        points = np.clip(np.concatenate([centre - steps, [centre], centre + steps]), low, high)
    return np.unique(np.clip(np.round(points), np.ceil(low), np.floor(high)) if whole else points)


def _along(body: Expression, x: Variable) -> Expression:
    t = Symbol("t", column=True)
    body = substitute(body, {x: t})
    slope = derivative(body, t)
    curvature = derivative(slope, t)

    def negative_at(point: Expression) -> Expression:
        inside = (point >= x.lower) & (point <= x.upper)
        return join(inside & (substitute(body, {t: point}) < 0), 1, 0)

    here = body < 0
    if curvature is not ZERO:
        here = here | negative_at(t - slope / curvature)
    marks = landmarks(body, t)
    # One loop takes the grid and the landmarks alike, so that the density is compiled just twice.
    k, points = Symbol("k", column=True), _grid(x, _GRID[0], False)
    for edges in (lookup.args[0].payload for lookup in steps(body, t).get(EDGE, ())):
        points = np.union1d(points, np.clip((edges[1:] + edges[:-1]) / 2, x.lower, x.upper))
    point = take(np.asarray(points), k)
    for position, mark in enumerate(marks, start=len(points)):
        point = join((k >= position) & (mark > x.lower) & (mark < x.upper), mark, point)
    return grid_sum(
        substitute(join(here, 1, 0), {t: point}), k, np.arange(len(points) + len(marks))
    )


def total_negativity(pdf: PDF, given: Columns) -> Expression:
    return add_up(_negativity(suspect, given) for suspect in pdf.may_be_negative())


def _negativity(pdf: PDF, given: Columns) -> Expression:
    if any(o in given for o in pdf.conditionals):
        return negativity(pdf, given)
    return pdf.remember("negativity", lambda: negativity(pdf, {}))


def negative_part(pdf: PDF, values: Resolved, given: Columns) -> PDF | None:
    """A PDF here that is negative somewhere at these values, and makes the whole so."""
    for suspect in pdf.may_be_negative():
        if suspect.evaluate(lift(_negativity(suspect, given)), values) > 0:
            inner = (negative_part(part, values, given) for part in suspect.parts())
            return next((found for found in inner if found), suspect)
    return None


def _describe_values(pdf: PDF, values: Resolved) -> str:
    listed = [f"{p.name} = {values[p]:g}" for p in pdf.parameters[:12]]
    return f" at {', '.join(listed)}" if listed else ""


def negative_message(pdf: PDF, values: Resolved, given: Columns) -> str | None:
    culprit = negative_part(pdf, values, given)
    if culprit is None:
        return None
    return (
        f"The density {culprit!r} is negative in part of its range"
        f"{_describe_values(culprit, values)}. Change those values or tighten their bounds, or "
        "use a shape that stays positive, such as Bernstein."
    )


def require_non_negative(pdf: PDF, values: Resolved, given: Columns) -> None:
    if message := negative_message(pdf, values, given):
        raise ValueError(message)


def why_undefined(pdf: PDF, values: Resolved, columns: Columns) -> str:
    """What to say when a density or its logarithm comes out as NaN."""
    given = {o: np.ravel(columns[o]) for o in pdf.conditionals if o in columns}
    if len({len(c) for c in given.values()}) > 1:
        given = {}
    return negative_message(pdf, values, given) or (
        f"{pdf!r} is undefined{_describe_values(pdf, values)}: its formula is NaN, or its integral "
        "over the range is zero or infinite, or is too wiggly or noisy for the quadrature. Check "
        "the formula, the values and the range."
    )
