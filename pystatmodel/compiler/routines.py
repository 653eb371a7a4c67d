"""Algorithms in machine code: routines that call each other, on records that NumPy can see."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from .ir import BOOL, DOUBLE, INT, Function, Value
from .vectors import Stored


def routine(body: Callable[..., Value | None], hot: bool = False) -> Callable[..., Any]:
    """Make a function that emits code emit it once, and a call to that wherever it is used.

    It is given the function under construction, then its arguments: values, or objects with the
    methods `values` and `rebuilt`.
    """

    @functools.wraps(body)
    def call(*arguments: Any) -> Value:
        parts = [(a,) if isinstance(a, Value) else a.values() for a in arguments]
        values = [value for part in parts for value in part]
        caller = values[0].function
        callee = next((f for f in caller.module.functions if f.name == body.__name__), None)
        if callee is None:
            callee = Function(caller.module, body.__name__, [v.type for v in values], hot)
            for own, value in zip(callee.args, values, strict=True):
                own.target = value.target
            inner = iter(callee.args)
            rebuilt = [
                next(inner) if isinstance(a, Value) else a.rebuilt(*islice(inner, len(part)))
                for a, part in zip(arguments, parts, strict=True)
            ]
            callee.leave(body(callee, *rebuilt))
        return caller.call(callee, callee.result, *values)

    return call


#: A routine whose speed repays optimising it.
hot_routine = functools.partial(routine, hot=True)


class Layout:
    """The fields of a record, each kind as names between spaces. Vectors and masks have size n."""

    def __init__(
        self,
        *,
        numbers: str = "",
        integers: str = "",
        vectors: str = "",
        truths: str = "",
        masks: str = "",
    ) -> None:
        #: For each name: its type, whether it is a vector, and its place as a + b · n bytes.
        self.fields: dict[str, tuple[str, bool, int, int]] = {}
        fixed = growing = 0
        for names, kind, is_vector in (
            (numbers, DOUBLE, False),
            (integers, INT, False),
            (vectors, DOUBLE, True),
            (truths, BOOL, False),
            (masks, BOOL, True),
        ):
            for name in names.split():
                self.fields[name] = kind, is_vector, fixed, growing
                width = 1 if kind == BOOL else 8
                fixed, growing = fixed + width * (not is_vector), growing + width * is_vector
        self._bytes = fixed, growing
        self.dtype = functools.lru_cache(256)(self._dtype)

    def size(self, n: Any) -> Any:
        """In bytes, rounded up so that the next record is aligned."""
        return (n * self._bytes[1] + (self._bytes[0] + 7)) // 8 * 8

    def _dtype(self, n: int) -> np.dtype[Any]:
        codes = {DOUBLE: "f8", INT: "i8", BOOL: "?"}
        fields = self.fields.values()
        return np.dtype(
            {
                "names": list(self.fields),
                "formats": [(codes[kind], (n,) * is_vector) for kind, is_vector, _, _ in fields],
                "offsets": [fixed + growing * n for _, _, fixed, growing in fields],
                "itemsize": self.size(n),
            }
        )

    def at(self, n: Value, address: Value, index: Any = 0) -> Record:
        """One record of an array."""
        return Record(self, n, address.to(BOOL).offset(self.size(n) * index))


class Record:
    """Fields in memory. Reading an attribute loads it, and assigning to one stores it."""

    _layout: Layout
    _n: Value
    _address: Value

    def __init__(self, layout: Layout, n: Value, address: Value) -> None:
        vars(self).update(_layout=layout, _n=n, _address=address)

    def _place(self, name: str) -> Value:
        kind, _, fixed, growing = self._layout.fields[name]
        return self._address.offset(self._n * growing + fixed if growing else fixed).to(kind)

    def __getattr__(self, name: str) -> Any:
        place = self._place(name)
        return Stored(self._n, place) if self._layout.fields[name][1] else place[0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._place(name)[0] = value

    def values(self) -> tuple[Value, ...]:
        return self._n, self._address

    def rebuilt(self, n: Value, address: Value) -> Record:
        return Record(self._layout, n, address)
