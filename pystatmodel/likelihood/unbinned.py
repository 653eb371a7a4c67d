"""The unbinned term: −Σ w ln f over events, with ν − N ln ν if the model is extended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..compiler import Table, compute_compiled
from ..expression import ONE, Expression, Symbol, lift, placeholder, row_sum, stable, stable_log
from ..expression.operations import add_up, bend, join, log
from ..fitting import Smoothness
from ..fitting.objective import Indices
from ..model import PDF, positivity, quantiles, sampling
from ..model.columns import (
    Array,
    Columns,
    as_rows,
    column_names,
    for_users,
    read_column,
    read_columns,
)
from ..model.frozen import memoised
from ..model.pdf import Resolved
from ..model.regions import Region, boxes, contains
from ..model.variables import Observable, Parameter
from .asimov import asimov_points
from .discrepancy import Discrepancy
from .events import (
    cumulative_probabilities,
    fitted_column,
    likely_counts,
    measurement_discrepancy,
    pooled_shares,
)
from .plotting import plot_events
from .roughness import roughness
from .rows import Compiled, RowsTerm, prepare
from .term import Job

WEIGHT = placeholder("weight")
_SCALE = Symbol("scale")
# A prime, so that a subsample does not fall in step with a pattern in the data.
_STRIDE, _SUBSAMPLE_FROM = 17, 30_000
#: With fewer events the outer product of their scores says little.
_INFORMATION_FROM = 20


class UnbinnedTerm(RowsTerm):
    """Events, within a region of the observables' ranges."""

    region: Region
    #: Each row stands for this many, in a subsample.
    scale = 1.0
    #: For Asimov data, the term whose size and conditional columns its toys keep.
    origin: UnbinnedTerm | None = None
    #: For Asimov data, the values at which they were made, by name.
    truth: dict[str, float]
    has_picture = True
    plot = plot_events

    def __init__(self, model: PDF, data: Any, weights: Any, region: Region) -> None:
        self.model, self.region = model, region
        columns = read_columns(data, model.observables)
        if weights is not None:
            columns[WEIGHT] = _read_weights(weights, data)
        columns = as_rows(columns)
        inside = contains(region, {o: columns[o] for o in model.observables})
        rows = int(np.count_nonzero(inside))
        if not rows and (len(inside) or model.yield_ is None):
            raise ValueError(_why_empty(model, region, columns))
        # Copies, so that changing the input later changes nothing here.
        kept = {k: c.copy() if rows == len(c) else c[inside] for k, c in columns.items()}
        self.table, self.left_out = Table.single(kept, rows), len(inside) - rows
        #: Which rows of the input are in the table, if some are left out.
        self.kept = inside if self.left_out else inside[:0].copy()
        self.weighted = weights is not None
        self.events = float(kept[WEIGHT].sum() if self.weighted else rows)
        if self.weighted and rows and not 0 < self.events < np.inf:
            raise ValueError(
                f"The weights sum to {self.events:g}; their sum must be positive and finite."
            )
        model.check({p: p.value for p in model.parameters}, self.conditionals())

    @property
    def rows(self) -> float:
        return float(self.table.offsets[-1] / self.datasets)

    @property
    def has_information(self) -> bool:  # type: ignore[override]
        rough = self.smoothness()[0] < Smoothness.EXACT
        return self.rows >= _INFORMATION_FROM or self.weighted or rough

    @property
    def data(self) -> dict[str, Any]:
        columns = {o: self.table.columns[o].view() for o in self.model.observables}
        for column in columns.values():
            column.flags.writeable = False
        return for_users(columns, self.model.integers)

    @property
    def weights(self) -> Array | None:
        return self.table.columns.get(WEIGHT)

    def columns(self) -> Columns:
        return {o: self.table.columns[o] for o in self.model.observables}

    def conditionals(self) -> Columns:
        if self.origin:
            return self.origin.conditionals()
        return {o: self.table.columns[o] for o in self.model.conditionals}

    def _remember(self, what: Any, make: Any) -> Any:
        """Kept with the model, so that all its likelihoods and toys share the work."""
        return self.model.remember((what, *self.region.items()), make)

    def acceptance(self) -> Expression:
        """The probability of the region. It may depend on conditional columns."""
        return self._remember("acceptance", lambda: self.model.region_probability(self.region))

    def log_likelihood(self) -> tuple[Expression, Expression]:
        """Each event's term, and the expected count in the region (0 if not extended)."""
        model, acceptance = self.model, self.acceptance()
        if model.yield_ is None or acceptance.varying:
            return model.log_density() - stable_log(acceptance), lift(0)
        expected = add_up(model.expected(box) for box in boxes(self.region, model.variables))
        return model.log_intensity(), stable(expected)

    def compiled_formula(self) -> Compiled:
        weight = WEIGHT if WEIGHT in self.table.columns else ONE
        return self._remember(weight, lambda: prepare(self._formula(weight)))

    def _formula(self, weight: Expression) -> Expression:
        each, expected = self.log_likelihood()
        term = bend(each, abs(weight)) - weight * each
        root = expected + _SCALE * row_sum(
            term if weight is ONE else join(abs(weight) > 0, term, 0)
        )
        if self.model.yield_ is not None and self.acceptance().varying:
            # The region's share of the yield: each event seen stands for 1 / acceptance in all.
            seen = row_sum(weight)
            share = seen / row_sum(weight / stable(self.acceptance()))
            expected = self.model.yield_ * join(seen > 0, share, 1)
            root += expected + _SCALE * (
                bend(log(expected), row_sum(abs(weight))) - seen * log(expected)
            )
        return root

    @memoised
    def jobs(self) -> Sequence[Job]:
        ((form, table),) = super().jobs()
        slots = tuple(lift(self.scale) if slot is _SCALE else slot for slot in form.slots)
        return [(form._replace(slots=slots), table)]

    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        return self._remember("smoothness", lambda: roughness(self.model, self.columns()))

    def subsample(self) -> Self | None:
        if self.datasets > 1 or self.rows < _SUBSAMPLE_FROM or self.origin:
            return None
        columns, coarseness = dict(self.table.columns), _STRIDE * (self.coarseness or 0.5)
        if len(self.model.observables) == 1:
            # Evenly spaced quantiles miss by a fraction of an error; random events by several.
            x, coarseness = self.model.observables[0], _STRIDE * (self.coarseness or 1e-4)
            if self.weighted:
                order = _rough_order(columns[x])
                columns = {key: column[order] for key, column in columns.items()}
            else:
                columns[x] = np.sort(columns[x])
        count = int(self.rows) // _STRIDE
        edges = np.linspace(0, self.rows, count + 1)
        middles = ((edges[:-1] + edges[1:]) / 2).astype(np.intp)
        chosen = {key: column[middles] for key, column in columns.items()}
        if self.weighted:
            chosen[WEIGHT] = np.add.reduceat(columns[WEIGHT], edges[:-1].astype(np.intp))
        scale = 1.0 if self.weighted else self.events / count
        table = Table.single(chosen, count)
        return self.copy_with(table=table, scale=scale, coarseness=coarseness)

    def squared_weights(self) -> Self:
        columns = {**self.table.columns, WEIGHT: self.table.columns[WEIGHT] ** 2}
        return self.copy_with(table=Table(columns, self.table.offsets))

    def expected_events(self, values: Resolved) -> float:
        """The mean number of events in a toy."""
        if self.model.yield_ is None:
            return self.events
        acceptance = stable(self.acceptance())
        share = self.model.evaluate(
            acceptance, values, self.conditionals() if acceptance.varying else {}
        )
        return float(self.model.evaluate(self.model.yield_, values) / np.mean(1 / share))

    def _check_generating(self, values: Resolved) -> Columns:
        given = self.conditionals()
        self.model.check(values, given)
        positivity.require_non_negative(self.model, values, given)
        return given

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        if self.weighted:
            raise ValueError(
                "Toys of weighted events are not defined, as the model does not describe the "
                "weights. Use asymptotic methods, or make toys of the unweighted model."
            )
        given, expected = self._check_generating(values), self.expected_events(values)
        if self.model.yield_ is None:
            sizes = np.full(count, round(expected))
            given = {o: np.tile(column, count) for o, column in given.items()}
        else:
            sizes = sampling.poisson_totals(expected, count, rng)
            if given:  # the total varies, so conditional rows are drawn from those seen
                rows = rng.integers(len(next(iter(given.values()))), size=sizes.sum())
                given = {o: column[rows] for o, column in given.items()}
        drawn = sampling.generate_in(self.model, int(sizes.sum()), values, given, rng, self.region)
        offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        columns = {key: np.ascontiguousarray(column) for key, column in (drawn | given).items()}
        self.smoothness()  # judged on real data, as a toy may be empty
        return self.copy_with(
            table=Table(columns, offsets), events=float(sizes.mean()), left_out=0, origin=None
        )

    def dataset(self, index: int) -> Self:
        table = self.table.dataset(index)
        events = self.events if WEIGHT in table.columns else float(table.offsets[-1])
        return self.copy_with(table=table, events=events)

    def toy_size(self, values: Resolved) -> float:
        return self.expected_events(values)

    @property
    def is_toy_density(self) -> bool:  # type: ignore[override]
        return self.model.yield_ is None or not self.acceptance().varying

    def observing(self, other: Self) -> Self:
        theirs = {key.name: column for key, column in other.table.columns.items()}
        columns = {}
        for o in self.model.observables:
            if o.name not in theirs and other.model.yield_ is not None:
                raise ValueError(
                    f"Toys of {other.model!r} have no column '{o.name}'. Make both models "
                    "conditional on the same observables."
                )
            kept = self.table.columns[o]
            columns[o] = theirs[o.name] if o.name in theirs else np.tile(kept, other.datasets)
        table = Table(columns, other.table.offsets)
        return self.copy_with(table=table, events=other.events, left_out=0, origin=None)

    def _is_one_number(self) -> bool:
        plain = self.model.yield_ is None and not (self.weighted or self.region)
        return plain and self.events == 1 and len(self.model.variables) == 1

    def only_number(self) -> float:
        return float(self.table.columns[self.model.variables[0]][0])

    def _one_each(self, numbers: Array) -> tuple[Self, Array]:
        columns = {o: np.tile(column, len(numbers)) for o, column in self.conditionals().items()}
        columns[self.model.variables[0]] = numbers
        table = Table(columns, np.arange(len(numbers) + 1, dtype=np.int64))
        return self.copy_with(table=table, origin=None), numbers

    def outcomes(self, values: Sequence[Resolved]) -> tuple[Self, Array] | None:
        if not (self._is_one_number() and self.model.is_discrete(self.model.variables[0])):
            return None
        counts = likely_counts(self.model, values, self.conditionals())
        return self._one_each(np.union1d(counts, np.round(self.only_number())))

    def quantiles(self, values: Resolved, count: int) -> tuple[Self, Array] | None:
        if not self._is_one_number() or self.model.is_discrete(self.model.variables[0]):
            return None
        levels, given = (np.arange(count) + 0.5) / count, self._check_generating(values)
        return self._one_each(quantiles.invert(self.model, levels, values, given))

    def discrepancy(self, values: Resolved) -> Discrepancy | None:
        model, single = self.model, self.rows == 1 or self.is_auxiliary
        # Many draws from one distribution are judged by their shape instead.
        if self.weighted or model.yield_ is not None or not (single or model.conditionals):
            return None
        return measurement_discrepancy(model, self.region, self.columns(), values, any_shape=single)

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array | None:
        if WEIGHT in self.table.columns:
            return None
        return cumulative_probabilities(self.model, self.region, self.columns(), values, rng)

    def pooled_uniforms(
        self, values: Mapping[Parameter, Array], which: Indices
    ) -> tuple[Array, Indices] | None:
        shares = self._remember("pooled", lambda: pooled_shares(self.model, self.region))
        if shares is None:
            return None
        sizes, offsets = np.diff(self.table.offsets)[which], self.table.offsets[which]
        rows = np.repeat(offsets - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        columns = {o: column[rows] for o, column in self.columns().items()}
        fitted = {fitted_column(p): np.repeat(values[p], sizes) for p in self.free_parameters}
        fixed = {p: p.value for p in self.parameters}
        return np.clip(compute_compiled(shares, {**fixed, **columns, **fitted}), 0, 1), sizes

    def asimov(self, values: Resolved) -> Self:
        given, total = self._check_generating(values), self.expected_events(values)
        if not 0 <= total < np.inf:
            raise ValueError(f"The expected number of events is {total:g} at these values.")
        source = self.origin or self
        weights = source.weights if given and source.weighted else None
        columns, shares = asimov_points(self.model, values, self.region, given, weights)
        table = Table.single({**columns, WEIGHT: shares * total}, len(shares))
        truth = {p.name: values[p] for p in self.parameters}
        return self.copy_with(
            table=table, events=total, left_out=0, weighted=False, origin=source, truth=truth
        )

    def notes(self) -> Sequence[str]:
        if self.origin:
            return [f"Asimov data of {self.events:.6g} events"]
        text = f"{self.rows:.0f} event{'s' * (self.rows != 1)}"
        text += f" with weights that sum to {self.events:.6g}" * self.weighted
        return [text + f"; {self.left_out} outside the range left out" * bool(self.left_out)]

    def diagnose(self, values: Resolved) -> str | None:
        if cause := super().diagnose(values):
            return cause
        columns = self.columns()
        bad = np.flatnonzero(
            ~np.isfinite(self.model.evaluate(self.log_likelihood()[0], values, columns))
        )
        if not len(bad):
            return None
        event = ", ".join(f"{o.name} = {column[bad[0]]:g}" for o, column in columns.items())
        which = "one event," if len(bad) == 1 else f"{len(bad)} events, the first"
        return f"{self.model!r} is zero or undefined at {which} at {event}."


def _rough_order(column: Array) -> Any:
    """As `argsort`, to eight digits or so, by the far quicker `sort` with positions in the rest."""
    low_bits = (1 << len(column).bit_length()) - 1
    keys = (column.view(np.int64) & ~low_bits | np.arange(len(column))).view(np.float64)
    keys.sort()
    return keys.view(np.int64) & low_bits


def _read_weights(weights: Any, data: Any) -> Array:
    if isinstance(weights, str):
        if column_names(data) is None:
            raise ValueError(f"weights='{weights}' names a column, but the data have no names.")
        return read_columns(data, [Observable(weights)]).popitem()[1]
    return read_column(weights, "weights")


def _why_empty(model: PDF, region: Region, columns: Columns) -> str:
    for o in model.observables:
        column = columns[o]
        if len(column) and not contains(region, {o: column}).any():
            ranges = list(region.get(o, [(o.lower, o.upper)]))
            return (
                f"No event has '{o.name}' in its range, {ranges}: the data run from "
                f"{column.min():g} to {column.max():g}. Check the range and the units."
            )
    return f"No event lies in the range of {[o.name for o in model.observables]}."
