"""Kernels, cached by structure: formulas that differ only in their leaves share machine code."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, Order, Symbol, lift, ordered
from ..expression.derivatives import Gram, derivatives_with_grams
from ..expression.graph import MAX_NODES, node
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
    nodes = ordered(roots)
    if len(nodes) > MAX_NODES // 10:  # its derivatives would be refused, but much later
        raise ValueError(f"A compiled formula may hold at most {MAX_NODES // 10} operations.")
    for n in nodes:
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
    #: The first fields of `driver.Header`.
    header: tuple[int, ...]
    #: For each entry, which result it is, and the slots it is a derivative in; −1 for none.
    sources: NDArray[np.int64]
    first: NDArray[np.int64]
    second: NDArray[np.int64]


@lru_cache(_KERNELS_KEPT)
def sum_kernel(structure: Structure, order: Order | Literal["value"], target: Target) -> SumKernel:
    (root,), slots, inputs, columns = structure.rebuild()
    index: dict[Expression, int] = {slot: k for k, slot in enumerate(slots)}
    results, grams = {(-1, -1): root}, list[Gram]()
    if order != "value":
        (first, second), grams = derivatives_with_grams(root, inputs, order)
        results |= {(index[a], -1): value for a, value in first.items()}
        results |= {(index[a], index[b]): value for (a, b), value in second.items()}
    outputs = lower([*results.values(), *(gram.scale for gram in grams)])
    factors = [lower([gram.weight, *gram.slopes.values()]) for gram in grams]

    late: dict[Expression, None] = {}
    for n in ordered(outputs):
        if n.op == "row_sum" or any(a in late for a in n.args):
            late[n] = None
    sums = [n for n in late if n.op == "row_sum"]
    generator = Generator(slots, target)
    bodies = [*(n.args[0] for n in sums), *(f for listed in factors for f in listed)]
    rows = _row_loop(generator, columns, bodies, outside(outputs, late.__contains__))
    rows.add_up(bodies[: len(sums)], grams=factors)

    after = Scope(generator, "after", [POINTER], late.__contains__, generator.before, hot=False)
    cells = sum(len(gram.slopes) ** 2 for gram in grams)
    sums_at = generator.allocate(len(sums) + cells)
    results_at = generator.allocate(len(results) + cells)
    after.places = {n: sums_at + k for k, n in enumerate(sums)}
    after.compute(outputs)
    for k, output in enumerate(outputs[: len(results)]):
        after.frame[results_at + k] = as_number(after.value(output))
    entries = [np.array([(k, *pair) for k, pair in enumerate(results)], dtype=np.int64).T]
    source, result = sums_at + len(sums), len(results)
    for gram, scale in zip(grams, outputs[len(results) :], strict=True):
        size, factor = len(gram.slopes), as_number(after.value(scale))
        with after.function.loop(0, size * size) as cell:
            after.frame[cell + (results_at + result)] = after.frame[cell + source] * factor
        (i, j), places = np.triu_indices(size), np.array([index[a] for a in gram.slopes])
        entries.append(np.array([result + i * size + j, places[i], places[j]]))
        source, result = source + size * size, result + size * size

    code = MachineCode(generator.module, target)
    addresses = [code.address(s.function.name) for s in (generator.before, rows, after)]
    sizes = generator.frame_size, rows.width, len(sums), len(sums) + cells
    return SumKernel(code, (*addresses, *sizes, sums_at, results_at), *np.hstack(entries))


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
    return MapKernel(before, loop, generator.frame_size, rows.width)
