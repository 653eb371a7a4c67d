"""MultivariateGaussian, Multinomial, Dirichlet and MixingDecay."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

import pystatmodel as psm

P, approx = psm.Parameter, pytest.approx
COVARIANCE = np.array([[1, 0.6, -0.3], [0.6, 2, 0.5], [-0.3, 0.5, 1.5]])
MEANS = np.array([0.2, -0.5, 1])


def observables(count, *limits):
    return [psm.Observable(f"x{k:02}", *limits) for k in range(count)]


def named(rows):
    return {f"x{k:02}": column for k, column in enumerate(np.transpose(rows))}


def gaussian(*limits, shift=0):
    s, rho = P("s", 1.2, bounds=(0.1, 5)), P("rho", 0.5, bounds=(-0.999, 0.999))
    means = [P("a", 0.3) + shift, P("b", -0.2)]
    return psm.MultivariateGaussian(
        observables(2, *limits), means, [[s * s, rho * s], [rho * s, 1]]
    )


def multinomial(*limits):
    p, q = P("p", 0.2, bounds=(0, 0.5)), P("q", 0.3, bounds=(0, 0.5))
    return psm.Multinomial(observables(3, *limits), 12, [p, q, 1 - p - q])


def dirichlet(count, *limits):
    a = [P(name, value, bounds=(0.1, 50)) for name, value in zip("abc", (2, 0.8, 3), strict=True)]
    return psm.Dirichlet(observables(count, *limits), a)


def mixing(sigma=0.2):
    t, tag = psm.Observable("t", -1, 12), psm.Category("tag", [-1, 1])
    c, s = P("c", 0.3, bounds=(-0.6, 0.6)), P("s", 0.4, bounds=(-0.6, 0.6))
    rates = P("tau", 1.5, bounds=(1, 2)), P("dm", 2, bounds=(1, 3)), 0.3
    return psm.MixingDecay(t, tag, *rates, sinh=0.4, cos=tag * c, sin=tag * s, sigma=sigma)


def mixed(model, other):
    return psm.Mixture([model, other(model.variables)], fractions=[P("f", 0.6, bounds=(0, 1))])


MODELS = {
    "Gaussian": gaussian,
    "Gaussian, cut": lambda: gaussian(-1, 2),
    "Gaussian, mixed": lambda: mixed(
        gaussian(), lambda xs: psm.MultivariateGaussian(xs, [1, 1], 9 * np.eye(2))
    ),
    "Multinomial": multinomial,
    "Multinomial, cut": lambda: multinomial(1, 7),
    "Multinomial, mixed": lambda: mixed(
        multinomial(), lambda xs: psm.Multinomial(xs, 12, [8, 1, 1])
    ),
    "Dirichlet": lambda: dirichlet(3),
    "Dirichlet, implicit": lambda: dirichlet(2),
    "Dirichlet, mixed": lambda: mixed(dirichlet(3), lambda xs: psm.Dirichlet(xs, [2, 6, 2])),
    "Dirichlet, product": lambda: psm.Product(
        [dirichlet(3), psm.Gaussian(psm.Observable("y"), P("m", 0), 1)]
    ),
    "MixingDecay": mixing,
    "MixingDecay, sharp": lambda: mixing(0),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_fits_toys_and_asimov_data(make):
    model = make()
    likelihood = psm.Likelihood(model, model.sample(3000, rng=1))
    fit, truth = likelihood.fit(), {p.name: p.value for p in model.parameters}
    asimov = likelihood.asimov().fit()
    assert fit.valid
    assert asimov.valid
    for name, value in truth.items():
        assert fit.values[name] == approx(value, abs=4 * fit.errors[name])
        assert asimov.values[name] == approx(value, abs=0.02 * fit.errors[name])
        assert asimov.errors[name] == approx(fit.errors[name], rel=0.2)
    assert np.isfinite(likelihood.toy(rng=2).nll())
    for exact, below in (
        (likelihood.gradient, likelihood.nll),
        (likelihood.hessian, likelihood.gradient),
    ):
        ends = [[below({name: v + h}) for name, v in truth.items()] for h in (-1e-5, 1e-5)]
        assert exact() == approx(np.diff(ends, axis=0)[0] / 2e-5, rel=1e-5, abs=1e-3)


def test_gaussian_equals_scipy():
    xs, peer = observables(3), stats.multivariate_normal(MEANS, COVARIANCE, abseps=1e-7)
    model, rows = psm.MultivariateGaussian(xs, MEANS, COVARIANCE), peer.rvs(5, random_state=1)
    assert model.logpdf(named(rows)) == approx(peer.logpdf(rows), rel=1e-12)
    part = stats.multivariate_normal(MEANS[::2], COVARIANCE[::2, ::2])
    assert model.marginal(xs[::2]).pdf(named(rows)) == approx(part.pdf(rows[:, ::2]), rel=1e-12)
    share = peer.cdf([1, 2, np.inf], lower_limit=[-1, -np.inf, 0.5], rng=1)
    ranges = dict(zip(xs, [(-1, 1), (None, 2), (0.5, None)], strict=True))
    assert model.integral(ranges) == approx(share, abs=1e-6)
    assert list(model.mean().values()) == approx(MEANS)
    assert np.cov(list(model.sample(100_000, rng=1).values())) == approx(COVARIANCE, abs=0.03)


def test_cut_gaussian_is_normalised():
    model, (x, weights) = gaussian(-1, 2), np.polynomial.legendre.leggauss(30)
    x, weights = 0.5 + 1.5 * x, 1.5 * weights
    density = model.pdf({"x00": x[:, None], "x01": x[None, :]})
    assert weights @ density @ weights == approx(1, abs=1e-10)
    assert model.marginal("x01").pdf(x) == approx(weights @ density, rel=1e-9)


def test_arrays_serve_as_arguments_and_as_data():
    v = P("v", 2, bounds=(0.1, 9))
    rows = np.random.default_rng(1).multivariate_normal(MEANS, COVARIANCE, 50)
    for covariance in (v * COVARIANCE, v * COVARIANCE.astype(object)):
        model = psm.MultivariateGaussian(observables(3), MEANS, covariance)
        expected = stats.multivariate_normal(MEANS, 2 * COVARIANCE).logpdf(rows)
        assert model.logpdf(rows) == approx(expected)
        assert psm.Likelihood(model, rows).nll() == approx(-expected.sum())


def test_many_variables_may_be_cut_only_far_out():
    def make(end):
        means = [P("m", 0)] * 4
        return psm.MultivariateGaussian(observables(4, -end, end), means, 0.5 + 0.5 * np.eye(4))

    def inside(shared):
        return np.diff(stats.norm.cdf(np.array([-5, 5]) * np.sqrt(2) - shared))[0] ** 4

    share = stats.norm.expect(inside, epsabs=1e-12, epsrel=1e-12)
    uncut = stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(4)).pdf(np.zeros(4))
    assert make(5).pdf(np.zeros(4)) == approx(uncut / share, rel=1e-7)
    with pytest.raises(ValueError, match="leave their ranges open"):
        make(3)


def test_gaussian_with_means_by_event():
    shift = psm.Observable("shift")
    events = gaussian(shift=shift).sample(given={"shift": np.linspace(-5, 5, 2000)}, rng=1)
    assert stats.kstest(events["x00"] - events["shift"], stats.norm(0.3, 1.2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("limits", [(), (-100, 100)])
def test_a_constraint_on_many_parameters(limits):
    rng = np.random.default_rng(1)
    covariance, observed = np.cov(rng.normal(size=(20, 60))), rng.normal(size=20)
    means = [P(f"m{k:02}", 0.0) for k in range(20)]
    pdf = psm.MultivariateGaussian(observables(20, *limits), means, covariance)
    plain = psm.Gaussian(psm.Observable("y"), P("other", 0), 1)
    likelihood = psm.Likelihood(plain, 0.0, constraints=[psm.Constraint(pdf, observed)])
    fit = likelihood.fit()
    assert [fit.values[m] for m in means] == approx(observed, abs=1e-3)
    assert np.asarray(fit.covariance)[:20, :20] == approx(covariance, abs=1e-8)
    assert likelihood.asimov().gradient() == approx(0, abs=1e-9)
    assert np.isfinite(likelihood.toy(rng=1).nll())


def test_a_prior_cut_in_many_variables():
    xs = [P(f"x{k:02}", 1, bounds=(0, None)) for k in range(5)]
    covariance = 0.5 + 0.5 * np.eye(5)  # a sixth of it lies in the orthant
    peer = stats.multivariate_normal(cov=covariance).pdf(np.ones(5))
    prior = psm.MultivariateGaussian(xs, np.zeros(5), covariance)
    assert prior.pdf(named(np.ones(5))) == approx(6 * peer, rel=1e-4)


@pytest.mark.parametrize("limits", [(), (1, 7)])
def test_multinomial_equals_scipy(limits):
    model = multinomial(*limits)
    rows = np.array(list(itertools.product(range(13), repeat=3)))
    chances = stats.multinomial(12, [0.2, 0.3, 0.5]).pmf(rows)
    chances *= ((rows >= 1) & (rows <= 7)).all(axis=1) if limits else 1
    chances /= chances.sum()
    assert model.pdf(named(rows)) == approx(chances, rel=1e-10)
    assert model.marginal("x01").pdf(np.arange(13)) == approx(np.bincount(rows[:, 1], chances))
    inside = (rows[:, 0] <= 3) & (rows[:, 2] >= 5)
    assert model.integral({"x00": (0, 3), "x02": (4.5, None)}) == approx(chances[inside].sum())
    assert list(model.mean().values()) == approx(chances @ rows)


def test_multinomial_with_trials_by_event():
    model = psm.Multinomial(observables(2), psm.Observable("n"), [P("p", 0.3, bounds=(0, 1)), 0.7])
    events = model.sample(given={"n": np.arange(100)}, rng=1)
    assert (events["x00"] + events["x01"] == events["n"]).all()
    fitted = psm.Likelihood(model, events).fit().values["p"]
    assert fitted == approx(0.7 * events["x00"].sum() / events["x01"].sum(), rel=1e-4)


@pytest.mark.parametrize("count", [2, 3])
def test_dirichlet_equals_scipy(count):
    model, peer = dirichlet(count), stats.dirichlet([2, 0.8, 3])
    rows = peer.rvs(5, random_state=1)
    assert model.pdf(named(rows)) == approx(peer.pdf(rows.T), rel=1e-10)
    assert model.pdf(named([0.6, 0.6, 0.6])) == 0
    assert model.marginal("x01").cdf(0.2) == approx(stats.beta(0.8, 5).cdf(0.2))
    assert list(model.var().values()) == approx(peer.var()[:count])
    assert stats.kstest(model.sample(5000, rng=1)["x01"], "beta", (0.8, 5)).pvalue > 1e-3
    share = integrate.dblquad(lambda y, x: peer.pdf([x, y]), 0.1, 0.5, 0.1, 0.3)[0]
    assert model.integral({"x00": (0.1, 0.5), "x01": (0.1, 0.3)}) == approx(share)


def test_cut_dirichlet_is_normalised():
    model, peer = dirichlet(3, 0.1, 0.6), stats.dirichlet([2, 0.8, 3])
    share = sum(
        integrate.dblquad(
            lambda y, x: peer.pdf([x, y]),
            *ends,
            lambda x: max(0.1, 0.4 - x),
            lambda x: 0.9 - x if x > 0.3 else 0.6,
        )[0]
        for ends in ((0.1, 0.3), (0.3, 0.6))
    )
    assert model.pdf(named([0.3, 0.3, 0.4])) == approx(peer.pdf([0.3, 0.3]) / share, rel=1e-7)


@pytest.mark.parametrize(
    "model", [multinomial(), dirichlet(2), gaussian(-3, 3), mixing()], ids=repr
)
def test_binned(model):
    events = model.sample(3000, rng=2)
    ends = {"t": np.linspace(-1, 12, 27), "tag": [-2, 0, 2]}
    default = (
        np.arange(14) - 0.5
        if model.discrete
        else np.linspace(*((-3, 3) if "rho" in repr(model) else (0, 1)), 6)
    )
    edges = [ends.get(v.name, default) for v in model.variables]
    histogram = np.histogramdd([events[v.name] for v in model.variables], edges)
    fit = psm.Likelihood(model, histogram).fit()
    assert fit.valid
    for p in model.parameters:
        assert fit.values[p] == approx(p.value, abs=4 * fit.errors[p])


@pytest.mark.parametrize("double_sided", [False, True])
@pytest.mark.parametrize("sigma", [0, 0.05, 0.7])
def test_mixing_decay_equals_a_numerical_convolution(double_sided, sigma):
    t, tag = psm.Observable("t", -2, 6), psm.Category("tag", {"B": 1, "anti-B": -1})
    terms = {
        "cosh": 1 + 0.1 * tag,
        "sinh": 0.4,
        "cos": 0.3 * tag,
        "sin": tag.select({"B": 0.5, "anti-B": -0.2}),
    }
    model = psm.MixingDecay(
        t, tag, 1.5, 4, 0.3, **terms, sigma=sigma, bias=0.1, double_sided=double_sided
    )

    def true(s, q):
        slow = (1 + 0.1 * q) * np.cosh(0.15 * s) + 0.4 * np.sinh(0.15 * s)
        wave = 0.3 * q * np.cos(4 * s) + (0.5 if q > 0 else -0.2) * np.sin(4 * s)
        return np.exp(-abs(s) / 1.5) * (slow + wave) * (double_sided or s >= 0)

    def seen(at, q):
        if not sigma:
            return true(at - 0.1, q)

        def smeared(z):
            return true(at - 0.1 - sigma * z, q) * np.exp(-z * z / 2)

        return integrate.quad(smeared, -9, 9, points=[(at - 0.1) / sigma])[0]

    times, tags = np.tile([0.0, 0.15, 1, 5], 2), np.repeat([1, -1], 4)
    expected, found = np.vectorize(seen)(times, tags), model.pdf({"t": times, "tag": tags})
    assert found == approx(expected * found[2] / expected[2], rel=1e-8)
    shares = [
        integrate.tanhsinh(
            lambda x, q=q: model.pdf({"t": x.ravel(), "tag": q}).reshape(x.shape),
            [-2, 0.1],
            [0.1, 6],
            minlevel=7,
            maxlevel=7,
        ).integral.sum()
        for q in (1, -1)
    ]
    assert [model.integral({tag: state}) for state in tag.states] == approx(shares, rel=1e-9)
    assert sum(shares) == approx(1, abs=1e-9)
    events = model.sample(20_000, rng=1)
    assert stats.kstest(events["t"], model.marginal(t).cdf).pvalue > 1e-3


def test_mixing_decay_by_event_makes_toys_that_fit_back():
    t, tag = psm.Observable("t", -1, 10), psm.Category("tag", [-1, 1])
    mistag, error = psm.Observable("mistag", 0, 0.5), psm.Observable("error", 0)
    tau, dm = P("tau", 1.5, bounds=(1, 2)), P("dm", 17.7, bounds=(17, 18.5))
    model = psm.MixingDecay(t, tag, tau, dm, 0.08, cos=tag * (1 - 2 * mistag), sigma=error)
    rng = np.random.default_rng(1)
    given = {"mistag": rng.uniform(0, 0.5, 20_000), "error": rng.uniform(0.02, 0.08, 20_000)}
    fit = psm.Likelihood(model, model.sample(given=given, rng=rng)).fit()
    assert fit.valid
    for p in (tau, dm):
        assert fit.values[p] == approx(p.value, abs=3.5 * fit.errors[p])


def test_a_negative_mixing_decay_is_refused():
    t, tag = psm.Observable("t", 0, 10), psm.Category("tag", [-1, 1])
    model = psm.MixingDecay(t, tag, 1.5, 17.7, 0, cos=tag * P("a", 0.9))
    likelihood = psm.Likelihood(model, {"t": [0.1, 0.26], "tag": [1, 1]})
    assert np.isfinite(likelihood.nll())
    assert likelihood.nll({"a": 1.02}) == np.inf


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda xs: psm.MultivariateGaussian(xs, [0], np.eye(2)), "takes 2 means"),
        (lambda xs: psm.MultivariateGaussian(xs, [0, 0], [1, 1]), "2 × 2"),
        (lambda xs: psm.MultivariateGaussian(xs, [0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda xs: psm.MultivariateGaussian(xs, [0, 0], [[1, 0], [P("c", 0.5), 1]]), "symmetric"),
        (lambda xs: psm.MultivariateGaussian(xs, [0, xs[0]], np.eye(2)), "Product"),
        (lambda xs: psm.Multinomial(xs, 5, [1]), "one for each"),
        (lambda xs: psm.Multinomial(xs, 5.5, [1, 1]), "whole number"),
        (lambda xs: psm.Multinomial(xs, 5, [1.2, -0.2]), "negative"),
        (lambda xs: psm.Dirichlet(xs, [1, 0]), "positive"),
        (lambda xs: psm.MixingDecay(xs[0], xs[1], 1, 1, 0), "Category"),
        (lambda xs: psm.MixingDecay(xs[0], [], 1, 1, 3), "delta_gamma"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(observables(2))
