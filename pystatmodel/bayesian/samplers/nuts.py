"""The No-U-Turn sampler, with multinomial draws along each trajectory.

Hoffman and Gelman, arXiv:1111.4246; Betancourt, arXiv:1701.02434.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...fitting.objective import Array
from ..geometry.survey import Survey
from .chains import Kernel, State, Walk

_MOST_DOUBLINGS = 10
#: An error in the energy beyond which the integrator has lost the trajectory.
_DIVERGENCE = 1000.0
#: Mean acceptances to aim for: the first, and then each in turn while there are divergences.
_ACCEPTANCES = (0.8, 0.93, 0.985)


class _Phase(NamedTuple):
    """A point of a trajectory. Momentum and force are in units in which the mass is one."""

    point: Array
    value: float
    gradient: Array
    momentum: Array
    force: Array


class _Stretch(NamedTuple):
    """Consecutive points of a trajectory, in the order in which they were reached."""

    first: _Phase
    last: _Phase
    chosen: _Phase
    weight: float
    momentum_sum: Array


class _Tally:
    """What one trajectory has met so far."""

    def __init__(self, energy: float) -> None:
        self.energy, self.steps, self.acceptance, self.diverged = energy, 0, 0.0, False


def _turns(old: _Stretch, new: _Stretch, total: Array) -> bool:
    """Whether the joined stretch doubles back: as a whole, or across the seam."""
    start, end = old.first.momentum, new.last.momentum
    if total.dot(start) <= 0 or total.dot(end) <= 0:
        return True
    if old.first is old.last:
        return False
    before, after = old.last.momentum, new.first.momentum
    left, right = old.momentum_sum + after, new.momentum_sum + before
    return min(left.dot(start), left.dot(after), right.dot(before), right.dot(end)) <= 0


class Nuts(Kernel):
    """The metric starts from the Hessian at the mode, so that a short warm-up is enough."""

    uses_gradient = takes_leaps = True
    default_warmup = 200
    most_steps, aimed_time = 4, 7.0

    def __init__(self, found: Survey, mode: int, acceptance: float | None = None) -> None:
        super().__init__(found, mode)
        self.aims = list(_ACCEPTANCES) if acceptance is None else [acceptance]
        self.step_size = 1.2 * self.size**-0.25
        self.log_sizes: list[float] = []

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        momentum = rng.standard_normal(self.size)
        start = _Phase(state.point, state.value, state.extra, momentum, state.extra @ self.factor)
        tally = _Tally(state.value + 0.5 * momentum.dot(momentum))
        whole = _Stretch(start, start, start, 1.0, momentum)
        # A varying step keeps trajectories from falling in with a period of the motion.
        step, chosen = self.step_size * (0.9 + 0.2 * rng.random()), start
        # Short and fine trajectories reach the stiff corners, which leaps seldom do.
        short = rng.random() < self.short_share * (0.6 if self.tuning else 1.0)
        step *= 0.5 if short else 1.0
        for depth in range(2 if short else _MOST_DOUBLINGS):
            if rng.random() < 0.5:
                whole, step = _Stretch(whole.last, whole.first, *whole[2:]), -step
            new = yield from self._grow(whole.last, step, depth, tally, rng)
            if new is None:
                break
            if rng.random() * whole.weight < new.weight:
                chosen = new.chosen
            total = whole.momentum_sum + new.momentum_sum
            if _turns(whole, new, total):
                break
            whole = _Stretch(whole.first, new.last, chosen, whole.weight + new.weight, total)
        acceptance = tally.acceptance / tally.steps
        if self.tuning and not short:
            self._tune(acceptance)
        return State(chosen.point, chosen.value, chosen.gradient, acceptance, tally.diverged)

    def _grow(
        self, edge: _Phase, step: float, depth: int, tally: _Tally, rng: np.random.Generator
    ) -> Walk[_Stretch | None]:
        """2^depth more points; None if they turn back, diverge, or meet a zero of the density."""
        if depth:
            old = yield from self._grow(edge, step, depth - 1, tally, rng)
            new = old and (yield from self._grow(old.last, step, depth - 1, tally, rng))
            if old is None or new is None:
                return None
            total, weight = old.momentum_sum + new.momentum_sum, old.weight + new.weight
            if _turns(old, new, total):
                return None
            chosen = new.chosen if rng.random() * weight < new.weight else old.chosen
            return _Stretch(old.first, new.last, chosen, weight, total)
        momentum = edge.momentum - 0.5 * step * edge.force
        point = edge.point + self.factor.dot(step * momentum)
        value, gradient = yield point
        force = gradient.dot(self.factor)
        momentum -= 0.5 * step * force
        error = value + 0.5 * float(momentum.dot(momentum)) - tally.energy
        if value == math.inf:
            # A wall ends trajectories whatever the step is, so it counts as no more than half a
            # failure: otherwise the step would shrink without end.
            tally.steps, tally.acceptance = tally.steps + 1, tally.acceptance + 0.5
            return None
        tally.steps += 1
        if not error < _DIVERGENCE:
            tally.diverged = True
            return None
        weight = math.exp(min(-error, 600.0))
        tally.acceptance += min(weight, 1.0)
        phase = _Phase(point, value, gradient, momentum, force)
        return _Stretch(phase, phase, phase, weight, momentum)

    def _tune(self, acceptance: float) -> None:
        """Robbins and Monro's stochastic approximation, on the logarithm of the step."""
        aim = self.aims[0]
        gain = 0.2 / (1 - aim) / (len(self.log_sizes) + 10) ** 0.6
        self.step_size *= math.exp(max(gain * (acceptance - aim), -0.5))
        self.log_sizes.append(math.log(self.step_size))

    def learn(self, states: Sequence[State]) -> None:
        """The metric between the draws' covariance and the inverse of their gradients'.

        That minimises the Fisher divergence from a unit Gaussian, as in nutpie. For a Gaussian
        it is exact from few draws, and directions that they do not span stay as they were.
        """
        points = np.linalg.solve(self.factor, np.array([s.point for s in states]).T)
        forces = (np.array([s.extra for s in states]) @ self.factor).T
        ridge = np.eye(self.size) * (self.size + 5) / len(states)
        spread, stiffness = np.cov(points) + ridge, np.cov(forces) + ridge
        if np.isfinite(spread + stiffness).all():
            root = _power(stiffness, 0.5)
            middle = _power(root @ spread @ root, 0.25)
            self.factor = self.factor @ np.linalg.solve(root, middle)
        self.log_sizes = []

    def settle(self) -> None:
        super().settle()
        if self.log_sizes:
            self.step_size = math.exp(np.mean(self.log_sizes[len(self.log_sizes) // 4 :]))

    def take_more_care(self) -> bool:
        if len(self.aims) == 1:
            return False
        self.aims, self.tuning, self.log_sizes = self.aims[1:], True, []
        return True


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ vectors.T
