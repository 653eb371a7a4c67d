"""Mixtures of multivariate Student's t distributions, which stand in for a posterior."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from ...fitting.objective import Array

_NUMBERS_AT_ONCE = 2**16


def log_sum(terms: Array) -> Any:
    """ln Σ exp along the first axis; −inf for nothing."""
    peak = np.nan_to_num(terms.max(axis=0), neginf=0.0)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(terms - peak).sum(axis=0))


class Students:
    """Component k is centres[k] + factors[k] @ t, with t a standard Student's t of dofs[k]."""

    def __init__(self, centres: Any, factors: Any, weights: Any, dofs: Any) -> None:
        self.centres, self.factors = np.asarray(centres), np.asarray(factors)
        self.weights = np.asarray(weights) / np.sum(weights)
        self.dofs = np.broadcast_to(np.asarray(dofs, float), self.weights.shape)
        self.size = n = self.centres.shape[1]
        self.inverses = np.linalg.inv(self.factors)
        self._whitening = self.inverses.reshape(-1, n)
        self._offsets = (self.inverses @ self.centres[..., None]).reshape(-1, 1)
        self.log_volumes = np.linalg.slogdet(self.factors)[1]
        shape = gammaln((self.dofs + n) / 2) - gammaln(self.dofs / 2)
        norms = shape - n / 2 * np.log(math.pi * self.dofs) - self.log_volumes
        self._log_heights = (np.log(np.maximum(self.weights, 1e-300)) + norms)[:, None]

    def __len__(self) -> int:
        return len(self.weights)

    def joined(self, other: Students, share: float) -> Students:
        """Both mixtures, with this share for `other`."""
        return Students(
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.factors, other.factors]),
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.dofs, other.dofs]),
        )

    def first(self, count: int) -> Students:
        parts = self.centres, self.factors, self.weights, self.dofs
        return Students(*(part[:count] for part in parts))

    def hull(self) -> Students:
        """One component that spans all of these, whatever their weights."""
        offsets = self.centres - (centre := self.centres.mean(axis=0))
        roots = np.concatenate([offsets, self.factors.mT.reshape(-1, self.size)])
        return Students([centre], [root_of(roots / math.sqrt(len(self)))], [1], self.dofs[0])

    def distances(self, points: Array) -> Array:
        """The squared distance from each centre to each point, in its own units: (K, B)."""
        if len(points) > (most := max(_NUMBERS_AT_ONCE // len(self._whitening), 32)):
            parts = (self.distances(points[k : k + most]) for k in range(0, len(points), most))
            return np.concatenate(list(parts), axis=1)
        standard = (self._whitening @ points.T - self._offsets).reshape(len(self), self.size, -1)
        return np.einsum("kib,kib->kb", standard, standard)

    def log_parts(self, points: Array) -> Array:
        """ln(weight · density) of each component at each point: (K, B)."""
        dofs = self.dofs[:, None]
        return self._log_heights - (dofs + self.size) / 2 * np.log1p(self.distances(points) / dofs)

    def log_density(self, points: Array) -> Array:
        parts = self.log_parts(points)
        peak = parts.max(axis=0)
        return peak + np.log(np.exp(parts - peak).sum(axis=0))

    def shares(self, points: Array) -> Array:
        """The probability that each point came from each component: (K, B)."""
        parts = self.log_parts(points)
        relative = np.exp(parts - parts.max(axis=0))
        return relative / relative.sum(axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        labels = pick(self.weights, rng.random(count))
        dofs = self.dofs[labels]
        points = rng.standard_normal((count, self.size))
        points *= np.sqrt(dofs / rng.chisquare(dofs))[:, None]
        for k in np.unique(labels):
            rows = labels == k
            points[rows] = self.centres[k] + points[rows] @ self.factors[k].T
        return points

    def refitted(self, points: Array, weights: Array) -> Students:
        """Expectation-maximisation on weighted points. Those that hold few keep their shape."""
        shares = self.shares(points)
        centres, factors, n = self.centres.copy(), self.factors.copy(), self.size
        effective = (shares @ weights) ** 2 / np.maximum(shares @ weights**2, 1e-300)
        for k in np.flatnonzero(effective > min(30 * n, 150)):
            standard = (points - centres[k]) @ self.inverses[k].T
            pull = shares[k] * weights / (self.dofs[k] + np.sum(standard**2, axis=1))
            pull /= pull.sum()
            standard -= (middle := pull @ standard)
            centres[k] += factors[k] @ middle
            factors[k] = factors[k] @ shrunk_factor((standard.T * pull) @ standard, effective[k])
        gains = np.ones(len(self))
        for _ in range(3):
            totals = gains * (shares @ (weights / (gains @ shares)))
            gains = (0.88 * totals / totals.sum() + 0.12 / len(self)) / self.weights
        return Students(centres, factors, gains * self.weights, self.dofs)


def root_of(rows: Array) -> Array:
    """A square root of rowsᵀ rows, which keeps its digits however unlike the scales are."""
    return np.transpose(np.linalg.qr(rows, "r"))


def pick(weights: Array, levels: Any) -> Any:
    """The index at which the running sum of `weights`, which add up to one, passes each level."""
    return weights[:-1].cumsum().searchsorted(levels, "right")


def shrunk_factor(covariance: Array, effective: float) -> Array:
    """A root of a covariance that was estimated where the unit matrix was expected.

    Variances and correlations are each drawn towards that as far as their noise warrants, after
    Schäfer and Strimmer (2005).
    """
    n = len(covariance)
    trust = effective / (effective + 5)
    variances = np.maximum(np.diag(covariance), 1e-300)
    off_diagonal = covariance / np.sqrt(np.outer(variances, variances)) * (1 - np.eye(n))
    noise = n * (n - 1) / effective
    kept = min(trust, max(0.0, 1 - noise / max(np.sum(off_diagonal**2), 1e-300)))
    widths = np.sqrt(trust * variances + (1 - trust) * np.maximum(variances, 0.25) ** 0.5)
    return widths[:, None] * np.linalg.cholesky(np.eye(n) + kept * off_diagonal)
