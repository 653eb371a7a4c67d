"""The evidence Z = ∫ L π dθ, with an error that can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...display import Report, Result, format_measurement
from ...model.variables import suggestion
from ..target import Target
from . import direct
from .importance import AIMED_ERROR, Estimate, bridge, importance

_FROM_PRIOR = {
    "monte-carlo": direct.monte_carlo,
    "quasi-random": direct.quasi_random,
    "nested": direct.nested,
}
_FROM_MODES = {"grid": direct.grid, "importance": importance, "bridge": bridge}
METHODS = (*_FROM_MODES, *_FROM_PRIOR, "laplace")


@dataclass(frozen=True, repr=False)
class Evidence(Result):
    """ln Z, where Z is the probability of the data with the parameters integrated out."""

    log_z: float
    #: The standard error of `log_z`.
    error: float
    method: str

    def _report(self) -> Report:
        value, error = format_measurement(self.log_z, self.error)
        return Report(f"Evidence: ln Z = {value} ± {error}", [f"method: {self.method}"])


def evidence(
    target: Target, method: Any, rng: np.random.Generator, live_points: int | None = None
) -> Evidence:
    if method is not None and method not in METHODS:
        raise ValueError(f"There is no evidence method {method!r}. {suggestion(method, METHODS)}")
    target.require_proper_priors("The evidence")
    if not target.parameters:
        return Evidence(-float(target.objective.value(np.empty((1, 0)))[0]), 0.0, "exact")
    with np.errstate(all="ignore"):
        whole = _trusted(_integral(target, method, rng, live_points))
        sources = filter(None, (prior.unnormalised for prior in target.priors))
        norms = [_trusted(_automatic(source, rng)) for source in sources]
    log_z = whole.value - target.log_norm - sum(norm.value for norm in norms)
    return Evidence(float(log_z), math.hypot(*(e.error for e in (whole, *norms))), whole.method)


def _automatic(target: Target, rng: np.random.Generator) -> Estimate:
    """The cheapest method that passes its own checks."""
    if len(target.parameters) <= 2 and len(target.survey(True).modes) <= 4:
        found = direct.grid(target, rng)
        if found.error < 3 * AIMED_ERROR:
            return found
    found = importance(target, rng)
    if not found.fault and found.error < 4 * AIMED_ERROR:
        return found
    bridged = bridge(target, rng)
    return found if bridged.fault and not found.fault else bridged


def _integral(
    target: Target, method: str | None, rng: np.random.Generator, live_points: int | None
) -> Estimate:
    if method not in _FROM_PRIOR and target.survey(True).crowded:
        raise RuntimeError(
            "This posterior has more separate modes than can be listed, so an evidence that rests "
            "on them would be too low. Use method='nested', or set bounds that leave one of each "
            "set of equivalent modes."
        )
    if method is None:
        return _automatic(target, rng)
    if method in _FROM_MODES:
        return _FROM_MODES[method](target, rng)
    if method == "laplace":
        # It has no error of its own, so that is measured.
        value, better = direct.gaussian_approximation(target), _automatic(target, rng)
        return Estimate(value, math.hypot(value - better.value, better.error), method, better.fault)
    options = {"live_points": live_points} if method == "nested" else {}
    found = _FROM_PRIOR[method](target, rng, **options)
    # Draws from the prior can miss a narrow mode altogether, and their scatter does not show it.
    check = importance(target, rng)
    shortfall = check.value - found.value
    if not check.fault and shortfall > 5 * math.hypot(check.error, found.error):
        return found._replace(fault=f"it missed {-math.expm1(-shortfall):.0%} of the posterior")
    return found


def _trusted(found: Estimate) -> Estimate:
    if found.fault or not math.isfinite(found.value + found.error):
        cure = "Leave the method out, so that one is chosen that suits the problem."
        if found.method == "bridge":
            cure = "Try method='nested', or look at what run() has to say of the posterior."
        raise RuntimeError(
            f"The evidence by method='{found.method}' cannot be trusted: "
            f"{found.fault or 'it is not finite'}. {cure}"
        )
    return found
