"""Which terms of a likelihood are drawn, and on which axes."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import display
from ..channels import channel_of, channels_of, unknown_channel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..base import BaseLikelihood
    from ..result import FitResult
    from ..term import Term

_MOST_PANELS = 25
#: In a grid, these options go only to the channels that have them.
_FOR_ONE_KIND = {"bins", "x"}


def plot_likelihood(fit: FitResult, ax: Any, channel: Any, options: dict[str, Any]) -> Axes:
    """Draw one channel, or a grid of them, and return the first main axes."""
    panels = _panels(fit.likelihood, "")
    if channel is None:
        panels = panels if len(panels) > 1 else [("", term) for _, term in panels]
    elif (chosen := channel_of(fit.likelihood, channel)) is not None:
        panels = _panels(chosen, channel if isinstance(channel, str) else "")
    elif len(panels) == 1 and hasattr(panels[0][1], "layout"):  # HistFactory's own channels
        panels, options = [("", panels[0][1])], {**options, "channel": channel}
    else:
        raise unknown_channel(fit.likelihood, channel)
    if not panels:
        raise TypeError(
            "This likelihood has no data to draw. ProfileLikelihood(likelihood, parameter).plot() "
            "shows its shape, and fit.plot_correlation() the correlations."
        )
    if ax is None:
        axes = display.new_grid(len(panels), _MOST_PANELS) if len(panels) > 1 else [None]
    elif len(axes := list(np.ravel(ax))) < len(panels):
        raise ValueError(
            f"This fit has {len(panels)} channels to draw, on {len(axes)} axes. Choose one with "
            "channel=, or give as many axes, or none."
        )
    drawn = []
    for (name, term), own in zip(panels, axes, strict=False):
        named = inspect.signature(term.plot).parameters
        foreign = _FOR_ONE_KIND - named.keys() if len(panels) > 1 else set()
        drawn.append(term.plot(fit, own, **{k: options[k] for k in options.keys() - foreign}))
        display.add_title(drawn[-1], name)
    return drawn[0]


def _panels(likelihood: BaseLikelihood, title: str) -> list[tuple[str, Term]]:
    if not (channels := channels_of(likelihood)):
        return [(title, term) for term in likelihood.terms if term.has_picture]
    found = []
    for label, channel in channels.items():
        name = label if isinstance(label, str) else f"channel {label}"
        found += _panels(channel, f"{title}: {name}" if title else name)
    return found
