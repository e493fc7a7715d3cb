"""Probabilistic LDA in its two-covariance form (Ioffe 2006).

An embedding is a speaker's point plus a session's noise, both Gaussian. One linear map makes the
noise white and the speakers' covariance diagonal, so that each dimension is scored alone.
"""

from typing import Any

import numpy as np
import scipy.linalg

from sklearn_tdsv._base.batches import group_positions, unit_rows
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.parameters import COUNT, FRACTION
from sklearn_tdsv._base.utterance import fingerprint
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES, label_codes
from sklearn_tdsv._embedding.embedding_model import (
    EmbeddingModel,
    Embeddings,
    all_products,
    embeddings_of,
    is_spoken,
    sums_of,
)

_LEAST_VARIANCE = 1e-6  # Of the noise in any direction, as a share of the mean total variance.


def fit_covariances(
    rows: np.ndarray, groups: list[np.ndarray], n_iter: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariances between and within speakers, of centred rows, by EM."""
    counts, means = (
        np.array([[len(own)] for own in groups]),
        np.array([rows[own].mean(axis=0) for own in groups]),
    )
    scatter = rows.T @ rows - (counts * means).T @ means
    floor = _LEAST_VARIANCE * (rows.var(axis=0).mean() or 1) * np.eye(rows.shape[1])
    between, within = means.T @ means / len(groups), scatter / len(rows) + floor
    for _ in range(n_iter):
        ratios, forth = scipy.linalg.eigh(between, within)
        ratios, back = np.maximum(ratios, 0), forth.T @ within
        # The posterior of each speaker's point, in the dimensions that are independent.
        variances = ratios / (1 + counts * ratios)
        points = (counts * variances * (means @ forth)) @ back
        between = (points.T @ points + back.T * variances.sum(axis=0) @ back) / len(groups)
        noise = (counts * (means - points)).T @ (means - points) + back.T * (
            counts * variances
        ).sum(axis=0) @ back
        within = (scatter + noise) / len(rows) + floor
    return between, within


class PLDAScorer(EmbeddingModel):
    """Score embeddings by the log-likelihood ratio of probabilistic LDA.

    It takes any table with an embedding in each row, such as your own x-vectors, or follows
    `SpeakerEmbeddings` or `IVectorTransformer`. Call `fit_background` with other people's labelled
    embeddings, and then `enroll`. `fit` learns from the enrolled speakers themselves. Several takes
    count as that many sessions, and not as their mean.

    Parameters
    ----------
    n_components : int, default=None
        Keep only this many of the directions in which speakers differ most.
    normalize_length : bool, default=True
        Scale each embedding to length one, after taking off the background's mean.
    shrinkage : float, default=0.1
        How far both covariances move towards a sphere. A background with fewer speakers than
        dimensions needs some; 0 is the maximum likelihood.
    n_iter : int, default=10
        Steps of EM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    between_, within_ : ndarray of shape (n_features, n_features)
        The covariances of speakers and of sessions.
    n_features_in_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = rng.normal(size=(50, 8)).repeat(4, axis=0) + rng.normal(0, 0.1, (200, 8))
    >>> scorer = PLDAScorer().fit_background(table[8:], np.arange(192) // 4)
    >>> scorer.enroll(table[:3], ["alice"] * 3).transform(table[3:5]).ravel() > 0
    array([ True, False])
    """

    _parameter_constraints: dict = {
        "n_components": [COUNT, None],
        "normalize_length": ["boolean"],
        "shrinkage": [FRACTION],
        "n_iter": [COUNT],
    }
    part_names = ("plda",)
    stored_attributes = ("mean_", "centre_", "between_", "within_", *INPUT_ATTRIBUTES)
    no_speech_score = -1e12  # A ratio has no lower bound.

    def __init__(
        self,
        n_components: int | None = None,
        *,
        normalize_length: bool = True,
        shrinkage: float = 0.1,
        n_iter: int = 10,
    ) -> None:
        self.n_components = n_components
        self.normalize_length = normalize_length
        self.shrinkage = shrinkage
        self.n_iter = n_iter

    def learn_background(self, data: Embeddings, speakers: np.ndarray | None) -> None:
        """Estimate the two covariances."""
        codes = label_codes(speakers, "speakers", len(data))
        used = np.flatnonzero((codes >= 0) & is_spoken(data))
        groups = group_positions(codes[used])[1]
        if not 1 < len(groups) < len(used):
            raise ValueError(
                "PLDA needs the labels of two or more speakers, some with more than one sample."
            )
        rows = embeddings_of(data)[used]
        self.mean_ = rows.mean(axis=0)
        self.centre_ = (rows := self._normalized(rows)).mean(axis=0)
        with single_threaded_blas():
            self.between_, self.within_ = (
                (1 - self.shrinkage) * own
                + self.shrinkage * np.trace(own) / len(own) * np.eye(len(own))
                for own in fit_covariances(rows - self.centre_, groups, self.n_iter)
            )
            self.restore()

    def restore(self) -> None:
        """Derive the map to independent dimensions, and a fingerprint."""
        ratios, forth = scipy.linalg.eigh(self.between_, self.within_)
        self.ratios_ = np.maximum(ratios[::-1][: self.n_components], 0)
        self.projection_ = np.ascontiguousarray(forth.T[::-1][: self.n_components])
        self.fingerprint_ = fingerprint(self.mean_, self.between_, self.within_)

    def make_models(self, data: Embeddings, positions: dict[Any, np.ndarray]) -> np.ndarray:
        """Return each model's number of takes, then its score as the factors of ``[1, x]``."""
        sums, counts = sums_of(self._projected(data), is_spoken(data), list(positions.values()))
        distinct, kind_of = np.unique(counts, return_inverse=True)
        variances = self._variances(distinct)
        models = np.empty((len(sums), 2 + sums.shape[1]))
        means = np.multiply(sums, variances[kind_of], out=sums)
        slopes = np.divide(means, (1 + variances)[kind_of], out=models[:, 2:])
        spreads = np.log((1 + self.ratios_) / (1 + variances)).sum(axis=1)
        models[:, 0], models[:, 1] = counts, (spreads[kind_of] - np.vecdot(means, slopes)) / 2
        return models

    def factors(self, data: Embeddings, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add the quadratic term. It is the same for all models with as many takes."""
        counts, points = np.unique(models[:, 0]), self._projected(data)
        curvatures = (1 / (1 + self.ratios_) - 1 / (1 + self._variances(counts))) / 2
        quadratic = all_products(points**2, curvatures)
        tests = np.column_stack([np.ones(len(points)), points, quadratic])
        return tests, np.column_stack([models[:, 1:], models[:, :1] == counts])

    def _variances(self, n_takes: np.ndarray) -> np.ndarray:
        """Return those of a speaker's point, given so many takes."""
        return self.ratios_ / (1 + np.outer(n_takes, self.ratios_))

    def _normalized(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(rows - self.mean_) if self.normalize_length else rows - self.mean_

    def _projected(self, data: Embeddings) -> np.ndarray:
        return all_products(self._normalized(embeddings_of(data)) - self.centre_, self.projection_)
