"""Everyday operations on the `peak` model, warm, beside SciPy and NumPy written by hand.

taskset -c 0 python tests/benchmarks/operations.py
"""

import numpy as np
from harness import check_agreement, measure, print_table, seconds
from scipy import stats

import pystatmodel as psm

x = psm.Observable("x", 5, 6)
starts = {"mean": 5.28, "sigma": 0.03, "slope": -2.0}


def build():
    mean, sigma, slope = (psm.Parameter(*item) for item in starts.items())
    share = psm.Parameter("share", 0.2, bounds=(0, 1))
    return psm.Mixture([psm.Gaussian(x, mean, sigma), psm.Exponential(x, slope)], fractions=[share])


model, rng = build(), np.random.default_rng(1)
peak = stats.truncnorm(-0.28 / 0.03, 0.72 / 0.03, 5.28, 0.03)
background = stats.truncexpon(2, 5, 0.5)


def mixed(method, at):
    return 0.2 * getattr(peak, method)(at) + 0.8 * getattr(background, method)(at)


def numpy_sample(size):
    count = rng.binomial(size, 0.2)
    tail = 5 - np.log1p(rng.random(size - count) * np.expm1(-2)) / 2
    return rng.permutation(np.concatenate([rng.normal(5.28, 0.03, count), tail]))


def cases():
    for size in (100, 10**4, 10**6):
        at = np.linspace(5, 6, size)
        for method in ("pdf", "cdf"):
            ours = getattr(model, method)
            yield (
                method,
                size,
                lambda f=ours, at=at: f(at),
                lambda m=method, at=at: mixed(m, at),
                1e-9,
            )
        yield (
            "sample",
            size,
            lambda n=size: model.sample(n, rng=rng)["x"],
            lambda n=size: numpy_sample(n),
            2 / np.sqrt(size),
        )
    yield (
        "integral",
        1,
        lambda: model.integral({x: (5.2, 5.4)}),
        lambda: np.diff(mixed("cdf", [5.2, 5.4])),
        1e-9,
    )


rows = []
for name, size, ours, theirs, tolerance in cases():
    repeats = 30 if size < 10**6 else 3
    (first, warm, answer), (_, peer, expected) = measure(ours, repeats), measure(theirs, repeats)
    check_agreement(name, np.mean(answer), np.mean(expected), tolerance)
    rows.append([name, size, seconds(first), seconds(warm), f"{peer / warm:.2g} ({seconds(peer)})"])
rows.append(["building the model", "", "", seconds(measure(build, 30)[1]), ""])
print_table(["operation", "size", "first call", "warm", "times SciPy or NumPy"], rows)
