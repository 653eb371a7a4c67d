"""Writes an expression as formula strings, in the syntax that HS3 and ROOT's TFormula share."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...expression import ONE, Expression, Symbol, evaluate, lift, ordered, substitute, symbols
from ...expression.graph import OPERATIONS, apply
from ...expression.operations import add_up, where
from . import extensions

_INFIX = {
    "logical_or": ("||", 1), "logical_and": ("&&", 2), "equal": ("==", 3), "less": ("<", 4),
    "less_equal": ("<=", 4), "add": ("+", 5), "subtract": ("-", 5), "multiply": ("*", 6),
    "divide": ("/", 6),
}  # fmt: skip
_TIGHTEST = 7
_CALLS = {
    "absolute": "abs({0})", "arctan": "atan({0})", "arcsinh": "asinh({0})",
    "maximum": "max({0}, {1})", "minimum": "min({0}, {1})", "power": "pow({0}, {1})",
    "square": "pow({0}, 2.0)", "gammaln": "lgamma({0})", "gamma": "tgamma({0})",
    "iv": "cyl_bessel_i({0}, {1})", "jv": "cyl_bessel_j({0}, {1})", "kv": "cyl_bessel_k({0}, {1})",
    "kve": "(cyl_bessel_k({0}, {1}) * exp({1}))", "psi": "digamma({0})",
    "ndtri": "normal_quantile({0})", "gammainc": "inc_gamma({0}, {1})",
    "gammaincc": "inc_gamma_c({0}, {1})", "betainc": "inc_beta({2}, {0}, {1})",
    **{
        name: name + "({0})"
        for name in (
            "exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh", "log1p", "expm1", "floor",
            "erf", "erfc",
        )
    },
}  # fmt: skip
#: Functions that C++ lacks, as ROOT's HS3 reader does. The standard lets a writer add its own.
EXTENSIONS = ("digamma", "inc_beta", "inc_gamma", "inc_gamma_c", "normal_quantile")
_PREFIX = {"negative": "(-{0})", "logical_not": "(!{0})"}
_WRITTEN = {*_INFIX, *_CALLS, *_PREFIX, "reciprocal", "where", "join"}
#: A part this long gets a name of its own: if it is used twice, and in any case.
_SHARED_FROM, _LONGEST = 40, 1500


class _Text(NamedTuple):
    text: str
    strength: int = _TIGHTEST

    def within(self, strength: int) -> str:
        return self.text if self.strength >= strength else f"({self.text})"


def number_text(value: float) -> str:
    """With all its digits, and never a whole number to C++."""
    size = "(0.0 / 0.0)" if math.isnan(value) else repr(abs(float(value)))
    size = "(1.0 / 0.0)" if math.isinf(value) else size
    return f"(-{size})" if value < 0 else size


def spaced(text: str) -> str:
    """With room before a short name that also ends the word before it, as in sqrt(t).

    ROOT 6.40.00 overlooks a name within five characters of such a false match.
    """

    def padded(match: re.Match[str]) -> str:
        name, start = match[0], match.start()
        at = text.rfind(name, max(start - 5, 0), start)
        inside_word = at >= 0 and not re.compile(rf"\b{name}\b").match(text, at)
        return " " * (5 - (start - at)) * inside_word + name

    return re.sub(r"(?<![\w.])[A-Za-z]\w{0,2}(?![\w(])", padded, text)


def _pick(values: list[float], index: Expression, first: int = 0) -> Expression:
    if len(values) == 1:
        return lift(values[0])
    half = len(values) // 2
    below, above = _pick(values[:half], index, first), _pick(values[half:], index, first + half)
    return where(index < first + half, below, above)


def _is_opaque(n: Expression) -> bool:
    return n.op in extensions.OPERATIONS or n.op not in OPERATIONS


def plain(root: Expression) -> Expression:
    """The same function, in operations that can be written. ValueError if there are none."""
    new: dict[Expression, Expression] = {}
    for n in ordered([root], lambda n: () if _is_opaque(n) else n.args):
        args = [] if _is_opaque(n) else [new[a] for a in n.args]
        if not n.args or n.op in extensions.OPERATIONS:
            new[n] = n
        elif n.op == "sum" and n.args[2].op == "grid" and n.args[2].args[0].payload.size <= 256:
            variable, body, grid = n.args
            pairs = zip(*(column.payload.tolist() for column in grid.args), strict=True)
            new[n] = plain(add_up(w * substitute(body, {variable: at}) for at, w in pairs))
        elif _is_opaque(n):
            if n.varying or symbols(n):
                raise ValueError(
                    "its formula holds a numerical integral, which an HS3 formula cannot. "
                    "Keep it with pickle."
                )
            new[n] = lift(float(evaluate([n], {})[0]))
        elif n.op in _WRITTEN:
            new[n] = apply(n.op, *args)
        elif n.op == "take":
            new[n] = _pick(args[0].payload.tolist(), args[1])
        elif n.op == "locate":
            new[n] = add_up(args[1] >= edge for edge in args[0].payload[1:-1].tolist())
        elif n.op in ("detach", "landmark"):  # hints to the engine
            new[n] = args[0] if n.op == "detach" else lift(0)
        elif expand := OPERATIONS[n.op].expand:
            new[n] = plain(expand(*args))
        else:
            raise ValueError(f"HS3 formulas have no function '{n.op}'. Keep it with pickle.")
    return new[root]


def spell(
    root: Expression,
    named: Mapping[Expression, str],
    variable: Callable[[Symbol], str],
    define: Callable[[Expression, str], str],
) -> str:
    """The formula of a `plain` expression, in terms of the parts that are `named` already.

    `define` is handed, and names, the parts that are shared, long, or promised to be smooth.
    """
    nodes = ordered([root], lambda n: () if n in named else n.args)
    uses = Counter(a for n in nodes if n not in named for a in n.args)
    texts: dict[Expression, _Text] = {}
    for n in nodes:
        if n in named or isinstance(n, Symbol):
            texts[n] = _Text(variable(n) if isinstance(n, Symbol) else named[n])
            continue
        texts[n] = found = _combine(n, texts)
        longest = _SHARED_FROM if uses[n] > 1 and n.op != "reciprocal" else _LONGEST
        if n.op == "join" or (n is not root and len(found.text) > longest):
            texts[n] = _Text(define(n, found.text))
    return texts[root].text


def _combine(n: Expression, texts: Mapping[Expression, _Text]) -> _Text:
    if n.op == "constant":
        return _Text(number_text(n.payload))
    op, parts = n.op, [texts[a] for a in n.args]
    if op == "reciprocal":
        op, parts = "divide", [_Text(number_text(ONE.payload)), *parts]
    elif op == "multiply" and n.args[1].op == "reciprocal" and n.args[1].args[0] in texts:
        op, parts = "divide", [parts[0], texts[n.args[1].args[0]]]
    if op in _INFIX:
        sign, strength = _INFIX[op]
        return _Text(
            f"{parts[0].within(strength)} {sign} {parts[1].within(strength + 1)}", strength
        )
    if op in _PREFIX:
        return _Text(_PREFIX[op].format(parts[0].within(_TIGHTEST)))
    if op in _CALLS:
        return _Text(_CALLS[op].format(*(part.text for part in parts)))
    return _Text("{} ? {} : {}".format(*(part.within(1) for part in parts)), 0)
