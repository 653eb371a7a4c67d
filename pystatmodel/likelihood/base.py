"""What every likelihood can do, given its terms."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import fitting
from ..fitting.objective import Array
from ..model.frozen import Parametrised, memoised
from ..model.pdf import Resolved
from ..model.variables import Parameter, Values, by_name, find, given_values, resolve
from . import choices
from .constraints import Constraint
from .objective import TermsObjective, dense
from .result import FitResult, FitWarning
from .term import Term

if TYPE_CHECKING:
    from .simultaneous import SimultaneousLikelihood


class BaseLikelihood(Parametrised):
    """A sum of independent terms. `nll` is −ln of the normalised probability of the data."""

    terms: tuple[Term, ...]

    def _validate(self) -> None:
        self.parameters  # noqa: B018, raises on a name clash

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """All parameters, fixed ones too, sorted by name."""
        every = (p for term in self.terms for p in term.parameters)
        return self.remember("parameters", lambda: by_name(every))

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(term for term in self.terms if isinstance(term, Constraint))

    @property
    def weighted(self) -> bool:
        """Whether some events carry weights, so that −2 Δ ln L does not follow χ² as it is."""
        return any(term.weighted for term in self.terms)

    @property
    def makes_data(self) -> bool:
        """Whether it can make toys and Asimov data."""
        return all(term.makes_data for term in self.terms)

    @property
    def reweights_toys(self) -> bool:
        """Whether exp(−nll) is the density from which its toys are drawn."""
        return all(t.is_toy_density for t in self.terms) and not self.objective.alternatives

    @property
    def data(self) -> Any:
        """The data that are fitted: columns by name, or (counts, edges) for a histogram."""
        return self.terms[0].data

    def __add__(self, other: BaseLikelihood | Constraint) -> SimultaneousLikelihood:
        from .simultaneous import SimultaneousLikelihood

        if isinstance(other, Constraint):
            return SimultaneousLikelihood([self], constraints=[other])
        if not isinstance(other, BaseLikelihood):
            return NotImplemented
        return SimultaneousLikelihood([*self.summands(), *other.summands()])

    def __radd__(self, other: Any) -> Any:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def summands(self) -> Sequence[BaseLikelihood]:
        """What `+` joins, so that a long sum stays flat."""
        return [self]

    def split(self, terms: Sequence[Term]) -> BaseLikelihood:
        """The same likelihood, ready to be combined with `terms`: see `Term.split`."""
        pieces = tuple(piece for term in self.terms for piece in term.split(terms))
        return self if len(pieces) == len(self.terms) else self.copy_with(terms=pieces)

    # Evaluation.

    @property
    @memoised
    def objective(self) -> fitting.Objective:
        """The function of the free parameters that the minimisers work on."""
        return self.objective_with(resolve(None, self.parameters))

    def objective_with(self, values: Resolved) -> fitting.Objective:
        """The objective, with the fixed parameters at these values."""
        kind = choices.ChoiceObjective if choices.envelopes_in(self.terms) else TermsObjective
        return kind(self.terms, self.free_parameters, values)

    def choosing(self, alternative: int) -> Self:
        """A copy whose envelopes stand for the PDFs of one of the objective's alternatives."""
        if not choices.envelopes_in(self.terms):
            return self
        choice = choices.combinations(self.terms)[alternative]
        return self.with_terms(choices.chosen_terms(self.terms, choice, keep=True))

    def index(self, parameter: Parameter | str) -> int:
        """The position of a free parameter, in `free_parameters` and in arrays."""
        found = find(parameter, self.parameters)
        if found.fixed:
            raise ValueError(f"Parameter '{found.name}' is fixed. Release it with free().")
        return self.free_parameters.index(found)

    def values_at(self, point: Array) -> dict[Parameter, float]:
        """Every parameter's value, from an array over the free ones."""
        free = dict(zip(self.free_parameters, point.tolist(), strict=True))
        return {p: free.get(p, p.value) for p in self.parameters}

    def _at(self, values: Values) -> tuple[fitting.Objective, Array]:
        given = given_values(values, self.parameters)
        point = np.array([[given.get(p, p.value) for p in self.free_parameters]])
        if any(p.fixed and value != p.value for p, value in given.items()):
            return self.objective_with(resolve(given, self.parameters)), point
        return self.objective, point

    def nll(self, values: Values = None) -> float:
        """−ln L; +inf where the model is negative or undefined."""
        objective, point = self._at(values)
        return float(objective.value(point)[0])

    def gradient(self, values: Values = None) -> Array:
        """∂nll/∂θ, over `free_parameters`; NaN where `nll` is infinite."""
        objective, point = self._at(values)
        value, gradient = objective.gradient(point)
        return np.where(value < np.inf, gradient[0], np.nan)

    def hessian(self, values: Values = None) -> Array:
        """∂²nll/∂θ∂θ, over `free_parameters`; NaN where `nll` is infinite."""
        objective, point = self._at(values)
        value, _, matrices = objective.hessian(point)
        return np.where(value < np.inf, dense(matrices[0]), np.nan)

    def fisher_information(self, values: Values = None) -> Array:
        """The expectation of `hessian`, over data drawn at `values`."""
        asimov = self.asimov(values)
        if self.objective.smoothness > fitting.Smoothness.KINKS:
            return asimov.hessian(values)
        objective, point = asimov._at(values)
        return dense(objective.information(point)[2][0])

    def diagnose(self, values: Resolved) -> str | None:
        """Why the likelihood is zero at these values, if a term can tell."""
        return next(filter(None, (term.diagnose(values) for term in self.terms)), None)

    def notes(self) -> Sequence[str]:
        """Lines about the data, printed with every fit."""
        return [note for term in self.terms for note in term.notes()]

    # Other data for the same model.

    def with_terms(self, terms: Iterable[Term]) -> Self:
        """The same likelihood with other data: a term for each of `terms`, in order."""
        copy = self.copy_with(terms=tuple(terms))
        copy.remember("parameters", lambda: self.parameters)
        return copy

    def toys(self, values: Values, count: int, rng: np.random.Generator) -> Self:
        """A batch of `count` toys as one likelihood, whose `objective` has that many datasets."""
        return self._with_data(values, lambda term, at: term.toys(at, count, rng))

    def _with_data(self, values: Values, make: Callable[[Term, Resolved], Term]) -> Self:
        """Data made at `values`, with each envelope at the PDF that best fits its data."""
        resolved = resolve(values, self.parameters)
        if not choices.envelopes_in(self.terms):
            return self.with_terms(make(term, resolved) for term in self.terms)
        objective, point = self._at(values)
        assert isinstance(objective, choices.ChoiceObjective)
        made = [
            make(t, resolved) for t in choices.chosen_terms(self.terms, objective.best(point[0]))
        ]
        return self.with_terms(choices.with_own_models(made, self.terms))

    def dataset(self, index: int) -> Self:
        """One toy of a batch."""
        return self.with_terms(term.dataset(index) for term in self.terms)

    def observing(self, other: BaseLikelihood) -> Self:
        """The same model with the datasets of a likelihood of another model for the same data.

        Auxiliary measurements that the other lacks keep their values.
        """
        own, theirs = ([t for t in one.terms if not t.is_auxiliary] for one in (self, other))
        if len(own) != len(theirs):
            raise ValueError("The two likelihoods must have the same channels, in the same order.")
        partners = dict(zip(own, theirs, strict=True))
        for key in (lambda t: t.identity, lambda t: t.measurement):
            spare = [t for t in other.terms if t.is_auxiliary and t not in partners.values()]
            for term in (t for t in self.terms if t not in partners):
                if match := next((t for t in spare if key(t) == key(term)), None):
                    partners[term] = spare.pop(spare.index(match))
        return self.with_terms(t.observing(partners[t]) if t in partners else t for t in self.terms)

    def toy(self, values: Values = None, *, rng: Any = None) -> Self:
        """The same model with random data drawn at `values`, auxiliary measurements included."""
        return self.toys(values, 1, np.random.default_rng(rng))

    def asimov(self, values: Values = None) -> Self:
        """The same model with the data that it expects at `values`, to which it fits exactly."""
        return self._with_data(values, lambda term, at: term.asimov(at))

    # Fitting.

    def fit(self, *, start: Values | Sequence[Values] = None, minos: Any = False) -> FitResult:
        """Maximise the likelihood. A failure gives `valid=False`, and a warning with the cause.

        `start` is a mapping of starting values, or a list of them, of which the best fit is kept;
        fixed parameters stay where they are. `minos=True` adds every parameter's profile interval,
        and a list of parameters adds theirs.
        """
        if isinstance(minos, Parameter | str):
            minos = [minos]
        if isinstance(minos, Iterable):
            profiled = sorted({self.index(p) for p in minos})
        else:
            profiled = list(range(len(self.free_parameters))) if minos else []
        if start is None:
            minimum = fitting.fit(self.objective, self.objective.start)
            self.remember("minimum", lambda: minimum)
        else:
            minimum = fitting.fit(self.objective, self._starts(start))
        result = FitResult.of(self, minimum, minos=profiled)
        if not result.valid:
            warnings.warn(f"The fit failed: {result.status}", FitWarning, stacklevel=2)
        return result

    def minimum(self) -> fitting.Minimum:
        """The fit from the parameters' own values, on which profiles and tests build."""
        objective = self.objective
        return self.remember(
            "minimum", lambda: fitting.fit(objective, objective.start, confirm=False)
        )

    def _starts(self, start: Any) -> Array:
        starts = start if isinstance(start, list | tuple | Iterator) else [start]
        rows = [given_values(one, self.parameters) for one in starts]
        return np.array(
            [[p.checked(row.get(p, p.value)) for p in self.free_parameters] for row in rows]
        ).reshape(len(rows), len(self.free_parameters))


def read_constraints(constraints: Any) -> list[Constraint]:
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for item in listed:
        if not isinstance(item, Constraint):
            raise TypeError(
                "Constraints are GaussianConstraint, PoissonConstraint or Constraint objects, "
                f"not {item!r}."
            )
    return list({c.identity: c for c in listed}.values())
