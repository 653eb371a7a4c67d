"""Every sampler against closed forms, within its own Monte Carlo error."""

import numpy as np
import pytest
from bayesian_cases import (
    EIGHT,
    coin,
    counts,
    eight_schools,
    school_scores,
    schools,
    two_modes,
    unknown_width,
)
from scipy import stats

import pystatmodel as psm

METHODS = ("nuts", "metropolis", "gibbs", "slice", "tempering", "ensemble", "nested")


def run(likelihood, priors=(), method=None, draws=300, **options):
    if method == "nested":  # so few live points are quick, and rightly draw a warning
        with pytest.warns(psm.ConvergenceWarning, match="more live_points"):
            return psm.Sampler(likelihood, priors, live_points=120).run(draws, rng=1)
    return psm.Sampler(likelihood, priors, method=method, **options).run(draws, warmup=100, rng=1)


def assert_follows(posterior, quantity, distribution):
    """The shares of draws below some exact quantiles, within four binomial errors."""
    derived = posterior.derive({"it": quantity})
    size = min(derived.ess["it"], derived.ess_tail["it"])
    for level in (0.05, 0.25, 0.5, 0.75, 0.95):
        share = np.mean(derived.samples["it"] < distribution.ppf(level))
        assert share == pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / size))


@pytest.mark.parametrize("method", METHODS)
def test_coins_and_rate(method):
    """Three independent closed forms in one posterior: flat, Jeffreys and gamma priors."""
    first, p = coin(7, 10)
    second, q = coin(0, 6, psm.Parameter("q", 0.5, bounds=(0, 1)))
    third, rate = counts([3, 0, 2])
    posterior = run(first + second + third, [psm.Jeffreys(q), psm.Gamma(rate, 2, 1)], method)
    assert posterior.samples[p].shape == (4, 300)
    assert_follows(posterior, p, stats.beta(8, 4))
    assert_follows(posterior, q, stats.beta(0.5, 6.5))
    assert_follows(posterior, rate, stats.gamma(7, scale=1 / 4))


@pytest.mark.parametrize("method", METHODS)
def test_student_t_marginal(method):
    likelihood, mean, sigma, data = unknown_width()
    posterior = run(likelihood, psm.Jeffreys(sigma), method)
    assert_follows(posterior, mean, stats.t(len(data) - 1, data.mean(), stats.sem(data)))
    assert_follows(posterior, data.var() * len(data) / sigma**2, stats.chi2(len(data) - 1))


@pytest.mark.parametrize("method", METHODS)
def test_weights_of_far_apart_modes(method):
    posterior = run(two_modes()[0], (), method)
    error = np.sqrt(0.21 / posterior.ess["a0"])
    assert np.mean(posterior.samples["a0"] > 0) == pytest.approx(0.7, abs=4 * error)
    assert posterior.samples["a1"][posterior.samples["a0"] > 0].std() == pytest.approx(0.15, 0.15)


def test_nested_sampling_keeps_a_narrow_mode():
    """At most heights, the heavier mode has a thousandth of the other's volume."""
    posterior = run(two_modes(6)[0], method="nested")
    assert np.mean(posterior.samples["a0"] > 0) == pytest.approx(0.7, abs=0.2)


def test_tempering_finds_a_mode_that_the_survey_missed():
    from pystatmodel.bayesian.geometry.students import Students
    from pystatmodel.bayesian.samplers.chains import run_chains
    from pystatmodel.bayesian.samplers.tempering import Tempering

    found = psm.Sampler(two_modes()[0])._target.survey(True)
    lighter = Students(found.modes.centres[1:], found.modes.factors[1:], [1], 8)
    draws = run_chains(
        Tempering, found._replace(modes=lighter), 100, 2, 150, 1, np.random.default_rng(1)
    )
    assert np.mean(draws.values[..., 0] > 0) == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize("jump", ["adaptive", "single", "differential", "prior"])
def test_each_builtin_jump(jump):
    likelihood, rate = counts()
    posterior = run(likelihood, psm.Gamma(rate, 2, 1), proposal=jump)
    assert posterior.method == "metropolis"
    assert_follows(posterior, rate, stats.gamma(7, scale=1 / 4))


def test_users_proposals():
    likelihood, rate = counts()

    def symmetric(values, rng):
        return {rate: values[rate] + 1.5 * rng.normal()}

    def multiplicative(values, rng):
        step = 0.8 * rng.normal()
        return {"rate": values["rate"] * np.exp(step)}, step

    for proposal in (symmetric, multiplicative):
        posterior = run(likelihood, draws=800, proposal=proposal)
        assert posterior.steps == 1 and 0.3 < posterior.acceptance < 0.7
        assert_follows(posterior, rate, stats.gamma(6, scale=1 / 3))


def test_gibbs_with_an_exact_conditional():
    likelihood, mean, sigma, data = unknown_width()
    calls = []

    def draw_mean(values, rng):
        calls.append(values[sigma])
        return rng.normal(data.mean(), values[sigma] / np.sqrt(len(data)))

    posterior = run(likelihood, conditionals={mean: draw_mean})
    assert len(calls) >= 1600
    spread = np.sqrt(data.var() / (len(data) - 2))
    assert_follows(posterior, mean, stats.t(len(data) - 2, data.mean(), spread))


def test_centred_eight_schools_has_no_funnel():
    posterior = run(*eight_schools(), draws=500)
    # Given tau, everything else is Gaussian and integrates out.
    taus = np.linspace(0, 60, 601)
    covariances = [np.diag(EIGHT[1] ** 2 + tau**2) + 25 for tau in taus]
    density = [stats.multivariate_normal(cov=c).pdf(EIGHT[0]) for c in covariances]
    density *= stats.cauchy(0, 5).pdf(taus)
    exact = stats.rv_histogram((density[1:] + density[:-1], taus), density=False)
    assert_follows(posterior, "tau", exact)


def test_hundred_schools():
    scores = school_scores()
    posterior = run(*schools(scores), draws=350)
    assert len(posterior.samples) == 204 and posterior.divergences == 0
    for name, truth in {"mu": 50, "tau": 5, "nu": 2.3, "eta": 0.3}.items():
        assert posterior.mean[name] == pytest.approx(truth, abs=3 * posterior.std[name])
    # Given the rest, a school's mean is Gaussian.
    s = posterior.samples
    precision = 12 / s["width7"] ** 2 + 1 / s["tau"] ** 2
    centre = (scores[7].sum() / s["width7"] ** 2 + s["mu"] / s["tau"] ** 2) / precision
    assert (
        stats.kstest(((s["mean7"] - centre) * np.sqrt(precision)).ravel(), "norm").statistic < 0.07
    )


def test_curved_posterior():
    a, b, x = psm.Parameter("a", 0.0), psm.Parameter("b", 0.0), psm.Observable("x")
    ridge = psm.Likelihood(psm.Gaussian(x, b - a * a, 0.4), 0.0)
    posterior = psm.Sampler(ridge, psm.Gaussian(a, 0, 1)).run(400, rng=1)
    assert_follows(posterior, a, stats.norm())
    assert_follows(posterior, b - a * a, stats.norm(0, 0.4))


def test_a_wall_inside_the_bounds():
    likelihood, rate = counts([0], psm.Parameter("rate", 1.0))
    assert_follows(run(likelihood, draws=1000), rate, stats.expon())


def test_change_point_has_no_gradient():
    t, n = psm.Observable("t"), psm.Observable("n")
    change = psm.Parameter("change", 5.0, bounds=(0, 30))
    data = {"t": np.arange(30.0), "n": np.random.default_rng(1).poisson([3] * 18 + [5] * 12)}
    likelihood = psm.Likelihood(psm.Poisson(n, np.where(t < change, 3, 5)), data)
    posterior = run(likelihood)
    weights = np.exp([-likelihood.nll({change: k + 0.5}) for k in range(30)])
    assert posterior.method == "slice"
    assert_follows(posterior, change, stats.rv_histogram((weights, np.arange(31)), density=False))


def test_external_likelihood_uses_its_gradient_if_it_has_one():
    a = psm.Parameter("a", 0.0)
    for gradient, method in ((None, "slice"), (lambda a: [(a - 3) / 4], "nuts")):
        posterior = run(psm.ExternalLikelihood(lambda a: (a - 3) ** 2 / 8, [a], gradient=gradient))
        assert posterior.method == method
        assert_follows(posterior, a, stats.norm(3, 2))


def test_divergences_are_reported():
    v, x = psm.Parameter("v", 0.0), psm.Parameter("x", 0.1)
    funnel = psm.Likelihood(psm.Gaussian(psm.Observable("o"), x, np.exp(v)), 0.0)
    sampler = psm.Sampler(funnel, [psm.Gaussian(v, 0, 3), psm.Gaussian(x, 0, 10)], acceptance=0.6)
    with pytest.warns(psm.ConvergenceWarning, match="diverged"):
        posterior = sampler.run(200, rng=1)
    assert posterior.divergences == posterior.diverging.sum() > 0 and not posterior.converged


def test_stuck_chains_warn_with_a_cure():
    sampler = psm.Sampler(coin()[0], proposal=lambda v, rng: {"p": v["p"] + 1e-4 * rng.normal()})
    with pytest.warns(psm.ConvergenceWarning, match="R-hat is .* for 'p'. Run for more"):
        assert "WARNING" in repr(sampler.run(100, rng=1))


@pytest.mark.filterwarnings("ignore::pystatmodel.ConvergenceWarning")
@pytest.mark.parametrize("method", METHODS[:-1])
def test_seeds_and_thinning(method):
    sampler, before = psm.Sampler(coin()[0], method=method), np.random.get_state()[1].copy()
    first, again, other = (sampler.run(12, chains=2, warmup=5, rng=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.samples["p"], again.samples["p"])
    assert not np.array_equal(first.samples["p"], other.samples["p"])
    assert np.array_equal(before, np.random.get_state()[1])
    if method != "ensemble":
        thinned = sampler.run(4, chains=2, warmup=5, thin=3, rng=1)
        assert np.array_equal(thinned.samples["p"], first.samples["p"][:, 2::3])


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"method": "NUTS"}, ValueError, "Did you mean 'nuts'"),
        ({"method": "nuts", "proposal": "prior"}, ValueError, "option of method='metropolis'"),
        ({"proposal": "big"}, ValueError, "A proposal is a function"),
        ({"conditionals": {"z": print}}, KeyError, "no parameter 'z'"),
        ({"acceptance": 80}, ValueError, "between 0 and 1"),
        ({"temperatures": 1}, ValueError, "from 3 to"),
    ],
)
def test_bad_options(options, error, text):
    with pytest.raises(error, match=text):
        psm.Sampler(coin()[0], **options)


def test_what_has_no_posterior():
    likelihood, p = coin()
    x = psm.Observable("x")
    with pytest.raises(ValueError, match="weighted"):
        psm.Sampler(psm.Likelihood(psm.Gaussian(x, p, 1), [0.0, 1.0], weights=[2, 3]))
    with pytest.raises(ValueError, match="no free parameter"):
        psm.Sampler(likelihood.fix(p)).run()
    with pytest.raises(ValueError, match="draws must be a whole number"):
        psm.Sampler(likelihood).run(0)
    with pytest.raises(ValueError, match="zero or undefined"):
        psm.Sampler(psm.ExternalLikelihood(lambda p: np.inf, [p])).run()
