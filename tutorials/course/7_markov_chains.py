# %% [markdown]
# # Lesson 7: Markov chains
#
# We can compute a posterior at any point, up to a constant, but in many dimensions we cannot visit
# every point. A Markov chain is a random walk, each step depending only on the last, that spends
# its time in proportion to the posterior.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

# %% [markdown]
# ## Stationarity and detailed balance
#
# Metropolis's rule is to propose a move symmetrically, accept it with the probability
# min(1, π(new) / π(old)), and otherwise stay. Only a ratio is needed, so the constant drops out.
#
# With three states, the rule is a matrix of chances to go from i to j. The flow πᵢ Tᵢⱼ equals the
# flow back, which is *detailed balance*. So a step leaves π as it is: π is *stationary*. And if
# every state can be reached, and the walk does not cycle, any start tends to it.

# %%
target = np.array([0.6, 0.3, 0.1])
moves = 0.5 * np.minimum(1, target / target[:, None]) * (1 - np.eye(3))
moves += np.diag(1 - moves.sum(axis=1))
flow = target[:, None] * moves
print("Detailed balance holds:", np.allclose(flow, flow.T))
for steps in (0, 1, 2, 10):
    print(f"After {steps:2} steps:", np.linalg.matrix_power(moves, steps)[2].round(3))

# %% [markdown]
# ## Burn-in
#
# The same rule for a continuous parameter takes a few lines. This posterior is a Gaussian of mean 0
# and width 1. Chains that start far away take a while to find it, and those first draws, the
# *burn-in* or warm-up, must be thrown away. `run` starts near the peak, and discards a warm-up too.

# %%
mu = psm.Parameter("mu", 0.0)
likelihood = psm.Likelihood(psm.Gaussian(psm.Observable("x"), mu, 1), 0.0)
log_prob = psm.Sampler(likelihood).log_prob

rng = np.random.default_rng(1)
walk = [np.array([[-30.0], [-10.0], [15.0], [40.0]])]
for _ in range(300):
    proposed = walk[-1] + rng.normal(0, 1, (4, 1))
    accept = np.log(rng.random(4)) < log_prob(proposed) - log_prob(walk[-1])
    walk.append(np.where(accept[:, None], proposed, walk[-1]))

figure, ax = plt.subplots(layout="constrained")
ax.plot(np.array(walk)[:, :, 0], linewidth=1)
ax.set(xlabel="Step", ylabel="mu")
figure.savefig("7_markov_chains_burn_in.png", dpi=150)

# %% [markdown]
# ## Step size, autocorrelation and R-hat
#
# Short steps are nearly all accepted, but go nowhere. Long ones are nearly all refused. Either way,
# each draw resembles the last. The *autocorrelation time* is the number of draws that are worth one
# independent draw, and the *effective sample size* is their total over that time. In one dimension
# the best step is about 2.4 widths, of which 44% are accepted.
#
# One slow chain can look settled, so run several. *R-hat* compares the spread of all chains with
# that within each, and should be below about 1.01. `run` warns if the chains fail such checks. We
# silence it here, as two of these runs are meant to fail.

# %%
runs = {}
figure, axes = plt.subplots(3, sharex=True, sharey=True, figsize=(8, 6), layout="constrained")
for ax, size in zip(axes, (0.05, 2.4, 100), strict=True):

    def propose(values, rng, size=size):
        return {mu: values[mu] + rng.normal(0, size)}

    with warnings.catch_warnings(action="ignore", category=psm.ConvergenceWarning):
        runs[size] = run = psm.Sampler(likelihood, method="metropolis", proposal=propose).run(rng=2)
    print(
        f"Step {size:4}: accepted {run.acceptance:4.0%}, time {run.autocorrelation_time[mu]:5.1f},"
        f" effective size {run.ess[mu]:4.0f}, R-hat {run.rhat[mu]:.3f}"
    )
    ax.plot(run.samples[mu].T, linewidth=0.7)
    ax.set(title=f"Steps of {size}", ylabel="mu")
axes[-1].set_xlabel("Draw")
figure.savefig("7_markov_chains_steps.png", dpi=150)

# %% [markdown]
# ## Several modes
#
# Measuring mu² as 9 ± 1 leaves two peaks, near ±3, with a valley that no short step will cross. A
# chain then stays where it began, and if all chains began in one peak, R-hat would not tell. With a
# prior that leans to the right, the peaks' shares are not even equal.
#
# *Tempering* runs hotter copies of the chain, in which the likelihood is flattened and the valley
# is shallow, and lets neighbours swap places. *Nested sampling* fills the prior with points and
# keeps replacing the worst by a better one, so that they close in on all peaks at once. It needs
# `pip install "pystatmodel[nested]"`. In one dimension, quadrature can check both.

# %%
squared = psm.Likelihood(psm.Gaussian(psm.Observable("x"), mu**2, 1), 9.0)
prior = psm.Gaussian(mu, 1.5, 3)
exact = psm.Formula(mu, np.exp(-((mu**2 - 9) ** 2) / 2 - (mu - 1.5) ** 2 / 18))
print(f"quadrature: P(mu > 0) = {1 - exact.cdf(0):.3f}")

modes = {}
figure, ax = plt.subplots(layout="constrained")
grid = np.linspace(-4, 4, 401)
ax.plot(grid, exact.pdf(grid), "k:", label="quadrature")
for method in ("tempering", "nested"):
    modes[method] = posterior = psm.Sampler(squared, [prior], method=method).run(500, rng=3)
    print(f"{method:>10}: P(mu > 0) = {posterior.probability(mu > 0):.3f}")
    ax.stairs(*posterior.marginal(mu).histogram(np.linspace(-4, 4, 81)), label=method)
ax.set(xlabel="mu", ylabel="Posterior density")
ax.legend(frameon=False)
figure.savefig("7_markov_chains_modes.png", dpi=150)

# %% [markdown]
# ## Correlated residuals, as in pulsar timing
#
# A pulsar's pulses arrive a little early or late. A wrong spin frequency makes these residuals
# drift. But the star's rotation also wanders, so neighbouring residuals share their noise. Model
# that *red noise* by a covariance A² exp(−|Δt| / τ), on top of each measurement's own variance.
#
# `GaussianLikelihood` includes the covariance's determinant, so the noise can be inferred together
# with the drift. The default sampler, NUTS, follows the gradient in long paths, and tunes itself.

# %%
years = np.sort(np.random.default_rng(4).uniform(-5, 5, 40))
offset = psm.Parameter("offset", 0.0, label="Offset [µs]")
drift = psm.Parameter("drift", 0.3, label="Drift [µs / year]")
amplitude = psm.Parameter("amplitude", 1.0, bounds=(0, 5), label="Red noise [µs]")

white = 0.3**2 * np.eye(len(years))
red = amplitude**2 * np.exp(-abs(years[:, None] - years) / 2.0)  # τ is two years
timing = psm.GaussianLikelihood(np.zeros(len(years)), offset + drift * years, white + red).toy(
    rng=5
)

pulsar = psm.Sampler(timing).run(400, rng=6)
print(pulsar)
truths = {p: p.value for p in timing.free_parameters}
pulsar.plot_corner(truths=truths).savefig("7_markov_chains_pulsar.png", dpi=150)

# %% [markdown]
# Treating the points as independent gives a far smaller error, and a wrong one. Correlated points
# repeat each other, just as a chain's draws do, and a slow wander looks much like a drift.

# %%
independent = timing.fix({amplitude: 0}).fit()
print(f"True drift:        {drift.value:.3f}")
print(f"With red noise:    {pulsar.mean[drift]:.3f} ± {pulsar.std[drift]:.3f}")
print(f"As if independent: {independent.values[drift]:.3f} ± {independent.errors[drift]:.3f}")
ax = independent.plot(x=years, xlabel="Years", ylabel="Residual [µs]", label="As if independent")
ax.figure.savefig("7_markov_chains_residuals.png", dpi=150)
