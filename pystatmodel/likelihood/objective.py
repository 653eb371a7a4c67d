"""The sum of some terms, as the minimisers see it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..compiler import BoundProgram, Form, Level, Program
from ..compiler.machine import Target, target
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
        self._arrays = [self._placed(term) for term in terms if not term.compiled]
        self._is_one_array = len(terms) == 1 and any(
            len(places) == len(free) for *_, places in self._arrays
        )
        systematics = {p for term in terms for p in term.systematics()}
        self.systematics = tuple(k for k, p in enumerate(free) if p in systematics)
        self.has_fisher = any(term.has_information for term, *_ in self._arrays)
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

    def _placed(self, term: Term) -> tuple[Term, Array, Any, Any]:
        """The term, all its values, which of them are free, and where those are in a point."""
        own = [k for k, p in enumerate(term.parameters) if not p.fixed]
        places = [self._index[p] for p in term.free_parameters]
        values = np.array([self.values[p] for p in term.parameters], dtype=np.float64)
        return term, values, np.array(own, dtype=np.intp), np.array(places, dtype=np.intp)

    @cached_property
    def _information(self) -> list[tuple[BoundProgram, Level]]:
        kinds: dict[Level, list[Job]] = {}
        for term in self.terms:
            level: Level = "outer" if term.has_information else "hessian"
            kinds.setdefault(level, []).extend(self._jobs.get(term, ()))
        return [(self._bind(jobs), level) for level, jobs in kinds.items()]

    def _evaluate(self, level: Level, points: Array, which: Indices | None) -> tuple[Any, Any, Any]:
        n = len(self.free)
        parts = self._information if level == "outer" else [(self._main, level)]
        value: Any = None
        gradient: Any = None
        matrix: Any = None
        for program, own_level in () if self._is_one_array else parts:
            outputs = program(own_level, points, which)
            found: Any = (
                None if level in ("value", "gradient") else program.matrices(own_level, outputs)
            )
            if value is None:
                value, gradient, matrix = outputs[:, 0], outputs[:, 1 : n + 1], found
            else:
                value, gradient = value + outputs[:, 0], gradient + outputs[:, 1 : n + 1]
                matrix = list(map(operator.add, matrix, found)) if self.sparse else matrix + found
        for term, values, own, places in self._arrays:
            full = np.repeat(values[None], len(points), axis=0)
            full[:, own] = points[:, places]
            found = term.evaluate(level, full, which if term.datasets > 1 else None)
            if value is None:
                value, gradient, matrix = (*found, None, None)[:3]
                continue
            value += found[0]
            everything = len(places) == n  # both are sorted by name, so no scatter is needed
            if level != "value":
                gradient[:, np.s_[:] if everything else places] += found[1]
            if matrix is not None:
                matrix[np.s_[:] if everything else np.s_[:, places[:, None], places]] += found[2]
        if self._guard:
            value += self._guard("value", points, which)[:, 0]
        return np.where(value > -np.inf, value + self.offset, np.inf), gradient, matrix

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
        for term, values, own, places in self._arrays:
            if used := {position[p]: k for k, p in enumerate(term.systematics()) if p in position}:
                full = np.repeat(values[None], len(points), axis=0)
                full[:, own] = points[:, places]
                found = term.floors(full, which if term.datasets > 1 else None)
                floors[:, list(used)] += found[:, list(used.values())]
        return floors

    def barrier(self, points: Array) -> tuple[Array, Array, Any]:
        outputs, n = self._barrier("hessian", points), len(self.free)
        return outputs[:, 0], outputs[:, 1 : n + 1], self._barrier.matrices("hessian", outputs)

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
