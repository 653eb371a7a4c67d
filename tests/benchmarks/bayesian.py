"""Effective samples per second, and the evidence, beside nutpie, NumPyro, emcee and dynesty.

    python tests/benchmarks/bayesian.py [CASE ...]

It needs Python 3.12 with those and JAX. Our times run from the likelihood to the checked result, in
a fresh process, so they hold the compilation. The peers use hand-written JAX and start near the
mode; their compilation is timed apart.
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
#: The model, its events, our methods (the first is the measure of all), the peers, their chains.
CASES = {
    "small": ("peak", 1000, ["nuts"], [*NUTS_PEERS, "emcee"], 4),
    "peak": ("peak", 10_000, ["nuts", *OTHER_METHODS], [*NUTS_PEERS, "emcee"], 2),
    "large": ("peak", 100_000, ["nuts"], ["numpyro"], 1),
    "tails": ("tails", 10_000, ["nuts"] * 3, [*NUTS_PEERS, "emcee"], 1),
    "schools": ("schools", 0, ["nuts"], NUTS_PEERS, 4),
    "evidence": ("peak", 10_000, ["evidence", "nested"], ["dynesty"], 0),
}
#: Roughly the posterior's centre and width at 10⁴ events, in the order of the peers' parameters.
ROUGHLY = {
    "peak": ([5.28, 0.03, -2, 2000, 8000], [1e-3, 1e-3, 0.04, 70, 100]),
    "tails": (
        [5.28, 0.03, 1.1, 8, 1.45, 15, -0.41, 0.11, 4800, 5200],
        [8e-4, 1e-3, 0.1, 2, 0.15, 4, 0.035, 0.025, 130, 130],
    ),
}


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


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


def with_nutpie(name, events, chains):
    import jax
    import nutpie

    density, parameters, centre, width, watched = unbounded_problem(name, events)
    both, n = jax.jit(jax.value_and_grad(lambda z: -density(centre + width * z))), len(centre)
    _, compiling = timed(lambda: both(np.zeros(n)))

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
    options = {"chains": chains, "cores": 1, "draws": 1000, "tune": 400, "seed": 1}
    trace, seconds = timed(lambda: nutpie.sample(model, progress_bar=False, **options))
    draws = jax.vmap(jax.vmap(parameters))(centre + width * trace.posterior["z"].values)
    return summary(np.moveaxis(np.asarray(draws), 2, 0), seconds, watched) | {
        "compiling": compiling
    }


def with_numpyro(name, events, chains):
    import jax
    from numpyro.infer.hmc import hmc

    density, parameters, centre, width, watched = unbounded_problem(name, events)
    begin, step = hmc(lambda z: density(centre + width * z), algo="NUTS")

    def chain(key):
        first = begin(0 * centre, 400, dense_mass=name != "schools", rng_key=key)
        return jax.lax.scan(lambda state, _: (step(state), state.z), first, length=1400)[1][400:]

    keys = list(jax.random.split(jax.random.PRNGKey(1), chains))
    compiled, compiling = timed(lambda: jax.jit(chain).lower(keys[0]).compile())
    points, seconds = timed(lambda: np.array([compiled(key) for key in keys]))
    draws = jax.vmap(jax.vmap(parameters))(centre + width * points)
    return summary(np.moveaxis(np.asarray(draws), 2, 0), seconds, watched) | {
        "compiling": compiling
    }


def with_emcee(name, events, _):
    import emcee
    import jax

    nll, centre, width, lower, upper = fit_problem(name, events)
    watched = len(centre) - 2
    n, many = len(centre), jax.jit(jax.vmap(nll))
    walkers, steps = max(32, 2 * n + 8), 3000
    points = centre + width * np.random.default_rng(0).normal(size=(walkers, n)).clip(-2, 2)
    _, compiling = timed(lambda: (many(points), many(points[: walkers // 2])))

    def log_prob(p):
        inside = ((p > lower) & (p < upper)).all(axis=1)
        return np.where(inside, np.nan_to_num(-np.asarray(many(p)), nan=-np.inf), -np.inf)

    sampler = emcee.EnsembleSampler(walkers, n, log_prob, vectorize=True)
    state = emcee.State(points, random_state=np.random.RandomState(0).get_state())
    _, seconds = timed(lambda: sampler.run_mcmc(state, steps // 10, thin_by=10))
    chain = sampler.get_chain(discard=steps // 100)
    sizes = chain[..., 0].size / emcee.autocorr.integrated_time(chain, tol=0)
    draws = chain[..., watched]
    error = draws.std() / np.sqrt(sizes[watched])
    answer = {"value": draws.mean(), "error": error}
    return {"seconds": seconds, "compiling": compiling, "ess": sizes.min(), **answer}


def with_dynesty(name, events, _):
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


def rows(case):
    name, events, methods, peers, chains = CASES[case]
    command = [sys.executable, __file__, "--ours", name, str(events)]
    results = [(m, *harness.run_json(command, m, k + 1)) for k, m in enumerate(methods)]
    results += [(peer, PEERS[peer](name, events, chains)) for peer in peers]
    own = results[0][1]
    for who, found in results:
        error = np.hypot(own["error"], found["error"])
        harness.check_agreement(f"{case}, {who}", own["value"], found["value"], 4 * error)
        times = found["seconds"], found["seconds"] + found.get("compiling", 0)
        rates = [found.get("ess", 1) / seconds for seconds in times]
        leads = [f"{own.get('ess', 1) / own['seconds'] / rate:.2g}" for rate in rates]
        answer = " ± ".join(psm.display.format_measurement(found["value"], found["error"]))
        yield (
            case,
            who,
            *map(harness.seconds, times),
            f"{rates[0]:.0f}" * ("ess" in found),
            answer,
            *leads,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ours"]:
        name, events, method, seed = sys.argv[2:]
        print(json.dumps(ours(name, int(events), method, int(seed))))
    else:
        header = ["case", "sampler", "time", "with JAX's", "ESS/s", "answer", "lead", "with JAX's"]
        for case in sys.argv[1:] or CASES:
            harness.print_table(header, rows(case))
