# %% [markdown]
# # A published HistFactory model
#
# Experiments publish whole likelihoods on HEPData as JSON: a workspace with the data and the
# backgrounds, and a patch that adds each signal. Load one, check its fit, and test the signal.
#
# Run `python published_model.py RegionA/BkgOnly.json RegionA/patch.sbottom_1400_850_60.json` on the
# ATLAS search for bottom squarks (doi:10.17182/hepdata.89408.v3/r2), or without arguments on the
# small model below.

# %%
import sys

import pystatmodel as psm

# %% [markdown]
# ## What the files hold
#
# A channel is a histogram, and its expectation is a sum of samples. Modifiers let each sample vary:
# a `normfactor` freely, and a `normsys` or `histosys` by a parameter that was measured as 0 ± 1.
# `staterror` is the simulation's own statistical error, bin by bin. Modifiers with one name share
# their parameter, which is how the control region tells the signal region how much top there is.


# %%
def sample(name, counts, *modifiers):
    entries = [dict(zip(("name", "type", "data"), m, strict=True)) for m in modifiers]
    return {"name": name, "data": counts, "modifiers": entries}


top_rate = ("mu_top", "normfactor", None)
theory = ("diboson_theory", "normsys", {"lo": 0.7, "hi": 1.3})
jets = ("jet_energy", "histosys", {"lo_data": [19, 7, 1.8], "hi_data": [25, 11, 4.2]})
simulation = ("simulation", "staterror", [1.5, 0.9, 0.5])
control = [sample("top", [210, 95, 30], top_rate), sample("diboson", [20, 12, 6], theory)]
search = [
    sample("top", [22, 9, 3], top_rate, jets, simulation),
    sample("diboson", [6, 4, 2.5], theory),
]
workspace = {
    "channels": [{"name": "control", "samples": control}, {"name": "search", "samples": search}],
    "observations": [
        {"name": "control", "data": [251, 110, 41]},
        {"name": "search", "data": [29, 16, 8]},
    ],
    "measurements": [{"name": "limit", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0",
}
signal = sample("signal", [2, 6, 10], ("mu", "normfactor", None))
patch = [{"op": "add", "path": "/channels/1/samples/-", "value": signal}]

# %% [markdown]
# ## Load it
#
# The result is a likelihood like any other. Its `poi` is the signal strength μ: 0 for the
# background alone, and 1 for the signal as predicted.

# %%
paths = [] if "ipykernel" in sys.modules else sys.argv[1:]  # in a notebook, put the paths here
workspace, *patches = paths or [workspace, patch]
likelihood = psm.load_histfactory(workspace, patches)
mu = likelihood.poi
print(f"{len(likelihood.free_parameters)} free parameters; that of interest is {mu.name}")

# %% [markdown]
# ## Does the background describe the data?
#
# Fit with μ = 0, and look at the yields. The band is the fit's uncertainty, with its correlations.

# %%
background_fit = likelihood.fix({mu: 0}).fit()
prediction = likelihood.expected(background_fit)
print(prediction)
print(psm.goodness_of_fit(background_fit))
prediction.plot(log=True).figure.savefig("published_model_yields.png", dpi=150)

# %% [markdown]
# ## Which uncertainties matter?
#
# The impact of a nuisance parameter is how far μ moves when it is held one error away from its best
# value. Real data often put μ on its bound at zero, where it cannot move down, so use the Asimov
# data of μ = 1: the counts that the model expects, without fluctuations.

# %%
asimov = likelihood.asimov({**background_fit.values, mu.name: 1})
asimov.fit().impacts(mu).plot(top=10).figure.savefig("published_model_impacts.png", dpi=150)

# %% [markdown]
# ## Is the signal excluded?
#
# It is excluded at 95% if CLs at μ = 1 is below 0.05, that is, if the upper limit on μ is below 1.
# These results use the asymptotic formulae. Where bins expect only a few events, check them with
# `HypoTest(likelihood, mu, toys=2000, rng=1)`.

# %%
test = psm.HypoTest(likelihood, mu)
nominal, limit = test.cls(1), test.upper_limit(cl=0.95)
print(nominal)
print(limit)
print("The signal is", "excluded." if nominal.cls < 0.05 else "not excluded.")
limit.plot().figure.savefig("published_model_limit.png", dpi=150)
