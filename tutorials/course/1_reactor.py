# %% [markdown]
# # Lesson 1: a reactor's rate
#
# A detector beside a reactor counts about five neutrinos a day. What is the rate, how well do we
# know it, and has it changed? Each question has a familiar answer that goes wrong, and a better one
# that comes from the likelihood.

# %%
import matplotlib.pyplot as plt
import numpy as np

import pystatmodel as psm

n = psm.Observable("n", label="Counts in a day")
rate = psm.Parameter("rate", 5.0, bounds=(0, None), label="Rate per day")
model = psm.Poisson(n, rate)
counts = model.sample(30, rng=1)["n"]
print("Thirty days:", *counts.astype(int))

# %% [markdown]
# ## Two estimates
#
# The laboratory recipe gives each count the error √n, and takes the average with weights 1/error².
# (A day without counts would have infinite weight, so it is given the error 1.)
#
# The likelihood is the probability of these very counts, seen as a function of the rate r:
# L(r) = Π rⁿ e⁻ʳ / n!. Setting the slope of ln L to zero puts its maximum at the plain average.


# %%
def weighted_average(data):
    weights = 1 / np.maximum(data["n"], 1)
    return np.average(data["n"], weights=weights), weights.sum() ** -0.5


likelihood = psm.Likelihood(model, counts)
fit = likelihood.fit()
print("Weighted average:   {:.2f} ± {:.2f}".format(*weighted_average({"n": counts})))
print(f"Maximum likelihood: {fit.values[rate]:.2f} ± {fit.errors[rate]:.2f}")

# %% [markdown]
# One month cannot say which is right. Many simulated months, or *toys*, can: we know their
# true rate.
#
# The weighted average is low by more than a count a day, and more days would not cure it. A day
# that fluctuates down is given a smaller error, and so more weight, although all days have the same
# true variance. The likelihood takes the variance from the model, not from the data.

# %%
by_weights = psm.ToyStudy(likelihood, estimator=lambda data: {rate: weighted_average(data)})
studies = {"Weighted average": by_weights, "Maximum likelihood": psm.ToyStudy(likelihood)}
toys = {name: study.run(4000, rng=2) for name, study in studies.items()}

figure, ax = plt.subplots(layout="constrained")
for name, result in toys.items():
    print(f"{name}: bias {result.bias[rate]:+.2f}, ±1σ covers {result.coverage()[rate]:.0%}")
    ax.hist(result.values[rate], np.arange(1.5, 7, 2 / 15) + 1 / 60, histtype="step", label=name)
ax.axvline(rate.value, color="black", linestyle=":", label="Truth")
ax.set(xlabel="Estimated rate per day", ylabel="Toys")
ax.legend(frameon=False)
figure.savefig("1_reactor_estimates.png", dpi=150)

# %% [markdown]
# ## Has the rate changed?
#
# Now count for 200 days. On day 100 the operators raise the power, and the rate steps from 5 to 6.
# That is less than half of one day's scatter.

# %%
day = psm.Observable("day", label="Day")
step = psm.Parameter("step", 1.0, label="Step in the rate")
stepped = psm.Poisson(n, rate + np.where(day < 100, 0, step))
record = stepped.sample(given={"day": np.arange(200)}, rng=3)

changing = psm.Likelihood(stepped, record)
steady = changing.fix({step: 0})
changing.fit().plot(observable=day).figure.savefig("1_reactor_step.png", dpi=150)

# %% [markdown]
# Pearson's χ² = Σ (n − r)² / r asks whether a steady rate describes the counts. The likelihood
# ratio, t = 2 ln [L(best step) / L(no step)], asks whether a step describes them better.

# %%
chi_square = psm.goodness_of_fit(steady.fit(), "pearson")
wilks = psm.HypoTest.between(steady, changing)
print(f"χ² = {chi_square.statistic:.1f} for {chi_square.dof} degrees, p = {chi_square.p_value:.2f}")
print(f"t = {wilks.statistic:.1f} for {wilks.dof} degree, p = {wilks.p_value:.4f}")

# %% [markdown]
# The step adds about the same amount to both. But χ² looks for a departure in any of 199
# directions, and collects noise from all of them: it scatters by √(2 · 199) ≈ 20 with no step at
# all. It would not even notice if the days were shuffled. The ratio looks in one direction only.
# Toys with and without the fitted step show how often each test finds it.


# %%
def pearson(data):
    return np.sum((data["n"] - data["n"].mean()) ** 2) / data["n"].mean()


by_chi_square = psm.HypoTest.between(steady, changing, statistic=pearson, toys=1000, rng=4)
by_ratio = psm.HypoTest.between(steady, changing, toys=5000, rng=5)
print(f"Found at the 5% level: {by_chi_square.power():.0%} by χ², {by_ratio.power():.0%} by t")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
by_chi_square.plot(left).set_xlabel("Pearson's χ²")
by_ratio.plot(right)
figure.savefig("1_reactor_tests.png", dpi=150)

# %% [markdown]
# ## Wilks against toys
#
# The p-value of t above came from Wilks's theorem: with enough data and no true step, t follows a
# χ² distribution, with a degree of freedom for each parameter that was fixed. The toys need no
# theorem, so they check it. It holds because we knew the day. Had we fitted the day too, it would
# not: see the look-elsewhere effect in `bump_hunt.py`.

# %%
print(f"p by Wilks {wilks.p_value:.4f}, by toys {by_ratio.p_value:.4f} ± {by_ratio.p_error:.4f}")
print(f"5% of t lie above {wilks.critical_value():.2f}; in toys, {by_ratio.critical_value():.2f}")

levels = np.linspace(0, 12, 121)
figure, ax = plt.subplots(layout="constrained")
ax.semilogy(levels, np.mean(by_ratio.null_toys >= levels[:, None], axis=1), label="Toys")
ax.semilogy(levels, 1 - psm.ChiSquared(psm.Observable("t", 0), 1).cdf(levels), ":", label="Wilks")
ax.set(xlabel="t", ylabel="Chance of a larger t with no step")
ax.legend(frameon=False)
figure.savefig("1_reactor_wilks.png", dpi=150)

# %% [markdown]
# ## The profile interval
#
# Nothing is special about a step of zero. Test every value the same way, fitting the rate again at
# each, and keep those with t ≤ 1: they form the 68% interval. With t ≤ 3.84 it is the 95% one.

# %%
profile = psm.ProfileLikelihood(changing, step)
interval = profile.interval()
print(interval)
print(profile.interval(cl=0.95))
profile.plot().figure.savefig("1_reactor_profile.png", dpi=150)
