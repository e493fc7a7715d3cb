"""An item of audio, before it is decoded."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_tdsv._base.errors import AudioError


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio, with what else is known about it.

    Parameters
    ----------
    source : path, bytes, binary file or (samples, sample_rate)
        Integer samples are scaled by their type. Channels may be on either axis.
        An open file is read at once, from its start.
    sync_points : sequence of float, default=()
        Word boundaries inside the phrase, in seconds from the start of the segment.
    free_speech : bool, default=False
        True for enrollment speech that is not the pass-phrase.
    format : str, default=None
        A suffix or media type, such as ``"webm"`` or ``"audio/mp4"``. Needed only for these two
        formats, where the source has no suffix.
    segment : (float, float), default=None
        The part to use, as start and end in seconds.

    Examples
    --------
    >>> Recording("take.wav", sync_points=[0.6, 1.3]).sync_points
    (0.6, 1.3)
    """

    source: Any
    sync_points: Sequence[float] = ()
    free_speech: bool = False
    format: str | None = None
    segment: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "sync_points", tuple(map(float, self.sync_points)))
        if hasattr(self.source, "read"):
            object.__setattr__(self, "source", Upload.of(self.source))
        elif isinstance(self.source, bytes | bytearray | memoryview):
            object.__setattr__(self, "source", Upload(bytes(self.source), ""))

    @property
    def name(self) -> str:
        """The file's name; empty for an array or bytes."""
        if isinstance(self.source, Upload):
            return self.source.name
        return os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else ""


@dataclass(frozen=True)
class Upload:
    """The bytes of a file that was given open, or with no path."""

    data: bytes
    name: str

    @classmethod
    def of(cls, file: Any) -> "Upload":
        """Read an open file from its start."""
        name = file.name if isinstance(getattr(file, "name", None), str) else ""
        if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
            raise AudioError({0: f"{name or 'A file'} is closed or open as text; use mode 'rb'"})
        if getattr(file, "seekable", bool)():
            file.seek(0)
        return cls(file.read(), name)


def as_recording(item: Any) -> Recording:
    """Wrap a bare source."""
    return item if isinstance(item, Recording) else Recording(item)


def is_waveform(item: Any) -> bool:
    """Tell whether an item is a pair of samples and a rate."""
    return (
        isinstance(item, tuple | list)
        and len(item) == 2
        and isinstance(item[1], Real)
        and not isinstance(item[0], Real)
    )


def is_audio(item: Any) -> bool:
    """Tell one audio item from features, or from a batch."""
    kinds = (Recording, str, os.PathLike, bytes, bytearray, memoryview)
    return isinstance(item, kinds) or hasattr(item, "read") or is_waveform(item)


def content_digest(recording: Recording) -> bytes:
    """Hash the sound a recording holds, whatever its file is called."""
    source = recording.source
    if isinstance(source, Upload):
        return hashlib.sha256(source.data).digest()
    if is_waveform(source):
        samples = np.ascontiguousarray(source[0])
        digest = hashlib.sha256(repr((samples.dtype, samples.shape, source[1])).encode())
        digest.update(samples.data)
        return digest.digest()
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
