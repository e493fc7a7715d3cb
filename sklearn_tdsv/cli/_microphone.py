"""Record from the default microphone, through the optional sounddevice."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np

import sklearn_tdsv
from sklearn_tdsv.cli._output import check_writable

_CHUNK_SECONDS = 0.02
_LONGEST_WAIT, _LONGEST_TAKE = 10, 20  # Seconds.
_ENDING_PAUSE, _LEAST_SPEECH = 1.0, 0.1
_ABOVE_NOISE, _BELOW_SPEECH = 30, 300  # Ratios of power: 15 dB and 25 dB.
_MOST_TRIES = 4  # For one take.


@contextmanager
def microphone(least_rate: int | None) -> Iterator[tuple[Iterator[np.ndarray], int]]:
    """Open the default input device; yield its endless chunks and their rate."""
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise ImportError(
            f"The microphone needs the 'mic' extra, sklearn-tdsv[mic], and on Linux the PortAudio "
            f"library, such as Debian's libportaudio2 ({error})."
        ) from error
    try:
        rate = max(
            int(sounddevice.query_devices(kind="input")["default_samplerate"]), least_rate or 0
        )
        with sounddevice.InputStream(rate, channels=1, dtype="float32") as stream:
            yield (stream.read(round(_CHUNK_SECONDS * rate))[0][:, 0] for _ in count()), rate
    except sounddevice.PortAudioError as error:
        raise OSError(f"No microphone can be opened ({error}).") from error


def until_pause(chunks: Iterator[np.ndarray]) -> np.ndarray:
    """Collect chunks until there has been speech and then a pause, or nothing for long."""
    kept, powers = [], []
    for chunk in chunks:
        kept.append(chunk)
        powers.append(float(np.var(chunk)))
        bar = max(_ABOVE_NOISE * float(np.quantile(powers, 0.1)), max(powers) / _BELOW_SPEECH, 1e-8)
        loud = _CHUNK_SECONDS * np.flatnonzero(np.array(powers) > bar)
        now, has_spoken = _CHUNK_SECONDS * len(kept), _CHUNK_SECONDS * len(loud) >= _LEAST_SPEECH
        if now > (min(loud[-1] + _ENDING_PAUSE, _LONGEST_TAKE) if has_spoken else _LONGEST_WAIT):
            break
    return np.concatenate(kept)


def record(verifier: Any, request: str) -> tuple[np.ndarray, int]:
    """Ask for speech, and record it."""
    with microphone(verifier.sample_rate_) as (chunks, rate):
        opening = next(chunks)  # The device may take a moment to start.
        click.echo(request, err=True)
        return np.concatenate([opening, until_pause(chunks)]), rate


def record_takes(verifier: Any, what: str, n_takes: int) -> list[tuple[np.ndarray, int]]:
    """Record takes, and ask again for any in which `check_take` finds a problem."""
    takes = []
    for number in range(1, n_takes + 1):
        for _ in range(_MOST_TRIES):
            take = record(verifier, f"Take {number} of {n_takes}: say {what}.")
            if report := verifier.check_take(take):
                break
            click.echo(report.message, err=True)
        else:
            raise ValueError(f"No good take in {_MOST_TRIES} tries; check the microphone.")
        click.echo("Good.", err=True)
        takes.append(take)
    return takes


def opened_for_recording(model: Path, name: str, has: str, replace: bool, size: str | None) -> Any:
    """Open a model without locking it, and refuse a name that `has` takes or words already."""
    verifiers = sklearn_tdsv.PassphraseVerifier
    check_writable(model)
    verifier = (
        verifiers.load(model) if model.exists() else verifiers.pretrained(size=size or "default")
    )
    if not replace and name in verifier.names_ and getattr(verifier.get_voiceprint(name), has):
        raise ValueError(f"{name!r} is already enrolled; --replace replaces them.")
    return verifier
