"""Compiled sums of formulas over tables of data, with derivatives, for batches of points."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, Order, Symbol
from .driver import CHUNK, Header, runner
from .kernel import Form, Structure, slot_value, sum_kernel
from .machine import address_of, target, thread_count

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Level = Order | Literal["value"]
Derivatives = tuple[Array, Any, Any]
_ROWS_FOR_A_THREAD = 200_000


@dataclass(frozen=True)
class Table:
    """Columns of one or more datasets, end to end: dataset d is rows offsets[d]:offsets[d + 1].

    A `shared` column is the same for every dataset, and stored once. A table of one dataset
    serves for all.
    """

    columns: Mapping[Any, Array]
    offsets: Indices
    shared: frozenset[Any] = field(default_factory=frozenset)

    @classmethod
    def single(cls, columns: Mapping[Any, Any], rows: int) -> Table:
        """One dataset."""
        contiguous = {key: np.ascontiguousarray(c, dtype=np.float64) for key, c in columns.items()}
        return cls(contiguous, np.array([0, rows], dtype=np.int64))

    @property
    def datasets(self) -> int:
        return len(self.offsets) - 1

    def dataset(self, index: int) -> Table:
        """One of the datasets, on its own."""
        start, stop = self.offsets[index : index + 2] if self.datasets > 1 else self.offsets
        columns = {k: c if k in self.shared else c[start:stop] for k, c in self.columns.items()}
        return Table.single(columns, stop - start)

    def record(self, keys: Sequence[Expression]) -> list[int]:
        """What the driver needs. Machine code checks nothing, so all is checked here."""
        offsets = self.offsets
        assert offsets.dtype == np.int64 and offsets.flags.c_contiguous and offsets[0] >= 0
        record = [self.datasets - 1, offsets.ctypes.data]
        for key in keys:
            column, shared = self.columns[key], key in self.shared
            assert column.dtype == np.float64 and column.flags.c_contiguous
            assert len(column) >= (np.diff(offsets).max() if shared else offsets[-1])
            record += [column.ctypes.data, int(not shared)]
        return record


NO_DATA = Table.single({}, 0)


class _Group:
    """The formulas that share a structure, and what goes into their slots."""

    def __init__(
        self, forms: dict[int, Form], index: Mapping[Any, int], values: Mapping[Any, float]
    ) -> None:
        self.forms = forms
        self.alive: list[Any] = []
        known = dict(values)

        def constant(leaf: Expression) -> float:
            if leaf not in known:
                known[leaf] = 0.0 if leaf in index else slot_value(leaf, self.alive)
            return known[leaf]

        slots = [f.slots for f in forms.values()]
        self.inputs = np.array([[index.get(s, -1) for s in row] for row in slots], dtype=np.int64)
        self.constants = np.array([[constant(s) for s in row] for row in slots], dtype=np.float64)


class _Layout:
    """Where each result of each kernel goes in a row of outputs: value, gradient, matrix."""

    def __init__(self, program: Program, level: Level) -> None:
        n = len(program.inputs)
        self.kernels = [sum_kernel(s, level, program.target) for s in program.groups]
        self.sources, self.targets = [], []
        for kernel, group in zip(self.kernels, program.groups.values(), strict=True):
            mirrored = np.flatnonzero((kernel.second >= 0) & (kernel.first != kernel.second))
            first = np.concatenate([kernel.first, kernel.second[mirrored]])
            second = np.concatenate([kernel.second, kernel.first[mirrored]])
            inputs = np.column_stack([group.inputs, np.full(len(group.inputs), -1)])
            self.sources.append(np.concatenate([kernel.sources, kernel.sources[mirrored]]))
            self.targets.append(1 + inputs[:, first] + n * (1 + inputs[:, second]))
        self.size = {"value": 1, "gradient": 1 + n}.get(level, 1 + n + n * n)
        if program.sparse and self.size > 1 + n:
            dense_part = np.arange(1 + n)
            diagonal = 1 + n + np.arange(n) * (n + 1)
            used = np.unique(np.concatenate([dense_part, diagonal, *map(np.ravel, self.targets)]))
            self.targets = [np.searchsorted(used, t) for t in self.targets]
            columns, self.rows = np.divmod(used[1 + n :] - 1 - n, n)
            self.starts, self.size = np.searchsorted(columns, np.arange(n + 1)), len(used)
        self.targets = [np.ascontiguousarray(t, dtype=np.int64) for t in self.targets]


class Program:
    """The sum of some formulas as a function of `inputs`; other symbols take `values`.

    It holds no data, so one program serves a likelihood and all its toys. A level of derivatives
    is compiled when it is first asked for.
    """

    def __init__(
        self,
        forms: Sequence[Form],
        inputs: Sequence[Symbol],
        values: Mapping[Any, float],
        *,
        sparse: bool = False,
    ) -> None:
        self.inputs, self.sparse, self.target = inputs, sparse, target()
        alike: dict[Structure, dict[int, Form]] = defaultdict(dict)
        for k, one in enumerate(forms):
            alike[one.structure][k] = one
        index = {symbol: k for k, symbol in enumerate(inputs)}
        self.groups = {s: _Group(members, index, values) for s, members in alike.items()}
        self._layouts: dict[Level, _Layout] = {}

    def layout(self, level: Level) -> _Layout:
        if level not in self._layouts:
            self._layouts.setdefault(level, _Layout(self, level))
        return self._layouts[level]


class BoundProgram:
    """A program with a table for each of its formulas."""

    def __init__(self, program: Program, tables: Sequence[Table]) -> None:
        self.program, self._tables, self._run = program, tables, runner(program.target)
        self._records, self._large = [], []
        for group in program.groups.values():
            records = [tables[k].record(f.columns) for k, f in group.forms.items()]
            self._records.append(np.array(records, dtype=np.int64))
            single = all(tables[k].datasets == 1 for k in group.forms)
            rows = [int(tables[k].offsets[-1]) for k in group.forms]
            self._large.append(rows if single and max(rows) >= _ROWS_FOR_A_THREAD else None)
        self._calls: dict[Level, tuple[_Layout, list[Any]]] = {}

    def _prepare(self, level: Level) -> tuple[_Layout, list[Any]]:
        layout, calls = self.program.layout(level), []
        for k, group in enumerate(self.program.groups.values()):
            jobs, large = len(group.forms), self._large[k]
            # Large tables get a call each, which threads can share.
            for first, count in [(j, 1) for j in range(jobs)] if large else [(0, jobs)]:
                header = Header(
                    *layout.kernels[k].header,  # type: ignore[call-arg]
                    count,
                    group.inputs.shape[1],
                    self._records[k].shape[1] // 2 - 1,
                    len(self.program.inputs),
                    layout.size,
                    address_of(group.inputs[first:]),
                    address_of(group.constants[first:]),
                    len(layout.sources[k]),
                    address_of(layout.sources[k]),
                    address_of(layout.targets[k][first:]),
                    address_of(self._records[k][first:]),
                )
                packed = np.array(header, dtype=np.int64)
                calls.append((address_of(packed), large[first] if large else 0, header, packed))
        return self._calls.setdefault(level, (layout, calls))

    def __call__(self, level: Level, points: Array, which: Indices | None = None) -> Derivatives:
        """The (B,) values, the (B, n) gradients and the matrices; None for what `level` leaves out.

        The matrices are (B, n, n), or a list of sparse ones.
        """
        outputs, n = self.outputs(level, points, which), len(self.program.inputs)
        values, gradients = outputs[:, 0], None if level == "value" else outputs[:, 1 : n + 1]
        if level in ("value", "gradient"):
            return values, gradients, None
        if not self.program.sparse:
            return values, gradients, outputs[:, 1 + n :].reshape(len(outputs), n, n)
        from scipy.sparse import csc_array

        layout = self.program.layout(level)
        pattern = layout.rows, layout.starts
        return values, gradients, [csc_array((row[1 + n :], *pattern), (n, n)) for row in outputs]

    def outputs(self, level: Level, points: Array, which: Indices | None = None) -> Array:
        """A row of outputs for each point: the value, then the gradient, then the matrix."""
        layout, calls = self._calls.get(level) or self._prepare(level)
        points = np.asarray(points, dtype=np.float64)
        count, size = points.shape
        if size != len(self.program.inputs) or (which is not None and len(which) != count):
            raise ValueError(f"Expected {len(self.program.inputs)} values and a dataset a point.")
        outputs = np.zeros((count, layout.size))
        source, destination = points.tobytes(), address_of(outputs)
        chosen = None if which is None else np.asarray(which, dtype=np.int64).tobytes()
        for address, rows, header, _ in calls:
            threads = min(thread_count(), 2 * rows // _ROWS_FOR_A_THREAD) if rows else 1
            if threads < 2:
                self._run(address, source, count, chosen, destination, None, None, 1)
                continue
            stored = np.zeros((rows // CHUNK + 1, header.sum_count))
            for b in range(count):
                claims = np.zeros(len(stored), dtype=np.int64)
                shared = address, points[b].tobytes(), 1, None, address_of(outputs[b])
                self._run_threads((*shared, address_of(stored), address_of(claims)), threads)
        return outputs

    def _run_threads(self, shared: tuple[Any, ...], count: int) -> None:
        # Threads made on the spot cost little beside such a sum, and survive no fork.
        threads = [threading.Thread(target=self._run, args=(*shared, 0)) for _ in range(1, count)]
        try:
            for thread in threads:
                thread.start()
            self._run(*shared, 0)
        finally:
            for thread in threads:
                if thread.ident is not None:
                    thread.join()
        self._run(*shared, 1)
