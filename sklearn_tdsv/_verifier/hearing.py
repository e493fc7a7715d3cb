"""Pass recordings through an engine, with one rule for what counts as speech in all engines."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._audio.decoding import ATTEMPT_LIMITS, load_speech, map_recordings, sample_rate_of
from sklearn_tdsv._audio.front_end import HIGHEST_DEFAULT_RATE
from sklearn_tdsv._audio.streams import TooLongError
from sklearn_tdsv._base.errors import AudioError, taken_from
from sklearn_tdsv._base.recording import Recording, Upload
from sklearn_tdsv._base.validation import as_items, as_recordings
from sklearn_tdsv._scores.engine import Engine, Speech
from sklearn_tdsv._template.learned_features import make_analyser
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS
from sklearn_tdsv._template.trajectories import FRAME_SECONDS

TOO_LONG = (
    f"is past the limit for a take or an attempt: {MAX_PHRASE_SECONDS} s of speech, in at most "
    f"{ATTEMPT_LIMITS.seconds} s, {ATTEMPT_LIMITS.samples:,} samples and "
    f"{ATTEMPT_LIMITS.packets:,} packets"
)
_MOST_BYTES = 48 << 20
NOISY_SNR = 22  # Below this many dB, noise is the likeliest cause of a mismatch.
NO_SPEECH_HEARD = "holds no speech: it is silent, or steady noise"


class Heard(NamedTuple):
    """A recording, its utterances, the seconds of speech in it, and their SNR in dB.

    A take or an attempt also has its `samples`, at a `rate` that suits the engine, and may have
    the share of its loud samples that are `clipped`.
    """

    recording: Recording
    speech: Speech
    seconds: float = 0.0
    snr: float = np.inf
    samples: np.ndarray = np.zeros(0, np.float32)
    rate: int = 0
    clipped: float = 0.0


def _seconds_and_snr(rate: int | None, recording: Recording) -> tuple[float, float]:
    analyser = make_analyser(rate or min(sample_rate_of(recording), HIGHEST_DEFAULT_RATE), None)
    speech = analyser.find_speech(analyser.energies(load_speech(recording, analyser.rate)))
    return len(speech.kept) * FRAME_SECONDS, speech.snr


def analyse_speech(engine: Engine, recordings: list[Recording]) -> list[Heard]:
    """Run `Engine.analyse`; silence and steady noise give no speech, whatever the front end."""
    if getattr(engine.chains[0].analysis[-1], "drops_non_speech", False):
        return [
            Heard(
                recording,
                speech,
                len(speech[0]) * FRAME_SECONDS,
                float(speech[0].columns["snr"][0]),
            )
            if speech
            else Heard(recording, ())
            for recording, speech in zip(recordings, engine.analyse(recordings), strict=True)
        ]
    # Normalised cepstra of noise can score like anybody's, so they must not reach the engine.
    measured = map_recordings(partial(_seconds_and_snr, engine.sample_rate), recordings, None)
    spoken = np.flatnonzero([seconds for seconds, _ in measured])
    with taken_from(spoken):
        found = iter(engine.analyse([recordings[at] for at in spoken]) if len(spoken) else ())
    return [
        Heard(recording, next(found), seconds, snr) if seconds else Heard(recording, ())
        for recording, (seconds, snr) in zip(recordings, measured, strict=True)
    ]


def _clipped_share(samples: np.ndarray) -> float:
    samples = samples - samples.mean()
    loud = samples[np.abs(samples) >= np.abs(samples).max() / 10]
    return float(np.mean((loud >= 0.95 * loud.max()) | (loud <= 0.95 * loud.min())))


def _load(
    rates: tuple[int, int], is_examined: bool, recording: Recording
) -> tuple[np.ndarray, int, float] | None:
    """Return a take's or an attempt's samples, rate and clipped share; None if past the limits."""
    if recording.free_speech:  # It may last hours.
        return np.zeros(0, np.float32), 0, 0.0
    clipping = [(0.0, 0.0)]  # Each block's range and share. Resampling would round the flat tops.

    def watch(block: np.ndarray) -> np.ndarray:
        if is_examined and len(block) and (height := float(np.ptp(block))) > max(clipping)[0]:
            clipping.append((height, _clipped_share(block)))
        return block

    try:
        rate = rates[1] if rates[0] == rates[1] else int(np.clip(sample_rate_of(recording), *rates))
        return (
            load_speech(recording, rate, limits=ATTEMPT_LIMITS, watch=watch),
            rate,
            max(clipping)[1],
        )
    except TooLongError:
        return None


def hear(
    engine: Engine,
    recordings: list[Recording],
    *,
    examine: bool = False,
    first: Engine | None = None,
) -> list[Heard]:
    """Bring recordings to the form that is enrolled and scored; `examine` measures clipping.

    Given the engine's `first` model, only its front end runs. `hear_fully` runs the others.
    """
    loaded = map_recordings(partial(_load, engine.rates, examine), recordings, None)
    usable = {at: own for at, own in enumerate(loaded) if own}
    # A user's own first step may want more of a recording than its samples.
    is_ours = engine.reads_only_samples
    inputs = [
        Recording(own[:2], recordings[at].sync_points) if is_ours and own[1] else recordings[at]
        for at, own in usable.items()
    ]
    heard = [Heard(own, (), np.inf) for own in recordings]
    with taken_from(list(usable)):
        analysed = analyse_speech(first or engine, inputs) if inputs else []
        adapted = (first or engine).adapt([own.speech for own in analysed])
    for (at, audio), own, speech in zip(usable.items(), analysed, adapted, strict=True):
        heard[at] = Heard(recordings[at], speech, own.seconds, own.snr, *audio)
    return heard


def hear_fully(engine: Engine, heard: Sequence[Heard], positions: np.ndarray) -> list[Heard]:
    """Run every front end on the recordings at these positions that only the first has heard."""
    heard = list(heard)
    if lacking := [at for at in positions if 0 < len(heard[at].speech) < len(engine.chains)]:
        chosen = [heard[at] for at in lacking]
        inputs = [Recording((own.samples, own.rate), own.recording.sync_points) for own in chosen]
        with taken_from(lacking):
            adapted = engine.adapt(engine.analyse(inputs))
        for at, speech in zip(lacking, adapted, strict=True):
            heard[at] = heard[at]._replace(speech=speech)
    return heard


def is_too_long(heard: Heard) -> bool:
    """Tell whether a take or an attempt is past the limit."""
    return heard.seconds > MAX_PHRASE_SECONDS and not heard.recording.free_speech


def read_takes(items: Any, what: str) -> list[Recording]:
    """List takes or attempts. No more is read of an open file than one of them may hold."""
    read = [
        Upload.of(own, _MOST_BYTES) if hasattr(own, "read") else own
        for own in as_items(items, what)
    ]
    return as_recordings(read, what)


def as_attempts(items: Sequence[Any], what: str = "X") -> list[Recording]:
    """List recordings that are no free speech, however they are marked."""
    return [
        replace(own, free_speech=False) if own.free_speech else own
        for own in read_takes(items, what)
    ]


def hear_attempts(engine: Engine, items: Sequence[Any], first: Engine | None = None) -> list[Heard]:
    """Hear attempts, and refuse those past the limit."""
    recordings = as_attempts(items)
    heard = hear(engine, recordings, first=first)
    if reasons := {at: TOO_LONG for at, own in enumerate(heard) if is_too_long(own)}:
        raise AudioError.about(recordings, reasons)
    return heard
