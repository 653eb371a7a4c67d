"""The figure of data over many stacked samples, for one channel or several side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pystatmodel.display import style
from pystatmodel.display.models import plot_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More samples than this get their legend beside the axes.
_FEW = 4
_LEGEND_ROWS = 18


def plot_stack(
    edges: ArrayLike,
    counts: ArrayLike,
    expected: ArrayLike,
    *,
    components: Mapping[str, ArrayLike],
    order: Sequence[str],
    sections: Mapping[str, int],
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """`plot_fit`, with `sections` naming runs of bins.

    A component's place in `order` sets its colour, which is so the same in every figure.
    """
    from matplotlib import colormaps

    crowded, columns = len(components) > _FEW, 1 + (len(components) + 2) // _LEGEND_ROWS
    if ax is None and crowded:
        width = 6 + columns * (0.7 + 0.075 * max(map(len, [*components, "Uncertainty"])))
        ax = style.new_axes(None, (width, 5.4))
    ax = plot_fit(edges, counts, expected, components=components, ax=ax, **options)

    others = colormaps["tab20b"](np.arange(20).reshape(5, 4).T.ravel())
    palette = [*style.PALETTE[1:], *others]
    colours = {style.plain(name): palette[k % len(palette)] for k, name in enumerate(order)}
    handles, labels = ax.get_legend_handles_labels()
    for handle, label in zip(handles, labels, strict=True):
        if label in colours and getattr(handle, "get_gid", str)() == "model":
            handle.set(color=colours[label])
    if crowded:
        style.make_room(ax)
        style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
    else:
        style.legend(ax)

    if sections:
        _mark_sections(ax, sections)
    elif np.array_equal(edges, np.arange(np.size(edges))):
        ax.locator_params(axis="x", integer=True)
        ax.set_xticks([], minor=True)
    return ax


def _mark_sections(ax: Axes, sections: Mapping[str, int]) -> None:
    ends = np.cumsum([0, *sections.values()])
    ax.set_xticks((ends[:-1] + ends[1:]) / 2, [style.plain(name) for name in sections])
    ax.set_xticks([], minor=True)
    tilted = any(len(name) > 55 * bins / ends[-1] for name, bins in sections.items())
    if tilted:
        style.make_room(ax)
    for panel in ax.get_shared_x_axes().get_siblings(ax):
        panel.tick_params(axis="x", length=0)
        for text in panel.get_xticklabels() if tilted else ():
            text.set(rotation=45, ha="right", rotation_mode="anchor")
        for end in ends[1:-1]:
            panel.axvline(end, color=style.GREY, lw=0.8, ls=":")
