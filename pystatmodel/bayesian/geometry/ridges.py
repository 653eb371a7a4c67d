"""Gaussian likenesses of a posterior away from its modes, along the ridges that lead from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ...fitting.objective import Array, Indices
from .coordinates import Space
from .students import Students
from .survey import Survey

#: The least precision of a likeness in any direction, as a share of the one it set out from.
_DAMPING = 0.2
_MOST_RIDGES, _MOST_STRIDES = 20, 14
#: A ridge is followed until a stride holds less than this ln(share of the mass).
_NEGLIGIBLE = -11.0


class _Likenesses(NamedTuple):
    centres: Array
    factors: Array
    values: Array

    def mixture(self, weights: Array) -> Students:
        return Students(self.centres, self.factors, weights, 16 + self.centres.shape[1])


def components_near(space: Space, guide: Students, starts: Array) -> Students:
    """A component on the ridge nearest to each point, shaped by the curvature there."""
    frames = guide.factors[guide.log_parts(starts).argmax(axis=0)]
    return _settle(space, starts, frames).mixture(np.ones(len(starts)))


def trace_ridges(found: Survey) -> tuple[Students, float] | None:
    """Components along those parameters' profiles that outlast the heaviest mode's Gaussian.

    With them comes their share of the mass. A shelf on which some parameter no longer matters is
    no mode, and chains seldom find it, though it may hold much of the posterior.
    """
    space, modes, n = found.space, found.modes, found.modes.size
    axes, sides = np.tile(np.arange(n), 2), np.repeat([-1.0, 1.0], n)
    centres, factors = np.tile(modes.centres[0], (2 * n, 1)), modes.factors[[0] * (2 * n)]
    oddness = _oddness(space, modes, centres + 4 * _strides(factors, axes, sides))
    rows = np.argsort(-oddness)[: min(np.count_nonzero(oddness > 0.15), _MOST_RIDGES)]
    centres, factors, axes, sides = centres[rows], factors[rows], axes[rows], sides[rows]
    parts, most = [], 0.0
    for _ in range(_MOST_STRIDES):
        if not len(axes):
            break
        at = _settle(space, centres + 1.3 * _strides(factors, axes, sides), factors, axes)
        log_shares = np.linalg.slogdet(at.factors)[1] + n / 2 * np.log(2 * np.pi)
        log_shares -= at.values + found.log_mass
        going = log_shares > _NEGLIGIBLE
        # Judged on its flanks, as a funnel is no higher than the Gaussian but far wider.
        flanks = (at.centres + side * at.factors.sum(axis=2) for side in (-1, 1))
        excess = -at.values - n / 2 - found.log_mass - sum(map(modes.log_density, flanks)) / 2
        new, most = going & (excess > 0.7), excess[going].max(initial=most)
        parts.append((*(column[new] for column in at), log_shares[new]))
        centres, factors, axes, sides = (part[going] for part in (*at[:2], axes, sides))
    if most < 3:
        return None
    *columns, log_shares = map(np.concatenate, zip(*parts, strict=True))
    # Light ones get more than their due, so that a few draws test each.
    weights = softmax(0.5 * log_shares)
    return _Likenesses(*columns).mixture(weights), float(
        np.clip(np.exp(log_shares).sum(), 0.1, 0.8)
    )


def _oddness(space: Space, modes: Students, points: Array) -> Array:
    """How unlike a Gaussian's the height and the width are, at points four sigma out."""
    aside = modes.factors[0].sum(axis=1) / np.sqrt(modes.size)
    left, middle, right = (space.value(points + side * aside) for side in (-1, 0, 1))
    ratios = [
        (middle - space.value(modes.centres[:1])) / 8,
        np.sqrt(abs(left + right - 2 * middle)),
    ]
    return abs(np.log(np.fmax(ratios, 1e-3))).max(axis=0)


def _strides(factors: Array, axes: Indices, sides: Array) -> Array:
    """The steps that move one coordinate by its width, and the others as they follow it."""
    rows = factors[np.arange(len(axes)), axes]
    return (factors @ rows[..., None])[..., 0] * (sides / np.linalg.norm(rows, axis=1))[:, None]


def _settle(space: Space, starts: Array, frames: Array, held: Indices | None = None) -> _Likenesses:
    """Damped Newton steps, which take each point down to its ridge but not far along it."""
    points, lengths, inverses = starts, np.ones((len(starts), 1)), np.linalg.inv(frames)
    for _ in range(2 if held is None else 3):
        values, gradients, matrices = space.second_order(points)
        bends = np.nan_to_num(frames.mT @ matrices @ frames, posinf=0.0, neginf=0.0)
        curvatures, axes = np.linalg.eigh(bends)
        roots = axes / np.sqrt(np.minimum(abs(curvatures), 1e12) + _DAMPING)[:, None]
        pulls = (
            frames.mT @ gradients[..., None] + _DAMPING * inverses @ (points - starts)[..., None]
        )
        factors = frames @ roots
        steps = (factors @ (roots.mT @ pulls))[..., 0]
        if held is not None:
            rows, along = np.arange(len(held)), _strides(factors, held, np.ones(len(held)))
            steps -= along * (steps[rows, held] / along[rows, held])[:, None]
            starts, frames, inverses = points, factors, np.linalg.inv(factors)
        trials = points - lengths * steps
        lower = (found := space.value(trials)) < values
        points, values = np.where(lower[:, None], trials, points), np.where(lower, found, values)
        lengths = np.where(lower[:, None], 1.0, 0.3 * lengths)
    return _Likenesses(points, factors, values)
