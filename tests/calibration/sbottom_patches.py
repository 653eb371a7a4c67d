"""CLs for every signal patch of the ATLAS sbottom search, beside pyhf's.

    python tests/calibration/sbottom_patches.py [--pyhf] [--regions ABC] [--part K N]

No fit may fail. With --pyhf, each point at which pyhf's default answer differs by over 0.5% is
redone with a tight tolerance, from both its start and ours: the lower minimum
tells which was right.
"""

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

import pystatmodel as psm

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from workspaces import sbottom, sbottom_patches


class Peer:
    """pyhf's own likelihood, minimised by SLSQP with pyhf's settings.

    Our gradient stands in for that of pyhf's JAX backend, which takes seconds to compile.
    """

    def __init__(self, workspace, patch, likelihood):
        import pyhf

        logging.getLogger("pyhf").setLevel(logging.ERROR)
        parsed = pyhf.Workspace(workspace, validate=False)
        self.model = parsed.model(patches=[patch], validate=False)
        self.config, self.data = self.model.config, parsed.data(self.model)
        self.likelihood = likelihood

    def fit(self, data, ours, mu, tight):
        """Twice the least nll, and where it is; `tight` also starts from our own minimum."""
        config = self.config
        starts, bounds = [config.suggested_init()], config.suggested_bounds()
        if tight:
            values = (ours if mu is None else ours.fix({ours.poi: mu})).fit().values
            starts.append([values[name] for name in config.par_names])
        held = []
        if mu is not None:
            starts[0][config.poi_index] = mu
            held = [{"type": "eq", "fun": lambda x: x[config.poi_index] - mu}]
        order = [ours.index(name) for name in config.par_names]

        def twice_nll(x):
            return -2 * self.model.logpdf(x, data)[0]

        def gradient(x):
            return 2 * ours.objective.gradient(x[np.argsort(order)][None])[1][0, order]

        options = {"maxiter": 100_000, "ftol": 1e-11 if tight else 1e-6}
        settings = {"bounds": bounds, "constraints": held, "method": "SLSQP", "options": options}
        with np.errstate(all="ignore"):
            found = [minimize(twice_nll, x, jac=gradient, **settings) for x in starts]
        return min(found, key=lambda result: np.nan_to_num(result.fun, nan=np.inf))

    def cls(self, tight):
        def statistic(data, ours):
            best, held = (self.fit(data, ours, mu, tight) for mu in (None, 1.0))
            return max(held.fun - best.fun, 0) * (best.x[self.config.poi_index] < 1)

        null = self.fit(self.data, self.likelihood, 0.0, tight).x
        values = dict(zip(self.config.par_names, null, strict=True))
        asimov = self.likelihood.asimov(values)
        q = statistic(self.data, self.likelihood)
        s = np.sqrt(statistic(self.model.expected_data(null), asimov))
        z = np.sqrt(q) - s if q <= s * s or not s else (q - s * s) / (2 * s)
        return float(np.exp(log_ndtr(-z - s) - log_ndtr(-z)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pyhf", action="store_true")
    parser.add_argument("--regions", default="ABC")
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1))
    arguments = parser.parse_args()
    count = failed = differing = wrong = 0
    for region in arguments.regions:
        workspace = sbottom(f"Region{region}/BkgOnly.json")
        for name in sbottom_patches(region)[arguments.part[0] :: arguments.part[1]]:
            if all(step["op"] == "remove" for step in sbottom(name)):
                print(f"{name}: adds no signal")
                continue
            count += 1
            try:
                likelihood = psm.load_histfactory(workspace, [sbottom(name)])
                fit = likelihood.fit()
                if not fit.valid:
                    raise psm.FitError(fit.status, fit)
                cls = psm.HypoTest(likelihood, likelihood.poi).cls(1.0).cls
            except (ValueError, psm.FitError) as error:
                failed += 1
                print(f"{name}: FAILED: {error}", flush=True)
                continue
            if not arguments.pyhf:
                continue
            peer = Peer(workspace, sbottom(name), likelihood)
            if not abs((default := peer.cls(tight=False)) - cls) <= 0.005 * cls:
                tight = peer.cls(tight=True)
                agrees = abs(tight - cls) <= 0.001 * cls
                differing, wrong = differing + 1, wrong + (not agrees)
                told = f"ours {cls:.6g}, pyhf {default:.6g}, pyhf minimised tightly {tight:.6g}"
                print(f"{name}: {told}{'' if agrees else ' DISAGREES'}", flush=True)
    print(f"{count} patches, {failed} failed")
    if arguments.pyhf:
        print(f"pyhf differs on {differing}, and on {wrong} after tight minimisation")
    return bool(failed or wrong)


if __name__ == "__main__":
    sys.exit(main())
