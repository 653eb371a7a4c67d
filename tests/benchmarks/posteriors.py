"""What is done with a posterior, beside ArviZ, corner, iminuit and NumPy, in one run.

    python tests/benchmarks/posteriors.py

It needs arviz and corner. Peers are timed on their second call.
"""

import dataclasses
import sys
import warnings

import arviz
import corner
import harness
import numpy as np
from iminuit import Minuit, cost
from matplotlib import pyplot
from scipy import signal, stats
from workloads import workload

import pystatmodel as psm
from pystatmodel.likelihood.by_name import ByName


def posterior_of(size, draws):
    """A posterior that holds correlated chains of the wanted shape."""
    priors = [psm.Gaussian(psm.Parameter(f"a{k}", 0.0), 0, 1) for k in range(size)]
    likelihood = psm.Likelihood(psm.Gaussian(psm.Observable("x"), 0, 1), 0.0)
    with warnings.catch_warnings(action="ignore"):
        short = psm.Sampler(likelihood, priors).run(4, warmup=0, rng=1)
    noise = np.random.default_rng(1).normal(size=(size, 4, draws))
    chains = zip(short.samples, signal.lfilter([1], [1, -0.5], noise), strict=True)
    return dataclasses.replace(short, samples=ByName(chains), diverging=None)


def drawn(figure):
    figure.canvas.draw()
    pyplot.close(figure)
    return 0.0


def summaries(size, draws):
    """(operation, peer, ours, theirs, tolerance); a fresh copy has nothing cached."""
    posterior, shape = posterior_of(size, draws), f"{size} × 4 × {draws}"
    data = posterior.to_arviz()
    yield (
        f"`rhat`, {shape}",
        "ArviZ",
        lambda: dataclasses.replace(posterior).rhat["a0"],
        lambda: float(arviz.rhat(data)["a0"]),
        1e-9,
    )
    yield (
        f"`ess`, {shape}",
        "ArviZ",
        lambda: dataclasses.replace(posterior).ess["a0"],
        lambda: float(arviz.ess(data)["a0"]),
        1e-3,
    )
    yield (
        f"printed table, {shape}",
        "ArviZ",
        lambda: bool(repr(dataclasses.replace(posterior))),
        lambda: bool(repr(arviz.summary(data))),
        0,
    )
    yield (
        f"`interval`, hdi, {shape}",
        "ArviZ",
        lambda: posterior.interval("a0", 0.9, "hdi").upper,
        lambda: float(arviz.hdi(data, 0.9, var_names=["a0"])["a0"][1]),
        0.05,
    )
    if size <= 10:
        columns = np.column_stack([chains.ravel() for chains in posterior.samples.values()])
        yield (
            f"`plot_corner`, {shape}",
            "corner",
            lambda: drawn(posterior.plot_corner()),
            lambda: drawn(corner.corner(columns, labels=list(posterior.samples))),
            0,
        )


def on_peak(events):
    from numba_stats import truncexpon, truncnorm

    model, data = workload("peak", events)
    likelihood = psm.Likelihood(model, data)
    posterior = psm.Sampler(likelihood).run(300, rng=1)

    def density(x, mu, nb, ns, sigma, slope):
        peak = truncnorm.pdf(x, 5.0, 6.0, mu, sigma)
        return ns + nb, ns * peak + nb * truncexpon.pdf(x, 5.0, 6.0, 5.0, -1 / slope)

    def by_minuit():
        free = likelihood.free_parameters
        minuit = Minuit(cost.ExtendedUnbinnedNLL(data, density), *(p.value for p in free))
        minuit.limits = [p.bounds for p in free]
        return minuit.migrad().hesse().values["ns"]

    def by_scipy():
        rng, rows = np.random.default_rng(1), np.reshape(list(posterior.samples.values()), (5, -1))
        sizes = []
        for mu, nb, ns, sigma, slope in rng.choice(rows.T, 500):
            peak = stats.norm.rvs(mu, sigma, rng.poisson(ns), random_state=rng)
            rest = stats.truncexpon.rvs(-slope, 5, -1 / slope, rng.poisson(nb), random_state=rng)
            sizes.append(len(np.append(peak[(peak > 5) & (peak < 6)], rest)))
        return np.mean(sizes)

    yield (
        f"`map`, `peak`, {events} events",
        "iminuit",
        lambda: psm.Sampler(likelihood).map().values["ns"],
        by_minuit,
        0.1 * posterior.std["ns"],
    )
    yield (
        f"`predictive(500)`, `peak`, {events} events",
        "SciPy",
        lambda: np.mean([len(toy["x"]) for toy in posterior.predictive(500, rng=1)]),
        by_scipy,
        0.5 * np.sqrt(events),
    )


def rows():
    cases = [summaries(2, 250), summaries(5, 1000), summaries(50, 10_000)]
    cases += [on_peak(events) for events in (1000, 10_000, 100_000)]
    for case in cases:
        for name, peer, ours, theirs, tolerance in case:
            if sys.argv[1:] and sys.argv[1] not in name:
                continue
            (first, warm, answer), (_, other, expected) = (
                harness.measure(work, 1) for work in (ours, theirs)
            )
            harness.check_agreement(name, answer, expected, tolerance)
            yield (
                name,
                *map(harness.seconds, (first, warm)),
                peer,
                harness.seconds(other),
                f"{other / warm:.1f}",
            )


if __name__ == "__main__":
    harness.print_table(["operation", "first", "warm", "peer", "its time", "our lead"], rows())
