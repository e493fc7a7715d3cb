"""The input of the learned front end: fine cepstra, each with its course over 150 ms."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._audio.activity import (
    detect_speech,
    find_beeps,
    loudness_weights,
    signal_to_noise,
)
from sklearn_tdsv._audio.cepstra import in_context
from sklearn_tdsv._audio.spectra import Framing, band_energies, dct_matrix, filter_bank

N_CEPSTRA = 48  # Enough to resolve the lowest harmonics.
N_SHAPES = 5
N_INPUTS = N_CEPSTRA * N_SHAPES
FRAME_SECONDS = 0.02  # Every second frame is kept: their contexts overlap almost wholly.
_N_FILTERS = 64
_REACH = 7
_PADDING = _REACH + 2  # Frames of silence on each side.
_RANGE_DB = 30
_CLICK_DB = 20  # A loud frame this far above those around it.
_FLOOR = 10 ** (-25 / 10)  # Added to every band, so that faint noise of any kind looks the same.
_MEAN_REMOVED = 0.5  # The mean spectrum is the channel's and the speaker's in about equal parts.
_LEAST_WEIGHT = 0.05
# For audio with no known start and end: the 10 ms frames over which its level is taken, and the
# mean of c0, which then stands in for the recording's own.
_LEVEL_BEFORE, _LEVEL_AFTER, _USUAL_C0 = 22, 5, -20
LOOK_BACK, LOOK_AHEAD = _REACH + _LEVEL_BEFORE, _REACH + _LEVEL_AFTER
_BANDS_ONLY = np.append(np.ones(_N_FILTERS, np.float32), np.float32(0))

_lags = np.arange(-_REACH, _REACH + 1)
# Level, slope, curvature and so on, under a Gaussian window.
_SHAPES = np.linalg.qr(
    np.exp(-2 * (_lags / _REACH) ** 2)[:, None] * np.vander(_lags, N_SHAPES, True)
)[0]
_SHAPES = (_SHAPES * np.sign(_SHAPES[-1])).T.astype(np.float32)
# Played backwards, a frame keeps its even shapes and negates its odd ones.
BACKWARD_SIGNS = np.repeat((-1) ** np.arange(N_SHAPES), N_CEPSTRA).astype(np.float32)


class SpeechFrames(NamedTuple):
    """The speech frames of a recording, those that are kept, and the weight of each of these.

    `gains` scales every frame of the recording: it is 1 but for clicks and beeps. `snr` is in dB.
    """

    frames: np.ndarray
    kept: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    snr: float


@cache
def _bank(framing: Framing, low: float, high: float) -> np.ndarray:
    filters = filter_bank(framing, "mel", _N_FILTERS, low, high)
    return np.ascontiguousarray(np.column_stack([filters, loudness_weights(framing)]), np.float32)


@dataclass(frozen=True)
class Analyser:
    """The fixed part of the learned front end. Saved models depend on every constant here."""

    rate: int
    band: tuple[float, float]

    @property
    def framing(self) -> Framing:
        """25 ms windows, 10 ms apart."""
        return Framing(self.rate, 0.025, FRAME_SECONDS / 2, 0.97)

    @property
    def bank(self) -> np.ndarray:
        """The mel filters, then one column for loudness."""
        return _bank(self.framing, *self.band)

    def find_speech(self, energies: np.ndarray) -> SpeechFrames:
        """Choose frames from their `bank` energies; none if the sound never changes in level."""
        is_beep = find_beeps(energies, _N_FILTERS)
        activity = detect_speech(energies[:, -1] * ~is_beep, self.framing.window_step, _RANGE_DB)
        excess = activity.levels - activity.medians
        is_click = (excess > _CLICK_DB) & (activity.levels > -_CLICK_DB / 2)
        is_voice = activity.is_speech & ~is_click & ~is_beep & (energies @ _BANDS_ONLY > 1e-30)
        frames = np.flatnonzero(is_voice & (not activity.is_steady))
        kept = frames[::2]
        weights = np.clip(1 + activity.levels[kept] / _RANGE_DB, _LEAST_WEIGHT, 1)
        gains = 10 ** (-excess * is_click / 10) * ~is_beep
        snr = signal_to_noise(activity, self.framing.window_step)
        return SpeechFrames(frames, kept, weights, gains, snr)

    def pad(self, samples: np.ndarray) -> np.ndarray:
        """Surround a waveform with silence, so that more of it would change nothing."""
        silence = np.zeros(_PADDING * self.framing.step, np.float32)
        return np.concatenate([silence, samples, silence])

    def times(self, frames: np.ndarray) -> np.ndarray:
        """Return the middle of each frame of a padded waveform, in seconds of the original."""
        return self.framing.centres(frames - _PADDING)

    def energies(self, samples: np.ndarray) -> np.ndarray:
        """Pad a waveform, and pool its spectra through `bank`."""
        return band_energies(self.pad(samples), self.framing, self.bank)

    def log_bands(self, energies: np.ndarray, speech: SpeechFrames) -> np.ndarray:
        """Return the log of each band's energy, over the mean of the speech and with a floor."""
        bands = energies[:, :-1] * speech.gains[:, None]
        return np.log(bands / bands[speech.frames].mean() + _FLOOR)

    def trajectories(self, energies: np.ndarray, speech: SpeechFrames) -> np.ndarray:
        """Return a row of `N_INPUTS` numbers for each kept frame."""
        if not len(speech.frames):
            return np.zeros((0, N_INPUTS), np.float32)
        cepstra = self.log_bands(energies, speech) @ dct_matrix(_N_FILTERS, N_CEPSTRA)
        mean = cepstra[speech.frames].mean(axis=0)
        mean[1:] *= _MEAN_REMOVED
        return in_context(cepstra - mean, _SHAPES, speech.kept)

    def running_trajectories(
        self, energies: np.ndarray, n_frames: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `trajectories`, weights and levels in dB for every second frame from `LOOK_BACK`.

        The level is that of the moment, so no speech need be found first.
        """
        at = LOOK_BACK + 2 * np.arange(n_frames)
        power, loudness = (
            own + np.float32(1e-20)
            for own in (energies @ _BANDS_ONLY / _N_FILTERS, energies[:, -1])
        )
        bands = energies[:, :-1] / _running_level(power)[:, None]
        cepstra = np.log(bands + _FLOOR) @ dct_matrix(_N_FILTERS, N_CEPSTRA)
        cepstra[:, 0] -= _USUAL_C0
        relative = 10 * np.log10(loudness / _running_level(loudness))[at]
        weights = np.clip(1 + relative / _RANGE_DB, _LEAST_WEIGHT, 1)
        return in_context(cepstra, _SHAPES, at), weights, 10 * np.log10(loudness[at])


def _running_level(power: np.ndarray) -> np.ndarray:
    """Average the power around each frame, weighted by itself so that pauses do not count."""
    wide, window = power.astype(float), np.ones(_LEVEL_BEFORE + 1 + _LEVEL_AFTER)
    squares, sums = (np.convolve(own, window) for own in (wide * wide, wide))
    return (squares / sums)[_LEVEL_AFTER : _LEVEL_AFTER + len(power)].astype(np.float32)
