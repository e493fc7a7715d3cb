"""The plainest speaker model of embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._base.parameters import one_of
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES

# From here on, if most pairs are listed, one matrix product is quicker. It rounds the last bit
# differently.
_MANY_PAIRS = 100_000


def embeddings_of(utterances: Sequence[Utterance]) -> np.ndarray:
    """Return a row for each utterance: its one frame, or the mean of several; zeros for none."""
    return np.array([own.frames.sum(axis=0, dtype=float) / max(len(own), 1) for own in utterances])


def paired_products(
    left: np.ndarray, right: np.ndarray, left_of: np.ndarray, right_of: np.ndarray
) -> np.ndarray:
    """Return the dot product of each listed pair of rows."""
    if len(left_of) < max(len(left) * len(right) / 2, _MANY_PAIRS):
        return _listed_products(left, right, left_of, right_of)
    with single_threaded_blas():
        return (right @ left.T)[right_of, left_of]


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


class CosineScorer(SpeakerModel):
    """Score an embedding by its cosine to the mean of the enrolled ones.

    It takes any table with an embedding in each row, such as your own x-vectors, or follows
    `SpeakerEmbeddings` or `IVectorTransformer`. Each is scaled to length one before the mean.

    Parameters
    ----------
    average : {"embeddings", "scores"}, default="embeddings"
        With "scores" it is the mean of the cosines to the takes. Impostors then score no higher
        when more takes are enrolled, so one threshold suits any number.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    n_features_in_ : int

    Examples
    --------
    >>> scorer = CosineScorer().enroll([[2.0, 0.0], [0.0, 1.0]], ["alice", "bob"])
    >>> scorer.transform([[3.0, 4.0]])
    array([[0.6, 0.8]])
    """

    part_names = ("cosine",)
    stored_attributes = INPUT_ATTRIBUTES
    no_speech_score = -2.0
    _parameter_constraints: dict = {"average": [one_of("embeddings", "scores")]}

    def __init__(self, average: str = "embeddings") -> None:
        self.average = average

    @property
    def allows_for_enrollment_size(self) -> bool:  # type: ignore[override]
        """Whether the scores are averaged."""
        return self.average == "scores"

    def make_model(self, utterances: list[Utterance]) -> np.ndarray:
        """Average the directions of the embeddings."""
        mean = unit_rows(embeddings_of(utterances)).mean(axis=0)
        return mean if self.average == "scores" else unit_rows(mean)

    def score_claims(
        self,
        data: list[Utterance],
        labels: list[Any],
        utterance_of: np.ndarray,
        label_of: np.ndarray,
    ) -> np.ndarray:
        """Compute the cosines."""
        models, tests = (
            np.array([self.models_[own] for own in labels]),
            unit_rows(embeddings_of(data)),
        )
        if models.shape[1] != tests.shape[1]:  # The kernel takes that on trust.
            raise ValueError(f"The models have {models.shape[1]} features, and X {tests.shape[1]}.")
        return paired_products(models, tests, label_of, utterance_of)[:, None]
