"""Open audio of any kind as blocks of samples. FFmpeg tells the format from the content alone."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.recording import Recording, Upload, is_waveform

_BLOCK = 1 << 18  # Samples at a time, over all channels, so that only the result is held whole.
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "flt": "f4", "dbl": "f8"}
# Formats that hold their own audio. Playlists and scripts, which name other files, are not here.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,mpegts,"
    "nistsphere,ogg,paf,pvf,shn,sox,tta,voc,w64,wav,wv"
)
_STATES_ITS_LENGTH = {"aiff", "au", "caf", "flac", "matroska", "mov", "nistsphere", "w64", "wav"}
_SEEK_FROM, _RUN_UP = 10, 1  # Seconds. A lossy decoder needs some audio before what is wanted.
_MOST_GAPS = 3  # Stretches that cannot be decoded, as where two MP3 files were joined.


class Stream(NamedTuple):
    """Audio that is open. `blocks` yields (samples, channels) from a sample on, and only once."""

    rate: int
    n_channels: int
    n_samples: int | None
    blocks: Callable[[int], Iterator[np.ndarray]]


class TooLongError(ValueError):
    """A recording is past one of the limits on its size."""


def _array_stream(samples: Any, rate: Any) -> Stream:
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or not float(rate).is_integer():
        raise ValueError(f"needs 1-D or 2-D samples and a whole rate, not {samples.shape}, {rate}")
    table = samples[:, None] if samples.ndim == 1 else samples
    if 0 < table.shape[0] < table.shape[1]:
        table = table.T

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, len(table), _BLOCK):
            yield table[start : start + _BLOCK]

    return Stream(int(rate), table.shape[1], len(table), blocks)


def _samples_of(frame: Any) -> np.ndarray:
    """Return a decoded frame as (samples, channels)."""
    kind, n_channels = _SAMPLE_TYPES.get(frame.format.packed.name), frame.layout.nb_channels
    if kind is None:
        raise ValueError(f"has samples of type {frame.format.name}, which cannot be read")
    if frame.format.is_planar and n_channels > 1:
        return np.column_stack(
            [np.frombuffer(own, kind, frame.samples) for own in frame.planes[:n_channels]]
        )
    return np.frombuffer(frame.planes[0], kind, frame.samples * n_channels).reshape(-1, n_channels)


def _frames(container: Any, track: Any, most_packets: float) -> Iterator[Any]:
    """Decode a track. What cannot be decoded at its end is an upload that was cut off."""
    from av import FFmpegError

    n_gaps, is_in_gap = 0, False
    for n_packets, packet in enumerate(container.demux()):
        if n_packets > most_packets:
            raise TooLongError(f"is cut into more than {most_packets:,} packets")
        if packet.stream is not track:
            continue
        try:
            frames = packet.decode()
        except FFmpegError:
            is_in_gap = True
            continue
        if frames:
            n_gaps, is_in_gap = n_gaps + is_in_gap, False
            if n_gaps > _MOST_GAPS:
                raise ValueError("is damaged in several places")
            yield from frames


def _container_stream(container: Any, most_packets: float, block_size: int) -> Stream:
    track = next((own for own in container.streams.audio if own.codec_context), None)
    if track is None:
        raise ValueError("holds no audio track that can be decoded")
    track.codec_context.thread_count = 1
    frames = _frames(container, track, most_packets)
    if (opening := next(frames, None)) is None:
        raise ValueError("is too short: it holds no audio that can be decoded")
    rate, n_channels = opening.sample_rate, opening.layout.nb_channels

    def from_sample(first: int) -> tuple[Iterator[Any], int]:
        """Return frames that begin at or before a sample, and where they begin."""
        if first < _SEEK_FROM * rate or opening.pts is None:
            return chain([opening], frames), 0
        container.seek(opening.pts + int((first / rate - _RUN_UP) / track.time_base), stream=track)
        later = _frames(container, track, most_packets)
        if (found := next(later, None)) is None:
            return later, first
        position = round((found.pts - opening.pts) * track.time_base * rate)
        if position > first:
            raise ValueError("has a damaged index, so that no segment of it can be found")
        return chain([found], later), position

    def blocks(first: int) -> Iterator[np.ndarray]:
        (wanted, position), parts, size = from_sample(first), [], 0
        for frame in wanted:
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, n_channels):
                raise ValueError("changes its rate or its channels part of the way through")
            parts.append(_samples_of(frame)[max(first - position, 0) :])
            position, size = position + frame.samples, size + parts[-1].size + 64
            if size >= block_size:
                yield np.concatenate(parts)
                parts, size = [], 0
        if parts:
            yield np.concatenate(parts)

    # For other formats FFmpeg guesses the length from the bit rate, and can be far off.
    is_stated = container.duration and container.format.name.split(",")[0] in _STATES_ITS_LENGTH
    return Stream(
        rate, n_channels, container.duration * rate // 10**6 if is_stated else None, blocks
    )


def _nameless(file: IO[bytes]) -> Any:
    """Hide a file's name, so that no decoder can go by its suffix."""
    return SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)


@contextmanager
def decoded(
    file: IO[bytes], recording: Recording, most_packets: float = np.inf, *, is_live: bool = False
) -> Iterator[Stream]:
    """Decode a file in the recording's format; if `is_live`, as its bytes arrive."""
    import av  # Slow to import, and arrays need none of it.

    reader = SimpleNamespace(read=getattr(file, "read1", file.read)) if is_live else _nameless(file)
    # With no protocol, FFmpeg can open no other file and no address.
    options = {"format_whitelist": recording.pcm_format or _DEMUXERS, "protocol_whitelist": "none"}
    options["max_pixels"] = "1"  # Or probing would decode a cover picture of any size.
    if recording.pcm_format:
        options |= {
            "sample_rate": str(recording.sample_rate),
            "ch_layout": f"{recording.n_channels}c",
        }
    options |= {"analyzeduration": "1"} if is_live else {"max_size": str(_BLOCK)}
    try:
        with av.open(reader, "r", recording.pcm_format, options) as container:
            yield _container_stream(container, most_packets, 0 if is_live else _BLOCK)
    except av.FFmpegError as error:
        raise ValueError(
            f"cannot be decoded ({error.strerror}): it is damaged or is not audio. For samples "
            "with no header, state their format and rate"
        ) from error


@contextmanager
def open_stream(recording: Recording, most_packets: float = np.inf) -> Iterator[Stream]:
    """Open a recording, whatever its source."""
    source = recording.source
    if is_waveform(source):
        yield _array_stream(*source)
        return
    if isinstance(source, tuple) and is_waveform(source[::-1]):
        raise ValueError("has its rate first; give (samples, sample_rate)")
    if not isinstance(source, str | os.PathLike | Upload):
        raise ValueError(
            "is not audio: give a path, bytes, or a waveform as (samples, sample_rate)"
        )
    if not (len(source.data) if isinstance(source, Upload) else Path(source).stat().st_size):
        raise ValueError("is empty, or is a pipe")
    with io.BytesIO(source.data) if isinstance(source, Upload) else Path(source).open("rb") as file:
        is_big_endian = file.read(4) == b"RIFX" and not recording.pcm_format
        file.seek(0)
        with (
            _big_endian_wav(file)
            if is_big_endian
            else decoded(file, recording, most_packets) as stream
        ):
            yield stream


@contextmanager
def _big_endian_wav(file: IO[bytes]) -> Iterator[Stream]:
    """Read the one kind of WAV that FFmpeg has not implemented in full."""
    import soundfile

    try:
        with soundfile.SoundFile(_nameless(file)) as sound:

            def blocks(first: int) -> Iterator[np.ndarray]:
                sound.seek(min(first, sound.frames))
                return sound.blocks(_BLOCK // sound.channels, dtype="float32", always_2d=True)

            yield Stream(sound.samplerate, sound.channels, sound.frames, blocks)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot be decoded ({error.error_string.rstrip('.')})") from error
