"""Small results that derive from a posterior: one marginal, and a predictive check."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display import Report, Result, format_measurement, posteriors
from ..fitting.objective import Array
from ..likelihood.result import ONE_SIGMA
from .credible import CredibleInterval, credible_interval
from .diagnostics import ess_mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def rounded(numbers: list[float], std: float, effective: float) -> list[str]:
    """At the second digit of `std`, or the first of the Monte Carlo error if that is larger."""
    precision = std * np.fmax(1.0, 10 / np.sqrt(effective))
    return [format_measurement(number, precision)[0] for number in numbers]


@dataclass(frozen=True, repr=False, eq=False)
class Marginal(Result):
    """The posterior of one parameter or expression, with all else integrated out."""

    name: str
    label: str
    #: (chains, draws)
    samples: Array
    bounds: tuple[float, float]
    _most_effective: float = math.inf

    @property
    def mean(self) -> float:
        return float(self.samples.mean())

    @property
    def std(self) -> float:
        return float(self.samples.std(ddof=1))

    @property
    def median(self) -> float:
        return float(np.median(self.samples))

    def quantile(self, levels: Any) -> Any:
        return np.quantile(self.samples, levels)

    def histogram(self, bins: Any = 50) -> tuple[Array, Array]:
        """(densities, edges)."""
        return np.histogram(self.samples, bins, density=True)

    def interval(self, cl: float | None = None, kind: str = "central") -> CredibleInterval:
        """See `Posterior.interval`."""
        if cl is None:
            cl = 0.95 if kind in ("upper", "lower") else ONE_SIGMA
        return credible_interval(
            self.samples, cl, kind, self.bounds, self.name, self._most_effective
        )

    def plot(self, ax: Axes | None = None, cl: float | None = None, kind: str = "central") -> Axes:
        """Draw the density, with one credible interval shaded."""
        interval = self.interval(cl, kind)
        text = f"{100 * (interval.cl or 0):.4g}% {kind}"
        return posteriors.plot_marginal(self.samples, interval.segments, text, self.label, ax=ax)

    def _report(self) -> Report:
        effective = min(ess_mean(self.samples[None])[0], self._most_effective)
        mean, std = rounded([self.mean, self.std], self.std, effective)
        return Report(f"Posterior of {self.name}", [f"mean {mean}, standard deviation {std}"])


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Result):
    """A statistic of the data, beside its values for data that the posterior predicts."""

    observed: float
    replicated: Array

    @property
    def p_value(self) -> float:
        """The share of replicas at or above the observed value. Near 0 or 1, the model fails."""
        return float((np.sum(self.replicated >= self.observed) + 1) / (len(self.replicated) + 1))

    @property
    def p_error(self) -> float:
        count = len(self.replicated)
        return math.sqrt(self.p_value * max(1 - self.p_value, 1 / count) / count)

    def plot(self, ax: Axes | None = None) -> Axes:
        return posteriors.plot_check(self.replicated, self.observed, self.p_value, ax=ax)

    def _report(self) -> Report:
        mean, std = format_measurement(self.replicated.mean(), self.replicated.std())
        p, error = format_measurement(self.p_value, self.p_error)
        line = f"observed {self.observed:.6g}; {len(self.replicated)} replicas give {mean} ± {std}"
        return Report(f"Posterior predictive check: p = {p} ± {error}", [line])
