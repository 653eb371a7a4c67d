"""Arithmetic on batches of symmetric matrices, dense or sparse.

A batch is a (B, n, n) array, or a (B,) array of objects that are `scipy.sparse.csc_array`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .objective import Array

Mask = NDArray[np.bool_]
Matrices = NDArray[Any]

#: Up to this size, matrices are dense, and machine code factorises them.
SMALL = 128


def batch_size(n: int, copies: int = 1) -> int:
    """How many rows of n parameters to work on at once, if each needs `copies` matrices."""
    return max(1, 2**22 // max(n, 1) ** 2 // copies)


def as_batch(matrices: Any) -> Matrices:
    """An objective's matrices as a batch; sparse ones stay so only where that pays."""
    if isinstance(matrices, np.ndarray):
        return matrices
    if matrices[0].shape[0] <= SMALL:
        return np.array([matrix.toarray() for matrix in matrices])
    batch = np.empty(len(matrices), dtype=object)
    for row, matrix in enumerate(matrices):
        batch[row] = matrix
    return batch


def diagonal(matrices: Matrices) -> Array:
    if matrices.ndim == 3:
        return matrices.diagonal(0, 1, 2)
    return np.array([matrix.diagonal() for matrix in matrices])


def product(matrices: Matrices, vectors: Array) -> Array:
    if matrices.ndim == 3:
        return np.einsum("bij,bj->bi", matrices, vectors)
    return np.array([matrix @ vector for matrix, vector in zip(matrices, vectors, strict=True)])


def totals(matrices: Matrices) -> Array:
    """The sum of each matrix, which is finite if its entries are."""
    if matrices.ndim == 3:
        return np.add.reduce(matrices, (1, 2))
    return np.array([matrix.data.sum() for matrix in matrices])


def clear_undefined(matrices: Matrices, free: Mask) -> None:
    """Zero, in place, the entries of held parameters that are not finite."""
    if matrices.ndim == 3:
        matrices[~np.isfinite(matrices) & ~(free[:, :, None] & free[:, None, :])] = 0.0
        return
    for matrix, mask in zip(matrices, free, strict=True):
        needed = mask[matrix.indices] & np.repeat(mask, np.diff(matrix.indptr))
        matrix.data[~np.isfinite(matrix.data) & ~needed] = 0.0


def add_diagonal(matrices: Matrices, entries: Array) -> Matrices:
    if matrices.ndim == 3:
        return matrices + entries[:, :, None] * np.eye(entries.shape[1])
    from scipy.sparse import csc_array

    k = np.arange(entries.shape[1] + 1, dtype=np.int32)
    return as_batch([m + csc_array((e, k[:-1], k)) for m, e in zip(matrices, entries, strict=True)])


def scaled(matrices: Matrices, scale: Array, new_diagonal: Array | float) -> Matrices:
    """S M S for S = diag(scale), with its diagonal replaced."""
    if matrices.ndim == 3:
        result = np.multiply(matrices, scale[:, :, None], order="C")
        result *= scale[:, None, :]
        result.reshape(len(scale), -1)[:, :: scale.shape[1] + 1] = new_diagonal
        return result
    result = as_batch([matrix.copy() for matrix in matrices])
    for matrix, factors in zip(result, scale, strict=True):
        matrix.data *= factors[matrix.indices] * np.repeat(factors, np.diff(matrix.indptr))
    return add_diagonal(result, new_diagonal - diagonal(result))
