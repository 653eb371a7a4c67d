"""The per-bin parameters and the auxiliary measurements that modifiers imply, as in pyhf."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...expression import Expression
from ...fitting.objective import Array
from ...model.variables import Parameter, parameters_of
from .description import Auxiliary, Channel, Description, Sample
from .modifiers import BinFactors, HistoSys, NormSys


class _Use(NamedTuple):
    channel: Channel
    sample: Sample
    modifier: BinFactors


def complete(channels: Sequence[Channel], exempt: Collection[object] = ()) -> Description:
    """The whole model. The parameters named in `exempt` get no auxiliary measurement."""
    uses: dict[str, list[_Use]] = {}
    alphas: dict[Expression, None] = {}
    for channel in channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                if isinstance(modifier, HistoSys | NormSys):
                    alphas[modifier.alpha] = None
                elif isinstance(modifier, BinFactors):
                    name = modifier.name or f"staterror_{channel.name}"
                    uses.setdefault(name, []).append(_Use(channel, sample, modifier))
    auxiliaries = [Auxiliary(p.name, "gaussian", p, 0.0, 1.0) for p in parameters_of(*alphas)]
    filled: dict[Any, BinFactors] = {}
    for name, own in uses.items():
        first = 0
        for group in _sharing_factors(name, own):
            modifiers, measured = _fill(name, group, first)
            filled |= zip(group, modifiers, strict=True)
            auxiliaries += measured
            first += len(group[0].sample.counts)

    def finished(channel: Channel, sample: Sample) -> Sample:
        modifiers = [filled.get((channel, sample, m), m) for m in sample.modifiers]
        return sample.changed(modifiers=tuple(modifiers))

    return Description(
        tuple(c.changed(samples=tuple(finished(c, s) for s in c.samples)) for c in channels),
        tuple(a for a in auxiliaries if a.name not in exempt),
    )


def _sharing_factors(name: str, uses: list[_Use]) -> list[list[_Use]]:
    """The modifiers of one name. A staterror has other factors in each channel, numbered on."""
    for one, other in itertools.pairwise(uses):
        if fault := _clash(one, other):
            raise ValueError(
                f"Modifiers of '{one.sample.name}' in '{one.channel.name}' and of "
                f"'{other.sample.name}' in '{other.channel.name}' are both called '{name}', but "
                f"{fault}. Rename one."
            )
    if uses[0].modifier.kind != "staterror":
        return [uses]
    uses = sorted(uses, key=lambda use: use.channel.name)
    return [list(group) for _, group in itertools.groupby(uses, lambda use: use.channel)]


def _clash(one: _Use, other: _Use) -> str | None:
    kind = one.modifier.kind
    if other.modifier.kind != kind:
        return "they differ in kind"
    if kind == "shapesys":
        return "a ShapeSys belongs to one sample"
    if kind == "staterror" and one.channel is not other.channel:
        return None
    if kind == "staterror" and one.sample is other.sample:
        return "a sample has one StatError"
    sizes = len(one.sample.counts), len(other.sample.counts)
    if one.modifier.factors != other.modifier.factors or sizes[0] != sizes[1]:
        return "they differ in their factors or their number of bins"
    return None


def _fill(name: str, uses: list[_Use], first: int) -> tuple[list[BinFactors], list[Auxiliary]]:
    """The modifiers with their factors, numbered from `first`, and the measurements of those."""
    model = uses[0].modifier
    names = [f"{name}[{first + k}]" for k in range(len(uses[0].sample.counts))]
    if model.kind == "shapefactor":
        factors = model.factors or tuple(Parameter(key, 1.0, bounds=(0, 10)) for key in names)
        return [use.modifier.changed(factors=factors) for use in uses], []
    errors = [_uncertainties(*use) for use in uses]
    with np.errstate(all="ignore"):
        counts = np.sum([use.sample.counts for use in uses], axis=0)
        total = np.sqrt(np.square(errors).sum(axis=0))
        # A bin without content or uncertainty keeps a measurement of scale 1; its factor is fixed.
        valid = (counts > 0) & (total > 0)
        relative = np.where(valid, total / counts, 1.0)
        is_gaussian = model.kind == "staterror"
        scales = (relative if is_gaussian else relative**-2).tolist()
    factors = model.factors or tuple(
        Parameter(key, 1.0, bounds=(1e-10, 10), fixed=not free)
        for key, free in zip(names, valid.tolist(), strict=True)
    )
    modifiers = [
        use.modifier.changed(name=name, uncertainties=own, factors=factors)
        for use, own in zip(uses, errors, strict=True)
    ]
    return modifiers, [
        Auxiliary(key, "gaussian", factor, 1.0, scale)
        if is_gaussian
        else Auxiliary(key, "poisson", factor, scale, scale)
        for key, factor, scale in zip(names, factors, scales, strict=True)
    ]


def _uncertainties(channel: Channel, sample: Sample, modifier: BinFactors) -> Array:
    what = f"The {modifier.kind} of sample '{sample.name}' in channel '{channel.name}'"
    if modifier.uncertainties is not None:
        if (modifier.uncertainties < 0).any():
            raise ValueError(f"{what} has a negative uncertainty.")
        return modifier.uncertainties
    if sample.variances is None:
        raise ValueError(
            f"{what} needs `uncertainties`, since the sample keeps no variances. Give them, or use "
            "a histogram with Weight() storage."
        )
    return np.sqrt(sample.variances)
