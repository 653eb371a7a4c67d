"""`Convolution`: a density smeared by a resolution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..expression import (
    Expression,
    Symbol,
    derivative,
    grid_sum,
    integrate,
    is_infinite,
    lift,
    ordered,
    stable,
    substitute,
    tabulate,
)
from ..expression.features import MAX_LANDMARKS, landmarks
from ..expression.loops import DEEP
from ..expression.operations import (
    add_up,
    arcsinh,
    cosh,
    detach,
    exp,
    join,
    landmark,
    log,
    sinh,
    take,
)
from ..expression.scaling import split_exponential
from .frozen import memoised
from .mixture import labelled, shared_variables
from .pdf import PDF
from .pieces import Piece, larger, normalised_pieces, pieces, require_one_variable, smaller
from .regions import Box, integrate_box
from .template import Template

#: The integral runs over centre + width · sinh(v), for v up to this: 10¹⁰ widths.
_REACH = 24.0
#: An integrand that is this large at its ends, relative to the integral, diverges.
_DIVERGENT = 1e-6
#: Where the density underflows, its table holds this, so that it has a logarithm.
_TINY = 1e-140
#: A table holds arcsinh(ln f / this), which is linear where it matters and mild in far tails.
_LINEAR = 1000.0
#: Expressions larger than this are not searched for their peak.
_SIMPLE = 150


class Convolution(PDF):
    """f(x) ∝ ∫ pdf(t) · resolution(x − t) dt over the whole line, normalised over the range of x.

    Both are PDFs of the same observable, and their formulas are continued beyond its range. The
    fractions of a `Mixture` refer to the range in `pdf`, and to the whole line in `resolution`,
    which is centred near zero wherever the range lies. The result keeps the yield of `pdf`.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", -1, 4)
    >>> round(Convolution(psm.Gaussian(x, 0, 0.6), psm.Gaussian(x, 0.5, 0.8)).pdf(0.5), 6)
    0.427609
    """

    def __init__(self, pdf: PDF, resolution: PDF) -> None:
        parts = labelled({"pdf": pdf, "resolution": resolution}, "a Convolution")
        self.variables = shared_variables(parts, "a Convolution")
        require_one_variable(pdf, "A Convolution")
        #: `pdf` is the name of a method.
        self.source, self.resolution, self.yield_ = pdf, resolution, pdf.yield_

    def parts(self) -> Sequence[PDF]:
        return self.source, self.resolution

    def ingredients(self) -> Sequence[Expression]:
        return [e for part in self.parts() for e in part.ingredients()]

    @memoised
    def _pairs(self, whole_line: bool = False) -> list[tuple[Piece, Piece]]:
        """Each piece of the one with each of the other; a histogram's comes first."""
        kernels = normalised_pieces(self.resolution, whole_line=True)
        pairs = itertools.product(pieces(self.source, whole_line=whole_line), kernels)
        return [(b, a) if _is_histogram(b) else (a, b) for a, b in pairs]

    def _direct(self, whole_line: bool = False) -> Expression:
        return add_up(a.weight * b.weight * _smear(a, b) for a, b in self._pairs(whole_line))

    @memoised
    def _landmarks(self) -> list[Expression]:
        sums = (p + q for a, b in self._pairs() for p in a.landmarks() for q in b.landmarks())
        return list(dict.fromkeys(sums))[:MAX_LANDMARKS]

    @memoised
    def is_tabulated(self) -> bool:
        """Whether one table serves all events. A histogram's may have too many steps for one."""
        x, steps = self.variables[0], any(_is_histogram(a) for a, _ in self._pairs())
        return math.isfinite(x.upper - x.lower) and not self.conditionals and not steps

    def _marked(self, shape: Expression) -> Expression:
        return shape * (1 + add_up(landmark(self.variables[0] - p) for p in self._landmarks()))

    @property
    @memoised
    def shape(self) -> Expression:  # type: ignore[override]
        x = self.variables[0]
        if not self.is_tabulated():
            return self._marked(self._direct())
        return self._marked(_tabulated(self._direct(), x, x.lower, x.upper, self._landmarks()))

    def shape_integral(self, box: Box) -> Expression:
        if self.is_tabulated():
            return integrate_box(self.shape, box, frozenset())
        lower, upper = map(lift, box[self.variables[0]])
        return add_up(a.weight * b.weight * _area(a, b, lower, upper) for a, b in self._pairs())

    def untruncated(self, *, whole_line: bool) -> list[Piece]:
        """Its density beyond the range, from a table of its own if it can have one."""
        x, direct = self.variables[0], self._direct(whole_line)
        if not self.is_tabulated():
            return [Piece(x, self._marked(direct))]
        unit, v, reach = max(abs(x.lower), abs(x.upper)) / 10, Symbol("v", column=True), 10.0
        breaks = [arcsinh(p / unit) for p in self._landmarks()]
        table = _tabulated(substitute(direct, {x: unit * sinh(v)}), v, -reach, reach, breaks)
        shape = self._marked(substitute(table, {v: arcsinh(x / unit)}))
        return [Piece(x, shape, lift(-unit * math.sinh(reach)), lift(unit * math.sinh(reach)))]

    def may_be_negative(self) -> Sequence[PDF]:
        # A table of the logarithm is undefined by itself where the density is negative.
        suspect = not self.is_tabulated() and any(p.may_be_negative() for p in self.parts())
        return (self,) if suspect else ()

    def __repr__(self) -> str:
        text = f"Convolution({self.source!r}, {self.resolution!r})"
        return text if self.yield_ is self.source.yield_ else self.with_yield(text)


def _is_histogram(piece: Piece) -> bool:
    return isinstance(piece.exact, Template)


def _tabulated(
    density: Expression, x: Expression, low: float, high: float, breaks: Sequence[Expression]
) -> Expression:
    exponent, factor = split_exponential(density)
    body = _LINEAR * arcsinh((exponent + log(factor + _TINY)) / _LINEAR)
    growth = exp(tabulate(body, x, low, high, breaks) * (1 / _LINEAR))
    return exp(0.5 * _LINEAR * (growth - 1 / growth))


def _smear(a: Piece, b: Piece) -> Expression:
    """∫ a(t) b(x − t) dt."""
    x = a.x
    if isinstance(a.exact, Template):
        edges, k = a.exact.histogram.edges(0), Symbol("k", column=True)
        heights = a.exact.histogram.counts / np.diff(edges)
        area = stable(b.area(x - take(edges, k + 1), x - take(edges, k)))
        return grid_sum(area, k, np.flatnonzero(heights), heights[heights != 0])
    t, (centre, width) = Symbol("t", column=True), _core(b)
    low = a.low if is_infinite(b.high) else larger(a.low, x - b.high)
    high = a.high if is_infinite(b.low) else smaller(a.high, x - b.low)
    return _integral(a.at(t) * b.at(x - t), t, low, high, x - centre, width)


def _area(a: Piece, b: Piece, lower: Expression, upper: Expression) -> Expression:
    """`_smear`, integrated over x: a single integral if either has a closed form."""
    if is_infinite(lower) and is_infinite(upper):
        return a.area(lower, upper) * b.area(lower, upper)
    if b.exact is None and a.exact is not None:
        a, b = b, a
    t = Symbol("t", column=True)
    inside = b.area(*(end if is_infinite(end) else end - t for end in (lower, upper)))
    breaks = [end - p for end in (lower, upper) if not is_infinite(end) for p in b.landmarks()]
    if _is_histogram(a):
        return integrate(a.at(t) * inside, t, a.low, a.high, breaks)
    (offset, width), (centre, _) = _core(b), _core(a)
    centre = centre if is_infinite(lower) else larger(centre, lower - offset)
    centre = centre if is_infinite(upper) else smaller(centre, upper - offset)
    return _integral(a.at(t) * inside, t, a.low, a.high, centre, width, breaks)


def _core(piece: Piece) -> tuple[Expression, Expression]:
    """Where it is highest among its landmarks, and its area over that height."""
    centre, height = lift(0), lift(0)
    total = piece.area(-math.inf, math.inf)
    for point in piece.landmarks():
        here = stable(piece.at(point) / total)
        is_higher = (here > height) & (here < math.inf)
        centre, height = join(is_higher, point, centre), join(is_higher, here, height)
    return detach(centre), detach(join(height > 0, 0.5 / height, 1))


def _integral(
    body: Expression,
    t: Symbol,
    low: Expression,
    high: Expression,
    centre: Expression,
    width: Expression,
    breaks: Sequence[Expression] = (),
) -> Expression:
    """∫ body dt, in a coordinate that is fine within `width` of `centre`. NaN if it diverges."""
    centre, v = detach(centre), Symbol("v", column=True)

    def mapped(point: Expression) -> Expression:
        return arcsinh((point - centre) / width)

    exponent, factor = split_exponential(body)
    points = [*landmarks(body, t), *breaks]
    if t in exponent.varying and len(ordered([exponent])) < _SIMPLE:
        # Far from both peaks, the integrand is highest between them.
        slope = derivative(exponent, t)
        points.append(detach(substitute(t - slope / derivative(slope, t), {t: centre})))
    if t in factor.varying:  # overflow, far out, is not part of the integral
        factor = join((abs(factor) < math.inf) | (abs(t - centre) < 100 * width), factor, 0)
    body = substitute(exp(exponent) * factor, {t: centre + width * sinh(v)}) * cosh(v)
    first = lift(-_REACH) if is_infinite(low) else mapped(low)
    last = lift(_REACH) if is_infinite(high) else mapped(high)
    total = integrate(body, v, first, last, [*map(mapped, points), -3, 3], tamed=True)
    open_ends = [place for end, place in ((low, first), (high, last)) if is_infinite(end)]
    remainder = add_up(abs(stable(substitute(body, {v: end}) / total)) for end in open_ends)
    diverges = (remainder > _DIVERGENT) & (split_exponential(total)[0] > -DEEP)
    return total * width * detach(join(diverges, math.nan, 1))
