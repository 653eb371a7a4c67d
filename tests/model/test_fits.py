"""Whole fits through the public interface: robustness, rough likelihoods, and concurrency."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, stats
from workloads import workload

import pystatmodel as psm


@pytest.mark.filterwarnings("ignore::pystatmodel.FitWarning")
@pytest.mark.parametrize("name", ["peak", "tails"])
def test_random_starts_reach_the_best_minimum(name):
    likelihood, rng = psm.Likelihood(*workload(name, 10_000)), np.random.default_rng(11)
    starts = [{p: rng.uniform(*p.bounds) for p in likelihood.parameters} for _ in range(100)]
    best = likelihood.fit().nll
    assert sum(likelihood.fit(start=start).nll < best + 1e-3 for start in starts) >= 97


@pytest.mark.parametrize("name", ["peak", "tails"])
def test_a_baseline_processor_gives_the_same_fit(name, monkeypatch):
    model, data = workload(name, 3000)
    host = psm.Likelihood(model, data).fit()
    monkeypatch.setenv("PYSTATMODEL_CPU", "baseline")
    baseline = psm.Likelihood(model, data).fit()
    assert dict(baseline.values) == pytest.approx(dict(host.values), rel=1e-7)


def test_a_component_takes_its_share_of_a_fits_values():
    model, data = workload("peak", 1000)
    values, background = psm.Likelihood(model, data).fit().values, model.components[1]
    assert background.pdf(5.5, values) == background.pdf(5.5, {"slope": values["slope"]})
    with pytest.raises(ValueError, match="no parameter 'mu'"):
        background.pdf(5.5, dict(values))


def test_an_outlier_does_not_underflow_a_mixture():
    x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
    model = psm.Mixture([psm.Gaussian(x, mean, 1), psm.Gaussian(x, mean, 2)], fractions=[0.5])
    likelihood = psm.Likelihood(model, [200.0])
    assert likelihood.nll() == pytest.approx(-stats.norm.logpdf(200, 0, 2) + np.log(2))
    assert likelihood.gradient() == pytest.approx([-50])


def test_a_change_point_is_found_from_equal_rates():
    t, n = psm.Observable("t"), psm.Observable("n")
    before, after = (psm.Parameter(name, 5, bounds=(0, 20)) for name in ("before", "after"))
    change = psm.Parameter("change", 20, bounds=(0, 100))
    times = np.arange(100.0)
    counts = np.random.default_rng(1).poisson(np.where(times < 70, 4, 7))
    model = psm.Poisson(n, np.where(t < change, before, after))
    fit = psm.Likelihood(model, {"t": times, "n": counts}).fit()
    parts = ((counts[:k], counts[k:]) for k in range(1, 100))
    best = min(-sum(stats.poisson.logpmf(c, c.mean()).sum() for c in pair) for pair in parts)
    assert fit.nll == pytest.approx(best, abs=1e-6)


def test_a_users_own_smooth_join_keeps_exact_errors():
    class OwnBall(psm.PDF):
        def formula(self, x, mean, sigma, alpha):
            t = (x - mean) / sigma
            tail = (3 / alpha) ** 3 * np.exp(-(alpha**2) / 2) * (3 / alpha - alpha - t) ** -3
            return np.where(t > -alpha, np.exp(-t * t / 2), tail)

    x = psm.Observable("x", -10, 5)
    arguments = [
        psm.Parameter(n, v, bounds=(-1 + 1.1 * v, 3)) for n, v in zip("msa", (0, 1, 1), strict=True)
    ]
    data = psm.CrystalBall(x, *arguments, 3).sample(5000, rng=1)
    own, ours = (
        psm.Likelihood(m, data).fit()
        for m in (OwnBall(x, *arguments), psm.CrystalBall(x, *arguments, 3))
    )
    assert dict(own.errors) == pytest.approx(dict(ours.errors), rel=1e-6)


def test_an_extended_conditional_fit_in_a_window():
    x, y = psm.Observable("x", -10, 10), psm.Observable("y", 0.5, 3)
    total, mean = psm.Parameter("total", 1e4, bounds=(0, None)), psm.Parameter("mean", 0.0)
    model = psm.Gaussian(x, mean, y).extended(total)
    data = model.sample(given={"y": np.random.default_rng(1).uniform(0.5, 3, 20_000)}, rng=2)
    fit = psm.Likelihood(model, data, ranges={x: (-1, 2)}).fit()
    assert abs(fit.values[total] - 20_000) < 3 * fit.errors[total] < 600


def test_a_curved_contour_lies_on_its_level():
    x, mean, sigma = (
        psm.Observable("x"),
        psm.Parameter("m", 0.0),
        psm.Parameter("s", 1.0, bounds=(0, None)),
    )
    data = np.array([0.3, -1.2, 0.8, 2.0])
    likelihood = psm.Likelihood(psm.Gaussian(x, mean, sigma), data)
    (path,) = psm.ProfileLikelihood(likelihood, [mean, sigma]).contour(0.95).paths

    def statistic(m, s):
        return (
            2
            * (
                stats.norm.logpdf(data, data.mean(), data.std()) - stats.norm.logpdf(data, m, s)
            ).sum()
        )

    assert [statistic(*point) for point in path] == pytest.approx([5.991465] * len(path), abs=5e-3)
    upper = optimize.brentq(lambda s: statistic(data.mean(), s) - 1, data.std(), 10)
    assert psm.ProfileLikelihood(likelihood, sigma).interval().upper == pytest.approx(
        upper, rel=1e-4
    )


def small_likelihoods():
    x, mean = psm.Observable("x", -5, 5), psm.Parameter("mean", 0.1)
    for k in range(8):
        model = psm.Formula(x, np.exp(-((x - mean) ** 2) / 2) * (2 + np.cos(x)) ** (k % 4))
        data = np.random.default_rng(k).normal(size=500)
        yield psm.Likelihood(
            model,
            np.histogram(data, 20, (-5, 5)) if k % 2 else data,
            weights=None if k % 2 else abs(data),
        )


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda likelihood: likelihood.fit().nll, [*small_likelihoods()] * 3))
    assert found == [likelihood.fit().nll for likelihood in small_likelihoods()] * 3


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_fits_in_other_processes(method):
    likelihoods = list(small_likelihoods())[:2]
    expected = [likelihood.fit() for likelihood in likelihoods]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        found = list(pool.map(psm.Likelihood.fit, likelihoods))
    for fit, same in zip(pickle.loads(pickle.dumps(found)), expected, strict=True):
        assert (fit.nll, dict(fit.errors)) == (same.nll, dict(same.errors))
