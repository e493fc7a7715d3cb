"""Utterances joined into one array, as kernels read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_tdsv._base.batches import offsets_of
from sklearn_tdsv._base.utterance import Provenance, Utterance, check_front_end


@dataclass(frozen=True, eq=False, repr=False)
class PackedUtterances:
    """Validated utterances, joined into one float32 array."""

    frames: np.ndarray
    offsets: np.ndarray
    sync_points: list[Sequence[int]]
    free_speech: np.ndarray
    is_table: bool
    front_end: Provenance | None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Utterance]:
        return map(self.utterance, range(len(self)))

    def utterance(self, position: int) -> Utterance:
        """Return a view of one utterance."""
        frames = self.frames[self.offsets[position] : self.offsets[position + 1]]
        return Utterance(
            frames,
            self.sync_points[position],
            bool(self.free_speech[position]),
            front_end=self.front_end,
        )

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


def pack(checked: list[Utterance] | np.ndarray) -> PackedUtterances:
    """Join what `check_features` returned."""
    if isinstance(checked, np.ndarray):
        n_rows = len(checked)
        frames = np.ascontiguousarray(checked, np.float32)
        return PackedUtterances(
            frames, np.arange(n_rows + 1), [()] * n_rows, np.zeros(n_rows, bool), True, None
        )
    frames = np.concatenate([utterance.frames for utterance in checked], dtype=np.float32)
    return PackedUtterances(
        np.ascontiguousarray(frames),
        offsets_of(checked),
        [utterance.sync_points for utterance in checked],
        np.array([utterance.free_speech for utterance in checked]),
        False,
        check_front_end(checked, None),
    )


def take_items(batch: Any, positions: np.ndarray) -> Any:
    """Select from a list of utterances, or from a container and keep its UBM."""
    is_indexed = hasattr(batch, "shape") and not isinstance(batch, list)
    return batch[positions] if is_indexed else [batch[at] for at in positions]
