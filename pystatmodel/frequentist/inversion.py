"""The values that a Neyman construction accepts: where the data's p-value is above 1 − cl."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from ..fitting.matrices import Mask
from ..fitting.objective import Array
from ..likelihood.result import raising_fit_error
from .acceptance import Counts, Sampled, excess
from .belts import Region
from .landscape import Span
from .ratio import Ratio
from .roots import noisy_crossing

#: The ends of the accepted segments, in order, and their Monte Carlo errors.
Ends = tuple[list[float], list[float]]
_EXACT_POINTS, _SAMPLED_POINTS, _REGION_POINTS = 1000, 13, 15


def plausible(ratio: Ratio, level: float) -> tuple[float, float]:
    """The hull of the values with t below the level; an open end is put far out."""
    with raising_fit_error(ratio.likelihood):
        low, high = ratio.profile.interval(level)
    reach = 30 * ratio.error
    return (
        low if low > -np.inf else ratio.estimate - reach,
        high if high < np.inf else ratio.estimate + reach,
    )


def exact_ends(counts: Counts, low: float, high: float, alpha: float) -> list[float]:
    """Scan finely, and again wherever an end, or an island just after a jump in p, may lie."""
    x = np.linspace(low, high, _EXACT_POINTS if len(counts.counts) < 2000 else 100)
    p, members = counts.p_values(x)
    for depth in range(7):
        inside = p > alpha
        doubtful = inside[1:] != inside[:-1]
        if depth < 3 and len(counts.counts) < 2000:
            close = abs(p - alpha) < 0.05 * alpha * 16.0**-depth
            doubtful |= (members[1:] != members[:-1]) & (close[1:] | close[:-1])
        cells = np.flatnonzero(doubtful)
        if not cells.size:
            break
        more = (x[cells, None] + np.diff(x)[cells, None] * np.arange(1, 16) / 16).ravel()
        order = np.argsort(np.r_[x, more], kind="stable")
        x, p, members = (
            np.r_[a, b][order]
            for a, b in zip((x, p, members), (more, *counts.p_values(more)), strict=True)
        )
    inside = np.r_[False, p > alpha, False]
    first, last = np.flatnonzero(inside[1:] > inside[:-1]), np.flatnonzero(inside[1:] < inside[:-1])
    return np.column_stack([x[first], x[last - 1]]).ravel().tolist()


def sampled_ends(sampled: Sampled, low: float, high: float, alpha: float) -> Ends:
    """Scan coarsely, so that noise makes no islands, then spend toys at each crossing."""
    ratio = sampled.ratio
    with raising_fit_error(ratio.likelihood):
        valleys = ratio.profile.interval(float(chdtri(1, alpha))).segments
    x = np.linspace(low, high, _SAMPLED_POINTS)
    # Each valley of the profile gets its own points, however narrow it is.
    for first, last in np.clip(valleys, low, high) if len(valleys) > 1 else ():
        x = np.r_[x, np.clip(first + (last - first) * np.linspace(-0.4, 1.4, 5), low, high)]
    x = np.unique(x)
    y, errors = excess(sampled.accept(x, alpha), alpha)
    inside = y > 0
    cells = np.flatnonzero(inside[1:] != inside[:-1]).tolist()
    # Two crossings around a point that cannot be told from the threshold are noise.
    for k in np.flatnonzero(abs(y) < 2 * errors).tolist():
        if k - 1 in cells and k in cells and np.count_nonzero(inside) > inside[k]:
            cells = [cell for cell in cells if cell not in (k - 1, k)]
    limits = [-1, *cells, len(x) - 1]
    tables = [
        np.array([x, y if inside[cell + 1] else -y, errors])[:, before + 1 : after + 1]
        for before, cell, after in zip(limits, cells, limits[2:], strict=False)
    ]
    for turn in range(1, 10):
        found = [noisy_crossing(*table) for table in tables]
        pending = [
            k
            for k, c in enumerate(found)
            if c.near.sum() < 3 and c.width > (2e-3 if sampled.count else 1e-5) * (high - low)
        ]
        if not pending or turn == 9:
            break
        trials = np.clip([found[k].trial for k in pending], low, high)
        more = np.array([trials, *excess(sampled.accept(trials, alpha, turn), alpha)])
        for k, column in zip(pending, more.T, strict=True):
            tables[k] = np.column_stack(
                [tables[k], column * [1, 1 if inside[cells[k] + 1] else -1, 1]]
            )
    values = np.sort(np.clip([c.value for c in found], low, high)).tolist()
    edges = [[float(x[k])] * bool(inside[k]) for k in (0, -1)]
    spreads = [min(c.error, high - low) for c in found]
    return [*edges[0], *values, *edges[1]], [
        *[0.0] * len(edges[0]),
        *spreads,
        *[0.0] * len(edges[1]),
    ]


def find_region(sampled: Sampled, cl: float, axes: list[Array] | None) -> Region:
    """Toys give the critical value on a coarse grid. It changes slowly, so it is interpolated."""
    from scipy.interpolate import interpn

    ratio, nominal = sampled.ratio, float(chdtri(2, 1 - cl))
    cutoff = 1.5 * nominal + 5
    for _ in range(4):
        coarse = axes or [span.points(_REGION_POINTS) for span in _box(ratio, cutoff)]
        fineness = max(1, (200 if len(ratio.best) == 2 else 60) // max(map(len, coarse)))
        places = [np.linspace(0, len(a) - 1, (len(a) - 1) * fineness + 1) for a in coarse]
        x, y = (_spread(axis, place) for axis, place in zip(coarse, places, strict=True))
        statistic, points = (a.reshape(len(x), len(y), -1) for a in ratio.hypotheses(_grid(x, y)))
        statistic = statistic[..., 0]
        critical = _critical_values(sampled, cl, statistic < cutoff, points, fineness, nominal)
        if critical.max() < cutoff:
            break
        cutoff = 1.5 * float(critical[np.isfinite(critical)].max(initial=cutoff))
    steps = [np.arange(len(axis)) for axis in coarse]
    fine = interpn(steps, np.minimum(critical, cutoff), _grid(*places)).reshape(statistic.shape)
    paths = _outline(x, y, np.sqrt(fine) - np.sqrt(np.minimum(statistic, 1e6)))
    best = tuple(ratio.best[ratio.indices].tolist())
    return Region(
        ratio.parameters, cl, x, y, statistic, fine, paths, best, sampled.fitted, sampled.failed
    )


def _grid(x: Array, y: Array) -> Array:
    return np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)


def _spread(axis: Array, places: Array) -> Array:
    """The values at fractional positions along an axis."""
    if not Span(axis[0], axis[-1]).logarithmic:
        return np.interp(places, np.arange(len(axis)), axis)
    return np.clip(np.exp(np.interp(places, np.arange(len(axis)), np.log(axis))), axis[0], axis[-1])


def _box(ratio: Ratio, cutoff: float) -> list[Span]:
    """The ranges that hold all points with t below the cutoff."""
    bounds = np.array([p.bounds for p in ratio.parameters])
    with raising_fit_error(ratio.likelihood):
        ends = np.array([tuple(interval) for interval in ratio.profile.minos(cutoff)])
    if np.isfinite(bounds).all():  # there may be other valleys
        axes = [Span(*pair).points(40) for pair in bounds]
        low = ratio(_grid(*axes)).reshape(40, 40) < cutoff
        for k, axis in enumerate(axes):
            for place in np.flatnonzero(low.any(axis=1 - k)):
                if not ends[k, 0] <= axis[place] <= ends[k, 1]:
                    wider = np.r_[ends[k], axis[max(place - 1, 0) : place + 2]]
                    ends[k] = wider.min(), wider.max()
    for parameter, pair in zip(ratio.parameters, ends, strict=True):
        if not np.isfinite(pair).all():
            raise ValueError(
                f"The region is open in '{parameter.name}'. Give it bounds, or pass points."
            )
    return [Span(*pair) for pair in ends]


def _critical_values(
    sampled: Sampled, cl: float, near: Mask, points: Array, fineness: int, nominal: float
) -> Array:
    """On the coarse grid: from toys beside all plausible points, and elsewhere from χ²."""
    from scipy.ndimage import maximum_filter

    needed = maximum_filter(near, 2 * fineness - 1, mode="constant")[::fineness, ::fineness]
    drawn = points[::fineness, ::fineness]
    objective = sampled.ratio.likelihood.objective
    needed &= np.isfinite(objective.value(drawn.reshape(-1, drawn.shape[-1]))).reshape(needed.shape)
    critical = np.full(needed.shape, nominal)
    for row in np.flatnonzero(needed.any(axis=1)):
        for column, toys in zip(
            np.flatnonzero(needed[row]), sampled.draw(drawn[row, needed[row]]), strict=True
        ):
            ranked = np.sort(np.where(np.isnan(toys["t"]), np.inf, toys["t"]))
            critical[row, column] = (
                ranked[-int((1 - cl) * (len(ranked) + 1) + 1e-9)] + 1e-3
            )  # for ties
    return critical


def _outline(x: Array, y: Array, room: Array) -> list[Array]:
    """The closed edges of where `room` is positive, following the grid's own edge where it is."""
    from contourpy import contour_generator

    generator = contour_generator(x, y, room.T, fill_type="OuterOffset")
    pieces = zip(*generator.filled(0, np.inf), strict=True)
    return [path for points, offsets in pieces for path in np.split(points, offsets[1:-1])]
