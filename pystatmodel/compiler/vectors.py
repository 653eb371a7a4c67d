"""Arithmetic on short vectors in machine code, written as it would be in NumPy.

A `Vector` is a recipe for its entries. Code is emitted only when it is stored or reduced, so it
sees its operands as they are then.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from .ir import BOOL, DOUBLE, Value


def entrywise(function: Callable[..., Value]) -> Callable[..., Any]:
    """A function of values, made to take vectors too."""

    def apply(*operands: Any) -> Any:
        size = next((a.size for a in operands if isinstance(a, Vector)), None)
        if size is None:
            return function(*operands)
        return Vector(
            size, lambda k: function(*(a[k] if isinstance(a, Vector) else a for a in operands))
        )

    return apply


def _with_reflection(function: Callable[[Any, Any], Value]) -> tuple[Any, Any]:
    return entrywise(function), entrywise(lambda a, b: function(b, a))


where = entrywise(lambda condition, a, b: condition.select(a, b))
maximum, minimum = entrywise(Value.at_least), entrywise(Value.at_most)
clip = entrywise(lambda x, low, high: x.at_least(low).at_most(high))
sqrt = entrywise(lambda x: x.function.intrinsic("sqrt", x))
isfinite = entrywise(lambda x: abs(x) < math.inf)


class Vector:
    """`size` numbers or truths."""

    def __init__(self, size: Value, entry: Callable[[Value], Value]) -> None:
        self.size, self._entry = size, entry

    def __getitem__(self, index: Value) -> Value:
        return self._entry(index)

    __add__, __radd__ = _with_reflection(operator.add)
    __sub__, __rsub__ = _with_reflection(operator.sub)
    __mul__, __rmul__ = _with_reflection(operator.mul)
    __truediv__, __rtruediv__ = _with_reflection(operator.truediv)
    __and__, __rand__ = _with_reflection(operator.and_)
    __or__, __ror__ = _with_reflection(operator.or_)
    __lt__, __gt__ = _with_reflection(operator.lt)
    __le__, __ge__ = _with_reflection(operator.le)
    __neg__, __abs__ = entrywise(Value.__neg__), entrywise(Value.__abs__)
    __invert__ = entrywise(Value.__invert__)
    equals, differs = entrywise(Value.equals), entrywise(Value.differs)

    def _reduce(self, kind: str, start: float, combine: Callable[[Value, Value], Value]) -> Value:
        function = self.size.function
        result = function.local(kind)
        result[0] = start
        with function.loop(0, self.size) as k:
            result[0] = combine(result[0], self[k])
        return result[0]

    def sum(self) -> Value:
        return self._reduce(DOUBLE, 0.0, operator.add)

    def max(self) -> Value:
        """The greatest entry that is not NaN."""
        return self._reduce(DOUBLE, -math.inf, Value.at_least)

    def min(self) -> Value:
        return self._reduce(DOUBLE, math.inf, Value.at_most)

    def any(self) -> Value:
        return self._reduce(BOOL, False, operator.or_)


class Stored(Vector):
    """A vector in memory. Assign to an entry, or to `[:]`."""

    def __init__(self, size: Value, address: Value) -> None:
        super().__init__(size, address.__getitem__)
        self.address = address

    def __setitem__(self, index: Value | slice, value: Any) -> None:
        if not isinstance(index, slice):
            self.address[index] = value
            return
        with self.size.function.loop(0, self.size) as k:
            self.address[k] = value[k] if isinstance(value, Vector) else value

    def values(self) -> tuple[Value, ...]:
        return self.size, self.address

    def rebuilt(self, size: Value, address: Value) -> Stored:
        return Stored(size, address)
