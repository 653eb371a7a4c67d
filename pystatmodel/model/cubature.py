"""Weighted points that stand for a whole distribution, as Asimov data do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..expression import Expression, derivative, lift, stable_log, symbols
from ..expression.features import moving_edges, steps
from .axes import finite, resolving_axis
from .columns import Array, Columns
from .regions import Region
from .variables import Parameter

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

#: Points that miss more of the probability than the first are reweighted; above the second,
#: that must succeed.
_NEGLIGIBLE, _SMALL = 1e-5, 1e-3


def weighted_points(
    pdf: PDF, values: Resolved, region: Region, row: Columns
) -> tuple[Columns, Array]:
    """Quadrature points in the region, and their probabilities, which sum to one.

    They resolve each component too, even one of weight zero, so they also serve at other weights.
    """
    if (own := pdf.cubature(values, region, row)) is not None:
        return _normalised(pdf, *own)
    dimensions = sum(not pdf.is_discrete(v) for v in pdf.variables)
    rules = []
    for v in pdf.variables:
        parts = [
            part
            for part in pdf.walk()
            if part is pdf
            or (v in part.variables and all(o in row for o in part.conditionals) and dimensions < 3)
        ]
        axis = resolving_axis(parts, v, values, region, row)
        rules.append(axis.quadrature(16 if dimensions < 2 else 10 if dimensions < 3 else 6))
    grids = np.meshgrid(*(x for x, _ in rules), indexing="ij")
    columns = {v: grid.ravel() for v, grid in zip(pdf.variables, grids, strict=True)}
    weights = math.prod(np.ix_(*(dx for _, dx in rules))).ravel()  # type: ignore[union-attr]
    weights = weights * finite(pdf.evaluate(pdf.stable_density(), values, {**columns, **row}))
    own = {v: region[v] for v in pdf.variables if v in region}
    missed = abs(weights.sum() - (total := pdf.probability_of(own, values, row)))
    rule = _normalised(pdf, columns, weights)
    if missed > _NEGLIGIBLE * total:
        try:
            return unbiased(pdf, *rule, values, own, row)
        except ValueError:
            if missed > _SMALL * total:
                raise
    return rule


def _normalised(pdf: PDF, columns: Columns, weights: Array) -> tuple[Columns, Array]:
    keep = weights > 1e-20 * weights.sum()
    if not keep.any():
        raise ValueError(f"{pdf!r} has no probability in this range at these values.")
    return {v: c[keep] for v, c in columns.items()}, weights[keep] / weights[keep].sum()


def unbiased(
    pdf: PDF, columns: Columns, weights: Array, values: Resolved, region: Region, row: Columns
) -> tuple[Columns, Array]:
    """The least change of the weights after which a fit to the points returns `values`.

    It makes up for poles and corners that no points resolve. The weights are multiplied by
    exp(λ · score), with the λ that makes the mean score zero.
    """
    columns, weights = _normalised(pdf, columns, weights)
    slopes = pdf.remember(("scores", *region.items()), lambda: _scores(pdf, region))
    # At a bound, such as a yield of zero, the mean score need not vanish.
    inner = [p for p in slopes if p.lower < values[p] < p.upper]
    scores = np.array([values[p] * pdf.evaluate(slopes[p], values, columns | row) for p in inner])
    scores = scores.reshape(len(inner), len(weights))
    usable = np.isfinite(scores).all(axis=0)
    columns = {v: column[usable] for v, column in columns.items()}
    scores, weights = scores[:, usable], weights[usable]
    spreads = np.sqrt(scores**2 @ weights)
    # The score of a parameter that does nothing is only rounding.
    scores = scores[spreads > 1e-11] / spreads[spreads > 1e-11, None]
    for _ in range(100):
        weights = weights / weights.sum()
        mean = scores @ weights
        if abs(mean).max(initial=0) < 1e-9:
            return columns, weights
        step = np.linalg.lstsq((scores * weights) @ scores.T, mean, rcond=1e-12)[0] @ scores
        weights = weights * np.exp(-np.clip(step, -2, 2))
    raise ValueError(
        f"{pdf!r} has so much probability within rounding of a pole that no data stand for it. "
        "Use a variable in which the pole is at zero; for a Dirichlet, list all the fractions."
    )


def _scores(pdf: PDF, region: Region) -> dict[Parameter, Expression]:
    """The slopes of the log-density. Those in a parameter that moves an edge do not average 0."""
    log_density = pdf.log_density() - stable_log(pdf.region_probability(region))
    edges = [edge for v in pdf.variables for edge in moving_edges(log_density, v)]
    edges += [lift(e) for p in pdf.walk() if p.support for e in p.support(**p.arguments)]
    edges += [edge for v in pdf.variables for edge in steps(log_density, v)]
    fixed = set(symbols(*edges))
    slopes = {p: derivative(log_density, p) for p in pdf.parameters if p not in fixed}
    return {p: s for p, s in slopes.items() if not s.varying.isdisjoint(pdf.variables)}
