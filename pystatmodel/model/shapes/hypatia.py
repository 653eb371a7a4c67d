"""`Hypatia`: a mass peak whose resolution differs, unseen, from event to event."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...expression import ZERO, Symbol, derivative, grid_sum, integrate, substitute
from ...expression import Expression as E
from ...expression.operations import arcsinh, detach, exp, join, log, log1p, minimum, sqrt
from ..pdf import PDF
from .areas import overlap, power_tail_area, reach, standardised

_NODES = 64
#: The integrand of a Bessel function is followed until its logarithm has dropped by this much.
_DROP = 25
_Z, _NODE = Symbol("z", column=True), Symbol("node", column=True)


def scaled_bessel_k(order: E, x: E) -> E:
    """2 eˣ K(order, x) = ∫ exp(order · t − x (cosh t − 1)) dt, by the trapezoidal rule.

    Unlike a library's function, this has exact derivatives in the order.
    """
    order = join(order < 0, -order, order)
    peak, steep = arcsinh(order / x), (sqrt(x * x + order * order) + order) / 2
    gentle = x * x / (4 * steep)
    first = detach(peak - minimum(reach(steep, _DROP), log1p(reach(gentle, _DROP))))
    step = detach((peak + log1p(reach(steep, _DROP)) - first) / (_NODES - 1))
    top = detach(order * peak - order * order / (2 * steep - order + x))
    t = first + step * _NODE
    grown = exp(t)
    body = exp(order * t - top - 0.5 * x * ((grown - 1) ** 2 / grown))
    return exp(top) * (step * grid_sum(body, _NODE, np.arange(_NODES)))


def _core(lambda_: E, zeta: E, tilt: E) -> E:
    """The generalised hyperbolic density of _Z, up to a factor; `tilt` is beta · sigma."""
    order = lambda_ - 0.5
    student = exp(tilt * _Z + order * log1p(_Z * _Z))
    if zeta is ZERO:
        return student
    ratio = scaled_bessel_k(lambda_ + 1, zeta) / (zeta * scaled_bessel_k(lambda_, zeta))
    excess = _Z * _Z * ratio
    root = sqrt(1 + excess)
    outline = exp(tilt * _Z + order * log(root) - zeta * excess / (root + 1))
    return join(zeta > 0, outline * scaled_bessel_k(order, zeta * root), student)


class _Tail(NamedTuple):
    """height · (1 + ratio (u − start))^(−n), with u the distance from the centre in sigmas."""

    start: E
    n: E
    ratio: E
    height: E

    @classmethod
    def meeting(cls, core: E, side: int, start: E, n: E) -> _Tail:
        height, slope = (substitute(e, {_Z: side * start}) for e in (core, derivative(core, _Z)))
        return cls(start, n, -side * slope / (n * height), height)


class Hypatia(PDF):
    """A generalised hyperbolic core with a power-law tail on each side (arXiv:1312.5000).

    With d = x − mu the core is (δ² + d²)^(ν/2) exp(beta d) K_ν(zeta √(1 + d²/δ²)), where
    ν = `lambda_` − ½ and δ² = sigma² zeta K_λ(zeta) / K_λ₊₁(zeta). For zeta = 0 it is
    (1 + d² / sigma²)^ν exp(beta d). The tails meet it with equal slope, `a_left` sigma below `mu`
    and `a_right` sigma above.

    >>> import pystatmodel as psm
    >>> x = psm.Observable("x", -8, 8)
    >>> round(psm.Hypatia(x, -1.2, 0.8, 0.15, 1.1, 0.3, 2, 3, 2.5, 4).pdf(0.4), 6)
    0.46766
    """

    positive = ("sigma", "a_left", "n_left", "a_right", "n_right")
    non_negative = ("zeta",)
    never_negative = True

    def _pieces(self) -> tuple[E, _Tail, _Tail]:
        a = self.arguments
        core = _core(a["lambda_"], a["zeta"], a["beta"] * a["sigma"])
        left = _Tail.meeting(core, -1, a["a_left"], a["n_left"])
        return core, left, _Tail.meeting(core, 1, a["a_right"], a["n_right"])

    def formula(
        self,
        x: E,
        lambda_: E,
        zeta: E,
        beta: E,
        sigma: E,
        mu: E,
        a_left: E,
        n_left: E,
        a_right: E,
        n_right: E,
    ) -> E:
        core, left, right = self._pieces()
        z = standardised(x, mu, sigma)
        near = _Tail(*(join(z < 0, a, b) for a, b in zip(left, right, strict=True)))
        past = join(z < 0, -z, z) - near.start
        tail = near.height * exp(-near.n * log(1 + near.ratio * past))
        return join((z < -left.start) | (z > right.start), tail, substitute(core, {_Z: z}))

    def conditions(self, lambda_: E, zeta: E, **others: E) -> dict[str, E]:
        return {"'lambda_' must be negative if 'zeta' is zero": (zeta > 0) | (lambda_ < 0)}

    def area(self, lower: E, upper: E, sigma: E, mu: E, **others: E) -> E:
        core, left, right = self._pieces()
        low, high = (standardised(end, mu, sigma) for end in (lower, upper))
        first, last = overlap(low, high, -left.start, right.start)
        total = join(first < last, integrate(core, _Z, first, last), 0)
        for tail, near, far in ((left, -high, -low), (right, low, high)):
            total += tail.height * power_tail_area(near, far, tail.start, tail.n, tail.ratio)
        return sigma * total
