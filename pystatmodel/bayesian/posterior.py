"""`Posterior`: draws, with their summaries, diagnostics and plots."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler import compute
from ..display import Report, Result, Table, axis_label, posteriors, require
from ..expression import Expression, Symbol, lift, substitute
from ..expression.features import enclosure
from ..expression.operations import hidden_as_zero
from ..fitting.objective import Array
from ..likelihood.by_name import ByName
from ..model import PDF, Parameter
from ..model.variables import find, number, parameters_of, whole_number
from . import diagnostics
from .credible import CredibleInterval
from .priors.factors import Prior
from .priors.unnormalised import UnnormalisedPrior
from .samplers.chains import too_many
from .summaries import Marginal, PredictiveCheck, rounded
from .target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Chains that have converged reach this R-hat by about the time they reach this effective size.
_MOST_RHAT, _LEAST_ESS = 1.02, 200
_MOST_PLOTTED = 8


class ConvergenceWarning(UserWarning):
    """The draws of a run cannot be trusted yet."""


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Result):
    """Draws from a posterior. Index its mappings by parameter or by name.

    `posterior[a / b]` gives the draws of any expression, and methods that take a parameter take
    an expression too.
    """

    #: Each free parameter's draws, of shape (chains, draws).
    samples: ByName[Array]
    method: str
    #: The mean probability that a step was accepted.
    acceptance: float
    warmup: int
    thin: int
    #: The sampler's steps between two draws, before thinning. It is set in the warm-up.
    steps: int
    #: For NUTS, whether each draw's trajectory diverged.
    diverging: Any
    _target: Target
    _most_effective: float = math.inf
    _crowded: bool = False
    #: The entries of `samples` that are expressions of the sampled parameters.
    _derived: Mapping[str, Expression] = field(default_factory=dict)

    # Summaries.

    @cached_property
    def _stacked(self) -> Array:
        return np.array(list(self.samples.values()))

    def _named(self, numbers: Array) -> ByName[float]:
        return ByName(zip(self.samples, numbers.tolist(), strict=True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The sampled parameters, sorted by name."""
        return self._target.parameters

    @cached_property
    def mean(self) -> ByName[float]:
        return self._named(self._stacked.mean(axis=(1, 2)))

    @cached_property
    def std(self) -> ByName[float]:
        return self._named(self._stacked.std(axis=(1, 2), ddof=1))

    @cached_property
    def median(self) -> ByName[float]:
        return self._named(np.median(self._stacked, axis=(1, 2)))

    @property
    def covariance(self) -> Array:
        """In the order of `samples`."""
        return np.atleast_2d(np.cov(self._stacked.reshape(len(self.samples), -1)))

    @property
    def correlation(self) -> Array:
        return np.atleast_2d(np.corrcoef(self._stacked.reshape(len(self.samples), -1)))

    def _expression(self, quantity: Any) -> Expression:
        """In the sampled parameters. Blinding offsets count as zero, so that none shows."""
        if isinstance(quantity, str):
            if quantity in self._derived:
                return self._derived[quantity]
            quantity = find(quantity, self._target.joint.parameters)
        root = lift(quantity)
        if root.varying:
            raise ValueError(f"A posterior knows expressions of parameters only, not {root!r}.")
        known = {p.name: p for p in self._target.joint.parameters}
        changes = hidden_as_zero([root])
        for p in parameters_of(root):
            own = p if p.fixed and p.name not in known else None
            own = self._derived.get(p.name, own)  # type: ignore[assignment]
            own = find(p, known) if own is None else own
            changes[p] = own.value if isinstance(own, Parameter) and own.fixed else own
        return substitute(root, changes)

    def __getitem__(self, quantity: Any) -> Array:
        root = self._expression(quantity)
        if isinstance(root, Parameter):
            return self.samples[root]
        columns = {p: Symbol(p.name, column=True) for p in parameters_of(root)}
        draws = {column: self.samples[p] for p, column in columns.items()}
        result = compute([substitute(root, columns)], draws)[0]
        if undefined := np.mean(~np.isfinite(result)):
            raise ValueError(f"{root!r} is undefined or infinite at {undefined:.2%} of the draws.")
        return np.broadcast_to(result, self._stacked.shape[1:])

    def __iter__(self) -> Any:
        return iter(self.samples)

    def derive(self, expressions: Mapping[str, Any]) -> Posterior:
        """A copy that holds these expressions too, by name, in every summary and plot."""
        if not isinstance(expressions, Mapping):
            raise TypeError("derive takes names and their expressions, such as {'ratio': a / b}.")
        for name in expressions:
            if not isinstance(name, str) or name in self.samples:
                raise ValueError(f"Each expression needs a new name, which {name!r} is not.")
        return dataclasses.replace(
            self,
            samples=ByName(self.samples | {name: self[e] for name, e in expressions.items()}),
            _derived={**self._derived, **{k: self._expression(e) for k, e in expressions.items()}},
        )

    def marginal(self, quantity: Any) -> Marginal:
        """The posterior of one parameter or expression."""
        root, coordinates = self._expression(quantity), self._target.coordinates
        limits = dict(zip(self.parameters, zip(coordinates.lower, coordinates.upper), strict=True))  # noqa: B905
        name = quantity if isinstance(quantity, str) else getattr(quantity, "name", repr(quantity))
        label = axis_label(name, root.label if isinstance(root, Parameter) else None)
        with np.errstate(all="ignore"):
            low, high = enclosure(root, limits.__getitem__)  # type: ignore[arg-type]
        return Marginal(
            name, label, self[quantity], (float(low), float(high)), self._most_effective
        )

    def interval(
        self, parameter: Any, cl: float | None = None, kind: str = "central"
    ) -> CredibleInterval:
        """A credible interval that holds the probability `cl`.

        "central" leaves equal tails, and "hdi" takes the highest density, in several segments if
        need be; both default to 68.27%. "upper" and "lower" are limits, by default at 95%.
        """
        return self.marginal(parameter).interval(cl, kind)

    def probability(self, condition: Expression) -> float:
        """The posterior probability of a condition, such as `mu > 0`."""
        holds = self[condition]
        if np.any((holds != 0) & (holds != 1)):
            raise ValueError(f"probability takes a condition, such as mu > 0; not {condition!r}.")
        return float(np.mean(holds))

    # Diagnostics.

    def _effective(self, sizes: Array) -> ByName[float]:
        return self._named(np.minimum(sizes, self._most_effective))

    @cached_property
    def rhat(self) -> ByName[float]:
        """The rank-normalised split R-hat: near one if the chains agree."""
        return self._named(diagnostics.rhat(self._stacked))

    @cached_property
    def ess(self) -> ByName[float]:
        """The bulk effective sample size, of all chains together."""
        return self._effective(diagnostics.ess_bulk(self._stacked))

    @cached_property
    def ess_tail(self) -> ByName[float]:
        """The effective sample size for the 5% and 95% quantiles."""
        return self._effective(diagnostics.ess_tail(self._stacked))

    @cached_property
    def autocorrelation_time(self) -> ByName[float]:
        """The number of draws that are worth one independent draw, for the mean."""
        sizes = np.minimum(diagnostics.ess_mean(self._stacked), self._most_effective)
        return self._named(self._stacked[0].size / sizes)

    @cached_property
    def mcse(self) -> ByName[float]:
        """The Monte Carlo standard error of `mean`."""
        count, times = self._stacked[0].size, self.autocorrelation_time
        return ByName((name, self.std[name] * math.sqrt(times[name] / count)) for name in times)

    @property
    def divergences(self) -> int:
        return 0 if self.diverging is None else int(self.diverging.sum())

    @property
    def converged(self) -> bool:
        return not self.problems

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """What stands against these draws, with what to try."""
        names, found = [p.name for p in self.parameters], []
        if self._stacked.shape[2] < 4:
            return ("There are too few draws to judge the chains. Run for more.",)
        worst = max(names, key=lambda name: np.nan_to_num(self.rhat[name], nan=np.inf))
        if not self.rhat[worst] <= _MOST_RHAT:
            found.append(
                f"The chains disagree: R-hat is {self.rhat[worst]:.3g} for '{worst}'. Run for more "
                "draws and a longer warmup; if plot_trace() shows them apart, try "
                "method='tempering'."
            )
        sizes = {name: min(self.ess[name], self.ess_tail[name]) for name in names}
        fewest = min(names, key=sizes.__getitem__)
        if not sizes[fewest] >= _LEAST_ESS:
            cure = "more live_points and draws" if self.method == "nested" else "more draws"
            found.append(
                f"The effective sample size is only {sizes[fewest]:.0f} for '{fewest}'. Run for "
                f"{cure}, to reach {_LEAST_ESS} or more."
            )
        if too_many(self.diverging):
            found.append(
                f"{self.divergences} trajectories diverged, so a narrow part of the posterior is "
                "undersampled. Write the model in parameters whose widths do not depend on each "
                "other, narrow the priors, or compare with method='slice'."
            )
        if self.method not in ("tempering", "nested") and self._crowded:
            found.append("There are too many modes to hop between. Use method='tempering'.")
        improper = [v.name for p in self._target.priors if not p.proper for v in p.variables]
        if found and {worst, fewest} & set(improper):
            found.append("With an improper prior the posterior may be improper too: set bounds.")
        return tuple(found)

    # Prediction, and further use.

    def _some_values(self, count: int, rng: np.random.Generator) -> list[dict[str, float]]:
        count, total = whole_number(count, "draws", 1, 10**7), self._stacked[0].size
        rows = rng.choice(total, count, replace=count > total)
        chosen = self._stacked.reshape(len(self.samples), -1)[:, rows].T.tolist()
        return [dict(zip(self.samples, row, strict=True)) for row in chosen]

    def predictive(
        self,
        draws: int = 500,
        *,
        model: PDF | None = None,
        size: int | None = None,
        given: Any = None,
        rng: Any = None,
    ) -> list[Any]:
        """Datasets that could be seen next, each made at a different draw of the parameters.

        They are shaped like `likelihood.data`. With a `model`, they are its
        `sample(size, given=given)` instead: another experiment, or new conditional columns.
        """
        generator, likelihood = np.random.default_rng(rng), self._target.likelihood
        if not isinstance(model, PDF | None):
            raise TypeError(f"`model` is the PDF to draw from, not a {type(model).__name__}.")
        if model is None and (size is not None or given is not None):
            raise ValueError("`size` and `given` apply to a `model`; pass the PDF to draw from.")
        names = [p.name for p in (model or likelihood).free_parameters]
        for name in names:
            self.samples[name]  # raises for a parameter that was not sampled
        rows = [{name: row[name] for name in names} for row in self._some_values(draws, generator)]
        if model is None:
            return [likelihood.toy(values, rng=generator).data for values in rows]
        return [model.sample(size, values, given=given, rng=generator) for values in rows]

    def predictive_check(
        self, statistic: Callable[[Any], float], draws: int = 500, *, rng: Any = None
    ) -> PredictiveCheck:
        """Compare `statistic(data)` with its values for `predictive` datasets."""
        if not callable(statistic):
            raise TypeError(f"The statistic is a function of a dataset, not {statistic!r}.")
        datasets = self.predictive(whole_number(draws, "draws", 2), rng=rng)
        replicated = np.array([statistic(data) for data in datasets], float)
        observed = np.asarray(statistic(self._target.likelihood.data), float)
        if observed.size != 1 or np.isnan(observed).any() or np.isnan(replicated).any():
            raise ValueError("The statistic must give one number, and never NaN, for any dataset.")
        return PredictiveCheck(observed.item(), replicated.ravel())

    def as_prior(self) -> Prior:
        """This posterior, as the prior of all its parameters in another `Sampler`.

        It is the exact density, not an estimate from the draws: updating in two steps equals one.
        """
        return UnnormalisedPrior(self._target, "an earlier posterior", proper=True)

    def to_arviz(self) -> Any:
        """The draws for ArviZ: an `InferenceData` in its 0.x, a `DataTree` in its 1.x."""
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            arviz = require("arviz", "arviz")  # 0.23 announces 1.0 when imported
        groups = {"posterior": {name: draws.copy() for name, draws in self.samples.items()}}
        if self.diverging is not None:
            groups["sample_stats"] = {"diverging": self.diverging.copy()}
        old = arviz.__version__.startswith("0.")
        return arviz.from_dict(**groups) if old else arviz.from_dict(groups)

    # Display.

    def _plotted(self, quantities: Any) -> tuple[Array, list[str], str]:
        note = ""
        if quantities is None:
            # Of many parameters, those of which others depend come first.
            parents = {p.name for prior in self._target.priors for p in prior.parents}
            quantities = list(self.samples)
            if len(quantities) > _MOST_PLOTTED + 2:
                note = f"{_MOST_PLOTTED} of {len(quantities)} parameters; pass a list for others"
                quantities = sorted(quantities, key=lambda n: n not in parents)[:_MOST_PLOTTED]
        elif isinstance(quantities, str) or not isinstance(quantities, Iterable):
            quantities = [quantities]
        marginals = [self.marginal(quantity) for quantity in quantities]
        if not marginals:
            raise ValueError("Name at least one parameter to plot.")
        return np.array([m.samples for m in marginals]), [m.label for m in marginals], note

    def plot_corner(self, parameters: Any = None, *, truths: Any = None) -> Figure:
        """Each marginal, and each pair's 68% and 95% regions. `truths` are values to mark."""
        draws, labels, note = self._plotted(parameters)
        marks = None
        if truths is not None:
            if not isinstance(truths, Mapping):
                raise TypeError("`truths` maps parameters to values, such as {mean: 5.28}.")
            marked = {self.marginal(key).label: number(v, "A truth") for key, v in truths.items()}
            marks = [marked.get(label, math.nan) for label in labels]
        return posteriors.plot_corner(draws.reshape(len(draws), -1), labels, marks, note)

    def plot_trace(self, parameters: Any = None) -> Figure:
        """Every chain's draws in order, beside their histograms. Divergences are ticked."""
        return posteriors.plot_trace(*self._plotted(parameters), self.diverging)

    def plot_autocorrelation(self, parameters: Any = None, *, lags: int = 50) -> Figure:
        draws, labels, note = self._plotted(parameters)
        covariance = diagnostics.autocovariance(draws)[..., : whole_number(lags, "lags", 1) + 1]
        with np.errstate(all="ignore"):
            correlation = covariance / covariance[..., :1]
        return posteriors.plot_autocorrelation(correlation, labels, note, draws.shape[2])

    def plot(self, ax: Any = None, parameter: Any = None) -> Any:
        """One marginal on `ax`; with several parameters and none named, the corner plot."""
        if parameter is None and len(self.samples) > 1 and ax is None:
            return self.plot_corner()
        return self.marginal(next(iter(self.samples)) if parameter is None else parameter).plot(ax)

    def _report(self) -> Report:
        _, chains, draws = self._stacked.shape
        lines = [f"{chains} × {draws} draws by {self.method}, acceptance {self.acceptance:.2f}"]
        if self.diverging is not None:
            lines[0] += f", {self.divergences} divergences"
        rows = []
        ends = np.quantile(self._stacked, [0.158655, 0.841345], axis=(1, 2)).T
        for name, (low, high) in zip(self.samples, ends, strict=True):
            moments = [self.mean[name], self.std[name]]
            mean, std, *interval = rounded([*moments, low, high], self.std[name], self.ess[name])
            sizes = (f"{size[name]:.0f}" for size in (self.ess, self.ess_tail))
            rows.append(
                [name, mean, std, f"[{', '.join(interval)}]", f"{self.rhat[name]:.3f}", *sizes]
            )
        header = ["parameter", "mean", "std", "68.3% central", "R-hat", "ESS", "tail ESS"]
        return Report("Posterior", lines, [Table(header, rows)], " ".join(self.problems) or None)
