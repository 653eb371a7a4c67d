"""Fits to CMS dimuon data, against independent fits of the same models."""

import runpy
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from workloads import reference, shared_file

import pystatmodel as psm

TUTORIAL = Path(__file__).resolve().parents[2] / "tutorials" / "upsilon.py"


def z_model(mass, p, suffix=""):
    peak = psm.Voigtian(mass, p["mZ"], 2.4952, p["sigma" + suffix])
    parts = [peak, psm.Exponential(mass, p["slope" + suffix])]
    return psm.Mixture(parts, yields=[p["ns" + suffix], p["nb" + suffix]])


def upsilon(mass, p, path):
    peaks = [
        psm.Gaussian(mass, p["m1"] + shift, p["sigma"] * known / 9.4604)
        for shift, known in ((0, 9.4604), (0.5630, 10.0234), (0.8947, 10.3551))
    ]
    yields = [p["n1"], p["n1"] * p["r21"], p["n1"] * p["r31"], p["nb"]]
    model = psm.Mixture([*peaks, psm.Exponential(mass, p["slope"])], yields=yields)
    return psm.Likelihood(model, pytest.importorskip("pandas").read_csv(path))


def z_inclusive(mass, p, path):
    frame = pytest.importorskip("pandas").read_csv(path)
    return psm.Likelihood(z_model(mass, p), frame[frame.Q1 * frame.Q2 < 0])


def z_simultaneous(mass, p, path):
    frame = pytest.importorskip("pandas").read_csv(path).query("Q1 * Q2 < 0")
    central = (frame.eta1.abs() < 1.2) & (frame.eta2.abs() < 1.2)
    parts = {"barrel": frame[central], "endcap": frame[~central]}
    return psm.SimultaneousLikelihood(
        {name: psm.Likelihood(z_model(mass, p, f"_{name}"), part) for name, part in parts.items()}
    )


def z_small(mass, p, path):
    with pytest.importorskip("uproot").open(path) as file:
        events = file["events"].arrays(["Type", "Q1", "Q2", "M"])
    return psm.Likelihood(
        z_model(mass, p), events[(events.Type == "GG") & (events.Q1 * events.Q2 < 0)]
    )


@cache
def analysis(build):
    known = reference("real_data.json")["analyses"][build.__name__]
    p = {
        name: psm.Parameter(name, entry["start"], bounds=entry["bounds"])
        for name, entry in known["fit"]["parameters"].items()
    }
    path = shared_file(f"data/{known['data']['file']}")
    return known, p, build(psm.Observable("M", *known["range"]), p, path).fit(minos=True)


@pytest.mark.parametrize("build", [upsilon, z_inclusive, z_simultaneous, z_small])
def test_fit(build):
    known, _, fit = analysis(build)
    masses = np.concatenate([term.data["M"] for term in fit.likelihood.terms])
    assert len(masses) == known["data"]["n_events"]
    assert masses.sum() == pytest.approx(known["data"]["sum_of_M"], rel=1e-7)
    known = known["fit"]
    assert fit.valid
    for name, value in known["values"].items():
        sigma = known["hesse"][name]
        assert fit.values[name] == pytest.approx(value, abs=0.01 * sigma)
        assert fit.errors[name] == pytest.approx(sigma, rel=0.01)
        ends = value + np.array(known["minos"][name])
        assert tuple(fit.minos[name]) == pytest.approx(ends, abs=0.01 * sigma)
    order = [fit.likelihood.index(name) for name in known["correlation"]["order"]]
    matrix = np.array(known["correlation"]["matrix"])
    assert fit.correlation[np.ix_(order, order)] == pytest.approx(matrix, abs=1e-3)
    fall = 2 * (fit.likelihood.nll() - fit.nll)
    assert fall == pytest.approx(known["two_delta_nll_start_minus_minimum"], abs=0.005)


def test_upsilon_yields_and_profiles():
    known, p, fit = analysis(upsilon)
    for name, ratio in (("n2", "r21"), ("n3", "r31")):
        assert fit.propagate(p["n1"] * p[ratio]) == pytest.approx(known["derived"][name], rel=1e-3)
    for poi, entry in (("r21", known["profile_scan"]), (["r21", "r31"], known["profile_grid"])):
        scan = psm.ProfileLikelihood(fit.likelihood, poi).scan(entry["points"])
        assert scan.statistic == pytest.approx(entry["two_delta_nll"], abs=0.005)


@pytest.mark.parametrize("real", [False, True])
def test_tutorial(real, tmp_path, monkeypatch, capsys):
    arguments = [str(shared_file("data/dimuon_Run2010B_os.csv"))] if real else []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(TUTORIAL), *arguments])
    fit = runpy.run_path(str(TUTORIAL))["fit"]
    assert "Valid fit" in capsys.readouterr().out
    assert {p.name for p in tmp_path.iterdir()} == {"upsilon_fit.png", "upsilon_contours.png"}
    if real:
        assert fit.values["r21"] == pytest.approx(0.26070735, abs=3e-4)
    else:
        assert fit.values["r21"] == pytest.approx(0.3, abs=4 * fit.errors["r21"])
