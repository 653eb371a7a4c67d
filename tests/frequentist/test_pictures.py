"""Each result has a text, a notebook display and a picture that shows its numbers."""

import numpy as np
import pytest
from counting import bump, count, measurement, s, uncertain_count
from matplotlib.figure import Figure
from pytest import approx

import pystatmodel as psm

COUNT = uncertain_count(8, 3, 1)


def drawn(plot):
    figure = Figure()
    ax = plot(ax=figure.subplots())
    figure.draw_without_rendering()
    return ax


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


@pytest.mark.parametrize(
    "make",
    [
        lambda: psm.HypoTest(COUNT, s).discovery(),
        lambda: psm.HypoTest(COUNT, s).cls(10),
        lambda: psm.HypoTest(COUNT, s, toys=200, rng=1).test(2),
        lambda: psm.HypoTest(COUNT, s, toys=200, rng=1).cls(10),
        lambda: psm.HypoTest.between(COUNT.fix({s: 0}), COUNT, toys=200, rng=1),
        lambda: psm.HypoTest.between(COUNT.fix({s: 1}), COUNT),
        lambda: psm.goodness_of_fit(COUNT.fix({s: 1}).fit()),
        lambda: psm.Search(bump(20, floating=True), s, "mass", 9, rng=1).global_significance(
            toys=20
        ),
    ],
)
def test_tests_mark_the_observed_statistic(make):
    result = make()
    assert line(drawn(result.plot), "Observed").get_xdata()[0] == approx(result.statistic)
    shown = f"= {result.statistic:.4g}"
    assert shown in repr(result) and shown in result._repr_html_()


def test_reports_show_only_digits_that_mean_something():
    test = psm.HypoTest(count(370, 340), s)
    assert "p = 0.0544, significance 1.60 σ" in repr(test.discovery())
    assert "s < 63.1 at 95% CL" in repr(test.upper_limit())
    assert "significance" not in repr(psm.goodness_of_fit(count(101, 99).fix(s).fit()))


def test_toys_of_a_nested_test_are_drawn_beside_chi_squared():
    inside, edge = (
        psm.HypoTest.between(COUNT.fix({s: value}), COUNT, toys=50, rng=1) for value in (4, 0)
    )
    assert [len(drawn(test.plot).lines) for test in (inside, edge)] == [2, 1]


@pytest.mark.parametrize("toys", [None, 300])
def test_cls_crosses_at_the_limit(toys):
    limit = psm.HypoTest(COUNT, s, toys=toys, rng=1).upper_limit()
    observed = line(drawn(limit.plot), "Observed")
    assert np.interp(limit.observed, *observed.get_data()) == approx(0.05, rel=0.3)
    assert "95% CL" in repr(limit) and "observed" in repr(limit.scan)


def test_searches():
    search = psm.Search(bump(30, floating=True), s, "mass", 9)
    local, limits = search.local(), search.limits()
    assert drawn(local.plot).lines[0].get_ydata() == approx(local.p_values)
    assert line(drawn(limits.plot), "Expected").get_ydata() == approx(limits.expected[:, 2])
    assert "mass = 4" in repr(local) and "median" in repr(limits)


@pytest.mark.parametrize(
    ("likelihood", "observed"), [(count(6, 3), 6), (measurement(-1), -1), (COUNT, 5)]
)
def test_belts(likelihood, observed):
    belt = psm.NeymanConstruction(likelihood, s, rng=1).belt(0.9, [0, 1, 2, 4])
    assert line(drawn(belt.plot), "Observed").get_xdata()[0] == approx(observed, abs=1e-4)
    assert (belt.probability > 0.898).all() and "90% CL" in repr(belt)


def test_coverage_and_regions():
    exact = psm.NeymanConstruction(count(6, 3), s)
    ax = drawn(lambda ax: exact.plot_coverage([1, 2], 0.9, ax))
    assert ax.lines[0].get_ydata() == approx(exact.coverage([1, 2], 0.9))
    region = psm.NeymanConstruction(COUNT, [s, "b"], toys=100, rng=1).region(
        points=[[0, 6, 14], [1, 3, 6]]
    )
    assert len(line(drawn(region.plot), "68.3% CL").get_xdata()) > len(region.paths[0])
    assert "Region" in repr(region)


def test_toy_studies_show_names_as_text():
    odd = psm.Parameter("<b>$x^$", 0)
    toys = psm.ToyStudy(measurement(1, odd) + COUNT).run(100, rng=1)
    assert "<b>$" not in toys._repr_html_()
    assert len(drawn(toys.plot).get_yticks()) == 3
    assert drawn(lambda ax: toys.plot(ax, odd)).patches[0].get_data().values.sum() == 100
    assert line(drawn(lambda ax: toys.plot_values(s, ax)), "True value").get_xdata()[0] == 1
    assert line(drawn(toys.plot_coverage), "s").get_ydata()[3] == approx(toys.coverage()[s])
