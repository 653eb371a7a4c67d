"""Looks for the modes of a posterior, and goes on for as long as it finds new ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from ...fitting import Minima, Smoothness, Stop
from ...fitting.matrices import Mask
from ...fitting.objective import Array
from .coordinates import Space

#: Modes lighter than this share of the heaviest are dropped.
_LEAST_WEIGHT = 1e-7
#: The search ends after a round that adds less than this share of the mass.
_NEGLIGIBLE = 1e-3


class Peak(NamedTuple):
    """One mode, in the Gaussian approximation."""

    point: Array
    value: float
    #: A root of the covariance.
    factor: Array
    #: A direction in which the density does not fall, if there is one.
    level_direction: Array | None

    @property
    def log_mass(self) -> float:
        volume = np.linalg.slogdet(self.factor)[1] + len(self.point) / 2 * math.log(2 * math.pi)
        return volume - self.value


def peak_at(space: Space, point: Array) -> Peak:
    """Its shape is the Hessian's, with each axis rescaled until the fall along it is a Gaussian's.

    A mode against a wall or on a plateau has no useful curvature.
    """
    matrix = space.second_order(point[None])[2][0]
    units = np.sqrt(abs(np.diag(matrix)))
    curved, units = units > 0, np.where(units > 0, units, 1.0)
    curvatures, axes = np.linalg.eigh(matrix / np.outer(units, units))
    singular = abs(curvatures) < 1e-11
    directions = axes.T / units / np.sqrt(np.where(singular, 1.0, abs(curvatures)))[:, None]
    base = space.value(point[None])[0]

    scales, trend = np.ones(len(point)), np.zeros(len(point))
    rows = np.arange(len(point))
    for _ in range(60):
        steps = 2 * scales[rows, None] * directions[rows]
        sides = space.value(np.concatenate([point + steps, point - steps])).reshape(2, -1)
        rise = sides.min(axis=0) - base
        wanted = 1.0 * (rise < 0.5) - (rise > 8)
        going = (wanted != 0) & (wanted != -trend[rows])
        rows = rows[going]
        trend[rows] = wanted[going]
        scales[rows] *= 2.0 ** trend[rows]
        if not len(rows):
            break
    # Far enough out, rounding ends any level stretch between parameters that do matter.
    limit = np.where(axes.T**2 @ curved > 0.5, 2.0**23, 2.0**59)
    level = np.flatnonzero(scales > limit)
    scales[rows] = 1.0
    return Peak(point, base, directions.T * scales, axes.T[level[0]] if len(level) else None)


def settled(space: Space, minima: Minima) -> Mask:
    """Which descents ended at a mode. The others may be on their way into a spike of no mass."""
    rough = space.smoothness <= Smoothness.KINKS
    ended = minima.converged | (minima.stop == Stop.WALL) | (rough & (minima.stop != Stop.RUNAWAY))
    crushed = space.coordinates.crushed(minima.points, space.start).any(axis=1)
    return ended & ~crushed & np.isfinite(minima.values)


class Search:
    """Descents from the dips in scans of each parameter, and from draws of the prior.

    `centre` and `width` are those of Gaussians that cover the prior. `rows` is about how many rows
    of data one evaluation takes, which limits the effort.
    """

    def __init__(
        self, space: Space, centre: Array, width: Array, rows: float, rng: np.random.Generator
    ) -> None:
        self.space, self.centre, self.width, self.rng = space, centre, width, rng
        n = len(centre)
        self.scan_cost, self.descent_cost = rows + 10 * n, rows + 10 * n**2
        self.most_peaks = int(np.clip(1e6 / n**2, 16, 512))
        #: Where the descents that settled have ended, in the order in which they were made.
        self.ends, self.values = np.empty((0, n)), np.empty(0)
        self._peak_of: dict[int, Peak] = {}
        #: The heaviest first.
        self.peaks: list[Peak] = []
        #: If the search was cut short, a sample of the modes that it may have left out.
        self.strays: list[Peak] = []

    def run(self, first: Minima, best: Array) -> None:
        """Each round takes twice the starts of the one before."""
        n, coordinates = len(best), self.space.coordinates
        self._add(first)
        # As many descents as are cheap beside the sampling, or as so few dimensions can use.
        least, most = min(24, int(600 / n**1.3)), 12 * 2 ** min(n, 6)
        count = int(np.clip(3e5 / self.descent_cost, least, most))
        left = max(np.clip(3e7 / self.descent_cost, 64, 6000), 4 * count)
        mirrors = [2 * self.centre - best, coordinates.inside(-coordinates.to_bounded(best))]
        waiting, scanned = np.concatenate([mirrors, self._dips(best)]), [best]
        while True:  # `left` ends it
            taken = max(count, 24)
            starts = np.concatenate([waiting[:taken], self._draws(count)])
            starts = starts[np.isfinite(self.space.value(starts))]
            fresh = self._add(self.space.descend(starts)) if len(starts) else []
            waiting, left, count = waiting[taken:], left - max(len(starts), 8), 2 * count
            if not fresh or self._share(fresh) < _NEGLIGIBLE:
                return
            if left < count:
                self.strays += fresh
                return
            heaviest = self.peaks[0]
            if not _near(heaviest, np.array(scanned)).any():
                scanned.append(heaviest.point)
                waiting = np.concatenate([self._dips(heaviest.point), waiting])

    def _share(self, some: list[Peak]) -> float:
        shares = softmax([peak.log_mass for peak in self.peaks])
        known = set(map(id, some))
        return sum(s for peak, s in zip(self.peaks, shares, strict=True) if id(peak) in known)

    def _draws(self, count: int) -> Array:
        draws = self.centre + self.width * self.rng.standard_normal((8 * count, len(self.centre)))
        # The best alone would all lie in the widest basin.
        lowest = np.argsort(self.space.value(draws))[: count // 3]
        return draws[np.union1d(lowest, np.arange(2 * count // 3))]

    def _dips(self, origin: Array) -> Array:
        """The other minima along each parameter through `origin`, the lowest first."""
        n = len(origin)
        dips = [dip for k in range(n) for dip in self._dips_along(origin, k)]
        points = np.tile(origin, (min(len(dips), 4 * self.most_peaks), 1))
        for point, (_, k, position) in zip(points, sorted(dips), strict=False):
            point[k] = position
        return points

    def _dips_along(self, origin: Array, k: int) -> list[tuple[float, int, float]]:
        """A scan that shows ripples is refined until their number stops growing."""
        steps = int(
            np.clip(1e7 / (len(origin) * self.scan_cost), max(32, 512 // len(origin)), 1024)
        )
        ripples = 0
        for _ in range(5):
            positions = self.centre[k] + self.width[k] * ndtri((np.arange(steps) + 0.5) / steps)
            values, log_slopes = self.space.along(origin, k, positions)
            before, ripples = ripples, int(_lowest(values + log_slopes)[1:-1].sum())
            steps *= 6
            if (
                ripples < max(2, 1.5 * before)
                or steps * self.scan_cost > 1e9
                or steps * len(origin) > 2**21
            ):
                break
        dips = _lowest(values)
        dips[abs(positions - origin[k]).argmin()] = False
        return [(value, k, at) for value, at in zip(values[dips], positions[dips], strict=True)]

    def _add(self, minima: Minima) -> list[Peak]:
        """Sort all ends into distinct peaks, and return those that only these descents reached."""
        old, good = len(self.values), settled(self.space, minima)
        self.ends = np.concatenate([self.ends, minima.points[good]])
        self.values = np.append(self.values, minima.values[good])
        rows = np.argsort(self.values.round(2), kind="stable")
        # No mode is much wider than the prior, which limits what a low one can hold.
        log_room, floor = np.log(10 * self.width).sum(), -np.inf
        peaks: list[Peak] = []
        fresh: list[Peak] = []
        while len(rows) and len(peaks) < self.most_peaks:
            if rows[0] not in self._peak_of:
                self._peak_of[rows[0]] = peak_at(self.space, self.ends[rows[0]])
            peaks.append(peak := self._peak_of[rows[0]])
            same = _near(peak, self.ends[rows])
            same[0] = True
            if rows[same].min() >= old:
                fresh.append(peak)
            floor = max(floor, peak.log_mass + math.log(_LEAST_WEIGHT))
            rows = rows[~same & (log_room - self.values[rows] > floor)]
        # Those beyond the last are many more of the same kind.
        self.strays = peaks[int(0.9 * self.most_peaks) :] if len(rows) else []
        self.peaks = sorted((p for p in peaks if p.log_mass >= floor), key=lambda p: -p.log_mass)
        return [peak for peak in fresh if peak.log_mass >= floor]


def _near(peak: Peak, points: Array) -> Mask:
    return np.sum(((points - peak.point) @ np.linalg.inv(peak.factor).T) ** 2, axis=1) <= 4


def _lowest(values: Array) -> Mask:
    """Which values lie below both of their neighbours, by more than rounding."""
    padded = np.pad(values, 1, constant_values=np.inf)
    return (values < padded[:-2] - 1e-7) & (values <= padded[2:])
