# %% [markdown]
# # Lesson 3: tests
#
# A test reduces the data to one number, the *statistic*, and rejects the *null hypothesis* if that
# is too large. It can err in two ways. Its *size* is how often it rejects a true null. Its *power*
# is how often it rejects the null when a given alternative is true. We choose the size, and then
# want all the power we can get.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## Size and power
#
# Ten particles decay. Is their lifetime 1, as the null says, or 2? The longest time seems a fair
# statistic, and so does the median. Neyman and Pearson proved that none beats the ratio of the two
# likelihoods, which is the default.

# %%
t = psm.Observable("t", 0)
lifetime = psm.Parameter("lifetime", 2.0, bounds=(0, None))
decay = psm.Decay(t, lifetime)
times = decay.sample(10, rng=1)["t"]
likelihood = psm.Likelihood(decay, times)
null, alternative = likelihood.fix({lifetime: 1}), likelihood.fix({lifetime: 2})

statistics = {
    "Likelihood ratio": None,
    "Longest time": lambda data: data["t"].max(),
    "Median time": lambda data: np.median(data["t"]),
}
tests = {
    name: psm.HypoTest.between(null, alternative, statistic=statistic, toys=3000, rng=2)
    for name, statistic in statistics.items()
}

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
tests["Likelihood ratio"].plot(left)
sizes = np.geomspace(0.005, 0.9, 40)
for name, test in tests.items():
    print(f"{name}: power {test.power(0.05):.2f} at size 0.05")
    right.semilogx(sizes, [test.power(size) for size in sizes], label=name)
right.plot(sizes, sizes, "k:", label="Ignoring the data")
right.set(xlabel="Size", ylabel="Power")
right.legend(frameon=False)
figure.savefig("3_tests_power.png", dpi=150)

# %% [markdown]
# ## p-values
#
# The p-value is the chance, if the null is true, of a statistic at least as large as ours: the
# smallest size at which we would have rejected. Physicists quote it as a significance, the number
# of standard deviations beyond which a Gaussian has that tail.

# %%
ratio = tests["Likelihood ratio"]
print(ratio)

# %% [markdown]
# It is not the chance that the null is true. If the null is true, p is uniform between 0 and 1, so
# one honest experiment in twenty has p < 0.05. If the alternative is true, p piles up near 0.

# %%
figure, ax = plt.subplots(layout="constrained")
p_values = {}
for name, truth in (("Null is true", 1), ("Alternative is true", 2)):
    experiments = decay.sample(20_000, {lifetime: truth}, rng=truth)
    gains = decay.logpdf(experiments, {lifetime: 2}) - decay.logpdf(experiments, {lifetime: 1})
    observed = 2 * gains.reshape(-1, 10).sum(axis=1)
    p_values[name] = np.mean(ratio.null_toys >= observed[:, None], axis=1)
    ax.hist(p_values[name], np.linspace(0, 1, 21), histtype="step", log=True, label=name)
ax.set(xlabel="p-value", ylabel="Experiments")
ax.legend(frameon=False)
figure.savefig("3_tests_p_values.png", dpi=150)

# %% [markdown]
# ## Goodness of fit
#
# Often there is no alternative, only the question whether the model will do. A valid fit with small
# errors does not answer it. Here a fifth of the decays come from a second, slower particle, and we
# fit a single lifetime.
#
# For a histogram, compare the fit with the *saturated* model, which predicts every bin exactly.
# That likelihood ratio, like Pearson's sum, follows χ² if the bins are well filled, with a degree
# of freedom for each bin, less one for each fitted parameter and one for a fixed total.

# %%
t = psm.Observable("t", 0, 8)
single = psm.Decay(t, lifetime)
events = psm.Mixture([psm.Decay(t, 1), psm.Decay(t, 4)], fractions=[0.8]).sample(500, rng=3)["t"]
edges = [*np.linspace(0, 3, 13), 3.5, 4, 5, 8]
binned_fit = psm.Likelihood(single, np.histogram(events, edges)).fit()
binned_fit.plot(log=True).figure.savefig("3_tests_fit.png", dpi=150)

goodness = {name: psm.goodness_of_fit(binned_fit, name) for name in ("saturated", "pearson")}
for name, result in goodness.items():
    print(f"{name}: {result.statistic:.1f} for {result.dof} degrees, p = {result.p_value:.3f}")

# %% [markdown]
# Tests of the events themselves need no bins. They compare the cumulative distributions:
# Kolmogorov and Smirnov's by the largest gap, Anderson and Darling's by a sum that stresses the
# tails. Their textbook tables assume that nothing was fitted. A fit pulls the model towards the
# data, so the tables' p-values are too large, and `goodness_of_fit` fits toys instead.
#
# No such test is best against every alternative, so choose yours before you look. And a large
# p-value does not prove a model: it may only mean that the test has little power.

# %%
fit = psm.Likelihood(single, events).fit()
for name in ("ks", "anderson-darling"):
    goodness[name] = result = psm.goodness_of_fit(fit, name, toys=500, rng=4)
    print(f"{name}: p = {result.p_value:.3f} ± {result.p_error:.3f}")

as_if_known = psm.Likelihood(single.fix(fit.values), events).fit()
unfitted = psm.goodness_of_fit(as_if_known, "ks", toys=500, rng=5)
print(f"ks, as if the lifetime had not been fitted: p = {unfitted.p_value:.3f}")
