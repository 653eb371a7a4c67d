"""Toys in seeded blocks, shared among workers.

Block b of a stream is always drawn whole, from the seed and b alone, and no toy's fit depends on
its neighbours. So toy k is the same for any number of toys and of workers.
"""

from __future__ import annotations

import pickle
import timeit
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..display import progress
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood
from ..model.variables import resolve
from .arguments import worker_count

#: What was found for some toys: arrays with a row for each.
Rows = dict[Any, Any]
#: Finds that, given the shared subject, a batch of toys and the numbers of those to work on.
Work = Callable[[Any, BaseLikelihood, Indices], Rows]
Seed = tuple[int, ...]

#: A block's rows of data fit in the cache, and its fits take well under a second.
_ROWS, _MOST_TOYS, _FIRST_TOYS = 2**18, 8192, 1024
#: Machine code does not see Ctrl-C, so one pass over a task's toys is kept this short.
_SECONDS_A_PASS = 0.25


def draw_seed(rng: Any) -> Seed:
    try:
        return tuple(np.random.default_rng(rng).integers(2**32, size=4).tolist())
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng is a seed, such as 1, or a Generator, not {rng!r}.") from None


def stream(seed: Seed, *keys: float) -> Seed:
    """A seed for each distinct list of numbers."""
    return *seed, *(np.array(keys, dtype=np.float64) + 0.0).view(np.uint32).tolist()


class Job(NamedTuple):
    """Toys `first` to `count` of a stream, drawn at `values` from one of the likelihoods."""

    work: Work
    values: Mapping[str, float]
    count: int  # type: ignore[assignment]
    seed: Seed
    source: int = 0
    first: int = 0


def named_values(likelihood: BaseLikelihood, point: Array) -> dict[str, float]:
    """By name, as a worker has its own copies of the parameters."""
    return {p.name: value for p, value in likelihood.values_at(point).items()}


class Shipment:
    """What every task needs. It is pickled once, and a worker unpickles and compiles it once."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents
        #: The last block drawn, which the next task often needs too.
        self.block: tuple[Any, Any] = None, None

    @cached_property
    def _packed(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps(self.contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._packed,)


@lru_cache(4)
def _unpack(packed: bytes) -> Shipment:
    return Shipment(pickle.loads(packed))


def in_parallel(tasks: Iterable[Callable[[], Any]], workers: int | None) -> Iterator[Any]:
    """The tasks' results, in order, from joblib's present backend."""
    from joblib import Parallel, delayed

    run = Parallel(n_jobs=workers, return_as="generator", batch_size=1)
    return run(delayed(task)() for task in tasks)


class Toys:
    """Draws toys from some likelihoods, and has work done on them."""

    def __init__(
        self, likelihoods: Sequence[BaseLikelihood], workers: int | None, subject: Any = None
    ) -> None:
        self.likelihoods, self.workers = likelihoods, worker_count(workers)
        self._shipment = Shipment((likelihoods, subject))

    def run(self, jobs: Sequence[Job], most: int = _MOST_TOYS) -> list[Rows]:
        """What each job found. No task holds more than `most` toys."""
        parts: list[list[Rows]] = [[] for _ in jobs]
        for k, rows in self.pieces(jobs, most):
            parts[k].append(rows)
        return [join(part) for part in parts]

    def pieces(self, jobs: Sequence[Job], most: int = _MOST_TOYS) -> Iterator[tuple[int, Rows]]:
        """The same, in order, as it comes: the number of a job, and some of its rows."""
        from joblib import effective_n_jobs

        total, workers = sum(job.count - job.first for job in jobs), effective_n_jobs(self.workers)
        most = min(most, self._quick_toys)
        if workers > 1:
            most = min(most, max(1, -(-total // (2 * workers))))
        plan = [(k, *piece) for k, job in enumerate(jobs) for piece in self._plan(job, most)]
        tasks = (partial(_do, self._shipment, jobs[k], *piece) for k, *piece in plan)
        with progress(total, "toys") as advance:
            for rows, (k, _, _, start, stop) in zip(
                in_parallel(tasks, self.workers), plan, strict=True
            ):
                advance(stop - start)
                yield k, rows

    @cached_property
    def _quick_toys(self) -> int:
        seconds = 1e-9
        for objective in (likelihood.objective for likelihood in self.likelihoods):
            with np.errstate(all="ignore"):
                one_pass = partial(objective.hessian, objective.start[None])
                seconds += min(timeit.repeat(one_pass, repeat=3, number=1))  # the first compiles
        return max(1, int(_SECONDS_A_PASS / seconds))

    def _plan(self, job: Job, most: int) -> Iterator[tuple[int, int, int, int]]:
        """For each task: its block's number and size, and which toys of the block it takes."""
        likelihood = self.likelihoods[job.source]
        values = resolve(job.values, likelihood.parameters)
        rows = sum(term.toy_size(values) for term in likelihood.terms)
        rows += len(likelihood.free_parameters) ** 2 / 4
        largest = int(np.clip(_ROWS / max(1.0, rows), 1, _MOST_TOYS))
        block = begin = 0
        while begin < job.count:
            size = min(largest, max(begin, _FIRST_TOYS))
            stop = min(size, job.count - begin)
            for start in range(max(job.first - begin, 0), stop, most):
                yield block, size, start, min(start + most, stop)
            block, begin = block + 1, begin + size


def _do(shipment: Shipment, job: Job, block: int, size: int, start: int, stop: int) -> Rows:
    likelihoods, subject = shipment.contents
    wanted, (kept, batch) = (job.source, job.values, job.seed, block), shipment.block
    if kept != wanted:
        rng = np.random.default_rng([block, *job.seed])
        batch = likelihoods[job.source].toys(job.values, size, rng)
        shipment.block = wanted, batch
    return job.work(subject, batch, np.arange(start, stop))


def join(parts: Sequence[Rows]) -> Rows:
    """The rows end to end; NaN where a part lacks a column."""
    keys = dict.fromkeys(key for part in parts for key in part)
    sizes = [len(next(iter(part.values()))) for part in parts]
    return {
        key: np.concatenate(
            [
                part[key] if key in part else np.full(size, np.nan)
                for part, size in zip(parts, sizes, strict=True)
            ]
        )
        for key in keys
    }
