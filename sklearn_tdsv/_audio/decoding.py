"""Decode a recording to one channel of float32."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import soundfile
import soxr

from sklearn_tdsv._audio.kernels import remove_offset
from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.recording import Recording, Upload, as_recording, is_waveform
from sklearn_tdsv._base.threads import map_items

MAX_SECONDS = 2 * 3600
MAX_CHANNELS = 32
LOWEST_RATE = 4000
MAX_RATE = 384_000
MIN_SECONDS = 0.1
_BLOCK = 1 << 18  # Samples a channel decoded at a time, so that only the result is held whole.
_UNKNOWN_LENGTH = 2**63 - 1  # What libsndfile reports for a stream that states no length.
# Naming the demuxer keeps FFmpeg from taking the file for a playlist and following its links.
_PYAV_DEMUXERS = {"m4a": "mov", "x-m4a": "mov", "mp4": "mov", "webm": "matroska"}
_FULL_SCALE = {"u1": 2.0**7, "i1": 2.0**7, "i2": 2.0**15, "i4": 2.0**31}

Result = TypeVar("Result")


class _Stream(NamedTuple):
    rate: int
    n_channels: int
    n_samples: int | None
    blocks: Callable[[int], Iterator[np.ndarray]]  # From a sample on, as (samples, channels).


def _array_stream(samples: Any, rate: Any) -> _Stream:
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or not float(rate).is_integer():
        raise ValueError(f"needs 1-D or 2-D samples and a whole rate, not {samples.shape}, {rate}")
    kind = samples.dtype.str[1:]
    if samples.dtype.kind != "f" and kind not in _FULL_SCALE:
        raise ValueError(f"has samples of type {samples.dtype}; use float, int16, int32 or uint8")
    table = samples[:, None] if samples.ndim == 1 else samples
    if 0 < table.shape[0] < table.shape[1]:
        table = table.T

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, len(table), _BLOCK):
            block = table[start : start + _BLOCK].astype(np.float32, copy=False)
            if kind in _FULL_SCALE:
                block = (block - 128 * (kind == "u1")) / _FULL_SCALE[kind]
            yield block

    return _Stream(int(rate), table.shape[1], len(table), blocks)


@contextmanager
def _soundfile_stream(file: IO[bytes]) -> Iterator[_Stream]:
    # With a descriptor libsndfile reads without calling back into Python. It closes the copy.
    handle = file if isinstance(file, io.BytesIO) else os.dup(file.fileno())
    try:
        with soundfile.SoundFile(handle) as sound:

            def blocks(first: int) -> Iterator[np.ndarray]:
                if first:
                    sound.seek(min(first, sound.frames))
                while len(block := sound.read(_BLOCK, "float32", always_2d=True)):
                    yield block
                    if len(block) < _BLOCK:
                        return

            n_samples = None if sound.frames == _UNKNOWN_LENGTH else sound.frames
            yield _Stream(sound.samplerate, sound.channels, n_samples, blocks)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"cannot be decoded ({error.error_string.rstrip('.')}): it is damaged, compressed "
            "in an unsupported way such as SPHERE's shorten, or M4A or WebM without its suffix "
            "or `format`"
        ) from error


@contextmanager
def _pyav_stream(file: IO[bytes], demuxer: str) -> Iterator[_Stream]:
    try:
        import av
    except ImportError as error:
        raise ValueError("needs PyAV: install the 'av' extra, sklearn-tdsv[av]") from error
    try:
        with av.open(file, "r", format=demuxer) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise ValueError("holds no audio track that can be decoded")
            track = container.streams.audio[0]
            rate, n_channels = (
                track.codec_context.sample_rate,
                track.codec_context.layout.nb_channels,
            )
            to_float = av.AudioResampler("fltp", rate=rate)

            def blocks(first: int) -> Iterator[np.ndarray]:
                for frame in container.decode(track):
                    for converted in to_float.resample(frame):
                        block = converted.to_ndarray().T
                        yield block[max(first, 0) :]
                        first -= len(block)

            seconds = container.duration and container.duration / av.time_base
            n_samples = int(seconds * rate) if seconds else None
            yield _Stream(rate, n_channels, n_samples, blocks)
    except av.FFmpegError as error:
        raise ValueError(f"cannot be decoded ({error.strerror})") from error


@contextmanager
def _open(recording: Recording) -> Iterator[_Stream]:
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
    hint = recording.format or Path(recording.name).suffix
    demuxer = _PYAV_DEMUXERS.get(hint.lower().split(";")[0].split("/")[-1].strip(". "))
    with io.BytesIO(source.data) if isinstance(source, Upload) else Path(source).open("rb") as file:
        if not (len(source.data) if isinstance(source, Upload) else Path(source).stat().st_size):
            raise ValueError("is empty, or is a pipe")
        with _pyav_stream(file, demuxer) if demuxer else _soundfile_stream(file) as stream:
            yield stream


def _check_limits(stream: _Stream, n_samples: float) -> None:
    if not 0 < stream.rate <= MAX_RATE:
        raise ValueError(f"has a rate of {stream.rate} Hz; the limit is {MAX_RATE} Hz")
    if stream.n_channels > MAX_CHANNELS:
        raise ValueError(f"has {stream.n_channels} channels; the limit is {MAX_CHANNELS}")
    if n_samples > MAX_SECONDS * stream.rate:
        raise ValueError(f"is longer than the limit of {MAX_SECONDS // 3600} hours; split it")


def _mono_blocks(stream: _Stream, segment: tuple[float, float] | None) -> Iterator[np.ndarray]:
    start, end = segment or (0, np.inf)
    if not 0 <= start < end:
        raise ValueError(f"has the segment {segment}; it must start at 0 or later, before its end")
    first, wanted = round(start * stream.rate), np.round((end - start) * stream.rate)
    _check_limits(stream, min((stream.n_samples or 0) - first, wanted))
    n_read = 0
    for block in stream.blocks(first):
        block = block[: int(min(len(block), wanted - n_read))]
        n_read += len(block)
        _check_limits(stream, n_read)
        # Full scale is 1. The bound admits floats that hold int32 values, and refuses NaN.
        if not np.vdot(block, block) <= 2.0**64 * block.size:
            raise ValueError("holds samples that are NaN, infinite or far out of range")
        n_channels = block.shape[1]
        yield block[:, 0] if n_channels == 1 else block @ np.full(n_channels, 1 / n_channels, "f4")
        if n_read >= wanted:
            return


def check_speech_rate(rate: int) -> int:
    """Refuse a rate that no model can be trained for."""
    if rate < LOWEST_RATE:
        raise ValueError(f"is sampled at {rate} Hz; speech needs at least {LOWEST_RATE} Hz")
    return rate


def sample_rate_of(recording: Recording) -> int:
    """Read the rate without decoding, and refuse what the header shows to be past a limit."""
    with _open(recording) as stream:
        _check_limits(stream, 0 if recording.segment else stream.n_samples or 0)
        return stream.rate


def decode(recording: Recording, rate: int | None = None) -> tuple[np.ndarray, int]:
    """Return one channel at `rate`, by default the recording's own, and that rate."""
    with _open(recording) as stream:
        rate = rate or stream.rate
        if stream.rate < rate:
            check_speech_rate(stream.rate)
            raise ValueError(
                f"is sampled at {stream.rate} Hz, below the model's {rate} Hz; train the model "
                f"with sample_rate={stream.rate} (tdsv train --sample-rate {stream.rate})"
            )
        blocks = _mono_blocks(stream, recording.segment)
        nothing = np.zeros(0, np.float32)
        if stream.rate == rate:
            return np.concatenate([nothing, *blocks]), rate
        resampler = soxr.ResampleStream(stream.rate, rate, 1)
        parts, offset = [], None
        for block in filter(len, blocks):
            # The resampler starts from zero, so a DC offset would ring at both ends.
            offset = block.mean() if offset is None else offset
            parts.append(resampler.resample_chunk(block - offset))
        return np.concatenate([*parts, resampler.resample_chunk(nothing, last=True)]), rate


def load_speech(recording: Recording, rate: int) -> np.ndarray:
    """Decode for a front end: long enough, free of DC, with its sync points inside it."""
    samples, _ = decode(recording, rate)
    seconds = len(samples) / rate
    if seconds < MIN_SECONDS:
        raise ValueError(f"is too short: {seconds:.3f} s, where at least {MIN_SECONDS} s is needed")
    points = recording.sync_points
    if points and not (sorted(points) == list(points) and all(0 <= p <= seconds for p in points)):
        raise ValueError(f"has sync points {points}; they must rise within its {seconds:.2f} s")
    remove_offset(samples)
    return samples


def map_recordings(
    function: Callable[[Recording], Result], recordings: Sequence[Recording], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to every recording; if some are bad, raise one error that names them all."""

    def attempt(recording: Recording) -> tuple[Any, str]:
        try:
            return function(recording), ""
        except OSError as error:
            return None, f"cannot be read ({error.strerror or error})"
        except ValueError as error:
            return None, str(error)

    outcomes = map_items(attempt, recordings, n_jobs)
    if reasons := {at: reason for at, (_, reason) in enumerate(outcomes) if reason}:
        raise AudioError.about(recordings, reasons)
    return [result for result, _ in outcomes]


def read_audio(audio: Any, sample_rate: int | None = None) -> tuple[np.ndarray, int]:
    """Decode a recording and mix it to one channel.

    Parameters
    ----------
    audio : path, bytes, binary file, (samples, sample_rate) or Recording
        What to read.
    sample_rate : int, default=None
        A rate to resample down to.

    Returns
    -------
    samples : ndarray of shape (n_samples,)
        Float32, with full scale at 1.
    sample_rate : int
        Their rate.

    Examples
    --------
    >>> read_audio((np.array([16384, -32768], dtype="int16"), 8000))
    (array([ 0.5, -1. ], dtype=float32), 8000)
    """
    return map_recordings(lambda item: decode(item, sample_rate), [as_recording(audio)], 1)[0]
