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
NO_SPEECH_HEARD = "holds no speech: it is silent, or steady noise"


class Heard(NamedTuple):
    """A recording, its utterances, and the seconds of speech in it."""

    recording: Recording
    speech: Speech
    seconds: float


def _seconds_of_speech(rate: int | None, recording: Recording) -> float:
    analyser = make_analyser(rate or min(sample_rate_of(recording), HIGHEST_DEFAULT_RATE), None)
    energies = analyser.energies(load_speech(recording, analyser.rate))
    return len(analyser.find_speech(energies).kept) * FRAME_SECONDS


def analyse_speech(engine: Engine, recordings: list[Recording]) -> list[Heard]:
    """Run `Engine.analyse`; silence and steady noise give no speech, whatever the front end."""
    if getattr(engine.chains[0].analysis[-1], "drops_non_speech", False):
        return [
            Heard(recording, speech, len(speech[0]) * FRAME_SECONDS if speech else 0.0)
            for recording, speech in zip(recordings, engine.analyse(recordings), strict=True)
        ]
    # Normalised cepstra of noise can score like anybody's, so they must not reach the engine.
    seconds = map_recordings(partial(_seconds_of_speech, engine.sample_rate), recordings, None)
    spoken = np.flatnonzero(seconds)
    with taken_from(spoken):
        found = iter(engine.analyse([recordings[at] for at in spoken]) if len(spoken) else ())
    return [
        Heard(recording, next(found) if own else (), own)
        for recording, own in zip(recordings, seconds, strict=True)
    ]


def hear(engine: Engine, recordings: list[Recording]) -> list[Heard]:
    """Bring recordings to the form that is enrolled and scored."""
    heard = analyse_speech(engine, recordings)
    adapted = engine.adapt([own.speech for own in heard])
    return [own._replace(speech=speech) for own, speech in zip(heard, adapted, strict=True)]


def is_too_long(heard: Heard) -> bool:
    """Tell whether a take or an attempt is past the limit."""
    return heard.seconds > MAX_PHRASE_SECONDS and not heard.recording.free_speech


def hear_attempts(engine: Engine, recordings: list[Recording]) -> list[Speech]:
    """Hear attempts, and refuse those past the limit."""
    recordings = [replace(own, free_speech=False) if own.free_speech else own for own in recordings]
    heard = hear(engine, recordings)
    if reasons := {at: TOO_LONG for at, own in enumerate(heard) if is_too_long(own)}:
        raise AudioError.about(recordings, reasons)
    return [own.speech for own in heard]
