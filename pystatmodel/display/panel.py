"""The panel of pulls under a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pystatmodel.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PULL_PANEL = "pulls"
_LARGEST_PULL_SHOWN = 10.0


def pull_panel(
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
    rows: dict[str, Any] = {"height_ratios": (3.4, 1), "hspace": 0.07}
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
    panel.yaxis.minorticks_off()
    panel.axhspan(-2, 2, color=style.GREY, alpha=0.15, lw=0)
    panel.axhline(0, color=style.GREY, lw=0.8)
    panel.set_ylabel("Pull", fontsize="large")
    ax.figure.align_ylabels([ax, panel])
    ax.figure.sca(ax)
    return panel
