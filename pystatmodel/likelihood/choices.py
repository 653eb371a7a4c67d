"""Discrete profiling: a likelihood with `Envelope`s is the least of its alternatives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..fitting import Objective
from ..fitting.objective import Array, Indices
from ..model import PDF, Envelope, Parameter
from ..model.pdf import Resolved
from ..model.variables import UnknownName
from .objective import TermsObjective
from .term import Term

#: Every combination of choices is fitted, so their number is limited.
MOST_COMBINATIONS = 2000
#: For each Envelope that is in use, by its identity, the label of its chosen PDF.
Choice = dict[object, Any]


def _models(terms: Sequence[Term]) -> list[PDF]:
    return [model for term in terms if isinstance(model := getattr(term, "model", None), PDF)]


def envelopes_in(terms: Sequence[Term]) -> dict[object, Envelope]:
    """The Envelopes, by identity, in order of appearance."""
    return {e.identity: e for model in _models(terms) for e in _envelopes(model)}


def _envelopes(model: PDF) -> list[Envelope]:
    return model.remember("envelopes", lambda: [p for p in model.walk() if isinstance(p, Envelope)])


def _outermost(pdf: PDF) -> list[Envelope]:
    return [pdf] if isinstance(pdf, Envelope) else [e for p in pdf.parts() for e in _outermost(p)]


def _combinations(pending: list[Envelope], made: Choice) -> Iterator[Choice]:
    """Every way to choose; an Envelope within another counts only where it is chosen."""
    pending = [envelope for envelope in pending if envelope.identity not in made]
    if not pending:
        yield made
        return
    first, *rest = pending
    for label, pdf in first.pdfs.items():
        yield from _combinations(_outermost(pdf) + rest, {**made, first.identity: label})


def combinations(terms: Sequence[Term]) -> list[Choice]:
    pending = [envelope for model in _models(terms) for envelope in _outermost(model)]
    sizes = {envelope.identity: len(envelope.pdfs) for envelope in pending}
    # Those within others can only add to the count.
    few = math.prod(sizes.values()) <= MOST_COMBINATIONS
    found = list(itertools.islice(_combinations(pending, {}), MOST_COMBINATIONS + 1)) if few else []
    if not 0 < len(found) <= MOST_COMBINATIONS:
        raise ValueError(
            f"The {len(sizes)} Envelopes of this likelihood can be combined in over "
            f"{MOST_COMBINATIONS} ways, and each would need a fit. Fit the channels one by one and "
            "drop the PDFs that lose by far, or share one Envelope between channels."
        )
    return found


def with_choice(model: PDF, choice: Choice, *, keep: bool = False) -> PDF:
    """The model with each Envelope replaced by its chosen PDF; or, with `keep`, standing for it."""
    envelopes = _envelopes(model)
    labels = [choice.get(envelope.identity, envelope.chosen) for envelope in envelopes]

    def chosen() -> PDF:
        changes: dict[Any, Any] = {}
        for envelope, label in reversed(list(zip(envelopes, labels, strict=True))):  # inner first
            changes |= envelope.yield_changes(label, keep)
            copy = envelope.choose(label).substituted(changes)
            changes[envelope] = copy if keep else copy.alone()
        return model.substituted(changes)

    return model.remember(("choice", keep, *labels), chosen) if envelopes else model


def chosen_terms(terms: Sequence[Term], choice: Choice, *, keep: bool = False) -> list[Term]:
    def chosen(term: Any) -> Term:
        model = with_choice(term.model, choice, keep=keep)
        return term.remember(model, lambda: term.copy_with(model=model))

    return [chosen(term) if envelopes_in([term]) else term for term in terms]


def with_own_models(made: Sequence[Term], terms: Sequence[Term]) -> list[Term]:
    """Terms whose data were made with one choice, free to choose again."""
    return [
        new.copy_with(model=old.model) if envelopes_in([old]) else new  # type: ignore[attr-defined]
        for new, old in zip(made, terms, strict=True)
    ]


def _penalty(envelopes: Mapping[object, Envelope], choice: Choice) -> float:
    def free(envelope: Envelope) -> set[Parameter]:
        return set(with_choice(envelope.pdfs[choice[envelope.identity]], choice).free_parameters)

    total = 0.0
    for identity, label in choice.items():
        envelope = envelopes[identity]
        inner = map(free, _outermost(envelope.pdfs[label]))  # they pay for their own
        total += envelope.penalty * len(free(envelope).difference(*inner))
    return total


class ChoiceObjective(Objective):
    """At each point, the least over the choices of the terms' sum plus the penalties."""

    def __init__(self, terms: Sequence[Term], free: Sequence[Parameter], values: Resolved) -> None:
        envelopes, self.choices = envelopes_in(terms), combinations(terms)
        found: list[tuple[Objective, Any]] = []
        for choice in self.choices:
            own, sparse = chosen_terms(terms, choice), found[0][0].sparse if found else None
            penalty = _penalty(envelopes, choice)
            used = {p for term in own for p in term.parameters}
            objective = TermsObjective(own, free, values, offset=penalty, sparse=sparse)
            found.append((objective, np.array([p in used for p in free], dtype=bool)))
        self.alternatives = tuple(found)
        for name in ("names", "start", "lower", "upper", "datasets", "events", "sparse"):
            setattr(self, name, getattr(found[0][0], name))
        self.smoothness = min(objective.smoothness for objective, _ in found)
        self.rough = tuple(sorted({k for objective, _ in found for k in objective.rough}))

    def _values(self, points: Array, which: Indices | None) -> Array:
        return np.array([objective.value(points, which) for objective, _ in self.alternatives])

    def best(self, point: Array) -> Choice:
        return self.choices[int(self._values(point[None], None).argmin())]

    def value(self, points: Array, which: Indices | None = None) -> Array:
        return self._values(points, which).min(axis=0)

    def _of_the_best(self, method: str, points: Array, which: Indices | None) -> Any:
        winners = self._values(points, which).argmin(axis=0)
        found: dict[int, Any] = {}
        for winner in np.unique(winners):
            rows = np.flatnonzero(winners == winner)
            evaluate = getattr(self.alternatives[winner][0], method)
            outputs = evaluate(points[rows], None if which is None else which[rows])
            found.update(zip(rows, zip(*outputs, strict=True), strict=True))
        columns = enumerate(zip(*(found[row] for row in range(len(points))), strict=True))
        return tuple(list(c) if self.sparse and k == 2 else np.array(c) for k, c in columns)

    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        return self._of_the_best("gradient", points, which)

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._of_the_best("hessian", points, which)

    def information(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._of_the_best("information", points, which)


class Choices(Mapping[Any, Any]):
    """The label, or the position, of the PDF that each `Envelope` chose.

    Index it by the Envelope, by its name, or by its position among the likelihood's Envelopes.
    """

    def __init__(self, envelopes: Mapping[object, Envelope], choice: Choice) -> None:
        used = [(k, e) for k, e in enumerate(envelopes.values()) if e.identity in choice]
        names = [e.label for _, e in used]
        self._shown = [e.label if e.label and names.count(e.label) == 1 else k for k, e in used]
        self._labels = {
            key: choice[e.identity]
            for (k, e), shown in zip(used, self._shown, strict=True)
            for key in (k, shown, e.identity)
        }

    def __getitem__(self, key: Any) -> Any:
        own = key.identity if isinstance(key, Envelope) else key
        if own not in self._labels:
            raise UnknownName(f"No Envelope {key!r} made a choice; those that did: {self._shown}.")
        return self._labels[own]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._shown)

    def __len__(self) -> int:
        return len(self._shown)

    def __repr__(self) -> str:
        return repr(dict(self))
