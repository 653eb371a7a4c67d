"""Names, settings and `nll` against pyhf; derivatives against finite differences."""

import warnings

import numpy as np
import pytest
from workloads import reference
from workspaces import large_workspace, modifier, random_workspace, sbottom, workspace

import pystatmodel as psm


def pyhf_model(spec):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pyhf = pytest.importorskip("pyhf")
        parsed = pyhf.Workspace(spec, validate=False)
        model = parsed.model(validate=False)
    return model, parsed.data(model)


def random_values(likelihood, rng):
    """Systematics on both sides of ±1."""
    return {
        p.name: rng.uniform(-1.8, 1.8) if p.lower < 0 else p.value * rng.uniform(0.92, 1.08)
        for p in likelihood.parameters
    }


def assert_same_nll(spec, points=4):
    likelihood, (model, data) = psm.load_histfactory(spec), pyhf_model(spec)
    config = model.config
    settings = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    theirs = {n: (v, tuple(b), f) for n, v, b, f in zip(config.par_names, *settings, strict=True)}
    assert {p.name: (p.value, p.bounds, p.fixed) for p in likelihood.parameters} == theirs
    assert likelihood.poi.name == config.poi_name
    rng = np.random.default_rng(0)
    for _ in range(points):
        values = random_values(likelihood, rng)
        expected = -model.logpdf([values[name] for name in config.par_names], data)[0]
        assert likelihood.nll(values) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("seed", range(25))
def test_random_workspaces_match_pyhf(seed):
    assert_same_nll(random_workspace(seed))


def test_a_workspace_of_several_sparse_blocks_matches_pyhf():
    spec = large_workspace(channels=4, bins=150, samples=12, systematics=15, share=0.3)
    assert len(psm.load_histfactory(spec).terms[0].layout.parts) > 1
    assert_same_nll(spec, points=2)


def test_a_staterror_across_channels_and_per_bin_settings_match_pyhf():
    def channel(counts, name):
        errors = [0.1 * count + 1 for count in counts]
        own = [modifier("stat", "staterror", errors), modifier(name, "shapesys", errors)]
        return {"top": (counts, [modifier("mu", "normfactor"), *own])}

    settings = [
        {"name": "stat", "sigmas": [0.1, 0.2, 0.3], "auxdata": [1.1, 0.9, 1], "fixed": True},
        {"name": "p", "factors": [30, 40], "auxdata": [28, 44.5], "inits": [1.1, 0.8]},
    ]
    channels = {"z": channel([30.0, 20.0], "p"), "a": channel([9.0], "q")}
    assert_same_nll(workspace(channels, {"z": [33, 18], "a": [7]}))
    assert_same_nll(workspace(channels, {"z": [33, 18], "a": [7]}, settings))


def assert_derivatives(likelihood, values, columns=None):
    names = [p.name for p in likelihood.free_parameters]
    gradient, hessian = likelihood.gradient(values), likelihood.hessian(values)
    np.testing.assert_allclose(hessian, hessian.T, rtol=1e-9, atol=1e-9)
    for k in range(len(names)) if columns is None else columns:
        up, down = (values | {names[k]: values[names[k]] + h} for h in (1e-5, -1e-5))
        slope = (likelihood.nll(up) - likelihood.nll(down)) / 2e-5
        assert gradient[k] == pytest.approx(slope, rel=1e-6, abs=1e-5), names[k]
        column = (likelihood.gradient(up) - likelihood.gradient(down)) / 2e-5
        np.testing.assert_allclose(hessian[k], column, rtol=1e-6, atol=1e-5, err_msg=names[k])


@pytest.mark.parametrize("seed", range(8))
def test_derivatives(seed):
    likelihood = psm.load_histfactory(random_workspace(seed))
    values = random_values(likelihood, np.random.default_rng(seed))
    assert_derivatives(likelihood, values)
    asimov = likelihood.asimov(values)
    np.testing.assert_allclose(asimov.gradient(values), 0, atol=1e-9)
    information = likelihood.fisher_information(values)
    np.testing.assert_allclose(information, asimov.hessian(values), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_derivatives_where_factors_are_zero(seed):
    likelihood = psm.load_histfactory(random_workspace(seed))
    zeros = {p.name: 0.0 for p in likelihood.parameters if p.name.startswith(("mu", "free"))}
    assert_derivatives(likelihood, random_values(likelihood, np.random.default_rng(1)) | zeros)


def test_derivatives_of_several_sparse_blocks():
    spec = large_workspace(channels=4, bins=150, samples=12, systematics=15, share=0.3)
    likelihood = psm.load_histfactory(spec)
    values = random_values(likelihood, np.random.default_rng(1))
    assert_derivatives(likelihood, values, [0, 1, 200, 599, 601, 605, 615])


def test_derivatives_through_formulas():
    loaded = psm.load_histfactory(random_workspace(3))
    p = {parameter.name: parameter for parameter in loaded.parameters}
    u, v = psm.Parameter("u", 1.1, bounds=(0, 9)), psm.Parameter("v", 0.7, bounds=(0, 9))
    changes = {"mu": u**2 * v + np.sin(p["b"]), "k": u, "lumi": u, "c": p["d"], "a": 0.4}
    changes["sys_région 0_2[0]"] = np.exp(u * v - 0.77)
    likelihood = loaded.replace(changes).fix({"d": 1.3})
    values = random_values(likelihood, np.random.default_rng(2)) | {"b": 0.4}
    assert_derivatives(likelihood, values)
    x, y = values.pop("u"), values.pop("v")
    plain = {"mu": x**2 * y + np.sin(0.4), "k": x, "lumi": x, "c": values["d"], "a": 0.4}
    plain["sys_région 0_2[0]"] = np.exp(x * y - 0.77)
    assert likelihood.nll(values | {"u": x, "v": y}) == pytest.approx(loaded.nll(values | plain))


def test_a_batch_equals_its_points_one_by_one():
    likelihood = psm.load_histfactory(random_workspace(5))
    rng = np.random.default_rng(3)
    toys, which = likelihood.toys(None, 7, rng), rng.integers(0, 7, 900)
    points = likelihood.objective.start + rng.uniform(0, 0.1, (900, len(toys.free_parameters)))
    points[:, likelihood.index("b")] = rng.uniform(-2, 2, 900)
    together = toys.objective.hessian(points, which)
    for row in (0, 1, 450, 899):
        alone = toys.dataset(which[row]).objective.hessian(points[[row]])
        for batch, single in zip(together, alone, strict=True):
            np.testing.assert_allclose(batch[row], single[0], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("index", range(4))
def test_sbottom_reference_points(index):
    analysis = reference("real_data.json")["analyses"]["sbottom"]
    point, tolerance = analysis["points"][index], analysis["tolerances"]
    likelihood = psm.load_histfactory(sbottom(point["workspace"]), [sbottom(point["patch"])])
    fit = likelihood.fit()
    assert fit.valid
    assert dict(fit.values) == pytest.approx(point["best_fit"], abs=1e-4)
    fall = 2 * (likelihood.nll() - fit.nll)
    assert fall == pytest.approx(point["two_delta_nll_start_minus_minimum"], abs=1e-5)
    test = psm.HypoTest(likelihood, likelihood.poi)
    result = test.cls(1.0)
    wanted = [point["cls_observed"], *point["cls_expected"]]
    assert [result.cls, *result.expected] == pytest.approx(wanted, rel=tolerance["cls_relative"])
    if "upper_limit_observed" in point:
        limit = test.upper_limit()
        wanted = [point["upper_limit_observed"], *point["upper_limit_expected"]]
        relative = tolerance["upper_limit_relative"]
        assert [limit.observed, *limit.expected] == pytest.approx(wanted, rel=relative)
