"""Profiles, toys, limits and belts beside RooFit, RooStats and SciPy; memory; and two workers.

ROOFIT_PYTHON="…" taskset -c 0 python tests/benchmarks/frequentist.py [CASE[:NUMBER…] …]
taskset -c 0,1 python tests/benchmarks/frequentist.py workers

Each case is a generator. It yields its title and our work, is sent our answer and yields the name
of its peer's case, and is sent the peer's answer to compare.
"""

import resource
import sys
from contextlib import suppress

import numpy as np
from harness import HERE, check_agreement, measure, print_table, roofit_python, run_json, seconds
from scipy import stats

import pystatmodel as psm

# isort: split
from counting import count, s, search, uncertain_count, x
from search_data import COUNT, peak_parameters, search_events
from workloads import model_of


def peak(events):
    model = model_of("peak", peak_parameters(events))
    return psm.Likelihood(model, search_events(events * 4 // 5, events // 5))


def fresh(likelihood):
    """A copy that has not been fitted."""
    return likelihood.with_terms(likelihood.terms)


def profiled(likelihood, poi="ns"):
    return psm.ProfileLikelihood(fresh(likelihood), poi)


def interval(events):
    likelihood = peak(events)
    ours = yield f"Profile interval, {events} events", lambda: profiled(likelihood).interval()
    theirs = yield f"interval:{events}"
    check_agreement("upper end", ours.upper, theirs["answer"], 0.01 * (ours.upper - ours.lower))


def scan(events):
    likelihood = peak(events)
    fit = likelihood.fit()
    points = fit.values["ns"] + fit.errors["ns"] * np.linspace(-2, 2, 41)
    ours = yield f"Scan of 41 points, {events} events", lambda: profiled(likelihood).scan(points)
    theirs = yield f"scan:{events}"
    check_agreement("last point", ours.statistic[-1], theirs["answer"], 0.1)


def contour(events):
    likelihood, title = peak(events), f"Contour of 50 points, {events} events"
    ours = yield title, lambda: profiled(likelihood, ["ns", "sigma"]).contour()
    theirs = yield f"contour:{events}"
    yields = ours.paths[0][:, 0]
    check_agreement("greatest yield", yields.max(), theirs["answer"], 0.01 * np.ptp(yields))


def toy_study(events, toys):
    likelihood, title = peak(events), f"{toys} toys of {events} events, generated and fitted"
    ours = yield title, lambda: psm.ToyStudy(likelihood).run(toys, rng=1)
    theirs = yield f"toy_study:{events}:{toys}"
    spread = ours.variance["ns"] ** 0.5
    check_agreement("spread of ns", spread, theirs["spread"], 4 * spread / toys**0.5)


def asymptotic_discovery(events):
    likelihood, title = search(events), f"Asymptotic significance, {events} events"
    ours = yield title, lambda: psm.HypoTest(fresh(likelihood), "ns").discovery()
    theirs = yield f"asymptotic_discovery:{events}"
    check_agreement("significance", ours.significance, theirs["significance"], 0.01)


def check_limit(ours, theirs):
    # Their scan is interpolated, so it is coarse; the tests compare with exact roots.
    check_agreement("median limit", ours.expected[2], theirs["limits"][2], theirs["step"] / 5)
    check_agreement("observed limit", ours.observed, theirs["limits"][-1], theirs["step"] / 5)


def asymptotic_limit(events):
    likelihood, title = search(events), f"Asymptotic limit with bands, {events} events"
    ours = yield title, lambda: psm.HypoTest(fresh(likelihood), "ns").upper_limit()
    check_limit(ours, (yield f"asymptotic_limit:{events}"))


def search_local(masses):
    along = psm.Search(search(), "ns", "mass", masses)
    ours = yield f"Local p-values at {masses} masses", along.local
    for own, theirs in zip(ours.results, (yield f"search_local:{masses}")["each"], strict=True):
        check_agreement("significance", own.significance, theirs["significance"], 0.03)


def search_limits(masses):
    along = psm.Search(search(), "ns", "mass", masses)
    ours = yield f"Limits at {masses} masses", along.limits
    for own, theirs in zip(ours.results, (yield f"search_limits:{masses}")["each"], strict=True):
        check_limit(own, theirs)


def toy_cls(case, title, likelihood, poi, value, toys):
    title = f"CLs, 2 × {toys} toys of {title}"
    ours = yield title, lambda: psm.HypoTest(fresh(likelihood), poi, toys=toys, rng=1).cls(value)
    theirs = yield f"{case}:{toys}"
    for name in ("clsb", "clb"):
        error = np.hypot(getattr(ours, f"{name}_error"), theirs[name][1])
        check_agreement(name, getattr(ours, name), theirs[name][0], 3.5 * error)


def counting_cls(toys):
    title = "a count with a nuisance parameter"
    return toy_cls("counting_cls", title, uncertain_count(*COUNT), s, 10, toys)


def search_cls(toys):
    return toy_cls("search_cls", "1000 events", search(), "ns", 40, toys)


def exact_feldman_cousins():
    likelihood, title = count(6, 3), "Feldman-Cousins interval of one count"
    ours = yield title, lambda: psm.NeymanConstruction(fresh(likelihood), s).interval(0.9)
    check_agreement("upper end", ours.upper, (yield "exact_feldman_cousins")["upper"], 0.01)


def feldman_cousins(toys):
    likelihood = uncertain_count(*COUNT)

    def work():
        return psm.NeymanConstruction(fresh(likelihood), s, toys=toys, rng=1).interval(0.9)

    ours = yield f"Feldman-Cousins interval with a nuisance parameter, {toys} toys a point", work
    theirs = yield f"feldman_cousins:{ours.toys // toys}:{toys}"
    for own, other in zip(ours, theirs["ends"], strict=True):
        check_agreement("end", own, other, 0.6)


def goodness(name, model, known, events, toys):
    data = getattr(stats, name).rvs(*known, size=events, random_state=1)
    fit = psm.Likelihood(model, data).fit()
    title = f"Anderson-Darling test of `{name}`, {toys} toys of {events} events"
    ours = yield title, lambda: psm.goodness_of_fit(fit, toys=toys, rng=1)
    theirs = yield lambda: stats.goodness_of_fit(
        getattr(stats, name), data, n_mc_samples=toys, rng=1
    )
    # SciPy takes the unbiased variance of a normal, not the likeliest.
    check_agreement("statistic", ours.statistic, theirs.statistic, 0.02)
    check_agreement("p-value", ours.p_value, theirs.pvalue, 5 * ours.p_error)


def goodness_normal(events):
    return goodness("norm", psm.Gaussian(x, psm.Parameter("mean", 0), s), (), events, 1000)


def goodness_student(events):
    model = psm.StudentT(x, psm.Parameter("mean", 0), s, psm.Parameter("dof", 4, bounds=(1, 100)))
    return goodness("t", model, (4,), events, 100)


def memory():
    first, _, toys = measure(lambda: psm.ToyStudy(uncertain_count(*COUNT)).run(10**6, rng=1), 0)
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"10⁶ counting toys: {seconds(first)}, {toys.failed} failed, peak memory {most:.0f} MB")


def workers():
    study = psm.ToyStudy(peak(1000))
    (_, one, a), (_, two, b) = (
        measure(lambda w=w: study.run(20_000, rng=1, workers=w), 1) for w in (1, 2)
    )
    check_agreement("workers", abs(a.values["ns"] - b.values["ns"]).max(), 0, 0)
    print(f"20000 toys: one worker {seconds(one)}, two {seconds(two)}, ratio {one / two:.2f}")


def run(cases):
    """Our side of every case, then all of ROOT's in one process."""
    timed = []
    for case in cases:
        title, work = next(case)
        first, warm, ours = measure(work)
        timed.append((case, title, first, warm, case.send(ours)))
    names = [peer for *_, peer in timed if isinstance(peer, str)]
    with_root = names and roofit_python()
    answers = iter(run_json(with_root, HERE / "roostats_peer.py", *names) if with_root else ())
    for case, title, first, warm, peer in timed:
        if callable(peer):
            _, time, theirs = measure(peer, 1)
        elif theirs := next(answers, None):
            time = theirs["seconds"]
        else:
            yield title, seconds(first), seconds(warm), "", ""
            continue
        with suppress(StopIteration):
            case.send(theirs)
        yield title, seconds(first), seconds(warm), seconds(time), f"{time / warm:.1f}"


_SIZED = "interval", "scan", "contour", "asymptotic_discovery", "asymptotic_limit"
CASES = (
    "memory",
    *(f"{name}:{events}" for name in _SIZED for events in (100, 1000, 10_000)),
    *("search_local:50", "search_limits:50"),
    *("toy_study:100:1000", "toy_study:1000:1000", "toy_study:10000:100"),
    *("counting_cls:2000", "search_cls:500", "exact_feldman_cousins", "feldman_cousins:1000"),
    *("goodness_normal:100", "goodness_normal:1000", "goodness_normal:10000"),
    "goodness_student:1000",
)

if __name__ == "__main__":
    named = (case.split(":") for case in sys.argv[1:] or CASES)
    begun = [globals()[name](*map(int, numbers)) for name, *numbers in named]
    if rows := list(run(filter(None, begun))):
        print_table(["Case", "First", "Warm", "Peer", "Ratio"], rows)
