"""`GaussianLikelihood`: correlated measurements."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from ..compiler import Level
from ..expression import Expression
from ..expression.arrays import ArrayFunction, as_array, shape, shaped, shapes, slopes
from ..expression.features import switches
from ..fitting import Smoothness
from ..fitting.objective import Array, Indices
from ..model.columns import read_column
from ..model.frozen import memoised
from ..model.pdf import Resolved
from ..model.variables import Parameter, by_name, parameters_of
from .base import BaseLikelihood, read_constraints
from .constraints import Constraint
from .covariances import Covariances, factorised
from .discrepancy import Discrepancy
from .plotting.fitted import error_band, plot_measurements
from .term import Term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .result import FitResult

#: Numbers in one stack of vectors or matrices, at most, unless a single point needs more.
_STACK = 2**19
#: For each parameter a number, or one for each point of a batch.
_Batch = Mapping[Any, Any]


class GaussianLikelihood(BaseLikelihood):
    """nll = ½ rᵀ C⁻¹ r + ½ ln det(2π C), with r = observed − expected.

    `expected` and `covariance` may depend on parameters: as lists of expressions, or as arithmetic
    on arrays, with `@`, `numpy.diag` and `numpy.outer`. A vector for `covariance` holds variances.

    >>> import numpy as np, pystatmodel as psm
    >>> t, slope = np.array([1.0, 2.0, 3.0]), psm.Parameter("slope", 1.0)
    >>> fit = GaussianLikelihood([2.0, 4.0, 6.0], slope * t, 0.1 * np.eye(3) + 0.05).fit()
    >>> round(fit.values[slope], 6), round(fit.errors[slope], 4)
    (2.0, 0.1213)
    """

    def __init__(
        self,
        observed: Any,
        expected: Any,
        covariance: Any,
        *,
        constraints: Iterable[Constraint] = (),
    ) -> None:
        self.terms = (GaussianTerm(observed, expected, covariance), *read_constraints(constraints))

    def __repr__(self) -> str:
        return f"GaussianLikelihood({'; '.join(self.notes())})"


def _read(entries: Any, name: str) -> Expression:
    """Numbers, checked like a column of data, or expressions of parameters."""
    try:
        held = np.asanyarray(entries)
    except ValueError:
        raise ValueError(f"The rows of '{name}' must all have the same length.") from None
    kinds = set(map(type, held.flat)) if held.dtype == object else set()
    if not any(issubclass(kind, Expression) for kind in kinds):
        return as_array(read_column(entries, name))
    root = as_array(entries)
    if root.varying:
        raise TypeError(
            f"'{name}' of a GaussianLikelihood depends on {min(map(repr, root.varying))}. "
            "In place of an observable, use an array of its values at the points."
        )
    return root


def _require_symmetry(matrix: Array) -> None:
    scale = np.sqrt(abs(np.diag(matrix)))
    for i, j in np.argwhere(abs(matrix - matrix.T) > 1e-6 * np.outer(scale, scale))[:1]:
        raise ValueError(
            f"The covariance must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and "
            f"[{j}, {i}] is {matrix[j, i]:g}. Add variances to a matrix with numpy.diag."
        )


def _at(root: Expression, values: Mapping[Any, float] | None = None) -> Array:
    known = values or {p: p.value for p in parameters_of(root)}
    return np.array(ArrayFunction([root], shape(root))(known)[0][0])


class GaussianTerm(Term):
    """Points with a multivariate normal distribution."""

    compiled = False
    has_information = has_picture = True
    #: For Asimov data, the covariance about `observed` of the datasets that they stand for.
    scatter: Array | None = None

    def __init__(self, observed: Any, expected: Any, covariance: Any) -> None:
        seen = _read(observed, "observed")
        start = np.atleast_1d(read_column(_at(seen), "observed"))
        if start.ndim != 1 or not len(start):
            raise ValueError(f"'observed' must be a vector of points, but has shape {start.shape}.")
        n, mean, spread = len(start), _read(expected, "expected"), _read(covariance, "covariance")
        for name, root, allowed in (
            ("expected", mean, [(n,)]),
            ("covariance", spread, [(n,), (n, n)]),
        ):
            if shape(root) not in [(), *allowed]:
                raise ValueError(
                    f"With {n} observed points, '{name}' must have shape "
                    f"{' or '.join(map(str, allowed))}, not {shape(root)}."
                )
        #: (datasets, n)
        self.observed, self.events = start[None], float(n)
        # Residuals that are given as `observed` move with the parameters.
        self.expected = shaped(mean - (seen - start) if parameters_of(seen) else mean, (n,))
        self.covariance = shaped(spread, shape(spread) or (n,))

    def _validate(self) -> None:
        if cause := self.diagnose({p: p.value for p in self.parameters}):
            raise ValueError(cause)
        if len(shape(self.covariance)) == 2:
            # Just off the start, where a parameter that is zero may hide a lopsided part.
            near = {p: p.value + 1e-3 * (abs(p.value) or 1) for p in self.parameters}
            _require_symmetry(_at(self.covariance, near))

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        return by_name(parameters_of(self.expected, self.covariance))

    @property
    def datasets(self) -> int:  # type: ignore[override]
        return len(self.observed)

    @property
    def data(self) -> Array:
        return self.observed[0].copy()

    def _shared(self) -> dict[Any, Any]:
        """What has been worked out for the model, which its toys inherit."""
        return self.remember("shared", dict)

    def _once(self, key: Any, make: Any) -> Any:
        kept = self._shared()
        return kept[key] if key in kept else kept.setdefault(key, make())

    def _used(self, root: Expression) -> dict[Parameter, None]:
        return self._once(root, lambda: dict.fromkeys(parameters_of(root)))

    def _derivatives(self, root: Expression, orders: range, values: _Batch) -> dict[Any, Array]:
        """Those of these orders that are not zero, by the ascending places of their parameters."""

        def prepare() -> tuple[list[tuple[int, ...]], ArrayFunction]:
            found = {key: d for order in orders for key, d in self._formulas(root, order).items()}
            return list(found), ArrayFunction(list(found.values()), shape(root))

        places, function = self._once((root, orders), prepare)
        return dict(zip(places, function(values), strict=True)) if places else {}

    def _formulas(self, root: Expression, order: int) -> dict[tuple[int, ...], Expression]:
        def differentiate() -> dict[tuple[int, ...], Expression]:
            lower, free = self._formulas(root, order - 1), self.free_parameters
            return {
                (*places, k): found[p]
                for places, found in zip(lower, slopes([*lower.values()], free), strict=True)
                for k, p in enumerate(free)
                if p in found and k >= max(places, default=0)
            }

        return self._once((root, order), differentiate) if order else {(): root}

    def _mean(self, values: _Batch) -> Array:
        return self._derivatives(self.expected, range(1), values)[()]

    def _factors(self, values: _Batch) -> Covariances:
        """The covariance at these values; it is factorised again only when they change it."""
        used = np.array([np.atleast_1d(values[p]) for p in self._used(self.covariance)])
        if used.size and (used == used[:, :1]).all():
            used, values = used[:, :1], {p: np.ravel(v)[:1] for p, v in values.items()}
        key, factors = self._shared().get("factors", (None, None))
        if key != used.tobytes():
            factors = factorised(self._derivatives(self.covariance, range(1), values)[()])
            self._shared()["factors"] = used.tobytes(), factors
        return factors

    def evaluate(self, level: Level, points: Array, which: Indices | None) -> tuple[Array, ...]:
        entries = self._once("entries", lambda: math.prod(shape(self.covariance)))
        step = max(int(_STACK // (entries if self._used(self.covariance) else self.events)), 1)
        which = np.zeros(len(points), dtype=np.intp) if which is None else which
        with np.errstate(all="ignore"):
            parts = [
                self._evaluate(level, points[k : k + step], self.observed[which[k : k + step]])
                for k in range(0, max(len(points), 1), step)
            ]
        return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _evaluate(self, level: Level, points: Array, observed: Array) -> tuple[Array, ...]:
        values = dict(zip(self.parameters, points.T, strict=True))
        c, count, free = self._factors(values), len(points), len(self.free_parameters)
        orders = {"value": 1, "hessian": 3}.get(level, 2)
        means = self._derivatives(self.expected, range(orders), values)
        matrices = self._derivatives(self.covariance, range(1, orders), values)
        white = c.whiten((observed - means.pop(()))[:, None])
        squares = np.vecdot(white, white)[:, 0]
        value = 0.5 * (squares + c.log_determinant + self.events * math.log(2 * math.pi))
        if self.scatter is not None:
            value += 0.5 * (c.inner(c.inverse, self.scatter[None]) - self.events)
        if level == "value":
            return (value,)

        # With α = C⁻¹ r, ∂nll/∂mean = −α and ∂nll/∂C = ½ (C⁻¹ − C⁻¹ S C⁻¹ − α αᵀ), where S is the
        # scatter. They take each derivative of the mean and of C to one of nll.
        alpha, spread = c.unwhiten(white)[:, 0], None
        gradient, hessian = np.zeros((count, free)), np.zeros((count, free, free))
        changes = {places: -np.vecdot(mean, alpha) for places, mean in means.items()}
        pushes = {places: c.times(matrix, alpha) for places, matrix in matrices.items()}
        force = c.inverse if matrices else None
        if matrices and self.scatter is not None:
            spread = c.product(c.inverse, self.scatter[None])
            force = c.inverse - c.product(spread, c.inverse)
        for places, matrix in matrices.items():
            change = 0.5 * (c.inner(force, matrix) - np.vecdot(pushes[places], alpha))
            changes[places] = changes.get(places, 0) + change
        for places, change in changes.items():
            if len(places) == 1:
                gradient[:, places[0]] = change
            else:
                hessian[:, *places] = hessian[:, *places[::-1]] = change
        if level == "gradient":
            return value, gradient

        # The rest is quadratic in the first derivatives; for the information, its expectation.
        exact = level == "hessian"
        rows = np.zeros((count, free, alpha.shape[1]))
        for places, row in (*means.items(), *(pushes.items() if exact else ())):
            if len(places) == 1:
                rows[:, places[0]] += row
        white = c.whiten(rows)
        hessian += white @ white.swapaxes(1, 2)
        ratios = {k[0]: c.product(c.inverse, m) for k, m in matrices.items() if len(k) == 1}
        for j, second in ratios.items():
            if exact and spread is not None:
                second = second - 2 * c.product(second, spread)
            for i in (i for i in ratios if i <= j):
                hessian[:, i, j] += (-0.5 if exact else 0.5) * c.trace(ratios[i], second)
                hessian[:, j, i] = hessian[:, i, j]
        return value, gradient, hessian

    @memoised
    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        level, rough = Smoothness.EXACT, {}
        for switch, zero in (
            s for root in (self.expected, self.covariance) for s in switches(root)
        ):
            free = [p for p in parameters_of(zero) if not p.fixed]
            if free and zero in shapes([zero]):  # a parameter is compared with each point
                bends = switch.op in ("absolute", "maximum", "minimum", "locate")
                level = min(level, Smoothness.KINKS if bends else Smoothness.JUMPS)
                rough.update(dict.fromkeys(free))
        return level, tuple(rough)

    def _with(self, observed: Array, scatter: Array | None = None) -> Self:
        copy = self.copy_with(observed=observed, scatter=scatter)
        copy.remember("shared", self._shared)
        return copy

    def _generating(self, values: Resolved) -> tuple[Array, Covariances]:
        if cause := self.diagnose(values):
            raise ValueError(cause)
        return np.array(self._mean(values)), self._factors(values)

    def toys(self, values: Resolved, count: int, rng: np.random.Generator) -> Self:
        mean, factors = self._generating(values)
        return self._with(mean + factors.colour(rng.standard_normal((1, count, mean.size)))[0])

    def asimov(self, values: Resolved) -> Self:
        mean, moves = self._generating(values)[0], parameters_of(self.covariance)
        return self._with(mean, _at(self.covariance, values) if moves else None)

    def dataset(self, index: int) -> Self:
        return self._with(self.observed[index, None]) if self.datasets > 1 else self

    def toy_size(self, values: Resolved) -> float:
        return self.events

    def observing(self, other: Self) -> Self:
        return self._with(other.observed)

    def _pulls(self, values: Resolved) -> Array:
        return self._factors(values).whiten((self.observed[:1] - self._mean(values))[:, None])[0]

    def discrepancy(self, values: Resolved) -> Discrepancy | None:
        # A fitted covariance adapts to the residuals, whose squares then do not follow χ².
        is_fitted = any(not p.fixed for p in self._used(self.covariance))
        return None if is_fitted else Discrepancy.of_pulls(self._pulls(values))

    def uniforms(self, values: Resolved, rng: np.random.Generator) -> Array:
        return scipy.special.ndtr(self._pulls(values))

    def notes(self) -> Sequence[str]:
        return [f"{self.events:.0f} point{'s' * (self.events != 1)}"]

    def diagnose(self, values: Resolved) -> str | None:
        at = ", ".join(f"{p.name} = {values[p]:g}" for p in self.parameters[:10])
        at = f" at {at}" if at else ""
        with np.errstate(all="ignore"):
            for k in np.flatnonzero(~np.isfinite(self._mean(values)))[:1]:
                return f"The expected value of point {k} is not finite{at}."
            if np.isfinite(self._factors(values).log_determinant).all():
                return None
        return f"The covariance is not positive definite{at * bool(self._used(self.covariance))}."

    def plot(
        self, fit: FitResult, ax: Axes | None, *, x: Any = None, band: float = False, **options: Any
    ) -> Axes:
        """Draw the points against `x`, or their positions, with the covariance's diagonal."""
        values = fit.resolved
        matrix = _at(self.covariance, values)
        errors = np.sqrt(np.diag(matrix) if matrix.ndim == 2 else matrix)
        along = np.arange(len(errors)) if x is None else read_column(x, "x")
        if along.shape != errors.shape:
            raise ValueError(
                f"`x` needs a value for each of {len(errors)} points, not {along.shape}."
            )
        options = {"xlabel": "Point" * (x is None)} | options
        options["band"] = error_band(fit, lambda at: self._mean(at)[0], self.parameters, band)
        mean = self._mean(values)[0]
        return plot_measurements(fit, along, self.data, errors, expected=mean, ax=ax, **options)
