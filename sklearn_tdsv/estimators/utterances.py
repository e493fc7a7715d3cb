"""Feature items, their validation, and the packed form that kernels read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_tdsv.core.audio import is_audio
from sklearn_tdsv.core.em import MAX_MAGNITUDE
from sklearn_tdsv.core.gmm import Mixture, TopComponents, supervector
from sklearn_tdsv.core.parallel import map_items, offsets_of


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


def is_missing(label: Any) -> bool:
    """Recognise None, "", NaN and pandas' NA."""
    return label is None or str(label) in ("", "<NA>") or label != label


def as_items(X: Any, what: str = "X") -> list[Any]:
    """List a batch; refuse one item given in its place."""
    if is_audio(X) or isinstance(X, Utterance) or not hasattr(X, "__iter__"):
        raise ValueError(
            f"{what} must be a sequence with one item per utterance; pass [x] for one."
        )
    if hasattr(X, "columns"):
        raise ValueError(f"{what} is a data frame; pass one column of it, such as frame['path'].")
    return list(X)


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


def _check_utterance(item: Any, position: int, n_features: int | None) -> Utterance:
    name = f"Utterance {position}"
    if is_audio(item):
        raise ValueError(f"{name} is audio, not features; put CepstralFeatures before this step.")
    try:
        frames = np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length.") from error
    if frames.ndim != 2 or not frames.size or frames.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must be real numbers of shape (n_frames, n_features), with at least one of "
            f"each; it is {frames.dtype} of shape {frames.shape}."
        )
    if n_features not in (None, frames.shape[1]):
        raise ValueError(f"{name} has {frames.shape[1]} features, where {n_features} are expected.")
    if not -MAX_MAGNITUDE <= float(frames.min()) <= float(frames.max()) <= MAX_MAGNITUDE:
        raise ValueError(f"{name} contains NaN, infinity or a value beyond {MAX_MAGNITUDE:g}.")
    points = list(getattr(item, "sync_points", ()))
    if not all(0 <= p <= len(frames) and p == int(p) for p in points) or points != sorted(points):
        raise ValueError(
            f"{name} has sync points {points}; they must be rising frame indices up to "
            f"{len(frames)}."
        )
    return Utterance(frames, tuple(map(int, points)), is_free_speech(item))


def check_features(
    estimator: BaseEstimator, X: Any, *, reset: bool
) -> list[Utterance] | np.ndarray:
    """Validate X, and return its utterances or, for a plain table, that table, with no copy."""
    if isinstance(X, PackedUtterances):
        X = X.frames if X.is_table else X
    if isinstance(X, PackedUtterances) or _is_sequence_of_utterances(X):
        n_features = None if reset else estimator.n_features_in_
        utterances = []
        for position, item in enumerate(as_items(X)):
            utterances.append(_check_utterance(item, position, n_features))
            n_features = utterances[-1].frames.shape[1]
        if not utterances:
            raise ValueError("X holds no utterance.")
        if reset:
            estimator.n_features_in_, estimator._takes_tables = n_features, False
        return utterances
    if isinstance(X, Sequence) and not len(X):
        raise ValueError("X holds no utterance.")
    if not (reset or estimator._takes_tables):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on a sequence of utterances, so a bare 2-D "
            "array would be read as one utterance per row. Pass [x] for one utterance."
        )
    table = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    if not -MAX_MAGNITUDE <= float(table.min()) <= float(table.max()) <= MAX_MAGNITUDE:
        row = np.argmin((np.abs(table) <= MAX_MAGNITUDE).all(axis=1))
        raise ValueError(f"Row {row} contains NaN, infinity or a value beyond {MAX_MAGNITUDE:g}.")
    if reset:
        estimator._takes_tables = True
    return table


@dataclass(frozen=True, eq=False, repr=False)
class PackedUtterances:
    """Validated utterances, joined into one float32 array."""

    frames: np.ndarray
    offsets: np.ndarray
    sync_points: list[Sequence[int]]
    free_speech: np.ndarray
    is_table: bool

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Utterance]:
        return map(self.utterance, range(len(self)))

    def utterance(self, position: int) -> Utterance:
        """Return a view of one utterance."""
        frames = self.frames[self.offsets[position] : self.offsets[position + 1]]
        return Utterance(frames, self.sync_points[position], bool(self.free_speech[position]))

    def take(self, positions: np.ndarray) -> Self:
        """Select utterances; consecutive ones share memory with this batch."""
        lengths = self.offsets[positions + 1] - self.offsets[positions]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows: slice | np.ndarray
        if len(positions) == 1 or (len(positions) and (np.diff(positions) == 1).all()):
            rows = slice(self.offsets[positions[0]], self.offsets[positions[-1] + 1])
        else:
            rows = np.arange(offsets[-1]) + np.repeat(
                self.offsets[positions] - offsets[:-1], lengths
            )
        return replace(
            self,
            offsets=offsets,
            sync_points=[self.sync_points[position] for position in positions],
            free_speech=self.free_speech[positions],
            **self._by_frame(rows),
        )

    def _by_frame(self, rows: slice | np.ndarray) -> dict[str, Any]:
        return {"frames": self.frames[rows]}


def take_items(batch: Any, positions: np.ndarray) -> Any:
    """Select from a list of utterances, or from a container and keep its UBM."""
    return batch[positions] if isinstance(batch, UBMUtterances) else [batch[at] for at in positions]


def pack(checked: list[Utterance] | np.ndarray) -> PackedUtterances:
    """Join what `check_features` returned."""
    if isinstance(checked, np.ndarray):
        n_rows = len(checked)
        frames = np.ascontiguousarray(checked, np.float32)
        return PackedUtterances(
            frames, np.arange(n_rows + 1), [()] * n_rows, np.zeros(n_rows, bool), True
        )
    frames = np.concatenate([utterance.frames for utterance in checked], dtype=np.float32)
    return PackedUtterances(
        np.ascontiguousarray(frames),
        offsets_of(checked),
        [utterance.sync_points for utterance in checked],
        np.array([utterance.free_speech for utterance in checked]),
        False,
    )


@dataclass(frozen=True, eq=False, repr=False)
class UBMUtterances(PackedUtterances):
    """What `UBMTransformer.transform` returns: utterances, their UBM and their top components.

    Speaker models read it as it is. To anything else it is a table: ``np.asarray`` gives one
    supervector per utterance. Iterating or indexing with an integer gives `Utterance` items, and
    any other index gives a smaller container. It is no ndarray subclass, because `joblib.hash`
    would then ignore the utterances.
    """

    ubm: Mixture
    top: TopComponents
    relevance_factor: float
    dtype = np.dtype(np.float64)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table of supervectors."""
        return len(self), self.ubm.means.size

    def __repr__(self) -> str:
        return f"<UBMUtterances: {len(self)} utterances, {len(self.ubm.weights)} components>"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            if any(part is not Ellipsis and repr(part) != repr(slice(None)) for part in key[1:]):
                return np.asarray(self)[key]
            key = key[0]
        positions = np.arange(len(self))[key]
        return self.take(positions) if positions.ndim else self.utterance(int(positions))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Supervectors are computed on request, so they cannot be viewed.")
        table = np.empty(self.shape, dtype or self.dtype)
        rows = map_items(self._supervector, range(len(self)), n_jobs=None)
        return np.stack(rows, out=table) if rows else table

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        # The wrapper that scikit-learn gives to NumPy arrays, so that the two count as one kind.
        return import_module("sklearn.externals.array_api_compat.numpy")

    def _supervector(self, position: int) -> np.ndarray:
        return supervector(self.ubm, self.utterance(position).frames, self.relevance_factor)

    def _by_frame(self, rows: slice | np.ndarray) -> dict[str, Any]:
        return {**super()._by_frame(rows), "top": TopComponents(*(part[rows] for part in self.top))}
