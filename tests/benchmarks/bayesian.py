"""Effective samples per second, and the evidence, beside nutpie, NumPyro, emcee and dynesty.

    python tests/benchmarks/bayesian.py [CASE ...]

It needs Python 3.12 with those, ArviZ and JAX. Our times run from the likelihood to the checked
result, in a fresh process, so they hold the compilation. The peers use hand-written JAX, are timed
after it has compiled, and start near the mode.
"""

import json
import sys
import time

import harness
import numpy as np
from bayesian_cases import school_scores, schools
from workloads import workload

import pystatmodel as psm
from pystatmodel.bayesian.diagnostics import ess_bulk

NUTS_PEERS = ("nutpie", "numpyro")
OTHER_METHODS = ("slice", "metropolis", "gibbs", "tempering", "ensemble")
#: The model, its events, our methods (the first is the measure of all others) and the peers.
CASES = {
    "small": ("peak", 1000, ["nuts"], [*NUTS_PEERS, "emcee"]),
    "peak": ("peak", 10_000, ["nuts", *OTHER_METHODS], [*NUTS_PEERS, "emcee"]),
    "large": ("peak", 100_000, ["nuts"], ["nutpie"]),
    "tails": ("tails", 10_000, ["nuts"] * 3, [*NUTS_PEERS, "emcee"]),
    "schools": ("schools", 0, ["nuts"], NUTS_PEERS),
    "evidence": ("peak", 10_000, ["evidence", "nested"], ["dynesty"]),
}
#: Roughly the posterior's centre and width at 10⁴ events, in the order of the peers' parameters.
ROUGHLY = {
    "peak": ([5.28, 0.03, -2, 2000, 8000], [1e-3, 1e-3, 0.04, 70, 100]),
    "tails": (
        [5.28, 0.03, 1.1, 8, 1.45, 15, -0.41, 0.11, 4800, 5200],
        [8e-4, 1e-3, 0.1, 2, 0.15, 4, 0.035, 0.025, 130, 130],
    ),
}


def summary(draws, seconds, watched):
    """The least bulk ESS of (parameters, chains, draws), and the mean of one, to compare."""
    sizes = ess_bulk(draws)
    error = draws[watched].std() / np.sqrt(sizes[watched])
    return {"seconds": seconds, "ess": sizes.min(), "value": draws[watched].mean(), "error": error}


def ours(name, events, method, seed):
    if name == "schools":
        likelihood, priors = schools(school_scores())
    else:
        likelihood, priors = psm.Likelihood(*workload(name, events)), ()
    start = time.perf_counter()
    if method in ("evidence", "nested"):
        result = psm.Sampler(likelihood).evidence(method if method == "nested" else None, rng=seed)
        return {
            "seconds": time.perf_counter() - start,
            "value": result.log_z,
            "error": result.error,
        }
    result = psm.Sampler(likelihood, priors, method=method).run(rng=seed)
    watched = list(result.samples).index("tau" if name == "schools" else "ns")
    return summary(np.array(list(result.samples.values())), time.perf_counter() - start, watched)


def fit_problem(name, events):
    """(nll, centre, width, lower, upper) of a workload."""
    sys.modules.pop("workloads")
    sys.path.insert(0, str(harness.PEERS))
    import workloads
    from iminuit_fits import jax_nll

    nll = jax_nll(name)
    import jax

    data, table = getattr(workloads, name)(events)
    data, (_, lower, upper) = jax.numpy.asarray(data), np.array(list(table.values())).T
    centre, width = np.array(ROUGHLY[name])
    centre[-2:], width[-2:] = centre[-2:] * events / 1e4, width[-2:] * events / 1e4
    return (lambda p: nll(p, data)), centre, width * np.sqrt(1e4 / events), lower, upper


def unbounded_problem(name, events):
    """(−ln density, to parameters, centre, width, watched parameter), without bounds."""
    import jax
    import jax.numpy as j

    jax.config.update("jax_enable_x64", True)
    if name != "schools":
        nll, centre, width, lower, upper = fit_problem(name, events)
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
        return j.concatenate([j.array([mu, tau, nu, eta]), means, j.exp(logs)])

    def hierarchy(u):
        p = parameters(u)
        (mu, tau, nu, eta), means, widths = p[:4], p[4 : 4 + count], p[4 + count :]
        pulls = j.concatenate([(means - mu) / tau, (j.log(widths) - nu) / eta])
        top = j.array([(mu - 50) / 20, tau / 10, (nu - 2) / 2, eta])
        squares = pulls @ pulls + top @ top + j.sum(((scores.T - means) / widths) ** 2)
        return squares / 2 + scores.shape[1] * j.log(widths).sum() + (count - 1) * (u[1] + u[3])

    lower_level = np.r_[scores.mean(1), np.log(scores.std(1))]
    widths = np.repeat([2.5, 0.17], count)
    centre, width = np.r_[50, 1.6, 2.3, -1.2, lower_level], np.r_[0.6, 0.1, 0.04, 0.1, widths]
    return hierarchy, parameters, centre, width, 1


def with_nutpie(name, events):
    import jax
    import nutpie

    density, parameters, centre, width, watched = unbounded_problem(name, events)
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
    start = time.perf_counter()  # the rate does not depend on the number of chains
    trace = nutpie.sample(
        model, chains=1, cores=1, draws=1000, tune=400, progress_bar=False, seed=1
    )
    seconds = time.perf_counter() - start
    draws = jax.vmap(jax.vmap(parameters))(centre + width * trace.posterior["z"].values)
    return summary(np.moveaxis(np.asarray(draws), 2, 0), seconds, watched)


def with_numpyro(name, events):
    import jax
    from numpyro.infer.hmc import hmc

    density, parameters, centre, width, watched = unbounded_problem(name, events)
    begin, step = hmc(lambda z: density(centre + width * z), algo="NUTS")
    state = begin(0 * centre, 400, dense_mass=name != "schools", rng_key=jax.random.PRNGKey(1))
    chain = jax.jit(lambda first: jax.lax.scan(lambda s, _: (step(s), s.z), first, length=1400)[1])
    compiled = chain.lower(state).compile()
    start = time.perf_counter()
    points = np.asarray(compiled(state))[400:]
    seconds = time.perf_counter() - start
    draws = jax.vmap(parameters)(centre + width * points)
    return summary(np.asarray(draws).T[:, None], seconds, watched)


def with_emcee(name, events):
    import emcee
    import jax

    nll, centre, width, lower, upper = fit_problem(name, events)
    watched = len(centre) - 2
    n, many = len(centre), jax.jit(jax.vmap(nll))
    walkers, steps = max(32, 2 * n + 8), 3000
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
    sizes = chain[..., 0].size / emcee.autocorr.integrated_time(chain, tol=0)
    draws = chain[..., watched]
    error = draws.std() / np.sqrt(sizes[watched])
    return {"seconds": seconds, "ess": sizes.min(), "value": draws.mean(), "error": error}


def with_dynesty(name, events):
    import dynesty
    import jax

    nll, centre, _, lower, upper = fit_problem(name, events)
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


PEERS = {
    "nutpie": with_nutpie,
    "numpyro": with_numpyro,
    "emcee": with_emcee,
    "dynesty": with_dynesty,
}


def contend(case, place):
    name, events, methods, peers = CASES[case]
    who = [*methods, *peers][place]
    return PEERS[who](name, events) if who in PEERS else ours(name, events, who, place + 1)


def rows(case):
    """Each contender runs in a process of its own."""
    *_, methods, peers = CASES[case]
    results = [
        (who, *harness.run_json([sys.executable, __file__], "--one", case, place))
        for place, who in enumerate([*methods, *peers])
    ]
    own = results[0][1]
    for who, found in results:
        error = np.hypot(own["error"], found["error"])
        harness.check_agreement(f"{case}, {who}", own["value"], found["value"], 4 * error)
        rate, own_rate = (r.get("ess", 1) / r["seconds"] for r in (found, own))
        answer = " ± ".join(psm.display.format_measurement(found["value"], found["error"]))
        speed = harness.seconds(found["seconds"]), f"{rate:.0f}" if "ess" in found else ""
        yield case, who, *speed, answer, f"{own_rate / rate:.1f}"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(contend(sys.argv[2], int(sys.argv[3]))))
    else:
        for case in sys.argv[1:] or CASES:
            harness.print_table(["case", "sampler", "time", "ESS/s", "answer", "lead"], rows(case))
