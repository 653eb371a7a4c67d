"""∫ exp(−objective) on a grid, from draws of the prior, by nesting, or after Laplace."""

from __future__ import annotations

import math

import numpy as np

from ...fitting import minimise
from ...fitting.objective import Array
from ...likelihood.objective import dense
from ..geometry.cube import Cube
from ..geometry.proposal import mean_of
from ..geometry.students import log_sum
from ..samplers.nested import nest
from ..target import Target
from .importance import AIMED_ERROR, Estimate

_MOST_ON_GRID = 4
_SHIFTS, _SCRAMBLES = 8, 16
#: Draws after which an error of five times the aim will do, and at which all effort ends.
_PATIENCE, _MOST_DRAWS = 2**18, 2**22
_BATCH = 2**14


def _budget(target: Target, evaluations: int) -> float:
    """Fewer evaluations for a likelihood of many events, or one that is a Python function."""
    return evaluations / float(np.clip(target.rows / 1000, 1, 16))


def _across(log_means: Array) -> tuple[float, float]:
    """ln of the mean of some estimates, and their relative standard deviation."""
    value = float(log_sum(log_means)) - math.log(len(log_means))
    spread = float(np.std(np.exp(log_means - value), ddof=1))
    return value, spread if math.isfinite(spread) else math.inf


def _cauchy_quantiles(levels: Array, centres: Array, widths: Array, shares: Array) -> tuple:
    """The quantiles of a mixture of Cauchy distributions, and ln of its density at them."""
    each = centres + widths * np.tan(math.pi * (levels[..., None] - 0.5))
    low, high = each.min(axis=-1), each.max(axis=-1)
    for _ in range(56):
        middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        scores = (middle[..., None] - centres) / widths
        above = np.arctan(scores) @ shares > math.pi * (levels - 0.5)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return middle, np.log(1 / (1 + scores**2) @ (shares / widths / math.pi))


def grid(target: Target, rng: np.random.Generator) -> Estimate:
    """A product grid that is dense at every mode, refined until shifting it changes little.

    The value is the mean over random shifts. The error is the scatter of single grids, a safe
    bound whether the integrand is smooth or not.
    """
    found, n = target.survey(True), len(target.parameters)
    if n > _MOST_ON_GRID:
        raise ValueError(
            f"A grid serves up to {_MOST_ON_GRID} parameters, and there are {n}. Leave the "
            "method out."
        )
    modes, frame = found.modes.first(64), found.modes.factors[0]
    if len(modes) > 1:  # the axes of one would shear the others out of shape
        frame = np.diag(np.linalg.norm(frame, axis=1))
    inverse = np.linalg.inv(frame)
    centres = np.vstack([modes.centres, found.prior_centre]) - modes.centres[0]
    centres = centres @ inverse.T
    factors = np.concatenate([1.3 * modes.factors, [np.diag(found.prior_width)]])
    widths = np.linalg.norm(inverse @ factors, axis=2)
    shares = np.append(0.85 * modes.weights**0.25 / np.sum(modes.weights**0.25), 0.15)
    count = (128, 24, 14, 10)[n - 1]
    while True:
        levels = (np.arange(count) + rng.random((n, _SHIFTS, 1))) / count
        axes = [_cauchy_quantiles(levels[i], centres[:, i], widths[:, i], shares) for i in range(n)]
        log_means = np.empty(_SHIFTS)
        for k in range(_SHIFTS):
            nodes = np.stack(np.meshgrid(*(x[k] for x, _ in axes), indexing="ij"), axis=-1)
            log_density = np.ravel(sum(np.ix_(*(density[k] for _, density in axes))))
            values = found.space.value(modes.centres[0] + nodes.reshape(-1, n) @ frame.T)
            log_means[k] = log_sum(-values - log_density) - n * math.log(count)
        value, spread = _across(log_means)
        count = math.ceil(count * 4 ** (1 / n))
        if spread < AIMED_ERROR or _SHIFTS * count**n > _budget(target, _MOST_DRAWS // 2):
            break
    fault = None if spread < 0.3 else "the grid does not resolve the posterior"
    return Estimate(value + np.linalg.slogdet(frame)[1], math.hypot(spread, 1e-4), "grid", fault)


def _enough(target: Target, error: float, count: int) -> bool:
    aim = AIMED_ERROR * (1 if count < _budget(target, _PATIENCE) else 5)
    return error < aim or count >= _budget(target, _MOST_DRAWS)


def _too_few(effective: float, count: int) -> str | None:
    return None if effective > 10 else f"{count} draws from the prior count as {effective:.0f}"


def monte_carlo(target: Target, rng: np.random.Generator) -> Estimate:
    """The likelihood's mean over draws from the prior."""
    cube, log_weights = Cube(target), np.empty(0)
    while True:  # `_enough` ends it
        batches = range(max(1, len(log_weights) // _BATCH))
        more = [cube.log_weights(rng.random((_BATCH, cube.size))) for _ in batches]
        log_weights = np.concatenate([log_weights, *more])
        value, error, effective = mean_of(log_weights)
        if _enough(target, error, len(log_weights)):
            return Estimate(value, error, "monte-carlo", _too_few(effective, len(log_weights)))


def quasi_random(target: Target, rng: np.random.Generator) -> Estimate:
    """The same over Sobol' sequences, with the error from independent scrambles of them."""
    from scipy.stats.qmc import Sobol

    cube = Cube(target)
    sequences = [Sobol(cube.size, bits=53, rng=stream) for stream in rng.spawn(_SCRAMBLES)]
    log_weights = np.empty((0, _SCRAMBLES))
    while True:  # `_enough` ends it
        count = max(len(log_weights), _BATCH // _SCRAMBLES)
        more = np.column_stack([cube.log_weights(s.random(count)) for s in sequences])
        log_weights = np.concatenate([log_weights, more])
        value, spread = _across(log_sum(log_weights) - math.log(len(log_weights)))
        # The scatter of so few is itself uncertain and skewed, so the error is widened.
        error = math.hypot(1.5 * spread / math.sqrt(_SCRAMBLES), 1e-4)
        if _enough(target, error, log_weights.size):
            fault = _too_few(mean_of(log_weights.ravel())[2], log_weights.size)
            return Estimate(value, error, "quasi-random", fault)


def nested(target: Target, rng: np.random.Generator, live_points: int | None = None) -> Estimate:
    results = nest(Cube(target, quick=True), rng, live_points)
    value = float(results.logz[-1])
    # On a plateau, the volume above it is known only as a binomial share of the live points,
    # which dynesty's error leaves out.
    _, firsts, ties = np.unique(results.logl, return_index=True, return_counts=True)
    lasts, ties = (firsts + ties - 1)[:-1], ties[:-1]
    floor = np.exp(results.logl[lasts] + results.logvol[lasts] - value)
    above = -np.expm1(results.logz[lasts] - value) - floor
    variance = np.sum(above**2 * (ties - 1) / np.maximum(results.nlive - ties, 1)) / results.nlive
    return Estimate(value, math.sqrt(results.logzerr[-1] ** 2 + variance), "nested")


def gaussian_approximation(target: Target) -> float:
    """Laplace's approximation, summed over the modes.

    It is taken in the parameters themselves, or in unbounded coordinates for a hierarchy and for
    a mode that lies on a bound.
    """
    found, n = target.survey(True), len(target.parameters)
    modes, space = found.modes, found.space
    log_masses = found.log_mass + np.log(modes.weights)
    if not space.outputs:
        minima = minimise(target.objective, space.parameters_at(modes.centres))
        moved = np.diag(modes.distances(space.coordinates.inside(minima.points)))
        for k in np.flatnonzero(minima.converged & ~minima.at_bound.any(axis=1) & (moved < 4 * n)):
            sign, log_determinant = np.linalg.slogdet(dense(minima.hessian[k]))
            if sign > 0:
                log_masses[k] = (n * math.log(2 * math.pi) - log_determinant) / 2 - minima.values[k]
    return float(log_sum(log_masses))
