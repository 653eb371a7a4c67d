"""Files as the standard describes them, and files with faults."""

import copy
import json
import math
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import pystatmodel as psm

FILES = Path(__file__).parent / "files"
EVENTS = np.array([0.5, 1.5, 3.0])
AXIS = {"name": "x", "min": 0, "max": 4}


def document(*distributions, data=None, **likelihood):
    values = [("a", 1.2, False), ("b", 0.8, False), ("seen", 1, True)]
    events = {"type": "unbinned", "axes": [AXIS], "entries": EVENTS[:, None].tolist()}
    return copy.deepcopy(
        {
            "metadata": {"hs3_version": "0.2.9"},
            "distributions": [{"name": "model"} | distributions[0], *distributions[1:]],
            "functions": [{"name": "f", "type": "generic_function", "expression": "a + b*x"}],
            "data": [{"name": "events"} | (data or events)],
            "likelihoods": [
                {"name": "L", "distributions": ["model"], "data": ["events"]} | likelihood
            ],
            "domains": [{"name": "D", "type": "product_domain", "axes": [AXIS | {"name": "b"}]}],
            "parameter_points": [
                {
                    "name": "P",
                    "parameters": [{"name": n, "value": v, "const": c} for n, v, c in values],
                }
            ],
            "analyses": [{"name": "A", "likelihood": "L", "domain": "D", "init": "P"}],
        }
    )


def nll_of(density, rate=None):
    area = integrate.quad(density, 0, 4, points=[0.4, 1.2, 2.4])[0]
    plain = -sum(math.log(density(x) / area) for x in EVENTS)
    rate = area if rate == "area" else rate
    return plain if rate is None else plain + rate - 3 * math.log(rate)


def crystal_ball(x, left, right):
    u = (x - 1.2) / (left if x < 1.2 else right)
    return stats.crystalball.pdf(-abs(u), 1, 3)


PEAK = {"name": "peak", "type": "normal_dist", "x": "x", "mean": "a", "sigma": "b"}
FLAT = {"name": "flat", "type": "uniform_dist", "x": "x"}
peak = stats.truncnorm(-1.5, 3.5, 1.2, 0.8).pdf


@pytest.mark.parametrize(
    ("entry", "density", "rate"),
    [
        ({"type": "gaussian_dist", "x": "a", "mean": "x", "sigma": "0.8"}, peak, None),
        ({"type": "exponential_dist", "x": "x", "c": "a"}, lambda x: math.exp(-1.2 * x), None),
        (
            {"type": "polynomial_dist", "x": "x", "coefficients": [2, "a"]},
            lambda x: 2 + 1.2 * x,
            None,
        ),
        ({"type": "polynomial_dist", "x": "x", "coefficients": ["a", 1]}, lambda x: 1.2 + x, None),
        (
            {"type": "argus_dist", "mass": "x", "resonance": 4, "slope": "a", "power": 2},
            lambda x: x * (1 - x * x / 16) ** 2 * math.exp(1.2 * (1 - x * x / 16)),
            None,
        ),
        (
            {"type": "crystalball_dist", "m": "x", "m0": "a", "alpha": 1, "n": 3}
            | {"sigma_L": "b", "sigma_R": 1.2},
            lambda x: crystal_ball(x, 0.8, 1.2),
            None,
        ),
        (
            {"type": "gamma_dist", "x": "x", "gamma": 3, "beta": "b", "mu": -1},
            stats.gamma(3, -1, 0.8).pdf,
            None,
        ),
        ({"type": "density_function_dist", "function": "f"}, lambda x: 1.2 + 0.8 * x, None),
        ({"type": "log_density_function_dist", "function": "f"}, lambda x: math.exp(0.8 * x), None),
        ({"type": "rate_density_dist", "x": "x", "density": "f"}, lambda x: 1.2 + 0.8 * x, "area"),
        ({"type": "rate_extended_dist", "rate": "a", "dist": "peak"}, peak, 1.2),
        (
            {"type": "mixture_dist", "summands": ["peak", "flat"], "coefficients": [3, "a"]},
            lambda x: 3 * peak(x) + 0.3,
            4.2,
        ),
        (
            {"type": "mixture_dist", "summands": ["peak", "flat"], "coefficients": ["b", 0.2]}
            | {"extended": False},
            lambda x: 0.8 * peak(x) + 0.05,
            None,
        ),
        (
            {"type": "weighted_sum_dist", "samples": ["f", "x"], "coefficients": [2, "a"]}
            | {"extended": True},
            lambda x: 2.4 + 2.8 * x,
            "area",
        ),
        (
            {"type": "efficiency_product_pdf_dist", "pdf": "peak", "eff": "f"},
            lambda x: peak(x) * (1.2 + 0.8 * x),
            None,
        ),
        (
            {"type": "power_sum_dist", "x": "x", "coefficients": [1, "a"], "exponents": [2, "b"]},
            lambda x: x * x + 1.2 * x**0.8,
            None,
        ),
        (
            {"type": "histogram_dist"}
            | {"data": {"axes": [{"name": "x", "edges": [0, 1.2, 4]}], "contents": [3, 14]}},
            lambda x: 1 if x < 1.2 else 2,
            None,
        ),
    ],
)
def test_distribution(entry, density, rate):
    likelihood = psm.load_hs3(document(entry, PEAK, FLAT))
    assert likelihood.nll() == pytest.approx(nll_of(density, rate), rel=1e-7)


def test_bin_counts():
    data = {"type": "binned", "axes": [AXIS | {"nbins": 2}], "contents": [7, 2]}
    entry = {"type": "bincounts_density_dist", "x": "x", "density": "f"}
    expected = -stats.poisson.logpmf([7, 2], [4, 7.2]).sum()
    assert psm.load_hs3(document(entry, data=data)).nll() == pytest.approx(expected)


def test_each_way_to_give_a_constraint():
    measured = {"name": "measured", "type": "gaussian_dist", "x": "seen", "mean": "a", "sigma": 2}
    swapped = measured | {"x": "a", "mean": 1}
    product = {"type": "product_dist", "factors": ["flat", "measured"]}
    both = {"distributions": ["flat", "measured"]}
    with_point = document(PEAK, FLAT, measured, **both, data=None)
    with_point["data"].append({"name": "point", "type": "point", "value": 1})
    with_point["likelihoods"][0]["data"] = ["events", "point"]
    in_line = copy.deepcopy(with_point)
    in_line["likelihoods"][0]["data"][1] = 1
    for file in (
        document(FLAT | {"name": "model"}, measured, aux_distributions=["measured"]),
        document(FLAT | {"name": "model"}, swapped, aux_distributions=["measured"]),
        document(product, FLAT, measured, aux_distributions=["measured"]),
        with_point,
        in_line,
    ):
        likelihood = psm.load_hs3(file)
        assert [p.name for p in likelihood.parameters] == ["a"]
        assert likelihood.nll() == pytest.approx(3 * math.log(4) - stats.norm.logpdf(1, 1.2, 2))
        assert likelihood.toy(rng=1).constraints[0].observed != 1


def test_histfactory_with_nothing_but_defaults():
    axes = [AXIS | {"nbins": 2}]
    signal = [{"type": "normfactor", "name": "mu"}]
    signal += [{"type": "normsys", "name": "rate", "data": {"lo": 0.9, "hi": 1.2}}]
    samples = [
        {"name": "signal", "data": {"contents": [20, 10]}, "modifiers": signal},
        {"data": {"contents": [100, 50], "errors": [5, 0]}, "modifiers": [{"type": "staterror"}]},
    ]
    data = {"type": "binned", "axes": axes, "contents": [122, 63]}
    entry = {"type": "histfactory_dist", "axes": axes, "samples": samples}
    likelihood = psm.load_hs3(document(entry, data=data))
    values = {"alpha_rate": 1, "gamma_stat_model_bin_0": 1.1, "mu": 2}
    assert [p.name for p in likelihood.free_parameters] == list(values)
    expected = -stats.poisson.logpmf([122, 63, 400], [158, 74, 440]).sum() - stats.norm.logpdf(1)
    assert likelihood.nll(values) == pytest.approx(expected)


def test_a_choice_is_never_guessed():
    file = document(PEAK | {"name": "model"}, FLAT)
    file["likelihoods"].append({"name": "M", "distributions": ["flat"], "data": ["events"]})
    with pytest.raises(ValueError, match="Pass likelihood= one of 'L', 'M'"):
        psm.load_hs3(file)
    assert psm.load_hs3(file, likelihood="A").nll() == pytest.approx(nll_of(peak))
    assert psm.load_hs3(file, likelihood="M").nll() == pytest.approx(3 * math.log(4))
    del file["likelihoods"], file["analyses"]
    with pytest.raises(ValueError, match="Pass distribution= one of 'model', 'flat'"):
        psm.load_hs3(file)
    assert psm.load_hs3(file, distribution="model").nll() == pytest.approx(nll_of(peak))


def test_an_edited_formula_wins_over_the_recipe(tmp_path):
    x, path = psm.Observable("x", 0, 4), tmp_path / "model.json"
    psm.save_hs3(psm.Likelihood(psm.Cauchy(x, 1, 2), EVENTS), path)
    file = json.loads(path.read_text())
    file["distributions"][0]["expression"] = "x"
    assert psm.load_hs3(file).nll() == pytest.approx(nll_of(lambda x: x))


def test_byte_order_mark_and_windows_line_ends(tmp_path):
    text = json.dumps(document(PEAK | {"name": "model"}), indent=1).replace('"a"', '"µ"')
    (tmp_path / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert psm.load_hs3(tmp_path / "model.json").nll({"µ": 1.2}) == pytest.approx(nll_of(peak))


REMOVE = object()


def changed(file, keys, value):
    file = copy.deepcopy(file)
    parent = reduce(getitem, keys[:-1], file)
    if value is REMOVE:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return file


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("metadata/hs3_version", REMOVE, "/metadata: the key 'hs3_version' is missing"),
        ("distributions/1/type", "gauss_dist", "/distributions/1/type: .*Did you mean"),
        ("distributions/1/sigma", REMOVE, "/distributions/1: the key 'sigma' is missing"),
        ("distributions/1/sigma", -1, "/distributions/1: 'sigma' of Gaussian must be positive"),
        ("distributions/1/sigma", "width", "/distributions/1/sigma: there is no variable"),
        ("distributions/1/sigma", None, "/distributions/1/sigma: expected a number, found null"),
        ("distributions/1/shift", 1, "/distributions/1/shift: unknown key"),
        ("distributions/2/x", "a", "/distributions/2/x: expected an axis of the data"),
        ("distributions/2/name", "peak", "/distributions/2/name: 'peak' is already used"),
        ("distributions/0/summands/1", "model", "/distributions/0/summands/1: .*of itself"),
        ("distributions/0/coefficients", [1, 2, 3], "/distributions/0/coefficients: expected one"),
        ("data/0/entries/1/0", "1.5", "/data/0/entries/1/0: expected a number"),
        ("data/0/entries/2", [1, 2], "/data/0/entries/2: expected 1 entries, found 2"),
        ("data/0/weights", [1], "/data/0/weights: expected 3 entries"),
        ("likelihoods/0/data/0", "event", "/likelihoods/0/data/0: there is no dataset 'event'"),
        ("likelihoods/0/aux_distributions", ["flat"], "/distributions/2: a constraint needs one"),
        ("parameter_points/0/parameters/1/value", 9, "/parameter_points/0/parameters/1: .*bounds"),
        ("analyses/0/init", "Q", "/analyses/0/init: there is no point 'Q'"),
        ("misc", {"pystatmodel": {"format_version": 99}}, "/misc/pystatmodel/format_version: .*Up"),
    ],
)
def test_a_fault_is_given_its_path(path, value, message):
    mixture = {"type": "mixture_dist", "summands": ["peak", "flat"], "coefficients": [0.5]}
    keys = [int(key) if key.isdigit() else key for key in path.split("/")]
    with pytest.raises(ValueError, match=f"at {message}"):
        psm.load_hs3(changed(document(mixture, PEAK, FLAT), keys, value))


def test_a_misspelt_domain_does_not_drop_bounds():
    file = json.loads((FILES / "several_kinds.json").read_text())
    with pytest.raises(ValueError, match="at /domains/0/axes/0/name"):
        psm.load_hs3(changed(file, ["domains", 0, "axes", 0, "name"], "misspelt"))


def test_a_pyhf_workspace_is_recognised():
    with pytest.raises(ValueError, match="load_histfactory"):
        psm.load_hs3({"channels": [], "version": "1.0.0"})


@pytest.mark.parametrize(("width", "message"), [(1, "nested more than"), (2, "parts")])
def test_limits_on_distributions(width, message):
    depth = 60 if width == 1 else 40
    chain = [
        {"name": f"d{k}", "type": "mixture_dist", "summands": [f"d{k + 1}"] * width}
        | {"coefficients": [1] * width}
        for k in range(depth)
    ]
    chain[0]["name"] = "model"
    with pytest.raises(ValueError, match=message):
        psm.load_hs3(document(*chain, FLAT | {"name": f"d{depth}"}))


def places(value, keys=()):
    members = value.items() if isinstance(value, dict) else ()
    for key, member in enumerate(value[:12]) if isinstance(value, list) else members:
        yield (*keys, key)
        yield from places(member, (*keys, key)) if key != "entries" else ()


@pytest.mark.parametrize(
    "name", ["several_kinds", "from_root/simultaneous", "from_root/histfactory"]
)
def test_damage_anywhere_gives_a_path_or_a_likelihood(name, count=120):
    file, rng = json.loads((FILES / f"{name}.json").read_text()), np.random.default_rng(1)
    everywhere, junk = list(places(file)), [REMOVE, None, "other", -1, [], {}, [[1]], True]
    for k in rng.integers(len(everywhere), size=count):
        try:
            loaded = psm.load_hs3(changed(file, everywhere[k], junk[rng.integers(len(junk))]))
        except ValueError as error:
            assert str(error).startswith("the HS3 document, at "), everywhere[k]
        else:
            assert isinstance(loaded, psm.BaseLikelihood)
