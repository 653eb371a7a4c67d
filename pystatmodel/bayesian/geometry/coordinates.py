"""Coordinates in which no parameter has a bound, and the posterior's density in them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import erf, erfinv, ndtr, ndtri

from ...expression import Expression, evaluate
from ...fitting import Minima, Objective, Smoothness
from ...fitting.matrices import Mask
from ...fitting.minimise import pose
from ...fitting.newton import descend
from ...fitting.objective import Array, Indices
from ...likelihood.objective import dense

_NUMBERS_AT_ONCE = 2**17


class Coordinates:
    """An increasing map from all real u to each parameter's range.

    x = lower + width · Φ(u) between two bounds, so that a flat density becomes a unit Gaussian;
    x = lower + eᵘ or upper − e⁻ᵘ beside one bound; and x = u without any.
    """

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        self.closed = has_lower & has_upper
        # A closed range is measured from the end nearer to zero, where numbers are finest, or
        # from zero itself if that is the middle of a vast one.
        downwards = has_upper & ~(abs(lower) <= abs(upper))
        self._centred = self.closed & (lower == -upper) & (upper > 1e6)
        self._side = np.where(downwards, -1.0, 1.0)
        self._origin = np.where(downwards, upper, np.where(has_lower & ~self._centred, lower, 0.0))
        width = np.where(self.closed, upper - lower, 0.0)
        self._span = self._side * width
        self._open = 1.0 * ~(has_lower | has_upper)
        # ln dx/du is a polynomial in u, with these coefficients.
        self._constant = np.log(np.where(self.closed, width / math.sqrt(2 * math.pi), 1.0))
        self.linear = 1.0 * has_lower - has_upper
        self.quadratic = -0.5 * self.closed
        self._all_closed, self._any_closed = bool(self.closed.all()), bool(self.closed.any())
        self._any_centred = bool(self._centred.any())

    def log_slopes(self, u: Array) -> Array:
        """ln dx/du."""
        return self._constant + u * (self.linear + self.quadratic * u)

    def to_bounded(self, u: Array, slopes: Array | None = None) -> Array:
        x = self._origin
        if not self._all_closed:
            slopes = np.exp(self.log_slopes(u)) if slopes is None else slopes
            x = x + self.linear * slopes + self._open * u
        if not self._any_closed:
            return x
        shares = ndtr(self._side * u)
        if self._any_centred:
            shares = np.where(self._centred, erf(u / math.sqrt(2)) / 2, shares)
        return np.maximum(np.minimum(x + self._span * shares, self.upper), self.lower)

    def from_bounded(self, x: Array) -> Array:
        """The inverse: infinite on a bound, and NaN beyond."""
        with np.errstate(all="ignore"):
            offset = x - self._origin
            shares = offset / self._span
            closed = np.where(
                self._centred, math.sqrt(2) * erfinv(2 * shares), self._side * ndtri(shares)
            )
            one_sided = self.linear * np.log(self.linear * offset)
            return np.where(self.closed, closed, np.where(self._open, x, one_sided))

    def crushed(self, u: Array, start: Array) -> Mask:
        """Whether these lie so near a bound that it is rounding which ends a descent."""
        inwards, first = self._side * u, self._side * start
        closed = (inwards > 8) | (inwards < np.minimum(-16, first - 4))
        return np.where(self.closed, closed, self.linear * (u - start) < -80)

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
        if points.size > _NUMBERS_AT_ONCE:
            parts = np.array_split(points, 1 + points.size // _NUMBERS_AT_ONCE)
            return np.concatenate([self.value(part) for part in parts])
        log_slopes = self.coordinates.log_slopes(points)
        values = self.inner.value(self.coordinates.to_bounded(points)) - log_slopes.sum(axis=1)
        return np.fmin(values, np.inf)

    def along(self, origin: Array, k: int, positions: Array) -> tuple[Array, Array]:
        """The values as coordinate k alone moves; and its ln dx/du."""
        own = Coordinates(self.coordinates.lower[k : k + 1], self.coordinates.upper[k : k + 1])
        points = np.tile(self.coordinates.to_bounded(origin), (len(positions), 1))
        points[:, k], log_slopes = own.to_bounded(positions), own.log_slopes(positions)
        offset = self.coordinates.log_slopes(origin).sum() - own.log_slopes(origin[k : k + 1])
        return self.inner.value(points) - log_slopes - offset, log_slopes

    def descend(self, starts: Array, held: Mask | None = None, passes: int = 60) -> Minima:
        """Go down from each start. By default, only what derivatives say nothing of is held."""
        if held is None:
            held = np.zeros(starts.shape[1], dtype=bool)
            held[list(self.rough)] = self.smoothness == Smoothness.JUMPS
        return descend(*pose(self, starts, fixed=held), 1e-4, passes)

    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        c = self.coordinates
        log_slopes = c.log_slopes(points)
        slopes = np.exp(log_slopes)
        values, gradient = self.inner.gradient(c.to_bounded(points, slopes))
        pushed = gradient * slopes - (c.linear - c.closed * points)
        return np.fmin(values - np.add.reduce(log_slopes, 1), np.inf), pushed

    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._pushed(self.inner.hessian, points)

    def information(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        return self._pushed(self.inner.information, points)

    def second_order(self, points: Array) -> tuple[Array, Array, Array]:
        """As `hessian`, but finite, and with the information where the Hessian misses corners."""
        kinked = self.smoothness == Smoothness.KINKS
        values, gradients, matrices = (self.information if kinked else self.hessian)(points)
        gradients = np.where(np.isfinite(gradients), gradients, 0.0)
        return values, gradients, np.where(abs(matrices) < 1e250, matrices, 0.0)

    def _pushed(self, method: Any, points: Array) -> tuple[Array, Array, Array]:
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
