"""Plots, sWeights, impacts, error propagation, and Gaussian and external likelihoods, beside peers.

    pip install jacobi
    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/results.py

Arguments pick the cases whose names start with them. Each side of a case is a function that
prepares the work and returns it; the work returns numbers on which the sides must agree.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from harness import check_agreement, measure, print_table, roofit_python, run_json, seconds

START = {
    "mean": (5.1, 4, 6),
    "sigma": (0.35, 0.05, 1),
    "slope": (-0.2, -2, 0),
    "tau": (1.4, 0.1, 5),
}
FOLDER = tempfile.TemporaryDirectory()
PICTURE = str(Path(FOLDER.name) / "fit.png")
BINS, PROBE, WINDOW = 50, 4.8, (4.5, 5.5)


def events(size):
    """A peak over a falling background in x; in t a decay with an error e, and a prompt part."""
    rng, peak = np.random.default_rng(1), size // 5
    falling = -np.log(1 - rng.random(size - peak) * (1 - np.exp(-3))) / 0.3
    e = rng.uniform(0.1, 0.5, size)
    return {
        "x": np.r_[rng.normal(5, 0.3, peak), falling],
        "y": np.r_[rng.exponential(1.5, peak), rng.exponential(0.5, size - peak)] % 10,
        "t": (rng.exponential(1.5, size) + rng.normal(0, e) + 3) % 23 - 3,
        "e": e,
    }


def starts(size):
    return START | {"ns": (0.25 * size, 0, 2 * size), "nb": (0.75 * size, 0, 2 * size)}


def our_fit(kind, size):
    import pystatmodel as psm

    p = {key: psm.Parameter(key, row[0], bounds=row[1:]) for key, row in starts(size).items()}
    x, y = psm.Observable("x", 0, 10), psm.Observable("y", 0, 10)
    parts = [psm.Gaussian(x, p["mean"], p["sigma"]), psm.Exponential(x, p["slope"])]
    if kind == "slice":
        rest = psm.Exponential(y, -1 / p["tau"]), psm.Exponential(y, -2)
        parts = map(psm.Product, zip(parts, rest, strict=True))
    model = psm.Mixture(dict(zip("sb", parts, strict=True)), yields=[p["ns"], p["nb"]])
    if kind == "conditional":
        model = psm.Decay(psm.Observable("t", -3, 20), p["tau"], psm.Observable("e"))
    return psm.Likelihood(model, events(size)).fit(), SimpleNamespace(**p)


def roofit_fit(kind, size):
    import ROOT

    ROOT.gROOT.SetBatch(True)
    ROOT.gErrorIgnoreLevel = ROOT.kError
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    ranges = {"x": (0, 10), "y": (0, 10), "t": (-3, 20), "e": (0.1, 0.5)}
    rows = (starts(size) | ranges).items()
    r = SimpleNamespace(**{key: ROOT.RooRealVar(key, key, *row) for key, row in rows})
    r.parts = r.shapes = [
        ROOT.RooGaussian("s", "", r.x, r.mean, r.sigma),
        ROOT.RooExponential("b", "", r.x, r.slope),
    ]
    used, options = [r.x], {}
    if kind == "slice":
        r.rate = ROOT.RooFormulaVar("rate", "-1/tau", [r.tau])
        r.rest = [
            ROOT.RooExponential("sy", "", r.y, r.rate),
            ROOT.RooExponential("by", "", r.y, ROOT.RooFit.RooConst(-2)),
        ]
        pairs = enumerate(zip(r.shapes, r.rest, strict=True))
        r.parts, used = [ROOT.RooProdPdf(f"p{k}", "", list(pair)) for k, pair in pairs], [r.x, r.y]
    r.model = ROOT.RooAddPdf("model", "", r.parts, [r.ns, r.nb])
    if kind == "conditional":
        r.smear = ROOT.RooGaussModel("smear", "", r.t, ROOT.RooFit.RooConst(0), r.e)
        r.model = ROOT.RooDecay("model", "", r.t, r.tau, r.smear, ROOT.RooDecay.SingleSided)
        used, r.parts, options = [r.t, r.e], [], {"ConditionalObservables": {r.e}}
    columns = events(size)
    r.data = ROOT.RooDataSet.from_numpy({v.GetName(): columns[v.GetName()] for v in used}, used)
    r.fit = r.model.fitTo(r.data, Save=True, PrintLevel=-1, PrintEvalErrors=-1, **options)
    return ROOT, r


def minuit_fit(size):
    from iminuit import Minuit, cost

    def density(x, mean, sigma, slope, ns, nb):
        peak = np.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        return ns + nb, ns * peak + nb * slope * np.exp(slope * x) / np.expm1(10 * slope)

    rows = {key: row for key, row in starts(size).items() if key != "tau"}
    minuit = Minuit(
        cost.ExtendedUnbinnedNLL(events(size)["x"], density), **{k: r[0] for k, r in rows.items()}
    )
    minuit.limits = [row[1:] for row in rows.values()]
    return minuit.migrad().hesse()


def nothing(*arguments, **options):
    pass


def plot_ours(kind, size, draw=True):
    """The data, the total, the components and the pulls, in a PNG file of 600 × 540 pixels."""
    from matplotlib import pyplot

    fit = our_fit(kind, size)[0]
    options = {"band": {"band": True}, "slice": {"observable": "y", "ranges": {"x": WINDOW}}}

    def numbers_alone():
        with mock.patch.multiple("pystatmodel.display", plot_fit=nothing, add_title=nothing):
            fit.plot(bins=BINS, **options.get(kind, {}))

    def work():
        ax = fit.plot(bins=BINS, **options.get(kind, {}))
        ax.figure.savefig(PICTURE)
        pyplot.close(ax.figure)
        return [np.interp(PROBE, *ax.lines[0].get_data())]

    return work if draw else numbers_alone


def plot_roofit(kind, size):
    ROOT, r = roofit_fit(kind, size)
    r.x.setRange("window", *WINDOW)
    x = {"slice": r.y, "conditional": r.t}.get(kind, r.x)

    def work():
        frame, options = x.frame(Bins=BINS), {}
        r.data.plotOn(frame, Name="data", **({"CutRange": "window"} if kind == "slice" else {}))
        if kind == "slice":
            options = {"ProjectionRange": "window"}
        if kind == "conditional":  # binned, which is its quick way
            options = {"ProjWData": (ROOT.RooArgSet(r.e), r.data, True)}
        if kind == "band":
            r.model.plotOn(frame, VisualizeError=r.fit)
        for part in r.parts:
            r.model.plotOn(frame, Components=part.GetName(), LineStyle="--", **options)
        r.model.plotOn(frame, Name="total", **options)
        pulls = x.frame()
        pulls.addPlotable(frame.pullHist("data", "total"), "P")
        canvas = ROOT.TCanvas("canvas", "", 604, 568)
        canvas.Divide(1, 2)
        canvas.cd(1), frame.Draw(), canvas.cd(2), pulls.Draw()
        canvas.SaveAs(PICTURE)
        canvas.Close()
        return [frame.getCurve("total").Eval(PROBE)]

    return work


def plot_iminuit(kind, size):
    """The data and the total alone."""
    from matplotlib import pyplot

    minuit = minuit_fit(size)

    def work():
        figure = pyplot.figure(figsize=(6, 5.4))
        minuit.visualize()
        figure.savefig(PICTURE)
        pyplot.close(figure)
        x, y = figure.axes[0].collections[-1].get_paths()[0].vertices.T
        width = np.ptp(minuit.fcn._fcn.data) / BINS
        return [
            np.interp(PROBE, *np.array(sorted(zip(x[y > 0], y[y > 0], strict=True))).T)
            * 0.2
            / width
        ]

    return work


def sweights_ours(size):
    fit = our_fit("peak", size)[0]
    return lambda: fit.sweights()["s"][:3].tolist()


def sweights_roofit(size):
    ROOT, r = roofit_fit("peak", size)
    for shape in (r.mean, r.sigma, r.slope):
        shape.setConstant()

    def work():
        quiet = ROOT.RooFit.PrintLevel(-1)
        found = ROOT.RooStats.SPlot(
            "weights", "", r.data, r.model, [r.ns, r.nb], ROOT.RooArgSet(), True, True, "", quiet
        )
        return [found.GetSWeight(k, "ns") for k in range(3)]

    return work


SHIFTED = ("mean", "sigma", "slope", "nb")


def impacts_ours(size):
    fit = our_fit("peak", size)[0]
    return lambda: [fit.impacts("ns").up["sigma"]]


def impacts_roofit(size):
    ROOT, r = roofit_fit("peak", size)
    nll, best = r.model.createNLL(r.data), r.fit.floatParsFinal()

    def shift(name, sign):
        nll.getVariables().assign(best)
        held = getattr(r, name)
        held.setVal(held.getVal() + sign * held.getError()), held.setConstant()
        minimiser = ROOT.RooMinimizer(nll)
        minimiser.setPrintLevel(-1), minimiser.setStrategy(0), minimiser.setEps(0.01)
        minimiser.minimize("Minuit2", "migrad")
        held.setConstant(False)
        return r.ns.getVal() - best.find("ns").getVal()

    return lambda: [{(n, s): shift(n, s) for n in SHIFTED for s in (1, -1)}["sigma", 1]]


def purity(ns, nb, sigma):
    return ns / np.sqrt(ns + nb * sigma)


def propagate_ours(size):
    fit, p = our_fit("peak", 1000)
    scales = np.linspace(1, 2, size) if size > 1 else 1
    expression = purity(p.ns, p.nb * scales, p.sigma)
    return lambda: [np.ravel(fit.propagate(expression)[1])[0]]


def propagate_roofit(size):
    ROOT, r = roofit_fit("peak", 1000)
    formula = ROOT.RooFormulaVar("purity", "ns / sqrt(ns + nb * sigma)", [r.ns, r.nb, r.sigma])
    return lambda alive=r: [formula.getPropagatedError(r.fit)]


def propagate_jacobi(size):
    from jacobi import propagate

    minuit, scales = minuit_fit(1000), np.linspace(1, 2, size)

    def work():
        found = propagate(
            lambda v: purity(v[3], v[4] * scales, v[1]), minuit.values, minuit.covariance
        )
        return [found[1][0, 0] ** 0.5]

    return work


def wave(t, height, rate, frequency, level):
    return height * np.exp(-rate * t) * np.cos(frequency * t) + level


GUESS = {"height": 4.0, "rate": 0.4, "frequency": 2.1, "level": 0.5}
NOISE = {"spread": (0.4, 0.01, 5), "length": (0.3, 0.01, 5)}


def noise(t, spread, length):
    return spread**2 * np.exp(-abs(t[:, None] - t) / length) + 0.04 * np.eye(len(t))


def points(kind, size):
    """Times, a damped wave measured at them, and its variances or its covariance."""
    t, draws = np.linspace(0, 10, size), np.random.default_rng(1).standard_normal(size)
    if kind == "diagonal":
        return t, wave(t, 5, 0.3, 2, 1) + 0.2 * draws, np.full(size, 0.04)
    matrix = noise(t, 0.3, 0.5)
    return t, wave(t, 5, 0.3, 2, 1) + np.linalg.cholesky(matrix) @ draws, matrix


def gaussian_ours(kind, size):
    """Builds the likelihood and fits it, since the peers have nothing to build beforehand."""
    import pystatmodel as psm

    t, y, covariance = points(kind, size)

    def work():
        p = [psm.Parameter(*item) for item in GUESS.items()]
        free = (psm.Parameter(key, row[0], bounds=row[1:]) for key, row in NOISE.items())
        matrix = noise(t, *free) if kind == "fitted" else covariance
        fit = psm.GaussianLikelihood(y, wave(t, *p), matrix).fit()
        return [fit.values["rate"], fit.errors["rate"]]

    return work


def gaussian_scipy(kind, size):
    from scipy.optimize import curve_fit

    t, y, covariance = points(kind, size)
    sigma = np.sqrt(covariance) if kind == "diagonal" else covariance

    def work():
        best, errors = curve_fit(wave, t, y, list(GUESS.values()), sigma, absolute_sigma=True)
        return [best[1], errors[1, 1] ** 0.5]

    return work


def gaussian_iminuit(kind, size):
    from iminuit import Minuit, cost
    from scipy.linalg import cholesky, solve_triangular

    t, y, covariance = points(kind, size)

    def nll(root, *shape):
        white = solve_triangular(root, y - wave(t, *shape), lower=True, check_finite=False)
        return white @ white / 2 + np.log(np.diag(root)).sum()

    def with_noise(*values):
        root = cholesky(noise(t, *values[4:]), lower=True, check_finite=False)
        return nll(root, *values[:4])

    def work():
        if kind == "diagonal":
            minuit = Minuit(cost.LeastSquares(t, y, np.sqrt(covariance), wave), **GUESS)
        elif kind == "full":
            minuit = Minuit(
                partial(nll, cholesky(covariance, lower=True)), *GUESS.values(), name=list(GUESS)
            )
            minuit.errordef = 0.5
        else:
            minuit = Minuit(with_noise, *GUESS.values(), *(row[0] for row in NOISE.values()))
            minuit.errordef, minuit.limits[4:] = 0.5, [row[1:] for row in NOISE.values()]
        minuit.migrad().hesse()
        return [minuit.values[1], minuit.errors[1]]

    return work


def regression(count, size):
    """The nll of a logistic regression of `size` outcomes in `count` parameters; its gradient."""
    rng = np.random.default_rng(1)
    design = rng.normal(0.3, 1, (size, count)) / count**0.5
    passed = rng.random(size) < 1 / (1 + np.exp(-design @ rng.standard_normal(count)))

    def nll(*values):
        odds = design @ values
        return np.logaddexp(0, odds).sum() - odds @ passed

    return nll, lambda *values: (1 / (1 + np.exp(-design @ values)) - passed) @ design


def external_ours(count, size, with_gradient):
    import pystatmodel as psm

    nll, gradient = regression(count, size)

    def work():
        parameters = [psm.Parameter(f"p{k:02}", 0.0) for k in range(count)]
        fit = psm.ExternalLikelihood(
            nll, parameters, gradient=gradient if with_gradient else None
        ).fit()
        return [fit.values["p00"], fit.errors["p00"]]

    return work


def external_iminuit(count, size, with_gradient):
    from iminuit import Minuit

    nll, gradient = regression(count, size)

    def work():
        minuit = Minuit(nll, *np.zeros(count), grad=gradient if with_gradient else None)
        minuit.errordef = 0.5
        minuit.migrad().hesse()
        return [minuit.values[0], minuit.errors[0]]

    return work


#: For each case: the job, its arguments, and the peers.
CASES = {
    **{f"plot {n}": ("plot", ("peak", n), "roofit iminuit") for n in (1000, 100_000, 1_000_000)},
    **{f"plot {k}": ("plot", (k, 10_000), "roofit") for k in ("band", "slice", "conditional")},
    **{f"sweights {n}": ("sweights", (n,), "roofit") for n in (1000, 100_000)},
    **{f"impacts {n}": ("impacts", (n,), "roofit") for n in (1000, 100_000)},
    "propagate 1": ("propagate", (1,), "roofit jacobi"),
    "propagate 1000": ("propagate", (1000,), "jacobi"),
    **{
        f"gaussian {kind} {n}": ("gaussian", (kind, n), peers)
        for kind, sizes, peers in [
            ("diagonal", (30, 1000, 100_000), "scipy iminuit"),
            ("full", (100, 1000), "scipy iminuit"),
            ("fitted", (50, 500), "iminuit"),
        ]
        for n in sizes
    },
    **{
        f"external {count} {size}{' gradient' * given}": (
            "external",
            (count, size, given),
            "iminuit",
        )
        for count, size in [(2, 100), (10, 1000), (30, 10_000)]
        for given in (False, True)
    },
}


def contend(who, names):
    """Time one side of these cases; the first call of the first case includes imports on use."""
    for name in names:
        job, arguments, _ = CASES[name]
        work = globals()[f"{job}_{who}"](*arguments)
        first, _, answer = measure(work, 0)
        warm = measure(work, int(np.clip(0.7 / first, 1, 30)))[1]
        found = {"name": name, "first": first, "warm": warm, "answer": list(map(float, answer))}
        if job == "plot" and who == "ours":
            found["numbers"] = measure(plot_ours(*arguments, draw=False), 3)[1]
        print(json.dumps(found), flush=True)


def compare(names):
    def run(who, command):
        own = [name for name in names if who == "ours" or who in CASES[name][2]]
        rows = run_json(command, __file__, "--as", who, *own) if command and own else []
        return {row["name"]: row for row in rows}

    found = {who: run(who, [sys.executable]) for who in ("ours", "iminuit", "scipy", "jacobi")}
    ours, found["roofit"] = found.pop("ours"), run("roofit", roofit_python())
    for name, own in ours.items():
        warm = seconds(own["warm"])
        if "numbers" in own:
            warm += f" ({seconds(own['numbers'])} outside Matplotlib)"
        for who, peer in ((who, rows[name]) for who, rows in found.items() if name in rows):
            # A fit's last number is its error, which curve_fit takes from first derivatives alone.
            tolerance = (0.1 if who == "scipy" else 0.03) * abs(own["answer"][-1])
            for mine, theirs in zip(own["answer"], peer["answer"], strict=True):
                check_agreement(f"{name}, {who}", mine, theirs, tolerance)
            times = (seconds(t) for t in (own["first"], peer["warm"], peer["first"]))
            yield name, warm, next(times), who, *times, f"{peer['warm'] / own['warm']:.2g}"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        contend(sys.argv[2], sys.argv[3:])
    else:
        chosen = [name for name in CASES if name.startswith(tuple(sys.argv[1:] or [""]))]
        header = ["case", "warm", "first", "peer", "its warm", "its first", "warm ratio"]
        print_table(header, compare(chosen))
