"""What a Neyman construction of one parameter returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from ..display import Report, Result, Table, inference, level_label
from ..fitting import Interval
from ..fitting.matrices import Mask
from ..fitting.objective import Array
from ..model import Parameter
from .reports import failure_warning, label_of, toys_line, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class NeymanInterval(Interval):
    """An `Interval` that also has the Monte Carlo errors of its ends, and its count of toys."""

    lower_error: float
    upper_error: float
    toys: int
    failed: int

    def __init__(
        self,
        segments: Any,
        errors: tuple[float, float] = (0.0, 0.0),
        toys: int = 0,
        failed: int = 0,
        **named: Any,
    ) -> None:
        super().__init__(segments, **named)
        vars(self).update(lower_error=errors[0], upper_error=errors[1], toys=toys, failed=failed)

    def _report(self) -> Report:
        report = super()._report()
        lines = list(report.lines)
        if self.toys:
            lines.append(toys_line(self.toys, self.failed))
        if self.toys and not self.empty:
            errors = f"{self.lower_error:.2g} and {self.upper_error:.2g}"
            lines.append(f"Monte Carlo errors of the ends: {errors}")
        return Report(report.title, lines, warning=failure_warning(self.toys, self.failed))


class Coverage(float):
    """How often the interval holds the true value: a float, with its Monte Carlo `error`."""

    error: float

    def __new__(cls, value: float, error: float = 0.0) -> Coverage:
        coverage = super().__new__(cls, value)
        coverage.error = error
        return coverage

    def __str__(self) -> str:
        return with_error(float(self), self.error) if self.error else f"{float(self):.6g}"


@dataclass(frozen=True, repr=False, eq=False)
class Belt(Result):
    """At each of the `points`, the `lower` and `upper` ends of the outcomes that are accepted.

    An outcome is the count or the measurement if there is only one, and otherwise the estimate.
    But for a count, the ends are those of toys or of 8192 quantiles: an open end of the belt stops
    at the last of them.
    """

    poi: Parameter
    cl: float
    points: Array
    lower: Array
    upper: Array
    #: The p-value of the data at each point, which is accepted where that is above 1 − cl.
    p_values: Array
    #: The probability of the accepted outcomes.
    probability: Array
    outcome: str
    observed: float

    @property
    def accepted(self) -> Mask:
        """The points that the data accept."""
        return self.p_values > 1 - self.cl

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the belt, with the observed outcome."""
        margin = 0.5 * (self.outcome == "count")
        estimated = self.outcome == "estimate"
        xlabel = (
            display.style.Markup(f"Estimate of {label_of(self.poi)}")
            if estimated
            else self.outcome.capitalize()
        )
        ax = inference.plot_belt(
            self.points,
            self.lower - margin,
            self.upper + margin,
            self.observed,
            label=level_label(self.cl),
            xlabel=xlabel,
            ylabel=label_of(self.poi),
            ax=ax,
        )
        ax.locator_params("x", integer=self.outcome == "count")
        return ax

    def _report(self) -> Report:
        step = -(-len(self.points) // 20)
        table = np.column_stack([self.points, self.lower, self.upper, self.p_values])[::step]
        header = [self.poi.name, f"{self.outcome} from", "to", "p of the data"]
        lines = [f"{len(self.points)} points; observed {self.outcome} {self.observed:.6g}"]
        rows = [[f"{v:.4g}" for v in row] for row in table]
        return Report(f"Belt at {level_label(self.cl)}", lines, [Table(header, rows)])
