"""Each sample's response to each scalar input, with its first two derivatives."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import polynomial

from ...fitting.objective import Array
from .modifiers import NormFactor, NormSys

_DEGREE = 6
_BASIS = np.eye(_DEGREE + 1)
#: Takes a polynomial's coefficients to those of itself and of its two derivatives.
_DERIVE = np.array([np.pad(polynomial.polyder(_BASIS, k), ((0, k), (0, 0))) for k in range(3)])
#: From value, slope and curvature at −1 and at +1, and the value at 0, to the coefficients.
_FROM_ENDS = np.linalg.inv(
    [*(x ** np.arange(_DEGREE + 1) @ _DERIVE[k] for x in (-1.0, 1.0) for k in range(3)), _BASIS[0]]
)
#: The polynomial that stands for |α| between −1 and 1.
_ROUNDED_ABS = np.array([0, 0, 15, 0, -10, 0, 3]) / 8


class Responses:
    """A table of factors f[input, sample], each a polynomial in its input for |α| ≤ 1.

    An extra last column holds the rounded |α| by which a histosys bends: its shift is
    α (up − down) / 2 + |α| (up + down − 2 nominal) / 2.
    """

    def __init__(
        self,
        is_alpha: Array,
        samples: int,
        entries: list[tuple[int, int, NormFactor | NormSys]],
    ) -> None:
        inputs = len(is_alpha)
        logs = np.zeros((2, inputs, samples))
        factors = []
        for row, column, modifier in entries:
            if isinstance(modifier, NormSys):
                logs[:, row, column] = modifier.down, modifier.up
            else:
                factors.append((row, column))
        down, up = np.where(logs > 0, logs, 1.0)
        #: f = exp(α × rate) beyond −1 and beyond +1.
        self._rates = low, high = np.array([-np.log(down), np.log(up)])
        # Written as differences from 1, so that an absent modifier is exactly 1.
        ends = [down - 1, down * low, down * low**2, up - 1, up * high, up * high**2]
        coefficients = np.empty((inputs, samples + 1, _DEGREE + 1))
        coefficients[:, :-1] = np.stack(ends, axis=-1) @ _FROM_ENDS[:, :-1].T
        coefficients[:, :-1, 0] = 1.0
        coefficients[:, -1] = _ROUNDED_ABS
        for row, column in factors:
            coefficients[row, column] = _BASIS[1]
        derived = np.einsum("dij,ksj->kids", _DERIVE, coefficients)
        self._coefficients = derived.reshape(inputs, _DEGREE + 1, 3 * (samples + 1))
        self._columns = samples + 1
        self._reach = np.where(is_alpha, 1.0, np.inf)[:, None]

    def __call__(self, x: Array, orders: int) -> Array:
        """(inputs, points, orders, samples + 1) derivatives of order 0 up, for (inputs, points)."""
        powers = np.empty((_DEGREE + 1, *x.shape))
        powers[0], powers[1] = 1.0, x
        np.multiply(x, x, out=powers[2])
        np.multiply(powers[1:3], powers[2], out=powers[3:5])
        np.multiply(powers[3:5], powers[2], out=powers[5:])
        used = self._coefficients[:, :, : orders * self._columns]
        table = (powers.transpose(1, 2, 0).copy() @ used).reshape(*x.shape, orders, self._columns)
        rows, points = np.nonzero(abs(x) > self._reach)
        if len(rows):
            alpha = x[rows, points]
            rates = self._rates[(alpha > 0).view(np.int8), rows]
            outside = np.zeros((len(rows), 3, self._columns))
            outside[:, 0, :-1] = factor = np.exp(alpha[:, None] * rates)
            outside[:, 1, :-1] = slope = factor * rates
            outside[:, 2, :-1] = slope * rates
            outside[:, 0, -1], outside[:, 1, -1] = abs(alpha), np.sign(alpha)
            table[rows, points] = outside[:, :orders]
        return table
