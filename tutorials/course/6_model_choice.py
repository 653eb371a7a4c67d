# %% [markdown]
# # Lesson 6: model choice
#
# Twelve points might be noise about zero, a constant, or a straight line. The model with the most
# parameters always fits best, so the best fit cannot decide. Bayes's theorem for models uses the
# *evidence* instead: the probability of the data, averaged over the prior,
#
# $$Z = \int L(\theta)\,\pi(\theta)\,d\theta.$$

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import logsumexp

import pystatmodel as psm

# %% [markdown]
# ## Three models
#
# The data come from the constant y = 1.5, with errors of 1. The evidence needs priors that can be
# normalised. Ours say that a and b are probably within ±5.

# %%
x, y = psm.Observable("x"), psm.Observable("y")
a, b = psm.Parameter("a", 0.0), psm.Parameter("b", 0.0)
data = {"x": np.linspace(-1, 1, 12), **psm.Gaussian(y, 1.5, 1).sample(12, rng=6)}

curves = {"y = 0": 0, "y = a": a, "y = ax + b": a * x + b}
likelihoods = {name: psm.Likelihood(psm.Gaussian(y, f, 1), data) for name, f in curves.items()}


def sampler(name, width=5):
    likelihood = likelihoods[name]
    return psm.Sampler(likelihood, [psm.Gaussian(p, 0, width) for p in likelihood.free_parameters])


fits = {name: likelihood.fit() for name, likelihood in likelihoods.items()}
evidences = {name: sampler(name).evidence(rng=2) for name in curves}

figure, ax = plt.subplots(layout="constrained")
ax.errorbar(data["x"], data["y"], 1, fmt="ko")
ends, sloped = np.array([-1, 1]), fits["y = ax + b"].values
ax.plot(ends, [0, 0], ":", label="y = 0")
ax.plot(ends, [fits["y = a"].values[a]] * 2, label="y = a")
ax.plot(ends, sloped[a] * ends + sloped[b], "--", label="y = ax + b")
ax.set(xlabel="x", ylabel="y")
ax.legend(frameon=False)
figure.savefig("6_model_choice_data.png", dpi=150)

# %% [markdown]
# ## The Ockham factor
#
# Write Z as the best likelihood times a factor. That factor is roughly the share of the prior that
# survives the data: for each parameter, the posterior's width over the prior's. A model that could
# have explained many other datasets has spread its probability thinly, and pays for it here. The
# constant earns its parameter. The slope does not.

# %%
print(f"{'':10}  ln L(best)  ln Ockham    ln Z")
for name, evidence in evidences.items():
    best = -fits[name].nll
    print(f"{name:10}  {best:10.2f}  {evidence.log_z - best:9.2f}  {evidence.log_z:6.2f}")

factor = psm.bayes_factor(sampler("y = a"), sampler("y = ax + b"), rng=3)
print(factor)

# %% [markdown]
# The *Bayes factor* is the ratio of two evidences, and multiplies the prior odds of the models.
# Unlike a posterior, it never forgets the prior. Make the priors ten times wider, and the fits stay
# the same, but each parameter costs ten times more. With wide enough priors, the simplest model
# wins whatever the data say. So a prior's width must mean something, and should be reported.

# %%
widths = np.geomspace(0.1, 1e10, 23)
figure, ax = plt.subplots(layout="constrained")
ax.axhline(evidences["y = 0"].log_z, linestyle=":", label="y = 0")
for name, style in (("y = a", "C1-"), ("y = ax + b", "C2--")):
    ax.semilogx(widths, [sampler(name, w).evidence(rng=4).log_z for w in widths], style, label=name)
ax.set(xlabel="Width of the priors", ylabel="ln Z")
ax.legend(frameon=False)
figure.savefig("6_model_choice_priors.png", dpi=150)

# %% [markdown]
# ## Ways to integrate
#
# | Method | Idea | Limit |
# |---|---|---|
# | `laplace` | a Gaussian at the peak | exact here; wrong for a skewed posterior |
# | `grid` | sum over a lattice | the cost is exponential in the number of parameters |
# | `monte-carlo` | average L over draws from the prior | few land on a narrow peak |
# | `quasi-random` | the same, with evenly spread points | the same, later |
# | `importance` | draw from a fit to the posterior, and reweight | the fit must cover it |
# | `bridge` | combine those draws with the posterior's own | needs a Markov chain |
# | `nested` | climb through shells of rising likelihood | slow; see lesson 7 |
#
# Without a method, `evidence` picks one that passes its own checks.

# %%
line = sampler("y = ax + b")
methods = ("laplace", "grid", "monte-carlo", "quasi-random", "importance", "bridge")
integrals = {method: line.evidence(method, rng=5) for method in methods}
for method, evidence in integrals.items():
    print(f"{method:>12}: ln Z = {evidence.log_z:.4f} ± {evidence.error:.4f}")

# %% [markdown]
# ## Two ways that are not offered
#
# *Hit-or-miss* draws a point from the prior and a height up to the best likelihood, and counts how
# often the height is below L. That replaces each value of L by a random 0 or 1 with the same mean.
# For the same work it is always noisier than averaging L, and it needs the maximum as well.
#
# The *harmonic mean* is tempting because it reuses the posterior's draws: the posterior mean of
# 1 / L is 1 / Z. But that mean is dominated by places of tiny likelihood, where the draws never go,
# and its variance is usually infinite. The estimate hardly feels the prior's width, so it misses
# the very Ockham factor that we wanted. Repeating it gives the same wrong answer, which looks like
# convergence.
#
# Here is each, 200 times with 2000 points. This posterior is Gaussian, so it can be drawn directly.

# %%
rng = np.random.default_rng(6)
repeats, points = 200, 2000
from_prior = line.log_likelihood(rng.normal(0, 5, (repeats * points, 2))).reshape(repeats, -1)
draws = line.conjugate().sample(repeats * points, rng=rng)
from_posterior = line.log_likelihood(np.column_stack([draws["a"], draws["b"]])).reshape(repeats, -1)

best = -fits["y = ax + b"].nll
hits = rng.random(from_prior.shape) < np.exp(from_prior - best)
estimates = {
    "Average of L": logsumexp(from_prior, axis=1) - np.log(points),
    "Hit-or-miss": best + np.log(hits.mean(axis=1)),
    "Harmonic mean": np.log(points) - logsumexp(-from_posterior, axis=1),
}

exact = integrals["grid"].log_z
figure, ax = plt.subplots(layout="constrained")
for name, log_z in estimates.items():
    print(f"{name:>13}: off by {np.mean(log_z - exact):+.2f}, scatter {log_z.std():.2f}")
    ax.hist(log_z, exact + np.linspace(-2, 4, 61), histtype="step", label=name)
ax.axvline(exact, color="black", linestyle=":", label="Exact")
ax.set(xlabel="Estimate of ln Z", ylabel="Repeats")
ax.legend(frameon=False)
figure.savefig("6_model_choice_integrals.png", dpi=150)
