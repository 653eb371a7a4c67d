"""Panels along one variable that resolve a density: for sampling, moments and Asimov data."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from ..compiler import compute
from ..expression import Expression, Symbol, stable, substitute
from ..expression.evaluation import refine
from ..expression.features import EDGE, landmarks, moving_edges, steps
from ..expression.loops import REACH, UNIT, centre_among
from .columns import Array, Columns
from .regions import Region, intervals_of
from .variables import Category, Variable

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

_MOST_INTEGERS = 2_000_000
_gauss_rule = functools.cache(leggauss)


@dataclass(frozen=True)
class Coordinate:
    """A coordinate u in which a range is finite: x itself, or x = centre + UNIT · sinh(u)."""

    centre: Any = None

    @classmethod
    def around(cls, low: float, high: float, landmark: Any = 0.0) -> Coordinate:
        if math.isfinite(high - low):
            return cls()
        return cls(low if math.isfinite(low) else high if math.isfinite(high) else landmark)

    def to_x(self, u: Any) -> Any:
        return u if self.centre is None else self.centre + UNIT * np.sinh(u)

    def from_x(self, x: Any) -> Any:
        if self.centre is None:
            return x
        return np.clip(np.arcsinh((x - self.centre) / UNIT), -REACH, REACH)

    def slope(self, u: Any) -> Any:
        return 1.0 if self.centre is None else UNIT * np.cosh(u)


@dataclass(frozen=True)
class Axis:
    """Cells [left, right] in a coordinate. For a discrete variable each cell is one point."""

    left: Array
    right: Array
    coordinate: Coordinate = Coordinate()
    discrete: bool = False

    def split(self, pieces: int) -> Axis:
        if self.discrete:
            return self
        edges = self.left[:, None] + np.outer(self.right - self.left, np.linspace(0, 1, pieces + 1))
        left, right = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        return Axis(left[left < right], right[left < right], self.coordinate)

    def quadrature(self, order: int) -> tuple[Array, Array]:
        """Points x and weights dx."""
        if self.discrete:
            return self.left, np.ones(len(self.left))
        points, weights = _gauss_rule(order)
        half = (self.right - self.left)[:, None] / 2
        u = (self.left[:, None] + half * (1 + points)).ravel()
        return self.coordinate.to_x(u), (half * weights).ravel() * self.coordinate.slope(u)


def finite(density: Array) -> Array:
    """Overflow far out on an infinite range, and a pole at an end, carry no weight."""
    return np.where(np.isfinite(density), density, 0.0)


def resolving_axis(
    pdfs: Sequence[PDF], variable: Variable, values: Resolved, region: Region, row: Columns
) -> Axis:
    """Cells that resolve the marginal density of each of `pdfs`, given one row of conditionals."""
    intervals = intervals_of(region, variable)
    if isinstance(variable, Category):
        codes = np.array([c for c in variable.codes if any(a <= c <= b for a, b in intervals)])
        return Axis(codes, codes, discrete=True)
    if variable in pdfs[0].integers:
        points = _integers(pdfs[0].marginal(variable), intervals, values, row)
        return Axis(points, points, discrete=True)

    t, densities, marks, stepping, moving = pdfs[0].remember(
        ("features", variable, *pdfs[1:]), lambda: _features(pdfs, variable)
    )
    known = {**values, **row}
    centre, *others = np.ravel(compute(marks, known))
    for crossing, lookups in stepping:
        edges = np.concatenate([lookup.args[0].payload for lookup in lookups])
        others += list(compute([crossing], {**known, EDGE: edges})[0])
    found = np.array([mark for mark in others if np.isfinite(mark)])
    coordinate = Coordinate.around(intervals[0][0], intervals[-1][1], centre)
    kinks, cells = np.ravel(compute(moving, known)), []
    for interval in intervals:
        low, high = coordinate.from_x(np.array(interval))
        start = np.concatenate([np.linspace(low, high, 9), coordinate.from_x(found)])
        start = np.unique(start[(start >= low) & (start <= high)])
        edges = start
        for density in densities:

            def in_coordinate(u: Array, density: Expression = density) -> Array:
                at = compute([density], {**known, t: coordinate.to_x(u)})[0]
                return finite(at) * coordinate.slope(u)

            edges = np.union1d(edges, refine(in_coordinate, start)[0])
        cells.append(_graded(edges, coordinate.from_x(kinks)))
    left, right = (np.concatenate([e[part] for e in cells]) for part in (np.s_[:-1], np.s_[1:]))
    return Axis(left, right, coordinate)


def _features(pdfs: Sequence[PDF], variable: Variable) -> tuple[Any, ...]:
    """A symbol, the densities in it, their centre and landmarks, steps and moving edges."""
    t = Symbol("t", column=True)
    densities = [substitute(_marginal_density(pdf, variable), {variable: t}) for pdf in pdfs]
    marks = [m for density in densities for m in landmarks(density, t)]
    stepping = [item for density in densities for item in steps(density, t).items()]
    moving = [edge for density in densities for edge in moving_edges(density, t)]
    return t, densities, [centre_among(marks), *marks], stepping, moving


def _graded(edges: Array, kinks: Array) -> Array:
    """Ever finer cells towards each kink: a fit to the points can only put it at one of them."""
    kinks = kinks[(kinks > edges[0]) & (kinks < edges[-1])]
    offsets = np.outer([-1, 1], np.diff(edges).max() * 0.25 ** np.arange(1, 9)).ravel()
    return np.union1d(edges, np.clip(np.add.outer(kinks, offsets), edges[0], edges[-1]))


def _marginal_density(pdf: PDF, variable: Variable) -> Expression:
    others = {v: (v.lower, v.upper) for v in pdf.variables if v is not variable}
    return stable(pdf.probability(others)) if others else pdf.stable_density()


def _integers(
    pdf: PDF, intervals: Sequence[tuple[float, float]], values: Resolved, row: Columns
) -> Array:
    """The whole numbers in the intervals, less the tails that hold no probability."""
    from .quantiles import invert

    first, last = intervals[0][0], intervals[-1][1]
    if not last - first <= 1000:
        low, middle, high = invert(pdf, np.array([1e-12, 0.5, 1 - 1e-12]), values, row)
        first = np.clip(low - (middle - low) / 2 - 5, first, last)
        last = np.clip(high + (high - middle) / 2 + 20, first + 1000 * (first > high), last)
    if not last - first < _MOST_INTEGERS:
        raise ValueError(f"{pdf!r} spreads over more than {_MOST_INTEGERS} whole numbers.")
    points = np.arange(np.ceil(first), np.floor(last) + 1)
    return points[np.any([(points >= a) & (points <= b) for a, b in intervals], axis=0)]


def weighted_points(
    pdf: PDF, values: Resolved, region: Region, row: Columns
) -> tuple[Columns, Array]:
    """Quadrature points in the region, and their probabilities, which sum to one.

    They resolve each component too, even one of weight zero, so they also serve at other weights.
    """
    if (own := pdf.cubature(values, region, row)) is not None:
        return _normalised(pdf, *own)
    dimensions = sum(not (isinstance(v, Category) or v in pdf.integers) for v in pdf.variables)
    rules = []
    for v in pdf.variables:
        parts = [
            part
            for part in pdf.walk()
            if part is pdf
            or (v in part.variables and all(o in row for o in part.conditionals) and dimensions < 3)
        ]
        axis = resolving_axis(parts, v, values, region, row)
        x, dx = axis.quadrature(16 if dimensions < 2 else 10 if dimensions < 3 else 6)
        rules.append((x, dx))
    grids = np.meshgrid(*(x for x, _ in rules), indexing="ij")
    columns = {v: grid.ravel() for v, grid in zip(pdf.variables, grids, strict=True)}
    weights = math.prod(np.ix_(*(dx for _, dx in rules))).ravel()  # type: ignore[union-attr]
    weights = weights * finite(pdf.evaluate(pdf.stable_density(), values, {**columns, **row}))
    return _normalised(pdf, columns, weights)


def _normalised(pdf: PDF, columns: Columns, weights: Array) -> tuple[Columns, Array]:
    keep = weights > 1e-20 * weights.sum()
    if not keep.any():
        raise ValueError(f"{pdf!r} has no probability in this range at these values.")
    return {v: c[keep] for v, c in columns.items()}, weights[keep] / weights[keep].sum()
