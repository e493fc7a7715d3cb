"""Tell whether a pass-phrase is one that the background speakers said.

A codebook or UBM knows those phrases well, and discounts what everybody sounds like when saying
them. On any other phrase impostors score higher, so the calibration must know which it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._template.matching import warping_path
from sklearn_tdsv._template.spaces import unit_rows

PROTOTYPE_FRAMES = 24
_LEAST_SPEAKERS = 3
_MOST_TAKES = 100
_MOST_PHRASES = 100
# Among a phrase's own takes, the similarity that counts as unfamiliar, and as fully familiar.
_QUANTILES = (0.1, 0.15)
_MOST_RIVALS, _RIVAL_QUANTILE = 300, 0.95


class KnownPhrases(NamedTuple):
    """Each phrase's average frames, and the similarities below which it is new and above known."""

    prototypes: np.ndarray
    bounds: np.ndarray


def _resampled(utterance: Utterance) -> np.ndarray:
    """Pick a fixed number of unit frames, spread evenly by weight."""
    weights = np.ones(len(utterance)) if utterance.weights is None else utterance.weights
    progress = np.cumsum(weights) / weights.sum()
    rows = np.searchsorted(progress, (np.arange(PROTOTYPE_FRAMES) + 0.5) / PROTOTYPE_FRAMES)
    return unit_rows(
        np.asarray(utterance.columns.get("phrase", utterance.frames)[rows], np.float32)
    )


def _similarity(first: np.ndarray, second: np.ndarray) -> float:
    return warping_path(first, second)[0]


def learn_phrases(
    utterances: Sequence[Utterance], speakers: np.ndarray, phrases: np.ndarray
) -> KnownPhrases:
    """Average the takes of each phrase that several speakers say, along their time warps."""
    usable = np.flatnonzero((phrases >= 0) & (speakers >= 0) & [len(own) > 0 for own in utterances])
    sample = {at: _resampled(utterances[at]) for at in usable[:: len(usable) // _MOST_RIVALS + 1]}
    prototypes, bounds = [], []
    for group in sorted(group_positions(phrases[usable])[1], key=len, reverse=True)[:_MOST_PHRASES]:
        own = usable[group][:: -(-len(group) // _MOST_TAKES)]
        if len(set(speakers[own])) < _LEAST_SPEAKERS:
            continue
        takes = [_resampled(utterances[at]) for at in own]
        mean = unit_rows(np.mean(takes, axis=0))
        for _ in range(2):
            aligned = np.zeros((len(takes), *mean.shape), np.float32)
            for take, warped in zip(takes, aligned, strict=True):
                rows, columns = warping_path(mean, take)[1]
                np.add.at(warped, rows, take[columns])
            mean = unit_rows(aligned.sum(axis=0))
        prototypes.append(mean)
        # Each take meets the mean of the other speakers, as a client's will.
        others = (unit_rows(aligned[speakers[own] != speakers[at]].sum(axis=0)) for at in own)
        low, high = np.quantile(list(map(_similarity, others, takes)), _QUANTILES)
        # A short or vague prototype resembles many phrases, and must not vouch for them all.
        rivals = [
            _similarity(mean, prototype)
            for at, prototype in sample.items()
            if phrases[at] != phrases[own[0]]
        ]
        least = np.quantile(rivals, _RIVAL_QUANTILE) if rivals else low
        bounds.append(np.array([low, high]) + max(least - low, 0))
    shape = (len(prototypes), PROTOTYPE_FRAMES, _resampled(utterances[0]).shape[1])
    return KnownPhrases(
        np.array(prototypes, "f4").reshape(shape), np.array(bounds, "f4").reshape(-1, 2)
    )


def novelty(takes: Sequence[Utterance], known: KnownPhrases) -> float:
    """Return 0 for takes of a known phrase, 1 for any other, and a value between if unsure."""
    own = list(map(_resampled, takes)) if len(known.bounds) else []
    each = (
        np.interp(np.mean([_similarity(prototype, take) for take in own]), bounds, [1, 0])
        for prototype, bounds in zip(*known, strict=True)
    )
    return float(min(each, default=1))


NO_PHRASES = KnownPhrases(np.zeros((0, PROTOTYPE_FRAMES, 1), "f4"), np.zeros((0, 2), "f4"))
