"""`Formula`: a PDF from one expression."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..expression import Operand
from .arguments import describe, read_expression, variables_of
from .pdf import PDF
from .variables import Variable


class Formula(PDF):
    """The density proportional to `expression`, normalised numerically over `observables`.

    The quadrature adapts at every evaluation, starting from the points where the expression's own
    structure says that it may peak or break, and is good to 1e-8. Any other observable in the
    expression is conditional.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", 0, 1)
    >>> round(psm.Formula(x, x**2).pdf(0.5), 10)
    0.75
    """

    def __init__(self, observables: Variable | Sequence[Variable], expression: Operand) -> None:
        self.variables = variables_of(observables, "Formula")
        if isinstance(expression, str) or callable(expression):
            raise TypeError(
                "A Formula takes an expression of observables and parameters, such as "
                f"numpy.exp(-x / tau), not {expression!r}."
            )
        self.shape = read_expression(expression, "The expression of a Formula")
        for v in self.variables:
            if v.varying - self.shape.varying and math.isinf(v.upper - v.lower):
                raise ValueError(
                    f"This Formula is flat in '{v.name}', so give that a finite range."
                )

    def __repr__(self) -> str:
        return self.with_yield(f"Formula({describe(self.variables)}, {describe(self.shape)})")


class DiscreteFormula(Formula):
    """A `Formula` on the whole numbers in its range."""

    discrete = True
