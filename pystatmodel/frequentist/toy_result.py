"""`ToyResult`: what a toy study found, and its file."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri

from ..display import Report, Result, Table, inference, plain
from ..fitting.matrices import Mask
from ..fitting.objective import Array
from ..likelihood.by_name import ByName
from ..likelihood.result import ONE_SIGMA
from .arguments import confidence_level, whole_number
from .blocks import Seed
from .reports import counted, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMAT, _VERSION = "pystatmodel toys", 1


@dataclass(frozen=True, repr=False, eq=False)
class ToyResult(Result):
    """Each toy's estimates. Index the mappings by parameter or by name.

    Every array has a row for each toy. A toy that failed is false in `valid`, has NaN everywhere,
    and is left out of the summaries.
    """

    values: ByName[Array]
    errors: ByName[Array]
    valid: Mask
    #: The values at which the toys were drawn; NaN for an estimate that is no parameter.
    truth: ByName[float]
    #: The least variance of an unbiased estimator: the diagonal of the inverse Fisher information.
    cramer_rao: ByName[float]
    estimator: str
    #: The seed of each run that went into it.
    seeds: tuple[Seed, ...]

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def failed(self) -> int:
        """How many toys failed."""
        return int(np.count_nonzero(~self.valid))

    @cached_property
    def pulls(self) -> ByName[Array]:
        """(value − truth) / error."""
        with np.errstate(all="ignore"):
            return ByName((k, (v - self.truth[k]) / self.errors[k]) for k, v in self.values.items())

    @cached_property
    def mean(self) -> ByName[float]:
        return ByName((name, _mean(column)) for name, column in self.values.items())

    @cached_property
    def bias(self) -> ByName[float]:
        """The mean estimate less the truth."""
        return ByName((name, mean - self.truth[name]) for name, mean in self.mean.items())

    @cached_property
    def variance(self) -> ByName[float]:
        return ByName((name, _variance(column)) for name, column in self.values.items())

    @cached_property
    def mse(self) -> ByName[float]:
        """The mean squared error: the mean of (value − truth)²."""
        return ByName((k, _mean((v - self.truth[k]) ** 2)) for k, v in self.values.items())

    def coverage(self, cl: float = ONE_SIGMA) -> ByName[float]:
        """How often value ± z · error holds the truth, with z the normal quantile for `cl`."""
        z = ndtri((1 + confidence_level(cl)) / 2)
        return ByName((k, _mean(abs(p[~np.isnan(p)]) <= z)) for k, p in self.pulls.items())

    # Several runs.

    def head(self, count: int) -> ToyResult:
        """The first `count` toys."""
        count = whole_number(count, "The number of toys")
        values, errors = (
            ByName((k, c[:count]) for k, c in m.items()) for m in (self.values, self.errors)
        )
        return dataclasses.replace(self, values=values, errors=errors, valid=self.valid[:count])

    def merge(self, *others: ToyResult) -> ToyResult:
        """These toys followed by those of other runs of the same study, with other seeds."""
        parts = self, *others
        for other in others:
            if not isinstance(other, ToyResult):
                raise TypeError(
                    f"merge takes the results of toy studies, not {type(other).__name__}."
                )
            if difference := self.difference(other):
                raise ValueError(f"These are not runs of one study: {difference}.")
        seeds = tuple(seed for part in parts for seed in part.seeds)
        if len(set(seeds)) < len(seeds):
            raise ValueError(
                "Two runs have the same seed, so the same toys. Give each its own rng."
            )
        values, errors = (
            ByName(
                (k, np.concatenate([getattr(part, name)[k] for part in parts])) for k in self.values
            )
            for name in ("values", "errors")
        )
        valid = np.concatenate([part.valid for part in parts])
        return dataclasses.replace(self, values=values, errors=errors, valid=valid, seeds=seeds)

    def difference(self, other: ToyResult) -> str | None:
        """What shows that another result comes from another study, if anything does."""
        if self.estimator != other.estimator:
            return f"the estimators are {self.estimator} and {other.estimator}"
        if set(self.values) != set(other.values) or set(self.truth) != set(other.truth):
            return f"they estimate {list(self.values)} and {list(other.values)}"
        for what, own, theirs in (
            ("true value", self.truth, other.truth),
            ("Cramér-Rao bound", self.cramer_rao, other.cramer_rao),
        ):
            for name in own:
                if not np.isclose(own[name], theirs[name], rtol=1e-6, atol=0, equal_nan=True):
                    return f"the {what} of '{name}' is {own[name]:g} and {theirs[name]:g}"
        return None

    # Files.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive with a JSON header. The file is replaced whole or not at all."""
        header = {
            "format": _FORMAT,
            "version": _VERSION,
            "names": list(self.values),
            "parameters": list(self.truth),
            "estimator": self.estimator,
            "seeds": self.seeds,
        }
        arrays: dict[str, Any] = {
            "header": np.array(json.dumps(header)),
            "valid": self.valid,
            **{key: np.array(list(getattr(self, key).values())) for key in _TABLES},
        }
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot save toys in {target.parent}: make that folder first.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            draft = Path(folder, "toys")
            with draft.open("wb") as file:
                np.savez(file, **arrays)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> ToyResult:
        """Read what `save` wrote. Nothing in the file is executed."""
        try:
            with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                header = json.loads(str(archive["header"]))
                if (header["format"], header["version"]) == (_FORMAT, _VERSION):
                    return cls._read(header, archive)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            raise ValueError(
                f"{os.fspath(path)} is not a saved toy study, or is damaged."
            ) from None
        raise ValueError(
            f"{os.fspath(path)} holds version {header['version']!r} of {header['format']!r}; this "
            f"release reads version {_VERSION} of {_FORMAT!r}. Upgrade pystatmodel."
        )

    @classmethod
    def _read(cls, header: Any, archive: Any) -> ToyResult:
        valid, tables = archive["valid"].astype(bool), {}
        for key in _TABLES:
            per_toy = key in ("values", "errors")
            names = [str(name) for name in header["parameters" if key == "truth" else "names"]]
            table = archive[key].astype(np.float64).reshape(len(names), *valid.shape[:per_toy])
            tables[key] = ByName(zip(names, table if per_toy else table.tolist(), strict=True))
        seeds = tuple(tuple(map(int, seed)) for seed in header["seeds"])
        return cls(valid=valid, estimator=str(header["estimator"]), seeds=seeds, **tables)

    # Display.

    def plot(self, ax: Axes | None = None, parameter: Any = None) -> Axes:
        """Draw the pulls: one parameter's histogram, or the mean and width of each.

        Where there are no errors it draws the estimates instead.
        """
        name = self._one(parameter, ax)
        if name is None:
            means, widths = ([f(p) for p in self.pulls.values()] for f in (_mean, _variance))
            return inference.plot_pull_summary(list(self.pulls), means, np.sqrt(widths), ax=ax)
        pulls = self.pulls[name]
        if not np.isfinite(pulls).any():
            return self.plot_values(name, ax)
        label = f"mean {_mean(pulls):.3f}, width {_variance(pulls) ** 0.5:.3f}"
        return inference.plot_toys(pulls, normal=True, label=label, xlabel=f"Pull of {name}", ax=ax)

    def _one(self, parameter: Any, ax: Any) -> str | None:
        if ax is not None and not hasattr(ax, "figure"):
            raise TypeError("The first argument is the axes; write plot(parameter=…).")
        if parameter is not None:
            self.values[parameter]  # raises for an unknown name
            return str(getattr(parameter, "name", parameter))
        has_pulls = any(np.isfinite(pulls).any() for pulls in self.pulls.values())
        return None if has_pulls and len(self.values) > 1 else next(iter(self.values))

    def plot_values(self, parameter: Any, ax: Axes | None = None) -> Axes:
        """Draw a histogram of one parameter's estimates, with its true value."""
        column, truth = self.values[parameter], self.truth[parameter]
        name = plain(getattr(parameter, "name", parameter))
        return inference.plot_toys(
            column, truth=None if np.isnan(truth) else truth, xlabel=name, ax=ax
        )

    def plot_coverage(self, ax: Axes | None = None) -> Axes:
        """Draw `coverage` against the half-width of the interval, in errors."""
        widths = np.arange(1, 13) / 4
        nominal = 2 * ndtr(widths) - 1
        for name in self.values:
            found = np.array([self.coverage(cl)[name] for cl in nominal])
            errors = np.sqrt(found * (1 - found) / max(len(self) - self.failed, 1))
            ax = inference.plot_coverage(
                widths, found, errors, nominal, xlabel="Half-width in errors", label=name, ax=ax
            )
        assert ax is not None
        return ax

    def _report(self) -> Report:
        estimates, pulls, coverage = [], [], self.coverage()
        for name, column in self.values.items():
            count = max(int(np.isfinite(column).sum()), 1)
            bias = with_error(self.bias[name], (self.variance[name] / count) ** 0.5)
            spreads = self.variance[name], self.mse[name], self.cramer_rao[name]
            estimates.append(
                [name, f"{self.truth[name]:.6g}", bias, *(f"{v:.4g}" for v in spreads)]
            )
            if count := int(np.isfinite(self.pulls[name]).sum()):
                width, share = _variance(self.pulls[name]) ** 0.5, coverage[name]
                mean = with_error(_mean(self.pulls[name]), width / count**0.5)
                covered = with_error(share, (share * (1 - share) / count) ** 0.5)
                pulls.append(
                    [name, mean, with_error(width, _width_error(self.pulls[name])), covered]
                )
        tables = [Table(["parameter", "truth", "bias", "variance", "MSE", "Cramér-Rao"], estimates)]
        if pulls:
            tables.append(Table(["parameter", "pull mean", "pull width", "coverage of ±1σ"], pulls))
        share = self.failed / max(len(self), 1)
        warning = (
            f"{share:.1%} of the toys failed, which may bias the rest" if share > 0.01 else None
        )
        line = f"{counted(len(self), 'toy')}, of which {self.failed} failed"
        return Report("Toy study", [f"{line}; estimator: {self.estimator}"], tables, warning)


_TABLES = ("values", "errors", "truth", "cramer_rao")


def _mean(column: Any) -> float:
    kept = column[np.isfinite(column)]
    return float(kept.mean()) if len(kept) else np.nan


def _variance(column: Array) -> float:
    kept = column[np.isfinite(column)]
    return float(kept.var(ddof=1)) if len(kept) > 1 else np.nan


def _width_error(column: Array) -> float:
    """The error of the standard deviation, from the fourth moment: pulls can have long tails."""
    variance, count = _variance(column), np.isfinite(column).sum()
    if not variance > 0:
        return variance
    kurtosis = _mean(((column - _mean(column)) / variance**0.5) ** 4)
    return float(variance / count * (kurtosis - (count - 3) / (count - 1))) ** 0.5 / 2
