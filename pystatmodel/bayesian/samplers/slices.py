"""Slice sampling (Neal, Annals of Statistics 31 (2003) 705), and Gibbs sampling built on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from ...fitting.objective import Array
from ..geometry.survey import Survey
from .chains import Kernel, State, Walk
from .metropolis import named_values, with_values

#: The bracket's first width, in standard deviations.
_WIDTH = 3.5
_MOST_WIDTHS, _MOST_CUTS = 40, 100


def along_line(state: State, stride: Array, rng: np.random.Generator) -> Walk[State]:
    """A draw from the slice under the density along one line: step out, then shrink."""
    origin, ceiling = state.point, state.value + rng.standard_exponential()
    if rng.random() < 0.05:  # to reach other peaks on the line, and far into long tails
        stride = stride * 10 ** (2 * rng.random())
    low = -rng.random()
    high, leftwards = low + 1, int(rng.random() * _MOST_WIDTHS)
    for _ in range(leftwards):
        if (yield origin + low * stride)[0] >= ceiling:
            break
        low -= 1
    for _ in range(_MOST_WIDTHS - 1 - leftwards):
        if (yield origin + high * stride)[0] >= ceiling:
            break
        high += 1
    for _ in range(_MOST_CUTS):
        at = low + (high - low) * rng.random()
        point = origin + at * stride
        value, _ = yield point
        if value < ceiling:
            return State(point, value)
        low, high = (at, high) if at < 0 else (low, at)
    return state


class Slice(Kernel):
    """A sweep, in random order, along axes in which the posterior is uncorrelated."""

    most_steps, default_warmup = 8, 200
    takes_leaps = True

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        short = rng.random() < self.short_share
        for axis in rng.permutation(self.size)[: 1 if short else None]:
            state = yield from along_line(state, _WIDTH * self.factor[:, axis], rng)
        return state


class Gibbs(Kernel):
    """Each parameter in turn, in random order, from its distribution given all the others.

    That is drawn exactly by a function in `conditionals`, or else by a slice step.
    """

    most_steps, default_warmup = 20, 200

    def __init__(
        self,
        found: Survey,
        mode: int,
        conditionals: Mapping[str, Callable[..., float]] | None = None,
    ) -> None:
        super().__init__(found, mode)
        self.conditionals = conditionals or {}
        self._strides_for: Array | None = None

    def _strides(self) -> Array:
        if self._strides_for is not self.factor:
            widths = 1 / np.linalg.norm(np.linalg.inv(self.factor), axis=0)
            self._strides_for, self._known_strides = self.factor, np.diag(_WIDTH * widths)
        return self._known_strides

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        space = self.found.space
        for place in rng.permutation(self.size):
            name = space.names[place]
            if name not in self.conditionals:
                state = yield from along_line(state, self._strides()[place], rng)
                continue
            drawn = self.conditionals[name](named_values(space, state.point), rng)
            point = with_values(space, state.point, {name: drawn})
            # Refusing what lies beyond a bound is right for a draw that ignores the bounds.
            value = (yield point)[0] if np.isfinite(point[place]) else math.inf
            state = State(point, value) if value < math.inf else state
        return state
