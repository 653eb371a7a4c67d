"""Runs the `python` blocks of the README and of each page of the manual, in order."""

import re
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
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks name the line
        exec(compile(padding + block[1], str(page), "exec"), namespace)
        pyplot.close("all")


def test_every_public_name_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in psm.__all__ if not vars(psm)[name].__doc__] == []
    assert [name for name in psm.__all__ if not re.search(rf"\b{name}\b", manual)] == []
