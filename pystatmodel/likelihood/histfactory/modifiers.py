"""The ways in which parameters change a sample."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from ...expression import Expression, lift
from ...expression.arrays import shapes
from ...model.arguments import describe
from ...model.variables import Parameter, number
from .contents import Array, read_contents

Change = Callable[[Expression], Expression]


class Part:
    """A frozen dataclass that converts its fields as it checks them."""

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def changed(self, **fields: Any) -> Self:
        """A copy with these fields, unchecked."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, **fields)
        return other


def read_scalar(value: Any, owner: str) -> Expression:
    if isinstance(value, Parameter):
        return value
    found = lift(value) if isinstance(value, Expression | numbers.Real | np.ndarray) else None
    if found is None or found.varying or shapes([found]) or found is lift(math.nan):
        raise TypeError(
            f"{owner} takes a Parameter, or one expression of parameters, not {value!r}. For a "
            "factor in each bin, use ShapeFactor(name, factors=[…])."
        )
    return found


def read_name(name: Any, owner: str) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"{owner} needs a name, as text; got {name!r}.")
    return name


class Modifier(Part):
    """How parameters change a sample. `kind` is its type in pyhf's and HS3's files."""

    kind: ClassVar[str]
    name: str
    #: The bin edges of those of its histograms that have any.
    binnings: tuple[Array, ...] = ()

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
        factor = read_scalar(self.factor, "A NormFactor")
        self._set(factor=factor, name=read_name(self.name or describe(factor), "A NormFactor"))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.factor,)

    def mapped(self, change: Change) -> Self:
        return self.changed(factor=change(self.factor))


class _Systematic(Modifier):
    alpha: Expression

    def _read_alpha(self) -> None:
        alpha = read_scalar(self.alpha, owner := f"A {type(self).__name__}")
        self._set(alpha=alpha, name=read_name(self.name or describe(alpha), owner))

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
        what = f"A factor of normsys '{self.name}'"
        down, up = number(self.down, what), number(self.up, what)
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
        binnings = tuple(x.edges for x in (down, up) if x.edges is not None)
        self._set(down=down.counts, up=up.counts, binnings=binnings)

    @classmethod
    def unchecked(cls, alpha: Expression, down: Array, up: Array, name: str) -> Self:
        """From arrays that a file's reader has checked: a workspace holds thousands."""
        down.setflags(write=False)
        up.setflags(write=False)
        made = object.__new__(cls)
        made.__dict__.update(alpha=alpha, down=down, up=up, name=name)
        return made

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
        if not isinstance(self.name, str) or not (self.name or self.kind == "staterror"):
            raise TypeError(
                f"{owner} takes a name, as text, and then its keywords; got {self.name!r}."
            )
        if not isinstance(self.factors, Iterable):
            raise TypeError(f"{owner} takes a list of factors, one for each bin.")
        if self.kind == "shapefactor" and self.uncertainties is not None:
            raise TypeError("A ShapeFactor is free. For factors with uncertainties, use ShapeSys.")
        self._set(factors=tuple(read_scalar(factor, owner) for factor in self.factors))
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


BIN_KINDS = {kind.kind: kind for kind in (ShapeFactor, ShapeSys, StatError)}
