# %% [markdown]
# # One Z mass from two parts of a detector
#
# Muons in the barrel are measured better than those in the endcaps, so the two samples need their
# own resolutions and backgrounds. They share the Z mass, and a simultaneous fit uses both for it.
# Run `python simultaneous_z.py zmumu.csv` on a file with the columns `M` (in GeV), `eta1`, `eta2`,
# `Q1` and `Q2`, such as the 2011 Z sample of CMS Open Data, or without an argument on a generated
# sample.

# %%
import sys

import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## A model for each channel
#
# The peak is a Breit-Wigner of known width, smeared by a Gaussian. Channels share a parameter by
# using the same object: both have `m_z`, and each has its own of the others.

# %%
mass = psm.Observable("M", 70, 110, unit="GeV", label=r"$m_{\mu\mu}$")
m_z = psm.Parameter("m_z", 91, bounds=(85, 95), label=r"$m_Z$ [GeV]")
sigma_barrel = psm.Parameter("sigma_barrel", 1.1, bounds=(0.2, 5))
sigma_endcap = psm.Parameter("sigma_endcap", 1.5, bounds=(0.2, 5))


def channel_model(name, sigma):
    slope = psm.Parameter(f"slope_{name}", -0.05, bounds=(-1, 1))
    n_z = psm.Parameter(f"n_z_{name}", 4000, bounds=(0, None))
    n_other = psm.Parameter(f"n_other_{name}", 500, bounds=(0, None))
    parts = {"Z": psm.Voigtian(mass, m_z, 2.4952, sigma), "Other": psm.Exponential(mass, slope)}
    return psm.Mixture(parts, yields=[n_z, n_other])


resolutions = {"barrel": sigma_barrel, "endcap": sigma_endcap}
models = {name: channel_model(name, sigma) for name, sigma in resolutions.items()}

# %% [markdown]
# ## The data
#
# A pair of opposite charges goes to the barrel if both muons have |η| < 1.2. No event may be in
# two channels, as their likelihoods are multiplied.

# %%
paths = [] if "ipykernel" in sys.modules else sys.argv[1:]  # in a notebook, put the path here
if paths:
    pairs = np.genfromtxt(paths[0], delimiter=",", names=True)
    pairs = pairs[pairs["Q1"] != pairs["Q2"]]
    central = (abs(pairs["eta1"]) < 1.2) & (abs(pairs["eta2"]) < 1.2)
    data = {"barrel": pairs[central], "endcap": pairs[~central]}
else:
    rng = np.random.default_rng(1)
    data = {name: model.sample(rng=rng) for name, model in models.items()}

# %% [markdown]
# ## The fit
#
# The errors are statistical. Real muons also radiate, which this model leaves out, so on real data
# its mass comes out low.

# %%
channels = {name: psm.Likelihood(models[name], data[name]) for name in models}
likelihood = psm.SimultaneousLikelihood(channels)
fit = likelihood.fit()
print(fit)
fit.plot(bins=80).figure.savefig("simultaneous_z_fit.png", dpi=150)

# %% [markdown]
# ## What each channel contributes
#
# The channels share nothing but the mass, so their profiles in it add, up to a constant. With this
# many events each is a parabola, and the joint result is the separate ones' weighted average.

# %%
separate = {name: channel.fit() for name, channel in channels.items()}
for name, result in {**separate, "both": fit}.items():
    print(f"{name:>6}: m_z = {result.values[m_z]:.3f} ± {result.errors[m_z]:.3f} GeV")

points = fit.values[m_z] + fit.errors[m_z] * np.linspace(-4, 4, 21)
_, ax = plt.subplots(layout="constrained")
for name, part in {"both": likelihood, **channels}.items():
    psm.ProfileLikelihood(part, m_z).scan(points).plot(ax, label=name)
ax.figure.savefig("simultaneous_z_profiles.png", dpi=150)

# %% [markdown]
# ## Was the split needed?
#
# `replace` rewrites the likelihood with the endcap's resolution as a multiple of the barrel's. It
# is the same model, but the question is now about one parameter: is the ratio 1?

# %%
ratio = psm.Parameter("ratio", 1.2, bounds=(0.2, 5))
rewritten = likelihood.replace({sigma_endcap: ratio * sigma_barrel})
ratio_interval = psm.ProfileLikelihood(rewritten, ratio).interval()
print(ratio_interval)
print(psm.HypoTest(rewritten, ratio).test(1))
