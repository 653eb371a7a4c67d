"""`Density`: from a shape's formula to the expressions for its density and its integrals."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..compiler import compute
from ..expression import (
    ONE,
    Expression,
    Operand,
    Symbol,
    is_infinite,
    lift,
    placeholder,
    stable,
    stable_log,
    substitute,
    symbols,
)
from ..expression.operations import add_up, all_of, floor, join, log
from .arguments import (
    coefficient,
    describe,
    elements,
    listed,
    read_argument,
    read_expression,
    variables_of,
)
from .columns import Array, Columns
from .frozen import Parametrised, memoised
from .regions import Box, Region, boxes, integrate_box, is_whole
from .variables import Category, Observable, Parameter, Resolved, Variable, by_name, resolve

if TYPE_CHECKING:
    from .pdf import PDF

#: A condition on the parameters, and what to say when it fails.
Requirement = tuple[Expression, str]
_SHORTCUTS = (
    "area", "draw", "draw_all", "quantile", "moments", "representatives", "never_negative"
)  # fmt: skip
_DEEPEST = 100


class Density(Parametrised):
    """The symbolic half of `PDF`, which documents how to write a shape."""

    formula: Callable[..., Any]
    area: Callable[..., Any] | None = None
    draw: Callable[..., Any] | None = None
    #: As `draw`, for several variables: (size, values, given, rng) -> columns.
    draw_all: Callable[..., Any] | None = None
    support: Callable[..., Any] | None = None
    quantile: Callable[..., Any] | None = None
    conditions: Callable[..., Any] | None = None
    moments: Callable[..., Any] | None = None
    representatives: Callable[..., Any] | None = None
    #: Names of the arguments that must be above zero, and of those that may also be zero.
    positive: ClassVar[tuple[str, ...]] = ()
    non_negative: ClassVar[tuple[str, ...]] = ()
    #: Names of the arguments that are lists or matrices, so that they may be parameter · array.
    arrays: ClassVar[tuple[str, ...]] = ()
    #: Whether the variable takes whole numbers only.
    discrete: ClassVar[bool] = False
    #: A promise that the formula is never negative, which saves looking.
    never_negative: ClassVar[bool] = False

    #: What it is normalised over, in the order given. Other observables are conditional.
    variables: tuple[Variable, ...]
    #: The arguments of `formula` after the first, by name.
    arguments: dict[str, Any]
    #: The expected number of events in the full ranges, if it is extended.
    yield_: Expression | None = None
    #: The unnormalised density; PDFs that are made of others override `density` instead.
    shape: Expression

    def __init_subclass__(cls) -> None:
        if "formula" in vars(cls):
            # Shortcuts that were right for the parent's formula are wrong for a new one.
            for name in _SHORTCUTS:
                if name not in vars(cls):
                    setattr(cls, name, getattr(Density, name))
        if hasattr(cls, "formula"):
            cls._signature = inspect.signature(cls.formula.__get__(cls))
        takes_formula = hasattr(cls, "formula") and cls.__init__ is Density.__init__
        shown = cls._signature if takes_formula else inspect.signature(cls.__init__.__get__(cls))
        cls.__signature__ = shown.replace(return_annotation=inspect.Signature.empty)  # type: ignore[attr-defined]

    _signature: ClassVar[inspect.Signature]

    def __init__(self, *args: Any, **named: Any) -> None:
        name = type(self).__name__
        if not hasattr(self, "formula"):
            raise TypeError(f"{name} has no `formula`; a shape is a subclass of PDF with one.")
        try:
            bound = self._signature.bind(*args, **named)
        except TypeError as error:
            wanted = ", ".join(self._signature.parameters)
            raise TypeError(f"{name}({wanted}): {error}") from None
        bound.apply_defaults()
        (_, first), *rest = bound.arguments.items()
        self._first = (
            first
            if isinstance(first, Expression)
            else read_argument(first, f"The variable of {name}")
        )
        self.variables = variables_of(self._first, name)
        self.arguments = {key: self._read_argument(key, value) for key, value in rest}

    def _read_argument(self, key: str, value: Any) -> Any:
        if isinstance(self._signature.parameters[key].default, bool) and np.isscalar(value):
            return bool(value)
        value = elements(value) if key in self.arrays else value
        return read_argument(value, f"'{key}' of {self.name}")

    def _complete(self) -> None:
        if "_first" not in vars(self):
            return
        try:
            formula = self.formula(self._first, **self.arguments)
        except (TypeError, AttributeError) as error:
            given = zip(
                self._signature.parameters, (self._first, *self.arguments.values()), strict=False
            )
            if odd := [f"'{key}'" for key, a in given if a is None or isinstance(a, tuple)]:
                raise TypeError(
                    f"{self.name} cannot take what it got for {' or '.join(odd)}: {error}. For a "
                    "value that differs from event to event, use an Observable, and give its "
                    "column with the data."
                ) from error
            raise
        self.shape = read_expression(formula, f"The formula of {self.name}")
        if self.support:
            low, high = map(lift, self.support(**self.arguments))
            x = self.variables[0]
            least, most = (x.lower, x.upper) if self._first is x else (-math.inf, math.inf)
            sides = ((self._first >= low, low <= least), (self._first <= high, high >= most))
            needed = [inside for inside, is_certain in sides if is_certain is not ONE]
            self.shape = join(all_of(needed), self.shape, 0)

    def _validate(self) -> None:
        for variable in self.variables:
            if not isinstance(variable, Variable):
                raise TypeError(f"The variable of {self.name} cannot be replaced by {variable!r}.")
        if self.depth() > _DEEPEST:
            raise ValueError(
                f"PDFs may be nested at most {_DEEPEST} deep. Use one Mixture or Product for all."
            )
        self.check(resolve(None, self.parameters))

    # What it is made of.

    @memoised
    def depth(self) -> int:
        return max((1 + part.depth() for part in self.parts()), default=0)

    @property
    def name(self) -> str:
        return type(self).__name__

    def parts(self) -> Sequence[PDF]:
        """The PDFs that this one is directly made of."""
        return ()

    def ingredients(self) -> Sequence[Expression]:
        """Expressions that hold every symbol on which the normalised density depends."""
        return [self.shape, *(e for e, _ in self.requirements())]

    @memoised
    def symbols(self) -> tuple[Symbol, ...]:
        """The parameters and the observables, sorted by name."""
        extra = [] if self.yield_ is None else [self.yield_]
        return by_name(symbols(*self.variables, *self.ingredients(), *extra))

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        """All parameters, fixed ones too, sorted by name."""
        return tuple(s for s in self.symbols() if isinstance(s, Parameter))

    @property
    @memoised
    def observables(self) -> tuple[Observable, ...]:
        """All observables, conditional ones too, sorted by name."""
        return tuple(s for s in self.symbols() if isinstance(s, Observable))

    @property
    @memoised
    def conditionals(self) -> tuple[Observable, ...]:
        """The observables that it depends on but is not normalised over."""
        return tuple(o for o in self.observables if o not in self.variables)

    @property
    @memoised
    def integers(self) -> frozenset[Variable]:
        """The variables that take whole numbers only."""
        if self.discrete:
            return frozenset(self.variables)
        return frozenset(v for part in self.parts() for v in part.integers if v in self.variables)

    def is_discrete(self, variable: Variable) -> bool:
        return isinstance(variable, Category) or variable in self.integers

    def extended(self, yield_: Operand) -> Self:
        """The same density, with this expected number of events in the full ranges."""
        copy = self.copy_with(yield_=coefficient(yield_, f"The yield of {self.name}"))
        copy._validate()
        return copy

    # Its expressions.

    @memoised
    def requirements(self) -> tuple[Requirement, ...]:
        """What the arguments must satisfy for the formula to be a density."""
        found = [requirement for part in self.parts() for requirement in part.requirements()]
        for key in (*self.positive, *self.non_negative):
            value, strict = self.arguments[key], key in self.positive
            need = "be positive" if strict else "not be negative"
            text = f"'{key}' of {self.name} must {need}, but it is {value!r}"
            found.append((value > 0 if strict else value >= 0, text))
        for text, holds in self.conditions(**self.arguments).items() if self.conditions else ():
            found.append((lift(holds), f"In {self.name}, {text}"))
        return tuple((holds, text) for holds, text in found if holds is not ONE)

    def check(self, values: Resolved, columns: Columns | None = None) -> None:
        """Raise if a requirement fails. Those on columns that are not given are passed over."""
        columns, everything = columns or {}, self._valid()
        if everything is ONE or (not everything.varying and self.evaluate(everything, values)):
            return
        for holds, text in self.requirements():
            if holds.varying <= columns.keys() and not self.evaluate(holds, values, columns).all():
                at = [f"{p.name} = {values[p]:g}" for p in symbols(holds) if p in values]
                where = " in some rows of the data" if holds.varying else ""
                raise ValueError(f"{text}{where}{' (at ' + ', '.join(at) + ')' if at else ''}.")

    @memoised
    def _valid(self) -> Expression:
        return all_of(holds for holds, _ in self.requirements())

    @memoised
    def _norm(self) -> Expression:
        """1 / ∫ shape, or NaN where a requirement fails."""
        whole = {v: (v.lower, v.upper) for v in self.variables}
        return join(self._valid(), 1, math.nan) / self.shape_integral(whole)

    def density(self) -> Expression:
        """The normalised density, inside the ranges."""
        return self.shape * self._norm()

    @memoised
    def stable_density(self) -> Expression:
        return stable(self.density())

    def log_density(self) -> Expression:
        return stable_log(self.density())

    def log_intensity(self) -> Expression:
        """ln(yield · density)."""
        return self.log_density() + log(self.yield_)

    def probability(self, box: Box) -> Expression:
        """The density integrated over the variables in `box`: a function of the others."""
        if not box:
            return self.density()
        if len(box) == len(self.variables) and all(is_whole(v, box[v]) for v in box):
            return ONE
        return self.partial_probability(box)

    def partial_probability(self, box: Box) -> Expression:
        """`probability`, for a box that is neither empty nor everything."""
        return self.shape_integral(box) * self._norm()

    def expected(self, box: Box) -> Expression:
        """yield · probability."""
        assert self.yield_ is not None
        return self.yield_ * self.probability(box)

    def region_probability(self, region: Region) -> Expression:
        return add_up(self.probability(box) for box in boxes(region, self.variables))

    @memoised
    def has_shortcuts(self) -> bool:
        """Whether `area` and its kin apply: the variable is plain, and in no other argument."""
        if (first := vars(self).get("_first")) is None:
            return False
        items = (item for argument in self.arguments.values() for item in listed(argument))
        others = symbols(*(item for item in items if isinstance(item, Expression)))
        return (
            first is self.variables[0] and not isinstance(first, Category) and first not in others
        )

    def shape_integral(self, box: Box) -> Expression:
        """∫ shape over the box: by `area` where that applies, otherwise numerically."""
        if not self.has_shortcuts():
            return integrate_box(self.shape, box, self.integers)
        x = self.variables[0]
        low, high = map(lift, box[x])
        if self.support:
            first, last = map(lift, self.support(**self.arguments))
            # A continuous interval outside the support shrinks to a point; a discrete one empties.
            low = _clip(low, first, lift(math.inf) if self.discrete else last)
            high = _clip(high, lift(-math.inf) if self.discrete else first, last)
        if self.discrete:
            low, high = -floor(-low), floor(high)
        area = self.area(low, high, **self.arguments) if self.area else None
        if area is None:
            return integrate_box(self.shape, {x: (low, high)}, self.integers)
        return join(low <= high, area, 0) if self.discrete else lift(area)

    @memoised
    def is_uncut(self) -> bool:
        """Whether the shortcuts apply, and the range plainly holds the whole support."""
        if not self.has_shortcuts():
            return False
        x = self.variables[0]
        low, high = self.support(**self.arguments) if self.support else (-math.inf, math.inf)
        sides = ((x.lower, lift(low) >= x.lower), (x.upper, lift(high) <= x.upper))
        return all(math.isinf(end) or inside is ONE for end, inside in sides)

    def representative_points(self) -> Sequence[Mapping[Variable, Expression]] | None:
        """`representatives`, if it has any and the range does not cut it off."""
        if self.representatives is None or not self.is_uncut():
            return None
        points = self.representatives(**self.arguments)
        return [{self.variables[0]: lift(point)} for point in points] if points else None

    def evaluate(
        self,
        expression: Expression,
        values: Resolved,
        columns: Columns | None = None,
        calls: int = 1,
    ) -> Array:
        """An expression's value for each row. A prior's parameter may be among the columns."""
        if not columns:
            return compute([expression], values)[0]
        if not all(v.varying for v in columns):
            # By position, as symbols may share a name.
            names = {v: v if v.varying else placeholder(f"at {k}") for k, v in enumerate(columns)}
            expression = self.remember((expression, *names), lambda: substitute(expression, names))
            columns = {names[v]: column for v, column in columns.items()}
        return compute([expression], {**values, **columns}, calls=calls)[0]

    def numeric(self, argument: Any, values: Resolved, columns: Columns) -> Any:
        """An argument as a number; as an array, if it differs from row to row."""
        if isinstance(argument, tuple):
            return [self.numeric(item, values, columns) for item in argument]
        if not isinstance(argument, Expression):
            return argument
        if argument in columns:
            return columns[argument]
        if argument.op in ("constant", "symbol"):
            return np.float64(values.get(argument, argument.payload))
        varies = argument.varying or not all(v.varying for v in columns)
        return self.evaluate(argument, values, columns if varies else {})[()]

    def numeric_arguments(self, values: Resolved, columns: Columns) -> dict[str, Any]:
        return {key: self.numeric(a, values, columns) for key, a in self.arguments.items()}

    def __repr__(self) -> str:
        shown = [*map(describe, [self._first] if "_first" in vars(self) else self.variables)]
        shown += map(describe, self.parts())
        for key, value in vars(self).get("arguments", {}).items():
            formal = self._signature.parameters[key]
            if formal.kind is not formal.KEYWORD_ONLY:
                shown.append(describe(value))
            elif describe(value) != repr(formal.default):
                shown.append(f"{key}={describe(value)}")
        return self.with_yield(f"{self.name}({', '.join(shown)})")

    def with_yield(self, text: str) -> str:
        return text if self.yield_ is None else f"{text}.extended({describe(self.yield_)})"


def _clip(end: Expression, low: Expression, high: Expression) -> Expression:
    """`end` moved into a support, whose infinite sides cost nothing and stay constants."""
    if is_infinite(end):
        return low if end.payload < 0 else high
    raised = end if is_infinite(low) else join(end < low, low, end)
    return raised if is_infinite(high) else join(end > high, high, raised)
