"""Yield tables, bands, pulls, ranking and plots."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from workspaces import random_workspace, small_workspace

import pystatmodel as psm

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_prefit_yields_by_hand():
    expected = psm.load_histfactory(small_workspace()).expected()["search"]
    # The slope at 0 of the odd quintic with the value, slope and curvature of the odd part at 1.
    odd = [(1.12 * np.log(1.12) ** k - 0.9 * np.log(0.9) ** k) / 2 for k in range(3)]
    theory = (15 * odd[0] - 7 * odd[1] + odd[2]) / 8
    in_bins = np.hypot(np.hypot([50 * theory, 20 * theory], [3.5, 1.25]), [2, 1.5])
    np.testing.assert_allclose(expected.counts, [55, 30])
    np.testing.assert_allclose(expected.errors, in_bins)
    assert expected.yields["signal"] == (15, 0)
    error = np.linalg.norm([70 * theory, 3.5 - 1.25, 2, 1.5])
    assert expected.yields["top"] == pytest.approx((70, error))
    assert expected.total == pytest.approx((85, error))


def test_postfit_errors_are_those_of_propagating_the_covariance():
    loaded = psm.load_histfactory(random_workspace(4))
    frozen = [p for p in loaded.parameters if p.name.startswith("free")]
    likelihood = loaded.replace({"mu": psm.Parameter("g", 1.0) ** 2}).fix(frozen).asimov()
    fit = likelihood.fit()

    def numbers(source):
        channels = likelihood.expected(source).values()
        sums = [
            [*c.yields.values(), c.total, *zip(c.counts, c.errors, strict=True)] for c in channels
        ]
        return np.concatenate(sums)

    slopes = [
        np.subtract(*(numbers(fit.values | {p: fit.values[p] + h})[:, 0] for h in (1e-5, -1e-5)))
        for p in fit.free_parameters
    ]
    jacobian = np.transpose(slopes) / 2e-5
    errors = np.sqrt(np.diag(jacobian @ fit.covariance @ jacobian.T))
    np.testing.assert_allclose(numbers(fit)[:, 1], errors, rtol=1e-6, atol=1e-8)


def test_the_table():
    assert repr(psm.load_histfactory(small_workspace()).expected()).splitlines() == [
        "Pre-fit yields",
        "",
        "sample        search",
        "--------  ----------",
        "signal            15",
        "top       70.0 ± 8.4",
        "total     85.0 ± 8.4",
        "observed          87",
    ]


def test_plots_show_the_prediction():
    likelihood = psm.load_histfactory(random_workspace(4))
    likelihood = likelihood.fix([p for p in likelihood.parameters if "free" in p.name]).asimov()
    fit = likelihood.asimov({"mu": 2}).fit()

    def total(ax):
        return ax.lines[0].get_ydata()[::2]

    for ax, source in ((fit.plot(), fit), (fit.plot(prefit=True), None), (likelihood.plot(), None)):
        wanted = np.concatenate([c.counts for c in likelihood.expected(source).values()])
        np.testing.assert_allclose(total(ax), wanted)
        assert "Uncertainty" in ax.get_legend_handles_labels()[1]
    one = fit.plot(channel="région 1", log=True, components=["sample 0"], band=False)
    np.testing.assert_allclose(total(one), likelihood.expected(fit)["région 1"].counts)
    assert one.get_legend_handles_labels()[1] == ["Post-fit", "sample 0", "Data"]
    with pytest.raises(ValueError, match="Did you mean 'région"):
        fit.plot(channel="region 1")


def test_pulls_and_ranking():
    workspace = small_workspace()
    workspace["measurements"][0]["config"]["parameters"] = [{"name": "theory", "auxdata": [0.4]}]
    fit = psm.load_histfactory(workspace).fit()
    pulls, ranking = fit.pulls(), fit.impacts("mu")
    assert list(pulls) == ["scale", "staterror_search[0]", "staterror_search[1]", "theory"]
    assert pulls["theory"] == pytest.approx(fit.values["theory"] - 0.4)
    assert pulls.errors["staterror_search[0]"] == pytest.approx(
        fit.errors["staterror_search[0]"] / 0.04
    )
    assert dict(ranking.pulls) == pytest.approx(dict(pulls))
    held = fit.likelihood.fix({"theory": fit.values["theory"] + fit.errors["theory"]}).fit()
    assert ranking.up["theory"] == pytest.approx(held.values["mu"] - fit.values["mu"], abs=1e-4)
    assert len(pulls.plot(top=3).get_yticklabels()) == 3
    assert "theory" in repr(pulls)
