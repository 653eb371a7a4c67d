"""`ToyStudy`: how an estimator behaves on data drawn from the model."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import fitting
from ..fitting import matrices
from ..fitting.objective import Array, Indices
from ..likelihood import BaseLikelihood, FitError, FitResult, FitWarning
from ..likelihood.by_name import ByName
from ..model.variables import Values, resolve
from .arguments import require_likelihood, whole_number
from .blocks import Job, Rows, Seed, Toys, draw_seed, join
from .landscape import Survey, lowest
from .toy_result import ToyResult

_CHECKPOINT_SECONDS = 2.0
_ESTIMATES_AT_ONCE = 64


class ToyStudy:
    """Draws toys at `values`, auxiliary measurements included, and estimates their parameters.

    The `estimator` is maximum likelihood unless it is a function of a toy's data, in the form of
    `likelihood.data`. That returns a fit, a number, a number for each free parameter, or a mapping
    from parameter or name to a number or to (number, error).

    >>> import pystatmodel as psm
    >>> x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
    >>> toys = ToyStudy(psm.Likelihood(psm.Gaussian(x, mean, 1), [0.0] * 25)).run(2000, rng=1)
    >>> round(toys.cramer_rao[mean], 6), round(toys.variance[mean], 2), toys.failed
    (0.04, 0.04, 0)
    """

    load = ToyResult.load

    def __init__(
        self,
        likelihood: BaseLikelihood,
        values: Values = None,
        *,
        estimator: Callable[[Any], Any] | None = None,
    ) -> None:
        self.likelihood, self.estimator = require_likelihood(likelihood, "ToyStudy"), estimator
        if estimator is not None and not callable(estimator):
            raise TypeError(f"An estimator is a function of a toy's data, not {estimator!r}.")
        if estimator is None and not likelihood.free_parameters:
            raise ValueError("The likelihood has no free parameter to estimate.")
        resolved = resolve(values, likelihood.parameters)
        self.values = {p.name: p.checked(value) for p, value in resolved.items()}

    def run(
        self,
        n: int,
        *,
        rng: Any = None,
        workers: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> ToyResult:
        """`n` toys. Toy k depends only on `rng`: not on `n`, nor on the number of `workers`.

        With a `checkpoint` file, the toys done so far are saved every few seconds, and a run that
        finds the file carries on from there, to the same result.
        """
        n, seed = whole_number(n, "The number of toys"), draw_seed(rng)
        toys = Toys([self.likelihood], workers, self.estimator)
        parts: list[Rows] = []
        if checkpoint is not None and Path(checkpoint).exists():
            saved = self._resumed(checkpoint, None if rng is None else seed)
            if len(saved) >= n:
                return saved.head(n)
            seed, parts = saved.seeds[0], [_rows_of(saved)]
        done = sum(len(part["valid"]) for part in parts)
        job, due = Job(self._work, self.values, n, seed, first=done), time.monotonic()
        try:
            for _, rows in toys.pieces([job], n if self.estimator is None else _ESTIMATES_AT_ONCE):
                parts.append(rows)
                if checkpoint is not None and (now := time.monotonic()) >= due:
                    self._result(parts, seed).save(checkpoint)
                    due = now + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - now))
        finally:
            if checkpoint is not None and parts:
                self._result(parts, seed).save(checkpoint)
        if not done and all("raised" in part and all(part["raised"]) for part in parts):
            raise ValueError(f"The estimator failed on every toy: {parts[0]['raised'][0]}")
        return self._result(parts, seed)

    @cached_property
    def _work(self) -> Any:
        if self.estimator is not None:
            return _estimate
        likelihood = self.likelihood
        truth = np.array([self.values[p.name] for p in likelihood.free_parameters])
        off = np.flatnonzero((truth == 0) & (likelihood.objective.lower == 0)).tolist()
        off = off or np.flatnonzero(truth == 0).tolist()[:4]
        surveys = (Survey.of_undetermined(likelihood, truth, k) for k in off)
        return partial(_fit, truth, [survey for survey in surveys if survey][:1])

    @cached_property
    def _cramer_rao(self) -> dict[str, float]:
        likelihood = self.likelihood
        if likelihood.objective.smoothness == fitting.Smoothness.JUMPS:
            return {}  # The bound does not hold where the support or a threshold moves.
        with np.errstate(all="ignore"):
            information = likelihood.fisher_information(self.values)
            used = np.diag(information) > 0
            scale = np.diag(information)[used] ** -0.5
            unit = information[np.ix_(used, used)] * np.outer(scale, scale)
        if not (used.any() and np.isfinite(unit).all() and np.linalg.eigvalsh(unit)[0] > 1e-11):
            return {}
        names = np.array(likelihood.objective.names)[used].tolist()
        return dict(zip(names, (np.diag(np.linalg.inv(unit)) * scale**2).tolist(), strict=True))

    def _result(self, parts: list[Rows], seed: Seed) -> ToyResult:
        rows = join([{k: v for k, v in part.items() if k != "raised"} for part in parts])
        names = [key[1] for key in rows if key[0] == "value"]
        values, errors = (ByName((k, rows[kind, k]) for k in names) for kind in ("value", "error"))
        truth = ByName(dict.fromkeys(names, np.nan) | self.values)
        bounds = ByName((name, self._cramer_rao.get(name, np.nan)) for name in names)
        estimator = "maximum likelihood"
        if self.estimator is not None:
            estimator = getattr(self.estimator, "__name__", type(self.estimator).__name__)
        return ToyResult(values, errors, rows["valid"], truth, bounds, estimator, (seed,))

    def _resumed(self, path: str | os.PathLike[str], seed: Seed | None) -> ToyResult:
        """The checkpoint, if this study gives the same first toys."""
        saved = ToyResult.load(path)
        difference = "it was made with another rng"
        if len(saved.seeds) == 1 and seed in (None, saved.seeds[0]):
            count = min(len(saved), int(saved.valid.argmax()) + 2)
            job = Job(self._work, self.values, count, saved.seeds[0])
            again = self._result(Toys([self.likelihood], 1, self.estimator).run([job]), job.seed)
            difference = (saved.valid.any() and again.difference(saved)) or ""
            for name, column in again.values.items() if not difference else ():
                if not np.allclose(column, saved.values[name][:count], 1e-6, 1e-12, equal_nan=True):
                    difference = f"its toys have other estimates of '{name}'"
        if difference:
            raise ValueError(
                f"{os.fspath(path)} is the checkpoint of another study, or of a release that "
                f"draws other toys: {difference}. Name another file; ToyResult.load reads this one."
            )
        return saved


def _rows_of(result: ToyResult) -> Rows:
    rows: Rows = {"valid": result.valid}
    for name in result.values:
        rows |= {("value", name): result.values[name], ("error", name): result.errors[name]}
    return rows


def _fit(
    truth: Array, surveys: list[Survey], _: Any, batch: BaseLikelihood, which: Indices
) -> Rows:
    objective = batch.objective
    if objective.smoothness == fitting.Smoothness.JUMPS:  # errors need a profile, toy by toy
        fits = [fitting.fit(batch.dataset(k).objective, truth) for k in which.tolist()]
        points, errors, valid = (
            np.array([getattr(fit, name) for fit in fits]) for name in ("point", "errors", "valid")
        )
    else:
        minima = lowest(objective, truth, which, (), surveys)
        covariances, valid = fitting.covariances(minima)
        points, errors = minima.points, np.sqrt(matrices.diagonal(covariances))
    # A parameter without an error, such as the mass of no signal, has no estimate either.
    points = np.where(valid[:, None] & ~np.isnan(errors), points, np.nan)
    rows: Rows = {"valid": valid}
    for name, value, error in zip(objective.names, points.T, errors.T, strict=True):
        rows |= {("value", name): value, ("error", name): np.where(valid, error, np.nan)}
    return rows


def _estimate(estimator: Callable[[Any], Any], batch: BaseLikelihood, which: Indices) -> Rows:
    count, free = len(which), [p.name for p in batch.free_parameters]
    rows: Rows = {"valid": np.zeros(count, dtype=bool), "raised": [""] * count}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        for category in (FitWarning, RuntimeWarning):  # failures are counted instead
            warnings.simplefilter("ignore", category)
        for row, k in enumerate(which.tolist()):
            try:
                answer = estimator(batch.dataset(k).data)
            except (ArithmeticError, IndexError, ValueError, FitError) as error:
                rows["raised"][row] = f"{type(error).__name__}: {error}"
                continue
            found = _read_estimate(answer, free)
            rows["valid"][row] = valid = np.isfinite([v for v, _ in found.values()]).all()
            for name, pair in found.items():
                for kind, number in zip(("value", "error"), pair, strict=True):
                    column = rows.setdefault((kind, name), np.full(count, np.nan))
                    column[row] = number if valid else np.nan
    return rows


def _read_estimate(answer: Any, free: list[str]) -> dict[str, tuple[float, float]]:
    """Each estimate with its error."""
    if isinstance(answer, FitResult):
        return {
            k: (answer.values[k] if answer.valid else np.nan, e) for k, e in answer.errors.items()
        }
    try:
        if answer is None or (isinstance(answer, Mapping) and not answer):
            raise TypeError
        if not isinstance(answer, Mapping):
            numbers = np.asarray(answer, dtype=np.float64)
            if numbers.size == 1 or (numbers.shape == (2,) and len(free) == 1):
                answer = {free[0] if len(free) == 1 else "estimate": numbers.ravel()}
            else:
                answer = dict(zip(free, numbers, strict=True))
        found = {}
        for key, entry in answer.items():
            value, error = entry if np.size(entry) > 1 else (np.ravel(entry)[0], np.nan)
            found[str(getattr(key, "name", key))] = float(value), float(error)
        return found
    except (TypeError, ValueError, IndexError):
        raise TypeError(
            f"An estimator returns a fit, a number, a number for each of {free}, or a mapping from "
            f"name to a number or (number, error); this one returned {answer!r}."
        ) from None
