"""Composite PDFs in one and several dimensions, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

import pystatmodel as psm

X, Y, Z = psm.Observable("x", 0, 1), psm.Observable("y", 1, 2), psm.Observable("z", -1, 1)
LINE = psm.Observable("line")
TAG = psm.Category("tag", {"plus": 1, "minus": -1})


def test_formula_in_two_and_three_observables():
    flat = psm.Formula([X, Y], X * Y + X * X)
    assert flat.pdf({"x": 0.5, "y": 1.2}) == pytest.approx(0.85 / (0.75 + 1 / 3), rel=1e-10)
    solid = psm.Formula([X, Y, Z], np.exp(-X * Y) * (2 + Z * X))
    norm = integrate.tplquad(lambda z, y, x: np.exp(-x * y) * (2 + z * x), 0, 1, 1, 2, -1, 1)[0]
    point = {"x": 0.3, "y": 1.5, "z": 0.5}
    assert solid.pdf(point) == pytest.approx(np.exp(-0.45) * 2.15 / norm, rel=1e-9)
    events = solid.sample(40_000, rng=1)
    for name in "xyz":
        assert stats.kstest(events[name][:2000], solid.marginal(name).cdf).pvalue > 0.003
    product = integrate.tplquad(
        lambda z, y, x: x * z * np.exp(-x * y) * (2 + z * x), 0, 1, 1, 2, -1, 1
    )
    assert np.mean(events["x"] * events["z"]) == pytest.approx(product[0] / norm, abs=0.005)


def test_a_narrow_ridge_is_sampled_and_normalised():
    ridge = psm.Formula([X, Y], np.exp(-0.5 * ((Y - 1.25 - X / 2) / 0.004) ** 2))
    assert ridge.pdf({"x": 0.5, "y": 1.5}) == pytest.approx(stats.norm.pdf(0, 0, 0.004), rel=1e-8)
    events = ridge.sample(20_000, rng=2)
    assert stats.kstest((events["y"] - 1.25 - events["x"] / 2) / 0.004, "norm").pvalue > 0.003
    assert stats.kstest(events["x"], "uniform").pvalue > 0.003


def test_conditional_product_and_its_marginal():
    model = psm.Product([psm.Gaussian(LINE, 0, Y), psm.Uniform(Y)])
    expected = integrate.quad(lambda y: stats.norm.pdf(0.7, 0, y), 1, 2)[0]
    assert model.marginal(LINE).pdf(0.7) == pytest.approx(expected, rel=1e-9)
    assert model.var() == pytest.approx({"line": 7 / 3, "y": 1 / 12}, rel=1e-8)
    inside = integrate.quad(lambda y: stats.norm.cdf(1, 0, y) - 0.5, 1, 1.5)[0]
    assert model.integral({LINE: (0, 1), Y: (1, 1.5)}) == pytest.approx(inside, rel=1e-9)
    events = model.sample(20_000, rng=3)
    assert stats.kstest(events["line"] / events["y"], "norm").pvalue > 0.003


def test_overlapping_factors_are_renormalised_together():
    model = psm.Product([psm.Formula(X, X), psm.Exponential(X, -2)])
    norm = integrate.quad(lambda x: x * np.exp(-2 * x), 0, 1)[0]
    assert model.pdf(0.4) == pytest.approx(0.4 * np.exp(-0.8) / norm, rel=1e-10)
    t = psm.Observable("t", 0)
    open_ended = psm.Product([psm.Formula(t, 1 - np.exp(-t)), psm.Exponential(t, -1)])
    assert open_ended.mean() == pytest.approx(1.5, rel=1e-9)


def test_a_narrow_feature_that_vanishes_at_its_landmark():
    wide = psm.Observable("wide", 0, 1e4)
    model = psm.Formula(wide, 1e-4 + 1e6 * wide * np.exp(-1e3 * wide))
    assert model.pdf(5000) == pytest.approx(0.5e-4, rel=1e-8)


def test_narrow_peaks_at_places_that_cannot_be_solved_for():
    wide, root = psm.Observable("wide", 0, 1000), np.sqrt(2 * np.pi)
    hidden = np.exp(-0.5 * ((wide + np.sqrt(wide) - 420) / 0.01025) ** 2) / (0.01 * root)
    assert psm.Formula(wide, 1e-3 + hidden).pdf(500) == pytest.approx(0.5e-3, rel=1e-8)
    comb = np.exp(-0.5 * (np.sin(wide / 100 - 1) / 1e-4) ** 2) / (0.03 * root)
    assert psm.Formula(wide, 1e-3 + comb).pdf(200) == pytest.approx(0.5e-3, rel=1e-8)


def test_distribution_function_far_from_the_peak():
    model = psm.Formula(LINE, np.exp(-0.5 * (LINE - 3) ** 2))
    assert model.cdf([-1e30, -5, 3, 1e15, 1e30]) == pytest.approx(
        [0, stats.norm.cdf(-8), 0.5, 1, 1]
    )
    assert model.ppf([1e-20, 0.999]) == pytest.approx(stats.norm.ppf([1e-20, 0.999], 3))


def test_a_cycle_of_conditions_raises():
    with pytest.raises(ValueError, match="cycle"):
        psm.Product([psm.Gaussian(X, Y, 1), psm.Gaussian(Y, X, 1)])


def test_a_category_is_summed_over():
    model = psm.Formula([X, TAG], 1 + 0.5 * TAG * X)
    assert model.integral({TAG: "plus"}) == pytest.approx(0.625)
    assert model.pdf({"x": [1, 1], "tag": ["plus", "minus"]}) == pytest.approx([0.75, 0.25])
    assert np.mean(model.sample(20_000, rng=4)["tag"] == "plus") == pytest.approx(0.625, abs=0.012)
    with pytest.raises(ValueError, match="'zero' is not a state of category 'tag'"):
        model.pdf({"x": 1, "tag": "zero"})


def test_fractions_may_depend_on_a_conditional_column():
    model = psm.Mixture([psm.Gaussian(LINE, -5, 1), psm.Gaussian(LINE, 5, 1)], fractions=[X])
    events = model.sample(given={"x": np.tile([0.1, 0.8], 10_000)}, rng=5)
    assert (events["line"].reshape(-1, 2) < 0).mean(axis=0) == pytest.approx([0.1, 0.8], abs=0.015)


def test_a_negative_part_is_allowed_where_the_total_is_not_negative():
    share = psm.Parameter("share", -0.05)
    model = psm.Mixture([psm.Gaussian(X, 0.37, 0.05), psm.Uniform(X)], fractions=[share])
    events = model.sample(20_000, rng=6)["x"]
    assert stats.kstest(events, model.cdf).pvalue > 0.003
    narrow = psm.Mixture([psm.Gaussian(X, 0.37, 1e-5), psm.Uniform(X)], fractions=[share])
    assert psm.Likelihood(narrow, [0.1, 0.9]).nll() == np.inf


def test_a_dip_between_grid_points_is_found_and_a_touch_is_allowed():
    depth = psm.Parameter("depth", 0.0)
    likelihood = psm.Likelihood(psm.Formula(X, X * X - 0.62 * X + 0.0961 - depth), [0.1, 0.9])
    assert np.isfinite(likelihood.nll())
    assert likelihood.nll({depth: 1e-9}) == np.inf


def test_arguments_may_hold_the_variable_and_the_variable_may_be_an_expression():
    x = psm.Observable("x", 100, 1000)
    assert psm.Gaussian(x, 200, 0.07 * x + 2).pdf(200) == pytest.approx(0.0245636, rel=1e-5)
    assert psm.Gaussian(X - 0.2, 0.3, 0.1).pdf(0.4) == pytest.approx(
        psm.Gaussian(X, 0.5, 0.1).pdf(0.4)
    )


def test_a_new_formula_does_not_inherit_the_old_shortcuts():
    class Skewed(psm.Gaussian):
        def formula(self, x, mean, sigma):
            return super().formula(x, mean, sigma) * x

    assert integrate.quad(Skewed(X, 0.5, 0.2).pdf, 0, 1)[0] == pytest.approx(1)


def test_moments_that_do_not_exist_are_no_numbers():
    assert np.isnan(psm.BreitWigner(LINE, 0, 1).mean())
    with pytest.raises(ValueError, match="integral over the range is zero or infinite"):
        psm.Formula(LINE, 1 + 0 * LINE + np.exp(-LINE * LINE)).pdf(0)


def test_copies_keep_the_identity_of_other_parameters():
    mean, sigma, a = (psm.Parameter(name, 0.5) for name in ("mean", "sigma", "a"))
    model = psm.Gaussian(X, mean, sigma)
    fixed = model.fix({"mean": 0.2})
    assert fixed.free_parameters == (sigma,) and model.parameters == (mean, sigma)
    assert fixed.parameters[0] is model.fix({mean: 0.2}).parameters[0]
    assert fixed.free(mean).parameters[0].value == 0.2
    assert model.replace({mean: 2 * a}).pdf(0.3, {a: 0.1}) == fixed.pdf(0.3)


@pytest.mark.parametrize(
    ("build", "culprit"),
    [
        (lambda: psm.Observable("m", 2, 1), "observable 'm'"),
        (lambda: psm.Parameter("p", 1, bounds=(2, 0)), "parameter 'p'"),
        (lambda: psm.Parameter("p", 3, bounds=(0, 2)), "parameter 'p'"),
        (lambda: psm.Gaussian(X, 0, psm.Parameter("s", -1)), "'sigma' of Gaussian.*s = -1"),
        (lambda: psm.Gaussian(X, 0), "sigma"),
        (lambda: psm.Gaussian(0.5, X, 1), "first argument"),
        (lambda: psm.Gaussian(X, psm.Parameter("x", 0), 1), "both called 'x'"),
        (lambda: psm.Gaussian(X, psm.Parameter("m", 0) * np.ones(3), 1), "array"),
        (lambda: psm.Uniform(LINE), "'line'"),
        (lambda: psm.Mixture([psm.Uniform(X), psm.Uniform(Y)], fractions=[0.5]), "share"),
        (lambda: psm.Formula(X, "x*x"), "expression"),
        (lambda: psm.Gaussian(X, 0, Y).sample(3), "given"),
        (lambda: psm.Gaussian(X, 0, 1).extended(5).sample(given={"y": [1]}), "no conditional"),
    ],
)
def test_bad_models_name_the_culprit(build, culprit):
    with pytest.raises((ValueError, TypeError), match=culprit):
        build()
