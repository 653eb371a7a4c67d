"""Summaries, diagnostics and plots of a posterior."""

import sys
import warnings

import numpy as np
import pytest
from bayesian_cases import counts, two_modes, unknown_width
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import optimize, signal, stats

import pystatmodel as psm
from pystatmodel.bayesian import diagnostics
from pystatmodel.bayesian.credible import credible_interval
from pystatmodel.bayesian.geometry.coordinates import Coordinates, Space

with warnings.catch_warnings(action="ignore"):
    import arviz

OPEN = (-np.inf, np.inf)


@pytest.fixture(scope="module")
def posterior():
    return psm.Sampler(unknown_width(20)[0]).run(500, rng=1)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.floats(-0.9, 0.99), st.integers(2, 5), st.integers(8, 300), st.booleans(), st.integers(0, 99)
)
def test_diagnostics_equal_arviz(correlation, chains, count, ties, seed):
    noise = np.random.default_rng(seed).standard_t(3, (chains, count))
    draws = signal.lfilter([1], [1, -correlation], noise) + np.arange(chains)[:, None] * (seed % 2)
    draws = draws.round() if ties else draws
    assert diagnostics.rhat(draws[None])[0] == pytest.approx(float(arviz.rhat(draws)))
    for method in ("bulk", "mean", "tail"):
        theirs = arviz.ess(draws, method=method, prob=(0.05, 0.95) if method == "tail" else None)
        assert getattr(diagnostics, f"ess_{method}")(draws[None])[0] == pytest.approx(float(theirs))


def test_to_arviz(posterior):
    converted = posterior.to_arviz()
    assert converted.posterior["sigma"].dims == ("chain", "draw")
    assert int(converted.sample_stats["diverging"].sum()) == posterior.divergences
    for ours, theirs in (
        (posterior.rhat, arviz.rhat),
        (posterior.ess, arviz.ess),
        (posterior.mcse, arviz.mcse),
    ):
        assert ours["sigma"] == pytest.approx(float(theirs(converted)["sigma"]))


def test_autocorrelation_time():
    draws = signal.lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(1, 4, 20000)))
    assert draws.size / diagnostics.ess_mean(draws)[0] == pytest.approx(1.8 / 0.2, rel=0.1)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4))
def test_unbounded_coordinates(point):
    bounds = [(-1, 3), (0.5, None), (None, 2), (None, None)]
    parameters = [psm.Parameter(f"a{k}", 1.0, bounds=b) for k, b in enumerate(bounds)]
    a, b, c, d = parameters
    inner = psm.Likelihood(psm.Gaussian(psm.Observable("x"), a * c + d, b), [0.0, 1.0]).objective
    coordinates, u = Coordinates(inner.lower, inner.upper), np.array([point])
    space, steps = Space(inner, coordinates), 1e-5 * np.eye(4)
    assert np.allclose(coordinates.from_bounded(coordinates.to_bounded(u)), u)
    slopes = np.diag(coordinates.to_bounded(u + steps) - coordinates.to_bounded(u - steps)) / 2e-5
    value, gradient, hessian = space.hessian(u)
    assert np.allclose(value, inner.value(coordinates.to_bounded(u)) - np.log(slopes).sum())
    (up, up_slopes), (down, down_slopes) = space.gradient(u + steps), space.gradient(u - steps)
    assert np.allclose(gradient, (up - down) / 2e-5, atol=1e-6)
    assert np.allclose(hessian, (up_slopes - down_slopes) / 2e-5, atol=1e-5)


def test_intervals():
    exact = stats.gamma(3)
    draws = exact.ppf((np.arange(20000) + 0.5) / 20000)
    lowest = optimize.minimize_scalar(
        lambda q: exact.ppf(q + 0.9) - exact.ppf(q), bounds=(0, 0.1)
    ).x
    expected = {
        "central": [0.05, 0.95],
        "hdi": [lowest, lowest + 0.9],
        "upper": [0, 0.9],
        "lower": [0.1, 1],
    }
    for kind, levels in expected.items():
        interval = credible_interval(draws, 0.9, kind, (0, np.inf), "x")
        assert list(interval) == pytest.approx(exact.ppf(levels), abs=2e-3)
        assert interval.lower_at_bound == (kind == "upper")
    with pytest.raises(ValueError, match="cannot place"):
        credible_interval(draws, 0.9999999, "central", OPEN, "x")


@pytest.mark.parametrize("seed", range(5))
def test_highest_density_splits_only_between_modes(seed):
    rng = np.random.default_rng(seed)
    for cl in (0.68, 0.95):
        for draws in (rng.normal(size=4000), rng.standard_t(2, 1000), rng.exponential(size=4000)):
            assert len(credible_interval(draws, cl, "hdi", OPEN, "x").segments) == 1
    falling = credible_interval(rng.exponential(size=4000), 0.9, "hdi", (0, np.inf), "x")
    assert falling.lower == 0 and falling.lower_at_bound
    draws = np.r_[rng.normal(-5, 1, 4000), rng.normal(5, 1, 4000)]
    segments = credible_interval(draws, 0.9, "hdi", OPEN, "x").segments
    assert np.allclose(segments, np.add.outer([-5, 5], [-1.645, 1.645]), atol=0.2)


def test_expressions(posterior):
    mean, sigma = posterior.parameters
    ratio = posterior.samples[mean] / posterior.samples["sigma"]
    assert np.allclose(posterior[mean / sigma], ratio)
    assert posterior.derive({"ratio": mean / sigma}).mean["ratio"] == pytest.approx(ratio.mean())
    assert posterior.interval(mean / sigma, 0.9).upper == pytest.approx(np.quantile(ratio, 0.95))
    assert list(posterior.interval(sigma**2, kind="upper")) == pytest.approx(
        [0, np.quantile(posterior[sigma] ** 2, 0.95)]
    )
    assert posterior.probability(mean > 3) == np.mean(posterior.samples[mean] > 3)
    assert np.array_equal(posterior[psm.blind(mean, "secret", 5)], posterior[mean])
    with pytest.raises(KeyError, match="Did you mean 'sigma'"):
        posterior.interval("sigm")
    with pytest.raises(ValueError, match="undefined"):
        posterior[np.log(mean - 3)]
    with pytest.raises(ValueError, match="read-only"):
        posterior.samples[mean][0, 0] = 1


def test_predictive_counts_are_negative_binomial():
    likelihood, rate = counts([4])
    posterior = psm.Sampler(likelihood).run(500, rng=1)
    exact = stats.nbinom(5, 0.5)
    replicas = np.ravel([data["n"] for data in posterior.predictive(800, rng=1)])
    assert replicas.mean() == pytest.approx(exact.mean(), abs=0.45)
    assert replicas.var() == pytest.approx(exact.var(), rel=0.25)
    longer = posterior.predictive(
        100, model=psm.Poisson(psm.Observable("m"), 10 * rate), size=3, rng=1
    )
    assert np.mean([data["m"] for data in longer]) == pytest.approx(50, abs=9)


def test_predictive_check_sees_overdispersion():
    posterior = psm.Sampler(counts([0, 0, 1, 25, 2, 30, 0, 1])[0]).run(300, rng=1)
    failed = posterior.predictive_check(lambda data: data["n"].var(), 200, rng=1)
    passed = posterior.predictive_check(lambda data: data["n"].mean(), 200, rng=1)
    assert failed.p_value == 1 / 201 and 0.3 < passed.p_value < 0.7
    assert failed.plot().lines[0].get_xdata()[0] == failed.observed
    pyplot.close("all")


def test_plots(posterior):
    mean, sigma = posterior.parameters
    corner = posterior.plot_corner([mean, sigma, mean / sigma], truths={mean: 9.0})
    assert len(corner.axes) == 6 and corner.axes[3].get_xlim()[1] > 9
    assert [ax.get_xlabel() for ax in corner.axes[3:]] == ["mean", "sigma", "mean / sigma"]
    trace = posterior.plot_trace()
    assert np.array_equal(trace.axes[2].lines[1].get_ydata(), posterior.samples[sigma][1])
    assert posterior.plot_autocorrelation("mean").axes[0].lines[0].get_ydata()[0] == 1
    assert posterior.marginal(sigma).plot(kind="hdi").get_xlabel() == "sigma"
    for figure in (corner, trace):
        figure.canvas.draw()
    pyplot.close("all")


def test_users_text_stays_text():
    odd = psm.Parameter("<b>$\\oops$", 1.0, bounds=(0, None))
    posterior = psm.Sampler(counts(rate=odd)[0]).run(300, rng=1)
    assert "<b>$" not in posterior._repr_html_() and odd.name in repr(posterior)
    posterior.plot_corner().canvas.draw()
    pyplot.close("all")


@pytest.mark.parametrize(("method", "package"), [("ensemble", "emcee"), ("nested", "dynesty")])
def test_missing_extra_is_named(monkeypatch, method, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        psm.Sampler(two_modes()[0], method=method).run()


@pytest.mark.parametrize("kind", ["central", "upper"])
def test_errors_of_the_ends_match_their_scatter(kind):
    noise = np.random.default_rng(1).normal(size=(60, 4, 1000))
    runs = signal.lfilter([1], [1, -0.7], noise)
    intervals = [credible_interval(draws, 0.9, kind, OPEN, "x") for draws in runs]
    scatter = np.std([interval.upper for interval in intervals])
    assert np.mean([interval.upper_error for interval in intervals]) == pytest.approx(scatter, 0.25)


def test_limit_is_printed_to_its_error():
    draws = np.random.default_rng(1).exponential(3, (4, 250))
    limit = credible_interval(draws, 0.95, "upper", (0, np.inf), "s")
    assert 0.1 < limit.upper_error < 1 and f"[0.0, {limit.upper:.1f}]" in repr(limit)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda p: p.probability(p.parameters[0]), ValueError, "takes a condition"),
        (lambda p: p.derive(3), TypeError, "names and their expressions"),
        (lambda p: p.predictive(model="signal"), TypeError, "the PDF to draw from"),
        (lambda p: p.predictive_check(3), TypeError, "a function of a dataset"),
        (lambda p: p.plot_corner(truths=[1, 2]), TypeError, "maps parameters to values"),
    ],
)
def test_wrong_arguments(posterior, call, error, text):
    with pytest.raises(error, match=text):
        call(posterior)
