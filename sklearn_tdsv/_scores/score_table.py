"""What the estimators on a table of scores share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_tdsv._base.layers import are_enrollment_scores, layer_of
from sklearn_tdsv._scores.stacking import as_trials, held_out_trials, unstack


class ScoreClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A binary classifier of trials, from one row of scores each, that answers in log-odds.

    Straight after speaker models in a Pipeline, each utterance and model make a trial, with a
    score from each speaker model. `classes_` then names the models.
    """

    stored_attributes: tuple[str, ...] = (
        "classes_",
        "n_features_in_",
        "mean_",
        "scale_",
        "n_layers_",
    )
    n_layers_ = 0  # The speaker models straight before it.

    @abstractmethod
    def _log_odds(self, standardized: np.ndarray) -> np.ndarray: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, ...]:
        """Validate, and return distinct standardised rows, their 0/1 labels and their weights.

        Rows of weight zero are dropped and equal rows merged, so that a weight of two is exactly
        two copies of a row, even to k-means.
        """
        self._validate_params()
        models = []
        if are_enrollment_scores(X):
            if layer_of(X) is None or sample_weight is not None:
                raise ValueError(
                    "These are scores of the very takes that were enrolled, which no attempt "
                    "reaches. Put this step straight after the speaker model, with no "
                    "sample_weight; or wrap each speaker model in TrialScorer, and fit on trials."
                )
            models, (X, y) = unstack(X)[0], held_out_trials(X, y)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                "Only binary classification is supported: y must say whether each trial is a "
                "target. To fuse a speaker model's scores, wrap it in TrialScorer and fit on "
                "trials."
            )
        weights = np.ones(len(y))
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight"
            )
            if weights.shape != y.shape or (weights < 0).any() or not weights.any():
                raise ValueError(
                    "sample_weight needs one weight a trial, none negative and not all zero."
                )
        if len(np.unique(y[weights > 0])) < 2:
            raise ValueError("y holds 1 class; both target and non-target trials are needed.")
        table = np.column_stack([X, y])[weights > 0]
        order = np.lexsort(table.T)
        starts = np.flatnonzero(np.diff(table[order], axis=0, prepend=np.nan).any(axis=1))
        table, weights = table[order[starts]], np.add.reduceat(weights[weights > 0][order], starts)
        scaler = StandardScaler().fit(table[:, :-1], sample_weight=weights)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        self.n_layers_ = len(models)
        if models:
            self.classes_ = models[-1].classes_
        return self._standardize(table[:, :-1]), table[:, -1].astype(int), weights

    def _test_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self.n_layers_:
            if len(tables := unstack(X)[1]) != self.n_layers_:
                raise ValueError(
                    "X must come straight from the speaker models that `fit` followed."
                )
            X = as_trials(tables)
        return self._standardize(validate_data(self, X, reset=False, dtype=np.float64))

    def _standardize(self, X: np.ndarray) -> np.ndarray:
        return np.clip((X - self.mean_) / self.scale_, -1e9, 1e9)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the natural log-odds of a target.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_trials,), or (n_utterances, n_models) after a speaker model
        """
        log_odds = self._log_odds(self._test_rows(X))
        return log_odds.reshape(len(X), -1) if self.n_layers_ else log_odds

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probability of both classes.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_trials, 2), or (n_utterances, n_models) after a speaker model
            There it is each model's probability of a target, and a row need not sum to 1.
        """
        log_odds = self.decision_function(X)
        return expit(log_odds if self.n_layers_ else np.outer(log_odds, [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        """Accept the trials whose log-odds are positive; after a speaker model, name the best.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_trials,)
        """
        log_odds = self.decision_function(X)
        if self.n_layers_:
            return unstack(X)[0][-1].classes_[log_odds.argmax(axis=1)]
        return self.classes_[(log_odds > 0).astype(int)]
