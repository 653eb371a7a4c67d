"""Figures of what a fit says about its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pystatmodel.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ANNOTATED = 12
_MAX_NAMED = 70
_PULL = r"Pull $(\hat\theta - \theta_0)\,/\,\Delta\theta$"


def plot_scan(
    points: ArrayLike,
    statistic: ArrayLike,
    *,
    levels: Sequence[float] = (0.6827, 0.95),
    interval: Sequence[float] = (),
    label: str = "",
    xlabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw −2 Δ ln L against one parameter, with the χ² threshold of each confidence level.

    `interval` holds the values to mark, such as an interval's two ends. Further scans on the same
    axes take other colours, and their `label` goes into a legend.
    """
    names = [style.level_label(cl) for cl in levels]
    order = np.argsort(points)
    points, statistic = np.asarray(points, float)[order], np.asarray(statistic, float)[order]
    ax = style.new_axes(ax)
    drawn = [line.get_gid() for line in ax.lines]
    look = style.series_style(drawn.count("scan"))
    ax.plot(points, statistic, lw=2, label=style.plain(label), gid="scan", **look)
    for cl, name in zip(levels, names, strict=True):
        if name not in drawn:
            height = NormalDist().inv_cdf((1 - cl) / 2) ** 2
            ax.axhline(height, color=style.GREY, lw=0.8, ls="--", gid=name, zorder=1)
            ax.update_datalim([(0, height)], updatex=False)
            beside = ax.get_yaxis_transform()
            ax.text(1.01, height, name, transform=beside, va="center", fontsize="small")
    ends = [end for end in interval if points[0] <= end <= points[-1]]
    if ends:
        ax.vlines(ends, 0, np.interp(ends, points, statistic), color=look["color"], lw=1, ls=":")
    ax.margins(x=0)
    ax.locator_params(axis="x", nbins=6)
    ax.set_ylim(min(ax.dataLim.y0, 0), 1.1 * max(ax.dataLim.y1, 1))
    style.label_axes(ax, xlabel, style.Markup(r"$-2\,\Delta\ln L$"))
    style.legend(ax)
    return ax


def plot_contours(
    contours: Mapping[float, Sequence[ArrayLike]],
    best: Sequence[float] | None = None,
    *,
    label: str = "",
    color: str = style.PALETTE[0],
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw contours, given as a list of (n, 2) paths for each confidence level, and the best fit.

    A level is shaded if all its paths end where they start. Further calls on the same axes add
    levels to the picture; `label` and `color` tell one fit from another.
    """
    names = {cl: style.level_label(cl) for cl in contours}
    ax = style.new_axes(ax, (5.6, 4.8))
    prefix = f"{style.plain(label)}, " if label else ""
    for cl in sorted(contours):
        paths = [np.asarray(path, float) for path in contours[cl] if np.size(path)]
        drawn = sum(line.get_gid() == "contour" and line.get_color() == color for line in ax.lines)
        dashes = style.series_style(drawn)["linestyle"]
        gap = np.full((1, 2), np.nan)
        outline = np.concatenate([gap, *(piece for path in paths for piece in (path, gap))])
        ax.plot(*outline.T, color=color, ls=dashes, lw=1.8, label=prefix + names[cl], gid="contour")
        if paths and all(np.all(abs(p[0] - p[-1]) <= 1e-6 * np.ptp(p, axis=0)) for p in paths):
            _shade(ax, paths, color)
    marked = [np.ravel(line.get_xydata()) for line in ax.lines if line.get_label() == "Best fit"]
    if best is not None and not any(np.allclose(best, m, rtol=1e-4, atol=0) for m in marked):
        ax.plot(*best, "+", color=color if label else style.ink(), ms=10, mew=1.8, label="Best fit")
    ax.margins(0.12)
    ax.locator_params(nbins=6)
    style.label_axes(ax, xlabel, ylabel)
    # The legend gets a strip of its own, above everything.
    entries = set(ax.get_legend_handles_labels()[1])
    longest = _longest([*entries, ""])
    columns = 3 if longest <= 14 else 2 if longest <= 24 else 1
    style.legend(ax, sort=True, loc="upper center", ncols=columns, columnspacing=1.2)
    low, high = ax.dataLim.intervaly
    if ax.get_autoscaley_on() and ax.get_yscale() == "linear" and high > low:
        strip = min(0.05 + 0.055 * -(-len(entries) // columns), 0.5)
        low -= 0.12 * (high - low)
        ax.set_ylim(low, low + (high - low) / (1 - strip), auto=None)
    return ax


def plot_correlation(
    correlation: ArrayLike, names: Sequence[str], *, ax: Axes | None = None
) -> Axes:
    """Draw a correlation matrix: with its numbers if small, with every k-th name if very large."""
    matrix, size = np.asarray(correlation, float), len(names)
    if not size or matrix.shape != (size, size):
        raise ValueError(f"cannot draw a matrix of shape {matrix.shape} for {size} parameters")
    named = range(0, size, -(-size // _MAX_NAMED))
    labels = [style.plain(names[index]) for index in named]
    small = size <= _MAX_ANNOTATED
    side = min(3 + 0.3 * size, 8) + 0.05 * _longest(labels)
    ax = style.new_axes(ax, (side + 1, side))
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest", aspect="auto"
    )
    ax.set_facecolor(style.GREY)  # Shows through where an entry is NaN, unlike a zero.
    font = "medium" if len(labels) <= 30 else "x-small"
    turn = {"rotation": 45 if small else 90, "ha": "right", "va": "center"}
    ax.set_xticks(named, labels, minor=False, fontsize=font, rotation_mode="anchor", **turn)
    ax.set_yticks(named, labels, fontsize=font)
    ax.minorticks_off()
    ax.tick_params(direction="out", length=2, top=False, right=False)
    ax.tick_params(axis="x", pad=6)
    if small:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{value:z.2f}".replace("-", "−")
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    ax.figure.colorbar(image, ax=ax, pad=0.02, aspect=30, label="Correlation")
    return ax


def plot_impacts(
    names: Sequence[str],
    up: ArrayLike,
    down: ArrayLike,
    pulls: ArrayLike | None = None,
    pull_errors: ArrayLike | None = None,
    *,
    poi: str = "",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Rank the `top` nuisance parameters by how far they move the parameter of interest.

    `up` and `down` are its shifts with each nuisance at +1σ and −1σ. `pulls` and `pull_errors`
    are the nuisances' fitted offsets and errors in units of their constraints' widths; NaN for
    one without a constraint.
    """
    shifts = np.array([up, down], float)
    if not len(names) or shifts.shape != (2, len(names)):
        raise ValueError(f"cannot rank impacts of shape {shifts.shape[1:]} for {len(names)} names")
    # An impact that is not known could be the largest, so it goes first.
    sizes = np.nan_to_num(np.abs(shifts), nan=np.inf).max(axis=0)
    order = _largest(sizes, top)
    rows = np.arange(order.size)
    labels = [style.plain(names[index]) for index in order]
    ax = style.new_axes(ax, (5.2 + 0.08 * _longest(labels), 2 + 0.28 * order.size))
    for shift, sign, colour, offset in zip(shifts, "+-", style.PALETTE, (-0.2, 0.2), strict=False):
        name = rf"$\hat\theta {sign} 1\sigma$"
        ax.barh(rows + offset, shift[order], 0.4, color=colour, alpha=0.6, label=name)
    reach = 1.15 * np.max(np.abs(shifts), where=np.isfinite(shifts), initial=0) or 1.0
    ax.set(xlim=(-reach, reach), ylim=(order.size - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=6)
    ax.set_yticks(rows, labels)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    ax.axvline(0, color=style.GREY, lw=0.8)
    title = f"Impact on {style.plain(poi)}" if poi else "Impact"
    if order.size < len(names):
        title += f" (largest {order.size} of {len(names)})"
    style.label_axes(ax, style.Markup(title))
    handles = ax.get_legend_handles_labels()[0]
    if pulls is not None:
        errors = None if pull_errors is None else np.asarray(pull_errors, float)[order]
        handles.append(_overlay_pulls(ax, np.asarray(pulls, float)[order], errors))
    # Under the last row is the one place where a legend hides nothing.
    ax.set_ylim(bottom=order.size + 1.1)
    ax.legend(handles=handles, loc="lower center", ncols=3, edgecolor="none", framealpha=1)
    return ax


def plot_pulls(
    names: Sequence[str],
    pulls: ArrayLike,
    errors: ArrayLike,
    *,
    top: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row for each parameter over the 1σ and 2σ bands; the `top` that changed most."""
    pulls, errors = np.asarray(pulls, float), np.asarray(errors, float)
    change = np.nan_to_num(np.hypot(pulls, 1 - errors), nan=np.inf)
    shown = np.sort(_largest(change, top))
    labels, rows = [style.plain(names[k]) for k in shown], np.arange(len(shown))
    ax = style.new_axes(ax, (4.2 + 0.08 * _longest(labels), 1.2 + 0.22 * len(shown)))
    for sigmas in (1, 2):
        ax.axvspan(-sigmas, sigmas, color=style.PALETTE[0], alpha=0.15, lw=0)
    ax.axvline(0, color=style.GREY, lw=0.8)
    ax.errorbar(pulls[shown], rows, xerr=errors[shown], fmt="o", c=style.ink(), ms=4, lw=1.2)
    reach = max(2.6, 1.1 * np.abs(ax.dataLim.intervalx).max())
    ax.set(xlim=(-reach, reach), ylim=(len(shown) - 0.4, -0.6))
    ax.set_yticks(rows, labels)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    title = _PULL
    if len(shown) < len(names):
        title += f" ({len(shown)} of {len(names)})"
    style.label_axes(ax, style.Markup(title))
    return ax


def _overlay_pulls(ax: Axes, pulls: NDArray[np.float64], errors: ArrayLike | None) -> Any:
    twin = ax.twiny()
    twin.tick_params(direction="in", length=6)
    points = twin.errorbar(
        pulls, np.arange(pulls.size), xerr=errors, fmt="o", c=style.ink(), ms=4, lw=1.2
    )
    points.set_label("Pull")
    twin.vlines([-1, 1], -0.6, pulls.size - 0.4, color=style.GREY, lw=0.8, ls="--", zorder=1)
    reach = max(2.2, 1.1 * np.abs(twin.dataLim.intervalx).max())
    twin.set_xlim(-reach, reach)
    style.label_axes(twin, style.Markup(_PULL))
    ax.figure.sca(ax)
    return points


def _largest(sizes: NDArray[np.float64], top: int) -> NDArray[np.intp]:
    if not (isinstance(top, int | np.integer) and top > 0):
        raise ValueError(f"top is the number of rows to draw, at least 1; got {top!r}")
    return np.argsort(-sizes, kind="stable")[:top]


def _longest(labels: Sequence[str]) -> int:
    return max(map(len, labels))


def _shade(ax: Axes, paths: Sequence[NDArray[np.float64]], color: str) -> None:
    """Fill closed paths, of which one inside another is a hole."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    rings = []
    for path in paths:
        depth = sum(Path(other).contains_point(path[0]) for other in paths if other is not path)
        x, y = (path - path[0]).T
        anticlockwise = x[:-1] @ y[1:] > x[1:] @ y[:-1]
        # Matplotlib leaves a hole only where it winds against its surroundings.
        rings.append(Path(path if anticlockwise == (depth % 2 == 0) else path[::-1]))
    ax.add_patch(PathPatch(Path.make_compound_path(*rings), color=color, alpha=0.2, lw=0))
