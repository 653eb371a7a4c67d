"""Floors under the profiles of the parameters in the αs of a term: see `fitting.wells`."""

from __future__ import annotations

import numpy as np

from ...fitting.objective import SYSTEMATIC_GRID, Array
from ...model.variables import Parameter
from .inputs import Inputs
from .layout import Layout
from .measurements import Measurements


class Floors:
    """An α that is a formula counts as linear in each of its parameters."""

    def __init__(self, layout: Layout, inputs: Inputs, measurements: Measurements) -> None:
        self.layout, self.inputs = layout, inputs
        slots, places = inputs.links()
        self._links = np.flatnonzero(np.isin(slots, layout.alphas))
        self._slots = slots[self._links]
        used, self._owners = np.unique(places[self._links], return_inverse=True)
        self.parameters = [inputs.free_parameters[k] for k in used]
        self._columns = np.flatnonzero([not p.fixed for p in inputs.parameters])[used[self._owners]]
        # The measurement of a parameter is added by the objective, but not that of a formula.
        precisions = np.bincount(
            measurements.slots, measurements.precisions, len(inputs.expressions)
        )
        is_formula = [not isinstance(inputs.expressions[k], Parameter) for k in self._slots]
        self._precisions = (precisions[self._slots] * is_formula)[:, None]

    def __call__(self, points: Array, counts: Array) -> Array:
        """(points, parameters, grid)."""
        inputs, grid = self.inputs(points), SYSTEMATIC_GRID
        slopes = self.inputs.slopes(points)[:, self._links, None]
        moves = slopes * (grid - points[:, self._columns, None])
        positions = np.interp(inputs[:, self._slots, None] + moves, grid, np.arange(len(grid)))
        below = np.nan_to_num(positions).astype(np.intp).clip(0, len(grid) - 2)
        on_grid = self.layout.floors(inputs, counts)[:, self._slots]
        low, high = (np.take_along_axis(on_grid, below + k, axis=2) for k in (0, 1))
        each = low + (positions - below) * (high - low) + self._precisions / 2 * moves**2
        floors = np.zeros((len(self.parameters), len(points), len(grid)))
        np.add.at(floors, self._owners, each.swapaxes(0, 1))
        return floors.swapaxes(0, 1)
