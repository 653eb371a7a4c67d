"""∫ exp(−objective) from draws of a mixture that is fitted to the posterior."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..fitting.objective import Array
from .chains import too_many
from .diagnostics import ess_mean, rhat
from .leaps import mixture_like
from .methods import default_method, sample
from .students import MOST_DIMENSIONS, Students, log_sum
from .survey import Survey
from .target import Target

#: The error in ln Z at which the random methods stop.
AIMED_ERROR = 0.01
#: The share of draws that come from long-tailed components, which keeps the weights bounded.
_DEFENCE = 0.1
_MOST_ROUNDS, _MOST_BATCHES = 8, 16


class Estimate(NamedTuple):
    """ln of an integral."""

    value: float
    error: float
    method: str
    #: Why it cannot be trusted, if so.
    fault: str | None = None


def mean_of(log_weights: Array) -> tuple[float, float, float]:
    """ln of the weights' mean, its standard error, and their effective number."""
    total, count = float(log_sum(log_weights)), len(log_weights)
    if not math.isfinite(total):
        return total, math.inf, 0.0
    squares = float(np.sum(np.exp(2 * (log_weights - total))))
    return total - math.log(count), math.sqrt(max(squares - 1 / count, 0.0)), 1 / squares


def _weighted(
    found: Survey, proposal: Students, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    points = proposal.draw(count, rng)
    return points, -found.space.value(points) - proposal.log_density(points)


def _batch(found: Survey) -> int:
    return min(1500 + 100 * found.modes.size, 8000)


def _fitted_mixture(found: Survey, rng: np.random.Generator) -> Students:
    """Begin with the modes; add components where weights are large, and refit to all draws."""
    mixture, cover, count = found.modes, found.cover(), _batch(found)
    best, most = mixture, 0.0
    pool: list[tuple[Array, Array]] = []
    for _ in range(_MOST_ROUNDS):
        points, log_weights = _weighted(found, mixture.joined(cover, _DEFENCE), count, rng)
        log_mean, _, effective = mean_of(log_weights)
        if effective > most:
            best, most = mixture, effective
        growing = mixture.size <= MOST_DIMENSIONS
        if effective > 0.5 * count or not effective > (0 if growing else 50):
            break
        weights = np.minimum(np.exp(log_weights - log_mean), math.sqrt(count))
        useful = weights > 1e-6
        pool.append((points[useful], weights[useful] * weights.sum() / (weights @ weights)))
        if growing:
            heavy = np.argsort(log_weights)[-30:]
            heavy = heavy[useful[heavy]]
            chosen = rng.choice(heavy, 3, p=weights[heavy] / weights[heavy].sum())
            mixture = mixture.with_components_at(points[np.unique(chosen)])
        pooled = [np.concatenate(part) for part in zip(*pool[-3:], strict=True)]
        for _ in range(3):
            mixture = mixture.refitted(*pooled)
    return best


def importance(target: Target, rng: np.random.Generator) -> Estimate:
    """The mean weight of fresh draws, so that the fit of the mixture biases nothing."""
    found = target.survey(True)
    proposal = _fitted_mixture(found, rng).joined(found.cover(), _DEFENCE)
    log_weights = np.empty(0)
    for batch in range(_MOST_BATCHES):
        log_weights = np.append(log_weights, _weighted(found, proposal, _batch(found), rng)[1])
        value, error, effective = mean_of(log_weights)
        if batch and (error < AIMED_ERROR or effective < 0.005 * len(log_weights)):
            break
    fault = None
    if effective < max(0.03 * len(log_weights), 400):
        fault = f"{len(log_weights)} draws count as only {effective:.0f}"
    return Estimate(value, error, "importance", fault)


def bridge(target: Target, rng: np.random.Generator) -> Estimate:
    """Meng and Wong's optimal bridge between posterior draws and a mixture fitted to others.

    It needs only that the two overlap, so it serves in hundreds of dimensions. The error is
    Frühwirth-Schnatter's, Econometrics Journal 7 (2004) 143.
    """
    found, n = target.survey(True), len(target.parameters)
    draws = sample(target, default_method(target), {}, (2000, 4, None, 1), rng)
    early, late = draws.points[:, :1000].reshape(-1, n), draws.points[:, 1000:].reshape(-1, n)
    mixture = mixture_like(found, early, rng)
    own = -found.space.value(late) - mixture.log_density(late)
    other = _weighted(found, mixture, len(late), rng)[1]
    value = float(np.median(own))
    for _ in range(200):
        towards, back = expit(other - value), expit(value - own)
        step = float(np.log(towards.mean() / back.mean()))
        value += step
        if not abs(step) > 1e-8:
            break
    effective = ess_mean(back.reshape(1, 4, -1))[0]
    variance = np.var(towards / towards.mean()) / len(late) + np.var(back / back.mean()) / effective
    fault = None
    if not rhat(draws.points.transpose(2, 0, 1)).max() < 1.03 or too_many(draws.diverging):
        fault = "the chains that it rests on have not converged"
    elif not variance < 0.1:
        fault = "the posterior is too unlike a mixture of Gaussians"
    return Estimate(value, math.sqrt(variance), "bridge", fault)
