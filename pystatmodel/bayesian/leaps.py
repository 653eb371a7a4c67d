"""Independence proposals, which carry a chain across a curved posterior in one step."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..fitting.objective import Array
from .students import MOST_DIMENSIONS, Students
from .survey import Survey

_TRIES, _BATCH, _REFITS = 3, 768, 8


def mixture_like(found: Survey, points: Array, rng: np.random.Generator) -> Students:
    """The modes and a few more components, fitted to these draws from the posterior."""
    mixture, n = found.modes, found.modes.size
    if n <= MOST_DIMENSIONS:
        mixture = mixture.with_components_at(rng.choice(points, max(2, 30 // (n + 2))))
    for _ in range(12):
        mixture = mixture.refitted(points, np.ones(len(points)))
    return mixture


class Leaps:
    """Proposals that do not depend on where a chain is, so they are evaluated in batches.

    The mixture goes on learning from its own weighted draws. As those owe nothing to the chains,
    every step still keeps the posterior exactly.
    """

    def __init__(self, found: Survey, points: Array, rng: np.random.Generator) -> None:
        self.stock = self._proposals(found, points, rng)

    def _proposals(self, found: Survey, points: Array, rng: np.random.Generator) -> Iterator[Any]:
        """The density, and for some tries the points, values, log-weights and deciding luck."""
        mixture, cover = mixture_like(found, points, rng), found.cover()
        weights = np.full(len(points), 0.25)
        for batch in itertools.count():
            proposal = mixture.joined(cover, 0.05)
            trials = proposal.draw(_BATCH, rng)
            values = found.space.value(trials)
            log_weights = -values - proposal.log_density(trials)
            columns = trials, values, log_weights, rng.exponential(size=_BATCH)
            for first in range(0, _BATCH, _TRIES):
                yield proposal, zip(*(c[first : first + _TRIES] for c in columns), strict=True)
            if batch < _REFITS and np.isfinite(log_weights.max()):
                relative = np.exp(log_weights - log_weights.max())
                points = np.concatenate([points, trials])
                weights = np.append(weights, np.minimum(0.5 * relative / relative.mean(), 15))
                if relative.mean() < 1 / 15 and len(mixture) < len(found.modes) + 12:
                    mixture = mixture.with_components_at(trials[None, log_weights.argmax()])
                for _ in range(3):
                    mixture = mixture.refitted(points, weights)

    def take(self, point: Array, value: float) -> tuple[Array, float]:
        """Where a few Metropolis-Hastings steps lead; the very same `point` if all are refused."""
        proposal, tries = next(self.stock)
        log_weight = -value - proposal.log_density(point[None])[0]
        for trial, trial_value, trial_weight, luck in tries:
            if trial_weight - log_weight > -luck:
                point, value, log_weight = trial, float(trial_value), trial_weight
        return point, value
