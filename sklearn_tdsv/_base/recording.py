"""An item of audio, before it is decoded."""

import hashlib
import inspect
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_tdsv._base.errors import AudioError

PCM_FORMATS = ("s16le", "s16be", "s24le", "s32le", "f32le", "u8", "mulaw", "alaw")
_PCM_ALIASES = {"pcm": "s16le", "ulaw": "mulaw", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio, with what else is known about it.

    Parameters
    ----------
    source : path, bytes, binary file or (samples, sample_rate)
        Integer samples are scaled by their type. Channels may be on either axis.
        An open file, or a web framework's upload, is read at once, from its start.
    sync_points : sequence of float, default=()
        Word boundaries inside the phrase, in seconds from the start of the segment.
    free_speech : bool, default=False
        True for enrollment speech that is not the pass-phrase.
    format : str, default=None
        For samples with no header: "s16le", "s16be", "s24le", "s32le", "f32le", "u8", "mulaw" or
        "alaw". Any other format is told from the content, whatever is said here.
    segment : (float, float), default=None
        The part to use, as start and end in seconds.
    channel : int, default=None
        The channel to use, counted from 0. By default all are mixed.
    sample_rate : int, default=None
        The rate of samples with no header.
    n_channels : int, default=1
        How many channels those interleave.

    Examples
    --------
    >>> Recording("take.wav", sync_points=[0.6, 1.3]).sync_points
    (0.6, 1.3)
    >>> from sklearn_tdsv import read_audio
    >>> read_audio(Recording(bytes([0, 64]), format="s16le", sample_rate=8000))
    (array([0.5], dtype=float32), 8000)
    """

    source: Any
    sync_points: Sequence[float] = ()
    free_speech: bool = False
    format: str | None = None
    segment: tuple[float, float] | None = None
    channel: int | None = None
    sample_rate: int | None = None
    n_channels: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "sync_points", tuple(map(float, self.sync_points)))
        for name, least in (("channel", 0), ("sample_rate", 1), ("n_channels", 1)):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and least <= int(value) < 2**31
            ):
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
        if bool(self.pcm_format) != bool(self.sample_rate):
            raise ValueError(
                "Samples with no header need both a sample_rate and a format, one of "
                f"{', '.join(PCM_FORMATS)}; any other audio needs neither."
            )
        if hasattr(self.source, "read"):
            object.__setattr__(self, "source", Upload.of(self.source))
        elif isinstance(self.source, bytes | bytearray | memoryview):
            object.__setattr__(self, "source", Upload(bytes(self.source), ""))

    @property
    def pcm_format(self) -> str | None:
        """The `format`, if it is one of samples with no header."""
        name = (self.format or "").lower().removeprefix("pcm_").replace("-", "")
        name = _PCM_ALIASES.get(name, name)
        return name if name in PCM_FORMATS else None

    @property
    def part(self) -> tuple[Any, ...]:
        """All that chooses the audio within the source."""
        return self.segment, self.channel, self.pcm_format, self.sample_rate, self.n_channels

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
    def of(cls, file: Any, most_bytes: int | None = None) -> Upload:
        """Read an open file, or the one inside an upload of Flask or Starlette, from its start."""
        names = (getattr(file, own, None) for own in ("filename", "name"))
        name = next((own for own in names if isinstance(own, str)), "")
        if inspect.iscoroutinefunction(file.read):
            if not hasattr(file, "file"):
                raise AudioError(
                    {0: f"{name or 'A file'} is asynchronous; pass `await file.read()`"}
                )
            file = file.file
        if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
            raise AudioError({0: f"{name or 'A file'} is closed or open as text; use mode 'rb'"})
        if getattr(file, "seekable", bool)():
            file.seek(0)
        if most_bytes is None:
            return cls(file.read(), name)
        # A pipe or a socket may give less than it is asked for.
        data = io.BytesIO()
        while data.write(file.read(1 << 20)):
            if data.tell() > most_bytes:
                raise AudioError(
                    {0: f"{name or 'A file'} is over the limit of {most_bytes >> 20} MiB"}
                )
        return cls(data.getvalue(), name)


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
