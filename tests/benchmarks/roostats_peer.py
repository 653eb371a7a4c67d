"""RooFit and RooStats on the cases of `frequentist.py`: prints a JSON object for each one named."""

import json
import sys
import time
from functools import partial

import numpy as np
import ROOT
from harness import roofit_fit
from scipy.optimize import brentq

# isort: split
from search_data import COUNT, peak_parameters, search_events

Stats = ROOT.RooStats
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.Math.MinimizerOptions.SetDefaultPrintLevel(-1)
ROOT.gErrorIgnoreLevel = ROOT.kFatal
Stats.AsymptoticCalculator.SetPrintLevel(-1)
ROOT.RooRandom.randomGenerator().SetSeed(1)


def peak(parameters):
    """A workspace with the `peak` model; each parameter is (value, lower, upper) or (value,)."""
    space = ROOT.RooWorkspace()
    for name, numbers in parameters.items():
        space.factory(f"{name}{list(numbers)}")
    space.factory("SUM::model(ns * Gaussian::g(x[5,6], mu, sigma), nb * Exponential::e(x, slope))")
    return space


def hypotheses(space, poi, nuisances, observable, measured=None):
    found = []
    for name in ("signal", "background"):
        config = Stats.ModelConfig(name, space)
        config.SetPdf("model")
        config.SetParametersOfInterest(poi)
        config.SetNuisanceParameters(nuisances)
        config.SetObservables(observable)
        if measured:
            config.SetGlobalObservables(measured)
        found.append(config)
    return found


def at(config, space, poi, value):
    space[poi].setVal(value)
    config.SetSnapshot(ROOT.RooArgSet(space[poi]))
    return config


def search(bins=100, events=1000, mass=5.28):
    own = {"ns": (20, 0, 200 * (events / 1000) ** 0.5), "nb": (events, 0, 5 * events)}
    space = peak(peak_parameters(events) | own | {"mu": (mass,), "sigma": (0.03,)})
    space["x"].setBins(bins)
    data = ROOT.RooDataSet.from_numpy({"x": search_events(events)}, [space["x"]])
    return space, data, "ns", *hypotheses(space, "ns", "nb,slope", "x")


def counting():
    observed, background, error = COUNT
    space = ROOT.RooWorkspace()
    space.factory(
        f"Poisson::count(n[{observed},0,200], sum::rate(s[1,0,50], b[{background},0,50]))"
    )
    space.factory(f"PROD::model(count, Gaussian::known(b0[{background},-50,50], b, {error}))")
    space["b0"].setConstant()
    data = ROOT.RooDataSet("data", "", ROOT.RooArgSet(space["n"]))
    data.add(ROOT.RooArgSet(space["n"]))
    return space, data, "s", *hypotheses(space, "s", "b", "n", "b0")


def toy_study(events, count):
    space = peak(peak_parameters(events))
    options = {"PrintLevel": -1, "PrintEvalErrors": -1}
    for toys in (2, count):  # the first is to warm up
        study = ROOT.RooMCStudy(
            space["model"], {space["x"]}, Extended=True, Silence=True, FitOptions=options
        )
        start = time.perf_counter()
        study.generateAndFit(toys)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "spread": float(np.std(study.fitParDataSet().to_numpy()["ns"]))}


def fastest(work, *arguments):
    """The quickest of three runs of `work`, which times itself."""
    return min((work(*arguments) for _ in range(3)), key=lambda found: found["seconds"])


def profile(task, events):
    """A fit, and then an interval, a scan of 41 points or a contour of 50."""
    space = peak(peak_parameters(events))
    data = ROOT.RooDataSet.from_numpy(
        {"x": search_events(events * 4 // 5, events // 5)}, [space["x"]]
    )
    ns, start = space["ns"], time.perf_counter()
    nll = space["model"].createNLL(data)
    minimiser = roofit_fit(nll, [])
    if task == "interval":
        minimiser.minos(ROOT.RooArgSet(ns))
        answer = ns.getVal() + ns.getErrorHi()
    elif task == "scan":
        best, error, curve, found = ns.getVal(), ns.getError(), nll.createProfile({ns}), []
        for value in best + error * np.linspace(-2, 2, 41):
            ns.setVal(value)
            found.append(2 * curve.getVal())
        answer = found[-1]
    else:
        curve = minimiser.contour(ns, space["sigma"], 1.515, 0, 0, 0, 0, 0, 50).getObject(1)
        answer = max(curve.GetPointX(k) for k in range(curve.GetN()))
    return {"seconds": time.perf_counter() - start, "answer": answer}


def asymptotic_limit(events, mass=5.28):
    """As in the RooStats tutorials: a scan of 20 points, interpolated."""
    space, data, poi, signal, background = search(100, events, mass)
    start = time.perf_counter()
    calculator = Stats.AsymptoticCalculator(
        data, at(background, space, poi, 0), at(signal, space, poi, 20)
    )
    calculator.SetOneSided(True)
    inverter = Stats.HypoTestInverter(calculator)
    inverter.SetConfidenceLevel(0.95)
    inverter.UseCLs(True)
    inverter.SetVerbose(0)
    step = 5 * (events / 1000) ** 0.5
    inverter.SetFixedScan(20, step, 20 * step)
    result = inverter.GetInterval()
    limits = [*(result.GetExpectedUpperLimit(k) for k in range(-2, 3)), result.UpperLimit()]
    return {"seconds": time.perf_counter() - start, "limits": limits, "step": step}


def asymptotic_discovery(events, mass=5.28):
    space, data, poi, signal, background = search(100, events, mass)
    start = time.perf_counter()
    calculator = Stats.AsymptoticCalculator(
        data, at(signal, space, poi, 20), at(background, space, poi, 0)
    )
    calculator.SetOneSidedDiscovery(True)
    significance = np.nan_to_num(calculator.GetHypoTest().Significance())  # NaN for some deficits
    return {"seconds": time.perf_counter() - start, "significance": significance}


def along_masses(work, count):
    work(1000)
    found = [work(1000, mass) for mass in np.linspace(5.1, 5.9, count).tolist()]
    return {"seconds": sum(one["seconds"] for one in found), "each": found}


def exact_feldman_cousins():
    start, belt = time.perf_counter(), ROOT.TFeldmanCousins(0.9)
    upper = belt.CalculateUpperLimit(6, 3)
    return {"seconds": time.perf_counter() - start, "upper": upper}


def asymptotic_numbers():
    """With fine Asimov bins, and roots in place of a scan."""
    space, data, poi, signal, background = search(2000)
    calculator = Stats.AsymptoticCalculator(
        data, at(signal, space, poi, 20), at(background, space, poi, 0)
    )
    calculator.SetOneSidedDiscovery(True)
    significance = calculator.GetHypoTest().Significance()

    def cls(value):
        calculator = Stats.AsymptoticCalculator(
            data, at(background, space, poi, 0), at(signal, space, poi, value)
        )
        calculator.SetOneSided(True)
        result = calculator.GetHypoTest()
        clsb, clb = result.NullPValue(), result.AlternatePValue()
        bands = (
            Stats.AsymptoticCalculator.GetExpectedPValues(clsb, clb, k, True) for k in range(-2, 3)
        )
        return [*bands, clsb / clb]

    limits = [
        brentq(lambda v, k=k: cls(v)[k] - 0.05, 30 if k == 5 else 5, 90, xtol=1e-3)
        for k in range(6)
    ]
    return {"significance": significance, "cls": cls(40), "limits": limits}


def frequentist(case, value, toys, one_sided):
    space, data, poi, signal, background = case
    calculator = Stats.FrequentistCalculator(
        data, at(background, space, poi, 0), at(signal, space, poi, value)
    )
    statistic = Stats.ProfileLikelihoodTestStat(space["model"])
    statistic.SetOneSided(one_sided)
    statistic.SetReuseNLL(True)
    calculator.SetToys(*toys)
    sampler = calculator.GetTestStatSampler()
    sampler.SetTestStatistic(statistic)
    if poi == "s":
        sampler.SetNEventsPerToy(1)
    return calculator, statistic


def toy_cls(case, value, toys):
    calculator, _statistic = frequentist(case, value, (toys, toys), True)
    start = time.perf_counter()
    result = calculator.GetHypoTest()
    seconds = time.perf_counter() - start
    result.SetBackgroundAsAlt(True)
    return {
        "seconds": seconds,
        "toys": toys,
        "clsb": [result.CLsplusb(), result.CLsplusbError()],
        "clb": [result.CLb(), result.CLbError()],
    }


def feldman_cousins(points, toys):
    case = counting()
    calculator, _statistic = frequentist(case, 1, (toys, 0), False)
    inverter = Stats.HypoTestInverter(calculator)
    inverter.SetConfidenceLevel(0.9)
    inverter.SetVerbose(0)
    inverter.SetFixedScan(points, 0, 16)
    start = time.perf_counter()
    result = inverter.GetInterval()
    ends = [result.LowerLimit(), result.UpperLimit()]
    return {"seconds": time.perf_counter() - start, "ends": ends, "toys": points * toys}


CASES = {
    "toy_study": toy_study,
    **{task: partial(fastest, profile, task) for task in ("interval", "scan", "contour")},
    "asymptotic_limit": partial(fastest, asymptotic_limit),
    "asymptotic_discovery": partial(fastest, asymptotic_discovery),
    "search_limits": partial(along_masses, asymptotic_limit),
    "search_local": partial(along_masses, asymptotic_discovery),
    "exact_feldman_cousins": partial(fastest, exact_feldman_cousins),
    "asymptotic_numbers": asymptotic_numbers,
    "counting_cls": lambda toys=2000: toy_cls(counting(), 10, toys),
    "search_cls": lambda toys=500: toy_cls(search(), 40, toys),
    "feldman_cousins": lambda points=20, toys=500: feldman_cousins(points, toys),
}

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        name, *numbers = argument.split(":")
        print("\n" + json.dumps({"case": name, **CASES[name](*map(int, numbers))}), flush=True)
