"""sWeights (Pivk and Le Diberder, NIM A 555 (2005) 356)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display import Report, Result, Table, format_measurement
from ..expression import Expression, stable
from ..model.columns import Array, Columns
from ..model.projection import split
from ..model.variables import UnknownName, suggestion
from .channels import channel_of, unknown_channel
from .unbinned import UnbinnedTerm

if TYPE_CHECKING:
    from .base import BaseLikelihood
    from .result import FitResult

#: How far, in errors, a yield may lie from the one that its own events prefer.
_TOLERANCE = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class SWeights(Result, Mapping[Any, Array]):
    """For each component, by label or by position, a weight for each row of the input."""

    labels: tuple[Any, ...]
    #: (components, rows); a row that was left out of the fit has zeros.
    weights: Array
    #: That of the yields in the fitted range, with all shapes fixed.
    covariance: Array

    def __getitem__(self, key: Any) -> Array:
        if key in self.labels:
            return self.weights[self.labels.index(key)]
        if isinstance(key, int | np.integer) and -len(self) <= key < len(self):
            return self.weights[key]
        raise UnknownName(f"There is no component {key!r}. {suggestion(key, self.labels)}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def _report(self) -> Report:
        rows = [
            [str(label), *format_measurement(row.sum(), float(np.linalg.norm(row)))]
            for label, row in self.items()
        ]
        table = Table(["component", "Σ w", "√Σ w²"], rows)
        return Report("sWeights", [f"{self.weights.shape[1]} rows"], [table])


def sweights(fit: FitResult, channel: Any) -> SWeights:
    """See `FitResult.sweights`."""
    term, values = _events(fit.likelihood, channel), fit.resolved
    model, parts = term.model, split(term.model)
    if not fit.minimum.converged:
        raise ValueError(f"sWeights need a fit that reached a minimum: {fit.status}")
    if term.fitted_model(values) is not model:
        raise ValueError("sWeights need fixed shapes; fit the templates without `uncertainty`.")
    # Each component's part of the fitted region, and its density there over the total's.
    accepted = [
        part.pdf.region_probability(term.region) / term.acceptance() for part in parts.values()
    ]
    fractions = [part.weight * a for part, a in zip(parts.values(), accepted, strict=True)]
    for fraction in fractions:
        if fraction.varying:
            raise ValueError(
                "sWeights need one yield for each component, but here their shares of the fitted "
                f"range change with {sorted(o.name for o in fraction.varying)}."  # type: ignore[attr-defined]
            )

    def evaluated(e: Expression, columns: Columns) -> Array:
        return model.evaluate(model.remember(("stable", e), lambda: stable(e)), values, columns)

    shares = np.array([evaluated(fraction, {}) for fraction in fractions])
    present = np.flatnonzero(shares)
    columns = term.columns()
    ratios = [
        part.pdf.density() / a / model.density()
        for part, a in zip(parts.values(), accepted, strict=True)
    ]
    total = term.expected_events(values)
    scores = np.array([evaluated(ratios[k], columns) for k in present]) / total
    weighted = scores if term.weights is None else scores * term.weights

    labels = tuple(parts)
    inverse = _inverse(weighted @ scores.T, [labels[k] for k in present])
    steps = inverse @ (weighted.sum(axis=1) - 1)
    found = inverse @ weighted
    covariance = np.zeros((len(labels), len(labels)))
    covariance[np.ix_(present, present)] = found @ found.T
    misses = abs(steps) / np.sqrt(np.diag(covariance)[present])
    if misses.max() > _TOLERANCE:
        worst = np.argmax(misses)
        k = present[worst]
        raise ValueError(
            f"sWeights need yields that follow these events alone, but component {labels[k]!r} has "
            f"{shares[k] * total:.6g} where they prefer {shares[k] * total + steps[worst]:.6g}. "
            "Fit again with no yield fixed, constrained, tied to another or held by a bound."
        )
    kept = np.ones(found.shape[1], dtype=bool) if not term.left_out else term.kept
    weights = np.zeros((len(labels), len(kept)))
    weights[np.ix_(present, kept)] = found
    return SWeights(labels, weights, covariance)


def _events(likelihood: BaseLikelihood, channel: Any) -> UnbinnedTerm:
    """The one unbinned term whose model is a mixture."""
    chosen = likelihood if channel is None else channel_of(likelihood, channel)
    if chosen is None:
        raise unknown_channel(likelihood, channel)
    terms = [term for term in chosen.terms if isinstance(term, UnbinnedTerm) and term.has_picture]
    if not terms:
        raise ValueError("sWeights are weights for events, so they need an unbinned fit.")
    mixed = [term for term in terms if len(split(term.model)) > 1]
    if not mixed:
        raise ValueError(f"sWeights separate the parts of a Mixture, not of {terms[0].model!r}.")
    if len(mixed) > 1:
        raise ValueError("Each channel has its own sWeights; choose one with channel=.")
    if not mixed[0].rows or mixed[0].origin:
        raise ValueError("There are no events to give sWeights to: the data are empty, or Asimov.")
    return mixed[0]


def _inverse(matrix: Array, labels: list[Any]) -> Array:
    scales = np.sqrt(abs(np.diag(matrix)))
    if np.isfinite(matrix).all() and scales.all():
        scaled = matrix / np.outer(scales, scales)
        if np.linalg.eigvalsh(scaled)[0] > 1e-10:
            return np.linalg.inv(scaled) / np.outer(scales, scales)
    raise ValueError(
        f"These events cannot tell the components {labels} apart, so they have no sWeights. "
        "Put components of one shape into a nested Mixture."
    )
