import hist
import numpy as np
import pytest
from composites.checks import check_asimov, check_derivatives, check_pickle
from scipy import optimize, special, stats

import pystatmodel as psm

x = psm.Observable("x", 0, 4)
EDGES = np.arange(5.0)
SIGNAL, BACKGROUND = np.array([0.0, 12, 30, 8]), np.array([90.0, 60, 40, 10])
DATA = np.array([50, 45, 60, 14])
s, b = psm.Parameter("s", 50, bounds=(0, 1e3)), psm.Parameter("b", 100, bounds=(0, 1e3))
f = psm.Parameter("f", 0.3, bounds=(0, 1))
EVENTS = np.repeat(EDGES[:-1], DATA) + np.random.default_rng(1).random(DATA.sum())


def templates(uncertainty, observable=x):
    return {
        name: psm.Template(observable, (counts, EDGES), uncertainty=uncertainty)
        for name, counts in (("signal", SIGNAL), ("background", BACKGROUND))
    }


def mixture(uncertainty):
    return psm.Mixture(templates(uncertainty), yields=[s, b])


def surprise(counts, means):
    return np.sum(means - special.xlogy(counts, means) + special.gammaln(counts + 1))


def random_factors(likelihood):
    rng = np.random.default_rng(2)
    names = [p.name for p in likelihood.parameters if "[" in p.name]
    return dict(zip(names, rng.uniform(0.8, 1.2, len(names)), strict=True))


def factors(values, name):
    return np.array([values.get(f"{name}[{k}]", 1) for k in range(4)])


def by_hand(values, uncertainty):
    """Each bin's expectation, and the auxiliary terms."""
    if uncertainty == "lite":
        first = second = factors(values, "gamma")
        auxiliary = surprise(SIGNAL + BACKGROUND, first * (SIGNAL + BACKGROUND))
    else:
        first, second = factors(values, "gamma_signal"), factors(values, "gamma_background")
        auxiliary = surprise(SIGNAL, first * SIGNAL) + surprise(BACKGROUND, second * BACKGROUND)
    return first * SIGNAL + second * BACKGROUND / 2, auxiliary


@pytest.mark.parametrize("uncertainty", ["full", "lite"])
def test_the_likelihood_is_the_formula(uncertainty):
    model = mixture(uncertainty)
    binned, unbinned = psm.Likelihood(model, (DATA, EDGES)), psm.Likelihood(model, EVENTS)
    assert len(binned.parameters) == (9 if uncertainty == "full" else 6)
    assert model.parameters == (b, s)
    values = random_factors(binned)
    means, auxiliary = by_hand(values, uncertainty)
    assert binned.nll(values) == pytest.approx(surprise(DATA, means) + auxiliary)
    assert unbinned.nll(values) == pytest.approx(means.sum() - DATA @ np.log(means) + auxiliary)
    for likelihood in binned, unbinned:
        check_derivatives(likelihood, values)
        check_asimov(likelihood, values | {"s": 40, "b": 130})
        check_pickle(likelihood)
    first, second = binned.fit(), unbinned.fit()
    assert second.values[s] == pytest.approx(first.values[s], 1e-4)
    assert second.errors[s] == pytest.approx(first.errors[s], 1e-3)


def test_a_large_simulation_of_one_part_does_not_hide_the_others_uncertainty():
    def error(uncertainty):
        parts = [
            psm.Template(x, (counts, EDGES), uncertainty=uncertainty)
            for counts in (1e4 * SIGNAL, BACKGROUND / 5)
        ]
        return psm.Likelihood(psm.Mixture(parts, yields=[s, b]), (DATA, EDGES)).fit().errors[s]

    assert error("lite") == pytest.approx(error("full"), rel=0.1)
    assert error("lite") > 1.3 * error(None)


def test_data_with_other_bins_and_ranges():
    edges, counts = [0, 0.5, 2.5, 3, 4], np.array([20, 110, 25, 14])
    likelihood = psm.Likelihood(mixture("full"), (counts, edges), ranges={x: (0.5, 4)})
    values = random_factors(likelihood)
    means, auxiliary = by_hand(values, "full")
    overlaps = np.array([[0.5, 1, 0.5, 0], [0, 0, 0.5, 0], [0, 0, 0, 1]])
    assert likelihood.nll(values) == pytest.approx(
        surprise(counts[1:], overlaps @ means) + auxiliary
    )
    check_derivatives(likelihood, values)


def test_factors_stay_on_their_templates():
    parts = [templates("lite")["signal"], psm.Gaussian(x, 1, 2)]
    likelihood = psm.Likelihood(psm.Mixture(parts, yields=[s, b]), (DATA, EDGES))
    values = random_factors(likelihood)
    shares, scaled = np.diff(stats.norm.cdf(EDGES, 1, 2)), factors(values, "gamma") * SIGNAL
    expected = surprise(DATA, scaled + 100 * shares / shares.sum()) + surprise(SIGNAL, scaled)
    assert likelihood.nll(values) == pytest.approx(expected)


def test_a_weighted_template_counts_its_effective_events():
    histogram = hist.Hist(hist.axis.Regular(1, 0, 4, name="x"), storage=hist.storage.Weight())
    histogram.fill([1] * 3, weight=[1, 2, 3])
    model = psm.Template(x, histogram, uncertainty="full").extended(s)
    fit = psm.Likelihood(model, ([100], [0, 4])).fit()
    assert fit.errors[s] == pytest.approx(100 * np.sqrt(1 / 100 + 14 / 36), 1e-3)


@pytest.mark.parametrize("data", [(DATA, EDGES), EVENTS], ids=["binned", "unbinned"])
def test_without_yields_it_is_multinomial(data):
    likelihood = psm.Likelihood(psm.Mixture(templates("lite"), fractions=[f]), data)
    total = SIGNAL + BACKGROUND

    def nll(point):
        shares = point[1:] * (point[0] * SIGNAL / 50 + (1 - point[0]) * BACKGROUND / 200)
        return surprise(total, point[1:] * total) - DATA @ np.log(shares / shares.sum())

    best = optimize.minimize(
        nll, [0.3, 1, 1, 1, 1], method="SLSQP", bounds=[(0.1, 0.9)] + [(0.5, 2)] * 4, tol=1e-13
    )
    constant = special.gammaln(DATA + 1).sum() - special.gammaln(DATA.sum() + 1)
    fit = likelihood.fit()
    assert fit.values[f] == pytest.approx(best.x[0], abs=1e-4)
    assert fit.nll == pytest.approx(best.fun + constant * isinstance(data, tuple))
    check_asimov(likelihood, {"f": 0.5})
    toy = likelihood.toy(rng=1).data
    assert (toy[0].sum() if isinstance(data, tuple) else len(toy["x"])) == DATA.sum()


@pytest.mark.parametrize("data", [(DATA, EDGES), EVENTS], ids=["binned", "unbinned"])
def test_toys_redraw_the_simulation(data):
    likelihood = psm.Likelihood(mixture("full"), data)
    study = psm.ToyStudy(likelihood, {s: 300, b: 500}).run(400, rng=1)
    assert study.valid.all()
    assert np.std(study.pulls["s"]) == pytest.approx(1, abs=0.12)
    assert np.std(study.values["gamma_background[0]"]) == pytest.approx(0.09, abs=0.02)


def test_unbinned_toys_follow_the_factors():
    likelihood = psm.Likelihood(mixture("lite"), EVENTS)
    drawn = likelihood.toy({s: 0, b: 2e4, "gamma[1]": 2}, rng=1).data["x"]
    np.testing.assert_allclose(np.histogram(drawn, EDGES)[0], [9e3, 12e3, 4e3, 1e3], 0.08)


def test_channels_share_the_factors_of_one_template_only():
    model = mixture("full")
    one, again = (psm.Likelihood(model, (DATA + k, EDGES)) for k in (0, 1))
    other = psm.Likelihood(mixture("full"), (DATA, EDGES))
    auxiliary = by_hand({}, "full")[1]
    assert len((one + again).parameters) == 9
    assert (one + again).nll() == pytest.approx(one.nll() + again.nll() - auxiliary)
    both = psm.SimultaneousLikelihood({"a": one, "b": other})
    assert len(both.parameters) == 16
    assert both.nll({"gamma_signal[1]_b": 2}) == pytest.approx(
        one.nll() + other.nll({"gamma_signal[1]": 2})
    )


def test_factors_can_be_fixed_and_replaced():
    likelihood = psm.Likelihood(mixture("lite"), (DATA, EDGES))
    values = random_factors(likelihood)
    fixed = likelihood.fix({"gamma[1]": values["gamma[1]"]}).replace({"gamma[2]": f + 0.7})
    others = {name: values[name] for name in ("gamma[0]", "gamma[3]")}
    assert fixed.nll(others | {f: values["gamma[2]"] - 0.7}) == pytest.approx(
        likelihood.nll(values)
    )
    check_derivatives(fixed)


def test_in_a_product_with_an_efficiency_and_another_variable():
    y = psm.Observable("y")
    template = psm.Template(x, (BACKGROUND, EDGES), uncertainty="lite")
    model = psm.Product([template, psm.Formula(x, x), psm.Gaussian(y, f, 1)]).extended(b)
    events = model.sample(rng=1)
    likelihood = psm.Likelihood(model, events)
    values = random_factors(likelihood)
    scales, masses = factors(values, "gamma"), BACKGROUND * (EDGES[1:] - 0.5)
    intensities = 100 * model.pdf(events) * scales[events["x"].astype(int)]
    expected = 100 * scales @ masses / masses.sum() - np.log(intensities).sum()
    assert likelihood.nll(values) == pytest.approx(
        expected + surprise(BACKGROUND, scales * BACKGROUND)
    )


def test_two_dimensions():
    y, rng = psm.Observable("y", 0, 2), np.random.default_rng(1)
    simulated, counts, edges = rng.poisson(20, (4, 2)), rng.poisson(10, (4, 2)), (EDGES, [0, 1, 2])
    model = psm.Template([x, y], (simulated, *edges), uncertainty="full", name="mc").extended(b)
    fit = psm.Likelihood(model, (counts, *edges)).fit()
    ratio = counts.sum() / simulated.sum()
    best = (counts + simulated) / ((1 + ratio) * simulated)
    assert fit.values["gamma_mc[2,1]"] == pytest.approx(best[2, 1], 1e-5)


def test_a_thousand_bins():
    edges, rng = np.linspace(0, 4, 1001), np.random.default_rng(1)
    peak, flat = rng.poisson(30 * stats.norm.pdf(edges[1:], 2, 0.3)), rng.poisson(20, 1000)
    parts = [psm.Template(x, (c, edges), uncertainty="full") for c in (peak, flat)]
    yields = [psm.Parameter("s", 3e3, bounds=(0, None)), psm.Parameter("b", 1e4, bounds=(0, None))]
    likelihood = psm.Likelihood(psm.Mixture(parts, yields=yields), (flat, edges)).toy(rng=2)
    fit = likelihood.fit()
    assert likelihood.objective.sparse
    assert fit.valid
    assert abs(fit.values["s"] - 3e3) < 4 * fit.errors["s"]


def test_what_cannot_be_done_raises():
    template = templates("lite")["signal"]
    with pytest.raises(ValueError, match="mixes the bins"):
        psm.Likelihood(psm.Convolution(template, psm.Gaussian(x, 0, 1)).extended(s), EVENTS)
    coarse = psm.Template(x, ([1, 2], [0, 2, 4]), uncertainty="lite")
    with pytest.raises(ValueError, match="same bins"):
        psm.Likelihood(psm.Mixture([template, coarse], yields=[s, b]), EVENTS)


def test_within_a_morph_and_an_envelope():
    signal, background = templates("full").values()
    morph = psm.Morph(f, {0: background, 1: psm.Uniform(x)})
    model = psm.Mixture([psm.Envelope([psm.Gaussian(x, 0, 1), signal]), morph], yields=[s, b])
    plain = psm.Mixture([signal, background, psm.Uniform(x)], yields=[s, b * (1 - f), b * f])
    for data in (DATA, EDGES), EVENTS:
        ours, right = (psm.Likelihood(m, data).fix({f: 0.3}).fit() for m in (model, plain))
        assert ours.choices[0] == 1
        assert (ours.nll, ours.errors[s]) == pytest.approx((right.nll, right.errors[s]), 1e-4)


def test_weighted_events_and_categories():
    kind = psm.Category("kind", ["a", "b"])
    histogram = hist.Hist(hist.axis.StrCategory(["a", "b"], name="kind"))
    histogram[...] = [30, 70]
    model = psm.Template(kind, histogram, uncertainty="lite").extended(b)
    fit = psm.Likelihood(model, {"kind": ["a"] * 15 + ["b"] * 35}, weights=[2] * 50).fit()
    assert fit.errors[b] == pytest.approx(100 * np.sqrt(1 / 50 + 1 / 100), 1e-3)
