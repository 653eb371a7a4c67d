"""Fits that find the lowest of many minima, such as those in the mass of a peak."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..fitting import Minima, Objective, matrices, minimise
from ..fitting.matrices import Mask
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood

_MOST_POINTS, _VALLEYS_TRIED, _ROWS_AT_ONCE = 600, 3, 2**15
#: A yield within so many errors of zero may do better at another place.
_FAINT = 8
#: A point whose nll is so much above the least, in each of so many toys, will win in no other.
_HOPELESS, _PILOTS = 40, 12
#: The numbers of the datasets of a likelihood that is no batch of toys.
OBSERVED = np.zeros(1, dtype=np.int64)


def _beside(objective: Objective, point: Array, indices: Sequence[int]) -> Array:
    """The point with the parameters at `indices` moved a little, into their bounds."""
    low, high, here = objective.lower[indices], objective.upper[indices], point[indices]
    size = np.maximum(abs(here), abs(objective.start[indices]))
    step = 1e-2 * np.minimum(high - low, np.where(size > 0, size, 1.0))
    moved = point.copy()
    moved[indices] += np.where(here + step <= high, step, -step)
    return moved


def switched_off(objective: Objective, index: int) -> Array:
    """The start, with one parameter as near to zero as its bounds allow."""
    point = objective.start.copy()
    point[index] = np.clip(0.0, objective.lower[index], objective.upper[index])
    return point


def undetermined(objective: Objective, point: Array, indices: Sequence[int]) -> list[int]:
    """The parameters that matter only once those at `indices` leave `point`, like a peak's mass."""
    others = [k for k in range(len(point)) if k not in indices]
    if not others:
        return []
    pair = np.array([point, _beside(objective, point, indices)])
    with np.errstate(all="ignore"):
        values, _, hessian = objective.hessian(pair)
        curvature = abs(matrices.diagonal(matrices.as_batch(hessian)))
        suspects = [k for k in others if not curvature[0, k] > 1e-4 * curvature[1, k]]
        if not (suspects and np.isfinite(values[0])):
            return []
        # Curvature says nothing of a threshold, nor of a peak far from all events: move each too.
        shares = np.array([0.07, 0.31, 0.53, 0.71, 0.97])
        trials = np.tile(pair[:, None, None], (1, len(suspects), len(shares), 1))
        for row, k in enumerate(suspects):
            low, high, reach = objective.lower[k], objective.upper[k], max(abs(point[k]), 1.0)
            if high - low == np.inf:
                low, high = max(low, point[k] - reach), min(high, point[k] + reach)
            trials[:, row, :, k] = low + (high - low) * shares
        moved = objective.value(trials.reshape(-1, len(point))).reshape(trials.shape[:3])
        change = abs(moved - values[:, None, None])
    largest = np.where(np.isfinite(change), change, 0.0).max(axis=2)
    noise = 1e-11 * (abs(values[0]) + objective.events)
    return [k for k, (off, on) in zip(suspects, largest.T, strict=True) if off <= noise < on]


class Span(NamedTuple):
    """A parameter's range, spaced logarithmically if it covers two decades or more."""

    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return 0 < 100 * self.low <= self.high

    def at(self, shares: Array) -> Array:
        if self.logarithmic:
            inside = self.low * (self.high / self.low) ** shares
        else:
            inside = self.low + (self.high - self.low) * shares
        return np.where(shares >= 1, self.high, np.minimum(inside, self.high))

    def points(self, count: int) -> Array:
        return self.at(np.linspace(0, 1, count))


def resolving_points(
    likelihood: BaseLikelihood, point: Array, switch: int, index: int, step: float, most: int
) -> Array:
    """Values of an undetermined parameter, between which the signal's shape changes by `step`.

    The distance is that of the Fisher metric of a faint signal: for a Gaussian peak's mean, one
    unit is √2 widths. `switch` is the parameter that turns the signal on.
    """
    objective = likelihood.objective
    span = Span(objective.lower[index], objective.upper[index])
    awake = _beside(objective, point, [switch])
    edges = np.linspace(0, 1, 8)
    lengths = np.zeros(len(edges) - 1)
    centres = span.at((edges[1:] + edges[:-1]) / 2)
    for k, centre in enumerate(centres if likelihood.makes_data else ()):
        awake[index] = centre
        expected = likelihood.asimov(likelihood.values_at(awake)).objective
        with np.errstate(all="ignore"):
            information = matrices.diagonal(matrices.as_batch(expected.information(awake[None])[2]))
            metric = np.sqrt(information[0, index] / information[0, switch])
        lengths[k] = metric / abs(awake - point)[switch] * np.diff(span.at(edges))[k]
    # Where the metric says nothing, as of a threshold, the points are evenly spread.
    known = np.isfinite(lengths) & (lengths > 0)
    lengths = np.maximum(np.where(known, lengths, 8 * step), step)
    distance = np.r_[0, np.cumsum(lengths)]
    count = min(math.ceil(distance[-1] / step) + 1, most)
    return span.at(np.interp(np.linspace(0, distance[-1], count), distance, edges))


@dataclass(frozen=True)
class Survey:
    """A grid over some parameters, from whose lowest valleys fits are started."""

    indices: tuple[int, ...]
    axes: tuple[Array, ...]
    #: Whether the other parameters are fitted at each point of the grid, or only kept.
    refit: bool
    #: The gain at which fits may stop, if they need not be exact.
    tolerance: float | None = None
    #: The points of the grid, by number, that are worth trying; None for all.
    cells: Indices | None = None

    @classmethod
    def of_undetermined(
        cls, likelihood: BaseLikelihood, point: Array, switch: int
    ) -> Survey | None:
        """Over the bounded parameters that are undetermined at `point`, if there are any."""
        objective = likelihood.objective
        lost = undetermined(objective, point, [switch])
        lost = [k for k in lost if objective.upper[k] - objective.lower[k] < np.inf][:4]
        if not lost:
            return None
        axes = [resolving_points(likelihood, point, switch, k, 0.7, _MOST_POINTS) for k in lost]
        thinning = (math.prod(map(len, axes)) / _MOST_POINTS) ** (1 / len(axes))
        return cls(tuple(lost), tuple(a[:: max(1, round(thinning))] for a in axes), refit=True)

    @classmethod
    def of_faint_parts(
        cls, likelihood: BaseLikelihood, datasets: Sequence[BaseLikelihood]
    ) -> list[Survey]:
        """The same, for each part of the model that is nearly switched off in some dataset."""
        objective, found = likelihood.objective, {}
        fits = [likelihood.observing(dataset).minimum() for dataset in datasets]
        faint = np.any([~(abs(fit.point) > _FAINT * fit.errors) for fit in fits], axis=0)
        switches = np.flatnonzero(faint & (objective.lower <= 0) & (objective.upper > 0))
        # Each try costs a Hessian, so the likeliest come first.
        for k in sorted(switches.tolist(), key=lambda k: objective.lower[k] < 0)[:12]:
            if survey := cls.of_undetermined(likelihood, switched_off(objective, k), k):
                found[survey.indices] = survey
        return list(found.values())

    @classmethod
    def of_bounds(cls, objective: Objective, indices: Sequence[int]) -> Survey | None:
        """Over the whole of these parameters' ranges, if those are finite."""
        spans = [Span(objective.lower[k], objective.upper[k]) for k in indices]
        if not all(span.high - span.low < np.inf for span in spans):
            return None
        # In two parameters, fits would crawl along curved valleys for gains that do not matter.
        count, tolerance = (200, None) if len(spans) == 1 else (40, 1e-3)
        return cls(tuple(indices), tuple(span.points(count) for span in spans), False, tolerance)

    def near(self, likelihood: BaseLikelihood, truth: Array) -> Survey:
        """For toys drawn at `truth`: without the points that a few show to be hopeless."""
        pilots = likelihood.toys(likelihood.values_at(truth), _PILOTS, np.random.default_rng(0))
        starts, fixed = np.tile(truth, (_PILOTS, 1)), np.zeros(len(truth), dtype=bool)
        values = self._explore(pilots.objective, starts, np.arange(_PILOTS), fixed)[0]
        hopeless = values > values.min(axis=1, keepdims=True) + _HOPELESS
        return replace(self, cells=np.flatnonzero(~hopeless.all(axis=0)))

    def _explore(
        self, objective: Objective, starts: Array, which: Indices, fixed: Mask
    ) -> tuple[Array, Array]:
        """For each dataset, the values at the `cells`, (B, G), and the (B, G, n) points."""
        grid = grid_of(*self.axes)[slice(None) if self.cells is None else self.cells]
        points = np.repeat(starts[:, None], len(grid), axis=1)
        points[:, :, self.indices] = grid
        rows, datasets = points.reshape(-1, starts.shape[1]), np.repeat(which, len(grid))
        if not self.refit:
            return objective.value(rows, datasets).reshape(len(starts), -1), points
        held = fixed | np.isin(np.arange(len(fixed)), self.indices)
        found = minimise(objective, rows, datasets, fixed=held, tolerance=1e-2)
        return found.values.reshape(len(starts), -1), found.points.reshape(points.shape)

    def _floors(self, values: Array) -> Array:
        """The values at the `cells` that have no lower neighbour; elsewhere inf."""
        shape, cells = [*map(len, self.axes)], slice(None) if self.cells is None else self.cells
        around = np.full((len(values), math.prod(shape)), np.inf)
        around[:, cells] = values
        for axis in range(1, len(shape) + 1):
            lines = np.moveaxis(around.reshape(-1, *shape), axis, 0)
            pairs = np.minimum(lines[1:], lines[:-1])
            lines[1:] = pairs
            np.minimum(lines[:-1], pairs, out=lines[:-1])
        return np.where(values <= around[:, cells], values, np.inf)

    def improve(
        self, minima: Minima, objective: Objective, starts: Array, which: Indices, fixed: Mask
    ) -> None:
        """Replace, in place, the minima that a fit from some valley of the grid beats."""
        size = max(1, _ROWS_AT_ONCE // math.prod(map(len, self.axes)))
        candidates, owners, ranks = [], [], []
        for first in range(0, len(starts), size):
            part = slice(first, first + size)
            values, points = self._explore(objective, starts[part], which[part], fixed)
            floors = self._floors(values)
            order = np.argsort(floors, axis=1, kind="stable")[:, :_VALLEYS_TRIED]
            depths = np.take_along_axis(floors, order, axis=1)
            # Once the others are fitted, a valley far above the lowest cannot win.
            rows, rank = np.nonzero(depths < depths[:, :1] + (2 if self.refit else 20))
            candidates.append(points[rows, order[rows, rank]])
            owners.append(first + rows)
            ranks.append(rank)
        rows, rank = np.concatenate(owners), np.concatenate(ranks)
        found = minimise(
            objective,
            np.concatenate(candidates),
            which[rows],
            fixed=fixed,
            tolerance=self.tolerance,
        )
        for k in range(_VALLEYS_TRIED):
            minima.improve(rows[rank == k], found.take(rank == k))


def grid_of(*axes: Array) -> Array:
    """Every combination of the axes' values, as rows; the last axis runs fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def lowest(
    objective: Objective,
    starts: Array,
    which: Indices,
    held: Sequence[int] = (),
    surveys: Sequence[Survey] = (),
) -> Minima:
    """Each dataset's best minimum, from one start or one each, with the parameters `held`."""
    starts = np.broadcast_to(starts, (len(which), len(objective.names)))
    fixed = np.isin(np.arange(starts.shape[1]), held)
    tolerance = surveys[-1].tolerance if surveys else None
    minima = minimise(objective, starts, which, fixed=fixed, tolerance=tolerance)
    for survey in surveys:
        if len(which) and not fixed[list(survey.indices)].any():
            fitted = np.where(minima.converged[:, None], minima.points, starts)
            survey.improve(minima, objective, starts if survey.refit else fitted, which, fixed)
    return minima
