"""Random likelihoods with known true values, at scales from 1e-9 to 1e9."""

import numpy as np

import pystatmodel as psm


class Composer:
    """Builds one random likelihood. Parameters start a little off the values in `truth`."""

    def __init__(self, seed):
        self.rng, self.truth, self.constraints = np.random.default_rng(seed), {}, []

    def chance(self, probability):
        return self.rng.random() < probability

    def parameter(self, low, high, unit=1.0, origin=0.0):
        """True in (low, high), in this unit. The parameter itself may have any other scale."""
        value, span = self.rng.uniform(low, high), high - low
        start = value + 0.15 * span * self.rng.uniform(-1, 1)
        ends = [low - 2 * span if low <= 0 else low / 10, high + 2 * span]
        own = 10.0 ** self.rng.integers(-9, 10) if self.chance(0.2) else 1.0
        convert = lambda v: (origin + unit * v) / own  # noqa: E731
        bounds = convert(ends[0]), None if self.chance(0.3) else convert(ends[1])
        p = psm.Parameter(f"p{len(self.truth)}", convert(start), bounds=bounds)
        self.truth[p.name] = convert(value)
        if self.chance(0.15):
            self.constraints.append(psm.GaussianConstraint(p, p.value, span * unit / own / 10))
        return p * own

    def observable(self, name):
        width = 10.0 ** self.rng.integers(-9, 10)
        lower = width * self.rng.choice([0, -0.5, 1, 100])
        return psm.Observable(name, lower, lower + width)

    def peak(self, x, place, stretch=1):
        width = x.upper - x.lower
        mean = self.parameter(place - 0.02, place + 0.02, width, x.lower)
        sigma = self.parameter(0.02, 0.04, width) * stretch
        return [
            lambda: psm.Gaussian(x, mean, sigma),
            lambda: psm.BreitWigner(x, mean, sigma),
            lambda: psm.Voigtian(x, mean, 0.02 * width, sigma),
            lambda: psm.CrystalBall(x, mean, sigma, self.parameter(0.8, 1.2), 4),
            lambda: psm.DoubleCrystalBall(x, mean, sigma, self.parameter(1, 1.4), 5, 1.5, 3),
            lambda: psm.Formula(x, 1 / np.cosh((x - mean) / sigma) ** 2),
        ][self.rng.integers(6 if isinstance(stretch, int) else 2)]()

    def background(self, x):
        width = x.upper - x.lower
        return [
            lambda: psm.Uniform(x),
            lambda: psm.Exponential(x, self.parameter(-3, -1, 1 / width)),
            lambda: psm.Chebyshev(x, [self.parameter(-0.3, 0.3), self.parameter(-0.1, 0.1)]),
            lambda: psm.Product(
                [
                    psm.Exponential(x, self.parameter(-3, -1, 1 / width)),
                    psm.Formula(x, 0.5 + (x - x.lower) / width),
                ]
            ),
        ][self.rng.integers(4)]()

    def model(self, x, y):
        kind = self.rng.choice(["one", "independent", "conditional"], p=[0.6, 0.25, 0.15])
        stretch = 1 + (y - y.lower) / (y.upper - y.lower) if kind == "conditional" else 1
        signal, background = self.peak(x, 0.3, stretch), self.background(x)
        if self.chance(0.3):
            second = self.peak(x, 0.75)
            signal = psm.Mixture([signal, second], fractions=[self.parameter(0.5, 0.6)])
        if kind != "one":
            signal = psm.Product([signal, self.peak(y, 0.5) if kind[0] == "i" else psm.Uniform(y)])
            background = psm.Product([self.background(y), background])
        if self.chance(0.3):
            return psm.Mixture([signal, background], fractions=[self.parameter(0.4, 0.5)])
        return psm.Mixture([signal, background], yields=[self.parameter(4e3, 6e3) for _ in "sb"])

    def channel(self, index):
        x, y = self.observable(f"x{index}"), self.observable(f"y{index}")
        model = self.model(x, y)
        values = {p: self.truth[p.name] for p in model.parameters}
        data = model.sample(None if model.yield_ is not None else 10_000, values, rng=self.rng)
        edges, ranges = np.linspace(x.lower, x.upper, 41), None
        if self.chance(0.3):
            ranges = {x: [(edges[1], edges[20]), (edges[23], edges[40])]}
        if self.chance(0.35):
            bins = [edges if v is x else np.linspace(y.lower, y.upper, 25) for v in model.variables]
            data = np.histogramdd([data[v.name] for v in model.variables], bins)
        elif self.chance(0.15):
            weights = self.rng.uniform(0.5, 1.5, len(data[x.name]))
            return psm.Likelihood(model, data, ranges=ranges, weights=weights)
        return psm.Likelihood(model, data, ranges=ranges)


def composition(seed):
    """(likelihood, true values)."""
    composer = Composer(seed)
    channels = [composer.channel(k) for k in range(composer.rng.choice([1, 1, 1, 2]))]
    return psm.SimultaneousLikelihood(channels, constraints=composer.constraints), composer.truth


def asimov_miss(seed):
    """How far, in errors, the fit to Asimov data ends from the truth."""
    likelihood, truth = composition(seed)
    fit = likelihood.asimov(truth).fit()
    return max(abs(fit.values[p] - truth[p]) / fit.errors[p] for p in fit.errors)
