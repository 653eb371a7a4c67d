"""Errors of fits to weighted events (Langenbruch, Eur. Phys. J. C 82 (2022) 393)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..fitting import Minimum
from ..fitting.objective import Array
from .objective import TermsObjective

if TYPE_CHECKING:
    from .base import BaseLikelihood


def corrected_covariance(likelihood: BaseLikelihood, minimum: Minimum) -> Array:
    """H⁻¹ C H⁻¹, with C the variance of the gradient.

    Weighted terms add Σ w² g gᵀ to C; the others, constraints among them, add their Hessian.
    """
    likelihood = likelihood.choosing(minimum.choice)
    values, point = likelihood.values_at(minimum.point), minimum.point[None]
    free = likelihood.free_parameters
    squared = [term.squared_weights() for term in likelihood.terms if term.weighted]
    plain = [term for term in likelihood.terms if not term.weighted]
    variance = TermsObjective(squared, free, values, sparse=False).information(point)[2][0]
    variance = variance + TermsObjective(plain, free, values, sparse=False).hessian(point)[2][0]
    unknown = np.isnan(minimum.covariance)
    inverse = np.where(unknown, 0, minimum.covariance)
    return np.where(unknown, np.nan, inverse @ np.nan_to_num(variance) @ inverse)


def profile_scales(likelihood: BaseLikelihood, minimum: Minimum) -> Array:
    """For each parameter, the factor on −2 Δ ln L that makes its profile agree with its error."""
    if not likelihood.weighted:
        return np.ones(len(minimum.point))
    return np.diag(minimum.covariance) / np.diag(corrected_covariance(likelihood, minimum))
