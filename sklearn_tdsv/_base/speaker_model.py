"""What all speaker models share: enrollment by label, claims and identification."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.validation import is_missing

_ONE_MODEL_ADVICE = (
    "Closed-set identification with one model would accept anybody. To verify claims, use "
    "`enroll` and `score_trials`, or `PassphraseVerifier`."
)


class EnrollmentScores(np.ndarray):
    """Scores of the very takes that were enrolled. They are inflated, and fusion refuses them."""

    __array_priority__ = 1.0  # So that the mark outlives a FeatureUnion's hstack.


class SpeakerModel(ClassifierMixin, TransformerMixin, BaseEstimator, ABC):
    """A set of enrolled models, one a label, against which utterances are scored."""

    # Parameters that only mix finished scores, and so stay out of cache keys.
    _mixing_parameters: tuple[str, ...] = ()

    @abstractmethod
    def _check_input(self, X: Any, *, reset: bool) -> Any:
        """Validate X, and return it in the form that the methods below take."""

    def _set_up(self, data: Any, *, may_train: bool) -> None:
        """Prepare what all models share, before the first is enrolled."""

    @abstractmethod
    def _train(self, data: Any, positions: dict[Any, np.ndarray]) -> list[Any]:
        """Return a model for each label, from the utterances at its positions."""

    @abstractmethod
    def _score(
        self, data: Any, models: list[Any], utterance_of: np.ndarray, model_of: np.ndarray
    ) -> np.ndarray:
        """Return the partial scores of each claim, as (n_claims, n_parts)."""

    def _has_background(self, earlier_steps: list[Any]) -> bool:
        """Tell whether `enroll` can work after these fitted steps, with nothing left to train."""
        return True

    def _with_background(self, X: Any) -> Self:
        """Return an empty copy on which `enroll` works, training on X whatever it lacks."""
        return clone(self)

    def _combine(self, parts: np.ndarray) -> np.ndarray:
        return parts[..., 0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def fit(self, X: Any, y: Any) -> Self:
        """Forget all models, and enroll one for each label.

        Parameters
        ----------
        X : sequence of utterances
            The enrollment speech of all models.
        y : array-like of shape (n_utterances,)
            The model that each utterance belongs to. At least two are needed; see `enroll`.

        Returns
        -------
        self
        """
        self._validate_params()
        self.__dict__.pop("classes_", None)
        data = self._check_input(X, reset=True)
        labels, positions = self._group(y, len(data))
        if len(labels) < 2:
            raise ValueError(f"y holds 1 class, and `fit` needs two. {_ONE_MODEL_ADVICE}")
        self._set_up(data, may_train=True)
        return self._add(data, labels, positions)

    def fit_transform(self, X: Any, y: Any) -> np.ndarray:
        """Fit, then score the enrollment speech itself.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_utterances, n_models)
        """
        return self._combine(self.fit(X, y).score_parts(X)).view(EnrollmentScores)

    def enroll(self, X: Any, y: Any) -> Self:
        """Add or replace models, from one upward, and leave the others untouched.

        This never trains a background model, and needs no call to `fit` before it.

        Parameters
        ----------
        X : sequence of utterances
            The enrollment speech.
        y : array-like of shape (n_utterances,)
            The model that each utterance belongs to.

        Returns
        -------
        self
        """
        self._validate_params()
        is_first = not self.__sklearn_is_fitted__()
        data = self._check_input(X, reset=is_first)
        labels, positions = self._group(y, len(data))
        if is_first:
            self._set_up(data, may_train=False)
        elif (labels.dtype.kind in "UO") != (self.classes_.dtype.kind in "UO"):
            raise ValueError("y mixes text and numbers with the labels already enrolled.")
        return self._add(data, labels, positions)

    def score_parts(self, X: Any, claims: Any = None, utterances: Any = None) -> np.ndarray:
        """Compute the partial scores that the final score combines; the class lists them.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.
        claims, utterances : array-like of shape (n_claims,), default=None
            As for `score_trials`. With no claims, every model is scored.

        Returns
        -------
        ndarray of shape (n_claims, n_parts), or (n_utterances, n_models, n_parts)
        """
        check_is_fitted(self)
        data = self._check_input(X, reset=False)
        if claims is None:
            models = [self.models_[label] for label in self.classes_.tolist()]
            pairs = np.divmod(np.arange(len(data) * len(models)), len(models))
            return self._score(data, models, *pairs).reshape(len(data), len(models), -1)
        claims = np.asarray(claims)
        utterance_of = np.arange(len(data)) if utterances is None else np.asarray(utterances)
        if claims.ndim != 1 or claims.shape != utterance_of.shape or not claims.size:
            raise ValueError(
                f"claims must hold one label for each of the {len(utterance_of)} utterances; "
                f"its shape is {claims.shape}."
            )
        if utterances is not None and not (
            utterance_of.dtype.kind in "iu"
            and 0 <= utterance_of.min() <= utterance_of.max() < len(data)
        ):
            raise ValueError(f"utterances must be positions in X, from 0 to {len(data) - 1}.")
        index: dict[Any, int] = {}
        model_of = np.array([index.setdefault(label, len(index)) for label in claims.tolist()])
        models = [self._model(label) for label in index]
        return self._score(data, models, utterance_of.astype(np.int64, copy=False), model_of)

    def score_trials(self, X: Any, claims: Any, utterances: Any = None) -> np.ndarray:
        """Score each claim, and no other pair.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.
        claims : array-like of shape (n_claims,)
            The claimed model of each trial.
        utterances : array-like of int of shape (n_claims,), default=None
            The position in X of each trial's utterance, where trials share them. By default
            claim i is about ``X[i]``.

        Returns
        -------
        ndarray of shape (n_claims,)
            Higher means likelier the claimed speaker.
        """
        if claims is None:
            raise ValueError(
                "claims must name a model for each trial; `transform` scores them all."
            )
        return self._combine(self.score_parts(X, claims, utterances))

    def transform(self, X: Any) -> np.ndarray:
        """Score every utterance against every model.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances, n_models)
            Columns are in the order of `classes_`.
        """
        return self._combine(self.score_parts(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Score for closed-set identification.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances, n_models), or (n_utterances,)
            With two models, the second's score less the first's.
        """
        scores = self._closed_set_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Name the best model for each utterance, however poor the match.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances,)
        """
        best = self._closed_set_scores(X).argmax(axis=1)
        return self.classes_[best]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform` after the models.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return self.classes_.astype(str).astype(object)

    def _closed_set_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if len(self.classes_) < 2:
            raise ValueError(f"`predict` needs two models. {_ONE_MODEL_ADVICE}")
        return self._combine(self.score_parts(X))

    def _model(self, label: Any) -> Any:
        if label not in self.models_:
            raise ValueError(f"No model is enrolled as {label!r}.")
        return self.models_[label]

    def _group(self, y: Any, n_utterances: int) -> tuple[np.ndarray, list[np.ndarray]]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = np.asarray(y)
        if labels.ndim == 0:
            raise ValueError("y must be a sequence, with one label for each utterance.")
        if labels.ndim == 1 and labels.dtype.kind in "UO":
            for position, label in enumerate(np.asarray(y, object)):
                if is_missing(label):
                    raise ValueError(f"y has no label for utterance {position}.")
        if labels.ndim != 1 or labels.dtype.kind not in "Uiub":
            labels = column_or_1d(
                check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
            )
        if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: continuous. y must name a model for each utterance."
            )
        if len(labels) != n_utterances:
            raise ValueError(f"y has {len(labels)} labels for {n_utterances} utterances.")
        return group_positions(labels)

    def _add(self, data: Any, labels: np.ndarray, positions: list[np.ndarray]) -> Self:
        names = labels.tolist()
        trained = self._train(data, dict(zip(names, positions, strict=True)))
        if not self.__sklearn_is_fitted__():
            self.models_: dict[Any, Any] = {}
            self.classes_ = labels
        self.models_.update(zip(names, trained, strict=True))
        if len(self.models_) > len(self.classes_):
            self.classes_ = np.union1d(self.classes_, labels)
        return self
