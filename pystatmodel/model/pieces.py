"""A density of one variable continued beyond its range, as a sum of weighted pieces."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..expression import ONE, Expression, Operand, integrate, is_infinite, lift, substitute
from ..expression.features import landmarks
from ..expression.operations import add_up, all_of, equal, join
from .mixture import Mixture
from .pdf import PDF
from .product import Product
from .stand_in import StandIn
from .template import Template
from .variables import Variable

FAR_LEFT, FAR_RIGHT = lift(-math.inf), lift(math.inf)


class Piece(NamedTuple):
    """weight · shape(x) between `low` and `high`, and zero elsewhere."""

    x: Variable
    shape: Expression
    low: Expression = FAR_LEFT
    high: Expression = FAR_RIGHT
    weight: Expression = ONE
    #: A PDF whose `shape_integral` is this shape's in closed form, beyond the range too.
    exact: PDF | None = None

    def confined(self) -> Expression:
        """The shape, on the whole line."""
        sides = ((self.low, self.x >= self.low), (self.high, self.x <= self.high))
        return join(all_of(inside for end, inside in sides if not is_infinite(end)), self.shape, 0)

    def at(self, point: Operand) -> Expression:
        return substitute(self.confined(), {self.x: point})

    def area(self, lower: Operand, upper: Operand) -> Expression:
        """∫ shape, without the weight."""
        if self.exact is not None:
            return self.exact.shape_integral({self.x: (lower, upper)})
        ends = larger(lift(lower), self.low), smaller(lift(upper), self.high)
        return integrate(self.shape, self.x, *ends)

    def landmarks(self) -> list[Expression]:
        return landmarks(self.confined(), self.x)


def larger(a: Expression, b: Expression) -> Expression:
    """The larger of two lower ends; it is a constant if it is infinite."""
    return b if a is FAR_LEFT else a if b is FAR_LEFT else join(a < b, b, a)


def smaller(a: Expression, b: Expression) -> Expression:
    """The smaller of two upper ends."""
    return b if a is FAR_RIGHT else a if b is FAR_RIGHT else join(a < b, a, b)


def require_one_variable(pdf: PDF, owner: str) -> Variable:
    x = pdf.only_variable(owner)
    if pdf.is_discrete(x):
        raise ValueError(f"{owner} needs a continuous variable, but {pdf!r} is discrete.")
    return x


def pieces(pdf: PDF, *, whole_line: bool = False) -> list[Piece]:
    """Pieces that add up to the density, up to a factor.

    The fractions of a mixture refer to the range, or else to the whole line.
    """
    x = pdf.variables[0]
    if isinstance(pdf, StandIn):
        return pieces(pdf.actual(), whole_line=whole_line)
    if isinstance(pdf, Mixture):
        return [
            piece._replace(weight=piece.weight * coefficient / pdf.total)
            for coefficient, part in zip(pdf.coefficients, pdf.parts(), strict=True)
            for piece in normalised_pieces(part, whole_line=whole_line)
        ]
    if isinstance(pdf, Product):
        factors = [pieces(factor, whole_line=whole_line) for factor in pdf.factors]
        return [Piece(x, math.prod(map(total_density, factors), start=ONE))]
    if isinstance(pdf, Template):
        whole, edges = pdf.untruncated(), pdf.histogram.edges(0)
        if not pdf.is_plain:
            return [Piece(x, whole.shape)]
        return [Piece(x, whole.shape, lift(edges[0]), lift(edges[-1]), exact=whole)]
    if hasattr(pdf, "untruncated"):
        return pdf.untruncated(whole_line=whole_line)
    shape = pdf.shape if hasattr(pdf, "shape") else pdf.density()
    if pdf.support and pdf.has_shortcuts():
        low, high = map(lift, pdf.support(**pdf.arguments))
        return [Piece(x, shape, low, high, exact=pdf if pdf.area else None)]
    if pdf.area and pdf.has_shortcuts():
        return [Piece(x, shape, exact=pdf)]
    if pdf.support:  # its own shape leaves out a limit that the range implies
        low, high = pdf.support(**pdf.arguments)
        shape = join((pdf._first >= low) & (pdf._first <= high), shape, 0)
    if not pdf.never_negative:  # beyond the range, a formula ends where it has no value
        shape = join(equal(shape, shape) | ((x >= x.lower) & (x <= x.upper)), shape, 0)
    return [Piece(x, shape)]


def normalised_pieces(pdf: PDF, *, whole_line: bool = False) -> list[Piece]:
    """Pieces whose integral over the range is one; or that over the whole line, if it has one."""
    x, found = pdf.variables[0], pieces(pdf, whole_line=whole_line)
    if isinstance(pdf, Mixture):
        return found
    norm = total_area(found, x.lower, x.upper)
    if whole_line:
        whole = total_area(found, -math.inf, math.inf)
        norm = whole if len(found) > 1 else join(abs(whole) < math.inf, whole, norm)
    return [piece._replace(weight=piece.weight / norm) for piece in found]


def total_density(found: Sequence[Piece]) -> Expression:
    return add_up(piece.weight * piece.confined() for piece in found)


def total_area(found: Sequence[Piece], lower: Operand, upper: Operand) -> Expression:
    return add_up(piece.weight * piece.area(lower, upper) for piece in found)
