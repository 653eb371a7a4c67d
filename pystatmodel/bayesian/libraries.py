"""The ensemble sampler from emcee, and nested sampling from dynesty."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from ..display import progress, require
from ..fitting.objective import Array
from .chains import Draws, starting_points
from .cube import Cube
from .diagnostics import ess_bulk
from .survey import Survey

_LIVE_POINTS = 500


def run_ensemble(
    found: Survey, draws: int, chains: int, warmup: int | None, thin: int, rng: np.random.Generator
) -> Draws:
    """One ensemble, whose walkers are dealt out to the chains and laid end to end."""
    emcee = require("emcee", "ensemble")
    n, proposal = found.modes.size, found.modes.joined(found.cover(), 0.1)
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


def nest(cube: Cube, rng: np.random.Generator, live_points: int | None = None) -> Any:
    """dynesty's results, with the samples as points of the unit cube."""
    dynesty = require("dynesty", "nested")
    with warnings.catch_warnings(), progress(None, "nested sampling") as advance:
        # It remarks on plateaus and loose bounds, and copes with both.
        warnings.filterwarnings("ignore", module="dynesty")
        sampler = dynesty.NestedSampler(
            lambda levels: float(cube.log_weights(levels[None])[0]),
            np.array,
            cube.size,
            nlive=live_points or max(_LIVE_POINTS, 25 * cube.size),
            rstate=rng,
        )
        sampler.run_nested(dlogz=0.05, print_func=lambda *_, **__: advance())
    return sampler.results


def run_nested(
    cube: Cube, draws: int, chains: int, rng: np.random.Generator, live_points: int | None = None
) -> Draws:
    """The weighted samples, resampled systematically and shuffled into chains."""
    results = nest(cube, rng, live_points)
    weights, count = results.importance_weights(), chains * draws
    rows = np.searchsorted(np.cumsum(weights[:-1]), (np.arange(count) + rng.random()) / count)
    values = cube.parameters_at(results.samples_u)[rng.permutation(rows)]
    # The live points' shares of each region wander, which limits every estimate.
    effective = 1 / (weights @ weights + 1 / count + 1 / results.nlive)
    return Draws(values.reshape(chains, draws, -1), results.eff / 100, 0, 1, None, effective)
