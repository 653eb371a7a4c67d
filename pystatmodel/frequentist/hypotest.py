"""`HypoTest`: discovery, two-sided tests, CLs and upper limits."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..likelihood import BaseLikelihood, FitError
from ..model import Parameter
from .arguments import (
    background_of,
    confidence_level,
    read_values,
    require_likelihood,
    require_unblinded,
    toy_count,
    worker_count,
)
from .asymptotic import Asymptotic
from .between import Comparison, compare
from .blocks import draw_seed
from .ratio import Ratio
from .results import CLsResult, CLsScan, TestResult, UpperLimit
from .toy_tests import ByToys


class HypoTest:
    """Tests of one parameter μ, with the statistics of arXiv:1007.1727.

    With t(μ) = 2 [min nll at μ − min nll], both within the parameters' bounds, `discovery` uses
    q₀ = t(null) if μ̂ > null, `test` uses t, and CLs uses q = t if μ̂ < μ; otherwise they are 0.
    The results are asymptotic unless `toys` is a count, which is then the number for each
    hypothesis. Toys and Asimov data take the other parameters from the fit to the data under the
    hypothesis generated. `workers` is the number of processes, as joblib counts them.

    >>> import pystatmodel as psm
    >>> n, s = psm.Observable("n"), psm.Parameter("s", 10, bounds=(0, None))
    >>> test = HypoTest(psm.Likelihood(psm.Poisson(n, s + 340), 370), s)
    >>> round(test.discovery().significance, 3), round(test.upper_limit().observed, 1)
    (1.604, 63.1)
    """

    def __init__(
        self,
        likelihood: BaseLikelihood,
        poi: Parameter | str,
        *,
        toys: int | None = None,
        rng: Any = None,
        workers: int | None = None,
    ) -> None:
        self.likelihood = require_likelihood(likelihood, "HypoTest")
        self.poi = likelihood.free_parameters[likelihood.index(poi)]
        require_unblinded(likelihood, [self.poi.name])
        self.toys, self.workers = toy_count(toys), worker_count(workers)
        self._seed = draw_seed(rng) if self.toys else ()
        self._method = self._method_for(likelihood)

    def _method_for(self, likelihood: BaseLikelihood) -> Asymptotic | ByToys:
        ratio = Ratio(likelihood, [likelihood.index(self.poi)])
        return (
            ByToys(ratio, self.toys, self._seed, self.workers) if self.toys else Asymptotic(ratio)
        )

    def discovery(self, null: float = 0) -> TestResult:
        """The p-value of μ = null against larger values; the significance is Φ⁻¹(1 − p)."""
        return self._method.discovery(self.poi.checked(null))

    def expected_significance(self, value: float | None = None, null: float = 0) -> float:
        """The median significance of `discovery` if μ is `value`, by default its own value."""
        value = self.poi.value if value is None else self.poi.checked(value)
        null = self.poi.checked(null)
        if value <= null:
            raise ValueError(f"Give a value of '{self.poi.name}' above the null, {null:g}.")
        return self._method.expected_significance(value, null)

    def test(self, value: float) -> TestResult:
        """The p-value of μ = value against both sides; the significance is Φ⁻¹(1 − p/2)."""
        return self._method.test(self.poi.checked(value))

    def cls(self, value: float, *, null: float | None = None) -> CLsResult:
        """CLs = P(q ≥ observed | μ = value) / P(q ≥ observed | μ = null).

        `null` is the value that means background only: 0, or else the bound nearest to it.
        """
        return self.scan([value], null=null).results[0]

    def scan(self, values: Iterable[float], *, null: float | None = None) -> CLsScan:
        """`cls` at each of the values."""
        points, null = read_values(self.poi, values), background_of(self.poi, null)
        if points.min() < null:
            raise ValueError(
                f"CLs is for values of '{self.poi.name}' from the background's, {null:g}, upwards; "
                f"got {points.tolist()}. For a two-sided test use test()."
            )
        return self._method.scan(points, null)

    def upper_limit(self, cl: float = 0.95, *, null: float | None = None) -> UpperLimit:
        """Where CLs falls to 1 − cl, for the data and for background-only data from −2σ to +2σ.

        It finds its own bracket, and goes past the parameter's upper bound, with a warning, if it
        must. With toys it spends them near the crossings, and reports the Monte Carlo errors.
        """
        cl, null, poi = confidence_level(cl), background_of(self.poi, null), self.poi
        limit = self._method.upper_limit(cl, null)
        if not np.isfinite([limit.observed, *limit.expected]).all() and poi.upper < np.inf:
            limit = self._beyond_the_bound(cl, null) or limit
        if not np.isfinite(limit.observed):
            raise ValueError(
                f"CLs stays above {1 - cl:.3g} for all '{poi.name}' up to {poi.upper:g}: the data "
                "set no upper limit. Widen the bound, if the model allows it."
            )
        if limit.observed > poi.upper:
            warnings.warn(
                f"The limit, {limit.observed:.6g}, lies above the bound of '{poi.name}', "
                f"{poi.upper:g}. Widen the bound, if the model holds there.",
                stacklevel=2,
            )
        return limit

    def _beyond_the_bound(self, cl: float, null: float) -> UpperLimit | None:
        """The limit without the upper bound; None if the model ends there, as for a fraction."""
        poi = self.poi
        wider = Parameter(poi.name, poi.value, bounds=(poi.lower, None), label=poi.label)
        method = self._method_for(self.likelihood.replace({poi: wider}))
        try:
            if method.ratio(poi.upper + 1e-3 * (poi.upper - null))[0] == np.inf:
                return None
            return dataclasses.replace(method.upper_limit(cl, null), poi=poi)
        except (ValueError, FitError):
            return None

    @staticmethod
    def between(
        null: BaseLikelihood,
        alternative: BaseLikelihood,
        *,
        statistic: Callable[[Any], float] | None = None,
        toys: int | None = None,
        rng: Any = None,
        workers: int | None = None,
    ) -> Comparison:
        """Test one likelihood against another of the same data.

        The statistic is 2 (min nll of the null − min nll of the alternative), which for simple
        hypotheses is Neyman and Pearson's, or else `statistic(data)`; large values reject. Wilks's
        χ² is used only if the null is `alternative.fix(…)` at an interior point and `toys` is not
        given. Otherwise each hypothesis gets `toys` toys, 2000 by default, at its best fit.

        >>> import pystatmodel as psm
        >>> x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
        >>> free = psm.Likelihood(psm.Gaussian(x, mean, 1), [1.96])
        >>> round(HypoTest.between(free.fix({mean: 0}), free).p_value, 3)
        0.05
        """
        for likelihood in (null, alternative):
            require_likelihood(likelihood, "HypoTest.between")
        count, seed = toy_count(toys), draw_seed(rng)
        return compare(null, alternative, statistic, count, seed, worker_count(workers))
