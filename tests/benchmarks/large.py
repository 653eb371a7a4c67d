"""Memory and threads at 10⁷ events: python tests/benchmarks/large.py (on two cores or more)."""

import os
import resource

import numpy as np
from harness import check_agreement, measure, print_table, seconds
from workloads import workload

import pystatmodel as psm

EVENTS = 10**7


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


rows, data = [], np.empty(EVENTS)
for name in ("peak", "tails"):
    # Made in pieces, so that making the data does not set the high-water mark.
    for seed, piece in enumerate(np.split(data, 100)):
        model, piece[:] = workload(name, len(piece), seed)
    yields = {n: psm.Parameter(n, EVENTS / 2, bounds=(0, 2 * EVENTS)) for n in ("ns", "nb")}
    if name == "peak":
        before = peak_megabytes()
    likelihood, times, fits = psm.Likelihood(model.replace(yields), data), [np.inf] * 2, [0, 0]
    for k in [0, 1] * 6:  # in turns, so that a slow spell of the machine hits both
        os.environ["PYSTATMODEL_THREADS"] = str(k + 1)
        _, warm, fit = measure(likelihood.fit, 1)
        times[k], fits[k] = min(times[k], warm), fit.nll
    check_agreement(name, *fits, 0)
    extra = f"{peak_megabytes() - before:.0f} MB"
    rows.append([name, *map(seconds, times), f"{times[0] / times[1]:.2f}", extra])
    del likelihood, fit
print_table(["model", "one thread", "two", "ratio", "memory beyond the 80 MB of data"], rows)
