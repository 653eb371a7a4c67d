"""Constraints. What was observed is a constant variable: a global observable, in ROOT's words."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from ...expression import Expression, substitute, symbols
from ...likelihood import Constraint
from ...model import Formula, Observable, Parameter, Poisson
from ...model.arguments import listed
from ...model.columns import for_users
from ..nodes import Node
from . import shapes
from .datasets import as_asimov, read_columns, write_channel
from .document import Document, listing, look_up, one_or_more
from .draft import Draft, Entry
from .pdf_reading import Models
from .pdf_writing import write_pdf


def write_constraint(draft: Draft, constraint: Constraint) -> Entry:
    """Where it is in the file. One of several rows is written like a channel."""
    if constraint.identity in draft.known:
        return draft.known[constraint.identity]
    if constraint.rows != 1 or not math.isclose(constraint.events, 1, rel_tol=1e-15):
        place = {"data": write_channel(draft, constraint, "auxiliary")}
    else:
        # Two constraints may share an observable, yet each has its own value for it.
        own = {o: copy.copy(o) for o in constraint.model.observables}
        for old, new in own.items():
            draft.variable(new, observed=constraint.table.columns[old][0])
        stem = "_".join(["constraint", *(p.name for p in constraint.parameters[:2])])
        place = {"distribution": write_pdf(draft, constraint.model.substituted(own), stem)}
        draft.aux_distributions.append(place["distribution"])
    return draft.known.setdefault(constraint.identity, place)


def constraint_on_rows(models: Models, distribution: Node, data: Node) -> Constraint:
    document, pdf = models.document, models.pdf(distribution)
    entry, ours = look_up(data, document.data, "dataset"), document.annotation("data", data.value)
    columns, weights = read_columns(document, entry, pdf.observables)
    with entry.blamed():
        constraint = Constraint(pdf, for_users(columns, frozenset()))
    return (
        as_asimov(document, constraint, weights, ours["asimov"]) if "asimov" in ours else constraint
    )


def read_constraint(models: Models, reference: Node, given: Node | None = None) -> Constraint:
    """The constraint of a distribution, at the `given` number or at its constant variables."""
    document = models.document
    entry = look_up(reference, document.distributions, "distribution")
    with entry.blamed():
        if given is None and (names := document.columns_under(reference.value)):
            pdf = models.pdf(reference)
            seen = {document.named(name): _observed(document, name, entry) for name in names}
            return Constraint(pdf, for_users(seen, frozenset()))
        if entry["type"].text() in shapes.BY_TYPE:
            return _from_shape(document, entry, given)
        if entry["type"].value != "generic_dist" or given is not None:
            entry["type"].fail(f"a constraint of the type '{entry['type'].value}' cannot be read.")
        return _from_formula(document, entry)


def _observed(document: Document, name: str, entry: Node) -> Any:
    if name in document.columns or name not in document.settings:
        entry.fail(f"a constraint needs one observed value of '{name}', in parameter_points.")
    return np.array([document.settings[name]["value"].number()])


def _is_constant(item: Any) -> bool:
    return all(
        isinstance(x, Expression) and (x.op == "constant" or getattr(x, "fixed", False))
        for x in listed(item)
    )


def _stand_in(document: Document, place: Node, truncated: bool) -> Observable:
    """An observable for the constant variable, or the number, at this place."""
    if not isinstance(place.value, str):
        return Observable(f"observed_{place.key}")
    return Observable(place.value, *(document.limits(place.value) if truncated else ()))


def _from_shape(document: Document, entry: Node, given: Node | None) -> Constraint:
    shape = shapes.BY_TYPE[entry["type"].value]
    key = first = shape.keys[0]
    fields = shapes.read_fields(document, entry, None if given is None else key)
    if given is None and key in fields and shape.kind in shapes.SYMMETRIC:
        # HistFactory writes Gaussian(parameter | observed). Its own names tell them apart.
        is_nominal = str(entry["mean"].value).startswith("nom")
        if _is_constant(fields["mean"]) and (is_nominal or not _is_constant(fields[key])):
            key, fields = "mean", fields | {"mean": fields[key], key: fields["mean"]}
    places = one_or_more(entry[key])
    if given is not None:
        observed = [given.number()]
    elif _is_constant(fields[first]):
        observed = [
            x.value if isinstance(x, Parameter) else float(x) for x in listed(fields[first])
        ]
    else:
        entry[key].fail(
            "the variable of a constraint must be constant, as it is what was observed. A "
            "density of a free parameter is a prior: give it to a Sampler."
        )
    variables = [_stand_in(document, place, key == first) for place in places]
    is_list = isinstance(entry[key].value, list)
    pdf = shapes.build_shape(entry, fields | {first: variables if is_list else variables[0]})
    if isinstance(pdf, Poisson) and fields.get("integer") is True:
        observed = [math.floor(observed[0])]
    return Constraint(pdf, {v.name: x for v, x in zip(variables, observed, strict=True)})


def _from_formula(document: Document, entry: Node) -> Constraint:
    shape = document.formula(entry["expression"])
    declared = {
        name
        for label, domain in document.domains.items()
        if label.endswith("global_observables")
        for name in listing(domain.get("axes", []))
    }
    found = [s for s in symbols(shape) if isinstance(s, Parameter) and s.name in declared]
    if not found:
        entry["expression"].fail("this constraint holds none of the file's global observables.")
    variables = {p: Observable(p.name, *document.limits(p.name)) for p in found}
    pdf = Formula(list(variables.values()), substitute(shape, variables))
    return Constraint(pdf, {p.name: p.value for p in found})
