"""A mixture that learns the posterior's shape, for importance sampling and for leaps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...fitting.objective import Array
from .ridges import components_near, trace_ridges
from .students import Students, log_sum
from .survey import Survey

#: With more dimensions than these, a mixture gains nothing from ridges, and from growing.
MOST_DIMENSIONS, _GROWS_UP_TO = 100, 30
#: The share of draws that come from long-tailed components, which keeps the weights bounded.
_DEFENCE = 0.07
_POOLED = 2500
_MOST_ROUNDS, _AT_A_TIME, _MOST_ADDED = 9, 14, 140


class Batch(NamedTuple):
    """Draws from a proposal."""

    points: Array
    values: Array
    #: ln(posterior / proposal).
    log_weights: Array


def mean_of(log_weights: Array) -> tuple[float, float, float]:
    """ln of the weights' mean, its standard error, and their effective number."""
    total, count = float(log_sum(log_weights)), len(log_weights)
    if not math.isfinite(total):
        return total, math.inf, 0.0
    squares = float(np.sum(np.exp(2 * (log_weights - total))))
    return total - math.log(count), math.sqrt(max(squares - 1 / count, 0.0)), 1 / squares


class Proposal:
    """It begins as the modes and their ridges, and grows wherever the posterior exceeds it most.

    Each new component is shaped by the curvature there, so that they line a curved ridge far
    beyond where draws are plenty (compare Bornkamp's iterated Laplace approximations).
    """

    def __init__(self, found: Survey, rng: np.random.Generator) -> None:
        self.found, self.rng, self._cover = found, rng, found.cover()
        mixture = found.modes
        if len(mixture) > 1:
            mixture = mixture.joined(mixture.hull(), 0.05)
        if mixture.size <= MOST_DIMENSIONS and (ridges := trace_ridges(found)):
            mixture = mixture.joined(*ridges)
        self._use(mixture)
        self._most_components = len(mixture) + _MOST_ADDED
        self._pool: list[tuple[Array, Array]] = []
        #: The effective share of the last batch that `fit` drew.
        self.efficiency = 0.0

    @property
    def plain(self) -> bool:
        """Whether one mode's own shape has proved enough."""
        return len(self._mixture) == 1

    def _use(self, mixture: Students) -> None:
        self._mixture, self.density = mixture, mixture.joined(self._cover, _DEFENCE)

    def draw(self, count: int) -> Batch:
        points = self.density.draw(count, self.rng)
        return self.weighed(points, self.found.space.value(points))

    def weighed(self, points: Array, values: Array) -> Batch:
        return Batch(points, values, np.fmax(-values - self.density.log_density(points), -np.inf))

    def fit(self) -> Proposal:
        """Learn from its own draws until they are efficient."""
        n = self.density.size
        for done in range(_MOST_ROUNDS):
            batch = self.draw(min(600 + 30 * n, 4000))
            self.efficiency = mean_of(batch.log_weights)[2] / len(batch.points)
            hopeless = self.efficiency < 0.02 and n > _GROWS_UP_TO and done > 0
            if hopeless or self.efficiency > 0.55:
                break
            self.learn(batch)
        return self

    def learn(self, batch: Batch, *, from_chains: bool = False) -> None:
        """Adapt to its own draws, or to draws from the posterior."""
        log_mean, _, effective = mean_of(batch.log_weights)
        if not effective:
            return
        count, mixture = len(batch.points), self._mixture
        weights = np.minimum(np.exp(batch.log_weights - log_mean), math.sqrt(count))
        # The weights of each batch add up to its effective size.
        weights = (
            np.full(count, 0.5) if from_chains else weights * weights.sum() / (weights @ weights)
        )
        # Light draws are thinned, and those that stay stand for the others.
        least = weights.sum() / _POOLED
        kept = weights > least * self.rng.random(count)
        self._pool = [*self._pool[-4:], (batch.points[kept], np.maximum(weights[kept], least))]
        if mixture.size <= _GROWS_UP_TO and len(mixture) < self._most_components:
            heavy = np.argsort(batch.log_weights)[-_AT_A_TIME:]
            heavy = heavy[np.isfinite(batch.log_weights[heavy])]
            mixture = mixture.joined(
                components_near(self.found.space, mixture, batch.points[heavy]), 0.3
            )
        self._use(mixture.refitted(*map(np.concatenate, zip(*self._pool, strict=True))))
