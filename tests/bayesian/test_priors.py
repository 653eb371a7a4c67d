"""Priors, closed forms, the mode, and posteriors that do not exist."""

import pickle

import numpy as np
import pytest
from bayesian_cases import coin, counts, eight_schools, line, unknown_width
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import pystatmodel as psm

X, N = psm.Observable("x"), psm.Observable("n")
LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999])


def arguments(pdf):
    return [np.array(a, float).tolist() for a in pdf.arguments.values()]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2000), st.integers(0, 2000), st.floats(0.3, 20), st.floats(0.3, 20))
def test_beta_binomial(heads, tails, a, b):
    likelihood, p = coin(heads, max(heads + tails, 1))
    pdf = psm.Sampler(likelihood, psm.Beta(p, a, b)).conjugate()
    assert isinstance(pdf, psm.Beta)
    assert arguments(pdf) == pytest.approx([a + heads, b + max(tails, not heads)], rel=1e-7)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 10**5), st.floats(0.01, 100), st.floats(0.3, 20), st.sampled_from([None, 0]))
def test_gamma_poisson(count, exposure, shape, lower):
    rate = psm.Parameter("rate", 1.0, bounds=(lower, None))
    likelihood = psm.Likelihood(psm.Poisson(N, exposure * rate), count)
    pdf = psm.Sampler(likelihood, psm.Gamma(rate, shape, 2)).conjugate()
    assert isinstance(pdf, psm.Gamma)
    assert arguments(pdf) == pytest.approx([shape + count, 1 / (exposure + 0.5)], rel=1e-6)


def test_normal_normal():
    mean = psm.Parameter("mean", 0.0)
    likelihood = psm.Likelihood(psm.Gaussian(X, mean, 2), [1.0, 2.0, 6.0])
    pdf = psm.Sampler(likelihood, psm.Gaussian(mean, 1, 2)).conjugate()
    assert isinstance(pdf, psm.Gaussian) and arguments(pdf) == pytest.approx([2.5, 1])
    sampler, _ = line(2)
    design = np.column_stack([sampler.likelihood.data["x"], np.ones(9)])
    covariance = np.linalg.inv(design.T @ design * 4 + np.eye(2) / 4)
    means = covariance @ design.T @ sampler.likelihood.data["y"] * 4
    mode = sampler.map()
    for pdf in (sampler.conjugate(), mode.gaussian()):
        assert np.allclose(arguments(pdf)[0], means) and np.allclose(arguments(pdf)[1], covariance)
    assert mode.log_prob == pytest.approx(sampler.log_prob(means))


@pytest.mark.parametrize("closed", [True, False])
def test_dirichlet_multinomial(closed):
    fractions = [psm.Parameter(name, 1 / 3, bounds=(0, 1)) for name in "cab"]
    shares = fractions if closed else [*fractions[:2], 1 - fractions[0] - fractions[1]]
    ks = [psm.Observable(f"k{k}") for k in range(3)]
    likelihood = psm.Likelihood(
        psm.Multinomial(ks, 12, shares), dict(zip(ks, [9, 3, 0], strict=True))
    )
    sampler = psm.Sampler(likelihood, psm.Dirichlet(fractions[: 2 + closed], [1, 2, 0.5]))
    assert arguments(sampler.conjugate())[0] == ([10, 5, 0.5] if closed else [5, 10, 0.5])
    posterior = sampler.run(400, rng=1).derive({"last": shares[2]})
    assert posterior.mean["last"] == pytest.approx(0.5 / 15.5, abs=4 * posterior.mcse["last"])
    evidence = sampler.evidence(rng=1)
    exact = stats.dirichlet_multinomial([1, 2, 0.5], 12).logpmf([9, 3, 0])
    assert evidence.log_z == pytest.approx(exact, abs=3 * evidence.error)


def test_no_closed_form():
    s = psm.Parameter("s", 1.0, bounds=(0, None))
    for sampler in (
        psm.Sampler(psm.Likelihood(psm.Poisson(N, s + 3), 5)),
        psm.Sampler(psm.Likelihood(psm.Poisson(N, s), 10**4), psm.LogNormal(s, 9, 1)),
        psm.Sampler(unknown_width()[0]),
    ):
        with pytest.raises(ValueError, match="no closed form"):
            sampler.conjugate()


def test_jeffreys_priors():
    likelihood, p = coin()
    sampler, at = psm.Sampler(likelihood, psm.Jeffreys(p)), LEVELS[:, None]
    assert sampler.method == "nuts"
    assert np.allclose(sampler.log_prior(at), stats.beta(0.5, 0.5).logpdf(LEVELS), atol=1e-4)
    assert np.allclose(sampler.prior_transform(at)[:, 0], np.sin(np.pi * LEVELS / 2) ** 2, 1e-3)
    likelihood, rate = counts()
    assert arguments(psm.Sampler(likelihood, psm.Jeffreys(rate)).conjugate()) == pytest.approx(
        [5.5, 1 / 3], 1e-5
    )
    likelihood, mean, sigma, _ = unknown_width()
    for parameters, power in (([sigma], -1), ([mean, sigma], -2)):
        found = psm.Sampler(likelihood, psm.Jeffreys(parameters)).log_prior([[0, 0.1], [7, 10]])
        assert found[1] - found[0] == pytest.approx(power * np.log(100), abs=1e-4)


def test_jeffreys_prior_is_the_same_in_any_parameter():
    tau, rate = (psm.Parameter(name, 1.0, bounds=(0.1, 10)) for name in ("tau", "rate"))
    t, data = psm.Observable("t", 0, 3), [0.2, 1.1, 0.7, 2.5]
    first = psm.Sampler(psm.Likelihood(psm.Exponential(t, -1 / tau), data), psm.Jeffreys(tau))
    second = psm.Sampler(psm.Likelihood(psm.Exponential(t, -rate), data), psm.Jeffreys(rate))
    for value in (0.15, 1.0, 6.0):
        assert first.log_prob(value) == pytest.approx(
            second.log_prob(1 / value) - 2 * np.log(value), abs=1e-4
        )


def test_joint_jeffreys_prior_that_is_no_product():
    s, b = (psm.Parameter(name, 3.0, bounds=(0, 40)) for name in "sb")
    on_off = psm.Likelihood(psm.Poisson(N, s + b), 14) + psm.Likelihood(psm.Poisson(N, b), 3)
    sampler = psm.Sampler(on_off, psm.Jeffreys([s, b]))
    points = np.array([[1.0, 2.0], [5.0, 0.1], [0.3, 20.0]])
    exact = -0.5 * np.log(points[:, 0] * points.sum(axis=1))
    assert np.ptp(sampler.log_prior(points) - exact) < 1e-8


def test_priors_are_normalised_over_the_bounds():
    likelihood, rate = counts(rate=psm.Parameter("rate", 1.0, bounds=(0.5, 4)))
    for prior in ((), psm.Gamma(rate, 2, 1), psm.Formula(rate, 1 / rate), psm.Jeffreys(rate)):
        sampler = psm.Sampler(likelihood, prior)
        total = integrate.quad(lambda x, sampler=sampler: np.exp(sampler.log_prior(x)), 0.5, 4)[0]
        assert total == pytest.approx(1, abs=1e-5)
        assert sampler.log_prob(2.0) == pytest.approx(
            sampler.log_prior(2.0) - likelihood.nll({rate: 2})
        )
        assert sampler.log_prob(4.1) == sampler.log_likelihood(0.4) == -np.inf


def test_prior_transform():
    a, b = psm.Parameter("a", 1.0, bounds=(-1, None)), psm.Parameter("b", 1.0)
    likelihood = psm.Likelihood(psm.Gaussian(X, a + b, 1), 0.0)
    levels = np.column_stack([LEVELS, LEVELS[::-1]])
    priors = [psm.Gaussian(a, 0, 2), psm.StudentT(b, 1, 2, 3)]
    exact = (
        stats.truncnorm(-0.5, np.inf, 0, 2).ppf(levels[:, 0]),
        stats.t(3, 1, 2).ppf(levels[:, 1]),
    )
    assert np.allclose(psm.Sampler(likelihood, priors).prior_transform(levels).T, exact, 1e-6, 1e-8)
    for child, standard in ((psm.Gaussian, stats.norm), (psm.Laplace, stats.laplace)):
        found = psm.Sampler(likelihood, [priors[0], child(b, a, 3)]).prior_transform(levels)
        assert np.allclose(found[:, 1], standard(found[:, 0], 3).ppf(levels[:, 1]))
    c = psm.Parameter("c", 0.0)
    joint = psm.MultivariateGaussian([b, c], [1, 2], [[4, 1], [1, 2]])
    found = psm.Sampler(likelihood.fix(a), joint).prior_transform(levels)
    assert np.allclose(
        found, [1, 2] + stats.norm.ppf(levels) @ np.linalg.cholesky([[4, 1], [1, 2]]).T
    )
    with pytest.raises(ValueError, match="needs proper priors, but that of 'a'"):
        psm.Sampler(likelihood, priors[1]).prior_transform([0.5, 0.5])


def test_callables_survive_pickling():
    sampler = psm.Sampler(*eight_schools())
    levels = np.random.default_rng(1).random((3, 2, 10))
    points = sampler.prior_transform(levels)
    assert np.array_equal(pickle.loads(pickle.dumps(sampler.prior_transform))(levels), points)
    for function in (sampler.log_prob, sampler.log_likelihood):
        assert np.array_equal(pickle.loads(pickle.dumps(function))(points), function(points))
        assert function(points[1, 1]) == function(points)[1, 1]
    steps = 1e-6 * np.eye(10)
    slopes = (
        sampler.log_prob(points[0, 0] + steps) - sampler.log_prob(points[0, 0] - steps)
    ) / 2e-6
    assert np.allclose(sampler.log_prob_gradient(points[0, 0]), slopes, atol=1e-6)


def test_two_steps_equal_one():
    first, p = coin(7, 10)
    earlier = psm.Sampler(first, psm.Beta(p, 2, 2)).run(200, rng=1)
    second = psm.Sampler(coin(3, 20, p)[0], earlier.as_prior())
    assert arguments(second.conjugate()) == [12, 22]
    assert np.allclose(
        second.prior_transform(LEVELS[:, None])[:, 0], stats.beta(9, 5).ppf(LEVELS), 1e-4
    )
    assert second.evidence(rng=1).log_z == pytest.approx(
        stats.betabinom(20, 9, 5).logpmf(3), abs=1e-3
    )


def test_two_steps_in_two_parameters_from_an_improper_prior():
    likelihood, mean, sigma, data = unknown_width()
    earlier = pickle.loads(
        pickle.dumps(psm.Sampler(likelihood, psm.Jeffreys(sigma)).run(300, rng=1))
    )
    mean, sigma = earlier.parameters
    sampler = psm.Sampler(psm.Likelihood(psm.Gaussian(X, mean, sigma), 4.0), [earlier.as_prior()])
    predictive = stats.t(7, data.mean(), data.std(ddof=1) * np.sqrt(1 + 1 / 8))
    for method in (None, "monte-carlo"):
        evidence = sampler.evidence(method, rng=1)
        assert evidence.log_z == pytest.approx(predictive.logpdf(4), abs=3 * evidence.error)
    posterior = sampler.run(300, rng=1)
    assert posterior.mean[mean] == pytest.approx(np.mean([*data, 4]), abs=4 * posterior.mcse[mean])


def test_mode_is_in_the_parameters_own_terms():
    likelihood, p = coin(7, 10)
    mode = psm.Sampler(likelihood, psm.Beta(p, 2, 2)).map()
    assert mode.values[p] == pytest.approx(8 / 12) and mode.valid
    assert mode.errors[p] == pytest.approx((8 / (2 / 3) ** 2 + 4 / (1 / 3) ** 2) ** -0.5)
    at_bound = psm.Sampler(coin(0, 10, p)[0]).map()
    assert at_bound.values[p] == 0 and "at bound" in repr(at_bound)
    with pytest.raises(ValueError, match="no Gaussian approximation"):
        at_bound.gaussian()


def improper_samplers():
    a, b = psm.Parameter("a", 1.0), psm.Parameter("b", 1.0)
    positive = psm.Parameter("positive", 1.0, bounds=(0, None))
    likelihood, _, sigma, _ = unknown_width(1)
    yield psm.Sampler(psm.Likelihood(psm.Gaussian(X, a + b, 1), [1.0, 2.0]))
    yield psm.Sampler(psm.ExternalLikelihood(lambda a, b: (a + 2 * b) ** 2, [a, b]))
    yield psm.Sampler(psm.ExternalLikelihood(lambda a, b: a * a, [a, b]))
    yield psm.Sampler(psm.ExternalLikelihood(lambda a, b: b * b - a, [a, b]))
    yield psm.Sampler(unknown_width(2)[0])
    yield psm.Sampler(likelihood, psm.Jeffreys(sigma))
    yield psm.Sampler(psm.Likelihood(psm.Gaussian(X, np.tanh(a), 1), 0.3))
    yield psm.Sampler(psm.Likelihood(psm.Binomial(N, 5, 1 / (1 + np.exp(-a))), 5))
    yield psm.Sampler(psm.Likelihood(psm.Exponential(psm.Observable("t", 0), -1 / positive), 2.0))
    yield psm.Sampler(
        psm.Likelihood(psm.Poisson(N, positive + 3), 5), psm.Formula(positive, 1 / positive)
    )
    efficiency = psm.Parameter("efficiency", 1.0, bounds=(0, 3))
    search = psm.Likelihood(psm.Poisson(N, positive * efficiency + 3), 5)
    yield psm.Sampler(search, psm.Gaussian(efficiency, 1, 0.4))


@pytest.mark.parametrize("index", range(11))
def test_improper_posterior_raises(index):
    sampler = list(improper_samplers())[index]
    with pytest.raises(psm.ImproperPosterior, match=r"improper.*Set bounds"):
        sampler.run(rng=1)


def test_long_tails_are_not_mistaken_for_improper():
    likelihood, mean, _, data = unknown_width(3)  # the mean's marginal is a Cauchy distribution
    assert psm.Sampler(likelihood).map().values[mean] == pytest.approx(data.mean())
    lower, upper = psm.Sampler(likelihood, method="slice").run(500, rng=1).interval(mean, 0.5)
    assert (upper - lower) / 2 == pytest.approx(data.std(), rel=0.3)


def test_bad_priors():
    likelihood, p = coin()
    q = psm.Parameter("q", 0.5)
    for priors, error, text in [
        ([psm.Beta(p, 1, 1), psm.Jeffreys(p)], ValueError, "two priors"),
        ([psm.Gaussian(p, q, 1), psm.Gaussian(q, p, 1)], ValueError, "cycle"),
        (psm.Gaussian(X, 0, 1), TypeError, "observable 'x'"),
        (psm.Poisson(q, 3), TypeError, "discrete"),
        (psm.Beta(psm.Parameter("p", 0.5), 1, 1), ValueError, "Two different objects"),
        (stats.beta(1, 1), TypeError, "A prior is a PDF"),
        (psm.Jeffreys(q), KeyError, "no parameter 'q'"),
    ]:
        with pytest.raises(error, match=text):
            psm.Sampler(likelihood, priors)
    with pytest.raises(ValueError, match="is fixed"):
        psm.Sampler(likelihood.fix(p), psm.Beta(p, 1, 1))
