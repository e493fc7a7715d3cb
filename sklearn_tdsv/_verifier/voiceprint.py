"""One person's enrollment as bytes.

A voiceprint holds the utterances that were enrolled, and not a model built from them. So takes can
be added to it in any engine, and it outlives changes to how speech is scored.
"""

import io
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sklearn_tdsv._audio.decoding import decode
from sklearn_tdsv._base.container import checksum_of, from_container, to_container
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.utterance import Provenance, Utterance
from sklearn_tdsv._base.validation import check_stored_array
from sklearn_tdsv._scores.engine import Speech
from sklearn_tdsv._verifier.errors import VoiceprintError, reading
from sklearn_tdsv._verifier.names import canonical_word

VOICEPRINT_VERSION = 1
MAX_VOICEPRINT_BYTES = 1 << 28
_MAGIC = b"TDSVoice"
_LEVELS = 255
_HIGHEST_KEPT_RATE = 48_000

# A stored recording: {"free_speech": bool, "utterances": [...], "audio": {...} or None}. It
# may be marked "added" by `add_takes`, or "unchecked" if it comes from a file of format 1. A take
# of a word for prompts has that "word", and a short take has its "speech_odds".
type Entry = dict[str, Any]


class Voiceprint:
    """One person's enrollment, to keep in your own database.

    Get one from `PassphraseVerifier.make_voiceprint` or `from_bytes`, and pass it wherever the
    verifier takes a name. It holds no background and no threshold. It is biometric data, and is
    not encrypted. It never changes, and two with the same bytes are equal.

    Attributes
    ----------
    background : str
        The `PassphraseVerifier.background_` that it works with.
    n_takes : int
        Takes of the pass-phrase.
    words : tuple of str
        The words enrolled for prompts.
    has_audio : bool
        Whether it was made with ``keep_audio=True``, and so can move to another background.

    Examples
    --------
    >>> from sklearn_tdsv import PassphraseVerifier
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> audio = make_passphrases(n_speakers=1, n_phrases=1, n_sessions=4).audio
    >>> verifier = PassphraseVerifier.pretrained()
    >>> blob = verifier.make_voiceprint(audio[:3]).to_bytes()
    >>> verifier.verify(Voiceprint.from_bytes(blob), audio[3]).accepted
    True
    """

    def __init__(self, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise VoiceprintError(
                f"A voiceprint is read from bytes, not from {type(data).__name__}."
            )
        if len(data) > MAX_VOICEPRINT_BYTES:
            raise VoiceprintError(
                f"The voiceprint is over the limit of {MAX_VOICEPRINT_BYTES >> 20} MiB."
            )
        self._data = bytes(data)
        with _reading_voiceprint():
            tree = from_container(_MAGIC, VOICEPRINT_VERSION, self._data)
            self._entries: list[Entry] = tree["recordings"]
            self.background = str(tree["background"])
            self.n_takes = sum(map(is_take, self._entries))
            self.words = tuple(
                dict.fromkeys(canonical_word(own["word"]) for own in self._entries if "word" in own)
            )
            self.has_audio = all(entry["audio"] for entry in self._entries)
            if not (self.n_takes or self.words):
                raise ValueError("it holds no take")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` returned, in this release or an earlier one.

        Parameters
        ----------
        data : bytes
            No code in them is ever run.

        Returns
        -------
        Voiceprint

        Raises
        ------
        VoiceprintError
            If the bytes are damaged or from a newer release.
        """
        return cls(data)

    def to_bytes(self) -> bytes:
        """Return the voiceprint as versioned bytes, with a checksum.

        Returns
        -------
        bytes
        """
        return self._data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voiceprint) and checksum_of(self._data) == checksum_of(other._data)

    def __hash__(self) -> int:
        return hash(checksum_of(self._data))

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Voiceprint, (self._data,)

    def __repr__(self) -> str:
        words = f", {len(self.words)} words" if self.words else ""
        return f"<Voiceprint: {self.n_takes} takes{words}, background {self.background}>"


def is_take(entry: Entry) -> bool:
    """Tell whether a stored recording is of the pass-phrase."""
    return not entry["free_speech"] and "word" not in entry


def _reading_voiceprint() -> Any:
    return reading("The voiceprint", "tdsv voiceprint", VoiceprintError)


def _quantized(values: np.ndarray) -> dict[str, np.ndarray]:
    """Spread 256 levels over the range of each column."""
    values = np.asarray(values, np.float32)
    low = values.min(axis=0, keepdims=True)
    step = (values.max(axis=0, keepdims=True) - low) / _LEVELS
    codes = np.rint((values - low) / np.where(step > 0, step, 1)).astype(np.uint8)
    return {"codes": codes, "low": low, "step": step}


def _values(stored: Any, *shape: int | None) -> np.ndarray:
    if isinstance(stored, dict):
        values = stored["codes"].astype(np.float32)
        values *= stored["step"]
        values += stored["low"]
    else:
        values = stored.copy()
    check_stored_array(values, *shape, *values.shape[len(shape) :])
    return values


def _flac(recording: Recording) -> dict[str, Any]:
    import soundfile

    samples, rate = decode(recording)
    if rate > _HIGHEST_KEPT_RATE:
        samples, rate = decode(recording, _HIGHEST_KEPT_RATE)
    # Level is of no account to a front end, and at full scale 16 bits lose least.
    peak = float(np.abs(samples).max()) or 1.0
    soundfile.write(file := io.BytesIO(), samples / peak, rate, "PCM_16", format="FLAC")
    return {"flac": np.frombuffer(file.getvalue(), np.uint8), "sync_points": recording.sync_points}


def make_entry(speech: Speech, audio: Recording | None = None, *, exact: bool = False) -> Entry:
    """Store one recording's utterances in 8 bits a value, or `exact`; and its `audio` if given."""
    store: Callable[[np.ndarray], Any] = np.asarray if exact else _quantized
    utterances = [
        {
            "frames": store(own.frames),
            "weights": None if own.weights is None else store(own.weights),
            "columns": {name: store(column) for name, column in own.columns.items()},
            "sync_points": list(map(int, own.sync_points)),
            "front_end": own.front_end and own.front_end.key,
        }
        for own in speech
    ]
    return {
        "free_speech": bool(speech[0].free_speech),
        "utterances": utterances,
        "audio": audio and _flac(audio),
    }


def join_entries(background: str, entries: list[Entry]) -> Voiceprint:
    """Make a voiceprint of stored recordings."""
    tree = {"background": background, "recordings": entries}
    return Voiceprint(to_container(_MAGIC, VOICEPRINT_VERSION, tree))


def repeat_takes(voiceprint: Voiceprint, times: int) -> Voiceprint:
    """Return a voiceprint that holds each take several times."""
    takes = list(filter(is_take, voiceprint._entries))
    return join_entries(voiceprint.background, takes * (times - 1) + voiceprint._entries)


def growth(voiceprint: Voiceprint) -> float:
    """Return the log of how many times `add_takes` has multiplied the takes."""
    n_added = sum(bool(own.get("added")) for own in voiceprint._entries)
    return math.log(voiceprint.n_takes / max(voiceprint.n_takes - n_added, 1))


def may_be_noise(voiceprint: Voiceprint) -> bool:
    """Tell whether it comes from a release that enrolled any sound as speech."""
    return any(own.get("unchecked") for own in voiceprint._entries)


def least_speech_odds(voiceprint: Voiceprint) -> float:
    """Return the log-odds of speech of the take that sounds least like it; 0 if one lacks them."""
    return min(
        (own.get("speech_odds", 0) for own in voiceprint._entries if is_take(own)), default=0
    )


def entries_of(voiceprint: Voiceprint) -> list[Entry]:
    """Return the stored recordings; takes are in the order in which they came."""
    return voiceprint._entries


def _utterance(stored: dict[str, Any], free_speech: bool) -> Utterance:
    frames = _values(stored["frames"], None, None)
    weights = None if stored["weights"] is None else _values(stored["weights"], len(frames))
    if frames.ndim != 2 or (
        weights is not None and not (weights.ndim == 1 and weights.min() >= 0 < weights.max())
    ):
        raise ValueError("an utterance is not valid")
    return Utterance(
        frames,
        tuple(stored["sync_points"]),
        free_speech,
        weights,
        columns={name: _values(own, len(frames)) for name, own in stored["columns"].items()},
        front_end=stored["front_end"] and Provenance(stored["front_end"]),
    )


def speech_of(voiceprint: Voiceprint, word: str | None = None) -> list[Speech]:
    """Read the takes and free speech, or one word's takes; check all that kernels take on trust."""
    with _reading_voiceprint():
        return [
            tuple(_utterance(own, entry["free_speech"]) for own in entry["utterances"])
            for entry in voiceprint._entries
            if entry.get("word") == word
        ]


def words_of(voiceprint: Voiceprint) -> dict[str, list[Speech]]:
    """Read the takes of each word."""
    return {word: speech_of(voiceprint, word) for word in voiceprint.words}


def audio_of(voiceprint: Voiceprint) -> list[Recording]:
    """Return the audio that was kept."""
    with _reading_voiceprint():
        return [
            Recording(
                own["audio"]["flac"].tobytes(), own["audio"]["sync_points"], own["free_speech"]
            )
            for own in voiceprint._entries
        ]
