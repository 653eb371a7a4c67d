"""How far a fit moves its nuisance parameters from their auxiliary measurements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import fitting
from ..display import Report, Result, Table, axis_label, plot_pulls
from ..model.variables import Parameter
from .blinding import blinded
from .by_name import ByName
from .constraints import Constraint
from .objective import TermsObjective
from .result import FitError, FitResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Pulls(Result, Mapping[Any, float]):
    """(fitted − measured) / σ by parameter, where σ is the error of its auxiliary measurement."""

    fit: FitResult
    pulls: ByName[float]
    #: The fitted error over σ; below 1 where the data constrain the parameter too.
    errors: ByName[float]

    @classmethod
    def of(cls, fit: FitResult) -> Pulls:
        if not fit.valid:
            raise FitError(f"Pulls need a valid fit: {fit.status}", fit)
        pulls, errors = pulls_of(fit, fit.minimum.names)
        if not pulls:
            raise ValueError("No free parameter has a constraint of its own, so there is no pull.")
        return cls(fit, pulls, errors)

    def __getitem__(self, key: Any) -> float:
        return self.pulls[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.pulls)

    def __len__(self) -> int:
        return len(self.pulls)

    def plot(self, ax: Axes | None = None, *, top: int = 40) -> Axes:
        """Draw the pulls in order of name; of more than `top`, the most pulled or constrained."""
        labels = [axis_label(p.name, p.label) for p in self.fit.free_parameters if p in self.pulls]
        return plot_pulls(labels, list(self.values()), list(self.errors.values()), top=top, ax=ax)

    def _report(self) -> Report:
        rows = [
            [name, f"{pull:+z.2f}", f"± {self.errors[name]:.2f}"] for name, pull in self.items()
        ]
        lines = ["In units of the auxiliary measurements' errors"]
        return Report("Pulls", lines, [Table(["nuisance", "pull", "error"], rows)])


def pulls_of(fit: FitResult, names: Iterable[str]) -> tuple[ByName[float], ByName[float]]:
    """The pulls, and the errors over σ, of those of these parameters that have a measurement."""
    measured = _measurements(fit)
    known = [(name, *measured[name]) for name in names if name in measured]
    pulls = ByName((name, (fit.values[name] - centre) / width) for name, centre, width in known)
    return pulls, ByName((name, fit.errors[name] / width) for name, _, width in known)


def _measurements(fit: FitResult) -> dict[str, tuple[float, float]]:
    """The value and error of each parameter that has an auxiliary measurement of its own."""
    values = fit.resolved
    found = {
        p.name: pair for term in fit.likelihood.terms for p, pair in term.auxiliary(values).items()
    }
    alone: dict[Parameter, list[Constraint]] = {}
    for constraint in fit.likelihood.constraints:
        # A pull would give away the true value of a blinded parameter.
        if len(constraint.free_parameters) == 1 and not blinded(constraint):
            alone.setdefault(constraint.free_parameters[0], []).append(constraint)
    for p, constraints in alone.items():
        own = {q: values[q] for c in constraints for q in c.parameters}
        objective = TermsObjective(constraints, [p], own)
        best = fitting.minimise(
            objective, objective.start[None], lower=np.array([-np.inf]), upper=np.array([np.inf])
        )
        if best.converged[0] and best.hessian[0, 0, 0] > 0:
            found[p.name] = float(best.points[0, 0]), float(best.hessian[0, 0, 0] ** -0.5)
    return found
