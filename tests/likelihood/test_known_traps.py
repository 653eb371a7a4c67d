"""Ways in which fitting libraries have gone wrong, each with its right answer."""

import warnings

import numpy as np
import pytest
from scipy import stats

import pystatmodel as psm


def near(expected, digits=6):
    """Equal to the last digit shown."""
    return pytest.approx(expected, abs=10.0**-digits)


def positive(name, value):
    return psm.Parameter(name, value, bounds=(0, None))


def measures(likelihood, name, value, error):
    fit = likelihood.fit()
    assert fit.valid
    assert fit.values[name] == pytest.approx(value, abs=2e-3 * error)
    assert fit.errors[name] == pytest.approx(error, rel=1e-3)
    return fit


def weighted_histogram(counts, variances):
    hist = pytest.importorskip("hist")
    histogram = hist.Hist(hist.axis.Regular(len(counts), 0, 3), storage=hist.storage.Weight())
    histogram[...] = np.column_stack([counts, variances])
    return histogram


X3, X10, FREE = psm.Observable("x", 0, 3), psm.Observable("x", 0, 10), psm.Observable("x")
COUNT, N, MU = psm.Observable("count"), positive("n", 20), psm.Parameter("mu", 0.5)

# Ranges and normalisation.


def test_yield_survives_wrapping():
    model, ranges = psm.Uniform(X10).extended(N), {X10: [(0, 2), (8, 10)]}
    data = {"x": np.repeat([1.0, 9.0], 200), "y": np.full(400, 0.5)}
    bare = psm.Likelihood(model, data, ranges=ranges)
    product = psm.Product([model, psm.Uniform(psm.Observable("y", 0, 1))])
    for likelihood in (
        bare,
        psm.Likelihood(product, data, ranges=ranges),
        psm.Likelihood(model, data, ranges=ranges, constraints=[psm.GaussianConstraint(MU, 0, 1)]),
        psm.SimultaneousLikelihood([bare]),
    ):
        measures(likelihood, N, 1000, 50)


def test_fraction_ignores_fit_range():
    x = psm.Observable("x", -5, 5)
    peak = psm.Gaussian(x, 0, 1)
    model, window = psm.Mixture([peak, psm.Uniform(x)], fractions=[0.3]), {x: (-1, 1)}
    for _ in range(2):
        assert (model.pdf(0), model.integral(window)) == near((0.189683, 0.344807))
        assert psm.Likelihood(model, 0, ranges=window).nll() == near(0.597632)
    assert 0.3 * peak.integral(window) / model.integral(window) == near(0.593976)


def test_sidebands_share_one_norm():
    x = psm.Observable("x", 0, 5)
    model, bands = psm.Exponential(x, -1), {x: [(0, 1), (4, 5)]}
    alone = psm.Likelihood(model, [0.5, 4.5], ranges=bands)
    assert alone.nll() == psm.SimultaneousLikelihood([alone]).nll() == near(4.118950)
    assert model.integral({x: (4, 5)}) / model.integral(bands) == near(0.0179862, 7)


def test_gap_is_not_empty():
    events = psm.Exponential(X10, -0.2).sample(100_000, rng=1)["x"]
    whole, cut = (
        psm.Likelihood(psm.Exponential(X10, MU), data, ranges={X10: [(0, 4), (6, 10)]}).fit()
        for data in (events, events[abs(events - 5) >= 1])
    )
    assert whole.values == cut.values
    assert whole.values[MU] == pytest.approx(-0.2, abs=3 * 0.00125)
    assert whole.errors[MU] == pytest.approx(0.00125, rel=0.02)


def test_narrow_observable_drops_events():
    model = psm.Gaussian(psm.Observable("x", 0, 2.5), MU, 1)
    fit = measures(psm.Likelihood(model, np.repeat([1, 2, 3], 50)), MU, 1.8587, 0.1600)
    assert "50 outside the range left out" in str(fit)


def test_range_reaches_goodness_of_fit():
    data = [10, 10, 40], [0, 1, 2, 3]
    fit = measures(
        psm.Likelihood(psm.Uniform(X3).extended(N), data, ranges={X3: (0, 2)}), N, 30, 6.708
    )
    goodness = psm.goodness_of_fit(fit)
    assert (goodness.statistic, goodness.dof) == near((0, 1))


def test_extending_keeps_norm():
    model = psm.Gaussian(X10, 0, 1)
    assert model.pdf(0) == model.extended(100).pdf(0) == near(0.797885)


def test_decay_subrange():
    assert psm.Exponential(psm.Observable("t", 0), -1).integral({"t": (1, 2)}) == near(0.232544)
    assert psm.Decay(FREE, 1, 0.1).integral({FREE: (1, 2)}) == near(0.233710)


def test_width_depends_on_observable():
    x = psm.Observable("x", 100, 1000)
    model = psm.Formula(x, np.exp(-(((x - 200) / (0.07 * x + 2)) ** 2) / 2))
    assert model.pdf(200) == near(0.0245636, 7)


def test_far_tail_norm():
    for ends in ((9, 10), (-10, -9)):
        assert psm.Gaussian(FREE, 0, 1).integral({FREE: ends}) * 1e19 == near(1.128512)
    assert psm.Gaussian(psm.Observable("x", 9, 10), 0, 1).pdf(9) == near(9.109138)
    assert psm.Gaussian(psm.Observable("x", 40, 41), 0, 1).pdf(40) == near(40.02497, 5)


def test_crystal_ball_powers():
    model = psm.CrystalBall(psm.Observable("x", -10, 5), 0, 1, 1, N)
    likelihood = psm.Likelihood(model, 0)
    for step in (0, 1e-9, -1e-9, 1e-5, -1e-5):
        assert model.pdf(0, {N: 1 + step}) == near(0.28526387 + 0.061615 * step, 8)
        assert likelihood.gradient({N: 1 + step}) == near([-0.21599], 5)
    assert model.pdf([0, -3], {N: 200}) == near([0.3678607, 0.0304973], 7)


def test_poisson_open_range():
    assert psm.Poisson(COUNT, 100).integral({COUNT: (99.5, np.inf)}) == near(0.513299)


# Composition.


def test_name_clash():
    parts = [psm.Gaussian(FREE, psm.Parameter("mu", mean), 1) for mean in (-2, 2)]
    a, b = (psm.Likelihood(part, [0.0, 1.0]) for part in parts)
    with pytest.raises(ValueError, match="'mu'"):
        psm.Mixture(parts, fractions=[0.5])
    with pytest.raises(ValueError, match="'mu'"):
        a + b
    assert [a.fit().values["mu"], b.fit().values["mu"]] == near([0.5, 0.5])


def test_too_many_fractions():
    with pytest.raises(ValueError, match="takes 1 fractions"):
        psm.Mixture([psm.Gaussian(X10, 0, 1), psm.Uniform(X10)], fractions=[0.4, 0.3])


def test_nested_channels_count_once():
    pairs = ((20, 10), (50, 50), (30, 40))
    a, b, c = parts = [psm.Likelihood(psm.Poisson(COUNT, k * MU), n) for n, k in pairs]
    nested = psm.SimultaneousLikelihood(
        {"ab": psm.SimultaneousLikelihood({"a": a, "b": b}), "c": c}
    )
    for whole in ((a + b) + c, a + (b + c), psm.SimultaneousLikelihood(parts), nested):
        assert whole.nll() == pytest.approx(sum(part.nll() for part in parts))
        measures(whole, MU, 1, 0.1)


def test_extended_plus_plain_channel():
    a = psm.Likelihood(psm.Uniform(psm.Observable("x", 0, 2)).extended(5), [0.1, 1, 1.5])
    b = psm.Likelihood(psm.Gaussian(psm.Observable("y"), 0, 1), [0, 1])
    found = [each.nll() for each in (a, b, a + b, b + a)]
    assert found == near([2.251128, 2.337877, 4.589005, 4.589005])


def test_conditional_stays_data():
    alone = psm.Likelihood(psm.Gaussian(FREE, MU, psm.Observable("s")), {"x": [0, 3], "s": [1, 2]})
    for likelihood in (alone, psm.SimultaneousLikelihood([alone])):
        assert measures(likelihood, MU, 0.6, 0.894427).free_parameters == (MU,)


def test_repeated_factor():
    mu = positive("mu", 1)
    measures(psm.Likelihood(psm.Poisson(COUNT, 25 * mu * mu), 36), mu, 1.2, 0.1)


def test_values_match_by_name():
    model = psm.Gaussian(FREE, psm.Parameter("a", 0), psm.Parameter("c", 1))
    assert model.pdf(0, {"c": 3, "a": 1}) == pytest.approx(stats.norm.pdf(0, 1, 3))
    with pytest.raises(KeyError, match="'b'"):
        model.pdf(0, {"a": 1, "b": 2, "c": 3})


# Binned fits.


def test_bins_are_integrated():
    edges = np.arange(-8.0, 9)
    model = psm.Gaussian(psm.Observable("x", -8, 8), 0, positive("sigma", 2))
    fit = psm.Likelihood(model, (1e4 * np.diff(stats.norm.cdf(edges)), edges)).fit()
    assert fit.values["sigma"] == near(1, 5)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, float])
def test_integer_counts(dtype):
    model = psm.Template(X3, ([3.5, 4, 11], [0, 1, 2, 3])).extended(N)
    likelihood = psm.Likelihood(model, (np.array([3, 5, 10], dtype), np.arange(4)))
    assert likelihood.nll({N: 18.5}) == near(5.514950)
    assert psm.goodness_of_fit(measures(likelihood, N, 18, 18**0.5)).statistic == near(0.386691)


def test_gradient_with_excluded_bin():
    model = psm.Gaussian(psm.Observable("x", -2.5, 2.5), MU, positive("sigma", 1))
    data, ranges = ([5, 24, 38, 26, 7], np.arange(-2.5, 3)), {"x": [(-2.5, 0.5), (1.5, 2.5)]}
    gradient = psm.Likelihood(model, data, ranges=ranges).gradient({MU: 0.1, "sigma": 1.2})
    assert gradient == near([1.453435, 11.654219])


def test_empty_template_bin():
    edges = [0, 1.5, 3]
    model = psm.Template(X3, ([0, 5], edges)).extended(N)
    measures(psm.Likelihood(model, ([0, 5], edges)), N, 5, 2.236)
    with pytest.warns(psm.FitWarning, match="bin 0"):
        assert not psm.Likelihood(model, ([1, 5], edges)).fit().valid


def test_fixed_parameter_keeps_dof():
    parts = [psm.Template(X3, (counts, [0, 1, 2, 3])) for counts in ([1, 2, 1], [1, 1, 1])]
    model = psm.Mixture(parts, yields=[N, psm.Parameter("b", 30, fixed=True)])
    fit = psm.Likelihood(model, ([18, 14, 9], [0, 1, 2, 3])).fit()
    assert fit.values[N] == near(10.2547, 4)
    goodness = psm.goodness_of_fit(fit)
    assert (goodness.statistic, goodness.dof, goodness.p_value) == near((3.280584, 2, 0.193923))


# Weights and input data.


def test_weighted_yield_error():
    model = psm.Uniform(X10).extended(N)
    measures(psm.Likelihood(model, np.linspace(0, 10, 100), weights=np.full(100, 2)), N, 200, 20)


def test_unit_weights_and_degeneracy():
    events, model = np.random.default_rng(1).normal(size=10_000), psm.Gaussian(FREE, MU, N)
    plain, weighted = (psm.Likelihood(model, events, weights=w) for w in (None, np.ones(10_000)))
    assert dict(plain.fit().values) == near(dict(weighted.fit().values))
    for likelihood in (plain, weighted):
        assert list(likelihood.fit().errors.values()) == pytest.approx([0.01, 0.00707], rel=0.05)
        with pytest.warns(psm.FitWarning):
            assert not likelihood.replace({MU: MU + psm.Parameter("b", 0.1)}).fit().valid


def test_bin_variance_is_sum_of_squares():
    model = psm.Uniform(X3).extended(N)
    measures(psm.Likelihood(model, weighted_histogram([6], [14])), N, 6, 3.741657)


def test_negative_weighted_bin():
    with pytest.raises(ValueError, match="Bin 1 "):
        psm.Likelihood(psm.Uniform(X3).extended(N), weighted_histogram([10, -1, 4], [12, 3, 6]))


def test_weights_follow_the_cut():
    model = psm.Uniform(psm.Observable("x", 0, 5)).extended(N)
    assert "1 outside" in str(
        measures(psm.Likelihood(model, [1, 2, 9], weights=[2, 3, 5]), N, 5, 3.605551)
    )


def test_no_clipping_and_no_nan():
    model = psm.Uniform(psm.Observable("x", 2, 5)).extended(N)
    assert "5 outside" in str(measures(psm.Likelihood(model, range(1, 10)), N, 4, 2))
    with pytest.raises(ValueError, match="NaN"):
        psm.Likelihood(model, [*range(1, 10), np.nan])


@pytest.mark.parametrize("yields", [(300, 700), (30_000, 69_800, 200)])
def test_sweights_change_nothing_and_sum_to_the_yields(yields):
    peak = psm.Mixture([psm.Gaussian(X10, 5, 0.2), psm.Gaussian(X10, 5, 0.5)], fractions=[0.6])
    parts = [peak, psm.Exponential(X10, -0.3), psm.Gaussian(X10, 8, 0.1)][: len(yields)]
    free = [positive(f"n{k}", value) for k, value in enumerate(yields)]
    model = psm.Mixture(parts, yields=free)
    fit = psm.Likelihood(model, model.sample(rng=1)).fit()
    before, weights = repr(fit), fit.sweights()
    assert repr(fit) == before and tuple(p.value for p in free) == yields
    assert len(weights) == len(yields)
    for k, p in enumerate(free):
        assert weights[k].sum() == pytest.approx(fit.values[p], abs=0.02 * fit.errors[p])


# Minimisation and errors.


def test_negative_rate():
    mu = psm.Parameter("mu", 3, bounds=(-1.5, 10))
    likelihood = psm.Likelihood(psm.Poisson(COUNT, mu + 1), 1)
    assert measures(likelihood, mu, 0, 1).nll == near(1)
    assert likelihood.nll({mu: -1.2}) == np.inf


def test_negative_density():
    c = [psm.Parameter("c1", -0.5), psm.Parameter("c2", -0.55)]
    model = psm.Chebyshev(psm.Observable("x", -1, 1), c)
    with pytest.raises(ValueError, match="negative"):
        model.sample(10, rng=1)
    with warnings.catch_warnings(action="ignore", category=psm.FitWarning):
        fit = psm.Likelihood(model, np.linspace(-0.9, 0.5, 20)).fit()
    assert fit.valid or "Chebyshev" in fit.status
    density = np.polynomial.chebyshev.chebval(np.linspace(-1, 1, 2001), [1, *fit.values.values()])
    assert density.min() > -1e-9


def test_minimum_on_bound():
    mu, b = psm.Parameter("mu", 1, bounds=(0, 10)), psm.Parameter("b", 50)
    count = psm.Likelihood(psm.Poisson(COUNT, 7 * mu + b), 50)
    fit = (count + psm.GaussianConstraint(b, 50, 10)).fit()
    assert fit.valid
    assert [fit.values[mu], fit.values[b]] == near([0, 50], 2)
    assert fit.nll == near(6.098140)


def test_interval_at_bound():
    likelihood = psm.Likelihood(psm.Gaussian(FREE, positive("mu", 1), 1), -3)
    fit = likelihood.fit()
    assert fit.values["mu"] == 0 and "mu" in fit.at_bound
    assert tuple(psm.ProfileLikelihood(likelihood, "mu").interval()) == near((0, 0.16228), 5)


def test_minos_at_bound():
    fit = psm.Likelihood(psm.Poisson(COUNT, positive("s", 1)), 0).fit(minos=True)
    assert fit.valid and fit.minos["s"].lower_at_bound
    assert tuple(fit.minos["s"]) == near((0, 0.5), 4)


def test_nll_scale():
    likelihood = psm.Likelihood(psm.Gaussian(FREE, MU, 1), np.linspace(-1, 1, 100))
    measures(likelihood, MU, 0, 0.1)
    measures(likelihood + psm.GaussianConstraint(MU, 0, 0.1), MU, 0, 0.0707107)


def test_impact_respects_bounds():
    g = positive("g", 1)
    count = psm.Likelihood(psm.Poisson(COUNT, 10 * MU + 5 * g), 20)
    impacts = measures(count + psm.GaussianConstraint(g, 1, 1.3), g, 1, 1.3).impacts(MU)
    assert (impacts.up[g], impacts.down[g]) == near((-0.65, 0.5), 4)
    assert g in impacts.down_at_bound and g not in impacts.up_at_bound
    assert "−1σ stopped at its bound" in str(impacts)


@pytest.mark.parametrize("events", [1, 7, 1000, 1_000_001])
def test_compiled_matches_plain(events):
    x, peaks = psm.Observable("x", -10, 10), [(-2, 0.5), (0, 1), (3, 2)]
    model = psm.Mixture([psm.Gaussian(x, *peak) for peak in peaks], fractions=[0.2, 0.5])
    data = np.random.default_rng(1).uniform(-10, 10, events)
    density = sum(
        share * stats.norm.pdf(data, *peak) / np.diff(stats.norm.cdf([-10, 10], *peak))
        for share, peak in zip([0.2, 0.5, 0.3], peaks, strict=True)
    )
    expected = pytest.approx(-np.log(density).sum(), rel=1e-10)
    assert psm.Likelihood(model, data).nll() == expected
    assert -model.logpdf(data).sum() == expected
