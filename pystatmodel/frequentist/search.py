"""`Search`: a signal at an unknown place, and the look-elsewhere effect."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ..display import progress
from ..fitting import minimise
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood, FitError
from ..model import Parameter
from ..model.variables import given_values
from .arguments import (
    background_of,
    confidence_level,
    is_list,
    one_of,
    point_count,
    read_values,
    require_likelihood,
    require_unblinded,
    toy_count,
    worker_count,
)
from .asymptotic import Asymptotic, discovery_result
from .blocks import Job, Rows, Seed, Shipment, Toys, draw_seed, in_parallel, named_values, stream
from .hypotest import HypoTest
from .landscape import OBSERVED, resolving_points, switched_off, undetermined
from .ratio import Ratio
from .results import TestResult, UpperLimit
from .search_results import GlobalTest, Limits, LocalTests

#: The level of q₀ at which upcrossings are counted, and the default numbers of toys.
_REFERENCE, _UPCROSSING_TOYS, _GLOBAL_TOYS = 0.5, 200, 2000
_FITS_AT_ONCE = 2**14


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
        require_unblinded(likelihood, [self.poi.name])
        self.toys, self.workers, self._seed = toy_count(toys), worker_count(workers), draw_seed(rng)
        if is_list(points):
            self.points = np.unique(read_values(self.over, points))
        elif self.over.upper - self.over.lower == np.inf:
            raise ValueError(
                f"Give '{self.over.name}' finite bounds, or list the points to search."
            )
        elif points is not None:
            self.points = np.linspace(*self.over.bounds, point_count(points))

    @cached_property
    def points(self) -> Array:
        """The values that are searched."""
        off = switched_off(self.likelihood.objective, self._indices[0])
        return resolving_points(self.likelihood, off, *self._indices, 0.2, 2000)

    def _at_each_point(self, work: Callable[[_Place], Any]) -> tuple[Any, ...]:
        shipment, results = Shipment(self.likelihood.fix(self.over)), []
        places = (
            _Place(shipment, self.poi.name, self.over.name, at, self.toys, stream(self._seed, at))
            for at in self.points.tolist()
        )
        with progress(len(self.points), "points") as advance:
            for result in in_parallel((partial(work, place) for place in places), self.workers):
                results.append(result)
                advance()
        return tuple(results)

    def _curves(self, null: float) -> tuple[_Curves, list[int]]:
        """What finds q₀ along the points, and the parameters that are undetermined at the null."""
        middle = self.points[len(self.points) // 2]
        point = Ratio(self.likelihood, self._indices).generating([null, middle])
        lost = undetermined(self.likelihood.objective, point, self._indices[:1])
        return _Curves(*self._indices, self.points, point), lost

    def _observed(self, curves: _Curves, null: float) -> Array:
        (statistic,), (estimates,) = curves.fits(self.likelihood, OBSERVED)
        # A test of its own tries harder, and says what is wrong.
        for k in np.flatnonzero(np.isnan(statistic) | (estimates >= self.poi.upper)).tolist():
            test = HypoTest(self.likelihood.fix({self.over: self.points[k]}), self.poi)
            statistic[k] = test.discovery(null).statistic
        return statistic

    def local(self, null: float = 0) -> LocalTests:
        """`HypoTest.discovery` at each point."""
        null = self.poi.checked(null)
        if not (self.toys or self.likelihood.weighted):
            curves, lost = self._curves(null)
            if lost == [curves.place]:  # all points share one null, so one batch fits them all
                statistics = self._observed(curves, null).tolist()
                results = tuple(discovery_result(self.poi, null, q0) for q0 in statistics)
                return LocalTests(self.over, self.points, results)
        work = partial(_Place.discovery, null=null)
        return LocalTests(self.over, self.points, self._at_each_point(work))

    def limits(self, cl: float = 0.95) -> Limits:
        """`HypoTest.upper_limit` at each point."""
        work = partial(_Place.upper_limit, cl=confidence_level(cl))
        return Limits(self.over, self.points, self._at_each_point(work))

    def global_significance(
        self, method: str = "upcrossings", *, toys: int | None = None, null: float = 0
    ) -> GlobalTest:
        """The p-value of the largest q₀ among the points, with background-only toys.

        "toys" counts the toys with a larger maximum. "upcrossings" needs far fewer, at any
        significance: with N the mean number of times that q₀ rises through 0.5 along the points,
        p = p_local + N exp(−(q₀ − 0.5) / 2) (Gross and Vitells, arXiv:1005.1891). That is an upper
        bound, which is tight for small p, and it assumes the asymptotic local p-value.
        """
        by_toys = one_of(method, ("upcrossings", "toys"), "method") == "toys"
        count = toy_count(toys) or ((self.toys or _GLOBAL_TOYS) if by_toys else _UPCROSSING_TOYS)
        null, likelihood = self.poi.checked(null), self.likelihood
        curves, lost = self._curves(null)
        if lost != [curves.place]:
            names = [likelihood.objective.names[k] for k in lost]
            raise ValueError(
                f"A global significance needs '{self.over.name}', and nothing else, to be "
                f"undetermined at {self.poi.name} = {null:g}, but those are {names}. Fix the "
                "others, or use HypoTest with toys, which lets them all float."
            )
        observed = self._observed(curves, null)
        job = Job(curves, named_values(likelihood, curves.null), count, stream(self._seed, null))
        most = max(1, _FITS_AT_ONCE // len(self.points))
        (found,) = Toys([likelihood], self.workers).run([job], most)

        title, largest = f"Global significance over {self.over.name}", float(observed.max())
        log_local = float(log_ndtr(-(largest**0.5)))
        local: dict[str, Any] = {
            "best": float(self.points[observed.argmax()]),
            "local_p_value": math.exp(log_local),
            "local_significance": largest**0.5,
        }
        if by_toys or largest <= _REFERENCE:
            return GlobalTest.from_toys(title, "q0", largest, found["q"], **local)
        crossings = found["upcrossings"][~np.isnan(found["q"])]
        if len(crossings) < max(2, count / 2):
            raise ValueError(
                f"Only {len(crossings)} of {count} toys could be fitted at every point, which is "
                "too few to count upcrossings. Use more toys, or see in a ToyStudy why they fail."
            )
        mean, decay = float(crossings.mean()), -(largest - _REFERENCE) / 2
        log_p = float(np.logaddexp(log_local, math.log(mean) + decay)) if mean else log_local
        error = float(crossings.std(ddof=1)) / len(crossings) ** 0.5 * math.exp(decay)
        numbers = math.exp(min(log_p, 0.0)), float(-ndtri_exp(min(log_p, 0.0))), error
        return GlobalTest(title, "q0", largest, *numbers, found["q"], upcrossings=mean, **local)


@dataclass(frozen=True)
class _Place:
    """The tests at one point, as a worker gets them."""

    #: Of the likelihood with `over` fixed.
    shipment: Shipment
    poi: str
    over: str
    value: float
    toys: int | None
    seed: Seed

    def _test(self) -> HypoTest:
        likelihood = self.shipment.contents.fix({self.over: self.value})
        return HypoTest(likelihood, self.poi, toys=self.toys, rng=self.seed, workers=1)

    def discovery(self, null: float) -> TestResult:
        return self._test().discovery(null)

    def upper_limit(self, cl: float) -> UpperLimit:
        if not self.toys:
            # Building a likelihood costs more than its limit, so only hard cases get their own.
            likelihood = self.shipment.contents
            moved = given_values({self.over: self.value}, likelihood.parameters)
            test = Asymptotic(Ratio(likelihood, [likelihood.index(self.poi)], moved=moved))
            with suppress(FitError):
                limit = test.upper_limit(cl, background_of(test.poi))
                if np.isfinite([limit.observed, *limit.expected]).all():
                    return limit.without_scan()
        return self._test().upper_limit(cl).without_scan()


@dataclass(frozen=True)
class _Curves:
    """For each toy, the largest q₀ along the `points` of the parameter `place`, and upcrossings."""

    signal: int
    place: int
    points: Array
    null: Array

    def fits(self, batch: BaseLikelihood, which: Indices) -> tuple[Array, Array]:
        """q₀, which is NaN where a fit failed, and the signal's estimate; both (toys, points)."""
        objective, indices, count = batch.objective, np.arange(len(self.null)), len(self.points)
        is_signal, is_place = indices == self.signal, indices == self.place
        starts = np.tile(self.null, (len(which), 1))
        held = minimise(objective, starts, which, fixed=is_signal | is_place)
        starts = np.repeat(held.points, count, axis=0)
        starts[:, self.place] = np.tile(self.points, len(which))
        lower = np.where(is_signal, self.null, objective.lower)
        best = minimise(
            objective, starts, np.repeat(which, count), fixed=is_place, lower=lower, tolerance=1e-4
        )
        null, free = (np.where(m.converged, m.values, np.nan) for m in (held, best))
        estimates = best.points[:, self.signal].reshape(-1, count)
        statistic = np.maximum(2 * (null[:, None] - free.reshape(-1, count)), 0)
        return statistic * (estimates > self.null[self.signal]), estimates

    def __call__(self, _: Any, batch: BaseLikelihood, which: Indices) -> Rows:
        curves = self.fits(batch, which)[0]
        above = curves > _REFERENCE
        return {"q": curves.max(axis=1), "upcrossings": (above[:, 1:] > above[:, :-1]).sum(axis=1)}
