"""`KDE`: a density from a sample, with a Gaussian kernel at each point."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..expression import ONE, Expression, Symbol, grid_sum, is_infinite, lift, stable
from ..expression.operations import exp, take, where
from ..expression.special import normal_probability
from .arguments import describe, listed, variables_of
from .columns import Array, Columns, as_rows, column_names, read_column, read_columns
from .frozen import memoised
from .kernel_table import KernelTable
from .pdf import PDF, Resolved
from .pieces import Piece
from .regions import Box, contains, integrate_box
from .shares import Shares
from .variables import Category, Observable, Variable

#: Mirror images further than this many bandwidths from the range are left out.
_MIRRORED = 9.0
_MOST_MIRRORS = 50
#: The least bandwidth, relative to the sample's values.
_FINEST = 1e-11
#: An adaptive kernel is at most this many times as wide as the bandwidth.
_MOST_STRETCHED = 10.0


class _Kernels(NamedTuple):
    """Their centres, a row for each variable; their weights; their widths over the bandwidth."""

    centres: Array
    weights: Array
    stretches: Array


class KDE(PDF):
    """f ∝ Σ w_i exp(−(x − x_i)² / (2 h²)) over the sample, reflected at the edges of the range.

    In d dimensions the kernel is a product, with a bandwidth h for each variable. `bandwidth` is
    h itself, in the variable's units (one number, or one for each), or a rule. With the sample's
    standard deviation σ and its effective size n, as in `scipy.stats.gaussian_kde`:
    "silverman" is σ (n (d + 2) / 4)^(−1 / (d + 4)), and "scott" is σ n^(−1 / (d + 4)).
    Points outside the ranges are left out.

    With `adaptive`, the kernel at x_i has the width h √(g / f(x_i)), at most 10 h, and keeps its
    area. Here f is the estimate at fixed width, and g its geometric mean over the sample.

    >>> import pystatmodel as psm
    >>> round(KDE(psm.Observable("x", 0, 10), [0.0], bandwidth=1).pdf(0), 6)
    0.797885
    """

    _table: KernelTable | None

    def __init__(
        self,
        observables: Variable | Sequence[Variable],
        sample: Any,
        *,
        weights: Any = None,
        bandwidth: str | float | Sequence[float] = "silverman",
        adaptive: bool = False,
    ) -> None:
        self.variables = variables_of(observables, "KDE")
        if any(isinstance(v, Category) for v in self.variables):
            raise TypeError("A KDE needs continuous variables. For a Category, use a Template.")
        #: What the kernels are read at: the variables, or expressions such as x − shift.
        self.coordinates: tuple[Expression, ...] = listed(observables)
        #: The whole sample, a row for each variable, and its weights or None.
        self.points, self.weights = _read_sample(sample, weights, self.variables)
        inside = contains({}, dict(zip(self.variables, self.points, strict=True)))
        everything = np.ones(len(inside)) if self.weights is None else self.weights
        whole = _Kernels(self.points, everything, np.ones(len(inside)))
        kept = self._own = _Kernels(*(column[..., inside] for column in whole))
        self.bandwidth, self.adaptive, self._table = bandwidth, bool(adaptive), None
        if self._flat and not inside.any() and (self.points <= 0).any() and (self.points > 0).any():
            # A resolution lies around zero, wherever the range is, and is not normalised over it.
            self.bandwidths, self.shape = _bandwidths(bandwidth, whole), ONE
            return
        self._require_points()
        self.bandwidths = _bandwidths(bandwidth, kept)
        if (abs(kept.centres).max(axis=1) * _FINEST > self.bandwidths).any():
            raise ValueError(
                f"The bandwidth {min(self.bandwidths):g} is lost in the rounding of the sample's "
                "values. Widen it, or subtract an offset from the variable."
            )
        if adaptive:
            kept = self._own = kept._replace(stretches=self._stretches())
        for axis, v in enumerate(self.variables):
            kept = _mirrored(kept, axis, v.lower, v.upper, self.bandwidths[axis])
        #: With their mirror images, and with their heights for weights.
        self.kernels = kept = kept._replace(weights=kept.weights / kept.stretches ** len(kept[0]))
        if self._flat:
            x, widths = self.variables[0], self.bandwidths[0] * kept.stretches
            self._table = KernelTable(kept.centres[0], kept.weights, widths, x.lower, x.upper)
        self.shape = self._sum({})

    def _stretches(self) -> Array:
        """Abramson's square-root law."""
        columns = dict(zip(self.variables, self._own.centres, strict=True))
        sizes = abs(self._own.weights)
        pilot = KDE(self.variables, columns, weights=sizes, bandwidth=self.bandwidths)
        heights = np.log(np.maximum(pilot.pdf(columns), 1e-300))
        stretches = np.exp((np.average(heights, weights=sizes) - heights) / 2)
        return np.minimum(stretches, _MOST_STRETCHED)

    def _require_points(self) -> None:
        if not self._own.weights.sum() > 0:
            raise ValueError(
                f"The sample of this KDE has no points, or no positive sum of weights, in the "
                f"range of {list(self.variables)}. Check the range and the units."
            )

    @property
    def _flat(self) -> bool:
        return len(self.variables) == 1

    @property
    def is_plain(self) -> bool:
        """Whether the kernels are read at the variables themselves."""
        return self.coordinates == self.variables

    def _sum(self, box: Box) -> Expression:
        """Σ kernels, integrated over the variables in `box`."""
        inside = ONE
        for v, at in zip(self.variables, self.coordinates, strict=True):
            if at is not v:  # reflection has confined the sample to the range
                inside = inside & (at >= v.lower) & (at <= v.upper)
        if self._table is not None:
            if box:
                return self._table.area(*map(lift, box[self.variables[0]]))
            return where(inside, self._table.density(self.coordinates[0]), 0)
        k, term = Symbol("k", column=True), ONE
        stretch = take(self.kernels.stretches, k) if self.adaptive else ONE
        axes = zip(self.variables, self.coordinates, self.kernels.centres, strict=True)
        for (v, at, centres), bandwidth in zip(axes, self.bandwidths, strict=True):
            centre, width = take(centres, k), bandwidth * stretch
            if v in box:
                ends = (e if is_infinite(e) else (e - centre) / width for e in map(lift, box[v]))
                term *= normal_probability(*ends) * (math.sqrt(2 * math.pi) * width)
            else:
                term *= exp(-0.5 * ((at - centre) * (1 / width)) ** 2)
        weights = self.kernels.weights
        return where(inside, grid_sum(stable(term), k, np.arange(len(weights)), weights), 0)

    def shape_integral(self, box: Box) -> Expression:
        self._require_points()
        if not self.is_plain:
            return integrate_box(self.shape, box, frozenset())
        total = self._sum(box)
        return total if total.varying or not _is_constant(box) else lift(self.evaluate(total, {}))

    def untruncated(self, *, whole_line: bool) -> list[Piece]:
        return self._untruncated()

    @memoised
    def _untruncated(self) -> list[Piece]:
        """The estimate from the whole sample, reflected only at edges that it does not pass."""
        x, points = self.variables[0], self.points[0]
        low = x.lower if points.min() >= x.lower else -math.inf
        high = x.upper if points.max() <= x.upper else math.inf
        whole = self
        if (low, high) != (x.lower, x.upper):
            y = Observable(x.name, low, high)
            whole = KDE(
                y, points, weights=self.weights, bandwidth=self.bandwidths, adaptive=self.adaptive
            )
        assert whole._table is not None
        if self.is_plain:
            exact = whole.copy_with(variables=(x,), coordinates=(x,))
            return [Piece(x, whole._table.density(x), lift(low), lift(high), exact=exact)]
        at = self.coordinates[0]
        return [Piece(x, where((at >= low) & (at <= high), whole._table.density(at), 0))]

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        return (self,) if (self._own.weights < 0).any() else ()

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        self._require_points()
        centres, weights, stretches = self._own
        if not self.is_plain or weights.min() < 0:
            return super().generate(size, values, given, rng)
        chosen = self.remember("shares", lambda: Shares.of(weights)).draw(size, rng)
        spread = stretches[chosen] if self.adaptive else 1
        return {
            v: _folded(
                centre[chosen] + width * spread * rng.standard_normal(size), v.lower, v.upper
            )
            for v, centre, width in zip(self.variables, centres, self.bandwidths, strict=True)
        }

    def __repr__(self) -> str:
        shown = describe(self.coordinates[0] if self._flat else self.coordinates)
        return self.with_yield(f"KDE({shown}, {len(self._own.weights)} points)")


def _is_constant(box: Box) -> bool:
    return all(lift(end).op == "constant" for ends in box.values() for end in ends)


def _read_sample(
    sample: Any, weights: Any, variables: Sequence[Variable]
) -> tuple[Array, Array | None]:
    if column_names(sample) is None and len(variables) > 1:
        table = read_column(sample, "sample")
        if table.ndim != 2 or table.shape[1] != len(variables):
            raise ValueError(
                f"Give the sample of a KDE in {[v.name for v in variables]} by name, or with a "
                f"row for each point; it has shape {table.shape}."
            )
        sample = dict(zip(variables, table.T, strict=True))
    columns = read_columns(sample, variables)
    if isinstance(weights, str):
        weights = read_columns(sample, [Observable(weights)]).popitem()[1]
    if weights is not None:
        columns["weights"] = read_column(weights, "weights")
    columns = as_rows(columns)
    points = np.array([columns[v] for v in variables])
    return points, None if weights is None else columns["weights"].copy()


def _bandwidths(bandwidth: Any, kernels: _Kernels) -> tuple[float, ...]:
    centres, weights, _ = kernels
    d = len(centres)
    if not isinstance(bandwidth, str):
        widths = read_column(bandwidth, "bandwidth")
        if widths.shape not in ((), (1,), (d,)) or not (widths > 0).all():
            raise ValueError(
                f"A bandwidth is a positive number, or one for each variable; not {bandwidth!r}."
            )
        return tuple(np.broadcast_to(widths, d).tolist())
    if bandwidth not in ("silverman", "scott"):
        raise ValueError(f"The bandwidth is 'silverman', 'scott' or a number, not {bandwidth!r}.")
    shares = weights / weights.sum()
    size = 1 / (shares @ shares)
    with np.errstate(over="ignore"):
        variances = (centres - (centres @ shares)[:, None]) ** 2 @ shares
    usable = (variances > 0) & (variances < math.inf) & (np.ptp(centres, axis=1) > 0)
    if not (size > 1 and usable.all()):
        raise ValueError(
            "This sample has no spread from which to choose a bandwidth. Give one as a number."
        )
    factor = (size * ((d + 2) / 4 if bandwidth == "silverman" else 1)) ** (-1 / (d + 4))
    return tuple((factor * np.sqrt(variances * size / (size - 1))).tolist())


def _mirrored(kernels: _Kernels, axis: int, low: float, high: float, width: float) -> _Kernels:
    """The kernels, with their images in the two edges, and the images of those."""
    along, reach = kernels.centres[axis], _MIRRORED * width * kernels.stretches
    images = [along, *(2 * edge - along for edge in (low, high) if math.isfinite(edge))]
    if math.isfinite(high - low):
        count = math.ceil(reach.max() / (2 * (high - low))) + 1
        if count > _MOST_MIRRORS:
            raise ValueError(
                f"The bandwidth {width:g} is far wider than the range. Check its units."
            )
        shifts = 2 * (high - low) * np.arange(-count, count + 1)
        images = [image + shift for image in images[:2] for shift in shifts]
    rows = [np.flatnonzero((image >= low - reach) & (image <= high + reach)) for image in images]
    chosen = _Kernels(*(column[..., np.concatenate(rows)] for column in kernels))
    chosen.centres[axis] = np.concatenate([image[r] for image, r in zip(images, rows, strict=True)])
    return chosen


def _folded(drawn: Array, low: float, high: float) -> Array:
    """Values reflected into a range."""
    if math.isfinite(length := high - low):
        rows = np.flatnonzero((drawn < low) | (drawn > high))
        drawn[rows] = (high - abs((drawn[rows] - low) % (2 * length) - length)).clip(low, high)
        return drawn
    if math.isfinite(low):
        return low + abs(drawn - low)
    return high - abs(drawn - high) if math.isfinite(high) else drawn
