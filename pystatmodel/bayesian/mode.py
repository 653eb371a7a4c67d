"""The posterior's highest point, with its Gaussian approximation."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from .. import fitting
from ..display import Report, Result, Table, format_measurement
from ..expression import Operand
from ..fitting.objective import Array
from ..likelihood.by_name import ByName, Names
from ..likelihood.result import FitResult, FitWarning
from ..model import PDF, Gaussian, MultivariateGaussian, Parameter
from .target import Target


@dataclass(frozen=True, repr=False, eq=False)
class Mode(Result):
    """The maximum of likelihood · prior. `covariance` is the inverse Hessian of −ln of that."""

    #: Every parameter's value, fixed ones too.
    values: ByName[float]
    errors: ByName[float]
    free_parameters: tuple[Parameter, ...]
    covariance: Array
    correlation: Array
    #: `Sampler.log_prob` at this point.
    log_prob: float
    valid: bool
    at_bound: Names
    status: str
    _fit: FitResult

    def propagate(self, expression: Operand) -> tuple[float, float]:
        """The value of an expression of the parameters, and its error √(gᵀ C g)."""
        return self._fit.propagate(expression)

    def gaussian(self) -> PDF:
        """The Gaussian approximation, as a PDF over the parameters, within their bounds."""
        if not self.valid or self.at_bound or not np.isfinite(self.covariance).all():
            raise ValueError(f"This mode has no Gaussian approximation ({self.status}). Use run().")
        parameters = self.free_parameters
        means = [self.values[p] for p in parameters]
        if len(parameters) == 1:
            return Gaussian(parameters[0], means[0], self.errors[parameters[0]])
        return MultivariateGaussian(parameters, means, (self.covariance + self.covariance.T) / 2)

    def _report(self) -> Report:
        rows = []
        for p in self.free_parameters:
            value, error = format_measurement(self.values[p], self.errors[p])
            rows.append([p.name, value, f"± {error}", "at bound" * (p in self.at_bound)])
        return Report(
            "Posterior mode",
            [f"ln(likelihood · prior) = {self.log_prob:.10g}"],
            [Table(["parameter", "value", "error", ""], rows)],
            None if self.valid else self.status,
        )


def find_mode(target: Target) -> Mode:
    """The highest of the maxima reached from each mode that the survey has found."""
    starts = target.objective.start[None]
    if target.parameters:
        found = target.survey(True)
        starts = found.space.parameters_at(found.modes.centres)
    fit = FitResult(target.joint, fitting.fit(target.objective, starts))
    if not fit.valid:
        message = f"The posterior's maximum was not found: {fit.status}"
        warnings.warn(message, FitWarning, stacklevel=3)
    return Mode(
        fit.values,
        fit.errors,
        fit.free_parameters,
        fit.covariance,
        fit.correlation,
        -fit.nll - target.log_norm,
        fit.valid,
        fit.at_bound,
        fit.status,
        fit,
    )
