"""Templates made of embedded takes, and how well a test matches one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._base.utterance import Provenance
from sklearn_tdsv._template import measures
from sklearn_tdsv._template.kernels import agreement, coverage, trace_back, warp
from sklearn_tdsv._template.spaces import EmbeddedUtterance, Space

MAX_FRAMES = 3000  # A minute of speech. Comparing takes time in the product of two lengths.
NO_MATCH = -2.0  # Below any similarity; the evidence of a recording with no speech.
PARTS = ("voice", "phrase", "completeness", "direction")
# What the networks read. The measures of a pair are the median over the takes, so that one odd
# take neither lets its own phrase in nor keeps the right one out.
MEASURES = (
    *PARTS,
    "length_ratio",
    "mean_similarity",
    *measures.TEST_COVERAGE,
    *measures.PAIR_MEASURES,
    *(f"{side}_{name}" for side in ("test", "takes") for name in measures.CONDITIONS),
    "voice_agreement",
    "phrase_agreement",
    "has_takes",
)
_COLUMN = {name: n for n, name in enumerate(measures.PAIR_MEASURES)}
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
    def arrays(self) -> tuple[np.ndarray, ...]:
        """All that belongs to the frames."""
        return *self.voice, *self.phrase, self.weights

    def describe(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each utterance's summed weights, `measures.CONDITIONS` and mean voice vector."""
        conditions, means = measures.describe(self.arrays, self.offsets)
        return conditions[:, measures.CONDITIONS.index("brevity")] ** -2, conditions, means


class Template(NamedTuple):
    """A model: its takes and its free speech, with what is the same in every trial.

    `score_offsets` come off the voice and phrase scores, and `conditions` end the `MEASURES`.
    """

    takes: Takes
    duration: float
    mean: np.ndarray
    score_offsets: np.ndarray
    conditions: np.ndarray
    free: Space
    front_end: Provenance | None


class Tests(NamedTuple):
    """Test utterances end to end, and again as if all of that were played backwards."""

    forward: Takes
    backward: tuple[np.ndarray, ...]
    spans: np.ndarray
    durations: np.ndarray
    conditions: np.ndarray
    means: np.ndarray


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
    backward = vectors, forward.phrase.commonness[::-1].copy(), forward.weights[::-1].copy()
    spans = np.column_stack([forward.offsets[:-1], forward.offsets[1:]])
    return Tests(forward, backward, spans, *forward.describe())


def make_template(speech: Sequence[EmbeddedUtterance]) -> Template:
    """Build a model from at least one take, none of them empty, and any free speech."""
    takes = _join([utterance for utterance in speech if not utterance.free_speech])
    durations, conditions, means = takes.describe()
    agreements, has_takes = np.full(2, _USUAL_AGREEMENT), len(durations) > 1
    if has_takes:
        each = [
            agreement(*own, takes.weights, takes.offsets) for own in (takes.voice, takes.phrase)
        ]
        agreements = np.clip(each, *_AGREEMENT_BOUNDS)
    nothing = Space(takes.voice.vectors[:0], takes.voice.commonness[:0])
    free = _join_spaces(
        [nothing, *(utterance.voice for utterance in speech if utterance.free_speech)]
    )
    step = max(1, -(-len(free.vectors) // MAX_FRAMES))
    return Template(
        takes,
        float(_median(durations[None])[0]),
        means.mean(axis=0),
        _AGREEMENT_SHARE * (agreements - _USUAL_AGREEMENT),
        np.concatenate([conditions.mean(axis=0), agreements, [has_takes]]),
        Space(*(part[::step].copy() for part in free)),
        speech[0].front_end,
    )


def _median(values: np.ndarray) -> np.ndarray:
    """Take it along the second axis, without the overhead that `np.median` has for a few values."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) / 2


def compare(model: Template, tests: Tests, chosen: np.ndarray) -> np.ndarray:
    """Compare the chosen tests with a model; the columns are the `MEASURES`."""
    takes, n_takes = model.takes, len(model.takes.offsets) - 1
    covered = np.empty((len(chosen), len(measures.TEST_COVERAGE)))
    pairs = np.empty((len(chosen), n_takes, len(_COLUMN)))
    spans = tests.spans[chosen]
    measures.measure(
        tests.forward.arrays, tests.backward, spans, takes.arrays, takes.offsets, covered, pairs
    )
    best, takes_covered = pairs.max(axis=1).T, pairs[:, :, _COLUMN["take_covered"]].sum(axis=1)
    voice = (covered[:, 0] + takes_covered / n_takes + best[_COLUMN["voice_warp"]]) / 3
    phrase, ratio = best[_COLUMN["phrase_warp"]], np.log(tests.durations[chosen] / model.duration)
    # Part of a phrase is short, and leaves a stretch of the take far worse matched than the rest.
    dip = best[_COLUMN["phrase_worst_third"]] - phrase
    columns = [
        voice - model.score_offsets[0],
        phrase - model.score_offsets[1],
        dip + np.minimum(ratio, 0.2) / 2 + _COMPLETENESS_SLACK,
        phrase - best[_COLUMN["backward_warp"]] - _LEAST_DIRECTION,
        ratio,
        (tests.means[chosen] * model.mean).sum(axis=1),
        covered,
        _median(pairs),
        tests.conditions[chosen],
        model.conditions[None].repeat(len(chosen), axis=0),
    ]
    return np.column_stack(columns)


def compare_free_speech(model: Template, utterance: EmbeddedUtterance) -> float:
    """Return how well all of a model's speech covers an utterance of any words."""
    speech = _join_spaces([model.takes.voice, model.free])
    covered = coverage(*utterance.voice, utterance.weights, *speech)
    return float(covered - _CHANCE_GAIN * np.log(len(speech.vectors) / 100))
