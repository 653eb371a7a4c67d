"""`StandIn`: a PDF whose density is that of another, which it works out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..expression import Expression
from .columns import Columns
from .pdf import PDF, Resolved
from .regions import Box


class StandIn(PDF):
    """It has parts and a yield of its own, and takes everything else from `actual`."""

    def actual(self) -> PDF:
        raise NotImplementedError

    def ingredients(self) -> Sequence[Expression]:
        return self.actual().ingredients()

    def _shares_yield(self) -> bool:
        return self.yield_ is self.actual().yield_

    def density(self) -> Expression:
        return self.actual().density()

    def log_density(self) -> Expression:
        return self.actual().log_density()

    def log_intensity(self) -> Expression:
        return self.actual().log_intensity() if self._shares_yield() else super().log_intensity()

    def partial_probability(self, box: Box) -> Expression:
        return self.actual().partial_probability(box)

    def expected(self, box: Box) -> Expression:
        return self.actual().expected(box) if self._shares_yield() else super().expected(box)

    def may_be_negative(self) -> Sequence[PDF]:
        return self.actual().may_be_negative()

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        return self.actual().generate(size, values, given, rng)
