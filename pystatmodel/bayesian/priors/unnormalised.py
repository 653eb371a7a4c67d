"""Priors that are known up to a factor: an earlier posterior, and the parts of Jeffreys' prior."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...fitting.objective import Array
from ...model import Parameter
from ...model.frozen import memoised
from ..geometry.propriety import ImproperPosterior
from ..target import Target
from .factors import Known, Prior
from .quantiles import QuantileTable


class UnnormalisedPrior(Prior):
    """The posterior of another `Target`, as a prior. In one variable it is normalised on a grid."""

    def __init__(
        self, source: Target, title: str, *, singular: bool = False, proper: bool | None = None
    ) -> None:
        self.source, self.title, self.singular, self._proper = source, title, singular, proper
        self.variables, self.terms = source.parameters, source.joint.terms

    @property
    @memoised
    def proper(self) -> bool:
        if self._proper is not None:
            return self._proper
        try:
            self.source.survey(True)
        except ImproperPosterior:
            return False
        return True

    @property
    def has_quantiles(self) -> bool:
        return len(self.variables) == 1 and self.proper

    @property
    def log_norm(self) -> float:
        return self._tabulated()[0] if self.has_quantiles else 0.0

    @property
    def unnormalised(self) -> Target | None:
        return None if self.has_quantiles else self.source

    def limits(self, variable: Parameter) -> tuple[float, float]:
        place, coordinates = self.source.places[variable], self.source.coordinates
        return coordinates.lower[place], coordinates.upper[place]

    def parts(self) -> Sequence[Prior]:
        return [part for prior in self.source.priors for part in prior.parts()]

    def quantiles(self, levels: Array, known: Known) -> Array:
        return self._tabulated()[1](levels)

    @memoised
    def _tabulated(self) -> tuple[float, QuantileTable]:
        found = self.source.survey(False)
        cover, steps = found.cover(), np.sinh(np.linspace(-14, 14, 8001))
        u = np.unique(cover.centres + abs(cover.factors[:, 0]) * steps)
        with np.errstate(all="ignore"):
            values = found.space.value(u[:, None])
        heights = np.exp(values.min() - values)
        mass = np.append(0.0, np.cumsum(np.diff(u) * (heights[1:] + heights[:-1]) / 2))
        # Rounding makes the levels coarse near one, and nodes that crowd would make them noisy.
        rows = np.unique(np.searchsorted(mass / mass[-1], _LEVELS).clip(max=len(u) - 1))
        table = QuantileTable(mass[rows] / mass[-1], u[rows], found.space.coordinates)
        return float(np.log(mass[-1]) - values.min()), table

    def __repr__(self) -> str:
        return self.title


_LEVELS = 1 / (1 + np.exp(-np.sinh(np.linspace(-4.1, 4.1, 4001))))
