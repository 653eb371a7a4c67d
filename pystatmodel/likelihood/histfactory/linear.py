"""Fixed linear maps on the last axis of an array: the sums and scatters between cells and bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...fitting.objective import Array, Indices

#: A dense product of this many entries costs about as much as calling a sparse one.
_SMALL = 30_000


class LinearMap:
    """y[..., targets[k]] += weights[k] × x[..., sources[k]]; `shape` is (inputs, outputs)."""

    def __init__(
        self, sources: Indices, targets: Indices, shape: tuple[int, int], weights: Any = None
    ) -> None:
        self.shape = shape
        size = shape[0] * shape[1]
        weights = np.ones(len(sources)) if weights is None else weights
        self._dense = size <= _SMALL + 4 * len(sources)
        if self._dense:
            flat = sources.astype(np.int64) * shape[1] + targets
            self._matrix = np.bincount(flat, weights, size).reshape(shape).astype(float, copy=False)
        else:
            from scipy.sparse import coo_array

            self._matrix = coo_array((weights, (targets, sources)), shape=shape[::-1])

    @classmethod
    def summing(cls, groups: Indices, count: int) -> LinearMap:
        """Adds up the entries of each of `count` groups."""
        return cls(np.arange(len(groups)), groups, (len(groups), count))

    def __call__(self, x: Array) -> Array:
        if self._dense and x.ndim == 2:
            return x @ self._matrix
        rows = x if x.ndim == 2 else x.reshape(x.shape[0] * x.shape[1], self.shape[0])
        if self._dense:
            result = rows @ self._matrix
        else:
            result = (self._matrix @ (rows[0] if len(rows) == 1 else rows.T)).T
        return result.reshape(*x.shape[:-1], self.shape[1])
