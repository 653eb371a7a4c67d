"""Evaluation with NumPy: for small jobs, and as the check on the compiler."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import loops
from .graph import BINDERS, OPERATIONS, Expression, ordered
from .operations import CONDITIONS

_NO, _YES = np.float64(0), np.float64(1)
#: On single numbers these give what NumPy's functions do, in a tenth of the time.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "detach": operator.pos,
    "reciprocal": lambda a: _YES / a,
    "square": lambda a: a * a,
    "maximum": lambda a, b: a if a > b or a != a else b,
    "minimum": lambda a, b: a if a < b or a != a else b,
    "less": lambda a, b: _YES if a < b else _NO,
    "less_equal": lambda a, b: _YES if a <= b else _NO,
    "equal": lambda a, b: _YES if a == b else _NO,
    "logical_not": lambda a: _NO if a else _YES,
    "logical_and": lambda a, b: _YES if a and b else _NO,
    "logical_or": lambda a, b: _YES if a or b else _NO,
    "take": lambda table, k: table[int(min(k, len(table) - 1)) if k > 0 else 0],
    "where": lambda condition, a, b: a if condition else b,
    "join": lambda condition, a, b: a if condition else b,
}
#: How many of an operation's first arguments are only tested for truth.
_TESTED = {"where": 1, "join": 1, "logical_not": 1, "logical_and": 2, "logical_or": 2}


def evaluate(roots: Sequence[Expression], values: Mapping[Any, Any]) -> list[Any]:
    """The value of each root, given a number or an array for each symbol."""
    return plan(tuple(roots)).run(values)


class Plan:
    """The steps that evaluate some roots. Each reads registers, and writes one."""

    def __init__(self, roots: Sequence[Expression]) -> None:
        self._roots = roots
        self._nodes = ordered(roots, lambda n: () if n.op in BINDERS else n.args)
        self._leaves = [n for n in self._nodes if n.op in ("symbol", "variable")]
        self.has_loops = any(n.op in BINDERS for n in self._nodes)
        #: How many operations each row takes.
        self.cost = sum(bool(n.args and n.varying) for n in self._nodes)
        self._schedules: dict[tuple[bool, ...], Any] = {}

    @np.errstate(all="ignore")
    def run(self, given: Mapping[Any, Any]) -> list[Any]:
        try:
            leaves = [np.float64(given[leaf]) for leaf in self._leaves]
        except KeyError as error:
            name = getattr(error.args[0], "name", error.args[0])
            raise ValueError(f"No value was given for '{name}'.") from None
        kinds = tuple([type(value) is np.ndarray for value in leaves])
        numbers, steps, results = self._schedules.get(kinds) or self._schedule(kinds)
        registers = [*leaves, given, *numbers]
        for function, read, target in steps:
            registers[target] = function(*read(registers))
        return [registers[k] for k in results]

    def _schedule(self, kinds: tuple[bool, ...]) -> Any:
        """The registers after the leaves, the steps, and the roots' registers."""
        arrays = {leaf for leaf, is_array in zip(self._leaves, kinds, strict=True) if is_array}
        place = {leaf: k for k, leaf in enumerate(self._leaves)}
        given, numbers, steps = len(place), list[Any](), []
        last_use = {a: n for n in self._nodes for a in n.args}
        as_numbers = {a for n in self._nodes for a in n.args[_TESTED.get(n.op, 0) :]}
        as_numbers.update(self._roots)
        for n in self._nodes:
            if n in place:
                continue
            reads = [given] if n.op in BINDERS else [place[a] for a in n.args]
            looks_up = n.op in ("take", "locate") and np.ndim(n.args[0].payload) == 1
            if n.op in (*BINDERS, "array") or not arrays.isdisjoint(n.args[looks_up:]):
                arrays.add(n)
            # An array's register is used again after its last reader, which frees its memory.
            spent = (a for a in n.args if a in arrays and last_use[a] is n and a not in self._roots)
            reused = None if n.op in BINDERS else next(spent, None)
            place[n] = given + 1 + len(numbers) if reused is None else place[reused]
            numbers.append(None if n.args else np.float64(n.payload))
            if n.op in BINDERS:
                function: Any = lambda given, n=n: _loop(n, given)  # noqa: E731
            elif n.op == "row_sum":
                function, reads = _row_sum, [*reads, given]
            elif not n.args:
                continue
            elif n not in arrays and n.op in _ON_NUMBERS:
                function = _ON_NUMBERS[n.op]
            elif n.op in CONDITIONS and n not in as_numbers:
                function = getattr(np, n.op)
            else:
                function = OPERATIONS[n.op].evaluate
            one = operator.itemgetter(slice(reads[0], reads[0] + 1))
            steps.append((function, operator.itemgetter(*reads) if reads[1:] else one, place[n]))
        found = numbers, steps, [place[root] for root in self._roots]
        return self._schedules.setdefault(kinds, found)


plan = lru_cache(256)(Plan)


def _row_sum(body: Any, given: Mapping[Expression, Any]) -> Any:
    rows = np.broadcast_shapes(*(np.shape(v) for s, v in given.items() if s.varying))
    return np.broadcast_to(body, rows).sum()


def _loop(n: Expression, given: Mapping[Expression, Any]) -> Any:
    """A sum or an interpolation, for one value of its inputs at a time."""
    variable, body, domain = n.args[:3]
    inputs = [m for m in ordered([body, domain]) if m in given and m is not variable]
    if n.op == "interpolate":
        # What the table stands for, without the table.
        return evaluate([body], {**given, variable: evaluate([n.args[3]], given)[0]})[0]

    def one(*numbers: float) -> float:
        at = {m: np.float64(number) for m, number in zip(inputs, numbers, strict=True)}
        points, weights = _points(domain, at)
        return float(np.sum(weights * evaluate([body], {**at, variable: points})[0]))

    return np.vectorize(one, otypes=[float])(*(given[m] for m in inputs)) if inputs else one()


def _points(domain: Expression, at: Mapping[Expression, Any]) -> tuple[Any, Any]:
    if domain.op == "grid":
        return domain.args[0].payload, domain.args[1].payload
    variable, body = domain.args[:2]
    lower, upper, *breaks = evaluate(domain.args[2:], at)
    edges = np.array([lower, *sorted({float(b) for b in breaks if lower < b < upper}), upper])
    edges, resolved = refine(lambda t: evaluate([body], {**at, variable: t})[0], edges)
    middle, half = (edges[1:] + edges[:-1])[:, None] / 2, np.diff(edges)[:, None] / 2
    rule = loops.rule()
    weights = half * rule.weights * (1 if resolved else np.nan)
    return (middle + half * rule.points).ravel(), weights.ravel()


def refine(function: Any, edges: NDArray[np.float64]) -> tuple[NDArray[np.float64], bool]:
    """Halve panels until `function` is resolved: the new edges, and whether that succeeded."""
    rule = loops.rule()
    while True:
        left, right = edges[:-1, None], edges[1:, None]
        half, position = (right - left) / 2, np.maximum(abs(left), abs(right))
        nudge = np.minimum(half, loops.NUDGE_WIDTH * half + loops.NUDGE_POSITION * position)
        probes = np.clip(left + half + half * rule.probes, left + nudge, right - nudge)
        values = np.broadcast_to(function(probes.ravel()), probes.size).reshape(probes.shape)
        values = half * np.where(np.isfinite(values), values, 0)
        errors = abs(values @ rule.probe_weights[1:].T).sum(axis=1)
        errors[(half <= loops.FINEST * position)[:, 0]] = 0
        allowed = loops.INTEGRAL_TOLERANCE * (abs(values) @ rule.probe_weights[0]).sum()
        if errors.sum() <= allowed or len(errors) >= loops.MAX_PANELS:
            return edges, bool(errors.sum() <= loops.FAILURE_FACTOR * allowed)
        edges = np.union1d(edges, (left + half)[errors >= errors.max() / 16, 0])
