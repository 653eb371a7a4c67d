"""The profile likelihood ratio of the data and of toys, on which every test builds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import fitting
from ..fitting import Interval, Minima
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood, FitResult
from ..likelihood.result import raising_fit_error
from ..likelihood.weights import profile_scales
from ..model import Parameter
from ..model.variables import resolve
from .blocks import Rows
from .landscape import OBSERVED, Survey, lowest


class Ratio:
    """t = 2 [min nll with the parameters at `indices` held − min nll], or a `FitError`.

    `moved` gives fixed parameters other values, which is much cheaper than another likelihood.
    """

    def __init__(
        self,
        likelihood: BaseLikelihood,
        indices: Sequence[int],
        surveys: Sequence[Survey] = (),
        starts: Array | None = None,
        moved: Mapping[Parameter, float] | None = None,
    ) -> None:
        self.likelihood, self.indices = likelihood, list(indices)
        self.parameters = tuple(likelihood.free_parameters[k] for k in indices)
        self.surveys, self._starts, self._moved = tuple(surveys), starts, dict(moved or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Ratio, (self.likelihood, self.indices, self.surveys, self._starts, self._moved)

    @cached_property
    def objective(self) -> fitting.Objective:
        if not self._moved:
            return self.likelihood.objective
        return self.likelihood.objective_with(resolve(self._moved, self.likelihood.parameters))

    @cached_property
    def profile(self) -> fitting.Profile:
        likelihood, objective, starts = self.likelihood, self.objective, self._starts
        if starts is None and self.surveys:
            starts = lowest(
                objective, likelihood.minimum().point, OBSERVED, (), self.surveys
            ).points
        elif starts is None and self._moved:
            starts = objective.start
        minimum = (
            likelihood.minimum()
            if starts is None
            else fitting.fit(objective, starts, confirm=False)
        )
        with raising_fit_error(likelihood):
            return fitting.Profile(objective, minimum, self.indices)

    @property
    def best(self) -> Array:
        """The best point found so far, over all free parameters."""
        return self.profile.minimum.point

    @property
    def estimate(self) -> float:
        """The best value of the first parameter of interest."""
        return float(self.best[self.indices[0]])

    @property
    def fit(self) -> FitResult:
        return FitResult(self.likelihood, self.profile.minimum)

    @property
    def error(self) -> float:
        """The first parameter's error, or failing that a guess at its scale."""
        error, parameter = self.profile.minimum.errors[self.indices[0]], self.parameters[0]
        span = parameter.upper - parameter.lower
        return float(min(error if 0 < error < np.inf else max(abs(self.estimate), 1.0), span))

    def held(self, values: Any) -> Minima:
        """The fits with the parameters of interest held at each of `values`."""
        with raising_fit_error(self.likelihood):
            found = self.profile.fits(values)
        if any(survey.refit for survey in self.surveys):
            rows = np.arange(len(found.values))
            again = lowest(self.objective, found.points, 0 * rows, self.indices, self.surveys)
            found.improve(rows, again)
        return found

    def of(self, held: Minima) -> Array:
        """t for those fits; for weighted events, rescaled to agree with the corrected error."""
        statistic = np.maximum(2 * (held.values - self.profile.minimum.value), 0.0)
        rescaled = self.likelihood.weighted and statistic.any()
        return statistic * self.scale() if rescaled else statistic

    def __call__(self, values: Any) -> Array:
        return self.of(self.held(values))

    def with_slopes(self, values: Array) -> tuple[Array, Array]:
        """t and dt/dμ, for one parameter and no weights; the slope is NaN unless t is smooth."""
        held = self.held(values)
        smooth = self.objective.smoothness == fitting.Smoothness.EXACT
        return self.of(held), held.gradient[:, self.indices[0]] * (2 if smooth else np.nan)

    def interval(self, level: float) -> Interval:
        """All values of one parameter with t below the level."""
        with raising_fit_error(self.likelihood):
            return self.profile.interval(level / self.scale())

    def minos(self, level: float) -> Array:
        """For each parameter, the ends of the valley around the best point, (k, 2)."""
        with raising_fit_error(self.likelihood):
            return np.array([tuple(ends) for ends in self.profile.minos(level / self.scale())])

    def scale(self) -> float:
        """The factor on −2 Δ ln L that weighted events need."""
        scale = profile_scales(self.likelihood, self.profile.minimum)[self.indices[0]]
        if not 0 < scale < np.inf:
            raise ValueError(
                f"With weighted events a profile needs the error of '{self.parameters[0].name}', "
                f"but the fit gives none: {self.fit.status}"
            )
        return float(scale)

    def hypotheses(self, values: Any) -> tuple[Array, Array]:
        """t at each value, and the point at which data are generated under that hypothesis."""
        held = self.held(values)
        points, impossible = held.points.copy(), held.values == np.inf
        if impossible.any():  # then no fit says where the other parameters are
            others = np.setdiff1d(np.arange(len(self.best)), self.indices)
            points[np.ix_(impossible, others)] = self.best[others]
        return self.of(held), points

    def generating(self, value: Any) -> Array:
        return self.hypotheses(value)[1][0]

    def asimov(self, point: Array) -> Ratio:
        """The same ratio for the data expected at a point."""
        expected = self.likelihood.asimov(self.likelihood.values_at(point) | self._moved)
        return Ratio(expected, self.indices, starts=point[None], moved=self._moved)

    def of_toys(self, tested: Array, truth: Array | None = None) -> ToyRatio:
        """The work that finds t at the point `tested`, for toys drawn there or at `truth`."""
        drawn = tested if truth is None else truth
        surveys = (
            survey if survey.refit else survey.near(self.likelihood, drawn)
            for survey in self.surveys
        )
        return ToyRatio(tuple(self.indices), tuple(surveys), tested, truth)


@dataclass(frozen=True)
class ToyRatio:
    """For each toy: `t` (NaN if a fit failed), the `estimate`, and the `slope` of the held fit."""

    indices: tuple[int, ...]
    surveys: tuple[Survey, ...]
    tested: Array
    truth: Array | None

    def __call__(self, _: Any, batch: BaseLikelihood, which: Indices) -> Rows:
        return self.summary(*self.fits(batch.objective, which))

    def summary(self, held: Minima, best: Minima) -> Rows:
        with np.errstate(invalid="ignore"):
            t = np.maximum(2 * (held.values - best.values), 0.0)
        t[~(best.converged & (held.converged | (held.values == np.inf)))] = np.nan
        first = self.indices[0]
        return {"t": t, "estimate": best.points[:, first], "slope": held.gradient[:, first]}

    def fits(self, objective: fitting.Objective, which: Indices) -> tuple[Minima, Minima]:
        """The fits with the parameters of interest held, and free."""
        indices = list(self.indices)
        held = lowest(objective, self.tested, which, indices, self.surveys)
        near = np.where(held.converged[:, None], held.points, self.tested)
        starts = near if self.truth is None else self.truth
        best = lowest(objective, starts, which, (), self.surveys)
        # Each fit is a second start for the other.
        rows = np.flatnonzero(~best.converged | (best.values > held.values + 1e-6))
        if rows.size:
            again = self.tested if self.truth is None else near[rows]
            best.improve(rows, lowest(objective, again, which[rows]))
        rows = np.flatnonzero(~held.converged & best.converged & (held.values < np.inf))
        if rows.size:
            again = best.points[rows]
            again[:, indices] = self.tested[indices]
            held.improve(rows, lowest(objective, again, which[rows], indices))
        return held, best
