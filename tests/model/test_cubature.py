"""Asimov data fit back to the truth, also where no points resolve the density."""

import pytest

import pystatmodel as psm
from pystatmodel import Observable

CUT = [Observable("x", 0.1, 0.6), Observable("y", 0.05, 0.5), Observable("z", 0.1, 0.7)]
CASES = {
    "cut Dirichlet": (lambda *a: psm.Dirichlet(CUT, a), (2, 1.5, 3)),
    "sparse Dirichlet": (lambda *a: psm.Dirichlet([*map(Observable, "xyz")], a), (0.03, 1, 0.03)),
    "implicit fraction": (lambda *a: psm.Dirichlet([*map(Observable, "xy")], a), (0.1, 1, 0.1)),
    "pole at one": (lambda *a: psm.Beta(Observable("x", 0, 1), *a), (2, 0.1)),
    "pole at zero": (lambda *a: psm.Gamma(Observable("x", 0, 5), *a), (0.03, 1)),
}


def likelihood_of(make, truth):
    model = make(*(psm.Parameter(f"a{k}", a, bounds=(1e-3, 99)) for k, a in enumerate(truth)))
    return psm.Likelihood(model, model.sample(3000, rng=1))


@pytest.mark.parametrize(("make", "truth"), CASES.values(), ids=CASES)
def test_asimov_data_are_unbiased(make, truth):
    fit = likelihood_of(make, truth).asimov().fit()
    for p in fit.free_parameters:
        assert fit.values[p] == pytest.approx(p.value, abs=0.002 * fit.errors[p])


def test_a_pole_that_rounding_hides_is_refused():
    with pytest.raises(ValueError, match="within rounding of a pole"):
        likelihood_of(CASES["pole at one"][0], (2, 0.01)).asimov()
