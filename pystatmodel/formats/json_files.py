"""Reads JSON within limits, says where in it a fault lies, and writes it atomically."""

from __future__ import annotations

import contextlib
import gzip
import json
import math
import numbers
import os
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..model.columns import Array
from ..model.variables import suggestion

#: The most text in a file, after decompression.
MAX_BYTES = 512 * 2**20
#: The most objects and arrays inside one another.
MAX_DEPTH = 64

_REQUIRED: Any = object()
_PLAIN = frozenset({int, float, str, bool, type(None)})


class Node:
    """A value in a JSON document. Its accessors raise ValueError with the path of any fault.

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
        """Gives this path to a ValueError or TypeError from the block, unless it has one."""
        try:
            yield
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

    def mapping(self, allowed: Collection[str] | None = None) -> Mapping[str, Any]:
        """The object itself; with `allowed`, any other key is a fault."""
        if not isinstance(self.value, dict | Mapping):
            self._expected("an object")
        if allowed is not None:
            for key in self.value:
                if key not in allowed:
                    Node(None, key, self).fail(f"unknown key. {suggestion(key, allowed)}")
        return self.value

    def __contains__(self, key: str) -> bool:
        return key in self.mapping()

    def __getitem__(self, key: str) -> Node:
        return self.get(key, _REQUIRED)

    def get(self, key: str, default: Any = None) -> Node:
        """The member `key`, or else a node that holds `default`."""
        value = self.mapping().get(key, default)
        if value is _REQUIRED:
            self.fail(f"the key '{key}' is missing.")
        return Node(value, key, self)

    def members(self) -> dict[str, Node]:
        return {key: Node(value, key, self) for key, value in self.mapping().items()}

    def _sequence(self, length: int | None) -> Any:
        if not isinstance(self.value, list | tuple) and getattr(self.value, "ndim", 0) == 0:
            self._expected("an array")
        if length is not None and len(self.value) != length:
            self.fail(f"expected {length} entries, found {len(self.value)}.")
        return self.value

    def elements(self, length: int | None = None) -> list[Node]:
        return [Node(value, k, self) for k, value in enumerate(self._sequence(length))]

    def named(self, key: str = "name") -> dict[str, Node]:
        """An array of objects, by their names, which must differ."""
        found: dict[str, Node] = {}
        for element in self.elements():
            first = found.setdefault(element[key].text(), element)
            if first is not element:
                element[key].fail(f"'{element[key].value}' is already used at {first.path}.")
        return found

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
        if isinstance(self.value, bool) or not isinstance(self.value, float | numbers.Real):
            self._expected("a number")
        try:
            value = float(self.value)
        except OverflowError:
            self.fail("the number is too large.")
        if math.isnan(value) or (finite and math.isinf(value)):
            self._expected("a finite number")
        return value

    def numbers(self, length: int | None = None) -> Array:
        """An array of finite numbers."""
        values = self._sequence(length)
        if set(map(type, values)) <= {float, int}:
            with contextlib.suppress(OverflowError):
                array = np.array(values, dtype=np.float64)
                if np.isfinite(array).all():
                    return array
        return np.array([element.number() for element in self.elements()], dtype=np.float64)


class _Repeated(dict[str, Any]):
    """An object in which `key` came twice; JSON readers differ on which value wins."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    marked = _Repeated()
    for key, value in pairs:
        if key in marked:
            marked.key = key
        marked[key] = value
    return marked


def check_nesting(node: Node, depth: int = 1) -> None:
    """Refuses repeated keys and nesting beyond `MAX_DEPTH`, and so cycles too."""
    value = node.value
    if depth > MAX_DEPTH:
        node.fail(f"the JSON is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, _Repeated):
        Node(None, value.key, node).fail("this key comes twice in one object. Remove one.")
    if isinstance(value, dict):
        members: Any = value.items()
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= _PLAIN:
        members = enumerate(value)
    else:
        return
    for key, member in members:
        if type(member) not in _PLAIN:
            check_nesting(Node(member, key, node), depth + 1)


def read_json(source: Any, name: str = "the JSON") -> Node:
    """The root of a `.json` or `.json.gz` file, an open file, or a parsed object called `name`."""
    if isinstance(source, str) and source.lstrip()[:1] in ("{", "[") and not os.path.exists(source):
        raise ValueError(f"Give {name} as a path or parsed: this is JSON text. Use json.loads.")
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        with (gzip.open if name.lower().endswith(".gz") else open)(name, "rb") as file:
            source = _parse(file, name)
    elif hasattr(source, "read"):
        source = _parse(source, name)
    root = Node(source, name)
    check_nesting(root)
    return root


def _parse(file: Any, name: str) -> Any:
    try:
        text = file.read(MAX_BYTES + 1)
        if len(text) <= MAX_BYTES:
            return json.loads(text, object_pairs_hook=_object)
        fault = f"is larger than the limit of {MAX_BYTES / 2**20:g} MiB"
    except RecursionError:
        fault = f"is nested more than {MAX_DEPTH} deep"
    except UnicodeDecodeError as error:
        fault = f"is not UTF-8 text (byte {error.start}). Save it as UTF-8; name it .gz if gzipped"
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fault = f"is not a whole gzip file: {error}"
    except ValueError as error:
        fault = f"is not valid JSON: {error}"
    raise ValueError(f"{name} {fault}.")


def write_json(document: Any, path: str | os.PathLike[str]) -> None:
    """Writes all of it or nothing, gzipped if the name ends in `.gz`. NaN and infinity raise."""
    content = (json.dumps(document, indent=1, allow_nan=False, ensure_ascii=False) + "\n").encode()
    target = Path(path).resolve()
    if os.fspath(path).lower().endswith(".gz"):
        content = gzip.compress(content, mtime=0)
    # A folder, not a temporary file, so that the file gets the usual permissions.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(content)
        draft.replace(target)
