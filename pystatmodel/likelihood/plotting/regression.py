"""The picture of a regression: a variable against a conditional observable."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ...expression import ONE, Expression, lift
from ...model import PDF, Binomial, quantiles
from ...model.arguments import describe
from ...model.binning import choose_bins
from ...model.columns import Array, Columns
from ...model.pdf import Resolved
from ...model.plotting import chosen_variable, label_of
from ...model.projection import typical
from ...model.regions import Region, contains
from ...model.variables import Category, Variable
from .fitted import error_band, plot_measurements

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..result import FitResult
    from ..unbinned import UnbinnedTerm

#: The arguments of shapes that say where the variable lies.
_LOCATIONS = ("mean", "location", "mu", "rate", "probability")
_MOST_COUNTS_APART = 200


def regressor(model: PDF) -> Variable | None:
    """The conditional observable that moves the model's one variable, if there is one."""
    if len(model.variables) > 1:
        return None
    moving: set[Any] = (
        set(model.conditionals) if isinstance(model.variables[0], Category) else set()
    )
    spreading: set[Any] = set()
    for part in model.walk():
        for name, value in vars(part).get("arguments", {}).items():
            if isinstance(value, Expression):
                (moving if name in _LOCATIONS else spreading).update(value.varying)
    found = [o for o in model.conditionals if o in moving and not isinstance(o, Category)]
    return min(found, key=lambda o: o in spreading, default=None)


def plot_regression(
    term: UnbinnedTerm,
    fit: FitResult,
    ax: Axes | None,
    x: Variable,
    region: Region,
    *,
    bins: Any = None,
    band: float = False,
    **options: Any,
) -> Axes:
    """Draw each event with the model's spread as its error, or the means in bins of x.

    The curve is the model's median for single events of a continuous variable, otherwise its mean.
    """
    y, values = chosen_variable(term.model, None), fit.resolved
    model, discrete = term.model.marginal(y), term.model.is_discrete(y)
    columns = term.columns()
    # Passes out of differing trials lie on a curve only as fractions.
    trials = model.arguments["trials"] if isinstance(model, Binomial) else ONE
    unit = trials if trials.varying else ONE
    shown = contains(region, columns) & (model.evaluate(unit, values, columns) > 0)
    if not shown.any():
        raise ValueError("No event lies in these ranges.")
    given: Columns = {o: columns[o][shown] for o in model.conditionals}
    along, seen = columns[x][shown], columns[y][shown]
    crowded = len(seen) > _MOST_COUNTS_APART or len(np.unique(seen)) <= 2 < len(seen) / 10
    binned = bins is not None or (discrete and crowded)
    by_mean = binned or discrete

    def centre(at: Resolved, rows: Columns) -> Array:
        if by_mean:
            return _moment(model, at, rows, central=False) / model.evaluate(unit, at, rows)
        return quantiles.invert(model, np.full(len(rows[x]), 0.5), at, rows)

    given[x] = along
    expected = centre(values, given)
    if by_mean:
        sizes = model.evaluate(unit, values, given)
        seen, errors = seen / sizes, np.sqrt(_moment(model, values, given, central=True)) / sizes
    else:
        low, high = (
            quantiles.invert(model, scipy.special.ndtr(np.array([z])), values, given)
            for z in (-1, 1)
        )
        errors = (high - low) / 2
        levels = quantiles.cumulative(model, values, given | {y: seen})
        options["pulls"] = scipy.special.ndtri(levels) if options.get("pulls", True) else False

    def held(points: Array) -> Columns:
        return {o: np.full(len(points), v) for o, v in typical(given).items()} | {x: points}

    # There is a curve only if the other conditional observables do not move the centre.
    some = slice(None, None, max(len(along) // 200, 1))
    if np.all(abs(centre(values, held(along[some])) - expected[some]) <= 0.05 * errors[some]):
        line = np.linspace(along.min(), along.max(), 400)
        options["curve"] = line, centre(values, held(line))
        if ends := error_band(fit, lambda at: centre(at, held(line)), term.parameters, band):
            limits = _support(model, values, held(line)) if unit is ONE else (0, 1)
            options["band"] = tuple(np.clip(ends, *limits))
    if binned:
        weights = np.ones(len(seen)) if term.weights is None else term.weights[shown]
        if isinstance(x, Category):
            edges = np.append(np.unique(along), np.inf)
        else:
            edges = choose_bins(x, False, region, along, weights, bins).edges
        sums = np.array(
            [
                np.histogram(along, edges, weights=weights * column)[0]
                for column in (1, columns[x][shown], seen, expected, weights * errors**2)
            ]
        )
        total, *rest, squares = sums[:, sums[0] > 0]
        along, seen, expected = (column / total for column in rest)
        errors = np.sqrt(squares) / total
    options = {
        "xlabel": label_of(x),
        "ylabel": label_of(y) + f" / {describe(unit)}" * (unit is not ONE),
    } | options
    return plot_measurements(fit, along, seen, errors, expected=expected, ax=ax, **options)


def _support(model: PDF, values: Resolved, rows: Columns) -> tuple[Any, Any]:
    """The least and the greatest value that the variable can take."""
    y = model.variables[0]
    if not (model.support and model.has_shortcuts()):
        return y.lower, y.upper
    low, high = (model.evaluate(lift(e), values, rows) for e in model.support(**model.arguments))
    return np.maximum(low, y.lower), np.minimum(high, y.upper)


def _moment(model: PDF, values: Resolved, rows: Columns, *, central: bool) -> Array:
    """The mean or the variance for each row; for counts, from up to 101 evenly spaced terms."""
    y = model.variables[0]
    if y not in model.integers:
        return quantiles.moment(model, values, rows, central=central)
    low, high = (quantiles.invert(model, np.array([p]), values, rows) for p in (1e-10, 1 - 1e-10))
    terms = int(min((high - low).max(), 100))
    counts = low + np.arange(terms + 1)[:, None] * np.ceil((high - low + 1) / (terms + 1))
    shares = np.nan_to_num(model.evaluate(model.stable_density(), values, rows | {y: counts}))
    shares = np.where(counts <= high, shares, 0)
    mean = np.average(counts, axis=0, weights=shares)
    return np.average((counts - mean) ** 2, axis=0, weights=shares) if central else mean
