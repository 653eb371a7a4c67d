"""The ensemble sampler from emcee."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...display import progress, require
from ...fitting.objective import Array
from ..diagnostics import ess_bulk
from ..geometry.proposal import Proposal
from ..geometry.survey import Survey
from .chains import Draws, starting_points


def run_ensemble(
    found: Survey, draws: int, chains: int, warmup: int | None, thin: int, rng: np.random.Generator
) -> Draws:
    """One ensemble, whose walkers are dealt out to the chains and laid end to end."""
    emcee = require("emcee", "ensemble")
    n, proposal = found.modes.size, Proposal(found, rng).fit().density
    walkers = chains * math.ceil(max(32, 2 * n + 8) / chains)

    def independent(points: Array, _: Any) -> tuple[Array, Array]:
        trials = proposal.draw(len(points), rng)
        return trials, proposal.log_density(points) - proposal.log_density(trials)

    # Walkers in different modes would otherwise stay there, in the numbers that they began in.
    moves = [(emcee.moves.StretchMove(), 0.3), (emcee.moves.DEMove(), 0.5)]
    moves += [(emcee.moves.MHMove(independent), 0.2)]
    sampler = emcee.EnsembleSampler(
        walkers, n, lambda points: -found.space.value(points), moves=moves, vectorize=True
    )
    seed = np.random.RandomState(rng.integers(2**32)).get_state()
    state = emcee.State(starting_points(found, walkers, rng), random_state=seed)
    warmup = 300 + 20 * n if warmup is None else warmup
    length, steps = math.ceil(draws * chains / walkers), 2 * n
    # Its check of the starts is blind to how different the parameters' scales are.
    options = {"skip_initial_state_check": True}
    if warmup:
        state = sampler.run_mcmc(state, warmup, **options)
    if warmup >= 100:
        late = sampler.get_chain(discard=warmup // 3).T
        steps = min(math.ceil(late[0].size / ess_bulk(late).min() / 1.5), 40 + 10 * n)
    sampler.reset()
    with progress(length, "sampling") as advance:
        for _ in sampler.sample(state, iterations=length, thin_by=steps * thin, **options):
            advance()
    points = sampler.get_chain().transpose(1, 0, 2).reshape(chains, -1, n)[:, :draws]
    acceptance = float(np.mean(sampler.acceptance_fraction))
    return Draws(found.space.parameters_at(points), acceptance, warmup, steps)
