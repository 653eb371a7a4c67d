"""The picture of an unbinned fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import display
from ...model import projection
from ...model.binning import MOST_BINS, Bins, choose_bins
from ...model.columns import Array
from ...model.pdf import Resolved
from ...model.plotting import chosen_variable, curves, plot_projection, slice_title
from ...model.projection import Projection, narrowed
from ...model.regions import Region, contains, read_region
from ...model.variables import Category, Variable, find
from .fitted import error_band, fit_label, plot_bins
from .regression import plot_regression, regressor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..result import FitResult
    from ..unbinned import UnbinnedTerm


def plot_events(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    *,
    observable: Any = None,
    ranges: Any = None,
    bins: Any = None,
    **options: Any,
) -> Axes:
    """Draw events: in a histogram, against a conditional observable, or, if one, as a line."""
    model = term.model
    key = regressor(model) if observable is None else observable
    x = chosen_variable(model, None) if key is None else find(key, model.observables, "observable")
    cut = read_region(ranges, model.observables if isinstance(ranges, dict) else [x], clip=True)
    region = narrowed(model, term.region, cut)
    is_measurement = term.rows == 1 and model.yield_ is None and term.weights is None
    if x in model.conditionals:
        ax = plot_regression(term, fit, ax, x, region, bins=bins, **options)
    elif is_measurement and bins is None:
        ax = _plot_measurement(term, fit, ax, x, region, options)
    else:
        ax = _plot_distribution(term, fit, ax, x, region, bins=bins, **options)
    display.add_title(ax, slice_title(cut, x))
    return ax


def _plot_measurement(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    x: Variable,
    region: Region,
    options: dict[str, Any],
) -> Axes:
    options = {k: v for k, v in options.items() if k not in ("band", "pulls")}
    seen, view = float(term.table.columns[x][0]), _view(term, x, region)
    options.setdefault("label", fit_label(fit))
    ax = plot_projection(view, fit.resolved, ax, including=seen, **options)
    display.mark_observed(ax, x.codes.index(seen) + 0.5 if isinstance(x, Category) else seen)
    return ax


def _plot_distribution(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    x: Variable,
    region: Region,
    /,
    *,
    bins: Any = None,
    components: Any = True,
    band: float = False,
    **options: Any,
) -> Axes:
    values = fit.resolved
    fitted = term.copy_with(model=term.fitted_model(values))
    view, discrete = _view(fitted, x, region), fitted.model.is_discrete(x)
    parts = projection.components(fitted.model, x, components)

    def seen_at(at: Resolved) -> tuple[float, Projection]:
        """The number of events expected, and the projection, at any values."""
        if fitted.model is term.model:
            return term.expected_events(at), view
        other = term.copy_with(model=term.fitted_model(at))
        return other.expected_events(at), _view(other, x, region)

    def in_bins(at: Resolved, part: projection.Component | None = None) -> Array:
        events, own = seen_at(at)
        return events * own.bins(at, grid.lower, grid.upper, part)

    def on_curve(at: Resolved) -> Array:
        events, own = seen_at(at)
        return np.where(np.isnan(total), np.nan, events * own.density(at, along))

    columns = term.columns()
    shown = slice(None) if region == term.region else contains(region, columns)
    points, weights = columns[x][shown], None if term.weights is None else term.weights[shown]
    bins = 50 if bins is None and term.origin else bins
    grid = choose_bins(x, discrete, region, points, weights, bins)
    expected = in_bins(values)
    if discrete:
        options["components"] = {name: in_bins(values, part) for name, part in parts.items()}
    else:
        along, total, lines = curves(view, values, parts, grid.edges[0], grid.edges[-1], {})
        scale = seen_at(values)[0]
        options |= {"x": along, "total": scale * total}
        options["components"] = {name: scale * line for name, line in lines.items()}
        # In bins much wider than a peak, the curve towers over the points that it fits.
        while bins is None and 2 * len(expected) <= MOST_BINS:
            if not np.any(scale * total > 1.5 * np.max(expected / np.diff(grid.edges))):
                break
            halved = np.union1d(grid.edges, (grid.edges[1:] + grid.edges[:-1]) / 2)
            grid = choose_bins(x, False, region, points, weights, halved)
            expected = in_bins(values)
    options["band"] = error_band(fit, in_bins if discrete else on_curve, term.parameters, band)

    probes = grid.lower if discrete else (grid.edges[:-1] + grid.edges[1:]) / 2
    gaps = np.where(contains(region, {x: probes}), 1, np.nan)
    if term.origin:  # Asimov rows are quadrature points, which say nothing of these bins
        counts = in_bins({p: term.truth.get(p.name, values[p]) for p in term.parameters})
    else:
        counts = _counts(x, region, grid, points, weights)
    if term.weighted and weights is not None:
        options["variances"] = _counts(x, region, grid, points, weights**2) * gaps
    return plot_bins(fit, x, grid, counts * gaps, expected, ax=ax, **options)


def _counts(x: Variable, region: Region, grid: Bins, points: Array, weights: Array | None) -> Array:
    if isinstance(x, Category):
        points = np.argmax(points[:, None] == grid.lower, axis=1) + 0.5
    # An event on the upper end of a sideband belongs to the bin below it.
    edges = grid.edges.copy()
    ends = np.isin(edges[1:], [high for _, high in region.get(x, ())])
    edges[1:][ends] = np.nextafter(edges[1:][ends], np.inf)
    return np.histogram(points, edges, weights=weights)[0]


def _view(term: UnbinnedTerm, x: Variable, region: Region) -> Projection:
    """The projection whose whole, over the fitted region, is one."""
    rows = {o: term.table.columns[o] for o in term.model.conditionals}
    if not rows:
        return Projection(term.model, x, region, acceptance=term.acceptance())
    kept = contains(region, rows)
    if not kept.any():
        raise ValueError(f"No event has {[o.name for o in rows]} in these ranges.")
    weights = np.ones(len(kept)) if term.weights is None else term.weights
    rows, shares = {o: column[kept] for o, column in rows.items()}, weights[kept] / weights.sum()
    return Projection(term.model, x, region, rows, shares, term.acceptance())
