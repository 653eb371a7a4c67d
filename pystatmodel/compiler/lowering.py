"""Rewrites a graph, after differentiation, into the operations that have instructions."""

from __future__ import annotations

from collections.abc import Sequence

from ..expression.graph import OPERATIONS, ZERO, Expression, node, ordered
from ..expression.loops import row_sum
from ..expression.operations import add_up, exp, locate, take, where
from ..expression.scaling import addends


def lower(roots: Sequence[Expression]) -> list[Expression]:
    """The same values, from primitive operations alone."""
    done: dict[Expression, Expression] = {}

    def visit(tops: Sequence[Expression]) -> list[Expression]:
        for n in ordered(tops, lambda n: () if n in done else n.args):
            if n not in done:
                args = tuple([done[a] for a in n.args])
                new = n if args == n.args else node(n.op, args, n.payload)
                rewritten = _rewrite(new)
                done[n] = done[new] = new if rewritten is None else visit([rewritten])[0]
        return [done[top] for top in tops]

    return visit(roots)


def _rewrite(n: Expression) -> Expression | None:
    if n.op == "detach":
        return n.args[0]
    if n.op == "bend":
        return ZERO
    if n.op == "row_sum":
        return _logarithms_apart(n.args[0])
    if n.op == "exp":
        return _one_exponential(n.args[0])
    if n.op == "interpolate":
        variable, body, mesh, x = n.args
        panel = locate(mesh, x)
        left, right = take(mesh, panel), take(mesh, panel + 1)
        u = (2 * x - (left + right)) / (right - left)
        return node("read_table", (node("table", (variable, body, mesh)), panel, u))
    operation = OPERATIONS.get(n.op)
    if operation and operation.expand and (n.varying or not operation.native):
        return operation.expand(*n.args)
    return None


def _logarithms_apart(body: Expression) -> Expression | None:
    """Σ (ln f + g) as Σ ln f + Σ g, since a sum of logarithms is a product and one logarithm."""
    terms = addends(body)
    logs = [sign * row_sum(term) for sign, term in terms if term.op == "log" and term.varying]
    if len(terms) == 1 or not logs:
        return None
    rest = add_up(sign * term for sign, term in terms if term.op != "log" or not term.varying)
    return add_up([*logs, row_sum(rest)])


def _one_exponential(exponent: Expression) -> Expression | None:
    """Of exp(a − max(a, b)) and exp(b − max(a, b)), one is 1: they can share an exponential."""
    if exponent.op != "subtract" or exponent.args[1].op != "maximum":
        return None
    own, (a, b) = exponent.args[0], exponent.args[1].args
    if own not in (a, b) or "maximum" in (a.op, b.op):
        return None
    smaller = exp(-abs(a - b))
    return where(b <= a, 1, smaller) if own is a else where(a < b, 1, smaller)
