"""Time this package and its peers in turn, on real features, and check that they agree.

    python benchmarks/speed.py [--threads 1 2] [--only WORD ...]

Needs the `bench` extra. The row for `verify` also needs Resemblyzer.
"""

import argparse
import copy
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import baseline
import librosa
import numpy as np
import python_speech_features
import soundfile
from common import corpus, machine, print_table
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

Row = tuple[str, str, float, float, float]  # Work, peer, its seconds, our seconds, target ratio.


def race(
    *contenders: Callable[[], object], seconds: float = 3, warm: bool = True
) -> tuple[list[float], list]:
    """Run the contenders in turn; return each one's best time, and its result."""
    results = [contender() if warm else None for contender in contenders]
    best, deadline = [np.inf] * len(contenders), time.perf_counter() + seconds
    while best[0] == np.inf or time.perf_counter() < deadline:
        for n, contender in enumerate(contenders):
            turn_ends = time.perf_counter() + 0.05
            while (start := time.perf_counter()) < turn_ends:
                results[n] = contender()
                best[n] = min(best[n], time.perf_counter() - start)
    return best, results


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
    yield f"EM iteration, 200,000 frames ({extra:.0f} MB extra)", "`GaussianMixture`", *times, 5


def ubm_fit() -> Iterator[Row]:
    frames, held_out = speech()
    peer = GaussianMixture(256, covariance_type="diag", random_state=0)
    times, results = race(
        lambda: peer.fit(frames), lambda: tdsv.UBMTransformer().fit(frames), seconds=0, warm=False
    )
    theirs, ours = (mixture.score(held_out) for mixture in results)
    yield (
        f"UBM fit (held-out log-likelihood {ours:.3f}, peer {theirs:.3f})",
        "`GaussianMixture.fit`",
        *times,
        8,
    )


def enrollment() -> Iterator[Row]:
    frames, (ubm, peer) = speech()[1][:1500], ubms()
    model = tdsv.MAPSpeakerModel(ubm)
    times, results = race(
        lambda: baseline.adapt(peer, frames), lambda: model.enroll([frames], ["a"])
    )
    np.testing.assert_allclose(results[0].means_, model.means_[0], atol=1e-3)
    yield "Enroll from 1,500 frames", "`predict_proba`, MAP update", *times, 3


def scoring() -> Iterator[Row]:
    (training, held_out), (ubm, peer) = speech(), ubms()
    takes, test = list(training[:100_000].reshape(100, 1000, -1)), held_out[:300]
    peers = [baseline.adapt(peer, take) for take in takes]
    gmm, schmm = (
        kind(ubm=ubm).fit(takes, np.arange(100))
        for kind in (tdsv.MAPSpeakerModel, tdsv.SCHMMPassphraseScorer)
    )
    times, results = race(
        lambda: np.array([model.score_samples(test).mean() for model in peers]) - peer.score(test),
        lambda: gmm.transform([test])[0],
        lambda: schmm.transform([test])[0],
    )
    np.testing.assert_allclose(results[0], results[1], atol=0.05)  # Ours scores the top components.
    yield "300 frames against 100 GMMs", "`score_samples` for each", times[0], times[1], 40
    yield (
        "The same with the 20-state SCHMM on top",
        "`score_samples` for each",
        times[0],
        times[2],
        20,
    )
    times, _ = race(lambda: gmm.score_trials([test], [0]), lambda: schmm.score_trials([test], [0]))
    yield "One trial with the SCHMM", "our own GMM-UBM", *times, 1 / 1.15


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
    yield "Viterbi, 300 frames by 20 states", "hmmlearn's C kernel", *times, 5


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
    yield "MFCC, 200 clips of 3 s", peer, min(times[:3]), times[3], 2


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
    yield "EER and minDCF, a million scores", "`roc_curve`", *times, 12


def process(*arguments: object) -> Callable[[], str]:
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def protocol() -> Iterator[Row]:
    command = ("-m", "sklearn_tdsv", "evaluate", corpus("phrases/a"))
    papers, default = (
        process(*command, "--system", "gmm-ubm", "--components", 128),
        process(*command),
    )
    default()
    times, printed = race(
        process(baseline.__file__, corpus("phrases/a")),
        papers,
        papers,
        default,
        seconds=0,
        warm=False,
    )
    theirs, ours = (float(re.search(r"([\d.]+)%", text)[1]) for text in printed[:2])
    assert ours < 1.1 * theirs
    yield (
        "`phrases/a`, files to EER, the baseline's settings",
        "`baseline.py`",
        times[0],
        min(times[1:3]),
        5,
    )
    yield "The same with the default system", "`baseline.py`", times[0], times[3], 1


def enrolled_verifier() -> tdsv.PassphraseVerifier:
    takes = [corpus(f"phrases/audio/s01/p0_{session}.flac") for session in (1, 2, 3)]
    return tdsv.PassphraseVerifier.pretrained().enroll("a", takes)


def verify() -> Iterator[Row]:
    if not find_spec("resemblyzer"):
        print("Skipped `verify`: Resemblyzer is not installed.", file=sys.stderr)
        return
    import resemblyzer
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    encoder, verifier, clip = (
        resemblyzer.VoiceEncoder("cpu", verbose=False),
        enrolled_verifier(),
        clips()[0],
    )
    reference = encoder.embed_utterance(clips()[1])
    times, _ = race(
        lambda: encoder.embed_utterance(resemblyzer.preprocess_wav(clip)) @ reference,
        lambda: verifier.verify("a", (clip, 16_000)),
    )
    yield "`verify` of a 3 s clip", "Resemblyzer", *times, 3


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
    yield "A search of 3 by 5 by 4 with `memory`", "the same without", *times, 5


def command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        model, attempt = Path(folder, "voices.tdsv"), Path(folder, "attempt.wav")
        enrolled_verifier().save(model)
        soundfile.write(attempt, *tdsv.read_audio(corpus("phrases/audio/s01/p0_1.flac")))
        ours = process("-m", "sklearn_tdsv", "verify", model, "a", attempt)
        times, _ = race(process("-c", "import sklearn.mixture, numba"), ours, seconds=8)
    yield "`tdsv verify`, whole process", "importing `sklearn.mixture, numba`", *times, 1 / 1.5


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def rows(benchmarks: list[Callable[[], Iterator[Row]]]) -> Iterator[list[str]]:
    for benchmark in benchmarks:
        for work, peer, theirs, ours, target in benchmark():
            verdict = f"{target:.2g}x" + ("" if theirs / ours >= target else ", **missed**")
            yield [work, peer, duration(theirs), duration(ours), f"{theirs / ours:.2f}x", verdict]


if __name__ == "__main__":
    everything = [
        em_iteration,
        ubm_fit,
        enrollment,
        scoring,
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
                    "Peer",
                    "Peer's time",
                    "Ours",
                    "Speed-up",
                    "Target",
                ],
                rows(chosen),
            )
