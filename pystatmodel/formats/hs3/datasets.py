"""A model with its events or its histogram, to and from a distribution and a dataset."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...compiler import Table
from ...likelihood import BaseLikelihood, Likelihood
from ...likelihood.binned import SCALE, BinnedTerm
from ...likelihood.unbinned import WEIGHT, UnbinnedTerm
from ...model import PDF, Category, Observable
from ...model.columns import Array, Columns, for_users
from ...model.regions import boxes
from ..nodes import Node
from .bins import arranged, observables_of, write_histogram
from .document import Document, by_type, look_up
from .draft import Draft, Entry, axis
from .pdf_writing import write_pdf

# Writing.


def add_channel(draft: Draft, label: str, distribution: str, kind: str, **fields: Any) -> str:
    """Pair a distribution with a dataset, named as ROOT needs it to be. Returns that name."""
    draft.channels[label] = distribution
    draft.sections["data"].append({"name": (name := f"obsData_{label}"), "type": kind, **fields})
    return name


def write_rows(draft: Draft, columns: Columns, weights: Array | None = None) -> Entry:
    # ROOT has taken the columns to be sorted by name.
    named = dict(sorted((draft.variable(o), o) for o in columns))
    entry = {
        "axes": [axis(name, o.lower, o.upper) for name, o in named.items()],
        "entries": np.column_stack([columns[o] for o in named.values()]),
    }
    return entry if weights is None else entry | {"weights": weights}


def write_channel(draft: Draft, term: UnbinnedTerm | BinnedTerm, wanted: str) -> str:
    """The name of its dataset."""
    label = draft.fresh(wanted)
    distribution = write_pdf(draft, term.model, f"model_{label}")
    if isinstance(term, BinnedTerm):
        fields = write_histogram(draft, term.model.variables, term.observed)
        name = add_channel(draft, label, distribution, "binned", **fields)
        _integrate_bins(draft, term, label, fields["axes"])
        if "uncertainty" in fields:
            draft.note(f"The weights of '{name}' are scaled bin by bin; ROOT takes them as counts.")
            # An empty bin does not show its scale.
            draft.annotate("data", name, scales=term.table.columns[SCALE])
    else:
        fields = write_rows(draft, term.columns(), term.weights)
        name = add_channel(draft, label, distribution, "unbinned", **fields)
        draft.annotate("data", name, asimov=term.origin and _write_asimov(draft, term, term.origin))
    if given := ", ".join(map(draft.variable, term.model.conditionals)):
        draft.note(f"'{distribution}' is conditional on {given} (in ROOT: ConditionalObservables).")
    draft.annotate("data", name, left_out=term.left_out or None)
    if term.region:
        _write_ranges(draft, term, name, label)
    return name


def _integrate_bins(draft: Draft, term: BinnedTerm, label: str, axes: list[Entry]) -> None:
    """ROOT takes the density at the centre of a bin, unless it is wrapped in a type of its own."""
    first, x = axes[0], term.model.variables[0]
    even = len(axes) == 1 and (first.get("min"), first.get("max")) == (x.lower, x.upper)
    distribution, setting = draft.channels[label], draft.values[first["name"]]
    if (
        even
        and not term.model.integers
        and setting.setdefault("nbins", first["nbins"]) == first["nbins"]
    ):
        fields = {"pdf": distribution, "observable": first["name"], "epsilon": 1e-6}
        wrapped = draft.add("distributions", f"{distribution}_bins", "binsampling_dist", **fields)
        draft.for_root[label] = wrapped
    else:
        draft.note(f"'{distribution}' is integrated over each bin; ROOT takes the bins' centres.")


def _write_asimov(draft: Draft, term: UnbinnedTerm, origin: UnbinnedTerm) -> Entry:
    """Of the real data only the conditional columns are kept, which toys need."""
    entry: Entry = {"truth": {name: float(value) for name, value in term.truth.items()}}
    if given := term.conditionals():
        entry["given"] = write_rows(draft, given, origin.weights if origin.weighted else None)
    return entry


def _write_ranges(draft: Draft, term: UnbinnedTerm | BinnedTerm, name: str, label: str) -> None:
    ranges = {
        draft.variable(v): [[x if math.isfinite(x) else None for x in pair] for pair in pairs]
        for v, pairs in term.region.items()
    }
    draft.annotate("data", name, ranges=ranges)
    domains = []
    for box in boxes(term.region, list(term.region)):
        axes = [axis(draft.variable(v), *map(float, ends)) for v, ends in box.items()]
        domains.append(draft.add("domains", f"range_{label}", "product_domain", axes=axes))
    draft.note(f"'{name}' is fitted only within {','.join(domains)} (in ROOT: Range).")


# Reading.


def read_rows(entry: Node) -> tuple[Array, Array | None]:
    """The (events, axes) table of an unbinned dataset, and its weights."""
    table = entry["entries"].table(len(entry["axes"].elements()))
    weights = entry["weights"].numbers(len(table)) if "weights" in entry else None
    if "entries_uncertainties" in entry:
        entry["entries_uncertainties"].fail("uncertainties of entries cannot be fitted.")
    return table, weights


def read_columns(
    document: Document, entry: Node, needed: Sequence[Observable]
) -> tuple[Columns, Array | None]:
    table, weights = read_rows(entry)
    columns = dict(zip(observables_of(document, entry), table.T, strict=True))
    for missing in (o for o in needed if o not in columns):
        entry["axes"].fail(f"there is no axis for '{missing.name}', which the model needs.")
    for o in needed:
        if isinstance(o, Category):
            for row in np.flatnonzero(~np.isin(columns[o], o.codes))[:1]:
                Node(None, int(row), entry["entries"]).fail(f"this is no state of '{o.name}'.")
    return {o: np.ascontiguousarray(columns[o]) for o in needed}, weights


def _read_ranges(document: Document, ours: Node) -> dict[Observable, Any]:
    ranges = {}
    for name, pairs in ours.get("ranges", {}).members().items():
        v = document.observable(Node(name, name, pairs.parent))
        found: list[Any] = [
            [None if end.value is None else end.number() for end in pair.elements(2)]
            for pair in pairs.elements()
        ]
        if isinstance(v, Category):
            found = [s for s, code in zip(v.states, v.codes, strict=True) if [code, code] in found]
        ranges[v] = found
    return ranges


def as_asimov(document: Document, term: Any, weights: Array | None, ours: Node) -> Any:
    """The term with its rows as the points of a quadrature, not as events."""
    truth = {name: value.number() for name, value in ours["truth"].members().items()}
    origin = term
    if term.model.conditionals:
        given, shares = read_columns(document, ours["given"], term.model.conditionals)
        rows = len(next(iter(given.values())))
        table = Table.single(given if shares is None else given | {WEIGHT: shares}, rows)
        origin = term.copy_with(table=table, weighted=shares is not None)
    if term.left_out or weights is None:
        ours.fail("Asimov data need weights, and all their points must lie in the ranges.")
    table = Table.single({**term.table.columns, WEIGHT: weights}, len(weights))
    return term.copy_with(table=table, events=float(weights.sum()), origin=origin, truth=truth)


def _with_first(likelihood: BaseLikelihood, term: Any) -> BaseLikelihood:
    return likelihood.with_terms([term, *likelihood.terms[1:]])


def _read_unbinned(document: Document, pdf: PDF, entry: Node, ours: Node) -> BaseLikelihood:
    columns, weights = read_columns(document, entry, pdf.observables)
    data, ranges = for_users(columns, frozenset()), _read_ranges(document, ours)
    if "asimov" in ours:
        plain = Likelihood(pdf, data, weights=weights, ranges=ranges)
        term = plain.terms[0].copy_with(weighted=False)
        return _with_first(plain, as_asimov(document, term, weights, ours["asimov"]))
    # ROOT gives every dataset that it has read weights of one.
    unweighted = weights is None or (not document.ours.value and (weights == 1).all())
    return Likelihood(pdf, data, weights=None if unweighted else weights, ranges=ranges)


def _read_binned(document: Document, pdf: PDF, entry: Node, ours: Node) -> BaseLikelihood:
    histogram = arranged(document, entry, pdf.variables)
    likelihood = Likelihood(pdf, histogram, ranges=_read_ranges(document, ours))
    if "scales" not in ours:
        return likelihood
    term: Any = likelihood.terms[0]
    own = term.table.columns[SCALE]
    scales = np.where(term.counts[0] > 0, own, ours["scales"].numbers(len(own)))
    table = dataclasses.replace(term.table, columns={**term.table.columns, SCALE: scales})
    return _with_first(likelihood, term.copy_with(table=table))


def read_channel(document: Document, pdf: PDF, data: Node) -> BaseLikelihood:
    entry = look_up(data, document.data, "dataset")
    ours = document.annotation("data", data.value)
    read = by_type(entry, {"unbinned": _read_unbinned, "binned": _read_binned}, "data")
    with entry.blamed():
        likelihood = read(document, pdf, entry, ours)
    term = likelihood.terms[0]
    if "left_out" not in ours or term.left_out:
        return likelihood
    left_out, kept = ours["left_out"].number(), np.ones(term.table.offsets[-1], dtype=bool)
    counted = int(left_out) if left_out.is_integer() else left_out
    return _with_first(likelihood, term.copy_with(left_out=counted, kept=kept))
