"""The bridge to iminuit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import matrices
from .objective import Array, Smoothness
from .problem import Minima, Problem

if TYPE_CHECKING:
    from iminuit import Minuit

#: Minuit's own work grows as n³, and outweighs the function's beyond this many parameters.
MOST_PARAMETERS = 100


class _Function:
    """One row of a problem as Minuit sees it: a function of the free parameters alone.

    Minuit's transformation of bounded parameters never returns exactly to a known minimum. Within
    a thousandth of a standard deviation the parabola is the function, and answers in its place.
    """

    def __init__(self, problem: Problem, known: Minima, columns: Any) -> None:
        self.problem, self.columns = problem, columns
        self.point, self.known_value = known.points[0], float(known.values[0])
        self.centre, self.known_gradient = self.point[columns], known.gradient[0, columns]
        self.known_hessian = known.hessian[0]
        self.curvature = abs(matrices.diagonal(known.hessian)[0, columns])
        smooth = problem.objective.smoothness >= Smoothness.NUMERICAL
        self.reach = 1e-6 if smooth and known.converged[0] else -1.0
        self.last: tuple[bytes, float, Array] = (b"", 0.0, self.centre)

    def _points(self, x: Array) -> Array:
        points = self.point[None].copy()
        points[0, self.columns] = x
        return points

    def _parabola(self, x: Array) -> tuple[float, Array] | None:
        key = x.tobytes()
        if key != self.last[0]:
            move = x - self.centre
            if not (move * move) @ self.curvature < self.reach or not (
                self.curvature.all() or abs(move).max() <= 1e-12 * abs(x).max()
            ):
                return None
            change = (self.known_hessian @ (self._points(x)[0] - self.point))[self.columns]
            value = self.known_value + move @ (self.known_gradient + 0.5 * change)
            self.last = key, value, self.known_gradient + change
        return self.last[1:]

    def __call__(self, x: Array) -> float:
        near = self._parabola(x)
        return near[0] if near else float(self.problem.value(self._points(x))[0])

    def gradient(self, x: Array) -> Array:
        near = self._parabola(x)
        if near:
            return near[1]
        self.problem.calls.append(1)
        gradient = self.problem.objective.gradient(self._points(x), self.problem.which)[1]
        return np.nan_to_num(gradient[0, self.columns], posinf=0.0, neginf=0.0)

    def second_derivatives(self, x: Array) -> Array:
        if self._parabola(x):
            return self.curvature
        hessian = self.problem.derivatives(self._points(x))[2]
        return matrices.diagonal(hessian)[0, self.columns]


def migrad(problem: Problem, known: Minima) -> tuple[Minuit, Array]:
    """Run MIGRAD from a batch of one, and return it with the point it reached."""
    from iminuit import Minuit

    objective = problem.objective
    # Minuit mishandles derivatives when some of its parameters are fixed.
    columns = np.flatnonzero(known.free[0])
    function = _Function(problem, known, columns)
    seeded = function.reach > 0
    derivatives: dict[str, Any] = {}
    if objective.smoothness == Smoothness.EXACT or seeded:
        derivatives["grad"] = function.gradient
    if seeded:
        derivatives["g2"] = function.second_derivatives
    names = [objective.names[column] for column in columns]
    minuit = Minuit(function, function.centre, name=names, **derivatives)
    minuit.errordef = 0.5
    minuit.print_level = 0
    errors = function.curvature**-0.5
    if not (seeded and function.curvature.all()):
        widths = 0.1 * problem.widths(function.point)[columns]
        errors = np.where((errors > 0) & (errors < widths), errors, widths)
    minuit.errors = errors.tolist()
    minuit.limits = list(
        zip(problem.lower[columns].tolist(), problem.upper[columns].tolist(), strict=True)
    )
    if seeded:
        minuit.strategy = 0
        minuit.migrad(iterate=1)
        minuit.strategy = 1
    else:
        minuit.tol = 1e-3
        minuit.migrad(ncall=500 + 100 * len(columns), iterate=2)
        minuit.tol = 0.1
    reached = function._points(np.array(minuit.values))
    return minuit, problem.clip(reached) if np.isfinite(reached).all() else known.points
