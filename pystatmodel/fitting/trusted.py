"""The covariance at a minimum, less the parameters for which it is an artefact."""

from __future__ import annotations

import numpy as np

from . import matrices
from .covariance import MOST_INFLATION, Spread, spread
from .matrices import Mask
from .newton import descend, first_targets
from .objective import Array, Smoothness
from .problem import Minima, Problem

#: How far from the minimum the profile of a black box is checked, in errors.
_REACH = 0.3


def trusted_spread(problem: Problem, best: Minima, profiled: Array | None) -> Spread:
    """As `spread`, with the parameters that only seem determined marked as such.

    `profiled` holds errors that were found otherwise, and NaN.
    """
    ignored = np.zeros_like(best.free[0]) if profiled is None else np.isfinite(profiled)
    found = _steady_spread(problem, best, ignored)
    if profiled is not None:
        found = found._replace(variances=np.fmax(found.variances, profiled**2))
    black_box = problem.objective.smoothness == Smoothness.NUMERICAL
    if black_box and not (found.degenerate.any() or problem.on_wall(best).any()):
        return _without(found, _level_floor(problem._replace(free=best.free), best, found))
    return found


def _without(found: Spread, degenerate: Mask) -> Spread:
    if not degenerate.any():
        return found
    n = len(degenerate)
    return Spread(np.full((1, n), np.nan), np.full(n, np.nan), found.idle, degenerate, np.inf)


def _steady_spread(problem: Problem, best: Minima, ignored: Mask) -> Spread:
    smoothness = problem.objective.smoothness
    most = 1e9 if smoothness == Smoothness.NUMERICAL else MOST_INFLATION
    # Terms that cancel leave a trace of curvature, which gives an error far wider than the range.
    curvature = abs(matrices.diagonal(best.hessian)[0])
    trace = curvature * (problem.upper - problem.lower) ** 2 < 1e-12 * problem.objective.events
    trace &= best.free[0] & ~ignored & ~best.at_bound[0]
    found = spread(best, ignored | trace, most)
    found = found._replace(idle=found.idle | trace)
    if np.count_nonzero(problem.on_wall(best)):
        return found
    # Slow gains mean that the curvature fades towards the minimum.
    suspect = found.inflation > 300 or best.gains[0, 1] > 1e-2 * best.gains[0, 0] + 1e-20
    if not suspect or found.degenerate.any() or smoothness <= Smoothness.KINKS:
        return found
    # Beside a curved valley with a level floor, the curvature along it is small but not zero.
    # Such an error changes with the last small step; a true one does not.
    target, usable = first_targets(problem._replace(free=best.free & ~trace), best.points)
    closer = best.take([0])
    if usable[0]:
        _, _, closer.hessian[:], usable = problem.derivatives(target)
    if not usable[0]:
        return found
    again = spread(closer, ignored | trace, most)
    unstable = again.degenerate
    if not unstable.any():
        unstable = abs(np.log(again.variances / found.variances)) > 0.3
    return _without(again._replace(idle=found.idle), unstable)


def _level_floor(problem: Problem, best: Minima, found: Spread) -> Mask:
    """The parameters of a valley along which the profile does not rise as the errors say it must.

    Rounding can keep finite differences from ever reaching its floor.
    """
    level, expected = np.zeros(len(found.variances), dtype=bool), _REACH**2 / 2
    inner = np.flatnonzero(np.isfinite(found.variances) & ~best.at_bound[0])
    if inner.size < 2:
        return level
    moves = _REACH * np.nan_to_num(found.covariance()[inner]) / found.variances[inner, None] ** 0.5
    each = problem.repeated(2 * len(inner))
    straight = each.clip(best.points + np.r_[moves, -moves])
    rises = (each.value(straight) - best.values).reshape(2, -1).max(axis=0)
    if rises.max() < 3 * expected:
        return level
    worst = rises.argmax()
    held = np.arange(len(level)) == inner[worst]
    # A straight line leaves such a valley, so the others are fitted from where they are.
    starts = np.where(held, straight[[worst, worst + len(inner)]], best.points)
    both = problem.repeated(2)
    fits = descend(both._replace(free=both.free & ~held), starts, 1e-2 * expected, passes=40)
    shares = (starts - best.points)[:, held][:, 0] / moves[worst, held]  # less at a bound
    flat = fits.values - best.values < 0.1 * expected * shares**2
    shifts = (fits.points - best.points)[flat & (abs(shares) > 0.3)]
    dragged = (shifts**2 * matrices.diagonal(best.hessian) > expected).any(axis=0) & ~held
    return dragged | held if dragged.any() else level
