"""Posteriors and evidence: priors, samplers, diagnostics and Bayes factors."""

from .comparison import BayesFactor, bayes_factor
from .evidence import Evidence
from .jeffreys import Jeffreys
from .posterior import ConvergenceWarning, Posterior
from .propriety import ImproperPosterior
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
