"""Bayes factors."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..display import Report, Result, format_measurement
from ..likelihood import BaseLikelihood
from ..model.variables import number
from .integrals.evidence import Evidence
from .sampler import Sampler

#: Jeffreys' grades, for each half of a decade in K.
_GRADES = ("barely worth mentioning", "substantial", "strong", "very strong", "decisive")


@dataclass(frozen=True, repr=False)
class BayesFactor(Result):
    """K = Z_a / Z_b: above one, the data favour the first model."""

    a: Evidence
    b: Evidence
    prior_odds: float

    @property
    def log_k(self) -> float:
        """ln K, which does not depend on the prior odds."""
        return self.a.log_z - self.b.log_z

    @property
    def error(self) -> float:
        """The standard error of `log_k`."""
        return math.hypot(self.a.error, self.b.error)

    @property
    def favours(self) -> str:
        return "a" if self.log_k >= 0 else "b"

    @property
    def grade(self) -> str:
        """The strength of the evidence for the favoured model, on Jeffreys' scale."""
        return _GRADES[int(min(2 * abs(self.log_k) / math.log(10), 4))]

    @property
    def log_odds(self) -> float:
        """ln of the posterior odds of a to b."""
        return self.log_k + math.log(self.prior_odds)

    @property
    def probability(self) -> float:
        """The posterior probability of a, if one of the two is true."""
        return float(expit(self.log_odds))

    def _report(self) -> Report:
        value, error = format_measurement(self.log_k, self.error)
        model = "first" if self.favours == "a" else "second"
        # The lesser probability is known to a relative error of about that of ln K.
        lesser = float(expit(-abs(self.log_odds)))
        text = format_measurement(lesser, 10 * lesser * max(self.error, 1e-3))[0]
        unlikelier = "second" if self.log_odds > 0 else "first"
        lines = [
            f"The evidence for the {model} model is {self.grade} on Jeffreys' scale.",
            f"With prior odds of {self.prior_odds:g}, the {unlikelier} has probability {text}.",
        ]
        return Report(f"Bayes factor: ln K = {value} ± {error}", lines)


def bayes_factor(
    a: Sampler, b: Sampler, *, prior_odds: float = 1, method: str | None = None, rng: Any = None
) -> BayesFactor:
    """Compare two models of the same data by the ratio of their evidences, K = Z_a / Z_b.

    >>> import pystatmodel as psm
    >>> p = psm.Parameter("p", 0.5, bounds=(0, 1))
    >>> coin = psm.Likelihood(psm.Binomial(psm.Observable("heads"), 20, p), 17)
    >>> result = bayes_factor(psm.Sampler(coin), psm.Sampler(coin.fix(p)), rng=1)
    >>> round(result.log_k, 2), result.grade
    (3.78, 'very strong')
    """
    for sampler in (a, b):
        if not isinstance(sampler, Sampler):
            raise TypeError(
                f"bayes_factor takes two of Sampler(likelihood, priors), not {sampler!r}."
            )
    if not 0 < number(prior_odds, "The prior odds") < math.inf:
        raise ValueError(f"The prior odds must be positive and finite, not {prior_odds}.")
    sizes = _data_sizes(a.likelihood), _data_sizes(b.likelihood)
    if None not in sizes and not np.allclose(*sizes, rtol=1e-9):  # type: ignore[arg-type]
        warnings.warn(
            "These likelihoods do not describe the same data, so the ratio of their evidences is "
            "no Bayes factor. Both need the same events and constraints, and either both or "
            "neither must be extended. State what only one model knows as a prior.",
            stacklevel=2,
        )
    first, second = np.random.default_rng(rng).spawn(2)
    return BayesFactor(a.evidence(method, rng=first), b.evidence(method, rng=second), prior_odds)


def _data_sizes(likelihood: BaseLikelihood) -> tuple[float, float] | None:
    """The numbers of all events and of those in extended models, if every term has a PDF."""
    models = [getattr(term, "model", None) for term in likelihood.terms]
    if None in models:
        return None
    events = np.array([term.events for term in likelihood.terms])
    return events.sum(), events @ [getattr(m, "yield_", None) is not None for m in models]
