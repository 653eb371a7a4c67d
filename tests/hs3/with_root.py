"""ROOT's side of the exchange. Run it with a Python that has ROOT.

with_root.py fit FILE...        fits our files, with the options in FILE.options
with_root.py density FILE...    evaluates the model of each at its events
with_root.py write FOLDER       builds models of its own, and writes them with their fits
"""

import json
import sys
from pathlib import Path


def fitted(model, data, *options):
    """`model` is a PDF or a ModelConfig. The tolerance of fitTo is too coarse for comparisons."""
    nll = model.createNLL(data, *options)
    minimiser = ROOT.RooMinimizer(nll)
    minimiser.setPrintLevel(-1)
    minimiser.setStrategy(2)
    minimiser.setEps(1e-3)
    assert minimiser.minimize("Minuit2") == minimiser.hesse() == 0
    result = minimiser.save()
    return {p.GetName(): [p.getVal(), p.getError()] for p in result.floatParsFinal()}


def read(path):
    workspace = ROOT.RooWorkspace("w")
    ROOT.RooJSONFactoryWSTool(workspace).importJSON(path)
    return workspace


def fit(path):
    workspace = read(path)
    wishes = json.loads(Path(f"{path}.options").read_text())
    model = wishes.pop("model", "ModelConfig")
    if wishes.pop("write again", False):
        ROOT.RooJSONFactoryWSTool(workspace).exportJSON(f"{path}.again.json")
    if wishes.pop("unclipped", False):
        for function in workspace.allFunctions():
            if function.ClassName() == "PiecewiseInterpolation":
                function.setPositiveDefinite(False)
    if "ConditionalObservables" in wishes:
        wishes["ConditionalObservables"] = workspace.argSet(wishes["ConditionalObservables"])
    options = [getattr(ROOT.RooFit, name)(value) for name, value in wishes.items()]
    return fitted(workspace[model], workspace["obsData"], *options)


def density(path):
    workspace = read(path)
    pdf, events = workspace["simPdf"].getPdf("channel"), workspace["obsData"]
    variables, found = pdf.getObservables(events), []
    for k in range(events.numEntries()):
        variables.assign(events.get(k))
        found.append(pdf.getVal(variables))
    return found


def from_factory(lines, columns, events=None):
    workspace = ROOT.RooWorkspace("w")
    for line in lines:
        workspace.factory(line)
    size = ROOT.RooFit.NumEvents(events) if events else ROOT.RooFit.Extended()
    data = workspace["model"].generate(workspace.argSet(columns), size)
    workspace.Import(data, Rename="data")
    return workspace, workspace["model"], workspace["data"]


def peak():
    return from_factory(
        [
            "Gaussian::signal(x[5,6], mean[5.3,5.2,5.4], sigma[0.04,0.01,0.1])",
            "Exponential::background(x, slope[-1.5,-10,0])",
            "SUM::model(n_sig[40,0,500]*signal, n_bkg[60,0,500]*background)",
        ],
        "x",
    )


def tails():
    return from_factory(
        [
            "CBShape::left(x[-6,6], mean[-2,-4,0], sigma[0.6,0.2,2], 1.1, 3.0)",
            "CrystalBall::right(x, top[3,2,4], sigma, narrow[0.3,0.05,1], 1.5, 2.0, 1.2, 4.0)",
            "Chebychev::rest(x, {c[-0.2,-0.9,0.9]})",
            "SUM::model(f[0.4,0,0.6]*left, g[0.3,0,0.4]*right, rest)",
        ],
        "x",
        200,
    )


def formula():
    return from_factory(
        [
            "EXPR::first('x^a*TMath::Exp(-b*x)*(x>3?1+pow(x-3,3):1.)', "
            "x[0.5,5], a[1.5,0,5], b[1,0.1,3])",
            "Lognormal::second(y[0.1,5], median[1.5,0.5,3], k[1.6,1.1,3])",
            "ExtendPdf::model(PROD::both(first, second), total[120,0,500])",
        ],
        "x,y",
    )


def simultaneous():
    workspace, model, data = from_factory(
        [
            "Gaussian::signal(x[0,10], expr::mean('5*scale', scale[1,0.5,1.5]), 0.5)",
            "SUM::first(prod::s(mu[1,0,5], 30)*signal, b[50,1,300]*Uniform::flat(x))",
            "Gaussian::scale_constraint(scale, nom_scale[1.01], 0.02)",
            "Poisson::b_constraint(nom_b[104], prod::twice(b, 2))",
            "ExtendPdf::second(Polynomial::line(x, {slope[0.3,0,3]}), prod::t(mu, scale, 40))",
            "PROD::a(first, scale_constraint, b_constraint)",
            "PROD::c(second, scale_constraint)",
            "SIMUL::model(kind[ee=0,mm=1], ee=a, mm=c)",
        ],
        "x,kind",
    )
    workspace["nom_b"].setMin(0)
    config = ROOT.RooStats.ModelConfig("config", workspace)
    config.SetPdf(model)
    config.SetObservables("x,kind")
    config.SetParametersOfInterest("mu")
    config.SetGlobalObservables("nom_scale,nom_b")
    workspace.Import(config)
    return workspace, model, data, ROOT.RooFit.GlobalObservables(config.GetGlobalObservables())


def histfactory():
    factory = ROOT.RooStats.HistFactory

    def histogram(contents, errors=(0, 0)):
        made = ROOT.TH1D("", "", len(contents), 0, 4)
        ROOT.SetOwnership(made, False)
        for k, (content, error) in enumerate(zip(contents, errors, strict=True), 1):
            made.SetBinContent(k, content)
            made.SetBinError(k, error)
        return made

    measurement = factory.Measurement("m", "m")
    measurement.SetPOI("mu")
    measurement.SetLumi(1.0)
    measurement.SetLumiRelErr(0.05)
    for name, law, counts in (("A", "Gaussian", [63, 70]), ("B", "Poisson", [66, 75])):
        channel, signal = factory.Channel(name), factory.Sample("signal")
        channel.SetData(histogram(counts))
        channel.SetStatErrorConfig(0.05, law)
        signal.SetHisto(histogram([5, 12]))
        signal.AddNormFactor("mu", 1, 0, 10)
        signal.AddOverallSys("theory", 0.9, 1.15)
        top, shift = factory.Sample("top"), factory.HistoSys()
        top.SetHisto(histogram([50, 40], [5, 1]))
        top.ActivateStatError()
        shift.SetName("jes")
        shift.SetHistoLow(histogram([45, 41]))
        shift.SetHistoHigh(histogram([54, 38]))
        top.AddHistoSys(shift)
        fakes, shape = factory.Sample("fakes"), factory.ShapeSys()
        fakes.SetHisto(histogram([5, 8]))
        if name == "A":
            shape.SetName("shape")
            shape.SetErrorHist(histogram([0.1, 0.2]))
            shape.SetConstraintType(factory.Constraint.Poisson)
            fakes.AddShapeSys(shape)
        else:
            fakes.AddShapeFactor("free")
        for sample in (signal, top, fakes):
            channel.AddSample(sample)
        measurement.AddChannel(channel)
    workspace = factory.HistoToWorkspaceFactoryFast.MakeCombinedModel(measurement)
    observed = workspace["ModelConfig"].GetGlobalObservables()
    return (
        workspace,
        workspace["simPdf"],
        workspace["obsData"],
        ROOT.RooFit.GlobalObservables(observed),
    )


def write(folder):
    fits = {}
    for make in (peak, tails, formula, simultaneous, histfactory):
        workspace, *problem = make()
        ROOT.RooJSONFactoryWSTool(workspace).exportJSON(f"{folder}/{make.__name__}.json")
        fits[make.__name__] = fitted(*problem)
    Path(folder, "fits.json").write_text(json.dumps(fits, indent=1) + "\n")


if __name__ == "__main__":
    import ROOT

    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
    for argument in sys.argv[2:]:
        try:
            answer = {"fit": fit, "density": density, "write": write}[sys.argv[1]](argument)
        except Exception as error:
            answer = str(error)[-400:]
        print(json.dumps({argument: answer}), flush=True)
