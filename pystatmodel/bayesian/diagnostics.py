"""R-hat and effective sample sizes, after Vehtari et al., Bayesian Analysis 16 (2021) 667.

Every function takes draws of shape (parameters, chains, draws), and gives a number for each
parameter: NaN if there are fewer than four draws.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ..fitting.objective import Array


def _halves(draws: Array) -> Array:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Array) -> Array:
    """Each draw's rank among all chains, as a Gaussian quantile. Ties share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    count, scores = flat.shape[1], np.empty(flat.shape)
    by_half_rank = ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    for row, values in zip(scores, flat, strict=True):
        order = np.argsort(values)
        ranked = values[order]
        edges = np.concatenate([[0], 1 + np.flatnonzero(ranked[1:] != ranked[:-1]), [count]])
        row[order] = by_half_rank[edges[:-1] + edges[1:] - 1].repeat(np.diff(edges))
    return scores.reshape(draws.shape)


def _scale_reduction(draws: Array) -> Array:
    count = draws.shape[2]
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(all="ignore"):
        return np.sqrt(between / within + (count - 1) / count)


def rhat(draws: Array) -> Array:
    """The larger of the rank-normalised split R-hats for location and for spread."""
    if draws.shape[2] < 4:
        return np.full(len(draws), np.nan)
    halves = _halves(draws)
    folded = abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.fmax(*(_scale_reduction(_normal_scores(part)) for part in (halves, folded)))


def autocovariance(draws: Array) -> Array:
    """Along the last axis, at every lag."""
    count = draws.shape[-1]
    spectrum = np.fft.rfft(draws - draws.mean(axis=-1, keepdims=True), 2 * count)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, 2 * count)[..., :count] / count


def _effective_size(halves: Array) -> Array:
    """By Geyer's initial monotone sequence of the autocorrelations, summed in pairs."""
    _, chains, count = halves.shape
    covariance = autocovariance(halves).mean(axis=1)
    within = covariance[:, :1] * count / (count - 1)
    total = covariance[:, :1] + halves.mean(axis=2).var(axis=1, ddof=1)[:, None]
    with np.errstate(all="ignore"):
        correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1.0
    last = max((count - 3) // 2, 0)
    pairs = correlation[:, : 2 * last + 2].reshape(len(halves), -1, 2).sum(axis=2)
    ends = np.minimum(np.cumprod(pairs > 0, axis=1).sum(axis=1), last)
    counted = np.arange(last + 1) < ends[:, None]
    rows = np.arange(len(halves))
    rest = correlation[rows, 2 * ends]
    rest = np.where((rest > 0) | (pairs[rows, ends] >= 0), rest, 0.0)
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=counted) - 1 + rest
    size = chains * count
    return np.where(total[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), size)


def ess_mean(draws: Array) -> Array:
    """The number of independent draws that would give the mean as precisely."""
    return _effective_size(_halves(draws)) if draws.shape[2] > 3 else np.full(len(draws), np.nan)


def ess_bulk(draws: Array) -> Array:
    """The same for the ranks, which holds for distributions without a variance too."""
    if draws.shape[2] < 4:
        return ess_mean(draws)
    return _effective_size(_normal_scores(_halves(draws)))


def ess_tail(draws: Array) -> Array:
    """The lesser of the effective sizes for the 5% and the 95% quantiles."""
    quantiles = np.quantile(draws, [0.05, 0.95], axis=(1, 2), keepdims=True)
    return np.minimum(*(ess_mean(1.0 * (draws <= quantile)) for quantile in quantiles))
