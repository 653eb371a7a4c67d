# %% [markdown]
# # Toys on a cluster
#
# A toy study checks a fit: generate many datasets, fit each, and compare with the truth. Run one
# here, then the same on a Dask cluster, then as separate batch jobs.
#
# Run `python toys_on_a_cluster.py tcp://scheduler:8786` with the address of a cluster whose workers
# have pystatmodel, or without an argument on a stand-in on this computer. It needs
# `pip install "pystatmodel[dask]"`.

# %%
import sys
from contextlib import ExitStack

import joblib
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster

import pystatmodel as psm

# %% [markdown]
# ## The study
#
# No data are needed yet. `ToyStudy` takes the model from the likelihood, and draws its toys at the
# parameters' own values unless it is given others.

# %%
mass = psm.Observable("mass", 5.0, 5.6, unit="GeV")
mean = psm.Parameter("mean", 5.28, bounds=(5.2, 5.4))
sigma = psm.Parameter("sigma", 0.025, bounds=(0.005, 0.1))
slope = psm.Parameter("slope", -2.0, bounds=(-10, 10))
n_sig = psm.Parameter("n_sig", 150, bounds=(0, None))
n_bkg = psm.Parameter("n_bkg", 500, bounds=(0, None))

parts = [psm.Gaussian(mass, mean, sigma), psm.Exponential(mass, slope)]
model = psm.Mixture(parts, yields=[n_sig, n_bkg])
study = psm.ToyStudy(psm.Likelihood(model, model.sample(rng=1)))

# %% [markdown]
# ## On one core
#
# Try this first, as many studies need no more. `workers=-1` would use all of this computer's cores.
#
# A pull is (fitted − true) / error. If the fit is unbiased and its errors are right, pulls have
# mean 0 and width 1. Small departures are usual with so few events: a width that comes out low also
# gets a small error, which drags the mean pull of `sigma` down. Look at the count of failed toys
# too, as those that remain may be a biased set.

# %%
here = study.run(2000, rng=1)
print(here)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
here.plot(left, parameter=n_sig)
here.plot(right)
figure.savefig("toys_on_a_cluster_pulls.png", dpi=150)

# %% [markdown]
# ## On a Dask cluster
#
# Work is shared out by joblib, so its backend decides where the toys run. The same `with` line
# serves `HypoTest`, `NeymanConstruction` and `Search`. The package dask-jobqueue starts such
# clusters on HTCondor and Slurm.
#
# Toy k depends only on `rng`, and not on how many workers there are or which of them gets it. So an
# odd toy from the cluster can be looked at again on a laptop.

# %%
addresses = [] if "ipykernel" in sys.modules else sys.argv[1:]  # in a notebook, put it here
with ExitStack() as stack:
    if addresses:
        cluster = addresses[0]
    else:
        stand_in = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            host="tcp://127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any free port for its status
        )
        cluster = stack.enter_context(stand_in)
    with Client(cluster), joblib.parallel_config(backend="dask"):
        there = study.run(2000, rng=1, workers=-1)

print("Largest difference in n_sig:", np.nanmax(abs(there.values[n_sig] - here.values[n_sig])))

# %% [markdown]
# ## As batch jobs
#
# Without Dask, let each job take its own number as `rng`. With a `checkpoint`, the toys are saved
# as they are done, and a job that was killed carries on from where it stopped. The loop stands for
# four such jobs.

# %%
for job in range(4):
    study.run(500, rng=100 + job, checkpoint=f"toys_{job}.npz")

# %% [markdown]
# Afterwards, merge the files. `merge` refuses runs of another study, and two runs with one seed,
# whose toys would count twice.

# %%
first, *others = (psm.ToyResult.load(f"toys_{job}.npz") for job in range(4))
merged = first.merge(*others)
print(f"{len(merged)} toys; n_sig ± its error holds the truth in {merged.coverage()[n_sig]:.1%}")
