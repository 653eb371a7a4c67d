"""Models with known posteriors or evidences, for the Bayesian tests, calibration and benchmarks."""

import numpy as np
from scipy import stats

import pystatmodel as psm


def coin(heads=7, tosses=10, p=None):
    p = psm.Parameter("p", 0.5, bounds=(0, 1)) if p is None else p
    return psm.Likelihood(psm.Binomial(psm.Observable("heads"), tosses, p), heads), p


def counts(observed=(3, 0, 2), rate=None):
    rate = psm.Parameter("rate", 1.0, bounds=(0, None)) if rate is None else rate
    return psm.Likelihood(psm.Poisson(psm.Observable("n"), rate), np.array(observed)), rate


def unknown_width(size=8):
    """Gaussian events with a free mean and width, neither bounded above."""
    mean, sigma = psm.Parameter("mean", 0.0), psm.Parameter("sigma", 1.0, bounds=(0, None))
    data = np.random.default_rng(4).normal(3, 2, size)
    return psm.Likelihood(psm.Gaussian(psm.Observable("x"), mean, sigma), data), mean, sigma, data


def line(degree, width=2.0):
    """y = 0, y = a or y = a x + b with Gaussian priors: (sampler, ln Z)."""
    xs = np.linspace(0, 4, 9)
    ys = 0.4 * xs + 0.5 + np.random.default_rng(2).normal(0, 0.5, len(xs))
    x, y = psm.Observable("x"), psm.Observable("y")
    a, b = psm.Parameter("a", 0.0), psm.Parameter("b", 0.0)
    mean, design = [(0, []), (a, [xs**0]), (a * x + b, [xs, xs**0])][degree]
    likelihood = psm.Likelihood(psm.Gaussian(y, mean, 0.5), {"x": xs, "y": ys})
    covariance = 0.25 * np.eye(len(xs)) + width**2 * sum(np.outer(c, c) for c in design)
    sampler = psm.Sampler(likelihood, [psm.Gaussian(p, 0, width) for p in (a, b)[:degree]])
    return sampler, stats.multivariate_normal(cov=covariance).logpdf(ys)


def two_modes(size=2):
    """Modes of unequal width at ±5 with weights 0.7 and 0.3, flat on ±10: (likelihood, ln Z)."""
    parameters = [psm.Parameter(f"a{k}", -4.0, bounds=(-10, 10)) for k in range(size)]
    xs = [psm.Observable(f"x{k}") for k in range(size)]
    parts = [
        psm.Product(
            [psm.Gaussian(x, p - centre, width) for x, p in zip(xs, parameters, strict=True)]
        )
        for centre, width in ((5, 0.15), (-5, 0.5))
    ]
    model = psm.Mixture(parts, fractions=[0.7])
    return psm.Likelihood(model, dict.fromkeys(xs, 0.0)), -size * np.log(20)


def plateau():
    """L = 10 inside the unit circle and 1 outside: (likelihood, ln Z)."""
    a, b = (psm.Parameter(name, 0.0, bounds=(-3, 3)) for name in "ab")
    likelihood = psm.ExternalLikelihood(lambda a, b: -np.log(10) * (a * a + b * b < 1), [a, b])
    return likelihood, np.log(1 + 9 * np.pi / 36)


EIGHT = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def eight_schools():
    """Rubin's (1981) data, written in the centred form: (likelihood, priors)."""
    mu, tau = psm.Parameter("mu", 0.0), psm.Parameter("tau", 1.0, bounds=(0, None))
    effects = [psm.Parameter(f"theta{k}", 0.0) for k in range(8)]
    y = psm.Observable("y")
    likelihood = sum(
        psm.Likelihood(psm.Gaussian(y, theta, error), value)
        for theta, value, error in zip(effects, *EIGHT, strict=True)
    )
    priors = [psm.Gaussian(theta, mu, tau) for theta in effects]
    return likelihood, [*priors, psm.Gaussian(mu, 0, 5), psm.Cauchy(tau, 0, 5)]


def school_scores(schools=100, pupils=12, seed=1):
    rng = np.random.default_rng(seed)
    means, widths = rng.normal(50, 5, (schools, 1)), rng.lognormal(2.3, 0.3, (schools, 1))
    return rng.normal(means, widths, (schools, pupils))


def schools(scores):
    """A mean and a width for each row of scores, each from a common prior: (likelihood, priors)."""
    mu, tau = psm.Parameter("mu", 40.0), psm.Parameter("tau", 3.0, bounds=(0, None))
    nu, eta = psm.Parameter("nu", 2.0), psm.Parameter("eta", 0.5, bounds=(0, None))
    priors = [psm.Gaussian(mu, 50, 20), psm.Gaussian(tau, 0, 10)]
    priors += [psm.Gaussian(nu, 2, 2), psm.Gaussian(eta, 0, 1)]
    score, channels = psm.Observable("score"), []
    for k, row in enumerate(scores):
        mean = psm.Parameter(f"mean{k}", 40.0)
        width = psm.Parameter(f"width{k}", 8.0, bounds=(0, None))
        channels.append(psm.Likelihood(psm.Gaussian(score, mean, width), row))
        priors += [psm.Gaussian(mean, mu, tau), psm.LogNormal(width, nu, eta)]
    return psm.SimultaneousLikelihood(channels), priors
