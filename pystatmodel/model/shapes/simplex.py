"""Counts that add up to a total, and fractions that add up to one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from ...expression import ONE, ZERO, lift
from ...expression import Expression as E
from ...expression.operations import add_up, all_of, exp, floor, join
from ...expression.special import gammaln
from ..arguments import listed
from ..columns import Array, Columns
from ..cubature import unbiased
from ..pdf import PDF, Resolved
from ..regions import Box, Region, boxes, contains, integrate_box
from ..variables import Variable, span
from .areas import beta_probability, is_known, overlap, power
from .counts import binomial_density, binomial_probability, countable, whole_if_known
from .multivariate import normal_cubature, require_plain
from .positive import beta_density, off_the_poles

#: How far a sum may be from its total: enough for data in single precision.
_TOLERANCE = 1e-6
_MOST_OUTCOMES = 5_000_000


class _Simplex(PDF):
    """Variables that share out a total, with a weight each; the last share may be left implicit.

    Each in turn takes a part of what the earlier ones left, so integrals are done one at a time.
    """

    #: The name of the argument that holds the weights.
    _weights: str
    arrays = ("probabilities", "concentrations")

    @property
    def total(self) -> E:
        return self.arguments.get("trials", ONE)

    @property
    def weights(self) -> Sequence[E]:
        return listed(self.arguments[self._weights])

    @property
    def closed(self) -> bool:
        """Whether the variables add up to the total, so that one follows from the others."""
        return len(self.weights) == len(self.variables)

    def _step_density(self, x: E, total: E, weight: E, others: E) -> E:
        raise NotImplementedError

    def _step_probability(self, low: E, high: E, total: E, weight: E, others: E) -> E:
        raise NotImplementedError

    def _shares(self) -> tuple[list[E], E]:
        """All shares, the implicit one too, and whether they are possible."""
        shares, n = list[E](self.variables), len(self.variables)
        if len(self.weights) not in (n, n + 1) or len(self.weights) < 2:
            raise ValueError(
                f"A {self.name} takes at least two {self._weights}: one for each of its {n} "
                f"variables, and optionally one for the rest. It got {len(self.weights)}."
            )
        require_plain(self, [self.total, *self.weights])
        rest = self.total - add_up(shares)
        possible = abs(rest) <= _TOLERANCE if self.closed else rest >= 0
        return shares + [rest] * (not self.closed), all_of([possible, *(x >= 0 for x in shares)])

    def shape_integral(self, box: Box) -> E:
        most = span(self.total)[1]
        limits = {v: (lift(low), lift(high)) for v, (low, high) in box.items()}
        cut = {v: e for v, e in limits.items() if span(e[0])[1] > 0 or span(e[1])[0] < most}
        return self._chain([*(v for v in self.variables if v not in box), *cut], cut, self.total, 0)

    def _chain(self, order: Sequence[Variable], cut: Mapping[Any, Any], total: E, k: int) -> E:
        """The density of order[k:], integrated over those in `cut`, given what is left for them."""
        if k == len(order):
            return ONE
        x, last = order[k], len(self.weights) - 1
        if k == last:
            return join((total >= cut[x][0]) & (total <= cut[x][1]), 1, 0)
        taken = [self.variables.index(v) for v in order[: k + 1]]
        weights = self.weights[taken[-1]], add_up(np.delete(np.array(self.weights), taken))
        density = join((x >= 0) & (x <= total), self._step_density(x, total, *weights), 0)
        if x not in cut:
            return density * self._chain(order, cut, total - x, k + 1)
        low, high = overlap(cut[x][0], cut[x][1], ZERO, total)
        if k + 1 == last < len(order):  # the last variable takes what this one leaves
            least, most = overlap(cut[order[-1]][0], cut[order[-1]][1], ZERO, total)
            low, high = overlap(low, high, total - most, total - least)
        if k + 1 in (last, len(order)):
            return self._step_probability(low, high, total, *weights)
        body = density * self._chain(order, cut, total - x, k + 1)
        if self.discrete:  # a sum needs constant ends
            body = join((x >= low) & (x <= high), body, 0)
            low, high = lift(max(x.lower, 0)), lift(min(x.upper, span(self.total)[1]))
        return integrate_box(body, {x: (low, high)}, self.integers)

    def _numbers(self, values: Resolved, given: Columns) -> Array:
        """The weights, along the last axis."""
        return np.stack([self.evaluate(w, values, given) for w in self.weights], axis=-1)


class Multinomial(_Simplex):
    """P(ks) = trials! Π p_i^k_i / k_i!, where the counts add up to `trials`.

    The probabilities are divided by their sum. With one more of them than counts, the last is
    that of all other outcomes.

    >>> import pystatmodel as psm
    >>> ks = [psm.Observable(name) for name in "abc"]
    >>> round(psm.Multinomial(ks, 4, [0.5, 0.25, 0.25]).pdf({"a": 2, "b": 1, "c": 1}), 6)
    0.1875
    """

    non_negative = ("trials",)
    discrete = never_negative = True
    _weights = "probabilities"

    def formula(self, ks: Sequence[E], trials: E, probabilities: Sequence[E]) -> E:
        counts, possible = self._shares()
        ways = exp(gammaln(trials + 1) - add_up(gammaln(k + 1) for k in counts))
        pairs = zip(self.weights, counts, strict=True)
        chances = (power(p / add_up(self.weights), k) for p, k in pairs)
        return join(possible, math.prod(chances, start=ways), 0)

    def conditions(self, trials: E, **others: Any) -> dict[str, E]:
        valid = all_of(p >= 0 for p in self.weights) & (add_up(self.weights) > 0)
        return {"the probabilities must not be negative": valid, **whole_if_known(trials)}

    def _step_density(self, x: E, total: E, weight: E, others: E) -> E:
        return binomial_density(x, total, join(weight > 0, weight / (weight + others), 0))

    def _step_probability(self, low: E, high: E, total: E, weight: E, others: E) -> E:
        low, high, p = -floor(-low), floor(high), join(weight > 0, weight / (weight + others), 0)
        return join(low <= high, binomial_probability(low, high, total, p), 0)

    def draw_all(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        trials = countable(self.evaluate(self.total, values, given), self.name)
        weights = self._numbers(values, given)
        counts = rng.multinomial(trials, weights / weights.sum(axis=-1, keepdims=True), size)
        return dict(zip(self.variables, counts.T.astype(float, order="C"), strict=False))

    def cubature(self, values: Resolved, region: Region, row: Columns) -> tuple[Columns, Array]:
        from scipy.stats import binom

        weights, counts, chance = self._numbers(values, row), np.zeros((1, 0)), np.ones(1)
        left = np.atleast_1d(countable(self.evaluate(self.total, values, row), self.name))
        for k in range(len(self.variables)):
            p = weights[k] / weights[k:].sum() if weights[k] else 0.0
            low, high = binom.ppf(1e-15, left, p), binom.isf(1e-15, left, p)
            sizes = (high - low + 1).astype(np.int64)
            if sizes.sum() > _MOST_OUTCOMES:
                raise ValueError(f"{self!r} has over {_MOST_OUTCOMES} likely outcomes to sum over.")
            parent = np.repeat(np.arange(len(left)), sizes)
            count = np.arange(len(parent)) + (low - np.cumsum(sizes) + sizes)[parent]
            chance = chance[parent] * binom.pmf(count, left[parent], p)
            likely = chance > 1e-15
            counts = np.column_stack([counts[parent], count])[likely]
            left, chance = (left[parent] - count)[likely], chance[likely]
        columns = dict(zip(self.variables, counts.T, strict=True))
        return columns, chance * contains(region, columns)

    def representative_points(self) -> Sequence[Mapping[Variable, E]] | None:
        whole = {v: (v.lower, v.upper) for v in self.variables}
        if not is_known(self.total) or self.shape_integral(whole) is not ONE:
            return None
        pairs = zip(self.variables, self.weights, strict=False)
        return [{k: self.total * p / add_up(self.weights) for k, p in pairs}]


class Dirichlet(_Simplex):
    """f ∝ Π x_i^(concentration_i − 1), where the fractions add up to one.

    As in SciPy, it is a density in all fractions but the last. With one more concentration than
    variables, that last fraction is implicit: the usual way to write a prior for fractions.

    >>> import pystatmodel as psm
    >>> xs = [psm.Observable(name) for name in "abc"]
    >>> round(psm.Dirichlet(xs, [2, 1, 1]).pdf({"a": 0.5, "b": 0.2, "c": 0.3}), 6)
    3.0
    """

    never_negative = True
    _weights = "concentrations"

    def formula(self, xs: Sequence[E], concentrations: Sequence[E]) -> E:
        fractions, possible = self._shares()
        norm = exp(gammaln(add_up(self.weights)) - add_up(map(gammaln, self.weights)))
        factors = (power(x, a - 1) for x, a in zip(fractions, self.weights, strict=True))
        return join(possible, math.prod(factors, start=norm), 0)

    def conditions(self, **arguments: Any) -> dict[str, E]:
        return {"the concentrations must be positive": all_of(a > 0 for a in self.weights)}

    def _step_density(self, x: E, total: E, weight: E, others: E) -> E:
        return beta_density(x / total, weight, others) / total

    def _step_probability(self, low: E, high: E, total: E, weight: E, others: E) -> E:
        top = join(high < total, high / total, 1)
        return join(low < high, beta_probability(low / total, top, weight, others), 0)

    def _columns(self, fractions: Array) -> Columns:
        """The variables' columns; an implicit last fraction must survive the rounding of 1 − Σ."""
        fractions = off_the_poles(fractions) * (1 if self.closed else 1 - 1e-15 * len(fractions))
        return dict(zip(self.variables, fractions, strict=False))

    def draw_all(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        a = np.broadcast_to(self._numbers(values, given), (size, len(self.weights))).T
        # Logarithms of gamma variables, which for small concentrations would underflow.
        logarithms = np.log(rng.gamma(a + 1)) - rng.standard_exponential(a.shape) / a
        return self._columns(np.ascontiguousarray(scipy.special.softmax(logarithms, axis=0)))

    def cubature(self, values: Resolved, region: Region, row: Columns) -> tuple[Columns, Array]:
        a, (z, weights) = self._numbers(values, row), normal_cubature(len(self.weights) - 1)
        parts = [self._in_box(box, a, z, weights) for box in boxes(region, self.variables)]
        fractions, masses = (np.concatenate(items, axis=-1) for items in zip(*parts, strict=True))
        return unbiased(self, self._columns(fractions), masses, values, region, row)

    def _in_box(self, box: Any, a: Array, z: Array, weights: Array) -> tuple[Array, Array]:
        """Each fraction in turn, from the quantiles that keep it and the later ones in the box."""
        ends = np.clip([*box.values(), (0, 1)][: len(a)], 0, 1)
        fractions, left, special = [], np.ones(len(z)), scipy.special
        for k in range(len(a) - 1):
            (least, most), others = ends[k + 1 :].sum(axis=0), a[k + 1 :].sum()
            low = np.clip(np.maximum(ends[k, 0], left - most) / left, 0, 1)
            high = np.clip(np.minimum(ends[k, 1], left - least) / left, low, 1)
            below, above = special.betainc(a[k], others, low), special.betaincc(a[k], others, high)
            mass = np.maximum(1 - below - above, 0)
            taken = special.betaincinv(a[k], others, below + mass * special.ndtr(z[:, k]))
            kept = special.betaincinv(others, a[k], above + mass * special.ndtr(-z[:, k]))
            small = taken < kept  # the smaller of the two parts has the more digits
            fractions.append(left * np.where(small, taken, 1 - kept))
            left, weights = off_the_poles(left * np.where(small, 1 - taken, kept)), weights * mass
        points = np.array([*fractions, left])
        return points, np.where(np.isnan(points).any(axis=0), 0, weights)
