"""The bins in which events or a discrete model are drawn."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .columns import Array
from .regions import Region, contains, intervals_of
from .variables import Category, Variable

#: The most bins that are chosen by default, for a continuous and for a discrete variable.
MOST_BINS, _MOST_WHOLE_BINS = 100, 150
_MOST_BINS_ASKED = 100_000


class Bins(NamedTuple):
    """Edges as they are drawn, and the ends, inclusive, over which each bin is integrated."""

    edges: Array
    lower: Array
    upper: Array
    #: The states, if the bins are a category's.
    names: list[str] | None = None

    @classmethod
    def of_category(cls, x: Category, codes: Iterable[float]) -> Bins:
        listed = np.array(list(codes), dtype=float)
        names = [str(x.states[x.codes.index(code)]) for code in listed]
        return cls(np.arange(len(listed) + 1.0), listed, listed, names)

    @classmethod
    def of_integers(cls, low: float, high: float, count: int | None = None) -> Bins:
        first, last = math.ceil(low), math.floor(high)
        width = math.ceil((last - first + 1) / (count or _MOST_WHOLE_BINS))
        lower = np.arange(first, last + 1, width, dtype=float)
        upper = np.minimum(lower + width - 1, last)
        return cls(np.append(lower - 0.5, lower[-1] + width - 0.5), lower, upper)


def extent(points: Array, weights: Array | None, low: float, high: float) -> tuple[float, float]:
    """A range to draw: a finite end stays, an infinite one takes in all but far tails."""
    if math.isfinite(high - low):
        return low, high
    levels = [1e-4, 0.05, 0.95, 1 - 1e-4]
    least, a, b, most = np.quantile(points, levels, weights=weights, method="inverted_cdf")
    least, most = max(least, a - 2 * (b - a)), min(most, b + 2 * (b - a))
    margin = 0.05 * (most - least) or max(0.1 * abs(most), 1.0)
    return low if low > -math.inf else least - margin, high if high < math.inf else most + margin


def choose_bins(
    x: Variable, discrete: bool, region: Region, points: Array, weights: Array | None, bins: Any
) -> Bins:
    """Bins for these events: `bins` of them, or with those edges. None straddles a gap's end."""
    intervals = intervals_of(region, x)
    if isinstance(x, Category):
        return Bins.of_category(x, [c for c in x.codes if contains(region, {x: c})])
    low, high = intervals[0][0], intervals[-1][1]
    bins = _read_bins(bins)
    is_count, target = not isinstance(bins, np.ndarray), _bin_count(points, weights)
    if is_count and not math.isfinite(high - low):
        if not np.any(len(points) if weights is None else weights):
            raise ValueError(f"There are no events to set the range of '{x.name}'; give `bins`.")
        least, most = extent(points, None if weights is None else abs(weights), low, high)
        if discrete and points.min() >= 0:
            least = max(least, 0)
        if bins is None and not discrete:
            step = _round_width((most - least) / target)
            least, most = step * math.floor(least / step), step * math.ceil(most / step)
        low, high = max(low, least), min(high, most)
    if discrete and is_count:
        return Bins.of_integers(low, high, bins or max(target, 40))
    ends = np.array([end for end in np.ravel(intervals) if math.isfinite(end)])
    edges = bins
    if is_count:
        edges = np.linspace(low, high, (bins or _round_count(low, high, ends, target)) + 1)
    if discrete:
        lower, upper = np.ceil(edges[:-1]), np.ceil(edges[1:]) - 1
        upper[-1] = math.floor(edges[-1])
        return Bins(edges, lower.clip(x.lower), upper.clip(None, x.upper))
    ends = ends[(ends >= edges[0]) & (ends <= edges[-1])]
    # An edge close to an end moves onto it, which leaves no slivers.
    near = abs(edges[:, None] - ends).min(axis=1, initial=np.inf) < 0.3 * np.diff(edges).min()
    edges = np.union1d(edges[~near], ends)
    return Bins(edges, edges[:-1].clip(x.lower, x.upper), edges[1:].clip(x.lower, x.upper))


def _read_bins(bins: Any) -> Any:
    """None, a count, or an array of edges."""
    if bins is None or (isinstance(bins, int | np.integer) and 0 < bins <= _MOST_BINS_ASKED):
        return bins
    edges = np.asarray(bins)
    is_list = edges.dtype.kind in "iuf" and edges.ndim == 1 and len(edges) > 1
    if is_list and np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all():
        return edges.astype(float)
    raise ValueError(
        f"`bins` is a positive count, up to {_MOST_BINS_ASKED}, or finite and increasing edges, "
        f"not {bins!r}."
    )


def _bin_count(points: Array, weights: Array | None) -> int:
    events = len(points) if weights is None else abs(weights).sum() ** 2 / (weights @ weights or 1)
    return int(np.clip(3.5 * events ** (1 / 3), 8, MOST_BINS))


def _round_width(width: float) -> float:
    widths = 10.0 ** math.floor(math.log10(width)) * np.array([1, 2, 2.5, 4, 5, 10])
    return float(widths[np.argmin(abs(np.log(widths / width)))])


def _round_count(low: float, high: float, ends: Array, target: int) -> int:
    """A number of bins that puts the ends of gaps on edges and has a round width, if one does."""

    def flaws(count: int) -> tuple[bool, bool, float]:
        width = (high - low) / count
        places = (ends - low) / width
        aligned = (abs(places - places.round()) < 1e-6).all()
        is_round = math.isclose(width, _round_width(width), rel_tol=1e-6)
        return not aligned, not is_round, abs(math.log(count / target))

    return min(range(target * 2 // 3, target * 3 // 2 + 1), key=flaws)
