"""The picture of a binned fit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import display
from ...expression import Expression, stable
from ...model import projection
from ...model.binning import Bins
from ...model.columns import Array
from ...model.pdf import Resolved
from ...model.plotting import chosen_variable, slice_title
from ...model.regions import read_region
from ...model.variables import Category
from .fitted import error_band, plot_bins

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..binned import BinnedTerm
    from ..result import FitResult


def plot_histogram(
    term: BinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    *,
    observable: Any = None,
    ranges: Any = None,
    components: Any = True,
    band: float = False,
    **options: Any,
) -> Axes:
    """Draw a histogram's fitted bins, summed over its other axes, and the model across gaps."""
    from ..binned import SCALE, select_bins

    if options.pop("bins", None) is not None:
        raise ValueError("A binned fit is drawn in the bins that were fitted; leave out `bins`.")
    histogram, values = term.observed, fit.resolved
    model = term.fitted_model(values)
    x = chosen_variable(model, observable)
    cut = read_region(ranges, model.variables if isinstance(ranges, dict) else [x], clip=True)
    axis, region = model.variables.index(x), projection.narrowed(model, term.region, cut)
    axes = [
        select_bins(v, low, high, region, v in model.integers)
        for v, low, high in zip(model.variables, histogram.lower, histogram.upper, strict=True)
    ]
    selected = [used for used, _, _ in axes]
    if not all(used.any() for used in selected):
        raise ValueError(f"No fitted bin lies in the ranges {ranges!r}.")
    first, last = np.flatnonzero(selected[axis])[[0, -1]]
    window = slice(first, last + 1)
    gaps = np.where(selected[axis], 1, np.nan)[window]
    selected[axis] = np.isin(np.arange(len(selected[axis])), range(first, last + 1))
    drawn = np.asarray(math.prod(np.ix_(*(1 * used for used in selected)))) > 0
    unfitted = drawn & ~term.included

    def projected(contents: Array) -> Array:
        return np.bincount(np.nonzero(drawn)[axis] - first, contents).astype(float)

    def masses(mass: Expression, at: Resolved, bins: Any) -> Array:
        ends: dict[Any, Array] = {}
        for v, (_, low, high), k in zip(model.variables, axes, np.nonzero(bins), strict=True):
            ends |= zip(term.box[v], (low[k], high[k]), strict=True)
        return model.evaluate(stable(mass), at, ends)

    def expected(at: Resolved) -> Array:
        counts = np.zeros(drawn.shape)
        counts[term.included] = term.expected_counts(at) / term.table.columns[SCALE]
        if unfitted.any():
            mass = term.model.probability(term.box)
            scale = counts.sum() / masses(mass, at, term.included).sum()
            counts[unfitted] = scale * masses(mass, at, unfitted)
        return counts[drawn]

    total, whole = expected(values), masses(model.probability(term.box), values, drawn)
    scale = np.divide(total, whole, out=np.zeros(len(whole)), where=whole != 0)
    options["components"] = {
        name: projected(scale * masses(part.mass(term.box), values, drawn))
        for name, part in projection.components(model, x, components).items()
    }
    options["band"] = error_band(fit, lambda at: projected(expected(at)), term.parameters, band)
    if histogram.variances is not None:
        options["variances"] = projected(histogram.variances[drawn]) * gaps
    lower, upper = histogram.lower[axis][window], histogram.upper[axis][window]
    edges = np.append(lower, upper[-1])
    if isinstance(x, Category):
        bins = Bins.of_category(x, lower)
    else:
        bins = Bins(np.ceil(edges) - 0.5 if x in model.integers else edges, lower, upper)
    counts = projected(histogram.counts[drawn]) * gaps
    ax = plot_bins(fit, x, bins, counts, projected(total), ax=ax, **options)
    display.add_title(ax, slice_title(cut, x))
    return ax
