"""Active-set Newton descent, for a batch of starts at once.

Python evaluates the function, for all rows together. What each row does next is decided in machine
code (`step`, `line_search`), as NumPy would take twenty times as long as a small fit's function.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler.machine import address_of
from .curvature import Batch
from .line_search import RUNNING, UNGUIDED
from .matrices import Mask
from .native import entries
from .objective import Array
from .problem import Minima, Problem, Stop
from .step import ROW, SETTINGS


def descend(
    problem: Problem,
    starts: Array,
    tolerance: float | None = None,
    passes: int = 150,
    cautious: bool = False,
) -> Minima:
    """Go down from each start until the expected gain is below `tolerance`.

    Each pass evaluates the rows still running, once. A `cautious` descent never reaches a bound.
    """
    with np.errstate(all="ignore"):
        descents = _Descents(problem, starts, tolerance, passes, cautious)
        for done in range(1, passes + 1):
            if not descents.propose(done):
                break
            descents.evaluate()
        return descents.minima()


def first_targets(problem: Problem, starts: Array) -> tuple[Array, Mask]:
    """Where a whole step from each start leads, and the rows in which there is one."""
    descents = _Descents(problem, starts, None, 1, False)
    descents.propose(1)
    return descents.rows["target"], descents.rows["usable"]


class _Descents:
    """The state of each row, in an array that the machine code changes in place."""

    def __init__(
        self, problem: Problem, starts: Array, tolerance: float | None, passes: int, cautious: bool
    ) -> None:
        objective, (count, n) = problem.objective, starts.shape
        self.problem, self.shape, self.code = problem, starts.shape, entries()
        numbers = tolerance or problem.tolerance, problem.rounding, max(objective.events, 1.0)
        limits = objective.start, problem.lower, problem.upper
        self.settings = np.array(
            (*numbers, passes, *limits, cautious, objective.has_fisher), SETTINGS.dtype(n)
        )
        self.rows = rows = np.zeros(count, ROW.dtype(n))
        rows["x"], rows["free"], rows["stop"] = starts, problem.free, RUNNING
        rows["f"], rows["g"], hessians, rows["usable"] = problem.derivatives(starts)
        self.hessians = Batch(hessians, count, n)
        self.addresses = address_of(rows), address_of(self.settings)
        #: The rows that have not ended, and their problem.
        self.running: Any = slice(None)
        self.rest = problem

    def propose(self, done: int) -> int:
        """End each row or set its trial, and count those that go on."""
        stops = self.rows["stop"]
        self._advance(self.hessians, RUNNING, done)
        if self.problem.objective.has_fisher and (lost := (stops == UNGUIDED).nonzero()[0]).size:
            guides = np.empty_like(self.hessians.matrices)
            guides[lost] = self.problem.take(lost).information(self.rows["x"][lost])
            self._advance(Batch(guides, *self.shape), UNGUIDED, done)
        running = (stops == RUNNING).nonzero()[0]
        if 0 < len(running) < len(self.rest.free):
            self.running, self.rest = running, self.problem.take(running)
        return len(running)

    def _advance(self, guides: Batch, waiting: int, done: int) -> None:
        hessians = self.hessians
        self.code["_advance_row"](
            *self.shape, *hessians.arguments, *self.addresses, *guides.arguments, waiting, done
        )
        hessians.check()
        guides.check()

    def evaluate(self) -> None:
        """Evaluate the trials, and move to those that lead down."""
        rows, running, kept = self.rows, self.running, self.hessians.matrices
        values, gradient, hessians, usable = self.rest.derivatives(rows["trial"][running].copy())
        rows["trial_f"][running], rows["trial_g"][running] = values, gradient
        rows["usable"][running] = usable
        self.code["_accept_row"](*self.shape, None, None, *self.addresses)
        accepted = rows["accepted"][running]
        if np.count_nonzero(accepted) == len(accepted):
            kept[running] = hessians
        else:
            kept[np.arange(len(kept))[running][accepted]] = hessians[accepted]

    def minima(self) -> Minima:
        rows = self.rows
        minima = Minima(
            points=rows["x"].copy(),
            values=rows["f"].copy(),
            converged=rows["stop"] == Stop.MINIMUM.value,
            gradient=rows["g"].copy(),
            hessian=self.hessians.matrices,
            at_bound=rows["at_bound"].copy(),
            choice=np.zeros(len(rows), dtype=np.int64),
            free=self.problem.free.copy(),
            stop=rows["stop"].copy(),
            detours=rows["detours"].copy(),
            gains=np.array([rows["last_gain"], rows["gain"]]).T,
            fall=rows["first_f"] - rows["f"],
        )
        if np.count_nonzero(minima.at_bound):
            _snap(self.problem, minima.points, minima.values, minima.at_bound)
        return minima


def _snap(problem: Problem, x: Array, f: Array, at_bound: Mask) -> None:
    """Move parameters, in place, onto the bounds they all but touch, if the value allows."""
    near = at_bound & (x > problem.lower) & (x < problem.upper)
    rows = np.flatnonzero(near.any(axis=1))
    if not rows.size:
        return
    nearest = np.where(x - problem.lower < problem.upper - x, problem.lower, problem.upper)
    snapped = np.where(near, nearest, x)[rows]
    values = problem.take(rows).derivatives(snapped)[0]
    fine = np.isfinite(values) & (values < f[rows] + 1e-7)
    x[rows[fine]], f[rows[fine]] = snapped[fine], values[fine]
