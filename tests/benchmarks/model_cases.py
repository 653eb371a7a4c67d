"""The models that `models.py` times, each written once for pystatmodel and once for RooFit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    #: name -> (truth, start, lower, upper)
    table: dict
    #: (pystatmodel, parameters, observables) -> a model for each channel
    ours: Callable
    #: Commands for RooFit's factory, which define `model`.
    roofit: list
    events: int
    bins: int | None = None


RANGES = {"x": (0, 10), "y": (0, 10), "z": (0, 10), "t": (-3, 15), "error": (0.1, 0.6)}
PEAK = {"m": (5, 4.9, 4, 6), "s": (0.5, 0.6, 0.1, 2), "k": (-0.2, -0.1, -2, -0.01)}


def yields(n):
    return {"ns": (0.4 * n, 0.3 * n, 0, 2 * n), "nb": (0.6 * n, 0.7 * n, 0, 2 * n)}


def parts(psm, p, x, mean, tag):
    return [psm.Gaussian(x, p[mean], p[f"s{tag}"]), psm.Exponential(x, p[f"k{tag}"])]


def gaussian(n):
    return Case(
        {key: PEAK[key] for key in "ms"},
        lambda psm, p, o: [psm.Gaussian(o["x"], p["m"], p["s"])],
        ["Gaussian::model(x, m, s)"],
        n,
    )


def peak(n, bins=None):
    return Case(
        PEAK | yields(n),
        lambda psm, p, o: [psm.Mixture(parts(psm, p, o["x"], "m", ""), yields=[p["ns"], p["nb"]])],
        ["SUM::model(ns*Gaussian::g(x,m,s), nb*Exponential::e(x,k))"],
        n,
        bins,
    )


def product(n):
    def ours(psm, p, o):
        factors = [
            psm.Mixture(parts(psm, p, o[v], f"m{v}", v), fractions=[p[f"f{v}"]]) for v in "xyz"
        ]
        return [psm.Product(factors)]

    own = PEAK | {"f": (0.4, 0.3, 0, 1)}
    factor = "SUM::pV(fV*Gaussian::gV(V,mV,sV), Exponential::eV(V,kV))"
    commands = [*(factor.replace("V", v) for v in "xyz"), "PROD::model(px, py, pz)"]
    return Case({key + v: row for v in "xyz" for key, row in own.items()}, ours, commands, n)


def decay(n):
    def ours(psm, p, o):
        return [psm.Decay(o["t"], p["tau"], p["scale"] * o["error"], p["bias"] * o["error"])]

    table = {"tau": (1.5, 1.2, 0.1, 5), "scale": (1.1, 1.0, 0.3, 3), "bias": (0.05, 0, -1, 1)}
    command = "Decay::model(t, tau, GaussModel::r(t, bias, scale, error), SingleSided)"
    return Case(table, ours, [command], n)


def voigtian(n):
    def ours(psm, p, o):
        shapes = [psm.Voigtian(o["x"], p["m"], p["w"], p["s"]), psm.Exponential(o["x"], p["k"])]
        return [psm.Mixture(shapes, yields=[p["ns"], p["nb"]])]

    command = "SUM::model(ns*Voigtian::v(x,m,w,s), nb*Exponential::e(x,k))"
    return Case(PEAK | yields(n) | {"w": (0.6, 0.5, 0.05, 3)}, ours, [command], n)


def formula(n):
    def ours(psm, p, o):
        x = o["x"]
        bump = p["a"] * np.exp(-0.5 * ((x - p["m"]) / p["s"]) ** 2)
        return [psm.Formula(x, bump + np.sqrt(x + 1) * np.exp(p["k"] * x))]

    command = "EXPR::model('a*exp(-0.5*pow((x-m)/s,2)) + sqrt(x+1)*exp(k*x)', x, a, m, s, k)"
    return Case(PEAK | {"a": (2, 1.5, 0, 10)}, ours, [command], n)


def channels(count):
    """Of 2000 events each, with one mean for all."""

    def ours(psm, p, o):
        return [
            psm.Mixture(parts(psm, p, o["x"], "m", c), yields=[p[f"ns{c}"], p[f"nb{c}"]])
            for c in range(count)
        ]

    own = yields(2000) | {key: PEAK[key] for key in "sk"}
    table = {"m": PEAK["m"]} | {f"{key}{c}": row for c in range(count) for key, row in own.items()}
    one = "SUM::p#(ns#*Gaussian::g#(x,m,s#), nb#*Exponential::e#(x,k#))"
    states = ",".join(f"c{c}" for c in range(count))
    members = ",".join(f"c{c}=p{c}" for c in range(count))
    commands = [one.replace("#", str(c)) for c in range(count)]
    return Case(table, ours, [*commands, f"SIMUL::model(channel[{states}], {members})"], 2000)


def case(name):
    """From a name such as `decay:100000`, or `peak:10000:50` for a histogram of 50 bins."""
    function, *numbers = name.split(":")
    return globals()[function](*map(int, numbers))
