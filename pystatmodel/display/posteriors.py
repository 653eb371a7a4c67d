"""Figures of draws from a posterior: corner, trace, autocorrelation, one marginal and a check."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pystatmodel.display.report import format_measurement
from pystatmodel.display.style import GREY, PALETTE, ink, label_axes, legend, new_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Array = NDArray[np.float64]
_SIGMA_LEVELS = (0.158655, 0.5, 0.841345)


def _span(draws: Array, mark: float = math.nan) -> tuple[float, float]:
    """A range that holds the draws, less the far ends of long tails, and `mark`."""
    low, first, last, high = np.quantile(draws, [0, 0.01, 0.99, 1])
    low, high = max(low, first - 0.4 * (last - first)), min(high, last + 0.4 * (last - first))
    margin = 0.03 * (high - low)
    low, high = np.fmin(low, mark - margin), np.fmax(high, mark + margin)
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _density(draws: Array, span: tuple[float, float], bins: int) -> tuple[Array, Array]:
    counts, edges = np.histogram(draws, bins, span)
    return counts / (draws.size * np.diff(edges)), edges


def _shade(ax: Axes, heights: Array, edges: Array, segments: Any, label: str = "") -> None:
    ax.stairs(heights, edges, color=PALETTE[0], linewidth=1.4)
    for k, (low, high) in enumerate(segments):
        name = label if label and not k else None
        ax.stairs(
            heights, edges.clip(low, high), fill=True, color=PALETTE[0], alpha=0.3, label=name
        )


def _grid(rows: int, columns: int, size: tuple[float, float], note: str, **options: Any) -> Any:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    for ax in axes.flat:
        ax.tick_params(direction="in", top=True, right=True)
        ax.ticklabel_format(useOffset=False, useMathText=True)
    if note:
        figure.suptitle(plain(note), color=GREY, fontsize="medium")
    return figure, axes


def plot_marginal(
    draws: Array, segments: Any, text: str, label: str, *, ax: Axes | None = None
) -> Axes:
    """A histogram of the draws, shaded within `segments`, which `text` names."""
    ax = new_axes(ax)
    heights, edges = _density(draws, _span(draws), int(np.clip(draws.size**0.45, 10, 100)))
    _shade(ax, heights, edges, segments, plain(text))
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1.2 * heights.max()))
    label_axes(ax, label, "Posterior density")
    legend(ax)
    return ax


def plot_check(replicated: Array, observed: float, p: float, *, ax: Axes | None = None) -> Axes:
    """A statistic's values in replicated data, and the observed one."""
    ax, bins = new_axes(ax), np.histogram_bin_edges(replicated, "sqrt")
    if np.all(replicated % 1 == 0):  # whole numbers, equally many in each bin
        step = math.ceil(bins[1] - bins[0])
        bins = np.arange(replicated.min() - 0.5, replicated.max() + step, step)
    counts, edges = np.histogram(replicated, bins)
    ax.stairs(counts, edges, fill=True, color=PALETTE[0], alpha=0.4, label="Replicated data")
    ax.axvline(observed, color=ink(), label=f"Observed, p = {p:.2g}")
    ax.set_ylim(0, 1.3 * counts.max())
    label_axes(ax, "Statistic", "Datasets")
    legend(ax)
    return ax


def _regions(ax: Axes, x: Array, y: Array, spans: Sequence[tuple[float, float]]) -> None:
    """The smallest regions that hold 68% and 95% of a smoothed histogram, over the rest as dots."""
    from scipy.ndimage import gaussian_filter

    bins = 60
    counts, *edges = np.histogram2d(x, y, bins, spans)
    # Less smoothing where few cells are occupied: narrow modes, or a strong correlation.
    occupied = counts.sum() ** 2 / np.sum(counts**2) if counts.any() else 1.0
    width = 0.45 * math.sqrt(occupied) * len(x) ** (-1 / 6)
    squeeze = math.sqrt(max(1 - np.corrcoef(x, y)[0, 1] ** 2, 0)) if np.ptp(x) * np.ptp(y) else 0
    smooth = gaussian_filter(counts, max(0.6 * width * squeeze**0.5, 0.5), mode="reflect")
    ranked = np.sort(smooth, axis=None)[::-1]
    rows = np.searchsorted(np.cumsum(ranked), np.array([0.9545, 0.6827]) * len(x))
    levels = np.unique([*ranked[rows.clip(max=bins**2 - 1)].clip(min=1e-9), 2 * ranked[0] + 1])
    cells = [np.searchsorted(e[1:-1], v) for e, v in zip(edges, (x, y), strict=True)]
    outside = np.flatnonzero(smooth[*cells] < levels[0])[:2000]
    ax.plot(x[outside], y[outside], ".", color=GREY, markersize=1.5, rasterized=True)
    # The outermost cells reach to the frame, so that a region that a bound cuts shows as cut.
    centres = [np.concatenate([e[:1], (e[1:-2] + e[2:-1]) / 2, e[-1:]]) for e in edges]
    shades = [(PALETTE[0], 0.25), (PALETTE[0], 0.6)][3 - len(levels) :]
    ax.contourf(*centres, smooth.T, levels, colors=shades)
    ax.contour(*centres, smooth.T, levels[:-1], colors=PALETTE[0], linewidths=0.8)


def plot_corner(
    draws: Array, labels: Sequence[str], truths: Sequence[float] | None = None, note: str = ""
) -> Figure:
    """Histograms of the (n, count) draws on the diagonal, and each pair's regions below it."""
    from matplotlib.ticker import MaxNLocator

    n = len(draws)
    marks = [math.nan] * n if truths is None else truths
    side = max(4.0, 0.9 + n * (1.9 if n < 6 else 1.6))
    figure, axes = _grid(n, n, (side, side), note)
    spans = [_span(row, mark) for row, mark in zip(draws, marks, strict=True)]
    for (i, j), ax in np.ndenumerate(axes):
        if j > i:
            ax.remove()
            continue
        if i == j:
            low, middle, high = np.quantile(draws[i], _SIGMA_LEVELS)
            _shade(ax, *_density(draws[i], spans[i], 36), [(low, high)])
            precision = min(high - middle, middle - low)
            texts = (
                format_measurement(v, precision)[0] for v in (middle, high - middle, middle - low)
            )
            ax.set_title("$\\mathrm{{{}}}^{{+{}}}_{{-{}}}$".format(*texts), fontsize="medium")
            ax.set(yticks=[], ylim=(0, 1.05 * ax.get_ylim()[1]))
        else:
            _regions(ax, draws[j], draws[i], [spans[j], spans[i]])
            ax.set_ylim(spans[i])
            ax.yaxis.set_major_locator(MaxNLocator(4, prune="both"))
            ax.axhline(marks[i], color=PALETTE[1], linewidth=1)
            ax.set_ylabel(plain(labels[i]) if j == 0 else "")
        ax.axvline(marks[j], color=PALETTE[1], linewidth=1)
        ax.set_xlim(spans[j])
        ax.xaxis.set_major_locator(MaxNLocator(4, prune="both"))
        ax.set_xlabel(plain(labels[j]) if i == n - 1 else "")
        ax.tick_params(labelbottom=i == n - 1, labelleft=j == 0)
        ax.tick_params("x", labelrotation=45)
    figure.align_labels()
    return figure


def plot_trace(
    draws: Array, labels: Sequence[str], note: str = "", diverging: Any = None
) -> Figure:
    """A row for each of the (n, chains, count) draws: the chains, and their histograms."""
    n, chains, count = draws.shape
    figure, axes = _grid(n, 2, (9, 0.7 + 1.4 * n), note, sharey="row", width_ratios=[5, 1])
    for (left, right), rows, label in zip(axes, draws, labels, strict=True):
        span = _span(rows)
        for k, row in enumerate(rows):
            colour = PALETTE[k % len(PALETTE)]
            left.plot(row, color=colour, linewidth=0.5, alpha=0.7, rasterized=chains * count > 2e4)
            right.stairs(*_density(row, span, 25), orientation="horizontal", color=colour)
        if diverging is not None and len(places := np.nonzero(diverging)[1]):
            frame = left.get_xaxis_transform()
            left.plot(places, np.full(len(places), 0.04), "|", color=ink(), transform=frame)
        left.set(xlim=(0, max(count - 1, 1)), ylabel=plain(label))
        left.tick_params(labelbottom=left is axes[-1, 0])
        right.set_xticks([])
    axes[-1, 0].set_xlabel("Draw")
    figure.align_ylabels()
    return figure


def plot_autocorrelation(
    correlations: Array, labels: Sequence[str], note: str, count: int
) -> Figure:
    """The (n, chains, lags) autocorrelations of chains of `count` draws, over a band of noise."""
    n = len(correlations)
    columns = min(n, 2 if n == 4 else 3)
    rows = math.ceil(n / columns)
    size = (1 + 3 * columns, 0.8 + 2.1 * rows)
    figure, axes = _grid(rows, columns, size, note, sharey=True)
    for ax, chains, label in zip(axes.flat, correlations, labels, strict=False):
        ax.axhspan(-2 / math.sqrt(count), 2 / math.sqrt(count), color=GREY, alpha=0.25, linewidth=0)
        for k, chain in enumerate(chains):
            ax.plot(chain, color=PALETTE[k % len(PALETTE)], linewidth=1)
        ax.set_title(plain(label), fontsize="medium")
        ax.set_xlim(0, max(correlations.shape[2] - 1, 1))
    for ax in axes.flat[n:]:
        ax.remove()
    figure.supxlabel("Lag in draws", fontsize="medium")
    figure.supylabel("Autocorrelation", fontsize="medium")
    return figure
