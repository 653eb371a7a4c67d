"""The LDLᵀ factors of one large symmetric matrix with a unit diagonal, dense or sparse."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from .matrices import Mask
from .objective import Array

#: An eigenvalue of a unit-diagonal matrix that cannot be told from zero.
FLAT = 1e-12
#: From this size on, it pays to look for zeros in a dense matrix.
_LARGE = 400


class Factors(ABC):
    #: The least entry of D. Unless it is positive, the matrix is not definite and nothing works.
    pivot = -1.0

    @abstractmethod
    def solve(self, vector: Array) -> Array:
        """M⁻¹v."""

    @abstractmethod
    def inverse_root(self) -> Any:
        """A matrix R, sparse if the factors are, such that RᵀR is the inverse."""


def factorise(matrix: Any, shift: float = 0.0) -> Factors:
    """Those of the matrix plus `shift` times the identity."""
    n = matrix.shape[0]
    if not isinstance(matrix, np.ndarray):
        if matrix.nnz <= n * n / 10:
            return _Sparse(matrix, shift)
        matrix = matrix.toarray()
    matrix = matrix + shift * np.eye(n) if shift else matrix
    if n >= _LARGE and n / 5 < np.count_nonzero(leaves := _uncoupled(matrix)) < n:
        return _Arrow(matrix, leaves)
    return _Dense(matrix)


class _Dense(Factors):
    def __init__(self, matrix: Array) -> None:
        self.root, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            self.pivot = float(self.root.diagonal().min() ** 2)

    def solve(self, vector: Array) -> Array:
        return scipy.linalg.lapack.dpotrs(self.root, vector, lower=True)[0]

    def inverse_root(self) -> Array:
        return scipy.linalg.lapack.dtrtri(self.root, lower=True)[0]


class _Arrow(Factors):
    """`leaves` form a diagonal block, so only their Schur complement needs factorising."""

    def __init__(self, matrix: Array, leaves: Mask) -> None:
        pivots, rows = matrix.diagonal()[leaves], matrix[~leaves]
        if pivots.min() > 0:
            self.leaves, self.roots = leaves, np.sqrt(pivots)
            self.coupling = rows.compress(leaves, axis=1) / self.roots
            self.core = factorise(rows.compress(~leaves, axis=1) - self.coupling @ self.coupling.T)
            self.pivot = min(self.core.pivot, float(pivots.min()))

    def solve(self, vector: Array) -> Array:
        leaves = self.leaves
        solution, outer = np.empty(len(leaves)), vector[leaves] / self.roots
        solution[~leaves] = inner = self.core.solve(vector[~leaves] - self.coupling @ outer)
        solution[leaves] = (outer - inner @ self.coupling) / self.roots
        return solution

    def inverse_root(self) -> Array:
        leaves, count = self.leaves, len(self.roots)
        root, inner = np.zeros((len(leaves), len(leaves))), self.core.inverse_root()
        root[np.arange(count), leaves] = 1 / self.roots
        root[count:, leaves] = -inner @ self.coupling / self.roots
        root[count:, ~leaves] = inner
        return root


class _Sparse(Factors):
    def __init__(self, matrix: Any, shift: float) -> None:
        from scipy.sparse.linalg import splu

        # Parameters shared by many terms go last, so that a block-arrow matrix gets no fill.
        self.order = np.argsort(np.diff(matrix.indptr), kind="stable")
        self.back = np.argsort(self.order)
        matrix = matrix + shift * scipy.sparse.eye_array(len(self.order)) if shift else matrix
        matrix = matrix.tocsc()[:, self.order][self.order]
        try:
            self.lu = splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        except RuntimeError:  # exactly singular
            return
        if np.array_equal(self.lu.perm_r, self.lu.perm_c):
            self.pivot = float(self.lu.U.diagonal().min())

    def solve(self, vector: Array) -> Array:
        return self.lu.solve(vector[self.order])[self.back]

    def inverse_root(self) -> Any:
        # L = 1 − N with N nilpotent, so L⁻¹ = (1 + N)(1 + N²)(1 + N⁴)…
        inverse = scipy.sparse.eye_array(len(self.back), format="csc")
        power = inverse - scipy.sparse.csc_array(self.lu.L)
        while power.count_nonzero():
            inverse, power = inverse + inverse @ power, power @ power
        root = scipy.sparse.diags_array(self.lu.U.diagonal() ** -0.5) @ inverse
        return root.tocsc()[:, self.lu.perm_c[self.back]]


def _uncoupled(matrix: Array) -> Mask:
    """Parameters no two of which are coupled: each has fewer couplings than its neighbours."""
    pattern = matrix != 0
    order = np.argsort(np.count_nonzero(pattern, axis=1), kind="stable")
    return order[pattern.take(order, axis=1).argmax(axis=1)] == np.arange(len(matrix))


def _damped(matrix: Any) -> tuple[Factors, float]:
    """The factors after the least shift, from a short list, that makes the matrix definite."""
    for shift in (0.0, 1e-10, 1e-5, 1e-2, *(0.1 * 4.0 ** np.arange(40))):
        factor = factorise(matrix, shift)
        if factor.pivot > max(FLAT, shift / 4):
            return factor, shift
    return factorise(np.eye(matrix.shape[0])), np.inf


def solve(matrix: Any, vector: Array, *, mend: bool) -> tuple[Array, bool]:
    """M⁻¹v for a unit-diagonal matrix, and whether it is definite; if not, `mend` makes it so."""
    factor, shift = _damped(matrix) if mend else (factorise(matrix), 0.0)
    definite = shift == 0.0 and factor.pivot > FLAT
    return factor.solve(vector) if mend or definite else vector, definite


def softest(matrix: Any) -> tuple[float, Array]:
    """The least eigenvalue of a unit-diagonal matrix and its eigenvector, by inverse iteration."""
    vector, (factor, _) = np.sin(np.arange(1.0, matrix.shape[0] + 1) ** 2), _damped(matrix)
    for _ in range(30):
        vector = factor.solve(vector)
        vector /= np.linalg.norm(vector)
    return vector @ (matrix @ vector), vector
