"""Credible intervals from draws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..display import Report
from ..fitting import Interval
from ..fitting.objective import Array
from ..model.variables import number, suggestion
from .diagnostics import ess_mean

KINDS = ("central", "hdi", "upper", "lower")


class CredibleInterval(Interval):
    """An `Interval` that also has the Monte Carlo errors of its ends, and prints no finer."""

    lower_error: float
    upper_error: float

    def __init__(self, segments: Any, errors: list[float], **named: Any) -> None:
        super().__init__(segments, **named)
        vars(self).update(lower_error=errors[0], upper_error=errors[1])

    def _precision(self) -> float:
        return float(
            np.nanmax([super()._precision(), 10 * self.lower_error, 10 * self.upper_error])
        )

    def _report(self) -> Report:
        report = super()._report()
        errors = (
            f"Monte Carlo errors of the ends: {self.lower_error:.2g} and {self.upper_error:.2g}"
        )
        return Report(report.title, [*report.lines, errors])


def _error_of_end(draws: Array, ranked: Array, end: float, most_effective: float) -> float:
    """Half the distance between the quantiles one binomial error either side of it."""
    if not ranked[0] <= end <= ranked[-1]:  # a bound
        return 0.0
    below = 1.0 * (draws <= end)
    effective = np.fmin(ess_mean(np.atleast_2d(below)[None])[0], min(most_effective, draws.size))
    level = below.mean()
    spread = math.sqrt(level * (1 - level) / effective)
    rows = np.clip([level - spread, level + spread], 0, 1) * (len(ranked) - 1)
    return float(ranked[math.ceil(rows[1])] - ranked[math.floor(rows[0])]) / 2


def credible_interval(
    draws: Array,
    cl: float,
    kind: str,
    bounds: tuple[float, float],
    name: str,
    most_effective: float = math.inf,
) -> CredibleInterval:
    if not 0 < number(cl, "The credibility") < 1:
        raise ValueError(f"The credibility `cl` lies between 0 and 1, such as 0.95; got {cl}.")
    if kind not in KINDS:
        raise ValueError(f"There is no kind of interval {kind!r}. {suggestion(kind, KINDS)}")
    ranked, (low, high) = np.sort(draws, axis=None), bounds
    beyond = len(ranked) * (1 - cl)
    if beyond < 1:
        raise ValueError(
            f"{len(ranked)} draws cannot place a {100 * cl:.8g}% interval, as none would lie "
            f"outside it. Run for {math.ceil(100 / (1 - cl))} draws in all."
        )
    if kind == "hdi":
        segments = _highest_density(ranked, cl, bounds)
    elif kind == "central":
        segments = [np.quantile(ranked, [(1 - cl) / 2, (1 + cl) / 2]).tolist()]
    elif kind == "upper":
        segments = [[low, float(np.quantile(ranked, cl))]]
    else:
        segments = [[float(np.quantile(ranked, 1 - cl)), high]]
    ends = segments[0][0], segments[-1][1]
    errors = [_error_of_end(draws, ranked, end, most_effective) for end in ends]
    if kind == "hdi" and ends[0] != low and ends[1] != high:
        errors = [sum(errors)] * 2  # it can slide a long way, and be hardly longer
    return CredibleInterval(
        segments,
        errors,
        lower_at_bound=ends[0] == low,
        upper_at_bound=ends[1] == high,
        name=name,
        cl=cl,
    )


def _highest_density(ranked: Array, cl: float, bounds: tuple[float, float]) -> list[list[float]]:
    """The shortest interval, or several if together they are clearly shorter."""
    count, inside = len(ranked), int(cl * len(ranked))
    first = int(np.argmin(ranked[inside:] - ranked[: count - inside]))
    spans = [[first, first + inside]]
    several = _dense_spans(ranked, inside)
    if len(several) > 1 and np.ptp(ranked[several], axis=1).sum() < 0.95 * np.ptp(ranked[spans]):
        spans = several
    segments = ranked[spans].tolist()
    # No draw lands on a bound, but an interval that begins with the very first ones reaches it.
    few, slack = math.sqrt(count) / 4, 0.03 * np.ptp(ranked[spans], axis=1).sum()
    if spans[0][0] <= few and segments[0][0] - bounds[0] < slack:
        segments[0][0] = bounds[0]
    if spans[-1][1] >= count - 1 - few and bounds[1] - segments[-1][1] < slack:
        segments[-1][1] = bounds[1]
    return segments


def _dense_spans(ranked: Array, inside: int) -> list[list[int]]:
    """Runs of draws with close neighbours, split only where the density falls well below theirs."""
    count = len(ranked)
    reach = max(math.isqrt(count), 2)
    # The distance within which a draw has `reach` others, which suits narrow and wide modes alike.
    padded = np.concatenate([np.full(reach, -np.inf), ranked, np.full(reach, np.inf)])
    distances = np.full(count, np.inf)
    for first in {reach * k // 16 for k in range(17)}:
        low, high = padded[first:][:count], padded[first + reach :][:count]
        np.minimum(distances, np.maximum(ranked - low, high - ranked), out=distances)
    limit = np.partition(distances, inside)[inside]
    chosen = np.flatnonzero(distances <= limit)
    expected = np.diff(chosen) * 2 * limit / reach
    gaps = np.flatnonzero(np.diff(ranked[chosen]) > np.maximum(1.4 * expected, limit))
    spans = np.column_stack([chosen[np.append(0, gaps + 1)], chosen[np.append(gaps, -1)]])
    return spans[spans[:, 1] > spans[:, 0]].tolist()
