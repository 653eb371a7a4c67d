"""`MultivariateGaussian`, and what it shares with the other shapes of several variables."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from ...expression import ONE, Symbol, integrate, is_infinite, lift, symbols
from ...expression import Expression as E
from ...expression.operations import add_up, exp, join, log, maximum, minimum, sqrt
from ...expression.special import ndtr, normal_probability
from ..arguments import describe, listed
from ..columns import Array, Columns
from ..frozen import memoised
from ..pdf import PDF, Resolved
from ..regions import Box, Region, contains
from ..variables import Variable
from .areas import ROOT_TWO_PI, is_known, standardised

#: Up to this many variables with an end, their probability is a nested quadrature.
_MOST_NESTED = 3
#: With more, it is the product of their own probabilities, if that is right to within this.
_NEGLIGIBLE = 1e-6
_CUBATURE_POINTS = 2**14


def normal_cubature(dimensions: int) -> tuple[Array, Array]:
    """Points (count, dimensions) and weights for averages over standard normal variables."""
    order = min(48, int(_CUBATURE_POINTS ** (1 / max(dimensions, 1))))
    if order < 6:
        from scipy.stats import qmc

        z = scipy.special.ndtri(
            qmc.Sobol(dimensions, rng=0).random(_CUBATURE_POINTS // 2) + 2.0**-31
        )
        z = np.concatenate([z, -z])
        return z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T, np.full(
            len(z), 1 / len(z)
        )
    points, weights = scipy.special.roots_hermitenorm(order)
    index = np.indices([order] * dimensions).reshape(dimensions, order**dimensions).T
    return points[index], (weights / ROOT_TWO_PI)[index].prod(axis=1)


def require_plain(pdf: PDF, arguments: Sequence[E]) -> None:
    """The variables are symbols, not expressions of them, and no argument depends on them."""
    if tuple(listed(pdf._first)) != pdf.variables:
        raise TypeError(
            f"The variables of {pdf.name} cannot be expressions: {describe(pdf._first)}."
        )
    for variable in set(symbols(*arguments)) & set(pdf.variables):
        raise ValueError(
            f"The arguments of {pdf.name} cannot depend on its variable '{variable.name}'. "
            "Write it as a Product, f(x | y) f(y)."
        )


def _condition(means: list[E], matrix: Any, x: E) -> tuple[list[E], Any]:
    """The means and the covariance of the other variables, where the first is x."""
    slopes, shift = matrix[1:, 0] / matrix[:1, 0], x - means[0]
    moved = [mean + shift * slope for mean, slope in zip(means[1:], slopes, strict=True)]
    return moved, matrix[1:, 1:] - np.outer(slopes, matrix[0, 1:])


def _log_density(xs: Sequence[E], means: list[E], matrix: Any) -> E:
    if matrix.dtype != object:
        # With the inverse, each second derivative is a single number.
        inverse, shifts = np.linalg.inv(matrix), [x - m for x, m in zip(xs, means, strict=True)]
        halved = np.tril(inverse, -1) + np.diag(np.diag(inverse) / 2)
        rows = (add_up(s * h for s, h in zip(shifts, row, strict=True)) for row in halved.tolist())
        quadratic = add_up(shift * row for shift, row in zip(shifts, rows, strict=True))
        return -quadratic - 0.5 * np.linalg.slogdet(2 * math.pi * matrix)[1]
    terms = []
    for x in xs:
        terms.append((x - means[0]) ** 2 / matrix[0, 0] + log(2 * math.pi * matrix[0, 0]))
        means, matrix = _condition(means, matrix, x)
    return -0.5 * add_up(terms)


def _share(ends: tuple[Any, Any], mean: E, variance: Any) -> E:
    return normal_probability(*(standardised(lift(end), mean, sqrt(variance)) for end in ends))


def _nested(limits: Sequence[tuple[Any, Any]], means: list[E], matrix: Any) -> E:
    """The probability of a box: the last variable in closed form, the others by quadrature."""
    if len(limits) < 2:
        return _share(limits[0], means[0], matrix[0, 0]) if limits else ONE
    z, sigma = Symbol("z", column=True), sqrt(matrix[0, 0])
    rest = _nested(limits[1:], *_condition(means, matrix, means[0] + sigma * z))
    low, high = (standardised(lift(end), means[0], sigma) for end in limits[0])
    return integrate(exp(-0.5 * z * z) * rest, z, low, high) / ROOT_TWO_PI


def _cut_off(limits: Sequence[tuple[Any, Any]], means: list[E], matrix: Any) -> E:
    """The probability of a box in many variables, or NaN where it is not known exactly."""
    ends = [lift(end) for pair in limits for end in pair]
    if matrix.dtype != object and all(e.op == "constant" for e in (*ends, *means)):
        from scipy.stats import multivariate_normal

        scale = np.sqrt(np.diag(matrix))
        low, high = (np.array(ends, float).reshape(-1, 2).T - np.array(means, float)) / scale
        normal = multivariate_normal(cov=matrix / np.outer(scale, scale), abseps=1e-6)
        return lift(normal.cdf(high, lower_limit=low, rng=0))
    shares = [_share(pair, means[k], matrix[k, k]) for k, pair in enumerate(limits)]
    product = math.prod(shares, start=ONE)
    if matrix.dtype != object and not np.tril(matrix, -1).any():
        return product
    return product * join(_lost_together(limits, means, matrix) < _NEGLIGIBLE, 1, math.nan)


def _lost_together(limits: Sequence[tuple[Any, Any]], means: list[E], matrix: Any) -> E:
    """A bound on the chance that two variables lie outside at once, which a product gets wrong."""
    nearest = second = lift(math.inf)
    for k, pair in enumerate(limits):
        low, high = (standardised(lift(end), means[k], sqrt(matrix[k, k])) for end in pair)
        distance = minimum(-low, high)
        nearest, second = minimum(nearest, distance), minimum(second, maximum(nearest, distance))
    pairs = list(itertools.combinations(range(len(limits)), 2))
    squares = (matrix[i, j] ** 2 / (matrix[i, i] * matrix[j, j]) for i, j in pairs)
    widest = sqrt(2 + 2 * sqrt(functools.reduce(maximum, squares)))
    # Then their sum or their difference lies outside too.
    return minimum(
        2 * len(limits) * ndtr(-second), 4 * len(pairs) * ndtr(-(nearest + second) / widest)
    )


class MultivariateGaussian(PDF):
    """f ∝ exp(−½ (x − means)ᵀ covariance⁻¹ (x − means)); any entry may be an expression.

    >>> import pystatmodel as psm
    >>> x, y = psm.Observable("x"), psm.Observable("y")
    >>> model = psm.MultivariateGaussian([x, y], [0, 0], [[1, 0.5], [0.5, 1]])
    >>> round(model.integral({x: (0, None), y: (0, None)}), 6)
    0.333333
    """

    arrays = ("means", "covariance")
    never_negative = True

    def formula(self, xs: Sequence[E], means: Sequence[E], covariance: Any) -> E:
        n, rows = len(self.variables), [listed(row) for row in listed(covariance)]
        if len(listed(means)) != n or [len(row) for row in rows] != [n] * n:
            raise ValueError(
                f"A MultivariateGaussian of {n} variables takes {n} means and a {n} × {n} "
                f"covariance, not {len(listed(means))} and rows of {[len(row) for row in rows]}."
            )
        require_plain(self, [*listed(means), *(entry for row in rows for entry in row)])
        means, matrix = self._moments(self.variables)
        if matrix.dtype != object and not _is_covariance(matrix):
            raise ValueError(
                "The covariance of MultivariateGaussian must be symmetric and positive definite."
            )
        return exp(_log_density(self.variables, means, matrix))

    def _moments(self, variables: Sequence[Variable]) -> tuple[list[E], Any]:
        """Their means and covariance; the matrix holds plain numbers if it can."""
        index = [self.variables.index(v) for v in variables]
        means, rows = (listed(self.arguments[key]) for key in ("means", "covariance"))
        entries = [listed(rows[i])[j] for i in index for j in index]
        kind = float if all(entry.op == "constant" for entry in entries) else object
        return [means[i] for i in index], np.array(entries, kind).reshape(len(index), len(index))

    def conditions(self, **arguments: Any) -> dict[str, E]:
        (means, matrix), holds = self._moments(self.variables), ONE
        if matrix.dtype != object:
            return self._range_condition()
        for a, b in zip(matrix.ravel(), matrix.T.ravel(), strict=True):
            holds = holds if a is b else holds & (abs(a - b) <= 1e-8 * abs(a))
        while means:
            holds = holds & (matrix[0, 0] > 0)
            means, matrix = _condition(means, matrix, means[0])
        text = "the covariance must be symmetric and positive definite"
        return {text: holds, **self._range_condition()}

    def _range_condition(self) -> dict[str, E]:
        whole = {v: (v.lower, v.upper) for v in self.variables}
        if len(_bounded(whole)) <= _MOST_NESTED:
            return {}
        text = (
            f"with over {_MOST_NESTED} variables that have ends, all but one must have their ends "
            "over about 5 sigma from their mean: leave their ranges open"
        )
        return {text: self._whole_probability() >= 0}

    @memoised
    def _whole_probability(self) -> E:
        return self._integrated({v: (v.lower, v.upper) for v in self.variables})

    def shape_integral(self, box: Box) -> E:
        whole = box == {v: (v.lower, v.upper) for v in self.variables}
        return self._whole_probability() if whole else self._integrated(box)

    def _integrated(self, box: Box) -> E:
        kept, bounded = [v for v in self.variables if v not in box], _bounded(box)
        density = exp(_log_density(kept, *self._moments(kept)))
        if not bounded:
            return density
        means, matrix = self._moments([*kept, *bounded])
        for x in kept:
            means, matrix = _condition(means, matrix, x)
        method = _nested if len(bounded) <= _MOST_NESTED else _cut_off
        return density * method([box[v] for v in bounded], means, matrix)

    @memoised
    def _cholesky(self) -> Any:
        matrix = self._moments(self.variables)[1]
        if matrix.dtype != object:
            return np.linalg.cholesky(matrix)
        factor = np.full(matrix.shape, lift(0))
        for k in range(len(factor)):
            factor[k:, k] = [entry / sqrt(matrix[0, 0]) for entry in matrix[:, 0]]
            matrix = _condition([lift(0)] * len(matrix), matrix, lift(0))[1]
        return factor

    def _from_normal(self, z: Array, values: Resolved, given: Columns) -> Columns:
        factor, means = (
            self._cholesky(),
            self.numeric(listed(self.arguments["means"]), values, given),
        )
        return {
            v: means[i]
            + sum(self.numeric(factor[i, j], values, given) * z[:, j] for j in range(i + 1))
            for i, v in enumerate(self.variables)
        }

    def draw_all(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        return self._from_normal(rng.standard_normal((size, len(self.variables))), values, given)

    def cubature(self, values: Resolved, region: Region, row: Columns) -> Any:
        share = self.evaluate(self._whole_probability(), values, row)
        if region.keys() & set(self.variables) or share < 1 - 1e-6:
            return None
        z, weights = normal_cubature(len(self.variables))
        columns = self._from_normal(z, values, row)
        if len(columns) < 4:
            covariance = np.atleast_2d(np.cov(list(columns.values()), aweights=weights))
            scale = np.sqrt(np.diag(covariance))
            if np.linalg.eigvalsh(covariance / np.outer(scale, scale))[0] > 0.1:
                return None  # a grid resolves it, and also whatever it is mixed with
        return columns, weights * contains({}, columns)

    def representative_points(self) -> Sequence[Mapping[Variable, E]] | None:
        if _bounded({v: (v.lower, v.upper) for v in self.variables}):
            return None
        (means, matrix), n = self._moments(self.variables), len(self.variables)
        if matrix.dtype != object or is_known(*matrix.ravel()):
            return [dict(zip(self.variables, means, strict=True))]
        return [
            {v: m + sign * c for v, m, c in zip(self.variables, means, column, strict=True)}
            for column in self._cholesky().T
            for sign in (-math.sqrt(n), math.sqrt(n))
        ]


def _bounded(box: Box) -> list[Variable]:
    return [v for v, ends in box.items() if not all(is_infinite(lift(end)) for end in ends)]


def _is_covariance(matrix: Array) -> bool:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    symmetric = np.allclose(correlation, correlation.T, rtol=0, atol=1e-6)
    return symmetric and bool(np.linalg.eigvalsh(correlation)[0] > 1e-14)
