"""The expressions that a HistFactory term reads, and the chain rule back to the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...expression import Expression, derivatives, evaluate
from ...fitting.objective import Array, Indices
from ...model.frozen import Parametrised, memoised
from ...model.variables import Parameter, by_name, parameters_of


class _Wiring(NamedTuple):
    #: Inputs that are parameters and their positions in `parameters`; then the other inputs.
    plain: Indices
    sources: Indices
    formulas: list[int]
    #: One input for each free parameter that is one, and its position in `free_parameters`.
    direct: Indices
    places: Indices
    #: The remaining inputs that a fit moves, their derivatives, and where those belong.
    indirect: Indices
    slopes: list[Expression]
    slope_places: Indices
    curvatures: list[Expression]
    curvature_places: Indices


class Inputs(Parametrised):
    """Expressions u(θ); mostly each is one parameter, which costs nothing."""

    def __init__(self, expressions: Sequence[Expression]) -> None:
        self.expressions = tuple(expressions)

    def _validate(self) -> None:
        for expression in self.expressions:
            if expression.varying:
                raise TypeError(
                    "A HistFactory model takes expressions of parameters only, not "
                    f"{expression!r}, which holds an observable."
                )

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        return by_name(parameters_of(*self.expressions))

    @memoised
    def _wiring(self) -> _Wiring:
        position = {p: k for k, p in enumerate(self.parameters)}
        place: dict[Expression, int] = {p: k for k, p in enumerate(self.free_parameters)}
        plain = {k: position[e] for k, e in enumerate(self.expressions) if isinstance(e, Parameter)}
        direct = {place[e]: k for k, e in enumerate(self.expressions) if e in place}
        taken = set(direct.values())
        indirect: list[int] = []
        slopes: dict[tuple[int, ...], Expression] = {}
        curvatures: dict[tuple[int, ...], Expression] = {}
        for k, expression in enumerate(self.expressions):
            if k not in taken and (free := [p for p in parameters_of(expression) if p in place]):
                first, second = derivatives(expression, free, "hessian")
                row = len(indirect)
                slopes |= {(row, place[p]): slope for p, slope in first.items()}
                for (p, q), curvature in second.items():
                    curvatures[row, place[p], place[q]] = curvature
                    curvatures[row, place[q], place[p]] = curvature
                indirect.append(k)

        def indices(items: object) -> Indices:
            return np.array(items, dtype=np.int64)

        places = sorted(direct)
        return _Wiring(
            indices(list(plain)),
            indices(list(plain.values())),
            [k for k in range(len(self.expressions)) if k not in plain],
            indices([direct[k] for k in places]),
            indices(places),
            indices(indirect),
            list(slopes.values()),
            indices(list(slopes)).reshape(-1, 2).T,
            list(curvatures.values()),
            indices(list(curvatures)).reshape(-1, 3).T,
        )

    @memoised
    def _are_parameters(self) -> bool:
        return self.expressions == self.parameters

    def _evaluate(self, roots: Sequence[Expression], points: Array) -> Array:
        result = np.empty((len(points), len(roots)))
        if roots:
            given = {self.parameters[k]: points[:, k] for k in self._read()}
            for column, values in enumerate(evaluate(roots, given)):
                result[:, column] = values
        return result

    @memoised
    def _read(self) -> list[int]:
        """The positions of the parameters that formulas read."""
        read = set(parameters_of(*(self.expressions[k] for k in self._wiring().formulas)))
        return [k for k, p in enumerate(self.parameters) if p in read]

    def __call__(self, points: Array) -> Array:
        """The (points, inputs) values, from those of all `parameters`."""
        if self._are_parameters():
            return points
        wiring = self._wiring()
        values = np.empty((len(points), len(self.expressions)))
        values[:, wiring.plain] = points[:, wiring.sources]
        formulas = [self.expressions[k] for k in wiring.formulas]
        values[:, wiring.formulas] = self._evaluate(formulas, points)
        return values

    def links(self) -> tuple[Indices, Indices]:
        """Each input with each of the `free_parameters` on which it depends, by their positions."""
        wiring = self._wiring()
        rows, places = wiring.slope_places
        return np.append(wiring.direct, wiring.indirect[rows]), np.append(wiring.places, places)

    def slopes(self, points: Array) -> Array:
        """The (points, links) derivatives."""
        wiring = self._wiring()
        ones = np.ones((len(points), len(wiring.direct)))
        return np.hstack([ones, self._evaluate(wiring.slopes, points)])

    def chain(
        self, points: Array, gradient: Array, matrix: Array | None = None, *, exact: bool = True
    ) -> tuple[Array, ...]:
        """Derivatives in the inputs, as ones in `free_parameters`; `exact` adds u's curvature."""
        count = len(self.free_parameters)
        if self._are_parameters() and count == len(self.expressions):
            return (gradient,) if matrix is None else (gradient, matrix)
        wiring = self._wiring()
        jacobian = np.zeros((len(points), len(wiring.indirect), count))
        jacobian[:, *wiring.slope_places] = self._evaluate(wiring.slopes, points)

        def pull(rows: Array) -> Array:
            if len(wiring.direct) == count and not len(wiring.indirect):
                return rows.take(wiring.direct, axis=2)
            result = rows.take(wiring.indirect, axis=2) @ jacobian
            result[:, :, wiring.places] += rows.take(wiring.direct, axis=2)
            return result

        slopes = pull(gradient[:, None])[:, 0]
        if matrix is None:
            return (slopes,)
        result = pull(pull(matrix).mT)
        if exact and wiring.curvatures:
            rows, *entries = wiring.curvature_places
            bends = self._evaluate(wiring.curvatures, points) * gradient[:, wiring.indirect[rows]]
            np.add.at(result.transpose(1, 2, 0), tuple(entries), bends.T)
        return slopes, result
