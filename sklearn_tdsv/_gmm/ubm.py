"""The universal background model: Larcher's layer 1."""

import warnings
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import split_by_cost
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.packed import PackedUtterances, pack
from sklearn_tdsv._base.parameters import COUNT, N_JOBS, NON_NEGATIVE, POSITIVE
from sklearn_tdsv._base.progress import Progress
from sklearn_tdsv._base.threads import map_pieces
from sklearn_tdsv._base.transformer import SequenceTransformer
from sklearn_tdsv._base.utterance import check_front_end
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES, check_features
from sklearn_tdsv._gmm import em
from sklearn_tdsv._gmm.mixture import Mixture, TopComponents
from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances

DEFAULT_N_TOP = 6


def find_top(
    ubm: Mixture, batch: PackedUtterances, n_top: int, n_jobs: int | None
) -> TopComponents:
    """Find top components an utterance at a time, so that its neighbours cannot move rounding."""
    n_top = min(n_top, len(ubm.weights))
    shape = (len(batch.frames), n_top)
    top = TopComponents(np.empty(shape, np.int32), np.empty(shape, np.float32))

    def fill(run: slice) -> None:
        for position in range(run.start, run.stop):
            rows = slice(batch.offsets[position], batch.offsets[position + 1])
            ubm.fill_top(batch.frames[rows], top.components[rows], top.log_posteriors[rows])

    list(map_pieces(fill, split_by_cost(np.diff(batch.offsets), 8192), n_jobs, local=True))
    return top


class UBMTransformer(SequenceTransformer):
    """A universal background model: a diagonal Gaussian mixture trained by EM.

    Parameters
    ----------
    n_components : int, default=256
        Gaussians; never more than there are frames.
    max_iter : int, default=100
        Most EM passes over all the frames. Steps on small samples come first, unless
        `means_init` is given.
    tol : float, default=2e-3
        Stop once a pass gains less log-likelihood per frame than this. 0 runs all passes.
    variance_floor : float, default=1e-3
        The least variance, as a share of each feature's overall variance.
    n_top : int, default=6
        Components per frame that `transform` finds for the speaker model after it.
    relevance_factor : float, default=14
        The MAP relevance factor of the supervectors.
    weights_init, means_init, precisions_init : array-like, default=None
        A starting point, as for :class:`~sklearn.mixture.GaussianMixture`.
    random_state : int, RandomState or None, default=0
        Seeds the start.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use. The result is the same for any value.
    verbose : int or bool, default=0
        Print each pass. Long fits also report to the ``sklearn_tdsv`` logger, at INFO level.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_, covariances_ : ndarray of shape (n_components, n_features)
    n_iter_ : int
        Passes made.
    converged_ : bool
    lower_bound_ : float
        The log-likelihood per frame in the last pass.
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> utterances = [rng.normal(size=(n_frames, 3)) for n_frames in (200, 150)]
    >>> np.asarray(UBMTransformer(n_components=4).fit_transform(utterances)).shape
    (2, 12)
    """

    _parameter_constraints: dict = {
        **{name: [COUNT] for name in ("n_components", "max_iter", "n_top")},
        "tol": [NON_NEGATIVE],
        **{name: [POSITIVE] for name in ("variance_floor", "relevance_factor")},
        **{f"{name}_init": ["array-like", None] for name in ("weights", "means", "precisions")},
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }
    stored_attributes = ("mixture_", "lower_bound_", "n_iter_", "converged_", *INPUT_ATTRIBUTES)
    keeps_frames = True  # So a voiceprint can hold what comes before this step.

    def __init__(
        self,
        n_components: int = 256,
        max_iter: int = 100,
        tol: float = 2e-3,
        *,
        variance_floor: float = 1e-3,
        n_top: int = DEFAULT_N_TOP,
        relevance_factor: float = 14,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.n_top = n_top
        self.relevance_factor = relevance_factor
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def fingerprint_(self) -> str:
        """A name for the mixture."""
        return self.mixture_.fingerprint

    @property
    def weights_(self) -> np.ndarray:
        """The weight of each component."""
        return self.mixture_.weights

    @property
    def means_(self) -> np.ndarray:
        """The mean of each component."""
        return self.mixture_.means

    @property
    def covariances_(self) -> np.ndarray:
        """The variances of each component."""
        return self.mixture_.variances

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the mixture.

        Parameters
        ----------
        X : sequence of utterances, or array of shape (n_frames, n_features)
            A memory map is read in chunks, and a Dask array stays on its workers.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        frames = self._training_frames(X)
        mean, variance = em.mean_and_variance(frames)
        if np.isnan(variance).any():
            raise ValueError(f"X contains NaN, infinity or a value beyond {em.MAX_MAGNITUDE:g}.")
        variance = np.where(variance > 1e-12, variance, 1.0)  # A constant feature has no scale.
        floor = self.variance_floor * variance
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        mixture = self._start(frames, mean, variance, rng)
        if self.means_init is None:
            mixture = em.warm_up(mixture, frames, floor, rng)

        progress, previous = Progress(), -np.inf
        for n_iter, step in enumerate(
            islice(em.em_steps(mixture, frames, floor), self.max_iter), 1
        ):
            message = f"UBM pass {n_iter}: log-likelihood {step.log_likelihood:.4f}"
            (print if self.verbose else progress.report)(message)
            gain, previous = step.log_likelihood - previous, step.log_likelihood
            if abs(gain) < self.tol:
                break
        self.mixture_, self.lower_bound_ = step
        self.n_iter_, self.converged_ = n_iter, bool(abs(gain) < self.tol)
        if self.tol and not self.converged_:
            message = f"EM had not converged after max_iter={self.max_iter} passes."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> UBMUtterances:
        """Attach the UBM, and each frame's top components, to the utterances.

        Parameters
        ----------
        X : sequence of utterances
            Arrays of shape (n_frames, n_features), or `Utterance` items.

        Returns
        -------
        UBMUtterances
            For a speaker model; ``np.asarray`` of it is the table of supervectors.
        """
        check_is_fitted(self, "mixture_")
        batch = self._check_input(X)
        top = find_top(self.mixture_, batch, self.n_top, self.n_jobs)
        return UBMUtterances(
            **vars(batch), ubm=self.mixture_, top=top, relevance_factor=self.relevance_factor
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute each utterance's log-likelihood per frame (Eq. 3).

        Parameters
        ----------
        X : sequence of utterances
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_utterances,)
        """
        check_is_fitted(self, "mixture_")
        batch = self._check_input(X)
        by_frame = np.empty(len(batch.frames), np.float32)
        with single_threaded_blas():
            self.mixture_.statistics(batch.frames, by_frame)
        return np.add.reduceat(by_frame.astype(float), batch.offsets[:-1]) / np.diff(batch.offsets)

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean of `score_samples`.

        Parameters
        ----------
        X : sequence of utterances
            As for `transform`.
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the supervectors, by component and feature.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Those of the frames.

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self, "mixture_")
        names = [f"x{n}" for n in range(self.n_features_in_)]
        if input_features is not None:
            if len(input_features) != len(names):
                raise ValueError(
                    "input_features should have length equal to the number of features."
                )
            if not np.array_equal(
                getattr(self, "feature_names_in_", input_features), input_features
            ):
                raise ValueError("input_features is not equal to feature_names_in_.")
        names = (
            getattr(self, "feature_names_in_", names) if input_features is None else input_features
        )
        return np.array(
            [f"ubm{n}_{own}" for n in range(len(self.weights_)) for own in names], object
        )

    def restore(self) -> None:
        """Check the mixture once the estimator is read from a model file."""
        self.mixture_.check(self.n_features_in_)

    def _check_input(self, X: Any) -> PackedUtterances:
        checked = check_features(self, X, reset=False)
        check_front_end(checked, self.front_end_)
        return pack(checked)

    def _training_frames(self, X: Any) -> em.Frames:
        if em.is_dask_array(X):
            if X.ndim != 2 or 0 in X.shape:
                raise ValueError(f"A Dask array must be (n_frames, n_features), not {X.shape}.")
            self.n_features_in_, self.takes_tables_, self.front_end_ = X.shape[1], True, None
            return em.DaskFrames(X)
        checked = check_features(self, X, reset=True)
        self.front_end_ = check_front_end(checked, None)
        arrays = [checked] if isinstance(checked, np.ndarray) else [u.frames for u in checked]
        return em.LocalFrames(arrays, self.n_jobs)

    def _start(
        self, frames: em.Frames, mean: np.ndarray, variance: np.ndarray, rng: np.random.Generator
    ) -> Mixture:
        n_components = min(self.n_components, frames.shape[0])
        shape = (n_components, frames.shape[1])
        # A mean that started on an outlier would keep it alone. So each starts only halfway from
        # the centre to a random frame.
        start = {
            "weights_init": np.full(n_components, 1 / n_components),
            "means_init": (frames.take(em.sample_rows(frames, n_components, rng)) + mean) / 2,
            "precisions_init": np.ones(shape) / variance,
        }
        for name, default in start.items():
            if getattr(self, name) is not None:
                start[name] = given = np.array(getattr(self, name), float)
                in_range = np.isfinite(given) & ((given > 0) | (name == "means_init"))
                if given.shape != default.shape or not in_range.all():
                    sign = "" if name == "means_init" else "positive, "
                    raise ValueError(f"{name} must be {sign}finite and of shape {default.shape}.")
        weights, means, precisions = start.values()
        return Mixture(weights / weights.sum(), means.astype(float), 1 / precisions)
