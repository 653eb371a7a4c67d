"""Fits many random compositions to their Asimov data, and looks at the pulls of some.

python tests/calibration/random_models.py [first seed] [last seed]
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from compositions import asimov_miss, composition

import pystatmodel as psm

first, last = (int(a) for a in sys.argv[1:] or (0, 500))
misses = {seed: asimov_miss(seed) for seed in range(first, last)}
failed = [seed for seed, miss in misses.items() if not miss < 1e-3]
print(f"{len(misses)} Asimov fits; the worst is {max(misses.values()):.1g} errors from the truth")

pulls = []
for seed in range(first, last, 20):
    likelihood, truth = composition(seed)
    if not likelihood.weighted:
        toys = psm.ToyStudy(likelihood, truth).run(100, rng=seed)
        pulls += [column[toys.valid] for column in toys.pulls.values()]
pooled = np.concatenate(pulls)
least = min(stats.kstest(column, "norm").pvalue for column in pulls)
print(f"{len(pulls)} parameters' pulls: mean {pooled.mean():.3f}, width {pooled.std():.3f}")
print(f"the least of their KS p-values, times their number: {least * len(pulls):.2g}")
if failed or abs(pooled.std() - 1) > 0.03 or least * len(pulls) < 0.01:
    raise SystemExit(f"not calibrated; failed Asimov fits: {failed}")
