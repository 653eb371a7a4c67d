"""Finds out whether an unbinned likelihood jumps or bends as a parameter passes an event."""

from __future__ import annotations

import numpy as np

from ..compiler import compute
from ..expression import Expression
from ..expression.features import switches
from ..fitting import Smoothness
from ..model import PDF
from ..model.columns import Columns
from ..model.pdf import Resolved
from ..model.variables import Parameter, parameters_of

_STEP = 1e-6
_ROWS = 2000


def roughness(model: PDF, columns: Columns) -> tuple[Smoothness, tuple[Parameter, ...]]:
    """The least smoothness at any comparison between data and free parameters, and those.

    A user's own Crystal Ball compares them too, and is smooth; so each comparison is tried, by
    following the log-density across it.
    """
    level, rough = Smoothness.EXACT, {}
    log_density = model.log_density()
    for switch, zero in switches(log_density):
        free = [p for p in parameters_of(zero) if not p.fixed]
        if free and zero.varying and zero.varying <= columns.keys():
            values, rows = _generic_values(model), _rows(columns)
            if switch.op in ("floor", "locate"):  # of its many steps, one amid the data
                at = compute([switch], {**values, **rows})[0]
                zero = switch - min(np.floor(np.median(at)) + 0.5, at.max() - 0.5)
            found = _across(log_density, zero, values, rows)
            if found is None:
                bends = switch.op in ("absolute", "maximum", "minimum")
                found = Smoothness.KINKS if bends else Smoothness.JUMPS
            if found < Smoothness.EXACT:
                level = min(level, found)
                rough.update(dict.fromkeys(free))
    return level, tuple(rough) or corners(log_density, with_data=False)


def corners(formula: Expression, *, with_data: bool) -> tuple[Parameter, ...]:
    """The free parameters in which it may bend at a few values, such as the knots of a `Morph`."""
    found = (zero for n, zero in switches(formula) if n.op in ("less", "less_equal", "locate"))
    zeros = (zero for zero in found if with_data or not zero.varying)
    return tuple(p for p in parameters_of(*zeros) if not p.fixed)


def _rows(columns: Columns) -> Columns:
    """Some rows, and two more at the ends of the ranges, so that both sides are likely met."""
    rows = {}
    for o, column in columns.items():
        some = column[:: max(1, len(column) // _ROWS)]
        low, high = (column.min(), column.max()) if len(column) else (0.0, 1.0)
        reach = 10 * (high - low) or 1.0
        rows[o] = np.append(some, [max(o.lower, low - reach), min(o.upper, high + reach)])
    return rows


def _generic_values(model: PDF) -> Resolved:
    """Near the start, but off any coincidence there, such as two equal rates."""
    values = {}
    for k, p in enumerate(model.parameters):
        size = min(abs(p.value) or 1.0, p.upper - p.lower) * 1e-2 * (1 + k * 0.618 % 1)
        values[p] = p.value if p.fixed else p.value + (size if p.value + size < p.upper else -size)
    return values


def _across(
    log_density: Expression, zero: Expression, values: Resolved, rows: Columns
) -> Smoothness | None:
    """How smooth it is on a line between a row on each side of `zero`; None if there are none."""
    distance = compute([zero], {**values, **rows})[0]
    ends = []
    for side in (distance < 0, distance > 0):
        if not side.any():
            return None
        ranked = np.flatnonzero(side)[np.argsort(abs(distance[side]))]
        ends.append(ranked[len(ranked) // 4])

    def along(expression: Expression, steps: np.ndarray) -> np.ndarray:
        line = {o: c[ends[0]] + steps * (c[ends[1]] - c[ends[0]]) for o, c in rows.items()}
        return compute([expression], {**values, **line})[0]

    low, high = 0.0, 1.0
    for _ in range(4):
        steps = np.linspace(low, high, 1001)
        first = int(np.clip(np.argmax(along(zero, steps) >= 0), 1, 1000))
        low, high = steps[first - 1], steps[first]
    far_left, left, right, far_right = along(log_density, low + _STEP * np.array([-2, -1, 1, 2]))
    with np.errstate(invalid="ignore"):
        rises = left - far_left, far_right - right
        if not abs(right - left - sum(rises)) < 1e-8:
            return Smoothness.JUMPS
    return Smoothness.KINKS if abs(rises[1] - rises[0]) > 1e-3 * _STEP else Smoothness.EXACT
