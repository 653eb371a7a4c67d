"""The profile likelihood ratio of one dataset, on which every test builds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import fitting
from ..fitting import Minima, matrices
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood, FitResult
from ..likelihood.result import raising_fit_error
from ..likelihood.weights import profile_scales
from ..model import Parameter


def require_likelihood(likelihood: Any, owner: str) -> BaseLikelihood:
    if not isinstance(likelihood, BaseLikelihood):
        raise TypeError(f"{owner} takes a likelihood, not {type(likelihood).__name__}.")
    return likelihood


class Ratio:
    """t = 2 [min nll with the parameters at `indices` held − min nll]. Failures raise `FitError`."""

    def __init__(
        self, likelihood: BaseLikelihood, indices: Sequence[int], starts: Array | None = None
    ) -> None:
        self.likelihood, self.indices, self._starts = likelihood, list(indices), starts
        self.parameters: tuple[Parameter, ...] = tuple(
            likelihood.free_parameters[k] for k in indices
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Ratio, (self.likelihood, self.indices, self._starts)

    @cached_property
    def profile(self) -> fitting.Profile:
        likelihood, starts = self.likelihood, self._starts
        objective = likelihood.objective
        minimum = likelihood.minimum() if starts is None else fitting.fit(objective, starts)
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
            return self.profile.fits(values)

    def of(self, held: Minima) -> Array:
        """t for those fits; for weighted events, rescaled to agree with the corrected error."""
        statistic = np.maximum(2 * (held.values - self.profile.minimum.value), 0.0)
        return statistic * self.scale() if statistic.any() else statistic

    def __call__(self, values: Any) -> Array:
        return self.of(self.held(values))

    def scale(self) -> float:
        scale = profile_scales(self.likelihood, self.profile.minimum)[self.indices[0]]
        if not 0 < scale < np.inf:
            raise ValueError(
                f"With weighted events a profile needs the error of '{self.parameters[0].name}', "
                f"but the fit gives none: {self.fit.status}"
            )
        return float(scale)

    def generating(self, value: Any) -> Array:
        """The point at which data are generated under a hypothesis: the fit with it held."""
        held = self.held(value)
        if np.isfinite(held.values[0]):
            return held.points[0]
        # The data rule the hypothesis out whatever the other parameters, so they keep their best.
        point = self.best.copy()
        point[self.indices] = value
        return point

    def asimov(self, value: float) -> Ratio:
        """The same ratio for the data expected under a hypothesis."""
        point = self.generating(value)
        expected = self.likelihood.asimov(self.likelihood.values_at(point))
        return Ratio(expected, self.indices, point[None])

    def undetermined(self, point: Array) -> list[int]:
        """The other parameters that have no effect at `point`, but have beside it."""
        return undetermined(self.likelihood.objective, point, self.indices)


def beside(objective: fitting.Objective, point: Array, indices: Sequence[int]) -> Array:
    """The point with the parameters at `indices` moved a little, into their bounds."""
    low, high, here = objective.lower[indices], objective.upper[indices], point[indices]
    size = np.maximum(abs(here), abs(objective.start[indices]))
    step = 1e-2 * np.minimum(high - low, np.where(size > 0, size, 1.0))
    moved = point.copy()
    moved[indices] += np.where(here + step <= high, step, -step)
    return moved


def undetermined(objective: fitting.Objective, point: Array, indices: Sequence[int]) -> list[int]:
    """The parameters that matter only once those at `indices` leave `point`, like a peak's mass."""
    others = [k for k in range(len(point)) if k not in indices]
    if not others:
        return []
    with np.errstate(all="ignore"):
        values, _, hessian = objective.hessian(np.array([point, beside(objective, point, indices)]))
        curvature = abs(matrices.diagonal(matrices.as_batch(hessian)))
    if not np.isfinite(values[0]):
        return []
    suspects = [k for k in others if not curvature[0, k] > 1e-4 * curvature[1, k]]
    if not suspects:
        return []
    # Curvature says nothing of a threshold, nor of a peak far from all events: move each instead.
    trials = np.tile(point, (len(suspects), 5, 1))
    for trial, k in zip(trials, suspects, strict=True):
        low, high = objective.lower[k], objective.upper[k]
        reach = max(abs(point[k]), 1.0)
        low, high = (
            (low, high)
            if high - low < np.inf
            else np.clip([point[k] - reach, point[k] + reach], low, high)
        )
        trial[:, k] = low + (high - low) * np.array([0.07, 0.31, 0.53, 0.71, 0.97])
    rows = trials.reshape(-1, len(point))
    awake = rows.copy()
    awake[:, indices] = beside(objective, point, indices)[indices]
    with np.errstate(all="ignore"):
        change = abs(
            objective.value(np.concatenate([rows, awake])).reshape(2, -1, 5) - values[:, None, None]
        )
    largest = np.where(np.isfinite(change), change, 0.0).max(axis=2)
    noise = 1e-11 * (abs(values[0]) + objective.events)
    return [k for k, (at, off) in zip(suspects, largest.T, strict=True) if at <= noise < off]
