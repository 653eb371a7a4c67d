"""Files as people have them, patches, and faults with their paths."""

import copy
import gzip
import hashlib
import json

import jsonpatch
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workspaces import modifier, random_workspace, sbottom, small_workspace

import pystatmodel as psm
from pystatmodel.formats import histfactory, json_files, patches

NLL = psm.load_histfactory(small_workspace()).nll()
TOP = "/channels/0/samples/1"
SETTINGS = "/measurements/0/config/parameters"


def change(path, value):
    return {"op": "add" if path.endswith("-") else "replace", "path": path, "value": value}


def observed(likelihood):
    return likelihood.data["search"][0].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["modèle.json", "modèle.json.gz"])
def test_encodings_line_ends_and_integers(tmp_path, encoding, name):
    text = json.dumps(small_workspace(), indent=1).replace("theory", "théorie μ")
    content = text.replace(".0,", ",").replace("\n", "\r\n").encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    for path in (tmp_path / name, str(tmp_path / name)):
        assert psm.load_histfactory(path).nll({"théorie μ": 0}) == NLL


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b"", "not valid JSON"),
        ("a.json", b'{"channels": [\n1,]}', "line 2"),
        ("a.json", '{"é": 1}'.encode("latin-1"), "not UTF-8"),
        ("a.json.gz", gzip.compress(b"[1, 2, 3]")[:-9], "not a whole gzip"),
        ("a.json", b'{"a": {"b": 1, "b": 2}}', 'duplicate key "b" at line 1'),
        ("a.json", b"[" * 100_000, "recursion limit"),
        ("a.json", b'{"distributions": []}', "Read it with load_hs3"),
        ("a.json", b"[]", "at the top: expected an object"),
    ],
    ids=range(8),
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        psm.load_histfactory(tmp_path / name)


@pytest.mark.parametrize(
    ("path", "value", "where", "message"),
    [
        (f"{TOP}/data/1", "20", None, "expected a number, found the text '20'"),
        (f"{TOP}/data/1", True, None, "found true"),
        (f"{TOP}/data/0", float("nan"), None, "finite number"),
        (f"{TOP}/data/0", 10**400, None, "too large"),
        (f"{TOP}/data", [1], None, "has 1 bins"),
        (f"{TOP}/name", "signal", None, "already used at /channels/0/samples/0"),
        (f"{TOP}/modifiers/0/type", "normsis", None, "Did you mean 'normsys'"),
        (f"{TOP}/modifiers/0/data/lo", 0, None, "normsys 'theory'.*must be positive"),
        (f"{TOP}/modifiers/0/name", "mu", None, "cannot share its name with the normfactor"),
        (f"{TOP}/modifiers/1/data/hi_data", [1, 2, 3], None, "expected 2 entries, found 3"),
        (f"{TOP}/modifiers/2/data/0", -1, None, "negative"),
        (
            f"{TOP}/modifiers/-",
            modifier("lumi", "lumi"),
            f"{TOP}/modifiers/3",
            "auxdata and sigmas",
        ),
        (
            "/channels/0/samples/0/modifiers/-",
            modifier("mu", "normfactor"),
            "/channels/0/samples/0/modifiers/1",
            "already has the normfactor 'mu'",
        ),
        ("/channels", [], None, "at least one channel"),
        ("/observations/0/name", "other", "/observations", "none is for 'search'"),
        ("/observations/0/data/1", -2, None, "negative"),
        ("/observations/0/data", [3], None, "expected 2 entries"),
        ("/measurements/0/config/poi", "MU", None, "Did you mean 'mu'"),
        ("/measurements/0/config/poi", "staterror_search", None, "for each bin"),
        (SETTINGS, [{"name": "mu", "fix": True}], f"{SETTINGS}/0/fix", "Did you mean 'fixed'"),
        (SETTINGS, [{"name": "mu", "inits": [11]}], f"{SETTINGS}/0", "within its bounds"),
        (SETTINGS, [{"name": "mu", "sigmas": [1]}], f"{SETTINGS}/0/sigmas", "has no sigmas"),
        (SETTINGS, [{"name": "theory", "sigmas": [0]}], f"{SETTINGS}/0", "must be positive"),
        ("/version", "2.0.0", None, "only version 1"),
    ],
    ids=range(24),
)
def test_faults_have_their_path(path, value, where, message):
    broken = jsonpatch.apply_patch(small_workspace(), [change(path, value)])
    with pytest.raises(ValueError, match=f"the workspace, at {where or path}: .*{message}"):
        psm.load_histfactory(broken)


def pointers(value, path=""):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield f"{path}/{key}"
        if isinstance(member, dict | list):
            yield from pointers(member, f"{path}/{key}")


EVERYTHING = random_workspace(1, channels=1, most_bins=2)
ODD_VALUES = [None, "", "x", [], {}, [[]], [None], -1, 0, 1e-320, 1e308, True, "remove"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.sampled_from(list(pointers(EVERYTHING))), st.sampled_from(ODD_VALUES))
def test_any_damage_loads_or_is_located(path, value):
    step = {"op": "remove", "path": path} if value == "remove" else change(path, value)
    try:
        nll = psm.load_histfactory(jsonpatch.apply_patch(EVERYTHING, [step])).nll()
    except ValueError as error:
        assert str(error).startswith("the workspace, at ")
    else:
        assert nll == nll


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 3 * 2**20))
    monkeypatch.setattr(json_files, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="larger than the limit of 1 MiB"):
        psm.load_histfactory(tmp_path / "a.json.gz")
    monkeypatch.setattr(patches, "MAX_COPIED", 2**20)
    with pytest.raises(ValueError, match="copy more than the limit"):
        doubling = {"op": "copy", "from": "/channels", "path": "/channels/-"}
        psm.load_histfactory(small_workspace(), [doubling] * 50)
    monkeypatch.setattr(histfactory, "MAX_PARAMETERS", 4)
    with pytest.raises(ValueError, match="5 parameters are over the limit of 4"):
        psm.load_histfactory(small_workspace())


def test_measurements_and_a_luminosity_without_error():
    workspace = small_workspace()
    workspace["channels"][0]["samples"][0]["modifiers"].append(modifier("lumi", "lumi"))
    exact = {"name": "lumi", "auxdata": [1], "sigmas": [0], "bounds": [[1, 1]], "inits": [1]}
    workspace["measurements"][0]["config"]["parameters"] = [exact, {"name": "absent"}]
    other = {"poi": "theory", "parameters": [exact, {"name": "mu", "inits": [0], "fixed": True}]}
    workspace["measurements"].append({"name": "null", "config": other})
    assert psm.load_histfactory(workspace).nll() == pytest.approx(NLL)
    for chosen in ("null", 1):
        likelihood = psm.load_histfactory(workspace, measurement=chosen)
        assert likelihood.poi.name == "theory"
        assert {p.name: p.value for p in likelihood.parameters if p.fixed} == {"lumi": 1, "mu": 0}
    with pytest.raises(ValueError, match="Did you mean 'null'"):
        psm.load_histfactory(workspace, measurement="nul")


def test_patches_in_every_form_leave_their_inputs_alone(tmp_path):
    workspace = small_workspace()
    patch = [change("/observations/0/data", [1, 2]), change("/observations/0/data/1", 7)]
    before = copy.deepcopy((workspace, patch))
    (path := tmp_path / "patch.json").write_text(json.dumps(patch))
    entry = {"metadata": {"name": "a", "values": [1]}, "patch": patch}
    forms = [patch, path, str(path), jsonpatch.JsonPatch(patch), entry, {"patches": [entry]}]
    for form in [*forms, *([form] for form in forms), [patch[:1], [], patch[1:]]]:
        assert observed(psm.load_histfactory(workspace, form)) == [1, 7]
    assert (workspace, patch) == before
    fixing = change("/parameters/-", {"name": "mu", "fixed": True})
    assert psm.load_histfactory(workspace, [[fixing]]).poi.fixed
    with pytest.raises(ValueError, match="patch 1, at /0: cannot replace /channels/3/name"):
        psm.load_histfactory(workspace, [patch, [change("/channels/3/name", "x")]])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.integers(0, 999))
def test_patching_equals_the_library_and_changes_nothing(one, other):
    before, after = (random_workspace(seed, 2, 2) for seed in (one, other))
    steps = [
        {"op": "copy", "from": "/channels/0", "path": "/channels/-"},
        {"op": "move", "from": "/channels/0", "path": "/channels/1/samples/0/spare"},
        {"op": "remove", "path": "/channels/1/samples/0/spare/samples/0"},
    ]
    steps += jsonpatch.make_patch(jsonpatch.apply_patch(before, steps), after).patch
    kept, root = copy.deepcopy((before, steps)), json_files.read_json(before)
    assert patches.apply_patches(root, patches.read_patches(steps), None).value == after
    assert (before, steps) == kept


def test_arrays_stand_for_lists_and_share_is_checked():
    workspace = small_workspace()
    workspace["observations"][0]["data"] = np.array([58, 29], dtype=np.uint8)
    workspace["channels"][0]["samples"][1]["data"] = np.array([50, 0, 20], dtype=np.float32)[::2]
    assert psm.load_histfactory(workspace).nll() == NLL
    with pytest.raises(TypeError, match="list of Parameter"):
        psm.load_histfactory(workspace, share=["mu"])


def test_patch_sets():
    workspace = small_workspace()
    digest = hashlib.sha256(json.dumps(workspace, sort_keys=True).encode()).hexdigest()
    entries = [
        {
            "metadata": {"name": f"m_{mass}", "values": [mass, 50]},
            "patch": [change("/observations/0/data/0", mass)],
        }
        for mass in (300, 400)
    ]
    parsed = {"metadata": {"digests": {"sha256": digest}, "labels": ["m", "n"]}, "patches": entries}
    signals = psm.PatchSet(parsed)
    assert list(signals) == ["m_300", "m_400"]
    assert signals[400.0, 50] is signals["m_400"]
    assert observed(psm.load_histfactory(workspace, signals["m_400"])) == [400, 29]
    with pytest.raises(ValueError, match=r"set of 2 patches.*m_300, m_400"):
        psm.load_histfactory(workspace, [parsed])
    with pytest.raises(KeyError, match="Did you mean 'm_400'"):
        signals["m400"]
    with pytest.raises(ValueError, match=r"/metadata/digests/sha256: .*another workspace"):
        psm.load_histfactory(random_workspace(1), [signals["m_300"]])


def test_a_published_background_only_workspace_fits():
    likelihood = psm.load_histfactory(sbottom("RegionC/BkgOnly.json"))
    assert likelihood.poi is None
    assert likelihood.fit().valid


def test_writing_is_all_or_nothing(tmp_path):
    path = tmp_path / "a.json.gz"
    json_files.write_json({"é": [1.5]}, path)
    with pytest.raises(TypeError):
        json_files.write_json([1.5, object()], path)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        json_files.write_json([], tmp_path / "absent" / "a.json")
    assert json_files.read_json(path).value == {"é": [1.5]}
    assert list(tmp_path.iterdir()) == [path]
