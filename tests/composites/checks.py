"""Checks that every kind of PDF has to pass."""

import pickle

import numpy as np
import pytest
from scipy import stats


def check_derivatives(likelihood, values=None, rtol=2e-5):
    """The gradient and the Hessian equal finite differences."""
    names = [p.name for p in likelihood.free_parameters]
    centre = {p.name: p.value for p in likelihood.free_parameters} | (values or {})
    hessian = likelihood.hessian(centre)
    scales = 1 / np.sqrt(abs(np.diag(hessian)) + 1)
    slopes, bends = [], []
    for name, step in zip(names, 1e-3 * scales, strict=True):
        up, down = (centre | {name: centre[name] + s} for s in (step, -step))
        slopes.append((likelihood.nll(up) - likelihood.nll(down)) / (2 * step))
        bends.append((likelihood.gradient(up) - likelihood.gradient(down)) / (2 * step))
    np.testing.assert_allclose(likelihood.gradient(centre) * scales, slopes * scales, rtol, rtol)
    outer = np.outer(scales, scales)
    np.testing.assert_allclose(hessian * outer, np.array(bends) * outer, rtol, rtol)


def check_asimov(likelihood, values):
    """A fit to Asimov data returns the values at which they were made."""
    fit = likelihood.asimov(values).fit()
    assert fit.valid
    for name, value in values.items():
        assert fit.values[name] == pytest.approx(value, abs=2e-3 * fit.errors[name])


def check_sampling(pdf, size=4000):
    drawn = pdf.sample(size, rng=5)[pdf.variables[0].name]
    assert stats.kstest(drawn, pdf.cdf).pvalue > 1e-3


def check_pickle(likelihood):
    assert pickle.loads(pickle.dumps(likelihood)).nll() == pytest.approx(likelihood.nll(), 1e-13)
