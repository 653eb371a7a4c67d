"""Takes the funnel out of a hierarchical prior, however strong or weak each group's data are.

If θ has a prior with location μ and scale τ, and its likelihood is about exp(bθ − hθ²/2), then
given μ and τ it is near (μ + bτ²) / (1 + hτ²), within τ / √(1 + hτ²). The samplers move in the
pull of θ in those terms. That is the non-centred form for h = 0 and the centred one for large h
(compare Kleppe, arXiv:1806.02068). Any b and h give the same posterior.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...expression import ONE, Expression
from ...expression.operations import exp, join, log, sqrt
from ...fitting.matrices import Mask
from ...fitting.objective import Array
from ...likelihood.objective import TermsObjective, dense
from ...model import Cauchy, Gaussian, Laplace, LogNormal, Parameter, StudentT
from ..priors.factors import DensityPrior, PriorTerm, Terms
from ..priors.quantiles import is_whole_simplex
from .coordinates import Coordinates, Space

if TYPE_CHECKING:
    from ..target import Target

_LOCATION_SCALE = (Gaussian, LogNormal, StudentT, Cauchy, Laplace)
#: A bound nearer than this many widths shapes the posterior more than the hierarchy does.
_ROOM = 3.0


class _Member(NamedTuple):
    """A parameter at the foot of a hierarchy."""

    prior: DensityPrior
    parameter: Parameter
    logarithmic: bool
    location: Expression
    scale: Expression


def standardised_space(target: Target, plain: Space) -> Space:
    """`plain`, with the members of hierarchies replaced by their pulls."""
    members = _members(target)
    if not members:
        return _in_sticks(target, plain)
    hyper = {p for member in members for p in member.prior.parents}
    point = _lowest(plain, np.array([p in hyper for p in target.parameters]))
    if point is None:
        return plain
    values = plain.parameters_at(point)
    slopes, curvatures = _gaussian_likelihoods(target, members, values)
    known = target.joint.values_at(values)
    kept = [k for k, m in enumerate(members) if _has_room(m, known, slopes[k], curvatures[k])]
    if not kept:
        return plain
    members, slopes, curvatures = [members[k] for k in kept], slopes[kept], curvatures[kept]

    model, changes, settings = _in_pulls(target, members)
    outputs = {target.places[p]: expression for p, expression in changes.items()}
    limits = np.array([target.coordinates.lower, target.coordinates.upper])
    limits[:, list(outputs)] = [[-np.inf], [np.inf]]
    values[list(outputs)] = 0.0

    def space_with(slopes: Array, curvatures: Array) -> Space:
        constants = dict(zip(settings, [*slopes, *curvatures], strict=True))
        known = model.values_at(values) | constants
        objective = model.objective_with(known)
        return Space(objective, Coordinates(*limits), model.free_parameters, outputs, known)

    # The likelihoods' shapes were taken with the hyperparameters at their starts: once more.
    space = space_with(slopes, curvatures)
    point = _lowest(space, None)
    if point is None:
        return plain
    values = space.coordinates.to_bounded(point)
    return space_with(*_gaussian_likelihoods(target, members, space.parameters_at(point)))


def _in_sticks(target: Target, plain: Space) -> Space:
    """Dirichlet fractions as shares of what the earlier ones leave, which meet no wall."""
    changes: dict[Parameter, Expression] = {}
    jacobians = []
    for prior in (part for whole in target.priors for part in whole.parts()):
        if isinstance(prior, DensityPrior) and is_whole_simplex(prior.pdf):
            left = ONE
            for x in prior.variables:
                share = Parameter(x.name, 0.5, bounds=(0, 1))
                jacobians.append(PriorTerm(-log(left)))
                changes[x], left = left * share, left * (1 - share)
    if not changes:
        return plain
    model = Terms([*(term.substituted(changes) for term in target.joint.terms), *jacobians])
    outputs = {target.places[p]: expression for p, expression in changes.items()}
    return Space(model.objective, target.coordinates, model.free_parameters, outputs)


def _members(target: Target) -> list[_Member]:
    priors = [part for prior in target.priors for part in prior.parts()]
    parents = {p for prior in priors for p in prior.parents}
    members = []
    for prior in priors:
        if not isinstance(prior, DensityPrior) or not prior.parents:
            continue
        pdf, x = prior.pdf, prior.variables[0]
        if type(pdf) in _LOCATION_SCALE and pdf.has_shortcuts() and x not in parents:
            location, scale = list(pdf.arguments.values())[:2]
            members.append(_Member(prior, x, type(pdf) is LogNormal, location, scale))
    return members


def _lowest(space: Space, held: Mask | None) -> Array | None:
    minima = space.descend(space.start[None], held)
    return minima.points[0] if np.isfinite(minima.values[0]) else None


def _gaussian_likelihoods(
    target: Target, members: list[_Member], values: Array
) -> tuple[Array, Array]:
    """b and h for each member, from all the other terms at these values."""
    own = {term for member in members for term in member.prior.terms}
    others = [term for term in target.joint.terms if term not in own]
    objective = TermsObjective(others, target.parameters, target.joint.values_at(values))
    _, gradient, matrices = objective.hessian(values[None])
    places = [target.places[member.parameter] for member in members]
    x, g, h = values[places], gradient[0, places], np.diag(dense(matrices[0]))[places]
    in_log = np.array([member.logarithmic for member in members])
    x, g, h = np.where(in_log, [np.log(x), g * x, (h * x + g) * x], [x, g, h])
    usable = (h > 0) & np.isfinite(x + g + h)
    return np.where(usable, h * x - g, 0.0), np.where(usable, h, 0.0)


def _has_room(member: _Member, values: dict[Parameter, float], b: float, h: float) -> bool:
    low, high = member.parameter.bounds
    if member.logarithmic:
        low, high = np.log(max(low, 0.0)), np.log(high)
    if math.isinf(low) and math.isinf(high):
        return True
    mu, tau = (member.prior.pdf.evaluate(e, values) for e in (member.location, member.scale))
    centre, width = (mu + b * tau**2) / (1 + h * tau**2), tau / np.sqrt(1 + h * tau**2)
    return bool(low < centre - _ROOM * width and centre + _ROOM * width < high)


def _in_pulls(
    target: Target, members: list[_Member]
) -> tuple[Terms, dict[Parameter, Expression], list[Parameter]]:
    """The posterior in the pulls, each member in terms of its pull, and every b, then every h."""
    changes, jacobians, slopes, curvatures = {}, {}, [], []
    for prior, x, logarithmic, location, scale in members:
        b, h = (Parameter(f"{x.name} ({role})", 0.0, fixed=True) for role in ("slope", "bend"))
        shrinkage = 1 / (1 + h * scale**2)
        width = scale * sqrt(shrinkage)
        value = (location + b * scale**2) * shrinkage + width * Parameter(x.name, 0.0)
        penalty = -log(width)
        if logarithmic:
            value, penalty = exp(value), penalty - value
        for bound, beyond in ((x.lower, value < x.lower), (x.upper, value > x.upper)):
            if math.isfinite(bound) and not (logarithmic and bound <= 0):
                value, penalty = join(beyond, bound, value), join(beyond, math.inf, penalty)
        changes[x], jacobians[prior.terms[0]] = value, penalty
        slopes.append(b)
        curvatures.append(h)
    terms = []
    for term in target.joint.terms:
        changed = term.substituted(changes)
        if isinstance(changed, PriorTerm) and term in jacobians:
            changed = PriorTerm(changed.expression + jacobians[term])
        terms.append(changed)
    return Terms(terms), changes, slopes + curvatures
