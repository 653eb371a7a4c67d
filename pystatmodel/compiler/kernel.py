"""Kernels, cached by structure: formulas that differ only in their leaves share machine code."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, Order, Symbol, derivatives, lift, ordered
from ..expression.graph import node
from .codegen import Generator, Loop, Scope, outside
from .instructions import as_number
from .ir import POINTER
from .lowering import lower
from .machine import MachineCode, Target

_KERNELS_KEPT = 256
# These stay in the structure, where they simplify derivatives; other numbers become slots.
_LITERALS = frozenset({0.0, 0.5, 1.0, 2.0, math.inf})


class Structure:
    """Formulas without their leaves' identities. Hashed once, as it can be long."""

    def __init__(self, entries: tuple[Any, ...]) -> None:
        self.entries, self._hash = entries, hash(entries)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self.entries == other.entries

    def __reduce__(self) -> Any:
        return Structure, (self.entries,)  # hashes of strings differ between processes

    def rebuild(self) -> tuple[list[Expression], list[Symbol], list[Symbol], list[Symbol]]:
        """The roots, and placeholders for the slots, for the inputs among them, and the columns."""
        nodes: list[Expression] = []
        leaves: dict[str, list[Symbol]] = {"slot": [], "input": [], "column": []}
        for op, args, payload in self.entries[:-1]:
            if op in leaves:
                leaf = Symbol(op, column=op == "column")
                nodes.append(leaf)
                for kind in {op, "slot" if op == "input" else op}:
                    leaves[kind].append(leaf)
            elif op == "constant":
                nodes.append(lift(float(payload)))
            else:
                nodes.append(node(op, tuple([nodes[k] for k in args]), payload))
        return [nodes[k] for k in self.entries[-1]], *leaves.values()  # type: ignore[return-value]


class Form(NamedTuple):
    """Formulas as a structure, and the leaves that fill it."""

    structure: Structure
    #: Symbols, numbers and arrays.
    slots: tuple[Expression, ...]
    columns: tuple[Expression, ...]


def form(roots: Sequence[Expression], is_input: Callable[[Symbol], bool]) -> Form:
    """Separate `roots` from their leaves. Derivatives will be taken in the inputs."""
    position: dict[Expression, int] = {}
    entries: list[Any] = []
    slots, columns = [], []
    for n in ordered(roots):
        position[n] = len(entries)
        if isinstance(n, Symbol) and n.varying:
            columns.append(n)
            entries.append(("column", (), None))
        elif n.op == "constant" and (abs(n.payload) in _LITERALS or n.payload != n.payload):
            entries.append(("constant", (), str(n.payload)))
        elif n.op in ("symbol", "constant", "array"):
            slots.append(n)
            entries.append(("input" if isinstance(n, Symbol) and is_input(n) else "slot", (), None))
        else:
            entries.append((n.op, tuple([position[a] for a in n.args]), n.payload))
    entries.append(tuple(position[root] for root in roots))
    return Form(Structure(tuple(entries)), tuple(slots), tuple(columns))


def slot_value(leaf: Expression, alive: list[Any]) -> float:
    """What a number or an array puts in its slot. An array's memory is added to `alive`."""
    if leaf.op == "constant":
        return float(leaf.payload)
    alive.append(np.concatenate([[leaf.payload.size], leaf.payload.ravel()]))
    return float(alive[-1].ctypes.data)


class SumKernel(NamedTuple):
    """One formula that may hold sums over rows, with its derivatives."""

    code: MachineCode
    #: before, rows and after; frame size, width, sum count, and where sums and results lie.
    header: tuple[int, ...]
    #: For each result, the slots it is a derivative in; −1 for none.
    first: NDArray[np.int64]
    second: NDArray[np.int64]


@lru_cache(_KERNELS_KEPT)
def sum_kernel(structure: Structure, order: Order | Literal["value"], target: Target) -> SumKernel:
    (root,), slots, inputs, columns = structure.rebuild()
    results, index = {(-1, -1): root}, {slot: k for k, slot in enumerate(slots)}
    if order != "value":
        first, second = derivatives(root, inputs, order)
        results |= {(index[a], -1): value for a, value in first.items()}  # type: ignore[index]
        results |= {(index[a], index[b]): v for (a, b), v in second.items()}  # type: ignore[index]
    outputs = lower(list(results.values()))

    late: dict[Expression, None] = {}
    for n in ordered(outputs):
        if n.op == "row_sum" or any(a in late for a in n.args):
            late[n] = None
    sums = [n for n in late if n.op == "row_sum"]
    generator = Generator(slots, target)
    rows = _row_loop(
        generator, columns, [n.args[0] for n in sums], outside(outputs, late.__contains__)
    )
    rows.add_up(weighted=False)
    after = Scope(generator, "after", [POINTER], late.__contains__, generator.before, hot=False)
    sums_at, results_at = generator.allocate(len(sums)), generator.allocate(len(outputs))
    after.places = {n: sums_at + k for k, n in enumerate(sums)}
    after.compute(outputs)
    for k, output in enumerate(outputs):
        after.frame[results_at + k] = as_number(after.value(output))

    code = MachineCode(generator.module, target)
    addresses = [code.address(s.function.name) for s in (generator.before, rows, after)]
    header = (*addresses, generator.frame_size, rows.width, len(sums), sums_at, results_at)
    return SumKernel(code, header, *np.array(list(results), dtype=np.int64).T)


def _row_loop(
    generator: Generator,
    columns: Sequence[Expression],
    bodies: Sequence[Expression],
    also_needed: Sequence[Expression] = (),
) -> Loop:
    def per_row(n: Expression) -> bool:
        return bool(n.varying)

    generator.before.compute([*outside(bodies, per_row), *also_needed])
    return Loop(generator.before, columns, bodies, per_row)


class MapKernel(NamedTuple):
    """Formulas with one value for each row."""

    code: MachineCode
    before: Any
    rows: Any
    frame_size: int
    width: int


@lru_cache(_KERNELS_KEPT)
def map_kernel(structure: Structure, target: Target) -> MapKernel:
    roots, slots, _, columns = structure.rebuild()
    generator = Generator(slots, target)
    rows = _row_loop(generator, columns, lower(roots))
    rows.store_each()
    code = MachineCode(generator.module, target)
    before, loop = code.function("before", 1), code.function(rows.function.name, 4)
    return MapKernel(code, before, loop, generator.frame_size, rows.width)
