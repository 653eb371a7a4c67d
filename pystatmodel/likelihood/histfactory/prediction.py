"""Expected counts with errors, before or after a fit: the yield table and the stacked plot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...display import Report, Result, Table, axis_label, format_measurement
from ...display.stacks import plot_stack
from ...fitting.matrices import Mask
from ...fitting.objective import Array, Indices
from ...model.variables import Values, resolve
from ..by_name import ByName
from ..objective import TermsObjective, dense
from ..result import FitResult
from .block import NOTHING, State
from .description import Channel
from .layout import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..base import BaseLikelihood
    from .term import HistFactoryTerm

_SUMS_AT_ONCE = 64
_CHANNELS_IN_A_TABLE = 5


@dataclass(frozen=True, repr=False, eq=False)
class ChannelPrediction(Result):
    """One channel. Arrays run over its bins."""

    name: str
    edges: Array
    label: str | None
    observed: Array
    #: The sum of the samples, and its error.
    counts: Array
    errors: Array
    samples: ByName[Array]
    #: (value, error), summed over the bins: for each sample, and for all together.
    yields: ByName[tuple[float, float]]
    total: tuple[float, float]

    def _report(self) -> Report:
        return Report(f"Yields in {self.name}", tables=[_table([self])])


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Result, Mapping[str, ChannelPrediction]):
    """Each channel's expectation, by its name. Errors are linear: √(gᵀ C g), with correlations."""

    channels: ByName[ChannelPrediction]
    #: The samples' names, from the largest nominal yield down: the order of a stack.
    order: tuple[str, ...]
    stage: str
    warning: str | None = None

    @classmethod
    def of(
        cls, term: HistFactoryTerm, likelihood: BaseLikelihood, source: Values | FitResult
    ) -> Prediction:
        """`term` of `likelihood` after a fit, or at some values with the errors before one."""
        order = _by_size(term.layout.channels)
        if not isinstance(source, FitResult):
            values = resolve(source, likelihood.parameters)
            for parameter in (p for p, value in values.items() if not np.isfinite(value)):
                raise ValueError(f"The value of parameter '{parameter.name}' must be finite.")
            covariance = _prefit_covariance(term, likelihood, values)
            return cls(ByName(_predict(term, term.point(values), covariance)), order, "Pre-fit")
        point = np.array([[source.values[p] for p in term.parameters]])
        if held := {p.name for p in source.free_parameters} & {
            p.name for p in term.parameters if p.fixed
        }:
            term = term.free(held)
        covariance = _restricted(source.covariance, source.free_parameters, term)
        warning = None if source.valid else f"the fit is not valid: {source.status}"
        return cls(ByName(_predict(term, point, covariance)), order, "Post-fit", warning)

    def __getitem__(self, name: str) -> ChannelPrediction:
        return self.channels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.channels)

    def __len__(self) -> int:
        return len(self.channels)

    def _report(self) -> Report:
        listed, step = list(self.values()), _CHANNELS_IN_A_TABLE
        tables = [_table(listed[k : k + step]) for k in range(0, len(listed), step)]
        return Report(f"{self.stage} yields", tables=tables, warning=self.warning)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        channel: str | None = None,
        band: float = True,
        components: bool | Sequence[str] = True,
        **options: Any,
    ) -> Axes:
        """Draw the data over the stacked samples, with the band of the total and the pulls.

        Without `channel`, all are drawn side by side, bin by bin. `band` is a number of sigmas, and
        `components` false or the samples to draw. For other options, see `display.plot_fit`.
        """
        shown = list(self.values()) if channel is None else [self[channel]]
        counts, errors, observed = (
            np.concatenate([getattr(c, field) for c in shown])
            for field in ("counts", "errors", "observed")
        )
        samples = ByName(
            (name, np.concatenate([c.samples.get(name, 0 * c.counts) for c in shown]))
            for name in reversed(self.order)
            if any(name in c.samples for c in shown)
        )
        chosen = (samples if components else ()) if isinstance(components, bool) else components
        single, reach = len(shown) == 1, float(band) * errors
        defaults: dict[str, Any] = {
            "stacked": components is True,
            "label": self.stage if self.warning is None else "Invalid fit",
            "xlabel": axis_label(shown[0].name, shown[0].label) if single else "",
        }
        return plot_stack(
            shown[0].edges if single else np.arange(len(counts) + 1.0),
            observed,
            counts,
            components={name: samples[name] for name in chosen},
            order=self.order,
            sections={} if single else {c.name: len(c.counts) for c in shown},
            band=(counts - reach, counts + reach) if band and self.warning is None else None,
            ax=ax,
            **defaults | options,
        )


def _by_size(channels: Sequence[Channel]) -> tuple[str, ...]:
    totals: defaultdict[str, float] = defaultdict(float)
    for sample in (sample for channel in channels for sample in channel.samples):
        totals[sample.name] += sample.counts.sum()
    return tuple(sorted(totals, key=lambda name: -totals[name]))


def _restricted(covariance: Array, among: Any, term: HistFactoryTerm) -> Array:
    """The covariance of the term's free parameters; zero for those that are not `among` its own."""
    index = {p.name: k for k, p in enumerate(among)}
    places = [index.get(p.name, len(index)) for p in term.free_parameters]
    return np.pad(covariance, (0, 1))[np.ix_(places, places)]


def _prefit_covariance(term: HistFactoryTerm, likelihood: BaseLikelihood, values: Any) -> Array:
    """That of the auxiliary measurements alone; what they do not measure counts as known."""
    from .term import HistFactoryTerm

    terms: list[Any] = [*likelihood.constraints]
    terms += [t.without_channels() for t in likelihood.terms if isinstance(t, HistFactoryTerm)]
    objective = TermsObjective(terms, likelihood.free_parameters, values)
    information = dense(objective.information(objective.start[None])[2][0])
    used = np.flatnonzero(information.diagonal() > 0)
    scale = np.outer(*2 * [information.diagonal()[used] ** -0.5])
    covariance = np.zeros_like(information)
    inverse = np.linalg.pinv(information[np.ix_(used, used)] * scale, hermitian=True, rtol=1e-10)
    covariance[np.ix_(used, used)] = inverse * scale
    return _restricted(covariance, likelihood.free_parameters, term)


def _predict(
    term: HistFactoryTerm, point: Array, covariance: Array
) -> Iterator[tuple[str, ChannelPrediction]]:
    inputs = term.inputs(point)
    known, unknown = np.nan_to_num(covariance), ~np.isfinite(covariance.diagonal())
    for part in term.layout.parts:
        block, channels = part.block, part.channels
        state = block.state(inputs[:, part.slots], 2)
        errors = partial(_errors_of_sums, term, point, known, unknown, part, state)
        sizes = [len(c.samples) for c in channels]
        channel_of = np.repeat(np.arange(len(channels)), sizes)[block.sample_of]
        in_bins = _pieces(errors(block.bin_of), [len(c.edges) - 1 for c in channels])
        in_samples, in_all = _pieces(errors(block.sample_of), sizes), errors(channel_of)
        cells = np.where(abs(state.cells[0]) < NOTHING, 0.0, state.cells[0])
        for k, channel in enumerate(channels):
            own = cells[channel_of == k].reshape(sizes[k], -1)
            observed = term.data[channel.name][0]
            found = _channel(channel, observed, own, in_bins[k], in_samples[k], in_all[k])
            yield channel.name, found


def _errors_of_sums(
    term: HistFactoryTerm,
    point: Array,
    known: Array,
    unknown: Mask,
    part: Part,
    state: State,
    owner: Indices,
) -> Array:
    """Those of the sums of the cells that have each `owner`, from the covariance that is `known`.

    NaN for a sum that depends on a parameter whose error is `unknown`.
    """
    owners, found = np.arange(owner.max() + 1), []
    for some in np.split(owners, owners[_SUMS_AT_ONCE::_SUMS_AT_ONCE]):
        slopes = np.zeros((len(some), len(term.inputs.expressions)))
        slopes[:, part.slots] = part.block.pullback(state, 1.0 * (some[:, None] == owner)).gradient
        (slopes,) = term.inputs.chain(point, slopes)
        variances = np.maximum(np.vecdot(slopes @ known, slopes), 0)
        lost = (abs(slopes[:, unknown]) > NOTHING).any(axis=1)
        found.append(np.where(lost, np.nan, np.sqrt(variances)))
    return np.concatenate(found)


def _pieces(values: Array, sizes: list[int]) -> list[Array]:
    return np.split(np.where(values < NOTHING, 0.0, values), np.cumsum(sizes)[:-1])


def _channel(
    channel: Channel, observed: Array, cells: Array, in_bins: Array, in_samples: Array, error: float
) -> ChannelPrediction:
    names = [sample.name for sample in channel.samples]
    yields = zip(cells.sum(axis=1).tolist(), in_samples.tolist(), strict=True)
    return ChannelPrediction(
        name=channel.name,
        edges=channel.edges,
        label=channel.label,
        observed=observed,
        counts=cells.sum(axis=0),
        errors=in_bins,
        samples=ByName(zip(names, cells, strict=True)),
        yields=ByName(zip(names, yields, strict=True)),
        total=(float(cells.sum()), float(error)),
    )


def _table(channels: list[ChannelPrediction]) -> Table:
    def cell(found: tuple[float, float] | None) -> str:
        if found is None:
            return ""
        return " ± ".join(format_measurement(*found)) if found[1] else f"{found[0]:.4g}"

    names = dict.fromkeys(name for c in channels for name in c.yields)
    rows = [[name, *(cell(c.yields.get(name)) for c in channels)] for name in names]
    rows.append(["total", *(cell(c.total) for c in channels)])
    rows.append(["observed", *(f"{c.observed.sum():.8g}" for c in channels)])
    return Table(["sample", *(c.name for c in channels)], rows)
