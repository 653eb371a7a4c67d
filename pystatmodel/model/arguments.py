"""Reads and checks what a PDF's constructor is given."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..expression import Expression, Symbol, lift, ordered, substitute_all
from .variables import Variable


def describe(item: Any) -> str:
    """A short text for an argument."""
    if isinstance(item, tuple):
        return f"[{', '.join(map(describe, item))}]"
    return item.name if isinstance(item, Symbol) else repr(item)


def read_argument(value: Any, what: str) -> Any:
    """Numbers become expressions, and lists tuples of them; options pass unchanged."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple(read_argument(item, what) for item in value)
    return read_expression(value, what)


def read_expression(value: Any, what: str) -> Expression:
    """One value for each event, or one for all."""
    try:
        result = lift(value)
    except TypeError:
        raise TypeError(
            f"{what} must be a number, a parameter or an expression, not {value!r}."
        ) from None
    if result.op == "constant" and result.payload != result.payload:
        raise ValueError(f"{what} is NaN; give a number.")
    operands = (n.args[n.op in ("take", "locate") :] for n in ordered([result]) if n.op != "grid")
    if result.op == "array" or any(a.op == "array" for args in operands for a in args):
        raise TypeError(
            f"{what} holds an array, or does arithmetic with an array. For a value that differs "
            "from event to event, use an Observable, and give its column with the data."
        )
    return result


def elements(value: Any) -> Any:
    """An expression that does arithmetic with arrays, as an array of expressions."""
    nodes = ordered([value]) if isinstance(value, Expression) else []
    arrays = [n for n in nodes if n.op == "array"]
    if not arrays or any(n.op in ("take", "locate", "grid") for n in nodes):
        return value

    def element(*numbers: float) -> Expression:
        return substitute_all([value], dict(zip(arrays, numbers, strict=True)))[0]

    return np.frompyfunc(element, len(arrays), 1)(*(a.payload for a in arrays))


def coefficient(value: Any, what: str) -> Expression:
    """A yield: one number for the whole dataset."""
    result = read_expression(value, what)
    if result.varying:
        raise TypeError(f"{what} must be a number or an expression of parameters, not {value!r}.")
    return result


def listed(argument: Any) -> tuple[Any, ...]:
    """A list's items; anything else as a list of one."""
    return tuple(argument) if isinstance(argument, list | tuple) else (argument,)


def one_or_many(given: Any) -> list[Any]:
    """The items of any iterable; a text, or anything else, as a list of one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def variables_of(first: Any, owner: str) -> tuple[Variable, ...]:
    """What a PDF is normalised over: its first argument, a list, or an expression's observable."""
    found: list[Any] = [
        next(iter(x.varying)) if isinstance(x, Expression) and len(x.varying) == 1 else x
        for x in listed(first)
    ]
    if not found or not all(isinstance(x, Variable) for x in found):
        raise TypeError(
            f"The first argument of {owner} is its variable: an Observable (or, for a prior, a "
            f"Parameter), not {first!r}."
        )
    if len(set(found)) < len(found):
        raise ValueError(f"{owner} lists a variable twice: {describe(tuple(found))}.")
    return tuple(found)
