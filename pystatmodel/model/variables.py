"""Observables and parameters, and the values that users give for them."""

from __future__ import annotations

import difflib
import hashlib
import math
import numbers
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
import scipy

from ..expression import Expression, Operand, Symbol, lift, symbols
from ..expression.features import enclosure
from ..expression.operations import equal, hidden, where

#: Numbers for parameters, by parameter or by name. A missing one takes its own value.
Values: TypeAlias = "Mapping[Any, float] | None"
#: A number for every parameter, as `resolve` gives.
Resolved: TypeAlias = Mapping[Any, float]
Named = TypeVar("Named", bound=Symbol)


def _check_name(name: Any, kind: str) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"The first argument of {kind} is its name, as text; got {name!r}.")
    return name


def whole_number(value: Any, what: str, least: int = 1, most: int = 10**10) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{what} must be a count, such as 100, not {value!r}.")
    if not least <= float(value) <= most or float(value) % 1:
        raise ValueError(f"{what} must be a whole number from {least} to {most:g}, not {value!r}.")
    return int(float(value))


def number(value: Any, what: str) -> float:
    """`value` as a float, or an error about `what`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, float | numbers.Real | np.bool_):
        raise TypeError(f"{what} must be a number, not {value!r}.")
    if value != value:
        raise ValueError(f"{what} is NaN; give a number.")
    return float(value)


def _limits(lower: Any, upper: Any, what: str) -> tuple[float, float]:
    low = -math.inf if lower is None else number(lower, f"The lower end of {what}")
    high = math.inf if upper is None else number(upper, f"The upper end of {what}")
    if not low < high:
        raise ValueError(
            f"In {what}, ({low:g}, {high:g}), the lower end must be below the upper end."
        )
    return low, high


class Variable(Symbol):
    """What observables and parameters share: a name, a range and a label for plots."""

    lower: float
    upper: float
    label: str | None
    unit: str | None = None


class Observable(Variable):
    """A column of data and its range, ends included.

    >>> Observable("mass", 5.0, 6.0, unit="GeV").upper
    6.0
    """

    def __init__(
        self,
        name: str,
        lower: float | None = -math.inf,
        upper: float | None = math.inf,
        *,
        unit: str | None = None,
        label: str | None = None,
    ) -> None:
        super().__init__(_check_name(name, "an Observable"), column=True)
        low, high = _limits(lower, upper, f"the range of observable '{name}'")
        self._set(lower=low, upper=high, unit=unit, label=label)

    def __repr__(self) -> str:
        return f"Observable({self.name!r}, {self.lower:g}, {self.upper:g})"


class Category(Observable):
    """A discrete observable, which normalisation sums over.

    `states` is a list of numbers or of names, or a mapping from name to number. In an expression
    a state is its number; a name in a list stands for its position.

    >>> tag = Category("tag", {"B0": 1, "B0bar": -1})
    >>> asymmetry = tag.select({"B0": 0.1, "B0bar": -0.1})
    """

    states: tuple[Any, ...]
    codes: tuple[float, ...]

    def __init__(
        self, name: str, states: Iterable[Any] | Mapping[Any, float], *, label: str | None = None
    ) -> None:
        Symbol.__init__(self, _check_name(name, "a Category"), column=True)
        listed = list(states) if isinstance(states, Iterable) else []
        names = tuple(s.item() if isinstance(s, np.generic) else s for s in listed)
        if isinstance(states, Mapping):
            codes = [number(c, f"A state's number in category '{name}'") for c in states.values()]
        elif all(isinstance(s, numbers.Real) for s in names):
            codes = [float(s) for s in names]
        else:
            codes = [float(k) for k in range(len(names))]
        usable = all(isinstance(s, Hashable) for s in names) and all(map(math.isfinite, codes))
        distinct = usable and len(set(names)) == len(set(codes)) == len(names)
        if isinstance(states, str) or not names or not distinct:
            raise ValueError(f"Category '{name}' needs a list of different states, not {states!r}.")
        self._set(states=names, codes=tuple(codes), lower=min(codes), upper=max(codes), label=label)

    def code(self, state: Any) -> float:
        """The number that stands for a state, given by name or by that number."""
        if state in self.states:
            return self.codes[self.states.index(state)]
        if state in self.codes:
            return float(state)
        raise ValueError(
            f"{state!r} is not a state of category '{self.name}', which has {list(self.states)}."
        )

    def _compared(self, function: str, other: object) -> Any:
        return super()._compared(function, self.code(other) if isinstance(other, str) else other)

    def select(self, choices: Mapping[Any, Operand]) -> Expression:
        """The expression that takes, in each event, the choice for that event's state."""
        if not isinstance(choices, Mapping):
            raise TypeError(f"select takes {{state: expression}}, not {choices!r}.")
        by_code = {self.code(state): lift(choice) for state, choice in choices.items()}
        missing = [s for s, c in zip(self.states, self.codes, strict=True) if c not in by_code]
        if missing:
            raise ValueError(f"select on category '{self.name}' lacks a choice for {missing}.")
        result = by_code[self.codes[-1]]
        for code in self.codes[-2::-1]:
            result = where(equal(self, code), by_code[code], result)
        return result

    def __repr__(self) -> str:
        return f"Category({self.name!r}, {list(self.states)})"


class Parameter(Variable):
    """A number to be fitted, with its starting value and bounds. A fit never changes it.

    >>> Parameter("sigma", 0.04, bounds=(0, None))
    Parameter('sigma', 0.04, bounds=(0, inf))
    """

    value: float
    fixed: bool

    def __init__(
        self,
        name: str,
        value: float,
        *misplaced: NoReturn,
        bounds: tuple[float | None, float | None] | None = (None, None),
        fixed: bool = False,
        label: str | None = None,
    ) -> None:
        super().__init__(_check_name(name, "a Parameter"))
        if misplaced:
            limits = misplaced[0] if len(misplaced) == 1 else misplaced
            raise TypeError(
                f"Bounds are given by keyword: Parameter({name!r}, {value!r}, bounds={limits!r})."
            )
        ends = (None, None) if bounds is None else bounds
        if not isinstance(ends, Sequence | np.ndarray) or len(ends) != 2:
            raise TypeError(f"The bounds of parameter '{name}' are (lower, upper), not {bounds!r}.")
        low, high = _limits(ends[0], ends[1], f"the bounds of parameter '{name}'")
        self._set(lower=low, upper=high, fixed=bool(fixed), label=label)
        self._set(value=self.checked(value))

    @property
    def bounds(self) -> tuple[float, float]:
        """(lower, upper); an open side is infinite."""
        return self.lower, self.upper

    def checked(self, value: Any) -> float:
        """`value` as a float, if it is finite and within the bounds."""
        result = number(value, f"The value of parameter '{self.name}'")
        if not (self.lower <= result <= self.upper and math.isfinite(result)):
            raise ValueError(
                f"The value {result:g} of parameter '{self.name}' must be finite and within its "
                f"bounds ({self.lower:g}, {self.upper:g}). Change the value or widen the bounds."
            )
        return result

    def variant(self, value: float, fixed: bool) -> Parameter:
        """A copy with this value. Equal requests give one object, so that copies still combine."""
        key = self, self.checked(value), fixed
        if key[1:] == (self.value, self.fixed):
            return self
        copy = Parameter(self.name, value, bounds=self.bounds, fixed=fixed, label=self.label)
        return _variants.setdefault(key, copy)

    def __repr__(self) -> str:
        bounded = math.isfinite(self.lower) or math.isfinite(self.upper)
        bounds = f", bounds=({self.lower:g}, {self.upper:g})" if bounded else ""
        return f"Parameter({self.name!r}, {self.value:g}{bounds}{', fixed=True' * self.fixed})"


_variants: weakref.WeakValueDictionary[Any, Parameter] = weakref.WeakValueDictionary()


def by_name(found: Iterable[Named]) -> tuple[Named, ...]:
    """The distinct symbols, sorted by name. Two that share a name raise."""
    named: dict[str, Named] = {}
    for symbol in found:
        if named.setdefault(symbol.name, symbol) is not symbol:
            raise ValueError(
                f"Two different objects are both called '{symbol.name}': {named[symbol.name]!r} "
                f"and {symbol!r}. To share it, use one object in both places; otherwise rename one."
            )
    return tuple(named[name] for name in sorted(named))


def parameters_of(*expressions: Expression) -> list[Parameter]:
    return [s for s in symbols(*expressions) if isinstance(s, Parameter)]


def span(expression: Expression) -> tuple[float, float]:
    """An interval that holds its every value, given the ranges and the bounds."""
    whole = -math.inf, math.inf
    return enclosure(expression, lambda s: (s.lower, s.upper) if isinstance(s, Variable) else whole)


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence for an error about an unknown name."""
    names = [str(k) for k in known]
    close = [k for k in names if k.lower() == str(name).lower()]
    close = close or difflib.get_close_matches(str(name), names, 1)
    listed = ", ".join(names[:30]) + ", …" * (len(names) > 30)
    return (f"Did you mean '{close[0]}'? " if close else "") + f"There are: {listed or 'none'}."


def find(key: Any, among: Iterable[Named] | Mapping[str, Named], kind: str = "parameter") -> Named:
    """The symbol that `key`, a symbol or a name, refers to."""
    named = among if isinstance(among, Mapping) else {s.name: s for s in among}
    name = key.name if isinstance(key, Symbol) else key
    if not isinstance(name, str):
        raise TypeError(f"Expected a single {kind} or its name, not {key!r}.")
    if name not in named:
        raise UnknownName(f"There is no {kind} '{name}' here. {suggestion(name, named)}")
    return named[name]


class UnknownName(KeyError, ValueError):
    """A parameter, observable or column that does not exist."""

    def __str__(self) -> str:
        return str(self.args[0])


class FittedValues:
    """Marks a fit's values. No one typed their names, so a part of the model may ignore some."""


def is_fit(values: Any) -> bool:
    """A fit may stand for its values."""
    return isinstance(getattr(values, "values", None), FittedValues)


def given_values(values: Values, parameters: Iterable[Parameter]) -> dict[Parameter, float]:
    """The entries of `values`, by parameter."""
    if values is None:
        return {}
    if is_fit(values):
        return given_values(values.values, parameters)  # type: ignore[arg-type]
    if not isinstance(values, Mapping):
        raise TypeError(f"Values are a mapping from parameter or name to number, not {values!r}.")
    named = {p.name: p for p in parameters}
    if isinstance(values, FittedValues) and any(name in named for name in values):
        values = {name: values[name] for name in named if name in values}
    found = {}
    for key, value in values.items():
        p, plain = find(key, named), type(value) is float and value == value
        found[p] = value if plain else number(value, f"The value of parameter '{p.name}'")
    return found


def resolve(values: Values, parameters: Sequence[Parameter]) -> dict[Parameter, float]:
    """A number for every parameter: from `values`, or else its own."""
    return {p: p.value for p in parameters} | given_values(values, parameters)


def blind(parameter: Operand, phrase: str, scale: float) -> Expression:
    """parameter + offset, where the offset is a normal draw of width `scale` seeded by `phrase`.

    Use the result in the model. The fitted `parameter` is then the true value minus the offset,
    with the right error. Nothing shows the offset: `propagate` takes it as zero.

    >>> blind(Parameter("asymmetry", 0.0), "keep me honest", 0.1)
    asymmetry + hidden(…)
    """
    if not isinstance(phrase, str) or not phrase:
        raise TypeError(f"The blinding phrase must be some text, not {phrase!r}.")
    if not 0 < number(scale, "The blinding scale") < math.inf:
        raise ValueError(f"The blinding scale must be positive, not {scale}.")
    digest = int.from_bytes(hashlib.sha256(phrase.encode()).digest()[:6], "big")
    return lift(parameter) + hidden(scale * scipy.special.ndtri((digest + 0.5) / 2**48))
