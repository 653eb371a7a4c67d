"""Barlow–Beeston factors, and the counts of simulated events that constrain them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from ..compiler import Form, Table, compute, form
from ..expression import Expression, Symbol, placeholder, row_sum, substitute
from ..expression.operations import join, log
from ..model import Parameter, Template
from ..model.columns import Array
from ..model.frozen import Frozen, memoised
from ..model.pdf import Resolved
from ..model.template import Identity
from ..model.variables import parameters_of
from .discrepancy import Discrepancy
from .term import Job, Term

if TYPE_CHECKING:
    from .base import BaseLikelihood

_COUNT, _SIZE, _LOG_FACTORIAL = map(placeholder, ("simulated count", "size", "log factorial"))


class Stencil:
    """One formula for many jobs, which fill its `holes` with their own parameters and numbers.

    The jobs then share their machine code, and each touches few entries of the Hessian.
    """

    def __init__(self, root: Expression, holes: Sequence[Symbol]) -> None:
        self.root, self.holes = root, holes
        self._forms: dict[Any, tuple[Form, list[tuple[int, int]]]] = {}

    def filled(self, fillings: Sequence[Expression]) -> Form:
        kinds = tuple(map(_kind, fillings))
        if kinds not in self._forms:
            pairs = list(zip(self.holes, kinds, strict=True))
            inputs = {hole for hole, kind in pairs if kind is True}
            root = substitute(self.root, {h: k for h, k in pairs if not isinstance(k, bool)})
            blank = form([root], lambda s: s in inputs or _kind(s) is True)
            places = [
                (k, self.holes.index(s)) for k, s in enumerate(blank.slots) if s in self.holes
            ]
            self._forms[kinds] = blank, places
        blank, places = self._forms[kinds]
        slots = list(blank.slots)
        for slot, hole in places:
            slots[slot] = fillings[hole]
        return Form(blank.structure, tuple(slots), blank.columns)


def one_row_tables(columns: Mapping[Any, Array]) -> list[Table]:
    """A table for each job, from (jobs, datasets) arrays."""
    arrays = [np.ascontiguousarray(column) for column in columns.values()]
    offsets = np.arange(arrays[0].shape[1] + 1, dtype=np.int64)
    return [
        Table(dict(zip(columns, row, strict=True)), offsets) for row in zip(*arrays, strict=True)
    ]


def _kind(filling: Expression) -> bool | Expression:
    """Whether derivatives are taken in it; or itself, if it has to be written into the formula."""
    if isinstance(filling, Parameter):
        return not filling.fixed
    return False if filling.op == "constant" and math.isfinite(filling.payload) else filling


class Factors(Frozen):
    """A factor for each bin that has content, shared by some templates of one binning."""

    def __init__(self, templates: Sequence[Template], name: str) -> None:
        first = templates[0]
        histograms = [_aligned(template, first) for template in templates]
        contents, variances = np.sum(histograms, axis=0)
        filled = contents != 0
        if (variances[filled] <= 0).any():
            raise ValueError(f"{first!r} has a bin with content but no variance.")
        self.layout, self.identity = first, frozenset(t.identity for t in templates)
        #: The effective number of simulated events behind each factor.
        self.sizes: Array = contents[filled] ** 2 / variances[filled]
        #: For each template, its identity and its relative variance at each factor.
        self.members = [
            (t.identity, (variance / np.where(content, content, np.inf) ** 2)[filled])
            for t, (content, variance) in zip(templates, histograms, strict=True)
        ]
        #: Each bin's factor. An empty bin, where any factor does nothing, takes the one before.
        self.positions = np.maximum(np.cumsum(filled) - 1, 0).reshape(filled.shape)
        bins = np.argwhere(filled) + [bins.start for bins in first.in_range]
        digits = len(str(bins.max()))
        self.factors: tuple[Expression, ...] = tuple(
            _factor(f"{name}[{','.join(f'{k:0{digits}}' for k in index)}]") for index in bins
        )

    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameters_of(*self.factors))

    def values(self, values: Resolved) -> Array:
        return np.array(
            [values[f] if f in values else compute([f], values)[0] for f in self.factors]
        )

    def position(self, columns: Mapping[Any, Array]) -> Any:
        """The factor that applies at each of these points."""
        return compute([self.layout.lookup(self.positions)], columns)[0].astype(np.intp)


class Total(Factors):
    """A free factor on everything. Minimising over it makes Poisson counts multinomial."""

    def __init__(self) -> None:
        self.identity, self.sizes = frozenset([Identity()]), np.zeros(1)
        self.factors = (_factor("gamma_total"),)


def _factor(name: str) -> Parameter:
    return Parameter(name, 1.0, bounds=(0, None))


def _aligned(template: Template, first: Template) -> Array:
    """Its contents and variances in the ranges, with the axes of `first`."""
    own, other = template.histogram, first.histogram
    axes = [template.variables.index(v) for v in first.variables if v in template.variables]
    alike = len(axes) == len(first.variables) == len(template.variables) and all(
        np.shape(a := ends[k][template.in_range[k]]) == np.shape(b := others[j][first.in_range[j]])
        and np.allclose(a, b, rtol=0, atol=1e-12 * abs(b).max())
        for j, k in enumerate(axes)
        for ends, others in ((own.lower, other.lower), (own.upper, other.upper))
    )
    if not alike:
        raise ValueError(
            f"Templates with uncertainty='lite' share a factor in each bin, so {first!r} and "
            f"{template!r} need the same bins. Rebin one, or use uncertainty='full'."
        )
    variances = abs(own.counts) if own.variances is None else own.variances
    return np.array([h[template.in_range].transpose(axes) for h in (own.counts, variances)])


class SimulatedCounts(Term):
    """−Σ ln Poisson(count | factor · size): the auxiliary measurement of each factor."""

    events, is_auxiliary = 0.0, True

    def __init__(self, group: Factors) -> None:
        self.group, self.identity = group, group.identity
        #: (factors, datasets)
        self.simulated: Array = group.sizes[:, None]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.group.parameters()

    @property
    def datasets(self) -> int:  # type: ignore[override]
        return self.simulated.shape[1]

    def _forms(self) -> list[Form]:
        factor = Symbol("factor")
        surprise = _LOG_FACTORIAL - join(_COUNT > 0, _COUNT * log(factor * _SIZE), 0)
        stencil = Stencil(
            row_sum(surprise + factor * _SIZE + join(factor >= 0, 0, math.inf)), [factor]
        )
        return [stencil.filled([one]) for one in self.group.factors]

    @memoised
    def jobs(self) -> Sequence[Job]:
        sizes = np.repeat(self.group.sizes[:, None], self.datasets, axis=1)
        columns = {
            _COUNT: self.simulated,
            _SIZE: sizes,
            _LOG_FACTORIAL: scipy.special.gammaln(self.simulated + 1),
        }
        return list(
            zip(self.group.remember("forms", self._forms), one_row_tables(columns), strict=True)
        )

    def _means(self, values: Resolved) -> Array:
        return (self.group.values(values) * self.group.sizes)[:, None]

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        drawn = rng.poisson(self._means(values).T, (count, len(self.simulated)))
        return self.copy_with(simulated=drawn.T.astype(np.float64, order="C"))

    def asimov(self, values: Resolved) -> Self:
        return self.copy_with(simulated=self._means(values))

    def dataset(self, index: int) -> Self:
        return self.copy_with(simulated=self.simulated[:, [index]]) if self.datasets > 1 else self

    def toy_size(self, values: Resolved) -> float:
        return len(self.simulated)

    def observing(self, other: Self) -> Self:
        return self.copy_with(simulated=other.simulated)

    def discrepancy(self, values: Resolved) -> Discrepancy:
        found = Discrepancy.of_counts(self.simulated[:, :1], self._means(values))
        # The free factor on a multinomial's total is no freedom of the model.
        return found._replace(measurements=len(self.simulated))

    @property
    def data(self) -> Array:
        return self.simulated[:, 0].copy()

    def auxiliary(self, values: Resolved) -> Mapping[Parameter, tuple[float, float]]:
        rows = zip(self.group.factors, self.simulated[:, 0], self.group.sizes, strict=True)
        return {
            factor: (count / size, math.sqrt(max(count, 1)) / size)
            for factor, count, size in rows
            if size and isinstance(factor, Parameter)
        }


def with_distinct_factors(channels: Mapping[Any, Any]) -> dict[Any, Any]:
    """Channels in which a template has the same factors throughout, and others have other names."""
    known: dict[object, tuple[Expression, ...]] = {}
    names: set[str] = set()

    def renamed(factors: Iterable[Any], label: Any) -> Callable[[Any], Any]:
        own, suffix = [f.name for f in factors if isinstance(f, Parameter)], ""
        while any(name + suffix in names for name in own):
            suffix += f"_{label}"
        names.update(name + suffix for name in own)
        return lambda f: (
            Parameter(f.name + suffix, f.value, bounds=f.bounds, fixed=f.fixed)
            if suffix and isinstance(f, Parameter)
            else f
        )

    def adjusted(label: Any, likelihood: BaseLikelihood) -> BaseLikelihood:
        changes: dict[Expression, Expression] = {}
        for term in likelihood.terms:
            if isinstance(term, SimulatedCounts):
                factors = term.group.factors
                if term.identity not in known:
                    known[term.identity] = tuple(map(renamed(factors, label), factors))
                pairs = zip(factors, known[term.identity], strict=True)
                changes |= {old: new for old, new in pairs if old is not new and _alike(old, new)}
        return likelihood.substituted(changes) if changes else likelihood

    return {label: adjusted(label, likelihood) for label, likelihood in channels.items()}


def _alike(a: Expression, b: Expression) -> bool:
    both = isinstance(a, Parameter) and isinstance(b, Parameter)
    return both and (a.value, a.fixed) == (b.value, b.fixed)  # type: ignore[attr-defined]
