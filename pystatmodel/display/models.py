"""Figures of a model, alone or over its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pystatmodel.display import style
from pystatmodel.display.counts import count_pulls, poisson_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Band = tuple[ArrayLike, ArrayLike]
_PULL_PANEL = "pulls"
_LARGEST_PULL_SHOWN = 10.0
_CROWD = 400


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
    xlabel: str = "",
    unit: str | None = None,
    categories: Sequence[str] | None = None,
    log: bool = False,
    pulls: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of data, the fitted model and, underneath, the pulls.

    `counts`, `expected` and `variances` (for weighted data) are per bin; NaN leaves a gap.
    For smooth curves pass `x`, and `total`, `components` and `band` (lower, upper) in events per
    unit of x. Without `x`, `expected` is drawn as steps, and `components` and `band` are per bin.
    `label` names the total, `unit` goes into the vertical label, and `categories` name the bins.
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

    # Unequal bins are drawn as a density, so that the shape does not depend on the binning.
    equal = np.allclose(widths, widths[0], rtol=1e-4, atol=0)
    shown_width = widths.mean() if equal else 1.0
    per_bin = 1.0 if equal else 1 / widths
    centres = edges[:-1] + widths / 2

    ax = style.new_axes(ax, (6.0, 5.4 if pulls else 4.5))
    if x is None or total is None:
        colour = _draw_model(ax, edges, expected, components, band, stacked, label, per_bin)
    else:
        colour = _draw_model(ax, x, total, components, band, stacked, label, shown_width)
    _draw_data(ax, centres, counts * per_bin, errors * per_bin, None if equal else widths / 2)
    _set_height(ax, log, floor=np.where(counts > 0, counts, np.nan) * per_bin)
    ax.set_xlim(edges[0], edges[-1])
    style.label_axes(ax, ylabel=_events_label(shown_width, equal, unit))
    style.legend(ax)

    bottom = ax
    if pulls:
        values = count_pulls(counts, expected, variances)
        bottom, shown = _pull_panel(ax, centres, values)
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

    ax = bottom = style.new_axes(ax, (6.0, 4.5 if isinstance(pulls, bool) else 5.4))
    if curve is not None:
        order = np.argsort(curve[0])
        along, line, *ends = (np.asarray(values)[order] for values in (*curve, *(band or ())))
        _draw_model(ax, along, line, None, (ends[0], ends[1]) if ends else None, False, label)
    _draw_data(ax, x, y, errors)
    if log:
        ax.set_yscale("log")
    style.label_axes(ax, ylabel=ylabel)
    style.legend(ax)
    if not isinstance(pulls, bool):
        bottom, shown = _pull_panel(ax, x, _column("pulls", pulls, x.size))
        bottom.plot(x, shown, "o", color=style.ink(), markersize=_marker_size(x.size))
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
    xlabel: str = "",
    ylabel: str = "Probability density",
    categories: Sequence[str] | None = None,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a density and its components; as steps if `x` is one longer and so holds bin edges."""
    ax = style.new_axes(ax)
    label = label or ("Total" if components else "")
    _draw_model(ax, x, total, components, band, stacked, label)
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


def _events_label(width: float, equal: bool, unit: str | None) -> str:
    if equal and not unit and np.isclose(width, 1):
        return "Events"
    per = [f"{width:.3g}" if equal else "", style.mathtext(unit) if unit else ""]
    return style.Markup(f"Events / {' '.join(per).strip() or 'unit'}")


def _marker_size(points: int) -> float:
    return float(np.clip(28 / np.sqrt(max(points, 1)), 1.2, 4.5))


def _draw_data(
    ax: Axes, x: ArrayLike, y: ArrayLike, yerr: ArrayLike | None, xerr: ArrayLike | None = None
) -> None:
    size = _marker_size(np.size(x))
    look = {"color": style.ink(), "markersize": size, "elinewidth": size / 4, "label": "Data"}
    if np.size(x) > _CROWD:  # So many points would hide the curves, and swell a PDF file.
        look.update(zorder=0.95, rasterized=True, alpha=0.5)
    ax.errorbar(x, y, yerr, xerr, "o", **look)


def _draw_model(
    ax: Axes,
    x: ArrayLike,
    total: ArrayLike,
    components: Mapping[str, ArrayLike] | None,
    band: Band | None,
    stacked: bool,
    label: str,
    scale: Any = 1.0,
) -> str:
    """Draw curves times `scale`, as steps if `x` holds bin edges; return the total's colour."""
    size = np.size(total)
    steps = np.size(x) == size + 1
    x = np.repeat(x, 2)[1:-1] if steps else _column("x", x, size)

    def heights(name: str, values: ArrayLike) -> NDArray[np.float64]:
        return np.repeat(_column(name, values, size) * scale, 2 if steps else 1)

    # A model drawn over another takes the next colours.
    first = sum(artist.get_gid() == "model" for artist in ax.get_children())
    colour = style.series_style(first)["color"]
    ax.plot(x, heights("total", total), color=colour, lw=2, label=style.plain(label), gid="model")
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


def _pull_panel(
    ax: Axes, x: NDArray[np.float64], pulls: NDArray[np.float64]
) -> tuple[Axes, NDArray[np.float64]]:
    """The panel under `ax`, and the pulls cut to its height; arrows mark those that were cut."""
    from matplotlib.ticker import MaxNLocator

    panel = _split(ax)
    largest = np.max(np.abs(pulls), where=~np.isnan(pulls), initial=0)
    limit = max(1.15 * min(largest, _LARGEST_PULL_SHOWN), 3.9, panel.get_ylim()[1])
    for sign, marker in ((1, "^"), (-1, "v")):
        beyond = x[sign * pulls > limit]
        panel.plot(beyond, np.full(beyond.size, 0.87 * sign * limit), marker, c=style.PALETTE[1])
    panel.set_ylim(-limit, limit)
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], symmetric=True))
    return panel, np.where(np.abs(pulls) > limit, np.sign(pulls) * 2 * limit, pulls)


def _split(ax: Axes) -> Axes:
    """Give the bottom quarter of `ax` to a pull panel, unless it already has one."""
    for sibling in ax.get_shared_x_axes().get_siblings(ax):
        if sibling.get_label() == _PULL_PANEL and sibling.get_gridspec() is ax.get_gridspec():
            return sibling
    rows: dict[str, Any] = {"height_ratios": (3.4, 1), "hspace": 0.05}
    if cell := ax.get_subplotspec():
        grid: Any = cell.subgridspec(2, 1, **rows)
    else:
        box = ax.get_position()
        grid = ax.figure.add_gridspec(
            2, 1, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1, **rows
        )
    ax.set_subplotspec(grid[0])
    ax.tick_params(which="both", labelbottom=False)
    ax.xaxis.offsetText.set_visible(False)
    panel = style.new_axes(ax.figure.add_subplot(grid[1], sharex=ax, label=_PULL_PANEL))
    panel.axhspan(-2, 2, color=style.GREY, alpha=0.15, lw=0)
    panel.axhline(0, color=style.GREY, lw=0.8)
    panel.set_ylabel("Pull", fontsize="large")
    ax.figure.align_ylabels([ax, panel])
    ax.figure.sca(ax)
    return panel
