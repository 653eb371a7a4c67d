"""`Envelope`: a discrete choice among PDFs, which the data make."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..expression import Expression, lift
from ..expression.graph import node
from ..expression.operations import add_up, define, equal, where
from .density import Requirement
from .mixture import labelled, shared_variables
from .pdf import PDF
from .stand_in import StandIn
from .template import Identity
from .variables import number

# A number that belongs to one Envelope, and is not folded into others.
define("choice", np.positive, expand=lambda a: a)


class Envelope(StandIn):
    """Whichever of `pdfs` fits the whole dataset best (Dauncey et al., arXiv:1408.6865).

    A likelihood's `nll` is the least, over the choices, of its usual value plus `penalty` for each
    free parameter of the chosen PDF. So every point of a profile chooses anew. Outside a
    likelihood an Envelope is its first PDF, or the one given to `choose`.

    >>> import pystatmodel as psm
    >>> x, c = psm.Observable("x", -1, 1), psm.Parameter("c", 0.0, bounds=(-1, 1))
    >>> background = Envelope({"flat": psm.Uniform(x), "sloped": psm.Chebyshev(x, [c])})
    >>> psm.Likelihood(background, [0.5] * 70 + [-0.5] * 30).fit().choices[background]
    'sloped'
    """

    def __init__(
        self,
        pdfs: Sequence[PDF] | Mapping[Any, PDF],
        penalty: float = 0.5,
        *,
        name: str | None = None,
    ) -> None:
        #: The candidates, by label or by position.
        self.pdfs = labelled(pdfs, "an Envelope")
        self.variables = shared_variables(self.pdfs, "an Envelope")
        self.penalty = number(penalty, "The penalty of an Envelope")
        if not 0 <= self.penalty < math.inf:
            raise ValueError(f"The penalty of an Envelope must not be negative, but is {penalty}.")
        if len({pdf.yield_ is None for pdf in self.parts()}) > 1:
            raise ValueError("Either all the PDFs of an Envelope are extended, or none is.")
        self.label, self.identity = name, Identity()
        self.chosen = next(iter(self.pdfs))
        yields = [pdf.yield_ for pdf in self.parts()]
        self.yield_ = yields[0]
        if any(other is not self.yield_ for other in yields):
            # Whatever holds this Envelope copies its yield, and must follow its choice.
            position = self._position(self.chosen)
            self.yield_ = add_up(where(equal(position, k), y, 0) for k, y in enumerate(yields))
        #: Whether the yield is the chosen PDF's, and not one given to `extended`.
        self.inherits_yield = True

    def parts(self) -> Sequence[PDF]:
        return list(self.pdfs.values())

    def actual(self) -> PDF:
        return self.pdfs[self.chosen]

    def alone(self) -> PDF:
        """The chosen PDF with this one's yield, and without the parameters of the others."""
        return self.actual() if self.inherits_yield else self.actual().copy_with(yield_=self.yield_)

    def _position(self, label: Any) -> Expression:
        return node("choice", (lift(list(self.pdfs).index(label)),), self.identity)

    def yield_changes(self, label: Any, keep: bool = True) -> dict[Expression, Expression]:
        """What makes copies of the yield follow a choice: for good, unless `keep`."""
        position = self._position(label)
        new = position if keep else position.args[0]
        return {self._position(other): new for other in self.pdfs}

    def ingredients(self) -> Sequence[Expression]:
        return [e for pdf in self.parts() for e in pdf.ingredients()]

    def requirements(self) -> tuple[Requirement, ...]:
        return self.actual().requirements()

    def extended(self, yield_: Any) -> Self:
        return super().extended(yield_).copy_with(inherits_yield=False)

    def choose(self, label: Any) -> Self:
        """A copy that stands for this candidate, with the parameters of all."""
        if label not in self.pdfs:
            raise ValueError(f"This Envelope has the PDFs {list(self.pdfs)}, not {label!r}.")
        return self.copy_with(chosen=label).substituted(self.yield_changes(label))

    def __repr__(self) -> str:
        text = f"Envelope({self.pdfs})"
        return text if self.inherits_yield else self.with_yield(text)
