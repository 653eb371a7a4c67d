"""`Template`: a histogram as a density."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from ..expression import ONE, ZERO, Expression, lift
from ..expression.operations import add_up, equal, join, locate, take, where
from .arguments import describe, listed, variables_of
from .columns import Array, Columns
from .frozen import memoised
from .histograms import Histogram, read_histogram
from .pdf import PDF, Resolved
from .regions import Box, integrate_box, is_whole
from .shares import Shares
from .variables import Category, Variable

#: An end this close to an edge, relative to the axis' largest edge, lies on it.
_ROUNDING = 1e-14
#: A position in a table, and the weight with which its entry counts.
Entry = tuple[Expression, Expression]


class Identity:
    """Stands for one object, through its copies and pickles."""


class Template(PDF):
    """A histogram as a piecewise constant density: content / (bin volume · total in the ranges).

    `histogram` follows the UHI protocol, or is what a NumPy histogram function returns. The
    density is zero outside it.

    `uncertainty` adds Barlow–Beeston factors to every likelihood of the model. They multiply the
    expected counts, and the histogram's effective counts, content² / variance, constrain them.
    With "full" there is one for each bin of this template. With "lite" all such templates of a
    model share one for each bin, constrained by the sum of their histograms. `name`
    appears in the factors' names.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", 0, 3)
    >>> Template(x, ([10, 10], [0, 1, 3])).pdf([0.5, 2])
    array([0.5 , 0.25])
    """

    def __init__(
        self,
        observables: Variable | Sequence[Variable],
        histogram: Any,
        *,
        uncertainty: Literal["full", "lite"] | None = None,
        name: str | None = None,
    ) -> None:
        if uncertainty not in (None, "full", "lite"):
            raise ValueError(
                f"The uncertainty of a Template is None, 'full' or 'lite', not {uncertainty!r}."
            )
        self.variables = variables_of(observables, "Template")
        #: What each axis is read at: its variable, or an expression such as x − shift.
        self.coordinates: tuple[Expression, ...] = listed(observables)
        self.histogram: Histogram = read_histogram(
            histogram, self.variables, counted=bool(uncertainty)
        )
        self.uncertainty, self.label, self.identity = uncertainty, name, Identity()
        #: The bins that reach into the ranges, as a slice of each axis.
        self.in_range = tuple(map(self._bins_in_range, range(len(self.variables))))
        self.shape = self._lookup(self.in_range)

    def _validate(self) -> None:
        super()._validate()
        # A resolution lies around zero, wherever the range is, and is not normalised over it.
        edges = self.histogram.edges(0)
        if not (
            len(self.variables) == 1 and edges[0] <= 0 < edges[-1] and self.histogram.counts.any()
        ):
            self._require_content()

    @memoised
    def _require_content(self) -> None:
        whole = {v: (v.lower, v.upper) for v in self.variables}
        if self.is_plain and not self.evaluate(self.shape_integral(whole), {}) > 0:
            raise ValueError(
                f"The histogram of this Template has no content in the range of "
                f"{list(self.variables)}. Check the range and the units."
            )

    def _norm(self) -> Expression:
        self._require_content()
        return super()._norm()

    @property
    def is_plain(self) -> bool:
        """Whether each axis is read at its variable itself."""
        return self.coordinates == self.variables

    def _bins_in_range(self, axis: int) -> slice:
        x, low, high = self.variables[axis], self.histogram.lower[axis], self.histogram.upper[axis]
        if isinstance(x, Category) or self.coordinates[axis] is not x:
            return slice(0, len(low))
        if not np.array_equal(low[1:], high[:-1]):
            raise ValueError(f"The bins of '{x.name}' leave gaps; make it a Category.")
        slack = 1e-9 * (high - low)
        inside = np.flatnonzero((high > x.lower + slack) & (low < x.upper - slack))
        return slice(inside[0], inside[-1] + 1) if len(inside) else slice(0, len(low))

    def _edges(self, axis: int, bins: slice) -> Array:
        return self.histogram.edges(axis)[bins.start : bins.stop + 1]

    def _bin(self, axis: int, bins: slice) -> Expression:
        """Which of these bins the axis' coordinate is in, from 1; outside, an empty one's place."""
        at = self.coordinates[axis]
        if isinstance(self.variables[axis], Category):
            codes = enumerate(self.histogram.lower[axis], start=1)
            return add_up(k * equal(at, code) for k, code in codes)
        edges = self._edges(axis, bins)
        margin = np.array([edges[-1] - edges[0], _ROUNDING * abs(edges).max()])
        return locate(np.r_[edges[0] - margin, edges[1:-1], edges[-1] + margin[::-1]], at)

    def _widths(self, axis: int) -> Array:
        widths = self.histogram.upper[axis] - self.histogram.lower[axis]
        return widths + isinstance(self.variables[axis], Category)

    def _lookup(self, bins: tuple[slice, ...]) -> Expression:
        volumes = math.prod(np.ix_(*map(self._widths, range(len(bins)))))
        heights = (self.histogram.counts / volumes)[bins]
        return element(np.pad(heights, 1), list(map(self._bin, range(len(bins)), bins)))

    def lookup(self, table: Array) -> Expression:
        """An entry of `table`, which has one for each bin in range: this bin's, or the nearest."""
        places = list(map(self._bin, range(table.ndim), self.in_range))
        return element(np.pad(table, 1, "edge"), places)

    def untruncated(self) -> Self:
        """A copy whose `shape` and `shape_integral` are those of the whole histogram."""
        bins = tuple(slice(0, n) for n in self.histogram.counts.shape)
        return self.copy_with(in_range=bins, shape=self._lookup(bins))

    def shape_integral(self, box: Box) -> Expression:
        if not self.is_plain:
            return integrate_box(self.shape, box, self.integers)
        table, choices = self.histogram.counts[self.in_range], []
        for axis, (x, bins) in enumerate(zip(self.variables, self.in_range, strict=True)):
            own = np.moveaxis(table, axis, -1)
            if x not in box:
                own = np.insert(own / self._widths(axis)[bins], [0, own.shape[-1]], 0, axis=-1)
                entries = [(self._bin(axis, bins), ONE)]
            elif is_whole(x, box[x]):
                own, entries = (own @ self._shares(axis))[..., None], [(ZERO, ONE)]
            elif isinstance(x, Category):
                low, high = map(lift, box[x])
                codes = enumerate(self.histogram.lower[axis])
                entries = [(lift(k), join((low <= c) & (high >= c), 1, 0)) for k, c in codes]
            else:
                own = np.concatenate([own, np.cumsum(own, axis=-1)], axis=-1)
                entries = _interval(self._edges(axis, bins), *map(lift, box[x]))
            table = np.moveaxis(own, -1, axis)
            choices.append(entries)
        total = add_up(
            math.prod((weight for _, weight in chosen), start=ONE)
            * element(table, [place for place, _ in chosen])
            for chosen in itertools.product(*choices)
        )
        # Differences of running sums may round to just below zero.
        return total if table.min() < 0 else join(total >= 0, total, 0)

    def _cropped(self, axis: int) -> tuple[Array, Array]:
        """The ends of what lies in range of each bin."""
        x, bins = self.variables[axis], self.in_range[axis]
        ends = self.histogram.lower[axis][bins], self.histogram.upper[axis][bins]
        return np.maximum(ends[0], x.lower), np.minimum(ends[1], x.upper)

    def _shares(self, axis: int) -> Array:
        low, high = self._cropped(axis)
        lengths = np.maximum(high - low, 0) + isinstance(self.variables[axis], Category)
        return lengths / self._widths(axis)[self.in_range[axis]]

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        return (self,) if self.histogram.counts[self.in_range].min() < 0 else ()

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        if not self.is_plain:
            return super().generate(size, values, given, rng)
        self._require_content()
        shares = np.ix_(*map(self._shares, range(len(self.variables))))
        masses = self.histogram.counts[self.in_range] * math.prod(shares)
        drawn = Shares.of(masses).draw(size, rng)
        columns = {}
        for axis, bins in enumerate(np.unravel_index(drawn, masses.shape)):
            low, high = self._cropped(axis)
            columns[self.variables[axis]] = low[bins] + (high - low)[bins] * rng.random(size)
        return columns

    def __repr__(self) -> str:
        bins = " × ".join(map(str, self.histogram.counts.shape))
        shown = describe(self.coordinates if len(self.variables) > 1 else self.coordinates[0])
        option = f", uncertainty={self.uncertainty!r}" if self.uncertainty else ""
        return self.with_yield(f"Template({shown}, {bins} bins{option})")


def element(table: Array, places: Sequence[Expression]) -> Expression:
    """table[places], for a constant table with an axis for each place."""
    strides = np.cumprod([1, *table.shape[:0:-1]])[::-1]
    position = add_up(place * float(stride) for place, stride in zip(places, strides, strict=True))
    if position.op == "constant":
        return lift(table.flat[int(position.payload)])
    return take(table.ravel(), position)


def _interval(edges: Array, low: Expression, high: Expression) -> list[Entry]:
    """[low, high] in a table of the bins' contents followed by their running sums.

    The bins at its two ends are read directly, so that a small one keeps its digits.
    """
    slack, count = _ROUNDING * abs(edges).max(), len(edges) - 1
    first, last = locate(edges, low + slack), locate(edges, high - slack)

    def share(k: Expression) -> Expression:
        left, right = take(edges, k), take(edges, k + 1)
        length = where(high < right, high, right) - where(low > left, low, left)
        return join(length > slack, length / (right - left), 0)

    between = join(last > first + 1, 1, 0)
    return [
        (last + (count - 1), between),
        (first + count, -between),
        (first, share(first)),
        (last, join(last > first, share(last), 0)),
    ]
