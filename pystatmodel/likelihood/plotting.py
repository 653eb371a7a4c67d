"""Pictures of a fit: the data, the model's projection over them, and the pulls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from ..expression import stable
from ..model import projection
from ..model.columns import Array, Columns
from ..model.pdf import Resolved
from ..model.plotting import (
    Bins,
    chosen_variable,
    curves,
    extent,
    label_of,
    plot_projection,
    slice_title,
)
from ..model.projection import Projection, is_discrete, narrowed
from ..model.regions import Region, contains, intervals_of, read_region
from ..model.variables import Category, Parameter, Variable, find, suggestion
from .term import Term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .base import BaseLikelihood
    from .binned import BinnedTerm
    from .result import FitResult
    from .unbinned import UnbinnedTerm

_MOST_PANELS = 25
#: The step of a band's differences, in errors.
_STEP = 1e-3

_MOST_BINS = 100


def pictured(likelihood: BaseLikelihood) -> list[Term]:
    return [term for term in likelihood.terms if term.has_picture]


def channels_of(likelihood: BaseLikelihood) -> dict[Any, BaseLikelihood]:
    """The channels of a simultaneous likelihood, by label or position; none for another."""
    from .simultaneous import SimultaneousLikelihood

    return likelihood.channels if isinstance(likelihood, SimultaneousLikelihood) else {}


def channel_of(likelihood: BaseLikelihood, label: Any) -> BaseLikelihood | None:
    """The channel with this label or position; a nested one is found too."""
    channels = channels_of(likelihood)
    if label in channels:
        return channels[label]
    if isinstance(label, int):
        return dict(enumerate(channels.values())).get(label)
    return next(filter(None, (channel_of(inner, label) for inner in channels.values())), None)


def unknown_channel(likelihood: BaseLikelihood, label: Any) -> ValueError:
    return ValueError(
        f"There is no channel {label!r}. {suggestion(label, channels_of(likelihood))}"
    )


def _panels(likelihood: BaseLikelihood, title: str) -> list[tuple[str, Term]]:
    if not (channels := channels_of(likelihood)):
        return [(title, term) for term in pictured(likelihood)]
    found = []
    for label, channel in channels.items():
        name = label if isinstance(label, str) else f"channel {label}"
        found += _panels(channel, f"{title}: {name}" if title else name)
    return found


def plot_likelihood(fit: FitResult, ax: Any, channel: Any, options: dict[str, Any]) -> Axes:
    """Draw one channel, or a grid of them, and return the first main axes."""
    likelihood, title = fit.likelihood, ""
    if channel is not None:
        if (chosen := channel_of(likelihood, channel)) is not None:
            likelihood, title = chosen, channel if isinstance(channel, str) else ""
        elif len(pictured(likelihood)) == 1 and not hasattr(pictured(likelihood)[0], "table"):
            options = {**options, "channel": channel}  # the term has channels of its own
        else:
            raise unknown_channel(likelihood, channel)
    panels = _panels(likelihood, title)
    if not panels:
        raise TypeError(
            "This likelihood has no data to draw. ProfileLikelihood(likelihood, parameter).plot() "
            "shows its shape, and fit.plot_correlation() the correlations."
        )
    if ax is None:
        axes = display.new_grid(len(panels), _MOST_PANELS) if len(panels) > 1 else [None]
    elif len(axes := list(np.ravel(ax))) < len(panels):
        raise ValueError(
            f"This fit has {len(panels)} channels to draw. Choose one with channel=, "
            "or give as many axes, or none."
        )
    drawn = []
    for (name, term), own in zip(panels, axes, strict=False):
        drawn.append(main := term.plot(fit, own, **options))
        if name and (len(panels) > 1 or title):
            main.set_title(", ".join(filter(None, [display.plain(name), main.get_title()])))
    return drawn[0]


def fitted_values(fit: FitResult) -> Resolved:
    return fit.likelihood.values_at(fit.minimum.point)


def fit_label(fit: FitResult) -> str:
    return "Fit" if fit.valid else "Invalid fit"


def error_band(
    fit: FitResult,
    function: Callable[[Resolved], Array],
    parameters: Iterable[Parameter],
    sigmas: float,
) -> tuple[Array, Array] | None:
    """function ± sigmas · √(gᵀ C g) at the fitted values; None for zero `sigmas`."""
    if not sigmas:
        return None
    if not fit.valid:
        raise ValueError(f"An error band needs a valid fit: {fit.status}")
    values = fitted_values(fit)
    centre = function(values)
    varied = [p for p in parameters if fit.errors.get(p, 0) > 0]
    slopes = np.zeros((len(varied), len(centre)))
    for slope, p in zip(slopes, varied, strict=True):
        step = min(_STEP * fit.errors[p], (p.upper - p.lower) / 2)
        step = step if values[p] + step <= p.upper else -step
        slope[:] = (function({**values, p: values[p] + step}) - centre) / step
    where = [fit.likelihood.index(p) for p in varied]
    variance = np.sum(slopes * (fit.covariance[np.ix_(where, where)] @ slopes), axis=0)
    error = sigmas * np.sqrt(variance.clip(0))
    return centre - error, centre + error


def plot_events(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    *,
    observable: Any = None,
    ranges: Any = None,
    **options: Any,
) -> Axes:
    """Draw events: in a histogram, against a conditional observable, or, if one, as a line."""
    from .regression import plot_regression, regressor

    model = term.model
    x = (
        regressor(model)
        if observable is None
        else find(observable, model.observables, "observable")
    )
    x = chosen_variable(model, None) if x is None else x
    cut = read_region(ranges, model.observables if isinstance(ranges, dict) else [x], clip=True)
    region = narrowed(term.region, cut)
    if x in model.conditionals:
        ax = plot_regression(term, fit, ax, x, region, **options)
    else:
        ax = _plot_distribution(term, fit, ax, x, region, **options)
    ax.set_title(slice_title(cut, x) or ax.get_title())
    return ax


def _plot_distribution(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    x: Variable,
    region: Region,
    *,
    bins: Any = None,
    components: Any = True,
    band: float = False,
    **options: Any,
) -> Axes:
    values = fitted_values(fit)
    model = term.fitted_model(values)
    columns: Columns = {o: term.table.columns[o] for o in model.observables}
    weights = np.ones(len(columns[x])) if term.weights is None else term.weights
    view = _view(term.copy_with(model=model), x, region, weights)
    if term.rows == 1 and model.yield_ is None and term.weights is None and bins is None:
        options.pop("pulls", None)
        seen = float(columns[x][0])
        options = {"label": fit_label(fit), "components": components} | options
        ax = plot_projection(view, values, ax, including=seen, **options)
        display.mark_observed(ax, x.codes.index(seen) + 0.5 if isinstance(x, Category) else seen)
        return ax

    shown = contains(region, columns)
    bins = 50 if bins is None and term.origin else bins
    points, weights = columns[x][shown], weights[shown]
    grid = choose_bins(x, is_discrete(model, x), region, points, weights, bins)
    parts = projection.components(model, x, components)
    if not is_discrete(model, x):
        along, total, lines = curves(view, values, parts, grid.edges[0], grid.edges[-1])
        # In bins much wider than a peak, the curve towers over the points that it fits.
        while bins is None and 2 * len(grid.lower) <= _MOST_BINS:
            heights = view.bins(values, grid.lower, grid.upper, None) / np.diff(grid.edges)
            if not np.any(total > 1.5 * heights.max()):
                break
            halved = np.union1d(grid.edges, (grid.edges[1:] + grid.edges[:-1]) / 2)
            grid = choose_bins(x, False, region, points, weights, halved)
    if isinstance(x, Category):
        points = np.argmax(points[:, None] == grid.lower, axis=1) + 0.5
    probes = grid.lower if is_discrete(model, x) else (grid.lower + grid.upper) / 2
    gaps = np.where(contains(region, {x: probes}), 1, np.nan)
    # An event on the upper end of a sideband belongs to the bin below it.
    on_end = np.isin(points, [high for _, high in intervals_of(region, x)])
    points = np.where(on_end & (points > grid.edges[0]), np.nextafter(points, -np.inf), points)
    counts = np.histogram(points, grid.edges, weights=weights)[0] * gaps
    variances = np.histogram(points, grid.edges, weights=weights**2)[0] * gaps

    def seen_at(at: Resolved) -> tuple[float, Projection]:
        """The number of events expected, and the projection, at any values."""
        if model is term.model:
            return term.expected_events(at), view
        other = term.copy_with(model=term.fitted_model(at))
        return other.expected_events(at), _view(other, x, region, weights)

    def in_bins(at: Resolved, part: projection.Component | None = None) -> Array:
        events, own = seen_at(at)
        return events * own.bins(at, grid.lower, grid.upper, part) * gaps

    def on_curve(at: Resolved) -> Array:
        events, own = seen_at(at)
        return np.where(np.isnan(total), np.nan, events * own.density(at, along))

    expected = in_bins(values)
    if term.origin:  # Asimov rows are quadrature points, which say nothing of these bins
        truth = {p: term.truth.get(p.name, values[p]) for p in term.parameters}
        counts = variances = in_bins(truth)
    if is_discrete(model, x):
        options["components"] = {name: in_bins(values, part) for name, part in parts.items()}
        options["band"] = error_band(fit, in_bins, term.parameters, band)
    else:
        scale = seen_at(values)[0]
        options |= {"x": along, "total": scale * total}
        options["components"] = {name: scale * line for name, line in lines.items()}
        options["band"] = error_band(fit, on_curve, term.parameters, band)
    variances = variances if term.weighted else None
    return _draw(fit, ax, x, grid, counts, expected, variances, options)


def _view(term: UnbinnedTerm, x: Variable, region: Region, weights: Array) -> Projection:
    """The projection whose whole, over the fitted region, is one."""
    rows = {o: term.table.columns[o] for o in term.model.conditionals}
    if not rows:
        return Projection(term.model, x, region, acceptance=term.acceptance())
    kept = contains(region, rows)
    if not kept.any():
        raise ValueError(f"No event has {[o.name for o in rows]} in these ranges.")
    rows, shares = {o: column[kept] for o, column in rows.items()}, weights[kept] / weights.sum()
    return Projection(term.model, x, region, rows, shares, term.acceptance())


def _draw(
    fit: FitResult,
    ax: Axes | None,
    x: Variable,
    grid: Bins,
    counts: Array,
    expected: Array,
    variances: Array | None,
    options: dict[str, Any],
) -> Axes:
    defaults = {"xlabel": label_of(x), "unit": x.unit, "label": fit_label(fit)}
    options = defaults | {"categories": grid.names, "variances": variances} | options
    return display.plot_fit(grid.edges, counts, expected, ax=ax, **options)


def choose_bins(
    x: Variable, discrete: bool, region: Region, points: Array, weights: Array, bins: Any
) -> Bins:
    """Bins for these events: `bins` of them, or with those edges. None straddles a gap's end."""
    intervals = intervals_of(region, x)
    if isinstance(x, Category):
        return Bins.of_category(x, [c for c in x.codes if contains(region, {x: c})])
    low, high = intervals[0][0], intervals[-1][1]
    is_count = bins is None or isinstance(bins, int | np.integer)
    if is_count and bins is not None and bins < 1:
        raise ValueError(f"`bins` is a positive count or a list of edges, not {bins}.")
    if is_count and not math.isfinite(high - low):
        if not np.any(weights):
            raise ValueError(f"There are no events to set the range of '{x.name}'; give `bins`.")
        least, most = extent(points, abs(weights), low, high)
        if discrete and points.min() >= 0:
            least = max(least, 0)
        if bins is None and not discrete:
            step = _round_width((most - least) / _bin_count(weights))
            least, most = step * math.floor(least / step), step * math.ceil(most / step)
        low, high = max(low, least), min(high, most)
    if discrete and is_count:
        return Bins.of_integers(low, high, bins or max(_bin_count(weights), 40))
    ends = np.array([end for end in np.ravel(intervals) if math.isfinite(end)])
    if is_count:
        edges = np.linspace(low, high, (bins or _round_count(low, high, ends, weights)) + 1)
    else:
        edges = np.asarray(bins, dtype=float)
        if edges.ndim != 1 or len(edges) < 2 or not np.all(np.diff(edges) > 0):
            raise ValueError(f"`bins` is a positive count or increasing edges, not {bins!r}.")
    if discrete:
        lower, upper = np.ceil(edges[:-1]), np.ceil(edges[1:]) - 1
        upper[-1] = math.floor(edges[-1])
        return Bins(edges, lower.clip(x.lower), upper.clip(None, x.upper))
    ends = ends[(ends >= edges[0]) & (ends <= edges[-1])]
    # An edge close to an end moves onto it, which leaves no slivers.
    near = abs(edges[:, None] - ends).min(axis=1, initial=np.inf) < 0.3 * np.diff(edges).min()
    edges = np.union1d(edges[~near], ends)
    return Bins(edges, edges[:-1].clip(x.lower, x.upper), edges[1:].clip(x.lower, x.upper))


def _bin_count(weights: Array) -> int:
    effective = abs(weights).sum() ** 2 / (weights @ weights or 1)
    return int(np.clip(3.5 * effective ** (1 / 3), 8, _MOST_BINS))


def _round_width(width: float) -> float:
    widths = 10.0 ** math.floor(math.log10(width)) * np.array([1, 2, 2.5, 4, 5, 10])
    return float(widths[np.argmin(abs(np.log(widths / width)))])


def _round_count(low: float, high: float, ends: Array, weights: Array) -> int:
    """A number of bins that puts the ends of gaps on edges and has a round width, if one does."""
    target = _bin_count(weights)

    def flaws(count: int) -> tuple[bool, bool, float]:
        width = (high - low) / count
        places = (ends - low) / width
        aligned = np.allclose(places, np.round(places), rtol=0, atol=1e-6)
        is_round = math.isclose(width, _round_width(width), rel_tol=1e-6)
        return not aligned, not is_round, abs(math.log(count / target))

    return min(range(target * 2 // 3, target * 3 // 2 + 1), key=flaws)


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
    """Draw a histogram's fitted bins, summed over its other axes."""
    from .binned import SCALE, select_bins

    if "bins" in options:
        raise ValueError("A binned fit is drawn in the bins that were fitted; leave out `bins`.")
    histogram, values = term.observed, fitted_values(fit)
    model = term.fitted_model(values)
    x = chosen_variable(model, observable)
    cut = read_region(ranges, model.variables if isinstance(ranges, dict) else [x], clip=True)
    axis, region = model.variables.index(x), narrowed(term.region, cut)
    selected = [
        select_bins(v, low, high, region, v in model.integers)[0]
        for v, low, high in zip(model.variables, histogram.lower, histogram.upper, strict=True)
    ]
    index = np.nonzero(term.included)
    shown = np.all([used[k] for used, k in zip(selected, index, strict=True)], axis=0)
    if not shown.any():
        raise ValueError(f"No fitted bin lies in the ranges {ranges!r}.")
    position = index[axis][shown]
    window = slice(position.min(), position.max() + 1)
    gaps = np.where(selected[axis], 1, np.nan)

    def projected(rows: Array) -> Array:
        return (np.bincount(position, rows[shown], len(gaps)).astype(float) * gaps)[window]

    def in_rows(at: Resolved) -> Array:
        return term.expected_counts(at) / term.table.columns[SCALE]

    columns = {key: term.table.columns[key] for key in term.table.shared}
    parts = projection.components(model, x, components)
    whole = model.evaluate(stable(model.probability(term.box)), values, columns)
    scale = np.divide(in_rows(values), whole, out=np.zeros(len(whole)), where=whole != 0)
    options["components"] = {
        name: projected(scale * model.evaluate(stable(part.mass(term.box)), values, columns))
        for name, part in parts.items()
    }
    options["band"] = error_band(fit, lambda at: projected(in_rows(at)), term.parameters, band)
    counts, expected = projected(histogram.counts[index]), projected(in_rows(values))
    variances = None if histogram.variances is None else projected(histogram.variances[index])
    grid = _own_bins(
        x, histogram.lower[axis][window], histogram.upper[axis][window], model.integers
    )
    ax = _draw(fit, ax, x, grid, counts, expected, variances, options)
    ax.set_title(slice_title(cut, x) or ax.get_title())
    return ax


def _own_bins(x: Variable, lower: Array, upper: Array, integers: frozenset[Variable]) -> Bins:
    if isinstance(x, Category):
        return Bins.of_category(x, lower)
    edges = np.append(lower, upper[-1])
    return Bins(np.ceil(edges) - 0.5 if x in integers else edges, lower, upper)
