"""`histfactory_dist` as HistFactory channels, with ROOT's names and defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...expression import Expression, lift
from ...expression.operations import where
from ...likelihood import Constraint
from ...likelihood.histfactory import (
    Auxiliary,
    BinFactors,
    Channel,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    Sample,
    ShapeFactor,
    ShapeSys,
    StatError,
)
from ...likelihood.histfactory.modifiers import BIN_KINDS
from ...model import Gaussian
from ...model.arguments import describe
from ...model.columns import Array
from ..nodes import Node
from .bins import projected, read_binned, read_edges
from .datasets import read_rows
from .document import Default, Document, by_type, look_up

_LAWS = {"Gauss": "gaussian", "Poisson": "poisson"}
#: ROOT's defaults.
_ALPHA, _FACTOR, _SHAPE = Default(0, -5, 5), Default(1, -3, 5), Default(1, 0, 1000)


class HistFactoryReader:
    """Reads channels, and gathers the constraints that their modifiers imply or refer to."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.implied: dict[Expression, Auxiliary] = {}
        self.referred: dict[str, Node] = {}
        self._shared_factors: dict[tuple[str, str], Any] = {}

    def listed(self, record: Node) -> Auxiliary:
        """A measurement from under `misc`."""
        document = self.document
        observed = look_up(record["observed"], document.settings, "variable")["value"].number()
        name, kind = record["name"].text(), record["kind"].text()
        expression, scale = document.value(record["expression"]), record["scale"].number()
        with record.blamed():
            return Auxiliary(name, kind, expression, observed, scale)  # type: ignore[arg-type]

    def channel(self, distribution: Node, data: Node, label: str) -> Channel:
        document = self.document
        entry = look_up(distribution, document.distributions, "distribution")
        entry.mapping(("name", "type", "axes", "samples", "staterror", "dict", "tags"))
        ours = document.annotation("distributions", distribution.value)
        nodes = entry["samples"].elements()
        if not nodes:
            entry["samples"].fail("a channel needs at least one sample.")
        bins = len(nodes[0]["data"]["contents"].elements())
        axes = read_edges(entry["axes"], bins)
        observed = _observed_counts(look_up(data, document.data, "dataset"), entry["axes"], axes)
        extras = ours.get("samples", [{}] * len(nodes)).elements(len(nodes))
        samples = []
        for k, (node, extra) in enumerate(zip(nodes, extras, strict=True)):
            counts = node["data"]["contents"].numbers(bins)
            with node.blamed():
                listed = node.get("modifiers", []).elements()
                modifiers = [self._modifier(one, entry, node) for one in listed]
                renamed = extra.get("modifiers", {}).members()
                modifiers = [_as_it_was(m, renamed.get(str(j))) for j, m in enumerate(modifiers)]
                name = extra.get("name", node.get("name", f"sample_{k}").value).text()
                samples.append(Sample(name, counts, tuple(modifiers)))
        shown = ours["label"].text() if "label" in ours else None
        with entry.blamed():
            edges: Any = axes[0] if len(axes) == 1 else None
            name = ours.get("name", label).text()
            return Channel(name, observed, tuple(samples), edges=edges, label=shown)

    def _modifier(self, one: Node, channel: Node, sample: Node) -> Modifier:
        with one.blamed():
            return by_type(one, _MODIFIERS, "modifier")(self, one, channel, sample)

    def _parameter(self, name: Node, default: Default) -> Expression:
        self.document.defaults.setdefault(name.text(), default)
        return self.document.value(name)

    def _imply(
        self, name: str, parameter: Expression, law: str, centre: float, scale: float
    ) -> None:
        stored = self.document.settings.get(f"nom_{name}")
        observed = centre if stored is None else stored["value"].number()
        self.implied.setdefault(parameter, Auxiliary(name, law, parameter, observed, scale))  # type: ignore[arg-type]

    def _constrain(self, one: Node, name: str, parameter: Expression, centre: float) -> None:
        given = one.first_of("constraint_name", "constraint", "constraint_type")
        if given and (
            given.key == "constraint_name" or given.text() in self.document.distributions
        ):
            self.referred.setdefault(given.text(), given)
        elif given and given.value != "Gauss":
            given.fail("expected 'Gauss', or the name of a distribution.")
        elif given or centre == 0:
            self._imply(name, parameter, "gaussian", centre, 1.0)

    def normfactor(self, one: Node, channel: Node, sample: Node) -> Modifier:
        name = one.first_of("parameter") or one["name"]
        is_custom = one["type"].value == "custom"
        factor = self.document.value(name) if is_custom else self._parameter(name, _FACTOR)
        self._constrain(one, name.value, factor, 1.0)
        return NormFactor(factor, name=describe(factor))

    def _alpha(self, one: Node) -> tuple[Expression, str]:
        name = one.first_of("parameter") or Node(f"alpha_{one['name'].text()}", "name", one)
        alpha = self._parameter(name, _ALPHA)
        self._constrain(one, name.value, alpha, 0.0)
        return alpha, one.get("name", name.value).text()

    def normsys(self, one: Node, channel: Node, sample: Node) -> Modifier:
        (alpha, name), code = self._alpha(one), one.get("interpolation", 4)
        modifier = NormSys(alpha, one["data"]["lo"].number(), one["data"]["hi"].number(), name=name)
        if code.value in (1, "log"):
            factor = where(alpha < 0, lift(modifier.down) ** -alpha, lift(modifier.up) ** alpha)
            return NormFactor(factor, name=name)
        if code.value not in (4, 5):
            code.fail("a normsys can be read with the interpolations 1, 4 and 5 only.")
        return modifier

    def histosys(self, one: Node, channel: Node, sample: Node) -> Modifier:
        (alpha, name), code = self._alpha(one), one.get("interpolation", 4)
        if code.value not in (4, "poly6"):
            code.fail("a histosys can be read with the interpolation 4 only.")
        bins = len(sample["data"]["contents"].value)
        down, up = (one["data"][side]["contents"].numbers(bins) for side in ("lo", "hi"))
        return HistoSys.unchecked(alpha, down, up, name)

    def _factors(self, one: Node, stem: str, widths: Array, law: Node, least: float) -> Any:
        """One for each bin. Those whose width is above 0 are constrained."""
        default = [f"gamma_{stem}_bin_{k}" for k in range(len(widths))]
        names, factors = one.get("parameters", default).elements(len(widths)), []
        for reference in one.get("constraints", []).elements():
            if reference.value is not None:
                self.referred.setdefault(reference.text(), reference)
        constant = law.value == "Const"
        implied = widths.any() and "constraints" not in one and not constant
        if implied and law.text() not in _LAWS:
            law.fail("expected 'Gauss', 'Poisson' or 'Const'.")
        for name, width in zip(names, widths.tolist(), strict=True):
            gamma = Default(1, 0, 1 + 5 * (width or 1), constant or width <= 0 or width < least)
            factors.append(self._parameter(name, _SHAPE if least < 0 else gamma))
            if implied and width > 0:
                numbers = (1.0, width) if law.value == "Gauss" else (width**-2, width**-2)
                self._imply(name.value, factors[-1], _LAWS[law.value], *numbers)
        return tuple(factors)

    def shapesys(self, one: Node, channel: Node, sample: Node) -> Modifier:
        counts = sample["data"]["contents"].numbers()
        widths = one.get("data", {}).get("vals", [0] * len(counts)).numbers(len(counts))
        name = (one.first_of("name", "parameter") or one["name"]).text()
        law = one.first_of("constraint_type") or one.get("constraint", "Poisson")
        is_free = not widths.any() and law.value != "Const" and "constraints" not in one
        factors = self._factors(one, name, widths, law, -1.0 if is_free else 0.0)
        if is_free:
            return ShapeFactor(name, factors=factors)
        return ShapeSys(name, widths * abs(counts), factors=factors)

    def staterror(self, one: Node, channel: Node, sample: Node) -> Modifier:
        stem = channel["name"].value.removeprefix("model_")
        bins = len(sample["data"]["contents"].value)
        key = channel.path, repr(one.get("parameters").value)
        if key not in self._shared_factors:
            shared = channel.get("staterror", {})
            law = one.first_of("constraint_type", "constraint") or shared.get(
                "constraint_type", "Poisson"
            )
            widths, least = _stat_widths(channel, bins), shared.get("relThreshold", 0).number()
            self._shared_factors[key] = self._factors(one, f"stat_{stem}", widths, law, least)
        name = (
            one.get("name", "staterror").text() if self.document.ours.value else f"staterror_{stem}"
        )
        return StatError(name, _errors(sample, bins), factors=self._shared_factors[key])


def _errors(sample: Node, bins: int) -> Array:
    """Without errors a histogram is unweighted, as in ROOT."""
    counts = sample["data"]["contents"].numbers(bins)
    return sample["data"].get("errors", np.sqrt(abs(counts)).tolist()).numbers(bins)


def _stat_widths(channel: Node, bins: int) -> Array:
    """The relative error on the sum of the samples that have a staterror."""
    carriers = [
        node
        for node in channel["samples"].elements()
        if any(m["type"].value == "staterror" for m in node.get("modifiers", []).elements())
    ]
    squares = np.sum([_errors(node, bins) ** 2 for node in carriers], axis=0)
    total = np.sum([node["data"]["contents"].numbers() for node in carriers], axis=0)
    return np.divide(np.sqrt(squares), total, out=np.zeros(bins), where=total > 0)


_MODIFIERS: dict[str, Callable[[HistFactoryReader, Node, Node, Node], Modifier]] = {
    "normfactor": HistFactoryReader.normfactor,
    "custom": HistFactoryReader.normfactor,
    "normsys": HistFactoryReader.normsys,
    "histosys": HistFactoryReader.histosys,
    "shapesys": HistFactoryReader.shapesys,
    "shapefactor": HistFactoryReader.shapesys,
    "staterror": HistFactoryReader.staterror,
}


def _as_it_was(modifier: Modifier, ours: Node | None) -> Modifier:
    """With the name and the kind that the file's own fields could not hold."""
    if ours is None:
        return modifier
    name, kind = ours["name"].text(), BIN_KINDS.get(ours["type"].text())
    if kind and isinstance(modifier, BinFactors):
        return kind(
            name, None if kind is ShapeFactor else modifier.uncertainties, factors=modifier.factors
        )
    return modifier.changed(name=name)


def _observed_counts(dataset: Node, axes: Node, edges: list[Array]) -> Array:
    wanted, present = list(axes.named()), list(dataset["axes"].named())
    for missing in (name for name in wanted if name not in present):
        dataset["axes"].fail(f"there is no axis '{missing}', which the channel at {axes.path} has.")
    order = [present.index(name) for name in wanted]
    if dataset["type"].value == "unbinned":
        table, weights = read_rows(dataset)
        return np.histogramdd(table[:, order], edges, weights=weights)[0].ravel()
    binned = read_binned(dataset)
    for k, own in zip(order, edges, strict=True):
        if own.shape != binned.axes[k].shape or not np.allclose(own, binned.axes[k], 1e-9, 0):
            dataset["axes"].fail(f"the bins differ from those of the channel at {axes.path}.")
    return projected(binned.contents, order).ravel()


def as_auxiliary(constraint: Constraint) -> Auxiliary | None:
    """A Gaussian constraint as part of a HistFactory model, where that is the same thing."""
    pdf = constraint.model
    if type(pdf) is not Gaussian or pdf.conditionals or constraint.rows != 1:
        return None
    x, mean, sigma = pdf.variables[0], pdf.arguments["mean"], pdf.arguments["sigma"]
    width = sigma.value if getattr(sigma, "fixed", False) else sigma.payload
    observed = float(constraint.observed)
    # A range that ends this far away is only there because ROOT wants one.
    if width is None or min(observed - x.lower, x.upper - observed) < 5 * width:
        return None
    return Auxiliary(describe(mean), "gaussian", mean, observed, width)
