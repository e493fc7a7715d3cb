"""Tell how likely it is that a pass-phrase is not one that the background speakers said.

A codebook or UBM knows those phrases well, and discounts what everybody sounds like when saying
them. On any other phrase impostors score higher, so the calibration must know which it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from sklearn_tdsv._base.batches import group_positions, unit_rows
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._template.codebook import train_codebook
from sklearn_tdsv._template.kernels import warp_scores
from sklearn_tdsv._template.matching import warping_path

# Frames and dimensions of a prototype. The later dimensions tell more of the voice than the words.
_SHAPE = (32, 20)
_LEAST_SPEAKERS = 3
_MOST_TAKES = 100
_MOST_PHRASES = 100
_MOST_VARIANTS = 3  # Prototypes of one phrase, for men, women and accents.
_MOST_TRIED = 600  # Recordings from which the probability is fitted.
_BOUND_ODDS = logit(0.9)
_MOST_GROUPED = 1200  # Grouping compares every pair.
_LEAST_IN_GROUP = 5  # Speakers.
_GROUP_SIMILARITY = 0.42  # The mean over a group's pairs. Most pairs of other phrases lie below.


class KnownPhrases(NamedTuple):
    """Phrases as average frames, and the similarities at which a take is 90% and 10% new."""

    prototypes: np.ndarray
    bounds: np.ndarray


NO_PHRASES = KnownPhrases(np.zeros((0, 1, 1), "f4"), np.zeros((0, 2), "f4"))


def _resampled(utterances: Sequence[Utterance], shape: tuple[int, ...] = _SHAPE) -> np.ndarray:
    """Pick a fixed number of unit frames from each, spread evenly by weight."""

    def picked(own: Utterance) -> np.ndarray:
        weights = np.ones(len(own)) if own.weights is None else own.weights
        rows = np.searchsorted(
            np.cumsum(weights), (np.arange(shape[0]) + 0.5) / shape[0] * weights.sum()
        )
        return unit_rows(own.columns.get("phrase", own.frames)[rows, : shape[1]].astype(np.float32))

    return np.array(list(map(picked, utterances)))


def _aligned(takes: np.ndarray) -> np.ndarray:
    """Warp the takes of one phrase to their mean."""
    aligned = takes
    for _ in range(3):
        mean, aligned = unit_rows(aligned.sum(axis=0)), np.zeros_like(takes)
        for take, warped in zip(takes, aligned, strict=True):
            rows, columns = warping_path(mean, take)[1]
            np.add.at(warped, rows, take[columns])
            warped[:] = unit_rows(warped)
    return aligned


def _variants(takes: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the prototypes of one phrase."""
    aligned = _aligned(takes)
    flat = unit_rows(aligned.reshape(len(aligned), -1))
    return [
        unit_rows(own.reshape(takes.shape[1:])) for own in train_codebook(flat, _MOST_VARIANTS, rng)
    ]


def find_phrases(utterances: Sequence[Utterance], speakers: np.ndarray) -> np.ndarray:
    """Group recordings that seem to be the same words from several speakers; -1 is in no group.

    A group is seldom mixed, but a phrase is often split, as between men and women.
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import, and seldom needed.

    phrases = np.full(len(utterances), -1)
    # Whole speakers are left out, as that keeps the groups as they would be.
    usable = np.flatnonzero(speakers >= 0)
    usable = usable[np.argsort(speakers[usable], kind="stable")][:_MOST_GROUPED]
    if len(usable) >= _LEAST_IN_GROUP:
        takes = _resampled([utterances[at] for at in usable.tolist()])
        takes = np.array([unit_rows(own - own.mean(axis=0)) for own in takes])  # Less of the voice.
        later = [warp_scores(takes[n : n + 1], takes[n + 1 :])[0] for n in range(len(takes))]
        tree = linkage(np.maximum(1 - np.concatenate(later), 0), "average")
        groups = group_positions(fcluster(tree, 1 - _GROUP_SIMILARITY, "distance"))[1]
        for number, group in enumerate(groups):
            if len(set(speakers[usable[group]])) >= _LEAST_IN_GROUP:
                phrases[usable[group]] = number
    return phrases


def learn_phrases(
    utterances: Sequence[Utterance],
    speakers: np.ndarray,
    phrases: np.ndarray,
    rng: np.random.Generator,
    may_be_split: bool,
) -> KnownPhrases:
    """Average each phrase that several speakers say, and fit what a similarity to one means.

    If a phrase `may_be_split` between two labels, the likest other label is taken for the same.
    """
    takes, usable = _resampled(utterances), (phrases >= 0) & (speakers >= 0)

    def prototypes_of(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(among)
        groups = sorted(group_positions(phrases[rows])[1], key=len, reverse=True)[:_MOST_PHRASES]
        found = [
            (phrases[rows[own[0]]], variant)
            for own in groups
            if len(set(speakers[rows[own]])) >= _LEAST_SPEAKERS
            for variant in _variants(takes[rng.permutation(rows[own])[:_MOST_TAKES]], rng)
        ]
        stacked = np.array([own for _, own in found], "f4").reshape(-1, *takes.shape[1:])
        return np.array([phrase for phrase, _ in found]), stacked

    # Each recording meets the prototypes of other speakers, as a client's will: all of them, and
    # all but those of its phrase. A phrase played backwards is a new one where there is no other.
    known, new = [], []
    for fold in range(3 * usable.any()):
        phrase_of, prototypes = prototypes_of(usable & (speakers % 3 != fold))
        tried = rng.permutation(
            np.flatnonzero(usable & (speakers % 3 == fold) & np.isin(phrases, phrase_of))
        )[: _MOST_TRIED // 3]
        if len(tried):
            table = warp_scores(takes[tried], prototypes)
            known.append(table.max(axis=1))
            is_own = phrases[tried, None] == phrase_of
            if may_be_split:
                is_own |= phrase_of[np.where(is_own, -1, table).argmax(axis=1), None] == phrase_of
            if is_own.all(axis=1).any():
                new.append(warp_scores(takes[tried, ::-1].copy(), prototypes).max(axis=1))
            else:
                new.append(np.where(is_own, -1, table).max(axis=1))
    if not known or (bounds := _fit_bounds(np.concatenate(known), np.concatenate(new))) is None:
        return NO_PHRASES
    prototypes = prototypes_of(usable)[1]
    return KnownPhrases(prototypes, np.tile(bounds, (len(prototypes), 1)))


def _fit_bounds(known: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """Fit a logistic curve to the similarities; None if they cannot tell the two apart."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    similarities = np.concatenate([new, known])[:, None].astype(float)
    centre, spread = similarities.mean(), similarities.std() + 1e-9
    curve = LogisticRegression(alpha=0.1).fit(
        (similarities - centre) / spread, np.arange(len(similarities)) >= len(new)
    )
    if (slope := curve.coef_[0, 0] / spread) <= 0:
        return None
    return (centre + (np.array([-1, 1]) * _BOUND_ODDS - curve.intercept_[0]) / slope).astype("f4")


def novelty_odds(takes: Sequence[Utterance], known: KnownPhrases) -> float:
    """Return the log-odds that the takes are of none of the known phrases."""
    if not len(known.bounds):
        return np.inf
    table = warp_scores(_resampled(takes, known.prototypes.shape[1:]), known.prototypes)
    low, high = known.bounds.T
    place = (table.mean(axis=0) - low) / np.maximum(high - low, 1e-6)
    return float(_BOUND_ODDS * (1 - 2 * place.max()))
