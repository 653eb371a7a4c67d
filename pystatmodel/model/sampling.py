"""Random draws from any PDF, by its own sampler where it has one."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from .axes import Axis, finite, resolving_axis
from .columns import Array, Columns, as_rows
from .cumulative_table import table_of
from .quantiles import invert
from .regions import Region, boxes, contains
from .shares import Shares

if TYPE_CHECKING:
    from .pdf import PDF, Resolved

MAX_EVENTS = 2_000_000_000
#: Below this share of accepted draws, redrawing is given up for a direct method.
_LEAST_ACCEPTANCE = 0.05
_ENVELOPE_CELLS = 200_000


def sample_size(
    pdf: PDF, size: Any, values: Resolved, given: Columns, rng: np.random.Generator
) -> int:
    """How many events `sample` is to draw."""
    columns = as_rows({o: c for o, c in given.items() if c.ndim})
    rows = len(next(iter(columns.values()))) if columns else None
    if size is None and rows is None:
        if pdf.yield_ is None:
            raise ValueError(f"{pdf.name} is not extended, so sample needs a size.")
        return int(poisson_totals(float(pdf.evaluate(pdf.yield_, values)), 1, rng)[0])
    size = rows if size is None else size
    if not isinstance(size, numbers.Real) or not 0 <= size <= MAX_EVENTS or size % 1:  # type: ignore[operator]
        raise ValueError(f"The size must be a whole number from 0 to {MAX_EVENTS}, not {size!r}.")
    if rows not in (None, size):
        raise ValueError(f"`given` has {rows} rows, but the size is {size}. Leave the size out.")
    return int(size)  # type: ignore[call-overload]


def poisson_totals(expected: float, count: int, rng: np.random.Generator) -> Any:
    if not 0 <= expected <= MAX_EVENTS:
        raise ValueError(
            f"The expected number of events is {expected:g}; to draw events it must lie between "
            f"0 and {MAX_EVENTS}."
        )
    return rng.poisson(expected, count)


def generate(
    pdf: PDF, size: int, values: Resolved, given: Columns, rng: np.random.Generator
) -> Columns:
    """The default `PDF.generate`."""
    if (draw_all := pdf.draw_all) is not None:
        return _keep_inside(
            lambda n, rows: draw_all(n, values, rows, rng), pdf, size, values, given, rng, {}
        )
    if pdf.draw is None or not pdf.has_shortcuts():
        return _generic(pdf, size, values, given, rng, {})

    def draw(count: int, columns: Columns) -> Columns:
        drawn = pdf.draw(rng, count, **pdf.numeric_arguments(values, columns))  # type: ignore[misc]
        return {pdf.variables[0]: np.asarray(drawn, dtype=np.float64)}

    return _keep_inside(draw, pdf, size, values, given, rng, {})


def generate_in(
    pdf: PDF, size: int, values: Resolved, given: Columns, rng: np.random.Generator, region: Region
) -> Columns:
    """Draws from the part of `pdf` that lies in the region."""
    if not any(v in region for v in pdf.variables):
        return pdf.generate(size, values, given, rng)

    def draw(count: int, columns: Columns) -> Columns:
        return pdf.generate(count, values, columns, rng)

    return _keep_inside(draw, pdf, size, values, given, rng, region)


def _keep_inside(
    draw: Any,
    pdf: PDF,
    size: int,
    values: Resolved,
    given: Columns,
    rng: np.random.Generator,
    region: Region,
) -> Columns:
    """Redraw the rows that fall outside, for as long as that makes headway."""
    columns = draw(size, given)
    rows, tried, slow_rounds = (~contains(region, columns)).nonzero()[0], size, 0
    while len(rows):
        slow_rounds += len(rows) > (1 - _LEAST_ACCEPTANCE) * tried
        part, tried = {o: c[rows] for o, c in given.items()}, len(rows)
        if slow_rounds > (0 if tried > 1000 else 30):
            again = _generic(pdf, tried, values, part, rng, region)
            outside = np.zeros(tried, dtype=bool)
        else:
            again = draw(tried, part)
            outside = ~contains(region, again)
        for v, column in again.items():
            columns[v][rows] = column
        rows = rows[outside]
    return columns


def _generic(
    pdf: PDF, size: int, values: Resolved, given: Columns, rng: np.random.Generator, region: Region
) -> Columns:
    used = pdf.symbols()
    given = {o: c for o, c in given.items() if o in used}
    if size == 0:
        return {v: np.zeros(0) for v in pdf.variables}
    x = pdf.variables[0]
    if given:
        return _by_inversion(pdf, size, values, given, rng, region)
    if len(pdf.variables) == 1 and not pdf.is_discrete(x):
        table = table_of(pdf, values, region, {})
        if table is None or table.masses[table.poles].sum() > 1e-7:
            return _by_inversion(pdf, size, values, given, rng, region)
        return {x: table.draw(size, rng).clip(x.lower, x.upper)}
    axes = [resolving_axis([pdf], v, values, region, {}) for v in pdf.variables]
    if len(axes) > 1:
        return _under_envelope(pdf, axes, size, values, rng)
    masses = finite(pdf.evaluate(pdf.stable_density(), values, {x: axes[0].left}))
    return {x: axes[0].left[_pick(masses, size, rng, pdf)]}


def _pick(masses: Array, size: int, rng: np.random.Generator, pdf: PDF) -> Any:
    masses = np.maximum(masses, 0)
    if not 0 < masses.sum() < math.inf:
        raise _impossible(pdf, {})
    return Shares.of(masses).draw(size, rng)


def _impossible(pdf: PDF, given: Columns) -> ValueError:
    where = "for some rows of `given`" if given else "over this range"
    return ValueError(f"{pdf!r} cannot be sampled: it is zero or undefined {where}.")


def _under_envelope(
    pdf: PDF, axes: list[Axis], size: int, values: Resolved, rng: np.random.Generator
) -> Columns:
    """Accept and reject under a ceiling for each cell; one found too low restarts the draw."""
    from scipy.ndimage import maximum_filter

    continuous = sum(not axis.discrete for axis in axes)
    room = _ENVELOPE_CELLS / math.prod(len(axis.left) for axis in axes)
    axes = [axis.split(max(1, int(room ** (1 / max(continuous, 1))))) for axis in axes]

    def density(places: list[Array]) -> tuple[Columns, Array]:
        pairs = list(zip(axes, places, strict=True))
        at = {v: a.coordinate.to_x(u) for v, (a, u) in zip(pdf.variables, pairs, strict=True)}
        stretch = math.prod(a.coordinate.slope(u) for a, u in pairs)
        return at, finite(pdf.evaluate(pdf.stable_density(), values, at)) * stretch

    centres = density(list(np.ix_(*((axis.left + axis.right) / 2 for axis in axes))))[1]
    volumes = math.prod(np.ix_(*(a.right - a.left + a.discrete for a in axes)))
    ceiling = 1.2 * maximum_filter(centres, [1 if axis.discrete else 3 for axis in axes])
    # No cell is left out, in case the grid missed a ridge there.
    ceiling += 0.02 * np.sum(centres * volumes) / (volumes * ceiling.size)
    kept: list[Columns] = []
    count, batch = 0, size
    for _ in range(1000 + size // 10_000):
        cells = np.unravel_index(_pick((ceiling * volumes).ravel(), batch, rng, pdf), ceiling.shape)
        pairs = zip(axes, cells, strict=True)
        at, height = density(
            [a.left[k] + (a.right - a.left)[k] * rng.random(batch) for a, k in pairs]
        )
        if (too_high := height > ceiling[cells]).any():
            raised = np.zeros_like(ceiling)
            np.maximum.at(raised, tuple(k[too_high] for k in cells), 2 * height[too_high])
            ceiling, kept, count = np.maximum(ceiling, maximum_filter(raised, 3)), [], 0
            continue
        accepted = rng.random(batch) * ceiling[cells] < height
        kept.append({v: column[accepted] for v, column in at.items()})
        count += accepted.sum()
        if count >= size:
            return {v: np.concatenate([k[v] for k in kept])[:size] for v in pdf.variables}
        batch = int(min(1.2 * (size - count) * batch / (accepted.sum() + 1) + 100, 2e6))
    raise ValueError(f"{pdf!r} is too narrow a ridge to sample. Write it as f(x | y) f(y).")


def _by_inversion(
    pdf: PDF, size: int, values: Resolved, given: Columns, rng: np.random.Generator, region: Region
) -> Columns:
    """Each variable in turn, from its distribution function given all before it."""
    from .formula import DiscreteFormula, Formula

    known = dict(given)
    for k, x in enumerate(pdf.variables):
        part = pdf
        if len(pdf.variables) > 1:
            shape = sum(pdf.probability(box) for box in boxes(region, pdf.variables[k + 1 :]))
            part = (DiscreteFormula if x in pdf.integers else Formula)(x, shape)
        levels = 1 - rng.random(size)
        if x in region:
            levels = _levels_inside(part, levels, values, known, region[x])
        known[x] = invert(part, np.minimum(levels, 1 - 1e-16), values, known)
        if np.isnan(known[x]).any():
            raise _impossible(pdf, given)
    return {v: known[v] for v in pdf.variables}


def _levels_inside(
    pdf: PDF, uniform: Array, values: Resolved, given: Columns, intervals: Any
) -> Array:
    """Cumulative probabilities spread evenly over those that the intervals take up."""
    x = pdf.variables[0]

    def probability(low: float, high: float) -> Array:
        return np.broadcast_to(pdf.probability_of({x: ((low, high),)}, values, given), len(uniform))

    masses = np.array([probability(low, high) for low, high in intervals])
    ends = np.array([probability(x.lower, high) for _, high in intervals])
    if not (masses.sum(axis=0) > 0).all():
        raise _impossible(pdf, given)
    totals, rows = np.cumsum(masses, axis=0), np.arange(len(uniform))
    position = uniform * totals[-1]
    chosen = (position > totals).sum(axis=0)
    return ends[chosen, rows] - (totals[chosen, rows] - position)
