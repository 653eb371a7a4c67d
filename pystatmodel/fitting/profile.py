"""Profile likelihoods: scans, intervals and contours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .contour import outline
from .fit import conclude, fit
from .interval import Interval
from .matrices import batch_size
from .minimise import pose, solve
from .minimum import MinimisationError, Minimum
from .objective import Array, Objective
from .problem import Minima
from .section import TOLERANCE, Deeper, Failed, Section
from .segments import ends, jumps_in, segments
from .valleys import find_branches, find_valleys
from .verdict import judge

T = TypeVar("T")
#: A scan tries, at each point, so many of the valleys that are up to this high in 2Δnll.
_MOST_BRANCHES, _RIVAL = 24, 30.0


class Profile:
    """The function minimised over all parameters but those at `indices`.

    A lower minimum met on the way replaces `minimum`, and the result in hand is worked out again.
    A fit that fails is retried, and then raises `MinimisationError`.
    """

    def __init__(self, objective: Objective, minimum: Minimum, indices: Sequence[int]) -> None:
        self.objective, self.indices = objective, np.array(indices, dtype=np.int64)
        if not minimum.converged:
            minimum = fit(objective, np.array([minimum.point, objective.start]))
        self._problem = pose(objective, minimum.point[None])[0]
        self._held = np.zeros(len(objective.names), dtype=bool)
        self._held[self.indices] = True
        self._surveyed: Minima | None = None
        self._former: list[Minima] = []
        self._branches = minimum.minima.points[:0]
        self._adopt(minimum)

    def survey(self) -> None:
        """Look for other valleys now, as intervals, contours and long scans do by themselves."""
        self._run(lambda section: self._valleys(section, _RIVAL))

    def statistic(self, points: Array) -> Array:
        """2Δnll at each of the (B, len(indices)) points; infinite at an impossible one."""
        fits = self.fits(points)
        return np.maximum(2 * (fits.values - self.minimum.value), 0.0)

    def fits(self, points: Array) -> Minima:
        """The fits behind `statistic`."""
        points = np.asarray(points, dtype=np.float64).reshape(-1, len(self.indices))
        lower, upper = self._problem.lower[self.indices], self._problem.upper[self.indices]
        allowed = (points >= lower) & (points <= upper) & np.isfinite(points)
        if not allowed.all():
            row, column = np.argwhere(~allowed)[0]
            raise ValueError(
                f"{self.objective.names[self.indices[column]]!r} = {points[row, column]} is "
                f"outside its bounds ({lower[column]}, {upper[column]})"
            )
        return self._run(lambda section: self._scan(section, points))

    def interval(self, level: float) -> Interval:
        """The values of the one parameter at which 2Δnll is at most `level`."""
        (index,) = self.indices.tolist()
        found = self._run(lambda s: segments(s, index, level, self._valleys(s, level)))
        return self._interval(index, found)

    def minos(self, level: float = 1.0) -> list[Interval]:
        """For each of `indices`, the interval around the minimum with all others profiled."""
        indices = self.indices
        jumping = np.array([jumps_in(self._problem, index) for index in indices], dtype=bool)

        def work(section: Section) -> dict[int, Array]:
            found = {index: segments(section, index, level) for index in indices[jumping]}
            rest, size = indices[~jumping], batch_size(len(self._held))
            for chunk in (rest[k : k + size] for k in range(0, len(rest), size)):
                pairs = ends(section, chunk, section.origins(len(chunk)), level)
                found.update(zip(chunk, pairs[:, None], strict=True))
            return found

        found = self._run(work) if len(indices) else {}
        return [self._interval(index, found[index]) for index in indices]

    def contour(self, level: float, points: int = 50) -> list[Array]:
        """The edge of the region of the two parameters in which 2Δnll is at most `level`.

        Each path is an (m, 2) array that ends where it begins, with the region on its left. It
        has about `points` points, and more where it turns sharply.
        """
        return self._run(lambda s: outline(s, self.indices, level, points, self._valleys(s, level)))

    def _interval(self, index: int, found: Array) -> Interval:
        lower, upper = self._problem.lower[index], self._problem.upper[index]
        return Interval(
            found,
            lower_at_bound=-np.inf < lower >= found.min(),
            upper_at_bound=np.inf > upper <= found.max(),
            name=self.objective.names[index],
            estimate=float(self.minimum.point[index]),
        )

    def _adopt(self, minimum: Minimum) -> None:
        if not minimum.converged:
            raise MinimisationError(f"the fit failed: {minimum.status}", minimum)
        self.minimum = minimum

    def _run(self, work: Callable[[Section], T]) -> T:
        """Do some work, and again whenever it finds a lower minimum or another valley."""
        stuck, retries = None, 5
        with np.errstate(all="ignore"):
            for _ in range(30):
                section = Section(self._problem, self.minimum.minima)
                try:
                    if stuck is not None:
                        # The other parameters may have several minima, between which fits hop.
                        found = find_branches(section, stuck)
                        if not len(found):
                            raise self._error(stuck)
                        self._branches, stuck = np.r_[self._branches, found], None
                    section.branches = self._branches
                    return work(section)
                except Deeper as deeper:
                    self._former.append(self.minimum.minima)
                    self._adopt(conclude(self._problem, solve(self._problem, deeper.point[None])))
                except Failed as failure:
                    stuck, retries = failure.minima, retries - 1
                    if retries < 0 or not stuck.free.any():
                        raise self._error(stuck) from None
        status = "ever lower minima keep appearing"
        raise MinimisationError(status, replace(self.minimum, valid=False, status=status))

    def _error(self, minima: Minima) -> MinimisationError:
        held = np.flatnonzero(self._held & ~minima.free[0])
        where = ", ".join(f"{self.objective.names[k]!r} = {minima.points[0, k]:.6g}" for k in held)
        failed = judge(self._problem._replace(free=minima.free), minima)
        cause = "the profile does not settle at the level" if failed.converged else failed.status
        return MinimisationError(f"the fit at {where} failed: {cause}", failed)

    def _valleys(self, section: Section, level: float) -> Minima:
        """The other minima below the level. From now on, the section's fits try them too."""
        if self._surveyed is None:
            self._surveyed = find_valleys(section, self.indices)
        known = Minima.join([*self._former, self._surveyed])
        valleys = known.take(section.statistic(known) < level)
        if len(valleys.values) and not self.objective.alternatives:
            rivals = valleys.points[:_MOST_BRANCHES]
            section.branches = np.r_[self._branches, section.best.points, rivals]
        return valleys

    def _scan(self, section: Section, points: Array) -> Minima:
        count = len(points)
        if not count:
            return section.origins(0)
        if count >= 10 or self._surveyed is not None:
            self._valleys(section, _RIVAL)
        held, targets = np.zeros((count, len(self._held)), bool), np.zeros((count, len(self._held)))
        held[:, self.indices], targets[:, self.indices] = True, points
        size = batch_size(len(self._held), 1 + len(section.branches))
        parts = [
            section.fit(
                held[k : k + size], targets[k : k + size], section.origins(min(size, count - k))
            )
            for k in range(0, count, size)
        ]
        minima = Minima.join(parts) if len(parts) > 1 else parts[0]
        if count > 1 and (self._problem.free & ~self._held).any():
            self._consult_neighbours(section, minima, held, targets)
        return section.require(minima)

    def _consult_neighbours(
        self, section: Section, minima: Minima, held: np.ndarray, targets: Array
    ) -> None:
        """Refit, in place, from the neighbours of the points whose way down was not direct."""
        doubtful = (minima.detours > 0) | ~minima.converged
        if not doubtful.any():
            return
        from scipy.spatial import KDTree

        points = targets[:, self.indices]
        points = points / np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
        _, neighbours = KDTree(points).query(points, min(len(points), 1 + 2 * len(self.indices)))
        fresh = np.ones(len(points), dtype=bool)
        for _ in range(50):
            improved = np.zeros(len(points), dtype=bool)
            for sources in neighbours.T[1:]:
                rows = np.flatnonzero(
                    fresh[sources] & minima.converged[sources] & (doubtful | doubtful[sources])
                )
                if rows.size:
                    again = section.fit(held[rows], targets[rows], minima.take(sources[rows]))
                    improved[rows] |= minima.improve(rows, again, 10 * TOLERANCE)
            if not improved.any():
                return
            fresh, doubtful = improved, doubtful | improved
