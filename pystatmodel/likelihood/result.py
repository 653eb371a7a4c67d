"""`FitResult`, and what is raised and warned when a fit fails."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import fitting
from ..display import Report, Result, Table, axis_label, format_measurement, plot_correlation
from ..fitting import Interval, Minimum
from ..model.variables import Observable, Parameter
from . import propagation
from .blinding import blinded
from .by_name import AllValues, ByName, Names
from .choices import Choices, combinations, envelopes_in
from .matrix import Matrix
from .weights import corrected_covariance, profile_scales

if TYPE_CHECKING:
    from iminuit import Minuit
    from matplotlib.axes import Axes

    from .base import BaseLikelihood
    from .impacts import Impacts
    from .pulls import Pulls
    from .sweights import SWeights

ONE_SIGMA = math.erf(math.sqrt(0.5))


class FitWarning(UserWarning):
    """A fit ended with `valid=False`."""


class FitError(RuntimeError):
    """A profile or a test needed a minimum that could not be found; `fit` is the failed fit."""

    def __init__(self, message: str, fit: FitResult) -> None:
        super().__init__(message)
        self.fit = fit

    def __reduce__(self) -> Any:
        return FitError, (self.args[0], self.fit)


@contextmanager
def raising_fit_error(likelihood: BaseLikelihood) -> Iterator[None]:
    """Turn the minimisers' failure into a `FitError` about this likelihood."""
    try:
        yield
    except fitting.MinimisationError as error:
        fit = FitResult(likelihood, error.minimum)
        cause = fit.status.removeprefix(error.minimum.status)
        raise FitError(f"{str(error)[0].upper()}{str(error)[1:]}{cause}", fit) from None


def _by_name(values: Mapping[Parameter, float]) -> AllValues:
    return AllValues((p.name, value) for p, value in values.items())


class _Minos(ByName[Interval]):
    def _advice(self, name: Any) -> str:
        return "Ask for it with fit(minos=True); a fixed parameter or a failed fit has none."


@dataclass(frozen=True, repr=False, eq=False)
class FitResult(Result):
    """The best values with their errors. Index its mappings and matrices by parameter or by name.

    Arrays run over `free_parameters`. A parameter that has no error has NaN, and `status` says why.
    """

    likelihood: BaseLikelihood
    minimum: Minimum
    #: Each free parameter's one-sigma profile interval, if the fit was asked for them.
    minos: ByName[Interval] = dataclasses.field(default_factory=_Minos)

    def __post_init__(self) -> None:
        object.__setattr__(self, "likelihood", self.likelihood.choosing(self.minimum.choice))

    @property
    def choices(self) -> Choices:
        """The PDF that each `Envelope` chose. In `likelihood`, each stands for that one."""
        terms = self.likelihood.terms
        return Choices(envelopes_in(terms), combinations(terms)[self.minimum.choice])

    @classmethod
    def of(cls, likelihood: BaseLikelihood, minimum: Minimum, *, minos: list[int]) -> FitResult:
        """The result, with the profile intervals of the parameters at the positions `minos`."""
        if not (minos and minimum.converged):
            return cls(likelihood, minimum)
        objective, scales = likelihood.objective, profile_scales(likelihood, minimum)
        intervals: list[Interval] = []
        with raising_fit_error(likelihood):
            for indices in [[k] for k in minos] if likelihood.weighted else [minos]:
                scale = scales[indices[0]]
                if np.isfinite(scale):
                    profile = fitting.Profile(objective, minimum, indices)
                    intervals += profile.minos(1 / scale)
                    minimum = profile.minimum
        found = ((str(i.name), dataclasses.replace(i, cl=ONE_SIGMA)) for i in intervals)
        return cls(likelihood, minimum, _Minos(found))

    @property
    def free_parameters(self) -> tuple[Parameter, ...]:
        return self.likelihood.free_parameters

    @property
    def resolved(self) -> dict[Parameter, float]:
        """`values`, with the parameters themselves as keys."""
        return self.likelihood.values_at(self.minimum.point)

    @cached_property
    def values(self) -> ByName[float]:
        """Every parameter's value, fixed ones too."""
        return _by_name(self.resolved)

    @cached_property
    def errors(self) -> ByName[float]:
        """The square roots of the covariance's diagonal."""
        errors = (
            np.sqrt(np.diag(self.covariance)) if self.likelihood.weighted else self.minimum.errors
        )
        return ByName(zip(self.minimum.names, errors.tolist(), strict=True))

    @cached_property
    def covariance(self) -> Matrix:
        """The inverse of the exact Hessian, corrected if the events are weighted."""
        if self.likelihood.weighted:
            return Matrix(corrected_covariance(self.likelihood, self.minimum), self.minimum.names)
        return Matrix(self.minimum.covariance, self.minimum.names)

    @property
    def correlation(self) -> Matrix:
        errors = np.sqrt(np.diag(self.covariance))
        with np.errstate(all="ignore"):
            return Matrix(self.covariance / np.outer(errors, errors), self.minimum.names)

    @property
    def blinded(self) -> Names:
        """The parameters whose values lack a hidden offset; see `blind`."""
        return Names(sorted(blinded(self.likelihood)))

    @property
    def nll(self) -> float:
        return self.minimum.value

    @property
    def valid(self) -> bool:
        """Whether this is a minimum with errors that can be trusted.

        One at a bound is valid, unless the parameter is blinded: the offset has moved its bound.
        """
        return self.minimum.valid and not self._blind_at_bound()

    def _blind_at_bound(self) -> list[str]:
        any_at_bound = np.count_nonzero(self.minimum.at_bound)
        return [name for name in self.blinded if name in self.at_bound] if any_at_bound else []

    @property
    def at_bound(self) -> Names:
        """The parameters that ended on one of their bounds."""
        return Names(
            n for n, at in zip(self.minimum.names, self.minimum.at_bound, strict=True) if at
        )

    @cached_property
    def status(self) -> str:
        """The verdict in plain words."""
        for name in self._blind_at_bound():
            return (
                f"the blinded '{name}' is at a bound, which applies to its shifted value: "
                "widen its bounds by several times the blinding's scale"
            )
        if self.minimum.converged:
            return self.minimum.status
        # A fit that stops against a forbidden region is just outside it, on the way down.
        point, slope = self.minimum.point, np.nan_to_num(self.minimum.gradient)
        scale = np.maximum(abs(point), 1e-3)
        step = -scale * (slope * scale) / (math.hypot(*(slope * scale)) or 1.0)
        objective = self.likelihood.objective
        for length in (0, 1e-6, 1e-4, 1e-2):
            near = np.clip(point + length * np.nan_to_num(step), objective.lower, objective.upper)
            if cause := self.likelihood.diagnose(self.likelihood.values_at(near)):
                return f"{self.minimum.status}. {cause}"
        return self.minimum.status

    @property
    def minuit(self) -> Minuit:
        """The `iminuit.Minuit` of this fit. Its errors are not corrected for weights."""
        if self.minimum.objective is None:  # after pickling
            return dataclasses.replace(self.minimum, objective=self.likelihood.objective).minuit
        return self.minimum.minuit

    def propagate(self, expression: Any) -> tuple[Any, Any]:
        """The value of an expression of the parameters, and its error √(gᵀ C g).

        A list of expressions, or arithmetic on an array, gives two arrays. A function of the
        values, such as `lambda v: v[n] * pdf.integral(window, v)`, is differentiated numerically.

        >>> import pystatmodel as psm
        >>> n, rate = psm.Observable("n"), psm.Parameter("rate", 50, bounds=(0, None))
        >>> fit = psm.Likelihood(psm.Poisson(n, rate), 100).fit()
        >>> [round(v, 6) for v in fit.propagate(rate**0.5)]
        [10.0, 0.5]
        """
        if callable(expression):
            value, error = propagation.of_function(
                self, lambda at: expression(_by_name(at)), self.free_parameters
            )
        else:
            value, error = propagation.of_expression(self, expression)
        error = np.where(np.isnan(value), np.nan, error)
        return (value, error) if value.ndim else (float(value), float(error))

    def sweights(self, channel: Any = None) -> SWeights:
        """Weights that unfold each component of a mixture, by its label or position.

        w_j(x) = Σ_k V_jk f_k(x) / Σ_k N_k f_k(x), where V⁻¹_jk = Σ_events f_j f_k / (Σ N f)² and
        the shapes keep their fitted values. They sum to the component's yield in the fitted range.
        There is one for each row of the input: zero if the row was left out, and including the
        row's own weight if it has one.

        >>> import pystatmodel as psm
        >>> x, s, b = psm.Observable("x", -5, 5), psm.Parameter("s", 50), psm.Parameter("b", 50)
        >>> parts = {"peak": psm.Gaussian(x, 0, 1), "flat": psm.Uniform(x)}
        >>> model = psm.Mixture(parts, yields=[s, b])
        >>> fit = psm.Likelihood(model, model.sample(rng=1)).fit()
        >>> math.isclose(fit.sweights()["peak"].sum(), fit.values[s])
        True
        """
        from .sweights import sweights

        return sweights(self, channel)

    def impacts(self, poi: Parameter | str, nuisances: Iterable[Any] | None = None) -> Impacts:
        """How far `poi` moves in refits with each other parameter held at its value ± its error.

        A shift stops at the parameter's bound, and the result says so.

        >>> import pystatmodel as psm
        >>> s, b = psm.Parameter("s", 10), psm.Parameter("b", 5)
        >>> count = psm.Likelihood(psm.Poisson(psm.Observable("n"), s + b), 20)
        >>> round((count + psm.GaussianConstraint(b, 5, 2)).fit().impacts(s).up[b], 3)
        -2.0
        """
        from .impacts import impacts

        return impacts(self, poi, nuisances)

    def pulls(self) -> Pulls:
        """(fitted − measured) / σ for each parameter with an auxiliary measurement of error σ.

        >>> import pystatmodel as psm
        >>> x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
        >>> known = psm.GaussianConstraint(mean, 0, 1)
        >>> fit = psm.Likelihood(psm.Gaussian(x, mean, 1), 3.0, constraints=[known]).fit()
        >>> round(fit.pulls()[mean], 6)
        1.5
        """
        from .pulls import Pulls

        return Pulls.of(self)

    def plot(self, ax: Any = None, *, channel: Any = None, **options: Any) -> Axes:
        """Draw the data, the model with its components, and the pulls; return the main axes.

        - `channel`: one channel of a simultaneous fit. By default all are drawn, in a grid or on
          the list of axes `ax`.
        - `observable`: the horizontal axis. Other variables are integrated out; against a
          conditional observable, the events are drawn as a regression.
        - `ranges`: a slice, such as {y: (0, 1)} or {tag: "B0"}, or a zoom.
        - `bins`: a count or edges, for events.
        - `components`: false, or the labels of those to draw.
        - `band`: true for the one-sigma error band of the total, or a number of sigmas.
        - `log`, `pulls`, `stacked`, `label`, `color`, `xlabel`, `ylabel`: see `display.plot_fit`.
        """
        from .plotting import plot_likelihood

        if isinstance(ax, Observable | str):
            raise TypeError("plot takes Matplotlib axes first. Write observable=… or channel=….")
        if isinstance(options.get("observable"), list | tuple):
            raise TypeError(
                "A fit is drawn against one observable; `ranges` slices the others. For a map of "
                "two, use model.plot(values=fit.values, observable=(x, y))."
            )
        return plot_likelihood(self, ax, channel, options)

    def plot_correlation(self, ax: Axes | None = None) -> Axes:
        """Draw the correlation matrix."""
        names = [axis_label(p.name, p.label) for p in self.free_parameters]
        return plot_correlation(self.correlation, names, ax=ax)

    def _report(self) -> Report:
        rows, hidden, at_bound = [], self.blinded, self.at_bound
        for p in self.likelihood.parameters:
            value, error = format_measurement(self.values[p], self.errors.get(p, math.nan))
            row = [p.name, value, "" if p.fixed else f"± {error}"]
            if self.minos:
                ends = [end - self.values[p] for end in self.minos.get(p, ())]
                shown = [format_measurement(abs(end), self.errors[p])[0] for end in ends]
                row.append("−{} +{}".format(*shown) if shown else "")
            remarks = {"blinded": p in hidden, "fixed": p.fixed, "at bound": p in at_bound}
            if p in self.minos and p not in at_bound:
                found = self.minos[p]
                remarks["MINOS ends at a bound"] = found.lower_at_bound or found.upper_at_bound
            rows.append([*row, ", ".join(text for text, applies in remarks.items() if applies)])
        header = ["parameter", "value", "error", *["MINOS"] * bool(self.minos), ""]
        lines = [*self.likelihood.notes(), f"nll = {self.nll:.10g}"]
        lines += [f"Envelope {key!r} chose {label!r}" for key, label in self.choices.items()]
        title = "fit, BLINDED" if hidden else "fit"
        if self.valid:
            return Report(f"Valid {title}", [self.status, *lines], [Table(header, rows)])
        return Report(f"INVALID {title}", lines, [Table(header, rows)], warning=self.status)
