import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from counting import bump, measurement, s, uncertain_count, x
from pytest import approx

import pystatmodel as psm

mu = psm.Parameter("mu", 0.0)
FIFTY = measurement(np.zeros(50), mu)


def assert_same(a, b):
    assert np.array_equal(a.valid, b.valid) and list(a.values) == list(b.values)
    for name in a.values:
        assert np.array_equal(a.values[name], b.values[name], equal_nan=True)
        assert np.array_equal(a.errors[name], b.errors[name], equal_nan=True)


def test_toys_redraw_constraints():
    constraint = psm.GaussianConstraint(mu, 0, 1)
    likelihood = psm.Likelihood(psm.Gaussian(x, mu, 10), 3.0, constraints=[constraint])
    toys = psm.ToyStudy(likelihood).run(2000, rng=1)
    assert toys.pulls[mu].std() == approx(1, abs=0.048)
    assert toys.coverage()[mu] == approx(0.6827, abs=0.03)


def test_asimov_is_exact():
    a, b = (psm.Parameter(name, 1, bounds=(0, None)) for name in "ab")
    y = psm.Observable("y", 0, 1)
    likelihood = sum(psm.Likelihood(psm.Uniform(y).extended(p), ([3], [0, 1])) for p in (a, b))
    for first in (2.5, 5, 2.5):
        fit = likelihood.asimov({a: first, b: 7.5}).fit()
        assert (fit.values[a], fit.values[b]) == approx((first, 7.5), rel=1e-5)


def test_failed_toys_keep_their_rows():
    sigma = psm.Parameter("sigma", 1, bounds=(0, None))
    likelihood = psm.Likelihood(psm.Gaussian(x, mu, sigma).extended(2), [-1, 1])
    toys = psm.ToyStudy(likelihood).run(1000, rng=1)
    sizes = psm.ToyStudy(likelihood, estimator=lambda data: len(data["x"])).run(1000, rng=1)
    assert np.array_equal(toys.valid, sizes.values["estimate"] >= 2)
    assert toys.failed == approx(406, abs=48) and f"{toys.failed} failed" in repr(toys)
    assert np.array_equal(np.isnan(toys.values[mu]), ~toys.valid) and len(toys.pulls[sigma]) == 1000


def test_seeded_toys():
    before = np.random.get_state()[1].copy()
    runs = [psm.ToyStudy(FIFTY).run(100, rng=1, workers=workers) for workers in (1, 1, 2)]
    assert len(set(runs[0].values[mu])) == 100
    assert_same(runs[0], runs[1])
    assert_same(runs[0], runs[2])
    assert_same(runs[0], psm.ToyStudy(FIFTY).run(3000, rng=1).head(100))
    assert np.array_equal(before, np.random.get_state()[1])


def test_every_method_gives_the_same_on_two_workers():
    likelihood = uncertain_count(7, 3, 1)

    def results(workers):
        options = {"toys": 300, "rng": 1, "workers": workers}
        return (
            psm.HypoTest(likelihood, s, **options).upper_limit().observed,
            psm.NeymanConstruction(likelihood, s, **options).interval().segments,
            psm.HypoTest.between(likelihood.fix({s: 0}), likelihood, **options).p_value,
            psm.goodness_of_fit(likelihood.fix({s: 1}).fit(), **options).p_value,
        )

    assert results(1) == results(2)


def test_the_median_is_less_efficient_than_the_mean():
    study = psm.ToyStudy(FIFTY, {mu: 2}, estimator=lambda data: np.median(data["x"]))
    toys = study.run(2000, rng=1)
    assert toys.cramer_rao[mu] == approx(1 / 50)
    assert toys.variance[mu] / toys.cramer_rao[mu] == approx(np.pi / 2, rel=0.1)
    assert toys.bias[mu] == approx(0, abs=0.012)
    assert toys.mse[mu] == approx(toys.variance[mu] * 1999 / 2000 + toys.bias[mu] ** 2)


def test_the_fitted_variance_is_biased():
    variance = psm.Parameter("variance", 1, bounds=(0, None))
    toys = psm.ToyStudy(psm.Likelihood(psm.Gaussian(x, mu, variance**0.5), np.arange(5))).run(
        10_000, rng=1
    )
    assert toys.bias[variance] == approx(-1 / 5, abs=0.017)
    assert toys.cramer_rao[variance] == approx(2 / 5) and not toys.failed


@pytest.mark.parametrize(
    "estimator",
    [
        lambda data: psm.Likelihood(FIFTY.model, data).fit(),
        lambda data: {mu: (data["x"].mean(), 50**-0.5)},
        lambda data: (data["x"].mean(), 50**-0.5),
    ],
)
def test_estimators_see_the_toys_that_are_fitted(estimator):
    own = psm.ToyStudy(FIFTY, estimator=estimator).run(20, rng=1)
    assert own.pulls[mu] == approx(psm.ToyStudy(FIFTY).run(20, rng=1).pulls[mu], abs=1e-5)


def test_a_broken_estimator_is_reported():
    with pytest.raises(ValueError, match="every toy: ZeroDivisionError"):
        psm.ToyStudy(FIFTY, estimator=lambda data: 1 / 0).run(5)
    with pytest.raises(TypeError, match="returned 'mean'"):
        psm.ToyStudy(FIFTY, estimator=lambda data: "mean").run(5)


def test_no_signal_seldom_fails():
    assert psm.ToyStudy(bump(0), {s: 0}).run(1000, rng=1).failed == 0
    assert psm.ToyStudy(bump(0, floating=True), {s: 0}).run(200, rng=1).failed < 2


def test_save_load_and_merge(tmp_path):
    first, second = (psm.ToyStudy(uncertain_count(7, 3, 1)).run(50, rng=k) for k in (1, 2))
    first.save(tmp_path / "toys")
    loaded = psm.ToyResult.load(tmp_path / "toys")
    assert_same(first, loaded)
    assert repr(loaded) == repr(first) and os.listdir(tmp_path) == ["toys"]
    assert np.array_equal(loaded.merge(second).values[s], np.r_[first.values[s], second.values[s]])
    with pytest.raises(ValueError, match="same seed"):
        loaded.merge(first)
    for other in (
        psm.ToyStudy(uncertain_count(7, 3, 1), {s: 2}),
        psm.ToyStudy(uncertain_count(7, 3, 2)),
    ):
        with pytest.raises(ValueError, match="one study"):
            loaded.merge(other.run(5, rng=3))


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "toys.npz"
    psm.ToyStudy(FIFTY).run(5).save(path)
    whole = path.read_bytes()
    for write in (
        lambda: path.write_bytes(whole[:-40]),
        lambda: path.write_bytes(b""),
        lambda: np.savez(path, header=np.array([{}], dtype=object)),
    ):
        write()
        with pytest.raises(ValueError, match="damaged"):
            psm.ToyResult.load(path)
    np.savez(path, header=json.dumps({"format": "pystatmodel toys", "version": 2}))
    with pytest.raises(ValueError, match="version 2"):
        psm.ToyResult.load(path)


def test_a_checkpoint_belongs_to_one_study(tmp_path):
    path = tmp_path / "toys.npz"
    begun = psm.ToyStudy(FIFTY).run(30, checkpoint=path)
    assert_same(begun, psm.ToyStudy(FIFTY).run(60, checkpoint=path).head(30))
    with pytest.raises(ValueError, match="another rng"):
        psm.ToyStudy(FIFTY).run(90, rng=1, checkpoint=path)
    with pytest.raises(ValueError, match="another study"):
        psm.ToyStudy(measurement(np.zeros(49), mu)).run(90, checkpoint=path)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_carries_on_to_the_same_result(tmp_path, stop):
    path = tmp_path / "toys.npz"
    script = (
        "import signal, sys, counting, pystatmodel as psm;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "psm.ToyStudy(counting.uncertain_count(7, 3, 1)).run(10**8, rng=1, checkpoint=sys.argv[1])"
    )
    search = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    command, environment = [sys.executable, "-c", script, path], os.environ | {"PYTHONPATH": search}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(3000):
                if path.exists() or process.poll() is not None:
                    break
                time.sleep(0.02)
            process.send_signal(getattr(signal, stop))
            process.wait(30)
        finally:
            process.kill()
    total, study = len(psm.ToyResult.load(path)) + 1500, psm.ToyStudy(uncertain_count(7, 3, 1))
    assert_same(study.run(total, rng=1, checkpoint=path), study.run(total, rng=1))


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.filterwarnings("ignore")  # Dask's own, about the worker that it loses
def test_a_dask_cluster_that_loses_a_worker_gives_the_same():
    distributed = pytest.importorskip("distributed")

    def slow_median(data):
        time.sleep(0.002)
        return np.median(data["x"])

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        fitted = psm.ToyStudy(uncertain_count(7, 3, 1)).run(3000, rng=1, workers=-1)
        address, victim = client.run(os.getpid).popitem()
        computed, killed = cluster.scheduler.n_tasks, threading.Event()

        def kill_half_way():
            for _ in range(3000):
                busy = cluster.scheduler.workers[address].processing
                if cluster.scheduler.n_tasks >= computed + 10 and busy:
                    os.kill(victim, signal.SIGKILL)
                    return killed.set()
                time.sleep(0.01)
            return None

        threading.Thread(target=kill_half_way, daemon=True).start()
        medians = psm.ToyStudy(FIFTY, estimator=slow_median).run(1280, rng=1, workers=-1)
        assert killed.is_set() and victim not in client.run(os.getpid).values()
    assert_same(fitted, psm.ToyStudy(uncertain_count(7, 3, 1)).run(3000, rng=1))
    study = psm.ToyStudy(FIFTY, estimator=lambda data: np.median(data["x"]))
    assert_same(medians, study.run(1280, rng=1))


def test_the_error_of_a_pull_width_allows_for_long_tails():
    mu = psm.Parameter("mu", 0)
    model = psm.Laplace(psm.Observable("z"), mu, 0.5**0.5)
    study = psm.ToyStudy(psm.Likelihood(model, 0), estimator=lambda data: (data["z"][0], 1))
    # A kurtosis of 6 gives √(5 / 4n) = 0.025, where Gaussian pulls would give 0.016.
    error = repr(study.run(2000, rng=1)).splitlines()[-1].split("±")[2].split()[0]
    assert float(error) == approx(0.025, abs=0.004)
