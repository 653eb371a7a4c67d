"""`Mixture`: a weighted sum of PDFs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..expression import ONE, Expression, Operand, stable_log
from ..expression.operations import add_up
from . import positivity
from .arguments import coefficient, describe, read_expression
from .columns import Columns
from .cubature import weighted_points
from .frozen import memoised
from .pdf import PDF, Resolved
from .regions import Box, Region
from .variables import Category, Variable


def labelled(pdfs: Any, owner: str) -> dict[Any, PDF]:
    """PDFs by label; those in a list are labelled by position."""
    if not isinstance(pdfs, Iterable) or isinstance(pdfs, str):
        raise TypeError(f"The parts of {owner} are a list or a dict of PDFs, not {pdfs!r}.")
    found = dict(pdfs) if isinstance(pdfs, Mapping) else dict(enumerate(pdfs))
    if not found:
        raise ValueError(f"Give {owner} at least one PDF.")
    for label, pdf in found.items():
        if not isinstance(pdf, PDF):
            raise TypeError(f"Part {label!r} of {owner} must be a PDF, not {pdf!r}.")
    return found


def shared_variables(pdfs: Mapping[Any, PDF], owner: str) -> tuple[Variable, ...]:
    """The variables that all these PDFs have."""
    (first_label, first), *others = pdfs.items()
    for label, pdf in others:
        if set(pdf.variables) != set(first.variables):
            raise ValueError(
                f"The parts of {owner} must share their variables, but {first_label!r} has "
                f"{list(first.variables)} and {label!r} has {list(pdf.variables)}. Use one object "
                "for each observable, and a Product to give a part the variables that it lacks."
            )
        mixed = [v for v in pdf.integers ^ first.integers if not isinstance(v, Category)]
        if mixed:
            raise ValueError(
                f"In {owner}, '{mixed[0].name}' is discrete in one of {first_label!r} and "
                f"{label!r} and continuous in the other; they must agree."
            )
    return first.variables


class Mixture(PDF):
    """f = Σ c_k f_k / Σ c_k.

    The c_k are n `yields` (the mixture is then extended), or n − 1 `fractions` with the last part
    taking the rest, or, with neither, the parts' own yields. They refer to the full ranges. A
    fraction may depend on conditional observables.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", -5, 5)
    >>> model = psm.Mixture([psm.Gaussian(x, 0, 1), psm.Uniform(x)], fractions=[0.3])
    >>> round(model.pdf(0), 6)
    0.189683
    """

    def __init__(
        self,
        pdfs: Sequence[PDF] | Mapping[Any, PDF],
        *misplaced: NoReturn,
        yields: Sequence[Operand] | Mapping[Any, Operand] | None = None,
        fractions: Sequence[Operand] | Operand | None = None,
    ) -> None:
        if misplaced:
            raise TypeError(
                "A Mixture takes one list of PDFs, and its coefficients by keyword: "
                "Mixture([f, g], yields=[m, n]), or Mixture([f, g], fractions=[share_of_f])."
            )
        #: The parts, by label or by position.
        self.components = labelled(pdfs, "a Mixture")
        self.variables = shared_variables(self.components, "a Mixture")
        if yields is not None and fractions is not None:
            raise ValueError("A Mixture takes yields or fractions, not both.")
        #: Each part's yield or fraction, and their sum.
        self.coefficients: tuple[Expression, ...]
        if fractions is not None:
            listed = self._counted(fractions, "fractions", 1)
            given = [read_expression(f, "A fraction of a Mixture") for f in listed]
            if any(f.varying & set(self.variables) for f in given):
                raise ValueError(
                    "A Mixture's fractions cannot depend on its own variables. For an efficiency, "
                    "use a Product with a Formula."
                )
            self.coefficients, self.total = (*given, 1 - add_up(given)), ONE
            return
        own = [pdf.yield_ for pdf in self.components.values()]
        if yields is None and any(y is None for y in own):
            raise ValueError(
                "A Mixture needs yields or fractions, unless all its parts are extended."
            )
        listed = own if yields is None else self._counted(yields, "yields", 0)
        self.coefficients = tuple(coefficient(y, "A yield of a Mixture") for y in listed)
        self.total = self.yield_ = add_up(self.coefficients)

    def _counted(self, given: Any, what: str, fewer: int) -> list[Any]:
        labels = list(self.components)[: len(self.components) - fewer]
        if isinstance(given, Mapping):
            if set(given) != set(labels):
                raise ValueError(f"The {what} must have the labels {labels}, not {list(given)}.")
            return [given[label] for label in labels]
        listed = list(given) if isinstance(given, Iterable) else [given]
        if len(listed) != len(labels):
            raise ValueError(
                f"A Mixture of {len(self.components)} PDFs takes {len(labels)} {what}, "
                f"not {len(listed)}." + " The last part takes what is left." * fewer
            )
        return listed

    def parts(self) -> Sequence[PDF]:
        return list(self.components.values())

    def ingredients(self) -> Sequence[Expression]:
        return [*self.coefficients, *(e for part in self.parts() for e in part.ingredients())]

    def _weighted(self, box: Box) -> Expression:
        pairs = zip(self.coefficients, self.parts(), strict=True)
        return add_up(c * part.probability(box) for c, part in pairs)

    @memoised
    def density(self) -> Expression:
        return self._weighted({}) / self.total

    def partial_probability(self, box: Box) -> Expression:
        return self._weighted(box) / self.total

    def expected(self, box: Box) -> Expression:
        return self._weighted(box) if self.yield_ is self.total else super().expected(box)

    def log_intensity(self) -> Expression:
        own = self.yield_ is self.total
        return stable_log(self._weighted({})) if own else super().log_intensity()

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        # Only the total counts: one part may fill in where another is negative.
        safe = all(map(positivity.is_non_negative, self.coefficients))
        return () if safe and not any(p.may_be_negative() for p in self.parts()) else (self,)

    def cubature(self, values: Resolved, region: Region, row: Columns) -> Any:
        if all(part.cubature(values, region, row) is None for part in self.parts()):
            return None
        pairs = list(zip(self.coefficients, self.parts(), strict=True))
        shares = [self.evaluate(c * p.region_probability(region), values, row) for c, p in pairs]
        if min(shares) < 0:
            return None
        rules = [
            (s, *weighted_points(p, values, region, row))
            for s, (_, p) in zip(shares, pairs, strict=True)
            if s
        ]
        columns = {v: np.concatenate([points[v] for _, points, _ in rules]) for v in self.variables}
        return columns, np.concatenate([share * weights for share, _, weights in rules])

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        weights = [self.numeric(c, values, given) for c in self.coefficients]
        with np.errstate(all="ignore"):
            shares = [weight / sum(weights) for weight in weights]
        parts = self.parts()
        if any(np.count_nonzero(~(share >= 0)) for share in shares) or any(
            positivity.negative_part(part, values, given) for part in parts
        ):
            return super().generate(size, values, given, rng)
        uniform, below = rng.random(size), 0.0
        columns = {v: np.empty(size) for v in self.variables}
        for k, (part, share) in enumerate(zip(parts, shares, strict=True)):
            above = below + share if k < len(parts) - 1 else 1.0
            rows, below = ((uniform >= below) & (uniform < above)).nonzero()[0], above
            if len(rows):
                drawn = part.generate(
                    len(rows), values, {o: c[rows] for o, c in given.items()}, rng
                )
                for v in self.variables:
                    columns[v][rows] = drawn[v]
        return columns

    def __repr__(self) -> str:
        kind, shown = ("yields", self.coefficients)
        if self.total is ONE:
            kind, shown = "fractions", shown[:-1]
        text = f"Mixture({self.components}, {kind}={describe(shown)})"
        return text if self.yield_ is self.total else self.with_yield(text)
