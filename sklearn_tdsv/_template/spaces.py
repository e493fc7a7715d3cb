"""The columns that the learned front end gives an utterance."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import as_items
from sklearn_tdsv._template.trajectories import N_INPUTS


class Space(NamedTuple):
    """Frames as unit vectors, and how close each lies to the background."""

    vectors: np.ndarray
    commonness: np.ndarray


class EmbeddedUtterance(Utterance):
    """An `Utterance` from `LearnedFeatures`, with its columns grouped by space.

    It holds nothing more than any utterance. There is one frame for each 20 ms of speech, and
    `frames` is the voice space. `weights` go from 1 for the loudest frames towards 0.

    Attributes
    ----------
    voice, phrase : Space
        The frames in the space that tells speakers apart, and in the one that tells words apart:
        ``vectors`` of shape (n_frames, n_dimensions) and ``commonness`` of shape (n_frames,).
    backward : ndarray of shape (n_frames, n_dimensions)
        The phrase vectors that the same frames would have if played backwards.
    """

    weights: np.ndarray

    @property
    def voice(self) -> Space:
        """The frames in the voice space."""
        return Space(self.frames, self.columns["voice_commonness"])

    @property
    def phrase(self) -> Space:
        """The frames in the phrase space."""
        return Space(self.columns["phrase"], self.columns["phrase_commonness"])

    @property
    def backward(self) -> np.ndarray:
        """The phrase vectors of the frames played backwards."""
        return self.columns["backward"]


def check_embedded(X: Any) -> list[EmbeddedUtterance]:
    """List a batch from `LearnedFeatures`. Kernels take the shapes of its columns on trust."""
    utterances = as_items(X)
    if not utterances:
        raise ValueError("X holds no utterance.")
    for position, item in enumerate(utterances):
        if not isinstance(item, Utterance) or "voice_commonness" not in item.columns:
            raise UtteranceError(
                position, "has no voice and phrase spaces; put LearnedFeatures before this step"
            )
        per_frame: list[Any] = [item.weights, item.columns["voice_commonness"]]
        if not item.free_speech or "phrase" in item.columns:  # Enrolled free speech has no words.
            per_frame.append(item.columns.get("phrase_commonness"))
            if np.shape(item.columns.get("phrase", ()))[:-1] != (len(item),):
                raise UtteranceError(position, "needs a phrase vector for each frame")
        if (
            any(np.shape(own) != (len(item),) for own in per_frame)
            or item.frames.shape[1:] != (N_INPUTS,)
            or any(len(column) != len(item) for column in item.columns.values())
        ):
            raise UtteranceError(
                position, "needs a voice vector, a weight and a row of each column for each frame"
            )
    return [
        item if isinstance(item, EmbeddedUtterance) else EmbeddedUtterance(**vars(item))
        for item in utterances
    ]
