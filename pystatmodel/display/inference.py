"""Figures of tests, limits, belts and toy studies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pystatmodel.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ONE_SIGMA_GREEN, _TWO_SIGMA_YELLOW = "#74b566", "#f7dc5c"
_SYMBOLS = {"q0": "$q_0$", "q": r"$q_\mu$", "t": r"$t_\mu$", "−2 ln λ": r"$-2\,\ln\lambda$"}


def statistic_label(name: str) -> str:
    """The axis label for a test statistic."""
    return style.axis_label(name, _SYMBOLS.get(name))


def plot_statistic(
    samples: Mapping[str, ArrayLike],
    observed: float,
    *,
    dof: int | None = None,
    share: float = 1.0,
    xlabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw the toys' statistics under each hypothesis, with the tail beyond `observed` shaded.

    With `dof`, it adds the χ² distribution, weighted by `share`, with the rest at zero.
    """
    arrays = {name: np.asarray(sample, float) for name, sample in samples.items()}
    reach = [0.0, dof + 6 * (2 * dof) ** 0.5] if dof and not arrays else []
    shown = np.concatenate([[observed], reach, *arrays.values()])
    shown = shown[np.isfinite(shown)]
    low, high = (shown.min(), shown.max()) if len(shown) else (0.0, 1.0)
    edges = np.linspace(low, high + 0.05 * ((high - low) or 1.0), 51)
    ax = style.new_axes(ax)
    for k, (name, sample) in enumerate(arrays.items()):
        look = style.series_style(k)
        inside = np.clip(sample[~np.isnan(sample)], low, high)
        heights = np.histogram(inside, edges)[0] / len(sample)
        ax.stairs(heights, edges, lw=1.8, label=style.plain(name), **look)
        tail = np.where(edges[1:] > observed, heights, 0)
        cut = np.maximum(edges, min(observed, edges[-1]))
        ax.stairs(tail, cut, fill=True, color=look["color"], alpha=0.25, lw=0)
    if dof:
        cumulative = 1 - share + share * scipy.special.chdtr(dof, np.maximum(edges, 0))
        cumulative[0] *= edges[0] > 0
        name = rf"$\chi^2_{{{dof}}}$" if share == 1 else rf"$\frac{{1}}{{2}}\chi^2_{{{dof}}}$"
        centres = (edges[1:] + edges[:-1]) / 2
        ax.plot(centres, np.diff(cumulative), color=style.GREY, lw=1.5, label=name)
    ax.axvline(min(observed, edges[-1]), color=style.ink(), lw=1.8, label="Observed")
    ax.set_yscale("log")
    fewest = 0.3 / max(map(len, arrays.values())) if arrays else None
    if dof and not arrays:  # the left tail of a χ² falls for tens of decades
        fewest = max(1e-16, min(1e-4, 0.03 * scipy.special.chdtrc(dof, max(observed, 0))))
    ax.set(xlim=(edges[0] - 0.02 * (edges[-1] - edges[0]), edges[-1]), ylim=(fewest, 2))
    style.label_axes(ax, xlabel, "Probability per bin")
    style.legend(ax)
    return ax


def _bands(
    ax: Axes, points: ArrayLike, observed: ArrayLike, expected: ArrayLike, errors: ArrayLike | None
) -> None:
    order = np.argsort(points)
    x, y, bands = (np.asarray(a, float)[order] for a in (points, observed, expected))
    dots = {"marker": "o", "ms": 3.5} if len(x) <= 30 else {}
    ax.plot(x, y, color=style.ink(), lw=1.8, label="Observed", zorder=4, **dots)  # type: ignore[arg-type]
    if errors is not None and np.any(errors):
        ax.errorbar(x, y, np.asarray(errors)[order], fmt="none", color=style.ink(), lw=1, zorder=4)
    ax.plot(x, bands[:, 2], "--", color=style.ink(), lw=1.3, label="Expected", zorder=3)
    ax.fill_between(x, *bands[:, [1, 3]].T, color=_ONE_SIGMA_GREEN, lw=0, label="±1σ", zorder=0.6)
    ax.fill_between(x, *bands[:, [0, 4]].T, color=_TWO_SIGMA_YELLOW, lw=0, label="±2σ", zorder=0.5)
    ax.margins(x=0)


def plot_cls(
    points: ArrayLike,
    observed: ArrayLike,
    expected: ArrayLike,
    errors: ArrayLike | None = None,
    cl: float = 0.95,
    limit: float | None = None,
    *,
    xlabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw CLs against a parameter, with the (n, 5) expected values as bands."""
    ax = style.new_axes(ax)
    _bands(ax, points, observed, expected, errors)
    ax.axhline(1 - cl, color=style.PALETTE[1], lw=1.2, label=style.level_label(cl))
    if limit is not None:
        ax.vlines(limit, 0, 1 - cl, color=style.PALETTE[1], lw=1.2, ls=":")
    ax.set(yscale="log", ylim=((1 - cl) / 50, 1.2))
    style.label_axes(ax, xlabel, style.Markup(r"$\mathrm{CL}_s$"))
    style.legend(ax)
    return ax


def plot_limits(
    points: ArrayLike,
    observed: ArrayLike,
    expected: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw upper limits against a parameter such as a mass, with the (n, 5) expected as bands."""
    ax = style.new_axes(ax)
    _bands(ax, points, observed, expected, errors)
    ax.set_ylim(min(0, ax.dataLim.y0), 1.3 * ax.dataLim.y1)
    style.label_axes(ax, xlabel, ylabel)
    style.legend(ax)
    return ax


def plot_p_values(
    points: ArrayLike, p_values: ArrayLike, *, xlabel: str = "", ax: Axes | None = None
) -> Axes:
    """Draw local p-values against a parameter such as a mass, with a line at each sigma."""
    order, p_values = np.argsort(points), np.maximum(p_values, 1e-300)
    ax = style.new_axes(ax)
    ax.plot(np.asarray(points)[order], p_values[order], color=style.PALETTE[0], lw=2)
    bottom = min(p_values.min() / 5, 5e-4)
    sigmas = [z for z in range(1, 38) if scipy.special.ndtr(-z) > bottom]
    for z in sigmas[:: 1 + len(sigmas) // 9] if len(sigmas) < 9 else sigmas[4::5]:
        level = scipy.special.ndtr(-z)
        ax.axhline(level, color=style.GREY, lw=0.8, ls="--", zorder=1)
        ax.text(1.01, level, f"{z}σ", transform=ax.get_yaxis_transform(), va="center")
    ax.set(yscale="log", ylim=(bottom, 1))
    ax.margins(x=0)
    style.label_axes(ax, xlabel, "Local p-value")
    return ax


def plot_belt(
    points: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    observed: float,
    *,
    label: str = "",
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw the outcomes accepted at each true value, across, and the one observed."""
    ax = style.new_axes(ax, (5.6, 4.8))
    blue = style.PALETTE[0]
    ax.fill_betweenx(points, lower, upper, color=blue, alpha=0.25, lw=0, label=style.plain(label))
    ax.plot(lower, points, upper, points, color=blue, lw=1.2)
    ax.axvline(observed, color=style.ink(), lw=1.8, label="Observed")
    ax.margins(y=0)
    style.label_axes(ax, xlabel, ylabel)
    style.legend(ax)
    return ax


def plot_coverage(
    points: ArrayLike,
    coverage: ArrayLike,
    errors: ArrayLike,
    nominal: ArrayLike,
    *,
    xlabel: str = "",
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw how often intervals hold the true value, beside how often they should."""
    ax = style.new_axes(ax)
    drawn = sum(line.get_gid() == "coverage" for line in ax.lines)
    colour = style.series_style(drawn)["color"]
    points = np.atleast_1d(points)
    look = "o" if np.any(errors) or len(points) < 20 else "-"
    ax.plot(points, coverage, look, color=colour, ms=4, label=style.plain(label), gid="coverage")
    ax.errorbar(points, coverage, errors, fmt="none", color=colour, lw=1)
    if not drawn and np.ndim(nominal):
        ax.plot(points, nominal, color=style.GREY, ls="--", lw=1, label="Nominal")
    elif not drawn:
        ax.axhline(float(np.asarray(nominal)), color=style.GREY, ls="--", lw=1, label="Nominal")
    style.label_axes(ax, xlabel, "Coverage")
    style.legend(ax)
    return ax


def plot_toys(
    sample: ArrayLike,
    *,
    normal: bool = False,
    truth: float | None = None,
    label: str = "",
    xlabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of one number per toy, with the standard normal or the true value."""
    sample = np.asarray(sample, float)
    sample = sample[np.isfinite(sample)]
    ax = style.new_axes(ax)
    span = (-5.0, 5.0) if normal else None
    counts, edges = np.histogram(np.clip(sample, *span) if span else sample, 40, span)
    ax.stairs(counts, edges, color=style.PALETTE[0], lw=1.8, label=style.plain(label))
    if normal:
        x = np.linspace(-5, 5, 201)
        height = len(sample) * (edges[1] - edges[0]) / (2 * np.pi) ** 0.5
        ax.plot(x, height * np.exp(-(x**2) / 2), color=style.PALETTE[1], label="Standard normal")
    if truth is not None:
        ax.axvline(truth, color=style.PALETTE[1], label="True value")
    ax.set_ylim(0, 1.3 * max(ax.dataLim.y1, 1))
    style.label_axes(ax, xlabel, "Toys")
    style.legend(ax)
    return ax


def plot_pull_summary(
    names: Sequence[str],
    means: ArrayLike,
    widths: ArrayLike,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw each parameter's mean pull, with a bar as long as the pulls' standard deviation."""
    ax = style.new_axes(ax, (6.0, min(1.6 + 0.3 * len(names), 24)))
    rows = np.arange(len(names))
    ax.axvspan(-1, 1, color=style.GREY, alpha=0.2, lw=0)
    ax.axvline(0, color=style.GREY, lw=0.8)
    ax.errorbar(means, rows, xerr=widths, fmt="o", color=style.PALETTE[0], capsize=3)
    ax.set_yticks(rows, [style.plain(name) for name in names])
    ax.set_yticks([], minor=True)
    reach = max(2.0, 1.1 * np.nan_to_num(np.abs(means) + np.asarray(widths)).max(initial=0))
    ax.set(xlim=(-reach, reach), ylim=(len(names) - 0.4, -0.6))
    style.label_axes(ax, "Pull: mean and standard deviation")
    return ax
