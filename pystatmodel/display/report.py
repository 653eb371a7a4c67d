"""How results print: one description, rendered as text and as HTML."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

_MAX_HTML_ROWS = 40
# No text colours, and a translucent tint, so that light and dark themes both stay readable.
_WARNING_STYLE = "background:rgba(213,94,0,.18);border-left:4px solid #d55e00;padding:.4em .7em"


@dataclass(frozen=True)
class Table:
    """Rows of strings under a header; the first column is aligned left, the others right.

    >>> print(Table(["name", "value"], [["mean", "5.279"], ["slope", "-1.020"]]).text())
    name    value
    -----  ------
    mean    5.279
    slope  -1.020
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "header", tuple(self.header))
        object.__setattr__(self, "rows", tuple(tuple(row) for row in self.rows))
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"the row {row} needs one cell for each of {self.header}")

    def text(self) -> str:
        """The whole table, in aligned columns."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * width for width in widths]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in (self.header, rule, *self.rows)
        )

    def html(self) -> str:
        """The table as HTML, without its middle rows if it is very long."""
        rows = [_html_row(row, "td") for row in self.rows]
        if len(rows) > _MAX_HTML_ROWS:
            kept = _MAX_HTML_ROWS // 2 - 5
            rows[kept:-kept] = [
                f'<tr><td colspan="{len(self.header)}" style="text-align:center">'
                f"… {len(rows) - 2 * kept} more rows; print() shows them all …</td></tr>"
            ]
        header = _html_row(self.header, "th")
        return f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"


@dataclass(frozen=True)
class Report:
    """What a result has to say: a title, a warning if it failed, some lines and some tables.

    >>> print(Report("Fit", ["1000 events"], warning="the minimum was not found").text())
    Fit
    WARNING: the minimum was not found
    1000 events
    """

    title: str
    lines: Sequence[str] = ()
    tables: Sequence[Table] = ()
    warning: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lines", tuple(self.lines))
        object.__setattr__(self, "tables", tuple(self.tables))

    def text(self) -> str:
        """The report for a terminal."""
        warning = [f"WARNING: {self.warning}"] if self.warning else []
        summary = "\n".join([self.title, *warning, *self.lines])
        return "\n\n".join([summary, *(table.text() for table in self.tables)])

    def html(self) -> str:
        """The report for a notebook."""
        parts = [f"<div><b>{escape(self.title)}</b></div>"]
        if self.warning:
            parts += [f'<div style="{_WARNING_STYLE}"><b>Warning:</b> {escape(self.warning)}</div>']
        parts += [f"<div>{escape(line)}</div>" for line in self.lines]
        parts += [table.html() for table in self.tables]
        # The classes keep MathJax 2 and 3 from typesetting names that hold dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Result:
    """Base of every result. Subclasses are ``@dataclass(frozen=True, repr=False)``."""

    def _report(self) -> Report:
        """What to show; the one method that a subclass implements."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def format_measurement(value: float, error: float) -> tuple[str, str]:
    """A value and its error, both rounded at the error's second significant digit.

    Very large and very small numbers share one exponent. Without a usable error (zero, NaN or
    infinite), the value keeps six digits.

    >>> format_measurement(5.279341, 0.00123)
    ('5.2793', '0.0012')
    >>> format_measurement(1.23456e-7, 4.56e-9)
    ('1.235e-07', '0.046e-07')
    """
    if not (math.isfinite(value) and 1e-300 < abs(error) < math.inf):
        return f"{value:.6g}", f"{error:.2g}"
    error = float(f"{error:.1e}")
    last_digit = _exponent(error) - 1
    exponent = _exponent(max(abs(value), abs(error)))
    if exponent - last_digit > 15:
        return f"{value:.16g}", f"{error:.2g}"
    if exponent >= -4 and last_digit <= 3:
        exponent = 0
    decimals = exponent - last_digit
    suffix = f"e{exponent:+03d}" if exponent else ""

    def rounded(number: float) -> str:
        return f"{round(float(number) / 10.0**exponent, decimals):z.{max(decimals, 0)}f}{suffix}"

    return rounded(value), rounded(error)


def _exponent(number: float) -> int:
    return int(f"{number:e}".partition("e")[2])


def _html_row(cells: Sequence[str], tag: str) -> str:
    sides = ["left"] + ["right"] * (len(cells) - 1)
    html = (
        f'<{tag} style="text-align:{side};padding:.2em .6em">{escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(html)}</tr>"
