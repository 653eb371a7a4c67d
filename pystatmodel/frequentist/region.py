"""The Neyman construction for two parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from ..display import Report, level_label
from ..fitting.matrices import Mask
from ..fitting.objective import Array
from .acceptance import Sampled
from .arguments import read_points
from .landscape import Span, grid_of
from .profile import Contour
from .ratio import Ratio
from .reports import failure_warning, toys_line
from .tails import critical_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REGION_POINTS = 15


@dataclass(frozen=True, repr=False, eq=False)
class Region(Contour):
    """The points of two parameters at which t is at most its `critical` value.

    `statistic` and `critical` are (len(x), len(y)). `paths` are the closed (n, 2) edges of the
    region, which may have several pieces, or none. `point in region` tests one point.
    """

    x: Array
    y: Array
    statistic: Array
    critical: Array
    toys: int
    failed: int
    _ratio: Ratio

    @property
    def accepted(self) -> Mask:
        return self.statistic <= self.critical

    @property
    def empty(self) -> bool:
        return not self.accepted.any()

    def __contains__(self, point: Any) -> bool:
        from scipy.interpolate import interpn

        place = read_points(self.parameters, point)
        critical = interpn((self.x, self.y), self.critical, place, "linear", False, -1)
        # t is not interpolated, as it jumps to infinity at the edge of the physical region.
        return bool(critical.min() >= 0 and (self._ratio(place) <= critical).all())

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the region and the best fit. Pass the axes on to add another level."""
        ax = super().plot(ax, **options)
        for axis, points in (("x", self.x), ("y", self.y)):
            if Span(points[0], points[-1]).logarithmic:
                ax.set(**{f"{axis}lim": points[[0, -1]], f"{axis}scale": "log"})
        return ax

    def _report(self) -> Report:
        title, lines = f"Region at {level_label(self.cl)}", [toys_line(self.toys, self.failed)]
        warning = failure_warning(self.toys, self.failed)
        if not self.paths:
            return Report(f"{title}: empty", lines, warning=warning)
        outline = super()._report()
        return Report(title, [*outline.lines, *lines], outline.tables, warning)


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
        statistic, points = (a.reshape(len(x), len(y), -1) for a in ratio.hypotheses(grid_of(x, y)))
        statistic = statistic[..., 0]
        critical = _critical_values(sampled, cl, statistic < cutoff, points, fineness, nominal)
        if critical.max() < cutoff:
            break
        cutoff = 1.5 * float(critical[np.isfinite(critical)].max(initial=cutoff))
    steps = [np.arange(len(axis)) for axis in coarse]
    fine = interpn(steps, np.minimum(critical, cutoff), grid_of(*places)).reshape(statistic.shape)
    paths = _outline(x, y, np.sqrt(fine) - np.sqrt(np.minimum(statistic, 1e6)))
    best = tuple(ratio.best[ratio.indices].tolist())
    counts = sampled.fitted, sampled.failed
    return Region(ratio.parameters, cl, paths, best, x, y, statistic, fine, *counts, ratio)


def _spread(axis: Array, places: Array) -> Array:
    """The values at fractional positions along an axis."""
    if not Span(axis[0], axis[-1]).logarithmic:
        return np.interp(places, np.arange(len(axis)), axis)
    return np.clip(np.exp(np.interp(places, np.arange(len(axis)), np.log(axis))), axis[0], axis[-1])


def _box(ratio: Ratio, cutoff: float) -> list[Span]:
    """The ranges that hold all points with t below the cutoff."""
    bounds, ends = np.array([p.bounds for p in ratio.parameters]), ratio.minos(cutoff)
    if np.isfinite(bounds).all():  # there may be other valleys
        axes = [Span(*pair).points(40) for pair in bounds]
        low = ratio(grid_of(*axes)).reshape(40, 40) < cutoff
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
            critical[row, column] = critical_value(toys["t"], 1 - cl) + 1e-3  # accepts ties
    return critical


def _outline(x: Array, y: Array, room: Array) -> list[Array]:
    """The closed edges of where `room` is positive, following the grid's own edge where it is."""
    from contourpy import contour_generator

    generator = contour_generator(x, y, room.T, fill_type="OuterOffset")
    pieces = zip(*generator.filled(0, np.inf), strict=True)
    return [path for points, offsets in pieces for path in np.split(points, offsets[1:-1])]
