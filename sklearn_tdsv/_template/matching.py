"""Embedded utterances, the templates made of them, and the evidence that a test gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._template.kernels import match, trace_back, warp

MAX_FRAMES = 3000  # A minute of speech. Comparing takes time in the product of two lengths.
NO_MATCH = -2.0  # Below any similarity; the evidence of a recording with no speech.
_FLOOR = -0.15  # A stray noise in one recording must not outweigh the frames that match.
_PENALTY = 0.02
_COMPLETENESS_SLACK = 0.42
_LEAST_DIRECTION = 0.02  # A steady sound fits equally well both ways.
_CHANCE_GAIN = 0.032  # The best impostors gain this much each time enrollment grows by e.
# Takes that agree closely come from a steady voice, whose wrong phrases also score high. The
# part of their agreement above the usual comes off the score, which also offsets taking the best
# of several takes. The bounds stop odd or copied takes from moving the score far.
_USUAL_AGREEMENT, _AGREEMENT_BOUNDS, _AGREEMENT_SHARE = 0.15, (0.05, 0.45), np.array([0.35, 0.5])


class Space(NamedTuple):
    """Frames as unit vectors, and how close each lies to the background."""

    vectors: np.ndarray
    commonness: np.ndarray


@dataclass(frozen=True, eq=False)
class EmbeddedUtterance:
    """A recording as `LearnedFeatures` gives it, one frame for each 20 ms of speech.

    Attributes
    ----------
    voice, phrase : Space
        The frames in the space that tells speakers apart, and in the one that tells words apart:
        ``vectors`` of shape (n_frames, n_dimensions) and ``commonness`` of shape (n_frames,).
    backward : ndarray of shape (n_frames, n_dimensions)
        The phrase vectors that the same frames would have if played backwards.
    weights : ndarray of shape (n_frames,)
        From 1 for the loudest frames towards 0.
    free_speech : bool
        True for enrollment speech that is not the pass-phrase.
    """

    voice: Space
    phrase: Space
    backward: np.ndarray
    weights: np.ndarray
    free_speech: bool = False

    def __len__(self) -> int:
        return len(self.weights)


class Takes(NamedTuple):
    """Utterances end to end; `offsets` has where each starts, and where the last ends."""

    voice: Space
    phrase: Space
    weights: np.ndarray
    offsets: np.ndarray

    @property
    def spans(self) -> np.ndarray:
        """The first frame and the end of each utterance, as (n_utterances, 2)."""
        return np.column_stack([self.offsets[:-1], self.offsets[1:]])

    @property
    def durations(self) -> np.ndarray:
        """The summed weights of each utterance."""
        return np.add.reduceat(self.weights.astype(float), self.offsets[:-1])


class Template(NamedTuple):
    """A model: its takes, what comes off its voice and phrase evidence, and its free speech.

    `novelty` is for the verifier: how surely the background lacks this phrase.
    """

    takes: Takes
    handicap: np.ndarray
    free: Space
    novelty: float = 1.0


class Tests(NamedTuple):
    """Test utterances end to end, and again as if all of that were played backwards."""

    forward: Takes
    backward: Space
    backward_weights: np.ndarray
    spans: np.ndarray
    durations: np.ndarray


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length one."""
    return rows / (np.sqrt(np.einsum("td,td->t", rows, rows))[:, None] + np.float32(1e-12))


def warping_path(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """Align two runs of unit vectors; return their mean cosine, and the pairs as (2, n_steps)."""
    similarity = first @ second.T
    steps = np.empty(similarity.shape, np.uint8)
    score = warp(
        similarity, np.ones(len(first), "f4"), np.ones(len(second), "f4"), -1.0, 0.0, steps
    )
    path = np.empty((2, len(first) + len(second)), np.int64)
    return score, path[:, : trace_back(steps, path[0], path[1])]


def _join_spaces(spaces: Sequence[Space]) -> Space:
    return Space(*(np.concatenate(parts) for parts in zip(*spaces, strict=True)))


def _join(utterances: Sequence[EmbeddedUtterance]) -> Takes:
    return Takes(
        _join_spaces([utterance.voice for utterance in utterances]),
        _join_spaces([utterance.phrase for utterance in utterances]),
        np.concatenate([utterance.weights for utterance in utterances]),
        offsets_of(utterances),
    )


def join_tests(utterances: Sequence[EmbeddedUtterance]) -> Tests:
    """Put test utterances, none of them empty, end to end."""
    forward = _join(utterances)
    vectors = np.concatenate([utterance.backward[::-1] for utterance in reversed(utterances)])
    backward = Space(vectors, forward.phrase.commonness[::-1].copy())
    return Tests(forward, backward, forward.weights[::-1].copy(), forward.spans, forward.durations)


class _Match(NamedTuple):
    test_covered: np.ndarray
    takes_covered: np.ndarray
    warps: np.ndarray
    weakest: np.ndarray


def _match(
    tests: Space, weights: np.ndarray, spans: np.ndarray, space: Space, takes: Takes
) -> _Match:
    n_takes = len(takes.offsets) - 1
    out = np.empty((len(spans), 2 + 2 * n_takes))
    match(*tests, weights, spans, *space, takes.weights, takes.offsets, _FLOOR, _PENALTY, out)
    return _Match(out[:, 0], out[:, 1], out[:, 2 : 2 + n_takes], out[:, 2 + n_takes :])


def make_template(speech: Sequence[EmbeddedUtterance]) -> Template:
    """Build a model from at least one take, none of them empty, and any free speech."""
    takes = _join([utterance for utterance in speech if not utterance.free_speech])
    handicap = np.zeros(2)
    if len(takes.spans) > 1:
        others = ~np.eye(len(takes.spans), dtype=bool)
        agreement = [
            _match(space, takes.weights, takes.spans, space, takes).warps[others].mean()
            for space in (takes.voice, takes.phrase)
        ]
        handicap = _AGREEMENT_SHARE * (np.clip(agreement, *_AGREEMENT_BOUNDS) - _USUAL_AGREEMENT)
    nothing = Space(takes.voice.vectors[:0], takes.voice.commonness[:0])
    free = _join_spaces(
        [nothing, *(utterance.voice for utterance in speech if utterance.free_speech)]
    )
    step = max(1, -(-len(free.vectors) // MAX_FRAMES))
    return Template(takes, handicap, Space(*(part[::step].copy() for part in free)))


def evidence(model: Template, tests: Tests, chosen: np.ndarray) -> np.ndarray:
    """Compare the chosen tests with a model; the columns are `TemplateScorer`'s parts."""
    takes, forward, spans = model.takes, tests.forward, tests.spans[chosen]
    voice = _match(forward.voice, forward.weights, spans, takes.voice, takes)
    phrase = _match(forward.phrase, forward.weights, spans, takes.phrase, takes)
    mirrored = np.ascontiguousarray(len(forward.weights) - spans[:, ::-1])
    backward = _match(tests.backward, tests.backward_weights, mirrored, takes.phrase, takes)
    same_voice = (voice.test_covered + voice.takes_covered + voice.warps.max(axis=1)) / 3
    same_phrase = phrase.warps.max(axis=1)
    # Part of a phrase is short, and leaves a stretch of the take far worse matched than the rest.
    shortness = np.minimum(np.log(tests.durations[chosen] / np.median(takes.durations)), 0.2)
    completeness = phrase.weakest.max(axis=1) - same_phrase + shortness / 2 + _COMPLETENESS_SLACK
    direction = same_phrase - backward.warps.max(axis=1) - _LEAST_DIRECTION
    voice_handicap, phrase_handicap = model.handicap
    return np.column_stack(
        [same_voice - voice_handicap, same_phrase - phrase_handicap, completeness, direction]
    )


def free_evidence(model: Template, utterance: EmbeddedUtterance) -> float:
    """Return how well all of a model's speech covers an utterance of any words."""
    speech = _join_spaces([model.takes.voice, model.free])
    unordered = model.takes._replace(offsets=model.takes.offsets[:1])
    covered = _match(
        utterance.voice, utterance.weights, np.array([[0, len(utterance)]]), speech, unordered
    )
    return float(covered.test_covered[0] - _CHANCE_GAIN * np.log(len(speech.vectors) / 100))
