"""What is wrong with one recording, judged from its sound alone and so alike for every engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np
import scipy.fft
import soxr

from sklearn_tdsv._audio.decoding import (
    ATTEMPT_LIMITS,
    MIN_SECONDS,
    decode,
    map_recordings,
    sample_rate_of,
)
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.threads import map_items
from sklearn_tdsv._template.network import predict, shipped_networks
from sklearn_tdsv._template.trajectories import Analyser
from sklearn_tdsv._verifier.hearing import NO_SPEECH_HEARD, TOO_LONG, Heard, is_too_long

ANALYSER = Analyser(8000, (150.0, 3800.0))  # The speech network was trained on its frames.
MIN_TAKE_SECONDS = 0.12  # The word "up" may have no more.
_MOST_FRAMES = 3000  # That the network reads.
_MOST_CLIPPED = 0.15  # Of the loud samples; a signal three times too loud has about this share.
# In dB. Whoever is still at the microphone is asked again sooner than a finished set is refused.
_LEAST_SNR, _ADVISED_SNR = 11, 15
# A separate noise lies this many 10 ms frames from other sound, has log-odds of speech below this,
# and makes up more than this share of the recording.
_APART, PLAIN_NOISE, _LEAST_SHARE = 50, -1.5, 0.1
_COPY_CORRELATION = 0.9


@dataclass(frozen=True)
class TakeReport:
    """What to ask of whoever recorded a take. ``bool(report)`` is True if nothing.

    Attributes
    ----------
    problems : tuple of str
        Stable codes: "no speech", "too short", "too long", "clipped" and
        "too noisy".
    message : str
        The problems in words, for whoever spoke.
    seconds : float
        Of speech.
    snr : float
        The loud speech over the noise in its pauses, in dB. Infinite where there is no pause.
    """

    problems: tuple[str, ...]
    message: str
    seconds: float
    snr: float

    def __bool__(self) -> bool:
        return not self.problems


TOO_BRIEF = TakeReport(("too short",), "The recording is too short.", 0.0, np.inf)


class Sound(NamedTuple):
    """A recording's log-odds of speech, whether a noise stands apart, and its 8 kHz samples."""

    speech_odds: float
    has_noise_apart: bool
    samples: np.ndarray


def _judge(samples: np.ndarray) -> tuple[float, bool]:
    """Return the log-odds that an 8 kHz waveform is speech, and if a noise stands apart in it."""
    energies = ANALYSER.energies(samples)
    speech = ANALYSER.find_speech(energies)
    if not len(speech.kept):
        return -np.inf, False
    step = len(speech.kept) // _MOST_FRAMES + 1
    kept, weights = speech.kept[::step], speech.weights[::step] ** 2
    frames = ANALYSER.trajectories(energies, speech._replace(kept=kept))
    odds = predict(shipped_networks()["speech"], frames.astype(float))[0]
    starts = np.flatnonzero(np.diff(kept, prepend=-np.inf) > _APART)
    sums, shares = (
        np.add.reduceat(own, starts) / weights.sum() for own in (odds * weights, weights)
    )
    return float(sums.sum()), bool(((sums < PLAIN_NOISE * shares) & (shares > _LEAST_SHARE)).any())


def _listen(heard: Heard) -> Sound:
    samples, rate = heard.samples, heard.rate
    if heard.recording.free_speech:
        samples, rate = decode(heard.recording, min(sample_rate_of(heard.recording), ANALYSER.rate))
        samples = samples - samples.mean()
    narrow = soxr.resample(samples, rate, ANALYSER.rate) if rate != ANALYSER.rate else samples
    # Free speech may last hours, and nothing more is asked of it.
    return Sound(*_judge(narrow), narrow[:0].copy() if heard.recording.free_speech else narrow)


def examine(heard: Sequence[Heard]) -> list[Sound]:
    """Examine recordings that a front end has already accepted."""
    return map_items(_listen, heard, None)


def judged_together(heard: Sequence[Heard], sounds: Sequence[Sound]) -> list[Sound]:
    """Let the takes of a set vouch for one that is doubtful, but not for a plain noise.

    One short word gives the network little to go on.
    """
    is_take = [not own.recording.free_speech for own in heard]
    usual = fmean(own.speech_odds for own in compress(sounds, is_take))
    return [
        own._replace(speech_odds=usual) if take and PLAIN_NOISE < own.speech_odds < usual else own
        for own, take in zip(sounds, is_take, strict=True)
    ]


def speech_odds_at(
    heard: Sequence[Heard], positions: np.ndarray, is_doubted: np.ndarray
) -> np.ndarray:
    """Return the log-odds of speech at the doubted positions, and infinity at the others."""
    odds = np.full(len(positions), np.inf)
    if is_doubted.any():
        doubted, place = np.unique(positions[is_doubted], return_inverse=True)
        odds[is_doubted] = np.array(
            [own.speech_odds for own in examine([heard[at] for at in doubted])]
        )[place]
    return odds


def find_problems(heard: Heard, sound: Sound, least_snr: float = _LEAST_SNR) -> dict[str, str]:
    """Return the code of each problem, with the end of a sentence about it."""
    if not heard.speech:
        return {"no speech": NO_SPEECH_HEARD}
    is_take = not heard.recording.free_speech
    is_short = is_take and heard.seconds < MIN_TAKE_SECONDS - 1e-9
    found = {
        "too short": is_short
        and f"is too short: {heard.seconds:.2f} s of speech, where {MIN_TAKE_SECONDS} s is needed",
        "clipped": heard.clipped > _MOST_CLIPPED
        and "is clipped: lower the microphone's level, or move away from it",
        "too noisy": is_take and heard.snr < least_snr and too_noisy(heard),
    }
    if is_take and sound.speech_odds > 0 and sound.has_noise_apart:
        found["too noisy"] = "holds a knock or another noise beside the speech"
    if sound.speech_odds <= 0:  # Last, as any of the others can make speech hard to recognise.
        found["no speech"] = "holds no speech: it sounds like noise or music"
    return {code: text for code, text in found.items() if text}


def too_noisy(heard: Heard) -> str:
    """Word the complaint about noise."""
    return f"is too noisy: its loud speech is only {heard.snr:.0f} dB above the noise"


def is_too_brief_to_hear(recording: Recording) -> bool:
    """Tell whether a front end would refuse it, as when a button is only tapped."""
    start, end = recording.segment or (0, np.inf)
    opening = replace(recording, segment=(start, min(end, start + 2 * MIN_SECONDS)))
    [(samples, rate)] = map_recordings(partial(decode, limits=ATTEMPT_LIMITS), [opening], 1)
    return len(samples) < MIN_SECONDS * rate


def report_on(heard: Heard) -> TakeReport:
    """Examine one take."""
    if is_too_long(heard):
        problems = {"too long": TOO_LONG}
    else:
        problems = find_problems(heard, examine([heard])[0], _ADVISED_SNR)
    message = f"The recording {'; it '.join(problems.values())}." if problems else ""
    return TakeReport(tuple(problems), message, heard.seconds, heard.snr)


def is_same_recording(first: Sound, second: Sound) -> bool:
    """Tell whether the loudest second of one lies anywhere in the other, at any level."""
    # Differences, as the low harmonics of two real takes can match by chance.
    one, other = (np.diff(own.samples.astype(float)) for own in (first, second))
    start = max(int(np.abs(one).argmax()) - ANALYSER.rate // 2, 0)
    piece = one[start : start + ANALYSER.rate]
    size = scipy.fft.next_fast_len(len(other) + len(piece), real=True)
    spectrum = scipy.fft.rfft(other, size) * scipy.fft.rfft(piece[::-1], size)
    products = np.abs(scipy.fft.irfft(spectrum, size))
    end = products.argmax() + 1
    there = other[max(end - len(piece), 0) : end]
    return bool(products.max() > _COPY_CORRELATION * np.linalg.norm(piece) * np.linalg.norm(there))
