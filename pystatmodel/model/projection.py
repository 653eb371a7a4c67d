"""A model seen along one observable, whole and in its components."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..expression import ONE, Expression, Symbol, stable, substitute
from ..expression.operations import add_up
from .arguments import one_or_many
from .axes import Axis, resolving_axis
from .columns import Array, Columns
from .envelope import Envelope
from .marginal import Marginal
from .mixture import Mixture
from .pdf import PDF, Resolved
from .product import Product
from .regions import Box, Region, boxes, integrate_box, intervals_of
from .variables import Variable, suggestion

_LOWER, _UPPER = Symbol("lower", column=True), Symbol("upper", column=True)
#: Conditional rows times points, at most, in one average.
_WORK = 500_000


class Component(NamedTuple):
    """A part of a model, which adds weight · pdf to its density."""

    weight: Expression
    pdf: PDF

    def mass(self, box: Box) -> Expression:
        """As `PDF.probability`."""
        tied = {v: limits for v, limits in box.items() if v in self.weight.varying}
        rest = {v: limits for v, limits in box.items() if v not in tied}
        return integrate_box(self.weight * self.pdf.probability(rest), tied, self.pdf.integers)


def split(pdf: PDF, x: Variable | None = None) -> dict[Any, Component]:
    """The parts that add up to `pdf`, by label: a mixture's, even inside a factor with `x`."""
    if isinstance(pdf, Mixture):
        pairs = zip(pdf.components.items(), pdf.coefficients, strict=True)
        return {label: Component(c / pdf.total, part) for (label, part), c in pairs}
    if isinstance(pdf, Envelope):
        return split(pdf.actual(), x)
    if pieces := vars(pdf).get("pieces"):  # a PDF that was given its parts when it was made
        return pieces
    if isinstance(pdf, Marginal):
        dropped = set(pdf.joint.variables) - set(pdf.variables)
        parts = split(pdf.joint, x)
        if any(weight.varying & dropped for weight, _ in parts.values()):
            return {}
        return {k: Component(w, part.marginal(pdf.variables)) for k, (w, part) in parts.items()}
    for factor in pdf.factors if isinstance(pdf, Product) else ():
        if (x is None or x in factor.variables) and (parts := split(factor, x)):
            return {label: _as_factor(pdf, factor, part) for label, part in parts.items()}  # type: ignore[arg-type]
    return {}


def _as_factor(product: Product, factor: PDF, part: Component) -> Component:
    """The product with one factor cut down to a part of it."""
    factors = tuple(part.pdf if f is factor else f for f in product.factors)
    smaller = product.copy_with(factors=factors)
    if factor in product.chain():
        return Component(part.weight, smaller)
    # Factors that share a variable are renormalised together, which changes the part's share.
    link = next(link for link in product.chain() if factor in link.parts())
    others = math.prod((f.density() for f in link.parts() if f is not factor), start=ONE)
    whole = {v: (v.lower, v.upper) for v in link.variables}
    kept, everything = (
        integrate_box(others * f.density(), whole, link.integers) for f in (part.pdf, factor)
    )
    return Component(part.weight * kept / everything, smaller)


def components(pdf: PDF, x: Variable, wanted: Any = True) -> dict[str, Component]:
    """The components to draw, by their text in a legend.

    By default a nested mixture is opened, unless it has a label and its parts have none.
    Otherwise `wanted` lists labels or positions; "outer: inner" names a nested one.
    """
    is_flag = isinstance(wanted, bool | np.bool_ | None)
    if is_flag and not wanted:
        return {}
    shown: dict[str, Component] = {}
    known: dict[Any, tuple[str, Component]] = {}

    def visit(whole: Component, path: tuple[Any, ...], text: str, by_default: bool) -> None:
        parts = split(whole.pdf, x)
        is_labelled = any(isinstance(label, str) for label in parts)
        opened = bool(parts) and (is_labelled or not path or not isinstance(path[-1], str))
        if path:
            known[": ".join(map(str, path))] = text, whole
            if len(path) == 1 or isinstance(path[-1], str):
                known.setdefault(path[-1], (text, whole))
            if by_default and not opened:
                shown[text] = whole
        for label, (weight, part) in parts.items():
            below = (*path, label)
            numbers = ".".join(str(k) for k in below if not isinstance(k, str))
            name = label if isinstance(label, str) else f"{part.name} {numbers}"
            inner = ": ".join([*(k for k in path if isinstance(k, str)), name])
            visit(Component(whole.weight * weight, part), below, inner, by_default and opened)

    visit(Component(ONE, pdf), (), "", True)
    if is_flag:
        return shown if len(shown) > 1 else {}
    keys = one_or_many(wanted)
    for key in keys:
        if key not in known:
            labels = dict.fromkeys(map(str, known))
            raise ValueError(f"The model has no component {key!r}. {suggestion(key, labels)}")
    return dict(known[key] for key in keys)


def typical(columns: Columns) -> dict[Any, Any]:
    """A value of each column that occurs in it and lies in the middle."""
    return {o: np.quantile(column, 0.5, method="lower") for o, column in columns.items()}


def narrowed(pdf: PDF, region: Region, cut: Region) -> Region:
    """What two regions of a model have in common."""
    result = dict(region)
    for v, parts in cut.items():
        pairs = ((max(a, c), min(b, d)) for a, b in intervals_of(region, v) for c, d in parts)
        result[v] = tuple((low, high) for low, high in pairs if low <= high)
        may_be_a_point = pdf.is_discrete(v) or v in pdf.conditionals
        if not any(low < high or may_be_a_point for low, high in result[v]):
            raise ValueError(
                f"The `ranges` leave nothing of '{v.name}' to draw; it covers "
                f"{list(intervals_of(region, v))}."
            )
    return result


@dataclass(frozen=True)
class Projection:
    """∫ pdf over its other variables within `region`, summed over conditional rows.

    Each row counts `weights` / `acceptance`.
    """

    pdf: PDF
    x: Variable
    region: Region = field(default_factory=dict)
    rows: Columns = field(default_factory=dict)
    weights: Array = field(default_factory=lambda: np.ones(1))
    acceptance: Expression = ONE
    _thinned: dict[int, tuple[Columns, Array]] = field(default_factory=dict)

    def density(
        self,
        values: Resolved,
        at: Array,
        part: Component | None = None,
        also: Columns | None = None,
    ) -> Array:
        """Per unit of x, at these points; and of the variables in `also`, at their points."""
        also = also or {}
        mass = substitute(self._mass(part, {}, also), {self.x: _LOWER})
        return self._summed(mass, values, {_LOWER: at, **also})

    def bins(
        self, values: Resolved, lower: Array, upper: Array, part: Component | None = None
    ) -> Array:
        """In each bin, whose ends are included."""
        mass = self._mass(part, {self.x: (_LOWER, _UPPER)})
        return self._summed(mass, values, {_LOWER: lower, _UPPER: upper})

    def axis(self, values: Resolved, low: float, high: float) -> Axis:
        """Cells between two ends that resolve the model, however narrow its peaks."""
        return resolving_axis(
            [self.pdf], self.x, values, {self.x: ((low, high),)}, typical(self.rows)
        )

    def points(self, values: Resolved, low: float, high: float) -> Array:
        """Where to evaluate a curve between finite ends: on both sides of every step, too."""
        cells = self.axis(values, low, high)
        inside = np.linspace(1e-7, 1 - 1e-7, 10 if len(cells.left) < 200 else 2)
        fine = cells.left[:, None] + np.outer(cells.right - cells.left, inside)
        points = np.union1d(fine, np.linspace(low, high, 300)[1:-1])
        # Cells shrink without end towards a pole, whose height would flatten all else.
        poles = cells.left[cells.right - cells.left < 1e-11 * (high - low)]
        distance = abs(points[:, None] - poles).min(axis=1, initial=np.inf)
        return points[distance > 2e-3 * (high - low)]

    def _mass(self, part: Component | None, own: Box, kept: Container[Variable] = ()) -> Expression:
        part = part or Component(ONE, self.pdf)
        others = boxes(
            self.region, [v for v in self.pdf.variables if v is not self.x and v not in kept]
        )
        return stable(add_up(part.mass({**box, **own}) for box in others) / self.acceptance)

    def _summed(self, mass: Expression, values: Resolved, points: Columns) -> Array:
        if not mass.varying & self.rows.keys():
            return self.pdf.evaluate(mass, values, points) * self.weights.sum()
        most = max(_WORK // len(points[_LOWER]), 200)
        if most not in self._thinned:
            self._thinned[most] = _thin(self.rows, self.weights, most)
        rows, weights = self._thinned[most]
        columns = {o: column[:, None] for o, column in rows.items()}
        return weights @ self.pdf.evaluate(mass, values, columns | points)


def _thin(columns: Columns, weights: Array, most: int) -> tuple[Columns, Array]:
    """At most about `most` rows, each standing for its neighbours, with their summed weights."""
    # Sorted first by the columns with few values, so that no group straddles many of those.
    keys = sorted(columns.values(), key=lambda column: -len(np.unique(column[:1000])))
    # Those with many are cut into slabs, so that a group is narrow in every column.
    levels = np.linspace(0, 1, round(most ** (1 / len(keys))), endpoint=False)
    slabs = (np.searchsorted(np.quantile(key, levels), key, "right") for key in keys[1:])
    order = np.lexsort([keys[0], *slabs])
    changes = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    starts = np.append(0, np.flatnonzero(changes) + 1)
    if len(starts) > most:
        starts = np.unique(np.linspace(0, len(order), most, endpoint=False).astype(int))
    middles = order[(starts + np.append(starts[1:], len(order))) // 2]
    return {o: c[middles] for o, c in columns.items()}, np.add.reduceat(weights[order], starts)
