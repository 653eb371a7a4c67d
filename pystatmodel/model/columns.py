"""Takes columns from data as users hold them, and says what is wrong with those it cannot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..expression import Symbol
from .variables import Category, UnknownName, Variable, suggestion

Array = NDArray[np.float64]
Columns = dict[Any, Array]


def column_names(data: Any) -> list[Any] | None:
    """The keys of anything indexed by column name; None for a plain array or number."""
    if isinstance(data, np.ndarray | np.void):
        return list(data.dtype.names) if data.dtype.names else None
    if isinstance(data, Mapping):
        return list(data.keys())  # uproot's trees iterate over their branches
    for attribute in ("column_names", "columns", "fields"):
        names = getattr(type(data), attribute, None) and getattr(data, attribute)
        if names is not None and len(names):
            return list(names)
    is_series = getattr(data, "ndim", None) == 1
    return list(data.keys()) if hasattr(data, "keys") and not is_series else None


def read_columns(data: Any, variables: Sequence[Variable], *, finite: bool = True) -> Columns:
    """A float array for each variable. They may share memory with `data`."""
    names = column_names(data)
    if names is None:
        if len(variables) != 1:
            raise ValueError(
                f"This model needs the columns {[v.name for v in variables]}. Give the data by "
                "name: a dict, a data frame or a structured array."
            )
        return {variables[0]: read_column(data, variables[0], finite=finite)}
    keys = {key.name if isinstance(key, Symbol) else key: key for key in names}
    for v in variables:
        if v.name not in keys:
            raise UnknownName(f"The data have no column '{v.name}'. {suggestion(v.name, keys)}")
    return {v: read_column(data[keys[v.name]], v, finite=finite) for v in variables}


def read_column(values: Any, variable: Variable | str, *, finite: bool = True) -> Array:
    """One column as floats; a category's states become their numbers."""
    name = variable if isinstance(variable, str) else variable.name
    array = _as_array(values, name)
    if isinstance(variable, Category):
        return _codes(array, variable)
    if array.dtype.kind == "O":
        _check_objects(array, name)
    elif array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "UST" else f"values of type {array.dtype}"
        raise TypeError(f"Column '{name}' holds {kind}, not real numbers. Convert it first.")
    numbers = array.astype(np.float64, copy=False)
    bad = ~np.isfinite(numbers) if finite else np.isnan(numbers)
    if np.count_nonzero(bad):
        row = int(np.flatnonzero(bad)[0])
        cause = "NaN or missing" if np.isnan(numbers.flat[row]) else "infinite"
        raise ValueError(
            f"Column '{name}' is {cause} in row {row} ({bad.sum()} rows are not finite). "
            "Remove or mend those rows."
        )
    return numbers


def _as_array(values: Any, name: str) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    library = type(values).__module__.partition(".")[0]
    try:
        # NumPy's own conversion would drop awkward's mask of missing values.
        array = values.to_numpy() if library == "awkward" else np.asanyarray(values)
    except ValueError as error:
        raise _jagged(name) from error
    if np.ma.is_masked(array):
        row = int(np.flatnonzero(np.ma.getmaskarray(array))[0])
        raise ValueError(
            f"Column '{name}' has masked or missing values, first in row {row}. Remove those rows."
        )
    return np.asarray(array)


def _jagged(name: str) -> ValueError:
    return ValueError(
        f"Column '{name}' is jagged: it has a list in each row, not one number. "
        "Flatten it, or pick one entry for each event. (A histogram is a tuple, (counts, edges).)"
    )


def _check_objects(array: NDArray[Any], name: str) -> None:
    for row, item in enumerate(array.flat):
        if isinstance(item, str | bytes):
            raise TypeError(
                f"Column '{name}' holds text ({item!r} in row {row}). Convert it to numbers."
            )
        if hasattr(item, "__len__"):
            raise _jagged(name)
        if not hasattr(item, "__float__"):
            raise ValueError(
                f"Column '{name}' has a missing value or no number in row {row}: {item!r}. "
                "Remove or mend that row."
            )


def _codes(array: NDArray[Any], category: Category) -> Array:
    if array.dtype.kind == "S":
        array = array.astype(str)
    if array.dtype.kind == "O":
        known: dict[Any, float] = {}
        codes = [
            known[s] if s in known else known.setdefault(s, category.code(s)) for s in array.flat
        ]
        return np.array(codes, dtype=np.float64).reshape(array.shape)
    states, position = np.unique(array, return_inverse=True)
    return np.array([category.code(s) for s in states.tolist()], dtype=np.float64)[position]


def as_rows(columns: Mapping[Any, Array]) -> Columns:
    """The columns as one-dimensional arrays of one length."""
    rows = {key: np.atleast_1d(column) for key, column in columns.items()}
    lengths = {getattr(key, "name", key): len(column) for key, column in rows.items()}
    for key, column in rows.items():
        if column.size != len(column):
            raise ValueError(
                f"Column '{getattr(key, 'name', key)}' has shape {column.shape}; it needs one "
                "number for each event. Flatten it, or pick one entry for each event."
            )
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns have unequal lengths: {lengths}.")
    return {key: column.reshape(-1) for key, column in rows.items()}


def for_users(columns: Mapping[Any, Array], integers: frozenset[Any]) -> dict[str, NDArray[Any]]:
    """Columns by name, with a category's states and whole counts as such."""
    result: dict[str, NDArray[Any]] = {}
    for variable, column in columns.items():
        if isinstance(variable, Category):
            order = np.argsort(variable.codes)
            position = np.searchsorted(variable.codes, column, sorter=order)
            result[variable.name] = np.array(variable.states)[order[position]]
        elif variable in integers and np.all(column == np.floor(column)):
            result[variable.name] = column.astype(np.int64)
        else:
            result[variable.name] = column
    return result
