"""Each function that users can apply: value against NumPy or SciPy, derivatives, machine code."""

import pickle

import numpy as np
import pytest
from scipy import special

import pystatmodel as psm
from pystatmodel.compiler import compute_compiled
from pystatmodel.expression import Symbol, derivatives, evaluate, graph

X, Y = Symbol("x", column=True), Symbol("y", column=True)
LINE = np.concatenate([np.linspace(-6.03, 6.1, 41), [1e-9, -1e-5, 0.0999, 0.24, 0.26]])
POSITIVE, UNIT = np.geomspace(0.02, 40, 37), np.linspace(0.03, 0.97, 21)

UNARY = {
    **dict.fromkeys(
        [
            *(np.exp, np.expm1, np.exp2, np.sin, np.cos, np.arctan, np.sinh, np.cosh, np.tanh),
            *(np.arcsinh, np.square, np.negative, np.sinc, np.radians, np.degrees),
            *(special.erf, special.erfc, special.erfcx, special.ndtr, special.log_ndtr),
            *(special.expit, special.log_expit, special.exprel, special.dawsn),
        ],
        LINE,
    ),
    **dict.fromkeys(
        [
            *(np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.reciprocal, np.absolute),
            *(special.gammaln, special.gamma, special.digamma),
            *(special.i0, special.i1, special.k0, special.k1, special.j0, special.j1),
        ],
        POSITIVE,
    ),
    **dict.fromkeys(
        [np.arcsin, np.arccos, np.arctanh, np.tan, special.logit, special.ndtri, special.erfinv],
        UNIT,
    ),
    special.erfcinv: UNIT,
    np.arccosh: 1.1 + POSITIVE,
}
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.hypot, np.maximum, np.minimum),
    *(
        np.arctan2,
        np.logaddexp,
        np.logaddexp2,
        special.xlogy,
        special.xlog1py,
        special.betaln,
        special.beta,
    ),
]


def check_derivatives(expression, at, tolerance=2e-6):
    """First derivatives against differences of the value, second against those of the first."""
    inputs = list(at)
    first, second = derivatives(expression, inputs, "hessian")
    zero = graph.ZERO
    for j, b in enumerate(inputs):
        step = 1e-5 * np.minimum(1, 1e-2 + abs(at[b]))
        pairs = [(expression, first.get(b, zero))]
        pairs += [(first.get(a, zero), second.get((a, b), zero)) for a in inputs[: j + 1]]
        for function, slope in pairs:
            up, down = (evaluate([function], {**at, b: at[b] + s})[0] for s in (step, -step))
            exact = compute_compiled([slope], at)[0]
            noise = 1e-14 * (abs(up) + 1) / step
            assert np.all(abs((up - down) / (2 * step) - exact) <= tolerance * abs(exact) + noise)


@pytest.mark.parametrize("function", UNARY, ids=lambda f: f.__name__)
def test_unary(function):
    points, expression = UNARY[function], function(X)
    for evaluator in (evaluate, compute_compiled):
        found = evaluator([expression], {X: points})[0]
        np.testing.assert_allclose(found, function(points), rtol=2e-13, atol=1e-15)
    check_derivatives(expression, {X: points})


@pytest.mark.parametrize("name", ["legendre", "chebyt", "hermite", "hermitenorm", "laguerre"])
def test_orthogonal_polynomials(name):
    function = getattr(special, f"eval_{name}")
    for degree in (0, 1, 2, 7):
        found = compute_compiled([function(degree, X)], {X: LINE})[0]
        np.testing.assert_allclose(found, function(degree, LINE), rtol=1e-12, atol=1e-14)
    with pytest.raises(ValueError, match="whole number"):
        function(1.5, X)


def test_options_that_expressions_lack_are_named():
    with pytest.raises(TypeError, match=r"numpy.interp takes .*period"):
        np.interp(X, [0, 1], [0, 1], period=2)


@pytest.mark.parametrize("function", BINARY, ids=lambda f: f.__name__)
def test_binary(function):
    at = dict(zip((X, Y), np.random.default_rng(1).uniform(0.2, 4, (2, 30)), strict=True))
    found = compute_compiled([function(X, Y)], at)[0]
    np.testing.assert_allclose(found, function(at[X], at[Y]), rtol=1e-13, atol=1e-15)
    check_derivatives(function(X, Y), at)
    check_derivatives(function(X, X * 1.5), {X: at[X]})


@pytest.mark.parametrize("cpu", ["host", "baseline"])
@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.expm1, special.erfc])
def test_every_kind_of_double(function, cpu, monkeypatch):
    monkeypatch.setenv("PYSTATMODEL_CPU", cpu)
    sizes = np.concatenate([np.geomspace(5e-324, 1e308, 4000), np.linspace(0, 760, 4001)])
    points = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan, 1.0, -1.0]])
    with np.errstate(all="ignore"):
        expected = function(points)
    found = compute_compiled([function(X)], {X: points})[0]
    tolerance = 3e-13 if function is special.erfc else 2e-15
    floor = 1e-308 if function is special.erfc else 1e-323
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=floor)


def test_steps_and_logic_equal_numpy():
    x, y = (g.ravel() for g in np.meshgrid([-2.5, -1, 0, 0.5, 2, 3], [-2, -0.5, 1, 2, 3]))

    def functions(a, b):
        return [
            *(np.floor(a), np.ceil(a), np.trunc(a), np.sign(a), a // b, a % b, a**b),
            *(np.copysign(a, b), np.heaviside(a, b), np.clip(a, -1, 2), np.arctan2(a, b)),
            np.where((a < b) & ~(a >= 0) | np.equal(a, b), a, 7),
            np.interp(a, [-2, 0, 2.5], [1, 3, 2]),
            np.interp(a, [-2, 0, 2.5], [1, 3, 2], left=0, right=-1),
            *(np.polyval([2, 0, -1], a), np.rint(a), np.round(a / 7, 1), np.fmod(a, b)),
            *(
                np.select([a < 0, a < b], [b, 5], a),
                np.isin(a, [-1, 2]),
                np.clip(a, a_min=0, a_max=None),
            ),
            *(np.isnan(np.sqrt(a)), np.isinf(1 / a), np.isfinite(1 / a)),
        ]

    with np.errstate(all="ignore"):
        expected = functions(x, y)
    for evaluator in (evaluate, compute_compiled):
        np.testing.assert_allclose(evaluator(functions(X, Y), {X: x, Y: y}), expected, atol=1e-14)


@pytest.mark.parametrize("sigma", [0.0, 1e-4, 0.3, 5.0])
@pytest.mark.parametrize("gamma", [1e-9, 1e-3, 1.0])
def test_voigt_profile(sigma, gamma):
    x = np.concatenate([[0], np.geomspace(1e-3, 1e4, 200)])
    found = compute_compiled([special.voigt_profile(X, Y, gamma)], {X: x, Y: sigma})[0]
    np.testing.assert_allclose(found, special.voigt_profile(x, sigma, gamma), rtol=1e-8)


def test_a_branch_not_taken_does_not_spoil_derivatives():
    check_derivatives(
        np.where(X > 0, np.sqrt(X) * np.log(X * Y), Y * Y),
        {X: np.array([-2.0, -1, 1, 3]), Y: np.array([1.0, 2, 3, 4])},
    )


def test_misuse_is_explained():
    a = psm.Parameter("a", 1.0)
    with pytest.raises(TypeError, match=r"numpy\.where"):
        bool(a > 0)
    with pytest.raises(TypeError, match=r"numpy\.exp"):
        float(a)
    with pytest.raises(TypeError, match="zeta' cannot"):
        special.zeta(a)
    with pytest.raises(AttributeError, match="immutable"):
        a.value = 2


def test_deep_graphs_work_up_to_a_stated_limit():
    total = a = Symbol("a")
    for k in range(5000):
        total = total * 0.9999 + k % 3
    copy, b = pickle.loads(pickle.dumps((total, a)))
    assert evaluate([copy], {b: 2.0}) == evaluate([total], {a: 2.0})
    with pytest.raises(ValueError, match="nested at most"):
        for _ in range(graph.MAX_DEPTH):
            total = total + a
