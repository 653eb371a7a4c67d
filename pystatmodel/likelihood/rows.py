"""What unbinned and binned terms share: a PDF, a table of rows, and one compiled formula."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..compiler import NO_DATA, Form, Table, compute
from ..expression import ZERO, Expression, Symbol, ordered, substitute
from ..expression.operations import CONDITIONS, join
from ..model import PDF, positivity
from ..model.columns import Columns
from ..model.frozen import memoised
from ..model.pdf import Resolved
from ..model.variables import Parameter
from .term import Job, Term, as_form

_CHEAP = CONDITIONS | {
    "add", "subtract", "multiply", "divide", "negative", "square", "absolute", "reciprocal",
    "where", "join", "maximum", "minimum", "detach", "bend", "symbol", "constant",
}  # fmt: skip


class Compiled(NamedTuple):
    """A formula, and the columns it needs beyond the data's own, as functions of those."""

    form: Form
    derived: dict[Symbol, Expression]


def prepare(root: Expression) -> Compiled:
    """Take costly functions of the data alone out of `root`, to be worked out once."""
    constant: dict[Expression, bool] = {}  # for nodes free of parameters: whether they are costly
    derived: dict[Expression, Symbol] = {}
    for n in ordered([root]):
        is_leaf_parameter = n.op == "symbol" and not n.varying
        if n.op != "row_sum" and not is_leaf_parameter and all(a in constant for a in n.args):
            constant[n] = bool(n.varying) and (n.op not in _CHEAP or any(map(constant.get, n.args)))
            continue
        for a in n.args:
            on_columns = all(v.op == "symbol" for v in a.varying) and a.op not in ("mesh", "grid")
            if constant.get(a) and on_columns:
                derived.setdefault(a, Symbol("derived", column=True))
    columns = {symbol: expression for expression, symbol in derived.items()}
    return Compiled(as_form(substitute(root, derived) if derived else root), columns)


def with_derived(table: Table, derived: Mapping[Symbol, Expression]) -> Table:
    """The table with the derived columns added."""
    columns, shared = dict(table.columns), set(table.shared)
    # Those of the same columns are worked out together, as they may have much in common.
    groups: dict[frozenset[Expression], list[Symbol]] = {}
    for symbol, expression in derived.items():
        groups.setdefault(expression.varying, []).append(symbol)
    for used, group in groups.items():
        inputs: dict[Any, Any] = {v: columns[v] for v in used}
        if used <= table.shared:
            shared.update(group)
        else:
            inputs |= {v: np.tile(inputs[v], table.datasets) for v in used & table.shared}
        columns.update(zip(group, compute([derived[s] for s in group], inputs), strict=True))
    return Table(columns, table.offsets, frozenset(shared))


class RowsTerm(Term):
    """A PDF and a table."""

    model: PDF
    table: Table
    #: The number of events in the input that lie outside the ranges.
    left_out: float = 0

    def compiled_formula(self) -> Compiled:
        raise NotImplementedError

    def fitted_model(self, values: Resolved) -> PDF:
        """The PDF that the data are compared with at these values, for pictures."""
        return self.model

    def conditionals(self) -> Columns:
        """The conditional columns."""
        return {}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.model.parameters

    @property
    def datasets(self) -> int:  # type: ignore[override]
        return self.table.datasets

    @memoised
    def jobs(self) -> Sequence[Job]:
        form, derived = self.compiled_formula()
        return [(form, with_derived(self.table, derived) if derived else self.table)]

    @memoised
    def guards(self) -> Sequence[Job]:
        negativity = positivity.total_negativity(self.model, self.conditionals())
        if negativity is ZERO:
            return ()
        guard = join(negativity > 0, math.inf, 0)
        return [(self.model.remember(("guard", negativity), lambda: as_form(guard)), NO_DATA)]

    @memoised
    def barriers(self) -> Sequence[Job]:
        suspects, given = self.model.may_be_negative(), self.conditionals()
        return [(as_form(positivity.barrier(pdf, given)), NO_DATA) for pdf in suspects]

    def dataset(self, index: int) -> Self:
        return self.copy_with(table=self.table.dataset(index))

    def diagnose(self, values: Resolved) -> str | None:
        try:
            self.model.check(values, self.conditionals())
        except ValueError as error:
            return str(error)
        return positivity.negative_message(self.model, values, self.conditionals())
