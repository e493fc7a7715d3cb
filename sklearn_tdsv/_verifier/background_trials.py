"""Score trials among the background's own speakers, as if the system had never heard them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.matching import MAX_FRAMES, EmbeddedUtterance
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._verifier.threshold import FREE_SPEECH_WEIGHT

_N_FOLDS = 3
_MOST_MODELS = 200  # In a fold.
_MOST_TESTS = 30  # Of each kind, for a model.


class Labels(NamedTuple):
    """Codes for each utterance; -1 is unknown."""

    speakers: np.ndarray
    phrases: np.ndarray
    sessions: np.ndarray


class BackgroundScores(NamedTuple):
    """Scores for each tail of a `Calibration`, then of target trials."""

    known: np.ndarray
    novel: np.ndarray
    fused: np.ndarray
    wrong_phrase: np.ndarray
    target: np.ndarray


_NO_SCORES = BackgroundScores(*np.zeros((5, 0)))


def score_among(
    utterances: Sequence[EmbeddedUtterance],
    labels: Labels,
    scorer: TemplateScorer,
    rng: np.random.Generator,
) -> BackgroundScores:
    """Enroll single utterances, and try the others on them wherever the labels tell the kind."""
    speakers, phrases, sessions = labels
    usable = np.array([0 < len(utterance) <= MAX_FRAMES for utterance in utterances]) & (
        speakers >= 0
    )
    labelled = usable & (phrases >= 0)
    trials: list[tuple] = []
    seconds = []
    for model in rng.permutation(np.flatnonzero(labelled))[:_MOST_MODELS]:
        same_speaker, same_phrase = speakers == speakers[model], phrases == phrases[model]
        other_session = (sessions >= 0) & (sessions[model] >= 0) & (sessions != sessions[model])
        kinds = (
            ~same_speaker & same_phrase,
            same_speaker & ~same_phrase,
            same_speaker & same_phrase & other_session,
        )
        for kind, fits in enumerate(kinds):
            for test in rng.permutation(np.flatnonzero(fits & labelled))[:_MOST_TESTS]:
                others = np.flatnonzero(usable & (speakers == speakers[test]) & ~same_phrase)
                if kind == 0 and len(others):
                    seconds.append((len(trials), others[rng.integers(len(others))]))
                trials.append((kind, model, test))
    if not trials:
        return _NO_SCORES
    kind_of, model_of, test_of = np.array(trials).T
    models = np.unique(model_of)
    scorer = clone(scorer).enroll([utterances[at] for at in models], models)
    scores, fused = scorer.score_trials(utterances, model_of, test_of), np.zeros(0)
    if seconds:
        trial, second = np.array(seconds).T
        free = scorer.score_free_speech([utterances[at] for at in second], model_of[trial])
        fused = scores[trial] + FREE_SPEECH_WEIGHT * free
    known, wrong_phrase, target = (scores[kind_of == kind] for kind in range(3))
    return _NO_SCORES._replace(known=known, fused=fused, wrong_phrase=wrong_phrase, target=target)


def cross_fitted_scores(
    utterances: Sequence[EmbeddedUtterance],
    labels: Labels,
    normalizer: CodebookNormalizer,
    scorer: TemplateScorer,
    rng: np.random.Generator,
) -> BackgroundScores:
    """Run `score_among` on each third of the speakers, with a codebook of the other two.

    A speaker in the codebook looks common, which would lower every score and so the threshold.
    For `novel` scores the codebook also lacks the phrases tried, and any speech that may hold them.
    """

    def held_out_scores(trained: np.ndarray, tried: np.ndarray) -> BackgroundScores:
        rest = list(compress(utterances, trained))
        if not ((labels.phrases[tried] >= 0).any() and any(map(len, rest))):
            return _NO_SCORES
        marked = clone(normalizer).fit(rest).transform(list(compress(utterances, tried)))
        return score_among(marked, Labels(*(codes[tried] for codes in labels)), scorer, rng)

    speaker_fold, phrase_fold = (
        rng.permutation(codes.max() + 2)[codes] % _N_FOLDS for codes in labels[:2]
    )
    folds = []
    for fold in range(_N_FOLDS):
        is_tried, is_novel = speaker_fold == fold, phrase_fold == fold
        novel = held_out_scores(~is_tried & ~is_novel & (labels.phrases >= 0), is_tried & is_novel)
        folds.append(held_out_scores(~is_tried, is_tried)._replace(novel=novel.known))
    return BackgroundScores(*map(np.concatenate, zip(*folds, strict=True)))
