"""How often a fit from random starts beats the default fit of a HistFactory model.

    python tests/calibration/histfactory_wells.py [patches] [toys] [generated]

`patches` fits every sixth sbottom patch at a signal strength of 1, which strains the model most.
`generated` has small workspaces in which half the systematics are one-sided or same-sided.
"""

import sys
from pathlib import Path

import numpy as np

import pystatmodel as psm
from pystatmodel.fitting import minimise

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from workspaces import modifier, sbottom, sbottom_patches, workspace

STARTS = 16


def gaps(likelihood, start, rng):
    """For each dataset, how far the default fit ends above the best of the others."""
    objective = likelihood.objective
    which, columns = np.arange(objective.datasets), list(objective.systematics)
    point = [start.get(p, p.value) for p in likelihood.free_parameters]
    found = minimise(objective, np.tile(point, (len(which), 1)), which)
    assert found.converged.all()
    starts = np.repeat(found.points, STARTS, axis=0)
    moved = rng.random((len(starts), len(columns))) < rng.uniform(0.2, 1.2, (len(starts), 1))
    starts[:, columns] = np.where(moved, rng.normal(size=moved.shape), starts[:, columns])
    others = minimise(objective, starts, np.repeat(which, STARTS))
    best = np.where(others.converged, others.values, np.inf).reshape(-1, STARTS).min(axis=1)
    return found.values - best


def patches(rng):
    for region in "ABC":
        for name in sbottom_patches(region)[3::6]:
            if any(step["op"] != "remove" for step in sbottom(name)):
                model = psm.load_histfactory(sbottom(f"Region{region}/BkgOnly.json"), sbottom(name))
                yield gaps(model.fix({model.poi: 1}), {}, rng)


def toys(rng):
    patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
    model = psm.load_histfactory(sbottom("RegionA/BkgOnly.json"), patch)
    values = model.fit().values
    yield gaps(model.toys(values, 600, rng), values, rng)


def generated(rng):
    def systematics(counts):
        for k in np.flatnonzero(rng.random(12) < 0.5):
            side = rng.choice([-1, -1, 0, 1]) * rng.uniform(0.5, 1.5)
            if rng.random() < 0.5:
                shift = rng.normal(0, 0.1)
                yield modifier(
                    f"a{k}", "normsys", {"lo": np.exp(side * shift), "hi": np.exp(shift)}
                )
            else:
                shift = counts * rng.normal(0, 0.07, len(counts))
                data = {"lo_data": counts + side * shift, "hi_data": counts + shift}
                yield modifier(f"a{k}", "histosys", data)

    for _ in range(40):
        nominal = rng.uniform(0.2, 1, (3, rng.integers(2, 12))) * 10 ** rng.uniform(1, 3)
        samples = {f"s{k}": (counts, [*systematics(counts)]) for k, counts in enumerate(nominal)}
        samples["s0"][1].append(modifier("mu", "normfactor"))
        model = psm.load_histfactory(workspace({"c": samples}, {"c": nominal.sum(axis=0)}))
        yield gaps(model.toys(None, 25, rng), {}, rng)


if __name__ == "__main__":
    for kind in (patches, toys, generated):
        if kind.__name__ in (sys.argv[1:] or [kind.__name__]):
            found = np.concatenate(list(kind(np.random.default_rng(7))))
            counts = ", ".join(f"{(found > gap).sum()} by over {gap}" for gap in (0.001, 0.01, 0.1))
            print(f"{kind.__name__}: of {len(found)} fits, {counts}; the worst {found.max():.2g}")
