"""The mapping in which results hold a number, or more, for each parameter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..model.variables import FittedValues, UnknownName, suggestion

Item = TypeVar("Item")


class ByName(Mapping[Any, Item]):
    """A read-only mapping from name, which a parameter can index too."""

    def __init__(self, items: Iterable[tuple[str, Item]] | Mapping[str, Item]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Item:
        name = getattr(key, "name", key)
        if name not in self._items:
            raise UnknownName(f"There is no entry for {name!r}. {suggestion(name, self._items)}")
        return self._items[name]

    def __contains__(self, key: object) -> bool:
        return getattr(key, "name", key) in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __or__(self, other: Mapping[Any, Item]) -> dict[Any, Item]:
        return self._items | {getattr(key, "name", key): item for key, item in other.items()}

    def __repr__(self) -> str:
        return repr(self._items)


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
