"""Check that an attempt is a prompted string of a person's enrolled words, in their voice.

The attempt is aligned with the prompted words' takes and cut at their boundaries, so that each
word is heard alone, as it was at enrollment. Each must then fit its own word better than any other.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from sklearn_tdsv._base.batches import join_rows, offsets_of
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._scores.engine import Speech
from sklearn_tdsv._template.matching import warping_path
from sklearn_tdsv._template.spaces import check_embedded
from sklearn_tdsv._template.word_strings import gain_of_another_word
from sklearn_tdsv._verifier.calibration import LOWEST_DEVIATE
from sklearn_tdsv._verifier.hearing import NOISY_SNR, Heard, hear
from sklearn_tdsv._verifier.locating import cut_out, span_of
from sklearn_tdsv._verifier.names import canonical_word
from sklearn_tdsv._verifier.policy import NO_SPEECH, Evidence, threshold_for
from sklearn_tdsv._verifier.system import System, Trials, Word

LONGEST_PROMPT = 20
_FEWEST_PROMPTS = 50  # To draw from. Among fewer, one recording of the owner is too often right.
_MOST_STRINGS = 5  # Of joined takes, which stand for the takes of the prompt.
_MARGIN_SECONDS = 0.25
# In similarities, set on Speech Commands so that about 3% of wrong or added words pass: by how much
# a word must lead its rivals, what one more word may gain, and how much of either is a deviate.
_LEAST_LEAD, _MOST_GAIN, _MARGIN_SPREAD = -0.05, 0.06, 0.06
_AT_ONE_PERCENT = threshold_for(0.01)
_DIP_FRAMES = 2  # How far from an aligned boundary to look for a quieter frame.


def draw_prompt(words: Sequence[str], length: int) -> list[str]:
    """Draw words unpredictably. None follows itself, since two alike run together when said."""
    if (n_prompts := len(words) * (len(words) - 1) ** (length - 1)) < _FEWEST_PROMPTS:
        raise ValueError(
            f"{len(words)} words give only {n_prompts} prompts of length {length}, so a recording "
            "would often pass. Enroll more words, or ask for a greater length."
        )
    prompt: list[str] = []
    while len(prompt) < length:
        prompt.append(secrets.choice([word for word in words if [word] != prompt[-1:]]))
    return prompt


def read_prompt(prompt: Any, vocabulary: Iterable[str]) -> list[str]:
    """Check a caller's prompt; text is split at its spaces."""
    if not isinstance(prompt, Iterable) or isinstance(prompt, Mapping | set | bytes):
        raise ValueError("prompt must be a list of words, as `make_prompt` returns it.")
    words, known = (
        list(map(canonical_word, prompt.split() if isinstance(prompt, str) else prompt)),
        list(vocabulary),
    )
    if not 2 <= len(words) <= LONGEST_PROMPT:
        raise ValueError(
            f"A prompt has from 2 to {LONGEST_PROMPT} words, parted by spaces, not {len(words)}."
        )
    for word in words:
        if word not in known:
            raise ValueError(
                f"The prompt has {word!r:.40}, which is none of the words enrolled: "
                f"{', '.join(known)}."
            )
    return words


def _joined(words: Sequence[Speech]) -> Speech:
    """Put the utterances of some words end to end."""

    def join(parts: Sequence[Utterance]) -> Utterance:
        weights = (
            None if parts[0].weights is None else np.concatenate([own.weights for own in parts])
        )
        frames, columns = (
            join_rows([getattr(own, name) for own in parts]) for name in ("frames", "columns")
        )
        return replace(parts[0], frames=frames, weights=weights, times=None, columns=columns)

    return tuple(map(join, zip(*words, strict=True)))


def _boundaries(attempt: Utterance, strings: Sequence[Sequence[Speech]]) -> list[float]:
    """Return the times between the words, from the string of takes that fits the attempt best."""
    vectors, times, weights = (
        attempt.columns["phrase"],
        np.asarray(attempt.times),
        np.asarray(attempt.weights),
    )
    found = []
    for words in strings:
        takes = [own[0].columns["phrase"] for own in words]
        score, (rows, columns) = warping_path(vectors, np.concatenate(takes))
        found.append(
            (
                score,
                [
                    (rows[columns == at].min() + rows[columns == at - 1].max() + 1) // 2
                    for at in offsets_of(takes)[1:-1]
                ],
            )
        )
    # A pause is the best place to cut, and then the faintest frames.
    quiet = np.r_[-np.inf, 10 * np.diff(times) - (weights[1:] + weights[:-1]) / 2]
    cuts = []
    for at in max(found)[1]:
        first = max(at - _DIP_FRAMES, 0)
        cut = first + int(quiet[first : at + _DIP_FRAMES + 1].argmax())
        cuts.append(float(times[cut] + times[max(cut - 1, 0)]) / 2)
    return sorted(cuts)


def _deviate(margin: float) -> float:
    return _AT_ONE_PERCENT + margin / _MARGIN_SPREAD


def prompted_evidence(
    system: System, vocabulary: dict[str, Word], prompt: list[str], heard: Heard
) -> Evidence:
    """Return the evidence that an attempt is these words, and no others, in the person's voice."""

    def failure(reason: str, score: float) -> Evidence:
        return Evidence(
            dict.fromkeys(("voice", "phrase"), np.full(1, score)), np.array([reason], object)
        )

    if not heard.speech:
        return failure("no speech", NO_SPEECH)
    takes = [vocabulary[word].takes for word in prompt]
    strings = [
        [own[n % len(own)] for own in takes]
        for n in range(min(max(map(len, takes)), _MOST_STRINGS))
    ]
    start, end = span_of(heard)
    edges = [start - _MARGIN_SECONDS, *_boundaries(heard.speech[0], strings), end + _MARGIN_SECONDS]
    cuts = [cut_out(heard.samples, heard.rate, *own) for own in pairwise(edges)]
    pieces = [own.speech for own in hear(system.engine, cuts)]
    if not all(pieces):
        return failure("incomplete phrase", LOWEST_DEVIATE)
    first = np.zeros(1, int)
    whole = system.people_of([list(map(_joined, strings))]), Trials([_joined(pieces)], first, first)
    evidence = system.evidence(*whole)[0]
    if system.first is not system:  # An embedding that is a mean of words lifts impostors too.
        alone = system.first.evidence(*whole)[0].values["voice"]
        evidence.values["voice"] = np.minimum(evidence.values["voice"], alone)

    # Every word of the vocabulary is tried on every piece, and in every gap.
    people, said = (
        [own.person for own in vocabulary.values()],
        [list(vocabulary).index(own) for own in prompt],
    )
    scorer = system.scorers(dict(enumerate(people)))[0]
    parts = scorer.name_parts(scorer.score_parts([own[0] for own in pieces]))
    table, is_said = (parts["voice"] + parts["phrase"]) / 2, np.eye(len(people), dtype=bool)[said]
    lead = (table[is_said] - np.where(is_said, -np.inf, table).max(axis=1)).min()
    gain = gain_of_another_word(
        check_embedded(heard.speech[:1])[0], [own.models[0].takes for own in people], said
    )
    by_rivals = max(_deviate(min(lead - _LEAST_LEAD, _MOST_GAIN - gain)), LOWEST_DEVIATE)
    if by_rivals < evidence.scores[0]:
        evidence.reasons[0] = "wrong phrase"
    # Average the phrase evidence with the lead over the other enrolled words, but never exceed that
    # lead. The lead alone would miss a wrong word that was never enrolled.
    evidence.values["phrase"] = np.minimum((evidence.values["phrase"] + by_rivals) / 2, by_rivals)
    if evidence.values["voice"][0] < evidence.values["phrase"][0]:
        evidence.reasons[0] = "no match"
    evidence.reasons[0] = "too noisy" if heard.snr < NOISY_SNR else evidence.reasons[0]
    return evidence
