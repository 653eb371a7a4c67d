"""Rewrites an expression as exp(exponent) · factor, so that far tails do not underflow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from .graph import ONE, ZERO, Expression, apply, lift, ordered
from .operations import add_up, detach, equal, exp, join, log, maximum, sqrt, square, times

Scaled = tuple[Expression, Expression]
#: The exponent that goes with a factor of zero: below any other, yet safe to subtract.
LOWEST = lift(-1e300)


def addends(root: Expression) -> list[tuple[float, Expression]]:
    """A sum's terms with their signs; capped, as shared sums can hold exponentially many."""
    terms: list[tuple[float, Expression]] = []
    stack = [(1.0, root)]
    while stack:
        sign, n = stack.pop()
        if n.op in ("add", "subtract") and len(terms) + len(stack) < 1000:
            stack += [(sign if n.op == "add" else -sign, n.args[1]), (sign, n.args[0])]
        else:
            terms.append((sign, n))
    return terms


def _parts(n: Expression) -> Sequence[Expression]:
    if n.op in ("add", "subtract"):
        return [term for _, term in addends(n)]
    if n.op in ("where", "join"):
        return n.args[1:]
    if n.op == "power":
        return n.args[:1]
    return n.args if n.op in _MULTIPLICATIVE else ()


_MULTIPLICATIVE = {"multiply", "divide", "negative", "reciprocal", "square", "sqrt"}


def _sum(n: Expression, terms: list[Scaled]) -> Scaled:
    exponents = [exponent for exponent, _ in terms]
    if all(e is ZERO for e in exponents):
        return ZERO, n
    # A term with no exponent cannot underflow, so a sum that has one needs no shift.
    shift = ZERO if ZERO in exponents else detach(reduce(maximum, exponents))
    signs = [lift(sign) for sign, _ in addends(n)]
    return shift, add_up(
        times(times(sign, factor), exp(exponent - shift))
        for sign, (exponent, factor) in zip(signs, terms, strict=True)
    )


def _power(exponent: Expression, base: Expression, power: Expression) -> Scaled:
    if base is ONE:
        return exponent * power, ONE
    regular = base > 0
    edge = join(equal(base, 0), detach(ZERO**power), detach(base**power))
    return (exponent + log(join(regular, base, 1))) * power, join(regular, 1, edge)


def _scale(n: Expression, parts: list[Scaled]) -> Scaled:
    if n.op == "exp":
        return n.args[0], ONE
    if not parts:
        return ZERO, n
    if n.op in ("add", "subtract"):
        return _sum(n, parts)
    (u, a), (v, b) = parts[0], parts[-1]
    match n.op:
        case "multiply":
            return u + v, times(a, b)
        case "divide":
            return u, times(a, 1 / b)
        case "power":
            return _power(u, a, n.args[1])
        case "negative":
            return u, -a
        case "reciprocal":
            return -u, 1 / a
        case "square":
            return 2 * u, square(a)
        case "sqrt":
            return 0.5 * u, sqrt(a)
    if u is not ZERO or v is not ZERO:
        u, v = LOWEST if a is ZERO else u, LOWEST if b is ZERO else v
    return apply(n.op, n.args[0], u, v), apply(n.op, n.args[0], a, b)


def split_exponential(root: Expression) -> Scaled:
    """(exponent, factor) with root = exp(exponent) · factor."""
    scaled: dict[Expression, Scaled] = {}
    for n in ordered([root], _parts):
        scaled[n] = _scale(n, [scaled[part] for part in _parts(n)])
    return scaled[root]


def stable_log(root: Expression) -> Expression:
    """ln(root), finite even where `root` itself would underflow."""
    exponent, factor = split_exponential(root)
    return exponent + log(factor)


def stable(root: Expression) -> Expression:
    """`root`, with its exponentials merged so that large and small ones cancel first."""
    exponent, factor = split_exponential(root)
    return times(factor, exp(exponent))
