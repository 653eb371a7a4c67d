"""Evaluation with NumPy: for small jobs, and as the check on the compiler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import loops
from .graph import BINDERS, OPERATIONS, Expression, ordered


def evaluate(roots: Sequence[Expression], values: Mapping[Any, Any]) -> list[Any]:
    """The value of each root, given a number or an array for each symbol."""
    with np.errstate(all="ignore"):
        return _evaluate(roots, {s: np.asarray(v, dtype=np.float64) for s, v in values.items()})


def _evaluate(roots: Sequence[Expression], given: Mapping[Expression, Any]) -> list[Any]:
    return plan(tuple(roots)).run(given)


class Plan:
    """The steps that evaluate some roots. What no column changes is kept for the last values."""

    def __init__(self, roots: Sequence[Expression]) -> None:
        nodes = ordered(roots, lambda n: () if n.op in BINDERS else n.args)
        self.roots, self.has_loops = roots, any(n.op in BINDERS for n in nodes)
        self._leaves = [n for n in nodes if n.op in ("symbol", "variable")]
        self._numbers = {
            n: np.asarray(n.payload)[()] for n in nodes if n.op in ("constant", "array")
        }
        self._fixed = [n for n in nodes if n.args and not n.varying]
        self.varying = [n for n in nodes if n.args and n.varying]
        if self.has_loops or any(n.op == "row_sum" for n in nodes):
            self._fixed, self.varying = [], [n for n in nodes if n.args]
        # Columns of intermediate results are dropped after their last use.
        last_use = {a: n for n in self.varying for a in n.args}
        self._spent: dict[Expression, list[Expression]] = {n: [] for n in self.varying}
        for a in last_use.keys() & self._spent.keys() - set(roots):
            self._spent[last_use[a]].append(a)
        self._last: tuple[Any, dict[Expression, Any]] = None, {}

    def run(self, given: Mapping[Expression, Any]) -> list[Any]:
        for leaf in self._leaves:
            if leaf not in given:
                raise ValueError(f"No value was given for '{getattr(leaf, 'name', leaf)}'.")
        numbers = [given[leaf] for leaf in self._leaves if not leaf.varying]
        key = None if any(v.ndim for v in numbers) else [v.tobytes() for v in numbers]
        last_key, kept = self._last
        known = {**self._numbers, **given}
        if key is not None and key == last_key:
            known |= kept
        else:
            for n in self._fixed:
                known[n] = _step(n, known, given)
            if key is not None and all(known[n].ndim == 0 for n in self._fixed):
                self._last = key, {n: known[n][()] for n in self._fixed}
        for n in self.varying:
            known[n] = _step(n, known, given)
            for spent in self._spent[n]:
                del known[spent]
        return [known[root] for root in self.roots]


plan = lru_cache(256)(Plan)


def _step(n: Expression, known: dict[Expression, Any], given: Mapping[Expression, Any]) -> Any:
    if n.op in OPERATIONS:
        return OPERATIONS[n.op].evaluate(*[known[a] for a in n.args])
    if n.op != "row_sum":
        return _loop(n, given)
    rows = np.broadcast_shapes(*(v.shape for s, v in given.items() if s.varying))
    return np.broadcast_to(known[n.args[0]], rows).sum()


def _loop(n: Expression, given: Mapping[Expression, Any]) -> Any:
    """A sum or an interpolation, for one value of its inputs at a time."""
    variable, body, domain = n.args[:3]
    inputs = [m for m in ordered([body, domain]) if m in given and m is not variable]
    if n.op == "interpolate":
        # What the table stands for, without the table.
        return _evaluate([body], {**given, variable: _evaluate([n.args[3]], given)[0]})[0]

    def one(*numbers: float) -> float:
        at = {m: np.float64(number) for m, number in zip(inputs, numbers, strict=True)}
        points, weights = _points(domain, at)
        return float(np.sum(weights * _evaluate([body], {**at, variable: points})[0]))

    return np.vectorize(one, otypes=[float])(*(given[m] for m in inputs)) if inputs else one()


def _points(domain: Expression, at: Mapping[Expression, Any]) -> tuple[Any, Any]:
    if domain.op == "grid":
        return domain.args[0].payload, domain.args[1].payload
    variable, body = domain.args[:2]
    lower, upper, *breaks = _evaluate(domain.args[2:], at)
    edges = np.array([lower, *sorted({float(b) for b in breaks if lower < b < upper}), upper])
    edges, resolved = refine(lambda t: _evaluate([body], {**at, variable: t})[0], edges)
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
