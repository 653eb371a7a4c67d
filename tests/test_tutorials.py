"""Every tutorial runs, draws its pictures, and reaches a conclusion that is known otherwise."""

import json
import re
import runpy
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, stats
from workloads import reference, shared_file

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a tutorial in an empty folder, and returns its variables."""

    def tutorial(name, *arguments):
        script = ROOT / "tutorials" / f"{name}.py"
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(script), *map(str, arguments)])
        variables = runpy.run_path(str(script), run_name="__main__")
        assert len(list(tmp_path.glob("*.png"))) == len(plt.get_fignums()) > 0
        return SimpleNamespace(**variables)

    plt.close("all")
    yield tutorial
    plt.close("all")


def share(probability, count):
    """A fraction of `count` trials, within four standard errors."""
    return approx(probability, abs=4 * (probability * (1 - probability) / count) ** 0.5)


def test_the_manual_lists_every_tutorial():
    listed = re.findall(r"<\.\./(tutorials/.+?)>", (ROOT / "docs/tutorials.md").read_text("utf-8"))
    assert {ROOT / name for name in listed} == set((ROOT / "tutorials").rglob("*.py"))


def test_upsilon(run):
    t = run("upsilon")
    for p in t.fit.free_parameters:
        assert t.fit.values[p] == approx(p.value, abs=4 * t.fit.errors[p])


def test_simultaneous_z(run):
    t = run("simultaneous_z")
    values, errors = np.transpose([(f.values["m_z"], f.errors["m_z"]) for f in t.separate.values()])
    error = np.sum(errors**-2) ** -0.5
    assert t.fit.errors["m_z"] == approx(error, rel=0.01)
    assert t.fit.values["m_z"] == approx(np.average(values, weights=errors**-2), abs=0.02 * error)
    assert t.fit.values["m_z"] == approx(91, abs=4 * error)
    ratio, spread = t.fit.propagate(t.sigma_endcap / t.sigma_barrel)
    assert tuple(t.ratio_interval) == approx((ratio - spread, ratio + spread), abs=0.1 * spread)


def test_simultaneous_z_on_real_data(run):
    fit = run("simultaneous_z", shared_file("data/Zmumu_Run2011A_masses.csv")).fit
    known = reference("real_data.json")["analyses"]["z_simultaneous"]["fit"]
    for ours, theirs in (("m_z", "mZ"), ("sigma_barrel",) * 2, ("n_z_endcap", "ns_endcap")):
        assert fit.values[ours] == approx(known["values"][theirs], abs=0.01 * fit.errors[ours])
        assert fit.errors[ours] == approx(known["hesse"][theirs], rel=0.01)


def test_sweights(run):
    t = run("sweights")
    assert t.sweights.sum() == approx(t.mass_fit.values["n_sig"], abs=0.1)
    assert t.sideband_fit.values["n_bkg"] == approx(12_000, abs=4 * t.sideband_fit.errors["n_bkg"])
    for name, weights in t.choices.items():
        fit, times = t.fits[name], t.data["time"]
        mean = np.average(times, weights=weights)
        error = np.linalg.norm(weights * (times - mean)) / weights.sum()
        assert fit.values["lifetime"] == approx(mean, abs=0.01 * error)
        assert fit.errors["lifetime"] == approx(error, rel=1e-3)
        assert (abs(mean - 1.5) < 4 * error) == (name != "window only")


def test_bump_hunt(run):
    t = run("bump_hunt")
    counts, edges = t.histogram
    peak = np.diff(stats.norm.cdf(edges, t.local.best, t.resolution))

    def nll(point, with_signal):
        continuum = np.diff(np.exp(point[0] * edges))
        expected = point[1] * continuum / continuum.sum() + with_signal * point[2] * peak
        return -stats.poisson.logpmf(counts, expected).sum()

    null, best = (
        optimize.minimize(nll, [-0.03, 20_000, 100], (k,), method="Nelder-Mead").fun for k in (0, 1)
    )
    q = 2 * (null - best)
    assert t.counted.statistic == approx(q, abs=1e-3)
    # Rice's formula, for a field whose correlation is the overlap of two Gaussian peaks.
    crossings = np.ptp(t.search.points) / (2 * np.pi * 2**0.5 * t.resolution)
    p_value = stats.norm.sf(q**0.5) + crossings * np.exp(-q / 2)
    assert t.extrapolated.p_value == approx(p_value, rel=0.1)
    assert t.counted.p_value == share(p_value, 1000)
    at_peak = abs(t.limits.points - 125).argmin()
    assert t.limits.observed[at_peak] > t.limits.expected[at_peak, 4]


@pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")  # inside pyhf
def test_published_model(run):
    pyhf = pytest.importorskip("pyhf")
    t = run("published_model")
    workspace = pyhf.Workspace(json.loads(json.dumps(t.workspace)))
    model = workspace.model(patches=[t.patch])
    for mu, cls in ((1, t.nominal.cls), (t.limit.observed, 0.05)):
        assert pyhf.infer.hypotest(mu, workspace.data(model), model) == approx(cls, rel=2e-3)


def test_published_model_on_real_data(run, tmp_path):
    known = reference("real_data.json")["analyses"]["sbottom"]["points"][-1]
    paths = {known[key]: tmp_path / f"{key}.json" for key in ("workspace", "patch")}
    with tarfile.open(shared_file("data/pyhf-ins1748602-probability-models.tar.gz")) as archive:
        for member in archive:
            if member.name in paths:
                paths[member.name].write_bytes(archive.extractfile(member).read())
    t = run("published_model", *paths.values())
    assert t.nominal.cls == approx(known["cls_observed"], rel=1e-3)
    assert t.limit.observed == approx(known["upper_limit_observed"], rel=1e-3)
    assert t.limit.expected == approx(known["upper_limit_expected"], rel=1e-3)


def test_decay_time(run):
    t = run("decay_time")
    for p in t.fit.free_parameters:
        assert t.fit.values[p] == approx(p.value, abs=4 * t.fit.errors[p])
    assert t.blind_fit.nll == approx(t.fit.nll, abs=1e-4)
    assert t.blind_fit.errors["blind_delta_m"] == approx(t.fit.errors["delta_m"], rel=1e-3)
    assert abs(t.blind_fit.values["blind_delta_m"] - t.fit.values["delta_m"]) > 0.01
    # Well after zero, smearing shifts the true time by σ²/τ and damps the cosine.
    v, late = t.fit.values, t.times[0] > 3
    variance = np.mean((v["scale"] * t.errors) ** 2)
    amplitude = (1 - 2 * v["mistag"]) * np.exp(-(v["delta_m"] ** 2) * variance / 2)
    cosine = amplitude * np.cos(v["delta_m"] * (t.times[0] - variance / v["lifetime"]))
    assert ((t.same - t.other) / (t.same + t.other))[late] == approx(cosine[late], abs=1e-3)


def test_toys_on_a_cluster(run):
    pytest.importorskip("distributed")
    t = run("toys_on_a_cluster")
    assert t.here.failed == 0
    for name, values in t.here.values.items():
        assert np.array_equal(t.there.values[name], values)
        assert t.here.pulls[name].std() == approx(1, abs=4 / 4000**0.5)
    assert len(np.unique(t.merged.values["n_sig"])) == 2000
    assert t.merged.coverage()["n_sig"] == share(0.6827, 2000)


def test_reactor(run):
    t = run("course/1_reactor")
    assert t.fit.values["rate"] == approx(t.counts.mean(), abs=1e-3)
    months = np.random.default_rng(0).poisson(5, (100_000, 30))
    weighted = np.average(months, weights=1 / np.maximum(months, 1), axis=1)
    for name, mean in (("Weighted average", weighted.mean()), ("Maximum likelihood", 5)):
        toys = t.toys[name]
        assert toys.mean["rate"] == approx(mean, abs=4 * (toys.variance["rate"] / len(toys)) ** 0.5)

    halves = t.record["n"].reshape(2, 100).sum(axis=1)
    ratio = 2 * halves @ np.log(halves / halves.mean())
    assert t.wilks.statistic == approx(ratio, abs=1e-3)
    assert t.wilks.p_value < 0.05 < t.chi_square.p_value
    assert np.mean(t.by_ratio.null_toys > 3.841) == share(0.05, 5000)
    assert t.by_ratio.power() == approx(stats.ncx2.sf(3.841, 1, ratio), abs=0.03)
    power = stats.ncx2.sf(stats.chi2.isf(0.05, 199), 199, ratio)
    assert t.by_chi_square.power() == approx(power, abs=0.06)
    ends = (np.diff(halves) + np.array([-1, 1]) * halves.sum() ** 0.5) / 100
    assert tuple(t.interval) == approx(ends, abs=2e-3)


def test_estimators(run):
    t = run("course/2_estimators")
    assert t.fitted.mean["variance"] == approx(4 / 5, abs=4 * (0.32 / 10_000) ** 0.5)
    assert dict(t.fitted.cramer_rao) == approx({"mean": 1 / 5, "variance": 2 / 5}, rel=1e-6)
    assert min(t.mse, key=t.mse.get) == 6
    assert t.information == approx(100 / 2, rel=1e-6)
    assert np.mean(abs(t.toys["Average"].values["centre"]) < 1) == share(0.5, 2000)
    for name, variance in (("Median", np.pi**2 / 400), ("Maximum likelihood", 2 / 100)):
        assert t.toys[name].variance["centre"] == approx(variance, rel=0.15)


def test_tests(run):
    t = run("course/3_tests")
    # The ratio rises with the sum of the ten times, which has a gamma distribution.
    power = stats.gamma.sf(stats.gamma.isf(0.05, 10), 10, scale=2)
    assert t.ratio.power() == approx(power, abs=0.05)
    assert t.ratio.p_value == share(stats.gamma.sf(t.times.sum(), 10), 3000)
    longest = 1 - (1 - (1 - 0.95**0.1) ** 0.5) ** 10
    assert t.tests["Longest time"].power() == approx(longest, abs=0.06)
    assert np.mean(t.p_values["Null is true"] < 0.05) == share(0.05, 1200)
    assert all(result.p_value < 0.05 for result in t.goodness.values())
    tau = t.fit.values["lifetime"]
    table = stats.kstest(t.events, stats.truncexpon(8 / tau, scale=tau).cdf).pvalue
    assert t.unfitted.p_value == share(table, 500)
    assert t.goodness["ks"].p_value < table


def test_intervals(run):
    t = run("course/4_intervals")
    assert tuple(t.central["mu"]) == approx(stats.norm.interval(0.9, 1.5), abs=2e-3)
    assert tuple(t.central["rate"]) == approx(stats.gamma.ppf([0.05, 0.95], [4, 5]), abs=1e-4)
    low, high = stats.poisson.interval(0.9, t.rates)
    exact = stats.poisson.cdf(high, t.rates) - stats.poisson.cdf(low - 1, t.rates)
    assert t.belt_coverage == approx(exact, abs=1e-6)
    assert t.shortcut_coverage.min() < 0.9 <= t.belt_coverage.min()
    assert t.upper.empty
    for count, published in ((3, (0, 4.42)), (6, (0.15, 8.47)), (10, (2.63, 13.50))):
        assert tuple(t.unified[count]) == approx(published, abs=0.005)

    def statistic(sample, mean, sigma):
        z = (sample - mean) / sigma
        return np.sum(z**2 - 1, axis=-1) - 8 * np.log(z.var(axis=-1))

    edge = t.contours[0.95].paths[0]
    assert statistic(t.eight.data["x"], edge[:, :1], edge[:, 1:]) == approx(5.991, abs=0.02)
    toys = statistic(np.random.default_rng(0).normal(size=(200_000, 8)), 0, 1)
    assert t.region.critical.mean() == approx(np.quantile(toys, 0.95), abs=0.2)


def test_bayes(run):
    t = run("course/5_bayes")
    heads = t.tosses.sum()
    for name, a in (("Flat", 1), ("Jeffreys", 0.5), ("Nearly fair", 20)):
        assert t.posteriors[name, 1000].mean() == approx((heads + a) / (1000 + 2 * a))
    assert t.belief.pdf(0.3) == approx(stats.beta.pdf(0.3, heads + 1, 1001 - heads))
    s, b = np.ogrid[0.05:80:0.1, 0.05:60:0.1]
    marginal = np.sum(stats.poisson.pmf(30, s + b) * stats.poisson.pmf(3, b / 4), axis=1)
    for posterior, weights in ((t.joint, marginal), (t.sliced, stats.poisson.pmf(30, s + 12))):
        mean = np.average(s.ravel(), weights=weights.ravel())
        std = np.average((s.ravel() - mean) ** 2, weights=weights.ravel()) ** 0.5
        assert posterior.mean["signal"] == approx(mean, abs=4 * posterior.mcse["signal"])
        assert posterior.std["signal"] == approx(std, rel=0.1)
    total = stats.gamma(t.counts + 1)
    assert t.credible == approx(total.isf(0.1 * total.sf(3)) - 3, abs=1e-5)
    assert t.confidence == approx([np.nan, *total.isf(0.1)[1:] - 3], abs=1e-4, nan_ok=True)


def test_model_choice(run):
    t = run("course/6_model_choice")
    x, exact = t.data["x"], {}
    for name, spread in (("y = 0", 0), ("y = a", 1), ("y = ax + b", 1 + np.outer(x, x))):
        exact[name] = stats.multivariate_normal.logpdf(t.data["y"], cov=np.eye(12) + 25 * spread)
        assert t.evidences[name].log_z == approx(exact[name], abs=1e-3)
    assert max(exact, key=exact.get) == "y = a"
    assert t.factor.log_k == approx(exact["y = a"] - exact["y = ax + b"], abs=2e-3)
    for evidence in t.integrals.values():
        assert evidence.log_z == approx(exact["y = ax + b"], abs=4 * evidence.error)
    assert t.estimates["Hit-or-miss"].std() > t.estimates["Average of L"].std()
    assert np.median(t.estimates["Harmonic mean"]) > exact["y = ax + b"] + 2


def test_markov_chains(run):
    pytest.importorskip("dynesty")
    t = run("course/7_markov_chains")
    assert t.target @ t.moves == approx(t.target)
    for size, chains in t.runs.items():
        assert chains.acceptance == approx(2 / np.pi * np.arctan(2 / size), abs=0.03)
        assert chains.converged == (size == 2.4)

    def density(mu):
        return stats.norm.pdf(9, mu**2) * stats.norm.pdf(mu, 1.5, 3)

    left, right = (integrate.quad(density, *ends)[0] for ends in ((-5, 0), (0, 5)))
    for posterior in t.modes.values():
        assert posterior.probability(t.mu > 0) == share(right / (left + right), posterior.ess["mu"])

    # At each amplitude, the offset and the drift integrate out by generalised least squares.
    design, y = np.column_stack([t.years, np.ones(40)]), t.timing.data
    correlation, rows = np.exp(-abs(t.years[:, None] - t.years) / 2), []
    for amplitude in np.linspace(0.01, 4.99, 250):
        weight = np.linalg.inv(t.white + amplitude**2 * correlation)
        covariance = np.linalg.inv(design.T @ weight @ design)
        best = covariance @ design.T @ weight @ y
        miss = y - design @ best
        volume = np.linalg.slogdet(weight)[1] + np.linalg.slogdet(covariance)[1]
        rows.append((np.exp((volume - miss @ weight @ miss) / 2), best[0], covariance[0, 0]))
    weights, means, variances = np.transpose(rows)
    mean = np.average(means, weights=weights)
    std = np.average(variances + (means - mean) ** 2, weights=weights) ** 0.5
    assert t.pulsar.mean["drift"] == approx(mean, abs=4 * t.pulsar.mcse["drift"])
    assert t.pulsar.std["drift"] == approx(std, rel=0.12)
    assert t.independent.errors["drift"] < std / 3
