"""Recognises a posterior that belongs to a standard family.

The logarithm of such a density is a linear combination of a few known functions, such as ln p and
ln(1 − p). They are fitted to the posterior at points near its mode and far from it, and must match
to rounding. So it does not matter how the model was written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..fitting.objective import Array
from ..model import PDF, Beta, Dirichlet, Gamma, Gaussian, MultivariateGaussian, Parameter, Product
from .target import Target

#: The mismatch allowed in the log-density: absolute, and relative to its size.
_ABSOLUTE, _RELATIVE = 1e-6, 1e-10
_MOST_PARAMETERS = 50


def closed_form(target: Target) -> PDF:
    found, parameters = target.survey(True), target.parameters
    n, rng = len(parameters), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        if n <= _MOST_PARAMETERS:
            count = 200 + 2 * n * n
            points = np.vstack([found.modes.draw(count, rng), found.cover().draw(count, rng)])
            # Very near an upper bound, rounding would spoil the logarithms.
            points = points[~(target.coordinates.closed & (points > 5)).any(axis=1)]
            points = found.space.parameters_at(points)
            centre = found.space.parameters_at(found.modes.centres[0])
            values = target.objective.value(points)
            for family in (_independent, _multivariate_gaussian, _dirichlet):
                pdf = family(target, centre, points, values)
                if pdf is not None and _matches(pdf, parameters, points, values):
                    return pdf
    raise ValueError(
        "This posterior has no closed form here: it is not a beta, gamma, Gaussian or Dirichlet "
        "distribution, nor a product of those. Use run() for draws, or map() for its Gaussian "
        "approximation."
    )


def _tolerance(values: Array) -> Array:
    return _ABSOLUTE * (1 + (values - values.min()) / 10) + _RELATIVE * abs(values)


def _coefficients(features: Sequence[Array], values: Array) -> Array | None:
    """c such that −values = constant + Σ c · feature, if there is one."""
    design = np.column_stack([np.ones(len(values)), *features])
    usable = np.isfinite(values) & np.isfinite(design).all(axis=1)
    if usable.sum() < 2 * design.shape[1]:
        return None
    tolerance = _tolerance(values[usable])
    design, wanted = design[usable] / tolerance[:, None], -values[usable] / tolerance
    units = np.linalg.norm(design, axis=0)
    solution = np.linalg.lstsq(design / units, wanted, rcond=1e-15)[0] / units
    return solution[1:] if np.all(abs(design @ solution - wanted) < 1) else None


def _matches(pdf: PDF, parameters: Sequence[Parameter], points: Array, values: Array) -> bool:
    """Whether the two differ by a constant factor, and vanish in the same places."""
    columns = dict(zip(parameters, np.ascontiguousarray(points.T), strict=True))
    log_density = pdf.evaluate(pdf.log_density(), {}, columns)
    finite = np.isfinite(values)
    if np.any(log_density[~finite] > log_density[finite].max() - 30):
        return False
    difference = (log_density + values)[finite]
    return bool(np.all(abs(difference - np.median(difference)) < 30 * _tolerance(values[finite])))


def _tidy(value: Any) -> Any:
    """Rounded to the digits that the fit gives, so that 8 is not 7.9999999999."""
    if np.ndim(value):
        return [_tidy(item) for item in value]
    short = float(f"{value:.6g}")
    return short if abs(short - value) < 1e-7 * abs(value) else float(value)


def _single(x: Parameter, centre: float, points: Array, values: Array) -> PDF | None:
    offsets = points - centre
    if (c := _coefficients([offsets, offsets**2], values)) is not None and _bends(c[1], offsets):
        return Gaussian(x, *_tidy([centre - c[0] / (2 * c[1]), (-2 * c[1]) ** -0.5]))
    candidates: list[tuple[Callable[..., PDF], list[Array], Callable[[Array], list[float]]]] = [
        (Gamma, [np.log(points), offsets], lambda c: [c[0] + 1, -1 / c[1]]),
        (Beta, [np.log(points), np.log1p(-points)], lambda c: [c[0] + 1, c[1] + 1]),
    ]
    # With no failures, p^k suits both; between 0 and 1 it is a beta distribution.
    for family, features, arguments in candidates[:: -1 if points.max() <= 1 else 1]:
        if (c := _coefficients(features, values)) is not None and min(arguments(c)) > 0:
            return family(x, *_tidy(arguments(c)))
    return None


def _bends(curvature: float, offsets: Array) -> bool:
    return bool(-curvature * np.median(offsets**2) > 1e-7)


def _independent(target: Target, centre: Array, points: Array, values: Array) -> PDF | None:
    factors = []
    for k, x in enumerate(target.parameters):
        line = np.where(np.arange(len(centre)) == k, points, centre)
        factor = _single(x, centre[k], points[:, k], target.objective.value(line))
        if factor is None:
            return None
        factors.append(factor)
    return factors[0] if len(factors) == 1 else Product(factors)


def _multivariate_gaussian(
    target: Target, centre: Array, points: Array, values: Array
) -> PDF | None:
    n, offsets = len(centre), (points - centre).T
    rows, columns = np.triu_indices(n)
    c = _coefficients([*offsets, *(offsets[rows] * offsets[columns])], values)
    if c is None or n == 1:
        return None
    precision = np.zeros((n, n))
    precision[rows, columns] = -c[n:]
    precision += precision.T
    if not all(map(_bends, -np.diag(precision), offsets)) or np.linalg.slogdet(precision)[0] <= 0:
        return None
    covariance = np.linalg.inv(precision)
    means, covariance = centre + covariance @ c[:n], (covariance + covariance.T) / 2
    return MultivariateGaussian(target.parameters, _tidy(means), _tidy(covariance))


def _dirichlet(target: Target, centre: Array, points: Array, values: Array) -> PDF | None:
    c = _coefficients([*np.log(points.T), np.log1p(-points.sum(axis=1))], values)
    return None if c is None or c.min() <= -1 else Dirichlet(target.parameters, _tidy(c + 1))
