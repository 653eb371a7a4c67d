"""`SimultaneousLikelihood`: independent likelihoods that share parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..model.frozen import memoised
from .base import BaseLikelihood, read_constraints
from .constraints import Constraint
from .simulated_counts import with_distinct_factors
from .term import Term

_CHANNELS_LISTED = 12


class _Channel(NamedTuple):
    """A likelihood emptied of its terms, and where those are in the whole."""

    shell: BaseLikelihood
    positions: tuple[int, ...]


class SimultaneousLikelihood(BaseLikelihood):
    """The product of independent likelihoods, of any kinds: nll = Σ nll_k. `a + b` makes one too.

    Parameters are shared by being the same object. One constraint object counts once, however
    many channels name it. Each `+` makes a new whole, so give hundreds of channels as a list.

    >>> import pystatmodel as psm
    >>> n, mu = psm.Observable("n"), psm.Parameter("mu", 2.0, bounds=(0, 10))
    >>> a = psm.Likelihood(psm.Poisson(n, 10 * mu), 20)
    >>> b = psm.Likelihood(psm.Poisson(n, 90 * mu), 80)
    >>> round(SimultaneousLikelihood({"a": a, "b": b}).fit().values[mu], 6)
    1.0
    """

    def __init__(
        self,
        likelihoods: Sequence[BaseLikelihood] | Mapping[Any, BaseLikelihood],
        *,
        constraints: Iterable[Constraint] = (),
    ) -> None:
        if not isinstance(likelihoods, Iterable):
            raise TypeError(f"Give a list or a dict of likelihoods, not {likelihoods!r}.")
        is_labelled = isinstance(likelihoods, Mapping)
        labelled = dict(likelihoods if is_labelled else enumerate(likelihoods))  # type: ignore[arg-type]
        terms: list[Term] = []
        seen: dict[object, int] = {}

        def place(term: Term) -> int:
            position = seen.setdefault(term.identity or object(), len(terms))
            if position == len(terms):
                terms.append(term)
            return position

        self._channels: dict[Any, _Channel] = {}
        for label, likelihood in labelled.items():
            if not isinstance(likelihood, BaseLikelihood):
                raise TypeError(
                    f"Channel {label!r} must be a likelihood, not {likelihood!r}. "
                    "Constraints go in `constraints=`."
                )
        labelled = with_distinct_factors(labelled)
        everything = [term for likelihood in labelled.values() for term in likelihood.terms]
        for label, likelihood in labelled.items():
            pieces = likelihood.split(everything)
            positions = tuple(map(place, pieces.terms))
            self._channels[label] = _Channel(pieces.copy_with(terms=()), positions)
        own = [place(constraint) for constraint in read_constraints(constraints)]
        if not terms:
            raise ValueError("A SimultaneousLikelihood needs at least one likelihood.")
        self.terms, self._is_plain_sum = tuple(terms), not (is_labelled or own)

    @property
    @memoised
    def channels(self) -> dict[Any, BaseLikelihood]:
        """The likelihoods, by label or by position."""
        return {
            label: shell.copy_with(terms=tuple(self.terms[k] for k in positions))
            for label, (shell, positions) in self._channels.items()
        }

    @property
    def data(self) -> dict[Any, Any]:
        """Each channel's data, by label or by position."""
        return {label: channel.data for label, channel in self.channels.items()}

    def split(self, terms: Sequence[Term]) -> BaseLikelihood:
        if all(len(term.split(terms)) == 1 for term in self.terms):
            return self
        pieces = {label: channel.split(terms) for label, channel in self.channels.items()}
        whole = SimultaneousLikelihood(pieces, constraints=self.constraints)
        return whole.copy_with(_is_plain_sum=self._is_plain_sum)

    def summands(self) -> Sequence[BaseLikelihood]:
        return list(self.channels.values()) if self._is_plain_sum else [self]

    def notes(self) -> Sequence[str]:
        lines = [
            f"{label if isinstance(label, str) else f'channel {label}'}: {note}"
            for label, channel in self.channels.items()
            for note in channel.notes()
        ]
        if len(lines) <= _CHANNELS_LISTED:
            return lines
        left_out = sum(getattr(term, "left_out", 0) for term in self.terms)
        text = f"{len(self._channels)} channels, {self.objective.events:.8g} events"
        return [text + f"; {left_out:.8g} outside the ranges left out" * bool(left_out)]

    def __repr__(self) -> str:
        return "\n  ".join(["SimultaneousLikelihood", *self.notes()])
