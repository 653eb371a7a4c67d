"""Simulation-based calibration of a sampler, and the pulls of every evidence method.

    python tests/calibration/bayesian.py ranks [--method nuts] [--model peak] [--runs 200]
    python tests/calibration/bayesian.py pulls [--runs 40]

`ranks` draws parameters from the prior and data from those (Talts et al., arXiv:1804.06788). If
the sampler is right, each true value's rank among the posterior's draws is uniform, and so is that
of its likelihood. `pulls` compares each evidence with its closed form, over many seeds.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import pystatmodel as psm

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import bayesian_cases as cases

RANKS, BINS = 100, 10


def peak():
    x = psm.Observable("x", 0, 1)
    mean = psm.Parameter("mean", 0.5, bounds=(0.2, 0.8))
    sigma = psm.Parameter("sigma", 0.05, bounds=(0.02, 0.1))
    slope = psm.Parameter("slope", -1.0)
    signal, background = (psm.Parameter(n, 30.0, bounds=(0, None)) for n in ("n_sig", "n_bkg"))
    parts = [psm.Gaussian(x, mean, sigma), psm.Exponential(x, slope)]
    model = psm.Mixture(parts, yields=[signal, background])
    priors = [psm.Gaussian(slope, -1, 1), psm.Gamma(signal, 2, 15), psm.Gamma(background, 10, 10)]
    return psm.Likelihood(model, model.sample(rng=1)), priors


MODELS = {"peak": peak, "schools": cases.eight_schools}


def ranks(model, method, runs, seed):
    likelihood, priors = MODELS[model]()
    source, rng = psm.Sampler(likelihood, priors), np.random.default_rng(seed)
    found, warned = [], 0
    for _ in range(runs):
        truth = source.prior_transform(rng.random(len(source.names)))
        named = dict(zip(source.names, truth, strict=True))
        toy = likelihood.toy({p: named[p.name] for p in likelihood.free_parameters}, rng=rng)
        sampler = psm.Sampler(toy, priors, method=method)
        with warnings.catch_warnings(action="ignore", category=psm.ConvergenceWarning):
            posterior = sampler.run(200, chains=2, warmup=120, rng=rng)
        warned += posterior.divergences > 0
        draws = np.array([row.ravel() for row in posterior.samples.values()]).T[::4][: RANKS - 1]
        below = sampler.log_likelihood(draws) < sampler.log_likelihood(truth)
        found.append([*np.sum(draws < truth, axis=0), below.sum()])
    print(f"{runs} runs of {method} on {model}; {warned} had divergences\n")
    print("| quantity | ranks by tenth | p of χ² |\n| --- | --- | --- |")
    p_values = []
    for name, column in zip([*source.names, "ln L"], np.transpose(found), strict=True):
        counts = np.bincount(column * BINS // RANKS, minlength=BINS)
        p_values.append(stats.chisquare(counts).pvalue)
        print(f"| {name} | {' '.join(map(str, counts))} | {p_values[-1]:.3f} |")
    return min(p_values) > 0.01 / len(p_values)


def pulls(runs):
    problems = {"y = a x + b": cases.line(2)}
    for name, (likelihood, exact) in {
        "plateau": cases.plateau(),
        "two modes": cases.two_modes(),
    }.items():
        problems[name] = psm.Sampler(likelihood), exact
    print("| problem | method | error | mean pull | rms pull | beyond 3 |\n" + "| --- " * 6 + "|")
    beyond = []
    for name, (sampler, exact) in problems.items():
        for method in ("grid", "importance", "quasi-random", "monte-carlo", "nested"):
            results = [sampler.evidence(method, rng=seed) for seed in range(runs)]
            errors = np.array([result.error for result in results])
            found = np.array([result.log_z - exact for result in results]) / errors
            beyond.append(np.sum(abs(found) > 3))
            print(
                f"| {name} | {method} | {np.median(errors):.2g} | {found.mean():.2f} | "
                f"{np.sqrt(np.mean(found**2)):.2f} | {beyond[-1]} of {runs} |",
                flush=True,
            )
    return stats.binom(runs * len(beyond), 0.0027).sf(sum(beyond) - 1) > 0.01


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["ranks", "pulls"])
    parser.add_argument("--model", choices=list(MODELS), default="peak")
    parser.add_argument("--method", default="nuts")
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.study == "ranks":
        passed = ranks(given.model, given.method, given.runs or 200, given.seed)
    else:
        passed = pulls(given.runs or 40)
    sys.exit(0 if passed else "The calibration failed.")
