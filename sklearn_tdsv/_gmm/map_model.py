"""Speaker GMMs adapted from the UBM: Larcher's layer 2."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions, split_by_cost
from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.packed import PackedUtterances, pack
from sklearn_tdsv._base.parameters import COUNT, N_JOBS, POSITIVE
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import map_items, map_pieces
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES, as_utterances, check_features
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

_MODELS_AT_ONCE = 256  # Models are trained and stored in batches of this size, to bound memory.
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
    part_names: tuple[str, ...] = ("gmm",)
    stored_attributes = ("ubm_", *INPUT_ATTRIBUTES)
    constrained = False
    models_: Bank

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

    @property
    def fingerprint_(self) -> str:
        """A name for the UBM."""
        return self.ubm_.fingerprint

    def check_input(self, X: Any, *, reset: bool) -> PackedUtterances:
        """Validate the utterances, and join them for the kernels."""
        if not isinstance(X, UBMUtterances):
            return pack(check_features(self, X, reset=reset))
        if self.ubm is not None:
            raise ValueError("The UBM is given twice: by `ubm=` and by the step before. Keep one.")
        if not (reset or X.ubm.equals(self.ubm_)):
            raise ValueError("X went through another UBM than the one these models come from.")
        if X.is_table or not len(X):
            check_features(self, X, reset=reset)
        elif reset:
            self.n_features_in_, self.takes_tables_ = X.frames.shape[1], False
        return X

    def needs_background(self, earlier_steps: list[Any]) -> bool:
        """Tell whether there is neither a frozen UBM nor one in an earlier step."""
        return not isinstance(self.ubm, FrozenEstimator) and not any(
            hasattr(step, "mixture_") for step in earlier_steps
        )

    def learn_background(self, data: PackedUtterances, speakers: np.ndarray | None) -> None:
        """Train the UBM, unless a fitted one is given."""
        if isinstance(data, UBMUtterances) or isinstance(self.ubm, FrozenEstimator):
            self.set_up(data)
        elif hasattr(self.ubm, "mixture_"):
            self._use(self.ubm, data)
        else:
            ubm = UBMTransformer(n_jobs=self.n_jobs) if self.ubm is None else clone(self.ubm)
            self._use(ubm.fit(data.frames), data)

    def fit_background(self, X: Any, speakers: Any = None) -> Self:
        """Do as for any speaker model, but refuse embeddings."""
        if not isinstance(self.ubm, FrozenEstimator) and all(
            len(own) == 1 for own in as_utterances(X)
        ):
            raise ValueError(
                f"{type(self).__name__} models many frames, and each of these utterances is one "
                "vector. For embeddings use CosineScorer or PLDAScorer."
            )
        return super().fit_background(X, speakers)

    def set_up(self, data: PackedUtterances) -> None:
        """Take the UBM from the step before, or the frozen one."""
        if isinstance(data, UBMUtterances):
            self.ubm_ = data.ubm
        elif not isinstance(self.ubm, FrozenEstimator):
            raise ValueError(
                "`enroll` never trains a UBM. Pass ubm=FrozenEstimator(fitted_ubm), pass the "
                "output of UBMTransformer.transform, or call `fit` first."
            )
        elif not isinstance(self.ubm.estimator, UBMTransformer):
            raise ValueError("ubm must be a UBMTransformer, frozen or not.")
        else:
            check_is_fitted(self.ubm.estimator)
            self._use(self.ubm.estimator, data)

    def restore(self) -> None:
        """Check the UBM once the estimator is read from a model file."""
        self.ubm_.check(self.n_features_in_)

    def new_store(self, n_expected: int) -> Bank:
        """Make a stack of models, as the scoring kernel reads them."""
        return Bank(n_expected)

    def make_models(
        self, data: PackedUtterances, positions: dict[Any, np.ndarray]
    ) -> Iterator[ModelArrays]:
        """Adapt a model for each label."""
        speech = [
            (label, [data.utterance(at) for at in where]) for label, where in positions.items()
        ]
        train = partial(train_model, self.ubm_, self._recipe())
        for start in range(0, len(speech), _MODELS_AT_ONCE):
            yield from map_items(train, speech[start : start + _MODELS_AT_ONCE], self.n_jobs)

    def _use(self, ubm: UBMTransformer, data: PackedUtterances) -> None:
        if ubm.n_features_in_ != data.frames.shape[1]:
            raise UtteranceError(
                0, f"has {data.frames.shape[1]} features, and the UBM {ubm.n_features_in_}"
            )
        self.ubm_, self.front_end_ = ubm.mixture_, ubm.front_end_

    def _arrays(self, label: Any) -> ModelArrays:
        check_is_fitted(self)
        self._check_enrolled(label)
        return self.models_[label]

    def _speaker(self, label: Any) -> mixture.Mixture:
        return mixture.corrected(self.ubm_, self._arrays(label).corrections)

    def _recipe(self) -> Recipe:
        adapt = partial(
            mixture.adapt,
            relevance=self.relevance_factor,
            weights=self.adapt_weights,
            variances=self.adapt_variances,
        )
        return Recipe(adapt, no_states)

    def score_claims(
        self,
        data: PackedUtterances,
        labels: list[Any],
        utterance_of: np.ndarray,
        label_of: np.ndarray,
    ) -> np.ndarray:
        """Score the claims, finding the top components of each utterance once."""
        n_components = len(self.ubm_.weights)
        n_top = min(self.n_top or n_components, n_components)
        slots = np.array([self.models_.slots[label] for label in labels])[label_of]
        used, claims = group_positions(utterance_of)
        lengths = (data.offsets[used + 1] - data.offsets[used]).tolist()
        # Finding a frame's top components costs about as much as twenty claims on it.
        costs = (n * n_top * (len(own) + 20) for n, own in zip(lengths, claims, strict=True))
        tasks = [
            (data.take(used[run]), [slots[own] for own in claims[run]])
            for run in split_by_cost(costs, _WORK_PER_TASK)
        ]
        score = partial(score_task, self.ubm_, self.models_.arrays, n_top, self.constrained)
        in_task_order = np.concatenate(list(map_pieces(score, tasks, self.n_jobs)))
        scores = np.empty_like(in_task_order)
        scores[np.concatenate(claims)] = in_task_order
        return scores
