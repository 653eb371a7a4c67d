"""Against ROOT's reader and writer. ROOFIT_PYTHON is the command for a Python that has ROOT."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from saved_models import EXCHANGED, MODELS, negative_sample
from shape_table import SHAPES

import pystatmodel as psm
from pystatmodel.formats.hs3.draft import identifier

HERE = Path(__file__).parent
NAMES = [make.__name__ for make in EXCHANGED]
#: More models, some with the option that the file's description says ROOT needs.
OPTIONS = {
    "binned": {},
    "short_names": {},
    "sidebands": {"Range": "range_channel,range_channel_2"},
    "conditional": {"ConditionalObservables": "error"},
    "weighted": {},
    "general_constraints": {},
    "combination": {},
}
OURS = {name: MODELS[name] for name in (*NAMES, *OPTIONS)}
# ROOT cannot write a free shapefactor that it has read.
OURS["no_shapefactor"] = lambda: MODELS["histfactory"]().fix([f"multijet[{k}]" for k in range(3)])
RETURNED = [name for name in (*NAMES, "no_shapefactor") if name != "histfactory"]
OPTIONS |= {name: {"write again": True} for name in RETURNED}
OURS["without_config"], OPTIONS["without_config"] = MODELS["simultaneous"], {"model": "simPdf"}
OURS["toy"] = lambda: MODELS["histfactory"]().toy(rng=1)
OURS["negative"], OPTIONS["negative"] = negative_sample, {"unclipped": True}
#: ROOT integrates a formula, even over whole numbers.
CONTINUOUS = [name for name in SHAPES if name not in ("Binomial", "Poisson")]


def run_root(job, paths):
    command = shlex.split(os.environ.get("ROOFIT_PYTHON", ""))
    if not command:
        pytest.skip("ROOFIT_PYTHON is not set")
    output = subprocess.check_output([*command, HERE / "with_root.py", job, *paths], text=True)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {Path(path).stem: answer for line in lines for path, answer in line.items()}


def assert_fits_alike(likelihood, theirs, errors=True):
    fit = likelihood.fit()
    assert isinstance(theirs, dict), theirs
    assert {identifier(p.name) for p in fit.free_parameters} == set(theirs)
    for p in fit.free_parameters:
        value, error = theirs[identifier(p.name)]
        assert fit.values[p] == pytest.approx(value, abs=0.005 * fit.errors[p])
        # Minuit's errors shrink towards a bound.
        if errors and p.lower < value - 2 * error < value + 2 * error < p.upper:
            assert fit.errors[p] == pytest.approx(error, rel=0.03)


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")

    def paths():
        for name, make in OURS.items():
            psm.save_hs3(make(), folder / f"{name}.json")
            (folder / f"{name}.json.options").write_text(json.dumps(OPTIONS.get(name, {})))
            yield folder / f"{name}.json"

    return folder, run_root("fit", paths())


@pytest.mark.parametrize("name", OURS)
def test_root_fits_our_file(name, sent):
    assert_fits_alike(OURS[name](), sent[1][name], errors=name != "weighted")


@pytest.mark.parametrize("name", RETURNED)
def test_our_file_comes_back_from_root(name, sent):
    assert_fits_alike(psm.load_hs3(sent[0] / f"{name}.json.again.json"), sent[1][name])


@pytest.fixture(scope="module", params=["kept", "written now"])
def received(request, tmp_path_factory):
    if request.param == "kept":
        return HERE / "files" / "from_root"
    folder = tmp_path_factory.mktemp("roots")
    assert run_root("write", [folder]) == {folder.stem: None}
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_we_fit_roots_own_model(name, received):
    likelihood = psm.load_hs3(received / f"{name}.json")
    assert_fits_alike(likelihood, json.loads((received / "fits.json").read_text())[name])


def test_roots_structure_is_kept():
    folder = HERE / "files" / "from_root"
    combined = psm.load_hs3(folder / "simultaneous.json")
    assert list(combined.channels) == ["ee", "mm"]
    assert sorted(c.observed for c in combined.constraints) == [1.01, 104]
    assert psm.load_hs3(folder / "histfactory.json").poi.name == "mu"
    asimov = psm.load_hs3(folder / "histfactory.json", likelihood="simPdf_asimovData")
    assert asimov.fit().values["mu"] == pytest.approx(1, abs=1e-4)


@pytest.fixture(scope="module")
def densities(tmp_path_factory):
    folder, ours = tmp_path_factory.mktemp("shapes"), {}

    def paths():
        for k, name in enumerate(CONTINUOUS):
            pdf = SHAPES[name].model(SHAPES[name].cut)
            events = pdf.sample(5, rng=1)
            psm.save_hs3(psm.Likelihood(pdf, events), folder / f"{k}.json")
            ours[name] = pdf.pdf(events)
            yield folder / f"{k}.json"

    theirs = run_root("density", paths())
    return {name: (ours[name], theirs[str(k)]) for k, name in enumerate(CONTINUOUS)}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_root_gives_each_shape_our_density(name, densities):
    ours, theirs = densities[name]
    assert isinstance(theirs, list), theirs
    assert theirs == pytest.approx(ours.tolist(), rel=1e-4)
