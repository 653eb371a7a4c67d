"""The driver that every Markov chain runs on: starts, warm-up, thinning and hops between modes.

A sampler is a `Kernel`, written for one chain as a generator that yields each point it wants
evaluated. The driver gathers one point from every chain, and evaluates them in a single call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...display import progress
from ...fitting.objective import Array
from ..diagnostics import ess_bulk
from ..geometry.coordinates import Space
from ..geometry.proposal import MOST_DIMENSIONS, Proposal
from ..geometry.students import pick, shrunk_factor
from ..geometry.survey import Survey
from .leaps import Leaps

Outcome = TypeVar("Outcome")
#: Yields points, and is sent each one's value (−ln density) and gradient.
Walk: TypeAlias = Generator[Array, tuple[Any, Any], Outcome]

#: The shares of the warm-up after which the kernels learn from the draws.
_WINDOWS = (0.1, 0.25, 0.5, 0.8)
#: Modes lighter than this get no kernel of their own.
_LEAST_WEIGHT = 1e-4


class State(NamedTuple):
    """Where a chain is, and how its last step went."""

    point: Array
    value: float
    #: The gradient, or whatever else the kernel carries along.
    extra: Any = None
    acceptance: float = 1.0
    diverged: bool = False


class Draws(NamedTuple):
    """The outcome of a run. Arrays begin with the axes (chains, draws)."""

    #: The parameters' own values, not their unbounded coordinates.
    values: Array
    acceptance: float
    warmup: int
    #: The number of steps between two draws, before thinning.
    steps: int = 1
    diverging: Any = None
    #: A limit on the effective size that the draws' order does not show.
    most_effective: float = math.inf
    #: The same draws in unbounded coordinates.
    points: Any = None


class Kernel:
    """A reversible step that keeps the posterior, fitted to the shape of one mode."""

    uses_gradient = False
    #: Whether it crosses between modes by itself, so that one kernel serves all.
    crosses_modes = False
    #: Whether independence proposals may follow its steps.
    takes_leaps = False
    #: Steps for each draw, at first and at most.
    least_steps, most_steps = 1, 1
    #: Steps are repeated for each draw until the autocorrelation time is about this.
    aimed_time = 2.5
    default_warmup = 300

    def __init__(self, found: Survey, mode: int) -> None:
        self.found = found
        self.size: int = found.modes.size
        #: A root of the covariance.
        self.factor = found.modes.factors[mode]
        self.tuning = True
        #: The share of its steps that may be short, because leaps do the travelling.
        self.short_share = 0.0

    def step(self, state: State, rng: np.random.Generator) -> Walk[State]:
        raise NotImplementedError

    def learn(self, states: Sequence[State]) -> None:
        """Adapt to one window of the warm-up."""
        standard = np.linalg.solve(self.factor, np.array([s.point for s in states]).T)
        if np.ptp(standard, axis=1).all():
            covariance = np.atleast_2d(np.cov(standard))
            self.factor = self.factor @ shrunk_factor(covariance, len(states) / 4)

    def settle(self) -> None:
        """End the warm-up: from here on the step must not change."""
        self.tuning = False

    def take_more_care(self) -> bool:
        """After divergences, prepare to warm up again with safer settings, if there are any."""
        return False


def drive(walks: Sequence[Walk[Outcome]], space: Space, gradient: bool) -> list[Outcome]:
    """Run the walks side by side. Each yields a point (n,), or else each a batch (k, n)."""
    outcomes: list[Any] = [None] * len(walks)
    running: list[tuple[int, Any]] = [(k, walk.send) for k, walk in enumerate(walks)]
    answers: Any = [None] * len(walks)
    while True:
        requests, remaining = [], []
        for entry, answer in zip(running, answers, strict=True):
            try:
                requests.append(entry[1](answer))
                remaining.append(entry)
            except StopIteration as end:
                outcomes[entry[0]] = end.value
        if not requests:
            return outcomes
        running, points = remaining, np.array(requests)
        if gradient:
            values, gradients = space.gradient(points)
            answers = zip(values.tolist(), gradients, strict=True)
        elif points.ndim == 2:
            answers = [(value, None) for value in space.value(points).tolist()]
        else:
            values = space.value(points.reshape(-1, points.shape[2]))
            answers = [(row, None) for row in values.reshape(len(points), -1)]


def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """The Metropolis rule; NaN is refused."""
    return log_ratio > -rng.standard_exponential()


def starting_points(found: Survey, count: int, rng: np.random.Generator) -> Array:
    """Points spread about the modes, a little wider than the posterior, and none far down."""
    modes = found.modes
    shares = np.sqrt(modes.weights)
    labels = pick(shares / shares.sum(), (np.arange(count) + rng.random()) / count)
    centres, floors = modes.centres[labels], found.space.value(modes.centres)[labels]
    points, rows = centres.copy(), np.arange(count)
    for attempt in range(60):
        steps = rng.standard_normal((len(rows), modes.size, 1))
        trials = centres[rows] + 1.2 * 0.85**attempt * (modes.factors[labels[rows]] @ steps)[..., 0]
        good = found.space.value(trials) < floors[rows] + 10 + 2 * modes.size
        points[rows[good]], rows = trials[good], rows[~good]
        if not len(rows):
            break
    return points


class _Chains:
    """The chains of one run, and a kernel for each mode, which they share."""

    def __init__(
        self, found: Survey, make: Callable[..., Kernel], count: int, rng: np.random.Generator
    ) -> None:
        self.space, self.kernels = found.space, [make(found, 0)]
        self.lead, modes = self.kernels[0], found.modes
        kept = 1 if self.lead.crosses_modes else np.count_nonzero(modes.weights > _LEAST_WEIGHT)
        self.kernels += [make(found, mode) for mode in range(1, kept)]
        self.modes = modes.first(int(kept))
        self.hop_shares = np.sqrt(self.modes.weights) / np.sqrt(self.modes.weights).sum()
        self.steps, self.rngs = self.lead.least_steps, rng.spawn(count)
        self.leaps = self._leaps(found, rng)
        starts = [self._start(point) for point in starting_points(found, count, rng)]
        self.states = drive(starts, self.space, self.lead.uses_gradient)

    def _leaps(self, found: Survey, rng: np.random.Generator) -> Leaps | None:
        """They need a mixture like the posterior. On a plain Gaussian, gradients do better."""
        if not self.lead.takes_leaps or found.modes.size > MOST_DIMENSIONS:
            return None
        proposal = Proposal(found, rng).fit()
        if (proposal.plain and self.lead.uses_gradient) or proposal.efficiency < 0.05:
            return None
        for kernel in self.kernels:
            kernel.short_share = min(0.95, 2.5 * proposal.efficiency)
        return Leaps(proposal)

    def _start(self, point: Array) -> Walk[State]:
        return State(point, *(yield point))

    def _leap(self, leaps: Leaps, state: State) -> Walk[State]:
        point, value = leaps.take(state.point, state.value)
        if point is state.point:
            return state
        return (yield from self._start(point)) if self.lead.uses_gradient else State(point, value)

    def _step_among_modes(self, state: State, rng: np.random.Generator) -> Walk[State]:
        """Draw the chain's mode, take a step fitted to it, and try a hop to another.

        The mode is an auxiliary variable (Pompe, Holmes and Łatuszyński, arXiv:1812.02609). A hop
        keeps the point's place relative to its mode, so it works in any number of dimensions.
        """
        modes = self.modes
        shares = modes.shares(state.point[None])[:, 0]
        here = pick(shares, rng.random())
        moved = yield from self.kernels[here].step(state, rng)
        share = modes.shares(moved.point[None])[here, 0]
        if rng.random() * shares[here] >= share:
            moved, share = moved._replace(**dict(zip(_PLACE, state, strict=False))), shares[here]
        there = pick(self.hop_shares, rng.random())
        if there == here:
            return moved
        standard = modes.inverses[here] @ (moved.point - modes.centres[here])
        point = modes.centres[there] + modes.factors[there] @ standard
        value, extra = yield point
        odds = modes.shares(point[None])[there, 0] / share
        odds *= self.hop_shares[here] / self.hop_shares[there]
        stretch = modes.log_volumes[there] - modes.log_volumes[here]
        if accepts(moved.value - value + stretch + np.log(odds), rng):
            return moved._replace(point=point, value=value, extra=extra)
        return moved

    def _walk(
        self, state: State, count: int, steps: int, rng: np.random.Generator, advance: Any
    ) -> Walk[list[State]]:
        step = self.lead.step if len(self.kernels) == 1 else self._step_among_modes
        states = []
        for _ in range(count):
            acceptance, diverged = 0.0, False
            for _ in range(steps):
                state = yield from step(state, rng)
                acceptance, diverged = acceptance + state.acceptance, diverged or state.diverged
                if self.leaps:
                    state = yield from self._leap(self.leaps, state)
            states.append(State(*state[:3], acceptance / steps, diverged))
            advance()
        return states

    def advance(self, count: int, thin: int, advance: Any) -> list[list[State]]:
        walks = [
            self._walk(state, count, self.steps * thin, rng, advance)
            for state, rng in zip(self.states, self.rngs, strict=True)
        ]
        chains = drive(walks, self.space, self.lead.uses_gradient)
        self.states = [c[-1] if c else s for c, s in zip(chains, self.states, strict=True)]
        return chains

    def warm_up(self, count: int, advance: Any) -> None:
        ends = [0, *(round(count * share) for share in _WINDOWS), count]
        for window, length in enumerate(np.diff(ends).tolist()):
            chains = self.advance(length, 1, advance)
            if length * len(chains) < 20:
                continue
            points = np.array([[state.point for state in chain] for chain in chains])
            if window < len(_WINDOWS):
                self._learn([state for chain in chains for state in chain], points)
            # A kernel that follows the gradient is judged only once its step has been tuned.
            if length >= 20 and window > 2 * self.lead.uses_gradient:
                folded = abs(points - np.median(points, axis=(0, 1)))
                excess = max(_slowest_time(points), _slowest_time(folded)) / self.lead.aimed_time
                wanted = math.ceil(self.steps * max(excess, 0.5) - 0.2)
                self.steps = min(max(wanted, self.lead.least_steps), self.lead.most_steps)
        for kernel in self.kernels:
            kernel.settle()

    def _learn(self, states: list[State], points: Array) -> None:
        points = points.reshape(len(states), -1)
        if self.leaps:
            self.leaps.visit(points, np.array([state.value for state in states]))
        labels = self.modes.log_parts(points).argmax(axis=0)
        for mode, kernel in enumerate(self.kernels):
            if len(rows := np.flatnonzero(labels == mode)) >= 20:
                kernel.learn([states[row] for row in rows])


_PLACE = State._fields[:3]


def _slowest_time(points: Array) -> float:
    """The longest autocorrelation time of any coordinate of (chains, draws, n) points."""
    return points[..., 0].size / ess_bulk(points.transpose(2, 0, 1)).min()


def too_many(diverging: Any) -> bool:
    """A stray divergence in a light tail biases nothing; those of a funnel come in numbers."""
    return diverging is not None and bool(np.mean(diverging) > 1e-3)


def run_chains(
    make: Callable[..., Kernel],
    found: Survey,
    draws: int,
    count: int,
    warmup: int | None,
    thin: int,
    rng: np.random.Generator,
) -> Draws:
    """`count` chains of the kernels that `make(found, mode)` gives."""
    chains = _Chains(found, make, count, rng)
    warmup = chains.lead.default_warmup if warmup is None else warmup
    while True:  # `take_more_care` runs out of settings
        with progress(count * (warmup + draws), "sampling") as advance:
            chains.warm_up(warmup, advance)
            states = chains.advance(draws, thin, advance)
        diverging = np.array([[state.diverged for state in chain] for chain in states])
        again = warmup and too_many(diverging)
        if not (again and all([kernel.take_more_care() for kernel in chains.kernels])):  # noqa: C419
            break
    points = np.array([[state.point for state in chain] for chain in states])
    acceptance = float(np.mean([state.acceptance for chain in states for state in chain]))
    values = found.space.parameters_at(points)
    reported = diverging if chains.lead.uses_gradient else None
    return Draws(values, acceptance, warmup, chains.steps, reported, points=points)
