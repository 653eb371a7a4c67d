"""A test between two likelihoods of the same data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri, chndtr

from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood
from ..model.variables import number
from .arguments import require_unblinded
from .blocks import Job, Rows, Seed, Toys, named_values, stream
from .landscape import Survey, lowest, undetermined
from .ratio import Ratio
from .reports import counted
from .results import TestResult
from .tails import TIE, as_extreme, chi2_significance, critical_value

DEFAULT_TOYS = 2000
_TITLE, _RATIO = "Test of the null hypothesis against the alternative", "−2 ln λ"


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(TestResult):
    """A test between two hypotheses. Large values of the statistic speak against the null."""

    #: The toys' statistics under the alternative, at its best fit.
    alternative_toys: Array | None = None
    #: Those of Wilks's χ², if that was used.
    dof: int | None = None
    _noncentrality: Callable[[], float] | None = field(default=None, repr=False)
    _tie: float = TIE
    #: Those that Wilks's χ² would have, if the theorem applies and toys were used all the same.
    _nested_dof: int | None = None

    def critical_value(self, size: float = 0.05) -> float:
        """The null is rejected where the statistic exceeds this, which it does at most `size` of
        the time."""
        if not 0 < number(size, "The size of a test") < 1:
            raise ValueError(f"The size of a test lies between 0 and 1, such as 0.05; got {size}.")
        if self.null_toys is None:
            return float(chdtri(self.dof, size))
        return critical_value(self.null_toys, size)

    def _rejected(self, toys: Array, size: float) -> float:
        return float(np.mean(~as_extreme(-toys, -self.critical_value(size), self._tie)))

    def size(self, size: float = 0.05) -> float:
        """How often the test rejects a true null: less than asked for if the data are discrete."""
        self.critical_value(size)
        return size if self.null_toys is None else self._rejected(self.null_toys, size)

    def power(self, size: float = 0.05) -> float:
        """How often a test of this size rejects the null if the alternative's best fit is true."""
        if self.alternative_toys is not None:
            return self._rejected(self.alternative_toys, size)
        assert self._noncentrality is not None
        return float(1 - chndtr(self.critical_value(size), self.dof, self._noncentrality()))

    def _samples(self) -> dict[str, Array]:
        toys = self.alternative_toys
        return super()._samples() | ({} if toys is None else {"Alternative": toys})

    def _dof(self) -> int | None:
        return self.dof or self._nested_dof

    def _details(self) -> list[str]:
        if self.dof:
            return [f"From Wilks's theorem, with {counted(self.dof, 'degree')} of freedom"]
        power = [f"Power {self.power():.3g} at size {self.size():.3g}"] if self.toys >= 19 else []
        return super()._details() + power


def compare(
    null: BaseLikelihood,
    alternative: BaseLikelihood,
    statistic: Callable[[Any], float] | None,
    toys: int | None,
    seed: Seed,
    workers: int | None,
) -> Comparison:
    if statistic is not None and not callable(statistic):
        raise TypeError(f"The statistic must be a function of the data, not {statistic!r}.")
    if not _same(null.data, alternative.data):
        raise ValueError("The two likelihoods must be of the same data, with the same ranges.")
    fixed = _nesting(null, alternative)
    require_unblinded(alternative, (alternative.free_parameters[k].name for k in fixed))
    regular = statistic is None and _is_regular(alternative, fixed)
    if regular and toys is None:
        return _by_wilks(alternative, fixed)
    if not (null.makes_data and alternative.makes_data):
        raise ValueError(
            "Wilks's theorem needs a null that is alternative.fix(…) at an interior point where "
            "all other parameters are determined. Otherwise the test needs toys, which an "
            "ExternalLikelihood cannot make."
        )
    pair = null, alternative
    pilots = [each.toy(each.values_at(Ratio(each, []).best), rng=0) for each in pair]
    ratios = [Ratio(each, [], Survey.of_faint_parts(each, pilots)) for each in pair]
    starts = [ratio.best for ratio in ratios]
    if statistic is None:
        if fixed:  # the null's fit is a second start, so that the ratio is never negative
            embedded = _embedded(starts[0][None], alternative, fixed)
            ratios[1] = Ratio(alternative, [], ratios[1].surveys, np.r_[starts[1][None], embedded])
            starts[1] = ratios[1].best
        observed = 2 * (ratios[0].profile.minimum.value - ratios[1].profile.minimum.value)
        work: Any = partial(_ratios, starts, [ratio.surveys for ratio in ratios], fixed)
    else:
        observed, work = number(statistic(null.data), "The statistic of the data"), _own_statistics
    jobs = [
        Job(work, named_values(pair[k], starts[k]), toys or DEFAULT_TOYS, stream(seed, k), k)
        for k in range(2)
    ]
    found = [rows["q"] for rows in Toys(pair, workers, (pair, statistic)).run(jobs)]
    name, tie = _RATIO, TIE
    if statistic is not None:  # on whatever scale it has, only rounding makes ties
        sizes = abs(found[0][np.isfinite(found[0])])
        name, tie = "statistic", 1e-12 * min(1.0, sizes.max(initial=0.0))
    more = {"alternative_toys": found[1], "_tie": tie, "_nested_dof": regular * len(fixed) or None}
    return Comparison.from_toys(_TITLE, name, observed, found[0], sides=1, tie=tie, **more)


def _same(a: Any, b: Any) -> bool:
    """Whether two datasets agree; one may have conditional columns that the other lacks."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        shared = a.keys() & b.keys()
        return bool(shared) and all(_same(a[key], b[key]) for key in shared)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if a is None or b is None or isinstance(a, Mapping | tuple) or isinstance(b, Mapping | tuple):
        return a is b
    return np.array_equal(a, b)


def _nesting(null: BaseLikelihood, alternative: BaseLikelihood) -> dict[int, float]:
    """The alternative's parameters that the null fixes, if it is otherwise the same function."""
    own, free = {p.name: p for p in null.parameters}, alternative.free_parameters
    if any(p.name not in own for p in free):
        return {}
    fixed = {k: own[p.name].value for k, p in enumerate(free) if own[p.name].fixed}
    rest = [(p.name, p.bounds) for k, p in enumerate(free) if k not in fixed]
    if rest != [(p.name, p.bounds) for p in null.free_parameters]:
        return {}
    if not all(free[k].lower <= value <= free[k].upper for k, value in fixed.items()):
        return {}
    objective = null.objective
    best = null.minimum().point
    points = np.array([best, objective.start, best + 0.01 * np.maximum(abs(best), 0.1)])
    points = np.clip(points, objective.lower, objective.upper)
    theirs = alternative.objective.value(_embedded(points, alternative, fixed))
    return fixed if np.allclose(objective.value(points), theirs, rtol=1e-11, atol=1e-8) else {}


def _embedded(points: Array, alternative: BaseLikelihood, fixed: Mapping[int, float]) -> Array:
    """Points of the null, as points of the alternative."""
    result = np.empty((len(points), len(alternative.free_parameters)))
    result[:, list(fixed)] = list(fixed.values())
    result[:, [k for k in range(result.shape[1]) if k not in fixed]] = points
    return result


def _is_regular(alternative: BaseLikelihood, fixed: Mapping[int, float]) -> bool:
    """Whether Wilks's theorem holds for the null that fixes these parameters."""
    objective, indices = alternative.objective, list(fixed)
    if not (fixed and all(objective.lower[k] < v < objective.upper[k] for k, v in fixed.items())):
        return False
    start = objective.start.copy()
    start[indices] = list(fixed.values())
    # One of the fixed parameters may itself lose its effect, such as the mass of no signal.
    return not any(undetermined(objective, start, [k]) for k in indices[:12])


def _by_wilks(alternative: BaseLikelihood, fixed: Mapping[int, float]) -> Comparison:
    if alternative.weighted and len(fixed) > 1:
        raise ValueError(
            "With weighted events, −2 Δ ln L in several parameters does not follow χ². Test one "
            "parameter at a time."
        )
    ratio, values = Ratio(alternative, list(fixed)), np.array([*fixed.values()])
    observed = float(ratio(values)[0])
    p_value = float(chdtrc(len(fixed), observed))
    significance = chi2_significance(observed, len(fixed))
    expected = partial(_noncentrality, ratio, values)
    return Comparison(
        _TITLE, _RATIO, observed, p_value, significance, dof=len(fixed), _noncentrality=expected
    )


def _noncentrality(ratio: Ratio, values: Array) -> float:
    """The statistic of the data expected at the alternative's best fit."""
    likelihood = ratio.likelihood
    expected = (
        ratio.asimov(ratio.best) if likelihood.makes_data and not likelihood.weighted else ratio
    )
    return float(expected(values)[0])


def _ratios(
    starts: list[Array],
    surveys: list[tuple[Survey, ...]],
    fixed: Mapping[int, float],
    subject: Any,
    batch: BaseLikelihood,
    which: Indices,
) -> Rows:
    null, alternative = (each.observing(batch) for each in subject[0])
    first = lowest(null.objective, starts[0], which, (), surveys[0])
    second = lowest(alternative.objective, starts[1], which, (), surveys[1])
    if fixed:
        rows = np.flatnonzero(~second.converged | (second.values > first.values + 1e-6))
        again = _embedded(first.points[rows], alternative, fixed)
        second.improve(rows, lowest(alternative.objective, again, which[rows]))
    answered = [m.converged | (m.values == np.inf) for m in (first, second)]
    with np.errstate(invalid="ignore"):
        return {
            "q": np.where(answered[0] & answered[1], 2 * (first.values - second.values), np.nan)
        }


def _own_statistics(subject: Any, batch: BaseLikelihood, which: Indices) -> Rows:
    (null, _), statistic = subject
    toys = null.observing(batch)
    return {"q": np.array([float(statistic(toys.dataset(k).data)) for k in which.tolist()])}
