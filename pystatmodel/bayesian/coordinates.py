"""Coordinates in which no parameter has a bound, and the posterior's density in them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..expression import Expression, evaluate
from ..fitting import Objective, Smoothness
from ..fitting.objective import Array, Indices
from ..likelihood.objective import dense

_ROWS_AT_ONCE = 16384


class Coordinates:
    """An increasing map from all real u to each parameter's range.

    x = lower + width · Φ(u) between two bounds, so that a flat density becomes a unit Gaussian;
    x = lower + eᵘ or upper − e⁻ᵘ beside one bound; and x = u without any.
    """

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        self.closed = has_lower & has_upper
        self._origin = np.where(has_lower, lower, np.where(has_upper, upper, 0.0))
        self._width = np.where(self.closed, upper - lower, 0.0)
        self._open = 1.0 * ~(has_lower | has_upper)
        # ln dx/du is a polynomial in u, with these coefficients.
        self._constant = np.log(np.where(self.closed, self._width / math.sqrt(2 * math.pi), 1.0))
        self.linear = 1.0 * has_lower - has_upper
        self.quadratic = -0.5 * self.closed
        self._all_closed, self._any_closed = bool(self.closed.all()), bool(self.closed.any())

    def log_slopes(self, u: Array) -> Array:
        """ln dx/du."""
        return self._constant + u * (self.linear + self.quadratic * u)

    def to_bounded(self, u: Array, slopes: Array | None = None) -> Array:
        if self._all_closed:
            return np.minimum(self._origin + self._width * ndtr(u), self.upper)
        slopes = np.exp(self.log_slopes(u)) if slopes is None else slopes
        x = self._origin + self.linear * slopes + self._open * u
        return np.minimum(x + self._width * ndtr(u), self.upper) if self._any_closed else x

    def from_bounded(self, x: Array) -> Array:
        """The inverse: infinite on a bound, and NaN beyond."""
        with np.errstate(all="ignore"):
            offset = x - self._origin
            one_sided = self.linear * np.log(self.linear * offset)
            return np.where(
                self.closed, ndtri(offset / self._width), np.where(self._open, x, one_sided)
            )

    def inside(self, x: Array) -> Array:
        """As `from_bounded`, with values on or beyond a bound moved a little way in."""
        u = self.from_bounded(np.clip(x, self.lower, self.upper))
        return np.nan_to_num(u, nan=0.0, posinf=3.0, neginf=-3.0)


class Space(Objective):
    """−ln of the posterior's density in unbounded coordinates, Jacobian included.

    `outputs` gives those parameters that are not inputs of `inner` themselves, by position, as
    expressions of its inputs; `constants` holds the other symbols in them.
    """

    def __init__(
        self,
        inner: Objective,
        coordinates: Coordinates,
        inputs: tuple[Any, ...] = (),
        outputs: Mapping[int, Expression] | None = None,
        constants: Mapping[Any, float] | None = None,
    ) -> None:
        self.inner, self.coordinates = inner, coordinates
        self.inputs, self.outputs, self.constants = inputs, outputs or {}, constants or {}
        self.names, self.events = inner.names, inner.events
        self.smoothness, self.rough = inner.smoothness, inner.rough
        self.start = coordinates.inside(inner.start)
        self.lower, self.upper = np.full((2, len(self.names)), [[-np.inf], [np.inf]])

    def parameters_at(self, points: Array) -> Array:
        """The parameters' values, for points of shape (…, n)."""
        x = self.coordinates.to_bounded(points)
        if self.outputs:
            known = {**self.constants, **dict(zip(self.inputs, x.T.copy(), strict=True))}
            x.T[list(self.outputs)] = evaluate(list(self.outputs.values()), known)
        return x

    def value(self, points: Array, which: Indices | None = None) -> Array:
        if len(points) > _ROWS_AT_ONCE:
            parts = np.array_split(points, 1 + len(points) // _ROWS_AT_ONCE)
            return np.concatenate([self.value(part) for part in parts])
        log_slopes = self.coordinates.log_slopes(points)
        values = self.inner.value(self.coordinates.to_bounded(points)) - log_slopes.sum(axis=1)
        return np.fmin(values, np.inf)

    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        c = self.coordinates
        log_slopes = c.log_slopes(points)
        slopes = np.exp(log_slopes)
        values, gradient = self.inner.gradient(c.to_bounded(points, slopes))
        pushed = gradient * slopes - (c.linear - c.closed * points)
        return np.fmin(values - np.add.reduce(log_slopes, 1), np.inf), pushed

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._second_order(self.inner.hessian, points)

    def information(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._second_order(self.inner.information, points)

    def curvature(self, points: Array) -> Array:
        """The best matrix there is: the information where the Hessian misses corners."""
        kinked = self.smoothness == Smoothness.KINKS
        matrices = (self.information if kinked else self.hessian)(points)[2]
        return np.where(np.isfinite(matrices), matrices, 0.0)

    def _second_order(self, method: Any, points: Array) -> tuple[Array, Array, Array]:
        c = self.coordinates
        log_slopes, growth = c.log_slopes(points), c.linear - c.closed * points
        slopes = np.exp(log_slopes)
        values, gradient, found = method(c.to_bounded(points, slopes))
        found = np.array([dense(m) for m in found]) if self.inner.sparse else found
        matrices = found * slopes[:, :, None] * slopes[:, None, :]
        diagonal = np.arange(points.shape[1])
        matrices[:, diagonal, diagonal] += gradient * slopes * growth + c.closed
        values = np.fmin(values - log_slopes.sum(axis=1), np.inf)
        return values, gradient * slopes - growth, matrices
