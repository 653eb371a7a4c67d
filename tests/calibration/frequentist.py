"""Are p-values uniform under the null, and do intervals and limits cover?

    python tests/calibration/frequentist.py [EXPERIMENTS [PART …]]

Each experiment is a toy that is analysed as real data would be. The parts are "tests", "intervals",
"limits" and "failures". It prints Markdown, and exits with 1 if a rate is off by over 3.5 errors.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from counting import bump, on_off, s, uncertain_count

import pystatmodel as psm

#: A likelihood, and the true signal for intervals and limits.
MODELS = {
    "on/off counts": (on_off(60, 100, 2), 30),
    "count, near the bound": (uncertain_count(10, 10, 2), 1),
    "unbinned peak": (bump(30, 300), 30),
}
wrong = []


def experiments(likelihood, signal, count):
    batch = likelihood.toys({s: signal}, count, np.random.default_rng(1))
    return (batch.dataset(k) for k in range(count))


def row(model, what, outcomes, nominal, at_least=False):
    rate, error = np.mean(outcomes), np.sqrt(nominal * (1 - nominal) / len(outcomes))
    if (nominal - rate if at_least else abs(nominal - rate)) > 3.5 * error:
        wrong.append((model, what))
    print(
        f"| {model} | {what} | {rate:.3f} ± {error:.3f} | {'≥ ' * at_least}{nominal} |", flush=True
    )


def tests(count):
    for name, (likelihood, signal) in MODELS.items():
        for how, toys in (("asymptotic", None), ("toys", 199)):
            for method, value in (("discovery", 0), ("test", signal)):
                p_values = [
                    getattr(psm.HypoTest(data, s, toys=toys, rng=k), method)(value).p_value
                    for k, data in enumerate(experiments(likelihood, value, count))
                ]
                for level in (0.05, 0.3):
                    row(name, f"`{method}`, {how}: p ≤ {level}", np.array(p_values) <= level, level)


def intervals(count):
    for name, (likelihood, signal) in MODELS.items():
        accepted = [
            psm.NeymanConstruction(data, s, toys=199, rng=k).belt(0.9, [signal]).accepted[0]
            for k, data in enumerate(experiments(likelihood, signal, count))
        ]
        row(name, "90% Feldman-Cousins belt accepts the truth", accepted, 0.9)


def limits(count):
    for name, (likelihood, signal) in MODELS.items():
        covered = [
            psm.HypoTest(data, s).upper_limit().observed >= signal
            for data in experiments(likelihood, signal, count)
        ]
        row(name, "95% asymptotic CLs limit covers", covered, 0.95, at_least=True)


def failures(count):
    for name, floating, toys, most in (
        ("fixed", False, 50 * count, 1e-3),
        ("floating", True, 5 * count, 1e-2),
    ):
        likelihood = bump(0, floating=floating)
        found = {
            "`ToyStudy`": psm.ToyStudy(likelihood, {s: 0}).run(toys, rng=1).failed,
            "`discovery`": psm.HypoTest(likelihood, s, toys=toys, rng=1).discovery().failed,
        }
        for what, failed in found.items():
            wrong.extend([(name, what)] * (failed >= most * toys))
            print(f"| no signal, mass {name} | {what} fails | {failed} of {toys} | < {most:.1%} |")


if __name__ == "__main__":
    print("| Model | What | Found | Nominal |\n| --- | --- | --- | --- |")
    for part in sys.argv[2:] or ("tests", "intervals", "limits", "failures"):
        globals()[part](int(sys.argv[1]) if sys.argv[1:] else 2000)
    sys.exit(f"Off: {wrong}" if wrong else 0)
