"""What every picture takes from the fit: its name in the legend, and its error band."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import display
from ...model.binning import Bins
from ...model.columns import Array
from ...model.pdf import Resolved
from ...model.plotting import label_of
from ...model.variables import Parameter, Variable
from .. import propagation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..result import FitResult


def fit_label(fit: FitResult) -> str:
    return "Fit" if fit.valid else "Invalid fit"


def error_band(
    fit: FitResult,
    function: Callable[[Resolved], Array],
    parameters: Iterable[Parameter],
    sigmas: float,
) -> tuple[Array, Array] | None:
    """function ± sigmas · its error; None for zero `sigmas`."""
    if not sigmas:
        return None
    if not (np.asarray(sigmas).dtype.kind in "biuf" and 0 < sigmas < math.inf):
        raise ValueError(f"`band` is true, or a number of sigmas, not {sigmas!r}.")
    if not fit.valid:
        raise ValueError(f"An error band needs a valid fit: {fit.status}")
    # A parameter has no error where the fit has switched its part of the model off.
    known = [p for p in parameters if 0 < fit.errors.get(p, 0) < math.inf]
    centre, error = propagation.of_function(fit, function, known)
    return centre - sigmas * error, centre + sigmas * error


def plot_bins(
    fit: FitResult, x: Variable, bins: Bins, counts: Array, expected: Array, /, **options: Any
) -> Axes:
    """`display.plot_fit`, labelled for this fit and this observable."""
    labels: dict[str, Any] = {"xlabel": label_of(x), "unit": x.unit, "categories": bins.names}
    options = labels | {"label": fit_label(fit)} | options
    return display.plot_fit(bins.edges, counts, expected, **options)


def plot_measurements(fit: FitResult, /, *columns: Any, **options: Any) -> Axes:
    """`display.plot_points`, labelled for this fit. Its one curve has no parts to show."""
    options = {key: options[key] for key in options.keys() - {"components", "stacked"}}
    options.setdefault("label", fit_label(fit))
    return display.plot_points(*columns, **options)
