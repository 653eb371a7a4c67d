"""What people type out of habit gives the right answer, or says what to type instead."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pystatmodel as psm

x = psm.Observable("x", 0, 10)
tag = psm.Category("tag", {"up": 1, "down": -1})
slope = psm.Parameter("slope", -0.3)
count = psm.Parameter("count", 500, bounds=(0, None))
model = psm.Exponential(x, slope).extended(count)


@pytest.fixture(scope="module")
def fit():
    return psm.Likelihood(model, model.sample(rng=1), ranges={x: [(0, 2), (6, 10)]}).fit()


@pytest.mark.parametrize(
    "is_up", [tag == "up", tag == 1, tag != "down", np.int64(1) == tag, 2 * tag + 1 == 3]
)
def test_equality_with_a_state_holds_event_by_event(is_up):
    for weight in (np.where(is_up, 3, 1), 1 + 2 * is_up):
        pdf = pickle.loads(pickle.dumps(psm.Formula(tag, weight)))
        assert pdf.integral({"tag": "up"}) == pytest.approx(0.75)


def test_equality_selects_a_parameter_for_each_event():
    jets = psm.Observable("jets")
    a, b = psm.Parameter("a", 0.0), psm.Parameter("b", 0.0)
    pdf = psm.Gaussian(psm.Observable("y"), np.where(jets == 0, a, b), 1)
    found = psm.Likelihood(pdf, {"jets": [0, 0, 1, 2], "y": [1.0, 2.0, 5.0, 7.0]}).fit()
    assert found.values == pytest.approx({"a": 1.5, "b": 6.0})


def test_equality_is_still_identity_to_python():
    assert x not in [0, None, "x", tag]
    assert x != 0
    assert (slope == -0.3) is False
    with pytest.raises(ValueError, match="'upp' is not a state"):
        np.where(tag == "upp", 1, 2)


def test_error_of_an_integral_includes_the_shape(fit):
    def in_window(k):
        return (np.exp(6 * k) - np.exp(2 * k)) / (np.exp(10 * k) - 1)

    found = fit.propagate(lambda v: v[count] * model.integral({x: (2, 6)}, v))
    assert found == pytest.approx(fit.propagate(count * in_window(slope)), rel=1e-6)


def test_a_function_is_propagated_within_the_bounds():
    rate = psm.Parameter("rate", 1.0, bounds=(0, None))
    found = psm.Likelihood(psm.Gaussian(psm.Observable("y"), rate, 2), -1.0).fit()
    values, errors = found.propagate(lambda v: np.sqrt(v[rate]) ** 2 * np.array([1, 3]))
    assert values == pytest.approx([0, 0])
    assert errors == pytest.approx([2, 6])


def test_results_make_tables_and_json(fit):
    table = pd.DataFrame({"value": fit.values, "error": fit.errors})
    assert table.loc["slope"].tolist() == [fit.values[slope], fit.errors[slope]]
    assert json.loads(json.dumps(fit.values)) == fit.values
    assert pickle.loads(pickle.dumps(fit.values)).get(slope) == fit.values["slope"]
    with pytest.raises(TypeError, match="cannot be changed"):
        fit.values["slope"] = 0


def test_a_fit_stands_for_its_values(fit):
    assert model.pdf(1.0, fit) == model.pdf(1.0, fit.values) != model.pdf(1.0)
    assert fit.likelihood.fit(start=fit).nll == pytest.approx(fit.nll)


def test_minos_of_some_parameters(fit):
    some, every = fit.likelihood.fit(minos=[slope]), fit.likelihood.fit(minos=True)
    assert list(some.minos) == ["slope"]
    assert tuple(some.minos[slope]) == pytest.approx(tuple(every.minos[slope]))
    assert "MINOS" in str(some)
    with pytest.raises(KeyError, match="minos=True"):
        fit.minos[slope]


def test_slips_name_their_cure(fit):
    with pytest.raises(TypeError, match="Mixture"):
        count * model + model
    with pytest.raises(TypeError, match="observable="):
        fit.plot(x)


def test_wrong_turn_on_fails_the_default_goodness_of_fit():
    rng, passed = np.random.default_rng(1), psm.Observable("passed")
    data = {"x": rng.uniform(0, 10, 3000)}
    data["passed"] = rng.random(3000) < 0.9 * stats.norm.cdf(data["x"], 3.6, 0.7)
    logistic = special.expit(psm.Parameter("a", 0.0) + psm.Parameter("b", 0.0) * x)
    found = psm.Likelihood(psm.Binomial(passed, 1, logistic), data).fit()
    assert psm.goodness_of_fit(found, toys=200, rng=1).p_value < 0.02


def test_chi_squared_is_not_drawn_down_its_left_tail():
    flat = psm.Uniform(x).extended(count)
    counts = np.random.default_rng(1).poisson(50, 100)
    found = psm.Likelihood(flat, (counts, np.linspace(0, 10, 101))).fit()
    assert psm.goodness_of_fit(found).plot().get_ylim()[0] > 1e-6


def test_default_bins_resolve_a_narrow_peak():
    peak = psm.Gaussian(x, psm.Parameter("mean", 5.0), 0.15)
    pdf = psm.Mixture([peak, psm.Uniform(x)], fractions=[0.7])
    ax = psm.Likelihood(pdf, pdf.sample(60, rng=1)).fit().plot()
    top = max(np.nanmax(line.get_ydata()) for line in ax.lines if line.get_label() == "Fit")
    assert top < 0.5 * 60


def test_a_drawn_scan_reaches_into_narrow_valleys():
    mean = psm.Parameter("mean", 3.1, bounds=(0.5, 9.5))
    pdf = psm.Mixture([psm.Gaussian(x, mean, 0.15), psm.Uniform(x)], yields=[2, 10])
    ax = psm.ProfileLikelihood(psm.Likelihood(pdf, [3.05, 3.11, 3.17, 7.0]), mean).plot()
    curve = max(ax.lines, key=lambda line: len(line.get_xdata()))
    points = np.linspace(2.9, 3.3, 50)

    def nll(m):
        return -np.log(2 * stats.norm.pdf([3.05, 3.11, 3.17], m, 0.15) + 1).sum()

    exact = [2 * (nll(m) - nll(3.11)) for m in points]
    assert np.interp(points, *curve.get_data()) == pytest.approx(exact, abs=0.15)
