"""Metropolis-Hastings, with a user's proposal or a mixture of adaptive jumps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...fitting.objective import Array
from ...likelihood.by_name import ByName
from ...model.variables import number, suggestion
from ..geometry.coordinates import Space
from ..geometry.students import pick
from ..geometry.survey import Survey
from .chains import Kernel, State, Walk, accepts

#: The point proposed, and ln q(old | new) − ln q(new | old).
Jump = tuple[Array, float]
#: The built-in jumps, and how often each is tried.
JUMPS = {"adaptive": 0.4, "single": 0.2, "differential": 0.3, "prior": 0.1}


class Metropolis(Kernel):
    """Each step tries one of the jumps, at random. They adapt during the warm-up only."""

    def __init__(self, found: Survey, mode: int, proposal: Sequence[Any] = tuple(JUMPS)) -> None:
        super().__init__(found, mode)
        self.proposals = proposals = proposal
        shares = np.array([0.4 if callable(p) else JUMPS[p] for p in proposals])
        self.shares = shares / shares.sum()
        self.scales = dict.fromkeys(JUMPS, 1.0)
        self.history = np.empty((0, self.size))
        if not all(map(callable, proposals)):
            self.least_steps, self.most_steps = 2 + self.size, min(40 + 15 * self.size, 400)

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        proposal = self.proposals[pick(self.shares, rng.random())]
        if callable(proposal):
            point, correction = self._users(proposal, state.point, rng)
        else:
            point, correction = getattr(self, f"_{proposal}")(state.point, rng)
        value = (yield point)[0] if math.isfinite(correction) else math.inf
        accepted = accepts(state.value - value + correction, rng)
        if self.tuning and proposal in ("adaptive", "single", "differential"):
            aim = 0.44 if proposal == "single" else 0.234 + 0.2 / self.size
            self.scales[proposal] *= math.exp(0.03 * (accepted - aim))
        return State(point, value) if accepted else State(state.point, state.value, None, 0.0)

    def learn(self, states: Sequence[State]) -> None:
        super().learn(states)
        self.history = np.array([state.point for state in states])

    def _length(self, name: str, dimensions: int, rng: np.random.Generator) -> float:
        """The best length for a Gaussian, and now and then a far longer or shorter one."""
        luck = rng.random()
        stretch = 5.0 if luck < 0.05 else 0.2 if luck < 0.1 else 1.0
        return 2.38 / math.sqrt(dimensions) * self.scales[name] * stretch

    def _adaptive(self, point: Array, rng: np.random.Generator) -> Jump:
        """A Gaussian step with the covariance learned so far (Haario et al., 2001)."""
        step = self._length("adaptive", self.size, rng) * rng.standard_normal(self.size)
        return point + self.factor.dot(step), 0.0

    def _single(self, point: Array, rng: np.random.Generator) -> Jump:
        """The same along one axis of that covariance (Haario et al., 2005)."""
        axis = self.factor[:, int(rng.random() * self.size)]
        return point + self._length("single", 1, rng) * rng.standard_normal() * axis, 0.0

    def _differential(self, point: Array, rng: np.random.Generator) -> Jump:
        """Along the difference of two earlier draws (ter Braak and Vrugt, 2008)."""
        if not len(self.history):
            return self._adaptive(point, rng)
        first, second = (self.history[int(rng.random() * len(self.history))] for _ in range(2))
        length = self._length("differential", 2 * self.size, rng) * (0.5 + rng.random())
        return point + (1.0 if rng.random() < 0.1 else length) * (first - second), 0.0

    def _prior(self, point: Array, rng: np.random.Generator) -> Jump:
        """One parameter drawn anew from its prior, or from the Gaussian that stands in for it."""
        k, score = int(rng.random() * self.size), rng.standard_normal()
        centre, width = self.found.prior_centre[k], self.found.prior_width[k]
        moved = point.copy()
        moved[k] = centre + width * score
        return moved, (score**2 - ((point[k] - centre) / width) ** 2) / 2

    def _users(self, propose: Callable[..., Any], point: Array, rng: np.random.Generator) -> Jump:
        space = self.found.space
        answer = propose(named_values(space, point), rng)
        changes, correction = answer if isinstance(answer, tuple) else (answer, 0.0)
        if not isinstance(changes, Mapping):
            raise TypeError(
                "A proposal takes (values, rng) and returns a mapping of new values, or that and "
                f"ln q(old | new) − ln q(new | old); it returned {answer!r}."
            )
        moved = with_values(space, point, changes)
        slopes = space.coordinates.log_slopes(point) - space.coordinates.log_slopes(moved)
        return moved, number(correction, "A proposal's log ratio") + slopes.sum()


def named_values(space: Space, point: Array) -> ByName[float]:
    return ByName(zip(space.names, space.coordinates.to_bounded(point).tolist(), strict=True))


def with_values(space: Space, point: Array, changes: Mapping[Any, float]) -> Array:
    """`point` with some parameters at new values; not finite if one is out of bounds."""
    values, changed = space.coordinates.to_bounded(point), np.zeros(len(point), dtype=bool)
    for key, value in changes.items():
        name = getattr(key, "name", key)
        if name not in space.names:
            raise ValueError(f"No free parameter is {name!r}. {suggestion(name, space.names)}")
        place = space.names.index(name)
        values[place], changed[place] = number(value, f"The new value of '{name}'"), True
    return np.where(changed, space.coordinates.from_bounded(values), point)
