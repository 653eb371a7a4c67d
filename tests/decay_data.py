"""Seeded decay times, made with NumPy alone so that RooFit can fit the very same ones."""

import numpy as np


def with_errors():
    """Double-sided decays, each with its own error."""
    rng = np.random.default_rng(306)
    error = np.clip(rng.lognormal(0, 0.4, 5000), 0.1, 5)
    t = rng.laplace(0, 1.548, 5000) + error * rng.normal(0.2, 1.1, 5000)
    return {"t": t[abs(t) < 10], "error": error[abs(t) < 10]}


def _tagged(seed, amplitude, names):
    rng = np.random.default_rng(seed)
    data = {name: rng.choice([-1, 1], 30_000) for name in names}
    data |= {"t": rng.laplace(0, 2, 30_000), "mistag": rng.uniform(0.05, 0.45, 30_000)}
    height = amplitude(**data) * np.exp(abs(data["t"]) * (1 / 2 - 1 / 1.547))
    data["t"] = data["t"] + rng.normal(0, 0.3, 30_000)
    kept = (3 * rng.random(30_000) < height) & (abs(data["t"]) < 10)
    return {name: column[kept] for name, column in data.items()}


def mixing():
    """Flavour oscillation, with a mistag probability for each event."""

    def amplitude(t, mixed, flavour, mistag):
        return 1 - flavour * 0.05 + mixed * (1 - 2 * mistag) * np.cos(0.472 * t)

    return _tagged(708, amplitude, ["mixed", "flavour"])


def cp_violation():
    """All four terms, with a width difference."""

    def amplitude(t, flavour, mistag):
        wave = 0.3 * np.cos(0.472 * t) + 0.7 * np.sin(0.472 * t)
        return np.cosh(0.1 * t) + 0.5 * np.sinh(0.1 * t) + flavour * wave

    return _tagged(709, amplitude, ["flavour"])
