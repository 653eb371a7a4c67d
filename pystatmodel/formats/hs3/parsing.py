"""Reads a formula string into an expression. Only listed operations exist; nothing is executed."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ...expression import Expression, lift
from ...expression.graph import FUNCTIONS, apply, node
from ...expression.operations import exp, where
from ...expression.special import gammaln, voigt_profile, xlogy
from ...model.variables import suggestion

#: The most characters in a formula, and the most brackets open at once.
MAX_LENGTH, MAX_BRACKETS = 1_000_000, 500

_NAME = r"[^\W\d]\w*(?:::\w+)*"
_GRAMMAR = rf"""
?choice: either | either "?" choice ":" choice -> where
?either: both | either "||" both -> logical_or
?both: same | both "&&" same -> logical_and
?same: order | same ("===" | "==") order -> equal | same ("!==" | "!=") order -> not_equal
?order: sum | order "<" sum -> less | order "<=" sum -> less_equal
      | order ">" sum -> greater | order ">=" sum -> greater_equal
?sum: term | sum "+" term -> add | sum "-" term -> subtract
?term: signed | term "*" signed -> multiply | term "/" signed -> divide
?signed: raised | "+" signed | "-" signed -> negative | "!" signed -> logical_not
?raised: atom | atom ("^" | "**") signed -> power
?atom: NUMBER -> number | NAME -> name | NAME "(" (choice ("," choice)*)? ")" -> call
     | "(" choice ")"
NAME: /{_NAME}/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
%ignore /\s+/
"""

_CONSTANTS = {
    "PI": math.pi, "EULER": math.e, "TRUE": 1, "FALSE": 0,
    "pi": math.pi, "e": math.e, "true": 1, "false": 0, "sqrt2": math.sqrt(2), "ln10": math.log(10),
}  # fmt: skip


def _power(base: Expression, exponent: Expression) -> Expression:
    # Simplifying would multiply a whole exponent out, however large it is.
    huge = exponent.op == "constant" and abs(exponent.payload) > 1024 and base.op != "constant"
    return node("power", (base, exponent)) if huge else base**exponent


def _gaus(x: Any, mean: Any = 0, sigma: Any = 1, normalised: Any = 0) -> Expression:
    height = where(normalised, 1 / (math.sqrt(2 * math.pi) * lift(sigma)), 1)
    return height * exp(-0.5 * ((x - mean) / sigma) ** 2)


def _voigt(x: Any, sigma: Any, width: Any, digits: Any = None) -> Expression:
    return voigt_profile(x, sigma, width / 2)


def _breit_wigner(x: Any, mean: Any = 0, width: Any = 1) -> Expression:
    return width / (2 * math.pi) / ((x - mean) ** 2 + width * width / 4)


def _same(names: str, count: int) -> dict[tuple[str, int], Callable[..., Expression]]:
    """Entries "written" or "written=ours", of functions that take `count` arguments."""
    pairs = (entry.partition("=") for entry in names.split())
    return {
        (written, count): FUNCTIONS.get(ours or written) or partial(apply, ours or written)
        for written, _, ours in pairs
    }


#: By name, in lower case and without ROOT's namespaces, and by number of arguments.
ALLOWED: dict[tuple[str, int], Callable[..., Any]] = {
    **_same(
        "exp log sqrt abs=absolute fabs sin cos tan asin=arcsin acos=arccos atan=arctan sinh cosh "
        "tanh asinh=arcsinh acosh=arccosh atanh=arctanh log10 log2 log1p expm1 exp2 cbrt floor "
        "ceil trunc sq=square sign erf erfc erfinverse=erfinv gamma tgamma=gamma lgamma=gammaln "
        "lngamma=gammaln normquantile=ndtri freq=ndtr besseli0=i0 besseli1=i1 besselj0=j0 "
        "besselj1=j1 besselk0=k0 besselk1=k1 digamma=psi normal_quantile=ndtri",
        1,
    ),
    **_same(
        "min=minimum max=maximum fmin fmax atan2=arctan2 hypot copysign sign=copysign beta "
        "gamma=gammainc inc_gamma=gammainc inc_gamma_c=gammaincc cyl_bessel_i=iv cyl_bessel_j=jv "
        "cyl_bessel_k=kv",
        2,
    ),
    ("pow", 2): _power,
    ("power", 2): _power,
    ("inc_beta", 3): lambda x, a, b: apply("betainc", a, b, x),
    ("poisson", 2): lambda n, mean: where(n < 0, 0, exp(xlogy(n, mean) - mean - gammaln(n + 1))),
    **{("gaus", count): _gaus for count in (1, 2, 3, 4)},
    **{("voigt", count): _voigt for count in (3, 4)},
    **{("breitwigner", count): _breit_wigner for count in (1, 2, 3)},
    ("pi", 0): lambda: math.pi,
    ("twopi", 0): lambda: 2 * math.pi,
    ("e", 0): lambda: math.e,
    ("sqrt2", 0): lambda: math.sqrt(2),
    ("infinity", 0): lambda: math.inf,
    ("quietnan", 0): lambda: math.nan,
}
#: Names that a variable must not take in a file.
RESERVED = frozenset({*_CONSTANTS, *(name for name, _ in ALLOWED)} - {"gamma", "beta", "power"})


def names_in(text: str) -> list[str]:
    """Everything in a formula that may name a variable or another formula."""
    return re.findall(rf"(?<![\w.]){_NAME}", text)


@cache
def _parser() -> Any:
    import lark

    return lark.Lark(_GRAMMAR, start="choice", parser="lalr")


def _call(written: str, *arguments: Expression) -> Expression:
    name = re.sub(r"^(TMath|std|ROOT::Math)::", "", written).lower()
    if (name, len(arguments)) not in ALLOWED:
        counts = [str(count) for known, count in ALLOWED if known == name]
        raise ValueError(
            f"the function '{written}' takes {' or '.join(counts)} arguments, not {len(arguments)}."
            if counts
            else f"the function '{written[:60]}' is not among those allowed in a formula. "
            + suggestion(name, dict(ALLOWED.keys()))
        )
    return lift(ALLOWED[name, len(arguments)](*arguments))


def parse(text: str, exists: Callable[[str], bool], value: Callable[[str], Any]) -> Expression:
    """The expression of a formula. `value` gives what a name stands for, or raises."""
    import lark

    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(text)} characters; the limit is {MAX_LENGTH}.")
    steps = (1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", text))
    if max(itertools.accumulate(steps), default=0) > MAX_BRACKETS:
        raise ValueError(f"the formula's brackets are nested more than {MAX_BRACKETS} deep.")
    try:
        tree = _parser().parse(text)
    except lark.UnexpectedInput as error:
        at = error.pos_in_stream or 0
        ends = getattr(getattr(error, "token", None), "type", None) == "$END"
        fault = "ends too soon" if ends else f"is wrong at character {at + 1}"
        raise ValueError(f"the formula {fault}: {text[max(at - 20, 0) : at + 20]!r}.") from None

    def name(word: str) -> Expression:
        return lift(_CONSTANTS[word]) if word in _CONSTANTS and not exists(word) else value(word)

    special: dict[str, Callable[..., Expression]] = {
        "number": lambda digits: lift(float(digits)),
        "name": name,
        "call": _call,
        "power": _power,
    }
    built: dict[int, Expression] = {}
    for branch in tree.iter_subtrees():  # leaves first, without recursion
        parts = [str(c) if isinstance(c, str) else built.pop(id(c)) for c in branch.children]
        built[id(branch)] = (special.get(branch.data) or FUNCTIONS[branch.data])(*parts)
    return built[id(tree)]
