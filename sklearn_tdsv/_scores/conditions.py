"""Facts about an enrollment, as columns beside the scores of a fusion."""

from typing import Any

import numpy as np

from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance, takes_among
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES


class EnrollmentCondition(SpeakerModel):
    """Give each trial a fact about its takes in place of a score, for a fusion to cluster on.

    The best weight of a score may depend on how long the phrase is, or on its bandwidth. The fact
    is of the takes alone, so whoever attempts cannot choose the cluster that decides.

    Parameters
    ----------
    name : str, default="length"
        "length" is the number of frames, each counted by its weight. Any other name is that of a
        column of the utterances, such as the "bandwidth" that `SpeakerEmbeddings` gives.
    bounds : (float, float), default=None
        The least and the greatest value to give.

    Examples
    --------
    >>> takes = [np.zeros((30, 2)), np.zeros((40, 2))]
    >>> EnrollmentCondition().enroll(takes, ["alice"] * 2).transform([np.ones((5, 2))])
    array([[35.]])
    """

    _parameter_constraints: dict = {"name": [str], "bounds": [tuple, list, None]}
    part_names = ("condition",)
    stored_attributes = INPUT_ATTRIBUTES
    allows_for_enrollment_size = True
    is_evidence = False

    def __init__(self, name: str = "length", bounds: Any = None) -> None:
        self.name = name
        self.bounds = bounds

    def make_model(self, utterances: list[Utterance]) -> float:
        """Average the fact over the takes."""
        mean = np.mean(list(map(self._value, takes_among(utterances))))
        return float(np.clip(mean, *self.bounds) if self.bounds else mean)

    def score_claims(
        self, data: Any, labels: list[Any], utterance_of: np.ndarray, label_of: np.ndarray
    ) -> np.ndarray:
        """Return the claimed model's value, whatever the attempt."""
        return np.array([self.models_[own] for own in labels])[label_of, None]

    def _value(self, take: Utterance) -> float:
        if self.name == "length":
            return len(take) if take.weights is None else float(take.weights.sum())
        if self.name not in take.columns:
            raise ValueError(f"The utterances have no column {self.name!r}: {list(take.columns)}.")
        return float(take.columns[self.name].mean())
