"""What a `Search` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..display import Report, Result, Table, inference, level_label, style
from ..fitting.objective import Array
from ..model import Parameter
from .reports import counted, label_of
from .results import BAND_NAMES, TestResult, UpperLimit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class LocalTests(Result):
    """The discovery test at each point, as if no other had been looked at."""

    over: Parameter
    points: Array
    results: tuple[TestResult, ...]

    @property
    def p_values(self) -> Array:
        return np.array([result.p_value for result in self.results])

    @property
    def significances(self) -> Array:
        return np.array([result.significance for result in self.results])

    @property
    def statistic(self) -> Array:
        return np.array([result.statistic for result in self.results])

    @property
    def best(self) -> float:
        """The point with the largest excess."""
        return float(self.points[self.statistic.argmax()])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the local p-value against the parameter."""
        return inference.plot_p_values(
            self.points, self.p_values, xlabel=label_of(self.over), ax=ax
        )

    def _report(self) -> Report:
        top = self.results[self.statistic.argmax()]
        line = f"Largest excess at {self.over.name} = {self.best:.6g}: "
        line += f"p = {top.p_value:.3g}, {top.significance:.2f} σ"
        return Report(f"Local tests at {counted(len(self.points), 'point')}", [line])


@dataclass(frozen=True, repr=False, eq=False)
class Limits(Result):
    """The upper limit at each point."""

    over: Parameter
    points: Array
    results: tuple[UpperLimit, ...]

    @property
    def observed(self) -> Array:
        return np.array([result.observed for result in self.results])

    @property
    def expected(self) -> Array:
        """(points, 5)."""
        return np.array([result.expected for result in self.results])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the limits against the parameter, with their expected bands."""
        first, errors = self.results[0], [result.error for result in self.results]
        ylabel = style.Markup(f"{level_label(first.cl)} limit on {label_of(first.poi)}")
        return inference.plot_limits(
            self.points,
            self.observed,
            self.expected,
            errors,
            xlabel=label_of(self.over),
            ylabel=ylabel,
            ax=ax,
        )

    def _report(self) -> Report:
        first = self.results[0]
        rows = [[f"{x:.6g}", *r.cells()] for x, r in zip(self.points, self.results, strict=True)]
        title = f"Upper limits on {first.poi.name} at {level_label(first.cl)}"
        return Report(title, [], [Table([self.over.name, "observed", *BAND_NAMES], rows)])


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GlobalTest(TestResult):
    """The chance of an excess as large as the largest observed, anywhere in the search."""

    #: Where the largest excess is, and its asymptotic local p-value and significance.
    best: float
    local_p_value: float
    local_significance: float
    #: The mean number of upcrossings of q₀ = 0.5, if the result comes from those.
    upcrossings: float | None = None

    @property
    def trials_factor(self) -> float:
        """The global p-value over the local one."""
        return self.p_value / self.local_p_value if self.local_p_value else math.inf

    def _dof(self) -> None:
        return None

    def _details(self) -> list[str]:
        local = f"Local p = {self.local_p_value:.3g} ({self.local_significance:.2f} σ)"
        local += f" at {self.best:.6g}"
        lines = [*super()._details(), f"{local}; trials factor {self.trials_factor:.3g}"]
        if self.upcrossings is not None:
            lines.append(f"Extrapolated from {self.upcrossings:.3g} upcrossings a toy")
        return lines
