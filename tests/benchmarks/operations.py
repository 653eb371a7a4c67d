"""What a PDF does besides being fitted, beside SciPy and RooFit.

    ROOFIT_PYTHON="micromamba run -p DIR python" taskset -c 0 python tests/benchmarks/operations.py

Arguments pick models. Every call has a new parameter value, and `integral` a new range too.
"""

import itertools
import json
import os
import sys

import numpy as np
from harness import check_agreement, measure, print_table, roofit_python, run_json, seconds

SIZES = (100, 10**4, 10**6)
OPERATIONS = [(name, size) for name in ("pdf", "cdf", "ppf", "sample") for size in SIZES]
OPERATIONS += [("integral", 1), ("var", 1)]
LOW, HIGH = 0.5, 10.0
EDGES = np.linspace(LOW, HIGH, 101)
HEIGHTS = np.round(150 + 100 * np.sin(np.arange(100)))

#: In x and a, which is near 1: ours; SciPy's, with its arguments; RooFit's, for its factory.
MODELS = {
    "Gaussian": (
        lambda psm, x, a: psm.Gaussian(x, 4, a),
        lambda stats, a: (stats.norm, 4, a),
        "Gaussian::f(x, 4, a)",
    ),
    "CrystalBall": (
        lambda psm, x, a: psm.CrystalBall(x, 6, a, 1.2, 3),
        lambda stats, a: (stats.crystalball, 1.2, 3, 6, a),
        "CBShape::f(x, 6, a, 1.2, 3)",
    ),
    "Landau": (
        lambda psm, x, a: psm.Landau(x, 3, a),
        lambda stats, a: (stats.landau, 3 + a * np.log(np.pi / 2), a * np.pi / 2),
        "Landau::f(x, 3, a)",
    ),
    "Gamma": (
        lambda psm, x, a: psm.Gamma(x, 2.5, a),
        lambda stats, a: (stats.gamma, 2.5, 0, a),
        "Gamma::f(x, 2.5, a, 0)",
    ),
    "Mixture": (
        lambda psm, x, a: psm.Mixture(
            [psm.Gaussian(x, 4, a), psm.Exponential(x, -0.3)], fractions=[0.2]
        ),
        lambda stats, a: [(0.2, (stats.norm, 4, a)), (0.8, (stats.expon, 0, 1 / 0.3))],
        "SUM::f(0.2 * Gaussian::g(x, 4, a), Exponential::e(x, -0.3))",
    ),
    "Formula": (
        lambda psm, x, a: psm.Formula(x, np.exp(-x / 3) / (1 + np.exp((2 - x) / a))),
        None,
        "EXPR::f('exp(-x / 3) / (1 + exp((2 - x) / a))', x, a)",
    ),
    "Convolution": (
        lambda psm, x, a: psm.Convolution(psm.Laplace(x, 5, 0.4), psm.Gaussian(x, 0, a / 2)),
        None,
        "FCONV::f(x, EXPR::e('exp(-abs(x - 5) / 0.4)', x), Gaussian::g(x, 0, prod::s(a, 0.5)))",
    ),
    "Template": (
        lambda psm, x, a: psm.Mixture(
            [psm.Template(x, (HEIGHTS, EDGES)), psm.Uniform(x)], fractions=[a / 2]
        ),
        lambda stats, a: [(a / 2, (stats.template,)), (1 - a / 2, (stats.uniform, 0, 10))],
        "SUM::f(prod::h(a, 0.5) * HistPdf::t(x, histogram), Uniform::u(x))",
    ),
}
#: RooFit crashes if Python frees its objects in the wrong order, so none is ever freed.
ALIVE = []
GIVE_COLUMN = """#include <RooFit/Evaluator.h>
void give_column(RooFit::Evaluator& e, double* x, size_t n) { e.setInput("x", {x, n}, false); }
const double* run(RooFit::Evaluator& e) { return e.run().data(); }"""


def points(name, size):
    low, high = (0.001, 0.999) if name == "ppf" else (LOW + 0.01, HIGH - 0.01)
    return np.random.default_rng(2).uniform(low, high, size)


def ours(model, name, size):
    import pystatmodel as psm

    x, at, rng = psm.Observable("x", LOW, HIGH), points(name, size), np.random.default_rng(3)
    pdf = MODELS[model][0](psm, x, psm.Parameter("a", 1.0, bounds=(0.5, 2)))
    method = getattr(pdf, name)
    return {
        "sample": lambda a: method(size, {"a": a}, rng=rng)["x"],
        "integral": lambda a: method({x: (2 * a, 5 * a)}, {"a": a}),
        "var": lambda a: method({"a": a}),
    }.get(name, lambda a: method(at, {"a": a}))


def scipy(model, name, size):
    """Its distributions, cut to the range and mixed by hand, in the quickest plain way."""
    from types import SimpleNamespace

    from scipy import integrate, stats

    library = SimpleNamespace(**vars(stats), template=stats.rv_histogram((HEIGHTS, EDGES)))
    make, at, rng = MODELS[model][1], points(name, size), np.random.default_rng(3)
    mixed = make and isinstance(make(library, 1), list)
    if not make or (mixed and name == "ppf"):
        return None

    def part(a, size, family, *arguments):
        if name == "sample":
            drawn = family.rvs(*arguments, size=size, random_state=rng)
            while len(kept := drawn[(drawn >= LOW) & (drawn <= HIGH)]) < size:
                more = family.rvs(*arguments, size=3 * (size - len(kept)) + 9, random_state=rng)
                drawn = np.concatenate([kept, more])
            return kept[:size]
        first, last, *inner = family.cdf([LOW, HIGH, 2 * a, 5 * a], *arguments)
        if name == "ppf":
            return family.ppf(first + (last - first) * at, *arguments)
        if name == "var":
            grid = np.linspace(LOW, HIGH, 2001)
            terms = grid ** np.array([[1], [2]]) * family.pdf(grid, *arguments)
            return integrate.simpson(terms, x=grid) / (last - first)
        if name == "integral":
            return (inner[1] - inner[0]) / (last - first)
        return (getattr(family, name)(at, *arguments) - first * (name == "cdf")) / (last - first)

    def work(a):
        parts = make(library, a)
        if not mixed:
            found = part(a, size, *parts)
        elif name == "sample":
            counts = zip(rng.multinomial(size, [share for share, _ in parts]), parts, strict=True)
            found = rng.permutation(np.concatenate([part(a, n, *one) for n, (_, one) in counts]))
        else:
            found = sum(share * part(a, size, *one) for share, one in parts)
        return found[1] - found[0] ** 2 if name == "var" else found

    return work


def roofit(model, name, size, kept=False):
    """If `kept`, an integral's object is made once, outside the timing, and only evaluated anew."""
    import ROOT

    integrates = name in ("cdf", "integral", "var")
    if name == "ppf" or (kept and not integrates):
        return None
    if integrates and (size > 100 or model == "Convolution"):
        return None
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    w = ROOT.RooWorkspace()
    x, a = w.factory(f"x[{LOW}, {HIGH}]"), w.factory("a[1, 0.5, 2]")
    x.setBins(100), x.setBins(2000, "cache"), x.setRange("part", 2, 5)
    w.Import(ROOT.RooDataHist.from_numpy(HEIGHTS, [x], [100], [(LOW, HIGH)], name="histogram"))
    f, at, variables = w.factory(MODELS[model][2]), points(name, size), ROOT.RooArgSet(x)
    make = {
        "pdf": lambda: ROOT.RooFit.Detail.compileForNormSet[ROOT.RooAbsReal](f, variables),
        "sample": lambda: f.generate(variables, size),
        "cdf": lambda: f.createCdf(variables, ScanNoCdf=True),
        "integral": lambda: f.createIntegral(variables, NormSet=variables, Range="part"),
        "var": lambda: f.sigma(x),
    }[name]
    made = make() if kept or name == "pdf" else None
    if name == "pdf":  # by the vectorised evaluator that its fits use
        if not hasattr(ROOT, "give_column"):
            ROOT.gInterpreter.Declare(GIVE_COLUMN)
        ROOT.give_column(evaluator := ROOT.RooFit.Evaluator(made), at, size)

    ALIVE.append(locals())

    def work(value):
        a.setVal(value)
        if name == "pdf":
            return np.frombuffer(ROOT.run(evaluator), count=size)
        x.setRange("part", 2 * value, 5 * value)
        ROOT.SetOwnership(one := made if kept else make(), True)
        if name == "sample":
            return one.mean(x)
        if name == "cdf":
            return [x.setVal(point) or one.getVal() for point in at]
        return one.getVal() ** (2 if name == "var" else 1)

    return work


def timed(who, model, name, size, *options):
    """(first, warm, the mean answer at a = 1.1), or None if the library does not offer it."""
    if (work := who(model, name, size, *options)) is None:
        return None
    repeats = 1 if size > 10**4 else 15
    values = itertools.chain(np.linspace(0.9, 1, repeats).tolist(), [1.1])
    first, warm, answer = measure(lambda: work(next(values)), repeats)
    return first, warm, float(np.mean(answer))


def compare(models):
    command = roofit_python()
    found = iter(run_json(command, __file__, "--roofit", *models) if command else [])
    for model in models:
        for name, size in OPERATIONS:
            first, warm, answer = timed(ours, model, name, size)
            peers = [timed(scipy, model, name, size), *(next(found)["times"] if command else [])]
            # RooFit's numerical integrals are the least exact, and Simpson's rule fails at steps.
            simpson = (model, name) == ("Template", "var")
            for peer, exact in zip(peers, (1e-3 if simpson else 1e-7, 1e-2, 1e-2), strict=False):
                tolerance = 4 / size**0.5 if name == "sample" else exact
                if peer:
                    check_agreement(f"{name} of {model}", answer, peer[2], tolerance * answer)
            ratios = [f"{peer[1] / warm:.2g}" if peer else "" for peer in peers]
            yield [model, name, size, seconds(first), seconds(warm), *ratios]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--roofit"]:
        for model, operation in itertools.product(sys.argv[2:], OPERATIONS):
            times = [timed(roofit, model, *operation, kept) for kept in (False, True)]
            print(json.dumps({"times": times}), flush=True)
        os._exit(0)
    else:
        header = ["model", "operation", "size", "first", "warm", "SciPy", "RooFit", "RooFit, kept"]
        print_table(header, list(compare(sys.argv[1:] or list(MODELS))))
