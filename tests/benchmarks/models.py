"""Warm fits of larger models with 10⁵ events, beside RooFit; arguments pick models.

    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/models.py

Each model is written once for each side, from one table of parameters: name -> (truth, start,
lower, upper). RooFit runs with its `cpu` backend, or with the one named in ROOFIT_BACKEND.
"""

import json
import os
import sys
import tempfile

import numpy as np
from harness import check_agreement, measure, print_table, roofit_python, run_json, seconds

EVENTS = 100_000
YIELDS = {"ns": (4e4, 3e4, 0, 2e5), "nb": (6e4, 7e4, 0, 2e5)}
PEAK = {"m": (5, 4.9, 4, 6), "s": (0.5, 0.6, 0.1, 2), "k": (-0.2, -0.1, -2, -0.01)}


def channel_table(count):
    n = 2000
    own = {"ns": (0.3 * n, 0.2 * n, 0, 2 * n), "nb": (0.7 * n, 0.8 * n, 0, 2 * n)}
    own |= {key: PEAK[key] for key in "sk"}
    return {"m": PEAK["m"]} | {f"{key}{c}": row for c in range(count) for key, row in own.items()}


TABLES = {
    "product": {
        f"{key}{axis}": row
        for axis in "xyz"
        for key, row in (PEAK | {"f": (0.4, 0.3, 0, 1)}).items()
    },
    "decay": {"tau": (1.5, 1.2, 0.1, 5), "scale": (1.1, 1.0, 0.3, 3), "bias": (0.05, 0, -1, 1)},
    "voigtian": PEAK | YIELDS | {"w": (0.6, 0.5, 0.05, 3)},
    "formula": {"m": PEAK["m"], "s": PEAK["s"], "k": PEAK["k"], "a": (2, 1.5, 0, 10)},
    "channels": channel_table(50),
}


def our_models(name, table):
    import pystatmodel as psm

    p = {key: psm.Parameter(key, row[1], bounds=row[2:]) for key, row in table.items()}
    x, y, z = (psm.Observable(axis, 0, 10) for axis in "xyz")

    def parts(v, mean, tag):
        return [psm.Gaussian(v, p[mean], p[f"s{tag}"]), psm.Exponential(v, p[f"k{tag}"])]

    if name == "product":
        mixtures = [
            psm.Mixture(parts(v, f"m{v.name}", v.name), fractions=[p[f"f{v.name}"]])
            for v in (x, y, z)
        ]
        return [psm.Product(mixtures)]
    if name == "decay":
        t, error = psm.Observable("t", -3, 15), psm.Observable("error", 0.1, 0.6)
        return [psm.Decay(t, p["tau"], p["scale"] * error, p["bias"] * error)]
    if name == "voigtian":
        shapes = [psm.Voigtian(x, p["m"], p["w"], p["s"]), psm.Exponential(x, p["k"])]
        return [psm.Mixture(shapes, yields=[p["ns"], p["nb"]])]
    if name == "formula":
        peak = p["a"] * np.exp(-0.5 * ((x - p["m"]) / p["s"]) ** 2)
        return [psm.Formula(x, peak + np.sqrt(x + 1) * np.exp(p["k"] * x))]
    return [
        psm.Mixture(parts(x, "m", c), yields=[p[f"ns{c}"], p[f"nb{c}"]])
        for c in range(len(table) // 4)
    ]


def generate(name, table):
    rng, samples = np.random.default_rng(1), []
    for model in our_models(name, table):
        truth = {q: table[q.name][0] for q in model.parameters}
        given = {"error": rng.uniform(0.1, 0.6, EVENTS)} if name == "decay" else None
        size = None if model.yield_ is not None else EVENTS
        samples.append(model.sample(size, truth, given=given, rng=rng))
    return samples


def ours(name, table, samples):
    import pystatmodel as psm

    likelihood = sum(map(psm.Likelihood, our_models(name, table), samples))
    key = next(iter(table))

    def work():
        fit = likelihood.fit()
        return fit.values[key], fit.errors[key]

    return work


def roofit(name, table, samples):
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    w, options = ROOT.RooWorkspace(), {}
    for key, row in table.items():
        w.factory(f"{key}[{row[1]}, {row[2]}, {row[3]}]")
    for text in ("x[0,10]", "y[0,10]", "z[0,10]", "t[-3,15]", "error[0.1,0.6]"):
        w.factory(text)
    observables = [w[key] for key in samples[0]]
    datasets = [ROOT.RooDataSet.from_numpy(sample, observables) for sample in samples]
    data = datasets[0]
    if name == "product":
        for v in "xyz":
            w.factory(f"SUM::p{v}(f{v}*Gaussian::g{v}({v},m{v},s{v}), Exponential::e{v}({v},k{v}))")
        w.factory("PROD::model(px, py, pz)")
    elif name == "decay":
        w.factory("Decay::model(t, tau, GaussModel::r(t, bias, scale, error), SingleSided)")
        options["ConditionalObservables"] = {w["error"]}
    elif name == "voigtian":
        w.factory("SUM::model(ns*Voigtian::v(x,m,w,s), nb*Exponential::e(x,k))")
    elif name == "formula":
        w.factory("EXPR::model('a*exp(-0.5*pow((x-m)/s,2)) + sqrt(x+1)*exp(k*x)', x, a, m, s, k)")
    else:
        for c in range(len(samples)):
            w.factory(f"SUM::p{c}(ns{c}*Gaussian::g{c}(x,m,s{c}), nb{c}*Exponential::e{c}(x,k{c}))")
        labels = [f"c{c}" for c in range(len(samples))]
        parts = ", ".join(f"{label}=p{c}" for c, label in enumerate(labels))
        w.factory(f"SIMUL::model(channel[{','.join(labels)}], {parts})")
        imports = dict(zip(labels, datasets, strict=True))
        data = ROOT.RooDataSet("all", "all", observables, Index=w["channel"], Import=imports)
    backend = os.environ.get("ROOFIT_BACKEND", "cpu")
    nll = w["model"].createNLL(data, EvalBackend=backend, Offset="initial", **options)

    def work(alive=(datasets, data)):
        for key, row in table.items():
            w[key].setVal(row[1])
            w[key].setError(0)
        minimiser = ROOT.RooMinimizer(nll)
        minimiser.setPrintLevel(-1)
        minimiser.setPrintEvalErrors(-1)
        minimiser.minimize("Minuit2", "migrad")
        minimiser.hesse()
        first = w[next(iter(table))]
        return first.getVal(), first.getError()

    return work


def compare(name):
    with tempfile.NamedTemporaryFile("w") as file:
        samples = generate(name, TABLES[name])
        json.dump([{key: column.tolist() for key, column in s.items()} for s in samples], file)
        file.flush()
        (own,) = run_json([sys.executable], __file__, "--as", "ours", name, file.name)
        if not roofit_python():
            return name, seconds(own["warm"]), "", seconds(own["first"]), ""
        (peer,) = run_json(roofit_python(), __file__, "--as", "roofit", name, file.name)
    (value, error), (their_value, their_error) = own["answer"], peer["answer"]
    check_agreement(name, value, their_value, 0.05 * error)
    check_agreement(name, error, their_error, 0.02 * error)
    cells = [
        (seconds(own[kind]), f"{peer[kind] / own[kind]:.3g} ({seconds(peer[kind])})")
        for kind in ("warm", "first")
    ]
    return name, *cells[0], *cells[1]


def growth():
    rows = []
    for count in (50, 150, 500):
        table = channel_table(count)
        first, warm, _ = measure(ours("channels", table, generate("channels", table)), 3)
        rows.append([count, len(table), seconds(first), seconds(warm), seconds(warm / count)])
    print_table(["channels", "parameters", "first fit", "warm fit", "warm, a channel"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        who, name, path = sys.argv[2:]
        with open(path) as file:
            samples = [{key: np.array(c) for key, c in s.items()} for s in json.load(file)]
        work = globals()[who](name, TABLES[name], samples)
        first, warm, answer = measure(work, 5 if who == "ours" else 1)
        print(json.dumps({"first": first, "warm": warm, "answer": answer}))
    else:
        names = sys.argv[1:] or [*TABLES, "growth"]
        header = ["model", "warm fit", "times RooFit", "first fit", "times RooFit"]
        print_table(header, [compare(name) for name in names if name != "growth"])
        if "growth" in names:
            growth()
