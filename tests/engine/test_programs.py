"""Compiled sums over rows: against NumPy, for any size, batch, processor and thread count."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pystatmodel.compiler import BoundProgram, Program, Table, form
from pystatmodel.compiler.kernel import sum_kernel
from pystatmodel.expression import Symbol, evaluate, row_sum
from pystatmodel.expression.operations import add_up, bend

X = Symbol("x", column=True)
INPUTS = A, B, C = [Symbol(name) for name in "abc"]
ROOT = A * C - row_sum(np.log(A * np.exp(-B * X) / (1 + B) + C * X * X))
POINT = np.array([[1.3, 0.4, 0.7]])


def bound(roots, tables, inputs=INPUTS, **options):
    forms = [form([root], lambda _: True) for root in roots]
    return BoundProgram(Program(forms, inputs, {}, **options), tables)


def bind(*arguments):
    return bound(*arguments).outputs


def single(x):
    return Table.single({X: x}, len(x))


def differences(function, point, step=1e-5):
    shifts = step * np.eye(point.shape[1])
    return (function(point + shifts) - function(point - shifts)) / (2 * step)


def check_against_numpy(root, x, inputs=INPUTS, point=POINT):
    program, n = bind([root], [single(x)], inputs), len(inputs)
    found = program("hessian", point)[0]
    expected = evaluate([root], {X: x, **dict(zip(inputs, point[0], strict=True))})[0]
    assert found[0] == pytest.approx(expected, rel=1e-12, abs=1e-12)
    assert program("value", point)[0, 0] == pytest.approx(expected, rel=1e-12, abs=1e-12)
    np.testing.assert_allclose(
        program("gradient", point)[0], found[: n + 1], rtol=1e-11, atol=1e-11
    )
    slopes = differences(lambda p: program("hessian", p)[:, : n + 1], point)
    numeric = np.concatenate([slopes[:, 0], slopes[:, 1:].ravel()])
    np.testing.assert_allclose(found[1:], numeric, rtol=1e-6, atol=1e-7 * (1 + abs(found).max()))


@pytest.mark.parametrize("cpu", ["host", "baseline"])
@pytest.mark.parametrize("rows", [0, 1, 3, 7, 8, 9, 1000, 8192, 20001])
def test_any_number_of_rows(rows, cpu, monkeypatch):
    monkeypatch.setenv("PYSTATMODEL_CPU", cpu)
    check_against_numpy(ROOT, np.random.default_rng(rows).uniform(0, 3, rows))


def expressions(leaves):
    def extend(inner):
        unary = st.sampled_from(
            [np.sin, np.tanh, np.square, lambda e: np.log(2 + e * e), lambda e: np.exp(-e * e)]
        )
        binary = st.sampled_from(
            [np.add, np.subtract, np.multiply, lambda e, f: e / (1 + f * f),
             lambda e, f: np.where(X > 1, e, f), lambda e, f: np.log(1 + e * e + f * f)]
        )  # fmt: skip
        return st.builds(lambda f, e: f(e), unary, inner) | st.builds(
            lambda f, e, g: f(e, g), binary, inner, inner
        )

    return st.recursive(st.sampled_from(leaves), extend, max_leaves=10)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    body=expressions([X, A, B, C, A * B, A + X, B * C * X]),
    outer=expressions([A, B, Symbol("total")]),
)
def test_random_formulas(body, outer):
    from pystatmodel.expression import substitute, symbols

    total = row_sum(body) / 10
    changes = {s: total if s.name == "total" else 0.5 for s in symbols(outer) if s not in INPUTS}
    check_against_numpy(total + substitute(outer, changes), np.linspace(0.1, 2.3, 11))


def test_many_parameters_in_one_sum():
    inputs = [Symbol(f"p{k}") for k in range(24)]
    parts = (n * np.exp(-((X - m) ** 2)) for n, m in zip(inputs[::2], inputs[1::2], strict=True))
    rng = np.random.default_rng(2)
    root = row_sum(np.log(add_up(parts)))
    x, point = rng.uniform(0, 3, 301), rng.uniform(0.5, 3, (1, 24))
    check_against_numpy(root, x, inputs, point)
    each = root.args[0]
    masked = row_sum(np.where(X > 1, X * np.log((X - 1) * each.args[0] / inputs[1]), inputs[0]))
    check_against_numpy(np.sin(masked / 500), x, inputs, point)
    outer = bind([row_sum(bend(each, X))], [single(x[:3])], inputs)("outer", point)[0, 25:]
    scores = np.array(
        [bind([root], [single([v])], inputs)("gradient", point)[0, 1:] for v in x[:3]]
    )
    np.testing.assert_allclose(outer.reshape(24, 24), (scores.T * x[:3]) @ scores, rtol=1e-10)


def test_a_branch_that_no_row_takes_does_not_spoil_derivatives():
    root = row_sum(np.where(X > 5, X * np.sqrt(A - 2), B * C * X))
    check_against_numpy(root, np.linspace(0, 3, 10))


def test_outer_product_of_scores():
    x, each = np.linspace(0, 3, 50), np.log(A * np.exp(-B * X) / (1 + B) + C * X * X)
    found = bind([row_sum(bend(each, X) - each)], [single(x)])("outer", POINT)[0, 4:]

    def rows(points):
        return np.array(
            [evaluate([each], {X: x, **dict(zip(INPUTS, p, strict=True))})[0] for p in points]
        )

    scores = differences(rows, POINT)
    np.testing.assert_allclose(found.reshape(3, 3), (scores * x) @ scores.T, rtol=1e-8)


def test_sums_do_not_depend_on_the_thread_count(monkeypatch):
    program = bind([ROOT], [single(np.random.default_rng(3).uniform(0, 3, 700_003))])
    results = []
    for threads in "1237":
        monkeypatch.setenv("PYSTATMODEL_THREADS", threads)
        results.append(program("hessian", np.concatenate([POINT, 2 * POINT])))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_batch_equals_its_datasets():
    x = np.random.default_rng(4).uniform(0, 3, 60)
    table = Table({X: x}, np.array([0, 13, 13, 14, 60]))
    which, points = np.array([3, 1, 0, 2, 3]), POINT * np.arange(1, 6)[:, None]
    found = bind([ROOT], [table])("hessian", points, which)
    for row, point, d in zip(found, points, which, strict=True):
        assert np.array_equal(row, bind([ROOT], [table.dataset(d)])("hessian", point[None])[0])


def test_alike_formulas_share_a_kernel_and_may_be_sparse():
    inputs = [A, *(Symbol(f"s{k}") for k in range(30))]
    roots = [row_sum(np.sin(A * s + X * (k + 2.25))) for k, s in enumerate(inputs[1:])]
    tables = [single(np.linspace(0, 1, k + 1)) for k in range(30)]
    point, before = np.linspace(1, 2, 31)[None], sum_kernel.cache_info().misses
    dense, sparse = (bound(roots, tables, inputs, sparse=s) for s in (False, True))
    matrix = dense("hessian", point)[2][0]
    assert sum_kernel.cache_info().misses == before + 1
    assert np.array_equal(sparse("hessian", point)[2][0].toarray(), matrix)
    numeric = differences(lambda p: dense("hessian", p)[1], point)
    np.testing.assert_allclose(matrix, numeric, atol=1e-6)
