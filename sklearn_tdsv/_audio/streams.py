"""Open audio of any kind as blocks of samples. FFmpeg tells the format from the content alone."""

import io
import os
import re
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
    "aac,ac3,amr,ape,asf,au,avi,avr,caf,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,pvf,shn,sox,tta,voc,w64,wav,wv"
)
# The signatures of old formats that FFmpeg lacks or misreads: big-endian WAV, AIFF from a pipe, NMS
# and G.72x ADPCM, little-endian AU, and those of some samplers. libsndfile decodes them.
_OLD_FORMATS = re.compile(
    rb"RIFX|FORM....AIF[FC]|RIFF....WAVEfmt ....[\x38\x40]\0|\.snd.{8}\0\0\0[\x17-\x1a]|dns\."
    rb"|MATLAB| paf|fap |\xf0\x7e|ALawSoundFile|Extended Instrument",
    re.DOTALL,
)
_PACKET_BYTES = 1 << 15  # The size in which a WAV file is read. FFmpeg probes 32 such packets.
# FFmpeg needs many times the memory of what it reads, so an attempt's header and each of its
# packets may have at most this many bytes.
_MOST_AT_ONCE = 2 << 20
_LEAST_GAP, _LONGEST_GAP = 0.1, 600  # Seconds missing from the timestamps, which become silence.
_STATES_ITS_LENGTH = {"au", "caf", "flac", "matroska", "mov", "nistsphere", "w64", "wav"}
_SEEK_FROM, _RUN_UP = 10, 1  # Seconds. A lossy decoder needs some audio before what is wanted.
# Stretches that may fail to decode: a few, and more in MP3 files, which people join end to end.
_MOST_GAPS, _PACKETS_PER_GAP = 3, 20
_NO_HEADER = "For samples with no header, state their format and rate"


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


class _Reader:
    """A file with no name, so that no decoder can go by its suffix, and with a limit on reading."""

    def __init__(self, file: IO[bytes], most_packets: float = np.inf) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.most_packets = most_packets
        self.renew()

    def renew(self) -> None:
        self.bytes_left = _MOST_AT_ONCE if self.most_packets < np.inf else np.inf

    def read(self, size: int) -> bytes:
        self.bytes_left -= size
        return self._file.read(size) if self.bytes_left > 0 else b""


def _frames(container: Any, track: Any, reader: _Reader) -> Iterator[Any]:
    """Decode a track. What cannot be decoded at its end is an upload that was cut off."""
    from av import FFmpegError

    n_gaps, is_in_gap = 0, False
    for n_packets, packet in enumerate(container.demux()):
        if n_packets > reader.most_packets or reader.bytes_left <= 0:
            raise TooLongError("has too many packets, or too large a header or packet")
        reader.renew()
        if packet.stream is not track:
            continue
        try:
            frames = packet.decode()
        except FFmpegError:
            is_in_gap = True
            continue
        if frames:
            n_gaps, is_in_gap = n_gaps + is_in_gap, False
            if n_gaps > _MOST_GAPS + n_packets / _PACKETS_PER_GAP * (
                container.format.name == "mp3"
            ):
                raise ValueError("is damaged in several places")
            yield from frames


def _container_stream(container: Any, reader: _Reader, block_size: int) -> Stream:
    track = next((own for own in container.streams.audio if own.codec_context), None)
    if track is None:
        raise ValueError("holds no audio track that can be decoded")
    track.codec_context.thread_count = 1
    frames = _frames(container, track, reader)
    # Mu-law with no header can look like MPEG's first layer, which nothing writes.
    if track.codec_context.name.startswith("mp1") or (opening := next(frames, None)) is None:
        raise ValueError(f"is too short, or cannot be decoded. {_NO_HEADER}")
    rate, n_channels = opening.sample_rate, opening.layout.nb_channels

    tick = float(track.time_base * rate)

    def position_of(frame: Any) -> int:
        return 0 if None in (frame.pts, opening.pts) else round((frame.pts - opening.pts) * tick)

    def from_sample(first: int) -> tuple[Iterator[Any], int]:
        """Return frames that begin at or before a sample, and where they begin."""
        if first < _SEEK_FROM * rate or opening.pts is None:
            return chain([opening], frames), 0
        container.seek(opening.pts + int((first / rate - _RUN_UP) / track.time_base), stream=track)
        later = _frames(container, track, reader)
        if (found := next(later, None)) is None:
            return later, first
        return chain([found], later), min(position_of(found), first)

    def timed(frames: Iterator[Any], position: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each run of samples with its position, and silence where the timestamps jump."""
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, n_channels):
                raise ValueError("changes its rate or its channels part of the way through")
            samples, gap = _samples_of(frame), position_of(frame) - position
            if gap > _LONGEST_GAP * rate:
                raise ValueError("has damaged timestamps")
            while gap > _LEAST_GAP * rate:
                size = min(gap, _BLOCK // n_channels)
                yield (
                    position,
                    np.full((size, n_channels), 128 * (samples.dtype == "u1"), samples.dtype),
                )
                position, gap = position + size, gap - size
            yield position, samples
            position += len(samples)

    def blocks(first: int) -> Iterator[np.ndarray]:
        parts, size = [], 0
        for position, samples in timed(*from_sample(first)):
            parts.append(samples[max(first - position, 0) :])
            size += parts[-1].size + 64  # Even an empty part takes memory.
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


@contextmanager
def decoded(
    file: IO[bytes], recording: Recording, most_packets: float = np.inf, *, is_live: bool = False
) -> Iterator[Stream]:
    """Decode a file in the recording's format; if `is_live`, as its bytes arrive."""
    import av  # Slow to import, and arrays need none of it.

    reader: Any = _Reader(file, most_packets)
    source = SimpleNamespace(read=getattr(file, "read1", file.read)) if is_live else reader
    if (
        is_live
        and not recording.pcm_format
        and _OLD_FORMATS.match(getattr(file, "peek", bytes)(32))
    ):
        raise ValueError("is in a format that can only be read from a file")
    # With no protocol, FFmpeg can open no other file and no address.
    options = {"format_whitelist": recording.pcm_format or _DEMUXERS, "protocol_whitelist": "none"}
    options["probesize"] = str(_MOST_AT_ONCE // 2)
    options["max_pixels"] = "1"  # Or probing would decode a cover picture of any size.
    if recording.pcm_format:
        options |= {
            "sample_rate": str(recording.sample_rate),
            "ch_layout": f"{recording.n_channels}c",
        }
    options |= {"analyzeduration": "1"} if is_live else {"max_size": str(_PACKET_BYTES)}
    try:
        with av.open(source, "r", recording.pcm_format, options) as container:
            yield _container_stream(container, reader, 0 if is_live else _BLOCK)
    except av.FFmpegError as error:
        if reader.bytes_left <= 0:
            raise TooLongError("has too large a header") from error
        raise ValueError(
            f"cannot be decoded ({error.strerror}): it is damaged or is not audio. {_NO_HEADER}"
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
        is_old = _OLD_FORMATS.match(file.read(32)) and not recording.pcm_format
        file.seek(0)
        with _old_format(file) if is_old else decoded(file, recording, most_packets) as stream:
            yield stream


@contextmanager
def _old_format(file: IO[bytes]) -> Iterator[Stream]:
    import soundfile

    try:
        with soundfile.SoundFile(_Reader(file)) as sound:

            def blocks(first: int) -> Iterator[np.ndarray]:
                if first and sound.seekable():
                    first -= sound.seek(min(first, sound.frames))
                while len(block := sound.read(_BLOCK // sound.channels, "float32", True)):
                    yield block[max(first, 0) :]
                    first -= len(block)

            yield Stream(sound.samplerate, sound.channels, sound.frames, blocks)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot be decoded ({error.error_string.rstrip('.')})") from error
