"""Where Newton's method goes next, within bounds: machine code for one row of a batch."""

from __future__ import annotations

from typing import NamedTuple

from ..compiler import vectors
from ..compiler.ir import BOOL, DOUBLE, Function, Value
from ..compiler.routines import Layout, Record, routine
from ..compiler.vectors import Stored, Vector, clip, maximum, sqrt, where
from .curvature import Curvature, multiply, read_diagonal, softest, solve
from .problem import widths

#: The share of the way to a bound that a step may go while the minimum is far. A yield that
#: reaches zero too early takes with it all that is known about its shape.
CAUTION = 0.7

#: What all rows share.
SETTINGS = Layout(
    numbers="tolerance rounding events",
    integers="passes",
    vectors="start lower upper",
    truths="cautious has_fisher",
)
#: One descent. It stands at `x`, with value `f` and gradient `g`. Its step leads to `target` with
#: an expected fall of `gain`; it is `definite` if the curvature is positive wherever it may move,
#: and `plain` if it also meets no bound. For the other fields, see `line_search` and `Minima`.
ROW = Layout(
    numbers="f last_gain gain aim allowance trial_f first_f first_pull",
    integers="stop detours",
    vectors="x g target trial trial_g",
    truths="definite plain saddle usable accepted walled open_bound",
    masks="free at_bound",
)
WORK = Layout(
    vectors="diagonal scale loose unbounded goal low high reached slope move change",
)


class Descent(NamedTuple):
    """One row, with what it shares with the others, and vectors to work in."""

    row: Record
    settings: Record
    work: Record

    def values(self) -> tuple[Value, ...]:
        return self.row.values()[0], *(record.values()[1] for record in self)

    def rebuilt(self, n: Value, *addresses: Value) -> Descent:
        return Descent(*(r.rebuilt(n, a) for r, a in zip(self, addresses, strict=True)))

    def movable(self) -> Vector:
        """The free parameters, less those on a bound whose way down leads out."""
        x, g, settings = self.row.x, self.row.g, self.settings
        pressed = ((g > 0.0) & (x <= settings.lower)) | ((g < 0.0) & (x >= settings.upper))
        return self.row.free & ~pressed

    def widths(self, point: Vector) -> Vector:
        settings = self.settings
        return widths(point, settings.start, settings.lower, settings.upper, vectors)


@routine
def newton_step(f: Function, descent: Descent, guide: Curvature, is_fisher: Value) -> None:
    """The minimum of the local parabola within the bounds.

    Where the Hessian is not definite and there is a Fisher information, no step is worked out
    until that is given as `guide`: one more evaluation costs less than the search for a damping.
    """
    row, settings, work = descent
    x, g, scale = row.x, row.g, work.scale
    # Where there is no curvature, ask for a fall of ten times the function's own size.
    curvature = maximum(abs(work.diagonal), g * g * (0.1 / (abs(row.f) + settings.events)))
    scale[:] = where(descent.movable() & (curvature > 0.0), 1.0 / sqrt(curvature), 0.0)
    with f.when(is_fisher):
        read_diagonal(guide, work.move)
        scale[:] = where((scale > 0.0) & (work.move > 0.0), 1.0 / sqrt(work.move), scale)
    mend = is_fisher | ~settings.has_fisher
    row.definite = solve(guide, scale, g, mend, work.move) & ~is_fisher
    with f.when(~row.definite & ~mend):
        f.leave()
    work.unbounded[:] = x + work.move
    row.target[:] = work.unbounded
    row.gain = -0.5 * (g * work.move).sum()
    _set_box(descent, settings.cautious)
    outside = (row.target <= work.low) | (row.target >= work.high)
    blocked = (outside & work.move.differs(0.0)).any()
    row.plain = row.definite & ~blocked
    with f.when(~row.plain):
        _confine(descent, guide)
        far = row.gain > where(row.definite, 10.0 + 0.01 * settings.events, 1.0)
        with f.when(blocked & far & ~settings.cautious):
            _set_box(descent, f.constant(True, BOOL))
            _confine(descent, guide)


@routine
def _set_box(f: Function, descent: Descent, cautious: Value) -> None:
    row, settings, work = descent
    for side, bound in ((work.low, settings.lower), (work.high, settings.upper)):
        reach = where(cautious, row.x + CAUTION * (bound - row.x), bound)
        side[:] = where(work.scale > 0.0, reach, row.x)


@routine
def _fall(f: Function, work: Record, matrix: Curvature, slope: Stored) -> Value:
    """How far a parabola falls over `work.move`. The change in its slope is left in `work`."""
    multiply(matrix, work.move, work.change)
    return -(work.move * (slope + 0.5 * work.change)).sum()


@routine
def _confine(f: Function, descent: Descent, matrix: Curvature) -> None:
    """Make the step that to the parabola's minimum in the box."""
    row, _, work = descent
    x, g, target = row.x, row.g, row.target
    _pin_and_release(descent, matrix)
    target[:] = clip(work.reached, work.low, work.high)
    row.gain = -0.5 * (g * (target - x)).sum()
    # The best move of one parameter is always downhill, and is zero only at a stationary point.
    alone = work.goal
    alone[:] = clip(x - g * work.scale * work.scale, work.low, work.high)
    work.move[:] = -0.5 * g * (alone - x)
    best = work.move.max()
    with f.when(~(row.gain >= 0.5 * best)):
        target[:], row.gain = x, best
        with f.loop(0, matrix.n) as k, f.when(work.move[k].equals(best)):
            target[k] = alone[k]
            f.leave()


@routine
def _pin_and_release(f: Function, descent: Descent, matrix: Curvature) -> None:
    """The active-set method, which ends at `work.reached`. Every round goes down.

    Go towards the minimum until a bound is met, pin what met it and solve again; at the minimum,
    release what is pulled back inside. `loose` is the scale, with zero for what is pinned.
    """
    row, _, work = descent
    goal, here, slope, loose = work.goal, work.reached, work.slope, work.loose
    goal[:], here[:], slope[:], loose[:] = work.unbounded, row.x, row.g, work.scale
    clipped, share = clip(goal, work.low, work.high), f.local(DOUBLE)
    crossing = clipped.differs(goal)
    reach = where(crossing, (clipped - here) / (goal - here), 1.0)
    with f.loop(0, (matrix.n * 3).at_most(40)):
        blocked, share[0] = crossing.any(), 1.0
        with f.when(blocked):
            # Pinning all at once saves rounds, if it goes lower than stopping at the first.
            first = reach.min()
            work.move[:] = first * (goal - here)
            short = _fall(work, matrix, slope)
            work.move[:] = clipped - here
            share[0] = where(short > _fall(work, matrix, slope), first, 1.0)
        met = crossing & (reach <= share[0])
        loose[:] = where(met, 0.0, loose)
        goal[:] = where(met | (share[0] >= 1.0), clipped, here + share[0] * (goal - here))
        work.move[:] = goal - here
        multiply(matrix, work.move, work.change)
        here[:], slope[:] = goal, slope + work.change
        pulled = ((slope > 0.0) & (here > work.low)) | ((slope < 0.0) & (here < work.high))
        released = pulled & loose.equals(0.0) & (row.definite & ~blocked)
        again = blocked | released.any()
        loose[:] = where(released, work.scale, loose)
        with f.when(~(again & (loose > 0.0).any())):
            f.leave()
        solve(matrix, loose, slope, f.constant(True, BOOL), work.move)
        goal[:] = here + work.move


@routine
def leave_saddle(f: Function, descent: Descent, hessian: Curvature) -> None:
    """At a stationary point, turn the step along negative curvature, if there is any."""
    row, settings, work = descent
    x, diagonal, scale, axis = row.x, work.diagonal, work.scale, work.goal
    with f.when(row.definite):
        # A parameter with no curvature of its own can still form a saddle with another.
        uneven = Vector(hessian.n, lambda k: sqrt((k + 2).cast("sitofp", DOUBLE)))
        work.move[:] = where(diagonal.equals(0.0) & row.free, uneven, 0.0)
        multiply(hessian, work.move, work.change)
        inside = ((row.target > settings.lower) & (row.target < settings.upper)) | row.g.equals(0.0)
        with f.when(~(work.change.differs(0.0) & row.free & inside).any()):
            f.leave()
    own = where(diagonal.differs(0.0), 1.0 / sqrt(abs(diagonal)), descent.widths(x))
    scale[:] = where(descent.movable(), own, 0.0)
    eigenvalue = softest(hessian, scale, axis)
    axis[:] = scale * axis / sqrt(maximum(-eigenvalue, 1.0))
    with f.when(eigenvalue < -1e-7), f.loop(0, 2):
        work.reached[:] = where(row.free, clip(x + axis, settings.lower, settings.upper), x)
        work.move[:], axis[:] = work.reached - x, -axis
        gain = _fall(work, hessian, row.g)
        with f.when(gain > where(row.saddle, row.gain, 10.0 * settings.tolerance)):
            row.target[:], row.gain, row.plain, row.saddle = work.reached, gain, False, True
