"""Finds a posterior's modes and their shapes, from which every sampler and integral starts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..fitting import Minima, Smoothness, Stop, minimise
from ..fitting.minimise import pose
from ..fitting.newton import descend
from ..fitting.objective import Array
from .coordinates import Space
from .students import Students, log_sum

if TYPE_CHECKING:
    from .target import Target

#: The search is a fixed procedure: the same model gives the same modes, whatever `rng` is.
_SEED = 2718
_MOST_MODES = 48
#: Modes lighter than this share of the heaviest are dropped.
_LEAST_WEIGHT = 1e-6
#: With more parameters than this, only the way down from the start is followed.
_SEARCH_UP_TO = 60


class Survey(NamedTuple):
    """The lie of the land, in the coordinates of `space`."""

    space: Space
    #: A component for each mode, the heaviest first.
    modes: Students
    #: Independent Gaussians that cover the prior: its very self where that is flat or Gaussian.
    prior_centre: Array
    prior_width: Array
    #: ln ∫ exp(−space), in the Gaussian approximation.
    log_mass: float
    #: Whether the heaviest mode is a stationary point or lies against a wall.
    settled: bool
    #: A direction in which the density does not fall, if one was met.
    level_direction: Array | None
    #: Whether there were more modes of some weight than could be kept.
    crowded: bool = False

    def cover(self) -> Students:
        """Components with long tails, for what the modes miss: the prior, and each mode widened."""
        modes = self.modes
        wide = Students(modes.centres, 2.5 * modes.factors, modes.weights, 1.0)
        return wide.joined(Students([self.prior_centre], [np.diag(self.prior_width)], [1], 8), 0.5)


def survey(target: Target, space: Space) -> Survey:
    rng, n = np.random.default_rng(_SEED), len(space.start)
    centre, width = _prior_reach(target, space, rng)
    first = _descend(space, _first_starts(target, space, centre, width, rng))
    # A point that has not settled may be on its way into a spike that holds no mass.
    best = first.points[np.lexsort([first.values, ~_settled(space, first)])[0]]
    factor, _ = _shape(space, best)
    unknown = np.isnan(width)
    centre = np.where(unknown, best, centre)
    own = np.where(space.coordinates.linear, 1.5, abs(best))
    width = np.where(unknown, np.maximum(10 * np.linalg.norm(factor, axis=1), own), width)
    found = first
    if n <= _SEARCH_UP_TO:
        starts = _other_starts(space, best, centre, width, rng)
        found = Minima.join([first, _descend(space, starts)]) if len(starts) else first
    modes = _distinct_modes(space, found, centre, width)
    return modes if modes.settled else max(modes, as_if_at_start(modes), key=lambda s: s.log_mass)


def as_if_at_start(found: Survey) -> Survey:
    """The survey with the parameters' own values for its only mode, if the density is finite."""
    space = found.space
    value = space.value(space.start[None])[0]
    if not np.isfinite(value):
        return found
    factor, _ = _shape(space, space.start)
    modes = Students([space.start], [factor], [1], found.modes.dofs[0])
    return found._replace(modes=modes, log_mass=_log_mass(factor, value))


def _log_mass(factor: Array, value: float) -> float:
    return np.linalg.slogdet(factor)[1] + len(factor) / 2 * math.log(2 * math.pi) - value


def _prior_reach(target: Target, space: Space, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each coordinate's centre and width under the prior; NaN where it has none."""
    coordinates, count = space.coordinates, 400
    levels = ndtri((np.arange(count) + 0.5) / count)
    standard = coordinates.closed.copy()
    standard[list(space.outputs)] = True
    points = coordinates.to_bounded(np.where(standard, levels[:, None], np.nan))
    known: dict[Any, Array] = {}
    for prior in (part for whole in target.priors for part in whole.parts()):
        if target.places[prior.variables[0]] not in space.outputs:
            known |= prior.typical(known, rng, count)
    for p, column in known.items():
        points[:, target.places[p]] = column
    u = np.clip(coordinates.from_bounded(points), -1e300, 1e300)
    low, middle, high = np.quantile(u, [0.0228, 0.5, 0.9772], axis=0)
    # Draws that underflow to a bound tell nothing.
    width = np.where((high > low) & (high - low < 1e100), (high - low) / 4, np.nan)
    return np.where(np.isnan(width), np.nan, middle), width


def _first_starts(
    target: Target, space: Space, centre: Array, width: Array, rng: np.random.Generator
) -> Array:
    """The parameters' own values, or the best of some others; and the best fit from there."""
    start = space.start[None]
    if not np.isfinite(space.value(start)[0]):
        own = np.maximum(abs(space.start), 1.0) * 10 ** rng.uniform(-2, 2, (2000, 1))
        steps = rng.standard_normal(own.shape)
        trials = np.where(np.isnan(width), space.start + own * steps, centre + width * steps)
        values = space.value(trials)
        if not np.isfinite(values.min()):
            cause = target.likelihood.diagnose(target.likelihood.values_at(_own(target)))
            raise ValueError(
                "The posterior is zero or undefined at the parameters' own values, and at 2000 "
                f"others. {cause or 'Start them where both likelihood and priors are positive.'}"
            )
        start = trials[None, np.argmin(values)]
    fitted = minimise(space.inner, space.coordinates.to_bounded(start), tolerance=1e-3)
    starts = np.concatenate([start, space.coordinates.inside(fitted.points)])
    return starts[np.isfinite(space.value(starts))]


def _own(target: Target) -> Array:
    return np.array([p.value for p in target.likelihood.free_parameters])


def _other_starts(
    space: Space, best: Array, centre: Array, width: Array, rng: np.random.Generator
) -> Array:
    """The dips on a scan of each parameter through `best`, its mirror images, and prior draws."""
    n = len(best)
    steps = max(32, 512 // n)
    scores = ndtri((np.arange(steps) + 0.5) / steps)
    scans = np.tile(best, (n, steps, 1))
    scans[np.arange(n), :, np.arange(n)] = centre[:, None] + width[:, None] * scores
    values = space.value(scans.reshape(-1, n)).reshape(n, steps)
    padded = np.pad(values, [(0, 0), (1, 1)], constant_values=np.inf)
    dips = (values < padded[:, :-2]) & (values <= padded[:, 2:])
    nearest = abs(centre[:, None] + width[:, None] * scores - best[:, None]).argmin(axis=1)
    dips[np.arange(n), nearest] = False
    from_scans = scans[dips][np.argsort(values[dips])[:_MOST_MODES]]

    # As many descents as are cheap beside the sampling, or as so few dimensions can use.
    most = min(96 if space.smoothness == Smoothness.NUMERICAL else 512, 12 * 2**n)
    count = int(np.clip(3e5 / (space.events + 10 * n**2), 24 if n <= 12 else 8, most))
    draws = centre + width * rng.standard_normal((8 * count, n))
    values = space.value(draws)
    # The best alone would all lie in the widest basin.
    chosen = np.union1d(np.argsort(values)[: count // 3], np.arange(2 * count // 3))
    coordinates = space.coordinates
    mirrors = [2 * centre - best, coordinates.inside(-coordinates.to_bounded(best))]
    starts = np.concatenate([from_scans, mirrors, draws[chosen]])
    return starts[np.isfinite(space.value(starts))]


def _descend(space: Space, starts: Array) -> Minima:
    held = np.zeros(starts.shape[1], dtype=bool)
    held[list(space.rough)] = space.smoothness == Smoothness.JUMPS
    problem, starts = pose(space, starts, fixed=held)
    return descend(problem, starts, 1e-4, 60)


def _settled(space: Space, minima: Minima) -> Any:
    rough = space.smoothness <= Smoothness.KINKS
    ended = minima.converged | (minima.stop == Stop.WALL) | (rough & (minima.stop != Stop.RUNAWAY))
    # So near a bound, it was rounding that ended the descent.
    u, coordinates = minima.points, space.coordinates
    crushed = np.where(
        coordinates.closed, (u > 8) | (u < -16), coordinates.linear * (u - space.start) < -80
    )
    return ended & ~crushed.any(axis=1)


def _distinct_modes(space: Space, found: Minima, centre: Array, width: Array) -> Survey:
    n, settled = len(centre), _settled(space, found) & np.isfinite(found.values)
    eligible = settled if settled.any() else np.arange(len(settled)) == 0
    rows = np.flatnonzero(eligible)[np.argsort(found.values[eligible])]
    points, values = found.points[rows], found.values[rows]
    modes: list[tuple[float, Array, Array, Array | None]] = []
    while len(points) and len(modes) < _MOST_MODES:
        factor, level = _shape(space, points[0])
        modes.append((_log_mass(factor, values[0]), points[0], factor, level))
        apart = np.sum(np.linalg.solve(factor, (points - points[0]).T) ** 2, axis=0) > 4
        # No mode is much wider than the prior, which limits what a low one can hold.
        most = np.log(10 * width).sum() - values
        keep = apart & (most > max(mode[0] for mode in modes) + math.log(_LEAST_WEIGHT))
        points, values = points[keep], values[keep]
    crowded = bool(len(points)) and modes[-1][0] > max(mode[0] for mode in modes) - 4
    modes.sort(key=lambda mode: -mode[0])
    modes = [mode for mode in modes if mode[0] >= modes[0][0] + math.log(_LEAST_WEIGHT)]
    log_masses, centres, factors, levels = zip(*modes, strict=True)
    total = float(log_sum(np.array(log_masses)))
    mixture = Students(centres, factors, np.exp(np.array(log_masses) - total), 6 + n)
    return Survey(space, mixture, centre, width, total, bool(settled.any()), levels[0], crowded)


def _shape(space: Space, point: Array) -> tuple[Array, Array | None]:
    """A root of the covariance at a mode, and any direction in which the density stays level.

    It comes from the Hessian, with each axis stretched or shrunk until the density falls along it
    about as a Gaussian's would: a mode against a wall or on a plateau has no useful curvature.
    """
    matrix = space.curvature(point[None])[0]
    units = np.sqrt(abs(np.diag(matrix)))
    curved, units = units > 0, np.where(units > 0, units, 1.0)
    curvatures, axes = np.linalg.eigh(matrix / np.outer(units, units))
    singular = abs(curvatures) < 1e-11
    directions = axes.T / units / np.sqrt(np.where(singular, 1.0, abs(curvatures)))[:, None]
    base = space.value(point[None])[0]

    scales, trend = np.ones(len(point)), np.zeros(len(point))
    rows = np.arange(len(point))
    for _ in range(60):
        steps = 2 * scales[rows, None] * directions[rows]
        sides = space.value(np.concatenate([point + steps, point - steps])).reshape(2, -1)
        rise = sides.min(axis=0) - base
        wanted = 1.0 * (rise < 0.5) - (rise > 8)
        going = (wanted != 0) & (wanted != -trend[rows])
        rows = rows[going]
        trend[rows] = wanted[going]
        scales[rows] *= 2.0 ** trend[rows]
        if not len(rows):
            break
    # Far enough out, rounding ends any level stretch between parameters that do matter.
    limit = np.where(axes.T**2 @ curved > 0.5, 2.0**23, 2.0**59)
    level = np.flatnonzero(scales > limit)
    scales[rows] = 1.0
    direction = axes.T[level[0]] if len(level) else None
    return (directions * scales[:, None]).T, direction
