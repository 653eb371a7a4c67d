"""From the unit cube to a prior's parameters, quickly enough for nested sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ...expression import lift
from ...expression.operations import add_up
from ...fitting.objective import Array
from ...model import PDF, Dirichlet, Formula, Gaussian, MultivariateGaussian
from ...model.columns import Columns
from ...model.pdf import Resolved
from ...model.quantiles import invert
from ..geometry.coordinates import Coordinates


class QuantileTable:
    """A quantile function, interpolated between Gaussian scores and an unbounded coordinate."""

    def __init__(self, levels: Array, positions: Array, coordinates: Coordinates) -> None:
        from scipy.interpolate import PchipInterpolator

        scores = special.ndtri(levels)
        usable = np.isfinite(scores) & np.isfinite(positions)
        scores, first = np.unique(scores[usable], return_index=True)
        self._curve = PchipInterpolator(scores, positions[usable][first])
        self._ends, self._coordinates = (scores[0], scores[-1]), coordinates

    def __call__(self, levels: Array) -> Array:
        scores = np.minimum(np.maximum(special.ndtri(levels), self._ends[0]), self._ends[1])
        return self._coordinates.to_bounded(self._curve(scores))


def constant_support(pdf: PDF) -> tuple[float, float]:
    """An interval that holds the density whatever its parameters are."""
    if type(pdf) is Dirichlet:
        return 0.0, 1.0
    if pdf.support is None or not pdf.has_shortcuts():
        return -math.inf, math.inf
    low, high = map(lift, pdf.support(**pdf.arguments))
    return (
        float(low) if low.op == "constant" else -math.inf,
        float(high) if high.op == "constant" else math.inf,
    )


def joint(pdf: PDF, levels: Array, values: Resolved, known: Columns) -> Array:
    """Each variable in turn, given the earlier ones: Rosenblatt's transformation."""
    if is_whole_simplex(pdf):
        weights = [pdf.evaluate(a, values, known) for a in pdf.arguments["concentrations"]]
        left, columns = 1.0, []
        for k, level in enumerate(levels.T):
            columns.append(left * special.betaincinv(weights[k], sum(weights[k + 1 :]), level))
            left = left - columns[-1]
        return np.column_stack(columns)
    found = dict(known)
    for level, link in zip(levels.T, pdf.remember("links", lambda: _links(pdf)), strict=True):
        found[link.variables[0]] = invert(link, level, values, found)
    return np.column_stack([found[v] for v in pdf.variables])


def is_whole_simplex(pdf: PDF) -> bool:
    """Whether it is a Dirichlet distribution that no bound cuts into."""
    return type(pdf) is Dirichlet and all(v.lower <= 0 and v.upper >= 1 for v in pdf.variables)


def _links(pdf: PDF) -> Sequence[PDF]:
    variables = pdf.variables
    if len(variables) == 1:
        return [pdf]
    return _gaussian_links(pdf) or [
        Formula(x, pdf.probability({v: (v.lower, v.upper) for v in variables[k + 1 :]}))
        for k, x in enumerate(variables)
    ]


def _gaussian_links(pdf: PDF) -> Sequence[PDF]:
    """Those of a fixed multivariate Gaussian whose bounds are too far out to matter."""
    if type(pdf) is not MultivariateGaussian or set(pdf.parameters) != set(pdf.variables):
        return []
    means, covariance = (np.array(pdf.arguments[key], float) for key in ("means", "covariance"))
    room = [min(m - x.lower, x.upper - m) for x, m in zip(pdf.variables, means, strict=True)]
    if np.any(room < 7 * np.sqrt(np.diag(covariance))):
        return []
    whitening, links = np.linalg.inv(np.linalg.cholesky(covariance)), []
    for k, (x, row) in enumerate(zip(pdf.variables, whitening, strict=True)):
        pull = add_up(row[j] / row[k] * (pdf.variables[j] - means[j]) for j in range(k))
        links.append(Gaussian(x, means[k] - pull, 1 / row[k]))
    return links
