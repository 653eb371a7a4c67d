"""Expressions whose values are vectors or matrices: linear algebra, derivatives and values.

Arithmetic with a NumPy array acts on each element. The operations here mix elements, so they have
an evaluator and a forward sweep of their own, and are never compiled.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .derivatives import derivatives
from .evaluation import evaluate
from .graph import (
    BINDERS,
    FUNCTIONS,
    OPERATIONS,
    ZERO,
    Expression,
    Operation,
    apply,
    array,
    lift,
    node,
    ordered,
    symbols,
)
from .operations import add_up

Shape = tuple[int, ...]
Slopes = dict[Expression, Expression]


def _sizes(dimensions: Sequence[Any]) -> Shape:
    return tuple([int(np.asarray(size).item()) for size in dimensions])


def _broadcast(a: Any, dimensions: Shape) -> Any:
    return a if a.shape[:-1] == dimensions else np.broadcast_to(a, (*dimensions, a.shape[-1]))


def _matmul(a: Any, b: Any) -> Any:
    left, right = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    product = (left if a.ndim > 2 else left[:, None]) @ (right if b.ndim > 2 else right[..., None])
    return np.moveaxis(product.reshape(len(product), *a.shape[:-2], *b.shape[1:-1]), 0, -1)


def _scatter(values: Any, places: Any, *dimensions: Any) -> Any:
    result = np.zeros((*_sizes(dimensions), values.shape[-1]))
    result.reshape(-1, values.shape[-1])[places[:, 0].astype(np.intp)] = values
    return result


#: Each is linear in its first argument. Every value has one more axis, last, for a batch.
_LINEAR: dict[str, Callable[..., Any]] = {
    "shaped": lambda a, *dimensions: _broadcast(a, _sizes(dimensions)),
    "scatter": _scatter,
    "transpose": lambda a: a.swapaxes(0, 1),
    "column": lambda a: a[:, None],
    "matmul": _matmul,
}


def _not_elementwise(result: Expression, *args: Expression) -> Any:
    raise TypeError(f"{result!r} mixes the elements of arrays; only a GaussianLikelihood takes it.")


OPERATIONS.update(dict.fromkeys(_LINEAR, Operation(partials=_not_elementwise)))


def _operands(n: Expression) -> Sequence[Expression]:
    """The arguments that are not tables to look things up in, or inside loops."""
    return n.args[1:] if n.op in ("take", "locate") else () if n.op in BINDERS else n.args


def shapes(roots: Sequence[Expression]) -> dict[Expression, Shape]:
    """The shape of each node that is, or is made from, an array."""
    found: dict[Expression, Shape] = {}
    for n in ordered(roots, _operands):
        inner = [found.get(a, ()) for a in _operands(n)]
        match n.op:
            case "array":
                found[n] = n.payload.shape
            case "shaped" | "scatter":
                found[n] = _sizes([a.payload for a in n.args[1 if n.op == "shaped" else 2 :]])
            case "transpose":
                found[n] = inner[0][::-1]
            case "column":
                found[n] = (*inner[0], 1)
            case "matmul":
                found[n] = inner[0][:-1] + inner[1][1:]
            case _ if len(distinct := set(inner) - {()}) == 1:
                found[n] = distinct.pop()
            case _ if any(a in found for a in _operands(n)):
                try:
                    found[n] = np.broadcast_shapes(*inner)
                except ValueError:
                    raise ValueError(f"Arrays of shapes {inner} do not fit in {n!r}.") from None
    return found


def shape(root: Expression) -> Shape:
    return shapes([root]).get(root, ())


def shaped(root: Expression, dimensions: Shape) -> Expression:
    """`root` broadcast to a shape, which it then keeps whatever is simplified inside."""
    return apply("shaped", root, *dimensions) if dimensions else root


def as_array(entries: Any) -> Expression:
    """One expression from an expression, an array, or nested lists of numbers and expressions."""
    if isinstance(entries, Expression):
        return entries
    held = np.asarray(entries)
    if held.dtype != object or not held.ndim:
        return lift(held)
    flat = held.ravel()
    places = np.flatnonzero([not isinstance(item, float | int) for item in flat])
    items = [lift(item) for item in flat[places]]
    if any(map(shapes(items).get, items)):
        raise ValueError("The entries of a list must be single numbers or expressions, not arrays.")
    constant = flat.copy()
    constant[places] = 0
    parts = [array(constant.reshape(held.shape))]
    for group in _alike(items):
        values = shaped(_stacked([items[k] for k in group]), (len(group),))
        parts.append(apply("scatter", values, array(places[group]), *held.shape))
    return add_up(parts)


def _stackable(n: Expression) -> Sequence[Expression]:
    return (
        n.args if n.op in OPERATIONS and n.op not in ("take", "locate", "hidden", *_LINEAR) else ()
    )


def _alike(items: Sequence[Expression]) -> list[list[int]]:
    """The positions of the expressions that differ in their numbers only."""
    kinds: dict[Any, int] = {}
    kind: dict[Expression, int] = {}
    for n in ordered(items, _stackable):
        key = (n.op, *map(kind.get, n.args)) if _stackable(n) or n.op == "constant" else n
        kind[n] = kinds.setdefault(key, len(kinds))
    groups: dict[int, list[int]] = {}
    for k, item in enumerate(items):
        groups.setdefault(kind[item], []).append(k)
    return list(groups.values())


def _stacked(items: Sequence[Expression]) -> Expression:
    """Alike expressions as one, with arrays where their numbers differ."""

    def below(row: Any) -> list[Any]:
        return list(zip(*(n.args for n in row), strict=True)) if len(set(row)) > 1 else []

    made: dict[Any, Expression] = {}
    for row in ordered([tuple(items)], below):  # type: ignore[list-item]
        first, *_ = entries = tuple(row)  # type: ignore[arg-type,var-annotated]
        if len(set(entries)) == 1:
            made[row] = first
        elif first.op == "constant":
            made[row] = array([n.payload for n in entries])
        else:
            made[row] = node(first.op, tuple(made[args] for args in below(row)))
    return made[tuple(items)]


def _operand(value: Any, function: str, ranks: Sequence[int]) -> tuple[Expression, Shape]:
    root = as_array(value)
    if len(dimensions := shape(root)) not in ranks:
        raise ValueError(f"{function} cannot take {root!r}, which has shape {dimensions}.")
    return shaped(root, dimensions), dimensions


def matmul(a: Any, b: Any) -> Expression:
    (left, first), (right, second) = (_operand(x, "A matrix product", (1, 2)) for x in (a, b))
    if first[-1] != second[0]:
        raise ValueError(f"Arrays of shapes {first} and {second} have no matrix product.")
    return apply("matmul", left, right)


def diag(a: Any) -> Expression:
    vector, (n,) = _operand(a, "numpy.diag", (1,))
    return apply("scatter", vector, array(np.arange(n) * (n + 1)), n, n)


def outer(a: Any, b: Any) -> Expression:
    left, right = (_operand(x, "numpy.outer", (1,))[0] for x in (a, b))
    return apply("column", left) * right


def transpose(a: Any) -> Expression:
    root, dimensions = _operand(a, "numpy.transpose", (0, 1, 2))
    return apply("transpose", root) if len(dimensions) == 2 else root


FUNCTIONS.update(matmul=matmul, dot=matmul, diag=diag, outer=outer, transpose=transpose)
FUNCTIONS.update(asarray=as_array, shape=shape)  # type: ignore[arg-type]


def _array_graph(roots: Sequence[Expression]) -> tuple[list[Expression], dict[Expression, Shape]]:
    """The nodes, in order, down to those that hold no array."""
    known = shapes(roots)
    return ordered(roots, lambda n: _operands(n) if n in known else ()), known


def slopes(roots: Sequence[Expression], variables: Sequence[Expression]) -> list[Slopes]:
    """For each root, ∂root/∂variable for each element, where that is not zero.

    A slope may have fewer axes than its root.
    """
    nodes, known = _array_graph(roots)
    found: dict[Expression, Slopes] = {}
    for n in nodes:
        inner = [found.get(a, {}) for a in n.args]
        moving = {v: [d.get(v, ZERO) for d in inner] for one in inner for v in one}
        if n not in known:
            own = {} if n.op == "constant" else derivatives(n, variables, "gradient").first
        elif not (moving and (rule := OPERATIONS[n.op].partials)):
            own = {}
        elif n.op in ("where", "join"):
            own = {v: apply(n.op, n.args[0], *changes[1:]) for v, changes in moving.items()}
        elif n.op in _LINEAR:
            own = {
                v: add_up(
                    apply(n.op, *n.args[:k], shaped(d, known.get(a, ())), *n.args[k + 1 :])
                    for k, (a, d) in enumerate(zip(n.args, changes, strict=True))
                    if d is not ZERO
                )
                for v, changes in moving.items()
            }
        else:
            partials = rule(n, *n.args)
            own = {
                v: add_up(p * d for p, d in zip(partials, changes, strict=True) if d is not ZERO)
                for v, changes in moving.items()
            }
        found[n] = {v: d for v, d in own.items() if d is not ZERO}
    return [found[root] for root in roots]


class ArrayFunction:
    """Evaluates expressions at a batch of points. What no symbol changes is worked out once."""

    def __init__(self, roots: Sequence[Expression], dimensions: Shape) -> None:
        self.dimensions = dimensions
        nodes, known = _array_graph(roots)
        place = {n: k for k, n in enumerate(nodes)}
        self._roots = [place[root] for root in roots]
        #: Each node's value, if it is constant and needed later.
        self._fixed: list[Any] = [None] * len(nodes)
        scalars = (n for n in nodes if n not in known)
        self._scalars = {n: place[n] for n in scalars if n.op != "constant" and symbols(n)}
        steps = []
        for n in (n for n in nodes if n not in self._scalars):
            if n not in known or n.op == "array":
                value = evaluate([n], {})[0] if n.args else n.payload
                self._fixed[place[n]] = np.asarray(value)[..., None]
                continue
            tables = [a.payload for a in n.args[: len(n.args) - len(_operands(n))]]
            function: Any = _LINEAR.get(n.op) or OPERATIONS[n.op].evaluate
            function, inputs = partial(function, *tables), [place[a] for a in _operands(n)]
            if any(self._fixed[k] is None for k in inputs):
                steps.append((place[n], function, inputs))
                continue
            with np.errstate(all="ignore"):
                self._fixed[place[n]] = function(*(self._fixed[k] for k in inputs))
        last_use = {k: out for out, _, inputs in steps for k in inputs} | dict.fromkeys(self._roots)
        self._fixed = [value if k in last_use else None for k, value in enumerate(self._fixed)]
        self._steps = [(*step, [k for k in step[2] if last_use[k] == step[0]]) for step in steps]

    def __call__(self, values: Mapping[Any, Any]) -> list[NDArray[np.float64]]:
        """Each root, as (B or 1, *dimensions), given B numbers for each symbol."""
        found, scalars = self._fixed.copy(), self._scalars
        for k, value in zip(scalars.values(), evaluate(list(scalars), values), strict=True):
            found[k] = np.asarray(value).reshape(-1)
        with np.errstate(all="ignore"):
            for out, function, inputs, spent in self._steps:
                found[out] = function(*[found[k] for k in inputs])
                for k in spent:
                    found[k] = None
        axes = len(self.dimensions), *range(len(self.dimensions))
        return [_broadcast(found[k], self.dimensions).transpose(axes) for k in self._roots]
