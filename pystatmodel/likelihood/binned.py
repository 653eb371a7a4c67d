"""The binned term: Poisson counts if the model is extended, otherwise multinomial."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..compiler import Table
from ..expression import Expression, placeholder, row_sum, stable, stable_log
from ..expression.operations import bend, join, log
from ..expression.special import gammaln
from ..fitting import Smoothness
from ..model import PDF, positivity
from ..model.columns import Array
from ..model.histograms import Histogram, read_histogram
from ..model.pdf import Resolved
from ..model.regions import Box, Region, intervals_of
from ..model.sampling import MAX_EVENTS
from ..model.variables import Category, Parameter, Variable
from .counts import count_outcomes, count_uniforms
from .discrepancy import Discrepancy
from .plotting import plot_histogram
from .roughness import corners
from .rows import Compiled, RowsTerm, prepare

#: A bin's count, and what turns its expectation into one of that count: Σw / Σw² with weights.
COUNT, SCALE = placeholder("count"), placeholder("scale")
_ENDS = [(placeholder(f"lower {k}"), placeholder(f"upper {k}")) for k in range(8)]
#: An edge this close to the end of a range, in bin widths, lies on it.
_ON_EDGE = 1e-6


class BinnedTerm(RowsTerm):
    """A histogram. Each row of the table is a bin inside the region."""

    has_information = has_picture = True
    plot = plot_histogram

    def __init__(self, model: PDF, data: Any, region: Region) -> None:
        if model.conditionals:
            raise ValueError(
                f"A histogram does not say where in each bin '{model.conditionals[0].name}' lies, "
                "so the model cannot be conditional on it. Make a Product with a PDF for it."
            )
        self.model, self.region = model, region
        self.histogram = histogram = read_histogram(data, model.variables)
        axes = [
            select_bins(v, low, high, region, v in model.integers)
            for v, low, high in zip(model.variables, histogram.lower, histogram.upper, strict=True)
        ]
        #: Which of the histogram's bins are fitted.
        self.included = np.asarray(math.prod(np.ix_(*(1 * used for used, _, _ in axes)))) > 0
        index = np.nonzero(self.included)
        counts = histogram.counts[index]
        if not len(counts) or (model.yield_ is None and not counts.any()):
            names = [v.name for v in model.variables]
            raise ValueError(f"The histogram has no entry in the range of {names}.")
        columns: dict[Expression, Array] = {}
        for (lower, upper), (_, low, high), k in zip(_ENDS, axes, index, strict=False):
            columns |= {lower: low[k], upper: high[k]}
        columns[SCALE] = self._scales(counts, histogram.variances)
        columns[COUNT] = counts * columns[SCALE]
        shared = frozenset(columns) - {COUNT}
        self.table = dataclasses.replace(Table.single(columns, len(counts)), shared=shared)
        self.events = float(columns[COUNT].sum())
        self.left_out = float(histogram.counts[~self.included].sum() + histogram.outside)

    def _scales(self, counts: Array, variances: Array | None) -> Array:
        """Bohm and Zech, NIM A 748 (2014) 1. An empty bin takes the scale of the whole."""
        squares = counts if variances is None else variances[self.included]
        for row in np.flatnonzero((counts < 0) | ((counts > 0) != (squares > 0)))[:1]:
            raise ValueError(
                f"{self.describe_bin(row).capitalize()} has content {counts[row]:g} and variance "
                f"{squares[row]:g}; both must be positive, or both zero. Use wider bins, or fit "
                "the weighted events unbinned."
            )
        overall = counts.sum() / squares.sum() if squares.any() else 1.0
        return np.divide(counts, squares, out=np.full(len(counts), overall), where=squares > 0)

    def describe_bin(self, row: int) -> str:
        index, histogram = [k[row] for k in np.nonzero(self.included)], self.histogram
        ends = zip(self.model.variables, histogram.lower, histogram.upper, index, strict=True)
        where = ", ".join(f"{v.name} from {low[k]:g} to {high[k]:g}" for v, low, high, k in ends)
        return f"bin {', '.join(map(str, index))} ({where})"

    @property
    def box(self) -> Box:
        """A bin, in terms of the table's columns."""
        return dict(zip(self.model.variables, _ENDS, strict=False))

    def expectation(self) -> Expression:
        """A bin's expected count if the model is extended, otherwise proportional to that."""
        model = self.model
        share = model.probability if model.yield_ is None else model.expected
        return model.remember("bin", lambda: share(self.box) * SCALE)

    def compiled_formula(self) -> Compiled:
        return self.model.remember("binned", lambda: prepare(self.formula(self.expectation())))

    def formula(self, expectation: Expression) -> Expression:
        if self.model.yield_ is not None:
            return poisson_formula(expectation)
        mean, observed = stable(expectation), _surprise(expectation)
        total, curvature = row_sum(COUNT), join(mean > 1e-150, COUNT / mean**2, 0)
        coefficient = total * log(row_sum(mean)) - gammaln(total + 1)
        return row_sum(observed + bend(mean, curvature)) + coefficient

    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        found = self.model.remember("corners", lambda: corners(self.expectation(), with_data=True))
        return Smoothness.EXACT, found

    def expected_counts(self, values: Resolved) -> Array:
        """The expectation of each row's count; with weights, of its effective count."""
        columns = {key: self.table.columns[key] for key in self.table.shared}
        formula = self.model.remember("stable bin", lambda: stable(self.expectation()))
        mean = np.maximum(self.model.evaluate(formula, values, columns), 0)
        return mean if self.model.yield_ is not None else mean * (self.events / mean.sum())

    @property
    def counts(self) -> Array:
        """Each row's count (effective, with weights), for each dataset: (datasets, rows)."""
        return self.table.columns[COUNT].reshape(self.datasets, -1)

    def _generating_counts(self, values: Resolved) -> Array:
        self.model.check(values)
        positivity.require_non_negative(self.model, values, {})
        mean = self.expected_counts(values)
        if not (mean < MAX_EVENTS**2).all():
            raise ValueError(f"{self.model!r} gives no finite expected counts at these values.")
        return mean

    def with_counts(self, counts: Any) -> Self:
        """The same bins with these (datasets, rows) counts."""
        columns = {**self.table.columns, COUNT: counts.astype(np.float64).ravel()}
        offsets = np.arange(len(counts) + 1, dtype=np.int64) * counts.shape[1]
        table = Table(columns, offsets, self.table.shared)
        return self.copy_with(table=table, left_out=0, events=float(counts.sum() / len(counts)))

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        mean = self._generating_counts(values)
        if self.model.yield_ is None:
            return self.with_counts(rng.multinomial(round(self.events), mean / mean.sum(), count))
        return self.with_counts(rng.poisson(mean, (count, len(mean))))

    def asimov(self, values: Resolved) -> Self:
        return self.with_counts(self._generating_counts(values)[None])

    def dataset(self, index: int) -> Self:
        return self.with_counts(self.counts[index, None]) if self.datasets > 1 else self

    def toy_size(self, values: Resolved) -> float:
        return self.counts.shape[1]

    def observing(self, other: Self) -> Self:
        return self.with_counts(other.counts)

    def only_number(self) -> float:
        return float(self.counts[0, 0])

    def outcomes(self, values: Sequence[Resolved]) -> tuple[Self, Array] | None:
        if self.counts.shape[1] > 1 or self.model.yield_ is None:
            return None
        counts = count_outcomes(
            [self._generating_counts(at)[0] for at in values], self.only_number()
        )
        return self.with_counts(counts[:, None]), counts

    def discrepancy(self, values: Resolved) -> Discrepancy:
        found = Discrepancy.of_counts(self.counts[0], self.expected_counts(values))
        return found._replace(measurements=found.measurements - (self.model.yield_ is None))

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array:
        return count_uniforms(self.counts[0], self.expected_counts(values), rng)

    @property
    def observed(self) -> Histogram:
        """The present dataset as a histogram; bins that are not fitted hold zero."""
        counts, variances = np.zeros((2, *self.included.shape))
        counts[self.included] = self.counts[0] / self.table.columns[SCALE]
        variances[self.included] = self.counts[0] / self.table.columns[SCALE] ** 2
        kept = None if self.histogram.variances is None else variances
        return dataclasses.replace(self.histogram, counts=counts, variances=kept, outside=0.0)

    @property
    def data(self) -> tuple[Array, ...]:
        """(counts, edges, …), as NumPy's histogram functions return."""
        histogram = self.observed
        return histogram.counts, *map(histogram.edges, range(len(histogram.lower)))

    def notes(self) -> Sequence[str]:
        kind = "events" if self.histogram.variances is None else "weighted events"
        text = f"{self.observed.counts.sum():.8g} {kind} in {self.counts.shape[1]} bins"
        return [text + f"; {self.left_out:.8g} outside the range left out" * bool(self.left_out)]

    def diagnose(self, values: Resolved) -> str | None:
        if cause := super().diagnose(values):
            return cause
        with np.errstate(all="ignore"):
            impossible = ~(self.expected_counts(values) > 0) & (self.counts[0] > 0)
        for row in np.flatnonzero(impossible)[:1]:
            return (
                f"The model expects nothing in {self.describe_bin(row)}, which holds "
                f"{self.counts[0, row]:g}. Merge bins, or leave that one out with `ranges`."
            )
        return None


def _surprise(expectation: Expression) -> Expression:
    """ln n! − n ln(expectation), or +inf if that is negative."""
    observed = gammaln(COUNT + 1) - join(COUNT > 0, COUNT * stable_log(expectation), 0)
    return observed + join(stable(expectation) >= 0, 0, math.inf)


def poisson_formula(expectation: Expression) -> Expression:
    mean = stable(expectation)
    return row_sum(_surprise(expectation) + mean + bend(mean, join(mean > 1e-150, 1 / mean, 0)))


def select_bins(
    variable: Variable, low: Array, high: Array, region: Region, whole_numbers: bool
) -> tuple[Any, Array, Array]:
    """Which bins of an axis lie in the region, and their ends, inclusive."""
    if whole_numbers and not isinstance(variable, Category):
        low, high = np.ceil(low), np.ceil(high) - 1
    slack = _ON_EDGE * (high - low)
    used = np.zeros(len(low), dtype=bool)
    for first, last in intervals_of(region, variable):
        inside = (low >= first - slack) & (high <= last + slack)
        outside = (high <= first + slack) | (low >= last - slack)
        for k in np.flatnonzero(~inside & ~outside)[:1]:
            raise ValueError(
                f"The range ({first:g}, {last:g}) of '{variable.name}' ends inside the bin from "
                f"{low[k]:g} to {high[k]:g}. For a histogram, ranges must fall on bin edges."
            )
        used |= inside
    return used, np.maximum(low, variable.lower), np.minimum(high, variable.upper)
