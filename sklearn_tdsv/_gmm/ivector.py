"""I-vectors (Dehak et al. 2011): an utterance as a point in the subspace where UBM means vary."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.packed import PackedUtterances, pack
from sklearn_tdsv._base.parameters import COUNT, N_JOBS
from sklearn_tdsv._base.threads import map_items
from sklearn_tdsv._base.utterance import check_front_end, fingerprint
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES, check_features
from sklearn_tdsv._gmm.mixture import Mixture
from sklearn_tdsv._gmm.ubm import UBMTransformer
from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances

_AT_ONCE = 128  # Utterances in a batch. Each needs a square matrix, so this bounds memory.


def _statistics(ubm: Mixture, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's count, and its sum about its own mean in its own deviations."""
    counts, sums, *_ = ubm.statistics(frames, squares=False)
    whitened = (sums - counts[:, None] * (ubm.means - ubm.centre)) / np.sqrt(ubm.variances)
    return counts, whitened.astype(np.float32).ravel()


def _precisions(loadings: np.ndarray, counts: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the posterior precisions of some utterances at a time."""
    size = loadings.shape[2]
    grams = (loadings.transpose(0, 2, 1) @ loadings).reshape(len(loadings), -1)
    for rows in (slice(start, start + _AT_ONCE) for start in range(0, len(counts), _AT_ONCE)):
        yield rows, (counts[rows] @ grams).reshape(-1, size, size) + np.eye(size)


def em_step(loadings: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return better loadings, of shape (UBM components, features, i-vector's size)."""
    n_components, _, size = loadings.shape
    flat = loadings.reshape(-1, size)
    products, weighted, total = (
        np.zeros_like(flat),
        np.zeros((n_components, size**2)),
        np.zeros((size, size)),
    )
    for rows, precisions in _precisions(loadings, counts):
        moments = np.linalg.inv(precisions)
        means = (moments @ (sums[rows] @ flat)[:, :, None])[:, :, 0]
        moments += means[:, :, None] * means[:, None]
        products += sums[rows].T @ means
        weighted += counts[rows].T @ moments.reshape(len(means), -1)
        total += moments.sum(axis=0)
    # A component that no frame chose would make its matrix singular, so a small ridge is added.
    matrices = weighted.reshape(-1, size, size) + 1e-8 * np.eye(size)
    solved = np.linalg.solve(matrices, products.reshape(loadings.shape).transpose(0, 2, 1))
    # Minimum divergence: the i-vectors' covariance moves into the loadings, which speeds EM up.
    return solved.transpose(0, 2, 1) @ np.linalg.cholesky(total / len(counts))


class IVectorTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn each utterance into an i-vector, from its statistics under a UBM.

    Follow it with `PLDAScorer` or `CosineScorer`. Fit it on background speech, and freeze it.

    Parameters
    ----------
    n_components : int, default=100
        The size of an i-vector.
    ubm : UBMTransformer or FrozenEstimator, default=None
        The background model, unless a `UBMTransformer` is the step before this one. `fit` trains
        one that is missing or not frozen.
    n_iter : int, default=10
        Steps of EM.
    random_state : int, RandomState or None, default=0
        Seeds the start.
    n_jobs : int, default=None
        Threads for the statistics; None takes as many as BLAS may use.

    Attributes
    ----------
    loadings_ : ndarray of shape (n_ubm_components, n_features, n_components)
        The total variability matrix, in each Gaussian's standard deviations.
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> utterances = [rng.normal(rng.normal(size=3), size=(50, 3)) for _ in range(20)]
    >>> IVectorTransformer(2, UBMTransformer(4)).fit_transform(utterances).shape
    (20, 2)
    """

    _parameter_constraints: dict = {
        "n_components": [COUNT],
        "ubm": [UBMTransformer, FrozenEstimator, None],
        "n_iter": [COUNT],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }
    stored_attributes = ("ubm_", "loadings_", *INPUT_ATTRIBUTES)

    def __init__(
        self,
        n_components: int = 100,
        ubm: Any = None,
        *,
        n_iter: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.ubm = ubm
        self.n_iter = n_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the total variability matrix.

        Parameters
        ----------
        X : sequence of utterances
            Background speech.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        batch = pack(check_features(self, X, reset=True))
        self.front_end_ = batch.front_end
        if not isinstance(X, UBMUtterances):
            ubm = clone(self.ubm or UBMTransformer(n_jobs=self.n_jobs)).fit(batch.frames, None)
            self.ubm_ = ubm.transform([batch.utterance(0)]).ubm  # That checks a frozen one's input.
        elif self.ubm is None:
            self.ubm_ = X.ubm
        else:
            raise ValueError("The UBM is given twice: by `ubm=` and by the step before. Keep one.")
        shape = (*self.ubm_.means.shape, self.n_components)
        self.loadings_ = check_random_state(self.random_state).normal(
            0, 0.1 / np.sqrt(shape[2]), shape
        )
        counts, sums = self._statistics(batch)
        with single_threaded_blas():
            for _ in range(self.n_iter):
                self.loadings_ = em_step(self.loadings_, counts, sums)
        self.restore()
        return self

    def restore(self) -> None:
        """Check the UBM and the loadings, and derive their fingerprint."""
        self.ubm_.check(self.n_features_in_)
        if self.loadings_.shape != (*self.ubm_.means.shape, self.n_components):
            raise ValueError("the loadings do not fit the UBM")
        self.fingerprint_ = fingerprint(self.ubm_.fingerprint, self.loadings_)
        self._n_features_out = self.n_components

    def transform(self, X: Any) -> np.ndarray:
        """Compute the mean of each utterance's posterior.

        Parameters
        ----------
        X : sequence of utterances
            From the front end that the background went through.

        Returns
        -------
        ndarray of shape (n_utterances, n_components)
        """
        check_is_fitted(self)
        batch = pack(check_features(self, X, reset=False))
        check_front_end(batch, self.front_end_)
        flat, found = self.loadings_.reshape(-1, self.loadings_.shape[2]), []
        with single_threaded_blas():
            for start in range(0, len(batch), 8 * _AT_ONCE):
                counts, sums = self._statistics(
                    batch.take(np.arange(start, min(start + 8 * _AT_ONCE, len(batch))))
                )
                for rows, precisions in _precisions(self.loadings_, counts):
                    found.append(
                        np.linalg.solve(precisions, (sums[rows] @ flat)[:, :, None])[:, :, 0]
                    )
        return np.concatenate(found)

    def _statistics(self, batch: PackedUtterances) -> tuple[np.ndarray, np.ndarray]:
        each = map_items(lambda own: _statistics(self.ubm_, own.frames), list(batch), self.n_jobs)
        return np.array([own for own, _ in each]), np.array([own for _, own in each])
