"""Let any scikit-learn transformer work on utterances."""

from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.parameters import HasMethods
from sklearn_tdsv._base.transformer import SequenceTransformer
from sklearn_tdsv._base.utterance import Provenance, Utterance, check_front_end
from sklearn_tdsv._base.validation import (
    INPUT_ATTRIBUTES,
    as_utterances,
    check_features,
    is_missing,
)


class FrameWise(SequenceTransformer):
    """Apply a stock transformer, such as `PCA` or `StandardScaler`, to each frame.

    It is fitted on the frames of all the utterances together, each with its utterance's label.
    Sync points, weights and all else that an utterance holds stay as they are.

    Parameters
    ----------
    transformer : transformer
        Anything that turns a table into another with as many rows.

    Attributes
    ----------
    transformer_ : transformer
        The fitted copy.
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> rng = np.random.default_rng(0)
    >>> utterances = [rng.normal(size=(n_frames, 8)) for n_frames in (50, 70)]
    >>> [own.frames.shape for own in FrameWise(PCA(3)).fit_transform(utterances)]
    [(50, 3), (70, 3)]
    """

    _parameter_constraints: dict = {"transformer": [HasMethods(["fit", "transform"])]}
    stored_attributes = ("transformer_", "fingerprint_", *INPUT_ATTRIBUTES)

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on all the frames.

        Parameters
        ----------
        X : sequence of utterances
            Background speech.
        y : array-like of shape (n_utterances,), default=None
            Labels, for a transformer that needs them. It gets none unless every utterance has one.

        Returns
        -------
        self
        """
        self._validate_params()
        if hasattr(X, "ubm"):
            raise ValueError(
                "FrameWise would lose the UBM of the step before it; put it before the UBM."
            )
        utterances = as_utterances(check_features(self, X, reset=True, allow_silence=True))
        self.front_end_ = check_front_end(utterances, None)
        has_labels = y is not None and not any(map(is_missing, y))
        labels = np.repeat(np.asarray(y), list(map(len, utterances))) if has_labels else None
        frames = np.concatenate([own.frames for own in utterances])
        self.transformer_ = clone(self.transformer).fit(frames, labels)
        self.fingerprint_ = joblib.hash(self.transformer_)[:16]
        return self

    def transform(self, X: Any) -> list[Utterance]:
        """Transform the frames of each utterance.

        Parameters
        ----------
        X : sequence of utterances
            From the front end that `fit` saw.

        Returns
        -------
        list of Utterance
        """
        check_is_fitted(self)
        utterances = as_utterances(check_features(self, X, reset=False, allow_silence=True))
        earlier = check_front_end(utterances, self.front_end_)
        key, steps = (earlier.key, earlier.steps) if earlier else ("unknown", ())
        front_end = Provenance(f"{key} > FrameWise {self.fingerprint_}", steps and (*steps, self))
        # Stock transformers refuse a table of no rows, which is what silence is.
        padded = (
            own.frames if len(own) else np.zeros((1, self.n_features_in_)) for own in utterances
        )
        return [
            replace(own, frames=np.asarray(frames)[: len(own)], front_end=front_end)
            for own, frames in zip(
                utterances, map(self.transformer_.transform, padded), strict=True
            )
        ]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the features of a frame, as the transformer does.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Those of the frames that come in.

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)
