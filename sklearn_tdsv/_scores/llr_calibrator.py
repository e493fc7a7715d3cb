"""Calibration of scores to log-likelihood ratios."""

from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.base import TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.parameters import PROBABILITY
from sklearn_tdsv._scores.score_table import ScoreClassifier


class LLRCalibrator(TransformerMixin, ScoreClassifier):
    """Map scores linearly to natural log-likelihood ratios (Brümmer and du Preez 2006).

    Unlike log-odds, the result does not depend on the share of targets in the training trials,
    so `metrics.actual_dcf` and `metrics.cllr` apply to it. Several columns are fused into one.

    Parameters
    ----------
    p_target : float, default=0.5
        The weight of the target trials in the fit: the operating point to be most exact at.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores,)
    intercept_ : float
    classes_ : ndarray of shape (2,)
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> is_target = np.arange(20_000) < 5000
    >>> scores = rng.normal(2 * is_target - 1)[:, None]  # The true ratio is twice the score.
    >>> LLRCalibrator().fit(scores, is_target).coef_.round(1)
    array([2.])
    """

    _parameter_constraints: dict = {"p_target": [PROBABILITY]}
    stored_attributes = (
        *ScoreClassifier.stored_attributes,
        "slopes_",
        "offset_",
        "coef_",
        "intercept_",
    )

    def __init__(self, p_target: float = 0.5) -> None:
        self.p_target = p_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the line by prior-weighted logistic regression.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.
        y : array-like of shape (n_trials,)
            Two labels; the greater marks targets.
        sample_weight : array-like of shape (n_trials,), default=None
            How many times each trial counts.

        Returns
        -------
        self
        """
        rows, y, weights = self._training_rows(X, y, sample_weight)
        shares = np.array([1 - self.p_target, self.p_target]) / np.bincount(y, weights)
        line = LogisticRegression(solver="newton-cholesky").fit(
            rows, y, weights * shares[y] * weights.sum()
        )
        self.slopes_, self.offset_ = line.coef_[0], line.intercept_[0] - logit(self.p_target)
        self.coef_ = self.slopes_ / self.scale_
        self.intercept_ = float(self.offset_ - self.coef_ @ self.mean_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Compute `decision_function`, the log-likelihood ratios, as a column.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_scores)
            The scores.

        Returns
        -------
        ndarray of shape (n_trials, 1)
        """
        return self.decision_function(X)[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the one column.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return np.array(["llr"], object)

    def _log_odds(self, standardized: np.ndarray) -> np.ndarray:
        return standardized @ self.slopes_ + self.offset_
