"""Threads, worker processes and a cluster."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_tdsv as tdsv
from sklearn_tdsv._base.threads import map_pieces
from sklearn_tdsv._gmm import em


@pytest.fixture
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as running,
    ):
        yield running


def blas_threads(_=None):
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_threads_follow_the_limits_and_blas_gets_its_own_back():
    def threads_used(_=None):
        return len(
            set(
                map_pieces(
                    lambda _: threading.Event().wait(0.01) or threading.get_ident(), range(6), None
                )
            )
        )

    with threadpool_limits(1):
        assert threads_used() == 1
    assert joblib.Parallel(2, prefer="threads")(map(joblib.delayed(threads_used), range(2))) == [
        1,
        1,
    ]
    with threadpool_limits(2):
        assert threads_used() == 2
        with ThreadPoolExecutor(4) as pool:
            inside = list(
                pool.map(lambda _: set.union(*map_pieces(blas_threads, range(3), 2)), range(8))
            )
        assert inside == [{1}] * 8 and blas_threads() == {2}


@pytest.mark.parametrize("kill_a_worker", [False, True])
def test_a_dask_array_gives_the_local_model(client, utterances, monkeypatch, kill_a_worker):
    frames, maximize, steps = np.concatenate(utterances), em.maximize, []
    local = tdsv.UBMTransformer(40, max_iter=6, tol=0).fit(frames[:2000])

    def between_steps(*arguments):
        steps.append(client.run(os.getpid) if len(steps) == 2 and kill_a_worker else {})
        for pid in list(steps[-1].values())[:1]:
            os.kill(pid, signal.SIGKILL)
        return maximize(*arguments)

    if kill_a_worker:  # No restart: closing a cluster in the middle of one can hang.
        for nanny in client.cluster.workers.values():
            nanny.close_gracefully()
    monkeypatch.setattr(em, "maximize", between_steps)
    with client.as_current(), dask.config.set(scheduler=client):
        remote = tdsv.UBMTransformer(40, max_iter=6, tol=0).fit(
            dask.array.from_array(frames[:2000], (300, 30)).persist()
        )
    assert len(steps) == 6
    np.testing.assert_allclose(remote.means_, local.means_, atol=1e-3)


def test_dask_warm_up_draws_the_same_samples(client, utterances):
    frames = np.concatenate(utterances)
    with dask.config.set(scheduler=client):
        remote = tdsv.UBMTransformer(4).fit(dask.array.from_array(frames, (5000, 57)).persist())
    np.testing.assert_allclose(remote.means_, tdsv.UBMTransformer(4).fit(frames).means_, atol=1e-3)


@pytest.mark.parametrize("backend", ["dask", "loky"])
def test_features_scores_and_searches_on_a_joblib_backend(
    client, backend, voices, front_end, ubm, verifier
):
    def work():
        utterances = front_end.transform(voices.audio)
        scorer = tdsv.SCHMMPassphraseScorer(ubm=ubm).fit(utterances, voices.speakers)
        takes = voices.phrases != ""
        search = GridSearchCV(
            scorer, {"n_states": [5, 10]}, cv=2, scoring=tdsv.neg_eer_scorer, error_score="raise"
        )
        search.fit([own for own in utterances if not own.free_speech], voices.speakers[takes])
        return (
            scorer.transform(utterances),
            search.cv_results_["mean_test_score"],
            verifier.score_trials(voices.audio, ["bob"] * len(takes)),
        )

    local, options = work(), {"client": client} if backend == "dask" else {}
    with joblib.parallel_config(backend, n_jobs=2, **options):
        assert os.getpid() not in set(map_pieces(lambda _: os.getpid(), range(4), None))
        for ours, theirs in zip(local, work(), strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_listed_trials_do_not_form_the_full_matrix(rng):
    ubm = FrozenEstimator(tdsv.UBMTransformer(4).fit(rng.normal(size=(500, 3))))
    X = list(rng.normal(size=(3000, 5, 3)))
    model = tdsv.MAPSpeakerModel(ubm).fit(X, np.arange(3000))
    model.score_trials(X[:1], [0])
    tracemalloc.start()
    scores = model.score_trials(X, rng.integers(3000, size=10_000), rng.integers(3000, size=10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.shape == (10_000,) and peak < 3000 * 3000 * 8 / 10


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    package = shutil.copytree(
        Path(tdsv.__file__).parent,
        tmp_path / "sklearn_tdsv",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file in the place of each cache folder stops even root.
    for blocked in (package / "metrics/__pycache__", tmp_path / "home"):
        blocked.touch()
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    script = "import sklearn_tdsv as t; print(t.__file__, t.metrics.min_dcf([1, 0], [1, 0]))"
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert result.stdout == f"{package / '__init__.py'} 0.0\n", result.stderr


@pytest.mark.parametrize("fault", ["*.nbi", "*.nbc", "no room"])
def test_a_damaged_or_full_cache_is_passed_over(tmp_path, fault):
    resource = pytest.importorskip("resource")
    script = "from sklearn_tdsv.metrics import min_dcf; assert min_dcf([0, 1], [0.0, 1.0]) == 0"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "check": True}
    if fault == "no room":
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    else:
        subprocess.run([sys.executable, "-c", script], **options)
        for path in (damaged := list(tmp_path.rglob(fault))):
            path.write_bytes(b"")
    subprocess.run([sys.executable, "-c", script], **options)
    if fault == "no room":
        assert not list(tmp_path.rglob("*.nbc"))
    else:
        assert damaged and all(path.stat().st_size for path in damaged)
