"""Pictures of a PDF alone."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from ..expression import Symbol
from ..expression.operations import hidden_as_zero
from .binning import Bins, extent
from .columns import Array, Columns, as_rows, read_columns
from .pdf import PDF, Resolved
from .projection import Component, Projection, components, narrowed
from .regions import Region, contains, intervals_of, read_region
from .variables import Category, Values, Variable, find

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def label_of(x: Variable) -> str:
    return display.axis_label(x.name, x.label, x.unit)


def chosen_variable(pdf: PDF, key: Any) -> Variable:
    """The variable called `key`; by default the first that is not a category."""
    if key is None:
        return min(pdf.variables, key=lambda v: isinstance(v, Category))
    return find(key, pdf.variables, "observable")


def slice_title(cut: Region, x: Variable) -> str:
    """The cuts on the other observables, in words."""
    parts = []
    for v, intervals in cut.items():
        if isinstance(v, Category) and v is not x:
            states = Bins.of_category(v, (code for code, _ in intervals)).names
            parts.append(f"{v.name} = {' or '.join(states or ())}")
        elif v is not x:
            parts.append(" or ".join(f"{a:g} ≤ {v.name} ≤ {b:g}" for a, b in intervals))
    return ", ".join(parts)


def model_extent(view: Projection, values: Resolved) -> tuple[float, float]:
    intervals = intervals_of(view.region, view.x)
    low, high = intervals[0][0], intervals[-1][1]
    if math.isfinite(high - low):
        return low, high
    points, widths = view.axis(values, low, high).quadrature(8)
    weights = np.nan_to_num(view.density(values, points), posinf=0).clip(0) * widths
    return extent(points, weights, low, high)


def curves(
    view: Projection,
    values: Resolved,
    parts: dict[str, Component],
    low: float,
    high: float,
    shown: Region,
) -> tuple[Array, Array, dict[str, Array]]:
    """Points, and the total and each part there; NaN outside `shown`."""
    ends = np.ravel(intervals_of(shown, view.x))
    points = np.union1d(view.points(values, low, high), ends[(ends > low) & (ends < high)])
    gaps = np.where(contains(shown, {view.x: points}), 1, np.nan)
    total, *rest = (gaps * view.density(values, points, part) for part in (None, *parts.values()))
    return points, total, dict(zip(parts, rest, strict=True))


def plot_pdf(
    pdf: PDF,
    ax: Axes | None = None,
    values: Values = None,
    *,
    observable: Any = None,
    ranges: Any = None,
    given: Any = None,
    **options: Any,
) -> Axes:
    """Draw the density of `observable`, with the other variables integrated over `ranges`.

    A pair of observables gives a map. A conditional PDF is averaged over the rows of `given`.
    `components` is false, or lists those to draw. Other options go to `display.plot_curves`.
    A blinding offset counts as zero.
    """
    hidden = hidden_as_zero(pdf.ingredients())
    pdf = pdf.substituted(hidden) if hidden else pdf
    if pdf.conditionals and given is None:
        names = ", ".join(f"'{o.name}': …" for o in pdf.conditionals)
        raise ValueError(f"This PDF is conditional, so plot needs given={{{names}}}.")
    columns = read_columns(given, pdf.conditionals) if pdf.conditionals else {}
    rows = as_rows(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))
    if not all(map(len, rows.values())):
        raise ValueError("`given` has no rows to average over.")
    resolved = pdf._resolved(values, rows)
    region = narrowed(pdf, {}, read_region(ranges, pdf.variables, clip=True))
    if isinstance(observable, list | tuple):
        return _plot_map(pdf, ax, resolved, observable, region, rows, options)
    x = chosen_variable(pdf, observable)
    ax = plot_projection(_averaged(pdf, x, region, rows), resolved, ax, **options)
    display.add_title(ax, slice_title(region, x))
    return ax


def _averaged(pdf: PDF, x: Variable, region: Region, rows: Columns) -> Projection:
    count = max(map(len, rows.values()), default=1)
    return Projection(pdf, x, region, rows, np.full(count, 1 / count))


def plot_projection(
    view: Projection,
    values: Resolved,
    ax: Axes | None,
    *,
    including: float | None = None,
    **options: Any,
) -> Axes:
    """Draw a projection as a probability, over a range that takes in `including`."""
    x = view.x
    parts = components(view.pdf, x, options.pop("components", True))
    low, high = model_extent(view, values)
    if including is not None:
        margin = 0.05 * (high - low)
        low = max(min(low, including - margin), x.lower)
        high = min(max(high, including + margin), x.upper)
    options.setdefault("xlabel", label_of(x))
    if not view.pdf.is_discrete(x):
        lines = curves(view, values, parts, low, high, view.region)
        return display.plot_curves(*lines, ax=ax, **options)
    bins = Bins.of_category(x, x.codes) if isinstance(x, Category) else Bins.of_integers(low, high)
    total, *rest = (view.bins(values, bins.lower, bins.upper, p) for p in (None, *parts.values()))
    options = {"ylabel": "Probability", "categories": bins.names} | options
    return display.plot_curves(
        bins.edges, total, dict(zip(parts, rest, strict=True)), ax=ax, **options
    )


def _plot_map(
    pdf: PDF,
    ax: Axes | None,
    values: Resolved,
    keys: Iterable[Symbol | str],
    region: Region,
    rows: Columns,
    options: dict[str, Any],
) -> Axes:
    pair = [chosen_variable(pdf, key) for key in keys]
    if len(set(pair)) != 2 or any(pdf.is_discrete(v) for v in pair):
        raise ValueError(f"A map is of two continuous observables, not {pair}.")
    views = [_averaged(pdf, v, region, rows) for v in pair]
    x, y = (np.linspace(*model_extent(view, values), 121) for view in views)
    across, along = ((e[1:] + e[:-1]) / 2 for e in (x, y))
    grid = np.meshgrid(across, along, indexing="ij")
    density = views[0].density(values, grid[0].ravel(), also={pair[1]: grid[1].ravel()})
    options = {"xlabel": label_of(pair[0]), "ylabel": label_of(pair[1])} | options
    return display.plot_density_2d(x, y, density.reshape(grid[0].shape), ax=ax, **options)
