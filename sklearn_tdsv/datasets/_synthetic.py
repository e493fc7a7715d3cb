"""Synthetic voices, for examples and tests that must run with no corpus."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from sklearn.utils import Bunch, check_random_state, check_scalar

from sklearn_tdsv._base.recording import Recording

_FORMANTS = np.array(
    [
        [300, 2250, 3000],
        [420, 1950, 2650],
        [720, 1250, 2500],
        [500, 850, 2550],
        [320, 800, 2300],
        [480, 1450, 2350],
        [620, 1700, 2500],
        [280, 1150, 2700],
    ]
)
_HISSES = (1800, 2800, 3600)  # Where the noise of a consonant peaks, in Hz.
_HOP_SECONDS = 0.01


class _Voice(NamedTuple):
    pitch: float
    tract: float
    accent: np.ndarray  # Moves each formant of each vowel.
    timbre: np.ndarray  # Ripples along the spectrum.


def _new_word(rng: np.random.Generator) -> tuple[int, np.ndarray]:
    return int(rng.integers(len(_HISSES) + 2)), rng.choice(len(_FORMANTS), 3, replace=False)


def _ripples(frequencies: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    orders = np.arange(1, len(amounts) + 1)
    return np.exp(amounts @ np.cos(np.pi * orders[:, None] * frequencies / 4000))


def _say_word(
    word: tuple[int, np.ndarray], voice: _Voice, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Filter a pulse train through gliding formants, 20 ms at a time, after a burst of noise."""
    hiss, vowels = word
    hop, n_frames = round(_HOP_SECONDS * rate), round(rng.uniform(34, 42))
    course = np.linspace(0, 1, n_frames)
    targets = (
        _FORMANTS[vowels]
        * voice.tract
        * np.exp(voice.accent[vowels] + rng.normal(0, 0.015, (3, 3)))
    )
    formants = np.array([np.interp(course, [0.1, 0.5, 0.9], track) for track in targets.T])
    frequencies = scipy.fft.rfftfreq(4 * hop, 1 / rate)
    distances = (frequencies - formants[..., None]) / (60 + 0.04 * formants[..., None])
    envelopes = np.einsum("k,ktf->tf", [1, 0.6, 0.35], 1 / (1 + distances**2)) + 0.01
    envelopes *= _ripples(frequencies, voice.timbre) * np.sin(np.pi * course)[:, None] ** 0.4

    pitch = voice.pitch * rng.lognormal(0, 0.02) * np.linspace(1.06, 0.94, (n_frames + 1) * hop)
    phase = 2 * np.pi * np.cumsum(pitch) / rate + 0.1
    n_harmonics = int(0.45 * rate / pitch.max())
    pulses = np.sin((n_harmonics + 0.5) * phase) / (2 * np.sin(phase / 2)) - 0.5
    pulses += rng.normal(0, 0.1 * pulses.std(), len(pulses))
    frames = np.lib.stride_tricks.sliding_window_view(pulses, 2 * hop)[::hop] * np.hanning(2 * hop)
    filtered = scipy.fft.irfft(scipy.fft.rfft(np.pad(frames, ((0, 0), (hop, hop)))) * envelopes)
    sound = np.zeros((n_frames + 3, hop))
    for part in range(4):
        sound[part : part + n_frames] += filtered[:, part * hop : (part + 1) * hop]
    sound = sound.ravel() / sound.std()
    if hiss >= len(_HISSES):
        return sound
    shape = 1 / (
        1 + ((scipy.fft.rfftfreq(8 * hop, 1 / rate) - _HISSES[hiss] * voice.tract) / 400) ** 2
    )
    burst = scipy.fft.irfft(scipy.fft.rfft(rng.normal(size=8 * hop)) * shape) * np.hanning(8 * hop)
    return np.concatenate([0.2 * burst / burst.std(), sound])


def _say(
    words: list, voice: _Voice, channel: np.ndarray, rate: int, rng: np.random.Generator
) -> tuple:
    """Return a waveform, and the middle of each pause between its words."""
    parts, boundaries = [np.zeros(round(rng.uniform(0.1, 0.3) * rate))], []
    for word in words:
        pause = np.zeros(round(rng.uniform(0.06, 0.12) * rate))
        parts += [_say_word(word, voice, rate, rng), pause]
        boundaries.append((sum(map(len, parts)) - len(pause) / 2) / rate)
    samples = np.concatenate(parts)
    length = scipy.fft.next_fast_len(len(samples) // 2 + rate // 20, real=True) * 2
    response = _ripples(scipy.fft.rfftfreq(length, 1 / rate), channel)
    samples = scipy.fft.irfft(scipy.fft.rfft(samples, length) * response)
    samples += rng.normal(0, samples.std() * 10 ** (-rng.uniform(22, 35) / 20), length)
    return (0.3 * samples / np.abs(samples).max()).astype(np.float32), boundaries[:-1]


def make_passphrases(
    n_speakers: int = 12,
    n_phrases: int = 3,
    n_sessions: int = 3,
    *,
    n_free: int = 0,
    sample_rate: int = 8000,
    random_state: Any = 0,
) -> Bunch:
    """Generate synthetic voices saying three-word phrases of no language.

    They come from a formant synthesiser, and are far easier than people: use them to try code,
    never to judge accuracy. Each session has its own microphone response and noise.

    Parameters
    ----------
    n_speakers, n_phrases, n_sessions : int, default=12, 3 and 3
        Every speaker says every phrase once in every session.
    n_free : int, default=0
        Utterances of random words for each speaker, marked `free_speech`.
    sample_rate : int, default=8000
        From 8000 up.
    random_state : int, RandomState or None, default=0
        Seeds the voices, the phrases and each take.

    Returns
    -------
    sklearn.utils.Bunch
        ``audio``: a `Recording` of ``(samples, sample_rate)`` for each utterance, with its two
        word boundaries as sync points; by speaker, then phrase, then session.
        ``speakers``, ``phrases`` and ``sessions``: their labels. Free speech has the phrase "".

    Examples
    --------
    >>> data = make_passphrases(n_speakers=2, n_phrases=1, n_sessions=1)
    >>> data.speakers.tolist(), len(data.audio[0].sync_points)
    (['synthetic00', 'synthetic01'], 2)
    """
    counts = {"n_speakers": n_speakers, "n_phrases": n_phrases, "n_sessions": n_sessions}
    for name, value in counts.items():
        check_scalar(value, name, Integral, min_val=1)
    check_scalar(n_free, "n_free", Integral, min_val=0)
    check_scalar(sample_rate, "sample_rate", Integral, min_val=8000)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    scripts = [[_new_word(rng) for _ in range(3)] for _ in range(n_phrases)]
    audio, labels = [], []
    for speaker in range(n_speakers):
        size = (0.618 * speaker + rng.uniform(0, 0.1)) % 1  # Neighbours in the list differ widely.
        voice = _Voice(
            95 * 2.4**size,
            (0.88 + 0.26 * size) * rng.lognormal(0, 0.03),
            rng.normal(0, 0.1, _FORMANTS.shape),
            rng.normal(0, 0.2, 24),
        )
        channels = rng.normal(0, 0.2, (n_sessions, 4))
        said = [
            (f"phrase{p}", words, s) for p, words in enumerate(scripts) for s in range(n_sessions)
        ]
        said += [("", [_new_word(rng) for _ in range(5)], n % n_sessions) for n in range(n_free)]
        for phrase, words, session in said:
            samples, boundaries = _say(words, voice, channels[session], sample_rate, rng)
            audio.append(
                Recording((samples, sample_rate), boundaries if phrase else (), not phrase)
            )
            labels.append((f"synthetic{speaker:02}", phrase, str(session)))
    speakers, phrases, sessions = np.array(labels).T
    return Bunch(audio=audio, speakers=speakers, phrases=phrases, sessions=sessions)
