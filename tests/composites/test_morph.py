import numpy as np
import pytest
from composites.checks import check_asimov, check_derivatives, check_pickle, check_sampling
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pystatmodel as psm

x = psm.Observable("x", -20, 20)
alpha = psm.Parameter("alpha", 0.3, bounds=(-1, 2))
KNOTS, MEANS, WIDTHS = [-1, 0, 2], [-3, 0, 2], [1, 1.5, 2]
PEAKS = {k: psm.Gaussian(x, m, s) for k, m, s in zip(KNOTS, MEANS, WIDTHS, strict=True)}
EDGES = np.linspace(-20, 20, 41)
TEMPLATES = {k: psm.Template(x, (np.diff(f.cdf(EDGES)) + 1e-3, EDGES)) for k, f in PEAKS.items()}
POINTS = np.linspace(-6, 6, 13)
VERTICAL, MOMENT = (psm.Morph(alpha, PEAKS, method=m) for m in ("vertical", "moment"))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(-1, 2))
def test_both_methods_against_closed_forms(value):
    each = [np.interp(value, KNOTS, stats.norm.pdf(p, MEANS, WIDTHS)) for p in POINTS]
    np.testing.assert_allclose(VERTICAL.pdf(POINTS, {alpha: value}), each, 1e-9)
    moved = stats.norm(np.interp(value, KNOTS, MEANS), np.interp(value, KNOTS, WIDTHS))
    np.testing.assert_allclose(MOMENT.pdf(POINTS, {alpha: value}), moved.pdf(POINTS), 1e-7)
    np.testing.assert_allclose(MOMENT.cdf(POINTS, {alpha: value}), moved.cdf(POINTS), 1e-7)


@pytest.mark.parametrize("method", ["vertical", "moment"])
@pytest.mark.parametrize("parts", ["peaks", "templates", "floating"])
def test_fits_toys_and_asimov_data(method, parts):
    floating = PEAKS | {2: psm.Gaussian(x, 2, psm.Parameter("width", 2, bounds=(1, 3)))}
    pdfs = {"peaks": PEAKS, "templates": TEMPLATES, "floating": floating}[parts]
    model = psm.Morph(alpha, pdfs, method=method)
    check_sampling(model)
    events = model.sample(2000, rng=1)["x"]
    unbinned = [] if (method, parts) == ("moment", "templates") else [events]
    for data in np.histogram(events, EDGES), *unbinned:
        likelihood = psm.Likelihood(model, data)
        check_derivatives(likelihood)
        check_asimov(likelihood, {"alpha": 1.2})
        check_pickle(likelihood)


def test_extended_pdfs_interpolate_their_counts():
    y = psm.Observable("y", 0, 2)
    down, up = (psm.Template(y, (c, [0, 1, 2])).extended(sum(c)) for c in ([10, 30], [50, 10]))
    likelihood = psm.Likelihood(psm.Morph(alpha, {0: down, 1: up}), ([20, 20], [0, 1, 2]))
    assert likelihood.nll() == pytest.approx(-stats.poisson.logpmf(20, [22, 24]).sum())
    assert likelihood.nll({alpha: -0.5}) == np.inf


@pytest.mark.parametrize("counts", [[30, 60, 30], [32, 60, 29]])
def test_a_minimum_at_a_knot(counts):
    y, edges = psm.Observable("y", 0, 3), [0, 1, 2, 3]
    contents = {-1: [4, 3, 2], 0: [3, 4, 3], 2: [2, 3, 4]}
    model = psm.Morph(alpha, {k: psm.Template(y, (c, edges)) for k, c in contents.items()})
    fit = psm.Likelihood(model.extended(psm.Parameter("n", 100)), (counts, edges)).fit()
    assert fit.valid
    assert fit.values[alpha] == pytest.approx(0, abs=1e-3)
    assert fit.values["n"] == pytest.approx(sum(counts), abs=0.05)


def test_bad_input():
    with pytest.raises(ValueError, match="'vertical' or 'moment'"):
        psm.Morph(alpha, PEAKS, method="horizontal")
    with pytest.raises(TypeError, match="two or more"):
        psm.Morph(alpha, {0: PEAKS[0]})
    with pytest.raises(ValueError, match="extended"):
        psm.Morph(alpha, {0: PEAKS[0], 1: PEAKS[2].extended(5)})
