"""The per-bin parameters and the auxiliary measurements that modifiers imply, as in pyhf."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ...expression import Expression
from ...fitting.matrices import Mask
from ...fitting.objective import Array
from ...model.variables import Parameter, parameters_of
from .description import (
    Auxiliary,
    BinFactors,
    Channel,
    Description,
    HistoSys,
    Modifier,
    NormSys,
    Sample,
)

#: The bounds of per-bin parameters, by the modifier's kind.
BIN_BOUNDS = {"shapefactor": (0.0, 10.0), "shapesys": (1e-10, 10.0), "staterror": (1e-10, 10.0)}
Use = tuple[Channel, Sample, BinFactors]


def bin_constraints(kind: str, counts: Array, variances: Array) -> tuple[Array, Array, Mask]:
    """Each bin's observed value and `Auxiliary.scale`, and whether it has anything to measure.

    A bin without content or uncertainty keeps a measurement of scale 1, and its factor is fixed.
    """
    valid = (counts > 0) & (variances > 0)
    with np.errstate(all="ignore"):
        relative = np.sqrt(np.where(valid, variances, 1.0)) / np.where(valid, counts, 1.0)
        if kind == "staterror":
            return np.ones(len(counts)), relative, valid
        return relative**-2, relative**-2, valid


def complete(channels: Sequence[Channel], exempt: Collection[object]) -> Description:
    """The whole model. The parameters named in `exempt` get no auxiliary measurement."""
    uses: dict[str, list[Use]] = {}
    alphas: dict[Expression, None] = {}
    for channel in channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                if isinstance(modifier, BinFactors):
                    name = modifier.name or f"staterror_{channel.name}"
                    uses.setdefault(name, []).append((channel, sample, modifier))
                elif isinstance(modifier, NormSys | HistoSys):
                    alphas[modifier.alpha] = None
    auxiliaries = [Auxiliary(p.name, "gaussian", p, 0.0, 1.0) for p in parameters_of(*alphas)]
    filled: dict[tuple[Channel, Sample, Modifier], Modifier] = {}
    for name, own in uses.items():
        modifiers, measured = _fill(name, own)
        filled |= dict(zip(own, modifiers, strict=True))
        auxiliaries += measured

    def finished(channel: Channel, sample: Sample) -> Sample:
        modifiers = (filled.get((channel, sample, m), m) for m in sample.modifiers)
        return sample.changed(modifiers=tuple(modifiers))

    return Description(
        tuple(c.changed(samples=tuple(finished(c, s) for s in c.samples)) for c in channels),
        tuple(a for a in auxiliaries if a.name not in exempt),
    )


def _fill(name: str, uses: list[Use]) -> tuple[list[BinFactors], list[Auxiliary]]:
    """The modifiers of one name with their factors, and the measurements of those."""
    channel, sample, first = uses[0]
    kind, bins = first.kind, len(sample.counts)
    for other_channel, other_sample, other in uses[1:]:
        if other.kind != kind or other.factors != first.factors or len(other_sample.counts) != bins:
            fault = "they differ in kind, factors or number of bins"
        elif kind == "shapesys":
            fault = "a ShapeSys belongs to one sample"
        elif kind == "staterror" and other_channel is not channel:
            fault = "a StatError belongs to one channel"
        elif kind == "staterror" and sum(s is other_sample for _, s, _ in uses) > 1:
            fault = "a sample has one StatError"
        else:
            continue
        raise ValueError(
            f"Modifiers of '{sample.name}' in '{channel.name}' and of '{other_sample.name}' in "
            f"'{other_channel.name}' are both called '{name}', but {fault}. Rename one."
        )
    modifiers = [m.changed(name=name) for _, _, m in uses]
    valid = np.ones(bins, dtype=bool)
    if kind != "shapefactor":
        errors = [_uncertainties(*use) for use in uses]
        modifiers = [m.changed(uncertainties=e) for m, e in zip(modifiers, errors, strict=True)]
        counts = np.sum([s.counts for _, s, _ in uses], axis=0)
        observed, scales, valid = bin_constraints(kind, counts, np.square(errors).sum(axis=0))
    factors = first.factors or tuple(
        Parameter(f"{name}[{k}]", 1.0, bounds=BIN_BOUNDS[kind], fixed=not valid[k])
        for k in range(bins)
    )
    modifiers = [m.changed(factors=factors) for m in modifiers]
    if kind == "shapefactor":
        return modifiers, []
    law = "gaussian" if kind == "staterror" else "poisson"
    return modifiers, [
        Auxiliary(f"{name}[{k}]", law, factors[k], observed[k], scales[k])  # type: ignore[arg-type]
        for k in range(bins)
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
