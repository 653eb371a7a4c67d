"""Nested sampling. dynesty keeps the books, and its new points are made here in batches."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ...display import progress, require
from ...fitting.matrices import Mask
from ...fitting.objective import Array
from ..geometry.cube import Cube
from ..geometry.students import Students, root_of
from .chains import Draws

_LIVE_POINTS = 500


def nest(cube: Cube, rng: np.random.Generator, live_points: int | None = None) -> Any:
    """dynesty's results, with the samples as points of the unit cube."""
    dynesty = require("dynesty", "nested")
    stock: list[tuple[Array, float]] = []
    walkers = _Walkers(cube, rng)

    class FromStock(dynesty.internal_samplers.InternalSampler):  # type: ignore[name-defined]
        """A point that is uniform within an earlier contour, and lies in this one, is so here."""

        def prepare_sampler(self, *, loglstar: float, nested_sampler: Any, **_: Any) -> Any:
            if not stock:
                inside = nested_sampler.live_logl > loglstar
                live = nested_sampler.live_u[inside], nested_sampler.live_logl[inside]
                stock.extend(walkers.within(loglstar, *live, nested_sampler.nlive // 2))
            return [stock.pop()]

        @staticmethod
        def sample(point: tuple[Array, float]) -> Any:
            levels, height = point
            return dynesty.internal_samplers.SamplerReturn(
                levels, levels, height, 1, [], None, None
            )

    with warnings.catch_warnings(), progress(None, "nested sampling") as advance:
        warnings.filterwarnings("ignore", module="dynesty")  # it copes with plateaus, but remarks
        sampler = dynesty.NestedSampler(
            lambda levels: float(cube.log_weights(levels[None])[0]),
            np.array,
            cube.size,
            nlive=live_points or max(_LIVE_POINTS, 25 * cube.size),
            bound="none",
            sample=FromStock(),
            first_update={"min_ncall": 0, "min_eff": math.inf},
            rstate=rng,
        )
        sampler.run_nested(dlogz=0.05, print_func=lambda *_, **__: advance())
    return sampler.results


class _Walkers:
    """They leave from half of the live points, by Metropolis steps that the other half shape.

    The steps are leaps to draws from a mixture, and differential evolution, in Gaussian scores.
    """

    def __init__(self, cube: Cube, rng: np.random.Generator) -> None:
        self.cube, self.rng, self.modes = cube, rng, cube.modes()
        self.steps = 6.0 + 2 * cube.size
        self.summits = cube.log_weights(ndtr(self.modes.centres))

    def _mixture(self, guides: Array, starts: Array, floor: float) -> Students:
        """It holds the known modes too, as a narrow one may have no live point left in it."""
        n, modes, above = self.cube.size, self.modes, self.summits > max(floor, -1e100)
        counts = [k for k in (1, 3, 8) if k == 1 or len(guides) > 3 * k * (n + 1)]
        candidates = (_clustered(guides, k, self.rng) for k in counts)
        mixture = max(candidates, key=lambda candidate: candidate.log_density(starts).sum())
        if len(modes) == 1 or not above.any():
            return mixture
        radii = np.sqrt(2 * np.minimum(self.summits[above] - floor, 1e6) / (n + 2))
        factors, weights = radii[:, None, None] * modes.factors[above], modes.weights[above] ** 0.5
        return mixture.joined(Students(modes.centres[above], factors, weights, 30 + 4 * n), 0.25)

    def within(self, floor: float, live: Array, heights: Array, count: int) -> list[Any]:
        """New points with their log-weights, uniform where those exceed `floor`."""
        rng, n = self.rng, self.cube.size
        scores, order = ndtri(np.clip(live, 1e-300, 1 - 1e-16)), rng.permutation(len(live))
        rows = np.resize(order[::2], count)
        points, heights = scores[rows], heights[rows]
        # Just above a plateau, too few are left to show the contour's shape.
        guides = scores[order[1::2]] if len(live) > 4 * n + 8 else rng.standard_normal((20 * n, n))
        mixture = self._mixture(guides, points, floor)

        def attempt(trials: Array, gains: Any) -> Mask:
            gains = gains + (np.sum(points**2, axis=1) - np.sum(trials**2, axis=1)) / 2
            tried = (gains > -rng.standard_exponential(count)) & (trials < 8.2).all(axis=1)
            found = np.full(count, -np.inf)
            found[tried] = self.cube.log_weights(ndtr(trials[tried]))
            taken = found > floor
            points[taken], heights[taken] = trials[taken], found[taken]
            return taken

        def differences() -> Array:
            first = rng.integers(len(guides), size=count)
            return guides[first] - guides[first - rng.integers(1, len(guides), count)]

        leapt, length, leap_every = np.zeros(count, dtype=bool), 1.2 / math.sqrt(n), 1
        for step in range(math.ceil(self.steps)):
            if step % 4 != 3 and step % leap_every == 0:
                trials = mixture.draw(count, rng)
                taken = attempt(trials, mixture.log_density(points) - mixture.log_density(trials))
                leapt, leap_every = leapt | taken, 1 if taken.mean() > 0.03 else 8
            else:
                lengths = length * rng.lognormal(0, 0.7, (count, 1))
                length *= math.exp(2 * (attempt(points + lengths * differences(), 0).mean() - 0.3))
        # To stop as soon as nearly all have leapt would bias them, so the next batch is told.
        self.steps = np.clip(self.steps * (0.9 if leapt.mean() > 0.95 else 1.2), 4, 40 + 12 * n)
        # Leaving out those that never moved would bias the rest, and ties would pass for plateaus.
        attempt(points + 1e-4 * length * differences(), np.where(leapt, -np.inf, 0.0))
        return list(zip(ndtr(points), heights.tolist(), strict=True))


def _clustered(points: Array, count: int, rng: np.random.Generator) -> Students:
    """A component for all the points, and one for each of up to `count` clusters among them."""
    from scipy.cluster.vq import kmeans

    n, units = points.shape[1], np.maximum(points.std(axis=0), 1e-300)
    groups = [points]
    if count > 1:
        scaled = (points - points.mean(axis=0)) / units
        centres = kmeans(scaled, scaled[rng.choice(len(points), count, replace=False)])[0]
        labels = np.sum((scaled[:, None] - centres) ** 2, axis=2).argmin(axis=1)
        groups += [group for k in range(count) if len(group := points[labels == k]) > 2 * n + 2]
    ridge = 1e-7 * np.diag(units) + 1e-17 * np.eye(n)
    roots = [np.vstack([(g - g.mean(axis=0)) / math.sqrt(len(g) - n), ridge]) for g in groups]
    weights = [0.1 * len(points), *map(len, groups[1:])]
    factors = [root_of(rows) for rows in roots]
    return Students([group.mean(axis=0) for group in groups], factors, weights, 30 + 4 * n)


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
