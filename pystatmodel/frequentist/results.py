"""What tests and limits return."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..display import Report, Result, Table, inference, level_label
from ..fitting.objective import Array
from ..model import Parameter
from .reports import count_failed, failure_warning, label_of, on_scale, toys_line, with_error
from .tails import TIE, Tail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The deviations of the background-only data at which expected results are given.
BANDS = np.arange(-2.0, 3.0)
BAND_NAMES = ("−2σ", "−1σ", "median", "+1σ", "+2σ")


@dataclass(frozen=True, repr=False, eq=False)
class TestResult(Result):
    """A p-value and its significance. With toys, p = (k + 1) / (n + 1), and `p_error` is its error.

    k counts the toys at least as extreme as the data, and those whose fit failed.
    """

    __test__: ClassVar[bool] = False

    title: str
    statistic_name: str
    statistic: float
    p_value: float
    significance: float
    p_error: float = 0.0
    #: The toys' statistics under the null hypothesis, NaN where a fit failed; None if asymptotic.
    null_toys: Array | None = None
    #: False if no toy was as extreme as the data, so that `p_value` is only an upper bound.
    resolved: bool = True

    @classmethod
    def from_toys(
        cls,
        title: str,
        name: str,
        observed: float,
        toys: Array,
        *,
        sides: int = 1,
        tie: float = TIE,
        **more: Any,
    ) -> Self:
        tail = Tail.of(toys, observed, tie)
        significance, resolved = tail.significance(sides), tail.extreme > 0
        return cls(
            title, name, observed, tail.p_value, significance, tail.error, toys, resolved, **more
        )

    @property
    def toys(self) -> int:
        """How many toys were fitted under the null hypothesis."""
        return 0 if self.null_toys is None else len(self.null_toys)

    @property
    def failed(self) -> int:
        """How many of those fits failed."""
        return count_failed(self.null_toys)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the statistic's distribution under the null hypothesis, and its observed value."""
        return inference.plot_statistic(
            self._samples(),
            self.statistic,
            dof=self._dof(),
            xlabel=inference.statistic_label(self.statistic_name),
            ax=ax,
            share=0.5 if self.statistic_name == "q0" else 1.0,
        )

    def _samples(self) -> dict[str, Array]:
        return {} if self.null_toys is None else {"Null hypothesis": self.null_toys}

    def _dof(self) -> int | None:
        """Those of the χ² curve to draw, if any."""
        return 1

    def _lines(self) -> list[str]:
        # Above one half, p has a negative "significance", which says nothing more.
        sigmas = f", significance {self.significance:.2f} σ" * (self.significance >= 0)
        return [
            f"p = {with_error(self.p_value, self.p_error)}{sigmas}",
            f"{self.statistic_name} = {self.statistic:.4g}",
            *self._details(),
        ]

    def _details(self) -> list[str]:
        return [toys_line(self.toys, self.failed)]

    def _report(self) -> Report:
        warning = failure_warning(self.toys, self.failed)
        if not self.resolved:
            warning = "unresolved: no toy is as extreme as the data, so p is only an upper bound"
        return Report(self.title, self._lines(), warning=warning)


@dataclass(frozen=True, repr=False, eq=False)
class CLsResult(Result):
    """CLs = CLs+b / CLb at one value. `expected` is CLs for background-only data, −2σ to +2σ."""

    poi: Parameter
    value: float
    statistic: float
    cls: float
    clsb: float
    clb: float
    expected: Array
    #: The Monte Carlo errors of `cls`, `clsb` and `clb`.
    cls_error: float = 0.0
    clsb_error: float = 0.0
    clb_error: float = 0.0
    #: The toys' statistics, NaN where a fit failed; None if asymptotic.
    signal_toys: Array | None = None
    background_toys: Array | None = None
    #: False if, under either hypothesis, no toy was as extreme as the data.
    resolved: bool = True

    @property
    def p_value(self) -> float:
        """CLs, which takes the place of a p-value."""
        return self.cls

    @property
    def p_error(self) -> float:
        return self.cls_error

    @property
    def toys(self) -> int:
        """How many toys were fitted, under both hypotheses together."""
        return 0 if self.signal_toys is None else 2 * len(self.signal_toys)

    @property
    def failed(self) -> int:
        """How many toys' fits failed."""
        return count_failed(self.signal_toys, self.background_toys)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the statistic's distributions, and its observed value."""
        names = f"{self.poi.name} = {self.value:g}", "Background only"
        toys = zip(names, (self.signal_toys, self.background_toys), strict=True)
        samples = {name: sample for name, sample in toys if sample is not None}
        label, dof = inference.statistic_label("q"), None if samples else 1
        return inference.plot_statistic(
            samples, self.statistic, dof=dof, share=0.5, xlabel=label, ax=ax
        )

    def _report(self) -> Report:
        lines = [
            f"CLs+b = {with_error(self.clsb, self.clsb_error)}, "
            f"CLb = {with_error(self.clb, self.clb_error)}, q = {self.statistic:.4g}",
            toys_line(self.toys, self.failed),
        ]
        table = Table(["", *BAND_NAMES], [["expected", *(f"{v:.3g}" for v in self.expected)]])
        warning = failure_warning(self.toys, self.failed)
        if not self.resolved:
            warning = "unresolved: too few toys are as extreme as the data. Use more toys"
        title = f"CLs at {self.poi.name} = {self.value:g}: {with_error(self.cls, self.cls_error)}"
        return Report(title, lines, [table], warning)


@dataclass(frozen=True, repr=False, eq=False)
class CLsScan(Result):
    """CLs at several values of the parameter."""

    poi: Parameter
    results: tuple[CLsResult, ...]

    @property
    def points(self) -> Array:
        return np.array([result.value for result in self.results])

    @property
    def cls(self) -> Array:
        return np.array([result.cls for result in self.results])

    @property
    def expected(self) -> Array:
        """(points, 5)."""
        return np.array([result.expected for result in self.results])

    def plot(self, ax: Axes | None = None, *, cl: float = 0.95, limit: float | None = None) -> Axes:
        """Draw CLs against the parameter, with its expected bands."""
        errors = [result.cls_error for result in self.results]
        return inference.plot_cls(
            self.points,
            self.cls,
            self.expected,
            errors,
            cl,
            limit,
            xlabel=label_of(self.poi),
            ax=ax,
        )

    def _report(self) -> Report:
        rows = [
            [f"{r.value:.5g}", *(f"{v:.3g}" for v in (r.cls, *r.expected))] for r in self.results
        ]
        return Report("CLs scan", [], [Table([self.poi.name, "observed", *BAND_NAMES], rows)])


@dataclass(frozen=True, repr=False, eq=False)
class UpperLimit(Result):
    """Where CLs falls to 1 − cl. `expected` is the limit for background-only data, −2σ to +2σ."""

    poi: Parameter
    cl: float
    observed: float
    expected: Array
    #: The Monte Carlo errors of `observed` and `expected`.
    error: float
    expected_errors: Array
    _scan: Callable[[], CLsScan] | None = field(repr=False)
    #: How many toys were fitted in all, and how many of those fits failed.
    toys: int = 0
    failed: int = 0

    @classmethod
    def of(
        cls,
        poi: Parameter,
        cl: float,
        limits: Array,
        errors: Array | None = None,
        scan: Callable[[], CLsScan] | None = None,
        **counts: int,
    ) -> UpperLimit:
        """From the five expected limits followed by the observed one."""
        errors = np.zeros(len(limits)) if errors is None else errors
        return cls(
            poi, cl, float(limits[-1]), limits[:-1], float(errors[-1]), errors[:-1], scan, **counts
        )

    @cached_property
    def scan(self) -> CLsScan:
        """CLs over the range of the limits; with toys, at the points that were tried."""
        if self._scan is None:
            raise ValueError("A search keeps no scans; use HypoTest at this point to get one.")
        return self._scan()

    def without_scan(self) -> UpperLimit:
        """A small copy, which holds neither the likelihood nor any toys."""
        return dataclasses.replace(self, _scan=None)

    def __float__(self) -> float:
        return self.observed

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw CLs against the parameter, with its expected bands and the limit."""
        return self.scan.plot(ax, cl=self.cl, limit=self.observed, **options)

    def cells(self) -> list[str]:
        """The observed limit, then the expected ones, as text."""
        limits = np.r_[self.observed, self.expected]
        spread = np.ptp(limits[np.isfinite(limits)])
        return [
            with_error(limit, error) if error else on_scale(limit, spread)
            for limit, error in zip(limits, [self.error, *self.expected_errors], strict=True)
        ]

    def _report(self) -> Report:
        (limit, *cells), how = self.cells(), toys_line(self.toys, self.failed)
        warning = failure_warning(self.toys, self.failed)
        if math.inf > max(self.observed, self.expected[-1]) > self.poi.upper:
            warning = f"some limits lie above the parameter's bound, {self.poi.upper:g}"
        title = f"{self.poi.name} < {limit} at {level_label(self.cl)} (CLs)"
        return Report(title, [how], [Table(["", *BAND_NAMES], [["expected", *cells]])], warning)
