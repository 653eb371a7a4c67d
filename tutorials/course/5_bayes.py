# %% [markdown]
# # Lesson 5: Bayes
#
# So far only data had probabilities. If probability may also describe what we know, a parameter can
# have a distribution too. Bayes's theorem says how data change it:
#
# $$\text{posterior} \propto \text{likelihood} \times \text{prior}.$$

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## A coin under several priors
#
# What is a coin's chance p of heads? A prior is a PDF whose variable is the parameter. One person
# takes all values as equally likely. Another follows Jeffreys's rule, which gives the same answer
# whether it is applied to p or to any function of p. A third has seen many coins, all nearly fair.
#
# A Beta prior and a binomial likelihood give a Beta posterior. Such a pair is called *conjugate*,
# and needs no sampling. After ten tosses the three people disagree. After a thousand, the data have
# all but overruled them.

# %%
heads = psm.Observable("heads")
p = psm.Parameter("p", 0.5, bounds=(0, 1), label="Chance of heads")
tosses = np.random.default_rng(1).random(1000) < 0.3
priors = {"Flat": psm.Uniform(p), "Jeffreys": psm.Jeffreys(p), "Nearly fair": psm.Beta(p, 20, 20)}


def coin(results):
    return psm.Likelihood(psm.Binomial(heads, len(results), p), results.sum())


posteriors = {}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, count in zip(axes, (10, 100, 1000), strict=True):
    for name, prior in priors.items():
        posteriors[name, count] = psm.Sampler(coin(tosses[:count]), [prior]).conjugate()
        posteriors[name, count].plot(ax, label=name)
    ax.set_title(f"{tosses[:count].sum()} heads in {count} tosses")
    print(f"Means after {count:4}:", *(f"{posteriors[name, count].mean():.3f}" for name in priors))
figure.savefig("5_bayes_coin.png", dpi=150)

# %% [markdown]
# ## Updating
#
# Today's posterior is tomorrow's prior. Taking the tosses in batches gives the same as taking them
# all at once. (For a posterior that was sampled, `as_prior()` does this.)

# %%
belief = priors["Flat"]
for batch in np.split(tosses, [10, 100]):
    belief = psm.Sampler(coin(batch), [belief]).conjugate()
    print(f"{len(batch):3} more tosses: {belief}")
print("    all at once:", posteriors["Flat", 1000])

# %% [markdown]
# ## Marginal against conditional
#
# We count 30 events, from a signal and a background. A region a quarter as large, without signal,
# has 3. Most posteriors have no name, so we draw samples from them; lesson 7 shows
# how. Parameters without a prior get a flat one.
#
# The *conditional* posterior is a slice: the signal, if the background is exactly 12. The
# *marginal* one is a projection: the sum of all slices, each weighted by how probable its
# background is. Only the marginal carries our ignorance of the background, and it is the one to
# quote. With samples it costs nothing: ignore the other column.

# %%
n = psm.Observable("n")
signal = psm.Parameter("signal", 10, bounds=(0, None))
background = psm.Parameter("background", 10, bounds=(0, None))
on = psm.Likelihood(psm.Poisson(n, signal + background), 30)
off = psm.Likelihood(psm.Poisson(n, background / 4), 3)

joint = psm.Sampler(on + off).run(rng=2)
sliced = psm.Sampler((on + off).fix({background: 12})).run(rng=3)
joint.plot_corner().savefig("5_bayes_joint.png", dpi=150)

figure, ax = plt.subplots(layout="constrained")
for name, posterior in (("Marginal", joint), ("Conditional on a background of 12", sliced)):
    print(f"{name}: signal = {posterior.mean[signal]:.1f} ± {posterior.std[signal]:.1f}")
    ax.stairs(*posterior.marginal(signal).histogram(np.arange(0, 41, 2)), label=name)
ax.set(xlabel="signal", ylabel="Posterior density", ylim=(0, 0.09))
ax.legend(frameon=False)
figure.savefig("5_bayes_marginal.png", dpi=150)

# %% [markdown]
# ## Credible against confidence intervals
#
# A 90% *credible* interval holds 90% of the posterior: given the prior and these data, the truth is
# in it with that probability. A *confidence* interval promises to cover in 90% of experiments, and
# needs no prior. For a Gaussian mean with a flat prior the two are equal, which is why they are so
# often confused. Near a boundary they part.
#
# Take lesson 4's search, with a known background of 3, and a flat prior on the signal. With a
# single parameter, the posterior is just the likelihood as a `Formula`, normalised.

# %%
seen = psm.Parameter("seen", 0, fixed=True)
curve = psm.Formula(signal, np.exp(seen * np.log(signal + 3) - signal))

counts = np.arange(9)
credible, confidence = [], []
for count in counts:
    credible.append(curve.ppf(0.9, {seen: count}))
    search = psm.Likelihood(psm.Poisson(n, signal + 3), count)
    confidence.append(psm.NeymanConstruction(search, signal, ordering="upper").interval(0.9).upper)
    print(f"{count} events: credible {credible[-1]:.2f}, confidence {confidence[-1]:.2f}")

figure, ax = plt.subplots(layout="constrained")
ax.plot(counts, credible, "o-", label="Credible, with a flat prior")
ax.plot(counts, confidence, "s--", label="Confidence (empty for no events)")
ax.set(xlabel="Events seen", ylabel="90% upper limit on the signal", ylim=0)
ax.legend(frameon=False)
figure.savefig("5_bayes_limits.png", dpi=150)

# %% [markdown]
# With no events, we know that there was no background event either, and the credible limit does not
# depend on the background that was expected. It is never empty. In return it depends on the prior,
# and it covers as it happens to: here, more than 90%. They answer different questions, so say which
# one you quote.
