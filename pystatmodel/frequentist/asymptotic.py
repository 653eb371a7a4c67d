"""Tests by the large-sample formulae of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727).

All of them go through z = (μ − μ̂) / σ, which is a standard normal under μ. Here μ̂ is the estimate
that there would be without bounds.
"""

from __future__ import annotations

import math
import warnings
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ..fitting.objective import Array, Indices
from ..model import Parameter
from .landscape import undetermined
from .ratio import Ratio
from .results import BANDS, CLsResult, CLsScan, TestResult, UpperLimit
from .roots import rising_roots


def deviation(statistic: Array | float, room: Array | float) -> Array:
    """|z|, from the statistic and the distance in σ from μ to the bound that may have stopped μ̂."""
    with np.errstate(all="ignore"):
        square = np.square(room)
        return np.where(statistic <= square, np.sqrt(statistic), (statistic + square) / (2 * room))


def discovery_result(poi: Parameter, null: float, q0: float) -> TestResult:
    z = q0**0.5
    return TestResult(f"Discovery test of {poi.name} = {null:g}", "q0", q0, float(ndtr(-z)), z)


class Asymptotic:
    """The tests of one parameter."""

    def __init__(self, ratio: Ratio) -> None:
        self.ratio, self.poi = ratio, ratio.parameters[0]
        self._asimov: dict[float, Ratio] = {}
        self._points: dict[float, Array] = {}
        likelihood = ratio.likelihood
        self._has_asimov = likelihood.makes_data and not likelihood.weighted

    def _generating(self, value: float) -> Array:
        if value not in self._points:
            self._points[value] = self.ratio.generating(value)
        return self._points[value]

    def _statistic(self, value: float) -> float:
        (statistic,), (self._points[value],) = self.ratio.hypotheses(value)
        self.require_regular(value)
        return float(statistic)

    def require_regular(self, value: float) -> None:
        """Raise if some parameter is undetermined under this hypothesis."""
        objective = self.ratio.objective
        lost = undetermined(objective, self._generating(value), self.ratio.indices)
        if names := [objective.names[k] for k in lost]:
            raise ValueError(
                f"At {self.poi.name} = {value:g} the likelihood does not depend on {names}, so the "
                "asymptotic formulae do not hold (the look-elsewhere effect). Pass toys=, or use "
                f"Search(likelihood, '{self.poi.name}', '{names[0]}'), or fix {names} for a local "
                "result."
            )

    def separation(self, values: Array, truth: float) -> Array:
        """|μ − truth| / σ: the root of the statistic of the Asimov data at `truth`."""
        if not self._has_asimov:
            return self._observed_separation(values, truth)
        return np.sqrt(self._expected(truth)(values))

    def _expected(self, truth: float) -> Ratio:
        if truth not in self._asimov:
            self._asimov[truth] = self.ratio.asimov(self._generating(truth))
        return self._asimov[truth]

    def _observed_separation(self, values: Array, truth: float) -> Array:
        """The same from the observed profile, which is exact if that is a parabola."""
        ratio = self.ratio
        held = ratio.held(np.r_[truth, values])
        offsets = np.r_[truth, values] - ratio.estimate
        # Less its slope at a bound, the profile is a parabola about the estimate.
        slope = np.nan_to_num(ratio.profile.minimum.gradient[ratio.indices[0]])
        slope *= ratio.profile.minimum.at_bound[ratio.indices[0]]
        curved = ratio.of(held) - (2 * slope * ratio.scale() * offsets if slope else 0)
        roots = np.sign(offsets) * np.sqrt(np.maximum(curved, 0))
        return abs(roots[1:] - roots[0])

    def discovery(self, null: float) -> TestResult:
        statistic = self._statistic(null)
        if null < self.poi.upper <= self.ratio.estimate:
            warnings.warn(
                f"The fit of '{self.poi.name}' ends at its upper bound, {self.poi.upper:g}, which "
                "makes the significance too small. Widen the bound.",
                stacklevel=3,
            )
        return discovery_result(self.poi, null, statistic if self.ratio.estimate > null else 0.0)

    def expected_significance(self, value: float, null: float) -> float:
        self.require_regular(null)
        self._require_unweighted()
        return float(self.separation(np.array([null]), value)[0])

    def test(self, value: float) -> TestResult:
        statistic = self._statistic(value)
        rooms = np.array([self._room(value, bound, statistic) for bound in self.poi.bounds])
        log_p = np.logaddexp(*log_ndtr(-deviation(statistic, rooms)))
        z = float(-ndtri_exp(log_p - np.log(2))) + 0.0
        title = f"Two-sided test of {self.poi.name} = {value:g}"
        return TestResult(title, "t", statistic, float(np.exp(log_p)), z)

    def _room(self, value: float, bound: float, statistic: float) -> float:
        """The distance to a bound in σ; infinite if it is too far to matter."""
        if bound == value:
            return 0.0
        if not 0 < statistic < np.inf or abs(bound) == np.inf:
            return np.inf
        # Models are often senseless at a far bound, so no fit is tried there.
        if abs(value - bound) > 10 * max(abs(value - self.ratio.estimate), self.ratio.error):
            return np.inf
        try:
            return float(self.separation(np.array([value]), bound)[0])
        except (ValueError, RuntimeError):
            return np.inf  # The model is undefined there, so no estimate can reach it.

    def _require_unweighted(self) -> None:
        if self.ratio.likelihood.weighted:
            raise ValueError(
                "CLs and expected results need the data expected under other hypotheses, and the "
                "model does not say what weights those would have. Fit a weighted histogram, or "
                "use test(), discovery() or ProfileLikelihood, which are corrected for weights."
            )

    def _one_sided(
        self, values: Array, statistic: Array, null: float, separation: Array
    ) -> tuple[Array, Array]:
        """The one-sided statistic, and z, from t."""
        statistic = np.where(values > self.ratio.estimate, statistic, 0.0)
        with np.errstate(all="ignore"):
            room = separation * (values - self.poi.lower) / (values - null)
        if self.poi.lower < min(null, self.ratio.estimate):
            room = np.full(len(values), np.inf)
        if not self._has_asimov and ((room < 1e-4 * np.sqrt(statistic)) & (values > null)).any():
            raise ValueError(
                f"The profile of '{self.poi.name}' has no curvature, and without Asimov data there "
                "is no other way to its expected spread. Write the model with PDFs."
            )
        return statistic, deviation(statistic, np.where(np.isnan(room), np.inf, room))

    def scan(self, values: Array, null: float) -> CLsScan:
        self._require_unweighted()
        self.require_regular(null)
        separation = np.where(values > null, self.separation(values, null), 0.0)
        statistic, z = self._one_sided(values, self.ratio(values), null, separation)
        clsb, clb, cls = _log_cls(z, separation)
        expected = np.exp(log_ndtr(BANDS - separation[:, None]) - log_ndtr(BANDS))
        rows = np.column_stack([values, statistic, *np.exp([cls, clsb, clb])]).tolist()
        results = [
            CLsResult(self.poi, value, q, ratio, signal, background, band)
            for (value, q, ratio, signal, background), band in zip(rows, expected, strict=True)
        ]
        return CLsScan(self.poi, tuple(results))

    def upper_limit(self, cl: float, null: float) -> UpperLimit:
        self._require_unweighted()
        self.require_regular(null)
        limits = self.crossings(cl, null)
        end = min(null + 1.15 * (limits.max() - null), self.poi.upper)
        return UpperLimit.of(self.poi, cl, limits, scan=partial(self._scan_up_to, end, null))

    def _scan_up_to(self, end: float, null: float) -> CLsScan:
        return self.scan(np.linspace(null, end, 41), null)

    def crossings(self, cl: float, null: float) -> Array:
        """The five expected limits, then the observed one; inf for one above the upper bound."""
        alpha = 1 - cl
        goals = np.append(BANDS - ndtri(alpha * ndtr(BANDS)), -ndtri(alpha / 2))

        def excess(values: Array, rows: Indices) -> tuple[Array, Array]:
            found, slopes = self._separation_with_slopes(values, null)
            if rows[-1] == len(BANDS):
                found[-1], slopes[-1] = self._exclusion(values[-1], null, found[-1], slopes[-1])
            return found - goals[rows], slopes

        guesses = null + goals * self.ratio.error
        guesses[-1] += max(self.ratio.estimate - null, 0)
        return rising_roots(excess, null, -goals, guesses, self.poi.upper)

    def _separation_with_slopes(self, values: Array, null: float) -> tuple[Array, Array]:
        if not self._has_asimov:
            return self.separation(values, null), np.full(len(values), np.nan)
        squares, slopes = self._expected(null).with_slopes(values)
        roots = np.sqrt(squares)
        return roots, slopes / np.maximum(2 * roots, 1e-300)

    def _exclusion(
        self, value: float, null: float, separation: float, slope: float
    ) -> tuple[float, float]:
        """Φ⁻¹(1 − CLs/2), which for the median outcome is the separation, and its slope or NaN."""
        (t,), (rise,) = self.ratio.with_slopes(np.array([value]))
        known = math.isfinite(slope + rise)
        # The slope comes from a second point, on the tangents of both profiles.
        steps = np.array([0, 1e-6 * (value - null)])
        rise, slope = (rise, slope) if known else (0.0, 0.0)
        ts, separations = t + rise * steps, separation + slope * steps
        z = self._one_sided(value + steps, np.maximum(ts, 0), null, separations)[1]
        here, there = -ndtri_exp(_log_cls(z, separations)[2] - math.log(2))
        return here, (there - here) / steps[1] if known and here < np.inf else np.nan


def _log_cls(z: Array, separation: Array) -> tuple[Array, Array, Array]:
    """The logarithms of CLs+b, CLb and their ratio, which is right even where they underflow."""
    with np.errstate(invalid="ignore"):
        clsb, clb = log_ndtr(-z), np.fmin(log_ndtr(separation - z), 0)
        impossible = np.where(separation > 0, -np.inf, 0.0)
        return clsb, clb, np.where(z < np.inf, clsb - clb, impossible)
