"""Evaluates formulas row by row, with machine code where that repays compiling it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, evaluate
from ..expression.evaluation import plan
from .kernel import Form, form, map_kernel, slot_value
from .machine import target

#: Rows times operations, above which NumPy takes about as long as compiling.
_WORTH_COMPILING = 3_000_000


def compute(roots: Sequence[Expression], values: Mapping[Any, Any]) -> list[NDArray[np.float64]]:
    """Each root's value. Columns' arrays broadcast together; other symbols take one number."""
    steps, shape = plan(tuple(roots)), _shape(values)
    if steps.has_loops or math.prod(shape) * len(steps.varying) > _WORTH_COMPILING:
        return compute_compiled(roots, values)
    return [np.full(shape, value, dtype=np.float64) for value in evaluate(roots, values)]


def _shape(values: Mapping[Any, Any]) -> tuple[int, ...]:
    shapes = {np.shape(value) for symbol, value in values.items() if symbol.varying}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())


@lru_cache(256)
def _form(roots: tuple[Expression, ...]) -> Form:
    return form(roots, lambda _: False)


def compute_compiled(
    roots: Sequence[Expression], values: Mapping[Any, Any]
) -> list[NDArray[np.float64]]:
    """As `compute`, always with machine code."""
    structure, slots, columns = _form(tuple(roots))
    kernel = map_kernel(structure, target())
    shape = _shape(values)
    for symbol in (*columns, *slots):
        if symbol.op == "symbol" and symbol not in values:
            raise ValueError(f"No value was given for '{symbol!r}'.")
    alive: list[Any] = []
    frame = np.empty(kernel.frame_size + 1)
    frame[: len(slots)] = [values[s] if s in values else slot_value(s, alive) for s in slots]
    kernel.before(frame.ctypes.data)

    def run(arrays: Sequence[NDArray[np.float64]], count: int) -> None:
        addresses = np.array([a.ctypes.data for a in arrays], dtype=np.int64)
        kernel.rows(frame.ctypes.data, addresses.ctypes.data, count, None)

    inputs = [np.ravel(np.broadcast_to(np.asarray(values[c], float), shape)) for c in columns]
    rows = math.prod(shape)
    outputs = [np.empty(rows) for _ in roots]
    whole = rows - rows % kernel.width
    run([*inputs, *outputs], whole)
    if whole < rows:
        rest = np.empty((len(outputs), kernel.width))
        run([*(np.resize(c[whole:], kernel.width) for c in inputs), *rest], kernel.width)
        for output, tail in zip(outputs, rest, strict=True):
            output[whole:] = tail[: rows - whole]
    return [output.reshape(shape) for output in outputs]
