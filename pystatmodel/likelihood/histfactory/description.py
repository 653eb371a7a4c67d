"""What a HistFactory model is made of: channels, samples, modifiers and auxiliary measurements.

A bin expects Σ over samples of (counts + Σ HistoSys shifts) × Π the other modifiers' factors.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ...expression import Expression, lift
from ...model.pdf import describe
from ...model.variables import number
from .contents import Array, read_contents

Change = Callable[[Expression], Expression]


class _Part:
    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def changed(self, **fields: Any) -> Self:
        """A copy with these fields, unchecked."""
        other = copy.copy(self)
        other._set(**fields)
        return other


def _scalar(value: Any, owner: str) -> Expression:
    if isinstance(value, str) or lift(value).varying:
        raise TypeError(f"{owner} takes a Parameter or an expression of parameters, not {value!r}.")
    return lift(value)


def _text(name: Any, owner: str) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"{owner} needs a name, as text; got {name!r}.")
    return name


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


class Modifier(_Part):
    """How parameters change a sample. `kind` is its type in pyhf's and HS3's files."""

    kind: ClassVar[str]
    name: str

    @property
    def expressions(self) -> tuple[Expression, ...]:
        raise NotImplementedError

    def mapped(self, change: Change) -> Self:
        """A copy with `change` applied to each of its expressions."""
        raise NotImplementedError

    @property
    def lengths(self) -> tuple[int, ...]:
        """The lengths of whatever it holds for each bin."""
        return ()


@dataclass(frozen=True, eq=False)
class NormFactor(Modifier):
    """Multiplies a sample by `factor`, a parameter or any expression; it brings no constraint.

    >>> import pystatmodel as psm
    >>> NormFactor(psm.Parameter("mu", 1.0)).name
    'mu'
    """

    factor: Expression
    name: str = field(default="", kw_only=True)
    kind = "normfactor"

    def __post_init__(self) -> None:
        self._set(factor=_scalar(self.factor, "A NormFactor"))
        self._set(name=self.name or describe(self.factor))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.factor,)

    def mapped(self, change: Change) -> Self:
        return self.changed(factor=change(self.factor))


class _Systematic(Modifier):
    alpha: Expression

    def _read_alpha(self) -> None:
        self._set(alpha=_scalar(self.alpha, f"A {type(self).__name__}"))
        self._set(name=self.name or describe(self.alpha))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.alpha,)

    def mapped(self, change: Change) -> Self:
        return self.changed(alpha=change(self.alpha))


@dataclass(frozen=True, eq=False)
class NormSys(_Systematic):
    """Multiplies a sample by up^α for α ≥ 1 and by down^−α for α ≤ −1.

    In between it is the polynomial of degree 6 that is 1 at 0 and joins both with two continuous
    derivatives (code 4 in pyhf and ROOT).

    >>> import pystatmodel as psm
    >>> NormSys(psm.Parameter("theory", 0.0), down=0.9, up=1.1).up
    1.1
    """

    alpha: Expression
    down: float
    up: float
    name: str = field(default="", kw_only=True)
    kind = "normsys"

    def __post_init__(self) -> None:
        self._read_alpha()
        down, up = (number(x, f"A factor of normsys '{self.name}'") for x in (self.down, self.up))
        if not (0 < down < math.inf and 0 < up < math.inf):
            raise ValueError(
                f"The factors of normsys '{self.name}' are raised to a power, so they must be "
                f"positive and finite; they are {down:g} (down) and {up:g} (up). For a variation "
                "that removes the sample, give a small factor such as 0.001, or use a histosys."
            )
        self._set(down=down, up=up)


@dataclass(frozen=True, eq=False)
class HistoSys(_Systematic):
    """Shifts a sample to the histogram `up` at α = 1, `down` at α = −1, and linearly beyond.

    In between it follows a polynomial of degree 6 (code 4p in pyhf, 4 in ROOT).

    >>> import pystatmodel as psm
    >>> HistoSys(psm.Parameter("scale", 0.0), down=[9, 6], up=[11, 4]).up
    array([11.,  4.])
    """

    alpha: Expression
    down: Array
    up: Array
    name: str = field(default="", kw_only=True)
    kind = "histosys"

    def __post_init__(self) -> None:
        self._read_alpha()
        down, up = (read_contents(x, f"histosys '{self.name}'") for x in (self.down, self.up))
        self._set(down=down.counts, up=up.counts, binnings=(down.edges, up.edges))

    @property
    def lengths(self) -> tuple[int, ...]:
        return len(self.down), len(self.up)


@dataclass(frozen=True, eq=False)
class BinFactors(Modifier):
    """Multiplies each bin by its own factor; without `factors`, parameters `name[k]` are made."""

    name: str = ""
    #: Absolute, for each bin. They only say how the auxiliary measurements are to be made.
    uncertainties: Array | None = None
    factors: tuple[Expression, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        owner = f"A {type(self).__name__}"
        if self.name != "" or self.kind != "staterror":
            _text(self.name, owner)
        self._set(factors=tuple(_scalar(factor, owner) for factor in self.factors))
        if self.uncertainties is not None:
            found = read_contents(self.uncertainties, f"{self.kind} '{self.name}'").counts
            self._set(uncertainties=found)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.factors

    def mapped(self, change: Change) -> Self:
        return self.changed(factors=tuple(map(change, self.factors)))

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(x) for x in (self.factors or None, self.uncertainties) if x is not None)


class ShapeFactor(BinFactors):
    """A free factor for each bin, shared by all samples that give this name.

    >>> ShapeFactor("multijet").name
    'multijet'
    """

    kind = "shapefactor"


class ShapeSys(BinFactors):
    """A factor γ for each bin of one sample, measured by a count τ ~ Poisson(γ τ).

    τ = (content / uncertainty)². The uncertainties default to those of the sample's histogram.

    >>> ShapeSys("fakes", [3.0, 2.0]).uncertainties
    array([3., 2.])
    """

    kind = "shapesys"


class StatError(BinFactors):
    """The simulation's statistics: a factor γ for each bin, shared within a channel.

    It is measured as 1 ~ Gaussian(γ, √(Σ uncertainty²) / Σ content), summed over the samples that
    have it. The uncertainties default to those of the sample's histogram, and the name to
    `staterror_<channel>`.

    >>> StatError(uncertainties=[0.5, 0.3]).kind
    'staterror'
    """

    kind = "staterror"


@dataclass(frozen=True, eq=False)
class Sample(_Part):
    """One process in one channel: a histogram or a list of expected counts, and its modifiers.

    >>> Sample("top", [50.0, 20.0], [StatError(uncertainties=[2.0, 1.0])]).counts
    array([50., 20.])
    """

    name: str
    counts: Array
    modifiers: tuple[Modifier, ...] = ()
    #: Sums of squared weights, if `counts` was a histogram that keeps them.
    variances: Array | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        owner = f"sample '{_text(self.name, 'A Sample')}'"
        contents = read_contents(self.counts, owner)
        modifiers = _listed(self.modifiers, Modifier, owner.capitalize())
        for modifier in modifiers:
            for length in set(modifier.lengths) - {len(contents.counts)}:
                raise ValueError(
                    f"The {modifier.kind} '{modifier.name}' has {length} bins, but its {owner} "
                    f"has {len(contents.counts)}."
                )
        binnings = [contents.edges, *(e for m in modifiers for e in getattr(m, "binnings", ()))]
        self._set(counts=contents.counts, variances=contents.variances, modifiers=modifiers)
        self._set(binnings=[edges for edges in binnings if edges is not None])


@dataclass(frozen=True, eq=False)
class Channel(_Part):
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
        owner = f"channel '{_text(self.name, 'A Channel')}'"
        samples = _listed(self.samples, Sample, owner.capitalize())
        if not samples:
            raise ValueError(f"The {owner} needs at least one sample.")
        _distinct(samples, f"samples of {owner}")
        bins = len(samples[0].counts)
        binnings = [] if self.edges is None else [np.array(self.edges, dtype=np.float64)]
        if self.observed is not None:
            contents = read_contents(self.observed, f"the data of {owner}")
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
class Auxiliary(_Part):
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
        self._set(expression=_scalar(self.expression, owner), observed=observed, scale=scale)


@dataclass(frozen=True, eq=False)
class Description(_Part):
    """A whole model with its data. Nothing is implied: every factor and constraint is listed."""

    channels: tuple[Channel, ...]
    auxiliaries: tuple[Auxiliary, ...] = ()

    def __post_init__(self) -> None:
        self._set(channels=_listed(self.channels, Channel, "A HistFactory model"))
        self._set(auxiliaries=_listed(self.auxiliaries, Auxiliary, "A Description"))
        _distinct(self.channels, "channels")

    def mapped(self, changes: Mapping[Expression, Expression]) -> Self:
        """A copy with whole expressions of modifiers and auxiliaries exchanged for others."""

        def change(expression: Expression) -> Expression:
            return changes.get(expression, expression)

        def sample(old: Sample) -> Sample:
            return old.changed(modifiers=tuple(m.mapped(change) for m in old.modifiers))

        return self.changed(
            channels=tuple(c.changed(samples=tuple(map(sample, c.samples))) for c in self.channels),
            auxiliaries=tuple(a.changed(expression=change(a.expression)) for a in self.auxiliaries),
        )
