"""Unbinned Asimov data: weighted points over which a sum is an expectation under the model."""

from __future__ import annotations

import numpy as np

from ..model import PDF
from ..model.columns import Array, Columns
from ..model.cubature import weighted_points
from ..model.pdf import Resolved
from ..model.regions import Region

#: A quadrature is made for at most this many distinct conditional rows.
_MOST_ROWS = 500


def asimov_points(
    model: PDF, values: Resolved, region: Region, given: Columns, weights: Array | None
) -> tuple[Columns, Array]:
    """The points, and shares that sum to one. `weights` are those of the rows of `given`."""
    points = model.representative_points()
    if points is None or any(v in region for v in model.variables):
        if given:
            return _quadrature_for_each_row(model, values, region, given, weights)
        return weighted_points(model, values, region, {})
    columns = {o: np.tile(c, len(points)) for o, c in given.items()} | {
        v: np.hstack([model.evaluate(point[v], values, given) for point in points])
        for v in model.variables
    }
    rows = len(columns[model.variables[0]])
    shares = np.ones(rows) if weights is None else np.tile(weights, len(points))
    return columns, shares / shares.sum()


def _quadrature_for_each_row(
    model: PDF, values: Resolved, region: Region, given: Columns, weights: Array | None
) -> tuple[Columns, Array]:
    rows, inverse = np.unique(np.column_stack(list(given.values())), axis=0, return_inverse=True)
    shares = np.bincount(inverse.ravel(), weights).astype(float)
    if len(rows) > _MOST_ROWS:
        starts = np.linspace(0, len(rows), _MOST_ROWS + 1).astype(int)
        rows, shares = rows[(starts[:-1] + starts[1:]) // 2], np.add.reduceat(shares, starts[:-1])
    parts, masses = [], []
    for row, share in zip(rows, shares / shares.sum(), strict=True):
        at = dict(zip(given, row, strict=True))
        columns, mass = weighted_points(model, values, region, at)
        parts.append(columns | {o: np.full(len(mass), value) for o, value in at.items()})
        masses.append(share * mass)
    return {o: np.concatenate([p[o] for p in parts]) for o in parts[0]}, np.concatenate(masses)
