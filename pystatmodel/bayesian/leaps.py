"""Independence proposals, which carry a chain across a curved posterior in one step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..fitting.objective import Array
from .students import MOST_DIMENSIONS, Students
from .survey import Survey

_TRIES, _BATCH = 4, 256


def mixture_like(found: Survey, points: Array, rng: np.random.Generator) -> Students:
    """The modes and a few more components, fitted to these draws from the posterior."""
    mixture, n = found.modes, found.modes.size
    if n <= MOST_DIMENSIONS:
        mixture = mixture.with_components_at(rng.choice(points, max(2, 30 // (n + 2))))
    for _ in range(12):
        mixture = mixture.refitted(points, np.ones(len(points)))
    return mixture


class Leaps:
    """Proposals that do not depend on where a chain is, so they are evaluated in batches."""

    def __init__(self, found: Survey, points: Array, rng: np.random.Generator) -> None:
        self.space = found.space
        self.proposal = mixture_like(found, points, rng).joined(found.cover(), 0.05)
        self.stock = self._proposals(rng)

    def _proposals(self, rng: np.random.Generator) -> Iterator[tuple[Array, float, float, float]]:
        """Each with its value, its log-weight, and the luck that decides on it."""
        while True:
            points = self.proposal.draw(_BATCH, rng)
            values = self.space.value(points)
            log_weights = -values - self.proposal.log_density(points)
            yield from zip(points, values, log_weights, rng.exponential(size=_BATCH), strict=True)

    def take(self, point: Array, value: float) -> tuple[Array, float]:
        """Where a few Metropolis-Hastings steps lead; the very same `point` if all are refused."""
        log_weight = -value - self.proposal.log_density(point[None])[0]
        for _ in range(_TRIES):
            trial, trial_value, trial_weight, luck = next(self.stock)
            if trial_weight - log_weight > -luck:
                point, value, log_weight = trial, float(trial_value), trial_weight
        return point, value
