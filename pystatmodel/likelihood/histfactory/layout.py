"""A model's channels in blocks, over one list of inputs. It depends on no data and no parameter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ...compiler import Level
from ...fitting.objective import SYSTEMATIC_GRID, Array, Indices
from ...model.arguments import describe
from .block import Block, Slot
from .description import Channel, Description
from .measurements import poisson_derivatives

#: Channels share a block, to save calls, while its samples × bins stay below this.
_BLOCK_SIZE = 20_000
ORDERS = {"value": 1, "gradient": 2, "outer": 2, "hessian": 3}


class Part(NamedTuple):
    block: Block
    channels: tuple[Channel, ...]
    #: Its bins and inputs among the model's.
    bins: slice
    slots: Indices


class Layout:
    """`expressions` are the inputs as first described; `measured` is each auxiliary's input."""

    def __init__(self, description: Description) -> None:
        self.channels = description.channels
        blocks = [(Block(some), some) for some in _batches(self.channels)]
        slots = dict.fromkeys(slot for block, _ in blocks for slot in block.slots)
        spare = {slot[0]: slot for slot in slots}
        measured: list[Slot] = [
            spare.pop(a.expression, (a.expression, "measured", k))
            for k, a in enumerate(description.auxiliaries)
        ]
        # In the parameters' order, so that in the usual case the inputs are the parameters.
        ordered = sorted(slots | dict.fromkeys(measured), key=lambda slot: describe(slot[0]))
        index = {slot: k for k, slot in enumerate(ordered)}
        self.expressions = tuple(expression for expression, _, _ in ordered)
        #: The inputs that are the α of a normsys or histosys.
        self.alphas = [k for k, (_, role, _) in enumerate(ordered) if role == "alpha"]
        self.measured = [index[slot] for slot in measured]
        self.parts: list[Part] = []
        self.bins = 0
        for block, some in blocks:
            own = np.array([index[slot] for slot in block.slots], dtype=np.int64)
            self.parts.append(Part(block, some, slice(self.bins, self.bins + block.bins), own))
            self.bins += block.bins
        ends = np.cumsum([0, *(len(channel.edges) - 1 for channel in self.channels)]).tolist()
        self.spans = {c.name: slice(*ends[k : k + 2]) for k, c in enumerate(self.channels)}
        #: Numbers that evaluating one point keeps at hand.
        self.size = max((3 * b.scalars * b.samples + len(b.bin_of) for b, _ in blocks), default=1)

    def expected(self, inputs: Array) -> Array:
        """The (points, bins) expected counts."""
        expected = np.empty((len(inputs), self.bins))
        for block, _, bins, slots in self.parts:
            expected[:, bins] = block.state(inputs.take(slots, axis=1), 1).expected
        return expected

    def evaluate(self, level: Level, inputs: Array, counts: Array) -> list[Array]:
        """−ln of the Poisson terms over their saturated value, and derivatives in the inputs."""
        count, n = inputs.shape
        value, gradient, matrix = np.zeros(count), np.zeros((count, n)), None
        for block, _, bins, slots in self.parts:
            state = block.state(inputs.take(slots, axis=1), ORDERS[level])
            value += scipy.special.kl_div(counts[:, bins], state.expected).sum(axis=1)
            if level == "value":
                continue
            slope, curvature = poisson_derivatives(
                counts[:, bins], state.expected, level == "outer"
            )
            back = block.pullback(state, slope.take(block.bin_of, axis=1))
            gradient[:, slots] += back.gradient
            if level == "gradient":
                continue
            own = block.hessian(state, back, None if level == "outer" else slope, curvature)
            if matrix is None and len(slots) == n:
                order = slots.argsort()
                matrix = own.take(order, axis=1).take(order, axis=2)
            else:
                matrix = np.zeros((count, n, n)) if matrix is None else matrix
                places = (np.arange(count)[:, None] * n + slots)[:, :, None] * n + slots
                np.add.at(matrix.reshape(-1), places.ravel(), own.ravel())
        if level in ("value", "gradient"):
            return [value, gradient][: ORDERS[level]]
        return [value, gradient, np.zeros((count, n, n)) if matrix is None else matrix]

    def floors(self, inputs: Array, counts: Array) -> Array:
        """(points, inputs, grid): `Block.departures`, weighted by the Poisson terms' slopes."""
        floors = np.zeros((*inputs.shape, len(SYSTEMATIC_GRID)))
        for block, _, bins, slots in self.parts:
            own = inputs.take(slots, axis=1)
            state = block.state(own, 2)
            slope, _ = poisson_derivatives(counts[:, bins], state.expected, False)
            back = block.pullback(state, slope.take(block.bin_of, axis=1))
            floors[:, slots[: block.scalars]] += block.departures(own, state, back)
        return floors


def _batches(channels: Sequence[Channel]) -> Iterator[tuple[Channel, ...]]:
    first = samples = bins = 0
    for k, channel in enumerate(channels):
        own = len(channel.samples), len(channel.edges) - 1
        if k > first and (samples + own[0]) * (bins + own[1]) > _BLOCK_SIZE:
            yield tuple(channels[first:k])
            first, samples, bins = k, 0, 0
        samples, bins = samples + own[0], bins + own[1]
    if channels:
        yield tuple(channels[first:])
