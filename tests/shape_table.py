"""Every shape of one variable, with typical ranges for its arguments. It drives tests/shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats

import pystatmodel as psm

INF = math.inf


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """`make(x, *arguments)`, on a range that cuts it off and, if it has one, on an open range."""

    make: Callable
    cut: tuple[float, float]
    #: For each argument: its least and greatest typical value, and its power of the unit of x.
    arguments: dict[str, tuple]
    open: tuple[float, float] | None = (-INF, INF)
    #: The same distribution in SciPy.
    peer: Callable | None = None
    #: Where it is not smooth, from the arguments.
    breaks: Callable = lambda *arguments: []
    #: Arguments that are fixed in fits, as the others nearly make up for them.
    fixed: tuple[str, ...] = ()
    has_unit: bool = True
    name: str = ""

    @cache  # noqa: B019
    def model(self, limits):
        """With a parameter for each argument."""
        return self.make(psm.Observable("x", *limits), *self.parameters())

    def parameters(self):
        return [
            psm.Parameter(name, value, bounds=self.arguments[name][:2])
            for name, value in self.at([0.43] * len(self.arguments)).items()
        ]

    def at(self, shares):
        """Values, each the given share of the way through its typical range."""
        pairs = zip(self.arguments.items(), shares, strict=False)
        return {name: low + share * (high - low) for (name, (low, high, _)), share in pairs}


LOCATION, SCALE = (-1, 1.5, 1), (0.5, 2, 1)
START, POWER = (0.6, 2.5, 0), (1.5, 8, 0)


def _listed(kind):
    return lambda x, *coefficients: kind(x, coefficients)


_SHAPES = [
    Shape(psm.Uniform, (-2, 3), {}, None, lambda: stats.uniform(-2, 5)),
    Shape(psm.Gaussian, (-2, 3), {"mean": LOCATION, "sigma": SCALE}, peer=stats.norm),
    Shape(
        psm.Laplace,
        (-2, 3),
        {"location": LOCATION, "scale": SCALE},
        peer=stats.laplace,
        breaks=lambda at, _: [at],
    ),
    Shape(psm.Cauchy, (-2, 3), {"location": LOCATION, "scale": SCALE}, peer=stats.cauchy),
    Shape(
        psm.StudentT,
        (-4, 6),
        {"location": LOCATION, "scale": SCALE, "dof": (0.8, 9, 0)},
        peer=lambda at, scale, dof: stats.t(dof, at, scale),
    ),
    Shape(
        psm.Exponential,
        (1, 4),
        {"slope": (-2, -0.1, -1)},
        (1, INF),
        lambda slope: stats.expon(1, -1 / slope),
    ),
    Shape(
        psm.PowerLaw, (1, 4), {"exponent": (-4, -1.5, 0)}, (1, INF), lambda k: stats.pareto(-k - 1)
    ),
    Shape(
        psm.PowerLaw,
        (0, 4),
        {"exponent": (-0.6, 3, 0)},
        None,
        lambda k: stats.powerlaw(k + 1, 0, 4),
        name="PowerLaw from 0",
    ),
    Shape(
        psm.CrystalBall,
        (-7, 3),
        {"mean": LOCATION, "sigma": SCALE, "alpha": START, "n": POWER},
        peer=lambda at, sigma, alpha, n: stats.crystalball(alpha, n, at, sigma),
        breaks=lambda at, sigma, alpha, n: [at - alpha * sigma],
    ),
    Shape(
        psm.DoubleCrystalBall,
        (-7, 8),
        {"mean": LOCATION, "sigma": SCALE, "a": START, "n": POWER, "b": START, "m": POWER},
        breaks=lambda at, sigma, a, n, b, m: [at - a * sigma, at + b * sigma],
    ),
    Shape(
        psm.BreitWigner,
        (-2, 3),
        {"mean": LOCATION, "width": SCALE},
        peer=lambda at, width: stats.cauchy(at, width / 2),
    ),
    Shape(
        psm.RelativisticBreitWigner,
        (1, 6),
        {"mass": (2, 4, 1), "width": (0.05, 1.5, 1)},
        (0, INF),
        lambda mass, width: stats.rel_breitwigner(mass / width, 0, width),
        lambda mass, _: [mass],
    ),
    Shape(psm.Voigtian, (-4, 6), {"mean": LOCATION, "width": SCALE, "sigma": SCALE}),
    Shape(
        _listed(psm.Chebyshev), (2, 5), dict.fromkeys("abc", (-0.3, 0.3, 0)), None, name="Chebyshev"
    ),
    Shape(
        _listed(psm.Polynomial),
        (-1, 2),
        {"a": (-0.2, 0.5, -1), "b": (0, 1, -2), "c": (-0.05, 0.2, -3)},
        None,
        name="Polynomial",
    ),
    Shape(
        _listed(psm.Bernstein),
        (2, 5),
        dict.fromkeys("abcd", (0.1, 3, 0)),
        None,
        fixed=("a",),
        name="Bernstein",
    ),
    Shape(
        psm.Gamma,
        (0, 5),
        {"shape": (0.4, 6, 0), "scale": SCALE},
        peer=lambda a, scale: stats.gamma(a, 0, scale),
        breaks=lambda *_: [0],
    ),
    Shape(psm.ChiSquared, (0.5, 9), {"dof": (0.8, 12, 0)}, (0, INF), stats.chi2, has_unit=False),
    Shape(
        psm.Beta,
        (0, 0.8),
        {"a": (0.5, 6, 0), "b": (0.7, 6, 0)},
        peer=stats.beta,
        breaks=lambda *_: [0, 1],
        has_unit=False,
    ),
    Shape(
        psm.LogNormal,
        (0, 5),
        {"mu": (-1, 1, 0), "sigma": (0.2, 1.5, 0)},
        peer=lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
        breaks=lambda *_: [0],
        has_unit=False,
    ),
    Shape(
        psm.Decay,
        (-1, 6),
        {"lifetime": SCALE, "sigma": (0.1, 1, 1), "bias": (-0.3, 0.3, 1)},
        peer=lambda tau, sigma, bias: stats.exponnorm(tau / sigma, bias, sigma),
    ),
    Shape(
        lambda t, *rest: psm.Decay(t, *rest, double_sided=True),
        (-3, 6),
        {"lifetime": SCALE, "sigma": (0.2, 1, 1), "bias": (-0.3, 0.3, 1)},
        name="Decay, double-sided",
    ),
    Shape(
        psm.Decay,
        (-1, 6),
        {"lifetime": SCALE},
        peer=lambda tau: stats.expon(0, tau),
        breaks=lambda _: [0],
        name="Decay, sharp",
    ),
    Shape(
        psm.Argus,
        (1, 3),
        {"m0": (2.5, 3.5, 1), "c": (-8, -0.1, 0), "p": (0.3, 2, 0)},
        breaks=lambda m0, *_: [0, m0],
        fixed=("m0",),
    ),
    Shape(
        psm.JohnsonSU,
        (-4, 6),
        {"mu": LOCATION, "lambda": SCALE, "gamma": (-1, 1, 0), "delta": (0.7, 2, 0)},
        peer=lambda mu, width, gamma, delta: stats.johnsonsu(gamma, delta, mu, width),
    ),
    Shape(
        psm.Landau,
        (-3, 12),
        {"mean": LOCATION, "sigma": SCALE},
        peer=lambda at, sigma: stats.landau(at + sigma * np.log(np.pi / 2), sigma * np.pi / 2),
    ),
    Shape(
        psm.BifurcatedGaussian,
        (-2, 3),
        {"mean": LOCATION, "left": SCALE, "right": SCALE},
        breaks=lambda at, *_: [at],
    ),
    Shape(psm.Novosibirsk, (-4, 4), {"peak": LOCATION, "width": SCALE, "tail": (-0.6, 0.6, 0)}),
    Shape(
        psm.Bukin,
        (-5, 6),
        {
            "peak": LOCATION,
            "width": SCALE,
            "xi": (-0.4, 0.4, 0),
            "left": (-0.5, -0.02, 0),
            "right": (-0.5, -0.02, 0),
        },
        breaks=lambda at, width, xi, *_: [
            at + width * math.sqrt(math.log(4)) * (xi / math.hypot(1, xi) + k) for k in (-1, 1)
        ],
    ),
    Shape(
        psm.Hypatia,
        (-7, 8),
        {
            "lambda": (-3, 1, 0),
            "zeta": (0.05, 3, 0),
            "beta": (-0.08, 0.08, -1),
            "sigma": SCALE,
            "mu": LOCATION,
            "a": START,
            "n": POWER,
            "b": START,
            "m": POWER,
        },
        breaks=lambda *a: [a[4] - a[5] * a[3], a[4] + a[7] * a[3]],
        fixed=("zeta", "beta", "n", "m"),
    ),
    Shape(
        psm.DstD0,
        (139, 160),
        {"dm0": (138, 140, 1), "c": (2, 8, 1), "a": (-2, 2, 0), "b": (0, 1, 0)},
        None,
        breaks=lambda dm0, *_: [dm0],
        fixed=("dm0", "b"),
    ),
    Shape(psm.Poisson, (1, 12), {"rate": (0.5, 15, 0)}, peer=stats.poisson, has_unit=False),
    Shape(
        lambda k, p: psm.Binomial(k, 20, p),
        (3, 12),
        {"p": (0.1, 0.8, 0)},
        peer=lambda p: stats.binom(20, p),
        has_unit=False,
        name="Binomial",
    ),
]
SHAPES = {shape.name or shape.make.__name__: shape for shape in _SHAPES}
