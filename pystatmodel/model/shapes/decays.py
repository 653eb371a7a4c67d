"""Decay times, with and without oscillation, smeared by a Gaussian resolution."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...expression import ZERO, derivative, is_infinite, lift, ordered, stable, substitute, symbols
from ...expression import Expression as E
from ...expression.operations import add_up, exp, join, maximum, sqrt, where
from ...expression.special import ROOT_HALF, erfcx_positive, faddeeva, normal_probability
from ..arguments import listed
from ..columns import Columns
from ..frozen import memoised
from ..pdf import PDF, Resolved
from ..regions import Box, integrate_box, is_whole
from ..variables import Category, span
from .areas import FAR

_MOST_ROUNDS = 10_000


class _Wave(NamedTuple):
    """exp(−rate s) (even · cos(frequency s) + odd · sin(frequency s)) for true times s ≥ 0."""

    rate: E
    even: E
    odd: E = ZERO
    frequency: E = ZERO

    def smeared(self, t: E, sigma: E) -> E:
        """Its convolution with a Gaussian."""
        if self.even is ZERO and self.odd is ZERO:
            return ZERO
        phase = self.frequency * (t - sigma * sigma * self.rate)
        wave = self.even * np.cos(phase) + self.odd * np.sin(phase)
        if sigma is ZERO:
            return where(t >= 0, exp(-self.rate * t) * wave, 0)
        u = _in_sigmas(t, sigma)
        x, y = ROOT_HALF * sigma * self.frequency, ROOT_HALF * (sigma * self.rate - u)
        early = y > 0
        size = join(early, y, -y)
        real, imaginary = (erfcx_positive(size), ZERO) if x is ZERO else faddeeva(x, size)
        even, odd = 0.5 * self.even * real, 0.5 * self.odd * imaginary
        late = exp(-(x * x)) * wave - exp(-(y * y)) * (even - odd)
        exponent = join(early, -0.5 * u * u, self.rate * (0.5 * sigma * sigma * self.rate - t))
        return exp(exponent) * join(early, join(sigma > 0, even + odd, 0), late)

    def area(self, lower: E, upper: E, sigma: E) -> E:
        """By parts: the area beyond a true time is another wave, which is smeared alike."""
        size = 1 / (self.rate**2 + self.frequency**2)
        tail = self._replace(
            even=(self.even * self.rate + self.odd * self.frequency) * size,
            odd=(self.odd * self.rate - self.even * self.frequency) * size,
        )
        first, last = (ZERO if is_infinite(t) else tail.smeared(t, sigma) for t in (lower, upper))
        ends = (t if is_infinite(t) else _in_sigmas(t, sigma) for t in (lower, upper))
        return tail.even * normal_probability(*ends) + (first - last)


def _in_sigmas(t: E, sigma: E) -> E:
    return join(sigma > 0, t / sigma, join(t >= 0, FAR, -FAR))


def _density(waves: Sequence[_Wave], t: E, sigma: E, double_sided: Sequence[_Wave]) -> E:
    """The smeared sum of `waves`, and of those that run backwards in time."""
    forwards = add_up(wave.smeared(t, sigma) for wave in waves)
    backwards = add_up(wave.smeared(-t, sigma) for wave in double_sided)
    # With no smearing, t = 0 belongs to one side only.
    return forwards + join((sigma > 0) | (t < 0), backwards, 0)


def _area(
    waves: Sequence[_Wave], ends: Sequence[E], bias: E, sigma: E, double_sided: Sequence[_Wave]
) -> E:
    low, high = (end if is_infinite(end) else end - bias for end in ends)
    forwards = [wave.area(low, high, sigma) for wave in waves]
    return add_up(forwards + [wave.area(-high, -low, sigma) for wave in double_sided])


class Decay(PDF):
    """exp(−s / lifetime) for s ≥ 0, seen at t = s + bias + a Gaussian error of width `sigma`.

    With `double_sided` it is exp(−|s| / lifetime). `sigma` may be zero, or differ by event.

    >>> import pystatmodel as psm
    >>> t = psm.Observable("t")
    >>> round(psm.Decay(t, 1, 0.1).integral({t: (1, 2)}), 6)
    0.23371
    """

    positive, non_negative = ("lifetime",), ("sigma",)
    never_negative = True

    def formula(
        self, t: E, lifetime: E, sigma: Any = 0, bias: Any = 0, *, double_sided: bool = False
    ) -> E:
        waves = [_Wave(1 / lifetime, lift(1))]
        return _density(waves, t - bias, sigma, waves if double_sided else [])

    def area(self, lower: E, upper: E, lifetime: E, sigma: E, bias: E, double_sided: bool) -> E:
        waves = [_Wave(1 / lifetime, lift(1))]
        return _area(waves, (lower, upper), bias, sigma, waves if double_sided else [])

    def draw(
        self,
        rng: np.random.Generator,
        size: int,
        lifetime: Any,
        sigma: Any,
        bias: Any,
        double_sided: bool,
    ) -> Any:
        true = rng.laplace(size=size) if double_sided else rng.standard_exponential(size)
        return lifetime * true + bias + sigma * rng.standard_normal(size)

    def moments(self, lifetime: E, sigma: E, bias: E, double_sided: bool) -> tuple[E, E]:
        return bias + (0 if double_sided else lifetime), (1 + double_sided) * lifetime**2 + sigma**2


def _mean_over(tag: Category, term: E) -> E:
    """The mean over the tag's states; for tag · anything it is plainly zero."""
    steps = {n.op for n in ordered([term]) if tag in n.varying}
    arithmetic = steps <= {"symbol", "add", "subtract", "multiply", "divide", "negative"}
    if arithmetic and tag not in derivative(term, tag).varying:
        return substitute(term, {tag: np.mean(tag.codes)})
    return add_up(substitute(term, {tag: code}) for code in tag.codes) / len(tag.codes)


class MixingDecay(PDF):
    """A `Decay` that oscillates, normalised over the time and over the `Category` `tags`.

    Before smearing it is exp(−|s| / lifetime) times

        cosh · cosh(delta_gamma s / 2) + sinh · sinh(delta_gamma s / 2)
        + cos · cos(delta_m s) + sin · sin(delta_m s).

    The four coefficients may depend on the tags, and on columns such as a mistag probability.

    >>> import pystatmodel as psm
    >>> t, tag = psm.Observable("t", 0), psm.Category("tag", {"unmixed": 1, "mixed": -1})
    >>> model = psm.MixingDecay(t, tag, 1.5, 0.5, 0, cos=tag)
    >>> round(model.integral({tag: "mixed"}), 6)
    0.18
    """

    positive, non_negative = ("lifetime",), ("sigma",)

    def formula(
        self,
        t: E,
        tags: Any,
        lifetime: E,
        delta_m: E,
        delta_gamma: E,
        *,
        cosh: Any = 1,
        sinh: Any = 0,
        cos: Any = 0,
        sin: Any = 0,
        sigma: Any = 0,
        bias: Any = 0,
        double_sided: bool = False,
    ) -> E:
        return _density(self._waves(1), t - bias, sigma, self._waves(-1) if double_sided else [])

    def _complete(self) -> None:
        tags = () if self.arguments["tags"] is None else listed(self.arguments["tags"])
        if not all(isinstance(tag, Category) for tag in tags) or len(set(tags)) < len(tags):
            raise TypeError(
                f"'tags' of MixingDecay is a Category or a list of different ones, not {tags!r}."
            )
        self.variables = (*self.variables, *tags)
        super()._complete()

    def _waves(self, direction: int) -> list[_Wave]:
        a = self.arguments
        rate, split, sinh = 1 / a["lifetime"], a["delta_gamma"] / 2, direction * a["sinh"]
        oscillation = _Wave(rate, a["cos"], direction * a["sin"], a["delta_m"])
        if split is ZERO:
            return [_Wave(rate, a["cosh"]), oscillation]
        return [
            _Wave(rate - split, (a["cosh"] + sinh) / 2),
            _Wave(rate + split, (a["cosh"] - sinh) / 2),
            oscillation,
        ]

    def conditions(self, lifetime: E, delta_gamma: E, **others: Any) -> dict[str, E]:
        return {"|delta_gamma| must be below 2 / lifetime": abs(delta_gamma) * lifetime < 2}

    def area(self, lower: E, upper: E, sigma: E, bias: E, double_sided: bool, **others: Any) -> E:
        backwards = self._waves(-1) if double_sided else []
        return _area(self._waves(1), (lower, upper), bias, sigma, backwards)

    def shape_integral(self, box: Box) -> E:
        t = self.variables[0]
        tags: dict[Any, Any] = {v: ends for v, ends in box.items() if v is not t}
        if t not in box or not self.has_shortcuts():
            return integrate_box(self.shape, box, frozenset())
        # The area is linear in the coefficients. Summed over a tag, the oscillation often cancels.
        a, count = dict(self.arguments), 1
        timing = symbols(*(a[k] for k in ("lifetime", "delta_m", "delta_gamma", "sigma", "bias")))
        for tag in [v for v in tags if v not in timing and is_whole(v, tags[v])]:
            a |= {key: _mean_over(tag, a[key]) for key in ("cosh", "sinh", "cos", "sin")}
            count *= len(tag.codes)
            del tags[tag]
        area = PDF.shape_integral(self.copy_with(arguments=a), {t: box[t]})
        return count * integrate_box(area, tags, frozenset())

    def _for_each_tag(self, expression: E) -> list[E]:
        tags: Any = self.variables[1:]
        states = itertools.product(*(tag.codes for tag in tags))
        return [substitute(expression, dict(zip(tags, codes, strict=True))) for codes in states]

    @memoised
    def may_be_negative(self) -> Sequence[PDF]:
        a = self.arguments
        margin = a["cosh"] ** 2 - (a["cos"] ** 2 + a["sin"] ** 2 + a["sinh"] ** 2)
        margins = self._for_each_tag(margin) + self._for_each_tag(a["cosh"])
        return () if all(span(m)[0] >= 0 for m in margins) else (self,)

    @memoised
    def _proposal(self) -> tuple[PDF, E]:
        """A plain decay that lies above this one, and the chance to accept each of its draws."""
        a, t = self.arguments, self.variables[0]
        slowest = 1 / (1 / a["lifetime"] - abs(a["delta_gamma"]) / 2)
        decay = Decay(t, slowest, a["sigma"], a["bias"], double_sided=a["double_sided"])
        height = maximum(abs(a["cosh"]), abs(a["sinh"])) + sqrt(a["cos"] ** 2 + a["sin"] ** 2)
        masses = height * decay.shape_integral({t: (t.lower, t.upper)})
        ceiling = functools.reduce(maximum, map(stable, self._for_each_tag(masses)))
        return decay, stable(self.shape / decay.density()) / ceiling

    def generate(
        self, size: int, values: Resolved, given: Columns, rng: np.random.Generator
    ) -> Columns:
        if not self.has_shortcuts():
            return super().generate(size, values, given, rng)
        (decay, chance), tags = self._proposal(), list[Any](self.variables[1:])
        given = {o: c for o, c in given.items() if o in set(symbols(chance))}
        columns, rows = {v: np.empty(size) for v in self.variables}, np.arange(size)
        for _ in range(_MOST_ROUNDS):
            if not len(rows):
                return columns
            # The last few rows get many tries each, so that few rounds are needed.
            tries = np.repeat(rows, math.ceil(1000 / len(rows)))
            known = {o: c[tries] for o, c in given.items()}
            known |= {tag: rng.choice(tag.codes, len(tries)) for tag in tags}
            known |= decay.generate(len(tries), values, known, rng)
            accepted = np.flatnonzero(rng.random(len(tries)) < self.evaluate(chance, values, known))
            done, first = np.unique(tries[accepted], return_index=True)
            for v in self.variables:
                columns[v][done] = known[v][accepted[first]]
            rows = np.setdiff1d(rows, done, assume_unique=True)
        raise ValueError(f"{self!r} cannot be sampled: it is zero or undefined in some rows.")
