"""Finding a likelihood's channels by label or position."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..model.variables import suggestion

if TYPE_CHECKING:
    from .base import BaseLikelihood


def channels_of(likelihood: BaseLikelihood) -> dict[Any, BaseLikelihood]:
    """The channels of a simultaneous likelihood, by label or position; none for another."""
    from .simultaneous import SimultaneousLikelihood

    return likelihood.channels if isinstance(likelihood, SimultaneousLikelihood) else {}


def channel_of(likelihood: BaseLikelihood, label: Any) -> BaseLikelihood | None:
    """The channel with this label or position; a nested one is found too."""
    channels = channels_of(likelihood)
    if label in list(channels):
        return channels[label]
    if isinstance(label, int):
        return dict(enumerate(channels.values())).get(label)
    return next(filter(None, (channel_of(inner, label) for inner in channels.values())), None)


def unknown_channel(likelihood: BaseLikelihood, label: Any) -> ValueError:
    return ValueError(
        f"There is no channel {label!r}. {suggestion(label, channels_of(likelihood))}"
    )
