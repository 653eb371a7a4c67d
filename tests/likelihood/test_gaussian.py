"""GaussianLikelihood against SciPy, closed forms and finite differences."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import pystatmodel as psm

N = 7
T = np.linspace(0.0, 3.0, N)
Y = np.random.default_rng(1).normal(1 + 0.5 * T, 0.5)
LAGS = abs(T[:, None] - T)
BASIS = np.column_stack([np.sin(T), np.cos(T), np.sin(2 * T)])
FREQUENCIES = np.array([1.0, 1.5, 2.0])
PARAMETERS = [
    psm.Parameter(name, value) for name, value in zip("abcd", (1, 0.5, 0.6, 1.3), strict=True)
]

# Each works on numbers too, which gives the reference.
MODELS = {
    "constant": lambda a, b, c, d: (a + b * np.sin(c * T + d), 0.3 * np.exp(-LAGS)),
    "variances": lambda a, b, c, d: (a * np.exp(b * T), c**2 + d**2 * T * a),
    "one variance": lambda a, b, c, d: (a + b + d, c**2),
    "kernel": lambda a, b, c, d: (a + b * T, c**2 * np.exp(-LAGS / d) + 0.1 * a * np.eye(N)),
    "lists": lambda a, b, c, d: (
        [a + b * t**d if t else 1.0 for t in T],
        [[c**2 * np.exp(-lag / d) for lag in row] for row in LAGS],
    ),
    "object arrays": lambda a, b, c, d: (
        BASIS @ np.array([a, b, a * b]) + c * T,
        np.diag([c**2 + t for t in T]) + d * np.exp(-LAGS),
    ),
    "red noise": lambda a, b, c, d: (
        BASIS @ (a * FREQUENCIES**b),
        np.diag(c**2 + 0.1 * T) + BASIS @ np.diag(a**2 * FREQUENCIES**-d) @ BASIS.T,
    ),
    "outer": lambda a, b, c, d: (
        (a + T) @ (b * LAGS + T).T / 10,
        np.outer(c + T * b, c + T * b) + d * np.eye(N),
    ),
}


def reference(model, point, observed=Y):
    mean, covariance = model(*point)
    return -multivariate_normal(mean * np.ones(N), covariance).logpdf(observed)


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])


def named(point):
    return dict(zip("abcd", point, strict=True))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.4, 1.5), min_size=4, max_size=4).map(np.array))
def test_value_and_derivatives(model, point):
    real = psm.GaussianLikelihood(Y, *model(*PARAMETERS))
    assert real.nll(named(point)) == pytest.approx(reference(model, point), rel=1e-10)
    for likelihood in (real, real.asimov()):
        gradient = differences(lambda p, of=likelihood: of.nll(named(p)), point)
        hessian = differences(lambda p, of=likelihood: of.gradient(named(p)), point)
        for found, expected in ((likelihood.gradient, gradient), (likelihood.hessian, hessian)):
            assert found(named(point)) == pytest.approx(
                expected, abs=1e-6 * abs(expected).max() + 1e-8
            )


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_batches_equal_single_toys(model):
    likelihood = psm.GaussianLikelihood(Y, *model(*PARAMETERS))
    toys = likelihood.toys(None, 3, np.random.default_rng(2))
    points, which = np.random.default_rng(3).uniform(0.5, 1.5, (4, 4)), np.array([2, 0, 1, 2])
    for point, k, value, gradient, hessian in zip(
        points, which, *toys.objective.hessian(points, which), strict=True
    ):
        toy = toys.dataset(k)
        assert value == pytest.approx(reference(model, point, toy.data))
        assert gradient == pytest.approx(toy.gradient(named(point)))
        assert hessian == pytest.approx(toy.hessian(named(point)))


def test_linear_fit_is_generalised_least_squares():
    a, b = PARAMETERS[:2]
    covariance, design = 0.3 * np.exp(-LAGS), np.column_stack([np.ones(N), T])
    fit = psm.GaussianLikelihood(Y, a + b * T, covariance).fit(minos=True)
    weighted = design.T @ np.linalg.inv(covariance)
    expected = np.linalg.inv(weighted @ design)
    assert [fit.values[a], fit.values[b]] == pytest.approx(expected @ weighted @ Y)
    assert fit.covariance == pytest.approx(expected)
    assert fit.minos[b].upper - fit.values[b] == pytest.approx(fit.errors[b], rel=1e-3)
    values, errors = fit.propagate(a + b * T)
    assert values == pytest.approx(design @ expected @ weighted @ Y)
    assert errors == pytest.approx(np.sqrt(np.diag(design @ expected @ design.T)))


def test_determinant_gives_the_variance_a_minimum():
    mean, sigma = psm.Parameter("mean", 0.0), psm.Parameter("sigma", 3.0, bounds=(0, None))
    for covariance in (sigma**2, sigma**2 * np.eye(N)):
        fit = psm.GaussianLikelihood(Y, mean, covariance).fit()
        assert fit.values[sigma] == pytest.approx(Y.std(), rel=1e-5)
        assert fit.errors[sigma] == pytest.approx(Y.std() / np.sqrt(2 * N), rel=1e-4)


def test_goodness_of_fit_uses_chi_squared_only_for_a_known_covariance():
    a, _, c, _ = PARAMETERS
    known = psm.goodness_of_fit(psm.GaussianLikelihood(Y, a, 0.25).fit())
    assert (known.statistic, known.dof) == pytest.approx((N * Y.var() / 0.25, N - 1))
    fitted = psm.GaussianLikelihood(Y, a, c**2).fit()
    assert psm.goodness_of_fit(fitted, toys=20, rng=1).test == "anderson-darling"


def test_toys_have_the_mean_and_covariance():
    likelihood = psm.GaussianLikelihood(Y, *MODELS["kernel"](*PARAMETERS))
    mean, covariance = MODELS["kernel"](2, 0.5, 0.9, 1.3)
    drawn = likelihood.toys({"a": 2, "c": 0.9}, 40_000, np.random.default_rng(1)).terms[0].observed
    assert drawn.mean(axis=0) == pytest.approx(mean, abs=0.02)
    assert np.cov(drawn.T) == pytest.approx(covariance, abs=0.03)


def test_asimov_recovers_parameters_of_the_covariance_and_their_information():
    model, truth = MODELS["kernel"], np.array([1.2, 0.3, 0.9, 0.8])
    likelihood = psm.GaussianLikelihood(Y, *model(*PARAMETERS))
    fit = likelihood.asimov(named(truth)).fit()
    assert list(fit.values.values()) == pytest.approx(truth, abs=1e-3)
    inverse = np.linalg.inv(model(*truth)[1])
    means, covariances = (differences(lambda p, k=k: model(*p)[k], truth) for k in (0, 1))
    ratios = inverse @ covariances
    information = means @ inverse @ means.T + np.einsum("aij,bji->ab", ratios, ratios) / 2
    assert likelihood.fisher_information(named(truth)) == pytest.approx(information, rel=1e-6)


def test_copies_and_sums():
    a, _, c, d = PARAMETERS
    model = MODELS["red noise"]
    likelihood = psm.GaussianLikelihood(Y, *model(*PARAMETERS))
    fixed = likelihood.fix({a: 0.0, c: 0.7, d: 1.0})
    assert fixed.nll() == pytest.approx(reference(model, [0, 0.5, 0.7, 1]))
    assert fixed.nll({c: 0.9}) == pytest.approx(reference(model, [0, 0.5, 0.9, 1]))
    assert likelihood.replace({a: 0, d: 2 * c}).nll() == pytest.approx(
        reference(model, [0, 0.5, 0.6, 1.2])
    )
    assert pickle.loads(pickle.dumps(likelihood)).nll() == likelihood.nll()
    count = psm.Likelihood(psm.Poisson(psm.Observable("n"), 10 * a), 12)
    assert (likelihood + count).nll() == pytest.approx(likelihood.nll() + count.nll())


def test_residuals_may_be_given_as_observed():
    a, b = PARAMETERS[:2]
    plain = psm.GaussianLikelihood(Y, a + b * T, 0.25)
    assert psm.GaussianLikelihood(Y - b * T, a, 0.25).nll({b: 2}) == pytest.approx(
        plain.nll({b: 2})
    )


def test_pandas_columns_are_arrays():
    a, b = PARAMETERS[:2]
    table = pytest.importorskip("pandas").DataFrame({"t": T, "y": Y})
    found = psm.GaussianLikelihood(table.y, table.t * a + np.exp(b * table.t), 1 + table.t)
    assert found.nll() == psm.GaussianLikelihood(Y, T * a + np.exp(b * T), 1 + T).nll()


def test_change_point_is_found():
    t, when = np.arange(60.0), psm.Parameter("when", 10.5, bounds=(0, 59))
    observed = np.random.default_rng(1).normal(np.where(t < 40, 0, 2), 0.2)
    fit = psm.GaussianLikelihood(observed, np.where(t < when, 0, PARAMETERS[0]), 0.04).fit()
    assert 39 <= fit.values[when] <= 40
    assert fit.values["a"] == pytest.approx(observed[40:].mean(), abs=1e-3)


def test_indefinite_covariance_is_infinite():
    rho = psm.Parameter("rho", 0.0)
    likelihood = psm.GaussianLikelihood([0, 1], [0, 0], [[1, rho], [rho, 1]])
    assert likelihood.nll({rho: 1.5}) == likelihood.nll({rho: 1.0}) == np.inf
    with pytest.raises(ValueError, match=r"not positive definite at rho = 1\.5"):
        likelihood.toy({rho: 1.5})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan], [0, 0], 1), "'observed' is NaN"),
        (([], [], 1), "vector of points"),
        (([1, 2], [0, 0, 0], 1), r"'expected' must have shape \(2,\)"),
        (([1, 2], 0, np.eye(3)), "'covariance' must have shape"),
        (([1, 2], 0, [1, -1]), "not positive definite"),
        (([1, 2], 0, np.ones((2, 2))), "not positive definite"),
        (([1, 2], 0, [[1, 0.5], [0, 1]]), "symmetric"),
        (([1, 2], 0, np.eye(2) + psm.Parameter("s", 0) * np.arange(2)), "symmetric"),
        (([1, 2], psm.Observable("t") * 2, 1), "observable"),
        ((["a", "b"], 0, 1), "text"),
        (([1, 2], np.log(PARAMETERS[0] - np.arange(2)), 1), "point 1 is not finite"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        psm.GaussianLikelihood(*arguments)
