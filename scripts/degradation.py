"""Random channels, rooms and noises, for training on what happens outside a quiet room."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import signal

from sklearn_tdsv import read_audio
from sklearn_tdsv.datasets._channels import Effect, level, mix, room

_NOISE_SECONDS = 16
MUSIC = Path(os.environ.get("TDSV_MUSIC", "/usr/share/asterisk/moh"))  # asterisk-moh-opsound-wav
N_TRAINING_TRACKS = 3  # The others test.


class Sounds(NamedTuple):
    """Talk and music, each end to end, and clips of everyday noises."""

    rate: int
    talk: np.ndarray
    music: np.ndarray
    noises: list[np.ndarray]


def training_noises(corpora: Path) -> list[Path]:
    """List the clips of ESC-10 that share no source recording with those that test."""
    tested = {path.stem.split("-")[1] for path in (corpora / "sounds/noises").iterdir()}
    clips = sorted((corpora / "esc-10").rglob("*.ogg"))
    return [path for path in clips if path.stem.split("-")[1] not in tested]


def load_sounds(corpora: Path, rate: int) -> Sounds:
    """Read the sounds that training may use."""

    def read(path: Path) -> np.ndarray:
        samples = soxr.resample(*read_audio(path), rate)
        return samples / np.sqrt(level(samples, rate))

    talk = sorted((corpora / "common-voice").rglob("*.mp3"))[::20]
    music = sorted(MUSIC.glob("*.wav"))[:N_TRAINING_TRACKS]
    joined = (np.concatenate(list(map(read, paths))) for paths in (talk, music))
    return Sounds(rate, *joined, list(map(read, training_noises(corpora))))


def random_noise(sounds: Sounds, rng: np.random.Generator) -> np.ndarray:
    """Draw coloured noise, babble, one talker, music or an everyday noise."""
    length = _NOISE_SECONDS * sounds.rate

    def cut(samples: np.ndarray) -> np.ndarray:
        return samples[rng.integers(len(samples) - length) :][:length]

    match rng.choice(["coloured", "babble", "talk", "everyday"] * 2 + ["music"]):
        case "coloured":
            return signal.lfilter([1], [1, -rng.uniform(-0.3, 0.99)], rng.normal(size=length))
        case "babble":
            return sum(cut(sounds.talk) for _ in range(rng.integers(3, 12)))
        case "everyday":
            clip = sounds.noises[rng.integers(len(sounds.noises))]
            return np.resize(clip, length) + rng.normal(0, 1e-5, length)
        case kind:
            return cut(getattr(sounds, kind))


def other_session(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Change the pitch and pace a little, and half of the time the microphone."""
    samples = soxr.resample(samples, rate, rate * np.exp(rng.normal(0, 0.02)))
    if rng.random() < 0.5:
        return samples
    microphone = signal.firwin2(63, np.linspace(0, 1, 6), np.exp(rng.normal(0, 0.4, 6)))
    return signal.fftconvolve(samples, microphone, "same")


def random_channel(rate: int, rng: np.random.Generator) -> Effect:
    """Draw an uneven response that may also lack low tones, high tones or both."""
    low = rng.uniform(100, 650) if rng.random() < 0.6 else 20
    high = rate / 2 * (rng.uniform(0.35, 0.93) if rng.random() < 0.6 else 0.998)
    band = signal.butter(rng.integers(2, 9), [low, high], "band", fs=rate, output="sos")
    gains = np.exp(rng.normal(0, rng.random(), rng.integers(4, 17)))
    response = signal.firwin2(127, np.linspace(0, 1, len(gains)), gains)
    return lambda samples: signal.fftconvolve(signal.sosfilt(band, samples), response, "same")


def random_place(sounds: Sounds, rng: np.random.Generator) -> Effect:
    """Draw a noise, a room or both. Each recording meets another stretch of the noise."""
    kind, rate = rng.choice(["noise", "noise", "room", "both"]), sounds.rate
    noise, snr = random_noise(sounds, rng), rng.uniform(3, 22)
    reverberate = room(rate, rng.uniform(0.2, 0.8), rng.uniform(-6, 8), rng)

    def apply(samples: np.ndarray) -> np.ndarray:
        samples = samples if kind == "noise" else reverberate(samples)
        if kind == "room":
            return samples
        return mix(samples, noise[rng.integers(len(noise) // 2) :], rate, snr)

    return apply


def shared_sound(sounds: Sounds, rng: np.random.Generator) -> tuple[Effect, np.ndarray]:
    """Draw one sound that lies under or before every recording; return it alone as well."""
    rate, noise, snr = sounds.rate, random_noise(sounds, rng), rng.uniform(6, 20)
    margin, lead = rng.integers(rate // 2), noise[: rng.integers(rate // 2, 3 * rate)]
    if rng.random() < 0.8:
        return lambda samples: mix(np.pad(samples, margin), noise, rate, snr), lead
    gain = np.sqrt(1 / level(lead, rate) / 10 ** (snr / 10))
    return lambda samples: np.r_[lead * gain * np.sqrt(level(samples, rate)), samples], lead
