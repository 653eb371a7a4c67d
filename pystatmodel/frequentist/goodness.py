"""`goodness_of_fit`: whether the fitted model describes the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc, digamma, polygamma

from ..display import Report
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood, FitError, FitResult
from ..likelihood.discrepancy import Discrepancy
from ..likelihood.objective import dense
from .arguments import one_of, toy_count, worker_count
from .blocks import Job, Rows, Seed, Toys, draw_seed, named_values, stream
from .landscape import lowest
from .results import TestResult
from .tails import Tail, chi2_significance

DEFAULT_TOYS = 1000
#: A term's cumulative probabilities, (variables, events), and how many belong to each dataset.
_Sample = tuple[Array, Indices]


def _ranks(u: Array) -> Array:
    return np.arange(0.5, u.shape[1], dtype=np.float64)


def _gaps(u: Array, n: Array) -> Array:
    """The n + 1 gaps between 0, the events and 1; then NaN."""
    gaps = np.diff(np.fmin(u, 1), prepend=0, append=1)
    return np.where(np.arange(gaps.shape[1]) <= n[:, None], gaps, np.nan)


def _anderson_darling(u: Array, n: Array) -> tuple[Array, Array]:
    u, ranks = np.clip(u, 1e-300, 1 - 2**-53), _ranks(u)
    found = -n - 2 / n * np.nansum(ranks * np.log(u) + (n[:, None] - ranks) * np.log(1 - u), 1)
    return found, found


def _kolmogorov_smirnov(u: Array, n: Array) -> tuple[Array, Array]:
    found = np.nanmax(abs(u - _ranks(u) / n[:, None]), 1) + 0.5 / n
    return found, found * np.sqrt(n)


def _cramer_von_mises(u: Array, n: Array) -> tuple[Array, Array]:
    found = 1 / (12 * n) + np.nansum((u - _ranks(u) / n[:, None]) ** 2, 1)
    return found, found


def _moran(u: Array, n: Array) -> tuple[Array, Array]:
    found, m = -np.nansum(np.log(np.maximum(_gaps(u, n), 1e-17)), 1), n + 1
    mean, variance = m * (digamma(m) - digamma(1)), m * polygamma(1, 1) - m * m * polygamma(1, m)
    return found, (found - mean) / np.sqrt(variance)


def _greenwood(u: Array, n: Array) -> tuple[Array, Array]:
    found, m = np.nansum(_gaps(u, n) ** 2, 1), n + 1
    return found, (found * (m + 1) - 2) / np.sqrt(4 * (m - 1) / ((m + 2) * (m + 3)))


#: From each dataset's n sorted cumulative probabilities, in a row that is filled up with NaN: the
#: statistic, and that on a scale that is the same for any n, which differs from toy to toy.
_OF_EVENTS: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "anderson-darling": _anderson_darling,
    "ks": _kolmogorov_smirnov,
    "cramer-von-mises": _cramer_von_mises,
    "moran": _moran,
    "greenwood": _greenwood,
}
_OF_COUNTS = ("saturated", "pearson")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GoodnessOfFit(TestResult):
    """A small `p_value` speaks against the model. `dof` is None for the tests of events."""

    test: str
    dof: int | None

    def _dof(self) -> int | None:
        return self.dof if self.dof and self.dof > 0 else None

    def _details(self) -> list[str]:
        return super()._details() + [f"Degrees of freedom: {self.dof}"] * (self.dof is not None)

    def _report(self) -> Report:
        if not math.isnan(self.p_value):
            return super()._report()
        warning = "no degree of freedom is left, so there is nothing to test"
        return Report(self.title, self._lines()[1:], warning=warning)


def goodness_of_fit(
    fit: FitResult,
    test: str | None = None,
    *,
    toys: int | None = None,
    rng: Any = None,
    workers: int | None = None,
) -> GoodnessOfFit:
    """Test a fit against all alternatives.

    For counts and for measurements with known errors, "saturated" (the default) and "pearson"
    include the auxiliary measurements and are compared with χ², unless `toys` is given or the
    counts are too small for that. For events, "anderson-darling" (the default), "ks",
    "cramer-von-mises", "moran" and "greenwood" test their cumulative probabilities against toys,
    1000 by default, each of which is fitted again. Single passes and fails count as events.

    >>> import numpy as np, pystatmodel as psm
    >>> x, n = psm.Observable("x", 0, 3), psm.Parameter("n", 30, bounds=(0, None))
    >>> fit = psm.Likelihood(psm.Uniform(x).extended(n), ([10, 20, 30], np.arange(4))).fit()
    >>> result = goodness_of_fit(fit, "pearson")
    >>> round(result.statistic, 4), result.dof, round(result.p_value, 4)
    (10.0, 2, 0.0067)
    """
    if not isinstance(fit, FitResult):
        raise TypeError(f"goodness_of_fit takes the result of fit(), not {type(fit).__name__}.")
    if test is not None:
        one_of(test, [*_OF_COUNTS, *_OF_EVENTS], "test")
    count, workers = toy_count(toys), worker_count(workers)
    if not fit.minimum.converged:
        raise FitError(f"The fit failed, so it cannot be tested: {fit.status}", fit)
    likelihood, point, seed = fit.likelihood, fit.minimum.point, draw_seed(rng)
    if likelihood.weighted or not likelihood.makes_data:
        raise ValueError(
            "A goodness of fit needs to know how the data are distributed, which the model says "
            "neither of weighted events nor in an ExternalLikelihood. Fit a histogram."
        )
    chosen = likelihood.choosing(fit.minimum.choice)
    misfit = _discrepancy(chosen, point)
    as_events = misfit is None or misfit.single_trials > misfit.measurements / 2
    test = test or ("anderson-darling" if as_events else "saturated")
    title, dof = f"Goodness of fit ({test})", None
    if test in _OF_COUNTS:
        if misfit is None:
            raise ValueError(
                f"The '{test}' test needs bins, or measurements with known errors. Fit a "
                f"histogram, or use one of {list(_OF_EVENTS)}."
            )
        dof = misfit.measurements - _fitted_directions(fit)
        statistic = scaled = getattr(misfit, test)
        if dof < 1 and count is None:
            return GoodnessOfFit(title, test, statistic, np.nan, np.nan, test=test, dof=dof)
        if count is None and _follows_chi2(test, misfit, dof):
            p_value, z = float(chdtrc(dof, statistic)), chi2_significance(statistic, dof)
            return GoodnessOfFit(title, test, statistic, p_value, z, test=test, dof=dof)
    else:
        samples = _uniforms(chosen, point, np.random.default_rng(seed))
        statistic, scaled = _of_events(test, samples, 1)[0].tolist()
    values = named_values(likelihood, point)
    job = Job(partial(_refit, test, point, seed), values, count or DEFAULT_TOYS, seed)
    (found,) = Toys([likelihood], workers).run([job], 1024)
    tail = Tail.of(found["scaled"], scaled)
    numbers = tail.p_value, tail.significance(), tail.error, found["statistic"], tail.extreme > 0
    return GoodnessOfFit(title, test, statistic, *numbers, test=test, dof=dof)


def _follows_chi2(test: str, misfit: Discrepancy, dof: int) -> bool:
    """Whether the counts are large enough that a test of size 5% rejects under 10% of the time."""
    variance = 2 * dof
    if test == "pearson":
        return misfit.excess_variance < variance / 2
    return abs(misfit.bias) < math.sqrt(variance) / 4


def _fitted_directions(fit: FitResult) -> int:
    """The number of free parameters, less the combinations of them that change nothing."""
    used = ~fit.minimum.unused
    if fit.valid:
        return int(used.sum())
    hessian = dense(fit.minimum.hessian)[np.ix_(used, used)]
    scale = np.sqrt(abs(hessian.diagonal())) + 1e-300
    return int(np.linalg.matrix_rank(hessian / scale / scale[:, None], 1e-6, hermitian=True))


def _discrepancy(likelihood: BaseLikelihood, point: Array) -> Discrepancy | None:
    values, parts = likelihood.values_at(point), []
    for term in likelihood.terms:
        if (part := term.discrepancy(values)) is None:
            return None
        parts.append(part)
    return Discrepancy.total(*parts)


def _uniforms(likelihood: BaseLikelihood, point: Array, rng: np.random.Generator) -> list[_Sample]:
    values, samples = likelihood.values_at(point), []
    for term in (term for term in likelihood.terms if not term.is_auxiliary):
        levels = term.uniforms(values, rng)
        if levels is None:
            raise ValueError("This test needs events or counts, not Asimov data.")
        samples.append((np.atleast_2d(levels), np.array([levels.shape[-1]])))
    return samples


def _pooled_uniforms(batch: BaseLikelihood, points: Array, which: Indices) -> list[_Sample] | None:
    """The same for many toys at once, if every term can do that."""
    values, samples = dict(zip(batch.free_parameters, points.T, strict=True)), []
    for term in (term for term in batch.terms if not term.is_auxiliary):
        if batch.objective.alternatives or (sample := term.pooled_uniforms(values, which)) is None:
            return None
        samples.append(sample)
    return samples


def _of_events(test: str, samples: list[_Sample], datasets: int) -> Array:
    """Each dataset's statistic and its scaled form, summed over channels and variables."""
    total = np.zeros((datasets, 2))
    for levels, sizes in samples:
        n = sizes[sizes > 0]
        filled = np.arange(n.max(initial=0)) < n[:, None]
        # Their differences are uniform too, unless the model has missed a correlation.
        for row in (*levels, *np.diff(levels, axis=0) % 1) if len(n) else ():
            u = np.full(filled.shape, np.nan)
            u[filled] = row
            u.sort()
            lost = np.isnan(u[np.arange(len(n)), n - 1])
            found = np.transpose(_OF_EVENTS[test](u, n.astype(np.float64)))
            total[sizes > 0] += np.where(lost[:, None], np.nan, found)
    return total


def _refit(
    test: str, start: Array, seed: Seed, _: Any, batch: BaseLikelihood, which: Indices
) -> Rows:
    minima = lowest(batch.objective, start, which)
    found, rows = np.full((len(which), 2), np.nan), np.flatnonzero(minima.converged)
    if test in _OF_EVENTS and (pooled := _pooled_uniforms(batch, minima.points[rows], which[rows])):
        found[rows] = _of_events(test, pooled, len(rows))
        return {"statistic": found[:, 0], "scaled": found[:, 1]}
    for row in rows.tolist():
        toy, point = batch.dataset(int(which[row])).choosing(minima.choice[row]), minima.points[row]
        if test in _OF_COUNTS:
            found[row] = getattr(_discrepancy(toy, point), test)
        else:  # the fitted value tells toys of different blocks apart
            own = np.random.default_rng(stream(seed, which[row], round(minima.values[row], 4)))
            found[row] = _of_events(test, _uniforms(toy, point, own), 1)
    return {"statistic": found[:, 0], "scaled": found[:, 1]}
