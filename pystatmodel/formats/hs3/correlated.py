"""A `GaussianLikelihood`, as one point of a multivariate normal distribution."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...expression import Expression, ordered
from ...expression.arrays import shapes
from ...expression.graph import apply
from ...likelihood import GaussianLikelihood
from ...likelihood.gaussian import GaussianTerm
from ...model import Observable
from ..nodes import Node
from .datasets import add_channel, read_rows
from .document import Document, look_up
from .draft import Draft, axis


def _elements(root: Expression) -> Any:
    """The expression of each element of a vector or a matrix."""
    known, found = shapes([root]), {}  # type: Any, dict[Expression, Any]
    for n in ordered([root], lambda n: n.args if n in known else ()):
        args = [found[a] for a in n.args] if n in known else []
        match n.op:
            case _ if n not in known:
                found[n] = np.array(n, dtype=object)
            case "array":
                found[n] = n.payload.astype(object)
            case "shaped":
                found[n] = np.broadcast_to(args[0], known[n])
            case "scatter":
                found[n] = np.zeros(known[n], dtype=object)
                found[n].flat[n.args[1].payload.astype(np.intp)] = args[0]
            case "transpose":
                found[n] = args[0].T
            case "column":
                found[n] = args[0][:, None]
            case "matmul":
                found[n] = np.array(args[0] @ args[1], dtype=object)
            case _:
                tables = n.args[: n.op in ("take", "locate")]
                each = np.frompyfunc(partial(apply, n.op, *tables), len(args) - len(tables), 1)
                found[n] = np.array(each(*args[len(tables) :]), dtype=object)
    return found[root]


def write_correlated(draft: Draft, term: GaussianTerm, wanted: str) -> str:
    """The name of its dataset."""
    label, observed = draft.fresh(wanted), term.data.tolist()
    digits = len(str(len(observed) - 1))
    points = [draft.variable(Observable(f"{label}_{k:0{digits}}")) for k in range(len(observed))]
    covariance = _elements(term.covariance)
    fields = {
        "x": points,
        "mean": draft.reference(_elements(term.expected).tolist()),
        "covariances": draft.reference(
            (covariance if covariance.ndim == 2 else np.diag(covariance)).tolist()
        ),
    }
    pdf = draft.add("distributions", f"model_{label}", "multivariate_normal_dist", **fields)
    axes = [axis(point, -np.inf, np.inf) for point in points]
    name = add_channel(draft, label, pdf, "unbinned", axes=axes, entries=[observed])
    draft.annotate("data", name, scatter=None if term.scatter is None else term.scatter.tolist())
    return name


def _is_zero(entry: Any) -> bool:
    return not isinstance(entry, Expression) and entry == 0


def read_correlated(document: Document, distribution: Node, data: Node) -> GaussianLikelihood:
    entry = look_up(distribution, document.distributions, "distribution")
    dataset = look_up(data, document.data, "dataset")
    table, size = read_rows(dataset)[0], len(dataset["axes"].value)
    if len(table) != 1 or entry["x"].value != list(dataset["axes"].named()):
        dataset.fail(f"expected one entry, with the axes of '{distribution.value}' in its order.")

    def vector(node: Node) -> list[Any]:
        return [
            document.value(x) if isinstance(x.value, str) else x.number()
            for x in node.elements(size)
        ]

    rows = list(map(vector, entry["covariances"].elements(size)))
    ours = document.annotation("data", data.value)
    diagonal = all(_is_zero(x) for i, row in enumerate(rows) for x in row[:i] + row[i + 1 :])
    with entry.blamed():
        covariance = [row[i] for i, row in enumerate(rows)] if diagonal else rows
        likelihood = GaussianLikelihood(table[0], vector(entry["mean"]), covariance)
    if "scatter" not in ours:
        return likelihood
    given = ours["scatter"].elements(size)
    scatter = np.array(
        [x.numbers(size) if isinstance(x.value, list) else x.number() for x in given]
    )
    scatter = np.diag(scatter) if scatter.ndim == 2 and diagonal else scatter
    return likelihood.with_terms([likelihood.terms[0].copy_with(scatter=scatter)])
