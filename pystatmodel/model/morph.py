"""`Morph`: an interpolation between PDFs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Literal

from ..expression import ONE, Expression, Operand, integrate, is_infinite, lift, stable, substitute
from ..expression.operations import add_up, all_of, sqrt, where
from .arguments import describe, read_expression
from .density import Requirement
from .frozen import memoised
from .mixture import Mixture, labelled, shared_variables
from .pdf import PDF
from .pieces import Piece, normalised_pieces, require_one_variable, total_area, total_density
from .regions import Box
from .stand_in import StandIn
from .variables import number, span


class Morph(StandIn):
    """The PDF at `parameter`, from the two nearest of `pdfs`, which maps its values to PDFs.

    With weights w that are linear between those two, and continue so beyond the outermost:

    - "vertical": f = Σ w_k f_k.
    - "moment": each f_k is first shifted and stretched to the mean Σ w_k mean_k and the standard
      deviation Σ w_k std_k, so that a peak moves (Baak et al., arXiv:1410.7388).

    If all the PDFs are extended, the result is too, with the yield Σ w_k yield_k; "vertical" then
    interpolates the expected counts.

    >>> import pystatmodel as psm
    >>> x, mass = psm.Observable("x"), psm.Parameter("mass", 1.5, bounds=(1, 2))
    >>> peaks = {1: psm.Gaussian(x, 10, 1), 2: psm.Gaussian(x, 20, 3)}
    >>> model = Morph(mass, peaks, method="moment")
    >>> round(model.mean(), 6), round(model.var(), 6)
    (15.0, 4.0)
    """

    def __init__(
        self,
        parameter: Operand,
        pdfs: Mapping[float, PDF],
        *,
        method: Literal["vertical", "moment"] = "vertical",
    ) -> None:
        if method not in ("vertical", "moment"):
            raise ValueError(f"The method of a Morph is 'vertical' or 'moment', not {method!r}.")
        if not isinstance(pdfs, Mapping) or len(pdfs) < 2:
            raise TypeError(f"A Morph takes a dict of two or more PDFs by value, not {pdfs!r}.")
        found = {number(k, "A key of a Morph"): f for k, f in labelled(pdfs, "a Morph").items()}
        if not all(map(math.isfinite, found)):
            raise ValueError(f"The keys of a Morph must be finite, not {list(found)}.")
        self.parameter, self.method = read_expression(parameter, "A Morph's parameter"), method
        self.pdfs = dict(sorted(found.items()))
        self.variables = shared_variables(self.pdfs, "a Morph")
        if self.parameter.varying & set(self.variables):
            raise ValueError("The parameter of a Morph cannot depend on its own variables.")
        if method == "moment":
            require_one_variable(self.parts()[0], "Moment morphing")
        yields = [pdf.yield_ for pdf in self.parts() if pdf.yield_ is not None]
        if 0 < len(yields) < len(found) or (yields and self.parameter.varying):
            raise ValueError(
                "Either all the PDFs of a Morph are extended, and its parameter holds no "
                "observable, or none is. Extend the Morph itself instead."
            )
        if yields:
            self.yield_ = add_up(w * y for w, y in zip(self.weights(), yields, strict=True))

    def parts(self) -> Sequence[PDF]:
        return list(self.pdfs.values())

    def weights(self) -> list[Expression]:
        """The weight of each PDF, in ascending order of their values."""
        at, knots = self.parameter, list(self.pdfs)
        weights = [lift(0)] * len(knots)
        for k, (left, right) in enumerate(itertools.pairwise(knots)):
            here = all_of([*[at >= left] * (k > 0), *[at < right] * (right != knots[-1])])
            weights[k] += where(here, (right - at) / (right - left), 0)
            weights[k + 1] += where(here, (at - left) / (right - left), 0)
        return weights

    @memoised
    def actual(self) -> PDF:
        weights = tuple(self.weights())
        if self.method == "moment":
            return _Moved(self.parts(), weights)
        if self.parts()[0].yield_ is not None:
            yields = [w * pdf.yield_ for w, pdf in zip(weights, self.parts(), strict=True)]
            return Mixture(self.pdfs, yields=yields)
        # The last weight too, since one minus the others is not exactly zero where it should be.
        return Mixture(self.pdfs, fractions=weights[:-1]).copy_with(coefficients=weights)

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        low, high = span(self.parameter)
        yields = [pdf.yield_ for pdf in self.parts() if pdf.yield_ is not None]
        safe = min(self.pdfs) <= low and high <= max(self.pdfs)
        safe = safe and all(span(y)[0] >= 0 for y in yields)
        return () if safe and not any(p.may_be_negative() for p in self.parts()) else (self,)

    def __repr__(self) -> str:
        text = f"Morph({describe(self.parameter)}, {self.pdfs}, method={self.method!r})"
        return text if self.parts()[0].yield_ is not None else self.with_yield(text)


class _Moved(PDF):
    """A weighted sum of PDFs, each moved to the weighted mean and standard deviation of all."""

    def __init__(self, pdfs: Sequence[PDF], weights: Sequence[Expression]) -> None:
        self.pdfs, self.weights, self.variables = tuple(pdfs), tuple(weights), pdfs[0].variables
        self.positions = tuple(map(_moments, pdfs))
        self.centre, self.spread = (
            add_up(w * m for w, m in zip(weights, column, strict=True))
            for column in zip(*self.positions, strict=True)
        )

    def parts(self) -> Sequence[PDF]:
        return self.pdfs

    def ingredients(self) -> Sequence[Expression]:
        return [*self.weights, *(e for pdf in self.pdfs for e in pdf.ingredients())]

    def requirements(self) -> tuple[Requirement, ...]:
        text = "The PDFs of a moment Morph need variances, and its own width must be positive"
        return *super().requirements(), ((self.spread > 0) & (self.spread < math.inf), text)

    def _source(self, k: int, point: Operand) -> Expression:
        """The place in PDF k that is moved to `point`."""
        mean, std = self.positions[k]
        point = lift(point)
        return point if is_infinite(point) else mean + (point - self.centre) * (std / self.spread)

    @property
    @memoised
    def shape(self) -> Expression:  # type: ignore[override]
        x = self.variables[0]
        return add_up(
            (weight * (std / self.spread))
            * substitute(total_density(normalised_pieces(pdf)), {x: self._source(k, x)})
            for k, (pdf, weight, (_, std)) in enumerate(
                zip(self.pdfs, self.weights, self.positions, strict=True)
            )
        )

    def shape_integral(self, box: Box) -> Expression:
        ends = box[self.variables[0]]
        return add_up(
            weight * total_area(normalised_pieces(pdf), *(self._source(k, end) for end in ends))
            for k, (pdf, weight) in enumerate(zip(self.pdfs, self.weights, strict=True))
        )

    def untruncated(self, *, whole_line: bool) -> list[Piece]:
        return [Piece(self.variables[0], self.shape, weight=ONE, exact=self)]


def _moments(pdf: PDF) -> tuple[Expression, Expression]:
    """The mean and the standard deviation over the range: numbers, if they cannot change."""
    x = pdf.variables[0]
    if not (pdf.parameters or pdf.conditionals):
        return lift(pdf.mean()), lift(math.sqrt(pdf.var()))
    mean = stable(integrate(x * pdf.density(), x, x.lower, x.upper))
    variance = stable(integrate((x - mean) ** 2 * pdf.density(), x, x.lower, x.upper))
    return mean, sqrt(variance)
