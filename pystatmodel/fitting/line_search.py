"""How much of a step to try, whether to keep it, and when to stop: machine code for one row.

The `allowance` is the greatest gain that the next `trial` may `aim` for. A row is `walled` after
a trial at which the function was infinite, and has an `open_bound` if that was on a bound.
"""

from __future__ import annotations

import math

from ..compiler.ir import INT, Function, Value
from ..compiler.routines import routine
from ..compiler.vectors import Vector, clip, isfinite, maximum, minimum, sqrt, where
from .curvature import Curvature, multiply, read_diagonal
from .problem import Stop
from .step import Descent, leave_saddle, newton_step

#: The most that a last, unchecked step may gain.
LEAP = 1e-5
#: In place of a `Stop`: the row waits for the function at its trial, or for the information.
RUNNING, UNGUIDED = -1, -2


@routine
def propose(
    f: Function, descent: Descent, hessian: Curvature, guide: Curvature, done: Value
) -> None:
    """End the row, or set its next trial. `done` counts the passes, this one included."""
    row, settings, work = descent
    read_diagonal(hessian, work.diagonal)
    with f.when(done.equals(1)):
        row.first_f, row.first_pull = row.f, maximum(_pull(descent), 1.0)
        row.allowance = math.inf
        with f.when(~row.usable):
            _end(descent, hessian, f.constant(Stop.UNDEFINED, INT))
            f.leave()
    is_fisher = row.stop.equals(UNGUIDED)
    newton_step(descent, guide, is_fisher)
    with f.when(~row.definite & settings.has_fisher & ~is_fisher):
        row.stop = UNGUIDED
        f.leave()

    # After a step that cut the gain a thousandfold, a small one is the last.
    quick = row.plain & (row.gain < LEAP) & (row.gain < 1e-3 * row.last_gain)
    close, row.saddle = quick | (row.gain < settings.tolerance), False
    with f.when(close):
        leave_saddle(descent, hessian)
    gain, allowance, there = row.gain, row.allowance, close & ~row.saddle
    floor = maximum(_noise(descent), 1e-2 * settings.tolerance)
    stalled = ~(allowance > where(row.saddle, sqrt(floor * gain), floor)) | ~isfinite(gain)
    stalled |= row.walled & (allowance < 1e-4 * minimum(gain, 1.0))
    landing = _landing(descent, row.target).any() & ~row.open_bound
    ending = (there & ~landing) | stalled | done.equals(settings.passes)
    with f.when(ending | (done % 10).equals(0)):
        with f.when(_runs_away(descent)):
            _end(descent, hessian, f.constant(Stop.RUNAWAY, INT))
            f.leave()
        with f.when(ending):
            found = there | (stalled & (row.saddle | (gain < 100.0 * maximum(floor, 1e-8))))
            failure = where(row.walled, f.constant(Stop.WALL, INT), Stop.STALLED)
            _end(descent, hessian, where(found, Stop.MINIMUM, failure))
            f.leave()
    row.stop, row.aim = RUNNING, minimum(gain, allowance)
    row.trial[:] = where(
        allowance < gain, row.x + row.aim / gain * (row.target - row.x), row.target
    )


@routine
def receive(f: Function, descent: Descent) -> None:
    """Move to the trial if the function is lower there, and set the next allowance."""
    row, settings, _ = descent
    fall, aim, usable = row.f - row.trial_f, row.aim, row.usable
    noise, whole = _noise(descent), aim.equals(row.gain)
    needed = where(row.saddle, settings.tolerance + noise, 1e-3 * aim - noise)
    row.accepted = accepted = usable & (fall >= needed)
    row.detours += (~(accepted & row.definite)).cast("zext", INT)
    row.last_gain = where(accepted & whole & row.plain, aim, 0.0)
    with f.when(accepted):
        row.x[:], row.f, row.g[:] = row.trial, row.trial_f, row.trial_g
        row.walled &= ~whole
        row.allowance = where(whole, math.inf, where(row.walled, 1.5 * aim, 4.0 * aim))
        f.leave()
    # Many functions are undefined on a bound and fine just inside it.
    on_bound = ~usable & whole & _landing(descent, row.trial).any()
    row.open_bound |= on_bound
    row.walled = ~usable & ~on_bound
    # The minimum of the parabola through both values, with the known slope.
    shrink = where(usable, clip(aim / (2.0 * aim - fall), 0.1, 0.5), 0.3)
    row.allowance = aim * where(on_bound, 0.999, shrink)


def _noise(descent: Descent) -> Value:
    return descent.settings.rounding * (abs(descent.row.f) + descent.settings.events)


def _landing(descent: Descent, point: Vector) -> Vector:
    row, settings, _ = descent
    return ((point <= settings.lower) | (point >= settings.upper)) & point.differs(row.x)


@routine
def _pull(f: Function, descent: Descent) -> Value:
    row = descent.row
    return where(row.free, abs(row.g * descent.widths(descent.settings.start)), 0.0).max()


def _runs_away(descent: Descent) -> Value:
    row, settings, work = descent
    # Far enough down a slope, finite differences no longer see it.
    uncurved = (work.diagonal.equals(0.0) & row.free).any()
    depth = where(uncurved, 1e10 * settings.events, 1e25 * settings.events)
    return (row.f < -depth) | (_pull(descent) > 1e14 * (row.first_pull + settings.events))


@routine
def _end(f: Function, descent: Descent, hessian: Curvature, stop: Value) -> None:
    row, settings, work = descent
    x, converged, row.stop = row.x, stop.equals(Stop.MINIMUM), stop
    with f.when(converged & row.plain & (row.gain < maximum(settings.tolerance, LEAP))):
        # The last step is too short to need evaluating, and doubles the digits.
        work.move[:] = row.target - x
        multiply(hessian, work.move, work.change)
        x[:], row.f, row.g[:] = row.target, row.f - row.gain, row.g + work.change
    room = minimum(x - settings.lower, settings.upper - x)
    near = (room * room * abs(work.diagonal) < 1e-11) & row.free
    near |= _landing(descent, row.target) & row.open_bound
    row.at_bound[:] = near & (room.equals(0.0) | (converged & (room < 1e-5 * descent.widths(x))))
