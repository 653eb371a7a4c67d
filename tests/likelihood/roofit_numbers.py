"""Fits the models of some RooFit tutorials with RooFit, and writes roofit_numbers.json.

Run it with a Python that has ROOT. The data come from `datasets`, which the tests use too.
"""

import json
from pathlib import Path

import numpy as np

NUMBERS = Path(__file__).with_suffix(".json")


def draw(rng, density, low, high, size):
    """Invert a tabulated distribution function, so that only uniform numbers are used."""
    grid = np.linspace(low, high, 20_001)
    levels = np.cumsum(density(grid))
    return np.interp(rng.random(size), (levels - levels[0]) / (levels[-1] - levels[0]), grid)


def datasets():
    rng = np.random.default_rng(2024)

    def bump(mean, sigma, fraction, rest, width):
        height = fraction / (sigma * np.sqrt(2 * np.pi))
        return lambda x: height * np.exp(-0.5 * ((x - mean) / sigma) ** 2) + rest(x) / width

    passing = draw(rng, lambda x: 1 - 0.095 * x, -10, 10, 10_000)
    angle = draw(rng, lambda x: (0.3 + 0.7 * x**2) * (1 + 0.2 * x), -1, 1, 500)
    return {
        "falling": draw(rng, bump(40, 5, 0.1, lambda x: np.exp(-0.04 * x), 16), 10, 100, 10_000),
        "physics": draw(rng, bump(0, 0.3, 0.2, lambda x: 0.8 - 0.01 * x, 16), -8, 8, 1000),
        "control": draw(rng, bump(-3, 0.3, 0.5, lambda x: 0.3 + (x / 10) ** 2, 16), -8, 8, 2000),
        "few": draw(rng, bump(0, 2, 0.5, lambda x: 0.5, 20), -10, 10, 50),
        "angle": angle,
        "weight": 1 / (0.3 + 0.7 * angle**2),
        "passing": passing,
        "cut": 1 * (rng.random(10_000) < 0.6 + 0.4 * np.cos((passing + 1) / 5)),
        "time": draw(rng, lambda t: np.exp(-1.54 * t) * (1 + np.tanh(2.4 * (t - 1))), 0, 5, 10_000),
    }


def main():
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    ROOT.Math.MinimizerOptions.SetDefaultTolerance(1e-4)
    data, found = datasets(), {}

    def workspace(*lines):
        w = ROOT.RooWorkspace()
        for line in lines:
            w.factory(line)
        return w

    def events(w, weight_name=None, **columns):
        variables = [w[name] for name in columns if name != weight_name]
        return ROOT.RooDataSet.from_numpy(columns, variables, weight_name=weight_name)

    def fit(name, pdf, dataset, **options):
        for _ in range(2):  # the second starts at the minimum
            result = pdf.fitTo(
                dataset, Save=True, PrintLevel=-1, Strategy=2, Offset=True, **options
            )
        found[name] = {p.GetName(): [p.getVal(), p.getError()] for p in result.floatParsFinal()}

    for name, pdf, ranges in (
        ("left", "falling", "left"),
        ("sidebands", "falling", "left,right"),
        ("sidebands extended", "extended", "left,right"),
        ("sidebands sum", "both", "left,right"),
    ):
        w = workspace(
            "Exponential::falling(x[10,100], alpha[-0.04,-0.1,0])",
            "Gaussian::peak(x, 40, 10)",
            "SUM::both(ns[1000,-20000,20000] * peak, nb[10000,0,20000] * falling)",
            # In 6.40.00 a RooExtendPdf fitted in a range misses the slope (-0.050 in these
            # sidebands, where the bare PDF gives -0.041); a sum of one PDF gets it right.
            "SUM::extended(n[10000,0,20000] * falling)",
        )
        for label, ends in (("left", (10, 20)), ("right", (60, 100))):
            w["x"].setRange(label, *ends)
        fit(f"rf204b {name}", w[pdf], events(w, x=data["falling"]), Range=ranges)

    w = workspace(
        "SUM::physics(f[0.2,0,1] * Gaussian(x[-8,8], mean[0,-8,8], sigma[0.3,0.1,10]),"
        " Chebychev(x, {a0[-0.1,-1,1], a1[0.004,-1,1]}))",
        "SUM::control(g[0.5,0,1] * Gaussian(x, centre[-3,-8,8], sigma),"
        " Chebychev(x, {b0[-0.1,-1,1], b1[0.5,-0.1,1]}))",
        "SIMUL::both(sample[physics=0,control=1], physics=physics, control=control)",
    )
    sample = np.repeat(np.array([0, 1], dtype=np.int32), [1000, 2000])
    fit("rf501", w["both"], events(w, x=np.append(data["physics"], data["control"]), sample=sample))

    for measured in (None, 0.8, 0.2):
        w = workspace(
            "SUM::model(f[0.5,0,1] * Gaussian(x[-10,10], m[0,-10,10], s[2,0.1,10]), Uniform(x))",
            f"Gaussian::measurement(f, {measured or 0}, 0.1)",
        )
        options = {"ExternalConstraints": {w["measurement"]}} if measured else {}
        fit(f"rf604 {measured}", w["model"], events(w, x=data["few"]), **options)

    for name in ("plain", "extended"):
        w = workspace(
            "Polynomial::plain(x[-1,1], {c0[0,-1,1], c1[0,-1,1]})",
            "ExtendPdf::extended(plain, n[900,0,2000])",
        )
        weighted = events(w, "weight", x=data["angle"], weight=data["weight"])
        fit(f"rf611 {name}", w[name], weighted, AsymptoticError=True)

    w = workspace(
        "expr::rate('1 - a + a * cos((x - c) / 5)', a[0.4,0,1], c[-1,-10,10], x[-10,10])",
        "Efficiency::model(rate, cut[reject=0,accept=1], 'accept')",
    )
    trials = events(w, x=data["passing"], cut=data["cut"].astype(np.int32))
    fit("rf701", w["model"], trials, ConditionalObservables={w["x"]})

    w = workspace(
        "Exponential::decay(t[0,5], tau[-1.54,-4,-0.1])",
        "expr::rate('0.5 * (TMath::Erf((t - 1) / 0.5) + 1)', t)",
        "EffProd::model(decay, rate)",
    )
    fit("rf703", w["model"], events(w, t=data["time"]))
    lines = (f" {json.dumps(name)}: {json.dumps(row)}" for name, row in found.items())
    NUMBERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"ROOT {ROOT.__version__}: wrote {NUMBERS.name}")


if __name__ == "__main__":
    main()
