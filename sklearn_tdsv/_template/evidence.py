"""What the networks make of a trial's measures: a correction to its score, and the words."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from sklearn_tdsv._template.matching import MEASURES
from sklearn_tdsv._template.network import Network, predict

NETWORKS = ("noise_loss", "shares_sound", "shared_loss", "words")
_CORRECTING = NETWORKS[:3]
_LEAST_LOSS = 0.015  # Below this an estimate is mostly the network's own error.
# Ranges of the probability of a shared sound. As it rises over the first, the penalty for that
# sound grows to its full size. As it rises over the second, the allowance for noise fades to zero.
_SHARING, _DOUBT = (0.45, 0.85), (0.2, 0.45)
_SHARED_MARGIN = 0.03  # For the estimate's error, which differs from one sound to the next.
_MOST_STRANGENESS = 0.05  # The share of its training range by which a measure may leave it.
_COLUMNS = [MEASURES.index(name) for name in ("takes_brevity", "completeness", "length_ratio")]
_SEVERAL_WORDS, _ONE_WORD = 0.18, 0.24  # The brevity of about 0.9 s of speech, and of 0.5 s.
_SHORTEST = -0.5  # The log of a ratio of lengths.
_ONE_WORD_SLOPE, _CUT_OFF_SLOPE, _PART_SLOPE = 0.25, 35, 35


def correction(networks: Mapping[str, Network], measures: np.ndarray) -> np.ndarray:
    """Return what to add to each score, to make it what it would have been in a quiet room.

    Noise and reverberation lower every score, the owner's most. A sound that the takes and the
    attempt share raises every score, whoever speaks. One network estimates each effect, and a
    third tells which applies. They learned from the same trials with and without the effect.
    """
    (loss, strangeness), (odds, _), (shared_loss, _) = (
        predict(networks[own], measures) for own in _CORRECTING
    )
    loss = np.copysign(np.maximum(np.abs(loss) - _LEAST_LOSS, 0), loss)
    # Nothing is given back in conditions unlike any that were trained on.
    loss = np.minimum(loss, loss * np.maximum(1 - strangeness / _MOST_STRANGENESS, 0))
    loss = np.minimum(loss, loss * np.interp(expit(odds), _DOUBT, (1, 0)))
    if_shared = np.minimum(np.minimum(shared_loss, 0) - _SHARED_MARGIN, loss)
    return loss + np.interp(expit(odds), _SHARING, (0, 1)) * (if_shared - loss)


def words(
    networks: Mapping[str, Network], measures: np.ndarray, part_margins: np.ndarray
) -> np.ndarray:
    """Return the evidence that each attempt holds all the words, in order.

    The voice evidence already stops most wrong single words. So for a single word, a score below
    the 1% threshold is penalised less. An attempt that holds only part of the phrase, which a
    positive margin shows, always stays below that threshold.
    """
    odds, bar = predict(networks["words"], measures)[0], networks["words"]["quantiles"][1]
    brevity, completeness, ratio = measures[:, _COLUMNS].T
    # Several words with a third unmatched, or half as long, are cut off, however the rest fits.
    odds = np.where(
        brevity < (_SEVERAL_WORDS + _ONE_WORD) / 2,
        np.minimum(odds, bar + _CUT_OFF_SLOPE * np.minimum(completeness, ratio - _SHORTEST)),
        odds,
    )
    slope = np.interp(brevity, (_SEVERAL_WORDS, _ONE_WORD), (1, _ONE_WORD_SLOPE))
    odds = np.maximum(odds, bar + slope * (odds - bar))
    return np.minimum(odds, np.where(part_margins > 0, bar - 1 - _PART_SLOPE * part_margins, odds))
