"""HistFactory models as `histfactory_dist`.

There a modifier implies its constraint, and its auxiliary value is the variable nom_<parameter>.
The files written here imply the right constraints wherever they can, and list them under `misc`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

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
)
from ...model import Parameter
from ...model.columns import Array
from .bins import write_axis
from .datasets import add_channel
from .draft import Draft, Entry, identifier

_CLIPPING = (
    "A histosys can make a sample negative, where ROOT takes zero "
    "(undo that with setPositiveDefinite(False) on each PiecewiseInterpolation)."
)


def _can_be_negative(sample: Sample) -> bool:
    """With every |α| up to 5."""
    shifts = [side for m in sample.modifiers if isinstance(m, HistoSys) for side in (m.down, m.up)]
    drops = np.maximum(sample.counts - np.reshape(shifts, (-1, 2, len(sample.counts))), 0)
    return bool(shifts) and (5 * drops.max(axis=1).sum(axis=0) > sample.counts).any()


def _relative_error(auxiliary: Auxiliary) -> float:
    return auxiliary.scale if auxiliary.kind == "gaussian" else auxiliary.scale**-0.5


class HistFactoryWriter:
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
            if _can_be_negative(sample):
                draft.note(_CLIPPING)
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
