"""Finds out whether a posterior has a finite integral, where its priors do not promise one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ...fitting.matrices import Mask
from ...fitting.objective import Array, Indices
from .survey import Survey

if TYPE_CHECKING:
    from ..target import Target

_DECADES = (1, 2, 3, 5, 6)
#: A tail with less than this ln(share of the mass) in each e-fold changes no result, wherever a
#: bound were to cut it off.
_NEGLIGIBLE = -20.0
_MOST_TAILS = 24


class ImproperPosterior(ValueError):
    """The likelihood times the priors has no finite integral."""


def require_proper(target: Target, found: Survey) -> None:
    """Follow each doubtful tail outwards, and raise if its mass in each decade does not fall."""
    doubtful = {v for prior in target.priors if not prior.proper for v in prior.variables}
    poles = {v for prior in target.priors if prior.singular for v in prior.variables}
    if found.level_direction is not None:
        weights = abs(found.level_direction)
        along = [p for p, w in zip(target.parameters, weights, strict=True) if w > 0.01]
        if names := [p.name for p in along if p in doubtful]:
            raise _improper(names, "does not fall off along")
    coordinates = found.space.coordinates
    tails = [
        (k, side)
        for k, p in enumerate(target.parameters)
        for side, end in ((-1, coordinates.lower[k]), (1, coordinates.upper[k]))
        if not found.settled or (p in doubtful and (math.isinf(end) or p in poles))
    ]
    if tails:
        places, sides = np.array(tails).T
        # A descent into a spike ends where rounding stops it, which is no place to start from.
        origin = found if found.settled else found.at_start()
        for k, side in _endless_tails(origin, places, sides)[:1]:
            end = (coordinates.upper if side > 0 else coordinates.lower)[k]
            raise _improper([target.parameters[k].name], f"does not fall off towards {end:g} in")


def _improper(names: Iterable[str], how: str) -> ImproperPosterior:
    return ImproperPosterior(
        f"The posterior is improper: it {how} {', '.join(map(repr, names))}, so it has no finite "
        "integral. Set bounds that cut that tail off, give a proper prior, or fix what the data "
        "do not determine."
    )


def _endless_tails(found: Survey, places: Indices, sides: Indices) -> list[tuple[int, int]]:
    """The other parameters are integrated out at each step, in the Gaussian approximation."""
    space, mode, factor = found.space, found.modes.centres[0], found.modes.factors[0]
    coordinates, n = space.coordinates, len(mode)
    covariance = factor @ factor.T
    widths = np.sqrt(np.diag(covariance))
    regression = covariance / widths[:, None] ** 2
    if len(places) > _MOST_TAILS:  # those that fall least as a Gaussian would
        steps = 4 * (sides * widths[places])[:, None] * regression[places]
        slowest = np.argsort(space.value(mode + steps))[:_MOST_TAILS]
        places, sides = places[slowest], sides[slowest]
    at = coordinates.to_bounded(mode)
    reach = np.exp(coordinates.log_slopes(mode)) * np.maximum(widths, abs(coordinates.linear))
    points, shells = np.tile(mode, (len(places), 1)), np.full(len(places), np.inf)
    for decade in _DECADES:
        held = places[:, None] == np.arange(n)
        ends = np.where(sides > 0, coordinates.upper[places], coordinates.lower[places])
        endless = np.isinf(ends)
        distances = np.where(
            endless, reach[places] * 10.0**decade, abs(ends - at[places]) / 10.0**decade
        )
        x = np.where(endless, at[places] + sides * distances, ends - sides * distances)
        u = coordinates.from_bounded(np.where(held, x[:, None], at))[held]
        still = np.where(held, u[:, None], points)
        along = points + (u - points[held])[:, None] * regression[places]
        starts = np.where((space.value(along) < space.value(still))[:, None], along, still)
        minima = space.descend(starts, held, 200)
        points = minima.points
        log_volumes = _log_volumes(space.second_order(points)[2], held, factor)
        log_shares = log_volumes - minima.values - found.log_mass
        previous = shells
        shells = log_shares + np.log(distances) - coordinates.log_slopes(points)[held]
        keep = shells > (2 * _NEGLIGIBLE if decade < _DECADES[-1] else _NEGLIGIBLE)
        if decade == _DECADES[-1]:
            keep &= shells > previous - 0.1
        places, sides, points, shells = places[keep], sides[keep], points[keep], shells[keep]
        if not len(places):
            break
    return list(zip(places.tolist(), sides.tolist(), strict=True))


def _log_volumes(matrices: Array, held: Mask, factor: Array) -> Array:
    """ln ∫ exp(−xᵀ H x / 2) over what is not held; as at the mode where H has no curvature."""
    n = held.shape[1]
    fallback = np.sum(np.linalg.inv(factor) ** 2, axis=0)
    diagonal = np.diagonal(matrices, axis1=1, axis2=2)
    unknown = held | ~(diagonal > 0)
    units = np.sqrt(np.where(held, 1.0, np.where(unknown, fallback, diagonal)))
    scaled = matrices / units[:, :, None] / units[:, None, :]
    scaled = np.where(unknown[:, :, None] | unknown[:, None, :], np.eye(n), scaled)
    curvatures = np.maximum(abs(np.linalg.eigvalsh(scaled)), 1e-14)
    gaussian = (n - 1) / 2 * math.log(2 * math.pi)
    return gaussian - np.log(units).sum(axis=1) - 0.5 * np.log(curvatures).sum(axis=1)
