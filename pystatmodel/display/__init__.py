"""Figures and tables from plain arrays and strings. Matplotlib is imported on first use.

Every ``plot_`` function draws on `ax`, or on a new figure, and returns the main axes. Text is
shown as written; only what `axis_label` returns may hold mathtext.
"""

from pystatmodel.display.counts import count_pulls, poisson_interval
from pystatmodel.display.models import (
    mark_observed,
    plot_curves,
    plot_density_2d,
    plot_fit,
    plot_points,
)
from pystatmodel.display.optional import require
from pystatmodel.display.parameters import (
    plot_contours,
    plot_correlation,
    plot_impacts,
    plot_pulls,
    plot_scan,
)
from pystatmodel.display.progress_bar import progress
from pystatmodel.display.report import Report, Result, Table, format_measurement
from pystatmodel.display.style import (
    PALETTE,
    Markup,
    add_title,
    axis_label,
    level_label,
    new_axes,
    new_grid,
    plain,
)

__all__ = [
    "PALETTE",
    "Markup",
    "Report",
    "Result",
    "Table",
    "add_title",
    "axis_label",
    "count_pulls",
    "format_measurement",
    "level_label",
    "mark_observed",
    "new_axes",
    "new_grid",
    "plain",
    "plot_contours",
    "plot_correlation",
    "plot_curves",
    "plot_density_2d",
    "plot_fit",
    "plot_impacts",
    "plot_points",
    "plot_pulls",
    "plot_scan",
    "poisson_interval",
    "progress",
    "require",
]
