"""Decode a recording to one channel of float32."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr

from sklearn_tdsv._audio.kernels import remove_offset
from sklearn_tdsv._audio.streams import Stream, TooLongError, open_stream
from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.recording import Recording, as_recording
from sklearn_tdsv._base.threads import map_items

MAX_CHANNELS = 32
LOWEST_RATE = 4000
MAX_RATE = 384_000
MIN_SECONDS = 0.1
_FULL_SCALE = {"u1": 2.0**7, "i1": 2.0**7, "i2": 2.0**15, "i4": 2.0**31}
# A channel whose correlation with the loudest one is below this was wired the wrong way round.
_OPPOSITE = -0.5


class Limits(NamedTuple):
    """How much is decoded at most. The samples are those of all channels."""

    seconds: float = np.inf
    samples: float = np.inf
    packets: float = np.inf


RECORDING_LIMITS = Limits(2 * 3600)
# Anybody may send an attempt, so none may cost more than a second, however it is encoded.
ATTEMPT_LIMITS = Limits(120, 12_000_000, 15_000)


def _check_limits(stream: Stream, n_samples: float, limits: Limits) -> None:
    if not 0 < stream.rate <= MAX_RATE:
        raise ValueError(f"has a rate of {stream.rate} Hz; the limit is {MAX_RATE} Hz")
    if stream.n_channels > MAX_CHANNELS:
        raise ValueError(f"has {stream.n_channels} channels; the limit is {MAX_CHANNELS}")
    if n_samples > limits.seconds * stream.rate:
        most = (
            f"{limits.seconds / 3600:g} hours" if limits.seconds > 3600 else f"{limits.seconds} s"
        )
        raise TooLongError(f"is longer than the limit of {most}; split it")
    if n_samples * stream.n_channels > limits.samples:
        raise TooLongError(f"has more than {limits.samples:,} samples")


def mono_blocks(stream: Stream, recording: Recording, limits: Limits) -> Iterator[np.ndarray]:
    """Return the recording's segment and channel, or the mean of all its channels."""
    start, end = recording.segment or (0, np.inf)
    if not 0 <= start < end:
        raise ValueError(
            f"has the segment {recording.segment}; it must start at 0 or later, before its end"
        )
    if (recording.channel or 0) >= stream.n_channels:
        raise ValueError(
            f"has no channel {recording.channel}: its {stream.n_channels} are counted from 0"
        )
    first, wanted = round(start * stream.rate), np.round((end - start) * stream.rate)
    _check_limits(stream, min((stream.n_samples or 0) - first, wanted), limits)

    def blocks() -> Iterator[np.ndarray]:
        n_read = 0
        for block in stream.blocks(first):
            block = block[: int(min(len(block), wanted - n_read))]
            n_read += len(block)
            _check_limits(stream, n_read, limits)
            yield checked_block(block if recording.channel is None else block[:, recording.channel])
            if n_read >= wanted:
                return

    return mixed_down(blocks())


def checked_block(samples: np.ndarray) -> np.ndarray:
    """Return samples as float32 of shape (samples, channels), with full scale at 1."""
    kind = samples.dtype.str[1:]
    if samples.dtype.kind != "f" and kind not in _FULL_SCALE:
        raise ValueError(f"has samples of type {samples.dtype}; use float, int16, int32 or uint8")
    block = (samples[:, None] if samples.ndim == 1 else samples).astype(np.float32, copy=False)
    if not 0 < block.shape[1] <= MAX_CHANNELS:
        raise ValueError(f"has {block.shape[1]} channels; the limit is {MAX_CHANNELS}")
    if kind in _FULL_SCALE:
        return (block - 128 * (kind == "u1")) / _FULL_SCALE[kind]
    # The bound admits floats that hold int32 values, and refuses NaN.
    if not np.vdot(block, block) <= 2.0**64 * block.size:
        raise ValueError("holds samples that are NaN, infinite or far out of range")
    return block


def mixed_down(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Mix blocks of (samples, channels) to one channel."""
    products: Any = 0.0
    for block in blocks:
        if block.shape[1] == 1 or not len(block):
            yield block[:, 0]
        else:
            centred = block - np.full(len(block), 1 / len(block), np.float32) @ block
            products = products + (centred.T @ centred).astype(float)
            yield block @ _mixing_weights(products)


def _mixing_weights(products: Any) -> np.ndarray:
    """Weigh channels equally, but turn over any that would cancel the loudest."""
    powers = np.diag(products)
    is_opposite = products[powers.argmax()] < _OPPOSITE * np.sqrt(powers * powers.max())
    return np.where(is_opposite, -1, 1).astype(np.float32) / len(powers)


def check_rates(own_rate: int, rate: int) -> None:
    """Refuse audio below the rate of a model."""
    if own_rate < rate:
        check_speech_rate(own_rate)
        raise ValueError(
            f"is sampled at {own_rate} Hz, below the model's {rate} Hz; train the model "
            f"with sample_rate={own_rate} (tdsv train --sample-rate {own_rate})"
        )


def resampled(blocks: Iterable[np.ndarray], own_rate: int, rate: int) -> Iterator[np.ndarray]:
    """Bring blocks of one channel down to a rate."""
    check_rates(own_rate, rate)
    if own_rate == rate:
        yield from blocks
        return
    resampler, offset = soxr.ResampleStream(own_rate, rate, 1), None
    for block in filter(len, blocks):
        # The resampler starts from zero, so a DC offset would ring at both ends.
        offset = block.mean() if offset is None else offset
        yield resampler.resample_chunk(block - offset)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def check_speech_rate(rate: int) -> int:
    """Refuse a rate that no model can be trained for."""
    if rate < LOWEST_RATE:
        raise ValueError(f"is sampled at {rate} Hz; speech needs at least {LOWEST_RATE} Hz")
    return rate


def sample_rate_of(recording: Recording) -> int:
    """Read the rate, and refuse what the header shows to be past a limit."""
    with open_stream(recording) as stream:
        _check_limits(stream, 0 if recording.segment else stream.n_samples or 0, RECORDING_LIMITS)
        return stream.rate


def decode(
    recording: Recording,
    rate: int | None = None,
    limits: Limits = RECORDING_LIMITS,
    watch: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> tuple[np.ndarray, int]:
    """Return one channel at `rate`, by default the recording's own, and that rate.

    Each block passes through `watch` before it is resampled.
    """
    with open_stream(recording, limits.packets) as stream:
        rate = rate or stream.rate
        blocks = resampled(map(watch, mono_blocks(stream, recording, limits)), stream.rate, rate)
        return np.concatenate([np.zeros(0, np.float32), *blocks]), rate


def load_speech(recording: Recording, rate: int, **how: Any) -> np.ndarray:
    """Decode for a front end: long enough, free of DC, with its sync points inside it."""
    samples, _ = decode(recording, rate, **how)
    seconds = len(samples) / rate
    if seconds < MIN_SECONDS:
        raise ValueError(f"is too short: {seconds:.3f} s, where at least {MIN_SECONDS} s is needed")
    points = recording.sync_points
    if points and not (sorted(points) == list(points) and all(0 <= p <= seconds for p in points)):
        raise ValueError(f"has sync points {points}; they must rise within its {seconds:.2f} s")
    remove_offset(samples)
    return samples


def map_recordings[Result](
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
    """Decode a recording, and mix it to one channel unless it names one.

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
