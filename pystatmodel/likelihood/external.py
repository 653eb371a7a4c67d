"""`ExternalLikelihood`: any Python function of the parameters."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from ..compiler import Level
from ..expression import ZERO, Expression, derivatives, evaluate
from ..fitting import Smoothness
from ..fitting.objective import Array, Indices
from ..model.frozen import memoised
from ..model.variables import Parameter, by_name, parameters_of
from .base import BaseLikelihood, read_constraints
from .constraints import Constraint
from .differences import WrongSlope, differentiate
from .term import Term

#: What the functions of `math` say outside their domains, in all versions of Python.
_DOMAIN_ERROR = re.compile(r"math domain error|expected a (\w+ input|number|noninteger)")


class ExternalLikelihood(BaseLikelihood):
    """A likelihood from a function `nll(a, b, …)` of the `parameters`' values, in their order.

    `gradient(a, b, …)`, if given, returns the derivatives in the same order; otherwise they come
    from finite differences. Neither is called outside the bounds. Where `nll` is NaN, or fails in
    arithmetic, the likelihood is zero. Everything that needs no toys or Asimov data works on it.

    >>> import pystatmodel as psm
    >>> a = psm.Parameter("a", 0.0)
    >>> fit = ExternalLikelihood(lambda a: (a - 3) ** 2 / 8, [a]).fit()
    >>> round(fit.values[a], 4), round(fit.errors[a], 4)
    (3.0, 2.0)
    """

    def __init__(
        self,
        nll: Callable[..., float],
        parameters: Sequence[Parameter],
        *,
        gradient: Callable[..., Any] | None = None,
        constraints: Iterable[Constraint] = (),
    ) -> None:
        listed = list(parameters) if isinstance(parameters, Iterable) else [parameters]
        if not callable(nll) or not all(isinstance(p, Parameter) for p in listed):
            raise TypeError("An ExternalLikelihood takes a function and a list of Parameters.")
        if not (gradient is None or callable(gradient)):
            raise TypeError(f"`gradient` is a function of the parameters, not {gradient!r}.")
        for function in filter(inspect.isfunction, (nll, gradient)):
            try:
                inspect.signature(function, follow_wrapped=False).bind(*listed)
            except TypeError as error:
                raise TypeError(
                    f"The function must take one number for each of {[p.name for p in listed]}: "
                    f"{error}. For a function f of a vector, pass `lambda *values: f(values)`."
                ) from None
        self.terms = (ExternalTerm(nll, listed, gradient), *read_constraints(constraints))

    def __repr__(self) -> str:
        return f"ExternalLikelihood of {', '.join(p.name for p in self.parameters)}"


class ExternalTerm(Term):
    """A function of some expressions: the parameters, or what has replaced them."""

    compiled = makes_data = False

    def __init__(self, nll: Any, arguments: Sequence[Expression], gradient: Any) -> None:
        self.function, self.arguments, self.slopes = nll, tuple(arguments), gradient

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        return by_name(parameters_of(*self.arguments))

    @property
    def has_gradient(self) -> bool:
        return self.slopes is not None

    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        return Smoothness.NUMERICAL, ()

    @memoised
    def _positions(self) -> Indices | None:
        """Where each argument is among the parameters, if they all are plain ones."""
        plain = all(isinstance(a, Parameter) for a in self.arguments)
        return np.array([*map(self.parameters.index, self.arguments)], int) if plain else None

    @memoised
    def _free(self) -> list[int]:
        return [k for k, p in enumerate(self.parameters) if not p.fixed]

    @memoised
    def _jacobian(self) -> list[Expression]:
        rows = (derivatives(a, self.free_parameters, "gradient").first for a in self.arguments)
        return [row.get(p, ZERO) for row in rows for p in self.free_parameters]

    def _inputs(self, point: Array) -> list[float]:
        if (positions := self._positions()) is not None:
            return point[positions].tolist()
        return list(
            map(float, evaluate(self.arguments, dict(zip(self.parameters, point, strict=True))))
        )

    def _value(self, point: Array) -> float:
        try:
            returned = self.function(*self._inputs(point))
        except (ZeroDivisionError, OverflowError, np.linalg.LinAlgError):
            return math.inf
        except ValueError as error:
            if _DOMAIN_ERROR.match(str(error)):
                return math.inf
            raise
        if isinstance(returned, float):
            return float(returned)
        value = np.asarray(returned)
        if value.size != 1 or value.dtype.kind not in "iufc":
            raise TypeError(
                f"The function of an ExternalLikelihood must return one number, not {returned!r}."
            )
        return math.inf if value.imag else float(value.real.item())

    def _gradient(self, point: Array) -> Array:
        slopes = np.atleast_1d(np.asarray(self.slopes(*self._inputs(point)), dtype=np.float64))
        if slopes.shape != (len(self.arguments),):
            raise ValueError(
                f"The gradient function must return {len(self.arguments)} numbers, one for each "
                f"parameter, fixed ones too; it returned shape {slopes.shape}."
            )
        if (positions := self._positions()) is not None:
            return np.bincount(positions, slopes).astype(float)[self._free()]
        jacobian = evaluate(self._jacobian(), dict(zip(self.parameters, point, strict=True)))
        return slopes @ np.reshape(jacobian, (len(slopes), -1))

    @np.errstate(all="ignore")
    def evaluate(self, level: Level, points: Array, which: Indices | None) -> tuple[Array, ...]:
        if level == "value":
            return (np.array([self._value(point) for point in points]),)
        free, bounds = self._free(), [p.bounds for p in self.parameters]
        gradient = self._gradient if self.has_gradient else None
        second = level != "gradient"
        try:
            rows = [
                differentiate(self._value, gradient, p, free, bounds, second=second) for p in points
            ]
        except WrongSlope as error:
            k, given, found = error.args
            raise ValueError(
                f"`gradient` gives {given:.4g} for '{self.parameters[k].name}' where the slope of "
                f"`nll` is {found:.4g}. Check its order and factors, or leave it out."
            ) from None
        return tuple(np.array(part) for part in zip(*rows, strict=True))

    def _no_data(self, *args: Any, **named: Any) -> NoReturn:
        raise TypeError(
            "An ExternalLikelihood is only a function of its parameters, so it has no data and "
            "makes no toys or Asimov data. Use ProfileLikelihood, an asymptotic HypoTest.test or "
            "discovery, or Sampler."
        )

    toys = asimov = _no_data

    @property
    def data(self) -> None:
        return None

    def dataset(self, index: int) -> Self:
        return self
