"""ExternalLikelihood at every scale, at bounds, and beside other terms."""

import math
import pickle

import numpy as np
import pytest

import pystatmodel as psm

SCALES = [1e-9, 1e-4, 1.0, 1e4, 1e9]


def skewed(u, v):
    """Its minimum is at (1, 2), where its Hessian is [[5, -1], [-1, 1]]."""
    return 4 * (np.exp(u - 1) - u) + (v - u - 1) ** 2 / 2


def skewed_gradient(u, v):
    return np.array([4 * (np.exp(u - 1) - 1) - (v - u - 1), v - u - 1])


@pytest.mark.parametrize("start", [0.0, 0.5])
@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize(("s", "t"), [*((s, s) for s in SCALES), (1e-9, 1e9), (1e9, 1.0)])
def test_any_scale(s, t, has_gradient, start):
    a, b = psm.Parameter("a", start * s), psm.Parameter("b", start * t)
    gradient = (
        (lambda b, a: (skewed_gradient(a / s, b / t) / [s, t])[::-1]) if has_gradient else None
    )
    likelihood = psm.ExternalLikelihood(
        lambda b, a: skewed(a / s, b / t), [b, a], gradient=gradient
    )
    assert likelihood.gradient() * [s, t] == pytest.approx(skewed_gradient(start, start), rel=1e-5)
    fit = likelihood.fit(minos=True)
    assert fit.valid
    assert [fit.values[a] / s, fit.values[b] / t] == pytest.approx([1, 2], abs=1e-3)
    expected = np.linalg.inv([[5, -1], [-1, 1]])
    assert fit.covariance / np.outer([s, t], [s, t]) == pytest.approx(expected, rel=2e-3)
    for end in fit.minos[a]:
        assert skewed(end / s, end / s + 1) == pytest.approx(0.5, abs=2e-3)


@pytest.mark.parametrize(
    ("centre", "sigma", "offset"), [(1e6, 1e-3, 0), (3, 1, 1e7), (1e-9, 1, -1e5)]
)
def test_large_offsets(centre, sigma, offset):
    a = psm.Parameter("a", centre + 2 * sigma)
    fit = psm.ExternalLikelihood(lambda a: offset + math.cosh((a - centre) / sigma), [a]).fit()
    assert fit.values[a] == pytest.approx(centre, abs=0.01 * sigma)
    assert fit.errors[a] == pytest.approx(sigma, rel=5e-3)


@pytest.mark.parametrize("scale", SCALES)
def test_never_called_outside_bounds(scale):
    def nll(a, b):
        assert 0 <= a <= 5 * scale and b >= -1
        return (a / scale + 1) ** 2 / 2 + (b - a / scale) ** 2 / 2

    a, b = (
        psm.Parameter("a", 2 * scale, bounds=(0, 5 * scale)),
        psm.Parameter("b", 1, bounds=(-1, None)),
    )
    fit = psm.ExternalLikelihood(nll, [a, b]).fit(minos=True)
    assert fit.valid and fit.at_bound == ["a"]
    assert fit.minos[a].upper / scale == pytest.approx(math.sqrt(2) - 1, rel=2e-3)


TIMES = np.linspace(0, 1, 60)
COUNTS = np.random.default_rng(0).poisson(200 * np.exp(-2 * TIMES))


@pytest.mark.parametrize(("origin", "terms"), [(100, 2), (300, 2), (2000, 2), (0, 5), (0, 7)])
def test_errors_of_parameters_that_nearly_cancel(origin, terms):
    design = np.vander(TIMES + origin, terms)
    parameters = [psm.Parameter(f"c{k}", 0.0) for k in range(terms)]
    fit = psm.ExternalLikelihood(
        lambda *c: np.exp(design @ c).sum() - COUNTS @ (design @ c), parameters
    ).fit()
    rates = np.exp(design @ list(fit.values.values()))
    exact = np.linalg.inv(design.T * rates @ design)
    assert list(fit.errors.values()) == pytest.approx(np.sqrt(exact.diagonal()), rel=3e-3)
    slopes = (rates - COUNTS) @ design
    assert slopes @ exact @ slopes < 1e-4


@pytest.mark.parametrize("offset", [0, 1e3, 1e5, 1e6, 1e9])
@pytest.mark.parametrize("combine", [np.add, np.multiply, np.hypot, np.divide])
def test_parameters_that_cancel_are_not_determined(combine, offset):
    a, b = psm.Parameter("a", 1.0), psm.Parameter("b", 2.0)
    with pytest.warns(psm.FitWarning, match="do not determine 'a' and 'b'"):
        psm.ExternalLikelihood(lambda a, b: 50 * (combine(a, b) - 4) ** 2 + offset, [a, b]).fit()


@pytest.mark.parametrize(
    "blur", [np.float32, lambda f: round(f, 4), lambda f: f + 1e-5 * math.sin(1e9 * f)]
)
@pytest.mark.parametrize("start", [0.0, 0.7, 3.0])
def test_noisy_function(blur, start):
    a, b = psm.Parameter("a", start), psm.Parameter("b", start)
    fit = psm.ExternalLikelihood(lambda a, b: blur(100 + 25 * skewed(a, b)), [a, b]).fit()
    assert list(fit.values.values()) == pytest.approx([1, 2], abs=0.01)
    assert list(fit.errors.values()) == pytest.approx([0.1, 0.05**0.5], rel=0.02)


@pytest.mark.parametrize("spoil", [lambda g: 2 * g, lambda g: g[::-1], lambda g: g + 1])
def test_a_wrong_gradient_is_refused(spoil):
    parameters = [psm.Parameter(name, 0.0) for name in "ab"]
    with pytest.raises(ValueError, match=r"`gradient` gives .* for 'a'"):
        psm.ExternalLikelihood(
            skewed, parameters, gradient=lambda *v: spoil(skewed_gradient(*v))
        ).fit()


def test_undefined_region_is_avoided():
    rate = psm.Parameter("rate", 30.0)
    for log in (math.log, np.log):
        fit = psm.ExternalLikelihood(lambda r, log=log: r - 2 * log(r), [rate]).fit()
        assert (fit.values[rate], fit.errors[rate]) == pytest.approx((2, math.sqrt(2)), rel=1e-3)


def test_faults_in_the_function_come_through():
    a = psm.Parameter("a", 1.0)

    def broken(a):
        raise ValueError("expected a table")

    with pytest.raises(ValueError, match="expected a table"):
        psm.ExternalLikelihood(broken, [a]).fit()
    for nll in (lambda a: None, lambda a: np.ones(3)):
        with pytest.raises(TypeError, match="one number"):
            psm.ExternalLikelihood(nll, [a]).fit()
    with pytest.raises(ValueError, match="must return 1 numbers"):
        psm.ExternalLikelihood(abs, [a], gradient=lambda a: [1, 2]).fit()
    with pytest.raises(TypeError, match="function f of a vector"):
        psm.ExternalLikelihood(lambda v: v @ v, [a, psm.Parameter("b", 1)])
    with pytest.raises(TypeError, match="no toys"):
        psm.ExternalLikelihood(abs, [a]).toy()
    with pytest.raises(TypeError, match="gradient"):
        psm.ExternalLikelihood(abs, [a], gradient=True)


@pytest.mark.parametrize("gradient", [None, skewed_gradient])
def test_copies_and_sums(gradient):
    a, b, c = (psm.Parameter(name, 0.5) for name in "abc")
    likelihood = psm.ExternalLikelihood(skewed, [a, b], gradient=gradient)
    assert likelihood.fix({a: 3}).fit().values[b] == pytest.approx(4, abs=1e-3)
    assert likelihood.fix([a, b]).fit().nll == skewed(0.5, 0.5)
    assert likelihood.replace({a: 2 * c}).fit().errors[c] == pytest.approx(0.25, rel=1e-3)
    x = psm.Observable("x", -20, 20)
    events = psm.Likelihood(psm.Gaussian(x, a, 1), [0.0, 1, 1, 2])
    counts = psm.Likelihood(psm.Uniform(x).extended(4 * a), ([4], [-20, 20]))
    fit = pickle.loads(pickle.dumps(events + likelihood + counts)).fit()
    assert (fit.values[a], fit.errors[a]) == pytest.approx((1, 12**-0.5), rel=1e-3)
