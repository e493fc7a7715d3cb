import logging
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from sklearn_tdsv import UBMTransformer, Utterance
from sklearn_tdsv._base import progress


@pytest.fixture(scope="module")
def frames(utterances):
    return np.concatenate(utterances)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, 1000])
def test_agrees_with_gaussian_mixture_from_the_same_start(frames, offset):
    frames = frames.astype(float) + offset
    start = {
        "weights_init": np.full(16, 1 / 16),
        "means_init": frames[::500][:16],
        "precisions_init": np.ones((16, 57)),
    }
    ours = UBMTransformer(16, max_iter=5, tol=0, **start).fit(frames)
    theirs = GaussianMixture(
        16, covariance_type="diag", max_iter=5, tol=0, reg_covar=0, **start
    ).fit(frames)
    for name in ("weights_", "means_", "covariances_", "lower_bound_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    np.testing.assert_allclose(
        ours.score_samples(frames[:50]), theirs.score_samples(frames[:50]), atol=0.01
    )


def test_same_model_for_any_threads_and_from_stacked_frames(frames, utterances):
    one, two, stacked = (
        UBMTransformer(8, n_jobs=n).fit(X)
        for n, X in ((1, utterances), (2, utterances), (1, frames))
    )
    np.testing.assert_array_equal(one.means_, two.means_)
    np.testing.assert_allclose(one.means_, stacked.means_, atol=1e-3)


def test_empty_components_recover_and_variances_keep_their_floor(rng):
    X = np.column_stack([rng.normal(size=600), np.repeat([0, 10], 300), np.ones(600)])
    ubm = UBMTransformer(3, means_init=[[0, 0, 1], [0, 10, 1], [500, 500, 500]]).fit(X)
    assert ubm.weights_.min() > 0.05
    np.testing.assert_allclose(ubm.covariances_[:, 1], 1e-3 * 25, rtol=1e-3)
    assert np.isfinite(ubm.score(X))


def test_no_more_components_than_frames(rng):
    assert UBMTransformer().fit([rng.normal(size=(7, 2))]).means_.shape == (7, 2)


def test_a_memory_map_is_not_copied(tmp_path, rng):
    np.save(tmp_path / "frames.npy", rng.normal(size=(600_000, 20)).astype("f4"))
    mapped = np.load(tmp_path / "frames.npy", mmap_mode="r")
    UBMTransformer(4, max_iter=1, tol=0).fit(mapped[:5000])  # Compiling allocates too.
    tracemalloc.start()
    UBMTransformer(4, max_iter=2, tol=0).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 5


def test_long_fits_report_progress_and_warn(frames, caplog, monkeypatch):
    clock = iter(range(0, 1000, 3))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with caplog.at_level(logging.INFO, "sklearn_tdsv"), pytest.warns(ConvergenceWarning):
        UBMTransformer(4, max_iter=2, tol=1e-12).fit(frames)
    assert "UBM pass 2" in caplog.text


def test_the_container_is_both_utterances_and_a_table(ubm, utterances):
    container = ubm.transform(utterances[:5])
    table = np.asarray(container)
    assert table.shape == container.shape == (5, 32 * 57)
    posteriors = np.exp(ubm.mixture_.log_densities(utterances[0].frames).astype(float))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    means = (posteriors.T @ utterances[0].frames + 14 * ubm.means_) / (
        posteriors.sum(axis=0)[:, None] + 14
    )
    expected = (means - ubm.means_) * np.sqrt(ubm.weights_[:, None] / ubm.covariances_)
    np.testing.assert_allclose(table[0], expected.ravel(), atol=1e-4)
    np.testing.assert_array_equal(container[[3, 1], ...], table[[3, 1]])
    np.testing.assert_array_equal(container[:, :4], table[:, :4])
    assert container[-1].sync_points == utterances[4].sync_points
    assert joblib.hash(container) != joblib.hash(ubm.transform(utterances[1:6]))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(container)), table)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.full((5, 57), np.nan), "contains NaN"),
        (np.full((5, 57), 1e30), "contains NaN, infinity or a value beyond"),
        (np.zeros((0, 57)), "at least one"),
        (np.zeros(57), "shape"),
        (np.zeros((5, 3)), "has 3 features"),
        (Utterance(np.zeros((5, 57)), [9]), "sync points"),
        ("take.wav", "is audio"),
    ],
)
def test_bad_utterances_are_named(ubm, utterances, bad, message):
    for method in (ubm.transform, UBMTransformer(2).fit):
        with pytest.raises(ValueError, match=f"Utterance 1 .*{message}"):
            method([utterances[0], bad])


def test_a_bare_array_is_refused_after_fitting_on_sequences(ubm, utterances):
    with pytest.raises(ValueError, match=r"Pass \[x\]"):
        ubm.transform(utterances[0].frames)
