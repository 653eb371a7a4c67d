"""Panels along one variable that resolve a density: for sampling, plots and Asimov data."""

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

    t, densities, *_ = _features(pdfs, variable)
    coordinate, starts, kinks = starting_edges(pdfs, variable, values, region, row, 8)
    known, cells = {**values, **row}, []
    for start in starts:
        edges = start
        for density in densities:

            def in_coordinate(u: Array, density: Expression = density) -> Array:
                at = compute([density], {**known, t: coordinate.to_x(u)})[0]
                return finite(at) * coordinate.slope(u)

            edges = np.union1d(edges, refine(in_coordinate, start)[0])
        cells.append(_graded(edges, kinks))
    left, right = (np.concatenate([e[part] for e in cells]) for part in (np.s_[:-1], np.s_[1:]))
    return Axis(left, right, coordinate)


def starting_edges(
    pdfs: Sequence[PDF], x: Variable, values: Resolved, region: Region, row: Columns, count: int
) -> tuple[Coordinate, list[Array], Array]:
    """A coordinate; for each interval, `count` cells cut at all landmarks; and the moving kinks."""
    _, _, marks, stepping, moving = _features(pdfs, x)
    known, intervals = {**values, **row}, intervals_of(region, x)
    centre, *found = np.ravel(compute([*marks, *moving], known))
    kinks = np.array(found[len(marks) - 1 :])
    for crossing, lookups in stepping:
        edges = np.concatenate([lookup.args[0].payload for lookup in lookups])
        found.extend(compute([crossing], {**known, EDGE: edges})[0])
    coordinate = Coordinate.around(intervals[0][0], intervals[-1][1], centre)
    places, starts = coordinate.from_x(np.array(found)), []
    for low, high in coordinate.from_x(np.array(intervals)):
        inside = places[(places > low) & (places < high)]
        starts.append(np.unique(np.concatenate([np.linspace(low, high, count + 1), inside])))
    return coordinate, starts, coordinate.from_x(kinks)


def _features(pdfs: Sequence[PDF], variable: Variable) -> tuple[Any, ...]:
    """A symbol, the densities in it, their centre and landmarks, steps and moving edges."""

    def find() -> tuple[Any, ...]:
        t = Symbol("t", column=True)
        densities = [substitute(_marginal_density(pdf, variable), {variable: t}) for pdf in pdfs]
        marks = [m for density in densities for m in landmarks(density, t)]
        stepping = [item for density in densities for item in steps(density, t).items()]
        moving = [edge for density in densities for edge in moving_edges(density, t)]
        return t, densities, [centre_among(marks), *marks], stepping, moving

    return pdfs[0].remember(("features", variable, *pdfs[1:]), find)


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
