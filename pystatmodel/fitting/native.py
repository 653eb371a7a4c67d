"""The ways into the minimiser's machine code, each a loop over the rows of a batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..compiler.ir import BOOL, INT, POINTER, Function, Module, Value
from ..compiler.machine import MachineCode, Target, address_of, target
from ..compiler.routines import Record
from ..compiler.vectors import Stored, isfinite, sqrt, where
from .curvature import Batch, Curvature, invert, multiply, read_diagonal, softest, solve
from .line_search import RUNNING, propose, receive
from .matrices import Mask, Matrices
from .objective import Array
from .step import ROW, SETTINGS, WORK, Descent


def follow(hessians: Matrices, free: Mask, shifts: Array) -> Array:
    """How the free parameters of each minimum move, to first order, when the others are shifted."""
    moves, mask = np.array(shifts, dtype=np.float64, order="C"), np.empty(shifts.shape, dtype=bool)
    mask[:] = free
    _run("_follow_row", hessians, mask, moves)
    return moves


def falling_axes(matrices: Matrices) -> Array:
    """For each matrix, the direction in which it curves down most; zero if it is definite."""
    axes = np.zeros((len(matrices), matrices[0].shape[0] if len(matrices) else 0))
    _run("_fall_along_row", matrices, axes)
    return axes


def inverse_roots(matrices: Array, used: Mask) -> tuple[Array, Array, Array]:
    """For the blocks `used` of small matrices: R, the diagonal of RᵀR, and the inflation.

    RᵀR is the inverse. The inflation is the greatest product of its diagonal and the matrix's own,
    or inf if the block is not definite.
    """
    roots, variances = np.zeros(matrices.shape), np.zeros(used.shape)
    inflations = np.zeros(len(used))
    _run("_invert_row", matrices, used.copy(), roots, variances, inflations)
    return roots.swapaxes(1, 2), variances, inflations


def _run(name: str, matrices: Matrices, *arrays: Any) -> None:
    """The first of `arrays` has the shape (B, n). Machine code checks nothing, so this does."""
    count, n = arrays[0].shape
    batch = Batch(matrices, count, n)
    assert all(len(array) == count for array in arrays)
    entries()[name](count, n, *batch.arguments, *map(address_of, arrays))
    batch.check()


# Each of these emits the code for one row, given vectors to work in, the row's matrix, and the
# arguments after the first four: the number of rows, n, and those of a `Batch`.


def _own(matrix: Curvature, array: Value) -> Stored:
    return Stored(matrix.n, array.offset(matrix.row * matrix.n))


def _follow_row(f: Function, work: Record, hessian: Curvature, free: Value, shifts: Value) -> None:
    moving, shift = _own(hessian, free.to(BOOL)), _own(hessian, shifts)
    read_diagonal(hessian, work.diagonal)
    work.scale[:] = where(moving & (work.diagonal > 0.0), 1.0 / sqrt(work.diagonal), 0.0)
    multiply(hessian, shift, work.slope)
    definite = solve(hessian, work.scale, work.slope, f.constant(False, BOOL), shift)
    shift[:] = where(definite & isfinite(shift), shift, 0.0)


def _fall_along_row(f: Function, work: Record, matrix: Curvature, axes: Value) -> None:
    axis = _own(matrix, axes)
    read_diagonal(matrix, work.diagonal)
    work.scale[:] = where(work.diagonal.differs(0.0), 1.0 / sqrt(abs(work.diagonal)), 1.0)
    with f.when(~solve(matrix, work.scale, axis, f.constant(False, BOOL), work.move)):
        softest(matrix, work.scale, axis)
        axis[:] = axis * work.scale


def _invert_row(
    f: Function, work: Record, matrix: Curvature, used: Value, roots: Value, *outputs: Value
) -> None:
    (variances, inflations), root = outputs, roots.offset(matrix.row * matrix.n * matrix.n)
    mask = _own(matrix, used.to(BOOL))
    inflations[matrix.row] = invert(matrix, mask, work.scale, root, _own(matrix, variances))


def _descent(work: Record, hessian: Curvature, rows: Value, settings: Value) -> Descent:
    return Descent(ROW.at(hessian.n, rows, hessian.row), SETTINGS.at(hessian.n, settings), work)


def _advance_row(f: Function, work: Record, hessian: Curvature, *arguments: Value) -> None:
    rows, settings, guides, callback, waiting, done = arguments
    descent = _descent(work, hessian, rows, settings)
    with f.when(descent.row.stop.equals(waiting)):
        propose(descent, hessian, hessian._replace(batch=guides, callback=callback), done)


def _accept_row(
    f: Function, work: Record, hessian: Curvature, rows: Value, settings: Value
) -> None:
    descent = _descent(work, hessian, rows, settings)
    with f.when(descent.row.stop.equals(RUNNING)):
        receive(descent)


_ARGUMENTS: dict[Callable[..., None], list[str]] = {
    _follow_row: [POINTER] * 2,
    _fall_along_row: [POINTER],
    _invert_row: [POINTER] * 4,
    _advance_row: [POINTER] * 4 + [INT] * 2,
    _accept_row: [POINTER] * 2,
}


@cache
def _compiled(processor: Target) -> dict[str, Any]:
    module = Module()
    for body, kinds in _ARGUMENTS.items():
        f = Function(module, body.__name__, [INT, INT, POINTER, POINTER, *kinds], hot=False)
        count, n, batch, callback, *rest = f.args
        memory, room = f.call("malloc", POINTER, WORK.size(n)), Curvature.allocate(f, n)
        with f.loop(0, count) as row:
            body(f, WORK.at(n, memory), Curvature(n, batch, callback, row, room), *rest)
        f.call("free", "void", memory)
        f.call("free", "void", room)
    code = MachineCode(module, processor)
    return {b.__name__: code.function(b.__name__, 4 + len(k)) for b, k in _ARGUMENTS.items()}


def entries() -> dict[str, Any]:
    """The functions above by name, compiled on first use."""
    return _compiled(target())
