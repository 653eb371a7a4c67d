"""Models with their data: likelihoods, constraints and fit results."""

from .base import BaseLikelihood
from .constraints import Constraint, GaussianConstraint, PoissonConstraint
from .external import ExternalLikelihood
from .gaussian import GaussianLikelihood
from .histfactory import (
    Channel,
    HistFactory,
    HistoSys,
    NormFactor,
    NormSys,
    Sample,
    ShapeFactor,
    ShapeSys,
    StatError,
)
from .likelihood import Likelihood
from .result import FitError, FitResult, FitWarning
from .simultaneous import SimultaneousLikelihood

__all__ = [
    "BaseLikelihood",
    "Channel",
    "Constraint",
    "ExternalLikelihood",
    "FitError",
    "FitResult",
    "FitWarning",
    "GaussianConstraint",
    "GaussianLikelihood",
    "HistFactory",
    "HistoSys",
    "Likelihood",
    "NormFactor",
    "NormSys",
    "PoissonConstraint",
    "Sample",
    "ShapeFactor",
    "ShapeSys",
    "SimultaneousLikelihood",
    "StatError",
]
