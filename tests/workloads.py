"""The `peak` and `tails` models, and access to the files beside the checkout, for all tests."""

import importlib.util
import json
from functools import cache
from pathlib import Path

import pytest

import pystatmodel as psm

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_file(name):
    """A file under ../shared; the test is skipped without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def reference(name):
    return json.loads(shared_file(f"reference/{name}").read_text())


@cache
def peer_module(name):
    spec = importlib.util.spec_from_file_location(f"peer_{name}", shared_file(f"peers/{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def workload(name, events, seed=1):
    """(model, data) of `peak` or `tails`."""
    from_peers = getattr(peer_module("workloads"), name)
    data, table = from_peers(events, seed)
    return model_of(name, table), data


def model_of(name, table):
    x = psm.Observable("x", 5, 6)
    p = {key: psm.Parameter(key, row[0], bounds=row[1:]) for key, row in table.items()}
    if name == "peak":
        parts = [psm.Gaussian(x, p["mu"], p["sigma"]), psm.Exponential(x, p["slope"])]
    else:
        shape = [p[key] for key in ("mu", "sigma", "al", "nl", "ar", "nr")]
        parts = [psm.DoubleCrystalBall(x, *shape), psm.Chebyshev(x, [p["c1"], p["c2"]])]
    return psm.Mixture(parts, yields=[p["ns"], p["nb"]])
