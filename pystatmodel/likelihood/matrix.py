"""`Matrix`: a covariance or a correlation, which names can index."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..model.variables import Parameter, UnknownName, suggestion


class Matrix(np.ndarray):
    """A read-only array over the free parameters. Whatever is computed from it is a plain array.

    >>> matrix = Matrix([[4.0, 1.0], [1.0, 9.0]], ("a", "b"))
    >>> float(matrix["a", "b"]), matrix[["b", "a"]].tolist()
    (1.0, [[9.0, 1.0], [1.0, 4.0]])
    """

    names: tuple[str, ...] = ()

    def __new__(cls, entries: Any, names: tuple[str, ...]) -> Matrix:
        matrix = np.asarray(entries).view(cls)
        matrix.names, matrix.flags.writeable = names, False
        return matrix

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key, key) if _are_names(key) else (key,)
        places = tuple(self._place(k) for k in keys)
        is_block = len(keys) == 2 and all(map(_are_names, keys))
        return np.asarray(self)[np.ix_(*places) if is_block else places]

    def _place(self, key: Any) -> Any:
        if _are_names(key):
            return [self._place(k) for k in key]
        if not isinstance(key, str | Parameter):
            return key
        name = key if isinstance(key, str) else key.name
        if not self.names:
            raise TypeError("Names index fit.covariance and fit.correlation, but not their copies.")
        if name not in self.names:
            raise UnknownName(f"'{name}' is no free parameter. {suggestion(name, self.names)}")
        return self.names.index(name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return Matrix, (np.asarray(self), self.names)

    def __deepcopy__(self, memo: Any) -> Matrix:
        return self

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _are_names(key: Any) -> bool:
    return isinstance(key, list | tuple) and any(isinstance(k, str | Parameter) for k in key)
