import io
import math
import subprocess
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pystatmodel.display import (
    Report,
    Result,
    Table,
    format_measurement,
    progress,
    progress_bar,
    require,
)


@dataclass(frozen=True, repr=False)
class Echo(Result):
    text: str

    def _report(self):
        return Report(self.text, [self.text], [Table([self.text], [[self.text]])], self.text)


def test_a_result_prints_its_report():
    assert str(Echo("ab")) == repr(Echo("ab")) == "ab\nWARNING: ab\nab\n\nab\n--\nab"


def test_text_stays_text_in_html():
    name = "<b>a & $b$</b>"
    shown = [text.strip() for text in ElementTree.fromstring(Echo(name)._repr_html_()).itertext()]
    assert shown == [name, "Warning:", name, name, name, name]


def test_long_tables_are_abridged_in_html_only():
    table = Table(["name"], [[f"p{index}"] for index in range(500)])
    assert len(table.text().splitlines()) == 502
    assert table.html().count(">p") == 30
    assert "470 more rows" in table.html()
    assert ">p499<" in table.html()


def test_a_ragged_table_is_refused():
    with pytest.raises(ValueError, match="one cell for each"):
        Table(["a", "b"], [["1"]])


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (12345.6, 234.0, ("12350", "230")),
        (1.0, 0.0996, ("1.00", "0.10")),
        (-0.0001, 0.5, ("0.00", "0.50")),
        (1.23456e9, 2.1e6, ("1.2346e+09", "0.0021e+09")),
        (0.0, 3e-9, ("0.0e-09", "3.0e-09")),
        (1.5, 0.0, ("1.5", "0")),
        (1.5, math.nan, ("1.5", "nan")),
        (1.5, math.inf, ("1.5", "inf")),
        (math.nan, 1.0, ("nan", "1")),
        (1e300, 1e-200, ("1e+300", "1e-200")),
    ],
)
def test_rounding(value, error, expected):
    assert format_measurement(value, error) == expected


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats(-1e6, 1e6), st.floats(-12, 12))
def test_rounding_loses_at_most_a_twentieth_of_the_error(significance, log_error):
    error = 10**log_error
    value = significance * error
    shown = [float(text) for text in format_measurement(value, error)]
    assert shown == pytest.approx([value, error], rel=0, abs=0.0503 * error)


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_progress_shows_only_for_long_work_on_a_terminal(monkeypatch, terminal, delay, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress_bar, "_DELAY_SECONDS", delay)
    with progress(3, "toys") as advance:
        advance()
        advance(2)
    assert ("toys" in stream.getvalue()) == shown


def test_a_missing_package_names_the_cure(monkeypatch):
    assert require("math", "any") is math
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r'pip install arviz.*pip install "\.\[bayes\]"'):
        require("arviz", "bayes")


def test_importing_loads_neither_matplotlib_nor_tqdm():
    script = "import sys, pystatmodel.display; print({'matplotlib', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
