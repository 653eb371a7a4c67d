"""The instructions for each primitive operation, on one value or on a vector of them."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..expression.graph import OPERATIONS
from ..expression.loops import POINTS
from .ir import DOUBLE, INT, POINTER, Function, Value, vector
from .machine import blas_function, special_function

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this to a double leaves its nearest integer in the low bits.
_ROUNDER = 1.5 * 2**52


def _bits(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _economised(coefficients: list[float], lower: float, upper: float, terms: int) -> list[float]:
    """A power series cut to fewer terms, with the error spread evenly over a range."""
    series = np.polynomial.Polynomial(coefficients)
    chebyshev = series.convert([lower, upper], np.polynomial.Chebyshev)
    error = chebyshev - chebyshev.truncate(terms)
    return list((series - error.convert(kind=np.polynomial.Polynomial)).coef[:terms])


# (exp(r) − 1 − r) / r² on |r| ≤ ln 2 / 2, and (2 artanh(s) − 2 s) / s³ in s² ≤ 0.0295.
_EXP = _economised([1 / math.factorial(k + 2) for k in range(14)], -0.347, 0.347, 10)
_LOG = _economised([2 / (2 * k + 3) for k in range(12)], 0, 0.0295, 7)


def _polynomial(x: Value, squared: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's first step, then Horner's rule: half as long a chain of dependent operations."""
    pairs = [
        x * coefficients[k + 1] + coefficients[k]
        if k + 1 < len(coefficients)
        else x.function.constant(coefficients[k], x.type)
        for k in range(0, len(coefficients), 2)
    ]
    result = pairs.pop()
    for pair in reversed(pairs):
        result = result * squared + pair
    return result


def exp(x: Value) -> Value:
    """eˣ = 2ᵏ eʳ, with 2ᵏ in two factors so that subnormals and overflow come out right."""
    if x.width == 1:
        return x.function.intrinsic("exp", x)
    clipped = x.at_most(710.0)
    shifted = clipped * (1 / math.log(2)) + (_ROUNDER + 2046)
    k = shifted - (_ROUNDER + 2046)
    r = clipped - k * _LN2_HIGH - k * _LN2_LOW
    squared = r * r
    power = _polynomial(r, squared, [1.0, 1.0, *_EXP])
    biased = shifted.cast("bitcast", INT)
    half = biased >> 1
    first, second = ((e << 52).cast("bitcast", DOUBLE) for e in (half, biased - half))
    return (x < -746.0).select(0.0, power * first * second)


def log(x: Value) -> Value:
    """ln x = k ln 2 + 2 artanh((m − 1) / (m + 1)), where x = 2ᵏ m and √½ ≤ m < √2."""
    if x.width == 1:
        return x.function.intrinsic("log", x)
    subnormal = x < 2.0**-1022
    bits = subnormal.select(x * 2.0**54, x).cast("bitcast", INT)
    moved = bits + (_bits(1.0) - _bits(math.sqrt(0.5)))
    m = ((moved & (2**52 - 1)) + _bits(math.sqrt(0.5))).cast("bitcast", DOUBLE)
    k = ((moved >> 52) | _bits(2.0**52)).cast("bitcast", DOUBLE)
    k = k - subnormal.select(x.function.constant(2.0**52 + 1077, x.type), 2.0**52 + 1023)
    s = (m - 1.0) / (m + 1.0)
    squared = s * s
    result = k * math.log(2) + s * _polynomial(squared, squared * squared, [2.0, *_LOG])
    result = (x < math.inf).select(result, x)
    edge = x.equals(0.0).select(x.function.constant(-math.inf, x.type), math.nan)
    return (x > 0.0).select(result, edge)


class LogarithmSum:
    """Σ ln x in each lane, kept as a product's mantissa and exponent: far cheaper than logs."""

    def __init__(self, function: Function, width: int) -> None:
        self.mantissa = function.local(vector(DOUBLE, width))
        self.exponent = function.local(vector(INT, width))
        self.mantissa[0], self.exponent[0] = 1.0, 0

    def add(self, x: Value, irregular_sum: Value) -> None:
        """Zero, negative, subnormal, huge and NaN values add their logarithm to the given sum."""
        function = x.function
        regular = (x >= 2.0**-1022) & (x < 2.0**1023)
        bits = (self.mantissa[0] * regular.select(x, 1.0)).cast("bitcast", INT)
        self.exponent[0] = self.exponent[0] + ((bits >> 52) - 1023)
        self.mantissa[0] = ((bits & (2**52 - 1)) | _bits(1.0)).cast("bitcast", DOUBLE)
        lanes = function.emit(f"i{x.width}", f"bitcast {regular} to i{x.width}")
        with function.when(lanes.differs(-1)):
            irregular_sum[0] = irregular_sum[0] + _by_lane(log, regular.select(1.0, x))

    def result(self) -> Value:
        exponent = self.exponent[0].cast("trunc", "i32").cast("sitofp", DOUBLE)
        return exponent * math.log(2) + log(self.mantissa[0])


def add_inner_products(
    matrix: Value, left: Value, right: Value, size: int, length: Value, stride: int
) -> None:
    """matrix[i, j] += left[i] · right[j], for `size` vectors of each, by BLAS."""
    function = matrix.function

    def by_reference(value: Any, kind: str) -> Value:
        cell = function.local(kind)
        cell[0] = value
        return cell

    transposed, plain = (by_reference(ord(letter), "i8") for letter in "TN")
    n, k, lead = (by_reference(v, "i32") for v in (size, length.cast("trunc", "i32"), stride))
    one = by_reference(1.0, DOUBLE)
    arguments = transposed, plain, n, n, k, one, left, lead, right, lead, one, matrix, n
    function.call(function.pointer(blas_function("dgemm")), "void", *arguments)


def as_number(value: Value) -> Value:
    return value if DOUBLE in value.type else value.cast("uitofp", DOUBLE)


def as_condition(value: Value) -> Value:
    return value.differs(0.0) if DOUBLE in value.type else value


def as_array(address: Value) -> Value:
    """Arrays pass as their address, in a double, and begin with their length."""
    return address.lane(0).cast("fptosi", INT).cast("inttoptr", POINTER)


def _by_lane(function: Callable[..., Value], *args: Value) -> Value:
    width = args[0].width
    if width == 1:
        return function(*args)
    result = Value(args[0].function, vector(DOUBLE, width), "poison")
    for k in range(width):
        one = function(*(a.lane(k) for a in args))
        result = one.function.emit(result.type, f"insertelement {result}, {one}, i32 {k}")
    return result


def _gather(memory: Value, index: Value) -> Value:
    return _by_lane(lambda k: memory[k], index)


def _index(position: Value, last: Value) -> Value:
    inside = (position > 0.0).select(position, 0.0).at_most(last.splat(position.width))
    return inside.cast("fptosi", "i32")


def _take(address: Value, position: Value) -> Value:
    memory = as_array(address)
    return _gather(memory.offset(1), _index(position, memory[0] - 1.0))


def _locate(address: Value, x: Value) -> Value:
    """Bisection, the same number of steps in every lane."""
    function, memory = x.function, as_array(address)
    low, size = function.local(vector(INT, x.width)), function.local(INT)
    low[0], size[0] = 0, memory[0].cast("fptosi", INT) - 1
    with function.repeat(lambda: size[0] > 1):
        half = size[0] >> 1
        middle = low[0] + half.splat(x.width)
        low[0] = (_gather(memory.offset(1), middle) <= x).select(middle, low[0])
        size[0] = size[0] - half
    return low[0].cast("trunc", "i32").cast("sitofp", DOUBLE)


def _read_table(address: Value, panel: Value, u: Value) -> Value:
    """The panel's polynomial at u."""
    function, memory = u.function, as_array(address)
    first = panel.cast("fptosi", "i32") * POINTS
    total = function.local(u.type)
    total[0] = 0.0
    with function.loop(0, POINTS) as k:
        total[0] = total[0] * u + _gather(memory.offset(POINTS - 1 - k), first)
    return total[0]


_ON_NUMBERS: dict[str, Callable[..., Value]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "negative": lambda a: -a,
    "absolute": abs,
    "reciprocal": lambda a: 1.0 / a,
    "square": lambda a: a * a,
    "sqrt": lambda a: a.function.intrinsic("sqrt", a),
    "floor": lambda a: a.function.intrinsic("floor", a),
    "exp": exp,
    "log": log,
    # As in NumPy, NaN on either side is the result.
    "maximum": lambda a, b: ((a > b) | a.differs(a)).select(a, b),
    "minimum": lambda a, b: ((a < b) | a.differs(a)).select(a, b),
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "equal": lambda a, b: a.equals(b),
    "take": _take,
    "locate": _locate,
    "read_table": _read_table,
}
_ON_CONDITIONS: dict[str, Callable[..., Value]] = {
    "logical_not": lambda a: ~a,
    "logical_and": lambda a, b: a & b,
    "logical_or": lambda a, b: a | b,
}


def emit(op: str, args: Sequence[Value]) -> Value:
    """The result of a primitive operation; conditions come as i1."""
    if op in ("where", "join"):
        return as_condition(args[0]).select(as_number(args[1]), as_number(args[2]))
    if op in _ON_CONDITIONS:
        return _ON_CONDITIONS[op](*map(as_condition, args))
    if op in _ON_NUMBERS:
        return _ON_NUMBERS[op](*map(as_number, args))
    function = args[0].function
    callee = function.pointer(special_function(str(OPERATIONS[op].native)))
    flag = function.constant(0, "i32")
    return _by_lane(lambda *a: function.call(callee, DOUBLE, *a, flag), *map(as_number, args))
