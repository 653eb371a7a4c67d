"""Figures of a model, alone or over its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pystatmodel.display import style
from pystatmodel.display.counts import count_pulls, poisson_interval
from pystatmodel.display.panel import pull_panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

Band = tuple[ArrayLike, ArrayLike]
#: With more points than these, they are drawn under the curves, and then without error bars.
_CROWD, _THRONG = 400, 5000
#: A histogram's points carry the bin width of their scale in their id, after this.
_WIDTH = "data-per-"


def plot_fit(
    edges: ArrayLike,
    counts: ArrayLike,
    expected: ArrayLike,
    *,
    variances: ArrayLike | None = None,
    x: ArrayLike | None = None,
    total: ArrayLike | None = None,
    components: Mapping[str, ArrayLike] | None = None,
    band: Band | None = None,
    stacked: bool = False,
    label: str = "Fit",
    color: Any = None,
    xlabel: str = "",
    ylabel: str = "",
    unit: str | None = None,
    categories: Sequence[str] | None = None,
    log: bool = False,
    pulls: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of data, the fitted model and, underneath, the pulls.

    `counts`, `expected` and `variances` (for weighted data) are per bin; NaN counts are shaded.
    For smooth curves pass `x`, and `total`, `components` and `band` (lower, upper) in events per
    unit of x. Without `x`, `expected` is drawn as steps, and `components` and `band` are per bin.
    `label` and `color` are the total's, `unit` goes into the vertical label, and `categories` name
    the bins. On axes that hold a fit already, all is scaled to that one's bin width.
    """
    edges = np.asarray(edges, float)
    widths = np.diff(edges)
    if not (widths.size and np.all(np.isfinite(edges)) and np.all(widths > 0)):
        raise ValueError(f"bin edges must be finite and increasing to be drawn; got {edges}")
    if (x is None) != (total is None):
        raise ValueError("a smooth curve needs both x and total; pass neither for steps")
    counts = _column("counts", counts, widths.size)
    expected = _column("expected", expected, widths.size)
    if variances is not None:
        variances = _column("variances", variances, widths.size)
    if variances is not None and not np.array_equal(variances, counts, equal_nan=True):
        errors = np.sqrt([variances, variances])
    elif np.any(counts < 0):
        raise ValueError("negative counts have no Poisson errors: pass their variances")
    else:
        errors = np.abs(np.array(poisson_interval(counts)) - counts)

    ax = style.new_axes(ax, (6.0, 5.4 if pulls else 4.5), measured=False)
    # Unequal bins are drawn as a density, so that the shape does not depend on the binning.
    equal = np.allclose(widths, widths[0], rtol=1e-4, atol=0)
    earlier = [line for line in ax.lines if (line.get_gid() or "").startswith(_WIDTH)]
    shown_width = float(widths.mean()) if equal else 1.0
    if earlier:
        shown_width = float(str(earlier[0].get_gid()).removeprefix(_WIDTH))
    per_bin = shown_width / (widths.mean() if equal else widths)
    centres = edges[:-1] + widths / 2

    if band is not None:
        band = np.maximum(band[0], 0), band[1]
    if x is None or total is None:
        colour = _draw_model(ax, edges, expected, components, band, stacked, label, color, per_bin)
    else:
        colour = _draw_model(ax, x, total, components, band, stacked, label, color, shown_width)
    spans = None if equal else widths / 2
    points = _draw_data(ax, centres, counts * per_bin, errors * per_bin, spans, label, colour)
    points.set_gid(f"{_WIDTH}{shown_width!r}")
    changes = np.flatnonzero(np.diff(np.isnan(counts), prepend=False, append=False))
    for gap in edges[changes].reshape(-1, 2):
        ax.axvspan(*gap, color=style.GREY, alpha=0.15, lw=0, zorder=0.5, label="Left out")
    _set_height(ax, log, floor=np.where(counts > 0, counts, np.nan) * per_bin)
    ax.set_xlim(edges[0], edges[-1])
    if ylabel or not earlier:
        style.label_axes(ax, ylabel=ylabel or _events_label(shown_width, equal, unit))
    style.legend(ax)

    bottom = ax
    if pulls:
        values = count_pulls(counts, expected, variances)
        bottom, shown = pull_panel(ax, centres, values)
        bottom.stairs(np.nan_to_num(shown), edges, fill=True, color=colour, alpha=0.75)
    style.label_axes(bottom, xlabel)
    _name_bins(bottom, edges, categories)
    return ax


def plot_points(
    x: ArrayLike,
    y: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    expected: ArrayLike | None = None,
    curve: tuple[ArrayLike, ArrayLike] | None = None,
    band: Band | None = None,
    pulls: ArrayLike | bool = True,
    label: str = "Fit",
    color: Any = None,
    xlabel: str = "",
    ylabel: str = "",
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw measurements of y against x, with the fitted curve and, underneath, the pulls.

    `expected` is the model at each point. `curve` is an (x, y) pair, by default the line through
    `expected`; `band` (lower, upper) is given at the curve's points. `pulls` default to
    (y − expected) / errors, and have no panel if they are false or cannot be computed.
    """
    x = np.asarray(x, float)
    y = _column("y", y, x.size)
    if errors is not None:
        errors = np.broadcast_to(np.asarray(errors, float), x.shape)
    if expected is not None:
        expected = _column("expected", expected, x.size)
        curve = (x, expected) if curve is None else curve
        if pulls is True and errors is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                pulls = (y - expected) / errors

    ax = bottom = style.new_axes(ax, (6.0, 4.5 if isinstance(pulls, bool) else 5.4), measured=False)
    colour = color
    if curve is not None:
        order = np.argsort(curve[0])
        along, line, *ends = (np.asarray(values)[order] for values in (*curve, *(band or ())))
        band = (ends[0], ends[1]) if ends else None
        colour = _draw_model(ax, along, line, None, band, False, label, color)
    points = _draw_data(ax, x, y, errors, None, label, colour)
    if np.array_equal(x, np.arange(x.size)):
        ax.locator_params(axis="x", integer=True)
    if log:
        ax.set_yscale("log")
    ax.margins(y=0.15)
    style.label_axes(ax, ylabel=ylabel)
    style.legend(ax)
    if not isinstance(pulls, bool):
        bottom, shown = pull_panel(ax, x, _column("pulls", pulls, x.size))
        bottom.plot(
            x,
            shown,
            "o",
            color=points.get_color(),
            markersize=points.get_markersize(),
            rasterized=x.size > _CROWD,
        )
    style.label_axes(bottom, xlabel)
    return ax


def plot_curves(
    x: ArrayLike,
    total: ArrayLike,
    components: Mapping[str, ArrayLike] | None = None,
    *,
    band: Band | None = None,
    stacked: bool = False,
    label: str | None = None,
    color: Any = None,
    xlabel: str = "",
    ylabel: str = "Probability density",
    categories: Sequence[str] | None = None,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a density and its components; as steps if `x` is one longer and so holds bin edges."""
    ax = style.new_axes(ax, measured=False)
    label = label or ("Total" if components else "")
    _draw_model(ax, x, total, components, band, stacked, label, color)
    ax.margins(x=0)
    _set_height(ax, log, floor=np.maximum(total, 1e-8 * ax.dataLim.y1))
    style.label_axes(ax, xlabel, ylabel)
    _name_bins(ax, np.asarray(x, float), categories)
    style.legend(ax)
    return ax


def mark_observed(ax: Axes, value: float) -> None:
    """Mark a single measurement on a picture of its distribution."""
    ax.axvline(value, color=style.ink(), lw=1.5, label="Observed")
    style.legend(ax)


def plot_density_2d(
    x: ArrayLike,
    y: ArrayLike,
    density: ArrayLike,
    *,
    xlabel: str = "",
    ylabel: str = "",
    zlabel: str = "Probability density",
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw ``density[i, j]``, the value at ``x[i]`` and ``y[j]``; these may also be bin edges."""
    ax = style.new_axes(ax, (6.0, 4.8))
    norm = "log" if log else "linear"
    mesh = ax.pcolormesh(x, y, np.transpose(density), norm=norm, cmap="viridis", rasterized=True)
    colorbar = ax.figure.colorbar(mesh, ax=ax, pad=0.02)
    style.label_axes(colorbar.ax, ylabel=zlabel)
    style.label_axes(ax, xlabel, ylabel)
    return ax


def _column(name: str, values: ArrayLike, size: int) -> NDArray[np.float64]:
    column = np.asarray(values, float)
    if column.shape != (size,):
        raise ValueError(f"{name} must hold {size} values, but has shape {column.shape}")
    return column


def _name_bins(ax: Axes, edges: NDArray[np.float64], names: Sequence[str] | None) -> None:
    if names is not None:
        tilt = {"rotation": 45, "ha": "right"} if sum(map(len, map(str, names))) > 45 else {}
        ax.set_xticks(
            (edges[1:] + edges[:-1]) / 2, list(map(style.plain, names)), minor=False, **tilt
        )
        ax.set_xticks([], minor=True)
        if tilt:
            style.make_room(ax)


def _events_label(width: float, equal: bool, unit: str | None) -> str:
    if equal and not unit and np.isclose(width, 1):
        return "Events"
    per = [f"{float(f'{width:.3g}'):g}" if equal else "", style.mathtext(unit) if unit else ""]
    return style.Markup(f"Events / {' '.join(per).strip() or 'unit'}")


def _draw_data(
    ax: Axes, x: Any, y: Any, yerr: Any, xerr: Any, fit_label: str, fit_colour: Any
) -> Line2D:
    """Draw points in black; in their fit's colour if the axes hold other points already."""
    size = float(np.clip(28 / np.sqrt(max(x.size, 1)), 1.2, 4.5))
    look = {"color": style.ink(), "markersize": size, "elinewidth": size / 4, "label": "Data"}
    others = [c[0].get_xydata() for c in ax.containers if c.get_label() == "Data"]
    if others and not np.array_equal(others[0], np.column_stack([x, y]), equal_nan=True):
        look.update(color=fit_colour, label=f"Data: {style.plain(fit_label)}")
    if x.size > _CROWD:  # So many points would hide the curves, and swell a PDF file.
        look.update(zorder=0.95, rasterized=True, alpha=0.5)
    yerr, xerr = (yerr, xerr) if x.size <= _THRONG else (None, None)
    return ax.errorbar(x, y, yerr, xerr, "o", **look)[0]


def _draw_model(
    ax: Axes,
    x: ArrayLike,
    total: ArrayLike,
    components: Mapping[str, ArrayLike] | None,
    band: Band | None,
    stacked: bool,
    label: str,
    colour: Any,
    scale: Any = 1.0,
) -> Any:
    """Draw curves times `scale`, as steps if `x` holds bin edges; return the total's colour."""
    size = np.size(total)
    steps = np.size(x) == size + 1
    x = np.repeat(x, 2)[1:-1] if steps else _column("x", x, size)

    def heights(name: str, values: ArrayLike) -> NDArray[np.float64]:
        return np.repeat(_column(name, values, size) * scale, 2 if steps else 1)

    # A model drawn over another takes the next colours.
    first = sum(artist.get_gid() == "model" for artist in ax.get_children())
    colour = style.series_style(first)["color"] if colour is None else colour
    ax.plot(
        x, heights("total", total), color=colour, lw=2, label=style.plain(label or ""), gid="model"
    )
    if band is not None:
        lower, upper = (heights("band", end) for end in band)
        # A tint would change the colours of a stack beneath it.
        hatched = {"facecolor": "none", "edgecolor": style.ink(), "hatch": "////", "alpha": 0.6}
        look = hatched if stacked and components else {"color": colour, "alpha": 0.3}
        ax.fill_between(x, lower, upper, lw=0, label="Uncertainty", **look)
    parts = [(name, heights(name, values)) for name, values in (components or {}).items()]
    top = sum((part for _, part in parts), np.zeros(x.size))
    for index, (name, part) in enumerate(parts, first + 1):
        look = style.series_style(index)
        look.update(label=style.plain(name), gid="model")
        if stacked:  # From the top down, in the order of the legend.
            ax.fill_between(x, top - part, top, alpha=0.65, lw=0, zorder=0.9, **look)
            top = top - part
        else:
            ax.plot(x, part, lw=1.5, zorder=1.9, **look)
    return colour


def _set_height(ax: Axes, log: bool, floor: NDArray[np.float64]) -> None:
    """Leave room for a legend; a log axis ends just under the least positive value of `floor`."""
    low, high = ax.dataLim.intervaly
    if (log or ax.get_yscale() == "log") and high > 0:
        low = 0.3 * np.min(floor, where=floor > 0, initial=high)
        ax.set_yscale("log")
        ax.set_ylim(low, high * (high / low) ** 0.2)
    elif high > (low := min(low, 0.0)):
        ax.set_ylim(1.15 * low, high + 0.2 * (high - low))
