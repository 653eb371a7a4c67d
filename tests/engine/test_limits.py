"""Models past the stated limits are refused before the long work begins."""

import numpy as np
import pytest

import pystatmodel as psm
from pystatmodel.compiler import kernel
from pystatmodel.expression import Symbol, derivatives
from pystatmodel.expression.operations import add_up

X = psm.Observable("x", 0, 1)


def test_deeply_nested_pdfs():
    model = psm.Uniform(X)
    with pytest.raises(ValueError, match="nested at most 100"):
        for _ in range(101):
            model = psm.Mixture([model, psm.Uniform(X)], fractions=[0.5])


def test_integrals_in_many_variables():
    xs = [psm.Observable(f"x{k}", 0, 1) for k in range(7)]
    with pytest.raises(ValueError, match="limit is 6 variables"):
        psm.Formula(xs, np.exp(-(sum(xs) ** 2))).pdf(dict.fromkeys(xs, 0.5))


def test_long_formulas():
    with pytest.raises(ValueError, match="at most 100000 operations"):
        kernel.form([add_up(X * (k + 2.5) for k in range(34_000))], lambda _: False)


def test_too_many_second_derivatives(monkeypatch):
    monkeypatch.setitem(derivatives.__globals__, "MAX_NODES", 1000)
    inputs = [Symbol(f"c{k}") for k in range(40)]
    with pytest.raises(ValueError, match="40 parameters has over 500 terms"):
        derivatives(np.log(add_up(inputs)), inputs, "hessian")
