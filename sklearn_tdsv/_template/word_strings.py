"""Align an attempt with a string of words by level building (Myers and Rabiner 1981).

The rows of the warp are a word's frames and the columns the attempt's, so that the sums of one
word's last row start the next word, and the best of several takes is a maximum of those sums.
"""

from collections.abc import Sequence

import numpy as np

from sklearn_tdsv._template.kernels import FLOOR, PENALTY, UNREACHABLE, advance
from sklearn_tdsv._template.matching import Takes
from sklearn_tdsv._template.spaces import EmbeddedUtterance

_USUAL = 0.1  # Taken off each similarity, so that a word gains nothing just by being on the path.
# A word that was not enrolled: its similarity to any frame, and its frames.
_OTHER_SIMILARITY, _OTHER_FRAMES = 0.05, 10


def gain_of_another_word(
    attempt: EmbeddedUtterance, words: Sequence[Takes], prompt: Sequence[int]
) -> float:
    """Return how much better an attempt fits with one more word anywhere, per frame of a word."""
    tables = []
    for takes in words:
        table = takes.phrase.vectors @ attempt.phrase.vectors.T
        table -= (takes.phrase.commonness[:, None] + attempt.phrase.commonness) / 2 + np.float32(
            _USUAL
        )
        tables.append(
            list(
                zip(
                    *(np.split(own, takes.offsets[1:-1]) for own in (table, takes.weights)),
                    strict=True,
                )
            )
        )
    other = np.full((_OTHER_FRAMES, len(attempt)), _OTHER_SIMILARITY - _USUAL, np.float32)
    any_word = [
        (other, np.full(len(other), 0.5, np.float32)),
        *(take for own in tables for take in own),
    ]

    def after(takes: list[tuple[np.ndarray, np.ndarray]], totals: np.ndarray) -> np.ndarray:
        sums = np.tile(totals, (len(takes), 1))
        for (table, weights), own in zip(takes, sums, strict=True):
            steps, ends = np.empty(table.shape, np.uint8), np.empty(len(table), np.float32)
            advance(
                table,
                weights,
                attempt.weights,
                FLOOR - _USUAL,
                PENALTY,
                steps,
                own,
                UNREACHABLE,
                ends,
            )
        return sums.max(axis=0)

    plain = np.full(len(attempt) + 1, UNREACHABLE, np.float32)
    plain[0] = 0
    longer = after(any_word, plain)
    for word in prompt:
        plain = after(tables[word], plain)
        longer = np.maximum(after(tables[word], longer), after(any_word, plain))
    return float((longer[-1] - plain[-1]) / (2 * attempt.weights.sum() / len(prompt)))
