"""pyhf workspaces for tests and benchmarks: random ones, a large one, and the sbottom search."""

import json
import tarfile
from functools import cache

import numpy as np
from workloads import shared_file


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(channels, observed, settings=(), poi="mu"):
    """From {channel: {sample: (counts, modifiers)}} and {channel: counts}."""
    return {
        "channels": [
            {
                "name": name,
                "samples": [
                    {"name": key, "data": counts, "modifiers": modifiers}
                    for key, (counts, modifiers) in samples.items()
                ],
            }
            for name, samples in channels.items()
        ],
        "observations": [{"name": name, "data": counts} for name, counts in observed.items()],
        "measurements": [{"name": "main", "config": {"poi": poi, "parameters": list(settings)}}],
        "version": "1.0.0",
    }


def small_workspace():
    shape = {"lo_data": [47.0, 21.0], "hi_data": [54.0, 18.5]}
    background = [
        modifier("theory", "normsys", {"lo": 0.9, "hi": 1.12}),
        modifier("scale", "histosys", shape),
        modifier("staterror_search", "staterror", [2.0, 1.5]),
    ]
    signal = [modifier("mu", "normfactor")]
    samples = {"signal": ([5.0, 10.0], signal), "top": ([50.0, 20.0], background)}
    return workspace({"search": samples}, {"search": [58.0, 29.0]})


def _systematics(rng, counts, names, share, size):
    found = []
    for name in names:
        if rng.random() < share:
            lo, hi = np.exp(size * rng.normal([-1, 1], 0.7) * rng.choice([-1, 1])).tolist()
            found.append(modifier(name, "normsys", {"lo": lo, "hi": hi}))
        if rng.random() < share:
            tilt = size * rng.normal() * np.cos(rng.uniform(0, 6) + np.linspace(0, 5, len(counts)))
            lo, hi = (counts * (1 + s * tilt * rng.uniform(0.7, 1.3)) for s in (-1, 1))
            found.append(
                modifier(name, "histosys", {"lo_data": lo.tolist(), "hi_data": hi.tolist()})
            )
    return found


def random_workspace(seed, channels=3, most_bins=4):
    """Every modifier, shared and not, with empty bins, zero uncertainties and settings."""
    rng = np.random.default_rng(seed)
    spec, observed = {}, {}
    for name in rng.permutation([f"région {k}" for k in range(channels)]).tolist():
        bins = int(rng.integers(1, most_bins + 1))
        spec[name] = {}
        for k in range(rng.integers(3, 6)):
            counts = rng.uniform(2, 60, bins) * ((rng.random(bins) > 0.2) | (k == 1))
            errors = (np.sqrt(counts) * rng.uniform(0.1, 0.6) * (rng.random(bins) > 0.2)).tolist()
            chances = [
                (k == 0, modifier("mu", "normfactor")),
                (k == 1 or rng.random() < 0.3, modifier("k", "normfactor")),
                (k < 2, modifier("lumi", "lumi")),
                (k == 1 or rng.random() < 0.6, modifier(f"staterror_{name}", "staterror", errors)),
                (k == 2 or rng.random() < 0.3, modifier(f"sys_{name}_{k}", "shapesys", errors)),
                (k == 2 or rng.random() < 0.1, modifier(f"free_{bins}", "shapefactor")),
            ]
            modifiers = [m for used, m in chances if used]
            modifiers += _systematics(rng, counts, "abcd", 1.0 if k == 1 else 0.4, 0.06)
            spec[name][f"sample {k}"] = counts.tolist(), modifiers
        observed[name] = (rng.poisson(80, bins) * (rng.random(bins) > 0.1)).tolist()
    settings = [
        {"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "inits": [1], "bounds": [[0.5, 1.5]]},
        {"name": "k", "inits": [1.3], "bounds": [[0.1, 7]]},
        {"name": "a", "auxdata": [0.3], "fixed": bool(rng.random() < 0.5)},
    ]
    return workspace(spec, observed, settings)


def large_workspace(channels=10, bins=100, samples=20, systematics=300, share=0.1, seed=1):
    """A systematic is a normsys of a sample with probability `share`, and likewise a histosys."""
    rng = np.random.default_rng(seed)
    names, x = [f"sys{k}" for k in range(systematics)], np.linspace(0, 1, bins)
    spec, observed = {}, {}
    for name in (f"channel{k}" for k in range(channels)):
        spec[name], total = {}, 0
        for k in range(samples):
            counts = rng.uniform(5, 50) * np.exp(-rng.uniform(0, 3) * x)
            if k == 0:
                counts = 20 * np.exp(-0.5 * ((x - 0.6) / 0.1) ** 2) + 0.01
            modifiers = [modifier("mu", "normfactor")] if k == 0 else []
            errors = (0.3 * np.sqrt(counts)).tolist()
            modifiers.append(modifier(f"staterror_{name}", "staterror", errors))
            modifiers += _systematics(rng, counts, names, share, 0.03)
            spec[name][f"sample{k}"], total = (counts.tolist(), modifiers), total + counts
        observed[name] = rng.poisson(total).tolist()
    return workspace(spec, observed)


@cache
def _sbottom_files():
    with tarfile.open(shared_file("data/pyhf-ins1748602-probability-models.tar.gz")) as archive:
        wanted = (m for m in archive if m.name.endswith(".json") and "/." not in m.name)
        return {m.name.removeprefix("./"): archive.extractfile(m).read() for m in wanted}


def sbottom(name):
    """A parsed file of the archive, such as "RegionA/BkgOnly.json"."""
    return json.loads(_sbottom_files()[name])


def sbottom_patches(region):
    return sorted(name for name in _sbottom_files() if name.startswith(f"Region{region}/patch"))
