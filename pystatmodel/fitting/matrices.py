"""Linear algebra on batches of symmetric matrices, dense or sparse.

A batch is a (B, n, n) array, or a (B,) array of objects that are `scipy.sparse.csc_array`.
Everything is solved after scaling to a unit diagonal, so that no unit of measurement matters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .objective import Array

Mask = NDArray[np.bool_]
Matrices = NDArray[Any]

#: An eigenvalue of a unit-diagonal matrix that cannot be told from zero.
FLAT = 1e-12
#: Up to this size, matrices are dense, and machine code factorises them.
SMALL = 128
#: From this size on, it pays to look for zeros in a dense matrix.
LARGE = 400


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


class Factor:
    """The LDLᵀ factors of one unit-diagonal matrix plus `shift` times the identity.

    `pivot` is the least entry of D: positive if and only if the matrix is positive definite.
    """

    def __init__(self, matrix: Any, shift: float = 0.0) -> None:
        n = matrix.shape[0]
        if not isinstance(matrix, np.ndarray) and matrix.nnz > n * n / 10:
            matrix = matrix.toarray()
        self._dense = isinstance(matrix, np.ndarray)
        self.solve: Callable[[Array], Array]
        self.pivot = -1.0
        self._arrow: tuple[Mask, Array, Array, Factor] | None = None
        if self._dense:
            from scipy.linalg.lapack import dpotrf, dpotrs

            matrix = matrix + shift * np.eye(n) if shift else matrix
            if n >= LARGE and n / 5 < np.count_nonzero(leaves := _uncoupled(matrix)) < n:
                self._eliminate(matrix, leaves)
                return
            root, failed = dpotrf(matrix.T, lower=True)
            self._root = root
            self.solve = lambda vector: dpotrs(root, vector, lower=True)[0]
            if not failed:
                self.pivot = float(root.diagonal().min() ** 2)
            return
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        # Parameters shared by many terms go last, so that a block-arrow matrix gets no fill.
        order = np.argsort(np.diff(matrix.indptr), kind="stable")
        self._back = back = np.argsort(order)
        matrix = (matrix + shift * eye_array(n) if shift else matrix).tocsc()[:, order][order]
        try:
            lu = splu(matrix, "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        except RuntimeError:  # exactly singular
            return
        self._lu = lu
        self.solve = lambda vector: lu.solve(vector[order])[back]
        if np.array_equal(lu.perm_r, lu.perm_c):
            self.pivot = float(lu.U.diagonal().min())

    def _eliminate(self, matrix: Array, leaves: Mask) -> None:
        """A block-arrow matrix: `leaves` form a diagonal block, whose Schur complement is left."""
        pivots = matrix.diagonal()[leaves]
        if not pivots.min() > 0:
            return
        roots, rows = np.sqrt(pivots), matrix[~leaves]
        coupling = rows.compress(leaves, axis=1) / roots
        core = Factor(rows.compress(~leaves, axis=1) - coupling @ coupling.T)
        self._arrow = leaves, roots, coupling, core
        self.pivot = min(core.pivot, float(pivots.min()))

        def solve(vector: Array) -> Array:
            solution, outer = np.empty(len(leaves)), vector[leaves] / roots
            solution[~leaves] = inner = core.solve(vector[~leaves] - coupling @ outer)
            solution[leaves] = (outer - inner @ coupling) / roots
            return solution

        self.solve = solve

    def inverse_root(self) -> Any:
        """A matrix R, sparse if the factors are, such that RᵀR is the inverse."""
        if self._arrow:
            leaves, roots, coupling, core = self._arrow
            root, inner = np.zeros((len(leaves), len(leaves))), core.inverse_root()
            root[np.arange(len(roots)), leaves] = 1 / roots
            root[len(roots) :, leaves] = -inner @ coupling / roots
            root[len(roots) :, ~leaves] = inner
            return root
        if self._dense:
            from scipy.linalg.lapack import dtrtri

            return dtrtri(self._root, lower=True)[0]
        from scipy.sparse import csc_array, diags_array, eye_array

        # L = 1 − N with N nilpotent, so L⁻¹ = (1 + N)(1 + N²)(1 + N⁴)…
        inverse = eye_array(len(self._back), format="csc")
        power = inverse - csc_array(self._lu.L)
        while power.count_nonzero():
            inverse, power = inverse + inverse @ power, power @ power
        root = diags_array(self._lu.U.diagonal() ** -0.5) @ inverse
        return root.tocsc()[:, self._lu.perm_c[self._back]]


def _uncoupled(matrix: Array) -> Mask:
    """Parameters no two of which are coupled: each has fewer couplings than its neighbours."""
    pattern = matrix != 0
    order = np.argsort(np.count_nonzero(pattern, axis=1), kind="stable")
    return order[pattern.take(order, axis=1).argmax(axis=1)] == np.arange(len(matrix))


def damped_factor(matrix: Any) -> tuple[Factor, float]:
    """The factors after the least shift, from a short list, that makes the matrix definite."""
    for shift in (0.0, 1e-10, 1e-5, 1e-2, *(0.1 * 4.0 ** np.arange(40))):
        factor = Factor(matrix, shift)
        if factor.pivot > max(FLAT, shift / 4):
            return factor, shift
    return Factor(np.eye(matrix.shape[0])), np.inf


def solve(matrix: Any, vector: Array, *, mend: bool) -> tuple[Array, bool]:
    """M⁻¹v for a unit-diagonal matrix, and whether it is definite; if not, `mend` makes it so."""
    factor, shift = damped_factor(matrix) if mend else (Factor(matrix), 0.0)
    definite = shift == 0.0 and factor.pivot > FLAT
    return factor.solve(vector) if mend or definite else vector, definite


def softest(matrix: Any) -> tuple[float, Array]:
    """The least eigenvalue of a unit-diagonal matrix and its eigenvector, by inverse iteration."""
    vector, (factor, _) = np.sin(np.arange(1.0, matrix.shape[0] + 1) ** 2), damped_factor(matrix)
    for _ in range(30):
        vector = factor.solve(vector)
        vector /= np.linalg.norm(vector)
    return vector @ (matrix @ vector), vector
