"""Profile likelihoods: scans, intervals and contours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .contour import outline
from .fit import conclude, fit
from .interval import Interval
from .minimise import pose, solve
from .minimum import MinimisationError, Minimum
from .objective import Array, Objective, Smoothness
from .problem import Minima
from .section import FEW_PARAMETERS, RIVAL, TOLERANCE, Deeper, Failed, Section, distinct
from .segments import ends, jumps_in, segments, survey
from .verdict import judge

T = TypeVar("T")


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
        self._held = np.isin(np.arange(len(objective.names)), self.indices)
        self._surveyed: Minima | None = None
        self._former: list[Minima] = []
        self._branches = minimum.minima.points[:0]
        self._adopt(minimum)

    def statistic(self, points: Array) -> Array:
        """2Δnll at each of the (B, len(indices)) points; infinite at an impossible one."""
        fits = self.fits(points)
        return np.maximum(2 * (fits.values - self.minimum.value), 0.0)

    def fits(self, points: Array) -> Minima:
        """The fits behind `statistic`."""
        points = np.asarray(points, dtype=np.float64).reshape(-1, len(self.indices))
        lower, upper = self._problem.lower[self.indices], self._problem.upper[self.indices]
        for row, column in np.argwhere(
            ~((points >= lower) & (points <= upper) & np.isfinite(points))
        ):
            raise ValueError(
                f"{self.objective.names[self.indices[column]]!r} = {points[row, column]} is "
                f"outside its bounds ({lower[column]}, {upper[column]})"
            )
        return self._run(lambda section: self._scan(section, points))

    def interval(self, level: float) -> Interval:
        """The values of the one parameter at which 2Δnll is at most `level`."""
        (index,) = self._expect(1, "an interval", level)
        found = self._run(lambda section: segments(section, index, level, self._valleys(section)))
        return self._interval(index, found)

    def minos(self, level: float = 1.0) -> list[Interval]:
        """For each of `indices`, the interval around the minimum with all others profiled."""
        self._expect(len(self.indices), "MINOS", level)
        indices = self.indices
        jumping = np.array([jumps_in(self._problem, index) for index in indices], dtype=bool)

        def work(section: Section) -> dict[int, Array]:
            found = {index: segments(section, index, level) for index in indices[jumping]}
            rest, size = indices[~jumping], max(1, 2**22 // len(self._held) ** 2)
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
        self._expect(2, "a contour", level)
        if points < 4:
            raise ValueError(f"a contour needs at least 4 points, not {points}")
        return self._run(
            lambda section: outline(section, self.indices, level, points, self._valleys(section))
        )

    def _expect(self, count: int, what: str, level: float) -> list[int]:
        if len(self.indices) != count:
            raise ValueError(f"{what} needs {count} parameter(s), not {len(self.indices)}")
        if not 0 < level < np.inf:
            raise ValueError(f"the level must be positive and finite, not {level}")
        return self.indices.tolist()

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
                section = Section(self._problem, self.minimum.minima, self._branches)
                try:
                    if stuck is not None:
                        # The other parameters may have several minima, between which fits hop.
                        found = section.branches_at(stuck.points, stuck.free)
                        if not found.values.size:
                            raise self._error(stuck)
                        self._branches = section.branches = np.r_[self._branches, found.points]
                        stuck = None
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

    def _valleys(self, section: Section) -> Minima:
        """The other minima that are known, or that a coarse scan can find."""
        if self._surveyed is None:
            found = Minima.join(
                [*(survey(section, index) for index in self.indices), *self._former]
            )
            rivals = distinct(found.take(found.values < section.floor + RIVAL), 1e-4, RIVAL).points
            rest = self._problem.free & ~self._held
            smooth = self.objective.smoothness == Smoothness.EXACT
            if smooth and 0 < rest.sum() <= FEW_PARAMETERS and not self.objective.alternatives:
                held = section.branches_at(section.best.points, rest)
                others = held.points[held.values > section.floor + section.margin]
                rivals = np.r_[rivals, others]
                if len(others):
                    freed = solve(self._problem.take(np.zeros(len(others), dtype=np.int64)), others)
                    section.check(freed)
                    apart = freed.converged & (freed.values > section.floor + section.margin)
                    found = Minima.join([found, freed.take(apart)])
            if len(rivals) and rest.any() and not self.objective.alternatives:
                self._branches = section.branches = np.r_[
                    self._branches, section.best.points, rivals
                ]
            self._surveyed = found
        return Minima.join([self._surveyed, *self._former])

    def _scan(self, section: Section, points: Array) -> Minima:
        count = len(points)
        if not count:
            return section.origins(0)
        if count >= 10:  # a whole scan is worth a search for other valleys
            self._valleys(section)
        held = np.broadcast_to(self._held, (count, len(self._held)))
        targets = np.zeros(held.shape)
        targets[:, self.indices] = points
        size = max(1, 2**22 // len(self._held) ** 2)
        minima = Minima.join(
            [
                section.fit(held[k : k + size], part, section.origins(len(part)))
                for k in range(0, count, size)
                for part in [targets[k : k + size]]
            ]
        )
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


def minos(objective: Objective, minimum: Minimum, level: float = 1.0) -> list[Interval]:
    """The profile interval of every parameter, in order.

    To learn whether a lower minimum was met, use `Profile.minos` and read `Profile.minimum`.
    """
    return Profile(objective, minimum, range(len(objective.names))).minos(level)
