"""`Product`: independent, conditional and overlapping factors."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..expression import ONE, Expression, symbols
from ..expression.operations import add_up, log
from .columns import Columns
from .cubature import weighted_points
from .frozen import memoised
from .mixture import labelled
from .pdf import PDF, Resolved
from .regions import Box, Region, integrate_box
from .variables import Variable


class Product(PDF):
    """f = Π f_k, each factor normalised over its own variables, given the rest.

    Factors that share a variable, such as an efficiency and a shape, are renormalised together.
    At most one factor may be extended, and its yield becomes the product's.

    >>> import pystatmodel as psm
    >>> x, y = psm.Observable("x"), psm.Observable("y", 1, 2)
    >>> model = psm.Product([psm.Gaussian(x, 0, y), psm.Uniform(y)])  # f(x | y) f(y)
    >>> round(model.pdf({"x": 0, "y": 2}), 6)
    0.199471
    """

    def __init__(self, pdfs: Sequence[PDF] | Mapping[Any, PDF], *misplaced: NoReturn) -> None:
        if misplaced:
            raise TypeError("A Product takes one list of PDFs: Product([f, g]).")
        self.factors = tuple(labelled(pdfs, "a Product").values())
        self.variables = tuple(dict.fromkeys(v for pdf in self.factors for v in pdf.variables))
        yields = [pdf.yield_ for pdf in self.factors if pdf.yield_ is not None]
        if len(yields) > 1:
            raise ValueError(
                f"{len(yields)} factors of this Product are extended, so its yield is ambiguous. "
                "Extend one factor, or the Product itself."
            )
        self.yield_ = yields[0] if yields else None

    def _validate(self) -> None:
        super()._validate()
        self.chain()

    def parts(self) -> Sequence[PDF]:
        return self.factors

    def ingredients(self) -> Sequence[Expression]:
        return [e for pdf in self.factors for e in (*pdf.variables, *pdf.ingredients())]

    @memoised
    def chain(self) -> tuple[PDF, ...]:
        """Normalised factors with no variable in common, each after those it is conditional on."""
        groups: list[list[PDF]] = []
        for pdf in self.factors:
            touching = [g for g in groups if any(set(p.variables) & set(pdf.variables) for p in g)]
            groups = [g for g in groups if g not in touching]
            groups.append([*(p for g in touching for p in g), pdf])
        links = [g[0] if len(g) == 1 else _Overlap(g) for g in groups]
        owner: dict[Any, PDF] = {v: link for link in links for v in link.variables}
        needs = {
            link: [owner[s] for s in symbols(*link.ingredients()) if owner.get(s, link) is not link]
            for link in links
        }
        try:
            return tuple(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = " → ".join(repr(link) for link in error.args[1])
            raise ValueError(
                f"The factors of this Product are conditional on each other in a cycle: {cycle}. "
                "Write it as f(x | y) f(y), or as one Formula in all the variables."
            ) from None

    def density(self) -> Expression:
        return math.prod((link.density() for link in self.chain()), start=ONE)

    def log_density(self) -> Expression:
        return add_up(link.log_density() for link in self.chain())

    def log_intensity(self) -> Expression:
        carrier = next((link for link in self.chain() if link.yield_ is self.yield_), None)
        rest = add_up(link.log_density() for link in self.chain() if link is not carrier)
        return rest + (log(self.yield_) if carrier is None else carrier.log_intensity())

    def partial_probability(self, box: Box) -> Expression:
        factors: list[Expression] = []
        for link in reversed(self.chain()):
            own = {v: box[v] for v in link.variables if v in box}
            tied = [f for f in factors if any(s in own for s in symbols(f))]
            if tied:
                body = math.prod(tied, start=link.density())
                factors = [f for f in factors if f not in tied]
                factors.append(integrate_box(body, own, link.integers))
            else:
                factors.append(link.probability(own))
        return math.prod(factors, start=ONE)

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        return [suspect for pdf in self.factors for suspect in pdf.may_be_negative()]

    def cubature(self, values: Resolved, region: Region, row: Columns) -> Any:
        links = self.chain()
        tied = any(o not in row for link in links for o in link.conditionals)
        if tied or all(link.cubature(values, region, row) is None for link in links):
            return None
        rules = [weighted_points(link, values, region, row) for link in links]
        index = np.indices([len(weights) for _, weights in rules]).reshape(len(rules), -1)
        picks = list(zip(rules, index, strict=True))
        columns = {v: column[k] for (points, _), k in picks for v, column in points.items()}
        return columns, math.prod(weights[k] for (_, weights), k in picks)

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        known = dict(given)
        for link in self.chain():
            used = link.symbols()
            known |= link.generate(size, values, {v: c for v, c in known.items() if v in used}, rng)
        return {v: known[v] for v in self.variables}

    def __repr__(self) -> str:
        text = f"Product({list(self.factors)})"
        return text if any(p.yield_ is self.yield_ for p in self.factors) else self.with_yield(text)


class _Overlap(PDF):
    """Factors that share variables, normalised together."""

    def __init__(self, pdfs: Sequence[PDF]) -> None:
        self.factors = tuple(pdfs)
        self.variables: tuple[Variable, ...] = tuple(
            dict.fromkeys(v for pdf in pdfs for v in pdf.variables)
        )
        everything = set(self.variables)
        # A factor's own norm cancels, unless it changes with another factor's variable.
        terms = [
            pdf.shape
            if hasattr(pdf, "shape") and not everything & set(pdf.conditionals)
            else pdf.density()
            for pdf in pdfs
        ]
        self.shape = math.prod(terms, start=ONE)

    def parts(self) -> Sequence[PDF]:
        return self.factors

    def may_be_negative(self) -> Sequence[PDF]:
        return [suspect for pdf in self.factors for suspect in pdf.may_be_negative()]
