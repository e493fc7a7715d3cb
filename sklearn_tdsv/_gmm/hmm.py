"""Train and align the semi-continuous HMM of a pass-phrase (Larcher, sections 2.1 and 3)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._gmm.mixture import Mixture, adapt_weights
from sklearn_tdsv._gmm.viterbi_kernels import best_path

# A state has few frames, which hardly touch most Gaussians. So it adapts only this many means.
MOVED_MEANS = 32


class PassphraseHMM(NamedTuple):
    """State weights over the speaker's, as (n_components, n_states), and the sub-models' cuts."""

    ratios: np.ndarray
    state_cuts: np.ndarray


class Alignment(NamedTuple):
    """The best path of an utterance through a pass-phrase model.

    Attributes
    ----------
    states : ndarray of shape (n_frames,)
        The state of each frame.
    log_emissions : ndarray of shape (n_frames, n_states)
        Each state's log-likelihood, relative to the speaker GMM's.
    frame_cuts, state_cuts : ndarray of shape (n_segments + 1,)
        Frames between two cuts were held to the states between the matching cuts.
    """

    states: np.ndarray
    log_emissions: np.ndarray
    frame_cuts: np.ndarray
    state_cuts: np.ndarray


def viterbi(
    log_emissions: np.ndarray,
    frame_cuts: np.ndarray | None = None,
    state_cuts: np.ndarray | None = None,
) -> tuple[float, Alignment]:
    """Return the mean log emission on the best path, and that path.

    It is free unless frames and states have the same number of cuts.
    """
    if frame_cuts is None or state_cuts is None or len(frame_cuts) != len(state_cuts):
        frame_cuts = np.array([0, len(log_emissions)])
        state_cuts = np.array([0, log_emissions.shape[1]])
    states = np.empty(len(log_emissions), np.int64)
    score = best_path(
        np.ascontiguousarray(log_emissions, np.float32), frame_cuts, state_cuts, states
    )
    return score, Alignment(states, log_emissions, frame_cuts, state_cuts)


def posteriors(log_densities: np.ndarray) -> np.ndarray:
    """Normalise each row; tiny values are raised, since denormal floats are slow."""
    shares = np.exp(np.maximum(log_densities - log_densities.max(axis=1, keepdims=True), -40))
    return shares / shares.sum(axis=1, keepdims=True)


def _share_out_states(lengths: np.ndarray, n_states: int) -> np.ndarray:
    """Give each segment one state, then the rest to whichever has the most frames per state."""
    shares = np.ones(lengths.shape[1], int)
    room, typical = np.maximum(lengths.min(axis=0), 1), lengths.mean(axis=0)
    while shares.sum() < n_states and (shares < room).any():
        shares[np.argmax(np.where(shares < room, typical / shares, -1))] += 1
    return np.cumsum([0, *shares])


def _equal_segments(frame_cuts: np.ndarray, state_cuts: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [
            low + np.arange(end - start) * (high - low) // max(end - start, 1)
            for (start, end), (low, high) in zip(
                pairwise(frame_cuts), pairwise(state_cuts), strict=True
            )
        ]
    )


def train_hmm(
    speaker: Mixture,
    takes: Sequence[np.ndarray],
    frame_cuts: Sequence[np.ndarray],
    *,
    n_states: int,
    relevance: float,
    min_frames: int,
    max_iter: int,
) -> tuple[PassphraseHMM, np.ndarray]:
    """Alternate weight adaptation and Viterbi decoding until the segments stay put.

    Return the model, and the state of each frame.

    A state with under `min_frames` frames a take is removed, the thinnest first and one at a
    time, since its neighbours gain its frames. Removals do not count towards `max_iter`.
    """
    shares = posteriors(speaker.log_densities(np.concatenate(takes)))
    take_ends = np.cumsum([len(take) for take in takes])[:-1]
    prior = speaker.weights.astype(np.float32)
    state_cuts = _share_out_states(np.diff(frame_cuts, axis=1), n_states)
    states = np.concatenate([_equal_segments(cuts, state_cuts) for cuts in frame_cuts])

    def adapted(states: np.ndarray) -> np.ndarray:
        membership = (states == np.arange(state_cuts[-1])[:, None]).astype(np.float32)
        # A state with no frames keeps the speaker's weights.
        return (adapt_weights(prior, membership @ shares + 1e-12, relevance) / prior).T

    def decoded(ratios: np.ndarray) -> np.ndarray:
        by_take = zip(np.split(np.log(shares @ ratios), take_ends), frame_cuts, strict=True)
        return np.concatenate(
            [viterbi(table, cuts, state_cuts)[1].states for table, cuts in by_take]
        )

    ratios = adapted(states)
    for _ in range(max_iter):
        previous, states = states, decoded(ratios)
        while True:
            sizes = np.diff(state_cuts)
            counts = np.bincount(states, minlength=state_cuts[-1]) / len(takes)
            counts[np.repeat(sizes == 1, sizes)] = np.inf  # Every sub-model keeps a state.
            thinnest = counts.argmin()
            if counts[thinnest] >= min_frames:
                break
            state_cuts = state_cuts - (state_cuts > thinnest)
            ratios = np.delete(ratios, thinnest, axis=1)
            states = decoded(ratios)
        if np.array_equal(states, previous):
            break
        ratios = adapted(states)
    return PassphraseHMM(ratios, state_cuts), states


def adapt_state_means(
    speaker: Mixture, frames: np.ndarray, states: np.ndarray, centre: np.ndarray, relevance: float
) -> tuple[np.ndarray, np.ndarray]:
    """MAP-adapt each state's means from the speaker's, as in HiLAM (Larcher et al. 2014).

    Return for each state the components that move, and the factors of ``[1, x - centre]`` that
    this adds to their log-densities.
    """
    shares, moved, rows = posteriors(speaker.log_densities(frames)), [], []
    for state in range(states.max() + 1):
        counts = shares[states == state].sum(axis=0)
        chosen = np.argsort(-counts, kind="stable")[:MOVED_MEANS]
        means, counts = speaker.means[chosen], counts[chosen, None]
        sums = shares[states == state][:, chosen].T @ frames[states == state]
        shifts = (sums - counts * means) / (counts + relevance)
        linear = shifts / speaker.variances[chosen]
        moved.append(chosen)
        rows.append(
            np.column_stack([-(linear * (means + shifts / 2 - centre)).sum(axis=1), linear])
        )
    return np.array(moved), np.array(rows)
