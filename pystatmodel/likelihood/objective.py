"""The sum of some terms, as the minimisers see it."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from ..compiler import BoundProgram, Form, Level, Program
from ..compiler.machine import Target, target
from ..compiler.program import Derivatives
from ..fitting import Objective, Smoothness
from ..fitting.objective import SYSTEMATIC_GRID, Array, Indices
from ..model.pdf import Resolved
from ..model.variables import Parameter
from .term import Job, Term

_SPARSE_FROM = 250


@lru_cache(64)
def _program(
    forms: tuple[Form, ...],
    free: tuple[Parameter, ...],
    fixed: tuple[tuple[Parameter, float], ...],
    sparse: bool,
    processor: Target,
) -> Program:
    return Program(forms, free, dict(fixed), sparse=sparse)


def _added(a: Derivatives, b: Derivatives) -> Derivatives:
    matrices = list(map(operator.add, a[2], b[2])) if isinstance(a[2], list) else a[2] + b[2]
    return a[0] + b[0], a[1] + b[1], matrices


class _ArrayTerm:
    """A term that does its own algebra, and where its free parameters are among all of them."""

    def __init__(self, term: Term, index: Mapping[Parameter, int], values: Resolved) -> None:
        self.term = term
        self._values = np.array([[values[p] for p in term.parameters]], dtype=np.float64)
        self._own = np.flatnonzero([not p.fixed for p in term.parameters])
        self._places = np.array([index[p] for p in term.free_parameters], dtype=np.intp)
        #: Both lists are sorted by name, so its results then need no rearranging.
        self.has_all = len(self._places) == len(index)

    def arguments(self, points: Array, which: Indices | None) -> tuple[Array, Indices | None]:
        full = self._values.repeat(len(points), axis=0)
        full[:, self._own] = points[:, self._places]
        return full, which if self.term.datasets > 1 else None

    def evaluate(self, level: Level, points: Array, which: Indices | None) -> Any:
        return (*self.term.evaluate(level, *self.arguments(points, which)), None, None)[:3]

    def add_to(self, total: Derivatives, own: Derivatives) -> None:
        places = self._places
        cells: Any = ((), (), ()) if self.has_all else ((), (places,), (places[:, None], places))
        for whole, part, cell in zip(total, own, cells, strict=True):
            if whole is not None:
                whole[:, *cell] += part


class TermsObjective(Objective):
    """Σ terms + `offset` as a function of `free`; other parameters keep their `values`."""

    def __init__(
        self,
        terms: Sequence[Term],
        free: Sequence[Parameter],
        values: Resolved,
        *,
        offset: float = 0.0,
        sparse: bool | None = None,
    ) -> None:
        self.terms, self.free, self.values, self.offset = terms, tuple(free), values, offset
        self.names = tuple(p.name for p in free)
        self.start = np.array([values[p] for p in free], dtype=np.float64)
        self.lower = np.array([p.lower for p in free], dtype=np.float64)
        self.upper = np.array([p.upper for p in free], dtype=np.float64)
        self.datasets = max((term.datasets for term in terms), default=1)
        self.events = max(1.0, sum(term.events for term in terms))
        self.coarseness = max((term.coarseness for term in terms), default=0.0)
        self._index = {p: k for k, p in enumerate(free)}
        self._fixed = tuple((p, v) for p, v in values.items() if p not in self._index)
        self._jobs = {term: term.jobs() for term in terms if term.compiled}
        self._arrays = [_ArrayTerm(t, self._index, values) for t in terms if not t.compiled]
        self._is_one_array = len(terms) == 1 and any(part.has_all for part in self._arrays)
        systematics = {p for term in terms for p in term.systematics()}
        self.systematics = tuple(k for k, p in enumerate(free) if p in systematics)
        self.has_fisher = any(part.term.has_information for part in self._arrays)
        self.sparse = self._is_sparse() if sparse is None else sparse
        self._main = self._bind([job for term in terms for job in self._jobs.get(term, ())])
        guards = [job for term in terms for job in term.guards()]
        self._guard = self._bind(guards) if guards else None
        self.has_barrier = bool(guards) and not self.sparse
        roughness = [term.smoothness() for term in terms]
        self.smoothness = min((level for level, _ in roughness), default=Smoothness.EXACT)
        rough = {p for _, found in roughness for p in found}
        self.rough = tuple(k for k, p in enumerate(free) if p in rough)

    def _is_sparse(self) -> bool:
        n = len(self.free)
        if n <= _SPARSE_FROM or self._arrays:
            return False
        forms = (form for jobs in self._jobs.values() for form, _ in jobs)
        return sum(sum(s in self._index for s in f.slots) ** 2 for f in forms) < n * n / 4

    def _bind(self, jobs: Sequence[Job]) -> BoundProgram:
        forms = tuple(form for form, _ in jobs)
        program = _program(forms, self.free, self._fixed, self.sparse, target())
        return BoundProgram(program, [table for _, table in jobs])

    @cached_property
    def _information(self) -> list[tuple[BoundProgram, Level]]:
        kinds: dict[Level, list[Job]] = {}
        for term in self.terms:
            level: Level = "outer" if term.has_information else "hessian"
            kinds.setdefault(level, []).extend(self._jobs.get(term, ()))
        return [(self._bind(jobs), level) for level, jobs in kinds.items()]

    def _evaluate(self, level: Level, points: Array, which: Indices | None) -> Derivatives:
        arrays = self._arrays
        if self._is_one_array:
            total, arrays = arrays[0].evaluate(level, points, which), []
        elif level == "outer":
            total = reduce(
                _added, (program(own, points, which) for program, own in self._information)
            )
        else:
            total = self._main(level, points, which)
        for part in arrays:
            part.add_to(total, part.evaluate(level, points, which))
        value = total[0] + self.offset if self.offset else total[0]
        if self._guard:
            value += self._guard("value", points, which)[0]
        return np.where(value > -np.inf, value, np.inf), total[1], total[2]

    def value(self, points: Array, which: Indices | None = None) -> Array:
        return self._evaluate("value", points, which)[0]

    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        return self._evaluate("gradient", points, which)[:2]

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._evaluate("hessian", points, which)

    def information(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._evaluate("outer", points, which)

    @cached_property
    def precisions(self) -> Array:
        found = dict.fromkeys((self.free[k] for k in self.systematics), 0.0)
        for term in self.terms:
            single = term.dataset(0) if term.datasets > 1 else term
            for parameter, (_, error) in single.auxiliary(self.values).items():
                if parameter in found:
                    found[parameter] += error**-2
        return np.array(list(found.values()))

    def floors(self, points: Array, which: Indices | None) -> Array:
        distances = SYSTEMATIC_GRID - points[:, self.systematics, None]
        floors = self.precisions[:, None] / 2 * distances**2
        position = {self.free[k]: j for j, k in enumerate(self.systematics)}
        for part in self._arrays:
            own = part.term.systematics()
            if used := {position[p]: k for k, p in enumerate(own) if p in position}:
                found = part.term.floors(*part.arguments(points, which))
                floors[:, list(used)] += found[:, list(used.values())]
        return floors

    def barrier(self, points: Array) -> tuple[Array, Array, Any]:
        return self._barrier("hessian", points)

    @cached_property
    def _barrier(self) -> BoundProgram:
        return self._bind([job for term in self.terms for job in term.barriers()])

    def subsample(self) -> Objective | None:
        return self._subsample

    @cached_property
    def _subsample(self) -> Objective | None:
        smaller = [term.subsample() for term in self.terms]
        saved = sum(t.events for t, small in zip(self.terms, smaller, strict=True) if small)
        if saved < 0.7 * self.events:
            return None
        terms = [small or term for term, small in zip(self.terms, smaller, strict=True)]
        return TermsObjective(terms, self.free, self.values, offset=self.offset, sparse=self.sparse)


def dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
