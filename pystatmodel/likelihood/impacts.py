"""How far each nuisance parameter moves the parameter of interest."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display, fitting
from ..display import Report, Result, Table, axis_label, format_measurement
from ..fitting.matrices import batch_size
from ..fitting.objective import Array, Indices
from ..model.variables import Parameter
from .by_name import ByName, Names
from .pulls import pulls_of
from .result import FitError, FitResult, raising_fit_error
from .weights import profile_scales

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A refit this far below the minimum replaces it.
_DEEPER = 1e-3
_ATTEMPTS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Impacts(Result):
    """The shifts of a parameter of interest. Each mapping runs from the largest impact down."""

    poi: Parameter
    fit: FitResult
    #: The change in the parameter of interest, with this nuisance held one error above its value.
    up: ByName[float]
    #: The same, one error below.
    down: ByName[float]
    #: The nuisances whose own bound stopped them short of a full error.
    up_at_bound: Names
    down_at_bound: Names
    #: The nuisances for which a refit took the parameter of interest to one of its bounds.
    poi_at_bound: Names
    #: (fitted − measured) / σ and error / σ, for nuisances with a measurement of error σ.
    pulls: ByName[float]
    pull_errors: ByName[float]

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the ranking, with the pulls; `top` limits the number of rows."""
        labels = {p.name: axis_label(p.name, p.label) for p in self.fit.free_parameters}
        stopped = {*self.up_at_bound, *self.down_at_bound}
        names = [display.Markup(labels[n] + " (bound)" * (n in stopped)) for n in self.up]
        columns = [self.up, self.down, *([self.pulls, self.pull_errors] if self.pulls else [])]
        arrays = ([column.get(n, math.nan) for n in self.up] for column in columns)
        return display.plot_impacts(names, *arrays, poi=labels[self.poi.name], ax=ax, **options)

    def _report(self) -> Report:
        rows = []
        for name in self.up:
            value, error = format_measurement(self.fit.values[name], self.fit.errors[name])
            shifts = (f"{side[name]:+z.3g}" for side in (self.up, self.down))
            pull = f"{self.pulls[name]:+z.2f}" if name in self.pulls else ""
            remarks = {
                "+1σ stopped at its bound": name in self.up_at_bound,
                "−1σ stopped at its bound": name in self.down_at_bound,
                f"{self.poi.name} reached its bound": name in self.poi_at_bound,
                "the fit does not determine it": math.isnan(self.up[name]),
            }
            remark = "; ".join(text for text, applies in remarks.items() if applies)
            rows.append([name, value, f"± {error}", pull, *shifts, remark])
        best = " ± ".join(format_measurement(self.fit.values[self.poi], self.fit.errors[self.poi]))
        table = Table(["nuisance", "value", "error", "pull", "+1σ", "−1σ", ""], rows)
        line = f"{self.poi.name} = {best}" + " (blinded)" * (self.poi in self.fit.blinded)
        return Report(f"Impacts on {self.poi.name}", [line], [table])


def impacts(fit: FitResult, poi: Any, nuisances: Iterable[Any] | None) -> Impacts:
    """See `FitResult.impacts`."""
    likelihood, free = fit.likelihood, fit.free_parameters
    index = likelihood.index(poi)
    if isinstance(nuisances, str) or not isinstance(nuisances, Iterable | None):
        nuisances = [nuisances]
    listed = range(len(free)) if nuisances is None else map(likelihood.index, nuisances)
    others = np.array([k for k in dict.fromkeys(listed) if k != index], dtype=np.int64)
    if not len(others):
        raise ValueError(f"There is no free parameter besides '{free[index].name}' to shift.")
    for _ in range(_ATTEMPTS):
        if not fit.valid:
            raise FitError(f"Impacts need a valid fit: {fit.status}", fit)
        with raising_fit_error(likelihood):
            targets, stopped = _targets(fit, others)
            points, values = _refits(fit, np.tile(others, 2), targets.ravel())
        if not np.any(values < fit.nll - _DEEPER):
            break
        fit = FitResult(likelihood, fitting.fit(likelihood.objective, points[np.nanargmin(values)]))
    else:
        raise FitError("The refits keep finding lower minima, so there are no impacts.", fit)

    moved = points[:, index].reshape(2, -1)
    shifts = moved - fit.minimum.point[index]
    order = np.argsort(-np.nan_to_num(abs(shifts)).max(axis=0), kind="stable")
    names = [free[k].name for k in others[order]]
    up, down = (ByName(zip(names, side[order].tolist(), strict=True)) for side in shifts)
    flags: list[Any] = [*stopped, np.isin(moved, free[index].bounds).any(axis=0)]
    above, below, limited = (Names(np.array(names)[flag[order]].tolist()) for flag in flags)
    return Impacts(free[index], fit, up, down, above, below, limited, *pulls_of(fit, names))


def _targets(fit: FitResult, others: Indices) -> tuple[Array, Any]:
    """Where to hold each nuisance, (up, down), and whether its bound put it there."""
    objective, minimum = fit.likelihood.objective, fit.minimum
    errors = np.array(list(fit.errors.values()))[others]
    wanted = minimum.point[others] + np.outer([1, -1], errors)
    # The curvature at a bound says little, so there the profile gives the error.
    for place in np.flatnonzero(minimum.at_bound[others]):
        k = others[place]
        scale = np.nan_to_num(profile_scales(fit.likelihood, minimum)[k], nan=1.0)
        low, high = fitting.Profile(objective, minimum, [k]).minos(1 / scale)[0]
        wanted[:, place] = (high, low) if math.isfinite(high - low) else math.nan
    lower, upper = objective.lower[others], objective.upper[others]
    return wanted.clip(lower, upper), np.array([wanted[0] >= upper, wanted[1] <= lower])


def _refits(fit: FitResult, held: Indices, targets: Array) -> tuple[Array, Array]:
    """The best point and value with each parameter of `held` at its target; NaN without one."""
    size = len(fit.minimum.point)
    points, values = np.full((len(held), size), np.nan), np.full(len(held), np.nan)
    known, batch = np.flatnonzero(np.isfinite(targets)), batch_size(size)
    with display.progress(len(known), "Impacts") as advance:
        for rows in (known[k : k + batch] for k in range(0, len(known), batch)):
            found = _refit_batch(fit, held[rows], targets[rows])
            points[rows], values[rows] = found.points, found.values
            advance(len(rows))
    return points, values


def _refit_batch(fit: FitResult, held: Indices, targets: Array) -> fitting.Minima:
    objective, minimum = fit.likelihood.objective, fit.minimum
    fixed = held[:, None] == np.arange(len(minimum.point))
    # The covariance says where the other parameters will go.
    with np.errstate(all="ignore"):
        lines = minimum.covariance[held] / minimum.errors[held, None] ** 2
    lines[minimum.at_bound[held, None] | minimum.at_bound] = 0
    starts = minimum.point + np.nan_to_num(lines) * (targets - minimum.point[held])[:, None]
    starts[fixed] = targets
    found = fitting.minimise(objective, starts, fixed=fixed, anchor=minimum.point)
    for k in np.flatnonzero(~found.converged):
        found.put([k], fitting.Profile(objective, minimum, [held[k]]).fits(targets[k]))
        if not np.isfinite(found.values[k]):
            name = objective.names[held[k]]
            raise FitError(
                f"The likelihood is zero at {name} = {targets[k]:g}, one error from its best "
                f"value. Give '{name}' bounds that keep the model defined.",
                fit,
            )
    return found
