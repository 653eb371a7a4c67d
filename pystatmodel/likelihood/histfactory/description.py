"""What a HistFactory model is made of: channels, samples and auxiliary measurements.

A bin expects Σ over samples of (counts + Σ HistoSys shifts) × Π the other modifiers' factors.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from ...expression import Expression
from ...model.columns import read_column
from ...model.variables import number
from .contents import Array, read_contents
from .modifiers import Modifier, Part, read_name, read_scalar


def _listed(items: Any, kind: type, owner: str) -> tuple[Any, ...]:
    found = tuple(items) if isinstance(items, Iterable) else (items,)
    for item in found:
        if not isinstance(item, kind):
            raise TypeError(f"{owner} takes a list of {kind.__name__} objects, not {item!r}.")
    return found


def _distinct(parts: Sequence[Sample | Channel], what: str) -> None:
    seen = set()
    for part in parts:
        if part.name in seen:
            raise ValueError(f"Two {what} are both called '{part.name}'. Rename one.")
        seen.add(part.name)


@dataclass(frozen=True, eq=False)
class Sample(Part):
    """One process in one channel: a histogram or a list of expected counts, and its modifiers.

    >>> import pystatmodel as psm
    >>> Sample("top", [50.0, 20.0], [psm.StatError(uncertainties=[2.0, 1.0])]).counts
    array([50., 20.])
    """

    name: str
    counts: Array
    modifiers: tuple[Modifier, ...] = ()
    #: Sums of squared weights, if `counts` was a histogram that keeps them.
    variances: Array | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        owner = f"sample '{read_name(self.name, 'A Sample')}'"
        contents = read_contents(self.counts, owner)
        modifiers = _listed(self.modifiers, Modifier, owner.capitalize())
        for modifier in modifiers:
            for length in modifier.lengths:
                if length != len(contents.counts):
                    raise ValueError(
                        f"The {modifier.kind} '{modifier.name}' has {length} bins, but its {owner} "
                        f"has {len(contents.counts)}."
                    )
        binnings = [contents.edges, *(edges for m in modifiers for edges in m.binnings)]
        self._set(counts=contents.counts, variances=contents.variances, modifiers=modifiers)
        self._set(binnings=[edges for edges in binnings if edges is not None])


@dataclass(frozen=True, eq=False)
class Channel(Part):
    """A histogram of observed counts and the samples that explain it.

    With `observed=None` it holds what the samples expect at the parameters' own values. `edges`
    and the axis' `label` come from the histograms, if there are any; bins are otherwise numbered.

    >>> Channel("signal region", [53, 18], [Sample("top", [50.0, 20.0])]).edges
    array([0., 1., 2.])
    """

    name: str
    observed: Array
    samples: tuple[Sample, ...]
    edges: Array = field(default=None, kw_only=True)  # type: ignore[arg-type]
    label: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        owner = f"channel '{read_name(self.name, 'A Channel')}'"
        samples = _listed(self.samples, Sample, owner.capitalize())
        if not samples:
            raise ValueError(f"The {owner} needs at least one sample.")
        _distinct(samples, f"samples of {owner}")
        if not isinstance(self.label, str | None):
            raise TypeError(f"The label of {owner} is text, not {self.label!r}.")
        bins = len(samples[0].counts)
        binnings = [] if self.edges is None else [read_column(self.edges, "edges").copy()]
        if self.observed is not None:
            contents = read_contents(self.observed, f"the data of {owner}", counted=True)
            contents.require_counts(f"The data of {owner}")
            bins = len(contents.counts)
            binnings += [] if contents.edges is None else [contents.edges]
            self._set(observed=contents.counts, label=self.label or contents.label)
        for sample in samples:
            if len(sample.counts) != bins:
                raise ValueError(
                    f"Sample '{sample.name}' has {len(sample.counts)} bins, but {owner} has {bins}."
                )
            for edges in sample.binnings:
                binnings = binnings or [edges]
                slack = 1e-6 * np.diff(edges).min()
                if edges.shape != binnings[0].shape or abs(edges - binnings[0]).max() > slack:
                    raise ValueError(
                        f"Sample '{sample.name}' or one of its variations has other bin edges than "
                        f"the rest of {owner}: {edges} against {binnings[0]}. Rebin it."
                    )
        edges = binnings[0] if binnings else np.arange(bins + 1.0)
        if edges.shape != (bins + 1,) or not (np.diff(edges) > 0).all():
            raise ValueError(f"The {owner} needs {bins + 1} increasing edges, not {edges}.")
        edges.flags.writeable = False
        self._set(samples=samples, edges=edges)


@dataclass(frozen=True, eq=False)
class Auxiliary(Part):
    """A measurement that constrains `expression`, which is a parameter unless that was replaced.

    "gaussian": observed ~ Gaussian(expression, scale). "poisson": observed ~ Poisson(expression ×
    scale). Those with one `name` and one expression count once in a combination.
    """

    name: str
    kind: Literal["gaussian", "poisson"]
    expression: Expression
    observed: float
    scale: float

    def __post_init__(self) -> None:
        owner = f"the constraint on '{self.name}'"
        observed, scale = (number(x, f"A number of {owner}") for x in (self.observed, self.scale))
        if self.kind not in ("gaussian", "poisson"):
            raise ValueError(f"The kind of {owner} is 'gaussian' or 'poisson', not {self.kind!r}.")
        if not 0 < scale < math.inf:
            what = "width" if self.kind == "gaussian" else "factor"
            raise ValueError(f"The {what} of {owner} must be positive and finite, not {scale:g}.")
        if not math.isfinite(observed) or (self.kind == "poisson" and observed < 0):
            raise ValueError(f"{observed:g} cannot be what was observed in {owner}.")
        self._set(expression=read_scalar(self.expression, owner), observed=observed, scale=scale)


@dataclass(frozen=True, eq=False)
class Description(Part):
    """A whole model with its data. Nothing is implied: every factor and constraint is listed."""

    channels: tuple[Channel, ...]
    auxiliaries: tuple[Auxiliary, ...] = ()

    def __post_init__(self) -> None:
        self._set(channels=_listed(self.channels, Channel, "A HistFactory model"))
        self._set(auxiliaries=_listed(self.auxiliaries, Auxiliary, "A Description"))
        _distinct(self.channels, "channels")

    def expressions(self) -> set[Expression]:
        """Those that the modifiers read."""
        samples = (sample for channel in self.channels for sample in channel.samples)
        return {e for sample in samples for m in sample.modifiers for e in m.expressions}

    def mapped(self, changes: Mapping[Expression, Expression]) -> Self:
        """A copy with whole expressions of modifiers and auxiliaries exchanged for others."""
        untouched = {old for old, new in changes.items() if new is not old}.isdisjoint

        def change(expression: Expression) -> Expression:
            return changes.get(expression, expression)

        def sample(old: Sample) -> Sample:
            new = [m if untouched(m.expressions) else m.mapped(change) for m in old.modifiers]
            return old.changed(modifiers=tuple(new))

        return self.changed(
            channels=tuple(c.changed(samples=tuple(map(sample, c.samples))) for c in self.channels),
            auxiliaries=tuple(a.changed(expression=change(a.expression)) for a in self.auxiliaries),
        )
