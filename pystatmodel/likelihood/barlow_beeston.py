"""Fits of templates whose bins are uncertain (Barlow and Beeston, CPC 77 (1993) 219).

A factor multiplies each bin's expected count. Each cell in which the factors are constant is a
job of its own, so the Hessian is sparse however many bins there are.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy

from .. import fitting
from ..compiler import NO_DATA, Form, Table
from ..expression import (
    ONE,
    Expression,
    Symbol,
    derivative,
    lift,
    row_sum,
    stable,
    stable_log,
    substitute,
)
from ..expression.operations import add_up, bend, join
from ..model import PDF, positivity, projection
from ..model.columns import Array
from ..model.frozen import Frozen, memoised
from ..model.pdf import Resolved
from ..model.regions import Region, boxes
from ..model.variables import Parameter, by_name, resolve
from .binned import COUNT, SCALE, BinnedTerm, poisson_formula
from .objective import TermsObjective
from .rows import RowsTerm
from .simulated_counts import Factors, SimulatedCounts, Stencil, Total, one_row_tables
from .template_cells import Cells, factors_of, scaled, split
from .term import Job, Term, as_form
from .unbinned import WEIGHT, UnbinnedTerm

#: The most factors that one bin of the data may depend on.
_MOST_FACTORS = 64
#: Up to this ratio of effective counts, "lite" keeps RooFit's plain sum of the histograms.
_MOST_OVERSTATED = 3.0


def with_template_factors(term: RowsTerm) -> list[Term]:
    """The term, with the factors of any uncertain templates, and the terms that constrain them."""
    groups = factors_of(term.model)
    if not groups:
        return [term]
    if term.model.conditionals:
        raise ValueError(
            f"A Template cannot have an uncertainty in a model that is conditional on "
            f"'{term.model.conditionals[0].name}'. Make a Product with a PDF for it."
        )
    if isinstance(term, BinnedTerm):
        ends = [
            [term.table.columns[end] for end in side]
            for side in zip(*term.box.values(), strict=True)
        ]
        lower, upper = np.transpose(ends, (0, 2, 1))
        size = float(term.observed.counts.sum())
    else:
        listed = [list(box.values()) for box in boxes(term.region, term.model.variables)]  # type: ignore[attr-defined]
        (lower, upper), size = np.transpose(np.array(listed, float), (2, 0, 1)), term.events
    cells = split(term.model.variables, lower, upper, groups)
    groups = [_rebalanced(g, groups, term, cells) if len(g.members) > 1 else g for g in groups]
    plan = _Plan(term.model, groups, cells, size)
    kind = UncertainBins if isinstance(term, BinnedTerm) else UncertainEvents
    uncertain: Term = term.copy_as(kind, plan=plan)
    uncertain.jobs()  # raises if the factors cannot be applied
    return [uncertain, *map(SimulatedCounts, [*groups, *plan.totals])]


def _rebalanced(group: Factors, groups: Sequence[Factors], term: RowsTerm, cells: Cells) -> Factors:
    """Shared factors whose constraints weigh each template as the data do, if that is needed.

    Summing the histograms as given lets a large simulation of a small component hide the
    uncertainty of the others. The weights come from a fit without the factors.
    """
    model, free = term.model, term.free_parameters
    objective = TermsObjective([term], free, resolve(None, model.parameters))
    found = fitting.minimise(objective, objective.start[None])
    point = found.points[0] if found.converged[0] else objective.start
    switches = {key: Symbol("switch") for g in groups for key in g.identity}
    values = resolve(dict(zip(free, point, strict=True)), model.parameters)
    density, middles = scaled(model, switches).density(), cells.middles(model.variables)
    position, volumes = group.position(middles), np.prod(cells.upper - cells.lower, axis=1)
    volumes = np.where((volumes > 0) & (volumes < np.inf), volumes, 1.0)
    at: dict[Any, float] = dict.fromkeys(switches.values(), 1.0)
    at.update(values)
    parts = []
    for key, _ in group.members:
        own = model.evaluate(stable(derivative(density, switches[key])), at, middles)
        parts.append(np.bincount(position, np.nan_to_num(own) * volumes, len(group.sizes)))
    variance = sum(p * p * relative for p, (_, relative) in zip(parts, group.members, strict=True))
    with np.errstate(all="ignore"):
        sizes = np.sum(parts, axis=0) ** 2 / variance
    sizes = np.where(sizes > 0, sizes, group.sizes)
    return group.copy_with(sizes=sizes) if (group.sizes > _MOST_OVERSTATED * sizes).any() else group


class _Plan(Frozen):
    """The factors and the cells of a term, which its toys share."""

    def __init__(self, model: PDF, groups: Sequence[Factors], cells: Cells, size: float) -> None:
        self.groups, self.cells, self.size = tuple(groups), cells, size
        self.totals = (Total(),) if model.yield_ is None else ()
        middles = cells.middles(model.variables)
        #: (cells, groups): which factors apply.
        self.positions = np.column_stack([group.position(middles) for group in groups])

    def factors(self, positions: Sequence[int]) -> list[Expression]:
        return [group.factors[k] for group, k in zip(self.groups, positions, strict=True)]

    def fillings(self, cell: int) -> list[Expression]:
        ends = (*self.cells.lower[cell].tolist(), *self.cells.upper[cell].tolist())
        return [*self.factors(self.positions[cell]), *map(lift, ends)]


class _Uncertain(RowsTerm):
    """What binned and unbinned terms with such factors share."""

    plan: _Plan
    region: Region

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        groups = (*self.plan.groups, *self.plan.totals)
        return by_name([*self.model.parameters, *(p for g in groups for p in g.parameters())])

    def _remembered(self, make: Any) -> Any:
        return self.plan.remember((make.__name__, self.model), make)

    def _in_cell(self) -> tuple[PDF, list[Symbol], list[Symbol]]:
        """The extended model within a cell, and the symbols for its factors and its ends."""
        plan, model = self.plan, self.model
        factors = [Symbol(f"factor {k}") for k in range(len(plan.groups))]
        pairs = zip(plan.groups, factors, strict=True)
        result = scaled(model, {key: factor for group, factor in pairs for key in group.identity})
        for total in plan.totals:
            size = total.factors[0] * plan.size / stable(model.region_probability(self.region))
            result = result.copy_with(yield_=size)
        return result, factors, [Symbol("end") for _ in 2 * model.variables]

    def _expectation(self) -> tuple[Expression, list[Symbol]]:
        """A cell's expected count, and the symbols that `_Plan.fillings` fills."""
        model, factors, ends = self._remembered(self._in_cell)
        count = len(model.variables)
        box = {v: (ends[k], ends[count + k]) for k, v in enumerate(model.variables)}
        return model.expected(box), [*factors, *ends]

    def _adjusted(self, values: Resolved, *, extended: bool, with_parts: bool = False) -> PDF:
        """The model with the factors at these values built in."""
        model, factors, _ = self._remembered(self._in_cell)
        tables = (g.layout.lookup(g.values(values)[g.positions]) for g in self.plan.groups)
        lookups = dict(zip(factors, tables, strict=True))
        shape = substitute(model.expected({}), lookups)
        adjusted = _Adjusted(self.model, shape)
        if extended:
            whole = adjusted.shape_integral({v: (v.lower, v.upper) for v in model.variables})
            adjusted = adjusted.copy_with(yield_=stable(whole))
        if not with_parts:
            return adjusted
        nominal, total, pieces = projection.split(self.model), model.density(), {}
        for label, part in projection.split(model).items():
            share = substitute(join(total > 0, part.mass({}) / total, 0), lookups)
            pieces[label] = projection.Component(share, _Adjusted(nominal[label].pdf, shape))
        return adjusted.copy_with(pieces=pieces) if pieces else adjusted

    def fitted_model(self, values: Resolved) -> PDF:
        return self._adjusted(values, extended=not self.plan.totals, with_parts=True)

    def _constant(self, value: float) -> list[Job]:
        """What separates a Poisson likelihood with a free total from a multinomial one."""
        return [(as_form(lift(value)), NO_DATA)] if self.plan.totals else []


class UncertainBins(_Uncertain, BinnedTerm):
    """A histogram, with a job for each bin."""

    def _forms(self) -> list[Form]:
        (one, holes), plan = self._remembered(self._expectation), self.plan

        @functools.cache
        def stencil(count: int) -> Stencil:
            """For a bin of this many cells."""
            if count * len(plan.groups) > _MOST_FACTORS:
                raise ValueError(
                    f"A bin of the data covers {count} bins of an uncertain Template, which is "
                    "too many. Give the templates the bins of the data."
                )
            copies = [{hole: Symbol(hole.name) for hole in holes} for _ in range(count)]
            mean = add_up(substitute(one, copy) for copy in copies) * SCALE
            return Stencil(poisson_formula(mean), [s for copy in copies for s in copy.values()])

        starts = np.searchsorted(plan.cells.owners, np.arange(self.counts.shape[1] + 1)).tolist()
        return [
            stencil(last - first).filled([f for k in range(first, last) for f in plan.fillings(k)])
            for first, last in itertools.pairwise(starts)
        ]

    @memoised
    def jobs(self) -> Sequence[Job]:
        scales = np.broadcast_to(self.table.columns[SCALE], self.counts.shape)
        tables = one_row_tables({COUNT: self.counts.T, SCALE: scales.T.copy()})
        n = float(self.counts[0].sum())
        jobs = zip(self._remembered(self._forms), tables, strict=True)
        return [
            *jobs,
            *self._constant(scipy.special.xlogy(n, n) - n - scipy.special.gammaln(n + 1)),
        ]

    def expected_counts(self, values: Resolved) -> Array:
        (one, holes), plan = self._remembered(self._expectation), self.plan
        factors = [
            group.values(values)[k] for group, k in zip(plan.groups, plan.positions.T, strict=True)
        ]
        columns = dict(
            zip(holes, (*factors, *plan.cells.lower.T, *plan.cells.upper.T), strict=True)
        )
        means = np.bincount(plan.cells.owners, self.model.evaluate(stable(one), values, columns))
        return np.maximum(means, 0) * self.table.columns[SCALE]


class UncertainEvents(_Uncertain, UnbinnedTerm):
    """Events, with a job for those that have the same factors, and one for each cell's total."""

    def _cell_forms(self) -> list[Form]:
        plan, (model, factors, ends) = self.plan, self._remembered(self._in_cell)
        stencils: dict[Any, Stencil] = {}
        forms = []
        for fillings in map(plan.fillings, range(len(plan.positions))):
            # An integral has to know its infinite ends when it is written down.
            pairs = zip(ends, fillings[len(factors) :], strict=True)
            own = tuple(end if math.isfinite(value.payload) else value for end, value in pairs)
            if own not in stencils:
                box = {v: own[k :: len(model.variables)] for k, v in enumerate(model.variables)}
                mean = stable(model.expected(box))
                stencils[own] = Stencil(join(mean >= 0, mean, math.inf), [*factors, *ends])
            forms.append(stencils[own].filled(fillings))
        return forms

    def _event_stencil(self, weight: Expression) -> Stencil:
        model, factors, _ = self._remembered(self._in_cell)
        each = stable_log(model.expected({}))
        term = bend(each, abs(weight)) - weight * each
        return Stencil(row_sum(term if weight is ONE else join(abs(weight) > 0, term, 0)), factors)

    @memoised
    def jobs(self) -> Sequence[Job]:
        plan, table = self.plan, self.table
        weight = WEIGHT if WEIGHT in table.columns else ONE
        stencil = plan.remember((weight, self.model), lambda: self._event_stencil(weight))
        variables = {v: table.columns[v] for v in self.model.variables}
        shape = [len(group.factors) for group in plan.groups]
        kinds = np.ravel_multi_index([group.position(variables) for group in plan.groups], shape)
        order = np.argsort(kinds, kind="stable")
        kinds, starts = np.unique(kinds[order], return_index=True)
        jobs = [(form, NO_DATA) for form in self._remembered(self._cell_forms)]
        for kind, rows in zip(kinds, np.split(order, starts[1:]), strict=False):
            columns = {key: column[rows] for key, column in table.columns.items()}
            form = stencil.filled(plan.factors(np.unravel_index(kind, shape)))
            jobs.append((form, Table(columns, np.searchsorted(rows, table.offsets))))
        return [*jobs, *self._constant(scipy.special.xlogy(self.events, plan.size) - self.events)]

    def subsample(self) -> None:
        return None

    def _generator(self, values: Resolved, *, extended: bool) -> UnbinnedTerm:
        """A plain term whose model has the factors at these values built in."""
        self.model.check(values)
        positivity.require_non_negative(self.model, values, {})
        return self.copy_as(UnbinnedTerm, model=self._adjusted(values, extended=extended))

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array | None:
        return self._generator(values, extended=False).uniforms(values, rng)

    def pooled_uniforms(self, values: Any, which: Any) -> None:
        return None  # each toy has its own factors

    def _with_data_of(self, plain: UnbinnedTerm) -> Self:
        origin = plain.origin and (self.origin or self)
        return self.copy_with(**plain.__getstate__() | {"model": self.model, "origin": origin})

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        plain = self._generator(values, extended=not self.plan.totals)
        return self._with_data_of(plain.toys(values, count, rng))

    def asimov(self, values: Resolved) -> Self:
        return self._with_data_of(self._generator(values, extended=True).asimov(values))


class _Adjusted(PDF):
    """A model with some other shape."""

    def __init__(self, nominal: PDF, shape: Expression) -> None:
        self.nominal, self.variables, self.shape = nominal, nominal.variables, shape

    @property
    def name(self) -> str:
        return self.nominal.name

    def _validate(self) -> None:
        """The values that count have been checked."""

    def parts(self) -> Sequence[PDF]:
        return (self.nominal,)

    def may_be_negative(self) -> Sequence[PDF]:
        return (self,) if self.nominal.may_be_negative() else ()
