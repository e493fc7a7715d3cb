"""Where the speech and its pauses are, from frame energies."""

from typing import NamedTuple

import numpy as np

from sklearn_tdsv._audio.kernels import (
    keep_utterance,
    running_maximum,
    running_median,
    spectral_change,
)
from sklearn_tdsv._audio.spectra import Framing

_CLICK_SECONDS = 0.08  # A burst shorter than this is a click, unless it is near speech.
_NEAR_SECONDS = 0.16
_ROOM_SECONDS = 0.3  # Noise is measured this close to the speech, so that padding cannot move it.
_LEAST_PAUSE_SECONDS = 0.2  # A shorter pause is too short to measure the noise in.
_LOUD_DB = 6
_FAINT_DB = 26  # A lone burst this far below the speech is a breath or the room.
_DIGITAL_SILENCE_DB = 70  # Frames further down are padding, and say nothing of the noise.
_ALWAYS_SPEECH_DB = 12
_BEEP_CHANGE = 0.07  # A beep's power spectrum changes by less than this share in 20 ms.
_STEADY_DB = 4  # Noise, hum and tones rise less than this above their own floor.


class Activity(NamedTuple):
    """Frame levels in dB relative to the loudest speech, their running median, and the speech.

    `around` holds the levels in and near the loud speech, and `noise` is the lowest tenth of these.
    """

    levels: np.ndarray
    medians: np.ndarray
    is_speech: np.ndarray
    around: np.ndarray
    noise: float

    @property
    def is_steady(self) -> bool:
        """Whether the sound, digital silence aside, keeps one level."""
        # A running maximum hides the beating of mains hum against the frame rate.
        envelope = running_maximum(self.levels, 3)
        return _low_level(envelope) > running_median(envelope, 9).max() - _STEADY_DB


def signal_to_noise(activity: Activity, step_seconds: float) -> float:
    """Return the level of the loud speech over that of the quietest frames near it, in dB.

    It is infinite where too few are that quiet: in a tightly cut recording they are speech.
    """
    around = activity.around
    quiet = around[(around > -_DIGITAL_SILENCE_DB) & (around < activity.noise + _STEADY_DB)]
    if len(quiet) * step_seconds < _LEAST_PAUSE_SECONDS:
        return np.inf
    loud, noise = around[around > -_LOUD_DB], float(quiet.sum()) / len(quiet)
    return np.inf if noise > -_LOUD_DB else float(loud.sum()) / len(loud) - noise


def _widened(marks: np.ndarray, size: int) -> np.ndarray:
    return running_maximum(marks.astype(np.float32), size) > 0


def _low_level(levels: np.ndarray) -> float:
    audible = levels[levels > -_DIGITAL_SILENCE_DB]
    return float(np.partition(audible, len(audible) // 10)[len(audible) // 10])


def loudness_weights(framing: Framing) -> np.ndarray:
    """Weigh spectrum bins for detection: no hum, and pre-emphasis undone above 1.5 kHz."""
    frequencies = framing.frequencies
    turn = np.exp(-2j * np.pi * np.maximum(frequencies, 1500) / framing.rate)
    return (frequencies > 150) / np.abs(1 - framing.preemphasis * turn) ** 2


def detect_speech(energies: np.ndarray, step_seconds: float, dynamic_range: float) -> Activity:
    """Keep frames within `dynamic_range` dB of the speech and clear of the noise floor.

    Levels are relative, so gain does not matter, and the peak is a running median, so a click
    does not set it.
    """
    click_frames = max(1, round(_CLICK_SECONDS / step_seconds))
    levels = 10 * np.log10(np.maximum(energies, 1e-30))
    medians = running_median(levels, 3 * click_frames // 2 | 1)
    levels, medians = levels - medians.max(), medians - medians.max()
    room_frames = 2 * round(_ROOM_SECONDS / step_seconds) + 1
    highest = running_maximum(medians, room_frames)
    around = levels[highest > -_ALWAYS_SPEECH_DB]
    noise, threshold = _low_level(around), -float(dynamic_range)
    # Noise stays at its level. In a tightly cut recording the lowest frames are fading speech.
    if np.count_nonzero(np.abs(around - noise) < _STEADY_DB / 2) * step_seconds >= _NEAR_SECONDS:
        threshold = max(threshold, min(0.75 * noise, -float(_ALWAYS_SPEECH_DB)))
    # No speech holds one low level for so long, whatever the noise elsewhere in the recording.
    is_flat = (highest + running_maximum(-medians, room_frames) < _STEADY_DB) & (
        highest < -_ALWAYS_SPEECH_DB
    )
    candidates = np.where(
        _widened(is_flat, room_frames),
        np.float32(-_DIGITAL_SILENCE_DB - dynamic_range),
        levels,
    )
    is_speech = np.zeros(len(levels), bool)
    near_frames = max(1, round(_NEAR_SECONDS / step_seconds))
    keep_utterance(candidates, threshold, -float(_FAINT_DB), near_frames, click_frames, is_speech)
    if not is_speech.any():
        is_speech = levels > -dynamic_range
    return Activity(levels, medians, is_speech, around, noise)


def find_beeps(bands: np.ndarray, n_bands: int) -> np.ndarray:
    """Mark the frames, 10 ms apart, of any sound that is steadier than a voice can be.

    A prompt's beep is the same in every recording, so it would match whoever spoke after it.
    """
    is_still = spectral_change(bands, n_bands) < _BEEP_CHANGE
    return _widened(~_widened(~is_still, 5), 15)


def find_pauses(activity: Activity, step_seconds: float, n_pauses: int) -> np.ndarray:
    """Return the frames at the `n_pauses` likeliest word boundaries, in order.

    A boundary is the middle of a dip in level. Dips are ranked by their area, since the closure
    of a stop can be as deep as a pause but is shorter.
    """
    from scipy.ndimage import gaussian_filter1d  # Slow to import, and seldom needed.
    from scipy.signal import find_peaks

    speech = np.flatnonzero(activity.is_speech)
    levels = np.maximum(activity.levels[speech[0] : speech[-1] + 1], activity.levels[speech].min())
    depth = -gaussian_filter1d(levels, 0.03 / step_seconds)
    _, dips = find_peaks(depth, prominence=0.5, width=1, rel_height=0.3)
    best = np.argsort(-dips["prominences"] * dips["widths"], kind="stable")[:n_pauses]
    middles = (dips["left_ips"] + dips["right_ips"])[best] / 2
    # Words run together leave too few dips; cut the longest stretch in two.
    cuts = np.sort([0.0, *middles, len(depth)])
    while len(cuts) < n_pauses + 2:
        longest = np.diff(cuts).argmax()
        cuts = np.insert(cuts, longest + 1, (cuts[longest] + cuts[longest + 1]) / 2)
    return speech[0] + cuts[1:-1].astype(int)
