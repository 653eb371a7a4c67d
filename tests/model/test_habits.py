"""What people bring from other libraries works, or is refused with the cure."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import pystatmodel as psm

x, mean = psm.Observable("x", -4, 4), psm.Parameter("mean", 0.0)
model, events = psm.Gaussian(x, mean, 1), np.random.default_rng(1).normal(size=500)
EDGES = [-4, -1, 0, 0.5, 4]


def test_positional_arguments_name_their_keyword():
    for bounds in ((0, 5), ((0, 5),)):
        with pytest.raises(TypeError, match=r"Parameter\('a', 1, bounds=\(0, 5\)\)"):
            psm.Parameter("a", 1, *bounds)
    with pytest.raises(TypeError, match=r"yields=\[m, n\]"):
        psm.Mixture([model, model], [1, 2])


def test_an_array_is_no_argument():
    column = np.array([0.2, 0.4])
    for build in (
        lambda: psm.Gaussian(x, column, 1),
        lambda: psm.Mixture([model, model], fractions=[column]),
        lambda: psm.Morph(column, {0: model, 1: model}),
        lambda: model.replace({mean: column}),
    ):
        with pytest.raises(TypeError, match="use an Observable"):
            build()


def test_quantiles_need_the_conditional_column_and_a_positive_density():
    with pytest.raises(ValueError, match="given="):
        psm.Gaussian(x, 0, psm.Observable("error")).ppf(0.3)
    with pytest.raises(ValueError, match="negative in part of its range"):
        psm.Chebyshev(x, [2]).ppf(0.3)


def test_a_fit_stands_for_its_values():
    likelihood = psm.Likelihood(model, events)
    fit = likelihood.fit()
    assert likelihood.fix(fit).nll() == pytest.approx(fit.nll)
    assert not model.fix(fit).free_parameters
    with pytest.raises(TypeError, match="parameter or its name"):
        model.fix(3)


@pytest.mark.parametrize("kind", ["bar", "step"])
def test_what_matplotlib_returns_is_a_histogram(kind):
    drawn = Figure().subplots().hist(events, EDGES, histtype=kind)
    expected = psm.Likelihood(model, np.histogram(events, EDGES)).nll()
    assert psm.Likelihood(model, drawn).nll() == expected


def test_a_density_is_a_shape_but_no_counts():
    density = np.histogram(events, EDGES, density=True)
    assert psm.Template(x, density).pdf(EDGES[:-1]) == pytest.approx(density[0])
    with pytest.raises(ValueError, match="density=True"):
        psm.Likelihood(model, density)
    with pytest.raises(ValueError, match="density=True"):
        psm.Template(x, density, uncertainty="full")
