"""The plainest speaker model of embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES

_CLAIMS_AT_ONCE = 4096


def embeddings_of(utterances: Sequence[Utterance]) -> np.ndarray:
    """Return a row for each utterance: its one frame, or the mean of several; zeros for none."""
    return np.array([own.frames.sum(axis=0, dtype=float) / max(len(own), 1) for own in utterances])


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length one; a row of zeros stays."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def paired_products(
    left: np.ndarray, right: np.ndarray, left_of: np.ndarray, right_of: np.ndarray
) -> np.ndarray:
    """Return the dot product of each listed pair of rows, without forming all pairs."""
    parts = (
        slice(start, start + _CLAIMS_AT_ONCE) for start in range(0, len(left_of), _CLAIMS_AT_ONCE)
    )
    return np.concatenate(
        [np.einsum("nd,nd->n", left[left_of[own]], right[right_of[own]]) for own in parts]
    )


class CosineScorer(SpeakerModel):
    """Score an embedding by its cosine to the mean of the enrolled ones.

    It takes any table with an embedding in each row, such as your own x-vectors, or follows
    `SpeakerEmbeddings` or `IVectorTransformer`. Each is scaled to length one before the mean.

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

    def make_model(self, utterances: list[Utterance]) -> np.ndarray:
        """Average the directions of the embeddings."""
        return unit_length(unit_length(embeddings_of(utterances)).sum(axis=0))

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
            unit_length(embeddings_of(data)),
        )
        return paired_products(models, tests, label_of, utterance_of)[:, None]
