"""Models built in Python, their copies and combinations, and inference on them."""

import pickle

import hist
import numpy as np
import pytest
from scipy import stats
from workspaces import random_workspace, small_workspace

import pystatmodel as psm

EDGES = [0.0, 10.0, 30.0]


def histogram(counts, variances=None, edges=EDGES):
    made = hist.Hist(hist.axis.Variable(edges, name="m", label="Mass"), hist.storage.Weight())
    made[...] = np.stack([counts, counts if variances is None else variances], axis=-1)
    return made


def parameters():
    return psm.Parameter("mu", 1, bounds=(0, 10)), psm.Parameter("theory", 0, bounds=(-5, 5))


def counting(name, observed, mu, theory, **options):
    signal = psm.Sample("signal", [10.0], [psm.NormFactor(mu)])
    background = psm.Sample("background", [50.0], [psm.NormSys(theory, 0.9, 1.1)])
    return psm.HistFactory([psm.Channel(name, [observed], [signal, background])], **options)


def poisson(count, mean):
    return -stats.poisson.logpmf(count, mean)


def test_histograms_give_the_model_of_the_json():
    mu, theory = parameters()
    shape = psm.HistoSys(psm.Parameter("scale", 0), histogram([47, 21]), ([54, 18.5], EDGES))
    modifiers = [psm.NormSys(theory, down=0.9, up=1.12), shape, psm.StatError()]
    top = psm.Sample("top", histogram([50, 20], [4, 2.25]), modifiers)
    signal = psm.Sample("signal", [5, 10], [psm.NormFactor(mu)])
    built = psm.HistFactory([psm.Channel("search", histogram([58, 29]), [signal, top])], poi=mu)
    values = {"mu": 0.7, "theory": 1.4, "scale": -0.6, "staterror_search[1]": 1.1}
    assert built.nll(values) == pytest.approx(psm.load_histfactory(small_workspace()).nll(values))
    assert built.poi is mu
    assert built.data["search"][1].tolist() == EDGES


def test_shapesys_and_shapefactor_by_hand():
    fakes = psm.Sample("fakes", histogram([20, 8], [16, 4]), [psm.ShapeSys("f")])
    free = psm.Sample("free", [3, 1], [psm.ShapeFactor("q")])
    likelihood = psm.HistFactory(psm.Channel("a", [25, 7], [fakes, free]))
    expected = poisson(25, 20 * 1.1 + 3) + poisson(7, 8 + 2) + poisson(25, 27.5) + poisson(16, 16)
    assert likelihood.nll({"f[0]": 1.1, "q[1]": 2}) == pytest.approx(expected)


def test_a_histogram_of_two_axes_is_unrolled_and_missing_data_are_expected():
    plane = hist.Hist.new.Reg(2, 0, 1).Reg(3, 0, 1).Double()
    plane[...] = np.arange(1.0, 7).reshape(2, 3)
    mu = psm.Parameter("mu", 2.5, bounds=(0, 10))
    likelihood = psm.HistFactory(psm.Channel("a", None, psm.Sample("s", plane, psm.NormFactor(mu))))
    assert likelihood.data["a"][0].tolist() == [2.5, 5, 7.5, 10, 12.5, 15]
    assert likelihood.fit(start={mu: 1}).values[mu] == pytest.approx(2.5)


def test_numpy_histograms_of_two_axes_are_unrolled():
    plane = np.histogram2d([0, 1, 1], [0, 0, 0], 2, [(0, 1)] * 2)
    for histogram in (plane, (plane[0], plane[1:])):
        assert psm.Sample("s", histogram).counts.tolist() == [1, 0, 2, 0]


def test_a_factor_may_hold_a_table_and_a_small_sample_is_no_density():
    mu, _ = parameters()
    factor = psm.NormFactor(np.interp(mu, [0, 1, 10], [0, 20, 30]))
    sample = psm.Sample("s", ([0.05, 0.05], [0, 10, 20]), factor)
    assert psm.HistFactory(psm.Channel("a", [1, 2], sample)).nll() == pytest.approx(2 + np.log(2))


def test_own_constraints_take_the_place_of_the_default():
    mu, theory = parameters()
    main = poisson(65, 10 + 50 * 1.1**2)
    own = counting("a", 65, mu, theory, constraints=[psm.GaussianConstraint(theory, 0.5, 2)])
    assert own.nll({theory: 2}) == pytest.approx(main - stats.norm.logpdf(0.5, 2, 2))
    assert counting("a", 65, mu, theory, unconstrained=theory).nll({theory: 2}) == pytest.approx(
        main
    )
    assert counting("a", 65, mu, theory).nll({theory: 2}) == pytest.approx(
        main - stats.norm.logpdf(2)
    )
    flipped = counting("a", 65, mu, -theory)
    assert flipped.nll({theory: -2}) == pytest.approx(main - stats.norm.logpdf(2))


def test_repeated_factor():
    mu = psm.Parameter("mu", 1, bounds=(0, None))
    twice = psm.Sample("s", [25], [psm.NormFactor(mu), psm.NormFactor(mu)])
    fit = psm.HistFactory(psm.Channel("a", [36], twice)).fit()
    assert (fit.values[mu], fit.errors[mu]) == pytest.approx((1.2, 0.1), rel=1e-5)


def test_bin_factor_stays_on_its_sample():
    simulated = psm.Sample("a", [10], [psm.StatError(uncertainties=[1])])
    other = psm.Sample("b", [20], [psm.NormFactor(psm.Parameter("k", 1))])
    likelihood = psm.HistFactory(psm.Channel("c", [30], [simulated, other]))
    assert likelihood.expected({"staterror_c[0]": 1.1})["c"].counts == pytest.approx([31])
    assert likelihood.nll({"staterror_c[0]": 1.1}) == pytest.approx(1.754974, abs=1e-6)


def test_one_expression_in_several_bins_and_twice_in_one():
    g = psm.Parameter("g", 1.0)
    modifiers = [psm.ShapeFactor("p", factors=[g, g]), psm.ShapeFactor("q", factors=[g, 1])]
    likelihood = psm.HistFactory(psm.Channel("a", [9, 4], psm.Sample("s", [2, 3], modifiers)))
    assert likelihood.nll({g: 2}) == pytest.approx(poisson(9, 8) + poisson(4, 6))
    assert likelihood.gradient({g: 2}) == pytest.approx([8 - 9 + 3 - 2])
    assert likelihood.hessian({g: 2})[0] == pytest.approx([4 + 18 / 4 + 1])


def test_a_model_without_parameters_and_an_impossible_one():
    assert psm.HistFactory(
        psm.Channel("a", [3, 0], psm.Sample("s", [2, 0]))
    ).nll() == pytest.approx(poisson(3, 2))
    mu, _ = parameters()
    likelihood = psm.HistFactory(
        psm.Channel("a", [3, 1], psm.Sample("s", [2, 0], psm.NormFactor(mu)))
    )
    assert likelihood.nll() == likelihood.nll({mu: 0}) == np.inf
    with pytest.warns(psm.FitWarning, match="expects 0 in bin 1 of channel 'a'"):
        assert not likelihood.fit().valid
    with pytest.raises(ValueError, match="expects -2 in bin 0"):
        likelihood.toy({mu: -1})


def test_a_shared_constraint_counts_once():
    mu, theory = parameters()
    a, b, c = (counting(name, n, mu, theory) for name, n in zip("abc", (65, 58, 70), strict=True))
    other = counting("d", 61, mu, psm.Parameter("own", 0.0))
    expected = sum(poisson(n, 10 + 55) for n in (65, 58, 70)) - stats.norm.logpdf(1)
    nested = psm.SimultaneousLikelihood({"a": a, "rest": psm.SimultaneousLikelihood({"b": b})})
    for whole in (a + b + c, a + (b + c), nested + c, sum([a, b, c])):
        assert whole.nll({theory: 1}) == pytest.approx(expected)
        assert (whole + other).nll({theory: 1}) == pytest.approx(expected + other.nll())
    assert (nested + c).channels[0].channels["rest"].nll({theory: 1}) == b.nll({theory: 1})
    toy = (a + b).toy(rng=1)
    (one,), (two,) = (part.description.auxiliaries for part in toy.channels.values())
    assert one.observed == two.observed != 0
    assert (toy.channels[0] + toy.channels[1]).nll() == pytest.approx(toy.nll())
    assert (a + b).fix({theory: 1}).nll() == pytest.approx(expected - poisson(70, 65))
    with pytest.raises(ValueError, match="'theory', but disagree"):
        a + b.toy(rng=1)


def test_constraints_shared_by_different_pairs():
    p, q, r = (psm.Parameter(name, 0.0) for name in "pqr")

    def model(*alphas):
        modifiers = [psm.NormSys(alpha, 0.5, 2) for alpha in alphas]
        return psm.HistFactory(psm.Channel("a", [9], psm.Sample("s", [1], modifiers)))

    whole = psm.SimultaneousLikelihood({"x": model(p, q), "y": model(p, q, r)}) + model(q, r)
    expected = poisson(9, 8) + poisson(9, 64) + poisson(9, 32) - stats.norm.logpdf([1, 2, 3]).sum()
    assert whole.nll({p: 1, q: 2, r: 3}) == pytest.approx(expected)


def test_loaded_workspaces_combine_with_each_other_and_with_events():
    first = psm.load_histfactory(small_workspace())
    with pytest.raises(ValueError, match="both called"):
        first + psm.load_histfactory(small_workspace())
    shared = [p for p in first.parameters if p.name in ("mu", "theory", "scale")]
    renamed = small_workspace()
    renamed["channels"][0]["samples"][1]["modifiers"][2]["name"] = "stat"
    second = psm.load_histfactory(renamed, share=shared)
    assert (first + second).nll() == pytest.approx(2 * first.nll() + 2 * stats.norm.logpdf(0))
    x = psm.Observable("x", 0, 1)
    events = psm.Likelihood(psm.Uniform(x).extended(400 * first.poi), np.linspace(0, 1, 400))
    fit, alone = (first + events).fit(), first.fit()
    assert fit.errors["mu"] == pytest.approx(
        (0.05**-2 + alone.errors["mu"] ** -2) ** -0.5, rel=0.01
    )


def test_fix_free_replace_and_the_description():
    likelihood = psm.load_histfactory(random_workspace(2))
    coupling, renamed = psm.Parameter("coupling", 1.2), psm.Parameter("strength", 1.0)
    assert likelihood.fix({"mu": 2}).poi.value == 2
    assert likelihood.fix({"mu": 2}).free("mu").nll() == likelihood.nll({"mu": 2})
    assert likelihood.replace({"mu": renamed}).poi is renamed
    changed = likelihood.replace({"mu": coupling**2, "b": coupling - 1}).fix({"c": 0.3}).toy(rng=1)
    assert changed.poi is None
    rebuilt = psm.HistFactory.from_description(changed.description)
    assert rebuilt.parameters == changed.parameters
    assert rebuilt.nll() == changed.nll() == pickle.loads(pickle.dumps(changed)).nll()
    with pytest.raises(TypeError, match="holds an observable"):
        likelihood.replace({"mu": psm.Observable("x")})


def test_toys_redraw_every_auxiliary_measurement():
    fakes = psm.Sample("fakes", [40], [psm.ShapeSys("f", [8]), psm.StatError(uncertainties=[4])])
    likelihood = psm.HistFactory(psm.Channel("a", [40], fakes))
    toys = likelihood.toys({"f[0]": 1.2, "staterror_a[0]": 0.9}, 20_000, np.random.default_rng(1))
    drawn = np.hstack([toys.terms[0].counts, toys.terms[0].measured])
    np.testing.assert_allclose(drawn.mean(axis=0), [43.2, 30, 0.9], rtol=0.005)
    np.testing.assert_allclose(drawn.var(axis=0), [43.2, 30, 0.01], rtol=0.04)


def sample(*modifiers):
    return psm.Sample("s", [1.0, 2.0], modifiers)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda a: psm.NormSys(a, 0, 2), "normsys 'a'.*must be positive"),
        (lambda a: psm.NormFactor("mu"), "takes a Parameter"),
        (lambda a: sample(psm.HistoSys(a, [1], [2])), "histosys 'a' has 1 bins"),
        (lambda a: psm.NormFactor(a * np.array([1.0, 2])), "For a factor in each bin"),
        (lambda a: psm.NormFactor(np.nan), "takes a Parameter"),
        (lambda a: psm.ShapeFactor("free", [1, 2]), "use ShapeSys"),
        (lambda a: psm.ShapeFactor("free", factors=a), "list of factors"),
        (lambda a: psm.Sample("s", np.ma.array([1, 2], mask=[0, 1])), "sample 's'.*finite number"),
        (lambda a: psm.Sample("s", np.array([1j])), "sample 's'.*finite number"),
        (lambda a: psm.Sample("s", ([1, 2], [3, 2, 1])), "edges of 'sample 's'' must be"),
        (lambda a: psm.Channel("c", np.histogram([0, 1, 1], 2, density=True), sample()), "density"),
        (
            lambda a: psm.HistFactory(psm.Channel("c", None, sample()), poi=[a]),
            "a single parameter",
        ),
        (
            lambda a: psm.HistFactory(psm.Channel("c", None, sample()), unconstrained=iter([a])),
            "no parameter 'a'",
        ),
        (lambda a: sample(a), "list of Modifier"),
        (lambda a: psm.Sample("s", [1, np.nan]), "finite number"),
        (lambda a: psm.Channel("c", [1], sample()), "'s' has 2 bins"),
        (lambda a: psm.Channel("c", [1, -1], sample()), "bin 1 holds -1"),
        (lambda a: psm.Channel("c", histogram([1, 2], [2, 4]), sample()), "filled with weights"),
        (lambda a: psm.Channel("c", None, [sample(), sample()]), "both called 's'"),
        (
            lambda a: psm.Channel("c", ([1, 2], [0, 1, 2]), psm.Sample("s", histogram([1, 2]))),
            "other bin edges",
        ),
        (lambda a: psm.HistFactory(psm.Channel("c", None, sample(psm.StatError()))), "variances"),
        (lambda a: psm.HistFactory(psm.Channel("c", None, sample()), poi="mu"), "no parameter"),
        (lambda a: psm.HistFactory([]), "at least one channel"),
        (
            lambda a: psm.HistFactory(
                [psm.Channel(name, None, sample(psm.ShapeSys("f", [1, 1]))) for name in "cd"]
            ),
            "belongs to one sample",
        ),
    ],
)
def test_bad_input(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(psm.Parameter("a", 0.0))


def test_the_saturated_test_counts_auxiliary_measurements():
    mu, theory = parameters()
    found = counting("a", 65, mu, theory).terms[0].discrepancy({mu: 0.5, theory: 1.0})
    assert found[:3] == pytest.approx((2 * (poisson(65, 60) - poisson(65, 65)) + 1, 25 / 60 + 1, 2))
