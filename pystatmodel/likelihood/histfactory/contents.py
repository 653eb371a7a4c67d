"""The contents of a histogram or of a plain list, flattened."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...model import Observable
from ...model.columns import Array, read_column
from ...model.histograms import is_histogram, read_histogram


class Contents(NamedTuple):
    counts: Array
    variances: Array | None = None
    #: None unless there is a single, continuous axis.
    edges: Array | None = None
    label: str | None = None

    def require_counts(self, what: str) -> None:
        for k in np.flatnonzero(self.counts < 0)[:1]:
            raise ValueError(f"{what} are counts, but bin {k} holds {self.counts[k]:g}.")
        if self.variances is not None and not np.allclose(self.variances, self.counts):
            raise ValueError(
                f"{what} were filled with weights, so they do not follow Poisson's law. To take "
                "them as counts all the same, as for pseudo-data, pass histogram.values()."
            )


def read_contents(data: Any, what: str, *, counted: bool = False) -> Contents:
    """Histograms of several axes are unrolled, the last axis fastest.

    Contents that were `counted` cannot be a density.
    """
    if isinstance(data, tuple) and len(data) > 1 and np.ndim(data[0]):
        if not is_histogram(data):
            raise ValueError(f"For {what}, (counts, edges) needs one more edge than counts.")
        found = read_histogram(data, [Observable(what) for _ in np.shape(data[0])], counted=counted)
        edges = found.edges(0) if found.counts.ndim == 1 else None
        return Contents(_numbers(data[0], what), None, edges)
    if not is_histogram(data):
        return Contents(_numbers(data, what))
    if str(getattr(data, "kind", "COUNT")).upper().endswith("MEAN"):
        raise ValueError(f"The histogram of {what} is a profile: it holds means, not counts.")
    axis, *others = data.axes
    variances = None if data.variances() is None else _numbers(data.variances(), what)
    edges = label = None
    if not others and not axis.traits.discrete:
        edges = _numbers([axis[0][0], *(axis[k][1] for k in range(len(axis)))], what)
        label = getattr(axis, "label", None) or None
    return Contents(_numbers(data.values(), what), variances, edges, label)


def _numbers(data: Any, what: str) -> Array:
    try:
        numbers = read_column(data, what).flatten()
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"For {what}, give a histogram or a finite number for each bin."
        ) from error
    if not numbers.size:
        raise ValueError(f"For {what}, give at least one bin.")
    numbers.flags.writeable = False
    return numbers
