"""Reads from an expression's structure where it peaks or breaks, and what values it can take."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from .derivatives import derivative
from .graph import BINDERS, ZERO, Expression, Symbol, ordered, substitute
from .operations import CONDITIONS, arcsinh, exp, expm1, log, sinh, sqrt

MAX_LANDMARKS = 48
_LINEAR = ("add", "subtract", "negative", "divide")
_COMPARISONS = ("less", "less_equal", "maximum", "minimum")


def solve(expression: Expression, variable: Expression) -> list[Expression]:
    """Values of `variable` that make `expression` zero, as far as each step can be inverted."""
    moving = _depending(expression, variable)
    targets, n = [ZERO], expression
    while n is not variable:
        paths = [k for k, a in enumerate(n.args) if a in moving]
        if len(paths) != 1 or len(targets) > 4:
            return _solve_linear(n, variable, targets)
        left, other = paths[0] == 0, n.args[-1 if paths[0] == 0 else 0]
        match n.op:
            case "add":
                targets = [y - other for y in targets]
            case "subtract":
                targets = [y + other if left else other - y for y in targets]
            case "multiply":
                targets = [y / other for y in targets]
            case "divide":
                targets = [y * other for y in targets]
            case "power" if left:
                targets = [y ** (1 / other) for y in targets]
            case "square" | "absolute":
                sizes = [sqrt(y) if n.op == "square" else y for y in targets]
                targets = list(dict.fromkeys(sizes + [-y for y in sizes]))
            case "join" | "where" if n.args[-1].op == "constant" and paths == [1]:
                pass
            case op if op in _INVERSES:
                targets = [_INVERSES[op](y) for y in targets]
            case _:
                return []
        n = n.args[paths[0]]
    return [y for y in targets if y.op != "constant" or math.isfinite(y.payload)]


_INVERSES: dict[str, Callable[[Expression], Expression]] = {
    "negative": lambda y: -y,
    "reciprocal": lambda y: 1 / y,
    "sqrt": lambda y: y * y,
    "exp": log,
    "log": exp,
    "log1p": expm1,
    "arcsinh": sinh,
    "sinh": arcsinh,
}


def _solve_linear(
    n: Expression, variable: Expression, targets: list[Expression]
) -> list[Expression]:
    if n.op in ("where", "join") and n.args[2].op == "constant":
        return [root for y in targets for root in solve(n.args[1] - y, variable)]
    if n.op not in (*_LINEAR, "multiply") or n.depth > 12:
        return []
    slope = derivative(n, variable)
    if slope is ZERO or slope in _depending(slope, variable):
        return []
    return [(y - substitute(n, {variable: 0})) / slope for y in targets]


def _depending(root: Expression, variable: Expression) -> dict[Expression, None]:
    found = {variable: None}
    for n in ordered([root]):
        if any(a in found for a in n.args):
            found[n] = None
    return found


def _roots(
    candidates: Iterable[Expression], root: Expression, variable: Expression
) -> list[Expression]:
    found: dict[Expression, None] = {}
    for candidate in dict.fromkeys(candidates):
        found |= {p: None for p in solve(candidate, variable) if p.varying <= root.varying}
        if len(found) >= MAX_LANDMARKS:
            break
    return list(found)[:MAX_LANDMARKS]


def landmarks(root: Expression, variable: Expression) -> list[Expression]:
    """Values of `variable` at which `root` may peak, bend or jump.

    They are the zeros of whatever enters a nonlinear operation: the mean in ((x − mean) / σ)²,
    say. However narrow a peak is, a quadrature that starts from these points sees it.
    """
    moving = _depending(root, variable)
    candidates = []
    for n in ordered([root], lambda n: () if n.op in _INERT else n.args):
        if n not in moving or n.op in _INERT:
            continue
        args = [a for a in n.args if a in moving]
        if n.op in _COMPARISONS:
            candidates.append(n.args[0] - n.args[1])
        elif n.op in ("exp", "reciprocal") and args[0].depth < 12:
            candidates.append(derivative(args[0], variable))  # a quadratic, multiplied out
            candidates += args
        elif n.op in ("multiply", "where", "join"):
            candidates += args if len(args) == 2 and n.op == "multiply" else []
        elif n.op not in _LINEAR and n.op not in CONDITIONS and n.op not in BINDERS:
            candidates += args
    return _roots(candidates, root, variable)


def flanks(root: Expression, variable: Expression) -> list[Expression]:
    """Values of `variable` at which an exponential in `root` has fallen, but not yet vanished.

    They catch a narrow feature that is zero at its landmark, such as x exp(−x / τ).
    """
    nodes = ordered([root], lambda n: () if n.op in _INERT else n.args)
    falling = (n.args[0] + 4 for n in nodes if n.op == "exp" and variable in n.varying)
    return _roots(falling, root, variable)


def unsolved_crossings(root: Expression, variable: Expression) -> list[Expression]:
    """Functions at whose zeros `root` may peak, but which cannot be solved for `variable`."""

    def below(n: Expression) -> Sequence[Expression]:
        return n.args if variable in n.varying and n.op not in (*_INERT, *BINDERS) else ()

    def factors(n: Expression) -> Sequence[Expression]:
        return n.args if n.op in ("multiply", "negative", "divide", "square", "absolute") else ()

    peaks = [n for n in ordered([root], below) if n.op in ("exp", "reciprocal")]
    squares = [n for n in ordered(peaks, below) if n.op in ("square", "absolute")]
    signed = (n for n in ordered(squares, factors) if n.op in ("add", "subtract", "sin", "cos"))
    return [n for n in signed if variable in n.varying and not solve(n, variable)][:8]


def switches(root: Expression) -> list[tuple[Expression, Expression]]:
    """Each node that may make `root` jump or bend, with what passes zero when it does.

    The conditions of `join` are left out, as is whatever is detached.
    """
    nodes = ordered(
        [root], lambda n: n.args[1:] if n.op == "join" else () if n.op in _INERT else n.args
    )
    return [
        (n, n.args[0] - n.args[1] if n.op in _COMPARISONS else n.args[-1])
        for n in nodes
        if n.op in (*_COMPARISONS, "absolute", "sign", "floor", "locate")
    ]


_INERT = ("detach", "mesh")


#: Stands for any edge of a table.
EDGE = Symbol("edge", column=True)


def steps(root: Expression, variable: Expression) -> dict[Expression, list[Expression]]:
    """The `locate` nodes that move steadily with `variable`, by where they meet the edge `EDGE`."""
    found: dict[Expression, list[Expression]] = {}
    for n, position in switches(root):
        if n.op == "locate" and variable in n.varying and n.varying <= root.varying:
            crossings = solve(position - EDGE, variable)
            if len(crossings) == 1:
                found.setdefault(crossings[0], []).append(n)
    return found


def moving_edges(root: Expression, variable: Expression) -> list[Expression]:
    """Values of `variable`, set by other symbols, at which `root` may jump or bend."""
    crossings = [zero for n, zero in switches(root) if n.op not in ("floor", "locate")]
    return [
        point
        for point in _roots(crossings, root, variable)
        if any(isinstance(n, Symbol) and not n.varying for n in ordered([point]))
    ]


Span = tuple[float, float]


def enclosure(root: Expression, span_of: Callable[[Symbol], Span]) -> Span:
    """An interval that holds every value of `root`, given one for each symbol."""
    spans: dict[Expression, Span] = {}
    for n in ordered([root]):
        low, high = span_of(n) if isinstance(n, Symbol) else _span(n, [spans[a] for a in n.args])
        spans[n] = (low if low == low else -math.inf, high if high == high else math.inf)
    return spans[root]


def _span(n: Expression, args: list[Span]) -> Span:
    (a, b), (c, d) = (args[0], args[-1]) if args else ((0.0, 0.0), (0.0, 0.0))
    match n.op:
        case "constant":
            return n.payload, n.payload
        case "array":
            return n.payload.min(), n.payload.max()
        case "take" | "detach":
            return a, b
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "negative":
            return -b, -a
        case "multiply" | "divide" if n.op == "multiply" or c != 0:
            factors = (c, d) if n.op == "multiply" else (1 / c,)
            products = [x * y if x and y else 0.0 for x in (a, b) for y in factors]
            return min(products), max(products)
        case "reciprocal" if a >= 0:
            return 1 / b if b else 0.0, 1 / a if a else math.inf
        case "square" | "absolute":
            low, high = max(a, -b, 0.0), max(-a, b)
            return (low * low, high * high) if n.op == "square" else (low, high)
        case "exp":
            return math.exp(min(a, 700)), math.exp(b) if b < 700 else math.inf
        case "where" | "join":
            return min(args[1][0], c), max(args[1][1], d)
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "sin" | "cos" | "tanh" | "erf" | "sign":
            return -1.0, 1.0
        case "erfc":
            return 0.0, 2.0
        case "sqrt" | "cosh" | "erfcx" | "power":
            return 0.0, math.inf
    return (0.0, 1.0) if n.op in CONDITIONS else (-math.inf, math.inf)
