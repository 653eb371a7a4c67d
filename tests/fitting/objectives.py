"""Objectives written by hand, with derivatives from second-order jets."""

import numpy as np
from scipy import special

from pystatmodel.fitting import Objective, Smoothness


class Jet:
    """A value with its gradient and Hessian in trailing axes."""

    __array_ufunc__ = None

    def __init__(self, v, g, h):
        self.v, self.g, self.h = v, g, h

    def apply(self, value, first, second):
        first, second = np.asarray(first)[..., None], np.asarray(second)[..., None, None]
        outer = self.g[..., :, None] * self.g[..., None, :]
        return Jet(value, first * self.g, first[..., None] * self.h + second * outer)

    def __add__(self, other):
        if isinstance(other, Jet):
            return Jet(self.v + other.v, self.g + other.g, self.h + other.h)
        return Jet(self.v + other, self.g, self.h)

    def __mul__(self, other):
        if not isinstance(other, Jet):
            other = np.asarray(other, dtype=float)
            return Jet(self.v * other, self.g * other[..., None], self.h * other[..., None, None])
        cross = self.g[..., :, None] * other.g[..., None, :]
        a, b = self * other.v, other * self.v
        return Jet(a.v, a.g + b.g, a.h + b.h + cross + cross.swapaxes(-1, -2))

    def __pow__(self, k):
        if k == 2:
            return self * self
        return self.apply(self.v**k, k * self.v ** (k - 1), k * (k - 1) * self.v ** (k - 2))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1.0

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1.0

    def __rtruediv__(self, other):
        return self**-1.0 * other

    def total(self):
        shape, n = self.v.shape, self.g.shape[-1]
        g, h = np.broadcast_to(self.g, (*shape, n)), np.broadcast_to(self.h, (*shape, n, n))
        return Jet(*(part.sum(axis=1, keepdims=True) for part in (self.v, g, h)))


def log(x):
    return x.apply(np.log(x.v), 1 / x.v, -1 / x.v**2)


def exp(x):
    return x.apply(*[np.exp(x.v)] * 3)


def cos(x):
    return x.apply(np.cos(x.v), -np.sin(x.v), -np.cos(x.v))


def absolute(x):
    return x * np.sign(x.v)


def normal_cdf(x):
    density = np.exp(-(x.v**2) / 2) / np.sqrt(2 * np.pi)
    return x.apply(special.ndtr(x.v), density, -x.v * density)


def poisson(rate, count):
    """−ln P(count | rate), less its constant; undefined for a negative rate."""
    value = np.where(rate.v < 0, np.nan, rate.v - special.xlogy(count, rate.v))
    ratio = np.where(count > 0, count / rate.v, 0.0)
    return rate.apply(value, 1 - ratio, np.where(count > 0, ratio / rate.v, 0.0))


class Function(Objective):
    """`formula(*parameters)`, or `formula(data[which], *parameters)`; a name maps to its start,
    or to (start, lower, upper)."""

    def __init__(self, formula, data=None, events=1.0, smoothness=Smoothness.EXACT, **parameters):
        self.formula, self.data, self.events, self.smoothness = formula, data, events, smoothness
        self.names = tuple(parameters)
        table = [p if isinstance(p, tuple) else (p, -np.inf, np.inf) for p in parameters.values()]
        self.start, self.lower, self.upper = np.array(table, dtype=float).reshape(-1, 3).T
        self.evaluations = 0

    def jet(self, points, which):
        count, n = points.shape
        self.evaluations += count
        jets = [Jet(points[:, k, None], np.eye(n)[k], np.zeros((n, n))) for k in range(n)]
        if self.data is not None:
            jets.insert(0, self.data[np.zeros(count, dtype=int) if which is None else which])
        with np.errstate(all="ignore"):
            return self.formula(*jets)

    def hessian(self, points, which=None):
        with np.errstate(all="ignore"):
            total = self.jet(points, which).total()
        return np.where(np.isfinite(total.v), total.v, np.inf)[:, 0], total.g[:, 0], total.h[:, 0]

    def gradient(self, points, which=None):
        return self.hessian(points, which)[:2]

    def value(self, points, which=None):
        return self.hessian(points, which)[0]


class Events(Function):
    """A formula with one term for each event, so that it has an information and a subsample."""

    def __init__(self, formula, data, **keywords):
        data = np.atleast_2d(data)
        super().__init__(formula, data, events=data.shape[1], **keywords)

    def information(self, points, which=None):
        scores = self.jet(points, which).g
        self.evaluations -= len(points)
        with np.errstate(all="ignore"):
            return *self.gradient(points, which), np.einsum("bei,bej->bij", scores, scores)


def peak(data, **changes):
    """A Gaussian on an exponential in [5, 6], extended."""
    n = np.shape(data)[-1]

    def formula(x, mu, sigma, slope, ns, nb):
        norm = (normal_cdf((6 - mu) / sigma) - normal_cdf((5 - mu) / sigma)) * sigma
        signal = exp(((x - mu) / sigma) ** 2 * -0.5) * (ns / norm / np.sqrt(2 * np.pi))
        background = exp(slope * (x - 5)) * (nb * slope / (exp(slope) - 1))
        return (ns + nb) / n - log(signal + background)

    parameters = {
        "mu": (5.27, 5.2, 5.4),
        "sigma": (0.04, 0.005, 0.1),
        "slope": (-1.0, -10.0, -0.01),
        "ns": (0.3 * n, 0.0, 2.0 * n),
        "nb": (0.7 * n, 0.0, 2.0 * n),
    }
    return Events(formula, data, **(parameters | changes))


def peak_events(rng, shape, share=0.2):
    background = 5 - np.log1p(rng.random(shape) * np.expm1(-2.0)) / 2
    return np.where(rng.random(shape) < share, rng.normal(5.28, 0.03, shape), background)
