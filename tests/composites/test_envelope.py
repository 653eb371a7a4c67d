import itertools

import numpy as np
import pytest
from composites.checks import check_derivatives, check_pickle

import pystatmodel as psm

x = psm.Observable("x", -1, 1)
c = psm.Parameter("c", 0.0, bounds=(-1, 1))
EVENTS = [0.5] * 53 + [-0.5] * 47


@pytest.mark.parametrize("order", [1, -1])
def test_envelope_penalty(order):
    pdfs = dict([("flat", psm.Uniform(x)), ("sloped", psm.Chebyshev(x, [c]))][::order])
    envelope = psm.Envelope(pdfs, name="background")
    likelihood = psm.Likelihood(envelope, EVENTS)
    free, fixed = likelihood.fit(), likelihood.fix({c: 0.12}).fit()
    assert free.valid and fixed.valid
    assert dict(free.choices) == {"background": "flat"}
    assert fixed.choices[envelope] == fixed.choices[0] == "sloped"
    assert free.nll - fixed.nll == pytest.approx(0.180108, abs=1e-6)
    assert "chose 'flat'" in str(free)
    assert fixed.likelihood.model.pdf(0.5) == pytest.approx(0.53)


def test_a_profile_chooses_anew():
    y, mu, s = psm.Observable("y"), psm.Parameter("mu", 0.3), psm.Parameter("s", 1.5, bounds=(0, 9))
    likelihood = psm.Likelihood(
        psm.Envelope([psm.Gaussian(y, mu, 1), psm.Gaussian(y, mu, s)]), [-1, 1]
    )
    profile = psm.ProfileLikelihood(likelihood, mu)
    assert profile.profile(0.5) == pytest.approx(0.5, abs=1e-5)
    assert profile.profile(2) == pytest.approx(4.218876, abs=1e-5)
    assert tuple(profile.interval(0.95)) == pytest.approx((-1.77204, 1.77204), abs=1e-4)
    check_derivatives(likelihood, {"mu": 2, "s": 2})
    check_pickle(likelihood)


def candidates(tag=""):
    slope, a, b = (
        psm.Parameter(name + tag, 0.0, bounds=(-0.9, 0.9)) for name in ("slope", "a", "b")
    )
    return [psm.Exponential(x, slope), psm.Chebyshev(x, [a, b])]


def search(background, signal, tag=""):
    rest = psm.Parameter("rest" + tag, 1000, bounds=(0, 1e5))
    return psm.Mixture([psm.Gaussian(x, 0, 0.1), background], yields=[signal, rest])


@pytest.mark.parametrize("binned", [False, True])
def test_channels_choose_on_their_own_or_together(binned):
    signal = psm.Parameter("signal", 50, bounds=(0, 1e3))
    truths = psm.Exponential(x, -0.8), psm.Chebyshev(x, [0.2, 0.4])
    data = [search(truth, signal).sample(rng=k)["x"] for k, truth in enumerate(truths)]
    data = [np.histogram(events, 20, (-1, 1)) if binned else events for events in data]

    def fit(first, second):
        channels = zip((first, second), "12", data, strict=True)
        return sum(psm.Likelihood(search(pdf, signal, k), d) for pdf, k, d in channels).fit()

    first, second = candidates("1"), candidates("2")
    each = {
        (i, j): fit(first[i], second[j]).nll + (i + j + 2) / 2
        for i, j in itertools.product(range(2), repeat=2)
    }
    apart = fit(psm.Envelope(first), psm.Envelope(second))
    assert apart.valid
    assert apart.nll == pytest.approx(min(each.values()), abs=1e-5)
    assert tuple(apart.choices.values()) == min(each, key=each.get)
    shared = psm.Envelope(first)
    together = fit(shared, shared)
    assert len(together.choices) == 1
    best = min(fit(pdf, pdf).nll + (k + 1) / 2 for k, pdf in enumerate(first))
    assert together.nll == pytest.approx(best, abs=1e-5)


def test_toys_come_from_the_best_pdf_and_choose_again():
    envelope = psm.Envelope([psm.Uniform(x), psm.Chebyshev(x, [c])])
    likelihood = psm.Likelihood(envelope, [0.5] * 700 + [-0.5] * 300)
    assert likelihood.toy({c: 0.8}, rng=1).data["x"].mean() == pytest.approx(0.8 / 3, abs=0.05)
    assert likelihood.toy({c: -0.8}, rng=1).data["x"].mean() == pytest.approx(0, abs=0.05)
    assert likelihood.asimov({c: 0.8}).fit().values[c] == pytest.approx(0.8, abs=1e-4)
    toys = likelihood.toys({c: -0.8}, 300, np.random.default_rng(1))
    minima = psm.fitting.minimise(toys.objective, np.zeros((300, 1)), np.arange(300))
    assert minima.choice.mean() == pytest.approx(0.317, abs=0.08)  # P(χ² > 1)


def test_extended_candidates_bring_their_own_yields():
    few, many = psm.Parameter("few", 5, fixed=True), psm.Parameter("many", 60, bounds=(0, 1e3))
    envelope = psm.Envelope([psm.Uniform(x).extended(few), psm.Uniform(x).extended(many)])
    model = psm.Mixture([envelope, psm.Uniform(x).extended(10)])
    fit = psm.Likelihood(model, EVENTS).fit()
    assert (fit.values[many], fit.errors[many]) == pytest.approx((90, 10), abs=1e-2)
    assert len(fit.likelihood.model.sample(values={many: 1e3}, rng=1)["x"]) > 800
    assert psm.Likelihood(model, EVENTS[:15]).fit().choices[envelope] == 0
    check_pickle(fit.likelihood)


def test_nested_envelopes_pay_once_for_each_parameter():
    pdfs = [psm.Uniform(x), *candidates()]
    events = psm.Chebyshev(x, [0.2, 0.4]).sample(500, rng=1)
    nested = psm.Likelihood(psm.Envelope([pdfs[0], psm.Envelope(pdfs[1:])]), events)
    assert len(nested.objective.alternatives) == 3
    assert nested.fit().nll == pytest.approx(psm.Likelihood(psm.Envelope(pdfs), events).fit().nll)


def test_weighted_errors_are_those_of_the_winner():
    pdfs, weights = [psm.Uniform(x), psm.Chebyshev(x, [c])], np.tile([1, 3], 50)
    events = [0.5] * 70 + [-0.5] * 30
    fits = [psm.Likelihood(m, events, weights=weights).fit() for m in (psm.Envelope(pdfs), pdfs[1])]
    assert fits[0].errors[c] == pytest.approx(fits[1].errors[c])


def test_inside_a_convolution():
    width = psm.Parameter("width", 0.2, bounds=(0.01, 1))
    kernels = [psm.Gaussian(x, 0, 0.02), psm.Gaussian(x, 0, width)]
    events = psm.Gaussian(x, 0, 0.25).sample(500, rng=1)
    fit = psm.Likelihood(
        psm.Convolution(psm.Gaussian(x, 0, 0.15), psm.Envelope(kernels)), events
    ).fit()
    plain = psm.Likelihood(psm.Gaussian(x, 0, np.hypot(0.15, width)), events).fit()
    assert fit.nll == pytest.approx(plain.nll + 0.5, abs=1e-5)


def test_too_many_combinations_raise():
    channels = [psm.Likelihood(psm.Envelope(candidates(str(k))), EVENTS) for k in range(40)]
    with pytest.raises(ValueError, match="40 Envelopes"):
        sum(channels).fit()
