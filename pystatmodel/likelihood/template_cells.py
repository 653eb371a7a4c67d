"""Where Barlow–Beeston factors enter a model, and the cells within which they are constant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..expression import Expression, Symbol
from ..model import PDF, Category, Envelope, Mixture, Morph, Product, Template
from ..model.columns import Array
from ..model.regions import Box
from ..model.variables import Variable
from .simulated_counts import Factors

#: An edge this close to another, relative to the largest edge, is the same one.
_ROUNDING = 1e-12


def is_uncertain(pdf: PDF) -> bool:
    return isinstance(pdf, Template) and pdf.uncertainty is not None


def factors_of(model: PDF) -> list[Factors]:
    """The factors of each "full" template, and those that the "lite" ones share."""
    found = {t.identity: (label, t) for label, t in _uncertain_templates(model, None)}
    groups: dict[str, list[Template]] = {}
    for k, (label, template) in enumerate(found.values()):
        if not template.is_plain:
            raise ValueError(
                f"{template!r} is shifted or stretched, so it can have no uncertainty."
            )
        name = "gamma"
        if template.uncertainty == "full":
            name += f"_{template.label or label or k}"
            name += f"_{k}" * (name in groups)
        groups.setdefault(name, []).append(template)
    return [Factors(templates, name) for name, templates in groups.items()]


def _uncertain_templates(pdf: PDF, label: str | None) -> Iterator[tuple[str | None, Template]]:
    """Each with the nearest label that it has in a mixture."""
    if isinstance(pdf, Template) and pdf.uncertainty:
        yield label, pdf
    parts = pdf.components.items() if isinstance(pdf, Mixture) else enumerate(pdf.parts())
    for key, part in parts:
        yield from _uncertain_templates(part, key if isinstance(key, str) else label)


class _Scaled(PDF):
    """A PDF times a factor, and not normalised again."""

    def __init__(self, pdf: PDF, factor: Expression) -> None:
        self.inner, self.factor, self.variables, self.yield_ = (
            pdf,
            factor,
            pdf.variables,
            pdf.yield_,
        )

    def parts(self) -> Sequence[PDF]:
        return (self.inner,)

    def ingredients(self) -> Sequence[Expression]:
        return self.inner.ingredients()

    def density(self) -> Expression:
        return self.probability({})

    def probability(self, box: Box) -> Expression:
        return self.factor * self.inner.probability(box)


def scaled(pdf: PDF, factors: Mapping[Any, Symbol]) -> PDF:
    """The model within one cell: each uncertain template times the factor for its identity."""
    if isinstance(pdf, Template):
        return _Scaled(pdf, factors[pdf.identity]) if pdf.uncertainty else pdf
    holders = [part for part in pdf.parts() if any(map(is_uncertain, part.walk()))]
    if not holders:
        return pdf
    direct: list[Any] = []
    if isinstance(pdf, Product):  # outside, as a product with an efficiency is normalised again
        direct = [part for part in holders if is_uncertain(part)]
        holders = [part for part in holders if part not in direct]
        is_linear = all(part in pdf.chain() for part in holders)
    else:
        is_linear = isinstance(pdf, Mixture | Envelope | Morph)
    if not is_linear or getattr(pdf, "method", None) == "moment":
        raise ValueError(
            f"{pdf!r} mixes the bins of a Template that has an uncertainty, so Barlow–Beeston "
            "factors do not apply. Leave `uncertainty` out, or use the Template directly in a "
            "Mixture, a Product, a vertical Morph or an Envelope."
        )
    result = pdf.substituted({part: scaled(part, factors) for part in holders})
    for template in direct:
        result = _Scaled(result, factors[template.identity])
    return result


class Cells(NamedTuple):
    """Boxes, each a part of a larger one."""

    owners: Any
    #: (cells, variables)
    lower: Array
    upper: Array

    def middles(self, variables: Sequence[Variable]) -> dict[Variable, Array]:
        finite = [np.where(np.isfinite(end), end, np.sign(end) * 1e300) for end in self[1:]]
        return dict(zip(variables, (finite[0] / 2 + finite[1] / 2).T, strict=True))


def split(
    variables: Sequence[Variable], lower: Array, upper: Array, groups: Sequence[Factors]
) -> Cells:
    """Boxes, given as (boxes, variables) ends, cut at the edges of all the templates."""
    cells = Cells(np.arange(len(lower)), lower, upper)
    for axis, v in enumerate(variables):
        layouts = [group.layout for group in groups if v in group.layout.variables]
        if not layouts:
            continue
        low, high = cells.lower[:, axis], cells.upper[:, axis]
        if isinstance(v, Category):
            codes = np.array(v.codes)
            rows, states = np.nonzero((low[:, None] <= codes) & (codes <= high[:, None]))
            low = high = codes[states]
        else:
            edges = np.concatenate([t.histogram.edges(t.variables.index(v)) for t in layouts])
            rows, low, high = _cut(low, high, np.sort(edges))
        cells = Cells(*(column[rows] for column in cells))
        cells.lower[:, axis], cells.upper[:, axis] = low, high
    return cells


def _cut(low: Array, high: Array, edges: Array) -> tuple[Any, Array, Array]:
    """For each part of some intervals between edges: its interval, and its ends."""
    slack = _ROUNDING * abs(edges).max()
    edges = edges[np.r_[True, np.diff(edges) > slack]]
    first = np.searchsorted(edges, low + slack, "right")
    last = np.maximum(np.searchsorted(edges, high - slack), first)
    rows = np.repeat(np.arange(len(low)), last - first + 1)
    k = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
    left = np.where(k == first[rows], low[rows], edges.take(k - 1, mode="clip"))
    return rows, left, np.where(k == last[rows], high[rows], edges.take(k, mode="clip"))
