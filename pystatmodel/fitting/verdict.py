"""Decide whether a minimum and its errors can be trusted, and say why in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from . import matrices
from .covariance import Spread
from .matrices import Mask
from .minimum import Minimum
from .objective import Array
from .problem import Minima, Problem, Stop
from .trusted import trusted_spread

if TYPE_CHECKING:
    from iminuit import Minuit


def judge(
    problem: Problem, best: Minima, minuit: Minuit | None = None, profiled: Array | None = None
) -> Minimum:
    """A batch of one as a `Minimum`. `profiled` holds errors found otherwise, and NaN."""
    names = problem.objective.names
    n = len(names)
    converged = bool(best.converged[0])
    none = np.zeros(n, dtype=bool)
    at_bound, undetermined, faulty = best.at_bound[0], none, none
    if converged and n:
        found = trusted_spread(problem, best, profiled)
        undetermined = found.idle | found.degenerate
        status = "converged"
        if np.count_nonzero(undetermined | at_bound):
            at_bound = at_bound & ~found.idle
            excused = _woken(problem, best, at_bound) & found.idle
            faulty, walled = undetermined & ~excused, problem.on_wall(best)[0]
            status = _describe(
                names, at_bound & ~walled, excused, found.idle & ~excused, found.degenerate
            )
            if walled.any():
                verb = "is" if walled.sum() == 1 else "are"
                status += f"; {listed(names, walled)} {verb} at the edge of the region "
                status += "in which the likelihood is defined"
    else:
        found = Spread(np.full((1, n), np.nan), np.full(n, np.nan), none, none, np.inf)
        status = "converged" if converged else _failure(problem, best)
    return Minimum(
        names=names,
        point=best.points[0],
        value=float(best.values[0]),
        errors=np.sqrt(found.variances),
        valid=converged and not np.count_nonzero(faulty),
        converged=converged,
        status=status,
        at_bound=at_bound,
        undetermined=undetermined,
        unused=problem.free[0] > best.free[0],
        choice=int(best.choice[0]),
        calls=sum(problem.calls),
        minima=best,
        spread=found,
        objective=problem.objective,
        migrad=minuit,
    )


def _woken(problem: Problem, best: Minima, at_bound: Mask) -> Mask:
    """The parameters that matter once those at a bound leave it."""
    if not at_bound.any() or matrices.diagonal(best.hessian).all():
        return np.zeros_like(at_bound)
    point = best.points
    inwards = np.where(point - problem.lower < problem.upper - point, 1e-3, -1e-3)
    _, _, hessian, _ = problem.derivatives(point + at_bound * inwards * problem.widths(point))
    return abs(matrices.diagonal(hessian)[0]) > 1e3 * abs(matrices.diagonal(best.hessian)[0])


def listed(names: tuple[str, ...], mask: Mask) -> str:
    """Some of the names, as they would be written in a sentence."""
    chosen = [repr(names[index]) for index in np.flatnonzero(mask)]
    if len(chosen) > 8:
        chosen[7:] = [f"{len(chosen) - 7} more"]
    return " and ".join(filter(None, [", ".join(chosen[:-1]), *chosen[-1:]]))


def _describe(
    names: tuple[str, ...], at_bound: Mask, excused: Mask, idle: Mask, degenerate: Mask
) -> str:
    parts = []
    if degenerate.sum() == 1:
        parts.append(f"the minimum is flat in {listed(names, degenerate)}, which has no error")
    elif degenerate.any():
        parts.append(
            f"the data do not determine {listed(names, degenerate)} separately: "
            "fix or constrain one of them"
        )
    if idle.any():
        parts.append(f"the likelihood does not depend on {listed(names, idle)} at the minimum")
    parts = parts or ["converged"]
    if at_bound.any():
        verb = "is at its bound" if at_bound.sum() == 1 else "are at their bounds"
        parts.append(f"{listed(names, at_bound)} {verb}")
    if excused.any():
        parts[-1] += f", which leaves {listed(names, excused)} undetermined"
    return "; ".join(parts)


def _failure(problem: Problem, best: Minima) -> str:
    stop, point = best.stop[0], best.points[0]
    if stop == Stop.UNDEFINED:
        what = "likelihood's derivatives are" if np.isfinite(best.values[0]) else "likelihood is"
        return f"the {what} undefined at the start and at every other point tried"
    slope = np.nan_to_num(best.gradient[0]) * best.free[0]
    slope *= np.where(slope > 0, point > problem.lower, point < problem.upper)
    pull = abs(slope) * problem.widths(problem.objective.start)
    if stop == Stop.RUNAWAY:
        pull = np.maximum(pull, abs(slope * point))
    culprits = listed(problem.objective.names, best.free[0] & (pull >= 0.1 * pull.max()))
    if stop == Stop.RUNAWAY:
        return f"there is no minimum: the likelihood grows without limit along {culprits}"
    if stop == Stop.WALL:
        return (
            f"the fit stopped at the edge of a region where the likelihood is undefined, such as a "
            f"negative density or rate, while moving {culprits}: set bounds that exclude it"
        )
    return f"no minimum was found: the likelihood still changes along {culprits}"
