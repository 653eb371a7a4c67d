"""HistFactory beside NextStat and pyhf, each in its own process. Pin it to one core.

    taskset -c 0 python tests/benchmarks/histfactory.py [small sbottom toys medium large dense]

--pyhf adds pyhf with JAX. A peer is stopped after PATIENCE seconds on one workspace. Ratios are to
the fastest peer; no fit is reused between repeats.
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
PATIENCE = float(os.environ.get("PATIENCE", 600))
#: What is timed, and how far the answers may differ. That of a load is the `nll` at the start.
OPERATIONS = {
    "load": 1e-6,
    "patch and load": 1e-6,
    "fit": 1e-3,
    "CLs": 1e-3,
    "load and CLs": 1e-3,
    "limit": 0.01,
    "toy CLs": 0.15,
}
#: For generated workspaces: channels, bins in each, samples, systematics, and their share.
GENERATED = {
    "medium": (6, 25, 10, 60, 0.3),
    "large": (10, 100, 20, 300, 0.1),
    "dense": (10, 100, 20, 300, 1.0),
}
CASES = {
    "small": ["load", "fit", "CLs"],
    "sbottom": ["load", "patch and load", "fit", "CLs", "load and CLs", "limit"],
    "toys": ["toy CLs"],
    "medium": ["load", "fit", "CLs"],
    "large": ["load", "fit"],
    "dense": ["load", "fit"],
}


def ours():
    import pystatmodel as psm

    def test(model, **options):  # on a copy, which remembers no fit
        return psm.HypoTest(model.copy_with(), model.poi, **options)

    def fit(model):
        result = model.copy_with().fit()
        assert result.valid and result.errors[model.poi] > 0
        return result.nll

    return {
        "load": psm.load_histfactory,
        "patch": psm.load_histfactory,
        "start": lambda model: model.nll(),
        "fit": fit,
        "CLs": lambda model: test(model).cls(1.0).cls,
        "limit": lambda model: test(model).upper_limit().observed,
        "toy CLs": lambda model: test(model, toys=TOYS, rng=1).cls(1.0).cls,
    }


def nextstat():
    import nextstat as ns

    return {
        "load": lambda path: ns.from_pyhf(path.read_text()),
        "patch": lambda *paths: ns.from_pyhf(ns.apply_patchset(*(p.read_text() for p in paths))),
        "start": lambda model: model.nll(model.suggested_init()),
        "fit": lambda model: ns.fit(model).nll,
        "CLs": lambda model: ns.hypotest(1.0, model),
        "limit": lambda model: ns.upper_limit(model, method="root")[0],
        "toy CLs": lambda model: ns.hypotest_toys(1.0, model, n_toys=TOYS),
    }


def pyhf_jax():
    import pyhf

    pyhf.set_backend("jax")

    def load(path, patch_set=None):
        workspace = pyhf.Workspace(json.loads(path.read_text()), validate=False)
        patches = [json.loads(patch_set.read_text())["patches"][0]["patch"]] if patch_set else []
        model = workspace.model(patches=patches, validate=False)
        return workspace.data(model), model

    def fit(pair):
        settings = pair[1].config.suggested_init(), pair[1].config.suggested_bounds()
        wanted = {"return_fitted_val": True, "return_uncertainties": True}
        minuit = pyhf.optimize.minuit_optimizer()
        return float(minuit.minimize(pyhf.infer.mle.twice_nll, *pair, *settings, **wanted)[1]) / 2

    # With JAX, its search for a limit raises TypeError.
    return {
        "load": load,
        "patch": load,
        "start": lambda pair: -float(pair[1].logpdf(pair[1].config.suggested_init(), pair[0])[0]),
        "fit": fit,
        "CLs": lambda pair: float(pyhf.infer.hypotest(1.0, *pair)),
    }


PROGRAMS = {"pystatmodel": ours, "NextStat": nextstat, "pyhf": pyhf_jax}


def run(name, case, folder):
    program, files = PROGRAMS[name](), [Path(folder, f"{k}.json") for k in range(3)]
    work = {
        "load": lambda: program["load"](files[0]),
        "patch and load": lambda: program["patch"](*files[1:]),
    }
    if name != "pyhf":  # which would compile anew for each model
        work["load and CLs"] = lambda: program["CLs"](work["load"]())
    for operation in (key for key in CASES[case] if key in work or key in program):
        if operation == CASES[case][0] != "load":
            model = work["load"]()
        task = work.get(operation) or (lambda: program[operation](model))  # noqa: B023
        first, best, answer = measure(task, 0)
        if first < 3.3:
            best = measure(task, 9 if first < 0.15 else 1)[1]
        if operation.endswith("load"):
            model, answer = answer, program["start"](answer)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([operation, first, best, answer, peak]), flush=True)


def write(case, folder):
    import hashlib

    import jsonpatch
    from workspaces import large_workspace, sbottom, small_workspace

    if case in GENERATED or case == "small":
        documents = [large_workspace(*GENERATED[case]) if case in GENERATED else small_workspace()]
    else:
        base = sbottom("RegionA/BkgOnly.json")
        patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
        digest = hashlib.sha256(json.dumps(base, sort_keys=True).encode()).hexdigest()
        metadata = {"digests": {"sha256": digest}, "labels": ["mass"], "description": ""}
        entry = {"metadata": {"name": "signal", "values": [1300]}, "patch": patch}
        signals = {"metadata": metadata | {"references": {}}, "patches": [entry]}
        documents = [jsonpatch.apply_patch(base, patch), base, signals | {"version": "1.0.0"}]
    for k, document in enumerate(documents):
        Path(folder, f"{k}.json").write_text(json.dumps(document))


def child(*arguments, patience=None):
    """What it has printed when it ends or is stopped, by operation."""
    command = [sys.executable, __file__, *arguments]
    try:
        output = subprocess.check_output(command, timeout=patience)
    except subprocess.TimeoutExpired as stopped:
        output = stopped.output or b""
    return {row[0]: row[1:] for row in map(json.loads, output.splitlines())}


def rows(case, peers):
    with tempfile.TemporaryDirectory() as folder:
        child("--write", case, folder)
        own = child("--run", "pystatmodel", case, folder)
        others = [child("--run", name, case, folder, patience=PATIENCE) for name in peers]
    for operation, (first, best, answer, peak) in own.items():
        found = [other.get(operation) for other in others]
        finished = [result for result in found if result]
        for _, _, theirs, _ in finished:
            # A peer that stops above our minimum has only saved itself some time.
            if not (operation == "fit" and theirs > answer):
                check_agreement(f"{case}, {operation}", answer, theirs, OPERATIONS[operation])
        yield [
            f"{case}: {operation}",
            *map(seconds, (first, best)),
            *(seconds(result[1]) if result else "" for result in found),
            f"{min(result[1] for result in finished) / best:.2g}" if finished else "",
            f"{peak:.0f} MB",
            ", ".join(f"{x:.7g}" for x in (answer, *(result[2] for result in finished))),
        ]


def main(arguments):
    peers = ["NextStat", *["pyhf"] * ("--pyhf" in arguments)]
    cases = [case for case in arguments if case in CASES] or list(CASES)[:-1]
    header = ["", "first", "warm", *peers, "ratio", "memory", "answers"]
    print_table(header, [row for case in cases for row in rows(case, peers)])


if __name__ == "__main__":
    modes = {"--run": run, "--write": write}
    if sys.argv[1:] and sys.argv[1] in modes:
        modes[sys.argv[1]](*sys.argv[2:])
    else:
        main(sys.argv[1:])
