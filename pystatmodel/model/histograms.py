"""Takes bins and contents from UHI histograms and NumPy's, and matches their axes to variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .columns import Array, read_column
from .variables import Category, Variable, suggestion


@dataclass(frozen=True)
class Histogram:
    """Contents, with an axis for each variable, in their order."""

    #: For each axis, the bins' lower and upper ends. A category's are both its state's number.
    lower: tuple[Array, ...]
    upper: tuple[Array, ...]
    counts: Array
    #: Sums of squared weights; None if the entries were not weighted.
    variances: Array | None
    #: What the underflow and overflow bins hold.
    outside: float = 0.0

    def edges(self, axis: int) -> Array:
        return np.append(self.lower[axis], self.upper[axis][-1])


def is_histogram(data: Any) -> bool:
    """Whether it follows the UHI protocol, or is what NumPy's or Matplotlib's functions return."""
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return True
    data = _without_artists(data)
    if not (isinstance(data, tuple) and 1 < len(data) < 9):
        return False
    return all(hasattr(part, "__len__") and len(part) for part in data) and (
        np.ndim(data[0]) > 1 or len(data[0]) != len(data[1]) or hasattr(data[1][0], "__len__")
    )


def _without_artists(data: Any) -> Any:
    """Matplotlib's `hist` returns what it drew after the counts and the edges."""
    last = data[-1] if isinstance(data, tuple) and len(data) > 2 else None
    drawn = last[0] if isinstance(last, list) and last else last
    return data[:-1] if type(drawn).__module__.startswith("matplotlib.") else data


def read_histogram(data: Any, variables: Sequence[Variable], *, counted: bool = True) -> Histogram:
    """Named axes are matched by name; unnamed ones go with the variables in order.

    Unless the contents must have been `counted`, a density is taken too, as its bins' shares.
    """
    if not is_histogram(data):
        raise TypeError(
            "Expected a histogram: one from hist, boost-histogram or uproot, or the pair "
            f"(counts, edges) that numpy.histogram returns; got {type(data).__name__}."
        )
    if isinstance(data := _without_artists(data), tuple):
        nested = len(data) == 2 and hasattr(data[1][0], "__len__")
        axes, counts, variances, outside = data[1] if nested else data[1:], data[0], None, 0.0
    else:
        axes = list(data.axes)
        counts, variances, outside = _contents(data)
    if len(axes) != len(variables):
        raise ValueError(
            f"The histogram has {len(axes)} axes, but the model has {[v.name for v in variables]}. "
            "Project the histogram, or take the model's marginal()."
        )
    counts = read_column(counts, "bin contents")
    order = _match(axes, variables)
    bins = [_bins(axes[k], v) for k, v in zip(order, variables, strict=True)]
    shape = tuple(len(low) for low, _ in bins)
    if counts.ndim != len(order) or counts.transpose(order).shape != shape:
        raise ValueError(
            f"The histogram's contents have shape {counts.shape}, but its edges make {shape} bins. "
            "Give (counts, edges), with one more edge than bins."
        )
    if variances is not None:
        variances = read_column(variances, "bin variances")
        variances = None if np.array_equal(variances, counts) else variances.transpose(order).copy()
    lower, upper = zip(*bins, strict=True)
    counts = counts.transpose(order).copy()
    shares = counts * math.prod(np.ix_(*(high - low for low, high in bins)))
    if isinstance(data, tuple) and abs(shares.sum() - 1) < 1e-9 and np.any(counts % 1):
        if counted:
            raise ValueError(
                "This histogram is a density: its contents times its bin widths add up to 1, so "
                "the number of events is lost. Make it without density=True. If these are counts "
                "after all, put them in a `hist` histogram with Weight() storage."
            )
        counts = shares
    return Histogram(lower, upper, counts, variances, outside)


def _contents(histogram: Any) -> tuple[Any, Any, float]:
    if str(getattr(histogram, "kind", "COUNT")).upper().endswith("MEAN"):
        raise ValueError("This histogram is a profile: it holds means, not counts.")
    counts, variances = histogram.values(), histogram.variances()
    if variances is None and np.any(np.asarray(counts) % 1):
        raise ValueError(
            "This histogram was filled with weights, or scaled, but keeps no variances. Give it "
            "Weight() storage; or, to take its contents as counts, pass (contents, edges)."
        )
    has_flow = "flow" in histogram.values.__code__.co_varnames
    outside = np.sum(histogram.values(flow=True)) - np.sum(counts) if has_flow else 0.0
    return counts, variances, float(outside) if abs(outside) > 1e-9 * abs(np.sum(counts)) else 0.0


def _match(axes: Sequence[Any], variables: Sequence[Variable]) -> list[int]:
    """For each variable, its axis."""
    names = [getattr(axis, "name", None) for axis in axes]
    named = {v: names.index(v.name) for v in variables if v.name in names}
    rest = [k for k in range(len(axes)) if k not in named.values()]
    if len(rest) > 1 and all(names[k] for k in rest):
        missing = next(v.name for v in variables if v not in named)
        raise ValueError(f"The histogram has no axis '{missing}'. {suggestion(missing, names)}")
    return [named[v] if v in named else rest.pop(0) for v in variables]


def _bins(axis: Any, variable: Variable) -> tuple[Array, Array]:
    if hasattr(axis, "traits") and axis.traits.discrete:
        states = list(axis)
        if isinstance(variable, Category):
            codes = np.array([variable.code(state) for state in states])
            return codes, codes
        first = read_column(states, variable.name)
        return first, first + 1
    if hasattr(axis, "traits"):
        low, high = np.array([tuple(axis[k]) for k in range(len(axis))], dtype=float).T
    else:
        edges = read_column(axis, f"bin edges of {variable.name}")
        low, high = edges[:-1], edges[1:]
    if not (np.all(high > low) and np.isfinite([low, high]).all() and len(low)):
        raise ValueError(f"The bin edges of '{variable.name}' must be finite and increase.")
    if isinstance(variable, Category):
        held = [[c for c in variable.codes if a <= c < b] for a, b in zip(low, high, strict=True)]
        if any(len(codes) != 1 for codes in held):
            raise ValueError(f"Each bin of category '{variable.name}' must hold one of its states.")
        return np.ravel(held), np.ravel(held)
    return low.copy(), high.copy()
