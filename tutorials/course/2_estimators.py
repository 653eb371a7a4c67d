# %% [markdown]
# # Lesson 2: estimators
#
# An estimator is any rule that turns data into a guess at a parameter. The data are random, so the
# guess is too, and a rule is judged by its distribution over repeated experiments. Its *bias* is
# how far it is off on average, and its *variance* is how much it scatters.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

x = psm.Observable("x")
mean = psm.Parameter("mean", 0.0)
variance = psm.Parameter("variance", 1.0, bounds=(0, None))

# %% [markdown]
# ## A Gaussian's mean and variance
#
# Maximum likelihood gives the average x̄, and S / n with S = Σ (x − x̄)². The first is unbiased.
# The second is low by the factor (n − 1) / n, because the data lie closer to their own average than
# to the true mean.

# %%
n = 5
gaussian = psm.Gaussian(x, mean, np.sqrt(variance))
five = psm.Likelihood(gaussian, gaussian.sample(n, rng=1))
fitted = psm.ToyStudy(five).run(10_000, rng=2)
for p in (mean, variance):
    print(f"{p.name}: true {p.value}, on average {fitted.mean[p]:.3f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
fitted.plot_values(mean, left)
fitted.plot_values(variance, right)
figure.savefig("2_estimators_gaussian.png", dpi=150)

# %% [markdown]
# ## Bias against variance
#
# Dividing S by n − 1 removes the bias, but magnifies the scatter. The mean squared error counts
# both, as bias² + variance, and it is least for n + 1. Unbiased does not mean closest.

# %%
squares = n * fitted.values[variance]
mse = {}
for divisor in range(n - 1, n + 3):
    miss = squares / divisor - variance.value
    mse[divisor] = np.mean(miss**2)
    print(
        f"S / {divisor}: bias {miss.mean():+.3f}, variance {miss.var():.3f}, MSE {mse[divisor]:.3f}"
    )

# %% [markdown]
# ## The central limit theorem
#
# The average of n values of variance σ² has the variance σ² / n, and tends to a Gaussian whatever
# their own distribution. Even the lopsided exponential gets there, though its tails are the last to
# arrive.

# %%
decay = psm.Exponential(psm.Observable("t", 0), -1)
rng = np.random.default_rng(3)
edges = np.linspace(-4, 5, 46)
figure, ax = plt.subplots(layout="constrained")
for size in (1, 4, 50):
    averages = decay.sample(10_000 * size, rng=rng)["t"].reshape(-1, size).mean(axis=1)
    standard = (averages - decay.mean()) / np.sqrt(decay.var() / size)
    ax.hist(standard, edges, density=True, histtype="step", label=f"Average of {size}")
grid = np.linspace(-4, 5, 200)
ax.plot(grid, gaussian.pdf(grid), "k:", label="Gaussian")
ax.set(xlabel="(average − mean) / (σ / √n)", ylabel="Probability density")
ax.legend(frameon=False)
figure.savefig("2_estimators_central_limit.png", dpi=150)

# %% [markdown]
# ## Where it fails: the Cauchy mean
#
# The theorem needs a finite variance, and the Cauchy distribution, a resonance's line shape, has
# none. The average of a hundred values is distributed exactly as one value is: now and then a
# single one is large enough to carry it off. The data are not at fault. The median finds the
# centre, and maximum likelihood finds it better.

# %%
centre = psm.Parameter("centre", 0.0)
cauchy = psm.Cauchy(x, centre, 1)
hundred = psm.Likelihood(cauchy, cauchy.sample(100, rng=4))
estimators = {
    "Average": lambda data: np.mean(data["x"]),
    "Median": lambda data: np.median(data["x"]),
    "Maximum likelihood": None,
}
toys = {k: psm.ToyStudy(hundred, estimator=rule).run(2000, rng=5) for k, rule in estimators.items()}

figure, ax = plt.subplots(layout="constrained")
for name, result in toys.items():
    print(f"{name}: half of the estimates are within {np.median(abs(result.values[centre])):.3f}")
    ax.hist(result.values[centre], np.linspace(-1.5, 1.5, 61), histtype="step", label=name)
ax.set(xlabel="Estimate of the centre from 100 values", ylabel="Toys")
ax.legend(frameon=False)
figure.savefig("2_estimators_cauchy.png", dpi=150)

# %% [markdown]
# ## Fisher information, and the best that can be done
#
# The more sharply the likelihood peaks, the more the data say. The Fisher information I is the
# expected curvature of −ln L, and it grows in proportion to the number of events. Cramér and Rao
# proved that no unbiased estimator has a variance below 1 / I. An estimator's *efficiency* is that
# bound over its variance. Maximum likelihood reaches the bound in large samples, which is why the
# curvature at a fit's minimum serves as its error.

# %%
information = hundred.fisher_information().item()
print(f"I = {information:.2f}, so the variance is at least {1 / information:.4f}")
for name in ("Median", "Maximum likelihood"):
    scatter = toys[name].variance[centre]
    print(f"{name}: variance {scatter:.4f}, efficiency {1 / information / scatter:.0%}")

# %% [markdown]
# A toy study prints the bound beside the variance. For the Gaussian, the mean reaches it even with
# five events. The variance's estimator goes below it, which only a biased one can. The pulls show
# another thing: with so few events, the curvature is a poor guide to the error.

# %%
print(fitted)
