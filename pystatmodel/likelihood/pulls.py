"""How far a fit moves its nuisance parameters from their auxiliary measurements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..display import Report, Result, Table, axis_label
from ..display.pulls import plot_pulls
from .by_name import ByName
from .impacts import measurements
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
        measured = measurements(fit)
        known = [(p.name, *measured[p.name]) for p in fit.free_parameters if p.name in measured]
        if not known:
            raise ValueError("No free parameter has a constraint of its own, so there is no pull.")
        pulls = ByName((name, (fit.values[name] - centre) / width) for name, centre, width in known)
        return cls(fit, pulls, ByName((name, fit.errors[name] / width) for name, _, width in known))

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
