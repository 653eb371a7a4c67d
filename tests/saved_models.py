"""Likelihoods of every kind, for the tests of saving."""

import hist
import numpy as np
from scipy import special

import pystatmodel as psm

P = psm.Parameter


def peak():
    x = psm.Observable("mass", 5, 6, unit="GeV", label="$m_B$")
    mean = P("mean", 5.3, bounds=(5.2, 5.4), label="Peak position")
    signal = psm.Gaussian(x, mean, P("sigma", 0.04, bounds=(0.01, 0.1)))
    background = psm.Exponential(x, P("slope", -1.5, bounds=(-10, 0)))
    yields = [P("n_sig", 100, bounds=(0, 5000)), P("n_bkg", 200, bounds=(0, 5000))]
    model = psm.Mixture({"signal": signal, "background": background}, yields=yields)
    return psm.Likelihood(model, model.sample(rng=1))


def tails():
    x = psm.Observable("x", -6, 4)
    mean, sigma = P("mean", 0.1, bounds=(-1, 1)), P("sigma", 0.8, bounds=(0.2, 2))
    parts = [
        psm.DoubleCrystalBall(x, mean, sigma, 1.2, P("n", 3.0, fixed=True), 1.8, 4),
        psm.CrystalBall(x, mean - 3, 0.3 * sigma, -1.0, 2.5),
        psm.Chebyshev(x, [P("c1", -0.2, bounds=(-0.8, 0.8)), 0.1]),
    ]
    model = psm.Mixture(parts, fractions=[P("f", 0.4, bounds=(0, 0.7)), 0.2])
    return psm.Likelihood(model, model.sample(600, rng=2))


def formula():
    x, y = psm.Observable("x", 0.5, 5), psm.Observable("y", -2, 2)
    a, b = P("a", 1.5, bounds=(0.1, 5)), P("b", 0.8, bounds=(0.1, 3))
    turn_on = 1 + special.erf(x - 1.5) + 1e-05 * np.where(x > 3, x, -x)
    shapes = [psm.Formula(x, x**a * np.exp(-b * x) * turn_on), psm.Polynomial(y, [b / 4, 0.1])]
    model = psm.Product(shapes).extended(P("total", 400, bounds=(0, 2000)))
    return psm.Likelihood(model, model.sample(rng=3))


def simultaneous():
    x, t = psm.Observable("x", 0, 10), psm.Observable("t", 0, 8)
    mu, scale = P("mu", 1.0, bounds=(0, 5)), P("scale", 1.0, bounds=(0.5, 1.5))
    b, lifetime = P("b", 80, bounds=(1, 300)), P("lifetime", 1.5, bounds=(0.2, 5))
    first = psm.Mixture([psm.Gaussian(x, 5 * scale, 0.5), psm.Uniform(x)], yields=[40 * mu, b])
    second = psm.Exponential(t, -1 / lifetime).extended(60 * mu * scale)
    shared = psm.GaussianConstraint(scale, 1.01, 0.02)
    channels = {
        "peak": psm.Likelihood(first, first.sample(rng=4), constraints=[shared]),
        "decay": psm.Likelihood(second, second.sample(rng=5), constraints=[shared]),
    }
    return psm.SimultaneousLikelihood(channels, constraints=[psm.PoissonConstraint(2 * b, 151)])


def histfactory():
    mu, lumi = P("mu", 1.0, bounds=(0, 10)), P("lumi", 1.0, bounds=(0.5, 1.5))
    theory, jes = P("theory", 0.0, bounds=(-5, 5)), P("jet energy", 0.0, bounds=(-5, 5))
    signal = [psm.NormFactor(mu), psm.NormFactor(lumi), psm.NormSys(theory, 0.9, 1.15)]
    top = [psm.HistoSys(jes, [45, 41, 22], [54, 38, 19]), psm.StatError(uncertainties=[4, 2, 3])]
    fakes = [psm.ShapeSys("fakes", [2, 1, 1.5]), psm.StatError(uncertainties=[0, 0, 1])]
    search = [
        psm.Sample("signal", [5, 10, 20], signal),
        psm.Sample("t t̄", [50, 40, 20], top),
        psm.Sample("fakes", [8, 6, 4], fakes),
        psm.Sample("multijet", [3, 3, 3], [psm.ShapeFactor("multijet")]),
    ]
    control = [
        psm.Sample("multijet", [100, 80, 60], [psm.ShapeFactor("multijet")]),
        psm.Sample("top", [10, 10, 10], [psm.NormSys(jes, 1.1, 0.95), psm.NormFactor(lumi * lumi)]),
    ]
    channels = [
        psm.Channel("signal region", [70, 55, 52], search, edges=[0, 1, 3, 7], label="Energy"),
        psm.Channel("control", [120, 85, 66], control),
    ]
    return psm.HistFactory(channels, poi=mu, constraints=[psm.GaussianConstraint(lumi, 1, 0.03)])


def negative_sample():
    """At its minimum the small sample is negative in the first bin."""
    shift = psm.HistoSys(P("alpha", 0.0, bounds=(-5, 5)), [5, 4], [0, 16])
    samples = [psm.Sample("small", [2, 10], shift), psm.Sample("large", [20, 20])]
    return psm.HistFactory(psm.Channel("search", [10, 50], samples))


def short_names():
    x, g, t = psm.Observable("x", 0, 2), P("g", 2.0, bounds=(1, 9)), P("t", 1.0, bounds=(0.1, 9))
    model = psm.Formula(x, np.exp(x * np.log(g)) + np.sqrt(t) * np.maximum(x + 0.5, 0.1) ** -3)
    return psm.Likelihood(model, model.sample(300, rng=1))


def binned():
    source = peak()
    return psm.Likelihood(source.model, np.histogram(source.data["mass"], 20, (5, 6)))


def sidebands():
    source = peak()
    ranges = {"mass": [(5, 5.15), (5.45, 6)]}
    return psm.Likelihood(source.model.components["background"], source.data, ranges=ranges)


def weighted():
    source = peak()
    weights = np.random.default_rng(6).uniform(-0.2, 2, len(source.data["mass"]))
    return psm.Likelihood(source.model, source.data, weights=weights)


def weighted_bins():
    source = peak()
    histogram = hist.Hist.new.Var([5, 5.2, 5.3, 5.31, 5.311, 5.6, 6], name="mass").Weight()
    histogram.fill(source.data["mass"], weight=source.data["mass"] ** 3 / 150)
    return psm.Likelihood(source.model, histogram, ranges={"mass": (5.2, 6)})


def conditional():
    t, error = psm.Observable("t", -2, 12), psm.Observable("error", 0.05, 1)
    model = psm.Decay(t, P("τ", 1.5, bounds=(0.1, 5)), P("k", 1.0, bounds=(0.2, 3)) * error, 0.02)
    errors = np.random.default_rng(7).choice([0.1, 0.3, 0.5], 200)
    return psm.Likelihood(model, model.sample(given={"error": errors}, rng=7))


def categories():
    t, tag = psm.Observable("t", 0, 10), psm.Category("tag", {"unmixed": 1, "mixed": -1})
    year = psm.Category("year", ["2011", "2012"])
    dilution = year.select({"2011": P("d[0]", 0.6, bounds=(0, 1)), "2012": 0.8})
    model = psm.MixingDecay(t, tag, 1.5, P("Δm", 0.5), 0, cos=tag * dilution, sigma=0.1)
    return psm.Likelihood(model, model.sample(given={"year": ["2011", "2012"] * 40}, rng=8))


def binned_categories():
    x, kind = psm.Observable("x", 0, 3), psm.Category("kind", {"b": 5, "a": -1})
    histogram = hist.Hist.new.StrCat(["b", "a"], name="kind").Reg(3, 0, 3, name="x").Double()
    histogram[...] = [[9, 4, 2], [3, 5, 6]]
    model = psm.Formula([x, kind], np.exp(P("slope", -0.1) * x * kind))
    return psm.Likelihood(model, histogram, ranges={kind: ["a", "b"]})


def nested():
    n, mu = psm.Observable("n"), P("mu", 1.0, bounds=(0, 10))
    a, b, c = (psm.Likelihood(psm.Poisson(n, rate * mu), 2 * rate) for rate in (10, 50, 40))
    inner = psm.SimultaneousLikelihood({("ee", 2011): a, 7: b + b})
    return psm.SimultaneousLikelihood({"inner": inner, "µµ": c}) + binned()


def general_constraints():
    x, m, z = psm.Observable("x"), psm.Observable("m", 0), psm.Observable("z")
    a, b = P("a", 1.0, bounds=(0.1, 5)), P("b", 0.5, bounds=(0.1, 3))
    constraints = [
        psm.Constraint(psm.LogNormal(m, np.log(a), 0.2), 1.1),
        psm.Constraint(psm.StudentT(m, b, 1, 4), 1.4),
        psm.Constraint(psm.Gaussian(z, b, a), [0.2, 0.9, 0.4]),
        psm.Constraint(psm.MultivariateGaussian([x, z], [a, b], [[1, 0.3], [0.3, 2]]), [0.7, 0.1]),
    ]
    return psm.Likelihood(psm.Gaussian(x, a, b), [0.3, 1.2, 1.9], constraints=constraints)


def correlated():
    t, slope, noise = np.array([1.0, 2, 3]), P("slope", 1.5), P("noise", 0.3, bounds=(0.01, 2))
    covariance = np.diag(noise**2 * t) + 0.01 * np.outer(slope * t, slope * t)
    full = psm.GaussianLikelihood([2, 3.7, 6.4], np.tri(3) @ (slope * t / t), covariance)
    return full + psm.GaussianLikelihood([1.9, 2.2], [slope, slope + 0.1], [noise, 0.2])


def combination():
    """Two HistFactory models that share measurements, and events."""
    first = histfactory()
    own = {p.name: p for p in first.parameters}
    modifiers = [psm.NormFactor(own["mu"]), psm.NormSys(own["theory"], 0.8, 1.2)]
    second = psm.HistFactory([psm.Channel("more", [12], [psm.Sample("all", [10], modifiers)])])
    n = psm.Observable("n")
    return first + second + psm.Likelihood(psm.Poisson(n, 7 * own["mu"] + 2), 11)


def reparametrised():
    a, b = P("a", 1.0, bounds=(0, 3)), P("b", 0.1, bounds=(-1, 1))
    return histfactory().replace({"mu": a * a + b, "theory": 2 * b, "fakes[1]": 1 + b / 3})


def blinded():
    x, mean = psm.Observable("x"), psm.blind(P("mean", 0.0), "a phrase", 1.0)
    return psm.Likelihood(psm.Gaussian(x, mean, 1), [0.3, 0.6, 1.2])


def envelopes():
    """One choice for two channels, and another whose candidates have their own yields."""
    x, n, slope = psm.Observable("x", 0, 1), P("n", 60, bounds=(0, 500)), P("slope", -2.0)
    shapes = {"flat": psm.Uniform(x), "sloped": psm.Exponential(x, slope)}
    shared = psm.Envelope(shapes, name="background").choose("sloped")
    own = psm.Envelope([psm.Uniform(x).extended(n), shapes["sloped"].extended(n + P("m", 9.0))])
    models = shared, shared.extended(n), psm.Mixture([own, psm.Gaussian(x, 0.5, 0.1).extended(5)])
    even = np.linspace(0.01, 0.99, 60)
    return sum(map(psm.Likelihood, models, (even**2, even**1.1, even)))


def uncertain_templates():
    """A template shared by a histogram and by events, and two with common factors."""
    x, edges = psm.Observable("x", 0, 3), [0, 1, 2, 3]
    peak = psm.Template(x, ([5, 40, 8], edges), uncertainty="full", name="peak")
    lite = [psm.Template(x, (c, edges), uncertainty="lite") for c in ([9, 6, 4], [500, 700, 900])]
    s, b = P("s", 20, bounds=(0, 200)), P("b", 30, bounds=(0, 200))
    model = psm.Mixture([peak, *lite], yields=[s, b, 3])
    events = psm.Likelihood(peak, [0.5, 1.2, 1.4, 1.9, 2.6])
    return psm.Likelihood(model, ([19, 27, 10], edges)) + events


#: Those that go to ROOT and come back from it.
EXCHANGED = (peak, tails, formula, simultaneous, histfactory)
MODELS = {
    make.__name__: make
    for make in (
        *EXCHANGED,
        short_names,
        binned,
        sidebands,
        weighted,
        weighted_bins,
        conditional,
        categories,
        binned_categories,
        nested,
        general_constraints,
        correlated,
        combination,
        reparametrised,
        blinded,
        envelopes,
        uncertain_templates,
    )
}
