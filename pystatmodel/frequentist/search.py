"""`Search`: a signal at an unknown place, and the look-elsewhere effect."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ..display import Report, Result, Table, inference, level_label, progress, style
from ..fitting import minimise
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood
from ..model import Parameter
from .blocks import (
    Job,
    Rows,
    Shipment,
    Toys,
    checked_workers,
    draw_seed,
    in_parallel,
    named_values,
    stream,
    whole_number,
)
from .hypotest import HypoTest
from .landscape import Survey, resolving_points, undetermined
from .profile import confidence_level, label_of
from .ratio import Ratio, require_likelihood
from .results import BAND_NAMES, TestResult, UpperLimit, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The level of q₀ at which upcrossings are counted, and the default numbers of toys.
_REFERENCE, _UPCROSSING_TOYS, _GLOBAL_TOYS = 0.5, 200, 2000
_FITS_AT_ONCE = 2**14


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
        line += f"p = {top.p_value:.3g}, {top.significance:.3g} σ"
        return Report(f"Local tests at {len(self.points)} points", [line])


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
        first, table = self.results[0], np.column_stack([self.points, self.observed, self.expected])
        rows = [[f"{value:.5g}" for value in row] for row in table]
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

    def _lines(self) -> list[str]:
        local = f"Local p = {self.local_p_value:.3g} ({self.local_significance:.4g} σ)"
        local += f" at {self.best:.6g}"
        lines = [*super()._lines(), f"{local}; trials factor {self.trials_factor:.3g}"]
        if self.upcrossings is not None:
            lines.append(f"Extrapolated from {with_error(self.upcrossings, 0)} upcrossings a toy")
        return lines


class Search:
    """Tests of the signal strength `poi` at each of the `points` of another parameter, `over`.

    By default the points cover the bounds of `over`, about a third of a peak's width apart. The
    local tests and limits are those of `HypoTest`, with the same `toys`, `rng` and `workers`.

    >>> import pystatmodel as psm
    >>> x, s = psm.Observable("x", 0, 10), psm.Parameter("s", 40, bounds=(0, 500))
    >>> mass = psm.Parameter("mass", 4, bounds=(1, 9))
    >>> model = psm.Mixture([psm.Gaussian(x, mass, 0.2), psm.Uniform(x)], yields=[s, 500])
    >>> likelihood = psm.Likelihood(model, model.sample(rng=1))
    >>> found = Search(likelihood, s, mass, rng=1).global_significance()
    >>> round(found.best), found.significance < found.local_significance
    (4, True)
    """

    def __init__(
        self,
        likelihood: BaseLikelihood,
        poi: Parameter | str,
        over: Parameter | str,
        points: Iterable[float] | int | None = None,
        *,
        toys: int | None = None,
        rng: Any = None,
        workers: int | None = None,
    ) -> None:
        self.likelihood = likelihood = require_likelihood(likelihood, "Search").free(over)
        self._indices = likelihood.index(poi), likelihood.index(over)
        self.poi, self.over = (likelihood.free_parameters[k] for k in self._indices)
        if self.poi is self.over:
            raise ValueError(
                f"A search tests one parameter along another; both are '{self.poi.name}'."
            )
        self.toys = None if toys is None else whole_number(toys, "toys")
        self.workers, self._seed = checked_workers(workers), draw_seed(rng)
        self._given = (
            points
            if isinstance(points, Iterable) or points is None
            else whole_number(points, "points")
        )
        if isinstance(points, Iterable):
            self._given = np.unique([self.over.checked(point) for point in points])
            if not len(self._given):
                raise ValueError("A search needs at least one point.")
        elif self.over.upper - self.over.lower == np.inf:
            raise ValueError(
                f"Give '{self.over.name}' finite bounds, or list the points to search."
            )

    @cached_property
    def points(self) -> Array:
        """The values that are searched."""
        if isinstance(self._given, int):
            return np.linspace(*self.over.bounds, self._given)
        if self._given is not None:
            return np.asarray(self._given)
        off = self.likelihood.objective.start.copy()
        off[self._indices[0]] = np.clip(0.0, *self.poi.bounds)
        return resolving_points(self.likelihood, off, *self._indices, 0.2, 2000)

    def _at_each_point(self, method: str, argument: float) -> tuple[Any, ...]:
        shipment, names = Shipment(self.likelihood), (self.poi.name, self.over.name)
        tasks = (
            partial(
                _at_point,
                shipment,
                *names,
                point,
                self.toys,
                stream(self._seed, point),
                method,
                argument,
            )
            for point in self.points.tolist()
        )
        results = []
        with progress(len(self.points), "points") as advance:
            for result in in_parallel(tasks, self.workers):
                results.append(result)
                advance()
        return tuple(results)

    def local(self, null: float = 0) -> LocalTests:
        """`HypoTest.discovery` at each point."""
        return LocalTests(
            self.over, self.points, self._at_each_point("discovery", self.poi.checked(null))
        )

    def limits(self, cl: float = 0.95) -> Limits:
        """`HypoTest.upper_limit` at each point."""
        return Limits(
            self.over, self.points, self._at_each_point("upper_limit", confidence_level(cl))
        )

    def global_significance(
        self, method: str = "upcrossings", *, toys: int | None = None, null: float = 0
    ) -> GlobalTest:
        """The p-value of the largest q₀ among the points, with background-only toys.

        "toys" counts the toys with a larger maximum. "upcrossings" needs far fewer, at any
        significance: with N the mean number of times that q₀ rises through 0.5 along the points,
        p = p_local + N exp(−(q₀ − 0.5) / 2) (Gross and Vitells, arXiv:1005.1891). That is an upper
        bound, which is tight for small p, and it assumes the asymptotic local p-value.
        """
        if method not in ("upcrossings", "toys"):
            raise ValueError(f"The method is 'upcrossings' or 'toys', not {method!r}.")
        default = self.toys or _GLOBAL_TOYS if method == "toys" else _UPCROSSING_TOYS
        count, likelihood = whole_number(default if toys is None else toys, "toys"), self.likelihood
        null, (signal, place) = self.poi.checked(null), self._indices
        point = Ratio(likelihood, [signal, place]).generating(
            [null, self.points[len(self.points) // 2]]
        )
        lost = undetermined(likelihood.objective, point, [signal])
        if lost != [place]:
            names = [likelihood.objective.names[k] for k in lost]
            raise ValueError(
                f"A global significance needs '{self.over.name}', and nothing else, to be "
                f"undetermined at {self.poi.name} = {null:g}, but those are {names}. Fix the "
                "others, or use HypoTest with toys, which lets them all float."
            )
        curves = _Curves(Survey((place,), (self.points,), refit=True), signal, point)
        (observed,) = curves.curves(likelihood, np.zeros(1, dtype=np.int64))
        for k in np.flatnonzero(np.isnan(observed)).tolist():  # try harder, or raise
            at = HypoTest(likelihood.fix({self.over: self.points[k]}), self.poi)
            observed[k] = at.discovery(null).statistic
        largest = float(observed.max())
        job = Job(curves, named_values(likelihood, point), count, stream(self._seed, null))
        (found,) = Toys([likelihood], self.workers).run(
            [job], max(1, _FITS_AT_ONCE // len(self.points))
        )
        title, log_local = (
            f"Global significance over {self.over.name}",
            float(log_ndtr(-(largest**0.5))),
        )
        local = {
            "best": float(self.points[observed.argmax()]),
            "local_p_value": math.exp(log_local),
            "local_significance": largest**0.5,
        }
        if method == "toys" or largest <= _REFERENCE:
            return GlobalTest.from_toys(title, "q0", largest, found["q"], **local)
        crossings = found["upcrossings"][~np.isnan(found["q"])]
        if len(crossings) < max(2, count / 2):
            raise ValueError(
                f"Only {len(crossings)} of {count} toys could be fitted at every point."
            )
        mean, decay = float(crossings.mean()), -(largest - _REFERENCE) / 2
        log_p = min(
            float(np.logaddexp(log_local, math.log(mean) + decay)) if mean else log_local, 0.0
        )
        error = float(crossings.std(ddof=1)) / len(crossings) ** 0.5 * math.exp(decay)
        return GlobalTest(
            title,
            "q0",
            largest,
            math.exp(log_p),
            float(-ndtri_exp(log_p)),
            error,
            found["q"],
            upcrossings=mean,
            **local,
        )


def _at_point(
    shipment: Shipment,
    poi: str,
    over: str,
    point: float,
    toys: int | None,
    seed: Any,
    method: str,
    argument: float,
) -> Any:
    test = HypoTest(shipment.contents.fix({over: point}), poi, toys=toys, rng=seed, workers=1)
    result = getattr(test, method)(argument)
    return result.without_scan() if isinstance(result, UpperLimit) else result


@dataclass(frozen=True)
class _Curves:
    """For each toy, the largest q₀ along the points, and its upcrossings."""

    survey: Survey
    signal: int
    null: Array

    def curves(self, batch: BaseLikelihood, which: Indices) -> Array:
        """(toys, points); NaN where a fit failed."""
        objective, (place,), (points,) = batch.objective, self.survey.indices, self.survey.axes
        indices = np.arange(len(self.null))
        starts = np.tile(self.null, (len(which), 1))
        held = minimise(objective, starts, which, fixed=np.isin(indices, [self.signal, place]))
        starts = np.repeat(held.points, len(points), axis=0)
        starts[:, place] = np.tile(points, len(which))
        lower = np.where(indices == self.signal, self.null, objective.lower)
        best = minimise(
            objective,
            starts,
            np.repeat(which, len(points)),
            fixed=indices == place,
            lower=lower,
            tolerance=1e-4,
        )
        values = np.where(best.converged, best.values, np.nan).reshape(len(which), -1)
        return np.maximum(2 * (np.where(held.converged, held.values, np.nan)[:, None] - values), 0)

    def __call__(self, _: Any, batch: BaseLikelihood, which: Indices) -> Rows:
        curves = self.curves(batch, which)
        above = curves > _REFERENCE
        return {"q": curves.max(axis=1), "upcrossings": (above[:, 1:] > above[:, :-1]).sum(axis=1)}
