"""HistFactory models, to and from `histfactory_dist`, with ROOT's names and defaults.

There a modifier implies its constraint, and its auxiliary value is the variable nom_<parameter>.
The files written here imply the right constraints wherever they can, and list them under `misc`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...expression import Expression, lift
from ...expression.operations import where
from ...likelihood import Constraint
from ...likelihood.histfactory import (
    Auxiliary,
    BinFactors,
    Channel,
    Description,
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
from ...model import Gaussian, Parameter
from ...model.columns import Array
from ...model.pdf import describe
from ..nodes import Node
from .bins import projected, read_binned, read_edges, write_axis
from .datasets import add_channel, read_rows
from .document import Default, Document, by_type, look_up
from .draft import Draft, Entry, identifier

_LAWS = {"Gauss": "gaussian", "Poisson": "poisson"}
#: ROOT's defaults.
_ALPHA, _FACTOR, _SHAPE = Default(0, -5, 5), Default(1, -3, 5), Default(1, 0, 1000)


def _relative_error(auxiliary: Auxiliary) -> float:
    return auxiliary.scale if auxiliary.kind == "gaussian" else auxiliary.scale**-0.5


class Writer:
    """Writes one model. `data` names its datasets, and `auxiliaries` lists its measurements."""

    def __init__(self, draft: Draft, description: Description) -> None:
        self.draft = draft
        self._measured = {a.expression: a for a in reversed(description.auxiliaries)}
        self._implied: set[Auxiliary] = set()
        self._attached: set[Auxiliary] = set()
        self.data = [self._channel(channel) for channel in description.channels]
        self.auxiliaries = [self._record(a) for a in description.auxiliaries]

    def _observed(self, a: Auxiliary) -> str:
        """The name of the variable that holds what was observed."""
        draft, key = self.draft, ("observed", a.name, a.expression)
        if key not in draft.known:
            stem = draft.variable(a.expression) if isinstance(a.expression, Parameter) else a.name
            lower = 0 if a.kind == "poisson" else -np.inf
            draft.known[key] = draft.declare(f"nom_{stem}", lower, np.inf, a.observed, True)
            draft.global_observables.append(draft.known[key])
        return draft.known[key]

    def _distribution(self, a: Auxiliary) -> str:
        draft, key = self.draft, ("distribution", a.name, a.expression)
        if key not in draft.known:
            fields = (
                {"mean": draft.reference(a.expression), "sigma": a.scale}
                if a.kind == "gaussian"
                else {"mean": draft.reference(a.expression * a.scale), "integer": False}
            )
            draft.known[key] = draft.add(
                "distributions",
                f"{a.name}Constraint",
                f"{a.kind}_dist",
                x=self._observed(a),
                **fields,
            )
        return draft.known[key]

    def _record(self, a: Auxiliary) -> Entry:
        expression = self.draft.reference(a.expression)
        record = {"name": a.name, "kind": a.kind, "expression": expression, "scale": a.scale}
        if a not in self._implied:
            record["distribution"] = name = self._distribution(a)
            if a not in self._attached and name not in self.draft.aux_distributions:
                self.draft.aux_distributions.append(name)
        return record | {"observed": self._observed(a)}

    def _channel(self, channel: Channel) -> str:
        draft = self.draft
        label, edges = draft.fresh(channel.name), channel.edges
        x = draft.declare(f"obs_x_{label}", edges[0], edges[-1], edges[0], False)
        axes, extras = [write_axis(x, edges)], {}
        carriers = [(s, m) for s in channel.samples for m in s.modifiers if m.kind == "staterror"]
        # ROOT knows one staterror in a channel. A shapesys can stand for any other.
        stat = [(s, m) for s, m in carriers if m.expressions == carriers[0][1].expressions]
        errors: dict[Sample, Array] = {}
        if stat:
            law, relative = self._implied_errors(stat[0][1])
            errors, extras = _sample_errors(stat, relative), {"staterror": {"constraint_type": law}}
        samples: list[Entry] = []
        ours = []
        for k, sample in enumerate(channel.samples):
            data = {"contents": sample.counts}
            data |= {"errors": errors[sample]} if sample in errors else {}
            modifiers = [self._modifier(m, (sample, m) in stat) for m in sample.modifiers]
            name = identifier(sample.name)
            name += f"_{k}" * any(name == other["name"] for other in samples)
            samples.append({"name": name, "data": data, "modifiers": modifiers})
            changed = {
                str(j): {"name": m.name, "type": m.kind}
                for j, (m, entry) in enumerate(zip(sample.modifiers, modifiers, strict=True))
                if (m.name, m.kind) != (entry["name"], entry["type"])
            }
            ours.append({"name": sample.name} | ({"modifiers": changed} if changed else {}))
        pdf = draft.add(
            "distributions",
            f"model_{label}",
            "histfactory_dist",
            axes=axes,
            samples=samples,
            **extras,
        )
        draft.annotate("distributions", pdf, name=channel.name, label=channel.label, samples=ours)
        return add_channel(draft, label, pdf, "binned", axes=axes, contents=channel.observed)

    def _implied_errors(self, modifier: Modifier) -> tuple[str, Array]:
        """The type of the constraints on per-bin factors, and their widths; 0 for none."""
        found = [self._measured.get(factor) for factor in modifier.expressions]
        law = next((a.kind for a in found if a), "gaussian")
        own = [a if a and a.kind == law else None for a in found]
        self._implied.update(filter(None, own))
        widths = np.array([_relative_error(a) if a else 0.0 for a in own])
        return "Gauss" if law == "gaussian" else "Poisson", widths

    def _modifier(self, m: Modifier, is_staterror: bool) -> Entry:
        draft = self.draft
        names = [draft.function(e) for e in m.expressions]
        plain = all(isinstance(e, Parameter) for e in m.expressions)
        entry: Entry = {"name": identifier(m.name), "type": m.kind}
        if isinstance(m, NormFactor):
            entry = {"name": names[0], "type": "normfactor" if plain else "custom"}
        elif not plain:
            draft.note(f"The {m.kind} '{entry['name']}' takes a function, which ROOT cannot read.")
        if isinstance(m, BinFactors):
            law, widths = self._implied_errors(m)
            entry["parameters"] = names
            if is_staterror:
                return entry | {"constraint_type": law}
            if m.kind == "shapefactor" and not widths.any():
                return entry
            return entry | {
                "type": "shapesys",
                "constraint_type": law,
                "data": {"vals": widths},
            }
        entry["parameter"] = names[0]
        if isinstance(m, NormSys):
            entry["data"] = {"lo": m.down, "hi": m.up}
        elif isinstance(m, HistoSys):
            entry["data"] = {"lo": {"contents": m.down}, "hi": {"contents": m.up}}
        if plain and (auxiliary := self._measured.get(m.expressions[0])):
            self._attached.add(auxiliary)
            entry["constraint_name"] = self._distribution(auxiliary)
        elif plain and not isinstance(m, NormFactor):
            draft.note(f"'{names[0]}' has no unit Gaussian constraint, though ROOT adds one.")
        return entry


def _sample_errors(carriers: Sequence[tuple[Sample, Any]], relative: Array) -> dict[Sample, Array]:
    """Their own uncertainties, scaled where those do not add up to the constraints' widths."""
    wanted = relative * abs(np.sum([sample.counts for sample, _ in carriers], axis=0))
    own = np.array([wanted if m.uncertainties is None else m.uncertainties for _, m in carriers])
    own[:, ~own.any(axis=0)] = 1.0
    total = np.linalg.norm(own, axis=0)
    scaled = np.where(np.isclose(total, wanted, rtol=1e-13, atol=0), own, own * (wanted / total))
    # ROOT takes a first error of exactly zero to mean that the sample is unweighted.
    scaled = np.where((scaled == 0) & (wanted > 0), 1e-100, scaled)
    return {sample: errors for (sample, _), errors in zip(carriers, scaled, strict=True)}


class Reader:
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
        ours, nodes = (
            document.annotation("distributions", distribution.value),
            entry["samples"].elements(),
        )
        if not nodes:
            entry["samples"].fail("a channel needs at least one sample.")
        bins = len(nodes[0]["data"]["contents"].elements())
        axes = read_edges(entry["axes"], bins)
        observed = _observed_counts(look_up(data, document.data, "dataset"), entry["axes"], axes)
        extras = ours.get("samples", [{}] * len(nodes)).elements(len(nodes))
        samples = []
        for k, (node, extra) in enumerate(zip(nodes, extras, strict=True)):
            counts, modifiers = node["data"]["contents"].numbers(bins), []
            for j, one in enumerate(node.get("modifiers", []).elements()):
                with one.blamed():
                    modifier = by_type(one, _MODIFIERS, "modifier")(self, one, entry, node)
                    modifiers.append(
                        _as_it_was(modifier, extra.get("modifiers", {}).get(str(j), {}))
                    )
            with node.blamed():
                name = extra.get("name", node.get("name", f"sample_{k}").value).text()
                samples.append(Sample(name, counts, tuple(modifiers)))
        shown = ours["label"].text() if "label" in ours else None
        with entry.blamed():
            edges: Any = axes[0] if len(axes) == 1 else None
            name = ours.get("name", label).text()
            return Channel(name, observed, tuple(samples), edges=edges, label=shown)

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
        key = next(
            (k for k in ("constraint_name", "constraint", "constraint_type") if k in one), ""
        )
        if key == "constraint_name" or (key and one[key].text() in self.document.distributions):
            self.referred.setdefault(one[key].text(), one[key])
        elif key and one[key].value != "Gauss":
            one[key].fail("expected 'Gauss', or the name of a distribution.")
        elif key or centre == 0:
            self._imply(name, parameter, "gaussian", centre, 1.0)

    def normfactor(self, one: Node, channel: Node, sample: Node) -> Modifier:
        name = one["parameter" if "parameter" in one else "name"]
        is_custom = one["type"].value == "custom"
        factor = self.document.value(name) if is_custom else self._parameter(name, _FACTOR)
        self._constrain(one, name.value, factor, 1.0)
        return NormFactor(factor, name=describe(factor))

    def _alpha(self, one: Node) -> tuple[Expression, str]:
        own = one["parameter"] if "parameter" in one else one["name"]
        name = own if "parameter" in one else Node(f"alpha_{own.text()}", own.key, one)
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
        name = one["name" if "name" in one or "parameter" not in one else "parameter"].text()
        law = one.get("constraint_type" if "constraint_type" in one else "constraint", "Poisson")
        is_free = not widths.any() and law.value != "Const" and "constraints" not in one
        factors = self._factors(one, name, widths, law, -1.0 if is_free else 0.0)
        if is_free:
            return ShapeFactor(name, factors=factors)
        return ShapeSys(name, widths * abs(counts), factors=factors)

    def staterror(self, one: Node, channel: Node, sample: Node) -> Modifier:
        stem, bins = (
            channel["name"].value.removeprefix("model_"),
            len(sample["data"]["contents"].value),
        )
        key = channel.path, repr(one.get("parameters").value)
        if key not in self._shared_factors:
            shared = channel.get("staterror", {})
            keys = [one[key] for key in ("constraint_type", "constraint") if key in one]
            law = keys[0] if keys else shared.get("constraint_type", "Poisson")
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


_MODIFIERS: dict[str, Callable[[Reader, Node, Node, Node], Modifier]] = {
    "normfactor": Reader.normfactor,
    "custom": Reader.normfactor,
    "normsys": Reader.normsys,
    "histosys": Reader.histosys,
    "shapesys": Reader.shapesys,
    "shapefactor": Reader.shapesys,
    "staterror": Reader.staterror,
}


def _as_it_was(modifier: Modifier, ours: Node) -> Modifier:
    """With the name and the kind that the file's own fields could not hold."""
    if not ours.mapping():
        return modifier
    name, kind = ours["name"].text(), BIN_KINDS.get(ours["type"].text())
    if kind and isinstance(modifier, BinFactors):
        return kind(name, modifier.uncertainties, factors=modifier.factors)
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
