"""Finds in which of many shares of [0, 1) each of many numbers lies."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .columns import Array


class Shares:
    """Share k runs from edges[k] up to edges[k + 1]; the edges run from 0 to 1."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges

    @classmethod
    def of(cls, weights: Array) -> Shares:
        below = np.concatenate([[0], np.cumsum(weights)])
        return cls(below / below[-1])

    @functools.cached_property
    def _guide(self) -> Any:
        """The share at each of many equal steps; a power of two, so that scaling is exact."""
        steps = 2 ** min(20, (8 * len(self.edges)).bit_length())
        return np.cumsum(np.bincount(np.ceil(self.edges * steps).astype(np.intp)))[:steps] - 1

    def find(self, levels: Array) -> Any:
        if len(levels) < max(2000, len(self.edges) // 8):
            return np.searchsorted(self.edges, levels, "right") - 1
        # A search at random costs ten times a look-up, which settles all but a few.
        k = self._guide.take((levels * len(self._guide)).astype(np.intp))
        beyond = np.flatnonzero(levels >= self.edges[1:].take(k))
        k[beyond] = np.searchsorted(self.edges, levels[beyond], "right") - 1
        return k

    def draw(self, size: int, rng: np.random.Generator) -> Any:
        return self.find(rng.random(size))
