import pickle
from dataclasses import replace

import numpy as np
import pytest
from fitting.objectives import Events, Function, absolute, exp, log, peak, peak_events, poisson
from iminuit import Minuit
from scipy import special

from pystatmodel.fitting import Profile, Smoothness, fit

INF = np.inf


def run(formula, **parameters):
    objective = Function(formula, **parameters)
    return fit(objective, objective.start)


@pytest.fixture(scope="module")
def objective():
    return peak(peak_events(np.random.default_rng(1), 500))


def test_agrees_with_plain_minuit(objective):
    found = fit(objective, objective.start)
    assert found.valid and found.status == "converged" and found.calls <= 9

    minuit = Minuit(lambda x: objective.value(x[None])[0], objective.start, name=objective.names)
    minuit.errordef, minuit.tol = 0.5, 1e-4
    minuit.limits = list(zip(objective.lower, objective.upper, strict=True))
    with_limits = np.array(minuit.migrad().hesse().errors)
    minuit.limits = [(-INF, INF)] * 5  # they distort Minuit's errors by about 1%
    minuit.migrad().hesse().minos()
    assert abs((found.point - minuit.values) / found.errors).max() < 1e-3
    np.testing.assert_allclose(found.errors**2, np.diag(minuit.covariance), rtol=5e-3)
    for k, interval in enumerate(Profile(objective, found, range(5)).minos()):
        offsets = minuit.merrors[k].lower, minuit.merrors[k].upper
        np.testing.assert_allclose(np.array(interval) - found.point[k], offsets, rtol=5e-3)

    ours = found.minuit
    assert ours.limits["sigma"] == (0.005, 0.1)
    assert ours.valid and ours.parameters == objective.names and ours.errordef == 0.5
    np.testing.assert_allclose(ours.errors, with_limits, rtol=5e-3)
    assert ours.minos("ns").merrors["ns"].upper == pytest.approx(minuit.merrors[3].upper, rel=1e-2)


def test_pickles_without_its_minuit(objective):
    found = fit(objective, objective.start)
    assert found.minuit.valid
    copy = pickle.loads(pickle.dumps(found))
    assert np.array_equal(copy.covariance, found.covariance)
    with pytest.raises(RuntimeError, match="not pickled"):
        _ = copy.minuit
    assert replace(copy, objective=objective).minuit.fval == pytest.approx(found.value, abs=1e-6)


def test_random_starts_reach_the_best_minimum(objective):
    best = fit(objective, objective.start).value
    starts = np.random.default_rng(0).uniform(objective.lower, objective.upper, (20, 5))
    assert max(fit(objective, start).value for start in starts) < best + 1e-6


def test_large_data_start_from_a_subsample():
    x = np.random.default_rng(5).normal(3, 2, 64_000)

    def gaussian(data, weight):
        def formula(x, mean, sigma):
            return (((x - mean) / sigma) ** 2 / 2 + log(sigma)) * weight

        return Events(formula, data, mean=-5, sigma=(0.5, 0, INF))

    whole = gaussian(x, 1.0)
    whole.subsample = lambda: gaussian(x[::16], 16.0)
    found = fit(whole, whole.start)
    assert whole.evaluations <= 4
    np.testing.assert_allclose(found.point, [x.mean(), x.std()], rtol=1e-7)
    np.testing.assert_allclose(found.errors, x.std() / np.sqrt([64_000, 128_000]), rtol=1e-4)


def test_a_start_names_its_basin():
    objective = Function(lambda a: -log(exp(-(a**2) / 2) + exp(2 - (a - 6) ** 2 / 2)), a=0)
    assert fit(objective, [[0.0]]).point[0] == pytest.approx(0, abs=1e-4)
    assert fit(objective, [[0.0], [5.0]]).point[0] == pytest.approx(6, abs=1e-4)


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a / b])
def test_degenerate_parameters_are_named(combine):
    x = np.random.default_rng(6).normal(1, 1, 1000)

    def formula(x, a, b, sigma):
        return ((x - combine(a, b)) / sigma) ** 2 / 2 + log(sigma)

    objective = Events(formula, x, a=0.3, b=2, sigma=(2, 0, INF))
    found = fit(objective, objective.start)
    assert found.converged and not found.valid
    assert "'a' and 'b'" in found.status and "sigma" not in found.status
    assert np.isnan(found.errors[:2]).all()


def test_strong_correlation_is_not_degeneracy():
    found = run(lambda a, b: (a + b) ** 2 / 2 + (a - b) ** 2 * 1e-9 / 2, a=5, b=1)
    assert found.valid and found.errors[0] == pytest.approx(np.sqrt(0.25e9), rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda a, b: b**2 - a, "without limit along 'a'"),
        (lambda a, b: b**2 + 0 * a, "does not depend on 'a'"),
        (lambda a, b: b**2 + exp(-a), "flat in 'a'"),
        (lambda a, b: b**2 + (a - 3) ** 2 * (a - 3) ** 2, "flat in 'a'"),
        (lambda a, b: log(-(a**2) - b**2 - 1), "undefined at the start"),
    ],
)
def test_the_status_names_the_cause(formula, words):
    found = run(formula, a=1, b=1)
    assert not found.valid and words in found.status and np.isnan(found.errors[0])


def test_negative_rate():
    found = run(lambda mu: poisson(mu + 1, 1), mu=(3, -1.5, 10))
    assert found.valid and found.value == pytest.approx(1)
    np.testing.assert_allclose([found.point[0], found.errors[0]], [0, 1], atol=2e-4)


def test_minimum_on_bound():
    found = run(lambda mu, b: poisson(7 * mu + b, 50) + (b - 50) ** 2 / 200, mu=(1, 0, 10), b=50)
    assert found.valid and found.at_bound.tolist() == [True, False] and found.point[0] == 0
    np.testing.assert_allclose(found.errors, [np.sqrt(150) / 7, 10], rtol=1e-4)
    assert found.minuit.valid


def test_bound_without_curvature():
    found = run(lambda s, b: poisson(s + b, 0) + (b - 9) ** 2 / 8, s=(1, 0, INF), b=(9, 0, INF))
    assert found.valid and found.status == "converged; 's' is at its bound"
    np.testing.assert_allclose(found.point, [0, 5], atol=1e-9)
    np.testing.assert_allclose(found.errors, [0.5, 2])


def test_bound_with_negative_curvature():
    found = run(lambda s, b: 4 * s + 3 * s * b + b**2 / 2 + s**2, s=(0.1, 0, 0.5), b=0)
    assert found.valid and found.point[0] == 0
    np.testing.assert_allclose(found.errors, [1 / 8, 1])


def test_mass_is_undetermined_without_signal():
    x = 5 - np.log1p((np.arange(400) + 0.5) / 400 * np.expm1(-2.0)) / 2
    objective = peak(x[(x < 5.1) | (x > 5.5) | (np.arange(400) % 2 == 0)])
    found = fit(objective, objective.start)
    assert found.valid and "leaves 'mu' and 'sigma' undetermined" in found.status
    assert found.undetermined.tolist() == [True, True, False, False, False]
    assert np.array_equal(np.isnan(found.errors), found.undetermined)


def test_no_free_parameter():
    objective = Function(None)
    objective.value = lambda points, which=None: np.full(len(points), 2.5)
    found = fit(objective, np.zeros((1, 0)))
    assert found.valid and found.value == 2.5 and found.covariance.shape == (0, 0)
    assert Profile(objective, found, []).minos() == []


def test_alternatives():
    x, parameters = np.array([[-1.0, 1.0]]), {"mu": 0.3, "s": (2, 0, INF)}
    narrow = Function(lambda x, mu, s: (x - mu) ** 2 / 2, x, **parameters)
    wide = Function(lambda x, mu, s: ((x - mu) / s) ** 2 / 2 + log(s) + 0.25, x, **parameters)
    either = Function(None, **parameters)
    either.alternatives = ((wide, np.array([True, True])), (narrow, np.array([True, False])))
    either.hessian = lambda *arguments: min(
        narrow.hessian(*arguments), wide.hessian(*arguments), key=lambda result: result[0][0]
    )
    found = fit(either, either.start)
    assert found.valid and found.choice == 1 and found.unused.tolist() == [False, True]
    np.testing.assert_allclose(found.errors, [np.sqrt(0.5), np.nan])
    profile = Profile(either, found, [0])
    np.testing.assert_allclose(profile.statistic([[0.5], [2]]), [0.5, 4.218876], atol=1e-5)
    np.testing.assert_allclose(profile.interval(3.841459), [-1.77204, 1.77204], atol=2e-5)


def test_errors_with_a_kink():
    x = np.random.default_rng(9).laplace(2, 3, 401)
    objective = Events(
        lambda x, mu, b: absolute(x - mu) / b + log(b),
        x,
        smoothness=Smoothness.KINKS,
        mu=0,
        b=(1, 0, INF),
    )
    objective.rough = (0,)
    found = fit(objective, objective.start)
    np.testing.assert_allclose(found.errors, found.point[1] / np.sqrt(401), rtol=0.01)


def test_change_point():
    t = np.arange(100.0)
    counts = np.random.default_rng(7).poisson(np.where(t < 70, 3.0, 5.5))

    def formula(n, when, before, after):
        early = t < when.v
        return poisson(before * early + after * ~early, n)

    objective = Events(
        formula,
        counts,
        smoothness=Smoothness.JUMPS,
        when=(20, 1.5, 98.5),
        before=(1, 0, 20),
        after=(1, 0, 20),
    )
    objective.rough = (0,)
    splits = np.arange(2, 100)
    exact = np.array(
        [
            sum(p.sum() - special.xlogy(p.sum(), p.mean()) for p in (counts[:k], counts[k:]))
            for k in splits
        ]
    )
    found = fit(objective, objective.start)
    assert found.valid and found.value == pytest.approx(exact.min(), abs=1e-6)
    assert np.ceil(found.point[0]) == splits[exact.argmin()]
    accepted = splits[exact < exact.min() + 0.5]
    assert found.errors[0] == pytest.approx((np.ptp(accepted) + 1) / 2, abs=1e-3)

    accepted = splits[exact < exact.min() + 2]
    interval = Profile(objective, found, [0]).interval(4.0)
    assert [k for k in splits if k - 0.5 in interval] == accepted.tolist()
    assert interval.upper == pytest.approx(accepted.max(), abs=1e-3)


def test_the_end_of_a_uniform_range():
    x = np.random.default_rng(8).uniform(0, 3, 50)

    def formula(x, end):
        return log(end) + np.where(x <= end.v, 0, np.nan)

    objective = Events(formula, x, smoothness=Smoothness.JUMPS, end=(1, 0.1, 10))
    found = fit(objective, objective.start)
    assert found.valid and found.point[0] == pytest.approx(x.max(), rel=1e-8)
    (interval,) = Profile(objective, found, [0]).minos()
    np.testing.assert_allclose(interval, x.max() * np.exp([0, 0.01]), rtol=1e-6)


class BlackBox(Function):
    def __init__(self, function, **parameters):
        super().__init__(function, smoothness=Smoothness.NUMERICAL, **parameters)

    def value(self, points, which=None):
        return self.formula(*points.T)

    def hessian(self, points, which=None):
        steps = 1e-4 * np.eye(points.shape[1])

        def difference(function, at):
            return np.stack([function(at + h) - function(at - h) for h in steps], axis=-1) / 2e-4

        def gradient(at):
            return difference(self.value, at)

        return self.value(points), gradient(points), difference(gradient, points)


def test_black_boxes():
    smooth = BlackBox(lambda a, b: 1e3 + 100 * (b - a**2) ** 2 + (1 - a) ** 2, a=-1.2, b=1)
    found = fit(smooth, smooth.start)
    assert found.valid
    np.testing.assert_allclose(found.point, [1, 1], atol=1e-3)
    np.testing.assert_allclose(found.errors, np.sqrt([0.5, 2.005]), rtol=1e-2)

    cusp = BlackBox(lambda a, b: abs(a - 1) + b**2 / 2, a=3, b=1)
    np.testing.assert_allclose(fit(cusp, cusp.start).errors, [0.5, 1], rtol=1e-3)

    endless = BlackBox(lambda a, b: b**2 - a, a=0, b=1)
    assert not fit(endless, endless.start).converged

    kinked = BlackBox(lambda a, b: abs(a - 1) + 3 * abs(b + a), a=4, b=1)
    found = fit(kinked, kinked.start)
    assert found.converged and found.value < 1e-3
