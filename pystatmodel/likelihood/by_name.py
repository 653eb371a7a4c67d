"""The mapping in which results hold a number, or more, for each parameter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

from ..model.variables import FittedValues, UnknownName, suggestion

Item = TypeVar("Item")


class ByName(dict[Any, Item]):
    """A read-only mapping from name, which a parameter can index too.

    It is a dict because pandas makes a column of any other mapping's keys, not of its values.
    """

    def __missing__(self, key: Any) -> Item:
        name = getattr(key, "name", key)
        if name not in self:
            raise UnknownName(f"There is no entry for {name!r}. {self._advice(name)}")
        return self[name]

    def _advice(self, name: Any) -> str:
        return suggestion(name, self)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(getattr(key, "name", key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(getattr(key, "name", key), default)

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return dict(self) | {getattr(key, "name", key): item for key, item in other.items()}

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A result cannot be changed. `values | {name: value}` is a changed copy.")

    __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = _refuse
    __ior__ = __or__  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        return type(self), (dict(self),)


class AllValues(ByName[float], FittedValues):
    """Every parameter's value. A component or a channel takes from them the ones that it has."""


class Names(tuple[str, ...]):
    """Parameters' names. `in` takes a parameter too, and it equals a list of the same names."""

    def __contains__(self, key: object) -> bool:
        return super().__contains__(getattr(key, "name", key))

    def __eq__(self, other: object) -> bool:
        listed = isinstance(other, list | tuple)
        return listed and list(self) == [getattr(k, "name", k) for k in other]  # type: ignore[attr-defined]

    __hash__ = tuple.__hash__
