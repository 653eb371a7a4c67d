"""`Target`: a likelihood times its priors, which every Bayesian method works on."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..fitting import Objective, Smoothness
from ..fitting.objective import Array
from ..likelihood import BaseLikelihood, SimultaneousLikelihood
from ..model import Parameter
from ..model.frozen import Frozen, memoised
from .geometry.coordinates import Coordinates, Space
from .geometry.hierarchy import standardised_space
from .geometry.propriety import require_proper
from .geometry.survey import Survey, survey
from .priors.factors import Flat, Prior, Terms


class Target(Frozen):
    """The unnormalised posterior. Parameters without a prior get a flat one."""

    def __init__(self, likelihood: BaseLikelihood, priors: Sequence[Prior] = ()) -> None:
        terms = [term for prior in priors for term in prior.terms]
        _check_variables(likelihood, priors)
        self.likelihood = likelihood
        self.joint = SimultaneousLikelihood([likelihood, Terms(terms)]) if terms else likelihood
        self.parameters = self.joint.free_parameters
        covered = {v for prior in priors for v in prior.variables}
        self.priors = _in_order([*priors, *(Flat(p) for p in self.parameters if p not in covered)])
        limits = {v: prior.limits(v) for prior in self.priors for v in prior.variables}
        for p, (low, high) in limits.items():
            if not low < high:
                raise ValueError(f"The prior of '{p.name}' is zero all through its bounds.")
        self.coordinates = Coordinates(
            *np.array([limits[p] for p in self.parameters]).reshape(-1, 2).T
        )
        self.places = {p: k for k, p in enumerate(self.parameters)}

    @property
    def objective(self) -> Objective:
        """−ln(likelihood · prior) − `log_norm`, over `parameters`."""
        return self.joint.objective

    @property
    @memoised
    def log_norm(self) -> float:
        return sum(prior.log_norm for prior in self.priors)

    @property
    def has_gradient(self) -> bool:
        given = all(getattr(term, "has_gradient", True) for term in self.joint.terms)
        return given and self.objective.smoothness > Smoothness.JUMPS

    @property
    @memoised
    def rows(self) -> float:
        """About how many rows of data take as long as one evaluation, to limit the effort."""
        terms = self.joint.terms
        tables = (table for term in terms if term.compiled for _, table in term.jobs())
        least = 8000 if self.objective.smoothness == Smoothness.NUMERICAL else 300
        arrays = sum(not term.compiled for term in terms)
        return least + 2000.0 * arrays + sum(table.offsets[-1] for table in tables)

    @memoised
    def survey(self, standardise: bool) -> Survey:
        """Where the posterior lies. It raises if that is improper."""
        with np.errstate(all="ignore"):
            plain = Space(self.objective, self.coordinates)
            space = standardised_space(self, plain) if standardise else plain
            found = survey(self, space)
            require_proper(self, found)
        return found

    @memoised
    def _part(self, of_prior: bool) -> tuple[Objective, Any]:
        """The likelihood or the prior alone, and where its parameters are among all."""
        terms = (term for prior in self.priors for term in prior.terms)
        part = Terms(terms) if of_prior else self.likelihood
        places = [self.places[p] for p in part.free_parameters]
        return part.objective, np.s_[:] if len(places) == len(self.places) else places

    def log_prob(self, points: Array) -> Array:
        return -self.log_norm - self.objective.value(points)

    def log_likelihood(self, points: Array) -> Array:
        objective, places = self._part(False)
        return -objective.value(points[:, places])

    def log_prior(self, points: Array) -> Array:
        objective, places = self._part(True)
        return -self.log_norm - objective.value(points[:, places])

    def from_cube(self, levels: Array) -> Array:
        """Points distributed as the prior, from (B, n) uniform ones."""
        flat, start, width, others = self._cube()
        points = start + width * levels if flat else np.empty_like(levels)
        for prior, places in others:
            known = {p: points[:, self.places[p]] for p in prior.parents}
            points[:, places] = prior.quantiles(levels[:, places], known)
        return points

    @memoised
    def _cube(self) -> tuple[bool, Array, Array, list[tuple[Prior, list[int]]]]:
        """All flat priors in one step, and then the others."""
        self.require_proper_priors("prior_transform")
        for prior in self.priors:
            if not prior.has_quantiles:
                raise ValueError(
                    f"prior_transform needs quantiles, which {prior!r} does not have in several "
                    "parameters. Use log_prob, or method='nested', which does without them."
                )
        closed = self.coordinates.closed
        start = np.where(closed, self.coordinates.lower, 0.0)
        width = np.where(closed, self.coordinates.upper, 0.0) - start
        others = [
            (prior, [self.places[v] for v in prior.variables])
            for prior in self.priors
            if not isinstance(prior, Flat)
        ]
        return len(others) < len(self.priors), start, width, others

    def require_proper_priors(self, wanted: str) -> None:
        for prior in self.priors:
            if not prior.proper:
                names = ", ".join(f"'{v.name}'" for v in prior.variables)
                raise ValueError(
                    f"{wanted} needs proper priors, but that of {names} ({prior!r}) has no finite "
                    "integral. Give it finite bounds that exclude any pole, or a PDF as its prior."
                )


def _check_variables(likelihood: BaseLikelihood, priors: Sequence[Prior]) -> None:
    fixed = {p.name for p in likelihood.parameters if p.fixed}
    seen: dict[Parameter, Prior] = {}
    for prior in priors:
        for v in prior.variables:
            if v.fixed or v.name in fixed:
                raise ValueError(
                    f"Parameter '{v.name}' is fixed, so it takes no prior. Leave out {prior!r}, "
                    "or release the parameter with free()."
                )
            if seen.setdefault(v, prior) is not prior:
                raise ValueError(
                    f"Parameter '{v.name}' has two priors, {seen[v]!r} and {prior!r}. Keep one, "
                    "or multiply two PDFs with Product."
                )


def _in_order(priors: Sequence[Prior]) -> tuple[Prior, ...]:
    """Each prior after those of its parents."""
    owner = {v: prior for prior in priors for v in prior.variables}
    needs = {prior: [owner[p] for p in prior.parents] for prior in priors}
    try:
        return tuple(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = " → ".join(map(repr, error.args[1]))
        raise ValueError(
            f"The priors depend on each other in a cycle: {cycle}. Write them as p(a | b) p(b)."
        ) from None
