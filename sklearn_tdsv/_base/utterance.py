"""The one kind of utterance, and the mark of the front end that made it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from sklearn_tdsv._base.errors import UtteranceError


def fingerprint(*parts: Any) -> str:
    """Name some arrays and plain values, in the same way on every machine and in every release."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.astype("<f4").tobytes())
        else:
            digest.update(repr(float(part) if isinstance(part, Real) else str(part)).encode())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Provenance:
    """The fitted steps that made an utterance. Those with one `key` make frames that compare."""

    key: str
    steps: tuple[Any, ...] = field(default=(), compare=False, repr=False)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # `clone` copies a cohort item by item, and must not copy the steps each time.


@dataclass(frozen=True, eq=False)
class Utterance:
    """The feature frames of one recording, with what else is known about it.

    Every front end makes these, and every speaker model reads them. An embedding is an utterance
    of one frame.

    Parameters
    ----------
    frames : ndarray of shape (n_frames, n_features)
        The features. ``np.asarray(utterance)`` returns them.
    sync_points : sequence of int, default=()
        The first frame of each word but the first.
    free_speech : bool, default=False
        True for enrollment speech that is not the pass-phrase.
    weights : ndarray of shape (n_frames,), default=None
        How much each frame should count, for the models that weigh frames.
    times : ndarray of shape (n_frames,), default=None
        The middle of each frame, in seconds from the start of the recording.
    columns : dict of str to ndarray, default={}
        Further named values, with one row for each frame.
    front_end : object, default=None
        Set by the front end, so that a model can refuse the utterances of another one. An
        utterance without it is taken on trust.

    Examples
    --------
    >>> len(Utterance(np.zeros((80, 57)), sync_points=[30, 55]))
    80
    """

    frames: np.ndarray
    sync_points: Sequence[int] = ()
    free_speech: bool = False
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    front_end: Provenance | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.frames, dtype=dtype, copy=copy)


def thinned(utterance: Utterance, stride: int) -> Utterance:
    """Keep every `stride`-th frame."""
    weights, times = utterance.weights, utterance.times
    return replace(
        utterance,
        frames=utterance.frames[::stride],
        sync_points=tuple(-(-point // stride) for point in utterance.sync_points),
        weights=None if weights is None else weights[::stride],
        times=None if times is None else times[::stride],
        columns={name: column[::stride] for name, column in utterance.columns.items()},
    )


def is_free_speech(item: Any) -> bool:
    """Read the mark from an item of any kind."""
    return bool(getattr(item, "free_speech", False))


def takes_among(speech: Sequence[Utterance], label: Any = None) -> list[Utterance]:
    """Leave the free speech out of a model's speech, and refuse a model that has nothing else."""
    if takes := [own for own in speech if not own.free_speech]:
        return takes
    model = "A model" if label is None else f"Model {label!r}"
    raise ValueError(f"{model} has only free speech; it needs a pass-phrase take.")


def check_front_end(batch: Any, expected: Provenance | None) -> Provenance | None:
    """Refuse utterances of another front end than `expected` or each other's; return that one."""
    for position, item in enumerate(batch if isinstance(batch, list) else [batch]):
        found = getattr(item, "front_end", None)
        if expected is None:
            expected = found
        elif found is not None and found != expected:
            raise UtteranceError(
                position,
                f"comes from another front end: {found.key}, where {expected.key} is expected. "
                "Pass all speech through the same fitted steps",
            )
    return expected


def are_copies(first: Utterance, second: Utterance) -> bool:
    """Tell whether two utterances are one recording, as far as storing it may have changed it."""
    if first.frames.shape != second.frames.shape:
        return False
    return bool(
        np.abs(first.frames - second.frames).max() <= 0.01 * np.ptp(first.frames, axis=0).max()
    )
