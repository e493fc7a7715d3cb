"""What the speaker models of embeddings share: tables as input, and scores as dot products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import check_features

type Embeddings = Sequence[Utterance] | np.ndarray

# From here on one matrix product is quicker than a row at a time. It rounds the last bit
# differently.
_MANY_PAIRS = 100_000


def embeddings_of(data: Embeddings) -> np.ndarray:
    """Return a row for each utterance: its one frame, or the mean of several; zeros for none."""
    if isinstance(data, np.ndarray):
        return np.asarray(data, float)
    return np.array([own.frames.sum(axis=0, dtype=float) / max(len(own), 1) for own in data])


def is_spoken(data: Embeddings) -> np.ndarray:
    """Tell which utterances have an embedding."""
    if isinstance(data, np.ndarray):
        return np.ones(len(data), bool)
    return np.array([len(own) > 0 for own in data])


def sums_of(
    rows: np.ndarray, counted: np.ndarray, groups: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of the `counted` rows in each group of positions, and their number."""
    order, sizes = np.concatenate(groups), np.fromiter(map(len, groups), int)
    group_of = np.repeat(np.arange(len(groups)), sizes)[counted[order]]
    sums = np.zeros((len(groups), rows.shape[1]))
    _add_rows(rows, order[counted[order]], group_of, sums)
    return sums, np.bincount(group_of, minlength=len(groups))


@kernel
def _add_rows(rows: np.ndarray, chosen: np.ndarray, group_of: np.ndarray, sums: np.ndarray) -> None:
    for n in range(len(chosen)):
        row, summed = rows[chosen[n]], sums[group_of[n]]
        for d in range(len(row)):
            summed[d] += row[d]


def all_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``left @ right.T``."""
    if len(left) * len(right) < _MANY_PAIRS:
        pairs = np.divmod(np.arange(len(left) * len(right)), len(right))
        return _listed_products(left, right, *pairs).reshape(len(left), len(right))
    with single_threaded_blas():
        return left @ right.T


@kernel
def _listed_products(
    left: np.ndarray, right: np.ndarray, left_of: np.ndarray, right_of: np.ndarray
) -> np.ndarray:
    products = np.empty(len(left_of))
    for n in range(len(products)):
        one, other, summed = left[left_of[n]], right[right_of[n]], 0.0
        for d in range(len(one)):
            summed += one[d] * other[d]
        products[n] = summed
    return products


class EmbeddingModel(SpeakerModel):
    """A speaker model whose score is the dot product of a row for each side."""

    def check_input(self, X: Any, *, reset: bool) -> Embeddings:
        """Keep a table as it is, since an utterance for each row would take most of the time."""
        return check_features(self, X, reset=reset, allow_silence=True)

    def factors(self, data: Embeddings, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each utterance and for each model, whose dot product is their score."""
        raise NotImplementedError(f"{type(self).__name__} must implement factors.")

    def score_claims(
        self, data: Embeddings, labels: list[Any], utterance_of: np.ndarray, label_of: np.ndarray
    ) -> np.ndarray:
        """Score the listed pairs."""
        tests, models = self._factors(data, labels)
        if len(label_of) < max(len(tests) * len(models) / 2, _MANY_PAIRS):
            return _listed_products(tests, models, utterance_of, label_of)[:, None]
        return all_products(tests, models)[utterance_of, label_of, None]

    def _score_all(self, data: Embeddings, labels: list[Any]) -> np.ndarray:
        scores = all_products(*self._factors(data, labels))
        scores[~is_spoken(data)] = self.no_speech_score
        return scores[..., None]

    def _factors(self, data: Embeddings, labels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        tests, models = self.factors(data, np.array([self.models_[own] for own in labels]))
        if models.shape[1] != tests.shape[1]:  # The kernel takes that on trust.
            raise ValueError(f"The models have {models.shape[1]} features, and X {tests.shape[1]}.")
        return tests, models
