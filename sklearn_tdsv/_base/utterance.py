"""Feature items, their validation, and the packed form that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Utterance:
    """The feature frames of one recording, with what else is known about it.

    Parameters
    ----------
    frames : ndarray of shape (n_frames, n_features)
        The features. ``np.asarray(utterance)`` returns them.
    sync_points : sequence of int, default=()
        The first frame of each word but the first.
    free_speech : bool, default=False
        True for enrollment speech that is not the pass-phrase.

    Examples
    --------
    >>> len(Utterance(np.zeros((80, 57)), sync_points=[30, 55]))
    80
    """

    frames: np.ndarray
    sync_points: Sequence[int] = ()
    free_speech: bool = False

    def __len__(self) -> int:
        return len(self.frames)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.frames, dtype=dtype, copy=copy)


def is_free_speech(item: Any) -> bool:
    """Read the mark from an item of any kind."""
    return bool(getattr(item, "free_speech", False))
