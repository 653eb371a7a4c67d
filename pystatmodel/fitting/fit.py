"""Find the best minimum of one objective, and its errors."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from . import matrices
from .covariance import spread
from .matrices import Mask
from .migrad import MOST_PARAMETERS, migrad, reached
from .minimise import alternatives, least, pose, solve
from .minimum import Minimum
from .newton import descend
from .objective import Array, Objective, Smoothness
from .problem import Minima, Problem
from .rescue import from_the_middle
from .rough import rough_mask
from .secant import secant_descent
from .section import Deeper, Failed, Section
from .segments import segments
from .verdict import judge

#: With fewer events than this, a start is taken to name the basin that is wanted.
MANY_EVENTS = 50
#: After a step that gains this much per event, the curvature is too old to give errors.
STALE = 1e-10


def fit(objective: Objective, starts: Array, *, confirm: bool = True) -> Minimum:
    """The best of the minima reached from the (k, n) `starts`, for dataset 0.

    Without `confirm`, Newton's own test is enough for a function with exact derivatives.
    """
    problem, starts = pose(objective, np.atleast_2d(starts))
    if not len(starts):
        raise ValueError("a fit needs at least one start")
    problem = problem.take(slice(1))
    with np.errstate(all="ignore"):
        best = _search(problem, starts[:1])
        for k in range(1, len(starts)):
            best.improve(np.array([0]), _search(problem, starts[k : k + 1]))
        return conclude(problem, best, confirm=confirm)


def conclude(problem: Problem, best: Minima, *, confirm: bool = True) -> Minimum:
    """Give MIGRAD the last word on a batch of one, and work out the errors."""
    smoothness = problem.objective.smoothness
    minuit = None
    # Against a wall, MIGRAD has nothing to add.
    smooth = smoothness >= Smoothness.NUMERICAL and not np.count_nonzero(problem.on_wall(best))
    if smooth and best.converged[0] and best.gains[0, 1] > STALE * problem.objective.events:
        # With few events, even the last small step changes the curvature noticeably.
        values, gradient, hessian, usable = problem.derivatives(best.points)
        if usable[0]:
            best.values[:], best.gradient[:], best.hessian[:] = values, gradient, hessian
    wanted = smooth and (confirm or smoothness != Smoothness.EXACT)
    if wanted and best.converged[0] and 0 < np.count_nonzero(best.free) <= MOST_PARAMETERS:
        minuit = migrad(problem, best)
        if minuit.fval is not None and minuit.fval < best.values[0] - 1e-4:
            best, minuit = solve(problem, reached(problem, best, minuit)), None
    if smoothness == Smoothness.EXACT or not (best.converged[0] and best.free.any()):
        return judge(problem, best, minuit)
    if smoothness == Smoothness.KINKS:
        _sharpen(problem, best)
        return judge(problem, best)

    # Where the curvature means nothing, the error is half the width of the profile's interval.
    rough = rough_mask(problem) if smoothness == Smoothness.JUMPS else _cusps(problem, best)
    errors = np.full(len(problem.lower), np.nan)
    for _ in range(10):
        try:
            for index in np.flatnonzero(rough & best.free[0]).tolist():
                ends = segments(Section(problem, best), index, 1.0)
                errors[index] = (ends.max() - ends.min()) / 2
        except Deeper as deeper:
            best, minuit = solve(problem, deeper.point[None]), None
        except Failed:
            break
        else:
            break
    return judge(problem, best, minuit, errors)


def _sharpen(problem: Problem, best: Minima) -> None:
    """Give, in place, the smooth parameters their exact curvature instead of their information."""
    smooth = np.flatnonzero(best.free[0] & ~rough_mask(problem))
    if not smooth.size or best.hessian.ndim != 3:
        return
    exact = matrices.as_batch(problem.objective.hessian(best.points)[2])
    block = np.ix_(smooth, smooth)
    # A change of basis, unlike a replaced block, leaves the matrix positive.
    change = np.eye(len(problem.lower))
    with suppress(np.linalg.LinAlgError):
        new, old = (np.linalg.cholesky(matrix[0][block]) for matrix in (exact, best.hessian))
        change[block] = new @ np.linalg.inv(old)
    best.hessian[0] = change @ best.hessian[0] @ change.T


def _cusps(problem: Problem, best: Minima) -> Mask:
    """The parameters of a black box whose finite differences straddle a kink."""
    steps = np.diag(np.nan_to_num(matrices.diagonal(best.hessian)[0] ** -0.5, posinf=0.0))
    trials = best.points + np.r_[steps, -steps]
    batch = problem.repeated(len(trials))
    rises = (batch.value(batch.clip(trials)) - best.values).reshape(2, -1)
    inside = (batch.clip(trials) == trials).all(axis=1).reshape(2, -1)
    # A parabola would rise by a half.
    return (rises.max(axis=0) < 0.1) & inside.any(axis=0) & steps.any(axis=1)


def _search(problem: Problem, start: Array, tolerance: float | None = None) -> Minima:
    """The quick way down, and a careful second one if the first was not plain sailing."""
    objective = problem.objective
    if objective.alternatives:
        return least([_search(part, start, tolerance) for part in alternatives(problem)])
    if objective.smoothness <= Smoothness.KINKS or not start.size:
        return solve(problem, start)
    if objective.smoothness == Smoothness.NUMERICAL:
        start = secant_descent(problem, start)

    first = np.array([0])
    refined = None
    sample = objective.subsample()
    if sample is not None:
        guess = _search(problem._replace(objective=sample), start, sample.coarseness or None)
        if guess.converged[0]:
            refined = descend(problem, guess.points, tolerance, passes=25)
            if refined.converged[0] and _confirms(refined, guess, start):
                return refined

    best = solve(problem, start, tolerance)
    if (
        best.converged[0]
        and objective.events >= MANY_EVENTS
        and _may_be_false(best, objective.events)
    ):
        best.improve(first, from_the_middle(problem, start, tolerance))
    if refined is not None:
        best.improve(first, refined)
    return best


def _confirms(refined: Minima, guess: Minima, start: Array) -> bool:
    """Whether all the data show what the subsample showed.

    A signal too weak for the subsample is lost there, or replaced by a fluctuation whose
    parameters seem much better determined than they are.
    """
    ratio = matrices.diagonal(guess.hessian) / matrices.diagonal(refined.hessian)
    odd = ~((ratio > 0) & (ratio < 3)) & refined.free & ~refined.at_bound
    if not odd.any():
        return True
    # That is harmless if it has not led the parameter away from its start.
    led = np.minimum(abs(guess.points - start), abs(refined.points - start))
    return bool((led < 3 * np.sqrt(spread(refined).variances))[odd].all())


def _may_be_false(best: Minima, events: float) -> bool:
    """Whether the way down was long and winding, or ended with part of the model switched off."""
    winding = best.detours[0] > 1 or np.count_nonzero(best.at_bound)  # one overshoot is usual
    if best.detours[0] > 12 or (winding and best.fall[0] > 0.1 * events):
        return True
    return bool(np.count_nonzero((matrices.diagonal(best.hessian) == 0) & best.free))
