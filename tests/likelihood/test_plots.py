"""The numbers in the pictures, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

import pystatmodel as psm

X, Y = psm.Observable("x", 0, 10, unit="GeV", label="$m$"), psm.Observable("y", 0, 4)
TAG = psm.Category("tag", {"plus": 1, "minus": -1})
MU = psm.Parameter("mu", 5, bounds=(3, 7))
S, B = (psm.Parameter(name, 1000, bounds=(0, None)) for name in "sb")
PEAK, FLAT = psm.Gaussian(X, MU, 0.5), psm.Uniform(X)
MODEL = psm.Mixture({"peak": PEAK, "flat": FLAT}, yields=[S, B])
DATA = MODEL.sample(rng=1)


def fitted(model, data=None, **options):
    return psm.Likelihood(model, model.sample(rng=1) if data is None else data, **options).fit()


def curve(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata().T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax):
    return np.array(ax.containers[0].lines[0].get_data(), dtype=float)


def pulls(ax):
    panel = next(other for other in ax.figure.axes if other.get_label() == "pulls")
    return panel.patches[-1].get_data().values


def test_events_curves_pulls_and_labels():
    fit = fitted(MODEL, DATA)
    s, b, mu = (fit.values[p] for p in (S, B, MU))
    ax = fit.plot(bins=20)
    counts, edges = np.histogram(DATA["x"], 20, (0, 10))
    assert points(ax)[1] == pytest.approx(counts)
    x, total = curve(ax, "Fit")
    assert curve(ax, "peak")[1] == pytest.approx(0.5 * s * stats.norm.pdf(x, mu, 0.5))
    assert total == pytest.approx(curve(ax, "peak")[1] + 0.05 * b)
    expected = s * np.diff(stats.norm.cdf(edges, mu, 0.5)) + 0.05 * b
    deviance = 2 * (expected - counts + counts * np.log(counts / expected))
    assert pulls(ax) == pytest.approx(np.sign(counts - expected) * np.sqrt(deviance), abs=1e-6)
    assert (ax.get_ylabel(), ax.figure.axes[1].get_xlabel()) == ("Events / 0.5 GeV", "$m$ [GeV]")
    assert legend(ax) == ["Data", "Fit", "peak", "flat"]
    assert fit.plot(log=True, pulls=False, components=False).get_yscale() == "log"


def test_sidebands_lose_no_event_and_the_curve_crosses_the_gap():
    events = [0, 1, 2, 2, 8, 9, 10, 5]
    fit = fitted(FLAT.extended(B), events, ranges={X: [(0, 2), (8, 10)]})
    ax = fit.plot(bins=10)
    assert points(ax)[1] == pytest.approx([1, 3, *[np.nan] * 6, 1, 2], nan_ok=True)
    assert curve(ax, "Fit")[1] == pytest.approx(7 / 4)
    (gap,) = ax.patches
    assert (gap.get_x(), gap.get_width(), gap.get_label()) == (2, 6, "Left out")
    assert not pulls(ax)[2:8].any()


@pytest.mark.parametrize("extended", [True, False])
def test_a_binned_model_crosses_the_gap(extended):
    model = psm.Mixture({"peak": PEAK, "flat": FLAT}, yields=[S, B]).fix({MU: 5})
    model = model if extended else psm.Mixture(model.components, fractions=[S / 2000])
    counts, edges = np.histogram(DATA["x"], 10, (0, 10))
    fit = fitted(model, (counts, edges), ranges={X: [(1, 5), (7, 10)]})
    ax = fit.plot(band=True)
    shares = np.diff(model.cdf(edges, fit.values))
    scale = np.delete(counts, [0, 5, 6]).sum() / np.delete(shares, [0, 5, 6]).sum()
    assert curve(ax, "Fit")[1, ::2] == pytest.approx(scale * shares[1:], rel=1e-4)
    assert curve(ax, "peak")[1] + curve(ax, "flat")[1] == pytest.approx(curve(ax, "Fit")[1])
    assert np.isnan(points(ax)[1]).tolist() == [k in (5, 6) for k in range(1, 10)]


def band(ax):
    return next(c for c in ax.collections if c.get_label() == "Uncertainty").get_paths()[0].vertices


def test_bands_stay_within_what_is_possible():
    assert band(fitted(FLAT.extended(B), [1.0, 2]).plot(band=3))[:, 1].min() == 0
    model = psm.Binomial(Y, 1, psm.Parameter("top", 0.9, bounds=(0, 1)) * X / 10)
    fit = fitted(model, model.sample(given={"x": np.linspace(1, 10, 30)}, rng=1))
    assert np.ptp(band(fit.plot(band=20))[:, 1]) == 1


def test_a_second_fit_takes_the_scale_of_the_first_and_its_own_colour():
    model = psm.Product([FLAT, psm.Uniform(Y)]).extended(B)
    fit = fitted(model)
    ax = fit.plot(ranges={Y: (0, 1)}, bins=5, label="low")
    fit.plot(ax, ranges={Y: (1, 4)}, bins=20, label="high", color="red")
    assert curve(ax, "high")[1] == pytest.approx(fit.values[B] * 0.75 / 5)
    assert (ax.get_ylabel(), ax.get_title()) == ("Events / 2 GeV", "0 ≤ y ≤ 1; 1 ≤ y ≤ 4")
    assert legend(ax) == ["Data", "low", "high", "Data: high"]
    assert ax.containers[1][0].get_color() == "red"


@pytest.mark.parametrize(
    "options",
    [{"bins": b} for b in (0, 10**9, "auto", 2.5, [1, np.inf], [2, 1])]
    + [{"band": b} for b in (-1, "yes", np.nan)]
    + [{"observable": (X, Y)}, {"ax": 3}, {"ranges": (4, 4)}, {"ranges": (20, 30)}],
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fitted(MODEL, DATA).plot(**options)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 100), min_size=4, max_size=4, unique=True).map(sorted),
    st.none() | st.integers(1, 60),
)
def test_any_sidebands_and_bins_show_every_fitted_event(ends, bins):
    events, ends = np.arange(101) / 10, np.array(ends) / 10
    fit = fitted(FLAT.extended(B), events, ranges={X: ends.reshape(2, 2)})
    ax = fit.plot(bins=bins)
    heights, edges, _ = ax.figure.axes[1].patches[-1].get_data()
    widths = np.diff(edges) if ax.get_ylabel() == "Events / GeV" else np.ones(len(heights))
    assert np.nansum(points(ax)[1] * widths) == pytest.approx(len(fit.likelihood.data["x"]))
    pyplot.close(ax.figure)


def test_band_is_the_propagated_error():
    fit = fitted(MODEL, DATA)
    ax = fit.plot(bins=10, band=2)
    x = curve(ax, "Fit")[0]
    density = S * np.exp(-2 * (x - MU) ** 2) / np.sqrt(np.pi / 2) + B / 10
    value, error = fit.propagate(density)
    assert band(ax)[1 : len(x) + 1, 1] == pytest.approx(value - 2 * error, rel=1e-4)


def test_weighted_error_bars():
    ax = fitted(FLAT.extended(B), [1, 2, 7], weights=[3, 4, 2]).plot(bins=2)
    bars = np.array(ax.containers[0].lines[2][0].get_segments())[:, :, 1]
    assert bars == pytest.approx(np.array([[2, 12], [0, 4]]))


def test_slice_of_two_dimensions_binned_and_unbinned():
    parts = [psm.Product([PEAK, psm.Exponential(Y, -1)]), psm.Product([FLAT, psm.Uniform(Y)])]
    model = psm.Mixture(dict(zip("sb", parts, strict=True)), yields=[S, B])
    data = model.sample(rng=1)
    histogram = np.histogram2d(data["x"], data["y"], (10, 4), ((0, 10), (0, 4)))
    for source, options in ((data, {"bins": 4}), (histogram, {})):
        fit = fitted(model, source)
        ax = fit.plot(observable="y", ranges={X: (4, 6)}, **options)
        assert points(ax)[1] == pytest.approx(histogram[0][4:6].sum(axis=0))
        assert curve(ax, "b")[1] == pytest.approx(fit.values[B] * 0.2 / 4)
        assert ax.get_title() == "4 ≤ x ≤ 6"
        assert abs(pulls(ax)).max() < 3


def test_per_category():
    asymmetry = psm.Parameter("a", 0.3, bounds=(-1, 1))
    model = psm.Formula([X, TAG], 1 + asymmetry * TAG * X / 10).extended(S)
    fit = fitted(model)
    x, total = curve(fit.plot(ranges={TAG: "minus"}, bins=10), "Fit")
    assert total == pytest.approx(fit.values[S] * (1 - fit.values["a"] * x / 10) / 20)
    ax = fit.plot(observable=TAG)
    assert points(ax)[1, 0] == np.sum(fit.likelihood.data["tag"] == "plus")


@pytest.mark.parametrize("events", [300, 30_000])
def test_conditional_model_is_averaged_over_the_events(events):
    widths = np.random.default_rng(2).uniform(0.2, 0.6, events)
    model = psm.Gaussian(X, MU, psm.Observable("e"))
    fit = fitted(model, model.sample(given={"e": widths}, rng=1))
    x, total = curve(fit.plot(bins=10), "Fit")
    expected = stats.norm.pdf(x[::20, None], fit.values[MU], widths).sum(axis=1)
    assert total[::20] == pytest.approx(expected, abs=1e-4 * expected.max())


def test_average_over_two_conditional_observables():
    shifts, widths = np.random.default_rng(2).uniform(0.2, 0.8, (2, 100_000))
    model = psm.Gaussian(X, MU + psm.Observable("d"), psm.Observable("e"))
    fit = fitted(model, model.sample(given={"d": shifts, "e": widths}, rng=1))
    x, total = curve(fit.plot(observable=X, bins=10), "Fit")
    expected = stats.norm.pdf(x[::20, None], fit.values[MU] + shifts, widths).sum(axis=1)
    assert total[::20] == pytest.approx(expected, abs=1e-3 * expected.max())


def test_components_of_nested_mixtures_and_products():
    double = psm.Mixture({"core": PEAK, "tail": psm.Gaussian(X, MU, 1)}, fractions=[0.6])
    nested = psm.Mixture({"signal": double, "flat": FLAT}, fractions=[0.5])
    assert legend(nested.plot()) == ["Total", "signal: core", "signal: tail", "flat"]
    assert legend(nested.plot(components=["signal", "tail"])) == ["Total", "signal", "signal: tail"]
    with pytest.raises(ValueError, match="Did you mean 'signal'"):
        nested.plot(components=["signl"])
    # With an efficiency x, the flat part's density is x / 50, and both parts have the same mean.
    for other, flat in (
        (psm.Uniform(Y), lambda x: 0.05 + 0 * x),
        (psm.Formula(X, X), lambda x: x / 100),
    ):
        ax = psm.Product([other, nested]).plot(observable=X)
        x, total = curve(ax, "Total")
        assert curve(ax, "flat")[1] == pytest.approx(flat(x))
        assert sum(curve(ax, name)[1] for name in legend(ax)[1:]) == pytest.approx(total)


def test_narrow_peak_and_infinite_range():
    model = psm.Mixture([psm.Gaussian(X, 3.21, 1e-5), FLAT], fractions=[0.01])
    assert curve(model.plot(), "Total")[1].max() == pytest.approx(model.pdf(3.21), rel=0.01)
    low, high = psm.Gaussian(psm.Observable("x"), 1e6, 2).plot().get_xlim()
    assert -12 < low - 1e6 < -6 and 6 < high - 1e6 < 12


def test_pole_does_not_flatten_the_picture():
    for model in (
        psm.Gamma(X, 0.5, 2),
        psm.Gamma(psm.Observable("x"), 0.5, 2),
        psm.Beta(X, 0.5, 0.5),
    ):
        assert model.plot().get_ylim()[1] < 10


def test_counts():
    model = psm.Poisson(psm.Observable("n"), MU)
    ax = fitted(model, 4).plot()
    edges, heights = curve(ax, "Fit")
    assert heights[::2] == pytest.approx(stats.poisson.pmf(edges[::2] + 0.5, 4), abs=1e-6)
    assert curve(ax, "Observed")[0, 0] == 4
    events = model.sample(500, rng=1)["n"]
    n, counts = points(fitted(model, events).plot())
    assert counts == pytest.approx([np.sum(events == k) for k in n]) and counts.sum() == 500


def test_regression():
    y, error, slope = psm.Observable("y"), psm.Observable("e"), psm.Parameter("slope", 1)
    data = {"x": [1.0, 2, 3], "y": [2.0, 3, 7], "e": [0.5, 1, 2]}
    fit = fitted(psm.Gaussian(y, slope * X, error), data)
    ax = fit.plot(band=True)
    x, line = curve(ax, "Fit")
    assert line == pytest.approx(fit.values[slope] * x)
    residuals = (data["y"] - fit.values[slope] * np.array(data["x"])) / data["e"]
    assert ax.figure.axes[1].lines[-1].get_ydata() == pytest.approx(residuals)
    same = psm.GaussianLikelihood(data["y"], slope * np.array(data["x"]), np.square(data["e"]))
    ax = same.fit().plot(x=data["x"], band=True)
    assert ax.figure.axes[1].lines[-1].get_ydata() == pytest.approx(residuals)


def test_efficiency_is_drawn_in_bins():
    cut, top = psm.Category("cut", ["fail", "pass"]), psm.Parameter("top", 0.8, bounds=(0, 1))
    rate = top * X / 10
    for model in (
        psm.Formula(cut, cut.select({"pass": rate, "fail": 1 - rate})),
        psm.Binomial(Y, 1, rate),
    ):
        fit = fitted(model, model.sample(given={"x": np.linspace(0.1, 10, 4000)}, rng=1))
        ax = fit.plot()
        x, line = curve(ax, "Fit")
        assert line == pytest.approx(fit.values[top] * x / 10)
        x, share = points(ax)
        assert len(x) < 100 and share == pytest.approx(0.08 * x, abs=0.2)


def test_asimov_data_have_no_pulls():
    assert pulls(psm.Likelihood(MODEL, DATA).asimov().fit().plot()) == pytest.approx(0, abs=1e-3)


def test_channels():
    channels = {
        "events": psm.Likelihood(MODEL, DATA, constraints=[psm.GaussianConstraint(MU, 5, 1)]),
        "bins": psm.Likelihood(MODEL, np.histogram(DATA["x"], 5, (0, 10))),
        "external": psm.ExternalLikelihood(lambda mu: (mu - 5) ** 2, [MU]),
    }
    fit = psm.SimultaneousLikelihood(channels).fit()
    assert [ax.get_title() for ax in fit.plot().figure.axes[:2]] == ["events", "bins"]
    own = pyplot.subplots(1, 2)[1]
    assert fit.plot(own[0], channel="bins") is own[0] and points(own[0]).shape == (2, 5)
    with pytest.raises(ValueError, match="2 channels"):
        fit.plot(own[1])
    with pytest.raises(ValueError, match="Did you mean 'bins'"):
        fit.plot(channel="bin")
    with pytest.raises(TypeError, match="no data to draw"):
        fit.plot(channel="external")


def test_options_reach_the_channels_that_have_them():
    line = psm.GaussianLikelihood([4, 5, 6], MU, 1)
    histogram = psm.Likelihood(MODEL, np.histogram(DATA["x"], 5, (0, 10)))
    fit = (psm.Likelihood(MODEL, DATA) + histogram + line).fit()
    axes = fit.plot(bins=7, x=[2, 4, 8], stacked=True).figure.axes
    assert [len(points(ax)[0]) for ax in axes[:2]] == [7, 5]
    assert points(axes[2])[0].tolist() == [2, 4, 8]


def test_failed_and_empty_fits_are_drawn():
    with pytest.warns(psm.FitWarning):
        fit = fitted(MODEL.replace({B: B + psm.Parameter("twin", 1)}), DATA)
    assert "Invalid fit" in legend(fit.plot())
    with pytest.raises(ValueError, match="needs a valid fit"):
        fit.plot(band=True)
    assert not points(fitted(FLAT.extended(B), []).plot())[1].any()


@pytest.mark.parametrize("binned", [True, False])
def test_uncertain_templates_are_drawn_with_their_factors(binned):
    edges, counts = np.linspace(0, 10, 5), np.array([100, 400, 100, 300])
    exact = psm.Template(X, ([1, 1, 1, 1], edges))
    rough = psm.Template(X, ([1, 9, 3, 2], edges), uncertainty="full")
    model = psm.Mixture({"rough": rough, "exact": exact}, yields=[S, 200])
    fit = fitted(model, (counts, edges) if binned else np.repeat(edges[:-1] + 1, counts))
    ax = fit.plot(band=True, **{} if binned else {"bins": 4})
    # So few simulated events give way to the data.
    assert abs(pulls(ax)).max() < 0.5
    assert curve(ax, "exact")[1] == pytest.approx(50)
    assert curve(ax, "rough")[1] + 50 == pytest.approx(curve(ax, "Fit")[1])


def test_envelope_is_drawn_as_its_winner():
    ax = fitted(psm.Envelope([FLAT.extended(B), MODEL]), DATA).plot()
    assert curve(ax, "Fit") == pytest.approx(curve(fitted(MODEL, DATA).plot(), "Fit"), rel=1e-3)
    assert legend(ax) == ["Data", "Fit", "peak", "flat"]


def test_passes_out_of_differing_trials_are_drawn_as_fractions():
    t, k, n = (psm.Observable(name) for name in "tkn")
    slope, rng = psm.Parameter("slope", 1.0), np.random.default_rng(1)
    model = psm.Binomial(k, n, 1 / (1 + np.exp(-slope * t)))
    given = {"t": np.linspace(-3, 3, 20), "n": rng.integers(0, 50, 20)}
    fit = psm.Likelihood(model, model.sample(given=given, rng=rng)).fit()
    ax = fit.plot(band=True)
    along, heights = max((line.get_data() for line in ax.lines), key=lambda xy: len(xy[0]))
    np.testing.assert_allclose(heights, 1 / (1 + np.exp(-fit.values[slope] * along)), rtol=1e-6)
    assert ax.get_ylabel() == "k / n"
