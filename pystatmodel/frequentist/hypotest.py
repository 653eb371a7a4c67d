"""`HypoTest`: discovery, two-sided tests, CLs and upper limits."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np

from ..fitting.objective import Array
from ..likelihood import BaseLikelihood
from ..model import Parameter
from ..model.variables import number
from .asymptotic import Asymptotic
from .profile import confidence_level
from .ratio import Ratio, require_likelihood
from .results import CLsResult, CLsScan, TestResult, UpperLimit


class HypoTest:
    """Tests of one parameter of interest."""

    def __init__(
        self,
        likelihood: BaseLikelihood,
        poi: Parameter | str,
        *,
        toys: int | None = None,
        rng: Any = None,
    ) -> None:
        self.likelihood = require_likelihood(likelihood, "HypoTest")
        ratio = Ratio(likelihood, [likelihood.index(poi)])
        self.poi, self._method = ratio.parameters[0], Asymptotic(ratio)

    def discovery(self, null: float = 0) -> TestResult:
        return self._method.discovery(self.poi.checked(null))

    def test(self, value: float) -> TestResult:
        return self._method.test(self.poi.checked(value))

    def cls(self, value: float) -> CLsResult:
        return self._method.scan(np.array([self.poi.checked(value)]), 0.0).results[0]

    def upper_limit(self, cl: float = 0.95) -> UpperLimit:
        limits = self._method.limits(confidence_level(cl), 0.0)
        if not np.isfinite(limits).all():
            raise ValueError(f"A limit lies above the bound of '{self.poi.name}'. Widen the bound.")
        scan = partial(self._method.scan, np.linspace(0, limits.max(), 41), 0.0)
        return UpperLimit(self.poi, cl, float(limits[-1]), limits[:-1], scan)
