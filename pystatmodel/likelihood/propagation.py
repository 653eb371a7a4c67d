"""Linear propagation of a fit's errors: √(gᵀ C g)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..expression import ZERO, Expression, arrays, substitute
from ..expression.operations import hidden_as_zero
from ..fitting.objective import Array
from ..model.pdf import Resolved
from ..model.variables import Parameter, find, parameters_of

if TYPE_CHECKING:
    from .result import FitResult

#: The step of finite differences, in errors.
_STEP = 1e-3


def of_function(
    fit: FitResult, function: Callable[[Resolved], Any], parameters: Iterable[Parameter]
) -> tuple[Array, Array]:
    """The value and error of a function of the values, which only these parameters change."""
    values = fit.resolved
    value, varied = np.asarray(function(values)), [p for p in parameters if not p.fixed]
    if value.dtype.kind not in "biuf":
        raise TypeError(f"To have an error, a function must return numbers, not {value}.")
    slopes = np.zeros((len(varied), *value.shape))
    for k, p in enumerate(varied):
        best, error = values[p], fit.errors[p]
        step = _STEP * (error if 0 < error < math.inf else max(abs(best), 1.0))
        ends = max(best - step, p.lower), min(best + step, p.upper)
        low, high = (np.asarray(function({**values, p: end}), float) for end in ends)
        slopes[k] = (high - low) / (ends[1] - ends[0] or 1.0)
    return value.astype(float), _error(fit, slopes, varied)


def of_expression(fit: FitResult, expression: Any) -> tuple[Array, Array]:
    """The value and error of an expression, or of a list of them, from exact derivatives."""
    function, constants, varied = _with_slopes(arrays.as_array(expression), (*fit.resolved,))
    found = np.array(function(constants | fit.resolved))[:, 0]
    return found[0], _error(fit, found[1:], varied)


@lru_cache(8)
def _with_slopes(
    root: Expression, fitted: tuple[Parameter, ...]
) -> tuple[arrays.ArrayFunction, dict[Parameter, float], list[Parameter]]:
    """The function for the value and its slopes, its parameters' own values, and the free ones."""
    if root.varying:
        raise ValueError(
            f"propagate takes an expression of parameters only, not {root!r}. Write it with "
            "a number, or an array of them, in place of each observable."
        )
    # Blinding offsets count as zero; a parameter fixed since then is found by its name.
    named = {p.name: p for p in fitted}
    changes = hidden_as_zero([root])
    changes |= {p: find(p, named) for p in parameters_of(root) if p.name in named or not p.fixed}
    root = substitute(root, changes)
    constants = {p: p.value for p in parameters_of(root)}
    varied = [p for p in constants if not p.fixed]
    (slopes,) = arrays.slopes([root], varied)
    roots = [root, *(slopes.get(p, ZERO) for p in varied)]
    return arrays.ArrayFunction(roots, arrays.shape(root)), constants, varied


def _error(fit: FitResult, slopes: Array, varied: list[Parameter]) -> Array:
    covariance = fit.covariance[varied] if varied else np.zeros((0, 0))
    rows = slopes.reshape(len(varied), math.prod(slopes.shape[1:]))
    variance = np.sum(rows * (np.where(np.isfinite(covariance), covariance, 0) @ rows), axis=0)
    # A parameter that has no error matters only where the value changes with it.
    unknown = rows[~np.isfinite(covariance.diagonal())].any(axis=0)
    return np.where(unknown, np.nan, np.sqrt(np.maximum(variance, 0))).reshape(slopes.shape[1:])
