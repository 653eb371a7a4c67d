"""The posterior as a function on the unit cube, for methods that draw from the prior."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import logit, ndtr, ndtri

from ...fitting.objective import Array
from ..target import Target
from .students import Students


class Cube:
    """A map from the unit cube to the parameters, and a weight whose mean is ∫ exp(−objective).

    With the priors' quantile functions the weight is the likelihood. If one has none or is joint,
    Gaussian and logistic distributions that cover the priors take their place, and the weight
    makes up for it. `quick` takes those for hierarchical priors too, which are slow point by point.
    """

    def __init__(self, target: Target, *, quick: bool = False) -> None:
        self.target, self.size = target, len(target.parameters)
        self.found = target.survey(True)
        self.exact = all(
            prior.has_quantiles and len(prior.variables) == 1 and not (quick and prior.parents)
            for prior in target.priors
        )

    def _stand_in(self, levels: Array) -> tuple[Array, Array]:
        """Points in unbounded coordinates, and the logarithm of their density."""
        levels = np.clip(levels, 1e-16, 1 - 1e-16)
        centre, width = self.found.prior_centre, self.found.prior_width
        gaussian = self.found.space.coordinates.closed & (abs(centre) + abs(width - 1) < 0.05)
        scores = np.where(gaussian, ndtri(levels), logit(levels))
        log_densities = np.where(
            gaussian, -(scores**2 + math.log(2 * math.pi)) / 2, np.log(levels * (1 - levels))
        )
        return centre + width * scores, (log_densities - np.log(width)).sum(axis=1)

    def parameters_at(self, levels: Array) -> Array:
        if self.exact:
            return self.target.from_cube(levels)
        return self.found.space.parameters_at(self._stand_in(levels)[0])

    def modes(self) -> Students:
        """The heaviest modes, in the Gaussian scores of the levels. It needs `quick`."""
        modes = self.found.modes.first(32)
        nudges = 0.1 * np.linalg.norm(modes.factors, axis=2)
        wanted = np.concatenate([modes.centres, modes.centres + nudges])
        scores, step = np.zeros(wanted.shape), 4.0
        for _ in range(55):  # each coordinate rises with its own level alone
            if self.exact:
                points = self.target.coordinates.from_bounded(self.target.from_cube(ndtr(scores)))
            else:
                points = self._stand_in(ndtr(scores))[0]
            scores, step = scores + np.where(points < wanted, step, -step), step / 2
        centres, nudged = np.split(scores, 2)
        slopes = np.maximum(nudged - centres, 1e-15) / nudges
        return Students(centres, slopes[..., None] * modes.factors, modes.weights, modes.dofs)

    def log_weights(self, levels: Array) -> Array:
        if self.exact:
            return self.target.log_likelihood(self.target.from_cube(levels)) + self.target.log_norm
        points, log_densities = self._stand_in(levels)
        return -self.found.space.value(points) - log_densities
