"""A phrase as one vector, by which a few people can be picked from many with one matrix product."""

from collections.abc import Sequence

import numpy as np

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.utterance import Utterance

_N_SEGMENTS = 3
_N_VOICE, _N_PHRASE = 120, 24  # The first dimensions of each space tell most.
_PHRASE_WEIGHT = 0.55  # Of the phrase's part of a summary, to the voice's.
_STEP = 1.25  # From one class of lengths to the next.
_HOPS = 5  # Windows that start within one window's length.


def _summarise(speech: Utterance, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Average each third of some windows, whose starts and lengths are summed weights."""
    weights = np.asarray(speech.weights, np.float32)
    edges = starts[:, None] + lengths[:, None] * np.linspace(0, 1, _N_SEGMENTS + 1)
    rows = np.searchsorted(np.cumsum(weights) - weights / 2, edges)
    vectors = np.hstack([speech.frames[:, :_N_VOICE], speech.columns["phrase"][:, :_N_PHRASE]])
    sums = np.zeros((len(vectors) + 1, vectors.shape[1]), np.float32)
    np.cumsum(weights[:, None] * vectors, axis=0, out=sums[1:])
    voice, phrase = np.split(np.diff(sums[rows], axis=1), [_N_VOICE], axis=2)
    voice, phrase = (unit_rows(own.reshape(len(rows), -1)) for own in (voice, phrase))
    return np.hstack([voice, _PHRASE_WEIGHT * phrase])


def summarise_takes(takes: Sequence[Utterance]) -> tuple[int, np.ndarray]:
    """Return the class of the takes' length, and their mean summary."""
    lengths = np.array([[np.sum(np.asarray(own.weights))] for own in takes])
    each = [_summarise(own, np.zeros(1), n)[0] for own, n in zip(takes, lengths, strict=True)]
    return round(np.log(lengths.mean()) / np.log(_STEP)), unit_rows(np.sum(each, axis=0))


def summarise_attempt(attempt: Utterance, length_class: int) -> np.ndarray:
    """Return the summary of the whole attempt, and of each place in it of this class of length."""
    whole = float(np.sum(np.asarray(attempt.weights)))
    length = min(_STEP**length_class, whole)
    starts = np.linspace(0, whole - length, round(_HOPS * (whole / length - 1)) + 1)
    return _summarise(attempt, np.r_[0, starts], np.r_[whole, np.full(len(starts), length)])


def n_lengths(attempt: Utterance, length_class: int) -> float:
    """Tell how many phrases of this class of length would fill the attempt."""
    return float(np.sum(np.asarray(attempt.weights))) / _STEP**length_class
