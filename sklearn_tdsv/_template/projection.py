"""Learn the two projections of the learned front end from pairs of frames that should match.

Voice pairs are a frame and the same frame in a simulated other session. Phrase pairs are aligned
frames of two speakers saying the same words, and a frame in a simulated other voice. Each
projection keeps the directions in which its pairs agree: a symmetric form of CCA.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from sklearn_tdsv._audio.spectra import power_spectra
from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.threads import map_pieces
from sklearn_tdsv._template.augmentation import change_session, change_voice
from sklearn_tdsv._template.matching import warping_path
from sklearn_tdsv._template.trajectories import N_CEPSTRA, N_INPUTS, Analyser

_PITCH_SPREAD = 0.1  # Log pitch between one speaker's sessions.
_TRACT_SPREAD = 0.1  # Log vocal tract length between speakers.
_PARTNERS = 5
_COARSE = np.add.outer([0, N_CEPSTRA, 2 * N_CEPSTRA], np.arange(12)).ravel()  # Words, not voice.
_PAIRS_PER_TASK = 64


class Excerpt(NamedTuple):
    """A few seconds of background speech: its trajectories, and its pairs in both senses."""

    original: np.ndarray
    other_session: np.ndarray
    other_voice: np.ndarray


def make_excerpt(
    samples: np.ndarray, analyser: Analyser, rng: np.random.Generator
) -> Excerpt | None:
    """Analyse and augment a short waveform; None if it holds no speech."""
    power = power_spectra(analyser.pad(samples), analyser.framing)
    speech = analyser.find_speech(power @ analyser.bank)
    if len(speech.kept) < 4:
        return None
    # Drop the silence at both ends, which is most of many files.
    first = max(speech.frames[0] - 8, 0)
    used = slice(first, speech.frames[-1] + 9)
    power = power[used]
    speech = speech._replace(
        frames=speech.frames - first, kept=speech.kept - first, gains=speech.gains[used]
    )
    versions = [power]
    for tract in (0, rng.normal(0, _TRACT_SPREAD)):
        voice = change_voice(power, analyser.framing, tract + rng.normal(0, _PITCH_SPREAD), tract)
        versions.append(change_session(voice, analyser.framing, rng))
    return Excerpt(
        *(analyser.trajectories(version @ analyser.bank, speech) for version in versions)
    )


def _moments(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the scatter of the pairs' differences and of their sums, which add up over pairs."""
    differences, sums = first - second, first + second
    return np.array([differences.T @ differences, sums.T @ sums], float) / 4


def _agreeing_directions(moments: np.ndarray, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return white directions, best first, and the share of each one's variance within pairs."""
    within, total = moments[0] / n_pairs, moments.sum(axis=0) / n_pairs
    # Bands that never hold energy, and tiny backgrounds, would leave the matrices singular.
    ridge = np.eye(N_INPUTS) * np.trace(total) / N_INPUTS * (1e-6 + 0.01 * N_INPUTS / n_pairs)
    shares, directions = scipy.linalg.eigh(within + ridge, total + ridge)
    return directions, np.clip(shares, 1e-3, 0.99)


def _same_phrase_pairs(
    coarse: Sequence[np.ndarray],
    speakers: np.ndarray,
    phrases: np.ndarray,
    rng: np.random.Generator,
) -> list[tuple[int, int]]:
    """Pair each excerpt with other speakers' of its phrase or, with no label, the likest ones."""
    outlines = unit_rows(
        np.array(
            [frames[np.linspace(0, len(frames) - 1, 12).astype(int)].ravel() for frames in coarse]
        )
    )
    pairs = []
    for own, phrase in enumerate(phrases):
        others = np.flatnonzero(
            (speakers != speakers[own]) & ((phrases == phrase) | (phrases < 0).all())
        )
        if phrase >= 0:
            pairs += [(own, other) for other in rng.permutation(others)[:_PARTNERS]]
        elif (phrases < 0).all():
            pairs += [
                (own, other)
                for other in others[np.argsort(-outlines[others] @ outlines[own])[:_PARTNERS]]
            ]
    return pairs


def learn_projections(
    excerpts: Sequence[Excerpt],
    speakers: np.ndarray,
    phrases: np.ndarray,
    n_phrase_components: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean input and the voice and phrase projections. Labels are codes; -1 is none."""
    original, other_session, other_voice = (
        np.concatenate(part) for part in zip(*excerpts, strict=True)
    )
    mean = (original.mean(axis=0, dtype=float) + other_session.mean(axis=0, dtype=float)).astype(
        "f4"
    ) / 2
    for part in (original, other_session, other_voice):
        part -= mean

    directions, shares = _agreeing_directions(_moments(original, other_session), len(original))
    voice = directions * (1 - shares) * shares**-0.25

    frames = np.split(original, np.cumsum([len(excerpt.original) for excerpt in excerpts])[:-1])
    spread = original[:, _COARSE].std(axis=0) + 1e-6
    coarse = [unit_rows(own[:, _COARSE] / spread) for own in frames]

    def aligned_moments(pairs: list[tuple[int, int]]) -> tuple[np.ndarray, int]:
        paths = [warping_path(coarse[a], coarse[b])[1] for a, b in pairs]
        first, second = (
            np.concatenate(
                [frames[pair[side]][path[side]] for pair, path in zip(pairs, paths, strict=True)]
            )
            for side in (0, 1)
        )
        return _moments(first, second), len(first)

    moments, n_pairs = _moments(original, other_voice), len(original)
    pairs = _same_phrase_pairs(coarse, speakers, phrases, rng)
    tasks = [
        pairs[start : start + _PAIRS_PER_TASK] for start in range(0, len(pairs), _PAIRS_PER_TASK)
    ]
    for more, n_more in map_pieces(aligned_moments, tasks, n_jobs, local=True):
        moments, n_pairs = moments + more, n_pairs + n_more
    directions, shares = _agreeing_directions(moments, n_pairs)
    phrase = (directions * np.sqrt(1 - shares))[:, :n_phrase_components]
    return mean, np.ascontiguousarray(voice, np.float32), np.ascontiguousarray(phrase, np.float32)
