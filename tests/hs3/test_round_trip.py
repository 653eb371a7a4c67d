import gzip
import json
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from saved_models import MODELS, P, negative_sample
from shape_table import SHAPES

import pystatmodel as psm
from pystatmodel.expression import evaluate
from pystatmodel.formats.hs3.document import FORMAT_VERSION
from pystatmodel.formats.json_files import read_json

FILES = Path(__file__).parent / "files"


@cache
def made(name):
    return MODELS[name]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def through(likelihood, path):
    psm.save_hs3(likelihood, path)
    return psm.load_hs3(path)


def settings(likelihood):
    return [(p.name, p.value, p.bounds, p.fixed, p.label) for p in likelihood.parameters]


def assert_same(original, loaded, rel=1e-12):
    assert settings(loaded) == settings(original)
    rng = np.random.default_rng(0)
    for _ in range(2):
        values = {
            p.name: np.clip(p.value + 0.01 * (abs(p.value) + 0.1) * rng.normal(), *p.bounds)
            for p in original.free_parameters
        }
        assert np.isfinite(original.nll(values))
        assert loaded.nll(values) == pytest.approx(original.nll(values), rel=rel)


@pytest.mark.parametrize("name", MODELS)
def test_likelihood_survives(name, path):
    original = made(name)
    loaded = through(original, path)
    assert_same(original, loaded)
    assert type(loaded) is type(original)
    assert (loaded.weighted, list(loaded.notes())) == (original.weighted, list(original.notes()))
    assert len(loaded.constraints) == len(original.constraints)
    if name not in ("weighted_bins", "binned_categories"):  # rounded, and sorted by state
        np.testing.assert_equal(loaded.data, original.data)
    assert_same(original, through(loaded, path))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "weighted"])
def test_toy_and_asimov_data_survive(name, path):
    toy = made(name).toy(rng=3)
    assert_same(toy, through(toy, path))
    asimov = made(name).asimov()
    loaded = through(asimov, path)
    assert_same(asimov, loaded)
    assert not loaded.weighted
    if name != "binned_categories":
        assert_same(asimov.toy(rng=4), loaded.toy(rng=4), rel=1e-9)


def test_saved_toy_keeps_constraints(path):
    x, theta = psm.Observable("x"), P("theta", 0.0)
    constraint = psm.GaussianConstraint(theta, 0, 1)
    toy = psm.Likelihood(psm.Gaussian(x, theta, 10), 1.0, constraints=[constraint]).toy(rng=1)
    loaded = through(toy, path)
    assert loaded.constraints[0].observed == toy.constraints[0].observed != 0
    for value in (-1, 0, 1.3):
        assert loaded.nll({"theta": value}) == toy.nll({theta: value})
    assert loaded.toy(rng=2).constraints[0].observed != loaded.constraints[0].observed


def test_labels_units_and_structure_survive(path):
    model = through(made("peak"), path).model
    assert list(model.components) == ["signal", "background"]
    assert (model.variables[0].unit, model.variables[0].label) == ("GeV", "$m_B$")
    inner = through(made("nested"), path).channels[0].channels["inner"]
    assert list(inner.channels) == [("ee", 2011), 7]
    assert len(inner.channels[7].channels) == 2
    tag = through(made("categories"), path).model.variables[1]
    assert (tag.states, tag.codes) == (("unmixed", "mixed"), (1, -1))


def test_shared_objects_stay_shared(path):
    peak, decay = through(made("simultaneous"), path).channels.values()
    assert {p.name for p in set(peak.parameters) & set(decay.parameters)} == {"mu", "scale"}
    assert peak.constraints[0] is decay.constraints[0]


def test_histfactory_keeps_its_names(path):
    def outline(likelihood):
        return [
            (c.name, c.label, list(c.edges), s.name, m.kind, m.name)
            for c in likelihood.description.channels
            for s in c.samples
            for m in s.modifiers
        ]

    loaded = through(made("histfactory"), path)
    assert outline(loaded) == outline(made("histfactory"))
    assert loaded.poi.name == "mu"


def test_weighted_errors_survive(path):
    errors = through(made("weighted"), path).fit().errors
    assert dict(errors) == pytest.approx(dict(made("weighted").fit().errors), rel=1e-9)


def test_asimov_file_holds_no_observed_events(path):
    psm.save_hs3(made("conditional").asimov(), path)
    assert repr(float(made("conditional").data["t"][0])) not in path.read_text()


class Logistic(psm.PDF):
    def formula(self, x, scale):
        return 1 / np.cosh(x / (2 * scale)) ** 2


def other_pdfs():
    x, y, a = psm.Observable("x", 0, 1), psm.Observable("y", 0, 1), P("a", 0.4, bounds=(0.2, 0.6))
    ks = [psm.Observable(name, 0, 9) for name in "ij"]
    contents = [3.0, 9, 4], [-0.5, 0.3, 0.5, 1.5]
    points = np.random.default_rng(1).beta(2, 3, (2, 50))
    peaks = {0: psm.Gaussian(x, 0.3, 0.1), 1: psm.Gaussian(x, 0.6, 0.2)}
    return {
        "Template": psm.Template(x, contents, name="simulation").extended(50 * a),
        "Template of two": psm.Template([y, x], np.histogram2d(*points, 2, [(0, 1)] * 2)),
        "Template, shifted": psm.Template(x - a / 4, contents),
        "KDE": psm.KDE(x, points[0], weights=points[1]),
        "KDE of two": psm.KDE([x, y], {"x": points[0], "y": points[1]}, bandwidth=[0.1, 0.2]),
        "KDE, shifted": psm.KDE(x * (0.5 + a), points[0], bandwidth=0.1),
        "Convolution": psm.Convolution(psm.Gaussian(x, a, 0.1).extended(9), psm.Gaussian(x, 0, a)),
        "Morph": psm.Morph(a, {k: pdf.extended(10 + k) for k, pdf in peaks.items()}),
        "Morph of moments": psm.Morph(a, peaks, method="moment"),
        "Product": psm.Product([psm.Gaussian(x, a, 0.2 + y), psm.Exponential(y, -a)]),
        "Product, overlapping": psm.Product([psm.Gaussian(x, a, 0.2), psm.Formula(x, 1 + x)]),
        "Formula": psm.Formula(x, np.interp(x, [0, 0.2, 1], [1, 3, 2]) * np.logaddexp(a, x)),
        "Mixture": psm.Mixture([peaks[0].extended(5), peaks[1].extended(a)]).extended(20),
        "Mixture of one": psm.Mixture([peaks[0]], fractions=[]),
        "marginal": psm.Formula([x, y], 1 + a * x * y).extended(9).marginal(x),
        "subclass": Logistic(x, a),
        "MultivariateGaussian": psm.MultivariateGaussian([x, y], [a, 0.5], [[a, 0.1], [0.1, 1]]),
        "Multinomial": psm.Multinomial(ks, 9, [a, 1 - a]),
        "Dirichlet": psm.Dirichlet([x, y], [1 + a, 2]),
        "MixingDecay": psm.MixingDecay(x, None, a, 2, 0.1, cos=0.5, double_sided=True),
        "Envelope": psm.Envelope([peaks[0], psm.Gaussian(x, a, 0.2)], penalty=1).choose(1),
        "Uniform category": psm.Uniform(psm.Category("c", [1, 2, 7])).extended(20 * a),
    }


PDFS = {name: shape.model(shape.cut) for name, shape in SHAPES.items()} | other_pdfs()


@pytest.mark.parametrize("name", PDFS)
def test_every_pdf_survives(name, path):
    pdf = PDFS[name]
    original = psm.Likelihood(pdf, pdf.sample(12, rng=1))
    loaded = through(original, path)
    is_formula = name in ("subclass", "Formula")
    assert_same(original, loaded, rel=1e-8 if is_formula else 1e-12)
    assert type(loaded.model) is (psm.Formula if is_formula else type(pdf))

    # What another program sees: the file without our recipes.
    document = json.loads(path.read_text())
    recipes = document["misc"]["pystatmodel"].get("distributions", {}).values()
    if list(filter(None, [ours.pop("recipe", None) for ours in recipes])):
        ratio = unnormalised(psm.load_hs3(document)) / pdf.pdf(original.data)
        assert ratio / ratio[0] == pytest.approx(1, rel=1e-6)


def unnormalised(likelihood):
    model, columns = likelihood.model, likelihood.terms[0].table.columns
    formula = model.shape if isinstance(model, psm.Formula) else model.density()
    return evaluate([formula], {**columns, **{p: p.value for p in model.parameters}})[0] * np.ones(
        12
    )


def test_no_public_pdf_is_left_out():
    public = {getattr(psm, name) for name in psm.model.__all__}
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, psm.PDF)}
    assert kinds - {type(pdf) for pdf in PDFS.values()} == {psm.PDF}


class Misleading(psm.Gaussian):
    def log_density(self):
        return super().log_density() + 1


def unsavable():
    x, a = psm.Observable("x", 0, 1), P("a", 0.4, bounds=(0.2, 0.6))
    peak = psm.Gaussian(x, a, 0.2)
    models = {
        "integral": psm.Morph(a, {0: peak, 1: psm.Gaussian(x, 0.5, a)}, method="moment"),
        "label": psm.Mixture({a: peak, "flat": psm.Uniform(x)}, fractions=[0.5]),
        "its nll": Misleading(x, a, 0.2),
    }
    plain = psm.Likelihood(peak, [0.3, 0.6])
    return {cause: psm.Likelihood(model, [0.3, 0.6]) for cause, model in models.items()} | {
        "ExternalLikelihood": plain + psm.ExternalLikelihood(lambda a: a * a, [a]),
        "batch": plain.toys(None, 3, np.random.default_rng(1)),
    }


@pytest.mark.parametrize(("cause", "likelihood"), unsavable().items())
def test_what_cannot_be_saved_raises_and_writes_nothing(cause, likelihood, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=f"cannot be saved as HS3.*{cause}"):
        psm.save_hs3(likelihood, path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_a_model_is_not_a_likelihood(path):
    with pytest.raises(TypeError, match="make a Likelihood"):
        psm.save_hs3(made("peak").model, path)


def test_awkward_names_survive(path):
    names = [
        "PI",
        "exp",
        "e",
        "a b",
        "a_b",
        "a[b]",
        "1",
        "μ",
        "mu",
        "x",
        "function",
        "obsData",
        "?",
    ]
    parameters = [P(name, 0.1 * k) for k, name in enumerate(names)]
    mean = sum(np.exp(p) * k for k, p in enumerate(parameters))
    first = psm.Likelihood(psm.Gaussian(psm.Observable("y", -9, 900), mean, 50), [200.0])
    second = psm.Likelihood(psm.Gaussian(psm.Observable("y", 0, 1), parameters[1], 1), [0.5])
    third = psm.Likelihood(psm.Gaussian(psm.Observable("x"), parameters[2], 1), [0.5])
    assert_same(first + second + third, through(first + second + third, path))


def test_no_events(path):
    model = psm.Uniform(psm.Observable("x", 0, 1)).extended(P("n", 2.0, bounds=(0, 9)))
    assert through(psm.Likelihood(model, []), path).nll() == 2


def test_gzip(tmp_path):
    path = tmp_path / "modèle.json.gz"
    assert_same(made("peak"), through(made("peak"), path))
    assert json.loads(gzip.decompress(path.read_bytes()))["metadata"]["hs3_version"] == "0.2"


KEPT = {
    f"version {version}: {name}": case
    for version in range(1, FORMAT_VERSION + 1)
    for name, case in read_json(FILES / f"version_{version}.json.gz").value.items()
}


@pytest.mark.parametrize("name", KEPT)
def test_files_of_each_version_still_open_whole(name):
    """Each was written, and its outline recorded, by the first release that had its format."""
    case = KEPT[name]
    loaded = psm.load_hs3(case["file"])
    assert loaded.nll(case["values"]) == pytest.approx(case["nll"], rel=1e-8)
    assert case["outline"] == {
        "class": type(getattr(loaded, "model", loaded)).__name__,
        "constraints": len(loaded.constraints),
        "weighted": loaded.weighted,
        "parameters": [[p.name, p.value, [*p.bounds], p.fixed, p.label] for p in loaded.parameters],
    }


def test_a_blinded_file_stays_blind(path):
    original = made("blinded")
    fit = through(original, path).fit()
    offset = original.data["x"].mean() - fit.values["mean"]
    assert abs(offset) > 0.01
    assert f"{abs(offset):.8f}"[:6] not in path.read_text()
    assert "hidden" in repr(fit.likelihood.model)


def test_envelopes_choose_as_before(path):
    original = made("envelopes")
    before, after = original.fit(), through(original, path).fit()
    assert dict(after.choices) == dict(before.choices) == {"background": "sloped", 1: 0}
    assert after.nll == pytest.approx(before.nll, rel=1e-12)


def test_simulated_counts_and_changed_factors_survive(path):
    original = made("uncertain_templates").toy(rng=1)
    one, other, *_ = (p for p in original.parameters if p.name.startswith("gamma_peak"))
    changed = original.fix({one: 1.1}).replace({other: P("own", 0.9) ** 2})
    assert_same(changed, through(changed, path))


def test_the_file_says_what_root_reads_differently(path):
    assert negative_sample().expected(negative_sample().fit())["search"].samples["small"][0] < -1
    psm.save_hs3(negative_sample(), path)
    assert "setPositiveDefinite(False)" in path.read_text()
    for name in ("blinded", "envelopes", "uncertain_templates"):
        psm.save_hs3(made(name), path)
        assert "which ROOT does not read" in json.loads(path.read_text())["metadata"]["description"]


def test_a_new_process_reads_files_and_pickles(tmp_path):
    kde = PDFS["KDE, shifted"]
    (a,), n = kde.parameters, psm.Observable("n", 0, 1)
    histogram = psm.Likelihood(psm.Exponential(n, -a), ([9, 7], [0, 0.5, 1]))
    original = psm.Likelihood(kde, kde.sample(30, rng=1)) + histogram
    psm.save_hs3(original, tmp_path / "model.json")
    (tmp_path / "fit.pickle").write_bytes(pickle.dumps((original, original.fit())))
    script = (
        "import pickle, pystatmodel as psm\n"
        "kept, fit = pickle.load(open('fit.pickle', 'rb'))\n"
        "for one in (psm.load_hs3('model.json'), kept):\n"
        "    assert one.channels[0].parameters == one.channels[1].parameters\n"
        "    print(one.nll(fit.values) - fit.nll, one.nll())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert list(map(float, output.split())) == pytest.approx([0, original.nll()] * 2, abs=1e-9)
