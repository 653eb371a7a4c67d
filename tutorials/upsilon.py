# %% [markdown]
# # The three Upsilon peaks
#
# Fit Υ(1S), Υ(2S) and Υ(3S) in a dimuon mass spectrum, and draw the confidence region of the two
# yield ratios. Run `python upsilon.py dimuons.csv` on a file with a column `M` in GeV, such as the
# 2010 dimuon sample of CMS Open Data, or without an argument on a generated sample.

# %%
import sys

import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## The model
#
# The 1S peak sets the mass scale and the resolution; the known masses place the other two.

# %%
mass = psm.Observable("M", 8.5, 11.5, unit="GeV", label=r"$m_{\mu\mu}$")
m1 = psm.Parameter("m1", 9.46, bounds=(9.3, 9.6))
sigma = psm.Parameter("sigma", 0.1, bounds=(0.03, 0.3))
slope = psm.Parameter("slope", -0.1, bounds=(-2, 2))
n1 = psm.Parameter("n1", 1500, bounds=(0, 10_000))
nb = psm.Parameter("nb", 8000, bounds=(0, 30_000))
r21 = psm.Parameter("r21", 0.3, bounds=(0, 2), label=r"$N_{2S}\,/\,N_{1S}$")
r31 = psm.Parameter("r31", 0.15, bounds=(0, 2), label=r"$N_{3S}\,/\,N_{1S}$")

known = {"Υ(1S)": 9.4604, "Υ(2S)": 10.0234, "Υ(3S)": 10.3551}
peaks = {k: psm.Gaussian(mass, m1 + (m - 9.4604), sigma * m / 9.4604) for k, m in known.items()}
parts = {**peaks, "Background": psm.Exponential(mass, slope)}
model = psm.Mixture(parts, yields=[n1, n1 * r21, n1 * r31, nb])

# %% [markdown]
# ## The fit
#
# Events outside the observable's range are left out, and the result says how many.

# %%
paths = [] if "ipykernel" in sys.modules else sys.argv[1:]  # in a notebook, put the path here
data = np.genfromtxt(paths[0], delimiter=",", names=True) if paths else model.sample(rng=1)

likelihood = psm.Likelihood(model, data)
fit = likelihood.fit(minos=True)
print(fit)
print("Υ(2S) yield: {:.0f} ± {:.0f}".format(*fit.propagate(n1 * r21)))
fit.plot(bins=75).figure.savefig("upsilon_fit.png", dpi=200)

# %% [markdown]
# ## The 68% and 95% contours of the two ratios
#
# At each point, the five other parameters are fitted again.

# %%
profile = psm.ProfileLikelihood(likelihood, [r21, r31])
ax = profile.contour(cl=0.68).plot()
profile.contour(cl=0.95).plot(ax).figure.savefig("upsilon_contours.png", dpi=200)
