"""Independence proposals, which carry a chain across a curved posterior in one step."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...fitting.objective import Array
from ..geometry.proposal import Proposal, mean_of

_TRIES, _BATCH = 3, 768


class Leaps:
    """Proposals that do not depend on where a chain is, so they are evaluated in batches.

    The mixture goes on learning from its own draws. As those owe nothing to the chains, every step
    still keeps the posterior exactly.
    """

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, self._stock = proposal, self._tries(proposal)

    @staticmethod
    def _tries(proposal: Proposal) -> Iterator[Any]:
        """The density, and for some tries the points, values, log-weights and deciding luck."""
        lessons = 0
        while True:
            density, batch = proposal.density, proposal.draw(_BATCH)
            numbers = batch.values, batch.log_weights, proposal.rng.exponential(size=_BATCH)
            tries = zip(batch.points, *(column.tolist() for column in numbers), strict=True)
            for _ in range(_BATCH // _TRIES):
                yield density, list(itertools.islice(tries, _TRIES))
            if lessons < 6 and batch.log_weights.max() > mean_of(batch.log_weights)[0] + np.log(20):
                proposal.learn(batch)
                lessons += 1

    def visit(self, points: Array, values: Array) -> None:
        """Learn from the warm-up, if it went where proposals hardly go."""
        batch = self.proposal.weighed(points, values)
        if batch.log_weights.max() > np.median(batch.log_weights) + np.log(30):
            self.proposal.learn(batch, from_chains=True)
            self._stock = self._tries(self.proposal)

    def take(self, point: Array, value: float) -> tuple[Array, float]:
        """Where a few Metropolis-Hastings steps lead; the very same `point` if all are refused."""
        density, tries = next(self._stock)
        log_weight = -value - density.log_density(point[None])[0]
        for trial, trial_value, trial_weight, luck in tries:
            if trial_weight - log_weight > -luck:
                point, value, log_weight = trial, trial_value, trial_weight
        return point, value
