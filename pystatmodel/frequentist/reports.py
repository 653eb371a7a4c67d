"""Words and numbers that the reports of several results share."""

from __future__ import annotations

import numpy as np

from ..display import axis_label, format_measurement
from ..fitting.objective import Array
from ..model import Parameter


def label_of(parameter: Parameter) -> str:
    return axis_label(parameter.name, parameter.label)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def with_error(value: float, error: float) -> str:
    """value ± error; three digits if it is exact."""
    return "{} ± {}".format(*format_measurement(value, error)) if error else f"{value:.3g}"


def on_scale(value: float, spread: float) -> str:
    """The value, to about a thousandth of the spread of others like it."""
    return format_measurement(value, spread / 30)[0]


def count_failed(*samples: Array | None) -> int:
    """The toys whose fit failed have NaN for a statistic."""
    return sum(int(np.isnan(sample).sum()) for sample in samples if sample is not None)


def toys_line(total: int, failed: int) -> str:
    if not total:
        return "From the asymptotic formulae"
    return f"From {counted(total, 'toy')}, of which {failed} failed"


def failure_warning(total: int, failed: int) -> str | None:
    if failed <= 0.01 * total:
        return None
    return f"{failed / total:.1%} of the toys failed; they count as more extreme than the data"
