"""Frames of speech and of other sounds, for the network that tells them apart."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from degradation import Sounds, load_sounds, other_session, random_place
from scipy import signal

from sklearn_tdsv import datasets, read_audio
from sklearn_tdsv._verifier.take_checks import ANALYSER
from sklearn_tdsv.datasets._channels import room

RATE = ANALYSER.rate
_FRAMES_EACH = 25
_N_OTHER_SOUNDS = 14_000


def _excerpt(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    length = int(RATE * rng.uniform(0.8, 5))
    return samples[rng.integers(max(1, len(samples) - length)) :][:length]


def _blows(rng: np.random.Generator) -> np.ndarray:
    """Make knocks, typing, claps or plucked notes: ringing modes and noise that die away."""
    seconds, n_modes = np.arange(RATE // 2) / RATE, rng.integers(1, 9)
    out, decay, noisiness = np.zeros(5 * RATE), 10 ** rng.uniform(-2.3, -0.6), rng.random() ** 2
    modes, is_note, is_varied = (
        np.exp(rng.uniform(4.4, 8.2, n_modes)),
        *(rng.random(2) < [0.25, 0.5]),
    )
    modes = np.exp(rng.uniform(4.6, 6.8)) * np.arange(1, n_modes + 1) if is_note else modes
    colour, gap, start = [1, -rng.uniform(-0.5, 0.98)], rng.uniform(0.06, 0.45), RATE // 5
    for _ in range(rng.integers(2, 10)):
        pitches = modes * np.exp(rng.normal(0, 0.2 * is_varied))
        ring = rng.random(n_modes) @ np.sin(2 * np.pi * np.outer(pitches, seconds))
        hiss = signal.lfilter([1], colour, rng.normal(size=len(seconds)))
        blow = (1 - noisiness) * ring / ring.std() + noisiness * hiss / hiss.std()
        blow = (blow * np.exp(-seconds / decay) * rng.uniform(0.4, 1))[: max(0, len(out) - start)]
        out[start : start + len(blow)] += blow
        start += int(RATE * gap * rng.uniform(0.6, 1.4))
    return out[: start + RATE // 2]


def _other_sound(sounds: Sounds, rng: np.random.Generator) -> np.ndarray:
    kind = rng.choice(["everyday", "music", "blows", "gusts"], p=[0.5, 0.27, 0.17, 0.06])
    if kind == "blows":
        samples = _blows(rng)
    elif kind == "gusts":
        hiss = signal.lfilter([1], [1, -rng.uniform(-0.5, 0.99)], rng.normal(size=2 * RATE))
        samples = hiss * signal.resample(rng.random(rng.integers(4, 20)), len(hiss)) ** 4
    else:
        whole = sounds.music if kind == "music" else sounds.noises[rng.integers(len(sounds.noises))]
        # Only faster, since a slower sound would lack the top of the band.
        samples = soxr.resample(
            _excerpt(whole, rng), RATE, RATE * min(1, np.exp(rng.normal(0, 0.25)))
        )
    if rng.random() < 0.3:
        samples = room(RATE, rng.uniform(0.2, 0.8), rng.uniform(-6, 8), rng)(samples)
    if kind == "blows" or rng.random() < 0.2:
        samples = samples + rng.normal(0, samples.std() * 10 ** rng.uniform(-3.5, -1), len(samples))
    return other_session(samples, RATE, rng)


def _speech(
    corpora: Path, with_commands: bool, sounds: Sounds, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    words = sorted((corpora / "speech-commands").rglob("*_nohash_*.wav")) if with_commands else []
    sentences = sorted((corpora / "common-voice").rglob("*.mp3"))
    # The package's synthetic voices stand in for speech in its examples, and in users' tests.
    synthetic = datasets.make_passphrases(60, 8, 1, n_free=1, random_state=1000).audio
    for audio in (*words, *sentences, *synthetic):
        samples = soxr.resample(*read_audio(audio), RATE)
        samples = other_session(samples[: 6 * RATE], RATE, rng)
        yield (
            random_place(sounds, rng)(samples) if rng.random() < 0.25 and samples.any() else samples
        )


def speech_examples(
    corpora: Path, with_commands: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return frames, whether each is speech, and its weight. Each recording weighs the same."""
    rng, sounds = np.random.default_rng(0), load_sounds(corpora, RATE)
    others = (_other_sound(sounds, rng) for _ in range(_N_OTHER_SOUNDS))
    rows = []
    for is_speech, recordings in (
        (True, _speech(corpora, with_commands, sounds, rng)),
        (False, others),
    ):
        for samples in recordings:
            energies = ANALYSER.energies((samples - samples.mean()).astype("f4"))
            found = ANALYSER.find_speech(energies)
            if len(kept := rng.permutation(len(found.kept))[:_FRAMES_EACH]):
                weights = found.weights[kept] ** 2
                frames = ANALYSER.trajectories(energies, found)[kept]
                rows.append((frames, np.full(len(kept), is_speech), weights / weights.sum()))
    return tuple(map(np.concatenate, zip(*rows, strict=True)))
