# %% [markdown]
# # A decay-time fit: B⁰ mixing
#
# A B⁰ turns into its antiparticle and back, at the frequency Δm. Those that decay with the flavour
# they were born with (q = +1) and with the other (q = −1) are distributed as
#
# $$e^{-t/\tau}\,[1 + q\,(1 - 2w)\cos \Delta m\,t],$$
#
# where w is the chance that the flavour at birth was tagged wrongly. Measure Δm and τ with a
# resolution that differs from event to event, and keep Δm blind until the end.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## The model
#
# `MixingDecay` smears the formula analytically, and normalises it over the time and the tag.
# `error` appears only in an argument, so it is conditional: the model describes the time *given*
# each event's error, and needs no distribution for the errors. (With a background whose errors are
# distributed differently, each component would need one, in a `Product`.) Reconstructed errors are
# seldom quite right, so a free `scale` multiplies them.

# %%
time = psm.Observable("time", -2, 15, unit="ps", label="Decay time")
error = psm.Observable("error", 0, 2, unit="ps")
tag = psm.Category("tag", {"unmixed": 1, "mixed": -1})
lifetime = psm.Parameter("lifetime", 1.52, bounds=(0.5, 3))
delta_m = psm.Parameter("delta_m", 0.507, bounds=(0, 2))
mistag = psm.Parameter("mistag", 0.2, bounds=(0, 0.5))
scale = psm.Parameter("scale", 1.1, bounds=(0.5, 3))

dilution = 1 - 2 * mistag
model = psm.MixingDecay(time, tag, lifetime, delta_m, 0, cos=tag * dilution, sigma=scale * error)

rng = np.random.default_rng(1)
data = model.sample(given={"error": rng.gamma(8, 0.025, 10_000)}, rng=rng)

# %% [markdown]
# ## A blind fit
#
# `blind` adds a hidden offset, drawn from a phrase. The fitted `blind_delta_m` is Δm less that
# offset. Its error, the other parameters and the quality of the fit are the true ones, so all
# checks can be made without anyone steering towards the known value.
#
# A tagging calibration has measured w as 0.21 ± 0.01, which enters as a constraint.

# %%
calibration = psm.GaussianConstraint(mistag, 0.21, 0.01)
likelihood = psm.Likelihood(model, data, constraints=[calibration])

blind_delta_m = psm.Parameter("blind_delta_m", 0.5, bounds=(0, 2))
hidden = psm.blind(blind_delta_m, "the penguin stays in the box", scale=0.05)
blind_fit = likelihood.replace({delta_m: hidden}).fit()
print(blind_fit)

figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, state in zip(axes, tag.states, strict=True):
    blind_fit.plot(ax, ranges={tag: state}, bins=34, log=True)
figure.savefig("decay_time_fit.png", dpi=150)

# %% [markdown]
# ## Unblind
#
# When the method is settled, fit the likelihood without the offset.

# %%
fit = likelihood.fit()
for parameter in fit.free_parameters:
    value, sigma = fit.values[parameter], fit.errors[parameter]
    print(f"{parameter.name:>8} = {value:.4f} ± {sigma:.4f} (generated with {parameter.value})")

# %% [markdown]
# ## The oscillation
#
# The asymmetry (unmixed − mixed) / (unmixed + mixed) divides the exponential out, and leaves a
# cosine of amplitude 1 − 2w. The curve is the fitted density of each tag, averaged over a sample
# of the events' errors.

# %%
edges = np.linspace(0, 9, 19)
unmixed, mixed = (np.histogram(data["time"][data["tag"] == q], edges)[0] for q in tag.states)
asymmetry = (unmixed - mixed) / (unmixed + mixed)
spread = np.sqrt((1 - asymmetry**2) / (unmixed + mixed))

times, errors = np.meshgrid(np.linspace(0, 9, 100), data["error"][:200])
same, other = (
    model.pdf({"time": times, "error": errors, "tag": q}, fit.values).mean(axis=0)
    for q in tag.states
)

figure, ax = plt.subplots(layout="constrained")
ax.errorbar((edges[1:] + edges[:-1]) / 2, asymmetry, spread, fmt="ko", label="Data")
ax.plot(times[0], (same - other) / (same + other), label="Fit")
ax.axhline(0, color="grey", linewidth=0.5)
ax.set(xlabel="Decay time [ps]", ylabel="Mixing asymmetry")
ax.legend(frameon=False, loc="upper center")
figure.savefig("decay_time_asymmetry.png", dpi=150)
