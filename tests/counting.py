"""Small likelihoods whose tests and intervals are known in closed form."""

from search_data import search_events

import pystatmodel as psm

n, x = psm.Observable("n"), psm.Observable("x")
s = psm.Parameter("s", 1.0, bounds=(0, None))


def count(observed, background):
    """A Poisson count of s + background."""
    return psm.Likelihood(psm.Poisson(n, s + background), observed)


def measurement(observed, mean=s):
    """One unit Gaussian measurement."""
    return psm.Likelihood(psm.Gaussian(x, mean, 1), observed)


def uncertain_count(observed, background, error):
    b = psm.Parameter("b", background, bounds=(0, None))
    constraint = psm.GaussianConstraint(b, background, error)
    return psm.Likelihood(psm.Poisson(n, s + b), observed, constraints=[constraint])


def on_off(on, off, ratio=1, start=None):
    """Counts of s + b and of ratio · b."""
    b = psm.Parameter("b", start or max(off, 1) / ratio, bounds=(0, None))
    sideband = psm.Likelihood(psm.Poisson(psm.Observable("m"), ratio * b), off)
    return psm.Likelihood(psm.Poisson(n, s + b), on) + sideband


def bump(signal, background=500, *, floating=False, seed=1):
    """A peak of width 0.2 at 4 on a falling background from 0 to 10."""
    m = psm.Observable("m", 0, 10)
    mass = psm.Parameter("mass", 4, bounds=(1, 9), fixed=not floating)
    b = psm.Parameter("b", background, bounds=(0, None))
    slope = psm.Parameter("slope", -0.2, bounds=(-3, 3))
    model = psm.Mixture([psm.Gaussian(m, mass, 0.2), psm.Exponential(m, slope)], yields=[s, b])
    return psm.Likelihood(model, model.sample(values={s: signal}, rng=seed))


def search(events=1000):
    """The unbinned search that is compared with RooStats; its parameter of interest is "ns"."""
    m, mass = psm.Observable("m", 5, 6), psm.Parameter("mass", 5.28, bounds=(5.1, 5.9), fixed=True)
    ns = psm.Parameter("ns", 20, bounds=(0, 200 * (events / 1000) ** 0.5))
    nb = psm.Parameter("nb", events, bounds=(0, 5 * events))
    falling = psm.Exponential(m, psm.Parameter("slope", -2, bounds=(-10, 0)))
    model = psm.Mixture([psm.Gaussian(m, mass, 0.03), falling], yields=[ns, nb])
    return psm.Likelihood(model, search_events(events))
