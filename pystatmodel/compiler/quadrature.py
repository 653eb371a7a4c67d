"""Machine code for adaptive meshes and tables: the compiled side of `expression.loops`."""

from __future__ import annotations

import math
from functools import cache

from ..expression import loops
from ..expression.loops import MAX_PANELS, POINTS
from .ir import DOUBLE, INT, POINTER, Function, Module, Value
from .machine import MachineCode, Target

# A mesh in memory: the number of edges, the edges, then these. Breaks arrive in POINTS_AT.
_ERRORS_AT = MAX_PANELS + 2
_MASSES_AT = _ERRORS_AT + MAX_PANELS + 1
POINTS_AT = _MASSES_AT + MAX_PANELS + 1
TABLE_SIZE = MAX_PANELS * POINTS
WEIGHTS_AT = POINTS_AT + TABLE_SIZE
MESH_SIZE = WEIGHTS_AT + TABLE_SIZE
_STALE = -1.0
#: A table divides by a panel's width, which must not overflow.
_NARROWEST = 1e-300


def panel_count(mesh: Value) -> Value:
    return mesh[0].cast("fptosi", INT) - 1


def _define_split(module: Module) -> Function:
    """split(mesh, x): make x an edge, if it lies strictly inside a panel."""
    f = Function(module, "split", [POINTER, DOUBLE], hot=False)
    mesh, x = f.args
    edges, errors, masses = mesh.offset(1), mesh.offset(_ERRORS_AT), mesh.offset(_MASSES_AT)
    count = panel_count(mesh)
    below, above, has_room = x - _NARROWEST, x + _NARROWEST, count < MAX_PANELS
    with f.loop(0, count) as p, f.when((edges[p] < below) & (above < edges[p + 1]) & has_room):
        with f.loop(0, count - p) as moved:
            for column in (edges, errors, masses):
                column[count - moved + 1] = column[count - moved]
        edges[p + 1], errors[p], errors[p + 1] = x, _STALE, _STALE
        mesh[0] = mesh[0] + 1.0
    return f


def _define_measure(module: Module) -> Function:
    """measure(probe, frame, mesh, p): the error and ∫|f| of panel p."""
    f = Function(module, "measure", [POINTER, POINTER, POINTER, INT])
    probe, frame, mesh, p = f.args
    rule, wide = loops.rule(), f"<{POINTS} x double>"
    left, right = mesh[p + 1], mesh[p + 2]
    half, position = (right - left) * 0.5, abs(left).at_least(abs(right))
    nudge = (half * loops.NUDGE_WIDTH + position * loops.NUDGE_POSITION).at_most(half)
    points, values, columns = f.local(wide), f.local(wide), f.local(POINTER, 2)
    unit = module.data(f, DOUBLE, list(rule.probes)).to(wide)[0]
    inside = unit * half.splat(POINTS) + (left + half).splat(POINTS)
    points[0] = inside.at_least((left + nudge).splat(POINTS)).at_most((right - nudge).splat(POINTS))
    columns[0], columns[1] = points, values
    f.call(probe, "void", frame, columns, POINTS, frame)
    found = (abs(values[0]) < math.inf).select(values[0], 0.0)

    def weighted(row: int, terms: Value) -> Value:
        products = module.data(f, DOUBLE, list(rule.probe_weights[row])).to(wide)[0] * terms
        name = f"llvm.vector.reduce.fadd.v{POINTS}f64"
        return abs(half * f.call(name, DOUBLE, f.constant(0.0), products))

    error = weighted(1, found) + weighted(2, found)
    mesh[p + _ERRORS_AT] = (half <= position * loops.FINEST).select(0.0, error)
    mesh[p + _MASSES_AT] = weighted(0, abs(found))
    return f


def _define_refine(module: Module) -> None:
    """refine(probe, frame, mesh, breaks, is_table): halve the worst panel until all is well."""
    split, measure = _define_split(module), _define_measure(module)
    f = Function(module, "refine", [POINTER, POINTER, POINTER, INT, INT])
    probe, frame, mesh, breaks, is_table = f.args
    edges, errors, masses = mesh.offset(1), mesh.offset(_ERRORS_AT), mesh.offset(_MASSES_AT)
    points, weights = mesh.offset(POINTS_AT), mesh.offset(WEIGHTS_AT)
    error, allowed, worst, going = f.local(DOUBLE), f.local(DOUBLE), f.local(INT), f.local(INT)
    table_allowance = (edges[1] - edges[0]) * loops.TABLE_TOLERANCE
    mesh[0], errors[0], going[0] = 2.0, _STALE, 1
    with f.loop(0, breaks) as k:
        f.call(split, "void", mesh, points[k])

    with f.repeat(lambda: going[0] > 0):
        count = panel_count(mesh)
        error[0], allowed[0], worst[0] = 0.0, 0.0, 0
        with f.loop(0, count) as p:
            with f.when(errors[p].equals(_STALE)):
                f.call(measure, "void", probe, frame, mesh, p)
            error[0] = error[0] + errors[p]
            allowed[0] = allowed[0] + masses[p] * loops.INTEGRAL_TOLERANCE
            worst[0] = (errors[p] > errors[worst[0]]).select(p, worst[0])
        allowed[0] = (is_table > 0).select(table_allowance, allowed[0])
        with f.when(error[0] > allowed[0]):
            f.call(split, "void", mesh, (edges[worst[0]] + edges[worst[0] + 1]) * 0.5)
        going[0] = panel_count(mesh) - count

    rule, wide = loops.rule(), f"<{POINTS} x double>"
    unit_points = module.data(f, DOUBLE, list(rule.points)).to(wide)[0]
    unit_weights = module.data(f, DOUBLE, list(rule.weights)).to(wide)[0]
    resolved = error[0] <= allowed[0] * loops.FAILURE_FACTOR
    with f.loop(0, panel_count(mesh)) as p:
        half = resolved.select((edges[p + 1] - edges[p]) * 0.5, math.nan)
        points.to(wide)[p] = unit_points * half.splat(POINTS) + (edges[p] + half).splat(POINTS)
        weights.to(wide)[p] = unit_weights * half.splat(POINTS)


def _define_to_powers(module: Module) -> None:
    """to_powers(table, panels): from values at the Gauss points to polynomial coefficients."""
    f = Function(module, "to_powers", [POINTER, INT])
    table, panels = f.args
    wide = f"<{POINTS} x double>"
    matrix = module.data(f, DOUBLE, list(loops.rule().to_powers.T.ravel())).to(wide)
    total = f.local(wide)
    with f.loop(0, panels) as p:
        total[0] = 0.0
        base = table[p * POINTS]  # taken out first, as the matrix magnifies rounding
        with f.loop(0, POINTS) as k:
            total[0] = total[0] + matrix[k] * (table[p * POINTS + k] - base).splat(POINTS)
        table.to(wide)[p] = total[0]
        table[p * POINTS] = table[p * POINTS] + base


@cache
def library(processor: Target) -> MachineCode:
    """`refine` and `to_powers`, compiled once for all kernels."""
    module = Module()
    _define_refine(module)
    _define_to_powers(module)
    return MachineCode(module, processor)
