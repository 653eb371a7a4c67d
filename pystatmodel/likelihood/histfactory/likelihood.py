"""`HistFactory`: the likelihood of binned channels with systematic uncertainties."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...model.variables import Parameter, Values, find, resolve
from ..base import BaseLikelihood, read_constraints
from ..constraints import Constraint
from ..result import FitResult
from .defaults import complete
from .description import Channel, Description
from .prediction import Prediction
from .term import HistFactoryTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HistFactory(BaseLikelihood):
    """Π Poisson(observed | Σ samples × modifiers) over all bins, times auxiliary measurements.

    Each parameter in a `NormSys` or `HistoSys` is measured as 0 ~ Gaussian(α, 1), unless it is the
    `poi`, is listed in `unconstrained`, or appears in one of `constraints`. `StatError` and
    `ShapeSys` bring their own parameters and measurements.

    >>> import pystatmodel as psm
    >>> mu, theory = psm.Parameter("mu", 1.0, bounds=(0, 10)), psm.Parameter("theory", 0.0)
    >>> signal = psm.Sample("signal", [5.0, 10.0], [psm.NormFactor(mu)])
    >>> top = psm.Sample("top", [50.0, 20.0], [psm.NormSys(theory, down=0.9, up=1.1)])
    >>> likelihood = HistFactory([psm.Channel("search", [60, 40], [signal, top])], poi=mu)
    >>> round(likelihood.fit().values[mu], 6)
    2.0
    """

    def __init__(
        self,
        channels: Iterable[Channel] | Channel,
        *,
        poi: Parameter | str | None = None,
        constraints: Iterable[Constraint] = (),
        unconstrained: Iterable[Parameter] = (),
    ) -> None:
        extra = read_constraints(constraints)
        single = isinstance(unconstrained, Parameter | str)
        unconstrained = [unconstrained] if single else list(unconstrained)  # type: ignore[list-item]
        description: Any = channels
        if not isinstance(description, Description):
            listed = Description(description).channels
            exempt = [poi, *unconstrained, *(p for c in extra for p in c.parameters)]
            description = complete(listed, [getattr(p, "name", p) for p in exempt])
        if not description.channels:
            raise ValueError("A HistFactory model needs at least one channel.")
        term = _with_missing_data(HistFactoryTerm(description))
        self.terms = (term, *extra)
        known = [p for t in self.terms for p in t.parameters]
        for parameter in unconstrained:
            find(parameter, known)
        self._poi = None if poi is None else find(poi, known).name

    @classmethod
    def from_description(
        cls,
        description: Description,
        *,
        poi: Parameter | str | None = None,
        constraints: Iterable[Constraint] = (),
    ) -> Self:
        """The likelihood of a whole model: no parameter or measurement is added to it."""
        return cls(description, poi=poi, constraints=constraints)  # type: ignore[arg-type]

    @property
    def _main(self) -> HistFactoryTerm:
        return self.terms[0]  # type: ignore[return-value]

    @property
    def description(self) -> Description:
        """The model with its present parameters and data; `constraints` are not in it."""
        own = (term for term in self.terms if isinstance(term, HistFactoryTerm))
        auxiliaries = tuple(a for term in own for a in term.auxiliaries)
        return self._main.description.changed(auxiliaries=auxiliaries)

    @property
    def poi(self) -> Parameter | None:
        """The parameter of interest; None if there is none, or a formula has replaced it."""
        return next((p for p in self.parameters if p.name == self._poi), None)

    def substituted(self, changes: Mapping[Any, Any]) -> Self:
        copy = super().substituted(changes)
        new = changes.get(self.poi) if self.terms else None
        if isinstance(new, Parameter) and new.name != self._poi:
            return copy.copy_with(_poi=new.name)
        return copy

    def expected(self, values: Values | FitResult = None) -> Prediction:
        """What each sample expects in each bin, with errors: a yield table, with a `plot`.

        After a fit, pass it: its covariance gives the errors. At `values` they are those of the
        auxiliary measurements alone, as before a fit.
        """
        return Prediction.of(self._main, self, values)

    def plot(
        self, values: Values | FitResult = None, *, ax: Axes | None = None, **options: Any
    ) -> Axes:
        """Draw the data over the stacked samples: short for `expected(values).plot(…)`."""
        return self.expected(values).plot(ax, **options)

    def __repr__(self) -> str:
        poi = f", of interest {self.poi.name}" if self.poi is not None else ""
        return f"HistFactory({'; '.join(self.notes())}; {len(self.parameters)} parameters{poi})"


def _with_missing_data(term: HistFactoryTerm) -> HistFactoryTerm:
    """Channels without observed counts get the expected ones."""
    channels = term.layout.channels
    missing = np.concatenate([[c.observed is None] * (len(c.edges) - 1) for c in channels])
    if not missing.any():
        return term
    expected = term.asimov(resolve(None, term.parameters)).counts
    return term.copy_with(counts=np.where(missing, expected, term.counts))
