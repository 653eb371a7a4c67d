"""The contents of a UHI histogram, of `numpy.histogram`'s pair, or of a plain list, flattened."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...model.columns import Array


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


def read_contents(data: Any, what: str) -> Contents:
    """Histograms of several axes are unrolled, the last axis fastest."""
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 1:
        counts, ends = _numbers(data[0], what), _numbers(data[1], what)
        if len(ends) != len(counts) + 1:
            raise ValueError(f"For {what}, (counts, edges) needs one more edge than counts.")
        return Contents(counts, None, ends)
    if not (hasattr(data, "axes") and hasattr(data, "variances")):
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
        numbers = np.array(data, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise TypeError(f"For {what}, give a histogram or a list of numbers.") from None
    if not (numbers.size and np.isfinite(numbers).all()):
        raise ValueError(f"For {what}, give a finite number for each bin, not {numbers}.")
    numbers.flags.writeable = False
    return numbers
