"""Fits of `peak` and `tails`, beside RooFit and a hand-written JAX likelihood under iminuit.

    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/fits.py

Arguments pick cases, such as `peak:1000` or `peak:100000:minos`. Each contender runs each case in
a process of its own, so that first fits include all compiling.
"""

import compileall
import json
import sys
import time

from harness import (
    HERE,
    PEERS,
    check_agreement,
    measure,
    print_table,
    roofit_fit,
    roofit_python,
    run_json,
    seconds,
)

sys.path.insert(0, str(PEERS))
CASES = [
    *("peak:1000", "peak:100000", "peak:1000000", "tails:100000", "tails:1000000"),
    *("peak:100000:minos", "peak:100000:contour", "peak:10000:script", "tails:10000:script"),
]
CONTOUR_CL = 0.6827


def ours(name, data, table, task):
    import pystatmodel as psm

    x = psm.Observable("x", 5, 6)
    p = {key: psm.Parameter(key, row[0], bounds=row[1:]) for key, row in table.items()}
    if name == "peak":
        parts = [psm.Gaussian(x, p["mu"], p["sigma"]), psm.Exponential(x, p["slope"])]
    else:
        shape = [p[key] for key in ("mu", "sigma", "al", "nl", "ar", "nr")]
        parts = [psm.DoubleCrystalBall(x, *shape), psm.Chebyshev(x, [p["c1"], p["c2"]])]
    likelihood = psm.Likelihood(psm.Mixture(parts, yields=[p["ns"], p["nb"]]), data)

    def work():
        fit = likelihood.fit(minos=task == "minos")
        if task == "minos":
            return fit.minos["ns"].upper, fit.errors["ns"]
        if task == "contour":
            contour = psm.ProfileLikelihood(likelihood, ["ns", "sigma"]).contour(CONTOUR_CL)
            return contour.paths[0][:, 0].max(), fit.errors["ns"]
        return fit.values["mu"], fit.errors["mu"]

    return work


def roofit(name, data, table, task):
    import ROOT
    from roofit_fits import build

    x, p, model, keep = build(name, table)
    dataset = ROOT.RooDataSet.from_numpy({"x": data}, [x])
    nll = model.createNLL(dataset, EvalBackend="cpu", Offset="initial")

    def work(alive=(x, model, keep, dataset)):
        minimiser = roofit_fit(nll, [(p[key], row[0]) for key, row in table.items()])
        error = p["ns"].getError()
        if task == "minos":
            minimiser.minos()
            return p["ns"].getVal() + p["ns"].getErrorHi(), error
        if task == "contour":
            curve = minimiser.contour(p["ns"], p["sigma"], 1.515, 0, 0, 0, 0, 0, 50).getObject(1)
            return max(curve.GetPointX(k) for k in range(curve.GetN())), error
        return p["mu"].getVal(), p["mu"].getError()

    return work


def jax(name, data, table, task):
    from iminuit import Minuit
    from iminuit_fits import with_jax

    nll, gradient = with_jax(name, data)

    def work():
        minuit = Minuit(nll, [row[0] for row in table.values()], grad=gradient)
        minuit.errordef, minuit.limits = 0.5, [row[1:] for row in table.values()]
        minuit.migrad().hesse()
        return minuit.values[0], minuit.errors[0]

    return work


def contend(who, case):
    import workloads

    name, events, task = (*case.split(":"), "fit")[:3]
    work = globals()[who](name, *getattr(workloads, name)(int(events)), task)
    slow = who != "ours" and (task != "fit" or int(events) > 10**5 or name == "tails")
    repeats = 0 if task == "script" else 1 if slow else 30 if int(events) < 10**5 else 7
    first, warm, answer = measure(work, repeats)
    print(json.dumps({"first": first, "warm": warm, "answer": answer}))


def run(who, case):
    command = roofit_python() if who == "roofit" else [sys.executable]
    if command is None or (who == "jax" and case.count(":") > 1):
        return None
    start = time.perf_counter()
    (result,) = run_json(command, __file__, "--as", who, case)
    return result | {"script": time.perf_counter() - start}


def compare(case):
    own, *peers = (run(who, case) for who in ("ours", "roofit", "jax"))
    for peer in filter(None, peers):
        (value, error), (their_value, their_error) = own["answer"], peer["answer"]
        check_agreement(case, value, their_value, 0.05 * error)
        check_agreement(case, error, their_error, 0.02 * error)
    kinds = ["script"] if case.endswith("script") else ["warm"]
    for kind in kinds + ["first"] * case.endswith(":100000"):
        ratios = [f"{p[kind] / own[kind]:.3g} ({seconds(p[kind])})" if p else "" for p in peers]
        yield case, kind, seconds(own[kind]), *ratios


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        contend(*sys.argv[2:])
    else:
        compileall.compile_dir(HERE.parents[1] / "pystatmodel", quiet=1)  # as installing does
        header = ["case", "time", "pystatmodel", "times RooFit", "times JAX + iminuit"]
        print_table(header, [row for case in sys.argv[1:] or CASES for row in compare(case)])
