"""Where a posterior lies: its modes and its prior's reach, from which every method starts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from ...fitting import minimise
from ...fitting.objective import Array
from .coordinates import Space
from .search import Peak, Search, peak_at, settled
from .students import Students, log_sum

if TYPE_CHECKING:
    from ..target import Target

#: The search is a fixed procedure: the same model gives the same modes, whatever `rng` is.
_SEED = 2718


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
    #: A direction in which the density does not fall, if one was met.
    level_direction: Array | None
    #: Whether the heaviest mode is a stationary point or lies against a wall.
    settled: bool = True
    #: Whether there are more modes than were found, and too far apart for `cover` to reach.
    crowded: bool = False

    def cover(self) -> Students:
        """Components with long tails, for what the modes miss.

        They are the prior, the heaviest modes widened, and the region that all modes lie in.
        """
        heaviest = self.modes.first(8)
        wide = Students(heaviest.centres, 2.5 * heaviest.factors, heaviest.weights, 1.0)
        wide = wide.joined(Students([self.prior_centre], [np.diag(self.prior_width)], [1], 8), 0.5)
        return wide.joined(self.modes.hull(), 0.5) if len(self.modes) > 1 else wide

    @classmethod
    def of(cls, space: Space, peaks: list[Peak], centre: Array, width: Array) -> Survey:
        log_masses = np.array([peak.log_mass for peak in peaks])
        points, _, factors, levels = zip(*peaks, strict=True)
        modes = Students(points, factors, softmax(log_masses), 6 + len(centre))
        return cls(space, modes, centre, width, log_sum(log_masses), levels[0])

    def at_start(self) -> Survey:
        """The survey with the parameters' own values for its only mode, if they can be."""
        if not np.isfinite(self.space.value(self.space.start[None])[0]):
            return self
        peak = peak_at(self.space, self.space.start)
        found = Survey.of(self.space, [peak], self.prior_centre, self.prior_width)
        return self._replace(modes=found.modes, log_mass=found.log_mass)


def survey(target: Target, space: Space) -> Survey:
    rng = np.random.default_rng(_SEED)
    centre, width = _prior_reach(target, space, rng)
    first = space.descend(_first_starts(target, space, centre, width, rng))
    best = peak_at(space, first.points[np.lexsort([first.values, ~settled(space, first)])[0]])
    unknown = np.isnan(width)
    centre = np.where(unknown, best.point, centre)
    own = np.where(space.coordinates.linear, 1.5, abs(best.point))
    width = np.where(unknown, np.maximum(10 * np.linalg.norm(best.factor, axis=1), own), width)

    search = Search(space, centre, width, target.rows, rng)
    search.run(first, best.point)
    if not search.peaks:
        found = Survey.of(space, [peak_at(space, first.points[0])], centre, width)
        return max(found, found.at_start(), key=lambda one: one.log_mass)._replace(settled=False)
    found = Survey.of(space, search.peaks, centre, width)
    return found._replace(crowded=_out_of_reach(found, search.strays) > 0.005)


def _out_of_reach(found: Survey, strays: list[Peak]) -> float:
    """The share of the mass in those of these modes that few draws from the cover would hit."""
    if not strays:
        return 0.0
    points, values = np.array([p.point for p in strays]), np.array([p.value for p in strays])
    log_masses = np.array([peak.log_mass for peak in strays])
    log_weights = -values - found.log_mass - found.cover().log_density(points)
    return float(np.exp(log_masses - found.log_mass) @ (log_weights > np.log(100)))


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
            likelihood = target.likelihood
            cause = likelihood.diagnose(likelihood.values_at(likelihood.objective.start))
            raise ValueError(
                "The posterior is zero or undefined at the parameters' own values, and at 2000 "
                f"others. {cause or 'Start them where both likelihood and priors are positive.'}"
            )
        start = trials[None, np.argmin(values)]
    fitted = minimise(space.inner, space.coordinates.to_bounded(start), tolerance=1e-3)
    starts = np.concatenate([start, space.coordinates.inside(fitted.points)])
    return starts[np.isfinite(space.value(starts))]
