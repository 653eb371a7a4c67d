"""`ProfileLikelihood`: scans, intervals and contours from −2 Δ ln L."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from .. import display
from ..display import Report, Result, Table, level_label
from ..fitting import Interval
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood, FitResult
from ..likelihood.result import ONE_SIGMA, raising_fit_error
from ..model import Parameter
from .arguments import confidence_level, point_count, positions, read_points, require_likelihood
from .landscape import grid_of
from .ratio import Ratio
from .reports import counted, label_of, on_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Scan(Result):
    """−2 Δ ln L at some points: (n,) of them for one parameter, (n, k) for k."""

    parameters: tuple[Parameter, ...]
    points: Array
    statistic: Array

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the scan with its confidence levels; options go to `display.plot_scan`."""
        if len(self.parameters) == 1:
            options.setdefault("xlabel", label_of(self.parameters[0]))
            return display.plot_scan(self.points, self.statistic, ax=ax, **options)
        shown = np.isfinite(self.statistic)
        if len(self.parameters) > 2 or not np.ptp(self.points, axis=0).all():
            raise ValueError("Only a scan of one parameter, or of an area in two, can be drawn.")
        ax = display.new_axes(ax)
        x, y = self.points[shown].T
        filled = ax.tricontourf(x, y, self.statistic[shown], 20, **options)
        ax.figure.colorbar(filled, ax=ax, label=r"$-2\,\Delta\ln L$")
        ax.set(xlabel=label_of(self.parameters[0]), ylabel=label_of(self.parameters[1]))
        return ax

    def _report(self) -> Report:
        points = self.points.reshape(-1, len(self.parameters))
        spreads = np.ptp(points, axis=0) if len(points) else ()
        rows = [
            [*map(on_scale, point, spreads), f"{t:.3f}"]
            for point, t in zip(points, self.statistic, strict=True)
        ]
        header = [*(p.name for p in self.parameters), "−2 Δ ln L"]
        return Report("Profile scan", [], [Table(header, rows)])


@dataclass(frozen=True, repr=False, eq=False)
class Contour(Result):
    """The edge of a confidence region: closed (n, 2) paths, which follow a bound that cuts it."""

    parameters: tuple[Parameter, ...]
    cl: float
    paths: list[Array]
    best: tuple[float, ...]

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the region and the best fit. Pass the axes on to add another level."""
        x, y = map(label_of, self.parameters)
        options = {"xlabel": x, "ylabel": y} | options
        return display.plot_contours({self.cl: self.paths}, self.best, ax=ax, **options)

    def _report(self) -> Report:
        points = np.concatenate(self.paths)
        rows = [
            [p.name, *(on_scale(v, np.ptp(column)) for v in (best, column.min(), column.max()))]
            for p, best, column in zip(self.parameters, self.best, points.T, strict=True)
        ]
        line = f"{counted(len(self.paths), 'path')}, {len(points)} points"
        table = Table(["parameter", "best", "from", "to"], rows)
        return Report(f"Contour at {level_label(self.cl)}", [line], [table])


class ProfileLikelihood:
    """t(θ) = 2 [min nll at θ − min nll], with all other free parameters refitted at each θ.

    `poi` is one parameter of interest or a list. Intervals and contours are where t is below the
    χ² quantile with one degree of freedom for each (Wilks's theorem). For weighted events, the t of
    one parameter is rescaled to agree with its corrected error. A lower minimum met on the way
    replaces the first; a fit that fails raises `FitError`.

    >>> import pystatmodel as psm
    >>> x, mu = psm.Observable("x"), psm.Parameter("mu", 1.0)
    >>> likelihood = psm.Likelihood(psm.Gaussian(x, mu, 1), 0.0)
    >>> round(ProfileLikelihood(likelihood, mu).interval(0.95).upper, 4)
    1.96
    """

    def __init__(
        self, likelihood: BaseLikelihood, poi: Parameter | str | Iterable[Parameter | str]
    ) -> None:
        self.likelihood = require_likelihood(likelihood, "ProfileLikelihood")
        self._ratio = Ratio(likelihood, positions(likelihood, poi))
        self.parameters = self._ratio.parameters
        if likelihood.weighted and len(self.parameters) > 1:
            raise ValueError(
                "With weighted events, −2 Δ ln L in several parameters does not follow χ², so it "
                "gives no contour. Profile one parameter at a time, or use fit.covariance."
            )

    @property
    def fit(self) -> FitResult:
        """The best fit found so far."""
        return self._ratio.fit

    def _statistic(self, points: Array) -> Array:
        with raising_fit_error(self.likelihood):
            self._ratio.profile.survey()
        return self._ratio(points)

    def profile(self, point: Any) -> Any:
        """t at a point: a number, a value for each parameter in order, or a mapping.

        Many points give an array.
        """
        points = read_points(self.parameters, point)
        statistic = self._statistic(points).reshape(points.shape[:-1])
        return statistic if statistic.ndim else float(statistic)

    __call__ = profile

    def scan(self, points: Any = None) -> Scan:
        """t at these points; by default, or for a count, on a grid out to about three sigma."""
        k = len(self.parameters)
        if points is None or isinstance(points, Integral):
            count = point_count((41 if k == 1 else 21) if points is None else points, 2, k)
            ranges = map(self._finite, self.parameters, self._ratio.minos(9))
            points = grid_of(*(np.linspace(low, high, count) for low, high in ranges))
        grid = read_points(self.parameters, points).reshape(-1, k)
        return Scan(self.parameters, grid[:, 0] if k == 1 else grid, self._statistic(grid))

    def _finite(self, parameter: Parameter, ends: Array) -> Array:
        """The ends; an open one is put five errors out."""
        best, error = self.fit.values[parameter], self.fit.errors[parameter]
        reach = 5 * error if 0 < error < np.inf else max(abs(best), 1.0)
        return np.where(np.isfinite(ends), ends, [best - reach, best + reach])

    def _level(self, cl: float, dimensions: int) -> float:
        if len(self.parameters) != dimensions:
            raise ValueError(
                "interval() is for one parameter of interest and contour() for two, but here they "
                f"are {[p.name for p in self.parameters]}."
            )
        return float(chdtri(dimensions, 1 - confidence_level(cl)))

    def interval(self, cl: float = ONE_SIGMA) -> Interval:
        """The values of the one parameter of interest with t ≤ χ²₁(cl)."""
        return dataclasses.replace(self._ratio.interval(self._level(cl, 1)), cl=cl)

    def contour(self, cl: float = ONE_SIGMA, *, points: int = 50) -> Contour:
        """The edge of the region of two parameters with t ≤ χ²₂(cl), in about `points` points."""
        ratio, level, count = self._ratio, self._level(cl, 2), point_count(points, 4)
        with raising_fit_error(self.likelihood):
            paths = ratio.profile.contour(level, count)
        return Contour(self.parameters, cl, paths, tuple(ratio.best[ratio.indices].tolist()))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the scan of one parameter, or the 68% and 95% contours of two."""
        if len(self.parameters) == 1:
            scan = self.scan()
            # A parabola's second differences are 0.05; corners get more points.
            corners = np.flatnonzero(abs(np.diff(np.minimum(scan.statistic, 20), 2)) > 0.5)
            if len(corners):
                steps = np.union1d(corners, corners + 1)[:, None] + [0.25, 0.5, 0.75]
                extra = np.interp(steps, np.arange(len(scan.points)), scan.points)
                scan = self.scan(np.union1d(scan.points, extra))
            return scan.plot(ax, interval=tuple(self.interval()))
        return self.contour(0.95).plot(self.contour().plot(ax))
