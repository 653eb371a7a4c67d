"""Which parameters have a blinding offset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..expression import Expression, ordered
from ..model.frozen import Frozen
from ..model.variables import parameters_of


def blinded(item: Frozen) -> set[str]:
    """The names of the parameters to which a model, a term or a likelihood adds an offset."""
    sums = (n for n in ordered(_expressions(item, set())) if any(a.op == "hidden" for a in n.args))
    return {p.name for p in parameters_of(*sums)}


def _expressions(item: Any, seen: set[Frozen]) -> Iterator[Expression]:
    if isinstance(item, Expression):
        yield item
    elif isinstance(item, Frozen) and item not in seen:
        seen.add(item)
        yield from _expressions(item.__getstate__(), seen)
    elif type(item) in (dict, tuple, list):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _expressions(part, seen)
