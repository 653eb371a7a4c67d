"""A sum of Gaussian kernels in one variable, as a polynomial for its logarithm in each cell."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ..compiler.mapping import compute_compiled
from ..expression import Expression, Symbol, grid_sum, lift
from ..expression.operations import add_up, exp, join, landmark, locate, polynomial, take
from .columns import Array

_NODES = -np.cos(np.linspace(0, np.pi, 14))
_GAUSS = legendre.leggauss(16)
#: The error allowed in the logarithm, and how far it may change within a cell.
_TOLERANCE, _STEEPEST = 1e-9, 20.0
#: The table ends this many bandwidths beyond the outermost kernels, and is a parabola from there.
_TAIL = 12.0
#: This far below the peak, in e-folds, the logarithm only has to be roughly right.
_DEEP = 90.0
_MOST_HALVINGS, _MOST_CELLS = 40, 500_000


class _Cells(NamedTuple):
    """ln f = Σ coefficients[k] uᵏ in each cell, where u = (x − middle) / half."""

    edges: Array
    middles: Array
    halves: Array
    coefficients: Array
    masses: Array
    peak: float

    def log_density(self, x: Expression, cell: Expression) -> Expression:
        u = (x - take(self.middles, cell)) * take(1 / self.halves, cell)
        return polynomial(u, [take(row, cell) for row in self.coefficients])

    def density(self, x: Expression) -> Expression:
        return exp(self.log_density(x, locate(self.edges, x)) + landmark(x - self.peak))

    def area(self, lower: Expression, upper: Expression) -> Expression:
        """The cells at the two ends by Gauss' rule, and those between from running sums."""
        first, last = (locate(self.edges, end) for end in (lower, upper))

        def within(cell: Expression) -> Expression:
            left = take(self.edges.clip(self.edges[1], self.edges[-2]), cell)
            right = take(self.edges.clip(self.edges[1], self.edges[-2]), cell + 1)
            a, b = join(lower > left, lower, left), join(upper < right, upper, right)
            u = Symbol("u", column=True)
            height = exp(self.log_density(0.5 * (a + b + (b - a) * u), cell))
            return join(b > a, 0.5 * (b - a) * grid_sum(height, u, *_GAUSS), 0)

        # Summed from the nearer end, so that a tail keeps its digits.
        below, above = np.cumsum(self.masses), np.cumsum(self.masses[::-1])[::-1]
        between = join(
            take(below, first) < take(above, last),
            take(below, last - 1) - take(below, first),
            take(above, first + 1) - take(above, last),
        )
        return within(first) + join(last > first, between + within(last), 0)


class KernelTable:
    """Σ w exp(−(x − centre)² / (2 width²)) between `low` and `high`, to a relative 1e-9."""

    def __init__(self, centres: Array, weights: Array, widths: Array, low: float, high: float):
        self.signed = [
            (sign, _tabulate(centres[chosen], sign * weights[chosen], widths[chosen], low, high))
            for sign in (1, -1)
            if (chosen := sign * weights > 0).any()
        ]

    def density(self, x: Expression) -> Expression:
        return add_up(sign * cells.density(x) for sign, cells in self.signed)

    def area(self, lower: Expression, upper: Expression) -> Expression:
        return add_up(sign * cells.area(lift(lower), lift(upper)) for sign, cells in self.signed)


def _tabulate(centres: Array, weights: Array, widths: Array, low: float, high: float) -> _Cells:
    order, width = np.argsort(centres), widths.max()
    centres, weights, widths = centres[order], weights[order], widths[order]
    x, nearest, k = (Symbol(name, column=True) for name in ("x", "nearest", "k"))
    # Relative to a wide kernel at the nearest centre the sum cannot overflow, and if all are as
    # wide it cannot underflow.
    distance, points = x - k, centres / width
    if widths.min() < width:
        distance, points = (x - take(points, k)) * take(width / widths, k), np.arange(len(points))
    total = grid_sum(exp(nearest - 0.5 * distance**2), k, points, weights) + 1e-290 * weights.max()

    def exact(at: Array) -> Array:
        closest = centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, at)]
        shift = 0.5 * (at / width - closest / width) ** 2
        return np.log(compute_compiled([total], {x: at / width, nearest: shift})[0]) - shift

    first = max(low, (centres - _TAIL * widths).min())
    last = min(high, (centres + _TAIL * widths).max())
    step = 2 * widths.min()
    occupied = np.unique(np.floor((centres - first) / step))
    start = first + step * np.union1d(occupied, occupied + 1)
    start = np.r_[first, start[(start > first + step / 4) & (start < last - step / 4)], last]
    left, right, peak, top = start[:-1], start[1:], 0.0, -np.inf
    to_series, done = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)), []
    for halvings in range(_MOST_HALVINGS, -1, -1):
        points = (left + right)[:, None] / 2 + (right - left)[:, None] / 2 * _NODES
        values = exact(points)
        if values.max() > top:
            peak, top = points.flat[values.argmax()], values.max()
        series, depth = values @ to_series.T, top - values.max(axis=1)
        error = abs(series[:, -2:]).sum(axis=1)
        # Far from zero, the rounding of x itself sets a floor.
        change, position = np.ptp(values, axis=1), np.maximum(abs(left), abs(right))
        rounding = 1e-15 * position * (change / (right - left) + 1 / step)
        good = (error < _TOLERANCE + rounding) & (change < _STEEPEST)
        good |= ((depth > _DEEP) & (error < 1e-4 * depth)) | (halvings == 0)
        good |= len(left) > _MOST_CELLS
        done.append(np.column_stack([left, values])[good])
        middle = (left + right)[~good] / 2
        left, right = np.r_[left[~good], middle], np.r_[middle, right[~good]]
        if not len(left):
            break
    rows = np.concatenate(done)
    rows = rows[np.argsort(rows[:, 0])]
    edges = np.r_[first - width, rows[:, 0], last, last + width]
    return _with_tails(edges, rows[:, 1:], width, float(peak))


def _with_tails(edges: Array, values: Array, width: float, peak: float) -> _Cells:
    """Cells from the values at their nodes; the outermost two continue them as one kernel would."""
    middles, halves = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    coefficients = np.zeros((len(_NODES), len(middles)))
    base = values[:, 0]  # taken out first, as solving magnifies rounding
    coefficients[:, 1:-1] = np.linalg.solve(np.vander(_NODES, increasing=True), values.T - base)
    coefficients[0, 1:-1] += base
    powers = np.polynomial.polynomial
    for outer, inner, side in ((0, 1, -1), (-1, -2, 1)):
        value = powers.polyval(side, coefficients[:, inner])
        slope = powers.polyval(side, powers.polyder(coefficients[:, inner])) / halves[inner]
        coefficients[:3, outer] = value, slope * width, -0.5
        middles[outer], halves[outer] = edges[inner], width
    masses = halves * (np.exp(powers.polyval(_GAUSS[0], coefficients)) @ _GAUSS[1])
    masses[[0, -1]] = 0
    return _Cells(edges, middles, halves, coefficients, masses, peak)
