"""The models of RooFit's tutorials give what RooFit gives on the same data."""

import json

import numpy as np
import pytest
from composites.roofit_numbers import MEANS, NUMBERS, PROBES, TEMPLATE_EDGES, datasets
from scipy import stats

import pystatmodel as psm

DATA, KNOWN = datasets(), json.loads(NUMBERS.read_text())


def free(name, value, low, high):
    return psm.Parameter(name, value, bounds=(low, high))


def agrees(fit, known, names, sigmas=0.01, errors=0.01):
    assert fit.valid
    for name in names:
        value, error = known[name]
        assert fit.values[name] == pytest.approx(value, abs=sigmas * error), name
        assert fit.errors[name] == pytest.approx(error, rel=errors), name


def test_rf208_convolution():
    t = psm.Observable("t", -10, 30)
    landau = psm.Landau(t, free("ml", 5, -20, 20), free("sl", 1, 0.1, 10))
    model = psm.Convolution(landau, psm.Gaussian(t, 0, free("sg", 2, 0.1, 10)))
    fit = psm.Likelihood(model, DATA["t"]).fit()
    agrees(fit, KNOWN["rf208"]["fine and wide"], ["ml", "sl", "sg"])
    # With the tutorial's grid, RooFit's result is half a bin off and its tail wraps around.
    agrees(fit, KNOWN["rf208"]["tutorial"], ["ml", "sl", "sg"], sigmas=0.25)


@pytest.mark.parametrize(("names", "size"), [("x", 200), ("xy", 1000)])
@pytest.mark.parametrize("scale", [1, 2])
def test_rf707_kernel_estimates(names, size, scale):
    variables = [psm.Observable(name, 0, 20) for name in names]
    sample = {name: DATA[name][:size] for name in names}
    widths = scale * np.array(psm.KDE(variables, sample).bandwidths)
    # RooFit's standard deviation divides by n, and ours by n − 1.
    kde = psm.KDE(variables, sample, bandwidth=widths * np.sqrt(1 - 1 / size))
    found = kde.pdf({"x": PROBES, "y": np.roll(PROBES, 4)})
    np.testing.assert_allclose(
        found, KNOWN["rf707"][f"{names} {scale}"], 1e-6 if scale == 1 else 0.01
    )


def test_rf707_differs_for_wide_kernels_as_roofit_mirrors_at_the_nearer_edge_only():
    sample = DATA["x"][:200]
    width = 2 * sample.std() * (200 * 3 / 4) ** -0.2
    centres = np.r_[sample, np.where(sample < 10, 0, 40) - sample]
    heights = stats.norm.pdf(PROBES[:, None], centres, width).sum(axis=1) / 200
    np.testing.assert_allclose(heights, KNOWN["rf707"]["x 2"], 1e-6)


@pytest.mark.parametrize("kind", ["plain", "full", "lite"])
def test_rf709_barlow_beeston(kind):
    x, names = psm.Observable("x", -20, 20), ["signal", "background"]
    uncertainty = None if kind == "plain" else kind
    parts = [psm.Template(x, (DATA[n], TEMPLATE_EDGES), uncertainty=uncertainty) for n in names]
    # RooFit takes a bin's content as a height, so its scales come with the bin's width.
    yields = [free(n, 1, 0.01, 50) * (DATA[n].sum() * 1.6) for n in names]
    fit = psm.Likelihood(psm.Mixture(parts, yields=yields), DATA["events"]).fit()
    agrees(fit, KNOWN["rf709"][kind], names)


@pytest.mark.parametrize("penalty", [0, 0.5])
def test_rf619_discrete_profiling(penalty):
    x, mean = psm.Observable("x", 0, 50), free("mean", 25, 0, 50)
    backgrounds = [
        psm.Exponential(x, free("lambda1", -0.025, -0.1, -0.02)),
        psm.Chebyshev(x, [free("c0", -0.5, -1, 1), free("c1", 0.2, 0.05, 0.5)]),
    ]
    peaks = [
        psm.Gaussian(x, mean, free("sigmaG", 2, 0.1, 5)),
        psm.Landau(x, mean, free("sigmaL", 3, 1, 8)),
    ]
    first = [psm.Envelope(backgrounds, penalty), psm.Gaussian(x, mean, free("sigmaExtra", 3, 1, 6))]
    second = [
        psm.Envelope(peaks, penalty),
        psm.Exponential(x, free("lambdaExtra", -0.05, -1, -0.01)),
    ]
    likelihood = sum(
        psm.Likelihood(psm.Mixture(parts, fractions=[free(name, 0.5, 0, 1)]), DATA[name])
        for name, parts in (("first", first), ("second", second))
    )
    profile = psm.ProfileLikelihood(likelihood, mean)
    ours = np.array([profile.profile(value) / 2 for value in MEANS])
    # RooFit leaves out the penalty of a choice inside a sum, so it is added here.
    penalised = KNOWN["rf619"]["fixed"] + penalty * np.array([3, 3, 4, 4])
    theirs = penalised.min(axis=1) if penalty else np.array(KNOWN["rf619"]["choosing"])
    np.testing.assert_allclose(ours - ours[2], theirs - theirs[2], atol=2e-3)
