"""sWeights, impacts, weighted errors, blinding and pickles."""

import hashlib
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import pystatmodel as psm

X, MU = psm.Observable("x", 0, 10), psm.Parameter("mu", 5, bounds=(3, 7))
S, B = psm.Parameter("s", 500, bounds=(0, None)), psm.Parameter("b", 1500, bounds=(0, None))
PARTS = {"peak": psm.Gaussian(X, MU, 0.5), "flat": psm.Uniform(X)}
MODEL = psm.Mixture(PARTS, yields=[S, B])
EVENTS = MODEL.sample(rng=1)["x"]


def splot(densities, yields, weights=1):
    """Equations 10 and 14 of Pivk and Le Diberder."""
    scores = np.array(densities) / (np.array(yields) @ densities)
    return np.linalg.solve((scores * weights) @ scores.T, scores * weights)


@pytest.mark.parametrize("weights", [None, np.random.default_rng(2).uniform(0.5, 2, len(EVENTS))])
def test_sweights_follow_the_input_rows(weights):
    fit = psm.Likelihood(MODEL, EVENTS, weights=weights, ranges={X: (2, 6)}).fit()
    inside, peak = (EVENTS >= 2) & (EVENTS <= 6), stats.norm(fit.values[MU], 0.5)
    share = peak.cdf(6) - peak.cdf(2)
    densities = [peak.pdf(EVENTS[inside]) / share, np.full(inside.sum(), 0.25)]
    yields = [fit.values[S] * share, fit.values[B] * 0.4]
    expected, found = (
        splot(densities, yields, 1 if weights is None else weights[inside]),
        fit.sweights(),
    )
    assert list(found) == ["peak", "flat"]
    for k, label in enumerate(found):
        assert found[label][inside] == pytest.approx(expected[k])
        assert not found[k][~inside].any()
        assert found[k].sum() == pytest.approx(yields[k])
    each = 1 if weights is None else weights[inside]
    assert (found[0] + found[1])[inside] == pytest.approx(each, abs=1e-4)


def test_sweights_of_fractions_products_and_channels():
    plain = psm.Likelihood(MODEL, EVENTS)
    expected, y = plain.fit().sweights(), psm.Observable("y", 0, 10)
    held = plain.fix({MU: plain.fit().values[MU]}).fit()
    assert expected.covariance == pytest.approx(held.covariance[::-1, ::-1], rel=1e-4)
    shares = psm.Mixture(PARTS, fractions=[psm.Parameter("f", 0.3, bounds=(0, 1))])
    product = psm.Product([psm.Uniform(y), MODEL])
    for model in (shares, product):
        found = psm.Likelihood(model, {"x": EVENTS, "y": EVENTS}).fit().sweights()
        assert found["peak"] == pytest.approx(expected["peak"], abs=1e-4)
    both = psm.SimultaneousLikelihood({"a": plain, "b": psm.Likelihood(shares, EVENTS)}).fit()
    assert both.sweights("b")["peak"] == pytest.approx(expected["peak"], abs=1e-4)
    with pytest.raises(ValueError, match="channel="):
        both.sweights()


def test_sweights_unfold_a_control_variable():
    t, slope = psm.Observable("t", 0, 5), psm.Parameter("slope", -1)
    parts = [
        psm.Product([part, psm.Exponential(t, k)])
        for part, k in zip(PARTS.values(), (-0.5, -2), strict=True)
    ]
    data = psm.Mixture(parts, yields=[5000, 15_000]).sample(rng=3)
    weights = psm.Likelihood(MODEL, data).fit().sweights()["peak"]
    fit = psm.Likelihood(psm.Exponential(t, slope), data, weights=weights).fit()
    assert fit.values[slope] == pytest.approx(-0.5, abs=3 * fit.errors[slope])


def test_component_at_zero_gets_no_weight():
    fit = psm.Likelihood(MODEL.fix(MU), [1, 2, 8, 9]).fit()
    assert fit.sweights().weights == pytest.approx(np.array([[0] * 4, [1] * 4]))


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (psm.Likelihood(MODEL, np.histogram(EVENTS, 10, (0, 10))), "unbinned"),
        (psm.Likelihood(PARTS["peak"], EVENTS), "Mixture"),
        (psm.Likelihood(MODEL.fix({S: 300}), EVENTS), "'peak' has 300"),
        (psm.Likelihood(psm.Mixture([psm.Uniform(X)] * 2, yields=[B, B]), EVENTS), "apart"),
    ],
)
def test_undefined_sweights_raise(likelihood, message):
    with pytest.raises(ValueError, match=message):
        likelihood.fit().sweights()


def test_impacts_equal_refits_by_hand():
    likelihood = psm.Likelihood(
        MODEL, EVENTS, constraints=[psm.GaussianConstraint(2 * MU, 10.2, 0.1)]
    )
    fit = likelihood.fit()
    impacts = fit.impacts("s")
    assert list(impacts.up) == ["b", "mu"]
    for p in (B, MU):
        for sign, side in ((1, impacts.up), (-1, impacts.down)):
            refit = likelihood.fix({p: fit.values[p] + sign * fit.errors[p]}).fit()
            assert side[p] == pytest.approx(refit.values[S] - fit.values[S], abs=0.01)
    assert dict(impacts.pulls) == pytest.approx({"mu": (fit.values[MU] - 5.1) / 0.05})
    assert impacts.pull_errors[MU] == pytest.approx(fit.errors[MU] / 0.05)
    assert [label.get_text() for label in impacts.plot().get_yticklabels()] == ["b", "mu"]
    assert list(fit.impacts(S, [MU]).up) == ["mu"]


def test_impacts_at_bounds():
    s, b = psm.Parameter("s", 1, bounds=(0, None)), psm.Parameter("b", 5, bounds=(0, None))
    count = psm.Likelihood(psm.Gaussian(psm.Observable("n"), s + b, 1), 0.5)
    impacts = (count + psm.GaussianConstraint(b, -1, 1)).fit().impacts(s)
    assert b in impacts.down_at_bound and impacts.down[b] == pytest.approx(0, abs=1e-6)
    assert impacts.up[b] == pytest.approx(1 - np.sqrt(2), abs=1e-3)
    impacts = (count + psm.GaussianConstraint(b, 0.2, 1)).fit().impacts(s)
    assert b in impacts.poi_at_bound and "s reached its bound" in str(impacts)


def test_weighted_covariance_is_the_sandwich():
    weights = np.random.default_rng(4).uniform(-0.3, 2, len(EVENTS))
    constraint = psm.GaussianConstraint(B, 1300, 60)
    fit = psm.Likelihood(MODEL, EVENTS, weights=weights, constraints=[constraint]).fit(minos=True)
    point, moves = np.array([fit.values[n] for n in ("b", "mu", "s")]), np.diag([1, 1e-3, 1])

    def logs(p):
        return np.log(p[0] / 10 + p[2] * stats.norm.pdf(EVENTS, p[1], 0.5))

    def slopes(function, p):
        return np.array([(function(p + m) - function(p - m)) / (2 * m.sum()) for m in moves])

    def nll(p):
        return p[0] + p[2] - weights @ logs(p) + ((p[0] - 1300) / 60) ** 2 / 2

    inverse = np.linalg.inv(slopes(lambda p: slopes(nll, p), point))
    scores = weights * slopes(logs, point)
    expected = inverse @ (scores @ scores.T + np.diag([60.0**-2, 0, 0])) @ inverse
    assert fit.covariance == pytest.approx(expected, rel=1e-3)
    for name, (low, high) in fit.minos.items():
        assert (high - low) / 2 == pytest.approx(fit.errors[name], rel=0.01)


def test_weighted_errors_cover():
    rng, y, pulls = np.random.default_rng(5), psm.Observable("y"), []
    model = psm.Gaussian(y, psm.Parameter("mean", 0), 1)
    for _ in range(300):
        events = rng.normal(0, 1.5, 200)
        fit = psm.Likelihood(
            model, events, weights=stats.norm.pdf(events) / stats.norm.pdf(events, 0, 1.5)
        ).fit()
        pulls.append(fit.values["mean"] / fit.errors["mean"])
    assert np.std(pulls) == pytest.approx(1, abs=0.12)


def test_names_index_the_matrices():
    fit = psm.Likelihood(MODEL, EVENTS).fit()
    plain, (i, j) = (
        np.linalg.inv(fit.likelihood.hessian(fit.values)),
        map(fit.likelihood.index, (S, MU)),
    )
    for result in (fit, pickle.loads(pickle.dumps(fit))):
        assert result.covariance[S, "mu"] == pytest.approx(plain[i, j], rel=1e-3)
    assert fit.covariance[[S, MU]] == pytest.approx(plain[np.ix_([i, j], [i, j])], rel=1e-3)
    assert fit.correlation[MU][j] == fit.correlation[j, MU] == pytest.approx(1)
    derived = 2 * fit.covariance, fit.covariance[:2], np.linalg.inv(fit.covariance)
    assert all(type(array) is np.ndarray for array in derived)
    with pytest.raises(KeyError, match="Did you mean 'mu'"):
        fit.covariance["Mu", S]


def test_nothing_shows_a_blinding_offset():
    mu = psm.Parameter("mu", 5)
    hidden = psm.blind(mu, "open the box", 0.5)
    model, plain = MODEL.replace({MU: hidden}), psm.Likelihood(MODEL, EVENTS).fit()
    likelihood = psm.Likelihood(model, EVENTS, constraints=[psm.GaussianConstraint(hidden, 5, 100)])
    fit = likelihood.fit(minos=True)
    offset = plain.values[MU] - fit.values[mu]
    assert abs(offset) > 0.05 and fit.errors[mu] == pytest.approx(plain.errors[MU], rel=1e-3)
    assert fit.propagate(2 * hidden)[0] == 2 * fit.values[mu]
    assert not fit.impacts(S).pulls
    assert fit.blinded == [mu] and not plain.blinded and "BLIND" not in str(plain)
    assert re.search(r"BLINDED.*\nmu [^\n]* blinded\n", str(fit), re.DOTALL)
    assert psm.GaussianLikelihood([1, 2], hidden * np.ones(2), 1).fit().blinded == [mu]
    x, density = model.plot(values=fit.values).lines[0].get_xydata().T
    assert x[np.argmax(density)] == pytest.approx(fit.values[mu], abs=0.02)

    with pytest.raises(ValueError, match="sigma") as error:
        psm.Gaussian(X, 5, hidden - 100)
    copies = hidden + 1, 3 * hidden, model.fix(mu), model.replace({mu: 0})
    shown = [*copies, model, likelihood, likelihood.constraints, fit, fit.impacts(S), error.value]
    text = " ".join([*map(repr, shown), fit._repr_html_(), str(fit.minuit.params)])
    numbers = np.array(re.findall(r"\d+\.\d+", text), dtype=float)
    for secret in (offset, offset + 1, 3 * offset, 5 + offset, plain.values[MU], offset - 95):
        assert not np.isclose(numbers, abs(secret), rtol=0, atol=3e-4).any()
    assert hashlib.sha256(b"open the box").hexdigest()[:8] not in text and "box" not in text


def test_pickles_work_in_a_new_process():
    events = psm.Likelihood(MODEL, EVENTS, constraints=[psm.GaussianConstraint(MU, 5, 0.1)])
    bins = psm.Likelihood(MODEL, np.histogram(EVENTS, 10, (0, 10)))
    points = psm.GaussianLikelihood([5, 10], MU * np.array([1, 2]), [1, 1])
    fit = (events + bins + points).fit(minos=True)
    results = fit, fit.impacts(S), events.fit().sweights()
    script = (
        "import pickle, sys; model, (fit, *rest) = pickle.load(sys.stdin.buffer); "
        "assert model.parameters == fit.likelihood.parameters and fit.minuit.valid; "
        "pickle.dump((fit.likelihood.fit().nll, repr((fit, *rest))), sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((MODEL, results))
    )
    assert pickle.loads(output) == (pytest.approx(fit.nll, abs=1e-6), repr(results))


def test_a_bound_that_blinding_has_moved_spoils_the_fit():
    count, rate = psm.Observable("count"), psm.Parameter("rate", 10, bounds=(9, 11))
    model = psm.Gaussian(count, psm.blind(rate, "far off", 1000), 1)
    with pytest.warns(psm.FitWarning, match="blinded 'rate' is at a bound"):
        assert not psm.Likelihood(model, 10.0).fit().valid
