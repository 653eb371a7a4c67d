import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats

from pystatmodel import display

AWKWARD = r"_n $\oops^$ <b>"
EDGES, COUNTS, EXPECTED = [0, 0.05, 0.1, 0.15], [0, 4, 9], [2.0, 4.0, 6.0]
ANGLES = np.linspace(0, 2 * np.pi, 60)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
NAN = [np.nan] * 3

FIGURES = {
    "fit": lambda: display.plot_fit(
        EDGES, COUNTS, EXPECTED, components={AWKWARD: EXPECTED}, categories=[AWKWARD, "b", "c"]
    ),
    "stacked": lambda: display.plot_fit(
        EDGES, COUNTS, EXPECTED, components={AWKWARD: EXPECTED}, stacked=True, log=True
    ),
    "no events": lambda: display.plot_fit(EDGES, [0] * 3, [0] * 3, unit=AWKWARD, log=True),
    "all excluded": lambda: display.plot_fit(EDGES, NAN, NAN, xlabel=AWKWARD),
    "points": lambda: display.plot_points([1, 2], [1, 2], 0.0, expected=[1, 3], ylabel=AWKWARD),
    "curves": lambda: display.plot_curves([0, 1, 2], [np.inf, 1, 0], label=AWKWARD, log=True),
    "density": lambda: display.plot_density_2d([0, 1, 2], [0, 1], np.ones((3, 2)), zlabel=AWKWARD),
    "scan": lambda: display.plot_scan([0, 1, 2], [np.inf, 0, 1], label=AWKWARD),
    "contours": lambda: display.plot_contours({0.68: [], 0.95: [CIRCLE[:9]]}, label=AWKWARD),
    "correlation": lambda: display.plot_correlation([[1, np.nan], [np.nan, 1]], [AWKWARD, "b"]),
    "impacts": lambda: display.plot_impacts([AWKWARD], [0], [0], [np.nan], [np.nan], poi=AWKWARD),
}


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure()).figure.add_subplot()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("name", FIGURES)
def test_awkward_input_is_drawn_as_text_and_changes_no_setting(name):
    pyplot.switch_backend("agg")
    before = dict(matplotlib.rcParams)
    figure = FIGURES[name]().figure
    figure.canvas.draw()
    pyplot.close(figure)
    texts = [text.get_text().replace(r"\$", "$") for text in figure.findobj(matplotlib.text.Text)]
    assert any(AWKWARD in text for text in texts)
    assert dict(matplotlib.rcParams) == before


def test_only_a_valid_explicit_label_is_mathtext():
    assert display.axis_label("$m$") == r"\$m\$"
    assert display.plain(display.axis_label("m", "$m$", "GeV/$c^2$")) == "$m$ [GeV/$c^2$]"
    assert display.axis_label("m", r"$\oops$") == r"\$\oops\$"


def test_a_smooth_curve_is_scaled_to_the_bin_width(ax):
    display.plot_fit(EDGES, COUNTS, EXPECTED, x=[0, 0.15], total=[20, 140], unit="GeV", ax=ax)
    assert ax.lines[0].get_ydata() == pytest.approx([1, 7])
    assert ax.get_ylabel() == "Events / 0.05 GeV"
    assert legend_of(ax) == ["Data", "Fit"]
    assert ax.collections[0].get_segments()[0][:, 1] == pytest.approx([0, 1.841], abs=1e-3)
    assert ax.figure.axes[1].patches[-1].get_data().values[:2] == pytest.approx([-2, 0])


def test_unequal_weighted_bins_are_drawn_as_a_density(ax):
    display.plot_fit([0, 1, 5], [3, 12], [2, 8], variances=[4, 64], unit="GeV", ax=ax)
    assert ax.get_ylabel() == "Events / GeV"
    assert ax.lines[0].get_ydata() == pytest.approx([2, 2, 2, 2])
    bars = np.array(ax.collections[-1].get_segments())[..., 1]
    np.testing.assert_allclose(bars, [[1, 5], [1, 5]])


def test_an_infinite_pull_is_marked_with_an_arrow(ax):
    display.plot_fit([0, 1, 2], [1, 1], [1, 0], ax=ax)
    (arrows,) = (line for line in ax.figure.axes[1].lines if line.get_marker() == "^")
    assert list(arrows.get_xdata()) == [1.5]


@pytest.mark.parametrize("placed_by_hand", [False, True])
def test_given_axes_are_split_once_within_their_own_space(placed_by_hand):
    figure = Figure()
    ax = figure.add_axes((0.2, 0.3, 0.5, 0.4)) if placed_by_hand else figure.add_subplot(2, 2, 1)
    space = ax.get_position().frozen()
    for label in "ab":
        assert display.plot_fit(EDGES, COUNTS, EXPECTED, label=label, ax=ax) is ax
    top, bottom = (axes.get_position() for axes in figure.axes)
    assert (bottom.x0, bottom.y0, top.x1, top.y1) == pytest.approx(tuple(space.extents))
    assert bottom.y1 < top.y0
    assert legend_of(ax) == ["Data", "a", "b"]


def test_regression_points_may_come_in_any_order(ax):
    display.plot_points([2, 0, 1], [5, 0, 1], 0.5, expected=[4, 0, 2], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, 2], [2, 4]]
    assert ax.figure.axes[1].lines[-1].get_xydata().tolist() == [[2, 2], [0, 0], [1, -2]]


def test_scan_levels_are_chi_squared_quantiles_drawn_once(ax):
    for _ in range(2):
        display.plot_scan([-1, 0, 1], [1, 0, 1], levels=[0.9, 0.99], ax=ax)
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert len(ax.texts) == 2
    assert heights == pytest.approx({f"{cl}% CL": stats.chi2.ppf(cl / 100, 1) for cl in (90, 99)})
    assert ax.get_ylim()[1] > heights["99% CL"]


def test_contours_drawn_one_by_one_share_a_legend(ax):
    display.plot_contours({0.95: [2 * CIRCLE]}, (0, 0), ax=ax)
    display.plot_contours({0.68: [CIRCLE]}, (0, 0), ax=ax)
    assert legend_of(ax) == ["68% CL", "95% CL", "Best fit"]
    assert ax.lines[0].get_linestyle() != ax.lines[2].get_linestyle()


def test_the_legend_lies_above_nested_contours(ax):
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    for size, cl in enumerate([0.68, 0.9, 0.95, 0.99], 1):
        display.plot_contours({cl: [size * square]}, (0, 0), ax=ax)
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().y0 > ax.transData.transform((0, 4))[1]


@pytest.mark.parametrize("font_size", [10, 16])
@pytest.mark.parametrize(("width", "count"), [(1, 700_000), (1e-9, 1), (4e4, 1e-4), (1e9, 1e9)])
def test_all_text_lies_within_the_figure(width, count, font_size):
    pyplot.switch_backend("agg")
    with matplotlib.rc_context({"font.size": font_size}):
        counts = [count] * 3
        ax = display.plot_fit(
            width * np.arange(4), counts, counts, variances=np.square(counts) / 99, xlabel="m"
        )
        ax.set_title("Title")
        ax.figure.canvas.draw()
        box = ax.figure.get_tightbbox()
    pyplot.close(ax.figure)
    assert box.min.min() >= 0 and (box.max <= ax.figure.get_size_inches()).all()


@pytest.mark.parametrize("direction", [1, -1])
def test_the_hole_in_a_ring_is_not_shaded(ax, direction):
    display.plot_contours({0.95: [2 * CIRCLE, CIRCLE[::direction]]}, ax=ax)
    ax.get_legend().remove()
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    columns, rows = ax.transData.transform([(0, 0), (1.5, 0)]).astype(int).T
    assert (pixels[rows, columns, 0] == 255).tolist() == [True, False]


def test_a_large_correlation_matrix_keeps_names_on_their_rows(ax):
    display.plot_correlation(np.eye(200), [f"p{index}" for index in range(200)], ax=ax)
    assert not ax.texts
    assert 30 < len(ax.get_yticks()) <= 70
    assert [text.get_text() for text in ax.get_yticklabels()] == [f"p{k}" for k in ax.get_yticks()]


def test_impacts_are_ranked_with_their_pulls(ax):
    display.plot_impacts("abc", [0.1, 0.2, 0.0], [-0.1, 0.0, -0.5], [1, 2, 3], top=2, ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["c", "b"]
    assert [bar.get_width() for bar in ax.patches] == [0.0, 0.2, -0.5, 0.0]
    assert list(ax.figure.axes[1].lines[0].get_xdata()) == [3, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, np.inf], [1], [1]), "finite and increasing"),
        ((EDGES, [1, 2], EXPECTED), "counts must hold 3 values"),
        ((EDGES, [1, -2, 1], EXPECTED), "pass their variances"),
    ],
)
def test_bad_histograms_name_the_culprit(arguments, message):
    with pytest.raises(ValueError, match=message):
        display.plot_fit(*arguments)
