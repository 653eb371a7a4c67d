import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pystatmodel as psm
from pystatmodel.expression import evaluate, lift
from pystatmodel.formats.hs3.document import Document
from pystatmodel.formats.hs3.draft import Draft
from pystatmodel.formats.hs3.parsing import MAX_BRACKETS, MAX_LENGTH
from pystatmodel.formats.nodes import Node

A, B = psm.Parameter("a", 0.7), psm.Parameter("b", 2.5)


def read(functions, name):
    values = [{"name": p.name, "value": p.value} for p in (A, B)]
    root = {
        "metadata": {"hs3_version": "0.2"},
        "functions": functions,
        "parameter_points": [{"name": "start", "parameters": values}],
    }
    document = Document(Node(root, "file"))
    document.configure(Node({}, "analysis"))
    return document.named(name), {document.named(p.name): p.value for p in (A, B)}


def value_of(text):
    expression, values = read([{"name": "f", "type": "generic_function", "expression": text}], "f")
    return evaluate([expression], values)[0]


def there_and_back(expression):
    draft = Draft([A, B])
    name = draft.function(expression)
    return read(draft.sections["functions"], name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2/3", 2 / 3),
        ("1.234E2 + .5e-1 + 3.", 126.45),
        ("-b^2", -6.25),
        ("2^3^2", 512),
        ("2**-1 * b", 1.25),
        ("8 - 4 - 2 + 12/6/2", 3),
        ("PI * EULER + TRUE + FALSE", math.pi * math.e + 1),
        ("a < 1 && b <= 2 || !(a >= 1)", 1),
        ("a === 0.7 ? b !== 2.5 ? 1 : 2 : 3", 2),
        ("a > 1 ? 1 : b > 1 ? 2 : 3", 2),
        ("1 + a < b == 1", 1),
        ("min(a, b) * max(a,b) + abs(-a) + pow(b, a)", 1.75 + 0.7 + 2.5**0.7),
        ("asin(a) + acos(a) + atan(tan(a))", math.pi / 2 + 0.7),
        ("TMath::Exp(-a) * TMath::Power(b, 2) / TMath::Pi()", math.exp(-0.7) * 6.25 / math.pi),
        ("TMath::Erf(a) + std::erfc(a)", 1),
        ("TMath::Gamma(b) + TMath::Gamma(b, a)", math.gamma(2.5) + special.gammainc(2.5, 0.7)),
        ("TMath::Gaus(a, 1, b, true)", stats.norm.pdf(0.7, 1, 2.5)),
        ("TMath::Voigt(a, 1, b)", special.voigt_profile(0.7, 1, 1.25)),
        ("TMath::BreitWigner(a, 1, b)", stats.cauchy.pdf(0.7, 1, 1.25)),
        ("TMath::Poisson(3, b) + TMath::Sign(b, -a)", stats.poisson.pmf(3, 2.5) - 2.5),
        ("a^1e300", 0),
        pytest.param(" + ".join(["a * b"] * 3000), 5250, id="long"),
    ],
)
def test_value(text, expected):
    assert value_of(text) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends too soon"),
        ("a +", "ends too soon"),
        ("a b", "wrong at character 3"),
        ("a.real", "wrong at character 2"),
        ("a; b", "wrong at character 2"),
        ("print('a')", "wrong at character 7"),
        ("print(a)", "'print' is not among those allowed"),
        ("exp(a, b)", "takes 1 arguments, not 2"),
        ("A", "no variable or function 'A'. Did you mean 'a'"),
        ("2 * f", "'f' is defined in terms of itself"),
        pytest.param("a+" * MAX_LENGTH, "the limit is", id="long"),
        pytest.param("(" * (MAX_BRACKETS + 1) + "a", "nested more than", id="deep"),
    ],
)
def test_refusal(text, message):
    with pytest.raises(ValueError, match=f"at /functions/0/expression: .*{message}"):
        value_of(text)


UNARY = [
    np.negative, np.abs, np.square, np.reciprocal, np.sqrt, np.exp, np.log, np.sin, np.tanh,
    np.arctan, np.arcsinh, np.floor, np.sign, np.log1p, special.erf, special.gammaln,
    special.expit, lambda u: ~(u < 1),
]  # fmt: skip
BINARY = [
    np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.less, np.greater_equal,
    np.logaddexp, lambda u, v: np.where((u < v) | (v < 0) & (u > 1), u, v - 1),
]  # fmt: skip
EXPRESSIONS = st.recursive(
    st.sampled_from([A, B, A, B, lift(-3), lift(0.1), lift(1e-7), lift(2)]),
    lambda inner: (
        st.builds(lambda f, u: f(u), st.sampled_from(UNARY), inner)
        | st.builds(lambda f, u, v: f(u, v), st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(EXPRESSIONS)
def test_any_expression_keeps_its_value(expression):
    loaded, values = there_and_back(expression)
    expected = evaluate([expression], {A: A.value, B: B.value})[0]
    np.testing.assert_allclose(evaluate([loaded], values)[0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: special.erfcx(a - b) + special.erfcx(30 * b),
        lambda a, b: special.voigt_profile(a, b, 0.3),
        lambda a, b: special.gammainc(a, b) + 2 * special.gammaincc(b, a),
        lambda a, b: special.betainc(b, 3, a) + special.ndtri(a) + special.psi(b),
        lambda a, b: special.kve(a, b) + special.iv(a, b) + special.jv(b, a) + special.gamma(b),
    ],
)
def test_special_functions(function):
    loaded, values = there_and_back(function(A, B))
    assert evaluate([loaded], values)[0] == pytest.approx(function(0.7, 2.5), rel=1e-11)


def test_a_deep_graph_with_shared_parts_stays_small():
    expression, expected = A, 0.7
    for _ in range(3000):
        expression, expected = (
            np.sin(expression) + expression / B,
            math.sin(expected) + expected / 2.5,
        )
    loaded, values = there_and_back(expression)
    assert evaluate([loaded], values)[0] == pytest.approx(expected)
