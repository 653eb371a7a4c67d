"""HistFactory beside NextStat and pyhf, each in its own process. Pin it to one core.

    taskset -c 0 python tests/benchmarks/histfactory.py [fit cls limit toys large dense] [--pyhf]

`large` has 1000 bins, 20 samples, 300 systematics and a staterror; a systematic changes a sample's
norm with probability 0.1, and likewise its shape. In `dense` each changes both, in every sample.
Ratios are to NextStat on sbottom, and to the faster peer on those two.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import check_agreement, measure, print_table, seconds

TOYS = 200
#: After this many seconds, a peer is stopped and its time is a lower bound.
PATIENCE = float(os.environ.get("PATIENCE", 600))
#: The title, the target ratio, and how far the answers may differ.
CASES = {
    "fit": ("sbottom: fit with errors", 5, 1e-3),
    "cls": ("sbottom: CLs", 10, 1e-3),
    "limit": ("sbottom: limit with bands", 10, 0.01),
    "toys": (f"sbottom: CLs from 2 × {TOYS} toys", 10, 0.15),
    "large": ("large: loading and fit with errors", 3, 0.05),
    "dense": ("dense: loading and fit with errors", 3, 0.05),
}


def ours(path):
    import pystatmodel as psm

    def tasks(loaded):
        def test(**options):  # on a copy, which remembers no fit
            return psm.HypoTest(loaded.copy_with(), loaded.poi, **options)

        def fit():
            result = loaded.copy_with().fit()
            assert result.valid and result.errors[loaded.poi] > 0
            return result.nll

        return {
            "fit": fit,
            "cls": lambda: test().cls(1.0).cls,
            "limit": lambda: test().upper_limit().observed,
            "toys": lambda: test(toys=TOYS, rng=1).cls(1.0).cls,
        }

    return lambda: tasks(psm.load_histfactory(path))


def nextstat(path):
    import nextstat as ns

    def tasks(model):
        return {
            "fit": lambda: ns.fit(model).nll,
            "cls": lambda: ns.hypotest(1.0, model),
            "limit": lambda: ns.upper_limit(model, method="root")[0],
            "toys": lambda: ns.hypotest_toys(1.0, model, n_toys=TOYS),
        }

    return lambda: tasks(ns.from_pyhf(path.read_text()))


def pyhf_jax(path):
    import numpy as np
    import pyhf

    pyhf.set_backend("jax")

    def tasks(workspace):
        model = workspace.model(validate=False)
        data, infer = workspace.data(model), pyhf.infer
        minuit = pyhf.optimize.minuit_optimizer()

        def fit():
            config = model.config
            settings = config.suggested_init(), config.suggested_bounds()
            wanted = {"return_fitted_val": True, "return_uncertainties": True}
            return (
                float(minuit.minimize(infer.mle.twice_nll, data, model, *settings, **wanted)[1]) / 2
            )

        # With JAX, its search for the limit raises TypeError; it can only scan.
        scan = np.linspace(0, 8, 41)
        toys = {"calctype": "toybased", "ntoys": TOYS, "track_progress": False}
        return {
            "fit": fit,
            "cls": lambda: float(infer.hypotest(1.0, data, model)),
            "limit": lambda: float(infer.intervals.upper_limits.upper_limit(data, model, scan)[0]),
            "toys": lambda: float(infer.hypotest(1.0, data, model, **toys)),
        }

    return lambda: tasks(pyhf.Workspace(json.loads(path.read_text()), validate=False))


PROGRAMS = {"pystatmodel": ours, "NextStat": nextstat, "pyhf": pyhf_jax}


def run(program, case, path):
    load = PROGRAMS[program](Path(path))
    work = (lambda: load()["fit"]()) if case in ("large", "dense") else load()[case]
    first, best, answer = measure(work, 0)
    if case not in ("large", "dense") and first < 8:
        best = measure(work, 15 if first < 0.5 else 0)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": best, "answer": answer, "megabytes": peak}))


def write(case, path):
    import jsonpatch
    from workspaces import large_workspace, sbottom

    if case in ("large", "dense"):
        workspace = large_workspace(share=0.1 if case == "large" else 1.0)
    else:
        patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
        workspace = jsonpatch.apply_patch(sbottom("RegionA/BkgOnly.json"), patch)
    Path(path).write_text(json.dumps(workspace))


def child(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    try:
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return None
    return json.loads(done.stdout or "null")


def main(arguments):
    peers = ["NextStat", *["pyhf"] * ("--pyhf" in arguments)]
    rows = []
    for case in [a for a in arguments if a in CASES] or list(CASES)[:-1]:
        title, target, tolerance = CASES[case]
        with tempfile.TemporaryDirectory() as folder:
            child("--write", case, path := Path(folder, "workspace.json"))
            own, *found = (child("--run", name, case, path) for name in ["pystatmodel", *peers])
        for name, result in zip(peers, found, strict=True):
            # A peer that stops above our minimum has only saved itself some time.
            stopped_short = result and "fit" in title and result["answer"] > own["answer"]
            if result and not stopped_short:
                check_agreement(f"{title}, {name}", own["answer"], result["answer"], tolerance)
        times = [seconds(r["seconds"]) if r else f"over {PATIENCE:g} s" for r in found]
        rivals = found if case in ("large", "dense") else found[:1]
        ratio = min(r["seconds"] if r else PATIENCE for r in rivals) / own["seconds"]
        answers = ", ".join(f"{r['answer']:.7g}" for r in [own, *found] if r)
        row = [
            title,
            seconds(own["seconds"]),
            *times,
            f"{'over ' * (not any(rivals))}{ratio:.1f}",
            target,
        ]
        rows.append([*row, f"{own['megabytes']:.0f} MB", answers])
    print_table(["", "pystatmodel", *peers, "ratio", "target", "memory", "answers"], rows)


if __name__ == "__main__":
    modes = {"--run": run, "--write": write}
    if sys.argv[1:] and sys.argv[1] in modes:
        modes[sys.argv[1]](*sys.argv[2:])
    else:
        main(sys.argv[1:])
