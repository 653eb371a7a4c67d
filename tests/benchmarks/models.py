"""Fits of small and large models beside RooFit. Arguments pick cases, such as `decay:100000`.

    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/models.py

A first fit builds the model and the likelihood, and compiles. A new fit builds both again, with new
parameters. A warm fit reuses them. RooFit runs with its `cpu` backend, and is left to take a
histogram's density at the centre of each bin.
"""

import json
import sys
import tempfile

import numpy as np
from harness import (
    check_agreement,
    measure,
    print_table,
    roofit_fit,
    roofit_python,
    run_json,
    seconds,
)
from model_cases import RANGES, case

CASES = [
    *("gaussian:100", "gaussian:10000", "peak:100", "peak:10000", "peak:10000:100"),
    *("product:100000", "decay:100000", "voigtian:100000", "formula:100000"),
    *("channels:5", "channels:50"),
]


def our_models(model):
    import pystatmodel as psm

    p = {key: psm.Parameter(key, row[1], bounds=row[2:]) for key, row in model.table.items()}
    return model.ours(psm, p, {key: psm.Observable(key, *ends) for key, ends in RANGES.items()})


def generate(model):
    rng, samples = np.random.default_rng(1), []
    for pdf in our_models(model):
        truth = {q: model.table[q.name][0] for q in pdf.parameters}
        given = {o.name: rng.uniform(o.lower, o.upper, model.events) for o in pdf.conditionals}
        samples.append(pdf.sample(model.events, truth, given=given or None, rng=rng))
    return samples


def ours(model, samples):
    import pystatmodel as psm

    if model.bins:
        samples = [np.histogram(sample["x"], model.bins, RANGES["x"]) for sample in samples]
    likelihood = sum(map(psm.Likelihood, our_models(model), samples))
    key = next(iter(model.table))

    def work():
        fit = likelihood.fit()
        return fit.values[key], fit.errors[key]

    return work


def roofit(model, samples):
    import ROOT

    w = ROOT.RooWorkspace()
    for key, row in model.table.items():
        w.factory(f"{key}[{row[1]}, {row[2]}, {row[3]}]")
    for key in samples[0]:
        w.factory(f"{key}{list(RANGES[key])}")
    for command in model.roofit:
        w.factory(command)
    observables = [w[key] for key in samples[0]]
    datasets = [ROOT.RooDataSet.from_numpy(sample, observables) for sample in samples]
    data = datasets[0]
    if model.bins:
        w["x"].setBins(model.bins)
        data = ROOT.RooDataHist("binned", "", observables, data)
    if len(datasets) > 1:
        imports = {f"c{c}": dataset for c, dataset in enumerate(datasets)}
        data = ROOT.RooDataSet("all", "all", observables, Index=w["channel"], Import=imports)
    options = {"ConditionalObservables": {w["error"]}} if "error" in samples[0] else {}
    nll = w["model"].createNLL(data, EvalBackend="cpu", Offset="initial", **options)
    starts = [(w[key], row[1]) for key, row in model.table.items()]

    def work(alive=(w, datasets, data)):
        roofit_fit(nll, starts)
        return starts[0][0].getVal(), starts[0][0].getError()

    return work


def contend(who, name, path):
    with open(path) as file:
        samples = [{key: np.array(c) for key, c in s.items()} for s in json.load(file)]
    if who == "roofit":
        import ROOT

        ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    else:
        import pystatmodel  # noqa: F401, the import is not timed on either side
    model, build = case(name), globals()[who]
    repeats = 10 if model.events * len(samples) <= 10_000 else 3 if who == "ours" else 1
    first, new, _ = measure(lambda: build(model, samples)(), repeats)
    _, warm, answer = measure(build(model, samples), repeats)
    print(json.dumps({"first": first, "new": new, "warm": warm, "answer": answer}))


def compare(name):
    with tempfile.NamedTemporaryFile("w") as file:
        samples = generate(case(name))
        json.dump([{key: column.tolist() for key, column in s.items()} for s in samples], file)
        file.flush()
        (own,) = run_json([sys.executable], __file__, "--as", "ours", name, file.name)
        if not roofit_python():
            return name, *(seconds(own[kind]) for kind in ("warm", "new", "first"))
        (peer,) = run_json(roofit_python(), __file__, "--as", "roofit", name, file.name)
    (value, error), (their_value, their_error) = own["answer"], peer["answer"]
    check_agreement(name, value, their_value, 0.05 * error)
    check_agreement(name, error, their_error, 0.02 * error)
    kinds = ("warm", "new", "first")
    return name, *(f"{seconds(own[kind])} ({peer[kind] / own[kind]:.3g})" for kind in kinds)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        contend(*sys.argv[2:])
    else:
        header = ["case", "warm fit (times faster than RooFit)", "new fit", "first fit"]
        print_table(header, map(compare, sys.argv[1:] or CASES))
