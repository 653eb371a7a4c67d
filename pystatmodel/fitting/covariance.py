"""Errors and covariances from the curvature at a minimum."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import factors, matrices
from .matrices import SMALL, Mask
from .native import inverse_roots
from .objective import Array
from .problem import Minima

#: A variance this many times the one with all other parameters held is lost in rounding.
MOST_INFLATION = 1e11
#: A parabola whose vertex is this many variances beyond a bound says nothing about the inside.
REMOTE = 1e8


class Spread(NamedTuple):
    """A covariance as RᵀR, so that a large one is multiplied out only if it is wanted."""

    root: Any
    #: NaN for a parameter that has no error.
    variances: Array
    #: Free parameters with no curvature at all.
    idle: Mask
    #: Parameters that move along a flat or falling direction.
    degenerate: Mask
    #: The greatest ratio of a variance to that with all other parameters held.
    inflation: float

    def covariance(self) -> Array:
        result = self.root.T @ self.root
        result = result if isinstance(result, np.ndarray) else result.toarray()
        np.fill_diagonal(result, self.variances)
        return result


def _inverse_root(minima: Minima, used: Mask, most_inflation: float) -> tuple[Any, Array, float]:
    """For the block `used` of one Hessian: R (None if none), the variances and the inflation."""
    if len(used) <= SMALL:
        (root,), (variances,), (inflation,) = inverse_roots(minima.hessian, used[None])
    else:
        variances = scale = np.where(used, matrices.diagonal(minima.hessian)[0] ** -0.5, 0.0)
        if not np.isfinite(scale).all():
            return None, variances, np.inf
        factor = factors.factorise(matrices.scaled(minima.hessian, scale[None], 1.0)[0])
        if not factor.pivot > 0:
            return None, variances, np.inf
        root = factor.inverse_root()
        inflations = (root * root).sum(axis=0)
        root, variances, inflation = root * scale, inflations * scale * scale, inflations.max()
    return (root, variances, inflation) if inflation < most_inflation else (None, variances, np.inf)


def spread(minima: Minima, ignored: Mask | None = None, most: float = MOST_INFLATION) -> Spread:
    """The covariance of a batch of one, leaving out the parameters `ignored`.

    It is the inverse Hessian where there is one. At a bound there need not be: the parameters
    inside then have the covariance with those on a bound held, and each of those has as its error
    the distance over which the function rises by a half.
    """
    free = minima.free[0] if ignored is None else minima.free[0] & ~ignored
    curvature, slope = matrices.diagonal(minima.hessian)[0], abs(minima.gradient[0])
    bound = minima.at_bound[0] & free & ((slope > 0) | (curvature != 0))
    idle = free & (curvature == 0) & ~bound
    used = free & ~idle
    degenerate = np.zeros(len(free), dtype=bool)
    root, variances, inflation = _inverse_root(minima, used, most)
    if np.count_nonzero(bound) and (root is None or (slope**2 * variances)[bound].max() > REMOTE):
        root, variances, inflation = _inverse_root(minima, used & ~bound, most)
        if root is not None:
            coupling = root @ minima.hessian[0][:, np.flatnonzero(bound)]
            explained = (coupling * coupling).sum(axis=0)
            variances[bound] = _one_sided(slope[bound], curvature[bound], explained, most)
            degenerate = bound & np.isnan(variances)
    if root is None:
        degenerate = _flat_parameters(minima, used & ~bound, most)
        root, variances = np.full((1, len(free)), np.nan), np.full(len(free), np.nan)
    return Spread(
        root, np.where(used & ~degenerate, variances, np.nan), idle, degenerate, inflation
    )


def _one_sided(slope: Array, curvature: Array, explained: Array, most_inflation: float) -> Array:
    """The square of the distance from a bound over which the profile rises by a half."""
    profiled = curvature - explained
    profiled = np.where(profiled * most_inflation > abs(curvature), profiled, 0.0)
    flat = (profiled == 0) & (slope**2 <= 1e-12 * abs(curvature))
    return np.where(flat, np.nan, (abs(slope) + np.sqrt(slope**2 + profiled)) ** -2.0)


def _flat_parameters(minima: Minima, used: Mask, most_inflation: float) -> Mask:
    curvature = matrices.diagonal(minima.hessian)
    scale = np.where(used, abs(curvature) ** -0.5, 0.0)
    unit = matrices.scaled(minima.hessian, scale, np.where(used & (curvature < 0), -1.0, 1.0))
    if unit.ndim == 3 and len(used) <= 300:
        eigenvalues, axes = np.linalg.eigh(np.nan_to_num(unit[0]))
        flat = eigenvalues <= max(eigenvalues[0], 1 / most_inflation)
        weights = (axes[:, flat] ** 2).sum(axis=1)
    else:
        weights = factors.softest(unit[0])[1] ** 2
    return used & (weights >= 1e-4 * weights.max())


def covariances(minima: Minima) -> tuple[Array, Mask]:
    """The (B, n, n) covariances of a batch, and the rows in which they can be trusted.

    A parameter without an error (held, unused, or undetermined because another is at a bound) has
    NaN on the diagonal and zeros beside it. Rows that cannot be trusted are all NaN.
    """
    count, n = minima.points.shape
    result, ok = np.full((count, n, n), np.nan), minima.converged.copy()
    if not (n and count):
        return result, ok
    curvature, slope = matrices.diagonal(minima.hessian), minima.gradient
    bound = minima.at_bound & ((slope != 0) | (curvature != 0))
    idle = minima.free & (curvature == 0) & ~bound
    used = minima.free & ~idle
    ok &= bound.any(axis=1) | ~idle.any(axis=1)
    with np.errstate(all="ignore"):
        if n > SMALL:
            for row in np.flatnonzero(ok):
                result[row] = spread(minima.take([row])).covariance()
        else:
            result[ok] = _inverses(minima.hessian[ok], used[ok])
            remote = bound & ~(slope**2 * matrices.diagonal(result) <= REMOTE)
            rows = np.flatnonzero(ok & remote.any(axis=1))
            if rows.size:
                hessian = minima.hessian[rows]
                inner = _inverses(hessian, (used & ~bound)[rows])
                explained = (hessian * (inner @ hessian)).sum(axis=1)
                variances = _one_sided(slope[rows], curvature[rows], explained, MOST_INFLATION)
                result[rows] = matrices.add_diagonal(inner, np.where(bound[rows], variances, 0.0))
    ok &= (np.isfinite(matrices.diagonal(result)) | ~used).all(axis=1)
    result.reshape(count, -1)[:, :: n + 1][~used] = np.nan
    result[~ok] = np.nan
    return result, ok


def _inverses(hessian: Array, used: Mask) -> Array:
    """The inverses of the blocks `used` of small matrices; all NaN where there is none."""
    roots, _, inflations = inverse_roots(hessian, used)
    result = roots.swapaxes(1, 2) @ roots
    result[~(inflations < MOST_INFLATION)] = np.nan
    return result
