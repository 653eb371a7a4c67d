"""`Sampler`: a likelihood and its priors."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..expression import Expression
from ..expression.operations import add_up
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood
from ..likelihood.by_name import ByName
from ..model import PDF, Dirichlet, Parameter
from ..model.frozen import Frozen
from ..model.variables import given_values, whole_number
from .conjugate import closed_form
from .integrals.evidence import Evidence, evidence
from .mode import Mode, find_mode
from .posterior import ConvergenceWarning, Posterior
from .priors.factors import Prior, factors_of
from .priors.jeffreys import Jeffreys
from .samplers.methods import default_method, read_method, sample
from .target import Target


class Sampler(Frozen):
    """The posterior p(θ | data) ∝ L(θ) π(θ): its draws, mode, closed form and evidence.

    `priors` are PDFs whose variable is a parameter, `Jeffreys`, or an earlier posterior's
    `as_prior()`. Each is normalised over its parameter's bounds, and other parameters are flat.

    `method` is "nuts" (the default if there is a gradient), "slice" (the default otherwise),
    "metropolis", "gibbs", "tempering", "ensemble" or "nested". None needs tuning, but:

    - `acceptance` is the mean acceptance that NUTS aims for;
    - `proposal` is a function `(values, rng)` that returns new values, or those and
      ln q(old | new) − ln q(new | old); "adaptive", "single", "differential" or "prior"; or a list;
    - `conditionals` maps parameters to functions `(values, rng)` that draw them given the rest;
    - `temperatures` and `live_points` are the sizes of the ladder and of nested sampling.

    >>> import pystatmodel as psm
    >>> rate = psm.Parameter("rate", 1.0, bounds=(0, None))
    >>> likelihood = psm.Likelihood(psm.Poisson(psm.Observable("n"), rate), [3, 5, 4])
    >>> sampler = Sampler(likelihood, [psm.Gamma(rate, 2, 1)])
    >>> sampler.conjugate()
    Gamma(rate, 14, 0.25)
    >>> round(sampler.run(rng=1).mean[rate], 1)
    3.5
    """

    def __init__(
        self,
        likelihood: BaseLikelihood,
        priors: Any = (),
        *,
        method: str | None = None,
        acceptance: float | None = None,
        proposal: Any = None,
        conditionals: Mapping[Any, Callable[..., float]] | None = None,
        temperatures: int | None = None,
        live_points: int | None = None,
    ) -> None:
        _check_likelihood(likelihood)
        self.likelihood, self.priors = likelihood, _listed(priors)
        self._target, self._last_fractions = _target(likelihood, self.priors)
        given = {
            "acceptance": acceptance,
            "proposal": proposal,
            "conditionals": conditionals,
            "temperatures": temperatures,
            "live_points": live_points,
        }
        chosen, self._options = read_method(self._target, method, given)
        self.method: str = chosen or default_method(self._target)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """What is sampled, sorted by name: the order of every array here."""
        return self._target.parameters

    free_parameters = parameters

    @property
    def names(self) -> list[str]:
        return [p.name for p in self.parameters]

    def _require_parameters(self) -> None:
        if not self.parameters:
            raise ValueError(
                "This likelihood has no free parameter, so it has an evidence but no posterior. "
                "Release one with free()."
            )

    def run(
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        warmup: int | None = None,
        thin: int = 1,
        rng: Any = None,
    ) -> Posterior:
        """`draws` draws in each chain, one in `thin` being kept, after `warmup` discarded ones.

        It warns if the chains have not converged, and raises if the posterior is improper.
        """
        self._require_parameters()
        warmup = None if warmup is None else whole_number(warmup, "warmup", 0, 10**7)
        counts = whole_number(draws, "draws", 1), whole_number(chains, "chains", 1, 10**4)
        if counts[0] * counts[1] * (len(self.parameters) + 40) > 1e9:
            raise ValueError(
                f"{chains} chains of {draws} draws would not fit in memory. Keep fewer, and run "
                "for as long with `thin`."
            )
        sizes = *counts, warmup, whole_number(thin, "thin", 1)
        found = sample(self._target, self.method, self._options, sizes, np.random.default_rng(rng))
        columns = np.ascontiguousarray(found.values.transpose(2, 0, 1))
        columns.flags.writeable = False
        posterior = Posterior(
            ByName(zip(self.names, columns, strict=True)),
            self.method,
            found.acceptance,
            found.warmup,
            sizes[3],
            found.steps,
            found.diverging,
            self._target,
            found.most_effective,
            self._target.survey(True).crowded,
        ).derive({p.name: expression for p, expression in self._last_fractions.items()})
        if posterior.problems:
            warnings.warn(" ".join(posterior.problems), ConvergenceWarning, stacklevel=2)
        return posterior

    def map(self) -> Mode:
        """The posterior's highest point, with the covariance of its Gaussian approximation."""
        return find_mode(self._target)

    def conjugate(self) -> PDF:
        """The posterior as a `Beta`, `Gamma`, `Gaussian`, `MultivariateGaussian` or `Dirichlet`.

        The PDF is over the parameters, so it serves as the next prior; independent ones come as a
        `Product`. A posterior of no such form raises `ValueError`.
        """
        self._require_parameters()
        pdf = closed_form(self._target)
        if isinstance(pdf, Dirichlet) and len(self._last_fractions) == 1:
            variables = [*pdf.variables, *self._last_fractions]
            weights = dict(zip(variables, pdf.arguments["concentrations"], strict=True))
            (given,) = (prior.variables for prior in self.priors if _is_closed(prior))
            return Dirichlet(given, [weights[v] for v in given])
        return pdf

    def evidence(self, method: str | None = None, *, rng: Any = None) -> Evidence:
        """Z = ∫ L π dθ, which needs proper priors.

        `method` is "grid", "importance", "bridge", "monte-carlo", "quasi-random", "laplace" or
        "nested". By default the first of the first three that passes its own checks is used. One
        that cannot be trusted on this problem raises `RuntimeError`.
        """
        generator = np.random.default_rng(rng)
        return evidence(self._target, method, generator, self._options.get("live_points"))

    # For other samplers. Each takes one point, or an array with the parameters on its last axis.

    def _rows(self, points: Any) -> tuple[Array, tuple[int, ...]]:
        if isinstance(points, Mapping):
            given = given_values(points, self.parameters)
            points = [given.get(p, p.value) for p in self.parameters]
        array, n = np.asarray(points), len(self._target.parameters)
        if array.dtype.kind not in "fiub":
            raise TypeError(f"A point is real numbers, for {self.names}; not {points!r:.80}.")
        array = array.astype(np.float64, copy=False)
        if array.shape[-1:] != (n,) and not (n == 1 and not array.ndim):
            raise ValueError(
                f"A point is {n} numbers, for {self.names}, on the last axis of an array; this one "
                f"has shape {array.shape}."
            )
        return array.reshape(-1 if n else 1, n), array.shape[:-1]

    def _within(self, function: Callable[[Array], Array], limits: Any, points: Any) -> Any:
        rows, shape = self._rows(points)
        inside = (rows >= limits.lower) & (rows <= limits.upper)
        if np.count_nonzero(inside) == inside.size:
            found = function(rows)
        else:
            found, inside = np.full(len(rows), -np.inf), inside.all(axis=1)
            if inside.any():
                found[inside] = function(rows[inside])
        return found.reshape(shape) if shape else float(found[0])

    def log_prob(self, points: Any) -> Any:
        """ln(likelihood · prior); −inf outside the bounds."""
        return self._within(self._target.log_prob, self._target.coordinates, points)

    def log_likelihood(self, points: Any) -> Any:
        """ln L; −inf outside the bounds."""
        return self._within(self._target.log_likelihood, self._target.objective, points)

    def log_prior(self, points: Any) -> Any:
        """ln π; −inf outside the bounds."""
        return self._within(self._target.log_prior, self._target.coordinates, points)

    def log_prob_gradient(self, points: Any) -> Array:
        """The derivatives of `log_prob`; zero where that is −inf."""
        rows, shape = self._rows(points)
        found, inside = np.zeros(rows.shape), np.isfinite(self.log_prob(rows))
        if inside.any():
            found[inside] = -self._target.objective.gradient(rows[inside])[1]
        return found.reshape(*shape, rows.shape[1])

    def prior_transform(self, levels: Any) -> Array:
        """The point whose prior quantiles these are: it maps the unit cube to the prior."""
        rows, shape = self._rows(levels)
        if np.count_nonzero((rows >= 0) & (rows <= 1)) < rows.size:
            raise ValueError("prior_transform takes points of the unit cube, between 0 and 1.")
        return self._target.from_cube(rows).reshape(*shape, rows.shape[1])

    def __repr__(self) -> str:
        priors = {v: prior for prior in self._target.priors for v in prior.variables}
        lines = [f"{p.name}: {priors[p]!r}" for p in self.parameters[:20]]
        lines += ["…"] * (len(self.parameters) > 20)
        return "\n  ".join([f"Sampler by {self.method}, with the priors", *lines])


def _check_likelihood(likelihood: Any) -> None:
    if not isinstance(likelihood, BaseLikelihood):
        kind = type(likelihood).__name__
        raise TypeError(f"A Sampler takes a likelihood and then priors, not a {kind}.")
    if likelihood.weighted:
        raise ValueError(
            "A weighted likelihood is not the probability of any data, so it has no posterior: "
            "its width would be wrong. Use fit() or ProfileLikelihood, which correct for weights."
        )
    if likelihood.objective.alternatives:
        raise ValueError(
            "An Envelope takes the best of its choices, which is not the probability of any data. "
            "Make a Sampler for each choice, and weigh them with bayes_factor."
        )


def _listed(priors: Any) -> tuple[Any, ...]:
    priors = priors.values() if isinstance(priors, Mapping) else () if priors is None else priors
    single = isinstance(priors, str | Posterior) or not isinstance(priors, Iterable)
    listed = (priors,) if single else tuple(priors)
    for prior in listed:
        if not isinstance(prior, PDF | Jeffreys | Prior):
            raise TypeError(
                "A prior is a PDF over a parameter, such as Gamma(rate, 2, 1), Jeffreys(…) or a "
                f"posterior's as_prior(); not a {type(prior).__name__}."
            )
    return listed


def _is_closed(prior: Any) -> bool:
    """Whether it is a Dirichlet distribution that lists all its fractions."""
    return isinstance(prior, Dirichlet) and prior.closed


def _target(
    likelihood: BaseLikelihood, priors: Iterable[Any]
) -> tuple[Target, dict[Parameter, Expression]]:
    """The posterior, and the last fraction of each closed Dirichlet, which the others fix."""
    last_fractions: dict[Any, Expression] = {}
    opened = []
    for prior in priors:
        if _is_closed(prior):
            *others, last = prior.variables
            if last.lower > 1e-6 or last.upper < 1 - 1e-6:
                raise ValueError(
                    f"'{last.name}' is what the other fractions of {prior!r} leave, so its bounds "
                    "must be (0, 1)."
                )
            last_fractions[last] = 1 - add_up(others)
            prior = Dirichlet(others, prior.arguments["concentrations"])
        opened.append(prior)
    if last_fractions:
        likelihood = likelihood.substituted(last_fractions)
        opened = [p.substituted(last_fractions) if isinstance(p, PDF) else p for p in opened]
    factors: list[Prior] = []
    for prior in opened:
        if isinstance(prior, Jeffreys):
            factors += prior.factors(likelihood)
        else:
            factors += factors_of(prior) if isinstance(prior, PDF) else [prior]
    return Target(likelihood, factors), last_fractions
