"""The values that a Neyman construction accepts: where the data's p-value is above 1 − cl."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from ..fitting.matrices import Mask
from ..fitting.objective import Array
from .acceptance import Counts, Sampled, excess
from .ratio import Ratio
from .roots import noisy_crossing

#: The ends of the accepted segments, in order, and their Monte Carlo errors.
Ends = tuple[list[float], list[float]]
_EXACT_POINTS = 1000
#: Toys are first drawn at so many points, or at more if those would lie so many sigmas apart.
_SAMPLED_POINTS, _SAMPLED_STEP = 13, 0.7


def plausible(ratio: Ratio, level: float) -> tuple[tuple[float, float], Mask]:
    """The hull of the values with t below the level, and which of its ends the data do not set.

    An open end is put far out.
    """
    ends = np.array(tuple(ratio.interval(level)))
    far = ratio.estimate + 30 * ratio.error * np.array([-1, 1])
    low, high = np.where(np.isfinite(ends), ends, far).tolist()
    return (low, high), ends == ratio.parameters[0].bounds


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
    # Huge counts have rounding errors, which would fray an end into many tiny gaps.
    gap = x[first[1:]] - x[last[:-1] - 1] > 1e-7 * (high - low)
    first, last = np.r_[first[:1], first[1:][gap]], np.r_[last[:-1][gap], last[-1:]]
    return np.column_stack([x[first], x[last - 1]]).ravel().tolist()


def _ruler(ratio: Ratio, low: float, high: float, alpha: float) -> tuple[Array, Array]:
    """Some values, and the distance to each along the profile, in sigmas.

    A p-value changes evenly with that distance, however skewed the profile or narrow its valleys.
    """
    level = float(chdtri(1, alpha))
    valleys = np.clip(ratio.interval(level).segments, low, high)
    inside = np.linspace(valleys[:, 0], valleys[:, 1], 9).ravel()
    x = np.unique([*np.linspace(low, high, 9), *inside, np.clip(ratio.estimate, low, high)])
    top = max(2 * level + 4, *np.nan_to_num(ratio([low, high]), posinf=0.0))
    z = np.sqrt(np.minimum(ratio(x), top))
    for _ in range(10):
        steep = np.flatnonzero(abs(np.diff(z)) > 0.4)
        if not steep.size:
            break
        more = (x[steep, None] + np.diff(x)[steep, None] * [0.25, 0.5, 0.75]).ravel()
        x, order = np.unique(np.r_[x, more], return_index=True)
        z = np.r_[z, np.sqrt(np.minimum(ratio(more), top))][order]
    return x, np.r_[0, np.cumsum(abs(np.diff(z)))] + (x - low) / (high - low)


def sampled_ends(sampled: Sampled, low: float, high: float, alpha: float) -> Ends:
    """Scan coarsely, so that noise makes no islands, then spend toys at each crossing."""
    marks, distances = _ruler(sampled.ratio, low, high, alpha)

    def value_at(distance: ArrayLike) -> Array:
        return np.interp(np.asarray(distance), distances, marks)

    length = distances[-1]
    x = np.linspace(0, length, max(_SAMPLED_POINTS, math.ceil(length / _SAMPLED_STEP)))
    y, errors = excess(sampled.accept(value_at(x), alpha), alpha)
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
            if c.near.sum() < 3 and c.width > (2e-3 if sampled.count else 1e-5) * length
        ]
        if not pending or turn == 9:
            break
        trials = np.clip([found[k].trial for k in pending], 0, length)
        more = np.array([trials, *excess(sampled.accept(value_at(trials), alpha, turn), alpha)])
        for k, column in zip(pending, more.T, strict=True):
            tables[k] = np.column_stack(
                [tables[k], column * [1, 1 if inside[cells[k] + 1] else -1, 1]]
            )
    ends = [(c.value, c.error) for c in found]
    ends += [(x[k], 0.0) for k in (0, -1) if inside[k]]
    ends.sort()
    spreads = [np.ptp(value_at([at - error, at + error])) / 2 for at, error in ends]
    return [float(value_at(at)) for at, _ in ends], np.nan_to_num(spreads, nan=high - low).tolist()
