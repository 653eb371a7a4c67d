"""Prints the RooFit numbers that tests/shapes records. Run it with a Python that has ROOT."""

import sys
from pathlib import Path

import ROOT

sys.path.insert(0, str(Path(__file__).parents[1]))
import decay_data

R = ROOT.RooRealVar
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)


def fit(label, model, data, variables, conditional=()):
    columns = {v.GetName(): data[v.GetName()] for v in variables}
    columns = {k: c.astype("int32") if c.dtype.kind == "i" else c for k, c in columns.items()}
    dataset = ROOT.RooDataSet.from_numpy(columns, variables)
    options = {"ConditionalObservables": set(conditional)} if conditional else {}
    # With tags, the default backend of RooFit 6.40 misses the true values by many errors.
    options["EvalBackend"] = "legacy"
    result = model.fitTo(dataset, Save=True, PrintLevel=-1, Strategy=2, **options)
    found = {
        p.GetName(): (round(p.getVal(), 5), round(p.getError(), 5)) for p in result.floatParsFinal()
    }
    print(label, round(result.minNll(), 4), found)


t, error, mistag = R("t", "", -10, 10), R("error", "", 0.1, 5), R("mistag", "", 0, 0.5)
mixed = ROOT.RooCategory("mixed", "", {"yes": -1, "no": 1})
flavour = ROOT.RooCategory("flavour", "", {"B0": 1, "B0bar": -1})
tau, dm = R("tau", "", 1.5, 0.5, 3), R("dm", "", 0.5, 0.1, 1)

bias, scale = R("bias", "", 0, -5, 5), R("scale", "", 1, 0.1, 5)
by_event = ROOT.RooGaussModel("by_event", "", t, bias, scale, error)
decay = ROOT.RooDecay("decay", "", t, tau, by_event, type="DoubleSided")
fit("with_errors", decay, decay_data.with_errors(), [t, error], [error])

zero, sigma, one = R("zero", "", 0), R("sigma", "", 0.3), R("one", "", 1)
resolution = ROOT.RooGaussModel("resolution", "", t, zero, sigma)
dw = R("dw", "", 0, -0.09, 0.09)
mix = ROOT.RooBMixDecay(
    "mix", "", t, mixed, flavour, tau, dm, mistag, dw, resolution, type="DoubleSided"
)
fit("mixing", mix, decay_data.mixing(), [t, mixed, flavour, mistag], [mistag])

dg, d, c, s = (
    R("dg", "", 0.2),
    R("d", "", 0.4, -1, 1),
    R("c", "", 0.2, -1, 1),
    R("s", "", 0.6, -1, 1),
)
cosine, sine = (ROOT.RooFormulaVar(f"f{k.GetName()}", "@0 * @1", [k, flavour]) for k in (c, s))
cp = ROOT.RooBDecay("cp", "", t, tau, dg, one, d, cosine, sine, dm, resolution, type="DoubleSided")
fit("cp_violation", cp, decay_data.cp_violation(), [t, flavour])
