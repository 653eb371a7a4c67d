"""NumPy's functions that are written in the elementary operations."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from .graph import FUNCTIONS, ONE, ZERO, Expression, Operand, lift
from .operations import (
    arctan,
    cos,
    equal,
    exp,
    floor,
    join,
    locate,
    log,
    log1p,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    polynomial,
    sign,
    sin,
    sqrt,
    square,
    take,
    where,
)


def _arctan2(y: Operand, x: Operand) -> Expression:
    y, x = lift(y), lift(x)
    half_turn = join(y < 0, -math.pi, math.pi)
    flat = arctan(y / x) + join(x < 0, half_turn, 0)
    steep = join(equal(y, 0), 0, half_turn / 2 - arctan(x / y))
    return join(abs(y) < abs(x), flat, steep)


def _clip(
    a: Operand, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Expression:
    for limit, function in ((a_min, maximum), (min, maximum), (a_max, minimum), (max, minimum)):
        a = a if limit is None else function(a, limit)
    return lift(a)


def _interp(x: Operand, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Expression:
    """On constant tables: an efficiency curve, say."""
    points, values = np.asarray(xp), np.asarray(fp)
    numeric = {points.dtype.kind, values.dtype.kind} <= set("iuf")
    paired = points.ndim == 1 and len(points) > 1 and points.shape == values.shape
    if not (numeric and paired and np.all(points[1:] > points[:-1])):
        raise ValueError(
            "numpy.interp needs two or more increasing numbers, and a number for each."
        )
    points, values, k = points.astype(float), values.astype(float), locate(points, x)
    slopes = np.diff(values) / np.diff(points)
    line = take(values, k) + take(slopes, k) * (_clip(x, points[0], points[-1]) - take(points, k))
    line = line if left is None else where(lift(x) < points[0], left, line)
    return line if right is None else where(lift(x) > points[-1], right, line)


def _select(condlist: Any, choicelist: Any, default: Operand = 0) -> Expression:
    cases = reversed(list(zip(condlist, choicelist, strict=True)))
    return reduce(lambda rest, case: where(*case, rest), cases, lift(default))


def _isin(element: Expression, test_elements: Iterable[Any]) -> Expression:
    return reduce(logical_or, (element == value for value in test_elements), ZERO)


def _rint(a: Expression) -> Expression:
    """Halves go to the even neighbour."""
    below = floor(a)
    return below + ((a - below > 0.5) | (equal(a - below, 0.5) & equal(below % 2, 1)))


def _trunc(a: Expression) -> Expression:
    return sign(a) * floor(abs(a))


def _logaddexp(a: Operand, b: Operand) -> Expression:
    return join(lift(a) < b, b + log1p(exp(a - b)), a + log1p(exp(b - a)))


FUNCTIONS.update(
    positive=lift,
    real=lift,
    conjugate=lift,
    fabs=FUNCTIONS["absolute"],
    float_power=FUNCTIONS["power"],
    fmax=maximum,
    fmin=minimum,
    bitwise_and=logical_and,
    bitwise_or=logical_or,
    invert=logical_not,
    where=lambda condition, x, y: where(condition, x, y),
    select=_select,
    isin=_isin,
    isnan=lambda a: ~equal(a, a),
    isinf=lambda a: equal(abs(a), math.inf),
    isfinite=lambda a: abs(a) < math.inf,
    greater=lambda a, b: lift(b) < a,
    greater_equal=lambda a, b: lift(b) <= a,
    not_equal=lambda a, b: ~equal(a, b),
    logical_xor=lambda a, b: ~equal(logical_not(a), logical_not(b)),
    heaviside=lambda a, at_zero: where(lift(a) < 0, 0, where(lift(a) > 0, 1, at_zero)),
    ceil=lambda a: -floor(-a),
    trunc=_trunc,
    rint=_rint,
    round=lambda a, decimals=0: _rint(a * 10.0**decimals) / 10.0**decimals,
    floor_divide=lambda a, b: floor(lift(a) / b),
    remainder=lambda a, b: a - b * floor(lift(a) / b),
    fmod=lambda a, b: a - b * _trunc(lift(a) / b),
    copysign=lambda a, b: where(lift(b) < 0, -abs(a), abs(a)),
    cbrt=lambda a: sign(a) * abs(a) ** (1 / 3),
    hypot=lambda a, b: sqrt(a * a + b * b),
    exp2=lambda a: 2**a,
    log2=lambda a: log(a) * (1 / math.log(2)),
    log10=lambda a: log(a) * (1 / math.log(10)),
    logaddexp=_logaddexp,
    logaddexp2=lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) * (1 / math.log(2)),
    tan=lambda a: sin(a) / cos(a),
    arcsin=lambda a: _arctan2(a, sqrt((1 - a) * (1 + a))),
    arccos=lambda a: _arctan2(sqrt((1 - a) * (1 + a)), a),
    arctan2=_arctan2,
    arccosh=lambda a: log1p(a - 1 + sqrt((a - 1) * (a + 1))),
    arctanh=lambda a: 0.5 * (log1p(a) - log1p(-a)),
    sinc=lambda a: join(
        abs(a) < 1e-3,
        polynomial(square(math.pi * a), [1, -1 / 6, 1 / 120]),
        sin(math.pi * a) / (math.pi * a),
    ),
    deg2rad=lambda a: a * (math.pi / 180),
    radians=lambda a: a * (math.pi / 180),
    rad2deg=lambda a: a * (180 / math.pi),
    degrees=lambda a: a * (180 / math.pi),
    clip=_clip,
    interp=_interp,
    polyval=lambda p, x: polynomial(x, list(p)[::-1]),
    ones_like=lambda a: ONE,
    zeros_like=lambda a: ZERO,
)
