"""`ProfileLikelihood`: scans, intervals and contours from −2 Δ ln L."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from .. import display, fitting
from ..display import Report, Result, Table, axis_label, level_label
from ..fitting import Interval
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood, FitResult
from ..likelihood.result import ONE_SIGMA, raising_fit_error
from ..likelihood.weights import profile_scales
from ..model import Parameter
from ..model.variables import given_values, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confidence_level(cl: Any) -> float:
    if not 0 < number(cl, "The confidence level") < 1:
        raise ValueError(f"A confidence level lies between 0 and 1, such as 0.95; got {cl}.")
    return float(cl)


def label_of(parameter: Parameter) -> str:
    return axis_label(parameter.name, parameter.label)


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
        if len(self.parameters) > 2:
            raise ValueError("Only a scan of one or two parameters can be drawn.")
        ax = display.new_axes(ax)
        shown = np.isfinite(self.statistic)
        x, y = self.points[shown].T
        filled = ax.tricontourf(x, y, self.statistic[shown], 20, **options)
        ax.figure.colorbar(filled, ax=ax, label=r"$-2\,\Delta\ln L$")
        ax.set(xlabel=label_of(self.parameters[0]), ylabel=label_of(self.parameters[1]))
        return ax

    def _report(self) -> Report:
        rows = np.column_stack([self.points, self.statistic])
        header = [*(p.name for p in self.parameters), "−2 Δ ln L"]
        return Report("Profile scan", [], [Table(header, [[f"{v:.6g}" for v in r] for r in rows])])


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
            [p.name, *(f"{v:.6g}" for v in (best, column.min(), column.max()))]
            for p, best, column in zip(self.parameters, self.best, points.T, strict=True)
        ]
        lines = [f"{len(self.paths)} path(s), {len(points)} points"]
        table = Table(["parameter", "best", "from", "to"], rows)
        return Report(f"Contour at {level_label(self.cl)}", lines, [table])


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
        if not isinstance(likelihood, BaseLikelihood):
            raise TypeError(
                f"ProfileLikelihood takes a likelihood, not {type(likelihood).__name__}."
            )
        keys = list(poi) if isinstance(poi, Iterable) and not isinstance(poi, str) else [poi]
        self.likelihood, self._indices = likelihood, [likelihood.index(key) for key in keys]
        self.parameters = tuple(likelihood.free_parameters[k] for k in self._indices)
        if not keys or len(set(self._indices)) < len(keys):
            raise ValueError(f"List each parameter of interest once; got {self._names()}.")
        if likelihood.weighted and len(keys) > 1:
            raise ValueError(
                "With weighted events, −2 Δ ln L in several parameters does not follow χ², so it "
                "gives no contour. Profile one parameter at a time, or use fit.covariance."
            )

    def _names(self) -> list[str]:
        return [p.name for p in self.parameters]

    @cached_property
    def _profile(self) -> fitting.Profile:
        with raising_fit_error(self.likelihood):
            return fitting.Profile(
                self.likelihood.objective, self.likelihood.minimum(), self._indices
            )

    @property
    def fit(self) -> FitResult:
        """The best fit found so far."""
        return FitResult(self.likelihood, self._profile.minimum)

    def _scale(self) -> float:
        scale = profile_scales(self.likelihood, self._profile.minimum)[self._indices[0]]
        if not 0 < scale < np.inf:
            raise ValueError(
                f"With weighted events a profile needs the error of '{self._names()[0]}', but the "
                f"fit gives none: {self.fit.status}"
            )
        return float(scale)

    def _points(self, points: Any) -> Array:
        if isinstance(points, Mapping):
            points = [points]
        if isinstance(points, Sequence) and points and isinstance(points[0], Mapping):
            given = [given_values(point, self.parameters) for point in points]
            if any(len(point) < len(self.parameters) for point in given):
                raise ValueError(f"A point needs a value for each of {self._names()}.")
            points = [[point[p] for p in self.parameters] for point in given]
        array, k = np.array(points, dtype=np.float64), len(self.parameters)
        if k > 1 and array.shape[-1:] != (k,):
            raise ValueError(
                f"A point needs a value for each of {self._names()}; got {array.shape}."
            )
        return array.reshape(-1, k)

    def _statistic(self, points: Array) -> Array:
        with raising_fit_error(self.likelihood):
            return self._profile.statistic(points) * self._scale()

    def profile(self, point: Any) -> Any:
        """t at a point: a number, a value for each parameter in order, or a mapping."""
        points = self._points(point)
        statistic = self._statistic(points)
        many = np.ndim(point) > (len(self.parameters) > 1)
        return statistic if many else float(statistic[0])

    __call__ = profile

    def scan(self, points: Any = None) -> Scan:
        """t at these points; by default, or for a count, on a grid out to about three sigma."""
        if points is None or isinstance(points, int):
            count = points or (41 if len(self.parameters) == 1 else 21)
            with raising_fit_error(self.likelihood):
                intervals = self._profile.minos(9 / self._scale())
            axes = [np.linspace(*self._finite(i), count) for i in intervals]
            points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        grid = self._points(points)
        statistic = self._statistic(grid)
        return Scan(self.parameters, grid[:, 0] if grid.shape[1] == 1 else grid, statistic)

    def _finite(self, interval: Interval) -> tuple[float, float]:
        """The interval's ends; an open one is put five errors out."""
        best, error = self.fit.values[interval.name], self.fit.errors[interval.name]
        reach = 5 * error if 0 < error < np.inf else max(abs(best), 1.0)
        low, high = interval
        return low if low > -np.inf else best - reach, high if high < np.inf else best + reach

    def interval(self, cl: float = ONE_SIGMA) -> Interval:
        """The values of the one parameter of interest with t ≤ χ²₁(cl)."""
        if len(self.parameters) != 1:
            raise ValueError(
                f"An interval is for one parameter; for {self._names()} use contour()."
            )
        level = chdtri(1, 1 - confidence_level(cl))
        with raising_fit_error(self.likelihood):
            return dataclasses.replace(self._profile.interval(level / self._scale()), cl=cl)

    def contour(self, cl: float = ONE_SIGMA, *, points: int = 50) -> Contour:
        """The edge of the region of two parameters with t ≤ χ²₂(cl), in about `points` points."""
        if len(self.parameters) != 2:
            raise ValueError(f"A contour is for two parameters, not {self._names()}.")
        level = chdtri(2, 1 - confidence_level(cl))
        with raising_fit_error(self.likelihood):
            paths = self._profile.contour(level, points)
        best = tuple(self._profile.minimum.point[self._indices].tolist())
        return Contour(self.parameters, cl, paths, best)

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
