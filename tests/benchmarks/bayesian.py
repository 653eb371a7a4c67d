"""Effective samples per second, and the evidence, beside nutpie, emcee and dynesty on JAX.

    python tests/benchmarks/bayesian.py [--keep FOLDER] [CASE or CASE:WHO ...]

It needs Python 3.12 with nutpie, emcee, dynesty, arviz and jax. Each contender runs in a process
of its own. Ours is timed from the likelihood to the checked posterior, compilation included; the
peers are timed after JAX has compiled, and start near the mode. With --keep, results are stored in
FOLDER and those already there are reused.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import harness
import numpy as np
from bayesian_cases import school_scores, schools
from workloads import workload

import pystatmodel as psm

EVENTS = 10_000
CONTENDERS = {
    "peak": ("ours", "nutpie", "emcee"),
    "tails": ("ours", "nutpie", "emcee"),
    "schools": ("ours", "nutpie", "nutpie-non-centred", "emcee"),
    "evidence": ("ours", "dynesty"),
}
#: Roughly the posterior's centre and width, in the order of the peers' parameters.
ROUGHLY = {
    "peak": ([5.28, 0.03, -2, 2000, 8000], [1e-3, 1e-3, 0.04, 70, 100]),
    "tails": (
        [5.28, 0.03, 1.1, 8, 1.45, 15, -0.41, 0.11, 4800, 5200],
        [8e-4, 1e-3, 0.1, 2, 0.15, 4, 0.035, 0.025, 130, 130],
    ),
}


def summary(draws, seconds, watched):
    """The least bulk ESS of (parameters, chains, draws), and the mean of one, to compare."""
    import arviz

    sizes = [float(arviz.ess(row)) for row in draws]
    error = draws[watched].std() / np.sqrt(sizes[watched])
    return {"seconds": seconds, "ess": min(sizes), "value": draws[watched].mean(), "error": error}


def ours(case):
    """On `tails` the least ESS varies threefold from run to run, so it is the mean of three."""
    runs = [our_run(case, seed) for seed in range(1, 4 if case == "tails" else 2)]
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def our_run(case, seed):
    if case == "schools":
        likelihood, priors = schools(school_scores())
    else:
        likelihood, priors = psm.Likelihood(*workload(case.replace("evidence", "peak"), EVENTS)), ()
    start = time.perf_counter()
    sampler = psm.Sampler(likelihood, priors)
    result = sampler.evidence(rng=seed) if case == "evidence" else sampler.run(rng=seed)
    seconds = time.perf_counter() - start
    if case == "evidence":
        return {"seconds": seconds, "value": result.log_z, "error": result.error}
    watched = sampler.names.index("tau" if case == "schools" else "ns")
    return summary(np.array(list(result.samples.values())), seconds, watched)


def fit_problem(name):
    """(nll, centre, width, lower, upper) of a workload."""
    sys.modules.pop("workloads")
    sys.path.insert(0, str(harness.PEERS))
    import workloads
    from iminuit_fits import jax_nll

    nll = jax_nll(name)
    import jax

    data, table = getattr(workloads, name)(EVENTS)
    data, (_, lower, upper) = jax.numpy.asarray(data), np.array(list(table.values())).T
    return (lambda p: nll(p, data)), *map(np.array, ROUGHLY[name]), lower, upper


def unbounded_problem(case, centred=True):
    """(−ln density, to parameters, centre, width, watched parameter), without bounds."""
    import jax
    import jax.numpy as j

    jax.config.update("jax_enable_x64", True)
    if case != "schools":
        nll, centre, width, lower, upper = fit_problem(case)
        share = (centre - lower) / (upper - lower)

        def bounded(u):
            return lower + (upper - lower) * jax.nn.sigmoid(u)

        def density(u):
            return nll(bounded(u)) + j.sum(jax.nn.softplus(u) + jax.nn.softplus(-u))

        width = width / (upper - lower) / (share * (1 - share))
        return density, bounded, np.log(share / (1 - share)), width, len(centre) - 2
    scores = school_scores()
    count = len(scores)

    def parameters(u):
        mu, tau, nu, eta = u[0], j.exp(u[1]), u[2], j.exp(u[3])
        means, logs = u[4 : 4 + count], u[4 + count :]
        means, logs = (means, logs) if centred else (mu + tau * means, nu + eta * logs)
        return j.concatenate([j.array([mu, tau, nu, eta]), means, j.exp(logs)])

    def hierarchy(u):
        p = parameters(u)
        (mu, tau, nu, eta), means, widths = p[:4], p[4 : 4 + count], p[4 + count :]
        pulls = j.concatenate([(means - mu) / tau, (j.log(widths) - nu) / eta])
        top = j.array([(mu - 50) / 20, tau / 10, (nu - 2) / 2, eta])
        squares = pulls @ pulls + top @ top + j.sum(((scores.T - means) / widths) ** 2)
        return (
            squares / 2
            + scores.shape[1] * j.log(widths).sum()
            + (count * centred - 1) * (u[1] + u[3])
        )

    lower_level = np.r_[scores.mean(1), np.log(scores.std(1))] * centred
    widths = np.repeat([2.5, 0.17] if centred else [0.5, 0.5], count)
    centre, width = np.r_[50, 1.6, 2.3, -1.2, lower_level], np.r_[0.6, 0.1, 0.04, 0.1, widths]
    return hierarchy, parameters, centre, width, 1


def with_nutpie(case, centred):
    import jax
    import nutpie

    density, parameters, centre, width, watched = unbounded_problem(case, centred)
    both, n = jax.jit(jax.value_and_grad(lambda z: -density(centre + width * z))), len(centre)
    both(np.zeros(n))

    def log_density(z):
        value, gradient = both(z)
        return float(value), np.asarray(gradient)

    model = nutpie.compiled_pyfunc.from_pyfunc(
        n,
        lambda: log_density,
        lambda *_: lambda z: {"z": z.copy()},
        [np.dtype(float)],
        [(n,)],
        ["z"],
    )
    chains = 4 if case == "peak" else 2  # the rate does not depend on their number
    start = time.perf_counter()
    trace = nutpie.sample(
        model, chains=chains, cores=1, draws=1000, tune=400, progress_bar=False, seed=1
    )
    seconds = time.perf_counter() - start
    draws = jax.vmap(jax.vmap(parameters))(centre + width * trace.posterior["z"].values)
    return summary(np.moveaxis(np.asarray(draws), 2, 0), seconds, watched)


def with_emcee(case):
    import emcee
    import jax

    if case == "schools":
        nll, _, centre, width, watched = unbounded_problem(case)
        lower, upper = -np.inf, np.inf
    else:
        nll, centre, width, lower, upper = fit_problem(case)
        watched = len(centre) - 2
    n, many = len(centre), jax.jit(jax.vmap(nll))
    walkers, steps = max(32, 2 * n + 8), 1000 if case == "schools" else 3000
    points = centre + width * np.random.default_rng(0).normal(size=(walkers, n))
    many(points), many(points[: walkers // 2])

    def log_prob(p):
        inside = ((p > lower) & (p < upper)).all(axis=1)
        return np.where(inside, np.nan_to_num(-np.asarray(many(p)), nan=-np.inf), -np.inf)

    sampler = emcee.EnsembleSampler(walkers, n, log_prob, vectorize=True)
    state = emcee.State(points, random_state=np.random.RandomState(0).get_state())
    start = time.perf_counter()
    sampler.run_mcmc(state, steps // 10, thin_by=10)
    seconds = time.perf_counter() - start
    chain = sampler.get_chain(discard=steps // 100)
    if case == "schools":  # far too short for emcee's own estimate, so compare the walkers
        chain[..., watched] = np.exp(chain[..., watched])
        return summary(chain.T, seconds, watched)
    sizes = chain[..., 0].size / emcee.autocorr.integrated_time(chain, tol=0)
    draws = chain[..., watched]
    error = draws.std() / np.sqrt(sizes[watched])
    return {"seconds": seconds, "ess": sizes.min(), "value": draws.mean(), "error": error}


def with_dynesty():
    import dynesty
    import jax

    nll, centre, _, lower, upper = fit_problem("peak")
    nll = jax.jit(nll)
    nll(centre)
    start = time.perf_counter()
    sampler = dynesty.NestedSampler(
        lambda p: -float(nll(p)),
        lambda u: lower + u * (upper - lower),
        len(centre),
        rstate=np.random.default_rng(0),
    )
    sampler.run_nested(print_progress=False)
    seconds, results = time.perf_counter() - start, sampler.results
    return {"seconds": seconds, "value": results.logz[-1], "error": results.logzerr[-1]}


def run(case, who):
    if who.startswith("nutpie"):
        return with_nutpie(case, who == "nutpie")
    return with_dynesty() if who == "dynesty" else {"ours": ours, "emcee": with_emcee}[who](case)


def result(case, who, folder):
    path = folder and Path(folder, f"{case}-{who}.json")
    if path and path.exists():
        return json.loads(path.read_text())
    (found,) = harness.run_json([sys.executable, __file__], f"{case}:{who}")
    if path:
        path.write_text(json.dumps(found))
    return found


def rows(case, folder):
    results = {who: result(case, who, folder) for who in CONTENDERS[case]}
    own = results["ours"]
    for who, found in results.items():
        error = np.hypot(own["error"], found["error"])
        # Walkers in 204 dimensions have not converged, and their error says nothing.
        if (case, who) != ("schools", "emcee"):
            harness.check_agreement(f"{case}, {who}", own["value"], found["value"], 4 * error)
        rate, own_rate = (r.get("ess", 1) / r["seconds"] for r in (found, own))
        per_second = f"{rate:.0f}" if "ess" in found else ""
        answer = " ± ".join(psm.display.format_measurement(found["value"], found["error"]))
        yield (
            case,
            who,
            harness.seconds(found["seconds"]),
            per_second,
            answer,
            f"{own_rate / rate:.1f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CONTENDERS))
    parser.add_argument("--keep")
    arguments = parser.parse_args()
    if ":" in arguments.cases[0]:
        for item in arguments.cases:
            print(json.dumps(run(*item.split(":"))))
    else:
        table = [row for case in arguments.cases for row in rows(case, arguments.keep)]
        harness.print_table(["case", "sampler", "time", "ESS/s", "answer", "our lead"], table)
