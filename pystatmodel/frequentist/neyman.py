"""`NeymanConstruction`: intervals and regions that cover, by construction."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from ..display import inference
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood
from ..likelihood.result import ONE_SIGMA
from ..model import Parameter
from ..model.variables import Values, given_values
from .acceptance import ORDERINGS, Counts, Sampled
from .arguments import (
    confidence_level,
    is_list,
    one_of,
    positions,
    read_points,
    read_values,
    require_likelihood,
    toy_count,
    whole_number,
)
from .belts import Belt, Coverage, NeymanInterval
from .blocks import Job, Rows, Toys, draw_seed, named_values, stream
from .inversion import exact_ends, plausible, sampled_ends
from .landscape import Survey, switched_off
from .ratio import Ratio, ToyRatio
from .region import Region, find_region
from .reports import label_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PILOT_TOYS, _MOST_DEFAULT_TOYS = 100, 200_000


class NeymanConstruction:
    """Inverts a test of every value of one parameter, or of two.

    A value is accepted if the data's p-value there is above 1 − cl. The `ordering` says which
    outcomes count as extreme: those with a large likelihood ratio t ("feldman-cousins"), both tails
    equally ("central"), or one tail, which gives "upper" or "lower" limits.

    One count is summed exactly, and one measurement by its quantiles. Anything else takes `toys`
    toys at each value, with the other parameters fitted to the data there.

    >>> import pystatmodel as psm
    >>> n, s = psm.Observable("n"), psm.Parameter("s", 1, bounds=(0, None))
    >>> likelihood = psm.Likelihood(psm.Poisson(n, s + 3), 6)
    >>> [round(end, 4) for end in NeymanConstruction(likelihood, s).interval(0.9)]
    [0.1519, 8.4693]
    """

    def __init__(
        self,
        likelihood: BaseLikelihood,
        poi: Parameter | str | Iterable[Parameter | str],
        *,
        ordering: str = "feldman-cousins",
        toys: int | None = None,
        rng: Any = None,
        workers: int | None = None,
    ) -> None:
        self.likelihood = require_likelihood(likelihood, "NeymanConstruction")
        self._indices = positions(likelihood, poi)
        self.parameters = tuple(likelihood.free_parameters[k] for k in self._indices)
        self.ordering, self.toys = one_of(ordering, ORDERINGS, "ordering"), toy_count(toys)
        self._tails = ORDERINGS[ordering]
        if len(self.parameters) > (2 if ordering == "feldman-cousins" else 1):
            raise ValueError(
                "A construction is for one parameter, or with the 'feldman-cousins' ordering for "
                f"two; got {[p.name for p in self.parameters]} and '{ordering}'."
            )
        self._seed, self._runner = draw_seed(rng), Toys([likelihood], workers)

    @cached_property
    def _ratio(self) -> Ratio:
        """With the surveys that it takes to find the lowest minimum of the data and of toys."""
        likelihood, indices = self.likelihood, self._indices
        likelihood.toy(likelihood.values_at(Ratio(likelihood, indices).best), rng=0)  # or raises
        off = switched_off(likelihood.objective, indices[0])
        hidden = Survey.of_undetermined(likelihood, off, indices[0]) if len(indices) == 1 else None
        surveys = [hidden] if hidden else []
        wide = Survey.of_bounds(likelihood.objective, indices)
        if wide is None:
            return Ratio(likelihood, indices, surveys)
        thorough = Ratio(likelihood, indices, [*surveys, wide])
        quick = Ratio(likelihood, indices, surveys, thorough.best[None])
        # The survey of the whole range is kept only if it helps some toy.
        points = quick.hypotheses(np.r_[quick.minos(4.0).T, quick.best[None, indices]])[1]
        jobs = [
            Job(ratio.of_toys(point), named_values(likelihood, point), _PILOT_TOYS, (k,))
            for k, point in enumerate(points[np.isfinite(likelihood.objective.value(points))])
            for ratio in (thorough, quick)
        ]
        found = np.array([rows["t"] for rows in Toys([likelihood], 1).run(jobs)])
        return thorough if (found[::2] > found[1::2] + 1e-2).any() else quick

    def _sampled(self, alpha: float) -> Sampled:
        tail, count = alpha / len(self._tails), self.toys
        if count is None and not (tail > 2e-3 and Sampled.has_quantiles(self._ratio)):
            count = (
                max(2000, math.ceil(100 / tail))
                if len(self._indices) == 1
                else max(500, math.ceil(40 / tail))
            )
            if count > _MOST_DEFAULT_TOYS:
                raise ValueError(
                    f"This level needs {count:.1g} toys a point; if you mean it, pass toys=."
                )
        if count is not None and (count + 1) * tail < 2:
            raise ValueError(
                f"At this level {count} toys are too few; use {10 / tail:.0f} or more."
            )
        return Sampled(self._ratio, self._tails, count, self._seed, self._runner)

    def _poi(self, method: str) -> Parameter:
        if len(self.parameters) > 1:
            raise ValueError(f"{method} is for one parameter; for two use region().")
        return self.parameters[0]

    def interval(self, cl: float = ONE_SIGMA) -> NeymanInterval:
        """The accepted values. They may form several `segments`, or be `empty`."""
        poi, alpha, ratio = self._poi("interval()"), 1 - confidence_level(cl), self._ratio
        # A one-sided interval runs on to the bound, or without end.
        is_open = np.array([self._tails == (-1,), self._tails == (1,)])
        level, sampled = (math.sqrt(chdtri(1, alpha)) + 1) ** 2, None
        for _ in range(6):
            span, unlimited = plausible(ratio, level)
            if counts := Counts.between(ratio, self._tails, *span):
                ends = exact_ends(counts, *span, alpha)
                errors = [0.0] * len(ends)
            else:
                sampled = sampled or self._sampled(alpha)
                ends, errors = sampled_ends(sampled, *span, alpha)
            reached = np.array([ends[0] <= span[0], ends[-1] >= span[1]] if ends else [False] * 2)
            runs_on = reached & (is_open | unlimited)
            # Where t is still below the level, the span ends because the data rule out the rest.
            if not (reached & ~runs_on & (ratio(span) > 0.99 * level)).any():
                break
            level *= 2.5
        else:
            raise ValueError(
                f"Values of '{poi.name}' are accepted however badly they fit the data, probably "
                f"because toys fail: {sampled.failed if sampled else 0} did. Run a ToyStudy."
            )
        if ends:
            ends[0], ends[-1] = np.where(runs_on, poi.bounds, [ends[0], ends[-1]]).tolist()
        return NeymanInterval(
            zip(ends[::2], ends[1::2], strict=True),
            (errors[0], errors[-1]) if ends else (0.0, 0.0),
            *((sampled.fitted, sampled.failed) if sampled else ()),
            lower_at_bound=runs_on[0] and poi.lower > -np.inf,
            upper_at_bound=runs_on[1] and poi.upper < np.inf,
            name=poi.name,
            cl=cl,
            estimate=ratio.estimate,
        )

    def belt(self, cl: float = ONE_SIGMA, points: Iterable[float] | None = None) -> Belt:
        """The outcomes accepted at each of the points; by default, around those the data accept."""
        poi, alpha, ratio = self._poi("belt()"), 1 - confidence_level(cl), self._ratio
        if points is None:
            low, high = plausible(ratio, (math.sqrt(chdtri(1, alpha)) + 1.5) ** 2)[0]
        else:
            given = np.sort(read_values(poi, points))
            low, high = given[[0, -1]]
        counts = Counts.between(ratio, self._tails, low, high)
        values = np.linspace(low, high, 400 if counts else 25) if points is None else given
        if counts:
            found, outcome, observed = counts.accept(values, alpha), "count", counts.observed
        else:
            sampled = self._sampled(alpha)
            found, (outcome, observed) = sampled.accept(values, alpha), sampled.outcome()
        table = found.lower, found.upper, found.p_values, found.probability
        return Belt(poi, cl, values, *table, outcome, observed)

    def region(
        self, cl: float = ONE_SIGMA, points: Sequence[Iterable[float]] | None = None
    ) -> Region:
        """The accepted values of two parameters. `points` are each one's values for the toys."""
        if len(self.parameters) != 2:
            raise ValueError("region() is for two parameters; for one use interval().")
        axes = None
        if points is not None:
            lists = list(points) if is_list(points) else []
            if len(lists) != 2:
                raise ValueError("points holds two lists of values, one for each parameter.")
            axes = [np.unique(values) for values in map(read_values, self.parameters, lists)]
            if min(map(len, axes)) < 2:
                raise ValueError("A region needs at least two values of each parameter.")
        return find_region(self._sampled(1 - confidence_level(cl)), cl, axes)

    def coverage(
        self, value: Any, cl: float = ONE_SIGMA, *, values: Values = None, experiments: int = 1000
    ) -> Any:
        """How often the result holds `value` if that is true; an array for several values.

        It is exact for one count or measurement. Otherwise `experiments` datasets are drawn, with
        the other parameters at `values` or else fitted, and each is treated as the data would be.
        """
        true = read_points(self.parameters, value)
        if true.ndim > 1:
            rows = true[..., 0] if len(self.parameters) == 1 else true
            found = [self.coverage(row, cl, values=values, experiments=experiments) for row in rows]
            return np.array(found)
        true = np.array([p.checked(v) for p, v in zip(self.parameters, true, strict=True)])
        alpha, ratio = 1 - confidence_level(cl), self._ratio
        counts = None if values else Counts.between(ratio, self._tails, true[0], true[0])
        if counts:
            return Coverage(counts.accept(true, alpha).probability[0])
        sampled = self._sampled(alpha)
        if sampled.count is None and not values:
            return Coverage(sampled.accept(true, alpha).probability[0])
        others = given_values(values, self.likelihood.parameters)
        truth = named_values(self.likelihood, ratio.generating(true))
        truth |= {p.name: v for p, v in others.items() if p not in self.parameters}
        return self._measured_coverage(
            sampled, truth, alpha, whole_number(experiments, "experiments")
        )

    def _measured_coverage(
        self, sampled: Sampled, truth: dict[str, float], alpha: float, count: int
    ) -> Coverage:
        ratio, true = self._ratio, [truth[p.name] for p in self.parameters]
        sampled.count = sampled.count or 2000
        point = np.array([truth[p.name] for p in self.likelihood.free_parameters])
        job = Job(_Experiments(ratio.of_toys(point)), truth, count, stream(self._seed, -1, *true))
        (found,) = self._runner.run([job])
        p_values = sampled.p_value(sampled.draw(point[None], -2)[0], found, true[0])
        if len(point) > len(true):
            # Near the threshold, an experiment's own fit of the other parameters may decide.
            doubtful = np.flatnonzero((p_values > alpha / 4) & (p_values < 2.5 * alpha))
            sampled.count = min(sampled.count, math.ceil(20 * len(self._tails) / alpha) - 1)
            for k, toys in zip(doubtful, sampled.draw(found["point"][doubtful], -3), strict=True):
                (p_values[k],) = sampled.p_value(
                    toys, {key: c[[k]] for key, c in found.items()}, true[0]
                )
        share = float(np.mean((p_values > alpha * (1 + 1e-12)) & ~np.isnan(found["t"])))
        spread = share * (1 - share) / count
        return Coverage(
            share, math.sqrt(spread * (1 + (len(point) == len(true)) * count / sampled.count))
        )

    def plot_coverage(
        self, values: Iterable[float], cl: float = ONE_SIGMA, ax: Axes | None = None
    ) -> Axes:
        """Draw `coverage` at these values."""
        poi = self._poi("plot_coverage()")
        points = np.sort(read_values(poi, values))
        found = [self.coverage(point, cl) for point in points]
        errors = [coverage.error for coverage in found]
        return inference.plot_coverage(points, found, errors, cl, xlabel=label_of(poi), ax=ax)


class _Experiments:
    """As `ToyRatio`, with the point at which each experiment would draw its own toys."""

    def __init__(self, ratio: ToyRatio) -> None:
        self.ratio = ratio

    def __call__(self, _: Any, batch: BaseLikelihood, which: Indices) -> Rows:
        held, best = self.ratio.fits(batch.objective, which)
        points: Array = np.where(held.converged[:, None], held.points, self.ratio.tested)
        return self.ratio.summary(held, best) | {"point": points}
