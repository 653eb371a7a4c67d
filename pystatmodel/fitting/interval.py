"""The interval that every method of inference returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass

from pystatmodel.display import Report, Result, format_measurement


@dataclass(frozen=True, repr=False)
class Interval(Result):
    """A set of values of one parameter: none, one range, or several.

    `lower` and `upper` are values, not offsets. They are the hull if there are several
    `segments`, and NaN if there are none. An end marked as at a bound is where the parameter's
    range stops, not where the data stop it.

    >>> interval = Interval([(0.0, 0.5)], lower_at_bound=True, name="s", cl=0.9)
    >>> lower, upper = interval
    >>> upper, 0.7 in interval, interval.empty
    (0.5, False, False)
    >>> interval
    90% interval for s: [0.000, 0.500]
    The lower end is the parameter's bound.
    """

    #: Pairs (lower, upper). They are sorted, and merged where they overlap.
    segments: tuple[tuple[float, float], ...]
    _: KW_ONLY
    lower_at_bound: bool = False
    upper_at_bound: bool = False
    name: str | None = None
    cl: float | None = None
    estimate: float | None = None

    def __init__(
        self,
        segments: Iterable[Iterable[float]],
        *,
        lower_at_bound: bool = False,
        upper_at_bound: bool = False,
        name: str | None = None,
        cl: float | None = None,
        estimate: float | None = None,
    ) -> None:
        merged: list[tuple[float, float]] = []
        for lower, upper in sorted(tuple(map(float, segment)) for segment in segments):
            if not lower <= upper:
                raise ValueError(f"a segment must have lower <= upper, but is ({lower}, {upper})")
            if merged and lower <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(merged[-1][1], upper))
            else:
                merged.append((lower, upper))
        vars(self).update(
            segments=tuple(merged),
            lower_at_bound=bool(lower_at_bound),
            upper_at_bound=bool(upper_at_bound),
            name=name,
            cl=cl,
            estimate=estimate,
        )

    @property
    def empty(self) -> bool:
        """Whether no value is accepted."""
        return not self.segments

    @property
    def lower(self) -> float:
        """The least value accepted."""
        return self.segments[0][0] if self.segments else math.nan

    @property
    def upper(self) -> float:
        """The greatest value accepted."""
        return self.segments[-1][1] if self.segments else math.nan

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def __getitem__(self, index: int) -> float:
        return (self.lower, self.upper)[index]

    def __len__(self) -> int:
        return 2

    def __bool__(self) -> bool:
        return not self.empty

    def __contains__(self, value: float) -> bool:
        return any(lower <= value <= upper for lower, upper in self.segments)

    def _precision(self) -> float:
        """Ends are printed as far as the second digit of this."""
        widths = [upper - lower for lower, upper in self.segments if 0 < upper - lower < math.inf]
        if not widths and self.estimate is not None:  # open on one side
            widths = [abs(end - self.estimate) for end in self if math.isfinite(end)]
        return min(widths, default=0.0) / 10

    def _report(self) -> Report:
        title = "Interval" if self.cl is None else f"{100 * self.cl:.6g}% interval"
        if self.cl is not None and self.cl < 0.999:
            title = f"{100 * self.cl:.4g}% interval"
        if self.name is not None:
            title += f" for {self.name}"
        if self.empty:
            return Report(f"{title}: empty", ["No value of the parameter is accepted."])

        def show(value: float) -> str:
            return format_measurement(value, self._precision())[0]

        ranges = " and ".join(f"[{show(lower)}, {show(upper)}]" for lower, upper in self.segments)
        lines = [] if self.estimate is None else [f"Estimate: {show(self.estimate)}"]
        if self.lower_at_bound:
            lines.append("The lower end is the parameter's bound.")
        if self.upper_at_bound:
            lines.append("The upper end is the parameter's bound.")
        return Report(f"{title}: {ranges}", lines)
