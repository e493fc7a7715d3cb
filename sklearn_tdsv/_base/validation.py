"""Check batches of audio, of utterances and of labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.recording import Recording, as_recording, is_audio
from sklearn_tdsv._base.utterance import Utterance, is_free_speech

# What an estimator on utterances remembers of its first input.
INPUT_ATTRIBUTES = ("n_features_in_", "takes_tables_", "front_end_")
MAX_MAGNITUDE = 1e12  # A square over a variance must fit float32.


def is_missing(label: Any) -> bool:
    """Recognise None, "", NaN and pandas' NA."""
    return label is None or str(label) in ("", "<NA>") or label != label


def is_absent(audio: Any) -> bool:
    """Tell whether optional audio was left out. An array of it has no truth value."""
    return audio is None or (isinstance(audio, tuple | list) and not audio)


def as_items(X: Any, what: str = "X") -> list[Any]:
    """List a batch; refuse one item given in its place."""
    if is_audio(X) or isinstance(X, Utterance) or not hasattr(X, "__iter__"):
        raise ValueError(
            f"{what} must be a sequence with one item per utterance; pass [x] for one."
        )
    if hasattr(X, "columns"):
        if len(X.columns) == 1:  # As a ColumnTransformer gives it.
            return list(X[X.columns[0]])
        raise ValueError(f"{what} is a data frame; pass one column of it, such as frame['path'].")
    return list(X)


def _refuse_trials(X: Any) -> None:
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
    if is_list and len(X) and hasattr(X[0], "enrollment"):
        raise ValueError(
            "X holds trials, and this step takes utterances. Wrap the steps up to the speaker "
            "model in TrialScorer."
        )


def as_recordings(X: Any, what: str = "X") -> list[Recording]:
    """List a batch of audio."""
    if getattr(getattr(X, "dtype", None), "kind", "O") in "fiu":
        raise ValueError(f"{what} is a bare array; give a waveform as [(samples, sample_rate)].")
    _refuse_trials(items := as_items(X, what))
    recordings = list(map(as_recording, items))
    if not recordings:
        raise ValueError(f"{what} holds no recording.")
    return recordings


def label_codes(labels: Iterable[Any] | None, name: str, length: int) -> np.ndarray:
    """Give labels codes in order of appearance; a missing one (None, "" or NaN) is -1."""
    if labels is None:
        return np.full(length, -1)
    numbers: dict[Any, int] = {}
    codes = [
        -1 if is_missing(label) else numbers.setdefault(label, len(numbers))
        for label in as_items(labels, name)
    ]
    if len(codes) != length:
        raise ValueError(f"{name} has {len(codes)} labels for {length} utterances.")
    return np.array(codes, int)


def _is_sequence_of_utterances(X: Any) -> bool:
    if is_audio(X) or isinstance(X, Utterance) or getattr(X, "ndim", None) == 3:
        return True
    is_list = isinstance(X, Sequence) or (getattr(X, "ndim", None) == 1 and X.dtype == object)
    return is_list and any(
        isinstance(item, Utterance)
        or is_audio(item)
        or getattr(item, "ndim", 1) > 1
        or (isinstance(item, list) and bool(item) and hasattr(item[0], "__len__"))
        for item in X
    )


def _check_utterance(
    item: Any, position: int, n_features: int | None, allow_silence: bool
) -> Utterance:
    if is_audio(item):
        raise UtteranceError(
            position, "is audio, not features; put CepstralFeatures before this step"
        )
    try:
        frames = np.asarray(item)
    except ValueError as error:
        raise UtteranceError(position, "has rows of unequal length") from error
    is_utterance = isinstance(item, Utterance)
    if allow_silence and is_utterance and frames.ndim == 2 and not len(frames):
        return item
    if frames.ndim != 2 or not frames.size or frames.dtype.kind not in "fiub":
        raise UtteranceError(
            position,
            "must be real numbers of shape (n_frames, n_features), with at least one of "
            f"each; it is {frames.dtype} of shape {frames.shape}",
        )
    if n_features not in (None, frames.shape[1]):
        raise UtteranceError(
            position, f"has {frames.shape[1]} features, where {n_features} are expected"
        )
    if not -MAX_MAGNITUDE <= float(frames.min()) <= float(frames.max()) <= MAX_MAGNITUDE:
        raise UtteranceError(
            position, f"contains NaN, infinity or a value beyond {MAX_MAGNITUDE:g}"
        )
    points = list(getattr(item, "sync_points", ()))
    if not all(0 <= p <= len(frames) and p == int(p) for p in points) or points != sorted(points):
        raise UtteranceError(
            position,
            f"has sync points {points}; they must be rising frame indices up to {len(frames)}",
        )
    if is_utterance:
        return replace(item, frames=frames, sync_points=tuple(map(int, points)))
    return Utterance(frames, tuple(map(int, points)), is_free_speech(item))


def check_features(
    estimator: BaseEstimator, X: Any, *, reset: bool, allow_silence: bool = False
) -> list[Utterance] | np.ndarray:
    """Validate X, and return its utterances or, for a plain table, that table, with no copy."""
    _refuse_trials(X)
    if isinstance(X, PackedUtterances):
        X = X.frames if X.is_table else X
    if isinstance(X, PackedUtterances) or _is_sequence_of_utterances(X):
        n_features = None if reset else estimator.n_features_in_
        utterances = []
        for position, item in enumerate(as_items(X)):
            utterances.append(_check_utterance(item, position, n_features, allow_silence))
            n_features = utterances[-1].frames.shape[1]
        if not utterances:
            raise ValueError("X holds no utterance.")
        if reset:
            estimator.n_features_in_, estimator.takes_tables_ = n_features, False
        return utterances
    if isinstance(X, Sequence) and not len(X):
        raise ValueError("X holds no utterance.")
    if not (reset or estimator.takes_tables_):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on a sequence of utterances, so a bare 2-D "
            "array would be read as one utterance per row. Pass [x] for one utterance."
        )
    table = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    if not -MAX_MAGNITUDE <= float(table.min()) <= float(table.max()) <= MAX_MAGNITUDE:
        row = np.argmin((np.abs(table) <= MAX_MAGNITUDE).all(axis=1))
        raise ValueError(f"Row {row} contains NaN, infinity or a value beyond {MAX_MAGNITUDE:g}.")
    if reset:
        estimator.takes_tables_ = True
    return table


def as_utterances(batch: Any) -> list[Utterance]:
    """List what a step put out as utterances; each row of a table is one of a single frame."""
    items = np.asarray(batch) if hasattr(batch, "columns") else batch
    return [
        item if isinstance(item, Utterance) else Utterance(np.atleast_2d(item)) for item in items
    ]


def check_stored_array(array: np.ndarray, *shape: int | None) -> None:
    """Refuse an array, read from a file, that a kernel could not take; None is any length but 0."""
    fits = array.ndim == len(shape) and all(
        size == wanted or (wanted is None and size > 0)
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits or array.dtype != np.float32:
        raise ValueError("an array has the wrong shape or type")
    if array.size and not -MAX_MAGNITUDE < array.min() <= array.max() < MAX_MAGNITUDE:
        raise ValueError("an array holds values out of range")


class Labels(NamedTuple):
    """Codes for each recording of a background; -1 is unknown."""

    speakers: np.ndarray
    phrases: np.ndarray
    sessions: np.ndarray

    @classmethod
    def of(
        cls, n_recordings: int, speakers: Any = None, phrases: Any = None, sessions: Any = None
    ) -> Labels:
        """Give codes to labels of any type."""
        given = zip((speakers, phrases, sessions), cls._fields, strict=True)
        return cls(*(label_codes(values, name, n_recordings) for values, name in given))

    def take(self, rows: np.ndarray | slice) -> Labels:
        """Select some recordings."""
        return Labels(*(codes[rows] for codes in self))
