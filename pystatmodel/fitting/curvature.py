"""What Newton's method asks of a symmetric matrix, in machine code.

Matrices that are sparse or large are handed back to Python, and to the libraries in `factors`.
"""

from __future__ import annotations

import ctypes
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..compiler.ir import BOOL, DOUBLE, INT, POINTER, Function, Value, vector
from ..compiler.machine import address_of
from ..compiler.routines import hot_routine, routine
from ..compiler.vectors import Stored, Vector, clip, isfinite, maximum, sqrt, where
from . import factors, matrices
from .factors import FLAT
from .matrices import SMALL, Matrices

#: Up to this size, machine code finds the eigenvectors too.
MOST_DIAGONALISED = 24
_LANES = 4


class _Request(IntEnum):
    DIAGONAL, PRODUCT, SOLVE, SOLVE_MENDED, SOFTEST = range(5)


class Batch:
    """A copy of some matrices, as the machine code takes them: `arguments` make a `Curvature`."""

    def __init__(self, batch: Matrices, count: int, n: int) -> None:
        dense = batch.ndim == 3
        assert batch.shape == ((count, n, n) if dense else (count,)) or not count
        self.n, self._errors = n, list[BaseException]()
        self.matrices = np.array(batch, np.float64 if dense else object, order="C")
        self._callback = None if dense and n <= MOST_DIAGONALISED else _callback(self)
        self.arguments = address_of(self.matrices) if dense else None, self._callback

    def check(self) -> None:
        """Raise what Python raised beneath the machine code."""
        if self._errors:
            raise self._errors[0]


_Callback = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)


def _callback(batch: Batch) -> Any:
    every, errors = batch.matrices, batch._errors
    memory: Any = ctypes.c_double * batch.n

    def answer(request: int, row: int, *addresses: int) -> float:
        try:
            scale, given, out = (np.frombuffer(memory.from_address(a)) for a in addresses)
            out[:], number = _answer(request, every[row : row + 1], scale, given)
        except BaseException as error:  # ctypes would only print it
            errors.append(error)
            return np.nan
        return number

    return _Callback(answer)


def _answer(request: int, one: Matrices, scale: Any, given: Any) -> tuple[Any, float]:
    if request == _Request.PRODUCT:
        return one[0] @ given, 0.0
    diagonal = matrices.diagonal(one)
    if request == _Request.DIAGONAL:
        return diagonal[0], 0.0
    if request == _Request.SOFTEST:
        unit = matrices.scaled(one, scale[None], np.where(scale > 0, np.sign(diagonal), 1.0))
        eigenvalue, axis = factors.softest(unit[0])
        return axis, eigenvalue
    unit = matrices.scaled(one, scale[None], np.where(diagonal * scale < 0, -1.0, 1.0))
    return factors.solve(unit[0], given, mend=request == _Request.SOLVE_MENDED)


class Curvature(NamedTuple):
    """One matrix of a `Batch`, and room to work on it."""

    n: Value
    batch: Value
    callback: Value
    row: Value
    room: Value

    @staticmethod
    def allocate(f: Function, n: Value) -> Value:
        """The `room`, which is to be freed."""
        side = n.at_most(SMALL) + _LANES
        return f.call("malloc", POINTER, side * side * 16)

    def values(self) -> tuple[Value, ...]:
        return self

    def rebuilt(self, *values: Value) -> Curvature:
        return Curvature(*values)

    @property
    def is_dense(self) -> Value:
        return self.batch.cast("ptrtoint", INT).differs(0)

    @property
    def stride(self) -> Value:
        return (self.n + (_LANES - 1)) & -_LANES

    def entries(self, k: Value) -> Stored:
        """Row k of a dense matrix."""
        return Stored(self.n, self.batch.offset((self.row * self.n + k) * self.n))

    def work(self, k: Value) -> Stored:
        """Row k of the room: the scaled matrix or its factor, and from n on its eigenvectors."""
        return Stored(self.n, self.room.offset(k * self.stride))

    def ask(self, request: Any, scale: Stored, given: Stored, out: Stored) -> Value:
        addresses = scale.address, given.address, out.address
        return self.n.function.call(self.callback, DOUBLE, request, self.row, *addresses)


@routine
def read_diagonal(f: Function, matrix: Curvature, out: Stored) -> None:
    with f.when(~matrix.is_dense):
        matrix.ask(_Request.DIAGONAL, out, out, out)
        f.leave()
    out[:] = Vector(matrix.n, lambda k: matrix.entries(k)[k])


@hot_routine
def multiply(f: Function, matrix: Curvature, given: Stored, out: Stored) -> None:
    """out = M · given."""
    with f.when(~matrix.is_dense):
        matrix.ask(_Request.PRODUCT, given, given, out)
        f.leave()
    out[:] = 0.0
    with f.loop(0, matrix.n) as k, f.when(given[k].differs(0.0)):
        out[:] = out + matrix.entries(k) * given[k]


@routine
def solve(
    f: Function, matrix: Curvature, scale: Stored, slope: Stored, mend: Value, out: Stored
) -> Value:
    """out = −M⁻¹ · slope where `scale` is not zero, and whether M is positive definite there.

    M's diagonal is taken as ±1 / scale². If M is not definite, it is made so with `mend`.
    """
    out[:] = slope * scale
    definite, n = f.local(BOOL), matrix.n
    factored = matrix.is_dense & (n <= SMALL)
    definite[0] = False
    with f.when(factored):
        definite[0] = _factorise(matrix, scale) > FLAT
    with f.when(definite[0]):
        _substitute(matrix, out)
        with f.loop(0, n) as done:
            k = n - 1 - done
            out[k] = known = out[k] / matrix.work(k)[k]
            with f.loop(0, k) as i:
                out[i] = out[i] - matrix.work(i)[k] * known
    with f.when(~definite[0] & (mend | ~factored)):
        small = factored & (n <= MOST_DIAGONALISED)
        with f.when(small):
            _solve_mended(matrix, scale, out)
        with f.when(~small):
            request = mend.cast("zext", INT) + _Request.SOLVE
            definite[0] = matrix.ask(request, scale, out, out) > 0.0
    out[:] = -scale * out
    return definite[0]


@routine
def softest(f: Function, matrix: Curvature, scale: Stored, axis: Stored) -> Value:
    """The least eigenvalue of the scaled matrix; its eigenvector goes to `axis`."""
    with f.when(~matrix.is_dense | (matrix.n > MOST_DIAGONALISED)):
        f.leave(matrix.ask(_Request.SOFTEST, scale, scale, axis))
    _scale(matrix, scale, f.constant(0.0))
    _diagonalise(matrix, f.constant(1e100))
    least = _eigenvalues(matrix).min()
    with f.loop(0, matrix.n) as k, f.when(matrix.work(k)[k].equals(least)):
        axis[:] = matrix.work(matrix.n + k)
    return least


@routine
def invert(
    f: Function, matrix: Curvature, used: Stored, scale: Stored, root: Value, variances: Stored
) -> Value:
    """For the block `used`, write Rᵀ and the diagonal of the inverse RᵀR; return the inflation."""
    read_diagonal(matrix, scale)
    scale[:] = where(used, 1.0 / sqrt(scale), 0.0)
    with f.when((~isfinite(scale)).any() | ~(_factorise(matrix, scale) > 0.0)):
        f.leave(f.constant(np.inf))
    with f.loop(0, matrix.n) as k:
        column = Stored(matrix.n, root.offset(k * matrix.n))
        column[:] = 0.0
        column[k] = 1.0
        _substitute(matrix, column)
        variances[k] = (column * column).sum()
        column[:] = column * scale[k]
    inflation = variances.max()
    variances[:] = variances * scale * scale
    return inflation


@hot_routine
def _factorise(f: Function, matrix: Curvature, scale: Stored) -> Value:
    """Leave U in the room, where UᵀU is the scaled matrix, and return the least pivot U²ₖₖ."""
    n, least, lanes = matrix.n, f.local(DOUBLE), vector(DOUBLE, _LANES)
    _scale(matrix, scale, f.constant(1.0))
    least[0] = 1.0
    with f.loop(0, n) as k:
        top = matrix.work(k)
        with f.when(~(top[k] > 0.0)):
            f.leave(f.constant(-1.0))
        least[0], inverse_root = least[0].at_most(top[k]), 1.0 / sqrt(top[k])
        with f.loop(k, n) as j:
            top[j] = top[j] * inverse_root
        with f.loop(k + 1, n) as i, f.when(top[i].differs(0.0)):
            row, factor = matrix.work(i), top[i].splat(_LANES)
            with f.loop(i & -_LANES, n, _LANES) as j:  # what it does below the diagonal is unused
                own, above = (r.address.offset(j).to(lanes) for r in (row, top))
                own[0] = own[0] - above[0] * factor
    return least[0]


@hot_routine
def _substitute(f: Function, matrix: Curvature, given: Stored) -> None:
    """Replace `given` by U⁻ᵀ · given."""
    with f.loop(0, matrix.n) as k, f.when(given[k].differs(0.0)):
        row = matrix.work(k)
        given[k] = known = given[k] / row[k]
        with f.loop(k + 1, matrix.n) as j:
            given[j] = given[j] - row[j] * known


@hot_routine
def _scale(f: Function, matrix: Curvature, scale: Stored, uncurved: Value) -> None:
    """Put S M S in the room, with 1 or −1 on the diagonal, or `uncurved` where M has zero."""
    with f.loop(0, matrix.n) as k:
        row, own = matrix.work(k), matrix.entries(k)
        f.clear(row.address, matrix.stride)
        with f.when(scale[k].differs(0.0)):
            row[:] = where(scale.differs(0.0), own * scale[k] * scale, 0.0)
        sign = where(own[k] < 0.0, -1.0, where(own[k] > 0.0, 1.0, uncurved))
        row[k] = where(scale[k] > 0.0, sign, 1.0)


def _eigenvalues(matrix: Curvature) -> Vector:
    return Vector(matrix.n, lambda k: matrix.work(k)[k])


@routine
def _solve_mended(f: Function, matrix: Curvature, scale: Stored, given: Stored) -> None:
    """Go downhill along every axis, also those that curve down (arXiv:1406.2572)."""
    n = matrix.n
    _scale(matrix, scale, f.constant(1.0))
    _diagonalise(matrix, f.constant(2.0))
    sizes = maximum(abs(_eigenvalues(matrix)), clip(-_eigenvalues(matrix).min(), 100 * FLAT, 0.1))
    along = matrix.work(n + n)
    along[:] = Vector(n, lambda k: (matrix.work(n + k) * given).sum()) / sizes
    given[:] = 0.0
    with f.loop(0, n) as k:
        given[:] = given + matrix.work(n + k) * along[k]


@routine
def _diagonalise(f: Function, matrix: Curvature, limit: Value) -> None:
    """Jacobi's rotations, on the room's matrix with its entries cut off at ±`limit`."""
    n, work, rotated = matrix.n, matrix.work, f.local(BOOL)
    with f.loop(0, n) as k:
        work(k)[:] = where(work(k).equals(work(k)), clip(work(k), -limit, limit), 0.0)
        work(n + k)[:] = 0.0
        work(n + k)[k] = 1.0
    with f.loop(0, 40):
        rotated[0] = False
        with f.loop(0, n) as p, f.loop(p + 1, n) as q, f.when(abs(work(p)[q]) > 1e-15):
            ratio = (work(q)[q] - work(p)[p]) / (2.0 * work(p)[q])
            root = sqrt(ratio * ratio + 1.0)
            tangent = 1.0 / (ratio + where(ratio < 0.0, -root, root))
            cosine = 1.0 / sqrt(tangent * tangent + 1.0)
            turn, one = (n, cosine, tangent * cosine), f.constant(1, INT)
            _rotate(*turn, matrix.room.offset(p), matrix.room.offset(q), matrix.stride)
            _rotate(*turn, work(p).address, work(q).address, one)
            _rotate(*turn, work(n + p).address, work(n + q).address, one)
            work(p)[q] = work(q)[p] = 0.0
            rotated[0] = True
        with f.when(~rotated[0]):
            f.leave()


@hot_routine
def _rotate(
    f: Function, n: Value, cosine: Value, sine: Value, a: Value, b: Value, step: Value
) -> None:
    with f.loop(0, n * step, step) as k:
        a[k], b[k] = cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]
