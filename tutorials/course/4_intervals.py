# %% [markdown]
# # Lesson 4: intervals
#
# A 90% confidence interval comes from a rule that holds the true value in 90% of experiments,
# whatever that value is. This is its *coverage*. It is a promise about the rule, not about the one
# interval that we got.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## Neyman's belt
#
# Before seeing any data, mark for each true value a range of outcomes that has 90% of the
# probability. Together they form a belt. Then measure, and report all the true values whose range
# holds the outcome. The true value is among them exactly when the outcome fell in its range, which
# happens 90% of the time.
#
# A *central* belt leaves out 5% on each side. For a Gaussian of unit width that gives the familiar
# x ± 1.64. For a Poisson count it is a staircase, and the interval is lopsided.

# %%
x, n = psm.Observable("x"), psm.Observable("n")
mu = psm.Parameter("mu", 1.0, label="True mean")
rate = psm.Parameter("rate", 1.0, bounds=(0, None), label="True rate")
gaussian = psm.Likelihood(psm.Gaussian(x, mu, 1), 1.5)
poisson = psm.Likelihood(psm.Poisson(n, rate), 4)

central = {}
figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, likelihood, parameter in zip(axes, (gaussian, poisson), (mu, rate), strict=True):
    construction = psm.NeymanConstruction(likelihood, parameter, ordering="central")
    central[parameter.name] = interval = construction.interval(cl=0.9)
    print(f"{parameter.name}: [{interval.lower:.2f}, {interval.upper:.2f}]")
    construction.belt(cl=0.9).plot(ax)
figure.savefig("4_intervals_belts.png", dpi=150)

# %% [markdown]
# ## Coverage
#
# Counts are whole numbers, so no range has exactly 90%, and the belt takes the next larger. It
# covers too often, but never too seldom. The shortcut n ± 1.64 √n makes no such promise.

# %%
rates, outcomes = np.linspace(0.05, 10, 300), np.arange(50)
belt_coverage = psm.NeymanConstruction(poisson, rate, ordering="central").coverage(rates, cl=0.9)
chances = np.array([poisson.model.pdf(outcomes, {rate: r}) for r in rates])
covered = abs(outcomes - rates[:, None]) <= 1.645 * np.sqrt(outcomes)
shortcut_coverage = np.sum(chances * covered, axis=1)
print(f"Least coverage: belt {belt_coverage.min():.1%}, shortcut {shortcut_coverage.min():.1%}")

figure, ax = plt.subplots(layout="constrained")
ax.plot(rates, belt_coverage, label="Central belt")
ax.plot(rates, shortcut_coverage, label="n ± 1.64 √n")
ax.axhline(0.9, color="black", linestyle=":")
ax.set(xlabel="True rate", ylabel="Coverage", ylim=(0.5, 1.01))
ax.legend(frameon=False)
figure.savefig("4_intervals_coverage.png", dpi=150)

# %% [markdown]
# ## Empty intervals
#
# Search for a signal on a known background of 3 events, and see none. That is unlikely even without
# a signal, so the belt for upper limits accepts no signal at all, not even zero. The rule still
# covers. We merely know that ours is among the 10% of experiments in which it fails.

# %%
signal = psm.Parameter("signal", 1.0, bounds=(0, None), label="True signal")
nothing_seen = psm.Likelihood(psm.Poisson(n, signal + 3), 0)
upper = psm.NeymanConstruction(nothing_seen, signal, ordering="upper").interval(cl=0.9)
print(upper)

# %% [markdown]
# ## Feldman and Cousins
#
# We are free to choose *which* 90% of the outcomes to accept. Feldman and Cousins
# (physics/9711021) rank them by the likelihood ratio: an outcome's probability under this signal,
# over that under the allowed signal that suits it best. A count of zero is unlikely for a small
# signal, but no signal explains it better, so it is accepted.
#
# Their belt also turns from upper limits into two-sided intervals by itself. Making that choice
# after looking at the data would spoil the coverage.

# %%
unified = {}
for count in (0, 3, 6, 10):
    construction = psm.NeymanConstruction(psm.Likelihood(psm.Poisson(n, signal + 3), count), signal)
    unified[count] = interval = construction.interval(cl=0.9)
    print(f"{count:2} events: [{interval.lower:.2f}, {interval.upper:.2f}]")

# %% [markdown]
# The paper's table has 1.08 for no events. It lengthens a few intervals, so that more background
# never gives a weaker limit; these are the belt's own. The same ordering deals with a Gaussian
# measurement of something that cannot be negative, such as a squared mass, that came out at −1.

# %%
negative = psm.NeymanConstruction(psm.Likelihood(psm.Gaussian(x, signal, 1), -1.0), signal)
print(negative.interval(cl=0.9))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
psm.NeymanConstruction(nothing_seen, signal).belt(0.9, np.linspace(0, 10, 201)).plot(left)
negative.belt(0.9, np.linspace(0, 2, 21) ** 2).plot(right)
figure.savefig("4_intervals_feldman_cousins.png", dpi=150)

# %% [markdown]
# ## Contours in mean and width
#
# With two parameters, the accepted values form a region. Wilks's theorem replaces the belt by a
# fixed level of t = −2 Δ ln L: for 68% it is 2.30 in two dimensions, not 1. For eight events the
# regions are no ellipses, as a wide Gaussian tolerates a poor mean.
#
# Eight events are few for a theorem about large samples. The construction, with toys on a grid,
# finds that the region must be somewhat larger to cover.

# %%
sigma = psm.Parameter("sigma", 1.0, bounds=(0, None), label="True width")
model = psm.Gaussian(x, mu, sigma)
eight = psm.Likelihood(model, model.sample(8, rng=1))
profile = psm.ProfileLikelihood(eight, [mu, sigma])
contours = {cl: profile.contour(cl) for cl in (0.68, 0.95)}
grid = np.linspace(0, 2.4, 5), np.linspace(0.3, 2, 5)
region = psm.NeymanConstruction(eight, [mu, sigma], toys=5000, rng=2).region(0.95, grid)
print(f"The level for 95%: {-2 * np.log(0.05):.2f} by Wilks, {region.critical.mean():.2f} by toys")

ax = contours[0.68].plot()
ax.set(xlim=(0, 2.4), ylim=(0.3, 2.2))
contours[0.95].plot(ax)
region.plot(ax, label="Toys", color="C1")
ax.figure.savefig("4_intervals_contours.png", dpi=150)
