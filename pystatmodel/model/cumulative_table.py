"""The distribution function of one continuous variable, as a polynomial in each of many cells."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from ..expression.loops import FINEST, NUDGE_POSITION, NUDGE_WIDTH
from .axes import Coordinate, finite, starting_edges
from .columns import Array, Columns
from .regions import Region
from .shares import Shares

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

#: Where in a cell, from 0 to 1, the density is taken. With the ends, no jump is missed.
_NODES = (1 - np.cos(np.linspace(0, np.pi, 9))) / 2
#: From the values there to the two highest Chebyshev coefficients, which overstate the error.
_TO_ERRORS = np.linalg.inv(chebyshev.chebvander(2 * _NODES - 1, 8))[-2:]
#: And to the coefficients of the integral from the cell's start, in the distance from its middle.
_TO_INTEGRAL = polynomial.polyint(
    np.linalg.inv(np.vander(_NODES - 0.5, increasing=True)), lbnd=-0.5
)
_WEIGHTS = polynomial.polyval(0.5, _TO_INTEGRAL)
#: For drawing, a cell has this many slices, in each of which the density is linear.
_SLICES = 16
_CUTS = np.linspace(-0.5, 0.5, _SLICES + 1)
_TO_SLICES = np.diff(polynomial.polyval(_CUTS, _TO_INTEGRAL))
_TO_TILTS = np.diff(polynomial.polyval(_CUTS, polynomial.polyder(_TO_INTEGRAL))) / (2 * _SLICES)
#: A cell's error relative to the tail that it ends, and the smallest tail that gets that.
_TOLERANCE, _LEAST_TAIL = 3e-9, 1e-6
_CELLS, _MOST_CELLS, _MOST_ROUNDS = 128, 100_000, 12
_BLOCK = 16_000


def table_of(pdf: PDF, values: Resolved, region: Region, row: Columns) -> CumulativeTable | None:
    """None if the density is negative, undefined or too rough. The last one made is kept."""
    key = [values.get(p) for p in pdf.parameters], region.get(pdf.variables[0]), [*row.values()]
    kept: list[Any] = pdf.remember("table", lambda: [(None, None)])
    last_key, table = kept[0]
    if key != last_key:
        table = _tabulate(pdf, values, region, row)
        kept[0] = key, table
    return table


def _tabulate(pdf: PDF, values: Resolved, region: Region, row: Columns) -> CumulativeTable | None:
    x = pdf.variables[0]
    region = {x: region[x]} if x in region else {}
    total = float(pdf.probability_of(region, values, row)) if region else 1.0
    coordinate, edges, _ = starting_edges([pdf], x, values, region, row, _CELLS)
    if not (total > 0 and edges):
        return None
    # Rows: the ends, the mass, the error, and the density at the nodes.
    cells = np.empty((4 + len(_NODES), 0))
    left, right = np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        width, position = right - left, np.maximum(abs(left), abs(right))
        u = left + width * _NODES[:, None]
        nudge = np.minimum(width / 50, NUDGE_WIDTH * width + NUDGE_POSITION * position)
        u[0] += nudge
        u[-1] -= nudge
        density = pdf.evaluate(pdf.confined(False), values, {**row, x: coordinate.to_x(u)})
        heights = finite(density) * (coordinate.slope(u) * (width / total))
        new = np.vstack([left, right, _WEIGHTS @ heights, _errors(heights), heights])
        cells = np.hstack([cells, new])
        cells = cells[:, np.argsort(cells[0], kind="stable")]
        left, right, masses, errors = cells[:4]
        tails = np.minimum(np.cumsum(masses), np.cumsum(masses[::-1])[::-1])
        rough = errors > _TOLERANCE * np.maximum(tails, _LEAST_TAIL)
        chosen = rough & (right - left > FINEST * np.maximum(abs(left), abs(right)))
        count = int(chosen.sum())
        if not count or not rounds_left or len(left) + 8 * count > _MOST_CELLS:
            break
        cuts = np.linspace(left[chosen], right[chosen], max(8, _CELLS // count) + 1)
        cells, left, right = cells[:, ~chosen], cuts[:-1].ravel(), cuts[1:].ravel()
    # What cannot be resolved is mostly a pole, whose mass the density's own integral knows.
    poles = np.flatnonzero(rough & (errors > 1e-12))
    if len(poles) > 50 or cells[4:].min() < -1e-12:
        return None
    for k in poles:
        ends = np.clip(coordinate.to_x(cells[:2, k]), x.lower, x.upper)
        masses[k], errors[k] = pdf.probability_of({x: (tuple(ends),)}, values, row) / total, 0
    return CumulativeTable(coordinate, cells, poles) if abs(masses.sum() - 1) < 1e-7 else None


def _errors(heights: Array) -> Array:
    return abs(_TO_ERRORS @ heights).sum(axis=0)


class CumulativeTable:
    """It checks itself: where it may be off by more than about a relative 1e-9, it gives NaN."""

    def __init__(self, coordinate: Coordinate, cells: Array, poles: Any) -> None:
        self.coordinate, self.poles = coordinate, poles
        self.left, self.width, self.heights = cells[0], cells[1] - cells[0], cells[4:]
        self.masses = np.maximum(cells[2], 0)
        self.errors = cells[3] + 1e-14 * self.masses
        self.coefficients = _TO_INTEGRAL @ self.heights
        self.coefficients[0, poles] = np.nan

    def cdf(self, at: Array) -> Array:
        start, length = self.left[0], self.left[-1] + self.width[-1] - self.left[0]
        cells, tails = Shares(np.append((self.left - start) / length, 1)), self._tails(False)

        def of_block(x: Array) -> Array:
            u = self.coordinate.from_x(x)
            return self._below(u, cells.find(((u - start) / length).clip(0, 1 - 1e-16)), *tails)

        return _in_blocks(of_block, at)

    def ppf(self, levels: Array) -> Array:
        tails = np.hstack([self._tails(False), self._tails(True)])
        return _in_blocks(lambda block: self._solve(block, tails), levels)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return _in_blocks(lambda block: self._x(*self._roughly(block)), rng.random(size))

    def _tails(self, upper: bool) -> tuple[Array, Array]:
        """For each cell, the probability wholly below it or above it, and the least good tail."""
        order = np.s_[:: -1 if upper else 1]
        beyond = np.concatenate([[0], np.cumsum(self.masses[order])[:-1]])
        return beyond[order], np.cumsum(self.errors[order])[order] / (10 * _TOLERANCE)

    def _below(self, u: Array, cell: Any, below: Array, least: Array) -> Array:
        t = (u - self.left.take(cell)) / self.width.take(cell) - 0.5
        result = self.coefficients[-1].take(cell)
        for row in self.coefficients[-2::-1]:
            result *= t
            result += row.take(cell)
        result += below.take(cell)
        return np.where((result >= least.take(cell)) & (abs(t) <= 0.500001), result, np.nan)

    def _solve(self, levels: Array, tails: Array) -> Array:
        (cell, t), upper = self._roughly(levels), levels > 0.5
        beyond, least = tails.take(cell + len(self.left) * upper, axis=1)
        tail = np.minimum(levels, 1 - levels)
        target = np.where(upper, self.masses.take(cell) - (tail - beyond), tail - beyond)
        coefficients = self.coefficients.take(cell, axis=1)
        with np.errstate(all="ignore"):
            for _ in range(4):  # Newton's method
                value, slope = coefficients[-1].copy(), np.zeros(len(t))
                for row in coefficients[-2::-1]:
                    slope *= t
                    slope += value
                    value *= t
                    value += row
                miss = value - target
                t -= miss / slope
                close = abs(miss) <= 1e-6 * np.minimum(tail, slope)
                if close.all():
                    break
            return np.where(
                close & (tail >= least) & (abs(t) <= 0.500001), self._x(cell, t), np.nan
            )

    def _x(self, cell: Any, t: Array) -> Array:
        return self.coordinate.to_x(self.left.take(cell) + self.width.take(cell) * (t + 0.5))

    @functools.cached_property
    def _slices(self) -> tuple[Shares, Array]:
        """Their probabilities, and the density's relative slope in each."""
        masses = np.maximum(self.heights.T @ _TO_SLICES, 1e-300)
        tilts = np.clip(self.heights.T @ _TO_TILTS / masses, -0.999999, 0.999999)
        masses[self.poles] = self.masses[self.poles, None] / _SLICES
        return Shares.of(masses), tilts.ravel()

    def _roughly(self, levels: Array) -> tuple[Any, Array]:
        """The cell of each quantile and its place there, right to 1e-6 or so in the level."""
        shares, tilts = self._slices
        k, below = shares.find(levels), shares.edges
        start, tilt = below.take(k), tilts.take(k)
        share, flat = (levels - start) / (below[1:].take(k) - start), 1 - tilt
        within = 2 * share / (flat + np.sqrt(flat * flat + 4 * tilt * share))
        cell = k // _SLICES
        return cell, (k - _SLICES * cell + within) * (1 / _SLICES) - 0.5

    def moment(self, central: bool) -> float:
        """The mean, or the variance."""
        x = self.coordinate.to_x(self.left + self.width * _NODES[:, None])
        heights = self.heights.copy()
        heights[:, self.poles] = self.masses[self.poles]
        origin = x[0, np.searchsorted(np.cumsum(self.masses), 0.5)]
        mean = origin + (_WEIGHTS @ ((x - origin) * heights)).sum() / self.masses.sum()
        terms = (x - mean) ** (1 + central) * heights
        sizes = _WEIGHTS @ abs(terms)
        # On an infinite range the integral must have died out.
        remainder = 0.0 if self.coordinate.centre is None else sizes[abs(self.left) > 200].sum()
        poles = np.ptp(terms[:, self.poles], axis=0).sum()
        if not _errors(terms).sum() + remainder + poles <= 1e-7 * sizes.sum():
            return np.nan
        return float(sizes.sum() if central else mean)


def _in_blocks(function: Callable[[Array], Array], column: Array) -> Array:
    """`function` of a column, in blocks that stay in the processor's cache."""
    if column.size <= _BLOCK:
        return function(column.ravel()).reshape(column.shape)
    blocks = np.array_split(column.ravel(), column.size // _BLOCK + 1)
    return np.concatenate([function(block) for block in blocks]).reshape(column.shape)
