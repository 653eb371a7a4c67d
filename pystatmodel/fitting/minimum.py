"""The outcome of one fit."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .covariance import Spread
from .matrices import Mask
from .migrad import MOST_PARAMETERS, migrad
from .minimise import pose
from .objective import Array, Objective
from .problem import Minima

if TYPE_CHECKING:
    from iminuit import Minuit


@dataclass(frozen=True, eq=False)
class Minimum:
    """The best point of one objective, with its errors and a verdict.

    A parameter that has no error has NaN in `errors` and on the diagonal of `covariance`. If the
    fit is valid, the rest of its row and column are zero.
    """

    names: tuple[str, ...]
    point: Array
    value: float
    errors: Array
    #: This is a minimum, and every parameter has an error or a good reason to have none.
    valid: bool
    #: This is a minimum, whether or not it has a covariance.
    converged: bool
    #: The verdict in plain words, naming the parameters at fault.
    status: str
    at_bound: Mask
    #: Parameters that the function does not fix at this point; their values mean nothing.
    undetermined: Mask
    #: Parameters that the winning alternative does not use.
    unused: Mask
    choice: int
    #: The number of points at which the function, or its subsample, was evaluated.
    calls: int
    #: The same point as a batch of one.
    minima: Minima = field(repr=False)
    spread: Spread = field(repr=False)
    #: Not pickled: restore it with `dataclasses.replace` to get `minuit` back.
    objective: Objective | None = field(repr=False)
    migrad: Minuit | None = field(default=None, repr=False)

    @property
    def gradient(self) -> Array:
        return self.minima.gradient[0]

    @property
    def hessian(self) -> Any:
        """An (n, n) array, or a sparse matrix if the objective is sparse and large."""
        return self.minima.hessian[0]

    @cached_property
    def covariance(self) -> Array:
        return self.spread.covariance()

    @cached_property
    def minuit(self) -> Minuit:
        """The `iminuit.Minuit` at this point, after MIGRAD and, up to 100 parameters, HESSE."""
        if self.objective is None:
            raise RuntimeError("a Minuit is not pickled with its fit; fit again to get one")
        if not self.minima.free.any():
            raise RuntimeError("this fit has no free parameter, so it has no Minuit")
        with np.errstate(all="ignore"):
            minuit = self.migrad
            if minuit is None:
                minuit = migrad(pose(self.objective, self.point[None])[0], self.minima)
            # MIGRAD had too short a way to go to learn the correlations.
            return minuit.hesse() if minuit.npar <= MOST_PARAMETERS else minuit

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "objective": None, "migrad": None}
        state.pop("minuit", None)
        return state


class MinimisationError(RuntimeError):
    """A minimum was needed and could not be found; `minimum` holds the failed fit."""

    def __init__(self, message: str, minimum: Minimum) -> None:
        super().__init__(message)
        self.minimum = minimum

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.minimum)
