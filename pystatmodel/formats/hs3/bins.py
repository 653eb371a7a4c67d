"""Histograms, as data, templates and HistFactory channels hold them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...expression import Expression
from ...expression.operations import locate
from ...model import Category, Observable
from ...model.columns import Array
from ...model.histograms import Histogram
from ...model.template import element
from ...model.variables import Variable
from ..nodes import Node
from .document import Document
from .draft import Draft, Entry, axis


@dataclass(frozen=True)
class Binned:
    """A histogram from a file, with as much of the UHI protocol as models and likelihoods use."""

    axes: list[Array]
    contents: Array
    squares: Array

    def values(self) -> Array:
        return self.contents

    def variances(self) -> Array:
        return self.squares


def write_axis(name: str, edges: Array) -> Entry:
    if np.array_equal(edges, np.linspace(edges[0], edges[-1], len(edges))):
        return axis(name, edges[0], edges[-1]) | {"nbins": len(edges) - 1}
    return {"name": name, "edges": edges}


def read_edges(axes: Node, bins: int) -> list[Array]:
    """The edges of axes that must have this many bins in all."""
    found = []
    for entry in axes.elements():
        if "edges" in entry:
            edges = entry["edges"].numbers()
        else:
            count = entry["nbins"].number()
            if not (count.is_integer() and 0 < count <= bins):
                entry["nbins"].fail(f"there cannot be {count:g} bins, with {bins} contents.")
            edges = np.linspace(entry["min"].number(), entry["max"].number(), int(count) + 1)
        if len(edges) < 2 or not (np.diff(edges) > 0).all():
            entry.fail("the bin edges must increase.")
        found.append(edges)
    if (total := math.prod(len(edges) - 1 for edges in found)) != bins or not found:
        axes.fail(f"the axes have {total * bool(found)} bins, but there are {bins} contents.")
    return found


def write_histogram(draft: Draft, variables: Sequence[Variable], histogram: Histogram) -> Entry:
    """Its axes and contents, the last axis fastest. A category's bins start at its codes."""
    axes, orders = [], []
    for v, lower, upper in zip(variables, histogram.lower, histogram.upper, strict=True):
        orders.append(order := np.argsort(lower))
        if isinstance(v, Category):
            whole, end = np.array_equal(lower[order], sorted(v.codes)), upper[order[-1]] + 1
        else:
            whole, end = np.array_equal(lower[1:], upper[:-1]), upper[order[-1]]
        if not whole:
            raise ValueError(f"the bins of '{v.name}' leave gaps, which HS3 axes cannot.")
        axes.append(write_axis(draft.variable(v), np.append(lower[order], end)))
    index = np.ix_(*orders)
    entry: Entry = {"axes": axes, "contents": histogram.counts[index].ravel()}
    if histogram.variances is not None:
        sigma = np.sqrt(histogram.variances[index]).ravel()
        entry["uncertainty"] = {"type": "gaussian_uncertainty", "sigma": sigma}
    return entry


def read_binned(entry: Node) -> Binned:
    contents = squares = entry["contents"].numbers()
    if "uncertainty" in entry:
        correlation = entry["uncertainty"].get("correlation", 0)
        if correlation.value != 0:
            correlation.fail("correlated bins cannot be fitted as counts.")
        squares = entry["uncertainty"]["sigma"].numbers(len(contents)) ** 2
    elif "errors" in entry:
        squares = entry["errors"].numbers(len(contents)) ** 2
    axes = read_edges(entry["axes"], len(contents))
    shape = [len(edges) - 1 for edges in axes]
    squares = contents if np.allclose(squares, contents, rtol=1e-12, atol=0) else squares
    return Binned(axes, contents.reshape(shape), squares.reshape(shape))


def observables_of(document: Document, entry: Node) -> list[Observable]:
    return [document.observable(one["name"]) for one in entry["axes"].named().values()]


def projected(table: Array, order: list[int]) -> Array:
    """With these axes in this order, summed over the others."""
    others = tuple(range(len(order), table.ndim))
    return np.moveaxis(table, order, range(len(order))).sum(axis=others)


def arranged(document: Document, entry: Node, variables: Sequence[Variable]) -> Binned:
    """The histogram with its axes in the order of `variables`, and summed over any others."""
    binned, present = read_binned(entry), observables_of(document, entry)
    for missing in (v for v in variables if v not in present):
        entry["axes"].fail(f"there is no axis for '{missing.name}'.")
    order = [present.index(v) for v in variables]  # type: ignore[arg-type]
    contents, squares = (projected(table, order) for table in (binned.contents, binned.squares))
    return Binned([binned.axes[k] for k in order], contents, squares)


def step_function(document: Document, entry: Node) -> Expression:
    """The content of the bin in which the axes' variables lie."""
    binned = read_binned(entry)
    at = [document.value(one["name"]) for one in entry["axes"].elements()]
    return element(binned.contents, list(map(locate, binned.axes, at)))
