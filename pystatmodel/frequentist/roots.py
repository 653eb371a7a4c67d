"""Where several rising functions cross zero, with all of them evaluated in one call."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..fitting.objective import Array, Indices


def rising_roots(
    function: Callable[[Array, Indices], Array],
    start: float,
    at_start: Array,
    guesses: Array,
    ceiling: float,
    tolerance: float = 1e-7,
) -> Array:
    """The zeros above `start`, where the functions are `at_start` < 0; inf if beyond `ceiling`.

    `function(x, rows)` gives function `rows[k]` at `x[k]`. This is the secant method, which needs
    few steps as the functions are nearly straight, guarded by a bracket that it finds for itself.
    """
    count = len(guesses)
    low, high = np.full(count, float(start)), np.full(count, np.inf)
    last, at_last = low.copy(), np.array(at_start, dtype=np.float64)
    x, rows = np.minimum(guesses, ceiling), np.arange(count)
    for step in range(200):
        now = x[rows]
        found = function(now, rows)
        below = found < 0
        low[rows[below]], high[rows[~below]] = now[below], now[~below]
        with np.errstate(all="ignore"):
            secant = now - found * (now - last[rows]) / (found - at_last[rows])
        trusted = (
            (secant >= low[rows]) & (secant <= high[rows]) & np.isfinite(found + at_last[rows])
        )
        trusted &= step < 12 or step % 2 == 0
        further = start + (now - start) * 10
        halfway = np.where(low[rows] > start, (low + high)[rows] / 2, start + (now - start) / 10)
        guess = np.where(trusted, secant, np.where(high[rows] < np.inf, halfway, further))
        x[rows] = np.minimum(guess, np.minimum(further, ceiling))
        last[rows], at_last[rows] = now, found
        beyond = below & ((now >= ceiling) | (now - start > 1e15 * (guesses[rows] - start)))
        # The secant's error is far smaller than its last step.
        settled = abs(guess - now) <= np.where(trusted, 100, 1) * tolerance * (now - start)
        x[rows[beyond]] = np.inf
        rows = rows[~(beyond | settled)]
        if not rows.size:
            return x
    raise RuntimeError(f"No crossing was found between {low[rows[0]]:g} and {high[rows[0]]:g}.")
