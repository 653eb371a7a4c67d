"""Evaluates formulas row by row, with machine code where that repays compiling it."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression
from ..expression.evaluation import plan
from .kernel import form, map_kernel, slot_value
from .machine import Target, target

#: Rows times operations, above which NumPy takes about as long as compiling.
_WORTH_COMPILING = 3_000_000


def compute(
    roots: Sequence[Expression], values: Mapping[Any, Any], *, calls: int = 1
) -> list[NDArray[np.float64]]:
    """Each root's value. Columns' arrays broadcast together; other symbols take one number.

    `calls` is how many like this one are to be expected.
    """
    steps, shape = plan(tuple(roots)), _shape(values)
    if steps.has_loops or calls * math.prod(shape) * steps.cost > _WORTH_COMPILING:
        return compute_compiled(roots, values)
    return [
        value if root.args and shape and value.shape == shape else _filled(shape, value)
        for root, value in zip(roots, steps.run(values), strict=True)
    ]


def _filled(shape: tuple[int, ...], value: Any) -> NDArray[np.float64]:
    result = np.empty(shape)
    result[...] = value
    return result


def _shape(values: Mapping[Any, Any]) -> tuple[int, ...]:
    shapes = {np.shape(value) for symbol, value in values.items() if symbol.varying}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop() if shapes else ()


class _Mapping:
    """The kernel for some roots, and what their own numbers and arrays put in its slots."""

    def __init__(self, roots: tuple[Expression, ...], processor: Target) -> None:
        structure, slots, self.columns = form(roots, lambda _: False)
        self.kernel, self.alive = map_kernel(structure, processor), list[Any]()
        self.symbols = [s for s in slots if s.op == "symbol"]
        self.places = np.flatnonzero([s.op == "symbol" for s in slots])
        self.slots = np.array([0 if s.op == "symbol" else slot_value(s, self.alive) for s in slots])


_mapping = lru_cache(256)(_Mapping)


def compute_compiled(
    roots: Sequence[Expression], values: Mapping[Any, Any]
) -> list[NDArray[np.float64]]:
    """As `compute`, always with machine code."""
    mapping, shape = _mapping(tuple(roots), target()), _shape(values)
    kernel, rows = mapping.kernel, math.prod(shape)
    for symbol in (*mapping.columns, *mapping.symbols):
        if symbol not in values:
            raise ValueError(f"No value was given for '{symbol!r}'.")
    frame = np.empty(kernel.frame_size + 1)
    frame[: len(mapping.slots)] = mapping.slots
    frame[mapping.places] = [values[s] for s in mapping.symbols]
    start = frame.ctypes.data
    kernel.before(start)

    inputs = [_column(values[c], shape) for c in mapping.columns]
    outputs = [np.empty(rows) for _ in roots]

    def run(addresses: Sequence[int], count: int) -> None:
        kernel.rows(start, (ctypes.c_void_p * len(addresses))(*addresses), count, None)

    if whole := rows - rows % kernel.width:
        run([array.ctypes.data for array in (*inputs, *outputs)], whole)
    if whole < rows:  # the loop takes whole vectors, so the last rows are padded
        rest = np.empty((len(inputs) + len(outputs), kernel.width))
        for padded, column in zip(rest, inputs, strict=False):
            padded[:], padded[: rows - whole] = column[-1], column[whole:]
        run(range(first := rest.ctypes.data, first + rest.nbytes, rest.strides[0]), kernel.width)
        for k, output in enumerate(outputs, start=len(inputs)):
            output[whole:] = rest[k, : rows - whole]
    return [output.reshape(shape) for output in outputs]


def _column(value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return (np.asarray(value, float) if np.shape(value) == shape else _filled(shape, value)).ravel()
