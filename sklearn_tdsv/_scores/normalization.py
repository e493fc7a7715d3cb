"""Z-, T-, S- and adaptive S-norm around any speaker model."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.parameters import between, one_of
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.validation import as_items


class ScoreNormalizer(SpeakerModel):
    """A speaker model whose scores are standardised against a cohort of background speakers.

    Z-norm uses each model's scores on the cohort's utterances, and T-norm each test's scores on
    the cohort's models. S-norm is their mean; adaptive S-norm keeps only the highest cohort
    scores on each side. No other client and no other trial is involved.

    Parameters
    ----------
    estimator : speaker model
        With its UBM frozen in ``ubm=``, or reaching it from the step before this one.
    cohort : sequence of utterances
        Background speech, after the same steps as X. Each utterance is also one cohort model.
    method : {"z", "t", "s", "as"}, default="as"
        The normalisation.
    n_top : int, default=100
        Cohort scores that adaptive S-norm keeps.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
    estimator_ : speaker model
        With the clients enrolled.

    Examples
    --------
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn_tdsv import MAPSpeakerModel, UBMTransformer
    >>> rng = np.random.default_rng(0)
    >>> cohort = [rng.normal(rng.normal(size=3), size=(100, 3)) for _ in range(30)]
    >>> ubm = FrozenEstimator(UBMTransformer(n_components=4).fit(cohort))
    >>> take, again = rng.normal(1, size=(2, 100, 3))
    >>> model = ScoreNormalizer(MAPSpeakerModel(ubm=ubm), cohort, "s").enroll([take], ["alice"])
    >>> model.score_trials([again], ["alice"]) > 1
    array([ True])
    """

    _parameter_constraints: dict = {
        "estimator": [SpeakerModel],
        "cohort": ["array-like"],
        "method": [one_of("z", "t", "s", "as")],
        "n_top": [between(2, 10**9)],
    }

    def __init__(self, estimator: Any, cohort: Any, method: str = "as", n_top: int = 100) -> None:
        self.estimator = estimator
        self.cohort = cohort
        self.method = method
        self.n_top = n_top

    def _check_input(self, X: Any, *, reset: bool) -> Any:
        return X if isinstance(X, PackedUtterances) else as_items(X)

    def _has_background(self, earlier_steps: list[Any]) -> bool:
        return self.estimator._has_background(earlier_steps)

    def _with_background(self, X: Any) -> Self:
        return clone(self).set_params(estimator=self.estimator._with_background(self.cohort))

    def _set_up(self, data: Any, *, may_train: bool) -> None:
        if len(self.cohort) < 2:
            raise ValueError("cohort needs at least two utterances, and better a hundred.")
        self.estimator_ = (
            self.estimator._with_background(self.cohort) if may_train else clone(self.estimator)
        )
        self._cohort_models = clone(self.estimator_)
        if self.method != "z":
            self._cohort_models.enroll(self.cohort, np.arange(len(self.cohort)))

    def _statistics(self, cohort_scores: np.ndarray) -> np.ndarray:
        """Return the mean and spread of each row."""
        if self.method == "as":
            cohort_scores = np.sort(cohort_scores)[:, -self.n_top :]
        spread = cohort_scores.std(axis=1)
        return np.column_stack([cohort_scores.mean(axis=1), np.where(spread > 1e-9, spread, 1)])

    def _train(self, data: Any, positions: dict[Any, np.ndarray]) -> list[Any]:
        labels = np.array(list(positions))
        label_of = np.empty(len(data), labels.dtype)
        for label, own in positions.items():
            label_of[own] = label
        self.estimator_.enroll(data, label_of)
        if self.method == "t":
            return [(label, None) for label in positions]
        n_cohort = len(self.cohort)
        scores = self.estimator_.score_trials(
            self.cohort, np.repeat(labels, n_cohort), np.tile(np.arange(n_cohort), len(labels))
        )
        return list(zip(positions, self._statistics(scores.reshape(-1, n_cohort)), strict=True))

    def _score(
        self, data: Any, models: list[Any], utterance_of: np.ndarray, model_of: np.ndarray
    ) -> np.ndarray:
        labels, model_statistics = map(np.array, zip(*models, strict=True))
        raw = self.estimator_.score_trials(data, labels[model_of], utterance_of)
        sides = [] if self.method == "t" else [model_statistics[model_of]]
        if self.method != "z":
            sides.append(self._statistics(self._cohort_models.transform(data))[utterance_of])
        return np.mean([(raw - side[:, 0]) / side[:, 1] for side in sides], axis=0)[:, None]
