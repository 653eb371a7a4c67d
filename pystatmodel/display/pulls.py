"""The figure of nuisance parameters' pulls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pystatmodel.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_pulls(
    names: Sequence[str],
    pulls: ArrayLike,
    errors: ArrayLike,
    *,
    top: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row for each parameter over the 1σ and 2σ bands; the `top` that changed most."""
    if top < 1:
        raise ValueError(f"top is the number of rows to draw, at least 1; got {top}")
    pulls, errors = np.asarray(pulls, float), np.asarray(errors, float)
    change = np.nan_to_num(np.hypot(pulls, 1 - errors), nan=np.inf)
    shown = np.sort(np.argsort(-change, kind="stable")[:top])
    labels, rows = [style.plain(names[k]) for k in shown], np.arange(len(shown))
    ax = style.new_axes(ax, (4.2 + 0.08 * max(map(len, labels)), 1.2 + 0.22 * len(shown)))
    for sigmas in (1, 2):
        ax.axvspan(-sigmas, sigmas, color=style.PALETTE[0], alpha=0.15, lw=0)
    ax.axvline(0, color=style.GREY, lw=0.8)
    ax.errorbar(pulls[shown], rows, xerr=errors[shown], fmt="o", c=style.ink(), ms=4, lw=1.2)
    reach = max(2.6, 1.1 * np.abs(ax.dataLim.intervalx).max())
    ax.set(xlim=(-reach, reach), ylim=(len(shown) - 0.4, -0.6))
    ax.set_yticks(rows, labels)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    title = r"Pull $(\hat\theta - \theta_0)\,/\,\Delta\theta$"
    if len(shown) < len(names):
        title += f" ({len(shown)} of {len(names)})"
    style.label_axes(ax, style.Markup(title))
    return ax
