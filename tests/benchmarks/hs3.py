"""`save_hs3` and `load_hs3` beside ROOT's RooJSONFactoryWSTool. Pin it to one core.

    ROOFIT_PYTHON=python taskset -c 0 python tests/benchmarks/hs3.py [CASE…]

ROOT reads our file and writes it again. Both then give the fall of `nll` between two points.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import check_agreement, measure, print_table, roofit_python, run_json, seconds

CASES = ("1000", "100000", "1000000", "sbottom", "medium")


def timed(work):
    """(first seconds, warm seconds, answer); slow work runs once."""
    first, _, answer = measure(work, 0)
    return first, first if first > 4 else measure(work, 5 if first < 0.2 else 0)[1], answer


def root(path, name, value):
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)

    def load():
        workspace = ROOT.RooWorkspace("w")
        ROOT.RooJSONFactoryWSTool(workspace).importJSON(path)
        return workspace

    _, loading, workspace = timed(load)
    _, saving, _ = timed(lambda: ROOT.RooJSONFactoryWSTool(workspace).exportJSON(f"{path}.again"))
    nll = workspace["ModelConfig"].createNLL(workspace["obsData"])
    start = nll.getVal()
    workspace[name].setVal(float(value))
    print(json.dumps({"save": saving, "load": loading, "fall": start - nll.getVal()}))


def likelihood_of(case):
    from histfactory import GENERATED
    from saved_models import peak
    from workspaces import large_workspace, sbottom

    import pystatmodel as psm

    if case == "sbottom":
        patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
        return psm.load_histfactory(sbottom("RegionA/BkgOnly.json"), patch), "mu_SIG", 0.5
    if case in GENERATED:
        return psm.load_histfactory(large_workspace(*GENERATED[case])), "mu", 0.5
    model = peak().model
    return psm.Likelihood(model, model.sample(int(case), rng=1)), "mean", 5.31


def rows(case, path):
    import pystatmodel as psm

    likelihood, name, value = likelihood_of(case)
    ours = {"save": timed(lambda: psm.save_hs3(likelihood, path))}
    *_, loaded = ours["load"] = timed(lambda: psm.load_hs3(path))
    (theirs,) = run_json(roofit_python(), __file__, "--root", path, name, value)
    fall = loaded.nll() - loaded.nll({name: value})
    check_agreement(case, fall, theirs["fall"], 1e-7 * abs(fall))
    title = f"{case} events" if case.isdigit() else case
    for step, (first, best, _) in ours.items():
        times = map(seconds, (first, best, theirs[step]))
        size = f"{path.stat().st_size / 1e6:.2g} MB"
        yield [f"{title}: {step}", size, *times, f"{theirs[step] / best:.2g}"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--root"]:
        root(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.json")
            table = [row for case in sys.argv[1:] or CASES for row in rows(case, file)]
        print_table(["", "file", "first", "warm", "ROOT", "ratio"], table)
