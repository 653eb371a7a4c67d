"""Arithmetic and elementary functions: each one's value, derivatives and simplifications."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from .graph import (
    FUNCTIONS,
    ONE,
    OPERATIONS,
    ZERO,
    Expression,
    Operand,
    Operation,
    apply,
    lift,
    node,
    ordered,
)

Builder = Callable[..., Expression]
MINUS_ONE = lift(-1)


def define(name: str, evaluate: Any, partials: Any = None, **fields: Any) -> Builder:
    """Register an operation, also as NumPy's or SciPy's function of that name if it is one."""
    OPERATIONS[name] = Operation(evaluate, partials, **fields)
    builder = partial(apply, name)
    if getattr(evaluate, "__name__", None) == name:
        FUNCTIONS[name] = builder
    return builder


def _simplify_add(a: Expression, b: Expression) -> Expression | None:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    return a - b.args[0] if b.op == "negative" else None


def _simplify_subtract(a: Expression, b: Expression) -> Expression | None:
    if a is ZERO or b is ZERO:
        return -b if a is ZERO else a
    return a + b.args[0] if b.op == "negative" else None


def _simplify_multiply(a: Expression, b: Expression) -> Expression | None:
    for factor, other in ((a, b), (b, a)):
        if factor is ONE:
            return other
        if factor is ZERO:
            return ZERO
        if factor is MINUS_ONE:
            return -other
    return square(a) if a is b else None


def _simplify_divide(a: Expression, b: Expression) -> Expression | None:
    # A reciprocal is shared and leaves the loop; dividing by a number stays exact, as in NumPy.
    if b.op != "constant":
        return a * reciprocal(b)
    return a * (1 / b.payload) if abs(math.frexp(b.payload)[0]) == 0.5 else None


def _simplify_power(a: Expression, b: Expression) -> Expression | None:
    if a.op == "constant" and a.payload > 0:
        return exp(b * math.log(a.payload))
    if b.op != "constant":
        return None
    k = b.payload
    if k == 0.5:
        return sqrt(a)
    if not k.is_integer() or abs(k) > 2**32:
        return None
    if k < 0:
        return reciprocal(a**-k)
    if k < 2:
        return a if k else ONE
    return a * a ** (k - 1) if k % 2 else square(a ** (k / 2))


def _simplify_where(condition: Expression, a: Expression, b: Expression) -> Expression | None:
    if condition.op == "constant":
        return a if condition.payload else b
    return a if a is b else None


def _simplify_logic(neutral: bool, a: Expression, b: Expression) -> Expression | None:
    for x, other in ((a, b), (b, a)):
        if x.op == "constant" and other.op in CONDITIONS:
            return other if bool(x.payload) == neutral else lift(not neutral)
    return a if a is b and a.op in CONDITIONS else None


def _undo(op: str) -> Callable[[Expression], Expression | None]:
    return lambda a: a.args[0] if a.op == op else None


def _truth(function: Any) -> Any:
    def as_number(*args: Any) -> Any:
        return function(*args).astype(np.float64)

    as_number.__name__ = function.__name__
    return as_number


def _expand_power(a: Expression, b: Expression) -> Expression:
    size = where(equal(b, 0), 1, exp(b * log(abs(a))))
    half = b * 0.5
    sign = where(equal(floor(b), b), where(equal(floor(half), half), 1, -1), np.nan)
    return where(a < 0, sign * size, size)


def _expand_log1p(a: Expression) -> Expression:
    rounded = 1 + a
    exact = equal(rounded, 1) | equal(a, np.inf)
    return where(exact, a, log(rounded) * (a / (rounded - 1)))


def _expand_expm1(a: Expression) -> Expression:
    series = a * polynomial(a, [1 / math.factorial(k + 1) for k in range(12)])
    return where(abs(a) < 0.25, series, exp(a) - 1)


def _expand_tanh(a: Expression) -> Expression:
    e = expm1(-2 * abs(a))
    return sign(a) * -e / (2 + e)


def _expand_arcsinh(a: Expression) -> Expression:
    size = abs(a)
    moderate = size + a * a / (1 + sqrt(1 + a * a))
    return sign(a) * log1p(where(size < 1e100, moderate, 2 * size))


def _expand_sine(a: Expression, quarter_turns: int) -> Expression:
    """sin(a + quarter_turns · π/2), with π split in three so that the reduction is exact."""
    turns = floor(a * (1 / math.pi) + (0.5 + quarter_turns / 2))
    k = turns - quarter_turns / 2
    r = a - k * 3.1415926218032837 - k * 3.1786509424591713e-08 - k * 1.2246467991473532e-16
    series = r * polynomial(r * r, [(-1) ** j / math.factorial(2 * j + 1) for j in range(11)])
    return series * (1 - 2 * (turns - 2 * floor(turns * 0.5)))


def _expand_arctan(a: Expression) -> Expression:
    size = abs(a)
    large, medium = size > 1 + math.sqrt(2), size > math.sqrt(2) - 1
    r = where(large, -1, where(medium, size - 1, size)) / where(
        large, size, where(medium, size + 1, 1)
    )
    series = r * polynomial(r * r, [(-1) ** j / (2 * j + 1) for j in range(20)])
    return sign(a) * (where(large, math.pi / 2, where(medium, math.pi / 4, 0)) + series)


def polynomial(x: Operand, coefficients: Iterable[Operand]) -> Expression:
    """Σ c_k x^k from k = 0, as two interleaved Horner chains, which run side by side."""
    x, terms = lift(x), [lift(c) for c in coefficients]

    def horner(at: Expression, cs: list[Expression]) -> Expression:
        return reduce(lambda inner, c: inner * at + c, reversed(cs), ZERO)

    if len(terms) < 6:
        return horner(x, terms)
    return horner(x * x, terms[1::2]) * x + horner(x * x, terms[::2])


def add_up(terms: Iterable[Operand]) -> Expression:
    """The sum of `terms`, as a balanced tree."""
    level = [lift(term) for term in terms] or [ZERO]
    while len(level) > 1:
        level = [*map(add, level[::2], level[1::2]), *level[len(level) // 2 * 2 :]]
    return level[0]


def all_of(conditions: Iterable[Operand]) -> Expression:
    """True where every condition is."""
    return reduce(logical_and, conditions, ONE)


def times(a: Expression, b: Expression) -> Expression:
    """a · b, regrouped so that factors which no loop changes come together, in front."""
    if a is ONE or b is ONE:
        return a if b is ONE else b
    if not (a.varying or b.varying):
        return a * b
    (fixed_a, rest_a), (fixed_b, rest_b) = factor_out(a), factor_out(b)
    return (fixed_a * fixed_b) * (rest_a * rest_b)


def factor_out(a: Expression) -> tuple[Expression, Expression]:
    """(fixed, varying) factors of a product, as far as its top shows them."""
    if not a.varying:
        return a, ONE
    if a.op == "negative":
        fixed, rest = factor_out(a.args[0])
        return -fixed, rest
    if a.op == "multiply":
        left, right = a.args
        if not (left.varying and right.varying):
            return (right, left) if left.varying else (left, right)
    return ONE, a


def _take(values: Any, index: Any) -> Any:
    return values[np.fmin(np.fmax(index, 0), len(values) - 1).astype(np.intp)]


def _locate(edges: Any, x: Any) -> Any:
    return edges[1:-1].searchsorted(x, "right").astype(np.float64)


def _pick(result: Expression, condition: Expression, *branches: Expression) -> tuple[Operand, ...]:
    return 0, where(condition, 1, 0), where(condition, 0, 1)


add = define("add", np.add, lambda r, a, b: (1, 1), simplify=_simplify_add)
define("subtract", np.subtract, lambda r, a, b: (1, -1), simplify=_simplify_subtract)
define("multiply", np.multiply, lambda r, a, b: (b, a), simplify=_simplify_multiply)
define("divide", np.divide, lambda r, a, b: (1 / b, -r / b), simplify=_simplify_divide)
define("negative", np.negative, lambda r, a: (-1,), simplify=_undo("negative"))
define("absolute", np.absolute, lambda r, a: (sign(a),))
reciprocal = define("reciprocal", np.reciprocal, lambda r, a: (-(r * r),))
square = define("square", np.square, lambda r, a: (2 * a,))
sqrt = define("sqrt", np.sqrt, lambda r, a: (0.5 / r,))
exp = define("exp", np.exp, lambda r, a: (r,))
log = define("log", np.log, lambda r, a: (1 / a,), simplify=_undo("exp"))
define(
    "power",
    np.power,
    lambda r, a, b: (b * a ** (b - 1), r * log(where(equal(a, 0), 1, a))),
    simplify=_simplify_power,
    expand=_expand_power,
)
log1p = define("log1p", np.log1p, lambda r, a: (1 / (1 + a),), expand=_expand_log1p)
expm1 = define("expm1", np.expm1, lambda r, a: (exp(a),), expand=_expand_expm1)
sin = define("sin", np.sin, lambda r, a: (cos(a),), expand=lambda a: _expand_sine(a, 0))
cos: Builder = define("cos", np.cos, lambda r, a: (-sin(a),), expand=lambda a: _expand_sine(a, 1))
tanh = define("tanh", np.tanh, lambda r, a: (1 - r * r,), expand=_expand_tanh)
arctan = define("arctan", np.arctan, lambda r, a: (1 / (1 + a * a),), expand=_expand_arctan)
arcsinh = define("arcsinh", np.arcsinh, lambda r, a: (1 / sqrt(1 + a * a),), expand=_expand_arcsinh)
sinh = define(
    "sinh", np.sinh, lambda r, a: (cosh(a),), expand=lambda a: 0.5 * (expm1(a) - expm1(-a))
)
cosh: Builder = define(
    "cosh", np.cosh, lambda r, a: (sinh(a),), expand=lambda a: 0.5 * (exp(a) + exp(-a))
)
maximum = define("maximum", np.maximum, lambda r, a, b: (b < a, a <= b))
minimum = define("minimum", np.minimum, lambda r, a, b: (a < b, b <= a))
floor = define("floor", np.floor)
sign: Builder = define("sign", np.sign, expand=lambda a: where(a < 0, -1, where(a > 0, 1, a)))

define("less", _truth(np.less))
define("less_equal", _truth(np.less_equal))
equal: Builder = define("equal", _truth(np.equal))
logical_not = define("logical_not", _truth(np.logical_not))
logical_and = define("logical_and", _truth(np.logical_and), simplify=partial(_simplify_logic, True))
logical_or = define("logical_or", _truth(np.logical_or), simplify=partial(_simplify_logic, False))
CONDITIONS = frozenset({"less", "less_equal", "equal", "logical_not", "logical_and", "logical_or"})

where: Builder = define("where", np.where, _pick, simplify=_simplify_where)
#: `where`, with a promise: the function and its slope are continuous across the condition.
join = define("join", np.where, _pick, simplify=_simplify_where)
#: Its argument, taken as a constant by derivatives: for shifts and scales that cancel.
detach = define("detach", np.positive, simplify=lambda a: a if a.op == "detach" else None)
#: take(array, index): an element of a constant array; the index is clipped to its ends.
take = define("take", _take)
#: locate(edges, x): the bin of a constant array of edges that holds x, or the nearest.
locate = define("locate", _locate)
#: bend(u, w): zero, but adds w ∇u ∇uᵀ to an outer-product matrix (see `derivatives`).
bend = define("bend", lambda u, w: np.zeros_like(u * w))

#: landmark(u): zero, but tells quadratures that something happens where u is zero.
landmark = define("landmark", lambda u: np.zeros_like(u), expand=lambda u: ZERO)

OPERATIONS["hidden"] = Operation(np.positive, expand=lambda a: a)


def hidden(number: float) -> Expression:
    """A number that is never folded into others or printed."""
    return node("hidden", (lift(number),))


def hidden_as_zero(roots: Iterable[Expression]) -> dict[Any, Any]:
    """The substitutions that put zero for each hidden number under `roots`."""
    return {n: 0 for n in ordered(roots) if n.op == "hidden"}
