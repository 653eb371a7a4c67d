"""Models with their data: likelihoods, constraints and fit results."""

from .base import BaseLikelihood
from .constraints import Constraint, GaussianConstraint, PoissonConstraint
from .external import ExternalLikelihood
from .likelihood import Likelihood
from .result import FitError, FitResult, FitWarning
from .simultaneous import SimultaneousLikelihood

__all__ = [
    "BaseLikelihood",
    "Constraint",
    "ExternalLikelihood",
    "FitError",
    "FitResult",
    "FitWarning",
    "GaussianConstraint",
    "Likelihood",
    "PoissonConstraint",
    "SimultaneousLikelihood",
]
