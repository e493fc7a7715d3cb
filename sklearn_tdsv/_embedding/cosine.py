"""The plainest speaker model of embeddings."""

from typing import Any

import numpy as np

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.parameters import one_of
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES
from sklearn_tdsv._embedding.embedding_model import (
    EmbeddingModel,
    Embeddings,
    embeddings_of,
    is_spoken,
    sums_of,
)


class CosineScorer(EmbeddingModel):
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

    def make_models(self, data: Embeddings, positions: dict[Any, np.ndarray]) -> np.ndarray:
        """Average the directions of each model's embeddings."""
        directions = unit_rows(embeddings_of(data))
        sums, counts = sums_of(directions, is_spoken(data), list(positions.values()))
        return sums / counts.clip(1)[:, None] if self.average == "scores" else unit_rows(sums)

    def factors(self, data: Embeddings, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale the embeddings to length one."""
        return unit_rows(embeddings_of(data)), models
