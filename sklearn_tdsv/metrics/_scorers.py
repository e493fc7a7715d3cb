"""Scorers that let a search minimise EER or minDCF."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_tdsv._base.packed import PackedUtterances, take_items
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import is_free_speech
from sklearn_tdsv.metrics._measures import eer, min_dcf


def _ends_in_speaker_model(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return _ends_in_speaker_model(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return _ends_in_speaker_model(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _ends_in_speaker_model(estimator.best_estimator_)
    return isinstance(estimator, SpeakerModel)


def pooled_trials(estimator: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the target flag and the score of each trial, for any kind of fitted estimator."""
    if _ends_in_speaker_model(estimator):
        scores = estimator.transform(X)
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(X)
    elif not hasattr(estimator, "predict_proba"):  # A TrialScorer, with its one column.
        scores = np.asarray(estimator.transform(X))
        if scores.shape[1] != 1:
            raise ValueError(f"The estimator gives {scores.shape[1]} scores a trial; add a fusion.")
        return np.asarray(y) == np.unique(y)[-1], scores[:, 0]
    else:
        scores = estimator.predict_proba(X)
        scores = scores[:, 1] if scores.shape[1] == 2 else scores
    scores, labels = np.asarray(scores), np.asarray(y)
    is_target = (
        labels == estimator.classes_[1]
        if scores.ndim == 1
        else labels[:, None] == estimator.classes_
    )
    if isinstance(X, list | tuple | PackedUtterances) or getattr(X, "ndim", 2) == 1:
        is_take = np.array([not is_free_speech(item) for item in X])
        is_target, scores = is_target[is_take], scores[is_take]
    return is_target.ravel(), scores.ravel()


def neg_eer_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score an estimator by minus its EER; pass this function as ``scoring``.

    For a speaker model, every (utterance, model) pair is a trial. A `TrialScorer` gives its
    scores, and any other classifier is read through `decision_function` or `predict_proba`.
    Free speech is left out.

    Parameters
    ----------
    estimator : fitted classifier
        It may be a Pipeline.
    X : sequence
        Utterances or trials.
    y : array-like
        Their model labels or target flags.

    Returns
    -------
    float
    """
    return -eer(*pooled_trials(estimator, X, y))


def neg_min_dcf_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score an estimator by minus its minDCF with the SRE08 costs; see `neg_eer_scorer`.

    Parameters
    ----------
    estimator : fitted classifier
        It may be a Pipeline.
    X : sequence
        Utterances or trials.
    y : array-like
        Their model labels or target flags.

    Returns
    -------
    float
    """
    return -min_dcf(*pooled_trials(estimator, X, y))


def _score_kind(kind: str, metric: Callable[..., float], estimator: Any, X: Any, y: Any) -> float:
    kinds = np.array([getattr(own, "kind", None) for own in X])
    if kind not in kinds:
        raise ValueError(
            f"X holds no trial of kind {kind!r}. Those of make_trials know their kind."
        )
    chosen = np.flatnonzero((kinds == kind) | (kinds == "target"))
    return -metric(*pooled_trials(estimator, take_items(list(X), chosen), np.asarray(y)[chosen]))


def make_kind_scorer(kind: str, metric: Callable[..., float] = eer) -> Callable[..., float]:
    """Make a ``scoring`` function that sets the targets against one kind of trial.

    Parameters
    ----------
    kind : {"impostor_known", "impostor_unknown", "wrong_phrase"}
        As in `Trial.kind`.
    metric : callable, default=eer
        A function of ``(y_true, y_score)`` for which less is better. The scorer gives minus that.

    Returns
    -------
    callable
    """
    if kind not in (known := ("impostor_known", "impostor_unknown", "wrong_phrase", "nontarget")):
        raise ValueError(f"kind must be one of {known}, not {kind!r}.")
    return partial(_score_kind, kind, metric)
