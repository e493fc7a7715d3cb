"""Correct a trial's score to what it would have been in a quiet room.

Noise and reverberation lower every score, the owner's most. A sound that the takes and the attempt
share raises every score, whoever speaks. One network estimates each effect, and a third tells
which applies. They learned from the same trials with and without the effect, so none of them has
seen who is an impostor in what corpus, and a clean trial keeps its score.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from sklearn_tdsv._template.network import Network, predict

NETWORKS = ("noise_loss", "shares_sound", "shared_loss")
_LEAST_LOSS = 0.015  # Below this an estimate is mostly the network's own error.
_SHARING = (0.35, 0.75)  # The probabilities between which a shared sound comes to count in full.
_MOST_STRANGENESS = 0.05  # The share of its training range by which a measure may leave it.


def correction(networks: Mapping[str, Network], measures: np.ndarray) -> np.ndarray:
    """Return what to add to the score of each trial."""
    (loss, strangeness), (odds, _), (shared_loss, _) = (
        predict(networks[own], measures) for own in NETWORKS
    )
    loss = loss - loss.clip(-_LEAST_LOSS, _LEAST_LOSS)
    # Nothing is given back in conditions unlike any that were trained on.
    loss = np.minimum(loss, loss * np.maximum(1 - strangeness / _MOST_STRANGENESS, 0))
    return loss + np.interp(expit(odds), _SHARING, (0, 1)) * np.minimum(shared_loss - loss, 0)
