"""The expected counts of a few channels as array algebra, with exact first and second derivatives.

A cell is one sample in one bin. It holds y = N G h: N is the product of its sample's factors, G
that of its per-bin factors, and h its nominal count plus the histosys shifts. Inputs are scalars,
which act on N and h, then per-bin factors γ. Each enters a cell's product at most once, so the
product's derivatives are y times ratios f′/f. The cells of a bin that have the same γ form a group.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...expression import Expression
from ...fitting.objective import SYSTEMATIC_GRID, Array, Indices
from .description import Channel
from .interpolation import Responses
from .linear import LinearMap
from .modifiers import BinFactors, HistoSys, NormFactor

#: An input: its expression, its role, and how many times the same cell already has that.
Slot = tuple[Expression, str, int]

#: Stands for a factor of zero, so that dividing by it leaves the product of the others.
_TINY = 1e-70
#: An expectation below this came from `_TINY`, and is zero.
NOTHING = 1e-50


class State(NamedTuple):
    """The model at some points; the first axis runs over them."""

    #: (points, scalars, orders, samples + 1): see `Responses`.
    responses: Array
    gammas: Array
    #: For each cell, N G and y.
    scales: Array
    cells: Array
    expected: Array


class Pullback(NamedTuple):
    """The gradient of a weighted sum of the cells, and the pieces that its Hessian needs again."""

    gradient: Array
    #: (points, scalars, samples): f′/f, and the weighted sums of N G h′ and of N G ∂h/∂|α|.
    ratios: Array
    shifts: Array
    bends: Array
    #: (points, 1, samples): the weighted sums of y.
    totals: Array


class Block:
    """Some channels, whose bins are numbered in turn. `slots` are its inputs, in order."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        scalars: dict[Slot, int] = {}
        gammas: dict[Slot, int] = {}
        entries: list[Any] = []
        shifts: list[tuple[int, int, HistoSys]] = []
        layers: list[list[list[int]]] = []
        samples = [sample for channel in channels for sample in channel.samples]
        for column, sample in enumerate(samples):
            seen: Counter[Any] = Counter()
            layers.append([])
            for modifier in sample.modifiers:
                if isinstance(modifier, BinFactors):
                    slots = [_slot(seen, f, "gamma", k) for k, f in enumerate(modifier.factors)]
                    layers[-1].append([gammas.setdefault(slot, len(gammas)) for slot in slots])
                elif isinstance(modifier, HistoSys):
                    row = scalars.setdefault((modifier.alpha, "alpha", 0), len(scalars))
                    shifts.append((row, column, modifier))
                else:
                    role = "factor" if isinstance(modifier, NormFactor) else "alpha"
                    slot = _slot(seen, modifier.expressions[0], role)
                    entries.append((scalars.setdefault(slot, len(scalars)), column, modifier))
        self.slots = (*scalars, *gammas)
        self.scalars, self.gammas, self.samples = len(scalars), len(gammas), len(samples)
        is_alpha = np.array([role == "alpha" for _, role, _ in scalars], dtype=bool)
        self._responses = Responses(is_alpha, len(samples), entries)

        widths = [len(channel.edges) - 1 for channel in channels]
        ends = np.cumsum(widths)
        self.bins = int(ends[-1])
        spans = zip(channels, ends - widths, ends, strict=True)
        self.bin_of = np.concatenate(
            [np.tile(np.arange(a, b), len(c.samples)) for c, a, b in spans]
        )
        sizes = [len(sample.counts) for sample in samples]
        self.sample_of = np.repeat(np.arange(len(samples)), sizes)
        self._nominal = np.concatenate([sample.counts for sample in samples])
        starts = np.cumsum([0, *sizes])
        # For each cell, its γ; the index after the last stands for 1.
        self._layers = np.full((max(map(len, layers)), starts[-1]), len(gammas))
        for column, own in enumerate(layers):
            for depth, indices in enumerate(own):
                self._layers[depth, starts[column] : starts[column + 1]] = indices
        keys = np.vstack([self.bin_of, np.sort(self._layers, axis=0)])
        groups, group_of = np.unique(keys, axis=1, return_inverse=True)
        self._group_bin, self._group_layers, self._group_of = (
            groups[0],
            groups[1:],
            group_of.ravel(),
        )
        self._groups = len(self._group_bin)

        self._to_bins = LinearMap.summing(self.bin_of, self.bins)
        self._to_samples = LinearMap.summing(self.sample_of, self.samples)
        self._to_gammas = self._linking(self._layers)
        self._lay_out_shifts(shifts, starts)

    def _linking(self, layers: Indices) -> LinearMap:
        """Adds each cell or group to each of its γ."""
        depths, members = np.nonzero(layers < self.gammas)
        return LinearMap(members, layers[depths, members], (layers.shape[1], self.gammas))

    def _lay_out_shifts(self, shifts: list[tuple[int, int, HistoSys]], starts: Indices) -> None:
        """Three views of the same numbers: each cell's slopes in α, and then in the rounded |α|."""
        rows, columns = np.array([s[:2] for s in shifts], dtype=np.int32).reshape(-1, 2).T
        sizes = np.diff(starts)[columns]
        cells = np.arange(sizes.sum(), dtype=np.int32)
        cells += np.repeat((starts[columns] - np.cumsum(sizes) + sizes).astype(np.int32), sizes)
        up = np.concatenate([[], *(modifier.up for _, _, modifier in shifts)])
        down = np.concatenate([[], *(modifier.down for _, _, modifier in shifts)])
        slopes = np.concatenate([(up - down) / 2, (up + down) / 2 - self._nominal[cells]])
        del up, down
        rows = np.repeat(rows, sizes)
        used = slopes != 0
        cells, slopes = np.tile(cells, 2)[used], slopes[used]
        rows = np.concatenate([rows, rows + self.scalars])[used]
        count, height = len(self._nominal), 2 * self.scalars

        def by(owner: Indices, owners: int) -> LinearMap:
            targets = rows * owners + owner.astype(np.int32)[cells]
            return LinearMap(cells, targets, (count, height * owners), slopes)

        self._shift = LinearMap(rows, cells, (height, count), slopes)
        self._shifts_by_sample = by(self.sample_of, self.samples)
        self._shifts_by_group = by(self._group_of, self._groups)

    def state(self, inputs: Array, orders: int) -> State:
        """The model at (points, slots) inputs, ready for derivatives below order `orders`."""
        scalars = inputs[:, : self.scalars]
        table = self._responses(scalars.T, orders)
        factors = table[:, :, 0, :-1]
        np.copyto(factors, _TINY, where=abs(factors) < _TINY)
        scales = np.multiply.reduce(factors, axis=0).take(self.sample_of, axis=1)
        gammas = np.ones((len(inputs), self.gammas + 1))
        own = inputs[:, self.scalars :]
        gammas[:, :-1] = np.where(abs(own) < _TINY, _TINY, own)
        for layer in self._layers:
            scales *= gammas.take(layer, axis=1)
        shift = self._shift(np.concatenate([scalars, table[:, :, 0, -1].T], axis=1))
        cells = scales * (self._nominal + shift)
        expected = self._to_bins(cells)
        expected[abs(expected) < NOTHING] = 0.0
        return State(table.swapaxes(0, 1), gammas[:, :-1], scales, cells, expected)

    def pullback(self, state: State, weights: Array) -> Pullback:
        """For Σ weights × y. One state may serve many rows of (rows, cells) weights."""
        table, weighted = state.responses, weights * state.cells
        ratios = table[:, :, 1, :-1] / table[:, :, 0, :-1]
        totals = self._to_samples(weighted)[:, None]
        both = self._shifts_by_sample(weights * state.scales)
        both = both.reshape(len(weights), 2, self.scalars, self.samples)
        shifts = both[:, 1] * table[:, :, 1, -1:] + both[:, 0]
        in_scalars = (ratios * totals + shifts) @ np.ones(self.samples)
        gradient = np.concatenate([in_scalars, self._to_gammas(weighted) / state.gammas], axis=1)
        return Pullback(gradient, ratios, shifts, both[:, 1], totals)

    def departures(self, inputs: Array, state: State, back: Pullback) -> Array:
        """(points, scalars, grid): `back`'s sum less its tangent, as each scalar alone moves."""
        table, alphas = state.responses, inputs[:, : self.scalars, None]
        rounded, rounded_slope = table[:, :, 0, -1:], table[:, :, 1, -1:]
        # At α, a sample's sum is f(α) (constant + linear α + bent |α|).
        linear, bent = back.shifts - back.bends * rounded_slope, back.bends
        constant = back.totals - linear * alphas - bent * rounded
        weights = np.stack([constant, linear, bent], axis=2) / table[:, :, :1, :-1]
        weights = weights.reshape(len(inputs), self.scalars, 3 * self.samples)
        sums = (weights.swapaxes(0, 1) @ self._on_grid).swapaxes(0, 1)
        tangents = back.gradient[:, : self.scalars, None] * (SYSTEMATIC_GRID - alphas)
        return sums - back.totals.sum(axis=2, keepdims=True) - tangents

    @cached_property
    def _on_grid(self) -> Array:
        """(scalars, 3 × samples, grid): f, f α and f |α|."""
        table = self._responses(np.tile(SYSTEMATIC_GRID, (self.scalars, 1)), 1)[:, :, 0].mT
        factors, rounded = table[:, :-1], table[:, -1:]
        return np.concatenate([factors, factors * SYSTEMATIC_GRID, factors * rounded], axis=1)

    def hessian(self, state: State, back: Pullback, slope: Array | None, curvature: Array) -> Array:
        """Σ over bins of curvature × ∇ν ∇νᵀ + slope × ∇²ν, where `back` was weighted by `slope`.

        Without `slope` it is the first part alone.
        """
        count, k, table, ratios = len(curvature), self.scalars, state.responses, back.ratios
        maps = self._maps
        spread = np.zeros((count, self.samples, self._groups))
        spread.reshape(count, -1)[:, maps.places] = state.cells
        both = self._shifts_by_group(state.scales).reshape(count, 2, k, self._groups)
        by_group = ratios @ spread + both[:, 0] + both[:, 1] * table[:, :, 1, -1:]
        jacobian = maps.to_bins(by_group)
        weighted = jacobian * curvature[:, None]

        matrix = np.empty((count, len(self.slots), len(self.slots)))
        if slope is None:
            matrix[:, :k, :k] = weighted @ jacobian.mT
        else:
            left = np.concatenate([weighted, ratios * back.totals + back.shifts, ratios], axis=2)
            right = np.concatenate([jacobian, ratios, back.shifts], axis=2)
            matrix[:, :k, :k] = left @ right.mT
            # A factor's own second derivative is f″/f, not (f′/f)².
            own = table[:, :, 2, :-1] / table[:, :, 0, :-1] * back.totals
            own += 2 * ratios * back.shifts + back.bends * table[:, :, 2, -1:]
            diagonal = own @ np.ones(self.samples) + np.vecdot(weighted, jacobian)
            matrix.reshape(count, -1)[:, :: len(self.slots) + 1][:, :k] = diagonal
        if not self.gammas:
            return matrix

        groups = spread.sum(axis=1)
        mixed = weighted.take(self._group_bin, axis=2) * groups[:, None]
        first, second = groups.take(maps.first, axis=1), groups.take(maps.second, axis=1)
        pairs = curvature.take(maps.pair_bin, axis=1) * second
        if slope is not None:
            mixed += by_group * slope.take(self._group_bin, axis=1)[:, None]
            pairs += slope.take(maps.pair_bin, axis=1) * maps.multiplied
        matrix[:, :k, k:] = corner = maps.to_gammas(mixed) / state.gammas[:, None]
        matrix[:, k:, :k] = corner.mT
        one, other = maps.entries
        scale = state.gammas.take(one, axis=1) * state.gammas.take(other, axis=1)
        matrix[:, k:, k:] = 0.0
        matrix[:, k + one, k + other] = maps.to_entries(pairs * first) / scale
        return matrix

    @cached_property
    def _maps(self) -> _HessianMaps:
        # A link joins a group to one of its γ. Two γ meet where their links share a bin.
        groups, depths = np.nonzero((self._group_layers < self.gammas).T)
        gammas, bins = self._group_layers[depths, groups], self._group_bin[groups]
        begin, end = np.searchsorted(bins, bins), np.searchsorted(bins, bins, side="right")
        one = np.repeat(np.arange(len(bins)), end - begin)
        other = np.arange(len(one)) + (end - np.cumsum(end - begin))[one]
        entries, entry_of = np.unique(
            gammas[one] * self.gammas + gammas[other], return_inverse=True
        )
        return _HessianMaps(
            places=self.sample_of * self._groups + self._group_of,
            to_bins=LinearMap.summing(self._group_bin, self.bins),
            to_gammas=self._linking(self._group_layers),
            first=groups[one],
            second=groups[other],
            pair_bin=bins[one],
            multiplied=1.0 * ((groups[one] == groups[other]) & (one != other)),
            to_entries=LinearMap.summing(entry_of, len(entries)),
            entries=np.divmod(entries, max(self.gammas, 1)),
        )


class _HessianMaps(NamedTuple):
    #: Each cell's place in a flat (samples, groups) table.
    places: Indices
    #: From groups.
    to_bins: LinearMap
    to_gammas: LinearMap
    #: For each pair of links: their groups, their bin, and whether their γ multiply each other.
    first: Indices
    second: Indices
    pair_bin: Indices
    multiplied: Array
    #: From pairs to the entries of the γγ corner that are not zero, and those entries' positions.
    to_entries: LinearMap
    entries: tuple[Indices, Indices]


def _slot(seen: Counter[Any], expression: Expression, role: str, position: int = 0) -> Slot:
    key = expression, role, position
    seen[key] += 1
    return expression, role, seen[key] - 1
