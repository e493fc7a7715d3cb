"""Trials for a fusion that follows speaker models in one flat Pipeline."""

from typing import Any

import numpy as np

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.layers import layer_of
from sklearn_tdsv._base.packed import take_items
from sklearn_tdsv._base.utterance import is_free_speech

_N_FOLDS = 3
_LEAST_TARGETS = 5


def unstack(X: Any) -> tuple[list[Any], list[np.ndarray], Any]:
    """Return the speaker models that X came through in order, their scores, and the speech."""
    models: list[Any] = []
    tables: list[np.ndarray] = []
    while layer := layer_of(X):
        models, tables, X = [layer.model, *models], [np.asarray(X), *tables], layer.input
    if any(not np.array_equal(own.classes_, models[0].classes_) for own in models):
        raise ValueError(
            "The speaker models of this pipeline hold different people; enroll in each."
        )
    return models, tables, X


def as_trials(tables: list[np.ndarray]) -> np.ndarray:
    """Make a row of each utterance and model, with a column from each table."""
    return np.column_stack([np.ravel(own) for own in tables])


def held_out_trials(X: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Enroll without a third of the takes at a time, and try those on everybody.

    Return the scores of these trials, and which are targets.
    """
    models, _, speech = unstack(X)
    speech, labels = np.asarray(speech) if hasattr(speech, "columns") else speech, np.ravel(labels)
    takes = np.flatnonzero([not is_free_speech(own) for own in speech])
    fold_of = np.full(len(labels), -1)
    for own in group_positions(labels[takes])[1]:
        fold_of[takes[own]] = np.arange(len(own)) % _N_FOLDS if len(own) > 1 else -1
    if (n_held_out := np.sum(fold_of >= 0)) < _LEAST_TARGETS:
        raise ValueError(
            f"A fusion after a speaker model learns from held-out takes. It needs "
            f"{_LEAST_TARGETS}, of models with two takes or more, and has {n_held_out}. Enroll "
            "more takes, or wrap the speaker model in TrialScorer and fit on trials."
        )
    scores, is_target = [], []
    for fold in range(fold_of.max() + 1):
        kept, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        scorers = [
            own.with_models({}).enroll(take_items(speech, kept), labels[kept]) for own in models
        ]
        scores.append(
            as_trials([np.asarray(own.transform(take_items(speech, held))) for own in scorers])
        )
        is_target.append(np.ravel(labels[held, None] == scorers[0].classes_))
    return np.concatenate(scores), np.concatenate(is_target)
