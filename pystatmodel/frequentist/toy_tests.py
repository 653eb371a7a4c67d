"""Tests and limits from the distribution of the statistic in toys."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood
from .asymptotic import Asymptotic
from .blocks import Job, Rows, Seed, Toys, named_values, stream
from .landscape import Survey, switched_off
from .ratio import Ratio, ToyRatio
from .results import BANDS, CLsResult, CLsScan, TestResult, UpperLimit
from .roots import noisy_crossing
from .tails import TIE, Tail, as_extreme

_GROUPS, _ROUNDS = 32, 14
_NULL, _SIGNAL, _BACKGROUND = range(3)


@dataclass(frozen=True)
class _Exclusion:
    """For each toy: the one-sided `q`, and the log of its likelihood under μ over that under b."""

    ratio: ToyRatio
    background: Array

    def __call__(self, _: Any, batch: BaseLikelihood, which: Indices) -> Rows:
        found, tested = self.ratio(None, batch, which), self.ratio.tested
        above = (found["estimate"] >= tested[self.ratio.indices[0]]) & ~np.isnan(found["t"])
        nll = [
            batch.objective.value(np.tile(p, (len(which), 1)), which)
            for p in (self.background, tested)
        ]
        with np.errstate(invalid="ignore"):
            return {"q": np.where(above, 0.0, found["t"]), "log_ratio": nll[0] - nll[1]}


class _Pool:
    """The toys of both hypotheses at one value, each with a weight under either."""

    def __init__(self, signal: Rows, background: Rows, observed: float, reweight: bool) -> None:
        q = np.nan_to_num(np.concatenate([signal["q"], background["q"]]), nan=np.inf, posinf=np.inf)
        log_ratio = np.repeat([np.inf, -np.inf], len(signal["q"]))
        if reweight:  # a toy speaks for both, in proportion to its likelihood under each
            own = np.concatenate([signal["log_ratio"], background["log_ratio"]])
            log_ratio = np.where(np.isnan(own), log_ratio, own)
        order = np.argsort(-q, kind="stable")
        self._q, self._observed, self._groups = q[order], observed, order % _GROUPS
        self._weights = expit(np.outer([1, -1], log_ratio[order]))
        #: Five expected values of CLs, then the observed one; NaN if the toys do not reach that.
        self.cls = self._estimate(self._weights)
        if np.count_nonzero(as_extreme(self._q, observed) & (self._weights[1] > 0)) < 3:
            self.cls[-1] = np.nan

    def _estimate(self, weights: Array) -> Array:
        q, (clsb, clb) = self._q, weights.cumsum(axis=1)
        # A deficit, at −2σ, is a large q.
        expected = q[np.minimum(np.searchsorted(clb, ndtr(BANDS) * clb[-1]), len(q) - 1)]
        ends = np.searchsorted(-q, TIE - (1 - TIE) * np.append(expected, self._observed), "right")
        with np.errstate(invalid="ignore", divide="ignore"):
            cls = clsb[ends - 1] / clsb[-1] * clb[-1] / clb[ends - 1]
        return np.where(ends > 0, np.minimum(cls, 1.0), np.nan)

    @cached_property
    def errors(self) -> Array:
        """Those of `cls`, by the jackknife."""
        parts = [self._estimate(self._weights * (self._groups != k)) for k in range(_GROUPS)]
        return np.sqrt(_GROUPS - 1) * np.std(parts, axis=0)


class _Point(NamedTuple):
    """CLs at one value: from counting toys, and from their pool."""

    result: CLsResult
    pool: _Pool


class ByToys:
    """The tests of one parameter. Each hypothesis has its own stream of toys."""

    def __init__(self, ratio: Ratio, count: int, seed: Seed, workers: int | None) -> None:
        self._plain, self.count, self.seed = ratio, count, seed
        self.likelihood, self.poi = ratio.likelihood, ratio.parameters[0]
        self._toys = Toys([ratio.likelihood], workers)

    @cached_property
    def ratio(self) -> Ratio:
        """With a survey of the parameters that have many minima, if there are any."""
        plain, likelihood = self._plain, self.likelihood
        (index,) = plain.indices
        survey = Survey.of_undetermined(likelihood, switched_off(plain.objective, index), index)
        return Ratio(likelihood, [index], [survey]) if survey else plain

    def _job(self, work: Any, point: Array, count: int, *keys: float) -> Job:
        return Job(work, named_values(self.likelihood, point), count, stream(self.seed, *keys))

    def _statistics(
        self, value: float, one_sided: bool, truth: float | None = None
    ) -> tuple[float, Array]:
        """The observed statistic, and those of toys drawn at `value`, or else at `truth`."""
        ratio = self.ratio
        (observed,), (tested,) = ratio.hypotheses(value)
        drawn = None if truth is None else ratio.generating(truth)
        point, key = tested if drawn is None else drawn, value if truth is None else truth
        (found,) = self._toys.run(
            [self._job(ratio.of_toys(tested, drawn), point, self.count, _NULL, key)]
        )
        if not one_sided:
            return float(observed), found["t"]
        below = (found["estimate"] <= value) & ~np.isnan(found["t"])
        q0 = float(observed) if ratio.estimate > value else 0.0
        return q0, np.where(below, 0.0, found["t"])

    def discovery(self, null: float) -> TestResult:
        title = f"Discovery test of {self.poi.name} = {null:g}"
        return TestResult.from_toys(title, "q0", *self._statistics(null, True))

    def test(self, value: float) -> TestResult:
        title = f"Two-sided test of {self.poi.name} = {value:g}"
        return TestResult.from_toys(title, "t", *self._statistics(value, False), sides=2)

    def expected_significance(self, value: float, null: float) -> float:
        median = float(np.nanmedian(self._statistics(null, True, value)[1]))
        tail = Tail.of(self._statistics(null, True)[1], median)
        if not tail.extreme:
            warnings.warn(
                f"None of {self.count} toys reaches the median signal, so the expected "
                "significance is only a lower bound. Use more toys.",
                stacklevel=3,
            )
        return tail.significance()

    def _points(
        self, values: Sequence[float], null: float, count: int, turn: int = 0
    ) -> list[_Point]:
        ratio, jobs = self.ratio, []
        statistics, points = ratio.hypotheses(np.r_[null, values])
        for value, tested in zip(values, points[1:], strict=True):
            for key, point, truth in ((_SIGNAL, tested, None), (_BACKGROUND, points[0], points[0])):
                work = _Exclusion(ratio.of_toys(tested, truth), points[0])
                jobs.append(self._job(work, point, count, key, value, turn))
        found = self._toys.run(jobs)
        observed = np.where(np.asarray(values) > ratio.estimate, statistics[1:], 0.0)
        return [
            self._point(*row) for row in zip(values, observed, found[::2], found[1::2], strict=True)
        ]

    def _point(self, value: float, observed: float, signal: Rows, background: Rows) -> _Point:
        pool = _Pool(signal, background, observed, self.likelihood.reweights_toys)
        clsb, clb = Tail.of(signal["q"], observed), Tail.of(background["q"], observed)
        counted = clsb.p_value / clb.p_value
        result = CLsResult(
            self.poi,
            float(value),
            float(observed),
            min(counted, 1.0),
            clsb.p_value,
            clb.p_value,
            np.sort(pool.cls[:-1]),
            counted * float(np.hypot(clsb.error / clsb.p_value, clb.error / clb.p_value)),
            clsb.error,
            clb.error,
            signal["q"],
            background["q"],
            resolved=bool(clsb.extreme and clb.extreme),
        )
        return _Point(result, pool)

    def scan(self, values: Array, null: float) -> CLsScan:
        results = tuple(point.result for point in self._points(values.tolist(), null, self.count))
        for result in results:
            if not as_extreme(np.asarray(result.background_toys), result.statistic).any():
                warnings.warn(f"CLs is unresolved: {self._too_few()}", stacklevel=4)
                break
        return CLsScan(self.poi, results)

    def _too_few(self) -> str:
        return (
            f"the data lie so far below the background that {self.count} toys do not reach them. "
            "Use more toys, or the asymptotic formulae, and check the background model."
        )

    def upper_limit(self, cl: float, null: float) -> UpperLimit:
        """Scout with few toys from the asymptotic limits, then spend the rest at the crossings."""
        ceiling, goal = self.poi.upper, -ndtri((1 - cl) / 2)
        guesses = np.minimum(Asymptotic(self.ratio).crossings(cl, null), ceiling)
        if not np.isfinite(guesses).all():
            return UpperLimit.of(self.poi, cl, guesses)
        scouts = min(self.count, max(self.count // 8, 250))
        points = self._points(_apart(guesses[::-1], null), null, scouts)
        wanted = np.r_[np.ones(len(BANDS)), 3]
        for turn in range(1, _ROUNDS + 2):
            x = np.r_[null, [point.result.value for point in points]]
            full = np.r_[False, [point.result.toys == 2 * self.count for point in points]]
            y, errors = _straightened(points, goal)
            if full.any() and np.isnan(y[full, -1]).all():
                raise ValueError(f"The limit is unresolved: {self._too_few()}")
            found = [noisy_crossing(x, *column) for column in zip(y.T, errors.T, strict=True)]
            beyond = [x.max() >= ceiling and c.value > ceiling for c in found]
            trials = [
                min(c.trial, ceiling)
                for c, need, lost in zip(found, wanted, beyond, strict=True)
                if not lost and (c.near & full).sum() < need and c.width > 2e-3 * (c.trial - null)
            ]
            if not trials or turn > _ROUNDS:
                break
            points += self._points(_apart(trials[::-1], null), null, self.count, turn)
        limits = np.where(beyond, np.inf, [c.value for c in found])
        order = np.r_[np.argsort(limits[:-1]), len(BANDS)]
        kept = [point for point in points if point.result.toys == 2 * self.count] or points
        shown = sorted(kept, key=lambda point: point.result.value)
        return UpperLimit.of(
            self.poi,
            cl,
            limits[order],
            np.array([c.error for c in found])[order],
            partial(CLsScan, self.poi, tuple(_pooled_result(point) for point in shown)),
            toys=sum(point.result.toys for point in points),
            failed=sum(point.result.failed for point in points),
        )


def _apart(values: Any, null: float) -> list[float]:
    """The values, less any within 2% of an earlier one."""
    kept: list[float] = []
    for value in values:
        if all(abs(value - other) > 0.02 * (value - null) for other in kept):
            kept.append(float(value))
    return kept


def _straightened(points: Sequence[_Point], goal: float) -> tuple[Array, Array]:
    """Φ⁻¹(1 − CLs/2) − goal, which is nearly straight, and its errors; first for CLs = 1."""
    cls = np.array([np.ones(len(BANDS) + 1), *(point.pool.cls for point in points)])
    errors = np.array([np.zeros(len(BANDS) + 1), *(point.pool.errors for point in points)])
    z = -ndtri(np.maximum(cls, 1e-300) / 2)
    errors = np.maximum(
        np.nan_to_num(errors) * (np.pi / 2) ** 0.5 * np.exp(np.minimum(z * z / 2, 600)), 1e-4
    )
    # Far above the crossing the relative error is large, but the side is not in doubt.
    far = z > goal + 1.5
    return np.where(far, 1.5, z - goal), np.where(far, 0.3, errors)


def _pooled_result(point: _Point) -> CLsResult:
    """The point's result, with the estimate of CLs that the limit was found from."""
    if np.isnan(point.pool.cls[-1]):
        return point.result
    return dataclasses.replace(
        point.result, cls=float(point.pool.cls[-1]), cls_error=float(point.pool.errors[-1])
    )
