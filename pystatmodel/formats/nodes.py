"""`Node`: a value in a JSON document, which says where in it a fault lies."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from ..model.columns import Array
from ..model.variables import suggestion

# The types that a parser gives come first, as testing for an abstract one is slow.
_OBJECTS, _ARRAYS, _NUMBERS = (dict, Mapping), (list, tuple), (float, int, numbers.Real)
_PLAIN_NUMBERS = frozenset({float, int})


class Node:
    """Its accessors raise ValueError with the path of any fault.

    >>> Node({"bins": [{"count": "3"}]}, "model.json")["bins"].elements()[0]["count"].number()
    Traceback (most recent call last):
    ValueError: model.json, at /bins/0/count: expected a number, found the text '3'.
    """

    __slots__ = ("key", "parent", "value")

    def __init__(self, value: Any, key: str | int, parent: Node | None = None) -> None:
        #: The root's key is the name of the document.
        self.value, self.key, self.parent = value, key, parent

    @property
    def source(self) -> str:
        return str(self.key) if self.parent is None else self.parent.source

    @property
    def path(self) -> str:
        """The JSON pointer (RFC 6901) to it, as patches write them."""
        if self.parent is None:
            return ""
        return f"{self.parent.path}/{str(self.key).replace('~', '~0').replace('/', '~1')}"

    def fail(self, message: str) -> NoReturn:
        raise ValueError(f"{self.source}, at {self.path or 'the top'}: {message}") from None

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this path to an error from the block, unless it has one."""
        try:
            yield
        except RecursionError:
            self.fail("the JSON is nested too deep, or holds itself.")
        except (ValueError, TypeError) as error:
            if str(error).startswith(f"{self.source}, at "):
                raise
            self.fail(str(error))

    def _expected(self, what: str) -> NoReturn:
        value = self.value
        if isinstance(value, Mapping | list | tuple):
            found = "an object" if isinstance(value, Mapping) else "an array"
        elif isinstance(value, str):
            found = f"the text {value[:60]!r}"
        else:
            found = json.dumps(value, default=repr)[:60]
        self.fail(f"expected {what}, found {found}.")

    # Objects.

    def mapping(self, allowed: Collection[str] | None = None) -> Mapping[str, Any]:
        """The object itself; with `allowed`, any other key is a fault."""
        if not isinstance(self.value, _OBJECTS):
            self._expected("an object")
        if allowed is not None:
            for key in self.value:
                if key not in allowed:
                    Node(None, key, self).fail(f"unknown key. {suggestion(key, allowed)}")
        return self.value

    def __contains__(self, key: str) -> bool:
        return key in self.mapping()

    def __getitem__(self, key: str) -> Node:
        try:
            return Node(self.value[key], key, self)
        except (LookupError, TypeError):
            self.mapping()
            self.fail(f"the key '{key}' is missing.")

    def get(self, key: str, default: Any = None) -> Node:
        """The member `key`, or else a node that holds `default`."""
        return Node(self.mapping().get(key, default), key, self)

    def first_of(self, *keys: str) -> Node | None:
        """The member that has one of several spellings."""
        present = self.mapping()
        for key in keys:
            if key in present:
                return Node(present[key], key, self)
        return None

    def members(self) -> dict[str, Node]:
        return {key: Node(value, key, self) for key, value in self.mapping().items()}

    # Arrays.

    def _sequence(self, length: int | None) -> Any:
        if not isinstance(self.value, _ARRAYS) and getattr(self.value, "ndim", 0) == 0:
            self._expected("an array")
        if length is not None and len(self.value) != length:
            self.fail(f"expected {length} entries, found {len(self.value)}.")
        return self.value

    def elements(self, length: int | None = None) -> list[Node]:
        return [Node(value, k, self) for k, value in enumerate(self._sequence(length))]

    def named(self) -> dict[str, Node]:
        """An array of objects, by their names, which must differ."""
        found: dict[str, Node] = {}
        for element in self.elements():
            name = element["name"]
            first = found.setdefault(name.text(), element)
            if first is not element:
                name.fail(f"'{name.value}' is already used at {first.path}.")
        return found

    def numbers(self, length: int | None = None) -> Array:
        """An array of finite numbers."""
        found = _plain_array(self._sequence(length))
        return np.array([x.number() for x in self.elements()]) if found is None else found

    def table(self, width: int) -> Array:
        """An array of rows, each of this many finite numbers."""
        rows, found = self._sequence(None), None
        if isinstance(rows, np.ndarray):
            found = _plain_array(rows.ravel()) if rows.shape[1:] == (width,) else None
        elif set(map(type, rows)) == {list} and set(map(len, rows)) == {width}:
            found = _plain_array(list(itertools.chain.from_iterable(rows)))
        if found is None:
            found = np.array([row.numbers(width) for row in self.elements()])
        return found.reshape(len(rows), width)

    # Single values.

    def text(self) -> str:
        if not isinstance(self.value, str):
            self._expected("text")
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, bool | np.bool_):
            self._expected("true or false")
        return bool(self.value)

    def number(self, *, finite: bool = True) -> float:
        """A float, never NaN. `finite=False` lets Infinity through, for bounds."""
        if isinstance(self.value, bool) or not isinstance(self.value, _NUMBERS):
            self._expected("a number")
        try:
            value = float(self.value)
        except OverflowError:
            self.fail("the number is too large.")
        if not math.isfinite(value) and (finite or math.isnan(value)):
            self._expected("a finite number")
        return value


def _plain_array(values: Any) -> Array | None:
    """A copy, if these are clearly finite numbers. Otherwise each has to be looked at."""
    if isinstance(values, np.ndarray):
        plain = values.ndim == 1 and values.dtype.kind == "f" and np.isfinite(values).all()
    else:
        try:
            plain = _PLAIN_NUMBERS.issuperset(map(type, values)) and math.isfinite(sum(values, 0.0))
        except OverflowError:
            return None
    return np.array(values, np.float64) if plain else None
