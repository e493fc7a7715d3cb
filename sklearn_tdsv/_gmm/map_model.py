"""Speaker GMMs adapted from the UBM: Larcher's layer 2."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions, split_by_cost
from sklearn_tdsv._base.packed import PackedUtterances, pack
from sklearn_tdsv._base.parameters import COUNT, N_JOBS, POSITIVE
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import map_items, map_pieces
from sklearn_tdsv._base.validation import check_features
from sklearn_tdsv._gmm import mixture
from sklearn_tdsv._gmm.bank import (
    Bank,
    ModelArrays,
    Recipe,
    no_states,
    score_task,
    train_model,
)
from sklearn_tdsv._gmm.ubm import DEFAULT_N_TOP, UBMTransformer
from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances

_MODELS_AT_ONCE = 256  # Trained models wait in this number at most before they enter the bank.
_WORK_PER_TASK = 3e6  # In Gaussians evaluated: about 10 ms.


class MAPSpeakerModel(SpeakerModel):
    """GMM-UBM speaker models, scored by their log-likelihood ratio per frame.

    Parameters
    ----------
    ubm : UBMTransformer or FrozenEstimator, default=None
        The background model, unless a `UBMTransformer` is the step before this one. `fit`
        trains one that is missing or unfitted on the enrollment speech. Freeze a fitted one,
        or `clone`, and so every search, will discard its training.
    relevance_factor : float, default=14
        The r of Eq. 2: the frames a Gaussian needs to move halfway to their mean.
    adapt_weights, adapt_variances : bool, default=False
        Adapt these too; the means always are.
    n_top : int or None, default=6
        Score each frame on this many of the UBM's best components. None is exact.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use. The result is the same for any value.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    weights_ : ndarray of shape (n_models, n_components)
    means_, covariances_ : ndarray of shape (n_models, n_components, n_features)
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> ubm = FrozenEstimator(UBMTransformer(n_components=4).fit(rng.normal(size=(2000, 3))))
    >>> take, again, other = (rng.normal(mean, size=(100, 3)) for mean in (0.5, 0.5, -0.5))
    >>> model = MAPSpeakerModel(ubm=ubm).enroll([take], ["alice"])
    >>> model.score_trials([again, other], ["alice", "alice"]) > 0
    array([ True, False])
    """

    _parameter_constraints: dict = {
        "ubm": [UBMTransformer, FrozenEstimator, None],
        "relevance_factor": [POSITIVE],
        "adapt_weights": ["boolean"],
        "adapt_variances": ["boolean"],
        "n_top": [COUNT, None],
        "n_jobs": N_JOBS,
    }
    constrained = False

    def __init__(
        self,
        ubm: Any = None,
        relevance_factor: float = 14,
        *,
        adapt_weights: bool = False,
        adapt_variances: bool = False,
        n_top: int | None = DEFAULT_N_TOP,
        n_jobs: int | None = None,
    ) -> None:
        self.ubm = ubm
        self.relevance_factor = relevance_factor
        self.adapt_weights = adapt_weights
        self.adapt_variances = adapt_variances
        self.n_top = n_top
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # With a component for each training row, adapting the means cannot tell rows apart.
        tags.classifier_tags.poor_score = self.ubm is None
        return tags

    @property
    def weights_(self) -> np.ndarray:
        """The weights of each model."""
        return np.array([self._speaker(label).weights for label in self.classes_.tolist()])

    @property
    def means_(self) -> np.ndarray:
        """The means of each model."""
        return np.array([self._speaker(label).means for label in self.classes_.tolist()])

    @property
    def covariances_(self) -> np.ndarray:
        """The variances of each model."""
        return np.array([self._speaker(label).variances for label in self.classes_.tolist()])

    def _arrays(self, label: Any) -> ModelArrays:
        check_is_fitted(self)
        slot = self._model(label)
        return ModelArrays(*(stack[slot] for stack in self._bank.arrays))

    def _speaker(self, label: Any) -> mixture.Mixture:
        return mixture.corrected(self.ubm_, self._arrays(label).corrections)

    def _check_input(self, X: Any, *, reset: bool) -> PackedUtterances:
        if not isinstance(X, UBMUtterances):
            return pack(check_features(self, X, reset=reset))
        if self.ubm is not None:
            raise ValueError("The UBM is given twice: by `ubm=` and by the step before. Keep one.")
        if not (reset or X.ubm.equals(self.ubm_)):
            raise ValueError("X went through another UBM than the one these models come from.")
        if X.is_table or not len(X):
            check_features(self, X, reset=reset)
        elif reset:
            self.n_features_in_, self._takes_tables = X.frames.shape[1], False
        return X

    def _set_up(self, data: PackedUtterances, *, may_train: bool) -> None:
        if isinstance(data, UBMUtterances):
            ubm = data.ubm
        elif isinstance(self.ubm, FrozenEstimator):
            if not isinstance(self.ubm.estimator, UBMTransformer):
                raise ValueError("ubm must be a UBMTransformer, frozen or not.")
            check_is_fitted(self.ubm.estimator)
            ubm = self.ubm.mixture_
        elif not may_train:
            raise ValueError(
                "`enroll` never trains a UBM. Pass ubm=FrozenEstimator(fitted_ubm), pass the "
                "output of UBMTransformer.transform, or call `fit` first."
            )
        else:
            ubm = (
                self.ubm if hasattr(self.ubm, "mixture_") else self._new_ubm(data.frames)
            ).mixture_
        if ubm.means.shape[1] != data.frames.shape[1]:
            raise ValueError(
                f"Utterance 0 has {data.frames.shape[1]} features, and the UBM "
                f"{ubm.means.shape[1]}."
            )
        self.ubm_, self._bank = ubm, Bank()

    def _new_ubm(self, X: Any) -> UBMTransformer:
        return (UBMTransformer(n_jobs=self.n_jobs) if self.ubm is None else clone(self.ubm)).fit(X)

    def _has_background(self, earlier_steps: list[Any]) -> bool:
        return isinstance(self.ubm, FrozenEstimator) or any(
            hasattr(s, "mixture_") for s in earlier_steps
        )

    def _with_background(self, X: Any) -> Self:
        if isinstance(X, UBMUtterances) or self._has_background([]):
            return clone(self)
        return clone(self).set_params(ubm=FrozenEstimator(self._new_ubm(X)))

    def _train(self, data: PackedUtterances, positions: dict[Any, np.ndarray]) -> list[int]:
        speech = [
            (label, [data.utterance(at) for at in where]) for label, where in positions.items()
        ]
        train = partial(train_model, self.ubm_, self._recipe())
        slots: list[int] = []
        for start in range(0, len(speech), _MODELS_AT_ONCE):
            for model in map_items(train, speech[start : start + _MODELS_AT_ONCE], self.n_jobs):
                slots.append(self._bank.add(model, len(speech) - len(slots)))
        if self.__sklearn_is_fitted__():
            self._bank.free_slots += [
                self.models_[label] for label in positions if label in self.models_
            ]
        return slots

    def _recipe(self) -> Recipe:
        adapt = partial(
            mixture.adapt,
            relevance=self.relevance_factor,
            weights=self.adapt_weights,
            variances=self.adapt_variances,
        )
        return Recipe(adapt, no_states)

    def _score(
        self,
        data: PackedUtterances,
        models: list[int],
        utterance_of: np.ndarray,
        model_of: np.ndarray,
    ) -> np.ndarray:
        n_components = len(self.ubm_.weights)
        n_top = min(self.n_top or n_components, n_components)
        slots = np.array(models)[model_of]
        used, claims = group_positions(utterance_of)
        lengths = (data.offsets[used + 1] - data.offsets[used]).tolist()
        # Finding a frame's top components costs about as much as twenty claims on it.
        costs = (n * n_top * (len(own) + 20) for n, own in zip(lengths, claims, strict=True))
        tasks = [
            (data.take(used[run]), [slots[own] for own in claims[run]])
            for run in split_by_cost(costs, _WORK_PER_TASK)
        ]
        score = partial(score_task, self.ubm_, self._bank.arrays, n_top, self.constrained)
        in_task_order = np.concatenate(list(map_pieces(score, tasks, self.n_jobs)))
        scores = np.empty_like(in_task_order)
        scores[np.concatenate(claims)] = in_task_order
        return scores
