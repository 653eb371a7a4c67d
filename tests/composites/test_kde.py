import numpy as np
import pytest
from composites.checks import check_asimov, check_derivatives, check_pickle, check_sampling
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pystatmodel as psm

x, line = psm.Observable("x", 0, 10), psm.Observable("x")
RNG = np.random.default_rng(1)
SAMPLE, WEIGHTS = RNG.gamma(2, 1.5, 500).clip(0, 10), RNG.uniform(0.5, 2, 500)


def images(points, high=10):
    return np.concatenate([sign * points + 2 * high * k for sign in (1, -1) for k in range(-3, 4)])


@pytest.mark.parametrize("rule", ["silverman", "scott"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_without_edges_it_equals_scipy(rule, weights):
    ours = psm.KDE(line, SAMPLE, weights=weights, bandwidth=rule)
    right, points = stats.gaussian_kde(SAMPLE, rule, weights), np.linspace(-5, 15, 101)
    np.testing.assert_allclose(ours.pdf(points), right(points), 1e-8)
    np.testing.assert_allclose(
        ours.cdf(points), [right.integrate_box_1d(-99, p) for p in points], 1e-7
    )
    assert ours.logpdf(50) == pytest.approx(right.logpdf(50)[0], 1e-3)
    assert ours.mean() == pytest.approx(np.average(SAMPLE, weights=weights))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(-2.5, 0.7))
def test_it_is_the_sum_over_mirror_images(seed, size, log_width):
    rng, width = np.random.default_rng(seed), 10**log_width
    sample = rng.uniform(0, 10, size)
    kde = psm.KDE(x, sample, bandwidth=width)
    points = np.r_[0, 10, rng.uniform(0, 10, 30), rng.normal(sample, width).clip(0, 10)]
    z = (points[:, None] - images(sample)) / width
    np.testing.assert_allclose(
        kde.pdf(points), stats.norm.pdf(z).sum(1) / size / width, 1e-7, 1e-14
    )
    below = special.ndtr(z).sum(axis=1) / size
    np.testing.assert_allclose(kde.cdf(points), below - below[0], 0, 1e-9)


def test_negative_weights():
    weights = np.where(np.arange(500) % 10, 1, -0.5)
    kde, points = psm.KDE(line, SAMPLE, weights=weights, bandwidth=1), np.linspace(0, 9, 10)
    right = stats.norm.pdf(points[:, None], SAMPLE) @ weights / weights.sum()
    np.testing.assert_allclose(kde.pdf(points), right, 1e-7)


def test_two_dimensions():
    y, other = psm.Observable("y"), np.random.default_rng(2).normal(SAMPLE, 1)
    kde = psm.KDE([x, y], {"x": SAMPLE, "y": other}, bandwidth=[0.5, 0.8])
    along = stats.norm.pdf(0.3, images(SAMPLE), 0.5).reshape(-1, 500).sum(axis=0)
    assert kde.pdf({"x": 0.3, "y": 1}) == pytest.approx(
        np.mean(along * stats.norm.pdf(1, other, 0.8))
    )
    assert kde.marginal(x).pdf(0.3) == pytest.approx(along.mean())
    drawn, share = kde.sample(20000, rng=1), kde.integral({x: (0, 2), y: (1, 3)})
    assert np.mean((drawn["x"] < 2) & (abs(drawn["y"] - 2) < 1)) == pytest.approx(share, abs=0.01)
    rows = np.column_stack([SAMPLE, other])
    right = np.sqrt(np.diag(stats.gaussian_kde(rows.T, "silverman").covariance))
    assert psm.KDE([x, y], rows).bandwidths == pytest.approx(right)


def test_fits_toys_and_asimov_data():
    kde, f = psm.KDE(x, SAMPLE), psm.Parameter("f", 0.3, bounds=(0, 1))
    model = psm.Mixture([psm.Gaussian(x, psm.Parameter("m", 6), 0.5), kde], fractions=[f])
    check_sampling(kde)
    events = model.sample(500, rng=1)["x"]
    for data in events, np.histogram(events, 20, (0, 10)):
        likelihood = psm.Likelihood(model, data)
        check_derivatives(likelihood)
        check_asimov(likelihood, {"f": 0.2, "m": 5.5})
        check_pickle(likelihood)


def test_a_shifted_estimate():
    shift, peak = (
        psm.Parameter("shift", 0.2, bounds=(-1, 1)),
        np.random.default_rng(2).normal(5, 0.5, 200),
    )
    model = psm.KDE(x - shift, peak)
    assert model.pdf(5.2) == pytest.approx(psm.KDE(x, peak).pdf(5))
    likelihood = psm.Likelihood(model, peak + 0.3)
    check_derivatives(likelihood)
    assert likelihood.fit().values[shift] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        ([11, 12], {}, "no points"),
        ([1, 1], {}, "no spread"),
        ([1, np.nan], {}, "NaN"),
        ([1, 2], {"bandwidth": 0}, "positive"),
        ([1, 2], {"bandwidth": "isj"}, "silverman"),
        ([1, 2], {"weights": [1]}, "unequal lengths"),
    ],
)
def test_bad_input(sample, options, message):
    with pytest.raises(ValueError, match=message):
        psm.KDE(x, sample, **options)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_adaptive_widths(dimensions, tmp_path):
    rng, width = np.random.default_rng(5), 0.05
    xs = [psm.Observable("x", 0), psm.Observable("y")][:dimensions]
    sample = np.column_stack([rng.lognormal(0, 1.5, 200), rng.normal(size=200)])[:, :dimensions]

    def estimate(at, widths):
        images = (sample, sample * [-1, 1][:dimensions])
        return sum(stats.norm.pdf(at[:, None], c, widths).prod(-1).mean(-1) for c in images)

    pilot = estimate(sample, width)
    widths = width * np.sqrt(stats.gmean(pilot) / pilot)[:, None]
    model = psm.KDE(xs, dict(zip(xs, sample.T, strict=True)), bandwidth=width, adaptive=True)
    at = dict(zip(xs, (sample * 1.01).T, strict=True))
    assert model.pdf(at) == pytest.approx(estimate(sample * 1.01, widths), rel=1e-7)
    assert stats.kstest(model.sample(2000, rng=1)["x"], model.marginal("x").cdf).pvalue > 1e-3
    psm.save_hs3(likelihood := psm.Likelihood(model, at), tmp_path / "kde.json")
    assert psm.load_hs3(tmp_path / "kde.json").nll() == pytest.approx(likelihood.nll())


def test_a_sample_far_from_zero():
    moved = psm.KDE(line, 1e9 + SAMPLE).pdf(1e9 + np.arange(10))
    assert moved == pytest.approx(psm.KDE(line, SAMPLE).pdf(np.arange(10)), rel=1e-5)
    with pytest.raises(ValueError, match="subtract an offset"):
        psm.KDE(line, 1e15 + SAMPLE)
