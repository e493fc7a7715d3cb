"""Change the power spectra of an utterance as another session, or another speaker, would.

Working on spectra keeps a copy aligned with its original frame by frame, and needs no FFT.
"""

from functools import cache

import numpy as np

from sklearn_tdsv._audio.spectra import Framing, dct_matrix

_ENVELOPE_SECONDS = 0.0032  # Quefrencies below this are the vocal tract; those above, the pitch.


def _stretch(table: np.ndarray, log_factor: float) -> np.ndarray:
    n_bins = table.shape[1]
    source = np.minimum(np.arange(n_bins) / np.exp(log_factor), n_bins - 1.001)
    below = source.astype(int)
    share = (source - below).astype(np.float32)
    return table[:, below] * (1 - share) + table[:, below + 1] * share


@cache
def _envelope_basis(framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps from a log spectrum to its low quefrencies, and on to its envelope."""
    n_bins = len(framing.frequencies)
    lifter = np.clip((_ENVELOPE_SECONDS - np.arange(n_bins) / framing.rate) / 0.001, 0, 1)
    forth = dct_matrix(n_bins, np.count_nonzero(lifter))
    return forth, (forth * lifter[lifter > 0]).T.astype(np.float32)


def change_voice(power: np.ndarray, framing: Framing, pitch: float, tract: float) -> np.ndarray:
    """Stretch the harmonics by e**pitch and the envelope by e**tract."""
    logs, (forth, back) = np.log(power + 1e-10 * power.mean()), _envelope_basis(framing)
    # All of the spectrum moves with the pitch, and then its envelope is exchanged.
    exchange = _stretch(back, tract) - _stretch(back, pitch)
    return np.exp(_stretch(logs, pitch) + logs @ forth @ exchange)


def _random_response(framing: Framing, spread: float, rng: np.random.Generator) -> np.ndarray:
    mels = np.log1p(framing.frequencies / 700)
    orders = np.arange(1, 9)
    ripples = np.cos(np.pi * orders[:, None] * mels / mels[-1])
    return np.exp(rng.normal(size=len(orders)) * spread / np.sqrt(orders) @ ripples).astype("f4")


def change_session(power: np.ndarray, framing: Framing, rng: np.random.Generator) -> np.ndarray:
    """Add a random room, microphone response and noise."""

    def fluctuation() -> np.ndarray:
        return rng.standard_exponential(power.shape, np.float32)

    if rng.random() < 0.5:
        decay = 10 ** (-6 * framing.window_step / rng.uniform(0.15, 0.6))  # Of RT60, per frame.
        lags = np.subtract.outer(np.arange(len(power)), np.arange(len(power))) - 2
        tail = np.where((lags >= 0) & (lags < 40), decay ** np.clip(lags, 0, 40), 0)
        tail *= (1 - decay) * rng.uniform(0.05, 0.5)
        power = power + (tail.astype(np.float32) @ power) * fluctuation()
    power = power * _random_response(framing, 0.6, rng)
    if rng.random() < 0.7:
        tilt = (2 * framing.frequencies / framing.rate + 0.03) ** rng.uniform(-1, 1.5)
        colour = _random_response(framing, 0.7, rng) * tilt
        energies = power.sum(axis=1)
        level = energies[energies >= min(energies.mean(), energies.max())].mean()
        level *= 10 ** (-rng.uniform(7, 30) / 10)
        power = power + (colour * level / colour.sum()).astype(np.float32) * fluctuation()
    return power
