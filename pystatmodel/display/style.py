"""What all figures share: axes, colours, legends and safe text. No global setting is changed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#f0e442")
DASHES = ("--", "-.", ":", (0, (7, 2)))
GREY = "#8c8c8c"
#: Left, right, bottom and top, in inches: room for six digits, the axes' labels and a title.
_MARGINS = (0.95, 0.28, 0.58, 0.38)
_FIXED_MARGINS = "fixed-margins"


class Markup(str):
    """Text that is ready for Matplotlib, and must not be escaped again."""


def plain(text: str) -> str:
    r"""`text` such that Matplotlib shows it as written, also in a legend.

    Every figure applies this to all the text it is given; what `plain` or `axis_label` returned
    passes unchanged.

    >>> print(plain(plain("cost in $ or $")))
    cost in \$ or \$
    """
    if isinstance(text, Markup):
        return text
    escaped = str(text).replace("$", r"\$")
    # Legends skip entries that start with an underscore.
    return Markup(" " + escaped if escaped.startswith("_") else escaped)


def axis_label(name: str, label: str | None = None, unit: str | None = None) -> str:
    r"""The text for an axis or a legend entry. `label` and `unit` may hold mathtext; `name` not.

    >>> axis_label("mass", r"$m_{\mu\mu}$", "GeV")
    '$m_{\\mu\\mu}$ [GeV]'
    """
    text = mathtext(label) if label else plain(name)
    return Markup(f"{text} [{mathtext(unit)}]" if unit else text)


def mathtext(text: str) -> str:
    """`text` with its ``$...$`` typeset, or as written if Matplotlib cannot parse it."""
    if isinstance(text, Markup) or text.count("$") < 2:
        return plain(text)
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(text)
    except ValueError:
        return plain(text)
    return Markup(" " + text if text.startswith("_") else text)


def level_label(cl: float) -> str:
    """A confidence level in percent, with the digits that tell it from 100%.

    >>> level_label(0.6827), level_label(0.95), level_label(0.9973)
    ('68.3% CL', '95% CL', '99.73% CL')
    """
    if not 0 < cl < 1:
        raise ValueError(f"a confidence level lies between 0 and 1, such as 0.95; got {cl}")
    rest = float(f"{100 * (1 - cl):.{3 if cl < 0.9 else 2}g}")
    return f"{100 - rest:.12g}% CL"


def new_axes(
    ax: Axes | None = None, size: tuple[float, float] = (6.0, 4.5), *, measured: bool = True
) -> Axes:
    """`ax`, or the axes of a new figure of `size` inches, with inward ticks on all sides.

    Unless its text is `measured`, a new figure has fixed margins, and draws twice as fast.
    """
    from matplotlib.axes import Axes
    from matplotlib.ticker import AutoMinorLocator

    if ax is None:
        ax = _new_figure(1, 1, size, measured).add_subplot()
        ax.ticklabel_format(useOffset=False)
    if not isinstance(ax, Axes):
        raise TypeError(f"A plot takes Matplotlib axes first, not {ax!r}. Name the other options.")
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":  # Each tick takes Matplotlib most of a millisecond.
            axis.set_minor_locator(AutoMinorLocator(2))
    ax.tick_params(which="both", direction="in", top=True, right=True)
    ax.tick_params(which="major", length=6, pad=5)
    ax.tick_params(which="minor", length=3)
    return ax


def new_grid(count: int, most: int) -> list[Axes]:
    """The axes of a new figure with `count` panels; it says so if it has only the `most`."""
    shown = min(count, most)
    columns = shown if shown <= 3 else math.ceil(math.sqrt(shown))
    rows = math.ceil(shown / columns)
    figure = _new_figure(rows, columns, (5.2, 4.6), measured=False)
    if shown < count:
        title = f"The first {shown} of {count} channels; choose another with channel="
        figure.suptitle(title, y=1, va="top")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(shown)]


def _new_figure(rows: int, columns: int, cell: tuple[float, float], measured: bool) -> Figure:
    from matplotlib import font_manager, pyplot

    width, height = cell[0] * columns, cell[1] * rows
    sizes = (pyplot.rcParams[key] for key in ("font.size", "xtick.labelsize", "ytick.labelsize"))
    if measured or any(font_manager.FontProperties(size=s).get_size() > 10 for s in sizes):
        return pyplot.figure(figsize=(width, height), layout="constrained")
    figure = pyplot.figure(figsize=(width, height), layout="none")
    left, right, bottom, top = _MARGINS
    figure.subplotpars.update(
        *(left / width, bottom / height, 1 - right / width, 1 - top / height),
        wspace=(left + right) / (cell[0] - left - right),
        hspace=(bottom + top) / (cell[1] - bottom - top),
    )
    figure.set_gid(_FIXED_MARGINS)
    return figure


def make_room(ax: Axes) -> None:
    """Give up fixed margins, for text that would not fit in them."""
    figure: Any = ax.figure
    if figure.get_gid() == _FIXED_MARGINS:
        figure.set_layout_engine("constrained")


def add_title(ax: Axes, text: str) -> None:
    """Add `text` to the title, which thus names all that is drawn on these axes."""
    if text and f"; {plain(text)}; " not in f"; {ax.get_title()}; ":
        ax.set_title("; ".join(filter(None, [ax.get_title(), plain(text)])))


def label_axes(ax: Axes, xlabel: str = "", ylabel: str = "") -> None:
    """Put the labels that are not empty at the far ends of their axes."""
    if xlabel:
        ax.set_xlabel(plain(xlabel), loc="right", fontsize="large")
        ax.xaxis.offsetText.set(x=1.01, ha="left")  # A power of ten would run into the label.
        if not 1e-4 < max(map(abs, ax.get_xlim())) < 1e6:
            make_room(ax)
    if ylabel:
        ax.set_ylabel(plain(ylabel), loc="top", fontsize="large")


def legend(ax: Axes, *, sort: bool = False, **place: Any) -> None:
    """One legend for all that is labelled on `ax`: data first, and look-alike markers once."""
    entries = {
        label if label in ("Data", "Best fit", "Left out") else index: (handle, label)
        for index, (handle, label) in enumerate(zip(*ax.get_legend_handles_labels(), strict=True))
    }
    ordered = sorted(entries.values(), key=lambda entry: (entry[1] != "Data", sort and entry[1]))
    if ordered:
        look: Any = {"loc": "best", "ncols": min(1 + len(ordered) // 8, 3), "frameon": False}
        ax.legend(*zip(*ordered, strict=True), **look | place)


def series_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the `index`-th curve, which differ in greyscale print too."""
    dashes = DASHES[(index - 1) % len(DASHES)] if index else "-"
    return {"color": PALETTE[index % len(PALETTE)], "linestyle": dashes}


def ink() -> Any:
    """The colour of data points: black, unless the user's style is dark."""
    from matplotlib import rcParams

    return rcParams["text.color"]
