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

    errordef = 0.5

    def __init__(self, problem: Problem, known: Minima, columns: Any) -> None:
        self.problem, self.columns = problem, columns
        names, lower, upper = (
            problem.objective.names,
            problem.lower.tolist(),
            problem.upper.tolist(),
        )
        # iminuit reads names and limits from this attribute.
        self._parameters = {names[k]: (lower[k], upper[k]) for k in columns.tolist()}
        self.point, self.known_value = known.points[0], float(known.values[0])
        self.centre, self.known_gradient = self.point[columns], known.gradient[0, columns]
        self.known_hessian = known.hessian[0]
        self.curvature = abs(matrices.diagonal(known.hessian)[0, columns])
        self.flat = np.count_nonzero(self.curvature) < len(columns)
        smooth = problem.objective.smoothness >= Smoothness.NUMERICAL
        smooth = smooth and not np.count_nonzero(problem.on_wall(known))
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
            distance = (move * move) @ self.curvature
            # A parameter with no curvature has no standard deviation to measure a move by.
            if not distance < self.reach or (
                self.flat and (abs(move) > 1e-12 * abs(x))[self.curvature == 0].any()
            ):
                return None
            if distance < 1e-20:
                self.last = key, self.known_value, self.known_gradient
            else:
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


def migrad(problem: Problem, known: Minima) -> Minuit:
    """Run MIGRAD over the free parameters of a batch of one."""
    from iminuit import Minuit

    objective = problem.objective
    # Minuit mishandles derivatives when some of its parameters are fixed.
    columns = known.free[0].nonzero()[0]
    function = _Function(problem, known, columns)
    seeded = function.reach > 0
    derivatives: dict[str, Any] = {}
    if objective.smoothness == Smoothness.EXACT or seeded:
        derivatives["grad"] = function.gradient
    if seeded:
        derivatives["g2"] = function.second_derivatives
    minuit = Minuit(
        function, function.centre, name=list(function._parameters), hessian=False, **derivatives
    )
    if function.flat or not seeded:
        errors, widths = function.curvature**-0.5, 0.1 * problem.widths(function.point)[columns]
        minuit.errors = np.where((errors > 0) & (errors < widths), errors, widths).tolist()
    if seeded:
        minuit.strategy = 0
        minuit.migrad(iterate=1)
        minuit.strategy = 1
    else:
        minuit.tol = 1e-3
        minuit.migrad(ncall=500 + 100 * len(columns), iterate=2)
        minuit.tol = 0.1
    return minuit


def reached(problem: Problem, known: Minima, minuit: Minuit) -> Array:
    """Where Minuit ended, as a batch of one."""
    points = known.points.copy()
    points[known.free] = np.array(minuit.values)
    return problem.clip(points) if np.isfinite(points).all() else known.points
