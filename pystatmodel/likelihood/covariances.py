"""Stacks of covariance matrices, factorised: full ones, or diagonal ones held as vectors.

A stack has one matrix for each point of a batch, or one for all. Vectors come as (B, k, n) rows.
A matrix that is not positive definite gives NaN.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..fitting.objective import Array


class Diagonal:
    """(B, n) variances."""

    def __init__(self, variances: Array) -> None:
        self.root = np.sqrt(np.where(variances > 0, variances, np.nan))
        self.log_determinant = 2 * np.log(self.root).sum(axis=1)

    @cached_property
    def inverse(self) -> Array:
        return self.root**-2

    def whiten(self, rows: Array) -> Array:
        """L⁻¹ v, where C = L Lᵀ."""
        return rows / self.root[:, None]

    def unwhiten(self, rows: Array) -> Array:
        """L⁻ᵀ v."""
        return rows / self.root[:, None]

    def colour(self, rows: Array) -> Array:
        """L v."""
        return rows * self.root[:, None]

    @staticmethod
    def times(matrix: Array, vector: Array) -> Array:
        return matrix * vector

    @staticmethod
    def product(a: Array, b: Array) -> Array:
        return a * b

    @staticmethod
    def inner(a: Any, b: Array) -> Array:
        """The trace of the product of symmetric matrices."""
        return np.einsum("...i,...i->...", a, b)

    trace = inner


class Full:
    """(B, n, n) matrices, with the methods of `Diagonal`."""

    def __init__(self, matrices: Array) -> None:
        from scipy.linalg import lapack

        self.root = np.array(matrices, order="C")
        for root in self.root:
            variances = root.diagonal().copy()
            # LAPACK works in place on the transpose.
            failed = lapack.dpotrf(root.T, overwrite_a=True)[1]
            if failed or not (root.diagonal() ** 2 > 1e-15 * variances).all():
                root[:] = np.nan
        self.log_determinant = 2 * np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def _whitener(self) -> Array:
        from scipy.linalg import lapack

        inverses = self.root.copy()
        for root in inverses:
            lapack.dtrtri(root.T, overwrite_c=True)
        return inverses

    @cached_property
    def inverse(self) -> Array:
        return self._whitener.swapaxes(1, 2) @ self._whitener

    def whiten(self, rows: Array) -> Array:
        if len(self.root) > 1:
            return rows @ self._whitener.swapaxes(1, 2)
        return self._solve(rows, transposed=True)

    def unwhiten(self, rows: Array) -> Array:
        return rows @ self._whitener if len(self.root) > 1 else self._solve(rows, transposed=False)

    def _solve(self, rows: Array, transposed: bool) -> Array:
        """With one matrix, that is quicker than inverting it."""
        from scipy.linalg import blas

        columns = rows.reshape(-1, rows.shape[-1]).T
        return blas.dtrsm(1.0, self.root[0].T, columns, trans_a=transposed).T.reshape(rows.shape)

    def colour(self, rows: Array) -> Array:
        return _apply(rows, self.root.swapaxes(1, 2))

    @staticmethod
    def times(matrix: Array, vector: Array) -> Array:
        return _apply(vector[:, None], matrix)[:, 0]

    @staticmethod
    def product(a: Array, b: Array) -> Array:
        diagonal = np.diagonal(b, axis1=1, axis2=2)
        is_diagonal = not b[:, 0, 1:].any() and np.count_nonzero(b) == np.count_nonzero(diagonal)
        return a * diagonal[:, None] if is_diagonal else a @ np.ascontiguousarray(b)

    @staticmethod
    def inner(a: Any, b: Array) -> Array:
        return np.einsum("...ij,...ij->...", a, b)

    @staticmethod
    def trace(a: Array, b: Array) -> Array:
        return np.einsum("...ij,...ji->...", a, b)


def _apply(rows: Array, matrices: Array) -> Array:
    if len(matrices) > 1:
        return rows @ matrices
    return (rows.reshape(-1, rows.shape[-1]) @ matrices[0]).reshape(rows.shape)


Covariances = Diagonal | Full


def factorised(stack: Array) -> Covariances:
    return Diagonal(stack) if stack.ndim == 2 else Full(stack)
