"""What neither HS3 nor ROOT has: blinding, the choice of an Envelope, and Barlow–Beeston factors.

These get types of their own, so that another reader refuses the file rather than fit another model.
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...expression import Expression, lift
from ...expression.graph import node
from ...expression.operations import hidden
from ...likelihood import BaseLikelihood
from ...likelihood.simulated_counts import SimulatedCounts
from ..nodes import Node

if TYPE_CHECKING:
    from .document import Document
    from .draft import Draft, Entry

TYPES = ("barlow_beeston_dist", "blinding_offset", "envelope_choice", "envelope_dist")
#: The operations that are functions of these types.
OPERATIONS = ("choice", "hidden")


def write_function(draft: Draft, expression: Expression) -> str:
    number = expression.args[0].payload
    if expression.op == "hidden":  # so that no one who opens the file sees it by accident
        encoded = base64.b64encode(struct.pack("<d", number)).decode()
        return draft.add("functions", "offset", "blinding_offset", encoded=encoded)
    choice = draft.identity(expression.payload)
    return draft.add("functions", "chosen", "envelope_choice", choice=choice, chosen=number)


def _read_offset(document: Document, entry: Node) -> Expression:
    content = base64.b64decode(entry["encoded"].text(), validate=True)
    if len(content) != 8:
        entry["encoded"].fail("expected 8 bytes, in base 64.")
    return hidden(*struct.unpack("<d", content))


def _read_choice(document: Document, entry: Node) -> Expression:
    identity = document.identities[entry["choice"].text()]
    return node("choice", (lift(entry["chosen"].number()),), identity)


FUNCTIONS: dict[str, Callable[[Document, Node], Expression]] = {
    "blinding_offset": _read_offset,
    "envelope_choice": _read_choice,
}


def write_simulations(draft: Draft, likelihood: BaseLikelihood) -> list[Entry]:
    """The factors of its uncertain templates, and the counts that constrain them."""
    return [
        {
            "factors": draft.reference(term.group.factors),
            "sizes": term.group.sizes,
            "counts": term.data,
        }
        for term in likelihood.terms
        if isinstance(term, SimulatedCounts)
    ]


def with_simulations(document: Document, fresh: BaseLikelihood, listed: Node) -> BaseLikelihood:
    """A likelihood that has made its own factors, with the saved ones in their place."""
    terms = [term for term in fresh.terms if isinstance(term, SimulatedCounts)]
    factors: dict[Any, Expression] = {}
    saved = dict(zip((term.identity for term in terms), listed.elements(len(terms)), strict=True))
    for term in terms:
        own = term.group.factors
        factors |= zip(own, document.values(saved[term.identity]["factors"], len(own)), strict=True)

    def restored(term: Any) -> Any:
        if not isinstance(term, SimulatedCounts):
            return term
        entry = saved[term.identity]
        sizes, counts = (entry[key].numbers(len(term.data)) for key in ("sizes", "counts"))
        if min(sizes.min(), counts.min()) < 0:
            entry.fail("the size of a simulation cannot be negative.")
        return term.copy_with(group=term.group.copy_with(sizes=sizes), simulated=counts[:, None])

    likelihood = fresh.substituted(factors)
    return likelihood.with_terms(map(restored, likelihood.terms))
