"""Fits with errors of a convolution, a kernel estimate and a fine histogram, beside RooFit.

    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/composites.py

Arguments pick cases. Each has 10⁵ events, and RooFit's time is that of its fastest backend.
"""

import json
import sys

import numpy as np
from harness import (
    HERE,
    check_agreement,
    measure,
    print_table,
    roofit_fit,
    roofit_python,
    run_json,
    seconds,
)

sys.path.insert(0, str(HERE.parent / "composites"))
EVENTS = 100_000
EDGES = np.linspace(0, 10, 1001)
PEAK = {"mean": (5.1, 4, 6), "sigma": (0.25, 0.05, 1)}
YIELDS = {"ns": (15_000, 0, 2e5), "nb": (85_000, 0, 2e5)}
#: For each case, the start and the bounds of its parameters; the first is compared.
CASES = {
    "convolution": {"width": (1.2, 0.1, 10), "mean": (5.5, -20, 20), "sigma": (1.7, 0.1, 10)},
    "kde": PEAK | YIELDS,
    "binned": PEAK | YIELDS | {"slope": (-0.2, -2, 0)},
    "binned-integrated": PEAK | YIELDS | {"slope": (-0.2, -2, 0)},
    "templates": YIELDS,
}
BINNED = ("binned", "binned-integrated", "templates")
#: RooFit's code generation is tried for the other cases only.
BACKENDS = {"convolution": ["cpu"], "kde": ["cpu"], "binned-integrated": ["cpu"]}


def make_data(case):
    from roofit_numbers import draw, smeared_landau

    rng = np.random.default_rng(1)
    if case == "convolution":
        return {"events": smeared_landau(rng, EVENTS)}

    def falling(size):
        return draw(rng, lambda x: np.exp(-0.3 * x) * (x**2 if case == "kde" else 1), 0, 10, size)

    events = np.r_[rng.normal(5, 0.2, EVENTS // 5), falling(EVENTS * 4 // 5)]
    simulated = [np.histogram(x, EDGES)[0] for x in (rng.normal(5, 0.2, 10**6), falling(10**6))]
    counts = np.histogram(events, EDGES)[0]
    return {"events": events, "sample": falling(10_000), "counts": counts, "simulated": simulated}


def ours(case, data, backend):
    import pystatmodel as psm

    p = {key: psm.Parameter(key, row[0], bounds=row[1:]) for key, row in CASES[case].items()}
    x = psm.Observable("x", *((-10, 30) if case == "convolution" else (0, 10)))
    if case == "convolution":
        model = psm.Convolution(
            psm.Landau(x, p["mean"], p["width"]), psm.Gaussian(x, 0, p["sigma"])
        )
    else:
        if case == "templates":
            parts = [psm.Template(x, (counts, EDGES)) for counts in data["simulated"]]
        else:
            rest = psm.KDE(x, data["sample"]) if case == "kde" else psm.Exponential(x, p["slope"])
            parts = [psm.Gaussian(x, p["mean"], p["sigma"]), rest]
        model = psm.Mixture(parts, yields=[p["ns"], p["nb"]])
    likelihood = psm.Likelihood(
        model, (data["counts"], EDGES) if case in BINNED else data["events"]
    )

    def work():
        fit, first = likelihood.fit(), next(iter(p))
        return fit.values[first], fit.errors[first]

    return work


def roofit(case, data, backend):
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    p = {key: ROOT.RooRealVar(key, "", *row) for key, row in CASES[case].items()}
    x = ROOT.RooRealVar("x", "", *((-10, 30) if case == "convolution" else (0, 10)))
    x.setBins(1000), x.setBins(10_000, "cache")
    alive = [ROOT.RooDataSet.from_numpy({"x": data["events"]}, [x])]

    def histogram(counts):
        alive.append(ROOT.RooDataHist.from_numpy(counts.astype(float), [x], [1000], [(0, 10)]))
        return alive[-1]

    dataset = histogram(data["counts"]) if case in BINNED else alive[0]
    if case == "convolution":
        parts = [
            ROOT.RooLandau("landau", "", x, p["mean"], p["width"]),
            ROOT.RooGaussian("resolution", "", x, ROOT.RooFit.RooConst(0), p["sigma"]),
        ]
        model = ROOT.RooFFTConvPdf("model", "", x, *parts)
        model.setBufferFraction(0.5)  # with less, the Landau's tail wraps around
    else:
        if case == "templates":
            simulated = enumerate(map(histogram, data["simulated"]))
            parts = [ROOT.RooHistPdf(f"part{k}", "", x, h) for k, h in simulated]
        else:
            parts = [ROOT.RooGaussian("peak", "", x, p["mean"], p["sigma"])]
        if case == "kde":
            alive.append(ROOT.RooDataSet.from_numpy({"x": data["sample"]}, [x]))
            parts.append(ROOT.RooKeysPdf("rest", "", x, alive[-1], ROOT.RooKeysPdf.MirrorBoth))
        elif case != "templates":
            parts.append(ROOT.RooExponential("rest", "", x, p["slope"]))
        model = ROOT.RooAddPdf("model", "", parts, [p["ns"], p["nb"]])
    # By default RooFit takes the density at the centre of each bin. We always integrate.
    options = {"IntegrateBins": 1e-6} if case == "binned-integrated" else {}
    nll = model.createNLL(dataset, EvalBackend=backend, **options)

    def work(alive=(x, model, parts, alive)):
        roofit_fit(nll, [(p[key], row[0]) for key, row in CASES[case].items()])
        first = next(iter(p.values()))
        return first.getVal(), first.getError()

    return work


def contend(who, case, backend):
    data = make_data(case)
    build, _, work = measure(lambda: globals()[who](case, data, backend), 0)
    first, warm, answer = measure(work, 2 if who == "roofit" and case in BACKENDS else 10)
    print(json.dumps({"first": build + first, "warm": warm, "answer": answer, "backend": backend}))


def compare(case):
    (own,) = run_json([sys.executable], __file__, "--as", "ours", case, "")
    row = [case, seconds(own["warm"]), seconds(own["first"])]
    if not (command := roofit_python()):
        return [*row, "", "", ""]
    backends = BACKENDS.get(case, ["cpu", "codegen"])
    peers = [run_json(command, __file__, "--as", "roofit", case, b)[0] for b in backends]
    peer = min(peers, key=lambda result: result["warm"])
    (value, error), (their_value, their_error) = own["answer"], peer["answer"]
    # RooFit's fast kernel estimate has adaptive widths, so it is a slightly different model.
    check_agreement(case, value, their_value, (0.5 if case == "kde" else 0.1) * error)
    check_agreement(case, error, their_error, 0.02 * error)
    theirs = f"{seconds(peer['warm'])} ({peer['backend']})"
    return [*row, theirs, seconds(peer["first"]), f"{peer['warm'] / own['warm']:.3g}"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        contend(*sys.argv[2:])
    else:
        header = ["case", "warm", "first", "RooFit warm", "RooFit first", "warm ratio"]
        print_table(header, [compare(case) for case in sys.argv[1:] or CASES])
