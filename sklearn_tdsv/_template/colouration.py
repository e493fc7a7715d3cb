"""How far the channel of a take lifts the scores of impostors who speak through it too.

A narrow band leaves less of two voices to differ in, and what it lacks they lack alike. The
estimate rests on the take alone, so that no attempt can change it.
"""

import numpy as np

from sklearn_tdsv._template.network import predict, shipped_networks
from sklearn_tdsv._template.trajectories import Analyser, SpeechFrames

_BANDS_POOLED = 4


def describe_channel(analyser: Analyser, energies: np.ndarray, speech: SpeechFrames) -> np.ndarray:
    """Return what the network reads: a coarse mean spectrum, and the edges of its bands."""
    spectrum = analyser.log_bands(energies, speech)[speech.frames].mean(axis=0)
    return np.append(spectrum.reshape(-1, _BANDS_POOLED).mean(axis=1), np.log1p(analyser.band))


def colouration(analyser: Analyser, energies: np.ndarray, speech: SpeechFrames) -> float:
    """Estimate the lift on the calibration's scale of deviates."""
    if not len(speech.frames):
        return 0.0
    inputs = describe_channel(analyser, energies, speech)[None]
    return max(float(predict(shipped_networks()["colouration"], inputs)[0, 0]), 0.0)
