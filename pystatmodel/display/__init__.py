"""Figures and tables from plain arrays and strings. Matplotlib is imported on first use."""

from pystatmodel.display.optional import require
from pystatmodel.display.progress_bar import progress
from pystatmodel.display.report import Report, Result, Table, format_measurement

__all__ = ["Report", "Result", "Table", "format_measurement", "progress", "require"]
