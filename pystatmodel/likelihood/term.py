"""`Term`: one independent factor of a likelihood, with its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..compiler import Form, Level, Table, form
from ..expression import Expression
from ..fitting import Smoothness
from ..fitting.objective import Array, Indices
from ..model.frozen import Parametrised
from ..model.pdf import Resolved
from ..model.variables import Parameter
from .discrepancy import Discrepancy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .result import FitResult

Job = tuple[Form, Table]


def as_form(root: Expression) -> Form:
    """A formula, ready to be compiled with derivatives in its free parameters."""
    return form([root], lambda symbol: isinstance(symbol, Parameter) and not symbol.fixed)


class Term(Parametrised):
    """−ln of one factor, for one dataset or for a batch of toys.

    A term either gives `jobs`, formulas that are compiled and summed, or sets `compiled` to false
    and does its own array algebra in `evaluate`. `values` always holds every parameter.
    """

    compiled = True
    datasets = 1
    #: Events or counts in a dataset.
    events = 1.0
    #: For a subsample, about how far its minimum lies above that of the whole, in nll.
    coarseness = 0.0
    #: Whether its events carry weights, so that its Hessian alone does not give the errors.
    weighted = False
    #: Whether its jobs hold `bend` nodes, from which to take a matrix safer than the Hessian.
    has_information = False
    #: The same for all copies of a term that counts only once, however many channels name it.
    identity: object | None = None
    #: Whether its data are auxiliary measurements only.
    is_auxiliary = False
    #: Whether it can make toys and Asimov data.
    makes_data = True
    #: Whether exp(−term) is the density from which its toys are drawn, so that they can be
    #: reweighted to other values. It is not if the term profiles something out by itself.
    is_toy_density = True
    #: Whether it has a `plot`.
    has_picture = False

    def jobs(self) -> Sequence[Job]:
        return ()

    def guards(self) -> Sequence[Job]:
        """Formulas that are 0 where the model is allowed and +inf elsewhere."""
        return ()

    def barriers(self) -> Sequence[Job]:
        """Smooth formulas that grow without limit towards the edge of what `guards` allow."""
        return ()

    def evaluate(self, level: Level, points: Array, which: Indices | None) -> tuple[Array, ...]:
        """Value, gradient and matrix, as far as `level` asks, for (B, len(parameters)) points.

        Derivatives are in `free_parameters`. At level "outer" the matrix is the Fisher information
        or else the Hessian. A value may be NaN or +inf where the model is undefined.
        """
        raise NotImplementedError

    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        """How smooth it is, and the parameters in which it is not."""
        return Smoothness.EXACT, ()

    def split(self, terms: Sequence[Term]) -> Sequence[Term]:
        """Itself in pieces, so that what it shares with some of `terms` has its own `identity`."""
        return (self,)

    def systematics(self) -> Sequence[Parameter]:
        """Parameters of unit scale along which it may have several wells."""
        return ()

    def floors(self, points: Array, which: Indices | None) -> Array:
        """`Objective.floors` for its `systematics`, without their auxiliary measurements."""
        raise NotImplementedError

    def subsample(self) -> Self | None:
        """A cheap estimate of the term, on the same scale, if it is large."""
        return None

    def squared_weights(self) -> Self:
        """For a weighted term, one whose information is the variance of this one's gradient."""
        raise NotImplementedError

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        """The same model with `count` random datasets."""
        raise NotImplementedError

    def asimov(self, values: Resolved) -> Self:
        """The same model with data for which the term is its own expectation, up to a constant."""
        raise NotImplementedError

    def dataset(self, index: int) -> Self:
        """One dataset of a batch."""
        raise NotImplementedError

    @property
    def data(self) -> Any:
        """Its dataset, as users would give it."""
        raise NotImplementedError

    def toy_size(self, values: Resolved) -> float:
        """About how many rows (events or bins) a toy holds. It sets the size of a batch."""
        return 1.0

    @property
    def measurement(self) -> object:
        """For an auxiliary term, what it shares with those of other models for the same data."""
        return self.identity

    def observing(self, other: Self) -> Self:
        """The same model with the datasets of a term of the same kind and another model."""
        raise NotImplementedError

    def only_number(self) -> float:
        """The count or the measurement, for a term that has `outcomes` or `quantiles`."""
        raise NotImplementedError

    def outcomes(self, values: Sequence[Resolved]) -> tuple[Self, Array] | None:
        """If its data are one count: a batch of it and all counts likely at `values`, and those."""
        return None

    def quantiles(self, values: Resolved, count: int) -> tuple[Self, Array] | None:
        """If its data are one continuous number: a batch of equally likely values, and those."""
        return None

    def discrepancy(self, values: Resolved) -> Discrepancy | None:
        """The misfit of its one dataset, if that is counts or measurements, and not events."""
        return None

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array | None:
        """If its one dataset is events: their cumulative probabilities, (variables, events).

        Under the model these are independent and uniform. `rng` spreads out discrete values.
        """
        return None

    def pooled_uniforms(
        self, values: Mapping[Parameter, Array], which: Indices
    ) -> tuple[Array, Indices] | None:
        """If one call can do it: the `uniforms` of some datasets end to end, and their sizes.

        `values` holds each dataset's own number for every free parameter.
        """
        return None

    def notes(self) -> Sequence[str]:
        """Lines to print with every fit."""
        return ()

    def diagnose(self, values: Resolved) -> str | None:
        """Why the term is infinite at these values, if it can tell."""
        return None

    def plot(self, fit: FitResult, ax: Axes | None, **options: Any) -> Axes:
        """Draw its data and the fitted model, for `FitResult.plot`; set `has_picture` too.

        A term that holds several channels gets the user's `channel` among the options.
        """
        raise NotImplementedError

    def auxiliary(self, values: Resolved) -> Mapping[Parameter, tuple[float, float]]:
        """For each parameter that it constrains alone, the measured value and its error."""
        return {}
