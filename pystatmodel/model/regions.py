"""Parts of the observables' ranges, and integrals over them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, Operand, grid_sum, integrate, lift, placeholder, substitute
from ..expression.operations import add_up, join
from .arguments import one_or_many
from .variables import Category, Variable, find, number

#: One interval, ends included, for some variables. The ends may be expressions.
Box: TypeAlias = Mapping[Variable, tuple[Operand, Operand]]
#: Disjoint, ascending intervals for some variables.
Region: TypeAlias = dict[Variable, tuple[tuple[float, float], ...]]
_MOST_NESTED = 6
_MOST_TERMS = 1_000_000


def read_region(ranges: Any, variables: Sequence[Variable], *, clip: bool = False) -> Region:
    """`ranges` as users give them: {variable: (lo, hi), or a list of those, or states}.

    With `clip`, what lies outside a variable's range is dropped; otherwise it is an error.
    """
    if ranges is None:
        return {}
    if not isinstance(ranges, Mapping):
        if len(variables) != 1:
            raise TypeError(f"Ranges are given as {{observable: (lower, upper)}}, not {ranges!r}.")
        ranges = {variables[0]: ranges}
    found = {find(key, variables, "observable"): parts for key, parts in ranges.items()}
    return {v: _intervals(v, parts, clip) for v, parts in found.items()}


def _intervals(variable: Variable, parts: Any, clip: bool) -> tuple[tuple[float, float], ...]:
    parts = one_or_many(parts)
    if isinstance(variable, Category):
        return tuple((code, code) for code in sorted({variable.code(state) for state in parts}))
    what = f"range of '{variable.name}'"
    pairs = parts if parts and isinstance(parts[0], Iterable) else [parts]
    intervals = []
    for pair in pairs:
        if not isinstance(pair, Iterable) or len(ends := list(pair)) != 2:
            raise TypeError(f"A {what} is (lower, upper) or a list of those, not {parts!r}.")
        low = variable.lower if ends[0] is None else number(ends[0], f"An end of a {what}")
        high = variable.upper if ends[1] is None else number(ends[1], f"An end of a {what}")
        if low > high:
            raise ValueError(f"The {what}, ({low:g}, {high:g}), is reversed.")
        beyond = -math.inf < low < variable.lower or variable.upper < high < math.inf
        if beyond and not clip:
            raise ValueError(
                f"The {what}, ({low:g}, {high:g}), reaches outside the observable's own "
                f"({variable.lower:g}, {variable.upper:g}). Narrow the one or widen the other."
            )
        intervals.append((max(low, variable.lower), min(high, variable.upper)))
    merged: list[tuple[float, float]] = []
    for low, high in sorted(i for i in intervals if i[0] <= i[1]):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def intervals_of(region: Region, variable: Variable) -> tuple[tuple[float, float], ...]:
    return region.get(variable, ((variable.lower, variable.upper),))


def boxes(region: Region, variables: Sequence[Variable]) -> list[Box]:
    """Disjoint boxes in all of `variables` that make up the region."""
    choices = itertools.product(*(intervals_of(region, v) for v in variables))
    return [dict(zip(variables, choice, strict=True)) for choice in choices]


def with_symbolic_ends(region: Region, integers: frozenset[Variable]) -> tuple[Any, Any]:
    """The region with columns for those of its ends that may be, and the columns' values."""
    numbers: dict[Expression, float] = {}

    def symbolic(v: Variable, end: float) -> Operand:
        if end in (v.lower, v.upper):
            return end
        numbers[symbol := placeholder(f"end {len(numbers)}")] = end
        return symbol

    def intervals(v: Variable) -> Iterator[tuple[Operand, Operand]]:
        for low, high in region[v]:
            whole = (low, high) == (v.lower, v.upper)
            # A sum needs to know its terms, and a box in many variables its ends.
            if isinstance(v, Category) or v in integers or len(region) > 3:
                yield low, high
            elif low < 0 < high and math.isinf(low) != math.isinf(high) and not whole:
                # A half line is measured from its end, which if far away costs a peak its digits.
                yield from ((symbolic(v, low), 0.0), (0.0, symbolic(v, high)))
            else:
                yield symbolic(v, low), symbolic(v, high)

    return {v: tuple(intervals(v)) for v in region}, numbers


def contains(region: Region, columns: Mapping[Any, Any]) -> NDArray[np.bool_]:
    """Which rows lie in the region, and in the ranges of the variables that it leaves out."""

    def inside(variable: Variable, column: Any) -> Any:
        parts = [(column >= a) & (column <= b) for a, b in intervals_of(region, variable)]
        return functools.reduce(operator.or_, parts) if parts else np.zeros(np.shape(column), bool)

    tests = [inside(variable, column) for variable, column in columns.items()]
    return np.asarray(functools.reduce(operator.and_, tests) if tests else True)


def is_whole(variable: Variable, limits: tuple[Operand, Operand]) -> bool:
    low, high = map(lift, limits)
    return low is lift(variable.lower) and high is lift(variable.upper)


def integrate_box(body: Expression, box: Box, integers: frozenset[Variable]) -> Expression:
    """Integrate numerically over the box; categories and `integers` are summed."""
    nested = [v.name for v in box if v in body.varying and not isinstance(v, Category)]
    if len(nested) > _MOST_NESTED:
        raise ValueError(
            f"A numerical integral over {nested} would take hours; the limit is {_MOST_NESTED} "
            "variables. Write the model as a Product or Mixture of PDFs in fewer of them."
        )
    for variable in sorted(box, key=lambda v: isinstance(v, Category) or v in integers):
        low, high = map(lift, box[variable])
        if not (isinstance(variable, Category) or variable in integers):
            body = integrate(body, variable, low, high)
        elif isinstance(variable, Category):
            terms = ((c, substitute(body, {variable: c})) for c in variable.codes)
            body = add_up(join((low <= c) & (high >= c), term, 0) for c, term in terms)
        else:
            body = _sum_integers(body, variable, low, high)
    return body


def _sum_integers(
    body: Expression, variable: Variable, low: Expression, high: Expression
) -> Expression:
    first = float(low) if low.op == "constant" else variable.lower
    last = float(high) if high.op == "constant" else variable.upper
    if not last - first < _MOST_TERMS:
        raise ValueError(
            f"This model is summed over the whole numbers in the range of '{variable.name}', so "
            f"that range must be finite and hold under {_MOST_TERMS} of them. Narrow it."
        )
    k = Variable("k", column=True)
    term = join((low <= k) & (high >= k), substitute(body, {variable: k}), 0)
    return grid_sum(term, k, np.arange(math.ceil(first), math.floor(last) + 1))
