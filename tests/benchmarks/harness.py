"""What the benchmarks share: timing, running peers in their own processes, and the table."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = HERE.parents[2] / "shared" / "peers"
sys.path.insert(0, str(HERE.parent))


def measure(work, repeats=5):
    """(first seconds, best warm seconds, answer) of calling `work`."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return times[0], min(times[1:] or times), answer


def roofit_python():
    """The command that runs Python with ROOT, from ROOFIT_PYTHON; None if that is unset."""
    return shlex.split(os.environ.get("ROOFIT_PYTHON", "")) or None


def roofit_fit(nll, starts):
    """MIGRAD and HESSE from these (variable, value) pairs; the minimiser is returned."""
    import ROOT

    for variable, value in starts:
        variable.setVal(value)
        variable.setError(0)
    minimiser = ROOT.RooMinimizer(nll)
    minimiser.setPrintLevel(-1)
    minimiser.setPrintEvalErrors(-1)
    minimiser.minimize("Minuit2", "migrad")
    minimiser.hesse()
    return minimiser


def run_json(command, *arguments):
    """Run a script in its own process, and return the JSON objects that it prints, one a line."""
    output = subprocess.run(
        [*command, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def check_agreement(what, ours, theirs, tolerance):
    """A ratio means nothing unless both sides got the same answer."""
    if not abs(ours - theirs) <= tolerance:
        raise SystemExit(f"{what}: the answers differ, {ours} against the peer's {theirs}")


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def print_table(header, rows):
    """As Markdown."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
