"""Minima where the density touches zero: an angular distribution, allowed inside a triangle."""

import numpy as np
import pytest
from scipy import optimize

import pystatmodel as psm

COSINE = psm.Observable("cosine", -1, 1)
F_L, A_FB = psm.Parameter("f_l", 0.9, bounds=(0, 1)), psm.Parameter("a_fb", 0.05, bounds=(-1, 1))


def density(c, f_l, a_fb):
    return 3 / 8 * (1 - f_l) * (1 + c * c) + 3 / 4 * f_l * (1 - c * c) + a_fb * c


MODEL = psm.Formula(COSINE, density(COSINE, F_L, A_FB))


def least_over(function, lower, upper):
    found = optimize.minimize_scalar(function, bounds=(lower, upper), options={"xatol": 1e-10})
    return min(found.fun, function(lower), function(upper))


def profiled(events, f_l):
    """The density is nowhere negative if |a_fb| ≤ 3 (1 − f_l) / 4, for f_l ≥ 1/3."""
    reach = 0.75 * (1 - f_l)
    return least_over(lambda a_fb: -np.log(density(events, f_l, a_fb)).sum(), -reach, reach)


def test_minima_on_the_sides_and_in_the_corner():
    rng, places = np.random.default_rng(1), set()
    for _ in range(30):
        events = MODEL.sample(80, rng=rng)["cosine"]
        fit = psm.Likelihood(MODEL, events).fit()
        assert fit.valid
        best = least_over(lambda f_l, events=events: profiled(events, f_l), 0.4, 1)
        assert fit.nll == pytest.approx(best, abs=1e-6)
        places.add("corner" if fit.values[F_L] > 1 - 1e-6 else "side" if fit.at_bound else "inside")
    assert places == {"corner", "side", "inside"}


@pytest.mark.parametrize("seed", range(6))
def test_profile_intervals_follow_the_sides(seed):
    events = MODEL.sample(80, rng=seed)["cosine"]
    fit = psm.Likelihood(MODEL, events).fit(minos=True)
    for end in fit.minos[F_L]:
        rise = profiled(events, end) - fit.nll
        assert rise == pytest.approx(0.5, abs=1e-3) or (end > 1 - 1e-4 and rise < 0.5)


def area(path):
    return (path[:-1, 0] @ path[1:, 1] - path[1:, 0] @ path[:-1, 1]) / 2


@pytest.mark.parametrize("seed", range(3))
def test_contours_and_regions_reach_into_the_corner(seed):
    events = MODEL.sample(150, {F_L: 0.98, A_FB: 0.01}, rng=seed)["cosine"]
    likelihood = psm.Likelihood(MODEL, events)
    fit = likelihood.fit()
    (path,) = psm.ProfileLikelihood(likelihood, [F_L, A_FB]).contour(1 - np.exp(-1)).paths
    f_l, a_fb = np.meshgrid(np.linspace(0.6, 1, 301), np.linspace(-0.2, 0.2, 301))
    allowed = abs(a_fb) <= 0.75 * (1 - f_l)
    nll = -np.log(density(events, f_l[allowed, None], a_fb[allowed, None])).sum(axis=1)
    assert area(path) == pytest.approx(np.sum(nll < fit.nll + 1) * (0.4 / 300) ** 2, rel=0.02)
    if seed == 0:
        region = psm.NeymanConstruction(likelihood, [F_L, A_FB], toys=20, rng=1).region(0.9)
        assert (fit.values[F_L], fit.values[A_FB]) in region
        assert (0.96, 0.0301) not in region
