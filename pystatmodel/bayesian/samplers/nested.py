"""Nested sampling. dynesty keeps the books, and its new points are made here in batches."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ...display import progress, require
from ...fitting.objective import Array
from ..geometry.cube import Cube
from ..geometry.students import Students, root_of
from .chains import Draws

_LIVE_POINTS = 500


def nest(cube: Cube, rng: np.random.Generator, live_points: int | None = None) -> Any:
    """dynesty's results, with the samples as points of the unit cube."""
    dynesty = require("dynesty", "nested")
    stock: list[tuple[Array, float]] = []

    class FromStock(dynesty.internal_samplers.InternalSampler):  # type: ignore[name-defined]
        """A point that is uniform within an earlier contour, and lies in this one, is so here."""

        def prepare_sampler(self, *, loglstar: float, nested_sampler: Any, **_: Any) -> Any:
            if not stock:
                inside = nested_sampler.live_logl > loglstar
                live = nested_sampler.live_u[inside], nested_sampler.live_logl[inside]
                stock.extend(_within_contour(cube, *live, loglstar, nested_sampler.nlive // 2, rng))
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


def _within_contour(
    cube: Cube, live: Array, heights: Array, floor: float, count: int, rng: np.random.Generator
) -> list[tuple[Array, float]]:
    """New points with their log-weights, uniform where those exceed `floor`.

    Walkers leave from half of the live points, by Metropolis steps that the other half shape:
    leaps to draws from a mixture, and differential evolution. They move in Gaussian scores.
    """
    scores, n, order = (
        ndtri(np.clip(live, 1e-300, 1 - 1e-16)),
        cube.size,
        rng.permutation(len(live)),
    )
    rows = np.resize(order[::2], count)
    # Just above a plateau, too few are left to show the contour's shape.
    guides = scores[order[1::2]] if len(live) > 4 * n + 8 else rng.standard_normal((20 * n, n))
    points, heights = scores[rows], heights[rows]
    mixture = max(
        (_clustered(guides, k, rng) for k in (1, 3, 8) if k == 1 or len(guides) > 3 * k * (n + 1)),
        key=lambda candidate: candidate.log_density(points).sum(),
    )
    moved, leapt = np.zeros((2, count), dtype=bool)
    length, leap_every = 1.2 / math.sqrt(n), 1
    for step in range(40 + 12 * n):
        if leaping := step % 4 != 3 and step % leap_every == 0:
            trials = mixture.draw(count, rng)
            gains = mixture.log_density(points) - mixture.log_density(trials)
        else:
            first, second = guides[rng.integers(len(guides), size=(2, count))]
            trials = points + length * rng.lognormal(0, 0.7, (count, 1)) * (first - second)
            gains = np.where((first != second).any(axis=1), 0.0, -np.inf)
        gains += (np.sum(points**2, axis=1) - np.sum(trials**2, axis=1)) / 2
        tried = np.flatnonzero((gains > -rng.standard_exponential(count)) & (trials < 8.2).all(1))
        found = cube.log_weights(ndtr(trials[tried]))
        taken = tried[found > floor]
        points[taken], heights[taken], moved[taken] = trials[taken], found[found > floor], True
        leapt[taken] |= leaping
        if leaping:
            leap_every = 1 if len(taken) > 0.03 * count else 8
        else:
            length *= math.exp(2 * (len(taken) / count - 0.3))
        if leapt.mean() > 0.9 and moved.mean() > 0.98:
            break
    if not moved.any():
        raise RuntimeError(
            "Nested sampling cannot find new points in so thin a contour. Use another method."
        )
    return list(zip(ndtr(points[moved]), heights[moved].tolist(), strict=True))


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
