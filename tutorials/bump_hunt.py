# %% [markdown]
# # A bump hunt
#
# Search a falling mass spectrum for a narrow peak of unknown mass. Three questions have three
# different answers: how unlikely is the largest excess at its own mass, how unlikely is such an
# excess anywhere, and how large a signal can each mass still hide?

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## The spectrum
#
# The sample holds a small signal at 125 GeV. It is fitted as a histogram, with the model integrated
# over each bin. The background's slope and yield are free in every fit, so their uncertainty is in
# every result.

# %%
mass = psm.Observable("mass", 100, 160, unit="GeV", label=r"$m_{\gamma\gamma}$")
position = psm.Parameter("position", 125, bounds=(105, 155), label="Mass of the peak [GeV]")
slope = psm.Parameter("slope", -0.03, bounds=(-1, 0))
n_sig = psm.Parameter("n_sig", 150, bounds=(0, None), label="signal events")
n_bkg = psm.Parameter("n_bkg", 20_000, bounds=(0, None))

resolution = 1.2
peak, continuum = psm.Gaussian(mass, position, resolution), psm.Exponential(mass, slope)
model = psm.Mixture({"Signal": peak, "Background": continuum}, yields=[n_sig, n_bkg])
histogram = np.histogram(model.sample(rng=1)["mass"], bins=60, range=(100, 160))
likelihood = psm.Likelihood(model, histogram)

# %% [markdown]
# ## Local p-values
#
# At a fixed mass, q₀ = 2 ln [L(best signal) / L(no signal)] measures the excess, and √q₀ is its
# significance. `Search` repeats that test along the mass, in steps smaller than the resolution.

# %%
search = psm.Search(likelihood, n_sig, position, np.linspace(105, 155, 101), rng=1)
local = search.local()
print(local)

fit = likelihood.fix({position: local.best}).fit()
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
fit.plot(left)
local.plot(right)
figure.savefig("bump_hunt_excess.png", dpi=150)

# %% [markdown]
# ## The look-elsewhere effect
#
# That p-value would be right had we named the mass beforehand. But we chose it for its excess, and
# the background had many places in which to fluctuate. The global p-value is the chance that the
# *largest* q₀ of a background-only spectrum exceeds ours. No χ² describes it: with no signal, the
# mass has no true value, and Wilks's theorem does not hold.
#
# The direct way is to search many background-only toys, and count.

# %%
counted = search.global_significance("toys", toys=1000)
print(counted)
counted.plot().figure.savefig("bump_hunt_global.png", dpi=150)

# %% [markdown]
# For 5σ that would take tens of millions of toys. Gross and Vitells (arXiv:1005.1891) instead count
# how often q₀ rises through a low level, which a few hundred toys measure well, and extrapolate to
# the observed level. The trials factor is the global p-value over the local one. It is not a fixed
# number of independent places: it grows in proportion to the local significance.

# %%
extrapolated = search.global_significance("upcrossings")
print(extrapolated)

# %% [markdown]
# ## Limits
#
# At each mass, CLs excludes the signals that fit the data much worse than the background does. The
# bands hold 68% and 95% of the limits that background-only experiments would set, and an excess
# shows as a limit weaker than expected. Limits need no look-elsewhere correction: each is a
# statement about its own mass.

# %%
limits = psm.Search(likelihood, n_sig, position, np.linspace(105, 155, 51)).limits(cl=0.95)
limits.plot().figure.savefig("bump_hunt_limits.png", dpi=150)
print(psm.HypoTest(likelihood.fix({position: local.best}), n_sig).upper_limit())
