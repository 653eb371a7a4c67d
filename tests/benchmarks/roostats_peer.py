"""RooFit and RooStats on the cases of `frequentist.py`: prints a JSON object for each one named."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import ROOT
from scipy.optimize import brentq

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from search_data import COUNT, search_events

Stats = ROOT.RooStats
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.Math.MinimizerOptions.SetDefaultPrintLevel(-1)
ROOT.gErrorIgnoreLevel = ROOT.kFatal
Stats.AsymptoticCalculator.SetPrintLevel(-1)
ROOT.RooRandom.randomGenerator().SetSeed(1)
PEAK = (
    "SUM::model(ns[{}] * Gaussian::g(x[5,6], mu[{}], sigma[{}]), "
    "nb[{},0,5000] * Exponential::e(x, slope[-2,-10,0]))"
)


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


def search(bins=100):
    space = ROOT.RooWorkspace()
    space.factory(PEAK.format("20,0,200", 5.28, 0.03, 1000))
    space["x"].setBins(bins)
    data = ROOT.RooDataSet.from_numpy({"x": search_events()}, [space["x"]])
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


def toy_study():
    space = ROOT.RooWorkspace()
    space.factory(PEAK.format("200,0,5000", "5.28,5.2,5.4", "0.03,0.005,0.1", 800))
    options = {"PrintLevel": -1, "PrintEvalErrors": -1}
    for toys in (2, 1000):  # the first is to warm up
        study = ROOT.RooMCStudy(
            space["model"], {space["x"]}, Extended=True, Silence=True, FitOptions=options
        )
        start = time.perf_counter()
        study.generateAndFit(toys)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "spread": float(np.std(study.fitParDataSet().to_numpy()["ns"]))}


def asymptotic_limit():
    """As in the RooStats tutorials: a scan of 20 points, interpolated."""
    times = []
    for _ in range(3):
        space, data, poi, signal, background = search()
        start = time.perf_counter()
        calculator = Stats.AsymptoticCalculator(
            data, at(background, space, poi, 0), at(signal, space, poi, 20)
        )
        calculator.SetOneSided(True)
        inverter = Stats.HypoTestInverter(calculator)
        inverter.SetConfidenceLevel(0.95)
        inverter.UseCLs(True)
        inverter.SetVerbose(0)
        inverter.SetFixedScan(20, 4, 80)
        result = inverter.GetInterval()
        limits = [*(result.GetExpectedUpperLimit(k) for k in range(-2, 3)), result.UpperLimit()]
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "limits": limits}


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
    "asymptotic_limit": asymptotic_limit,
    "asymptotic_numbers": asymptotic_numbers,
    "counting_cls": lambda toys=2000: toy_cls(counting(), 10, toys),
    "search_cls": lambda toys=500: toy_cls(search(), 40, toys),
    "feldman_cousins": lambda points=20, toys=500: feldman_cousins(points, toys),
}

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        name, *numbers = argument.split(":")
        print("\n" + json.dumps({"case": name, **CASES[name](*map(int, numbers))}), flush=True)
