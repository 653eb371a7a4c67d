"""Memory over 10⁵ fits and 10³ different models: python tests/benchmarks/memory.py (on Linux)."""

import os
from pathlib import Path

import numpy as np
from harness import print_table

import pystatmodel as psm

x, mean = psm.Observable("x"), psm.Parameter("mean", 0.1)
rng = np.random.default_rng(1)


def megabytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return f"{pages * os.sysconf('SC_PAGE_SIZE') / 2**20:.0f} MB"


def fit_new_data(k, model=psm.Gaussian(x, mean, 1)):  # noqa: B008
    psm.Likelihood(model, rng.normal(size=20)).fit()


def fit_new_model(k):
    position = mean
    for bit in f"{k:b}":  # a structure of its own for each k
        position = position + position**3 / 100 if bit == "1" else position * 1.01 + 0.01
    fit_new_data(k, psm.Gaussian(x, position, 1))


rows = []
for name, step, count in (("fits", fit_new_data, 10**5), ("models", fit_new_model, 10**3)):
    rows.append([f"{count} {name}"])
    for quarter in np.split(np.arange(count), 4):
        for k in quarter:
            step(k)
        rows[-1].append(megabytes())
print_table(["work", "after a quarter", "half", "three quarters", "all"], rows)
