"""Scorers that let a search minimise EER or minDCF."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_tdsv._base.packed import PackedUtterances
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


def _pooled_trials(estimator: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    if _ends_in_speaker_model(estimator):
        scores = estimator.transform(X)
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(X)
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

    For a speaker model, every (utterance, model) pair is a trial. Any other classifier is read
    through `decision_function` or `predict_proba`. Free speech is left out.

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
    return -eer(*_pooled_trials(estimator, X, y))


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
    return -min_dcf(*_pooled_trials(estimator, X, y))
