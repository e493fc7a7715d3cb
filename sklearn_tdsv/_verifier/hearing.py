"""Pass recordings through an engine, with one rule for what counts as speech in all engines."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._audio.decoding import load_speech, map_recordings, sample_rate_of
from sklearn_tdsv._audio.front_end import HIGHEST_DEFAULT_RATE
from sklearn_tdsv._base.errors import AudioError, taken_from
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._scores.engine import Engine, Speech
from sklearn_tdsv._template.learned_features import make_analyser
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS
from sklearn_tdsv._template.trajectories import FRAME_SECONDS

TOO_LONG = f"holds over {MAX_PHRASE_SECONDS} s of speech, the limit for a take or an attempt"
NOISY_SNR = 22  # Below this many dB, noise is the likeliest cause of a mismatch.
NO_SPEECH_HEARD = "holds no speech: it is silent, or steady noise"


class Heard(NamedTuple):
    """A recording, its utterances, the seconds of speech in it, and their SNR in dB."""

    recording: Recording
    speech: Speech
    seconds: float = 0.0
    snr: float = np.inf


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


def hear(engine: Engine, recordings: list[Recording]) -> list[Heard]:
    """Bring recordings to the form that is enrolled and scored."""
    heard = analyse_speech(engine, recordings)
    adapted = engine.adapt([own.speech for own in heard])
    return [own._replace(speech=speech) for own, speech in zip(heard, adapted, strict=True)]


def is_too_long(heard: Heard) -> bool:
    """Tell whether a take or an attempt is past the limit."""
    return heard.seconds > MAX_PHRASE_SECONDS and not heard.recording.free_speech


def hear_attempts(engine: Engine, recordings: list[Recording]) -> list[Heard]:
    """Hear attempts, and refuse those past the limit."""
    recordings = [replace(own, free_speech=False) if own.free_speech else own for own in recordings]
    heard = hear(engine, recordings)
    if reasons := {at: TOO_LONG for at, own in enumerate(heard) if is_too_long(own)}:
        raise AudioError.about(recordings, reasons)
    return heard
