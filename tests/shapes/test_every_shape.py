"""One suite for all shapes of one variable, over the typical ranges in `shape_table`."""

from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from shape_table import SHAPES

import pystatmodel as psm
from pystatmodel.compiler.mapping import compute_compiled
from pystatmodel.expression import evaluate
from pystatmodel.model import shapes

RANGES = [
    pytest.param(shape, limits, id=f"{name}, {kind}")
    for name, shape in SHAPES.items()
    for kind, limits in (("cut", shape.cut), ("open", shape.open))
    if limits
]
on_every_range = pytest.mark.parametrize(("shape", "limits"), RANGES)
for_every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
SHARES = st.lists(st.floats(0, 1), min_size=9, max_size=9)
LEVELS = np.array([1e-6, 0.01, 0.2, 0.5, 0.8, 0.99, 1 - 1e-6])


def anywhere(test):
    options = {"derandomize": True, "deadline": None, "phases": [Phase.generate], "database": None}
    return settings(max_examples=4, **options)(given(shares=SHARES)(test))


def quadrature(shape, model, values, low, high):
    """∫ pdf by SciPy, or the sum for a discrete shape."""
    if model.discrete:
        return model.pdf(np.arange(np.ceil(max(low, 0)), min(high, 200) // 1 + 1), values).sum()
    breaks = [b for b in (*shape.breaks(*values.values()), -2, 0, 2) if low < b < high]
    ends = np.array([low, *sorted(set(breaks)), high])

    def density(x):
        return np.nan_to_num(model.pdf(x.ravel(), values), posinf=0).reshape(x.shape)

    return integrate.tanhsinh(density, ends[:-1], ends[1:], minlevel=6, maxlevel=6).integral.sum()


def test_no_shape_is_left_out():
    covered = {type(shape.model(shape.cut)).__name__ for shape in SHAPES.values()}
    several = {"Dirichlet", "MixingDecay", "Multinomial", "MultivariateGaussian"}
    assert set(shapes.__all__) == covered | several


@on_every_range
@anywhere
def test_integrals_equal_quadrature(shape, limits, shares):
    model, values = shape.model(limits), shape.at(shares)
    assert quadrature(shape, model, values, *limits) == pytest.approx(1, abs=1e-8)
    low, high = shape.cut
    ends = low + (high - low) * np.array([0.23, 0.71])
    expected = quadrature(shape, model, values, *ends)
    assert np.diff(model.cdf(ends, values)) == pytest.approx(expected, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize(("shape", "limits"), [r for r in RANGES if r.values[0].peer])
@anywhere
def test_equal_to_scipy(shape, limits, shares):
    model, values = shape.model(limits), shape.at(shares)
    peer, x = shape.peer(*values.values()), np.linspace(*shape.cut, 21)[1:-1]
    x = np.ceil(x) if model.discrete else x
    below = peer.cdf(limits[0] - model.discrete)
    inside = peer.cdf(limits[1]) - below
    density = peer.pmf(x) if model.discrete else peer.pdf(x)
    assert model.pdf(x, values) == pytest.approx(density / inside, rel=1e-8, abs=1e-300)
    assert model.cdf(x, values) == pytest.approx((peer.cdf(x) - below) / inside, rel=1e-7)


@on_every_range
@anywhere
def test_ppf_inverts_cdf(shape, limits, shares):
    model, values = shape.model(limits), shape.at(shares)
    x = model.ppf(LEVELS, values)
    if model.discrete:
        assert (model.cdf(x - 1, values) < LEVELS).all()
        assert (model.cdf(x, values) >= LEVELS * (1 - 1e-12)).all()
    else:
        assert model.cdf(x, values) == pytest.approx(LEVELS, rel=1e-7)


@on_every_range
@anywhere
def test_samples_follow_cdf(shape, limits, shares):
    model, values = shape.model(limits), shape.at(shares)
    x = model.sample(3000, values, rng=1)["x"]
    levels = model.cdf(x, values)
    if model.discrete:
        levels -= np.random.default_rng(2).random(len(x)) * model.pdf(x, values)
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


@cache
def likelihood_of(shape, limits, kind):
    """A few events, or bins, that are possible at all typical values."""
    model = shape.model(limits)
    low, high = shape.cut
    edges = low + (high - low) * np.array([0, 0.2113, 0.3371, 0.5219, 0.6127, 1])
    if kind == "binned":
        return psm.Likelihood(
            model, ([3, 5, 8, 4, 2], np.floor(edges) + 0.5 if model.discrete else edges)
        )
    return psm.Likelihood(model, np.ceil(edges[2:-1]) if model.discrete else edges[2:-1])


def differences(function, values, shape):
    """The slopes of `function` in each argument, in the order of their names."""
    slopes = []
    for name in sorted(values):
        low, high, _ = shape.arguments[name]
        step = 1e-5 * (high - low)
        at = [function({**values, name: values[name] + k * step}) for k in (-2, -1, 1, 2)]
        slopes.append((8 * (at[2] - at[1]) - (at[3] - at[0])) / (12 * step))
    return np.array(slopes)


@pytest.mark.parametrize(
    ("shape", "limits", "kind"),
    [
        pytest.param(*r.values, kind, id=f"{r.id}, {kind}")
        for r in RANGES
        for kind in ("unbinned", "binned")
        if r.values[0].arguments and (kind == "unbinned" or r.id.endswith("cut"))
    ],
)
@anywhere
def test_derivatives_equal_differences(shape, limits, kind, shares):
    likelihood = likelihood_of(shape, limits, kind)
    values = shape.at(0.2 + 0.6 * np.array(shares))
    for exact, below in (
        (likelihood.gradient, likelihood.nll),
        (likelihood.hessian, likelihood.gradient),
    ):
        expected = differences(below, values, shape)
        assert exact(values) == pytest.approx(
            expected, rel=1e-6, abs=1e-6 * abs(expected).max() + 1e-8
        )


@for_every_shape
@anywhere
def test_compiled_equals_numpy(shape, shares):
    model, values = shape.model(shape.cut), shape.at(shares)
    x = np.linspace(*shape.cut, 13)
    known = {p: values[p.name] for p in model.parameters}
    known[model.variables[0]] = np.round(x) if model.discrete else x
    density = [model.stable_density()]
    expected = np.broadcast_to(evaluate(density, known)[0], x.shape)
    assert compute_compiled(density, known)[0] == pytest.approx(expected, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize(("shape", "limits"), [r for r in RANGES if r.values[0].arguments])
def test_asimov_data_fit_back_to_the_truth(shape, limits):
    model = shape.model(limits)
    truth = shape.at([0.43 if name in shape.fixed else 0.55 for name in shape.arguments])
    events = model.sample(2000, truth, rng=3)
    fit = psm.Likelihood(model, events).fix(shape.fixed).asimov(truth).fit()
    assert fit.valid
    for p in fit.free_parameters:
        assert fit.values[p] == pytest.approx(truth[p.name], abs=0.01 * fit.errors[p])


@pytest.mark.parametrize(("shape", "limits"), [r for r in RANGES if r.values[0].has_unit])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_does_not_matter(shape, limits, unit):
    model, x = shape.model(limits), np.linspace(*shape.cut, 9)[1:-1]
    values = [p.value * unit ** shape.arguments[p.name][2] for p in shape.parameters()]
    scaled = shape.make(
        psm.Observable("x", *np.multiply(limits, unit)),
        *(psm.Parameter(name, value) for name, value in zip(shape.arguments, values, strict=True)),
    )
    assert scaled.pdf(x * unit) * unit == pytest.approx(model.pdf(x), rel=1e-8, abs=1e-300)
    assert scaled.ppf(LEVELS[1:-1]) / unit == pytest.approx(model.ppf(LEVELS[1:-1]), rel=1e-6)


@for_every_shape
def test_arguments_may_differ_by_event(shape):
    x, rng = psm.Observable("x", *shape.cut), np.random.default_rng(4)
    conditional = shape.make(x, *map(psm.Observable, shape.arguments))
    columns = shape.at(rng.random((9, 500)))
    events = conditional.sample(500, given=columns, rng=rng)
    plain = shape.model(shape.cut)
    for row, density in enumerate(conditional.pdf(events)[:5]):
        values = {name: column[row] for name, column in columns.items()}
        assert density == pytest.approx(plain.pdf(events["x"][row], values), rel=1e-8)
    levels = conditional.cdf(events) - plain.discrete * rng.random(500) * conditional.pdf(events)
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


@for_every_shape
def test_as_a_prior(shape):
    model, x = shape.model(shape.cut), np.ceil(np.linspace(*shape.cut, 7)[1:-2]) * 1.0
    x = np.minimum(x, shape.cut[1])
    variable = psm.Parameter("x", x[0], bounds=shape.cut)
    prior = shape.make(variable, *(p.value for p in shape.parameters()))
    assert prior.pdf(x) == pytest.approx(model.pdf(x), rel=1e-8)
    assert prior.ppf(0.3) == pytest.approx(model.ppf(0.3), rel=1e-6)
