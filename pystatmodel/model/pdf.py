"""`PDF`: what every distribution can do, given its formula."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from ..compiler import compute
from ..expression import (
    ONE,
    Expression,
    Operand,
    Symbol,
    lift,
    stable,
    stable_log,
    substitute_all,
    symbols,
)
from ..expression.graph import placeholder
from ..expression.operations import add_up, all_of, floor, join, log
from . import positivity, quantiles, sampling
from .arguments import coefficient, describe, elements, read_argument, variables_of
from .columns import Array, Columns, as_rows, column_names, for_users, read_columns
from .frozen import Parametrised, memoised
from .regions import Box, Region, boxes, contains, integrate_box, is_infinite, is_whole, read_region
from .variables import Category, Observable, Parameter, Values, Variable, by_name, find, resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A number for every parameter, as `resolve` gives.
Resolved = Mapping[Any, float]
#: A condition on the parameters, and what to say when it fails.
Requirement = tuple[Expression, str]
_SHORTCUTS = ("area", "draw", "draw_all", "moments", "representatives", "never_negative")


class PDF(Parametrised):
    """A probability density, normalised over the ranges of its variables.

    A new shape is a subclass with one method, `formula`: the unnormalised density as a function
    of the variable and of the shape's arguments. The constructor takes the same arguments.

    >>> import numpy as np, pystatmodel as psm
    >>> class Logistic(psm.PDF):
    ...     positive = ("scale",)
    ...     def formula(self, x, location, scale):
    ...         return 1 / np.cosh((x - location) / (2 * scale)) ** 2
    >>> round(Logistic(psm.Observable("x", -50, 50), 0, 1).pdf(0), 10)
    0.25

    The rest is optional. Each method also takes the shape's arguments, after those listed.

    - `area(lower, upper)`: the integral of `formula`, or None to leave it to quadrature. The ends
      are expressions inside the support; an infinite end is a constant.
    - `draw(rng, size)`: random values on the whole support. Here the arguments are numbers.
    - `support()`: the interval outside which the density is zero.
    - `conditions()`: {what must hold, in words: that condition}.
    - `moments()`: the mean and the variance on the whole support.
    - `representatives()`: points whose mean log-density is the expected one, up to a constant.
    """

    formula: Callable[..., Any]
    area: Callable[..., Any] | None = None
    draw: Callable[..., Any] | None = None
    #: As `draw`, for several variables: (size, values, given, rng) -> columns.
    draw_all: Callable[..., Any] | None = None
    support: Callable[..., Any] | None = None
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
                    setattr(cls, name, getattr(PDF, name))
        if hasattr(cls, "formula"):
            cls._signature = inspect.signature(cls.formula.__get__(cls))
        source = cls.formula if hasattr(cls, "formula") and cls.__init__ is PDF.__init__ else None
        shown = inspect.signature((source or cls.__init__).__get__(cls))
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
        self._first = first if isinstance(first, Expression) else read_argument(first, "x", name)
        self.variables = variables_of(self._first, name)
        self.arguments = {
            key: read_argument(elements(value) if key in self.arrays else value, key, name)
            for key, value in rest
        }

    def _complete(self) -> None:
        if "_first" not in vars(self):
            return
        self.shape = read_argument(
            self.formula(self._first, **self.arguments), "formula", self.name
        )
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
        self.check(resolve(None, self.parameters))

    # What it is made of.

    @property
    def name(self) -> str:
        return type(self).__name__

    def parts(self) -> Sequence[PDF]:
        """The PDFs that this one is directly made of."""
        return ()

    def walk(self) -> Iterator[PDF]:
        """This PDF, and all that it is made of."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def ingredients(self) -> Sequence[Expression]:
        """Expressions that hold every symbol on which the normalised density depends."""
        return [self.shape, *(e for e, _ in self.requirements())]

    @memoised
    def _symbols(self) -> tuple[Symbol, ...]:
        extra = [] if self.yield_ is None else [self.yield_]
        return by_name(symbols(*self.variables, *self.ingredients(), *extra))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """All parameters, fixed ones too, sorted by name."""
        return tuple(s for s in self._symbols() if isinstance(s, Parameter))

    @property
    def observables(self) -> tuple[Observable, ...]:
        """All observables, conditional ones too, sorted by name."""
        return tuple(s for s in self._symbols() if isinstance(s, Observable))

    @property
    def conditionals(self) -> tuple[Observable, ...]:
        """The observables that it depends on but is not normalised over."""
        return tuple(o for o in self.observables if o not in self.variables)

    @property
    def integers(self) -> frozenset[Variable]:
        """The variables that take whole numbers only."""
        if self.discrete:
            return frozenset(self.variables)
        return frozenset(v for part in self.parts() for v in part.integers if v in self.variables)

    def extended(self, yield_: Operand) -> Self:
        """The same density, with this expected number of events in the full ranges."""
        copy = self.copy_with(yield_=coefficient(yield_, f"The yield of {self.name}"))
        copy._validate()
        return copy

    def marginal(self, observables: Variable | str | Iterable[Variable | str]) -> PDF:
        """The density of these observables, with the other variables integrated out."""
        from .marginal import Marginal

        keys = [observables] if isinstance(observables, Symbol | str) else observables
        kept = tuple(find(key, self.variables, "observable") for key in keys)
        return self if set(kept) == set(self.variables) else Marginal(self, kept)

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
        columns = columns or {}
        for holds, text in self.requirements():
            if holds.varying <= columns.keys() and not self.evaluate(holds, values, columns).all():
                at = [f"{p.name} = {values[p]:g}" for p in symbols(holds) if p in values]
                where = " in some rows of the data" if holds.varying else ""
                raise ValueError(f"{text}{where}{' (at ' + ', '.join(at) + ')' if at else ''}.")

    @memoised
    def _norm(self) -> Expression:
        """1 / ∫ shape, or NaN where a requirement fails."""
        valid = all_of(holds for holds, _ in self.requirements())
        whole = {v: (v.lower, v.upper) for v in self.variables}
        return join(valid, 1, math.nan) / self.shape_integral(whole)

    def density(self) -> Expression:
        """The normalised density, inside the ranges."""
        return self.shape * self._norm()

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
        listed = (a if isinstance(a, tuple) else (a,) for a in self.arguments.values())
        others = symbols(*(e for group in listed for e in group if isinstance(e, Expression)))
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

    def cubature(self, values: Resolved, region: Region, row: Columns) -> Any:
        """Points in the region and their weights, where a grid would not serve; otherwise None."""
        return None

    def may_be_negative(self) -> Sequence[PDF]:
        """The PDFs here whose sign must be looked at, as their parameters' bounds don't fix it."""
        return () if self.never_negative or positivity.is_non_negative(self.shape) else (self,)

    # Its numbers.

    def evaluate(
        self, expression: Expression, values: Resolved, columns: Columns | None = None
    ) -> Array:
        """An expression's value for each row. A prior's parameter may be among the columns."""
        columns = columns or {}
        # By position, as symbols may share a name.
        stand_ins = {v: placeholder(f"column {k}") for k, v in enumerate(columns) if not v.varying}
        roots = substitute_all([expression], stand_ins) if stand_ins else [expression]
        return compute(roots, {**values, **{stand_ins.get(v, v): c for v, c in columns.items()}})[0]

    def named(self, data: Any) -> Any:
        """`data` by name, if the variables were given as a list and it is an array along them."""
        listed = isinstance(vars(self).get("_first"), tuple) and len(self.variables) > 1
        if listed and isinstance(data, list | np.ndarray) and column_names(data) is None:
            rows = np.asanyarray(data)
            if rows.shape[-1:] == (len(self.variables),):
                return {v.name: rows[..., k] for k, v in enumerate(self.variables)}
        return data

    def _read(self, data: Any, values: Values) -> tuple[Columns, Resolved]:
        data = self.named(data)
        columns = read_columns(data, (*self.variables, *self.conditionals), finite=False)
        if len({c.shape for c in columns.values() if c.ndim == 1 and c.size > 1}) > 1:
            as_rows(columns)  # raises, naming the lengths
        return columns, self._resolved(values, columns)

    def _resolved(self, values: Values, columns: Columns | None = None) -> Resolved:
        resolved = resolve(values, self.parameters)
        self.check(resolved, columns)
        return resolved

    def _at(self, expression: Expression, data: Any, values: Values, outside: float) -> Any:
        columns, resolved = self._read(data, values)
        result = self.evaluate(expression, resolved, columns)
        inside = contains({}, {v: columns[v] for v in self.variables})
        for v in self.variables:
            whole = columns[v] == np.floor(columns[v]) if v in self.integers else True
            inside = inside & whole & np.isfinite(columns[v])
        np.copyto(result, outside, where=~inside)
        return self._defined(result, resolved, columns)

    def pdf(self, data: Any, values: Values = None) -> Any:
        """The density at `data`: a number, an array, or columns by name. It is 0 out of range."""
        return self._at(self.stable_density(), data, values, 0.0)

    def logpdf(self, data: Any, values: Values = None) -> Any:
        """The logarithm of `pdf`, right even where that underflows."""
        return self._at(self._log_density(), data, values, -math.inf)

    @memoised
    def stable_density(self) -> Expression:
        return stable(self.density())

    @memoised
    def _log_density(self) -> Expression:
        return self.log_density()

    def only_variable(self, method: str) -> Variable:
        if len(self.variables) != 1:
            names = [v.name for v in self.variables]
            raise ValueError(f"{method} needs one variable, not {names}. Take a marginal() first.")
        return self.variables[0]

    def cdf(self, data: Any, values: Values = None) -> Any:
        """The probability from the lower end of the range up to and including `data`."""
        self.only_variable("cdf")
        columns, resolved = self._read(data, values)
        return self._defined(quantiles.cumulative(self, resolved, columns), resolved, columns)

    def ppf(self, data: Any, values: Values = None, *, given: Any = None) -> Any:
        """The inverse of `cdf`. `given` holds conditional columns, unless `data` does."""
        x = self.only_variable("ppf")
        source = data if given is None else given
        columns = read_columns(source, self.conditionals) if self.conditionals else {}
        levels = read_columns(data, [Observable(x.name)]).popitem()[1]
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("ppf takes probabilities, which lie between 0 and 1.")
        resolved = self._resolved(values, columns)
        return self._defined(quantiles.invert(self, levels, resolved, columns), resolved, columns)

    def integral(self, ranges: Any, values: Values = None, *, given: Any = None) -> Any:
        """The probability of `ranges`: {observable: (lo, hi), a list of those, or states}."""
        region = read_region(ranges, self.variables, clip=True)
        key = "integral", *region.items()
        probability = self.remember(key, lambda: stable(self.region_probability(region)))
        columns = self._given(given, "integral") if probability.varying else {}
        resolved = self._resolved(values, columns)
        return self._defined(self.evaluate(probability, resolved, columns), resolved, columns)

    def mean(self, values: Values = None, *, given: Any = None) -> Any:
        """∫ x f(x) dx over the range; with several variables, a dict by name."""
        return self._moment(values, given, "mean")

    def var(self, values: Values = None, *, given: Any = None) -> Any:
        """∫ (x − mean)² f(x) dx over the range; with several variables, a dict by name."""
        return self._moment(values, given, "var")

    def _moment(self, values: Values, given: Any, method: str) -> Any:
        if len(self.variables) > 1:
            return {v.name: self.marginal(v)._moment(values, given, method) for v in self.variables}
        columns = self._given(given, method)
        resolved = self._resolved(values, columns)
        result = quantiles.moment(self, resolved, columns, central=method == "var")
        return result if result.ndim else float(result)

    def _defined(self, result: Array, values: Resolved, columns: Columns) -> Any:
        if np.isnan(result).any():
            raise ValueError(positivity.why_undefined(self, values, columns))
        return result if result.ndim else float(result)

    def _given(self, given: Any, method: str) -> Columns:
        if not self.conditionals:
            return {}
        if given is None:
            names = ", ".join(f"'{o.name}': …" for o in self.conditionals)
            raise ValueError(f"This PDF is conditional, so {method} needs given={{{names}}}.")
        return read_columns(given, self.conditionals)

    def sample(
        self, size: int | None = None, values: Values = None, *, given: Any = None, rng: Any = None
    ) -> dict[str, NDArray[Any]]:
        """Random events, as arrays by name, with the conditional columns of `given` among them.

        Without `size` there is an event for each row of `given`, or else a Poisson total.
        """
        generator, columns = np.random.default_rng(rng), self._given(given, "sample")
        resolved = self._resolved(values, columns)
        if size is None and given is not None and not columns:
            raise ValueError(f"{self!r} has no conditional observable for `given`; give a size.")
        count = sampling.sample_size(self, size, resolved, columns, generator)
        columns = {o: np.broadcast_to(c, count).copy() for o, c in columns.items()}
        positivity.require_non_negative(self, resolved, columns)
        return for_users(
            self.generate(count, resolved, columns, generator) | columns, self.integers
        )

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        """`size` independent draws of the variables, one for each row of `given`."""
        return sampling.generate(self, size, values, given, rng)

    def plot(self, ax: Axes | None = None, values: Values = None, **options: Any) -> Axes:
        """Draw the density and its components. See `model.plotting.plot_pdf` for the options."""
        from .plotting import plot_pdf

        return plot_pdf(self, ax, values, **options)

    def _no_arithmetic(self, other: Any) -> NoReturn:
        raise TypeError(
            "PDFs take no arithmetic. Use Mixture([f, g], yields=[m, n]) for a sum, "
            "Product([f, g]) for a product, and f.extended(n) for a yield."
        )

    __add__ = __radd__ = __mul__ = __rmul__ = _no_arithmetic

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
