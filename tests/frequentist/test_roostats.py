"""Beside RooStats 6.40, whose numbers come from `benchmarks/roostats_peer.py`."""

import json
from pathlib import Path

import numpy as np
import pytest
from counting import s, search, uncertain_count
from pytest import approx
from search_data import COUNT

import pystatmodel as psm

LINES = Path(__file__).with_name("roostats_numbers.jsonl").read_text().splitlines()
THEIRS = {row["case"]: row for row in map(json.loads, LINES)}


def test_asymptotic_calculator():
    test, theirs = psm.HypoTest(search(), "ns"), THEIRS["asymptotic_numbers"]
    limit, cls = test.upper_limit(), test.cls(40)
    assert test.discovery().significance == approx(theirs["significance"], rel=2e-3)
    assert [*limit.expected, limit.observed] == approx(theirs["limits"], rel=2e-3)
    assert [*cls.expected[2:], cls.cls] == approx(theirs["cls"][2:], rel=2e-3)


@pytest.mark.parametrize(
    ("case", "likelihood", "poi", "value", "toys"),
    [
        ("counting_cls", uncertain_count(*COUNT), s, 10, 20_000),
        ("search_cls", search(), "ns", 40, 3000),
    ],
)
def test_frequentist_calculator(case, likelihood, poi, value, toys):
    found = psm.HypoTest(likelihood, poi, toys=toys, rng=1).cls(value)
    for name in ("clsb", "clb"):
        theirs, error = THEIRS[case][name]
        assert getattr(found, name) == approx(
            theirs, abs=3 * np.hypot(error, getattr(found, f"{name}_error"))
        )
