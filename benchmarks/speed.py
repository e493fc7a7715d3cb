"""Time this package and its peers in turn, on real features, and check that they agree.

    python benchmarks/speed.py [--threads 1 2] [--only WORD ...]

Needs the `bench` extra. Some rows also need bob.learn.em or SpeechBrain, and are skipped without
them. Both sides of a row are warmed up alike, and run equally often.
"""

import argparse
import copy
import os
import re
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import baseline
import librosa
import numpy as np
import python_speech_features
import sherpa_onnx
import soundfile
from common import corpus, duration, machine, print_table, process, race
from hmmlearn import _hmmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import FeatureUnion, Pipeline
from threadpoolctl import threadpool_limits

import sklearn_tdsv as tdsv
from sklearn_tdsv._gmm import em, hmm

# Work, what is equal, peer, its seconds, our seconds.
type Row = tuple[str, str, str, float, float]


def has(module: str) -> bool:
    if not find_spec(module):
        print(f"Skipped: {module} is not installed.", file=sys.stderr)
    return bool(find_spec(module))


@cache
def speech() -> tuple[np.ndarray, np.ndarray]:
    """Return 200,000 real frames for training, and others."""
    lists = [
        tdsv.datasets.load_recordings(corpus(f"{name}/background.csv"))
        for name in ("phone", "phrases/a", "phrases/b")
    ]
    utterances = tdsv.CepstralFeatures().fit_transform(
        [item for own in lists for item in own.audio]
    )
    frames = np.concatenate(
        [utterances[at].frames for at in np.random.default_rng(0).permutation(len(utterances))]
    )
    return frames[:200_000], frames[200_000:250_000]


@cache
def ubms() -> tuple[FrozenEstimator, GaussianMixture]:
    """Return one UBM, as ours and as scikit-learn's in float32."""
    ours = tdsv.UBMTransformer().fit(speech()[0])
    peer = GaussianMixture(256, covariance_type="diag", max_iter=1, reg_covar=0, warm_start=True)
    peer.weights_, peer.means_, peer.covariances_ = (
        np.float32(part) for part in (ours.weights_, ours.means_, ours.covariances_)
    )
    peer.precisions_cholesky_, peer.converged_, peer.lower_bound_ = (
        peer.covariances_**-0.5,
        True,
        -np.inf,
    )
    return FrozenEstimator(ours), peer


@cache
def clips() -> np.ndarray:
    """Return 200 clips of 3 s at 16 kHz."""
    audio = tdsv.datasets.load_recordings(corpus("phrases/a/background.csv")).audio[:300]
    return np.concatenate([tdsv.read_audio(item)[0] for item in audio])[: 200 * 48_000].reshape(
        200, -1
    )


def em_iteration() -> Iterator[Row]:
    frames, (ubm, start) = speech()[0], ubms()

    def peer() -> np.ndarray:  # Through `fit`, it would also pay for a last E-step.
        mixture = copy.copy(start)
        mixture._m_step(frames, mixture._e_step(frames)[1])
        return mixture.means_

    def ours() -> np.ndarray:
        return em.em_step(
            ubm.mixture_, em.LocalFrames([frames], None), np.full(57, 1e-6)
        ).mixture.means

    times, results = race(peer, ours, seconds=6)
    np.testing.assert_allclose(*results, atol=2e-3)
    tracemalloc.start()
    ours()
    extra = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    yield (
        f"EM iteration, 200,000 frames ({extra:.0f} MB extra)",
        "Work",
        "`GaussianMixture`",
        *times,
    )


def ubm_fit() -> Iterator[Row]:
    """Time both sides' defaults, and ours on to a held-out likelihood that is at least as high."""
    frames, held_out = speech()

    def timed(mixture: object) -> tuple[float, float]:
        start = time.perf_counter()
        mixture.fit(frames)
        return time.perf_counter() - start, mixture.score(held_out)

    ubms()  # It compiles our kernels, and the peer has none to compile.
    settings = {"covariance_type": "diag", "random_state": 0}
    peer_seconds, peer_reached = timed(peer := GaussianMixture(256, **settings))
    named = f"`GaussianMixture.fit`: {peer_reached:.3f} in {peer.n_iter_} passes"
    tolerances = (tdsv.UBMTransformer().tol, 1e-3, 5e-4, 2e-4, 1e-4, 5e-5)
    for tol in tolerances:
        seconds, reached = timed(tdsv.UBMTransformer(max_iter=1000, tol=tol))
        is_as_good, is_default = reached >= peer_reached, tol == tolerances[0]
        if is_as_good or is_default:
            setting = "the default `tol`" if is_default else f"`tol={tol:g}`"
            work = f"UBM fit to a held-out log-likelihood of {reached:.3f}, with {setting}"
            yield work, "Quality" if is_as_good else "The task", named, peer_seconds, seconds
        if is_as_good:
            break


def enrollment() -> Iterator[Row]:
    frames, (ubm, peer) = speech()[1][:1500], ubms()
    model = tdsv.MAPSpeakerModel(ubm)
    times, results = race(
        lambda: baseline.adapt(peer, frames), lambda: model.enroll([frames], ["a"])
    )
    np.testing.assert_allclose(results[0].means_, model.means_[0], atol=1e-3)
    yield "Enroll from 1,500 frames", "Work", "`predict_proba`, MAP update", *times


def scoring() -> Iterator[Row]:
    (training, held_out), (ubm, peer) = speech(), ubms()
    takes, tests = list(training[:100_000].reshape(100, 1000, -1)), np.split(held_out[:3000], 10)
    peers = [baseline.adapt(peer, take) for take in takes]
    models = (
        tdsv.MAPSpeakerModel(ubm, n_top=None),
        tdsv.MAPSpeakerModel(ubm),
        tdsv.SCHMMPassphraseScorer(ubm=ubm),
    )

    def theirs() -> np.ndarray:
        by_frame = [own.score_samples(held_out[:3000]) for own in (*peers, peer)]
        *means, background = np.reshape(by_frame, (101, 10, -1)).mean(axis=2)
        return (means - background).T

    ours = [partial(own.fit(takes, np.arange(100)).transform, tests) for own in models]
    times, results = race(theirs, *ours)
    np.testing.assert_allclose(results[0], results[1], atol=1e-3)
    np.testing.assert_allclose(results[0], results[2], atol=0.1)
    rows = {
        "Ten utterances against 100 GMMs, exactly": "Work",
        "The same on the six best components, the default": "Quality: scores within 0.1",
        "The same with the 20-state SCHMM on top": "Nothing: the peer has no HMM",
    }
    for (work, equal), seconds in zip(rows.items(), times[1:], strict=True):
        yield work, equal, "`score_samples` for each", times[0], seconds


def ivectors() -> Iterator[Row]:
    if not has("bob"):
        return
    from bob.learn.em import GMMMachine, IVectorMachine

    utterances = np.split(speech()[0][:100_000], 500)
    ubm = FrozenEstimator(tdsv.UBMTransformer(64).fit(utterances))
    machine = GMMMachine(64)
    machine.means, machine.variances, machine.weights = ubm.means_, ubm.covariances_, ubm.weights_
    peer = IVectorMachine(machine, 50, max_iterations=2, update_sigma=False)
    times, _ = race(
        lambda: peer.fit(machine.transform(utterances)),
        lambda: tdsv.IVectorTransformer(50, ubm, n_iter=2).fit(utterances),
        seconds=0,
    )
    yield (
        "I-vectors of 50: two EM steps on 500 utterances, 64 components",
        "Work",
        "bob.learn.em",
        *times,
    )


def plda() -> Iterator[Row]:
    if not has("speechbrain"):
        return
    from speechbrain.processing.PLDA_LDA import Ndx, StatObject_SB, fast_PLDA_scoring

    rng = np.random.default_rng(0)
    table = rng.normal(size=(1000, 192)).repeat(4, axis=0) + rng.normal(size=(4000, 192))
    scorer = tdsv.PLDAScorer(normalize_length=False).fit_background(table, np.arange(4000) // 4)
    takes, tests, ids = table[::4], table[1::4], np.arange(1000).astype(str).astype(object)
    trials, factors = Ndx(models=ids, testsegs=ids), np.linalg.cholesky(scorer.between_)

    def peer() -> np.ndarray:
        sides = (
            StatObject_SB(ids, ids, ids, ids, np.ones((1000, 1)), own) for own in (takes, tests)
        )
        found = fast_PLDA_scoring(
            *sides, trials, scorer.mean_, factors, scorer.within_, check_missing=False
        )
        return found.scoremat.T

    times, results = race(peer, lambda: scorer.enroll(takes, np.arange(1000)).transform(tests))
    np.testing.assert_allclose(*results, atol=1e-6)
    yield "PLDA: 1,000 embeddings against 1,000 models", "Work", "SpeechBrain", *times


def viterbi() -> Iterator[Row]:
    ubm, held_out = ubms()[0], speech()[1]
    scorer = tdsv.SCHMMPassphraseScorer(ubm=ubm, min_state_frames=0).enroll([held_out[:300]], [0])
    emissions = np.ascontiguousarray(
        scorer.align([held_out[300:600]], [0])[0].log_emissions, np.float32
    )
    transitions = (np.eye(20) + np.eye(20, k=1)) / 2
    ending = emissions.astype(float)
    ending[-1, :-1] = -1e30  # hmmlearn may end in any state.
    start = np.eye(20)[0]
    times, results = race(
        lambda: _hmmc.viterbi(start, transitions, ending), lambda: hmm.viterbi(emissions)
    )
    np.testing.assert_array_equal(results[0][1], results[1][1].states)
    yield "Viterbi, 300 frames by 20 states", "Work", "hmmlearn's C kernel", *times


def mfcc() -> Iterator[Row]:
    batch = clips() - clips().mean(axis=1, keepdims=True)
    audio = [(clip, 16_000) for clip in batch]
    front_end = tdsv.CepstralFeatures(deltas=0, vad=False, cmvn=False).fit(audio)
    shape = {
        "n_fft": 512,
        "win_length": 320,
        "hop_length": 160,
        "window": "hamming",
        "center": False,
    }
    settings = {"winlen": 0.02, "numcep": 20, "lowfreq": 100, "ceplifter": 0, "winfunc": np.hamming}

    def with_librosa(size: int) -> list[np.ndarray]:
        blocks = np.split(batch, len(batch) // size)
        return [
            librosa.feature.mfcc(y=block, sr=16_000, n_mfcc=20, n_mels=26, fmin=100, **shape)
            for block in blocks
        ]

    times, results = race(
        lambda: [python_speech_features.mfcc(clip, 16_000, **settings)[:, 1:] for clip in batch],
        lambda: with_librosa(200),
        lambda: with_librosa(10),
        lambda: front_end.transform(audio),
        seconds=5,
    )
    np.testing.assert_allclose(results[0], np.array(results[3]), atol=2e-3)
    peer = "python_speech_features" if times[0] < min(times[1:3]) else "librosa, batched"
    yield "MFCC, 200 clips of 3 s", "Work", peer, min(times[:3]), times[3]


def metrics() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    is_target = rng.random(1_000_000) < 0.05
    scores = rng.normal(3 * is_target)

    def peer() -> tuple[float, float]:
        false_accept, hit, _ = roc_curve(is_target, scores)
        return np.interp(0, false_accept + hit - 1, false_accept), (
            1 - hit + 9.9 * false_accept
        ).min()

    times, (theirs, ours) = race(peer, lambda: tdsv.metrics.summary(is_target, scores))
    np.testing.assert_allclose(theirs, [ours["eer"], ours["min_dcf08"]], atol=1e-9)
    yield "EER and minDCF, a million scores", "Work", "`roc_curve`", *times


def protocol() -> Iterator[Row]:
    command = ("-m", "sklearn_tdsv", "evaluate", corpus("phrases/a"))
    papers, default = (
        process(*command, "--system", "gmm-ubm", "--components", 128),
        process(*command),
    )
    times, printed = race(
        process(baseline.__file__, corpus("phrases/a")), papers, default, seconds=0
    )
    theirs, *ours = (float(re.search(r"([\d.]+)%", text)[1]) for text in printed)
    works = "`phrases/a`, files to EER, the baseline's settings", "The same with the default system"
    for work, eer, seconds in zip(works, ours, times[1:], strict=True):
        yield (
            work,
            f"The task: EER {eer:.1f}%, the peer {theirs:.1f}%",
            "`baseline.py`",
            times[0],
            seconds,
        )


def enrolled_verifier(size: str = "default") -> tdsv.PassphraseVerifier:
    takes = [corpus(f"phrases/audio/s01/p0_{session}.flac") for session in (1, 2, 3)]
    return tdsv.PassphraseVerifier.pretrained(size=size).enroll("a", takes)


def verify() -> Iterator[Row]:
    """Time a whole decision against a peer's one embedding and cosine."""
    n_threads, clip = int(os.environ["OMP_NUM_THREADS"]), clips()[0]
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(
        str(tdsv.SpeakerEmbeddings().network().path), n_threads
    )
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def with_sherpa(samples: np.ndarray) -> np.ndarray:
        stream = extractor.create_stream()
        stream.accept_waveform(16_000, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream))

    reference = with_sherpa(clips()[1])
    ours = [
        partial(enrolled_verifier(size).verify, "a", (clip, 16_000))
        for size in ("default", "large")
    ]
    (default, large, theirs), _ = race(*ours, lambda: with_sherpa(clip) @ reference)
    peer = "sherpa-onnx with CAM++"
    yield "`verify` of 3 s against three takes", "The task", peer, theirs, default
    yield "The same, large", "The task", peer, theirs, large


def search() -> Iterator[Row]:
    background = tdsv.datasets.load_recordings(corpus("phone/background.csv")).audio
    front_end = tdsv.CepstralFeatures().fit(background)
    ubm = FrozenEstimator(tdsv.UBMTransformer().fit(front_end.transform(background)))
    data = tdsv.datasets.load_trials(corpus("phone"), n_groups=3, features=front_end)
    grid = {
        "scores__td__estimator__n_states": [5, 10, 20],
        "scores__td__estimator__hmm_weight": [0, 0.25, 0.5, 0.75, 1],
        "fusion__n_clusters": [1, 5, 10, 20],
    }

    def run(cached: bool) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            memory = folder if cached else None
            td = tdsv.TrialScorer(tdsv.SCHMMPassphraseScorer(ubm=ubm), memory=memory)
            ti = tdsv.TrialScorer(tdsv.MAPSpeakerModel(ubm=ubm), speech="free", memory=memory)
            system = Pipeline(
                [
                    ("scores", FeatureUnion([("td", td), ("ti", ti)])),
                    ("fusion", tdsv.ClusteredScoreFusion()),
                ]
            )
            found = GridSearchCV(system, grid, cv=GroupKFold(3), scoring=tdsv.neg_eer_scorer)
            return found.fit(data.trials, data.is_target, groups=data.groups).cv_results_[
                "mean_test_score"
            ]

    times, results = race(lambda: run(False), lambda: run(True), seconds=0, warm=False)
    np.testing.assert_allclose(*results, atol=1e-6)
    yield "A search of 3 by 5 by 4 with `memory`", "Result", "the same without", *times


def command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        model, attempt = Path(folder, "voices.tdsv"), Path(folder, "attempt.wav")
        enrolled_verifier().save(model)
        soundfile.write(attempt, *tdsv.read_audio(corpus("phrases/audio/s01/p0_1.flac")))
        ours = process("-m", "sklearn_tdsv", "verify", model, "a", attempt)
        times, _ = race(process("-c", "import sklearn.mixture, numba"), ours, seconds=8)
    yield "`tdsv verify`, whole process", "Nothing", "importing `sklearn.mixture, numba`", *times


def rows(benchmarks: list[Callable[[], Iterator[Row]]]) -> Iterator[list[str]]:
    for benchmark in benchmarks:
        for *texts, theirs, ours in benchmark():
            yield [*texts, duration(theirs), duration(ours), f"{theirs / ours:.2f}x"]


if __name__ == "__main__":
    everything = [
        em_iteration,
        ubm_fit,
        enrollment,
        scoring,
        ivectors,
        plda,
        viterbi,
        mfcc,
        metrics,
        protocol,
        verify,
        search,
        command,
    ]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--only", nargs="+", choices=[benchmark.__name__ for benchmark in everything]
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(machine())
    for n_threads in options.threads:
        os.environ.update(OMP_NUM_THREADS=str(n_threads), OPENBLAS_NUM_THREADS=str(n_threads))
        with threadpool_limits(n_threads):
            chosen = [
                benchmark
                for benchmark in everything
                if benchmark.__name__ in (options.only or [benchmark.__name__])
            ]
            print_table(
                [
                    f"Work, {n_threads} thread{'s' * (n_threads > 1)}",
                    "What is equal",
                    "Peer",
                    "Peer's time",
                    "Ours",
                    "Speed-up",
                ],
                rows(chosen),
            )
