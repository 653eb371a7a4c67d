"""The linear algebra of fits with many per-bin parameters."""

import numpy as np
import pytest
from workspaces import large_workspace, modifier

import pystatmodel as psm
from pystatmodel.fitting.factors import factorise


@pytest.fixture(scope="module")
def fit():
    workspace = large_workspace(channels=3, bins=150, samples=5, systematics=20, share=0.3)
    for k, channel in enumerate(workspace["channels"]):
        last = channel["samples"][-1]
        last["modifiers"].append(modifier(f"own{k}", "shapesys", [0.1 * n for n in last["data"]]))
    return psm.load_histfactory(workspace).fit()


def test_a_large_fit_has_the_inverse_hessian_as_covariance(fit):
    assert fit.valid
    gradient, hessian = fit.likelihood.gradient(fit.values), fit.likelihood.hessian(fit.values)
    assert gradient @ np.linalg.solve(hessian, gradient) < 1e-8
    errors = np.array(list(fit.errors.values()))
    difference = (fit.covariance - np.linalg.inv(hessian)) / np.outer(errors, errors)
    assert abs(difference).max() < 1e-3


def test_elimination_agrees_with_plain_cholesky(fit):
    hessian = fit.likelihood.hessian(fit.values)
    unit = hessian / np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    factor, vector = factorise(unit), np.sin(np.arange(len(unit)))
    np.testing.assert_allclose(unit @ factor.solve(vector), vector, atol=1e-10)
    root = factor.inverse_root()
    np.testing.assert_allclose(root.T @ root @ unit, np.eye(len(unit)), atol=1e-10)
    least = np.linalg.eigvalsh(unit)[0]
    assert factorise(unit, -0.99 * least).pivot > 0 > factorise(unit, -1.01 * least).pivot
