"""`Marginal`: a PDF with some variables integrated out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..expression import Expression
from .columns import Columns
from .frozen import memoised
from .pdf import PDF, Resolved
from .regions import Box
from .variables import Variable


class Marginal(PDF):
    """f(kept) = ∫ f(kept, others) d others. It keeps the yield and the parameters of `pdf`."""

    def __init__(self, pdf: PDF, kept: tuple[Variable, ...]) -> None:
        self.joint, self.variables, self.yield_ = pdf, kept, pdf.yield_

    def parts(self) -> Sequence[PDF]:
        return (self.joint,)

    def ingredients(self) -> Sequence[Expression]:
        return [self.density(), *self.joint.parameters]

    @memoised
    def density(self) -> Expression:
        return self.partial_probability({})

    def partial_probability(self, box: Box) -> Expression:
        others = {v: (v.lower, v.upper) for v in self.joint.variables if v not in self.variables}
        return self.joint.probability({**others, **box})

    def may_be_negative(self) -> Sequence[PDF]:
        return self.joint.may_be_negative()

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        if any(o not in given for o in self.joint.conditionals):
            return super().generate(size, values, given, rng)
        drawn = self.joint.generate(size, values, given, rng)
        return {v: drawn[v] for v in self.variables}
