"""Likelihoods with several minima, against scans and against fits from many starts."""

import numpy as np
import pytest
from workspaces import random_workspace, sbottom

import pystatmodel as psm
from pystatmodel.fitting import minimise
from pystatmodel.fitting.objective import SYSTEMATIC_GRID


def two_wells(alpha, **options):
    even = psm.HistoSys(alpha, down=[130, 102], up=[130, 98])
    return psm.HistFactory(
        psm.Channel("a", [135, 110], psm.Sample("s", [100, 100], even)), **options
    )


@pytest.mark.parametrize(
    "build",
    [
        two_wells,
        lambda a: two_wells(2 * a),
        lambda a: two_wells(a).replace({a: 1.5 * a + 0.1}),
        lambda a: two_wells(a, unconstrained=[a]),
        lambda a: two_wells(a, constraints=[psm.GaussianConstraint(a, 0, 0.6)]),
        lambda a: two_wells(a) + two_wells(a),
        lambda a: two_wells(a) + psm.Likelihood(psm.Gaussian(psm.Observable("x"), a, 5), [0.1]),
    ],
)
def test_the_lower_of_two_wells_is_found(build):
    """Both variations raise the first bin; the second prefers the sign that the start has not."""
    likelihood = build(psm.Parameter("alpha", 0.5, bounds=(-5, 5)))
    grid = np.linspace(-2, 2, 4001)[:, None]
    best = grid[likelihood.objective.value(grid).argmin(), 0]
    assert best < -0.5
    assert likelihood.fit().values["alpha"] == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_floors_are_the_poisson_tangents_plus_the_constraints(seed):
    likelihood = psm.load_histfactory(random_workspace(seed)).fix({"c": 0.4})
    objective, term = likelihood.objective, likelihood.terms[0]
    point = objective.start + np.random.default_rng(seed).uniform(0, 0.1, len(objective.start))
    point[likelihood.index("b")] = -1.3

    def expected(k, value):
        return term.expected_counts(likelihood.values_at(point) | {objective.free[k]: value})

    for k, floor in zip(objective.systematics, objective.floors(point[None], None)[0], strict=True):
        now, distances = expected(k, point[k]), SYSTEMATIC_GRID - point[k]
        slopes = (expected(k, point[k] + 1e-5) - expected(k, point[k] - 1e-5)) / 2e-5
        bends = [expected(k, x) - now for x in SYSTEMATIC_GRID] - np.outer(distances, slopes)
        wanted = bends @ (1 - term.counts[0] / now) + distances**2 / 2
        assert floor == pytest.approx(wanted, abs=1e-5)


def test_a_well_at_the_end_of_a_soft_valley_is_found():
    patch = sbottom("RegionC/patch.sbottom_600_595_60.json")
    likelihood = psm.load_histfactory(sbottom("RegionC/BkgOnly.json"), [patch]).fix({"mu_SIG": 1})
    scan = [likelihood.fix({"ttbar_ISR_Up": value}).fit().nll for value in (0, 0.2, 0.8)]
    assert scan[1] > scan[0] > scan[2] + 0.05
    assert likelihood.fit().nll < scan[2]


def test_systematics_change_sides_together():
    """The reference is pyhf's CLs, minimised tightly, with our minima among its starts."""
    patch = sbottom("RegionC/patch.sbottom_600_595_60.json")
    likelihood = psm.load_histfactory(sbottom("RegionC/BkgOnly.json"), [patch])
    assert psm.HypoTest(likelihood, "mu_SIG").cls(1).cls * 1e26 == pytest.approx(1.1258, rel=1e-3)


def test_no_random_start_beats_the_fit_of_a_toy():
    patch = sbottom("RegionA/patch.sbottom_1300_205_60.json")
    likelihood = psm.load_histfactory(sbottom("RegionA/BkgOnly.json"), [patch])
    fit, rng, toys, tries = likelihood.fit(), np.random.default_rng(3), 40, 4
    objective = likelihood.toys(fit.values, toys, rng).objective
    found = minimise(objective, np.tile(fit.minimum.point, (toys, 1)), np.arange(toys))
    starts, columns = np.repeat(found.points, tries, axis=0), list(objective.systematics)
    starts[:, columns] = rng.normal(size=(len(starts), len(columns)))
    others = minimise(objective, starts, np.repeat(np.arange(toys), tries))
    assert found.converged.all()
    assert (np.repeat(found.values, tries) < others.values + 1e-4).all()
