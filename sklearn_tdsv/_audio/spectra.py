"""Short-time power spectra and the filter banks that pool them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.fft
from python_speech_features import get_filterbanks

from sklearn_tdsv._audio.kernels import cut_frames, squared_magnitudes

_BLOCK = 512  # Frames transformed at a time, so that a long file's spectra are never held whole.


@dataclass(frozen=True)
class Framing:
    """How a waveform is cut into Hamming windows; lengths are in seconds."""

    rate: int
    window_length: float
    window_step: float
    preemphasis: float

    @property
    def length(self) -> int:
        """Samples in a frame."""
        return max(2, int(self.window_length * self.rate + 0.5))

    @property
    def step(self) -> int:
        """Samples between frames."""
        return max(1, int(self.window_step * self.rate + 0.5))

    @property
    def n_fft(self) -> int:
        """The least power of two that holds a frame."""
        return 1 << (self.length - 1).bit_length()

    @property
    def frequencies(self) -> np.ndarray:
        """The frequency of each bin, in Hz."""
        return np.fft.rfftfreq(self.n_fft, 1 / self.rate)

    def count_frames(self, n_samples: int) -> int:
        """Count frames, with a last one that is filled up with zeros."""
        return 1 + max(0, -(-(n_samples - self.length) // self.step))

    def centres(self, frames: np.ndarray) -> np.ndarray:
        """Return the middle of each frame, in seconds."""
        return (frames * self.step + self.length / 2) / self.rate


@cache
def _window(length: int, n_fft: int) -> np.ndarray:
    return (np.hamming(length) / np.sqrt(n_fft)).astype(np.float32)  # Power is |FFT|^2 / n_fft.


def power_spectra(
    samples: np.ndarray, framing: Framing, first: int = 0, most: int | None = None
) -> np.ndarray:
    """Return the spectra of at most `most` frames, from frame `first` on."""
    remaining = framing.count_frames(len(samples)) - first
    frames = np.empty((min(remaining, most or remaining), framing.n_fft), np.float32)
    window = _window(framing.length, framing.n_fft)
    cut_frames(samples, first, framing.step, window, float(framing.preemphasis), frames)
    spectra = scipy.fft.rfft(frames)
    power = np.empty(spectra.shape, np.float32)
    squared_magnitudes(spectra.view(np.float32).ravel(), power.ravel())
    return power


def band_energies(samples: np.ndarray, framing: Framing, bank: np.ndarray) -> np.ndarray:
    """Pool each frame's spectrum through the columns of `bank`."""
    energies = np.empty((framing.count_frames(len(samples)), bank.shape[1]), np.float32)
    for first in range(0, len(energies), _BLOCK):
        power = power_spectra(samples, framing, first, _BLOCK)
        np.matmul(power, bank, out=energies[first : first + _BLOCK])
    return energies


def filter_bank(
    framing: Framing, scale: str, n_filters: int, low: float, high: float
) -> np.ndarray:
    """Return triangular filters on a "mel" or "linear" scale, as (n_bins, n_filters)."""
    if scale == "mel":
        return get_filterbanks(n_filters, framing.n_fft, framing.rate, low, high).T
    edges = np.linspace(low, high, n_filters + 2)
    triangles = [
        np.interp(framing.frequencies, edges[k : k + 3], [0, 1, 0]) for k in range(n_filters)
    ]
    return np.column_stack(triangles)


@cache
def dct_matrix(n_filters: int, n_cepstra: int) -> np.ndarray:
    """Return the map from log energies to the cepstra c0 to c(n_cepstra - 1)."""
    return scipy.fft.dct(np.eye(n_filters), norm="ortho")[:, :n_cepstra].astype(np.float32)
