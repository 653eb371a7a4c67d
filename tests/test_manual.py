"""Runs the `python` blocks of the README and of each page of the manual, in order."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from matplotlib import pyplot

import pystatmodel as psm

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for block in BLOCK.finditer(text):
        imported = re.findall(r"^(?:import|from) (\w+)", block[1], re.MULTILINE)
        if page.name == "other-samplers.md" and not all(map(find_spec, imported)):
            continue  # a recipe for a package that is not installed
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks name the line
        exec(compile(padding + block[1], str(page), "exec"), namespace)
        pyplot.close("all")


def test_a_plain_fit_loads_nothing_slow():
    script = (
        "import sys, pystatmodel as psm;"
        "model = psm.Gaussian(psm.Observable('x', 0, 5), psm.Parameter('m', 1.0), 1);"
        "psm.Likelihood(model, [1.0, 2.0]).fit();"
        "print([m for m in ('scipy.special', 'matplotlib', 'joblib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_every_public_name_is_documented():
    assert [name for name in psm.__all__ if not getattr(psm, name).__doc__] == []
