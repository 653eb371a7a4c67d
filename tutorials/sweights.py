# %% [markdown]
# # Sidebands and sWeights
#
# A mass peak sits on a background, and we want the lifetime of the particles in the peak. We have
# no model for the background's decay times. Two methods do without one, by giving the events
# weights under which the background cancels. Both assume that, within the signal and within the
# background, the mass says nothing about the decay time.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## A sample
#
# The background's decay times are generated here, and never used again.

# %%
mass = psm.Observable("mass", 5.0, 5.6, unit="GeV")
time = psm.Observable("time", 0, unit="ps", label="Decay time")
mean = psm.Parameter("mean", 5.28, bounds=(5.2, 5.4))
sigma = psm.Parameter("sigma", 0.025, bounds=(0.005, 0.1))
slope = psm.Parameter("slope", -2.0, bounds=(-10, 10))
lifetime = psm.Parameter("lifetime", 1.5, bounds=(0.1, 10))
n_sig = psm.Parameter("n_sig", 3000, bounds=(0, None))
n_bkg = psm.Parameter("n_bkg", 12_000, bounds=(0, None))

peak, continuum = psm.Gaussian(mass, mean, sigma), psm.Exponential(mass, slope)
decay = psm.Decay(time, lifetime)
nature = [psm.Product([peak, decay]), psm.Product([continuum, psm.Gamma(time, 1.5, 0.4)])]
data = psm.Mixture(nature, yields=[n_sig, n_bkg]).sample(rng=1)

# %% [markdown]
# ## Fit the sidebands
#
# `ranges` leaves the peak out of the fit. A yield always refers to the observable's full range,
# so `n_bkg` includes the events that the fit predicts in the gap.

# %%
window, sidebands = (5.205, 5.355), [(5.0, 5.18), (5.38, 5.6)]
background = continuum.extended(n_bkg)
sideband_fit = psm.Likelihood(background, data, ranges={mass: sidebands}).fit()
print(sideband_fit)
sideband_fit.plot(bins=np.linspace(5.0, 5.6, 61)).figure.savefig("sweights_sidebands.png", dpi=150)

# %% [markdown]
# ## Subtract them
#
# The fitted shape says how much background the window holds for each event in the sidebands. Give
# the sidebands minus that weight and the window +1, and on average only signal remains.

# %%
inside, outside = (background.integral({mass: r}, sideband_fit.values) for r in (window, sidebands))
m = data["mass"]
in_window = (m > window[0]) & (m < window[1])
in_sidebands = (m < sidebands[0][1]) | (m > sidebands[1][0])
subtraction = in_window - inside / outside * in_sidebands
print(f"Signal in the window: {subtraction.sum():.0f}")

# %% [markdown]
# ## sWeights
#
# With a model of the peak as well, the weight can be a smooth function of the mass: the one that
# cancels the background with the least variance. The weights sum to the fitted yield.

# %%
model = psm.Mixture({"Signal": peak, "Background": continuum}, yields=[n_sig, n_bkg])
mass_fit = psm.Likelihood(model, data).fit()
sweights = mass_fit.sweights()["Signal"]
print(f"Sum of sWeights {sweights.sum():.1f}, fitted yield {mass_fit.values[n_sig]:.1f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
mass_fit.plot(left, bins=60)
order = np.argsort(m)
right.plot(m[order], subtraction[order], label="Sideband subtraction")
right.plot(m[order], sweights[order], label="sWeight")
right.axhline(0, color="grey", linewidth=0.5)
right.set(xlabel="mass [GeV]", ylabel="Weight")
right.legend(frameon=False)
figure.savefig("sweights_weights.png", dpi=150)

# %% [markdown]
# ## The lifetime
#
# Without weights, the background in the window drags the lifetime down. With them, the signal's
# model alone is enough.
#
# The curvature of a weighted likelihood does not give the error: the background is gone from the
# sum, but its fluctuations are not. `fit` corrects for that, and the last column shows what the
# curvature would have claimed. The correction takes the weights as given. They come from a fit
# too, so check a real analysis with toys of the whole chain.

# %%
choices = {"window only": 1.0 * in_window, "subtraction": subtraction, "sWeights": sweights}
fits = {name: psm.Likelihood(decay, data, weights=w).fit() for name, w in choices.items()}
print(f"{'truth':>12}: {lifetime.value:.3f} ps")
for name, fit in fits.items():
    value, error = fit.values[lifetime], fit.errors[lifetime]
    curvature = fit.likelihood.hessian(fit.values).item()
    print(f"{name:>12}: {value:.3f} ± {error:.3f} ps (uncorrected: ± {curvature**-0.5:.3f})")

ax = fits["sWeights"].plot(bins=np.linspace(0, 8, 33), log=True)
ax.figure.savefig("sweights_lifetime.png", dpi=150)
