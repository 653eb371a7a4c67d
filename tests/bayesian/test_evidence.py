"""Every evidence method against closed forms, within three times its error."""

import numpy as np
import pytest
from bayesian_cases import EIGHT, coin, counts, eight_schools, line, plateau, two_modes
from scipy import integrate, special, stats

import pystatmodel as psm

METHODS = (None, "grid", "importance", "monte-carlo", "quasi-random", "laplace", "nested")


def assert_meets(sampler, exact, method=None, largest=0.06):
    if method == "nested":
        sampler, largest = psm.Sampler(sampler.likelihood, sampler.priors, live_points=80), 0.5
    found = sampler.evidence(method, rng=1)
    assert found.error < largest
    assert found.log_z == pytest.approx(exact, abs=3 * found.error + 1e-12)
    return found


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_lines(degree, method):
    sampler, exact = line(degree)
    found = assert_meets(sampler, exact, method)
    assert found.method == ("exact" if not degree else method or "grid")
    if method == "laplace":
        assert found.log_z == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("method", [m for m in METHODS if m != "laplace"])
def test_plateau_and_modes(method):
    for likelihood, exact in (plateau(), two_modes()):
        assert_meets(psm.Sampler(likelihood), exact, method)


@pytest.mark.parametrize("method", [m for m in METHODS if m != "laplace"])
def test_poles_at_both_bounds(method):
    likelihood, p = coin(0, 3)
    exact = stats.betabinom(3, 0.5, 0.5).logpmf(0)
    assert_meets(psm.Sampler(likelihood, psm.Jeffreys(p)), exact, method)


def test_bridge():
    assert_meets(*line(2), "bridge")


def test_laplace_owns_up_to_its_error():
    likelihood, rate = counts([1])
    found = psm.Sampler(likelihood, psm.Gamma(rate, 1, 1)).evidence("laplace", rng=1)
    assert found.error == pytest.approx(abs(found.log_z - np.log(1 / 4)), rel=0.05)


def test_modes_in_six_dimensions():
    likelihood, exact = two_modes(6)
    sampler = psm.Sampler(likelihood)
    assert assert_meets(sampler, exact).method == "importance"
    with pytest.raises(ValueError, match="A grid serves up to 4"):
        sampler.evidence("grid")


def test_bump_hunt():
    """A narrow peak of unknown mass has a mode at every fluctuation."""
    x = psm.Observable("x", 0, 1)
    mass, share = (
        psm.Parameter("mass", 0.5, bounds=(0, 1)),
        psm.Parameter("share", 0.1, bounds=(0, 0.2)),
    )
    data = np.random.default_rng(3).random(150)
    model = psm.Mixture([psm.Gaussian(x, mass, 0.01), psm.Uniform(x)], fractions=[share])
    sampler = psm.Sampler(psm.Likelihood(model, data))
    mesh = np.meshgrid((np.arange(400) + 0.5) / 400, (np.arange(100) + 0.5) / 500)
    exact = special.logsumexp(sampler.log_likelihood(np.stack(mesh, axis=-1))) - np.log(40000)
    for method in (None, "importance"):
        assert_meets(sampler, exact, method)


def test_hierarchy():
    def given_tau(tau):
        gaussian = stats.multivariate_normal(cov=np.diag(EIGHT[1] ** 2 + tau**2) + 25)
        return 1e14 * gaussian.pdf(EIGHT[0]) * stats.halfcauchy(0, 5).pdf(tau)

    exact, sampler = (
        np.log(1e-14 * integrate.quad(given_tau, 0, 300)[0]),
        psm.Sampler(*eight_schools()),
    )
    for method in (None, "bridge", "monte-carlo"):
        assert_meets(sampler, exact, method)


def test_draws_from_the_prior_do_not_pass_off_a_miss():
    a, x = psm.Parameter("a", 0.3, bounds=(-1, 1)), psm.Observable("x", -2, 2)
    needle = psm.Mixture([psm.Gaussian(x, a, w) for w in (1e-8, 1)], fractions=[0.5])
    sampler = psm.Sampler(psm.Likelihood(needle, 0.3))
    with pytest.raises(RuntimeError, match=r"cannot be trusted: it missed \d+% of the posterior"):
        sampler.evidence("monte-carlo", rng=1)


@pytest.mark.parametrize("method", METHODS)
def test_improper_prior_raises(method):
    likelihood, rate = counts()
    for prior in (
        (),
        psm.Jeffreys(rate),
        psm.Formula(rate, 1 / (1 + rate)),
        psm.PowerLaw(rate, -1),
    ):
        with pytest.raises(ValueError, match="needs proper priors, but that of 'rate'"):
            psm.Sampler(likelihood, prior).evidence(method)


def test_jeffreys_prior_with_a_pole_on_a_bound_is_improper():
    sigma = psm.Parameter("sigma", 1.0, bounds=(0, 10))
    likelihood = psm.Likelihood(psm.Gaussian(psm.Observable("x"), 0, sigma), [1.0, -2.0])
    with pytest.raises(ValueError, match="needs proper priors"):
        psm.Sampler(likelihood, psm.Jeffreys(sigma)).evidence()


def test_bayes_factor():
    (sloped, first), (level, second) = line(2), line(1)
    found = psm.bayes_factor(level, sloped, prior_odds=3, rng=1)
    assert found.log_k == pytest.approx(second - first, abs=3 * found.error)
    assert found.probability == pytest.approx(1 / (1 + np.exp(first - second) / 3), rel=0.02)
    assert found.favours == "b" and "second model" in repr(found)
    grades = {0.4: "barely worth mentioning", -0.6: "substantial", 1.2: "strong", 7: "decisive"}
    for decades, grade in grades.items():
        pair = psm.Evidence(decades * np.log(10), 0, "exact"), psm.Evidence(0, 0, "exact")
        assert psm.BayesFactor(*pair, 1).grade == grade
    with pytest.warns(UserWarning, match="do not describe the same data"):
        psm.bayes_factor(level, psm.Sampler(coin()[0]), rng=1)
    with pytest.raises(ValueError, match="prior odds"):
        psm.bayes_factor(level, sloped, prior_odds=0)
