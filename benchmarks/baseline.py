"""The GMM-UBM system that a user would assemble without this package, of which it imports nothing.

    python benchmarks/baseline.py FOLDER

python_speech_features MFCC 1-19 with two orders of deltas, energy VAD and CMVN; scikit-learn's
GaussianMixture with 128 components and 20 iterations; means-only MAP with r = 14.
"""

import copy
import csv
import sys
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from python_speech_features import delta, mfcc
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture

KINDS = ("impostor_known", "impostor_unknown", "wrong_phrase")


def features(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path)
    cepstra = mfcc(samples, rate, winlen=0.02, numcep=20, lowfreq=100, winfunc=np.hamming)
    energy, static = cepstra[:, 0], cepstra[:, 1:]
    slopes = delta(static, 2)
    floor, peak = np.percentile(energy, 10), energy.max()
    is_speech = energy >= max(peak - np.log(1000), floor + (peak - floor) / 4)
    frames = np.hstack([static, slopes, delta(slopes, 2)])[is_speech]
    return ((frames - frames.mean(axis=0)) / (frames.std(axis=0) + 1e-8)).astype(np.float32)


def adapt(ubm: GaussianMixture, frames: np.ndarray, relevance: float = 14) -> GaussianMixture:
    posteriors = ubm.predict_proba(frames)
    model = copy.copy(ubm)
    model.means_ = (posteriors.T @ frames + relevance * ubm.means_) / (
        posteriors.sum(axis=0)[:, None] + relevance
    )
    return model


def equal_error_rate(is_target: np.ndarray, scores: np.ndarray) -> float:
    false_accept, hit, _ = roc_curve(is_target, scores)
    return float(np.interp(0, false_accept + hit - 1, false_accept))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def score(folder: Path, without_phrases: tuple[str, ...] = ()) -> np.ndarray:
    """Return the score of each row of trials.csv."""
    background, enroll, trials = (
        read_rows(folder / f"{name}.csv") for name in ("background", "enroll", "trials")
    )
    frames_of = cache(lambda path: features(folder / path))
    stacked = np.vstack(
        [frames_of(row["path"]) for row in background if row["phrase"] not in without_phrases]
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ubm = GaussianMixture(128, covariance_type="diag", max_iter=20, random_state=0).fit(stacked)
    ubm_score = cache(lambda path: ubm.score(frames_of(path)))
    speech, claims = defaultdict(list), defaultdict(list)
    for row in enroll:
        speech[row["model"]].append(frames_of(row["path"]))
    for position, row in enumerate(trials):
        claims[row["model"]].append(position)
    scores = np.empty(len(trials))
    for name, positions in claims.items():
        paths = [trials[position]["path"] for position in positions]
        lengths = np.array([len(frames_of(path)) for path in paths])
        by_frame = adapt(ubm, np.vstack(speech[name])).score_samples(
            np.vstack([frames_of(path) for path in paths])
        )
        scores[positions] = np.add.reduceat(by_frame, np.cumsum(lengths) - lengths) / lengths - [
            ubm_score(path) for path in paths
        ]
    return scores


if __name__ == "__main__":
    protocol = Path(sys.argv[1])
    all_scores, kinds = (
        score(protocol),
        np.array([row["kind"] for row in read_rows(protocol / "trials.csv")]),
    )
    for kind in KINDS:
        chosen = np.isin(kinds, ["target", kind])
        print(f"{kind} {equal_error_rate(kinds[chosen] == 'target', all_scores[chosen]):.2%}")
