"""Toys, limits and belts beside RooFit and RooStats; memory; and two workers beside one.

ROOFIT_PYTHON="…" taskset -c 0 python tests/benchmarks/frequentist.py [CASE …]
taskset -c 0,1 python tests/benchmarks/frequentist.py workers
"""

import resource
import sys

import numpy as np
from harness import HERE, check_agreement, measure, print_table, roofit_python, run_json, seconds

import pystatmodel as psm

# isort: split
from counting import s, search, uncertain_count
from search_data import COUNT
from workloads import model_of

PEAK = {
    "mu": (5.28, 5.2, 5.4),
    "sigma": (0.03, 0.005, 0.1),
    "slope": (-2, -10, 0),
    "ns": (200, 0, 5000),
    "nb": (800, 0, 5000),
}


def peak_study():
    model = model_of("peak", PEAK)
    return psm.ToyStudy(psm.Likelihood(model, model.sample(rng=1)))


def peer(case):
    return (
        run_json(roofit_python(), HERE / "roostats_peer.py", case)[0] if roofit_python() else None
    )


def fresh(likelihood):
    """A copy that has not been fitted."""
    return likelihood.with_terms(likelihood.terms)


def toy_study():
    study = peak_study()
    first, warm, toys = measure(lambda: psm.ToyStudy(study.likelihood).run(1000, rng=1))
    if theirs := peer("toy_study"):
        check_agreement("spread of ns", toys.variance["ns"] ** 0.5, theirs["spread"], 2)
    return "1000 toys of 1000 `peak` events", first, warm, theirs, 15


def asymptotic_limit():
    likelihood = search()
    first, warm, limit = measure(lambda: psm.HypoTest(fresh(likelihood), "ns").upper_limit())
    if theirs := peer("asymptotic_limit"):
        # Their scan is interpolated, so it is coarse; the tests compare with exact roots.
        check_agreement("median limit", limit.expected[2], theirs["limits"][2], 0.3)
        check_agreement("observed limit", limit.observed, theirs["limits"][-1], 0.3)
    return "Asymptotic limit with bands, unbinned", first, warm, theirs, 5


def toy_cls(case, title, likelihood, poi, value, toys):
    first, warm, found = measure(
        lambda: psm.HypoTest(fresh(likelihood), poi, toys=toys, rng=1).cls(value)
    )
    theirs = peer(f"{case}:{toys}")
    for name in ("clsb", "clb") if theirs else ():
        error = np.hypot(getattr(found, f"{name}_error"), theirs[name][1])
        check_agreement(name, getattr(found, name), theirs[name][0], 3.5 * error)
    return f"CLs, 2 × {toys} toys, {title}", first, warm, theirs, 20


def counting_cls():
    return toy_cls(
        "counting_cls", "count with a nuisance parameter", uncertain_count(*COUNT), s, 10, 2000
    )


def search_cls():
    return toy_cls("search_cls", "unbinned", search(), "ns", 40, 500)


def feldman_cousins():
    likelihood = uncertain_count(*COUNT)
    first, warm, found = measure(
        lambda: psm.NeymanConstruction(fresh(likelihood), s, toys=1000, rng=1).interval(0.9)
    )
    theirs = peer(f"feldman_cousins:{found.toys // 1000}:1000")
    for ours, other in zip(found, theirs["ends"] if theirs else (), strict=False):
        check_agreement("end", ours, other, 0.6)
    return (
        f"Feldman-Cousins interval with a nuisance parameter, {found.toys} toys",
        first,
        warm,
        theirs,
        20,
    )


def memory():
    first, _, toys = measure(lambda: psm.ToyStudy(uncertain_count(*COUNT)).run(10**6, rng=1), 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"10⁶ counting toys: {seconds(first)}, {toys.failed} failed, peak memory {peak:.0f} MB")


def workers():
    study = peak_study()
    (_, one, a), (_, two, b) = (
        measure(lambda w=w: study.run(20_000, rng=1, workers=w), 1) for w in (1, 2)
    )
    check_agreement("workers", abs(a.values["ns"] - b.values["ns"]).max(), 0, 0)
    print(f"20000 toys: one worker {seconds(one)}, two {seconds(two)}, ratio {one / two:.2f}")


if __name__ == "__main__":
    cases = (
        "memory",
        "toy_study",
        "asymptotic_limit",
        "counting_cls",
        "search_cls",
        "feldman_cousins",
    )
    rows = []
    for title, first, warm, theirs, target in filter(
        None, (globals()[c]() for c in sys.argv[1:] or cases)
    ):
        compared = (
            (seconds(theirs["seconds"]), f"{theirs['seconds'] / warm:.1f}") if theirs else ("", "")
        )
        rows.append([title, seconds(first), seconds(warm), *compared, target])
    if rows:
        print_table(["Case", "first call", "warm", "ROOT", "ratio", "target"], rows)
