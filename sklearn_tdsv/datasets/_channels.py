"""Measure and trim waveforms, and put them in noise or a room."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import signal

type Effect = Callable[[np.ndarray], np.ndarray]


def trimmed(samples: np.ndarray, rate: int) -> np.ndarray:
    """Keep what lies within 32 dB of the loudest part, and 20 ms on each side."""
    power = envelope(samples, rate)
    first, *_, last = np.flatnonzero(power > power.max() / 1600)
    return samples[max(first - rate // 50, 0) : last + rate // 50]


def envelope(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the power over 20 ms."""
    return signal.oaconvolve(samples**2, np.full(rate // 50, 50 / rate), "same")


def level(samples: np.ndarray, rate: int) -> float:
    """Return the mean power of all but the pauses."""
    power = envelope(samples, rate)
    return float(power[power >= power.max() / 100].mean())


def mix(samples: np.ndarray, noise: np.ndarray, rate: int, snr: float) -> np.ndarray:
    """Add the start of a noise, `snr` dB below the speech."""
    noise = np.resize(noise, len(samples))
    return samples + noise * np.sqrt(
        level(samples, rate) / (np.mean(noise**2) + 1e-12) / 10 ** (snr / 10)
    )


def room(rate: int, rt60: float, direct_db: float, rng: Any) -> Effect:
    """Make a room whose direct sound lies `direct_db` above its reverberation."""
    seconds = np.arange(int(rt60 * rate)) / rate
    response = rng.normal(size=len(seconds)) * 10 ** (-3 * seconds / rt60) * (seconds > 0.0025)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return lambda samples: signal.fftconvolve(samples, response)[: len(samples) + rate // 5]
