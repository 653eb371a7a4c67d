"""Exact first and second derivatives, as expressions.

One reverse sweep carries each node's adjoint and the second-order weights between pairs of nodes
("edge pushing": Gower and Mello, Optim. Methods Softw. 27 (2012) 233). A loop is one node in that
sweep: its own derivatives, in the few outside values that it reads, are loops of the same kind.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from .graph import (
    MAX_NODES,
    ONE,
    OPERATIONS,
    ZERO,
    Expression,
    Symbol,
    apply,
    is_inside,
    lift,
    node,
    ordered,
    substitute_all,
)
from .operations import factor_out, join, logical_not, times

#: "outer" ignores all curvature but that of `bend` nodes: a Gauss–Newton matrix.
Order = Literal["gradient", "hessian", "outer"]
Pair = tuple[Expression, Expression]
Entry = tuple[Expression, Expression, Expression]
Local = tuple[list[Pair], list[Entry]]
_LOOPS = ("sum", "row_sum", "interpolate")
_TWO = lift(2)
_WIDEST_WRITTEN_OUT = 20


class Derivatives(NamedTuple):
    """The derivatives that are not identically zero; each unordered pair appears once."""

    first: dict[Expression, Expression]
    second: dict[Pair, Expression]


class Gram(NamedTuple):
    """A part of a Hessian that is too large to write out: scale · Σ_rows weight · s sᵀ."""

    scale: Expression
    weight: Expression
    slopes: dict[Expression, Expression]


def derivatives_with_grams(
    root: Expression, inputs: Sequence[Expression], order: Order
) -> tuple[Derivatives, list[Gram]]:
    """As `derivatives`, but wide outer products are left out of the second, and listed."""
    sweep = _Sweep(root, inputs, order, keep_grams=True)
    return sweep.run(ONE), sweep.grams


def derivatives(root: Expression, inputs: Sequence[Expression], order: Order) -> Derivatives:
    """The derivatives of `root` in `inputs`, which are taken as independent."""
    return _Sweep(root, inputs, order).run(ONE)


def derivative(root: Expression, variable: Expression) -> Expression:
    """∂root/∂variable."""
    return derivatives(root, [variable], "gradient").first.get(variable, ZERO)


def differentiable_args(n: Expression) -> Sequence[Expression]:
    """The arguments through which derivatives flow."""
    match n.op:
        case "where" | "join":
            return n.args[1:]
        case "row_sum" | "bend":
            return n.args[:1]
        case "sum":
            return n.args[1:2]
        case "interpolate":
            return n.args[1], n.args[3]
    return n.args if n.op in OPERATIONS and OPERATIONS[n.op].partials else ()


@cache
def _second_partials(op: str, arity: int) -> tuple[list[Symbol], dict[tuple[int, int], Expression]]:
    """An operation's second derivatives, worked out once from its first, on placeholders."""
    places = [Symbol(f"_{k}") for k in range(arity)]
    rule = OPERATIONS[op].partials
    assert rule is not None
    slopes = rule(node(op, tuple(places)), *places)
    second = {
        (i, j): derivative(lift(slopes[i]), places[j])
        for i in range(arity)
        for j in range(i, arity)
    }
    return places, {pair: value for pair, value in second.items() if value is not ZERO}


class _Sweep:
    """The reverse sweep from one root. `outside` nodes are constant within the enclosing loop."""

    def __init__(
        self,
        root: Expression,
        inputs: Sequence[Expression],
        order: Order,
        outside: Sequence[Expression] = (),
        keep_grams: bool = False,
    ) -> None:
        self.root, self.order, self.keep_grams = root, order, keep_grams
        self.grams: list[Gram] = []
        self.terms = 0
        #: Where each node counts at all: in a branch not taken, its slope may be NaN.
        self.live = {root: ONE}
        #: For a loop and a node that it reads only in some branch, whether any row takes that.
        self.taken: dict[Pair, Expression] = {}
        self.inputs = {variable: k for k, variable in enumerate(inputs)}
        #: For each node that depends on an input, a bit for each input that it depends on.
        self.reach: dict[Expression, int] = {}
        #: Nodes differentiated down to the inputs by a sweep of their own, and then in one step.
        self.whole = set(outside)
        self.nodes = ordered([root], lambda n: () if n in self.inputs else differentiable_args(n))
        for n in self.nodes:
            bits = 1 << self.inputs[n] if n in self.inputs else 0
            if not bits:
                for arg in differentiable_args(n):
                    bits |= self.reach.get(arg, 0)
            if bits:
                self.reach[n] = bits
        if outside:  # so that each is dealt with right after its last use, before weights pile up
            leaves = {*inputs, *outside}
            self.nodes = ordered([root], lambda n: () if n in leaves else differentiable_args(n))
        self.weights: dict[Expression, dict[Expression, Expression]] = {}

    def run(self, seed: Expression) -> Derivatives:
        adjoints = {self.root: seed}
        live = self.live
        for n in reversed(self.nodes):
            if n not in self.reach or n in self.inputs or n not in live:
                continue
            adjoint, row = adjoints.pop(n, ZERO), self.weights.pop(n, {})
            known = len(self.grams)
            first, second = self._local(n, linear=not row)
            self.grams[known:] = [_weighted(g, n, adjoint, live[n]) for g in self.grams[known:]]
            if live[n] is not ONE:
                first = [(a, _guard(live[n], slope)) for a, slope in first]
                second = [(a, b, _guard(live[n], value)) for a, b, value in second]
            for a, slope in first:
                adjoints[a] = adjoints.get(a, ZERO) + times(adjoint, slope)
            self._mark_live(n, [a for a, *_ in first] + [a for s in second for a in s[:2]])
            if row:
                self._push(n, row, first)
            for a, b, value in second:
                self._add_weight(a, b, times(adjoint, value))
        return Derivatives(
            {a: adjoints[a] for a in self.inputs if adjoints.get(a, ZERO) is not ZERO},
            {
                (a, b): value
                for a in self.inputs
                for b, value in self.weights.get(a, {}).items()
                if self.inputs[a] <= self.inputs[b]
            },
        )

    def _mark_live(self, n: Expression, used: list[Expression]) -> None:
        live = self.live
        for a in dict.fromkeys(used):
            condition = live[n] & self.taken[n, a] if (n, a) in self.taken else live[n]
            if n.op in ("where", "join") and a in n.args[1:]:
                skipped = logical_not(n.args[0])
                condition = condition & (logical_not(skipped) if a is n.args[1] else skipped)
            live[a] = live[a] | condition if a in live else condition

    def _add_weight(self, a: Expression, b: Expression, value: Expression) -> None:
        if value is not ZERO:
            self.terms += 1
            if self.terms > MAX_NODES // 2:
                raise ValueError(
                    f"A formula of {len(self.inputs)} parameters has over {MAX_NODES // 2} terms "
                    "in its second derivatives. Fix some parameters, or split it into channels."
                )
            row = self.weights.setdefault(a, {})
            row[b] = self.weights.setdefault(b, {})[a] = row.get(b, ZERO) + value

    def _push(self, n: Expression, row: dict[Expression, Expression], first: list[Pair]) -> None:
        """Hand the second-order weights on `n` down to its arguments."""
        for other, weight in row.items():
            if other is n:
                for i, (a, slope) in enumerate(first):
                    partial = times(weight, slope)
                    for b, other_slope in first[i:]:
                        self._add_weight(a, b, times(partial, other_slope))
            else:
                del self.weights[other][n]
                for a, slope in first:
                    value = times(weight, slope)
                    self._add_weight(a, other, times(_TWO, value) if a is other else value)

    def _local(self, n: Expression, linear: bool) -> Local:
        """A node's derivatives in what it reads; second ones may come in several terms."""
        inputs = list(self.inputs)
        if n in self.whole:
            return _listed(_Sweep(n, inputs, self.order).run(ONE))
        if n.op in _LOOPS:
            return self._loop(n)
        if n.op == "bend":
            if self.order != "outer":
                return [], []
            score = _Sweep(n.args[0], inputs, "gradient", list(self.whole)).run(ONE).first
            return [], self._outer(n, n.args[1], score)
        if n.op == "log" and linear and n.varying and self.reach[n].bit_count() > 2:
            # ∇² ln f = ∇²f / f − ∇ln f ∇ln fᵀ: the first part is sparse, the second a product.
            inner = _Sweep(n.args[0], inputs, self.order, list(self.whole)).run(1 / n.args[0])
            first, second = _listed(inner)
            if self.order == "hessian":
                second += self._outer(n, -ONE, inner.first)
            return first, second
        return self._elementary(n)

    def _outer(
        self, n: Expression, weight: Expression, slopes: dict[Expression, Expression]
    ) -> list[Entry]:
        if self.keep_grams and n.varying and len(slopes) > _WIDEST_WRITTEN_OUT:
            self.grams.append(Gram(ONE, weight, slopes))
            return []
        items = list(slopes.items())
        return [
            (a, b, times(times(weight, slope), other))
            for i, (a, slope) in enumerate(items)
            for b, other in items[i:]
        ]

    def _in_inputs(self, gram: Gram) -> Gram:
        """The chain rule, from a loop's variables to this sweep's inputs."""
        slopes: dict[Expression, Expression] = {}
        for variable, slope in gram.slopes.items():
            for a, factor in derivatives(variable, list(self.inputs), "gradient").first.items():
                slopes[a] = slopes.get(a, ZERO) + times(factor, slope)
        return gram._replace(slopes=slopes)

    def _elementary(self, n: Expression) -> Local:
        rule = OPERATIONS[n.op].partials
        assert rule is not None
        slopes: dict[Expression, Expression] = {}
        for a, slope in zip(n.args, rule(n, *n.args), strict=True):
            if a in self.reach:
                slopes[a] = slopes.get(a, ZERO) + slope
        second = []
        if self.order == "hessian":
            places, rules = _second_partials(n.op, len(n.args))
            pairs = [(i, j) for i, j in rules if n.args[i] in slopes and n.args[j] in slopes]
            if pairs:
                changes = dict(zip(places, n.args, strict=True))
                values = substitute_all([rules[pair] for pair in pairs], changes)
                for (i, j), value in zip(pairs, values, strict=True):
                    twice = i != j and n.args[i] is n.args[j]
                    second.append((n.args[i], n.args[j], 2 * value if twice else value))
        return [(a, slope) for a, slope in slopes.items() if slope is not ZERO], second

    def _loop(self, n: Expression) -> Local:
        body = n.args[0] if n.op == "row_sum" else n.args[1]

        def inside(m: Expression) -> bool:
            return bool(m.varying) if n.op == "row_sum" else is_inside(m, n.args[0])

        def descend(m: Expression) -> Sequence[Expression]:
            return differentiable_args(m) if inside(m) else ()

        read = [m for m in ordered([body], descend) if m in self.reach and not inside(m)]
        variables = self._variables(read)
        self.whole.update(v for v in variables if v not in self.inputs)
        outside = [m for m in read if m not in variables]
        # An interpolation also moves with its position, as its body does with its variable.
        meaning = {v: v for v in variables}
        if n.op == "interpolate" and n.args[3] in self.reach:
            meaning[n.args[0]] = n.args[3]
        keep_grams = self.keep_grams and n.op == "row_sum"
        sweep = _Sweep(body, list(meaning), self.order, outside, keep_grams)
        inner = sweep.run(ONE)
        self.grams += map(self._in_inputs, sweep.grams)

        def loop(term: Expression) -> Expression:
            fixed, rest = factor_out(term)
            args = (rest,) if n.op == "row_sum" else (n.args[0], rest, *n.args[2:])
            return times(fixed, node(n.op, args))

        def split(term: Expression) -> Expression:
            # Separate sums for the two parts keep products pure, and often exist already.
            if term.op in ("add", "subtract") and n.op == "row_sum":
                return apply(term.op, *map(loop, term.args))
            return loop(term)

        for v in variables if n.op == "row_sum" else ():
            if v not in self.inputs and sweep.live.get(v, ONE) is not ONE:
                self.taken[n, v] = node("row_sum", (sweep.live[v],)) > 0
        first: dict[Expression, Expression] = {}
        for v, slope in inner.first.items():
            first[meaning[v]] = first.get(meaning[v], ZERO) + loop(slope)
        return list(first.items()), [
            (meaning[a], meaning[b], split(value) * (1 + (a is not b and meaning[a] is meaning[b])))
            for (a, b), value in inner.second.items()
        ]

    def _variables(self, read: list[Expression]) -> list[Expression]:
        """Few nodes, close to the loop, through which it depends on the inputs."""
        inputs = list(self.inputs)
        groups: dict[int, list[Expression]] = {}
        for m in sorted(read, key=lambda m: self.reach[m].bit_count()):
            groups.setdefault(self.reach[m], []).append(m)
        chosen: dict[Expression, None] = {}
        covered = used = 0
        for bits, group in groups.items():
            used |= bits
            if bits.bit_count() == 1 and (len(group) > 1 or group[0] in self.inputs):
                chosen[inputs[bits.bit_length() - 1]] = None
                covered |= bits
                continue
            for m in group:
                below = ordered([m], lambda k: () if k in chosen else differentiable_args(k))
                if bits & ~covered and any(k in self.inputs and k not in chosen for k in below):
                    chosen[m] = None
        if len(chosen) > used.bit_count() + 2:
            return [v for k, v in enumerate(inputs) if used >> k & 1]
        return list(chosen)


def _guard(condition: Expression, slope: Expression) -> Expression:
    values = slope.args[1:] if slope.op == "where" else [slope]
    return slope if all(v.op == "constant" for v in values) else join(condition, slope, 0)


def _listed(found: Derivatives) -> Local:
    return list(found.first.items()), [(a, b, value) for (a, b), value in found.second.items()]


def _weighted(gram: Gram, n: Expression, adjoint: Expression, live: Expression) -> Gram:
    """The outer product as the root sees it, given the adjoint of the node that it comes from."""
    if not n.varying:
        return gram._replace(scale=gram.scale * adjoint)
    slopes = {a: _guard(live, slope) for a, slope in gram.slopes.items()}
    return Gram(gram.scale, times(adjoint, _guard(live, gram.weight)), slopes)
