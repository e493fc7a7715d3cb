"""Templates made of embedded takes, and how well a test matches one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._base.utterance import Provenance
from sklearn_tdsv._template.kernels import match, trace_back, warp
from sklearn_tdsv._template.spaces import EmbeddedUtterance, Space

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
    """A model: its takes, what comes off its voice and phrase scores, and its free speech."""

    takes: Takes
    score_offsets: np.ndarray
    free: Space
    front_end: Provenance | None


class Tests(NamedTuple):
    """Test utterances end to end, and again as if all of that were played backwards."""

    forward: Takes
    backward: Space
    backward_weights: np.ndarray
    spans: np.ndarray
    durations: np.ndarray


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


def _agreement(space: Space, takes: Takes) -> float:
    """Return the mean warp score over the pairs of takes, which is the same either way round."""
    warps = []
    for n in range(1, len(takes.offsets) - 1):
        earlier = Space(*(part[: takes.offsets[n]] for part in space))
        first_takes = takes._replace(offsets=takes.offsets[: n + 1])
        warps += (
            _match(space, takes.weights, takes.spans[n : n + 1], earlier, first_takes)
            .warps[0]
            .tolist()
        )
    return sum(warps) / len(warps)


def make_template(speech: Sequence[EmbeddedUtterance]) -> Template:
    """Build a model from at least one take, none of them empty, and any free speech."""
    takes = _join([utterance for utterance in speech if not utterance.free_speech])
    score_offsets = np.zeros(2)
    if len(takes.spans) > 1:
        agreement = [_agreement(space, takes) for space in (takes.voice, takes.phrase)]
        score_offsets = _AGREEMENT_SHARE * (
            np.clip(agreement, *_AGREEMENT_BOUNDS) - _USUAL_AGREEMENT
        )
    nothing = Space(takes.voice.vectors[:0], takes.voice.commonness[:0])
    free = _join_spaces(
        [nothing, *(utterance.voice for utterance in speech if utterance.free_speech)]
    )
    step = max(1, -(-len(free.vectors) // MAX_FRAMES))
    return Template(
        takes, score_offsets, Space(*(part[::step].copy() for part in free)), speech[0].front_end
    )


def compare(model: Template, tests: Tests, chosen: np.ndarray) -> np.ndarray:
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
    voice_offset, phrase_offset = model.score_offsets
    return np.column_stack(
        [same_voice - voice_offset, same_phrase - phrase_offset, completeness, direction]
    )


def compare_free_speech(model: Template, utterance: EmbeddedUtterance) -> float:
    """Return how well all of a model's speech covers an utterance of any words."""
    speech = _join_spaces([model.takes.voice, model.free])
    unordered = model.takes._replace(offsets=model.takes.offsets[:1])
    covered = _match(
        utterance.voice, utterance.weights, np.array([[0, len(utterance)]]), speech, unordered
    )
    return float(covered.test_covered[0] - _CHANCE_GAIN * np.log(len(speech.vectors) / 100))
