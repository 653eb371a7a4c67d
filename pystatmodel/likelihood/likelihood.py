"""`Likelihood`: a model and its data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..model import PDF, Observable
from ..model.histograms import is_histogram
from ..model.regions import read_region
from .barlow_beeston import with_template_factors
from .base import BaseLikelihood, read_constraints
from .binned import BinnedTerm
from .constraints import Constraint
from .rows import RowsTerm
from .unbinned import UnbinnedTerm


class Likelihood(BaseLikelihood):
    """The likelihood of `data` under `model`, extended if the model is.

    Events (a number, an array, or anything indexed by column name) give nll = ν − Σ ln(ν f), or
    −Σ ln f if the model is not extended. A histogram (UHI, or `numpy.histogram`'s pair) gives
    Poisson counts, or else multinomial ones, with the model integrated over each bin.

    `ranges` is {observable: (lo, hi)} or {observable: [(lo, hi), …]}; yields still refer to the
    full ranges. `weights` is an array or a column's name, and the errors are corrected for it.

    >>> import pystatmodel as psm
    >>> x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
    >>> fit = Likelihood(psm.Gaussian(x, mean, 1), [1.0, 2.0, 3.0, 4.0]).fit()
    >>> round(fit.values[mean], 6), round(fit.errors[mean], 6)
    (2.5, 0.5)
    """

    def __init__(
        self,
        model: PDF,
        data: Any,
        *,
        weights: Any = None,
        ranges: Any = None,
        constraints: Iterable[Constraint] = (),
    ) -> None:
        if not isinstance(model, PDF):
            raise TypeError(f"A Likelihood takes a PDF and then data, not {type(model).__name__}.")
        for variable in model.variables:
            if not isinstance(variable, Observable):
                raise TypeError(
                    f"The variable of {model!r} is the parameter '{variable.name}', as in a prior. "
                    "A model of data needs an Observable there."
                )
        region = read_region(ranges, model.observables)
        term: RowsTerm
        if not is_histogram(data):
            term = UnbinnedTerm(model, model.named(data), weights, region)
        elif weights is None:
            term = BinnedTerm(model, data, region)
        else:
            raise ValueError("A histogram carries its own weights; `weights` is for events.")
        self.terms = (*with_template_factors(term), *read_constraints(constraints))

    @property
    def model(self) -> PDF:
        return self.terms[0].model  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"Likelihood({self.model!r}; {'; '.join(self.notes())})"
