"""Which outcomes a Neyman construction accepts at a value: summed exactly, or from toys."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..fitting.matrices import Mask
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood
from ..likelihood.term import Term
from .blocks import Job, Rows, Seed, Toys, named_values, stream
from .landscape import Survey, lowest
from .ratio import Ratio
from .reports import count_failed
from .tails import TIE, as_extreme, in_order, least_tie

#: For each ordering, the tails that it rejects: those of a large ratio, or of high (+1) or low (−1)
#: outcomes. Each gets an equal part of 1 − cl.
ORDERINGS = {"feldman-cousins": (0,), "central": (-1, 1), "upper": (-1,), "lower": (1,)}
_QUANTILES, _CELLS_AT_ONCE = 2**13, 2**20


class Acceptance(NamedTuple):
    """At each of some values: the data's p-value with its error, and the outcomes accepted."""

    p_values: Array
    errors: Array
    lower: Array
    upper: Array
    #: The probability of the accepted outcomes.
    probability: Array


def lone_term(likelihood: BaseLikelihood) -> int | None:
    """The position of the only term with a free parameter, if there is just one of each."""
    active = [k for k, term in enumerate(likelihood.terms) if term.free_parameters]
    lone = len(active) == len(likelihood.free_parameters) == 1
    return active[0] if lone and not likelihood.objective.alternatives else None


def _with_term(likelihood: BaseLikelihood, position: int, term: Term) -> BaseLikelihood:
    return likelihood.with_terms(
        term if k == position else t for k, t in enumerate(likelihood.terms)
    )


class Counts:
    """A single count, whose probabilities are summed, for values from `low` to `high`."""

    def __init__(
        self,
        ratio: Ratio,
        tails: Sequence[int],
        batch: BaseLikelihood,
        counts: Array,
        observed: float,
    ) -> None:
        self.observed, self._observed = observed, int(abs(counts - observed).argmin())
        self.ratio, self.tails, self.counts = ratio, tails, counts
        self._objective, self._which = batch.objective, np.arange(len(counts))

    @classmethod
    def between(cls, ratio: Ratio, tails: Sequence[int], low: float, high: float) -> Counts | None:
        """None unless the data are a single count, with no other free parameter."""
        likelihood = ratio.likelihood
        if (position := lone_term(likelihood)) is None:
            return None
        values = [
            likelihood.values_at(np.array([v]))
            for v in {*np.linspace(low, high, 5), ratio.estimate}
        ]
        if (found := likelihood.terms[position].outcomes(values)) is None:
            return None
        observed = likelihood.terms[position].only_number()
        if observed not in found[1]:
            raise ValueError(
                f"An exact Neyman construction needs a whole count, but this one is {observed:g}."
            )
        return cls(ratio, tails, _with_term(likelihood, position, found[0]), found[1], observed)

    @cached_property
    def _minima(self) -> Array:
        objective = self._objective
        survey = Survey.of_bounds(objective, [0]) if len(self.counts) < 5000 else None
        return lowest(
            objective, self.ratio.best, self._which, (), [survey] if survey else []
        ).values

    def _nll(self, values: Array) -> Array:
        points = np.repeat(values, len(self.counts))[:, None]
        return self._objective.value(points, np.tile(self._which, len(values))).reshape(
            len(values), -1
        )

    def _table(self, values: Array) -> tuple[Array, list[Array]]:
        """Each count's probability at each value, and its statistic for each tail."""
        nll = self._nll(values)
        with np.errstate(invalid="ignore"):
            weights = np.nan_to_num(np.exp(nll.min(axis=1, keepdims=True) - nll))
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
            if self.tails == (0,):
                return weights, [np.where(nll < np.inf, 2 * (nll - self._minima), np.inf)]
        return weights, [
            np.broadcast_to(t * self._rising * self._which, nll.shape) for t in self.tails
        ]

    @cached_property
    def _rising(self) -> float:
        """+1 if larger values of the parameter give larger counts, otherwise −1."""
        ratio, poi = self.ratio, self.ratio.parameters[0]
        ends = np.clip(ratio.estimate + 0.1 * ratio.error * np.array([-1, 1]), *poi.bounds)
        with np.errstate(invalid="ignore"):
            weights = np.exp(-self._nll(ends))
            means = weights @ self.counts / weights.sum(axis=1)
        return -1.0 if means[1] < means[0] else 1.0

    def p_values(self, values: Array) -> tuple[Array, Array]:
        """The data's p-value at each value, and how many outcomes are in it."""
        size, found, members = max(1, _CELLS_AT_ONCE // len(self.counts)), [], []
        for first in range(0, len(values), size):
            weights, statistics = self._table(values[first : first + size])
            extreme = np.array([as_extreme(s, s[:, [self._observed]], 1e-9) for s in statistics])
            found.append(len(self.tails) * (extreme * weights).sum(axis=2).min(axis=0))
            members.append((extreme & (weights > 1e-9)).sum(axis=(0, 2)))
        return np.concatenate(found), np.concatenate(members)

    def accept(self, values: Array, alpha: float) -> Acceptance:
        rows = []
        for value in values:
            (weights,), statistics = self._table(np.array([value]))
            kept = _accepted([s[0] for s in statistics], weights, alpha, 1e-9)
            rows.append([*_ends(self.counts, kept), weights[kept].sum()])
        return Acceptance(self.p_values(values)[0], np.zeros(len(values)), *np.transpose(rows))


def _accepted(statistics: Sequence[Array], weights: Array, alpha: float, tie: float) -> Mask:
    """The outcomes whose own p-value is above alpha in every tail."""
    kept = weights > 0
    for statistic in statistics:
        ranked = np.where(np.isnan(statistic), np.inf, statistic)
        order = np.argsort(ranked)
        above = np.cumsum(weights[order][::-1])[::-1]
        p_values = above[np.searchsorted(ranked[order], least_tie(ranked, tie))]
        kept &= (len(statistics) * p_values > alpha * (1 + 1e-12)) & ~np.isnan(statistic)
    return kept


def _ends(outcomes: Array, kept: Mask) -> tuple[float, float]:
    return (outcomes[kept].min(), outcomes[kept].max()) if kept.any() else (np.nan, np.nan)


class Sampled:
    """Any likelihood: toys at each value, with the other parameters fitted to the data there.

    With `count` None the data are one continuous number, and its quantiles replace the toys.
    """

    def __init__(
        self, ratio: Ratio, tails: Sequence[int], count: int | None, seed: Seed, toys: Toys
    ) -> None:
        self.ratio, self.tails, self.count, self.seed, self.toys = ratio, tails, count, seed, toys
        self.fitted = self.failed = 0

    @staticmethod
    def has_quantiles(ratio: Ratio) -> bool:
        likelihood, position = ratio.likelihood, lone_term(ratio.likelihood)
        values = likelihood.values_at(ratio.best)
        return position is not None and likelihood.terms[position].quantiles(values, 2) is not None

    def draw(self, points: Array, turn: float = 0) -> list[Rows]:
        """The fits of the toys drawn at each point, and tested there."""
        ratio, likelihood = self.ratio, self.ratio.likelihood
        if self.count is None:
            return [self._quantiles(point) for point in points]
        seeds = (
            stream(self.seed, turn, k, *point[ratio.indices]) for k, point in enumerate(points)
        )
        jobs = [
            Job(ratio.of_toys(point), named_values(likelihood, point), self.count, seed)
            for point, seed in zip(points, seeds, strict=True)
        ]
        found = self.toys.run(jobs)
        self.fitted += self.count * len(found)
        self.failed += count_failed(*(rows["t"] for rows in found))
        return found

    def _quantiles(self, point: Array) -> Rows:
        likelihood, position = self.ratio.likelihood, lone_term(self.ratio.likelihood)
        assert position is not None
        found = likelihood.terms[position].quantiles(likelihood.values_at(point), _QUANTILES)
        assert found is not None
        batch = _with_term(likelihood, position, found[0])
        return self.ratio.of_toys(point)(None, batch, np.arange(_QUANTILES)) | {"outcome": found[1]}

    def outcome(self) -> tuple[str, float]:
        """What the belt is drawn in, and its observed value."""
        likelihood, position = self.ratio.likelihood, lone_term(self.ratio.likelihood)
        if self.count is not None or position is None:
            return "estimate", self.ratio.estimate
        return "measurement", likelihood.terms[position].only_number()

    def statistics(self, rows: Rows, value: float) -> list[Array]:
        """For each tail, the statistic that is large in it: t, or t with the sign of μ̂ − μ."""
        if self.tails == (0,):
            return [rows["t"]]
        # At a bound many outcomes share μ̂ = μ. Their slopes put them in order.
        nudge = (
            -1e-2 * self.ratio.error * np.nan_to_num(rows["slope"]) * (rows["estimate"] == value)
        )
        signed = np.where(rows["estimate"] < value, -rows["t"], rows["t"]) + nudge
        return [tail * signed for tail in self.tails]

    def observed(self, values: Array) -> tuple[Rows, Array]:
        """The same numbers for the data as for toys, and where toys are drawn."""
        ratio = self.ratio
        t, points = ratio.hypotheses(values)
        slopes = ratio.held(values).gradient[:, ratio.indices[0]] if self.tails != (0,) else 0 * t
        return {"t": t, "estimate": np.full(len(t), ratio.estimate), "slope": slopes}, points

    def p_value(self, toys: Rows, observed: Rows, value: float) -> Array:
        """The p-value of each of the `observed` among the toys."""
        count, found = len(toys["t"]), []
        pairs = zip(self.statistics(toys, value), self.statistics(observed, value), strict=True)
        for theirs, own in pairs:
            ranked, own = in_order(theirs), least_tie(np.clip(own, -1e300, 1e300))
            if self.count:
                found.append((count - np.searchsorted(ranked, own) + 1) / (count + 1))
            else:
                levels = (np.arange(count) + 0.5) / count
                found.append(1 - np.interp(own, ranked.clip(-1e300, 1e300), levels, 0, 1))
        return len(self.tails) * np.min(found, axis=0)

    def accept(self, values: Array, alpha: float, turn: float = 0) -> Acceptance:
        observed, points = self.observed(values)
        rows = []
        for k, (value, toys) in enumerate(zip(values, self.draw(points, turn), strict=True)):
            count, sides = len(toys["t"]), len(self.tails)
            (p,) = self.p_value(toys, {key: c[[k]] for key, c in observed.items()}, value)
            share = min(max(p / sides, 1 / count), 1 - 1 / count)
            error = sides * (share * (1 - share) / count) ** 0.5 if self.count else 0.1 / count
            kept = _accepted(self.statistics(toys, value), np.full(count, 1 / count), alpha, TIE)
            rows.append(
                [p, error, *_ends(toys["estimate" if self.count else "outcome"], kept), kept.mean()]
            )
        return Acceptance(*np.transpose(rows))


def excess(found: Acceptance, alpha: float) -> tuple[Array, Array]:
    """How far inside each value lies, in sigmas, which is nearly linear in it; and the error."""
    z = -ndtri(np.clip(found.p_values, 1e-7, 1) / 2)
    return -ndtri(alpha / 2) - z, found.errors * (np.pi / 2) ** 0.5 * np.exp(z * z / 2)
