"""Posteriors that are hard to find all of: needles, many modes, shelves, funnels, vast ranges."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import pystatmodel as psm

X = psm.Observable("x")


def assert_evidence(sampler, exact):
    found = sampler.evidence(rng=1)
    assert found.error < 0.05
    assert found.log_z == pytest.approx(exact, abs=3.5 * found.error)


def bystanders(count):
    """Priors on parameters that nothing uses, which leave the evidence as it is."""
    return [psm.Gaussian(psm.Parameter(f"z{k}", 0.0), 0, 1) for k in range(count)]


def on_mesh(sampler, *axes):
    """ln Z by brute force, over (lower, upper, cells) for each parameter."""
    nodes = [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high, cells in axes]
    values = sampler.log_likelihood(np.stack(np.meshgrid(*nodes), axis=-1))
    return special.logsumexp(values) - np.log(values.size)


def unknown_signs(count):
    """Each parameter is measured only as its square: (likelihood, ln Z)."""
    parameters = [psm.Parameter(f"a{k}", 1.0, bounds=(-3, 3)) for k in range(count)]
    likelihood = sum(psm.Likelihood(psm.Gaussian(X, p * p, 0.1), 1.0) for p in parameters)
    each = integrate.quad(lambda a: stats.norm.pdf(a * a, 1, 0.1) / 3, 0, 3, points=[1])[0]
    return likelihood, count * np.log(each)


def test_needle_among_fluctuations():
    rng, x = np.random.default_rng(1), psm.Observable("x", 0, 1)
    data = np.append(rng.random(200), rng.normal(0.7312, 5e-5, 6))
    f, mass = psm.Parameter("f", 0.01, bounds=(0, 0.1)), psm.Parameter("mass", 0.3, bounds=(0, 1))
    model = psm.Mixture([psm.Gaussian(x, mass, 5e-5), psm.Uniform(x)], fractions=[f])
    sampler = psm.Sampler(psm.Likelihood(model, data))
    assert sampler.map().values[mass] == pytest.approx(0.7312, abs=1e-4)
    assert_evidence(sampler, on_mesh(sampler, (0, 0.1, 20), (0, 1, 50_000)))


def test_weak_signal_of_unknown_frequency():
    rng, t = np.random.default_rng(1), psm.Observable("t")
    times = 30 * rng.random(60)
    data = {"t": times, "x": 0.7 * np.sin(62 * times) + rng.normal(size=60)}
    a, w = psm.Parameter("a", 1.0, bounds=(0, 3)), psm.Parameter("w", 1.0, bounds=(0, 100))
    sampler = psm.Sampler(psm.Likelihood(psm.Gaussian(X, a * np.sin(w * t), 1), data))
    assert_evidence(sampler, on_mesh(sampler, (0, 3, 30), (0, 100, 15_000)))


@pytest.mark.parametrize(("signs", "others"), [(7, 0), (2, 70)])
def test_every_sign_is_found(signs, others):
    likelihood, exact = unknown_signs(signs)
    assert_evidence(psm.Sampler(likelihood, bystanders(others)), exact)


def test_too_many_modes_give_no_evidence():
    with pytest.raises(RuntimeError, match="more separate modes than can be listed"):
        psm.Sampler(unknown_signs(11)[0]).evidence(rng=1)


def test_shelf_beside_the_mode():
    """Far from the mode `a` stops mattering, and that shelf holds a good share of the mass."""
    a, b = psm.Parameter("a", 1.0, bounds=(0, 400)), psm.Parameter("b", 0.0, bounds=(-5, 5))
    level = a / np.sqrt(1 + a * a)
    likelihood = psm.Likelihood(psm.Gaussian(X, level, 0.125), 0.5)
    likelihood += psm.Likelihood(psm.Gaussian(X, b - 3 * level**2, 0.05), 0.0)
    sampler = psm.Sampler(likelihood, bystanders(3))

    def mass(low, high):
        return integrate.quad(lambda a: stats.norm.pdf(a / np.hypot(1, a), 0.5, 0.125), low, high)[
            0
        ]

    assert_evidence(sampler, np.log((mass(0, 5) + mass(5, 400)) / 4000))
    posterior = sampler.run(400, warmup=100, rng=1).derive({"far": a > 5})
    share = mass(5, 400) / (mass(0, 5) + mass(5, 400))
    assert posterior.mean["far"] == pytest.approx(share, abs=4 * posterior.mcse["far"])


def test_funnel_in_the_likelihood():
    v = psm.Parameter("v", 0.0)
    parameters = [psm.Parameter(f"a{k}", 0.1, bounds=(-1e4, 1e4)) for k in range(4)]
    likelihood = sum(psm.Likelihood(psm.Gaussian(X, a, np.exp(v / 2)), 0.0) for a in parameters)
    assert_evidence(psm.Sampler(likelihood, psm.Gaussian(v, 0, 3)), -4 * np.log(2e4))


@pytest.mark.parametrize("bounds", [(-1e30, 1e30), (-1e18, 1), (-1, 1e18), (-1e-5, 1e-5)])
def test_vast_bounds(bounds):
    mean = psm.Parameter("mean", 0.0, bounds=bounds)
    width = 0.1 if 1 in np.abs(bounds) else 1e-6
    sampler = psm.Sampler(psm.Likelihood(psm.Gaussian(X, mean, width), 0.0))
    assert_evidence(sampler, -np.log(bounds[1] - bounds[0]))
