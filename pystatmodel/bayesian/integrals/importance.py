"""∫ exp(−objective) from draws of a mixture that is fitted to the posterior."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..diagnostics import ess_mean, rhat
from ..geometry.proposal import Batch, Proposal, mean_of
from ..samplers.chains import too_many
from ..samplers.methods import default_method, sample
from ..target import Target

#: The error in ln Z at which the random methods stop.
AIMED_ERROR = 0.01
_MOST_BATCHES = 24


class Estimate(NamedTuple):
    """ln of an integral."""

    value: float
    error: float
    method: str
    #: Why it cannot be trusted, if so.
    fault: str | None = None


def importance(target: Target, rng: np.random.Generator) -> Estimate:
    """The mean weight of fresh draws, so that the fit of the mixture biases nothing."""
    proposal = Proposal(target.survey(True), rng).fit()
    for attempt in range(3):
        batch = _precise_batch(proposal)
        value, error, effective = mean_of(batch.log_weights)
        # Heavy draws show parts that the mixture barely reaches, and more may lie behind them.
        weights, count = np.exp(batch.log_weights - value), len(batch.points)
        unseen = 0.7 * weights[weights > 25].sum() / count
        if not unseen > AIMED_ERROR or effective < 0.02 * attempt * count:
            break
        proposal.learn(batch)
    few = effective < max(0.03 * count, 400)
    fault = f"{count} draws count as only {effective:.0f}" if few else None
    return Estimate(value, math.hypot(error, unseen), "importance", fault)


def _precise_batch(proposal: Proposal) -> Batch:
    parts = []
    for _ in range(_MOST_BATCHES):
        parts.append(proposal.draw(min(1500 + 50 * proposal.density.size, 6000)))
        log_weights = np.concatenate([part.log_weights for part in parts])
        _, error, effective = mean_of(log_weights)
        if len(parts) > 1 and (error < AIMED_ERROR or effective < 0.03 * len(log_weights)):
            break
    return Batch(*map(np.concatenate, zip(*parts, strict=True)))


def bridge(target: Target, rng: np.random.Generator) -> Estimate:
    """Meng and Wong's optimal bridge between posterior draws and a mixture fitted to others.

    It needs only that the two overlap, so it serves in hundreds of dimensions. The error is
    Frühwirth-Schnatter's, Econometrics Journal 7 (2004) 143.
    """
    found, n = target.survey(True), len(target.parameters)
    draws = sample(target, default_method(target), {}, (2000, 4, None, 1), rng)
    early, late = draws.points[:, :1000].reshape(-1, n), draws.points[:, 1000:].reshape(-1, n)
    proposal, values = Proposal(found, rng), found.space.value(early)
    for _ in range(5):
        proposal.learn(proposal.weighed(early, values), from_chains=True)
    own = proposal.weighed(late, found.space.value(late)).log_weights
    other = proposal.draw(len(late)).log_weights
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
