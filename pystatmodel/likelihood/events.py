"""What a PDF says of each event: its cumulative probabilities, and how far off it lies."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import scipy

from ..expression import Expression, placeholder, stable, substitute
from ..expression.evaluation import plan
from ..expression.operations import add_up, join
from ..model import PDF, Binomial, Gaussian, MultivariateGaussian, Poisson, quantiles
from ..model.columns import Array, Columns
from ..model.pdf import Resolved
from ..model.regions import Region, boxes, intervals_of
from ..model.variables import Category, Parameter, parameters_of
from .discrepancy import Discrepancy

_END = placeholder("cumulative end")
_NEGLECTED, _MOST_COUNTS, _MOST_COLUMNS = 1e-14, 2_000_000, 30


def likely_counts(model: PDF, values: Sequence[Resolved], given: Columns) -> Array:
    """All values of a discrete variable that are not negligible at any of `values`."""
    (x,), levels = model.variables, np.array([_NEGLECTED, 1 - _NEGLECTED])
    if isinstance(x, Category):
        return np.sort(x.codes)
    ends = np.array([quantiles.invert(model, levels, at, given) for at in values])
    if not np.ptp(ends) < _MOST_COUNTS:
        raise ValueError(f"{model!r} has too many likely values to list; use asymptotic methods.")
    return np.arange(ends.min(), ends.max() + 1)


def _share_below(model: PDF, region: Region, k: int) -> Expression:
    """P(variable k ≤ end | the variables before it), within the region."""
    x, later = model.variables[k], boxes(region, model.variables[k + 1 :])
    below, whole = [], []
    for (low, high), box in itertools.product(intervals_of(region, x), later):
        end = _END if high == np.inf else join(high > _END, _END, high)
        below.append(join(low <= _END, model.probability({x: (low, end), **box}), 0))
        whole.append(model.probability({x: (low, high), **box}))
    return stable(add_up(below) / add_up(whole))


def cumulative_probabilities(
    model: PDF, region: Region, columns: Columns, values: Resolved, rng: np.random.Generator
) -> Array:
    """Rosenblatt's transform: for each variable, its distribution function given those before."""

    def below(k: int, ends: Array) -> Array:
        if len(model.variables) == 1 and not region:
            return quantiles.cumulative(model, values, {**columns, model.variables[0]: ends})
        share = model.remember(
            ("below", k, *region.items()), lambda: _share_below(model, region, k)
        )
        return model.evaluate(share, values, {**columns, _END: ends})

    rows = []
    for k, x in enumerate(model.variables):
        upper = below(k, columns[x])
        if model.is_discrete(x):
            lower = below(k, np.nextafter(columns[x], -np.inf) - 1e-9)
            upper = lower + rng.random(len(upper)) * (upper - lower)
        rows.append(upper)
    return np.clip(rows, 0, 1)


def fitted_column(parameter: Parameter) -> Expression:
    return placeholder(f"fitted {parameter.name}")


def pooled_shares(model: PDF, region: Region) -> tuple[Expression, ...] | None:
    """Rosenblatt's transform, with a `fitted_column` in place of each free parameter.

    None if it needs random numbers, or if that would repeat an integral for every event.
    """
    columns = {p: fitted_column(p) for p in model.free_parameters}
    if len(columns) > _MOST_COLUMNS or any(model.is_discrete(x) for x in model.variables):
        return None
    shares = tuple(
        substitute(_share_below(model, region, k), {**columns, _END: x})
        for k, x in enumerate(model.variables)
    )
    return None if plan(shares).has_loops else shares


def measurement_discrepancy(
    model: PDF, region: Region, columns: Columns, values: Resolved, *, any_shape: bool
) -> Discrepancy | None:
    """The misfit of rows that are each a count, or a measurement with a known error.

    With `any_shape`, a row of another PDF counts by the Gaussian deviation that is as probable.
    """

    def numbers(argument: Expression) -> Array:
        return model.evaluate(argument, values, columns)

    x, observed = model.variables[0], columns[model.variables[0]]
    if isinstance(model, MultivariateGaussian) and len(observed) == 1:
        means = np.hstack([numbers(mean) for mean in model.arguments["means"]])
        covariance = [np.hstack([numbers(c) for c in row]) for row in model.arguments["covariance"]]
        offsets = np.array([columns[v][0] for v in model.variables]) - means
        return Discrepancy.of_pulls(np.linalg.solve(np.linalg.cholesky(covariance), offsets))
    if model.has_shortcuts() and x not in region:
        arguments = model.arguments
        if isinstance(model, Poisson):
            return Discrepancy.of_counts(observed, numbers(arguments["rate"]))
        if isinstance(model, Binomial):
            trials, chance = numbers(arguments["trials"]), numbers(arguments["probability"])
            both = Discrepancy.of_counts(
                [observed, trials - observed], trials * [chance, 1 - chance]
            )
            rows, single = np.count_nonzero(trials), np.count_nonzero(trials == 1)
            return both._replace(measurements=int(rows), single_trials=int(single))
        if isinstance(model, Gaussian):
            known = all(p.fixed for p in parameters_of(arguments["sigma"]))
            if known or any_shape:
                return Discrepancy.of_pulls(
                    (observed - numbers(arguments["mean"])) / numbers(arguments["sigma"])
                )
    if not any_shape:
        return None
    levels = cumulative_probabilities(model, region, columns, values, np.random.default_rng(0))
    return Discrepancy.of_pulls(scipy.special.ndtri(levels))
