"""CLs for every signal patch of the ATLAS sbottom search, beside pyhf's.

    python tests/calibration/sbottom_patches.py [--pyhf] [--regions ABC] [--part K N]

No fit may fail. With --pyhf, each point at which pyhf's default answer differs by over 0.5% is
redone with pyhf's own likelihood, minimised tightly from both its start and ours: the lower minimum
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
    """pyhf's likelihood. Every value is pyhf's; our gradient only speeds its minimisers up."""

    def __init__(self, workspace, patch, likelihood):
        import pyhf

        logging.getLogger("pyhf").setLevel(logging.ERROR)
        parsed = pyhf.Workspace(workspace, validate=False)
        self.pyhf, self.model = pyhf, parsed.model(patches=[patch], validate=False)
        self.data, self.likelihood = parsed.data(self.model), likelihood
        self.names = self.model.config.par_names

    def default_cls(self):
        try:
            return float(self.pyhf.infer.hypotest(1.0, self.data, self.model))
        except self.pyhf.exceptions.FailedMinimization:
            return np.nan

    def tight_fit(self, data, ours, mu):
        config, order = self.model.config, [ours.index(name) for name in self.names]
        bounds, start = config.suggested_bounds(), config.suggested_init()
        if mu is not None:
            bounds[config.poi_index], start[config.poi_index] = (mu, mu), mu
        fit = (ours if mu is None else ours.fix({ours.poi: mu})).fit()

        def nll(x):
            value = -self.model.logpdf(x, data)[0]
            gradient = ours.gradient(dict(zip(self.names, x, strict=True)))[order]
            return (value, gradient) if np.isfinite(value) else (1e10, 0 * x)

        options = {"ftol": 1e-13, "maxiter": 2000}
        found = [
            minimize(nll, x, jac=True, bounds=bounds, method="SLSQP", options=options)
            for x in (start, [fit.values[name] for name in self.names])
        ]
        return min(found, key=lambda result: result.fun)

    def tight_cls(self):
        def statistic(data, ours):
            best, held = self.tight_fit(data, ours, None), self.tight_fit(data, ours, 1.0)
            return 2 * max(held.fun - best.fun, 0) * (best.x[self.model.config.poi_index] < 1)

        null = self.tight_fit(self.data, self.likelihood, 0.0).x
        asimov = self.likelihood.asimov(dict(zip(self.names, null, strict=True)))
        q = statistic(self.data, self.likelihood)
        s = np.sqrt(statistic(self.model.expected_data(null), asimov))
        z = np.sqrt(q) - s if q <= s * s else (q - s * s) / (2 * s)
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
            if not abs((default := peer.default_cls()) - cls) <= 0.005 * cls:
                tight = peer.tight_cls()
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
