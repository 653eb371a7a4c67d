"""`PDF`: the numbers that every distribution gives: densities, probabilities and samples."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..expression import Expression, stable
from ..expression.operations import all_of, equal, floor, join, where
from . import positivity, quantiles, sampling
from .arguments import one_or_many
from .columns import Array, Columns, as_rows, column_names, for_users, read_columns
from .density import Density
from .frozen import memoised
from .regions import Region, read_region, with_symbolic_ends
from .variables import Observable, Values, Variable, find, resolve
from .variables import Resolved as Resolved

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PDF(Density):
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
    - `quantile(levels, lower, upper)`: `ppf` on that range, or NaN; likewise with numbers.
    - `support()`: the interval outside which the density is zero.
    - `conditions()`: {what must hold, in words: that condition}.
    - `moments()`: the mean and the variance on the whole support.
    - `representatives()`: points whose mean log-density is the expected one, up to a constant.
    """

    def pdf(self, data: Any, values: Values = None) -> Any:
        """The density at `data`: a number, an array, or columns by name. It is 0 out of range."""
        return self._at(self.confined(False), data, values)

    def logpdf(self, data: Any, values: Values = None) -> Any:
        """The logarithm of `pdf`, right even where that underflows."""
        return self._at(self.confined(True), data, values)

    def cdf(self, data: Any, values: Values = None) -> Any:
        """The probability from the lower end of the range up to and including `data`."""
        self.only_variable("cdf")
        resolved = self._resolved(values, columns := self._read(data))
        return self._defined(quantiles.cumulative(self, resolved, columns), resolved, columns)

    def ppf(self, data: Any, values: Values = None, *, given: Any = None) -> Any:
        """The inverse of `cdf`. `given` holds conditional columns, unless `data` does."""
        x = self.only_variable("ppf")
        columns = self._given(data if given is None and column_names(data) else given, "ppf")
        (levels,) = read_columns(data, [Observable(x.name)]).values()
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("ppf takes probabilities, which lie between 0 and 1.")
        _require_equal_lengths(columns | {"probabilities": levels})
        resolved = self._resolved(values, columns)
        if self.may_be_negative():
            rows = np.broadcast_arrays(*columns.values())
            flat = {o: column.ravel() for o, column in zip(columns, rows, strict=True)}
            positivity.require_non_negative(self, resolved, flat)
        return self._defined(quantiles.invert(self, levels, resolved, columns), resolved, columns)

    def integral(self, ranges: Any, values: Values = None, *, given: Any = None) -> Any:
        """The probability of `ranges`: {observable: (lo, hi), a list of those, or states}."""
        region = read_region(ranges, self.variables, clip=True)
        conditional = given is not None or (
            self.conditionals and self.region_probability(region).varying
        )
        columns = self._given(given, "integral") if conditional else {}
        resolved = self._resolved(values, columns)
        return self._defined(self.probability_of(region, resolved, columns), resolved, columns)

    def mean(self, values: Values = None, *, given: Any = None) -> Any:
        """∫ x f(x) dx over the range; with several variables, a dict by name."""
        return self._moment(values, given, "mean")

    def var(self, values: Values = None, *, given: Any = None) -> Any:
        """∫ (x − mean)² f(x) dx over the range; with several variables, a dict by name."""
        return self._moment(values, given, "var")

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

    def plot(self, ax: Axes | None = None, values: Values = None, **options: Any) -> Axes:
        """Draw the density and its components. See `model.plotting.plot_pdf` for the options."""
        from .plotting import plot_pdf

        return plot_pdf(self, ax, values, **options)

    def marginal(self, observables: Variable | str | Iterable[Variable | str]) -> PDF:
        """The density of these observables, with the other variables integrated out."""
        from .marginal import Marginal

        keys = one_or_many(observables)
        kept = tuple(dict.fromkeys(find(key, self.variables, "observable") for key in keys))
        if not kept:
            raise ValueError("A marginal keeps at least one observable.")
        if set(kept) == set(self.variables):
            return self
        return self.remember(("marginal", *kept), lambda: Marginal(self, kept))

    def _no_arithmetic(self, other: Any) -> NoReturn:
        raise TypeError(
            "PDFs take no arithmetic. Use Mixture([f, g], yields=[m, n]) for a sum, "
            "Product([f, g]) for a product, and f.extended(n) for a yield."
        )

    __add__ = __radd__ = __mul__ = __rmul__ = _no_arithmetic

    # What the rest of the package asks, and PDFs of other PDFs override.

    def walk(self) -> Iterator[PDF]:
        """This PDF, and all that it is made of."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def cubature(self, values: Resolved, region: Region, row: Columns) -> Any:
        """Points in the region and their weights, where a grid would not serve; otherwise None."""
        return None

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        """The PDFs here whose sign must be looked at, as their parameters' bounds don't fix it."""
        return () if self.never_negative or positivity.is_non_negative(self.shape) else (self,)

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        """`size` independent draws of the variables, one for each row of `given`."""
        return sampling.generate(self, size, values, given, rng)

    def only_variable(self, method: str) -> Variable:
        if len(self.variables) != 1:
            names = [v.name for v in self.variables]
            raise ValueError(f"{method} needs one variable, not {names}. Take a marginal() first.")
        return self.variables[0]

    def probability_of(self, region: Region, values: Resolved, given: Columns) -> Array:
        """`region_probability`, from one expression for all regions of a kind."""
        kind, ends = with_symbolic_ends(region, self.integers)
        probability = self.remember(
            ("probability", *kind.items()), lambda: stable(self.region_probability(kind))
        )
        return self.evaluate(probability, values, given | ends)

    # From what users give, and back.

    def named(self, data: Any) -> Any:
        """`data` by name, if the variables were given as a list and it is an array along them."""
        several = len(self.variables) > 1 and isinstance(vars(self).get("_first"), tuple)
        if several and isinstance(data, list | np.ndarray) and column_names(data) is None:
            rows = np.asanyarray(data)
            if rows.shape[-1:] == (len(self.variables),):
                return {v.name: rows[..., k] for k, v in enumerate(self.variables)}
        return data

    def _read(self, data: Any) -> Columns:
        columns = read_columns(self.named(data), self.variables + self.conditionals, finite=False)
        _require_equal_lengths(columns)
        return columns

    def _resolved(self, values: Values, columns: Columns | None = None) -> Resolved:
        resolved = resolve(values, self.parameters)
        self.check(resolved, columns)
        return resolved

    @memoised
    def confined(self, logarithm: bool) -> Expression:
        """The density, or its logarithm, for any point; NaN where a requirement fails."""
        inside = all_of(
            (v >= max(v.lower, -sys.float_info.max))
            & (v <= min(v.upper, sys.float_info.max))
            & (equal(floor(v), v) if v in self.integers else 1)
            for v in self.variables
        )
        value = self.log_density() if logarithm else self.stable_density()
        outside = -math.inf if logarithm else 0
        known = frozenset(self.observables)  # a marginal's parts have others
        valid = all_of(holds for holds, _ in self.requirements() if holds.varying <= known)
        return join(valid, where(inside, value, outside), math.nan)

    def _at(self, expression: Expression, data: Any, values: Values) -> Any:
        columns, resolved = self._read(data), resolve(values, self.parameters)
        result = self.evaluate(expression, resolved, columns, quantiles.USUAL_CALLS)
        return self._defined(result, resolved, columns)

    def _moment(self, values: Values, given: Any, method: str) -> Any:
        if len(self.variables) > 1:
            return {v.name: self.marginal(v)._moment(values, given, method) for v in self.variables}
        columns = self._given(given, method)
        resolved = self._resolved(values, columns)
        result = quantiles.moment(self, resolved, columns, central=method == "var")
        return result if result.ndim else float(result)

    def _defined(self, result: Array, values: Resolved, columns: Columns) -> Any:
        if np.count_nonzero(result != result):
            self.check(values, columns)
            raise ValueError(positivity.why_undefined(self, values, columns))
        return result if result.ndim else float(result)

    def _given(self, given: Any, method: str) -> Columns:
        if not self.conditionals:
            return {}
        if given is None:
            names = ", ".join(f"'{o.name}': …" for o in self.conditionals)
            raise ValueError(f"This PDF is conditional, so {method} needs given={{{names}}}.")
        _require_equal_lengths(columns := read_columns(given, self.conditionals))
        return columns


def _require_equal_lengths(columns: Columns) -> None:
    """Columns of other shapes, such as the axes of a grid, broadcast together."""
    if len(columns) > 1 and len({c.size for c in columns.values() if c.ndim == 1} - {1}) > 1:
        as_rows({key: c for key, c in columns.items() if c.ndim == 1})  # raises, naming them
