"""Auxiliary measurements. They are data: toys redraw them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..expression import Operand, lift
from ..model import PDF, Gaussian, Observable, Poisson
from ..model.arguments import describe
from ..model.variables import number
from .unbinned import UnbinnedTerm


class _Identity:
    """Stands for one measurement, through copies and pickles."""


class Constraint(UnbinnedTerm):
    """An auxiliary measurement: −ln pdf(observed), added to a likelihood.

    `pdf` is the distribution of the measurement, in an observable of its own. One constraint
    object counts once, however many channels name it.

    >>> import pystatmodel as psm
    >>> efficiency = psm.Parameter("efficiency", 0.9)
    >>> measured = psm.Observable("measured")
    >>> Constraint(psm.Gaussian(measured, efficiency, 0.02), 0.91).observed
    0.91
    """

    has_picture = False
    is_auxiliary = True

    def __init__(self, pdf: PDF, observed: Any) -> None:
        if not isinstance(pdf, PDF):
            raise TypeError(f"A Constraint takes a PDF and what was observed, not {pdf!r}.")
        for variable in pdf.variables:
            if not isinstance(variable, Observable):
                raise TypeError(
                    f"A constraint's PDF describes a measurement, not the parameter "
                    f"'{variable.name}' itself. Give it an Observable as its variable, or use "
                    f"GaussianConstraint({variable.name}, observed, sigma)."
                )
        is_list = isinstance(observed, Sequence) or getattr(observed, "ndim", 0) == 1
        if is_list and len(observed) == len(pdf.observables) == len(pdf.variables) > 1:
            observed = dict(zip(pdf.variables, observed, strict=True))
        super().__init__(pdf, observed, None, {})
        if self.left_out:
            raise ValueError(f"The observed value {observed!r} is outside the range of {pdf!r}.")
        self.identity = _Identity()

    @property
    def observed(self) -> Any:
        """The measured value; a dict by name if there are several."""
        found = {k: c.item() if c.size == 1 else c for k, c in self.data.items()}
        return found if len(found) > 1 else found.popitem()[1]

    @property
    def measurement(self) -> object:
        return [observable.name for observable in self.model.observables]

    def notes(self) -> Sequence[str]:
        return ()

    def __repr__(self) -> str:
        return f"Constraint({self.model!r}, {self.observed if self.datasets == 1 else '…'})"


def _measured(expression: Operand, owner: str) -> Observable:
    if np.iterable(expression):
        raise TypeError(
            f"{owner} takes one expression. For correlated ones, use "
            "Constraint(MultivariateGaussian(observables, expressions, covariance), observed)."
        )
    if lift(expression).varying:
        raise TypeError(f"{owner} takes an expression of parameters only, not {expression!r}.")
    return Observable(f"observed_{describe(lift(expression))}")


class GaussianConstraint(Constraint):
    """A measurement of `expression` with a Gaussian error.

    It adds (observed − expression)² / (2 sigma²) + ln(sigma √(2π)).

    >>> import pystatmodel as psm
    >>> GaussianConstraint(psm.Parameter("b", 50), 50, 10).observed
    50.0
    """

    def __init__(self, expression: Operand, observed: float, sigma: Operand) -> None:
        pdf = Gaussian(_measured(expression, "A GaussianConstraint"), expression, sigma)
        super().__init__(pdf, number(observed, "The observed value of a GaussianConstraint"))


class PoissonConstraint(Constraint):
    """A count whose mean is `expression`; it need not be a whole number.

    It adds expression − observed · ln(expression) + ln Γ(observed + 1).

    >>> import pystatmodel as psm
    >>> PoissonConstraint(2 * psm.Parameter("b", 50), 97).observed
    97
    """

    def __init__(self, expression: Operand, observed: float) -> None:
        if number(observed, "The observed count of a PoissonConstraint") < 0:
            raise ValueError(f"The count of a PoissonConstraint is negative: {observed}.")
        super().__init__(
            Poisson(_measured(expression, "A PoissonConstraint"), expression), observed
        )
