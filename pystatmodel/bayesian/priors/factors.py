"""The factors of a prior: flat ones and PDFs over parameters, as terms beside a likelihood's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from ...compiler import NO_DATA
from ...expression import Expression, stable_log
from ...expression.features import switches
from ...fitting import Smoothness
from ...fitting.objective import Array
from ...likelihood import BaseLikelihood
from ...likelihood.term import Job, Term, as_form
from ...model import PDF, Parameter, Product
from ...model.frozen import Frozen, memoised
from ...model.quantiles import invert
from ...model.variables import by_name, parameters_of
from ..geometry.coordinates import Coordinates
from . import quantiles
from .quantiles import QuantileTable

if TYPE_CHECKING:
    from ..target import Target

#: A column of values for each of some parameters.
Known = Mapping[Any, Array]


class PriorTerm(Term):
    """A formula in the parameters alone, compiled with the likelihood's terms."""

    events = 0.0

    def __init__(
        self, expression: Expression, variables: Sequence[Parameter] = (), *, smooth: bool = False
    ) -> None:
        """`smooth` is a promise that its pieces join without a step or a corner."""
        self.expression, self.variables, self.smooth = expression, tuple(variables), smooth

    @property
    @memoised
    def parameters(self) -> tuple[Parameter, ...]:
        return by_name(parameters_of(self.expression, *self.variables))

    @memoised
    def jobs(self) -> Sequence[Job]:
        return [(as_form(self.expression), NO_DATA)]

    @memoised
    def smoothness(self) -> tuple[Smoothness, Sequence[Parameter]]:
        level, rough = Smoothness.EXACT, []
        for switch, zero in () if self.smooth else switches(self.expression):
            if free := [p for p in parameters_of(zero) if not p.fixed]:
                bends = switch.op in ("absolute", "maximum", "minimum")
                level = min(level, Smoothness.KINKS if bends else Smoothness.JUMPS)
                rough += free
        return level, rough


class Terms(BaseLikelihood):
    """Any terms, as a likelihood."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)


class Prior(Frozen):
    """A density over some parameters, given its `parents`."""

    variables: tuple[Parameter, ...]
    parents: tuple[Parameter, ...] = ()
    #: The density is exp(−Σ terms − log_norm).
    terms: tuple[Term, ...] = ()
    #: Whether the density may fail to be integrable at a finite bound.
    singular = False

    @property
    def proper(self) -> bool:
        """Whether its integral is finite."""
        return True

    @property
    def log_norm(self) -> float:
        """Zero if it is improper, or if that takes an integral over `unnormalised`."""
        return 0.0

    @property
    def unnormalised(self) -> Target | None:
        """What is still to be integrated, to normalise it."""
        return None

    @property
    def has_quantiles(self) -> bool:
        return self.proper

    def limits(self, variable: Parameter) -> tuple[float, float]:
        """The bounds, less what lies outside the density's support."""
        return variable.bounds

    def quantiles(self, levels: Array, known: Known) -> Array:
        """Values of the variables, (B, k), from as many levels between 0 and 1."""
        raise NotImplementedError

    def typical(self, known: Known, rng: np.random.Generator, count: int) -> Known:
        """Draws that show how far the variables range, for those that it can draw."""
        return {}

    def parts(self) -> Sequence[Prior]:
        """The simplest priors within this one."""
        return [self]


class Flat(Prior):
    """Constant between a parameter's bounds."""

    def __init__(self, parameter: Parameter) -> None:
        self.variables, self.width = (parameter,), parameter.upper - parameter.lower

    @property
    def proper(self) -> bool:
        return math.isfinite(self.width)

    @property
    def log_norm(self) -> float:
        return math.log(self.width) if self.proper else 0.0

    def quantiles(self, levels: Array, known: Known) -> Array:
        return self.variables[0].lower + self.width * levels

    def __repr__(self) -> str:
        return f"flat on ({self.variables[0].lower:g}, {self.variables[0].upper:g})"


class DensityPrior(Prior):
    """A PDF whose variables are parameters."""

    def __init__(self, pdf: PDF) -> None:
        if pdf.observables:
            raise TypeError(
                f"A prior is a PDF of parameters, but {pdf!r} depends on the observable "
                f"'{pdf.observables[0].name}'. Give it a Parameter as its first argument."
            )
        if pdf.integers:
            raise TypeError(
                f"The prior {pdf!r} is discrete, and parameters are continuous. Sum over a "
                "discrete choice with a Mixture, or compare its values with bayes_factor."
            )
        self.pdf = pdf
        self.variables = tuple(v for v in pdf.variables if isinstance(v, Parameter))
        self.parents = tuple(p for p in pdf.free_parameters if p not in self.variables)
        self.values = {p: p.value for p in pdf.parameters}
        log_density = pdf.log_density()
        self.singular = self._diverges(log_density)
        if self.singular and self.parents:
            raise ValueError(
                f"The prior {pdf!r} has no finite integral over the bounds of "
                f"'{self.variables[0].name}', so it says nothing of '{self.parents[0].name}'. "
                "Narrow those bounds."
            )
        log_density = stable_log(pdf.shape) if self.singular else log_density
        self.terms = (PriorTerm(-log_density, self.variables),)

    def _diverges(self, log_density: Expression) -> bool:
        """Whether the mass in each decade fails to fall towards an end of the range."""
        pdf, x = self.pdf, self.variables[0]
        if len(self.variables) > 1 or not hasattr(pdf, "shape"):
            return False
        with np.errstate(all="ignore"):
            if pdf.area and np.isfinite(pdf.evaluate(log_density, self.values)):
                return False
            low, high = self.limits(x)
            for end, inwards in ((low, 1), (high, -1)):
                if math.isinf(end):
                    distances = np.array([1e30, 1e40])
                    at = -inwards * distances
                else:
                    distances = np.array([2.0**-30, 2.0**-40]) * (abs(end) or 1e-20)
                    at = end + inwards * distances
                    distances = abs(at - end)
                near, far = pdf.evaluate(stable_log(pdf.shape), self.values, {x: at})
                if far > -np.inf and far - near + np.log(distances[1] / distances[0]) > -1e-6:
                    return True
        return False

    @property
    def proper(self) -> bool:
        return not self.singular

    def limits(self, variable: Parameter) -> tuple[float, float]:
        low, high = quantiles.constant_support(self.pdf)
        return max(variable.lower, low), min(variable.upper, high)

    def quantiles(self, levels: Array, known: Known) -> Array:
        if not self.parents and len(self.variables) == 1:
            return self._table()(levels)
        return quantiles.joint(self.pdf, levels, self.values, {p: known[p] for p in self.parents})

    @memoised
    def _table(self) -> QuantileTable:
        levels = np.unique(ndtr(np.linspace(-8, 8, 4001)))
        values = invert(self.pdf, levels, self.values, {})
        coordinates = Coordinates(*np.array([self.limits(self.variables[0])]).T)
        return QuantileTable(levels, coordinates.from_bounded(values), coordinates)

    def typical(self, known: Known, rng: np.random.Generator, count: int) -> Known:
        if not self.proper:
            return {}
        # At the parents' medians: their tails may make no density at all.
        middles = {p: float(np.median(known[p])) for p in self.parents if p in known}
        try:
            self.pdf.check(self.values | middles)
        except ValueError:
            middles = {}
        return self.pdf.generate(count, self.values | middles, {}, rng)

    def __repr__(self) -> str:
        return repr(self.pdf)


def factors_of(pdf: PDF) -> list[Prior]:
    """A prior for each factor, so that alike ones share their machine code."""
    if isinstance(pdf, Product):
        return [prior for link in pdf.chain() for prior in factors_of(link)]
    return [DensityPrior(pdf)]
