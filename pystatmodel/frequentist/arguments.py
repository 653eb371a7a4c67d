"""Reading what users pass, with errors that name the cure."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..fitting.objective import Array
from ..likelihood import BaseLikelihood
from ..likelihood.blinding import blinded
from ..model import Parameter
from ..model.variables import given_values, number, whole_number

#: The results of more would fit in no memory.
_MOST_POINTS = 10**5


def require_likelihood(likelihood: Any, owner: str) -> BaseLikelihood:
    if not isinstance(likelihood, BaseLikelihood):
        raise TypeError(f"{owner} takes a likelihood, not {type(likelihood).__name__}.")
    return likelihood


def require_unblinded(likelihood: BaseLikelihood, names: Iterable[str]) -> None:
    if hidden := sorted(blinded(likelihood).intersection(names)):
        raise ValueError(
            f"'{hidden[0]}' is blinded: a test of the shifted value would mean nothing, and a test "
            "of the true one would unblind it. Use the model without blind(); its asimov() gives "
            "expected results without looking at the data."
        )


def is_list(given: Any) -> bool:
    return np.iterable(given) and not isinstance(given, str | Mapping)


def positions(likelihood: BaseLikelihood, poi: Any) -> list[int]:
    """Those of one parameter of interest, or of a list, among the free parameters."""
    found = [likelihood.index(key) for key in (poi if is_list(poi) else [poi])]
    if not found or len(set(found)) < len(found):
        names = [likelihood.free_parameters[k].name for k in found]
        raise ValueError(f"List each parameter of interest once; got {names}.")
    return found


def confidence_level(cl: Any) -> float:
    if not 0 < 1 - number(cl, "The confidence level") < 1:
        raise ValueError(f"A confidence level lies between 0 and 1, such as 0.95; got {cl}.")
    return float(cl)


def background_of(poi: Parameter, null: Any = None) -> float:
    """The value that means background only in CLs: by default 0, or the bound nearest to it."""
    value = min(max(0.0, poi.lower), poi.upper) if null is None else poi.checked(null)
    if value >= poi.upper:
        raise ValueError(f"CLs needs values above {value:g}, where '{poi.name}' has its bound.")
    return value


def one_of(choice: Any, choices: Collection[str], what: str) -> str:
    if not (isinstance(choice, str) and choice in choices):
        raise ValueError(f"The {what} is one of {list(choices)}, not {choice!r}.")
    return choice


def toy_count(toys: Any) -> int | None:
    return None if toys is None else whole_number(toys, "toys")


def point_count(points: Any, least: int = 2, dimensions: int = 1) -> int:
    """The number of points along each axis of a grid."""
    return whole_number(points, "points", least, round(_MOST_POINTS ** (1 / dimensions)))


def worker_count(workers: Any) -> int | None:
    if workers is not None and (not isinstance(workers, numbers.Integral) or workers == 0):
        raise ValueError(f"workers is a number of processes, or -1 for all cores, not {workers!r}.")
    return None if workers is None else int(workers)


def read_values(parameter: Parameter, values: Any) -> Array:
    """One or more values of a parameter, all within its bounds."""
    if not is_list(values):
        raise TypeError(f"Expected a list of values of '{parameter.name}', not {values!r}.")
    if not (found := [parameter.checked(value) for value in values]):
        raise ValueError(f"List at least one value of '{parameter.name}'.")
    return np.array(found)


def read_points(parameters: Sequence[Parameter], points: Any) -> Array:
    """One point of k parameters, (k,), or many, (…, k). A point is numbers or a mapping."""
    need = f"A point needs a number for each of {[p.name for p in parameters]}"
    if isinstance(points, Mapping):
        given = given_values(points, parameters)
        if len(given) < len(parameters):
            raise ValueError(f"{need}.")
        return np.array([given[p] for p in parameters])
    if is_list(points) and not isinstance(points, np.ndarray):
        points = [read_points(parameters, p) if isinstance(p, Mapping) else p for p in points]
    try:
        array = np.asarray(points).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise TypeError(f"{need}; got {points!r:.200}.") from None
    if len(parameters) == 1 and (array.ndim < 2 or array.shape[-1] > 1):
        return array[..., None]
    if array.shape[-1:] != (len(parameters),):
        raise ValueError(f"{need}, along the last axis; got the shape {array.shape}.")
    return array
