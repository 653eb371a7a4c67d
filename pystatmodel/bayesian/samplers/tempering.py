"""Parallel tempering with non-reversible swaps (Syed et al., arXiv:1905.02939).

Level β has the density reference^(1 − β) · posterior^β. The reference is the prior where that is
flat or Gaussian, and otherwise a Gaussian that covers it, so every level is proper.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...fitting.objective import Array
from ..geometry.proposal import Proposal
from ..geometry.survey import Survey
from .chains import Kernel, State, Walk


class Tempering(Kernel):
    """A chain carries its whole ladder. The hottest level is drawn afresh at every step."""

    crosses_modes = True
    least_steps, most_steps = 2, 30

    def __init__(self, found: Survey, mode: int, temperatures: int | None = None) -> None:
        super().__init__(found, mode)
        fitted = Proposal(found, np.random.default_rng(0)).fit()
        self.proposal = fitted.density.joined(found.cover(), 0.2)
        self._find_axes()
        hottest = min(0.3 / self.stiffness.max(), 0.05)
        barrier = math.sqrt(self.size / (2 * math.pi)) * -math.log(hottest)
        count = temperatures or int(np.clip(2 * barrier + 3, 8, 40))
        self.betas = np.append(np.geomspace(1, hottest, count - 1), 0.0)
        self.scales = np.full(count, 2.38 / math.sqrt(self.size))
        self.refusals, self.pairs = np.zeros(count - 1), np.arange(count - 1)

    def _find_axes(self) -> None:
        """Axes along which the reference has unit width and the mode is uncorrelated too."""
        width = self.found.prior_width
        axes, lengths, _ = np.linalg.svd(self.factor / width[:, None])
        self.axes, self.stiffness = (width[:, None] * axes).T, lengths**-2.0

    def _reference(self, points: Array) -> Array:
        scores = (points - self.found.prior_centre) / self.found.prior_width
        return 0.5 * np.einsum("ki,ki->k", scores, scores)

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        betas, count = self.betas, len(self.betas)
        points, values, parity = state.extra or (
            np.tile(state.point, (count, 1)),
            np.full(count, state.value),
            0,
        )
        noise = rng.standard_normal(points.shape)
        local = rng.random() < 0.6
        gains = np.zeros(count)
        if local:
            widths = (betas[:, None] * self.stiffness + (1 - betas[:, None])) ** -0.5
            lengths = self.scales * np.exp(0.7 * rng.standard_normal(count))
            trials = points + (lengths[:, None] * widths * noise) @ self.axes
        else:
            trials = self.proposal.draw(count, rng)
            densities = self.proposal.log_density(np.concatenate([points, trials]))
            gains = densities[:count] - densities[count:]
        trials[-1] = self.found.prior_centre + self.found.prior_width * noise[-1]
        found, _ = yield trials
        gains += betas * (values - found)
        gains += (1 - betas) * (self._reference(points) - self._reference(trials))
        accepted = gains > -rng.standard_exponential(count)
        accepted[-1] = True
        points = np.where(accepted[:, None], trials, points)
        values = np.where(accepted, found, values)

        excess = values - self._reference(points)
        gains = (betas[:-1] - betas[1:]) * (excess[:-1] - excess[1:])
        swapped = self.pairs[parity::2]
        swapped = swapped[gains[swapped] > -rng.standard_exponential(len(swapped))]
        order = np.arange(count)
        order[swapped], order[swapped + 1] = swapped + 1, swapped
        points, values = points[order], values[order]
        if self.tuning:
            self.refusals -= np.expm1(np.fmin(gains, 0.0))
            self.scales[:-1] *= np.exp(0.03 * local * (accepted[:-1] - 0.3))
        return State(points[0], float(values[0]), (points, values, 1 - parity), float(accepted[0]))

    def learn(self, states: Sequence[State]) -> None:
        """Move the inner levels so that all neighbours refuse swaps equally often."""
        barrier = np.append(0.0, np.cumsum(self.refusals + 0.02 * self.refusals.mean() + 1e-9))
        floor = self.betas[-2] / 3
        even = np.interp(
            np.linspace(0, barrier[-1], len(barrier)), barrier, np.log(self.betas + floor)
        )
        self.betas[1:-1] = np.exp(even[1:-1]) - floor
        self.refusals[:] = 0.0
        if len(self.found.modes) == 1:
            super().learn(states)
            self._find_axes()
