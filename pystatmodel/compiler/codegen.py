"""Graph to IR. Each loop becomes a function, and holds only the nodes that change within it.

Values pass between functions through the frame, an array of doubles that begins with the slots.
Every loop has the signature (frame, columns, count, sums); it runs over whole vectors, so the
columns must reach the next multiple of its width.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from ..expression.graph import BINDERS, Expression, is_inside, ordered
from ..expression.loops import POINTS
from . import instructions, quadrature
from .instructions import as_array, as_number
from .ir import DOUBLE, INT, POINTER, Function, Module, Value, vector
from .machine import Target

_LOOP_SIGNATURE = [POINTER, POINTER, INT, POINTER]
#: Rows whose slopes are gathered for one matrix product.
_BLOCK = 256
#: Nodes in a loop that counts as long.
_LONG = 450


class Generator:
    """The module and the frame of one kernel."""

    def __init__(self, slots: Sequence[Expression], processor: Target) -> None:
        self.module, self.processor = Module(), processor
        self.frame_size = len(slots)
        self.before = Scope(self, "before", [POINTER], lambda n: not n.varying, hot=False)
        self.before.places = {slot: k for k, slot in enumerate(slots)}

    def allocate(self, count: int) -> int:
        self.frame_size += count
        return self.frame_size - count

    def library(self, function: Function, name: str) -> Value:
        return function.pointer(quadrature.library(self.processor).address(name))


class Scope:
    """One function, and the nodes that it computes itself; the rest come from its parent."""

    def __init__(
        self,
        generator: Generator,
        name: str,
        signature: Sequence[str],
        owns: Callable[[Expression], bool],
        parent: Scope | None = None,
        *,
        hot: bool = True,
    ) -> None:
        self.generator, self.owns, self.parent, self.width = generator, owns, parent, 1
        self.function = Function(generator.module, name, signature, hot)
        self.frame = self.function.args[0]
        self.values: dict[Expression, Value] = {}
        #: Nodes whose value is in the frame.
        self.places: dict[Expression, int] = {}

    def export(self, n: Expression) -> int:
        """Where in the frame the node's value is, for other functions."""
        if n not in self.places:
            if self.parent and not self.owns(n):
                return self.parent.export(n)
            value = as_number(self.value(n))
            self.places[n] = self.generator.allocate(1)
            self.frame[self.places[n]] = value
        return self.places[n]

    def value(self, n: Expression) -> Value:
        if n.op == "constant":
            return self.function.constant(n.payload, vector(DOUBLE, self.width))
        if n not in self.values:
            if n in self.places:
                self.values[n] = self.frame[self.places[n]]
            elif self.parent and not self.owns(n):
                place = self.parent.export(n)
                with self.function.at_entry():
                    self.values[n] = self.frame[place].splat(self.width)
            else:
                self.compute([n])
        return self.values[n]

    def _pending(self, n: Expression) -> bool:
        return n not in self.values and n not in self.places and bool(n.args) and self.owns(n)

    def _needs(self, n: Expression) -> Sequence[Expression]:
        if not self._pending(n):
            return ()
        if n.op not in BINDERS:
            return n.args
        return [*outside(n.args[1:2], lambda m: is_inside(m, n.args[0])), *n.args[2:]]

    def compute(self, roots: Sequence[Expression]) -> None:
        """Emit what `roots` need. Sums over one domain share a loop if none waits for another."""
        needs: dict[Expression, Sequence[Expression]] = {}
        nodes = ordered(roots, lambda n: needs.setdefault(n, self._needs(n)))
        stage: dict[Expression, int] = {}
        groups = defaultdict(list)
        for n in filter(self._pending, nodes):
            stage[n] = max(stage.get(a, 0) for a in needs[n]) + (n.op in BINDERS)
            if n.op in ("sum", "table"):
                groups[stage[n], n.op, n.args[0], n.args[2]].append(n)
        for n in sorted(stage, key=stage.__getitem__):
            if n.op == "mesh":
                self._mesh(n)
            elif n.op == "grid":
                continue
            elif n.op not in BINDERS:
                self.values[n] = instructions.emit(n.op, [self.value(a) for a in n.args])
            elif self._pending(n):
                self._over_domain(groups[stage[n], n.op, n.args[0], n.args[2]])

    def _address(self, memory: Value) -> Value:
        return memory.cast("ptrtoint", INT).cast("sitofp", DOUBLE)

    def _inner(self, variable: Expression, bodies: Sequence[Expression]) -> Loop:
        return Loop(self, [variable], bodies, lambda n: variable in n.varying)

    def _mesh(self, n: Expression) -> None:
        variable, body, lower_end, upper_end, *breaks = n.args
        probe = self._inner(variable, [body])
        probe.store_each()
        mesh = self.frame.offset(self.generator.allocate(quadrature.MESH_SIZE))
        mesh[1], mesh[2] = as_number(self.value(lower_end)), as_number(self.value(upper_end))
        for k, point in enumerate(breaks):
            mesh[quadrature.POINTS_AT + k] = as_number(self.value(point))
        refine = self.generator.library(self.function, "refine")
        arguments = probe.function.address, self.frame, mesh, len(breaks), n.payload == "table"
        self.function.call(refine, "void", *arguments)
        self.values[n] = self._address(mesh)

    def _over_domain(self, members: list[Expression]) -> None:
        function, (variable, _, domain) = self.function, members[0].args
        if domain.op == "grid":
            points, weights = (as_array(self.value(a)) for a in domain.args)
            count = points[0].cast("fptosi", INT)
            points, weights = points.offset(1), weights.offset(1)
        else:
            mesh = as_array(self.value(domain))
            points, weights = mesh.offset(quadrature.POINTS_AT), mesh.offset(quadrature.WEIGHTS_AT)
            count = quadrature.panel_count(mesh) * POINTS
        loop = self._inner(variable, [member.args[1] for member in members])
        columns = function.local(POINTER, len(members) + 1)
        columns[0] = points
        if members[0].op == "table":
            loop.store_each()
            allocate = self.generator.allocate
            tables = [self.frame.offset(allocate(quadrature.TABLE_SIZE)) for _ in members]
            for k, table in enumerate(tables):
                columns[k + 1] = table
            function.call(loop.function, "void", self.frame, columns, count, self.frame)
            for member, table in zip(members, tables, strict=True):
                to_powers = self.generator.library(function, "to_powers")
                function.call(to_powers, "void", table, count // POINTS)
                self.values[member] = self._address(table)
            return
        loop.add_up(loop.bodies, weighted=True)
        columns[1] = weights
        lanes = self.frame.offset(self.generator.allocate(len(members) * loop.width))
        first = self.generator.allocate(len(members))
        function.clear(lanes, len(members) * loop.width)
        function.call(loop.function, "void", self.frame, columns, count, lanes)
        with function.loop(0, len(members)) as index:
            row = lanes.offset(index * loop.width)
            self.frame[index + first] = sum((row[j] for j in range(1, loop.width)), row[0])
        self.places.update({member: first + k for k, member in enumerate(members)})


def outside(roots: Sequence[Expression], inside: Callable[[Expression], bool]) -> list[Expression]:
    """The nodes that a loop over `roots` reads, but does not change."""
    return [n for n in ordered(roots, lambda n: n.args if inside(n) else ()) if _is_read(n, inside)]


def _is_read(n: Expression, inside: Callable[[Expression], bool]) -> bool:
    return not inside(n) and n.op not in ("constant", "variable")


class Loop(Scope):
    """A loop over columns. It runs on vectors unless it holds other loops, which then do."""

    def __init__(
        self,
        parent: Scope,
        columns: Sequence[Expression],
        bodies: Sequence[Expression],
        owns: Callable[[Expression], bool],
    ) -> None:
        generator = parent.generator
        name = f"loop{len(generator.module.functions)}"
        super().__init__(generator, name, _LOOP_SIGNATURE, owns, parent)
        self.columns, self.bodies = columns, bodies
        nodes = ordered(bodies, lambda n: n.args if owns(n) else ())
        nested = any(n.op in BINDERS and owns(n) for n in nodes)
        processor = generator.processor
        self.width = (
            1 if nested else processor.long_width if len(nodes) > _LONG else processor.width
        )
        self.type = vector(DOUBLE, self.width)

    def _at(self, column: int, row: Value) -> Value:
        with self.function.at_entry():
            start = self.function.args[1].to(POINTER)[column]
        return start.offset(row).to(self.type)

    def _read_row(self, row: Value) -> None:
        self.values.update({c: self._at(k, row)[0] for k, c in enumerate(self.columns)})
        if self.width == 1:
            self.compute(self.bodies)  # together, so that inner loops are shared

    def store_each(self) -> None:
        """Write each body's values to a column of its own, after the columns read."""
        with self.function.loop(0, self.function.args[2], self.width) as row:
            self._read_row(row)
            for k, body in enumerate(self.bodies):
                self._at(len(self.columns) + k, row)[0] = as_number(self.value(body))

    def add_up(
        self,
        terms: Sequence[Expression],
        *,
        weighted: bool = False,
        grams: Sequence[Sequence[Expression]] = (),
    ) -> None:
        """Add each term to its vector of sums; weights follow the columns read.

        For each (weight, *slopes) in `grams`, Σ weight · s sᵀ is added to a matrix after those.
        """
        function, count = self.function, self.function.args[2]
        sums = function.args[3].to(self.type)
        logs = {
            k: instructions.LogarithmSum(function, self.width)
            for k, term in enumerate(terms)
            if term.op == "log" and self.width > 1 and not weighted
        }
        buffers = [self.generator.allocate(2 * len(gram) * _BLOCK) for gram in grams]
        step = _BLOCK if grams else 2**62
        with function.loop(0, count, step) as first:
            last = (first + step).at_most(count)
            with function.loop(first, last, self.width) as row:
                self._read_row(row)
                weight = self._at(len(self.columns), row)[0] if weighted else None
                for k, term in enumerate(terms):
                    if k not in logs:
                        value = as_number(self.value(term))
                        sums[k] = sums[k] + (value if weight is None else value * weight)
                for buffer, (factor, *slopes) in zip(buffers, grams, strict=True):
                    here = self.frame.offset(row - first + buffer)
                    for k, slope in enumerate(slopes):
                        value = as_number(self.value(slope))
                        here.offset(k * _BLOCK).to(self.type)[0] = value
                        value = value * as_number(self.value(factor))
                        here.offset((k + len(slopes)) * _BLOCK).to(self.type)[0] = value
                for k, total in logs.items():
                    total.add(as_number(self.value(terms[k].args[0])), sums.offset(k))
            matrix = sums.offset(len(terms)).to(DOUBLE)
            for buffer, gram in zip(buffers, grams, strict=True):
                size = len(gram) - 1
                left, right = (self.frame.offset(buffer + k * size * _BLOCK) for k in (0, 1))
                instructions.add_inner_products(matrix, left, right, size, last - first, _BLOCK)
                matrix = matrix.offset(size * size)
        for k, total in logs.items():
            sums[k] = sums[k] + total.result()
