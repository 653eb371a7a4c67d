"""Integrals, sums and tables, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from pystatmodel.compiler import compute_compiled
from pystatmodel.expression import (
    Symbol,
    derivatives,
    evaluate,
    grid_sum,
    integrate,
    stable_log,
    tabulate,
)

X, Y, A, B = Symbol("x", column=True), Symbol("y", column=True), Symbol("a"), Symbol("b")
ROOT_TWO_PI, INF = math.sqrt(2 * math.pi), math.inf


def with_derivatives(expression):
    first, second = derivatives(expression, [A, B], "hessian")
    parts = [first.get(A), first.get(B), *(second.get(k) for k in ((A, A), (A, B), (B, B)))]
    return [expression, *(0 * A if part is None else part for part in parts)]


CASES = {
    "smooth": (np.exp(-A * X) * B, 0, 2, B * (1 - np.exp(-2 * A)) / A),
    "half line": (X**A * np.exp(-X / B), 0, INF, special.gamma(A + 1) * B ** (A + 1)),
    "whole line": (1 / ((X - A) ** 2 + B * B), -INF, INF, math.pi / B),
    "slow tail": (B * X ** -(A - 0.1), 1, INF, B / (A - 1.1)),
    "pole": (A * X ** (B - 1.2), 0, 1, A / (B - 0.2)),
    "moving jump": (np.where(X < A, B, X), 0, 3, A * B + (9 - A * A) / 2),
    "moving kink": (np.exp(-abs(X - A) / B), -INF, INF, 2 * B),
    "moving limit": (X * B, 0, A, A * A * B / 2),
    "nested": (integrate(np.exp(-((Y - X) ** 2) / (2 * B * B)), Y, -INF, INF) * X, 0, A,
               ROOT_TWO_PI * B * A * A / 2),
    "sum inside": (grid_sum(A * X**Y * B, Y, np.arange(20)), 0, 1,
                   A * B * sum(1 / k for k in range(1, 21))),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_integral_and_its_derivatives(name):
    body, lower, upper, exact = CASES[name]
    at, integral = {A: 1.4, B: 0.7}, integrate(body, X, lower, upper)
    expected = evaluate(with_derivatives(exact), at)
    found = compute_compiled(with_derivatives(integral), at)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-9)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(evaluate([integral], at)[0], expected[0], rtol=1e-9)


PEAKS = {
    "gaussian": (np.exp(-0.5 * ((X - A) / B) ** 2), lambda a, b: ROOT_TWO_PI * b),
    "two factors": (np.exp(-(X - A) * (A - X) / (-2 * B * B)), lambda a, b: ROOT_TWO_PI * b),
    "laplace": (np.exp(-abs(A - X) / B), lambda a, b: 2 * b),
    "in the logarithm": (
        np.exp(-0.5 * (np.log(X / A) * A / B) ** 2) * A / X,
        lambda a, b: ROOT_TWO_PI * b,
    ),
    "in the square": (
        2 * X * np.exp(-0.5 * ((X * X - A * A) / B) ** 2),
        lambda a, b: ROOT_TWO_PI * b,
    ),
}


@pytest.mark.parametrize("name", PEAKS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(position=st.floats(1, 30), log_width=st.floats(-4, -2))
def test_narrow_peak_on_a_wide_background(name, position, log_width):
    peak, area = PEAKS[name]
    width = 10**log_width
    integral = integrate(peak + 1e-4 * B, X, 1e-9, 1e4)
    found = compute_compiled([integral], {A: position, B: width})[0]
    assert found == pytest.approx(area(position, width) + width, rel=1e-8)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_infinite_ranges_have_no_scale(scale):
    integral = integrate(np.exp(-0.5 * ((X - A) / B) ** 2), X, -INF, INF)
    found = compute_compiled([integral], {A: 1e4 * scale, B: scale})[0]
    assert found == pytest.approx(ROOT_TWO_PI * scale, rel=1e-10)


def test_far_tail_does_not_underflow():
    found = compute_compiled([stable_log(integrate(np.exp(-X * X / 2), X, A, A + 1))], {A: 40})[0]
    assert found == pytest.approx(special.log_ndtr(-40) + math.log(ROOT_TWO_PI), abs=1e-9)


@pytest.mark.parametrize(("body", "lower", "upper"), [(1 / X, 1, INF), (X, 0, INF), (1 / X, 0, 1)])
def test_a_divergent_integral_is_no_number(body, lower, upper):
    assert not np.isfinite(compute_compiled([integrate(body, X, lower, upper)], {})[0])


def test_an_integral_for_each_row():
    y = np.linspace(0.5, 3, 11)
    found = compute_compiled([integrate(X**Y, X, 0, 1)], {Y: y})[0]
    np.testing.assert_allclose(found, 1 / (y + 1), rtol=1e-10)


def test_table_of_a_convolution():
    product = np.exp(-0.5 * ((X - Y) / B) ** 2 - 0.5 * (Y - A) ** 2)
    table = tabulate(stable_log(integrate(product, Y, -INF, INF)), X, -10, 10)
    exact = np.log(ROOT_TWO_PI * B / np.sqrt(1 + B * B)) - (X - A) ** 2 / (2 + 2 * B * B)
    at = {A: 0.3, B: 0.7, X: np.linspace(-10, 10, 23)}
    expected = np.broadcast_arrays(*evaluate(with_derivatives(exact), at))
    np.testing.assert_allclose(compute_compiled(with_derivatives(table), at), expected, atol=1e-6)
