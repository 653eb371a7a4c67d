"""Runs the models of four RooFit tutorials with RooFit, and writes roofit_numbers.json.

Run it with a Python that has ROOT. The data come from `datasets`, which the tests use too.
"""

import itertools
import json
from pathlib import Path

import numpy as np

NUMBERS = Path(__file__).with_suffix(".json")
TEMPLATE_EDGES = np.linspace(-20, 20, 26)
PROBES = np.linspace(0.5, 19.5, 9)
SCALES = {"signal": 0.6, "background": 0.06}
MEANS = [18.0, 23.0, 25.0, 27.0, 32.0]


def draw(rng, density, low, high, size):
    """Invert a tabulated distribution function, so that only uniform numbers are used."""
    grid = np.linspace(low, high, 20_001)
    levels = np.cumsum(density(grid))
    return np.interp(rng.random(size), (levels - levels[0]) / (levels[-1] - levels[0]), grid)


def bell(mean, sigma):
    return lambda x: np.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def smeared_landau(rng, size):
    """Landau(5, 1) by the method of Chambers, Mallows and Stuck, plus a normal of width 2."""
    angle, wait = np.pi * rng.random(2 * size), -np.log(rng.random(2 * size))
    landau = -angle / np.tan(angle) - np.log(wait * np.sin(angle) / angle)
    t = 5 + landau + draw(rng, bell(0, 2), -14, 14, 2 * size)
    return t[(t > -10) & (t < 30)][:size]


def datasets():
    rng = np.random.default_rng(7)

    def falling(slope):
        return lambda x: slope * np.exp(-slope * x) / (1 - np.exp(-50 * slope))

    return {
        "t": smeared_landau(rng, 10_000),
        "x": draw(rng, lambda x: 1 + 0.01 * x - 0.01 * x**2 + 4e-4 * x**3, 0, 20, 1000),
        "y": draw(rng, lambda y: 1 + 0.01 * y + 0.01 * y**2 - 4e-4 * y**3, 0, 20, 1000),
        "events": np.r_[draw(rng, bell(1, 1.5), -20, 20, 50), 40 * rng.random(1000) - 20],
        "signal": np.histogram(draw(rng, bell(1, 1.5), -20, 20, 50), TEMPLATE_EDGES)[0],
        "background": np.histogram(40 * rng.random(10_000) - 20, TEMPLATE_EDGES)[0],
        "first": draw(rng, lambda x: 0.7 * falling(0.04)(x) + 0.3 * bell(25, 3)(x), 0, 50, 800),
        "second": draw(rng, lambda x: 0.5 * falling(0.05)(x) + 0.5 * bell(25, 2)(x), 0, 50, 1000),
    }


def workspace(*lines):
    w = ROOT.RooWorkspace()
    for line in lines:
        w.factory(line)
    return w


def fitted(pdf, dataset):
    result = pdf.fitTo(dataset, Save=True, PrintLevel=-1, Strategy=2)
    assert result.status() == 0
    found = {p.GetName(): [p.getVal(), p.getError()] for p in result.floatParsFinal()}
    return {name: numbers for name, numbers in found.items() if "gamma" not in name}


def rf208(data):
    w = workspace(
        "Landau::landau(t[-10, 30], ml[5, -20, 20], sl[1, 0.1, 10])",
        "Gaussian::gauss(t, 0, sg[2, 0.1, 10])",
    )
    events = ROOT.RooDataSet.from_numpy({"t": data["t"]}, [w["t"]])
    found = {}
    for name, bins, buffer in ("tutorial", 10_000, 0.1), ("fine and wide", 200_000, 1.0):
        w["t"].setBins(bins, "cache")
        pdf = ROOT.RooFFTConvPdf("smeared", "", w["t"], w["landau"], w["gauss"])
        pdf.setBufferFraction(buffer)
        found[name] = fitted(pdf, events)
    return found


def rf707(data):
    """With fixed bandwidths and mirroring, and kernels that reach 8 sigma."""
    w, found = workspace("x[0, 20]", "y[0, 20]"), {}
    for names, size in ("x", 200), ("xy", 1000):
        variables = [w[name] for name in names]
        normalised = ROOT.RooArgSet(*variables)
        sample = ROOT.RooDataSet.from_numpy({name: data[name][:size] for name in names}, variables)
        for scale in 1, 2:
            pdf = ROOT.RooNDKeysPdf("keys", "", variables, sample, "m", scale, 8, False)
            found[f"{names} {scale}"] = values = []
            for x, y in zip(PROBES, np.roll(PROBES, 4), strict=True):
                w["x"].setVal(x), w["y"].setVal(y)
                values.append(pdf.getVal(normalised))
    return found


def rf709(data):
    x = ROOT.RooRealVar("x", "", -20, 20)
    x.setBins(25)
    events = ROOT.RooDataSet.from_numpy({"x": data["events"]}, [x])
    signal, background = (
        ROOT.RooDataHist.from_numpy(data[name].astype(float), [x], [25], [(-20, 20)], name=name)
        for name in ("signal", "background")
    )
    found = {}
    for kind in "plain", "full", "lite":
        scales = [ROOT.RooRealVar(name, "", value, 0.01, 50) for name, value in SCALES.items()]
        if kind == "plain":
            parts = [
                ROOT.RooHistFunc(f"f{k}", "", x, h) for k, h in enumerate([signal, background])
            ]
        else:
            parts = [ROOT.RooParamHistFunc("s", "", signal, x)]
            shared = (parts[0], True) * (kind == "lite")
            parts.append(ROOT.RooParamHistFunc("b", "", background, x, *shared))
        model = total = ROOT.RooRealSumPdf("total", "", parts, scales, True)
        if kind != "plain":
            groups = [parts] if kind == "lite" else [parts[:1], parts[1:]]
            terms = [ROOT.RooHistConstraint(f"c{k}", "", set(g)) for k, g in enumerate(groups)]
            model = ROOT.RooProdPdf("model", "", set(terms), Conditional=(total, x))
        found[kind] = fitted(model, events)
    return found


def rf619(data):
    """The least nll at some means: for each pair of choices, and with RooFit choosing."""
    w = workspace(
        "Exponential::falling(x[0, 50], lambda1[-0.025, -0.1, -0.02])",
        "Chebychev::curved(x, {c0[-0.5, -1, 1], c1[0.2, 0.05, 0.5]})",
        "Gaussian::gauss(x, mean[25, 0, 50], sigmaG[2, 0.1, 5])",
        "Landau::landau(x, mean, sigmaL[3, 1, 8])",
        "Gaussian::peak(x, mean, sigmaExtra[3, 1, 6])",
        "Exponential::slope(x, lambdaExtra[-0.05, -1, -0.01])",
    )
    indices = [ROOT.RooCategory(f"index{k}", "") for k in range(2)]
    pairs = [w["falling"], w["curved"]], [w["gauss"], w["landau"]]
    choices = [ROOT.RooMultiPdf(f"choice{k}", "", indices[k], pairs[k]) for k in range(2)]
    fractions = [ROOT.RooRealVar(f"f{k}", "", value, 0, 1) for k, value in enumerate([0.7, 0.5])]
    others = w["peak"], w["slope"]
    models = [ROOT.RooAddPdf(f"m{k}", "", [choices[k], others[k]], fractions[k]) for k in range(2)]
    channel = ROOT.RooCategory("channel", "", {"first": 0, "second": 1})
    model = ROOT.RooSimultaneous("both", "", {"first": models[0], "second": models[1]}, channel)
    columns = {
        "x": np.r_[data["first"], data["second"]],
        "channel": np.repeat([0, 1], [800, 1000]).astype(np.int32),
    }
    events = ROOT.RooDataSet.from_numpy(columns, [w["x"], channel])
    nll = model.createNLL(events)
    parameters = model.getParameters(events)
    start, found = parameters.snapshot(), {"fixed": [], "choosing": []}

    def least(mean, chosen):
        parameters.assignValueOnly(start)
        w["mean"].setVal(mean), w["mean"].setConstant(True)
        for index, value in zip(indices, chosen or (0, 0), strict=True):
            index.setIndex(value), index.setConstant(chosen is not None)
        minimiser = ROOT.RooMinimizer(nll)
        minimiser.setPrintLevel(-1), minimiser.setPrintEvalErrors(-1)
        minimiser.minimize("Minuit2", "Migrad")
        return nll.getVal()

    for mean in MEANS:
        found["fixed"].append([least(mean, pair) for pair in itertools.product((0, 1), repeat=2)])
        found["choosing"].append(least(mean, None))
    return found


if __name__ == "__main__":
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    ROOT.Math.MinimizerOptions.SetDefaultTolerance(1e-3)
    numbers = {run.__name__: run(datasets()) for run in (rf208, rf707, rf709, rf619)}
    NUMBERS.write_text(json.dumps({"ROOT": ROOT.__version__} | numbers) + "\n")
