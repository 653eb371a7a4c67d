"""Jeffreys' prior, from the Fisher information of the likelihood that it is used with."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import expit

from ...expression import Expression, Symbol, evaluate
from ...expression.operations import arcsinh, join, locate, log, polynomial, take
from ...fitting.objective import Array
from ...likelihood import BaseLikelihood, ExternalLikelihood
from ...model import Parameter
from ...model.frozen import Frozen
from ...model.variables import by_name
from ..target import Target
from .factors import Flat, Prior, PriorTerm, Terms
from .unnormalised import UnnormalisedPrior

#: The error allowed in the prior's logarithm.
_TOLERANCE = 1e-6
#: How many e-folds a table reaches towards each end. Beyond that the prior is a power law.
_REACH = 14
_MOST_NODES = 700


class Jeffreys(Frozen):
    """The prior ∝ √det I(θ), with I the Fisher information of these parameters.

    It gives the same posterior however they are parametrised. Any other parameters are held at
    their best fit in I. It is normalised over the bounds if its integral is finite.

    >>> import pystatmodel as psm
    >>> p = psm.Parameter("p", 0.5, bounds=(0, 1))
    >>> coin = psm.Likelihood(psm.Binomial(psm.Observable("heads"), 10, p), 7)
    >>> psm.Sampler(coin, psm.Jeffreys(p)).conjugate()
    Beta(p, 7.5, 3.5)
    """

    def __init__(self, parameters: Parameter | str | Iterable[Parameter | str]) -> None:
        single = isinstance(parameters, Symbol | str) or not isinstance(parameters, Iterable)
        self.parameters: tuple[Any, ...] = (parameters,) if single else tuple(parameters)  # type: ignore[arg-type]
        if not self.parameters or not all(isinstance(p, Parameter | str) for p in self.parameters):
            raise TypeError(f"Jeffreys takes a parameter or a list of them, not {parameters!r}.")

    def factors(self, likelihood: BaseLikelihood) -> list[Prior]:
        """A table for each parameter, if the prior is their product; otherwise the function."""
        parameters = by_name(
            likelihood.free_parameters[likelihood.index(p)] for p in self.parameters
        )
        log_prior = _LogPrior(likelihood, parameters)
        base = log_prior.base[log_prior.places]
        with np.errstate(all="ignore"):
            if not math.isfinite(log_prior.checked(*base)):
                raise ValueError(
                    f"{self!r} is zero: the Fisher information is singular, so the data cannot "
                    "tell these parameters apart. Fix one of them, or give them other priors."
                )
            axes = [_Axis(p, value) for p, value in zip(parameters, base, strict=True)]
            if len(axes) > 1 and not _is_product(log_prior, axes, base):
                function = ExternalLikelihood(log_prior.negated, parameters)
                source = Target(function, [_Pole(p) for p in parameters])
                return [UnnormalisedPrior(source, repr(self), singular=True)]
            return [
                axis.prior(lambda x, k=k: log_prior(*base[:k], x, *base[k + 1 :]), repr(self))  # type: ignore[misc]
                for k, axis in enumerate(axes)
            ]

    def __repr__(self) -> str:
        return f"Jeffreys({', '.join(getattr(p, 'name', p) for p in self.parameters)})"


class _Pole(Flat):
    """Stands in for a prior that promises no finite integral, at either end."""

    singular, proper = True, False


class _LogPrior:
    """½ ln det I as a function of some parameters."""

    def __init__(self, likelihood: BaseLikelihood, parameters: tuple[Parameter, ...]) -> None:
        self.likelihood, self.places = likelihood, [likelihood.index(p) for p in parameters]
        best, objective = likelihood.minimum(), likelihood.objective
        usable = best.converged & ~best.at_bound & ~best.undetermined
        base = np.where(usable, best.point, objective.start)
        coordinates = Target(likelihood).coordinates
        on_bound = (base <= objective.lower) | (base >= objective.upper)
        self.base = np.where(on_bound, coordinates.to_bounded(coordinates.inside(base)), base)

    def checked(self, *values: float) -> float:
        point = self.base.copy()
        point[self.places] = values
        information = self.likelihood.fisher_information(self.likelihood.values_at(point))
        block = information[np.ix_(self.places, self.places)]
        sign, log_determinant = np.linalg.slogdet(block)
        distinct = log_determinant > np.log(np.diag(block)).sum() - 30
        return float(log_determinant / 2) if sign > 0 and distinct else -math.inf

    def __call__(self, *values: float) -> float:
        """−inf where the model makes no data."""
        try:
            return self.checked(*values)
        except ValueError:
            return -math.inf

    def negated(self, *values: float) -> float:
        return -self(*values)


class _Axis:
    """A coordinate t in which a power law towards either end of a range is a straight line."""

    def __init__(self, parameter: Parameter, centre: float) -> None:
        self.parameter, (low, high) = parameter, parameter.bounds
        self.to_x: Callable[[Any], Any]
        if math.isfinite(high - low):
            self.t = log(parameter - low) - log(high - parameter)
            self.to_x = lambda t: low + (high - low) * expit(t)
        elif math.isfinite(low):
            self.t, self.to_x = log(parameter - low), lambda t: low + np.exp(t)
        elif math.isfinite(high):
            self.t, self.to_x = -log(high - parameter), lambda t: high - np.exp(-t)
        else:
            unit = abs(centre) or 1.0
            self.t = arcsinh((parameter - centre) / unit)
            self.to_x = lambda t: centre + unit * np.sinh(t)
        self.centre = float(evaluate([self.t], {parameter: centre})[0])

    def prior(self, log_prior: Callable[[float], float], title: str) -> Prior:
        low, high = self.parameter.bounds
        middle = 0.0 if math.isfinite(high - low) else self.centre
        first, last = min(middle, self.centre) - _REACH, max(middle, self.centre) + _REACH
        steps = np.arange(math.floor(first - self.centre), math.ceil(last - self.centre) + 1)
        spline = _tabulate(lambda t: log_prior(self.to_x(t)), self.centre + steps, self.centre)
        slopes = spline(spline.x[[0, -1]], 1)
        # In t, the mass falls by one more e-fold towards a bound, and by one less towards infinity.
        falls = slopes * [1, -1] + np.where(np.isfinite([low, high]), 1, -1)
        term = PriorTerm(-_continued(spline, slopes, self.t), [self.parameter], smooth=True)
        proper = bool(falls.min() > 0.02)
        return UnnormalisedPrior(Target(Terms([term])), title, singular=not proper, proper=proper)


def _is_product(log_prior: _LogPrior, axes: list[_Axis], base: Array) -> bool:
    at_base, signs = log_prior(*base), np.where(np.arange(len(axes)) % 2, -1, 1)
    for shifts in (0.3 * signs, -0.3 * abs(signs), -1.5 * signs, 1.5 * abs(signs), -3 * abs(signs)):
        point = np.array([a.to_x(a.centre + s) for a, s in zip(axes, shifts, strict=True)])
        singly = [log_prior(*np.where(row, point, base)) - at_base for row in np.eye(len(axes))]
        together = log_prior(*point) - at_base
        if together != sum(singly) and not abs(together - sum(singly)) < 10 * _TOLERANCE:
            return False
    return True


def _tabulate(function: Callable[[float], float], nodes: Any, centre: float) -> Any:
    """A quintic spline through the finite stretch about `centre`, halved wherever it is off."""
    from scipy.interpolate import PPoly, make_interp_spline

    values = np.array([function(t) for t in nodes])
    doubtful = np.ones(len(nodes), dtype=bool)  # for the interval that each node begins
    for _ in range(24):
        gaps = nodes[~np.isfinite(values)]
        first = gaps[gaps < centre].max(initial=-np.inf)
        last = gaps[gaps > centre].min(initial=np.inf)
        keep = (nodes >= first) & (nodes <= last)
        nodes, values, doubtful = nodes[keep], values[keep], doubtful[keep]
        finite = np.isfinite(values)
        spline = make_interp_spline(nodes[finite], values[finite], 5) if finite.sum() > 5 else None
        rows = np.flatnonzero(doubtful[:-1])
        rows = rows[np.argsort(abs(nodes[rows] - centre))][: max(_MOST_NODES - len(nodes), 0) // 4]
        if not len(rows):
            break
        middles = (nodes[rows] + nodes[rows + 1]) / 2
        found = np.array([function(t) for t in middles])
        off = ~(abs(found - (spline(middles) if spline else np.nan)) < _TOLERANCE)
        doubtful[rows] = off
        order = np.argsort(np.append(nodes, middles))
        nodes, values = np.append(nodes, middles)[order], np.append(values, found)[order]
        doubtful = np.append(doubtful, off)[order]
    if spline is None:
        raise ValueError("The Fisher information is not finite over any stretch of the bounds.")
    pieces = PPoly.from_spline(spline)
    return PPoly(pieces.c[:, 5:-5], pieces.x[5:-5])  # less the repeated knots at the ends


def _continued(spline: Any, slopes: Array, t: Expression) -> Expression:
    """The spline as an expression, continued along its tangents."""
    nodes, heights = spline.x, spline(spline.x[[0, -1]])
    piece = locate(nodes, t)
    inside = polynomial(t - take(nodes, piece), [take(row, piece) for row in spline.c[::-1]])
    before, after = (
        h + s * (t - x) for h, s, x in zip(heights, slopes, nodes[[0, -1]], strict=True)
    )
    return join(t < nodes[0], before, join(t > nodes[-1], after, inside))
