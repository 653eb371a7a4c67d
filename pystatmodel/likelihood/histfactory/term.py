"""The HistFactory term: Poisson counts in every bin, and the auxiliary measurements."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...compiler import Level
from ...expression import Expression
from ...fitting.objective import Array, Indices
from ...model.frozen import memoised
from ...model.pdf import Resolved
from ...model.variables import Parameter
from ..counts import count_outcomes, count_uniforms
from ..discrepancy import Discrepancy
from ..term import Term
from .description import Auxiliary, Description
from .floors import Floors
from .inputs import Inputs
from .layout import Layout
from .measurements import Measurements, saturated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..result import FitResult

#: Points are evaluated in batches that keep about this many numbers, to stay in the cache.
_AT_ONCE = 120_000
_LARGEST_MEAN = 1e18


class HistFactoryTerm(Term):
    """`counts` and `measured` hold its data, with a row for each dataset.

    In a combination, measurements that several terms have move to terms without channels.
    """

    compiled = False
    has_information = True

    def __init__(self, description: Description) -> None:
        with np.errstate(all="ignore"):  # absurd sizes overflow, and give an infinite value
            self.layout = layout = Layout(description)
            self.measurements = Measurements(description.auxiliaries, layout.measured)
        self.inputs = Inputs(layout.expressions)
        self.measured = np.array([[a.observed for a in description.auxiliaries]], dtype=np.float64)
        observed = [
            np.zeros(len(c.edges) - 1) if c.observed is None else c.observed
            for c in layout.channels
        ]
        self.counts = np.concatenate([[], *observed])[None]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.inputs.parameters

    @property
    def free_parameters(self) -> tuple[Parameter, ...]:
        return self.inputs.free_parameters

    @property
    def datasets(self) -> int:  # type: ignore[override]
        return len(self.counts)

    @property
    def events(self) -> float:  # type: ignore[override]
        return float(self.counts.sum()) / self.datasets

    @property
    def has_picture(self) -> bool:  # type: ignore[override]
        return bool(self.layout.channels)

    @property
    def auxiliaries(self) -> tuple[Auxiliary, ...]:
        """The auxiliary measurements of the first dataset, of the present expressions."""
        own = self.measurements
        return tuple(
            a.changed(expression=self.inputs.expressions[slot], observed=observed)
            for a, slot, observed in zip(
                own.auxiliaries, own.slots, self.measured[0].tolist(), strict=True
            )
        )

    @property
    def description(self) -> Description:
        """The model as it now is, with the first dataset."""
        layout = self.layout
        channels = [c.changed(observed=self.data[c.name][0]) for c in layout.channels]
        changes = dict(zip(layout.expressions, self.inputs.expressions, strict=True))
        return Description(tuple(channels)).mapped(changes).changed(auxiliaries=self.auxiliaries)

    @property
    @memoised
    def data(self) -> dict[str, tuple[Array, Array]]:
        """(counts, edges) for each channel."""
        counts = self.counts[0].view()
        counts.flags.writeable = False
        return {c.name: (counts[self.layout.spans[c.name]], c.edges) for c in self.layout.channels}

    # Evaluation.

    @memoised
    def _constants(self) -> Array:
        return saturated(self.counts) + self.measurements.constant(self.measured)

    def evaluate(self, level: Level, points: Array, which: Indices | None) -> tuple[Array, ...]:
        step = max(1, _AT_ONCE // self.layout.size)
        with np.errstate(all="ignore"):
            if len(points) <= step:
                return self._evaluate(level, points, slice(1) if which is None else which)
            whole: list[Array] = []
            for start in range(0, len(points), step):
                rows = slice(start, start + step)
                found = self._evaluate(
                    level, points[rows], slice(1) if which is None else which[rows]
                )
                whole = whole or [np.empty((len(points), *x.shape[1:])) for x in found]
                for target, part in zip(whole, found, strict=True):
                    target[rows] = part
            return tuple(whole)

    def _evaluate(self, level: Level, points: Array, which: Any) -> tuple[Array, ...]:
        inputs, slots = self.inputs(points), self.measurements.slots
        value, *derived = self.layout.evaluate(level, inputs, self.counts[which])
        added, slopes, curvatures = self.measurements.evaluate(
            inputs, self.measured[which], level == "outer"
        )
        value += added + self._constants()[which]
        if level == "value":
            return (value,)
        derived[0][:, slots] += slopes
        if level != "gradient":
            derived[1][:, slots, slots] += curvatures
        return value, *self.inputs.chain(points, *derived, exact=level == "hessian")

    def _floors(self) -> Floors:
        """Kept with the inputs, which all toys share."""
        parts = self.layout, self.inputs, self.measurements
        return self.inputs.remember(self.measurements, lambda: Floors(*parts))

    def systematics(self) -> Sequence[Parameter]:
        return self._floors().parameters

    def floors(self, points: Array, which: Indices | None) -> Array:
        return self._floors()(points, self.counts[slice(1) if which is None else which])

    def point(self, values: Resolved) -> Array:
        """A batch of one point."""
        return np.array([[values[p] for p in self.parameters]], dtype=np.float64)

    def expected_counts(self, values: Resolved) -> Array:
        """The expectation of each bin, channel after channel."""
        with np.errstate(all="ignore"):
            return self.layout.expected(self.inputs(self.point(values)))[0]

    # Other data.

    def _means(self, values: Resolved) -> tuple[Array, Array]:
        counts = self.expected_counts(values)
        measured = self.measurements.means(self.inputs(self.point(values)))[0]
        for row in np.flatnonzero(~((counts >= 0) & (counts < _LARGEST_MEAN)))[:1]:
            raise ValueError(
                f"At these values the model expects {counts[row]:g} in {self.describe_bin(row)}, "
                "so it makes no data. Choose other values."
            )
        for k in self.measurements.counted[~(measured[self.measurements.counted] >= 0)][:1]:
            name = self.measurements.auxiliaries[k].name
            raise ValueError(f"'{name}' is measured by a count, so it cannot be negative.")
        return counts, measured

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        counts, measured = self._means(values)
        drawn = rng.poisson(counts, (count, len(counts))).astype(np.float64)
        return self.copy_with(counts=drawn, measured=self.measurements.draw(measured, count, rng))

    def asimov(self, values: Resolved) -> Self:
        counts, measured = self._means(values)
        return self.copy_with(counts=counts[None], measured=measured[None])

    def dataset(self, index: int) -> Self:
        if self.datasets == 1:
            return self
        return self.copy_with(counts=self.counts[[index]], measured=self.measured[[index]])

    # What tests ask.

    @property
    def is_auxiliary(self) -> bool:  # type: ignore[override]
        return not self.layout.channels

    def toy_size(self, values: Resolved) -> float:
        return self.counts.shape[1] + self.measured.shape[1]

    def observing(self, other: Self) -> Self:
        """Measurements are matched by name; one that `other` lacks keeps its own value."""
        bins = [{c.name: len(c.edges) for c in term.layout.channels} for term in (self, other)]
        if bins[0] != bins[1]:
            raise ValueError("The two HistFactory models must have the same channels and bins.")
        theirs = {a.name: k for k, a in enumerate(other.measurements.auxiliaries)}
        measured = np.repeat(self.measured[:1], other.datasets, axis=0)
        for k, own in enumerate(self.measurements.auxiliaries):
            if own.name in theirs:
                measured[:, k] = other.measured[:, theirs[own.name]]
        spans = [other.layout.spans[channel.name] for channel in self.layout.channels]
        counts = np.hstack([other.counts[:, :0], *(other.counts[:, span] for span in spans)])
        return self.copy_with(counts=counts, measured=measured)

    def only_number(self) -> float:
        return float(self.counts[0, 0])

    def outcomes(self, values: Sequence[Resolved]) -> tuple[Self, Array] | None:
        if self.counts.shape[1] != 1 or self.measured.shape[1]:
            return None
        counts = count_outcomes([self._means(at)[0][0] for at in values], self.only_number())
        return self.copy_with(counts=counts[:, None], measured=np.zeros((len(counts), 0))), counts

    def discrepancy(self, values: Resolved) -> Discrepancy:
        own, measured = self.measurements, self.measured[0]
        means = own.means(self.inputs(self.point(values)))[0]
        return Discrepancy.total(
            Discrepancy.of_counts(self.counts[0], self.expected_counts(values)),
            Discrepancy.of_counts(measured[own.counted], means[own.counted]),
            Discrepancy.of_pulls(np.delete((measured - means) / own.scales, own.counted)),
        )

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array:
        return count_uniforms(self.counts[0], self.expected_counts(values), rng)

    # Measurements that count once.

    @memoised
    def _measures(self) -> dict[tuple[str, Expression], Auxiliary]:
        return {(a.name, a.expression): a for a in self.auxiliaries}

    @property
    def identity(self) -> Hashable | None:  # type: ignore[override]
        return None if self.layout.channels else frozenset(self._measures())

    def split(self, terms: Sequence[Term]) -> Sequence[Term]:
        others = [term._measures() for term in terms if isinstance(term, HistFactoryTerm)]
        if len(others) < 2:
            return (self,)
        groups: dict[tuple[int, ...], list[int]] = {}
        for k, own in enumerate(self.auxiliaries):
            key = own.name, own.expression
            owners = tuple(j for j, measures in enumerate(others) if key in measures)
            for j in owners:
                _require_same(own, others[j][key])
            groups.setdefault(owners if len(owners) > 1 else (), []).append(k)
        kept = groups.pop((), []) if self.layout.channels else groups.pop(next(iter(groups)))
        if not groups:
            return (self,)
        rest = self.copy_with(
            measurements=self.measurements.subset(kept), measured=self.measured[:, kept]
        )
        first = rest if self.layout.channels else self.without_channels(kept)
        return (first, *map(self.without_channels, groups.values()))

    def without_channels(self, chosen: Sequence[int] | None = None) -> Self:
        """The term of some or all of its auxiliary measurements alone."""
        auxiliaries = self.auxiliaries
        chosen = range(len(auxiliaries)) if chosen is None else chosen
        term = type(self)(Description((), tuple(auxiliaries[k] for k in chosen)))
        return term.copy_with(counts=self.counts[:, :0], measured=self.measured[:, list(chosen)])

    def auxiliary(self, values: Resolved) -> Mapping[Parameter, tuple[float, float]]:
        means, errors = self.measurements.estimates(self.measured[0])
        found: dict[Parameter, tuple[float, float]] = {}
        for slot, mean, error in zip(self.measurements.slots, means, errors, strict=True):
            if isinstance(parameter := self.inputs.expressions[slot], Parameter):
                old_mean, old_error = found.get(parameter, (0.0, np.inf))
                weight = error**-2 + old_error**-2
                combined = (mean / error**2 + old_mean / old_error**2) / weight
                found[parameter] = float(combined), float(weight**-0.5)
        return found

    # Words and pictures.

    def describe_bin(self, row: int) -> str:
        name, span = next(item for item in self.layout.spans.items() if row < item[1].stop)
        return f"bin {row - span.start} of channel '{name}'"

    def notes(self) -> Sequence[str]:
        channels = len(self.layout.channels)
        where = f"{self.layout.bins} bins of {channels} channel{'s' * (channels > 1)}"
        return [f"{self.events:.8g} events in {where}"] if channels else []

    def diagnose(self, values: Resolved) -> str | None:
        expected, counts = self.expected_counts(values), self.counts[0]
        for row in np.flatnonzero(~(expected >= 0) | ((expected == 0) & (counts > 0)))[:1]:
            return (
                f"The model expects {expected[row]:.3g} in {self.describe_bin(row)}, which holds "
                f"{counts[row]:g}. Merge bins, or bound the parameters that empty it."
            )
        return None

    def plot(self, fit: FitResult, ax: Axes | None, **options: Any) -> Axes:
        from .prediction import Prediction

        prefit = options.pop("prefit", False)
        return Prediction.of(self, fit.likelihood, None if prefit else fit).plot(ax, **options)


def _require_same(one: Auxiliary, other: Auxiliary) -> None:
    same = math.isclose(one.observed, other.observed) and math.isclose(one.scale, other.scale)
    if one.kind != other.kind or not same:
        told = " and ".join(f"{a.kind}({a.observed:g}, {a.scale:g})" for a in (one, other))
        raise ValueError(
            f"The likelihoods share the auxiliary measurement of '{one.name}', but disagree on it: "
            f"{told}. If they are independent, give one its own parameter with replace(). Toys and "
            "Asimov data are to be made from the combination, not from its parts."
        )
