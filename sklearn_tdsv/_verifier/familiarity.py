"""Tell whether a pass-phrase is one that the background speakers said.

The codebook knows those phrases well, and discounts what everybody sounds like when saying them.
On any other phrase impostors score higher, so it needs a higher threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._template.matching import EmbeddedUtterance, Takes, unit_rows, warping_path

OUTLINE_FRAMES = 24
_LEAST_SPEAKERS = 3
_MOST_TAKES = 100
_MOST_PHRASES = 100
# Among a phrase's own takes, the likeness that counts as unfamiliar, and as fully familiar.
_QUANTILES = (0.05, 0.15)
_MOST_RIVALS, _RIVAL_QUANTILE = 300, 0.95


class KnownPhrases(NamedTuple):
    """Each phrase's mean outline, and the two likenesses between which there is doubt."""

    outlines: np.ndarray
    bounds: np.ndarray


def _outline(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    progress = np.cumsum(weights) / weights.sum()
    return vectors[np.searchsorted(progress, (np.arange(OUTLINE_FRAMES) + 0.5) / OUTLINE_FRAMES)]


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    return warping_path(first, second)[0]


def learn_phrases(
    utterances: Sequence[EmbeddedUtterance], speakers: np.ndarray, phrases: np.ndarray
) -> KnownPhrases:
    """Average the takes of each phrase that several speakers say, along their time warps."""
    usable = np.flatnonzero((phrases >= 0) & (speakers >= 0) & [len(own) > 0 for own in utterances])
    sample = {
        at: _outline(utterances[at].phrase.vectors, utterances[at].weights)
        for at in usable[:: len(usable) // _MOST_RIVALS + 1]
    }
    outlines, bounds = [], []
    for group in sorted(group_positions(phrases[usable])[1], key=len, reverse=True)[:_MOST_PHRASES]:
        own = usable[group][:: -(-len(group) // _MOST_TAKES)]
        if len(set(speakers[own])) < _LEAST_SPEAKERS:
            continue
        takes = [_outline(utterances[at].phrase.vectors, utterances[at].weights) for at in own]
        mean = unit_rows(np.mean(takes, axis=0))
        for _ in range(2):
            aligned = np.zeros((len(takes), *mean.shape), np.float32)
            for take, warped in zip(takes, aligned, strict=True):
                rows, columns = warping_path(mean, take)[1]
                np.add.at(warped, rows, take[columns])
            mean = unit_rows(aligned.sum(axis=0))
        outlines.append(mean)
        # Each take meets the mean of the other speakers, as a client's will.
        others = (unit_rows(aligned[speakers[own] != speakers[at]].sum(axis=0)) for at in own)
        low, high = np.quantile(list(map(_likeness, others, takes)), _QUANTILES)
        # A short or vague outline resembles many phrases, and must not vouch for them all.
        rivals = [
            _likeness(mean, outline)
            for at, outline in sample.items()
            if phrases[at] != phrases[own[0]]
        ]
        least = np.quantile(rivals, _RIVAL_QUANTILE) if rivals else low
        bounds.append(np.array([low, high]) + max(least - low, 0))
    shape = (len(outlines), OUTLINE_FRAMES, utterances[0].phrase.vectors.shape[1])
    return KnownPhrases(
        np.array(outlines, "f4").reshape(shape), np.array(bounds, "f4").reshape(-1, 2)
    )


def novelty(takes: Takes, known: KnownPhrases) -> float:
    """Return 0 for takes of a known phrase, 1 for any other, and a value between when in doubt."""
    own = [
        _outline(takes.phrase.vectors[start:end], takes.weights[start:end])
        for start, end in takes.spans
    ]
    doubts = (
        np.interp(np.mean([_likeness(outline, take) for take in own]), bounds, [1, 0])
        for outline, bounds in zip(*known, strict=True)
    )
    return float(min(doubts, default=1))
