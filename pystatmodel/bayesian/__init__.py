"""Posteriors and evidence: priors, samplers, diagnostics and Bayes factors."""

from .comparison import BayesFactor, bayes_factor
from .geometry.propriety import ImproperPosterior
from .integrals.evidence import Evidence
from .posterior import ConvergenceWarning, Posterior
from .priors.jeffreys import Jeffreys
from .sampler import Sampler

__all__ = [
    "BayesFactor",
    "ConvergenceWarning",
    "Evidence",
    "ImproperPosterior",
    "Jeffreys",
    "Posterior",
    "Sampler",
    "bayes_factor",
]
