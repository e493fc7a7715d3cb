"""Make voiceprints from recordings, and refuse those too poor to protect anybody."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.recording import Recording, is_audio
from sklearn_tdsv._base.utterance import Utterance, are_copies, thinned
from sklearn_tdsv._scores.engine import Speech
from sklearn_tdsv._template.copies import overlap
from sklearn_tdsv._template.matching import warping_path
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS
from sklearn_tdsv._verifier.claims import make_claims
from sklearn_tdsv._verifier.errors import EnrollmentError, VoiceprintError
from sklearn_tdsv._verifier.hearing import (
    NO_SPEECH_HEARD,
    NOISY_SNR,
    TOO_LONG,
    Heard,
    as_attempts,
    hear,
    is_too_long,
)
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.names import canonical_word
from sklearn_tdsv._verifier.system import System, brevity
from sklearn_tdsv._verifier.take_checks import (
    examine,
    find_problems,
    is_same_recording,
    judged_together,
    too_noisy,
)
from sklearn_tdsv._verifier.voiceprint import (
    Entry,
    Voiceprint,
    audio_of,
    entries_of,
    is_take,
    join_entries,
    make_entry,
    speech_of,
)

MAX_TAKES = 50
MAX_WORDS, MAX_WORD_TAKES = 50, 10
# A vocabulary has thirty takes, and a prompt rests on many. So each may be poorer than a phrase's.
_LEAST_WORD_SNR, _WORD_SLACK = 7, 0.4
_LONGEST_WORD = 2.5  # Seconds of speech, so that the longest prompt is within an attempt's limit.
MOST_FOLLOWED_TAKES = 6  # `add_takes` grows a voiceprint no further.
_ANCHOR_TAKES = 3  # Enrolled takes that stay, so that a voiceprint cannot drift to another voice.
# A take is another phrase if, against the others, its phrase evidence is plainly low, or if it is
# doubtful and the voice evidence is low: for single words that is the sharper of the two.
_PLAINLY_LOW, _DOUBTFUL, _LOW_VOICE = 1.1, 2.15, 1.0
_COPY_SIMILARITY = 0.92  # Of aligned frames. Real takes reach 0.8.


def _refuse(heard: Sequence[Heard], code: str, reasons: dict[int, str]) -> None:
    """Raise for the recordings at these positions, if there are any."""

    def name(position: int) -> str:
        recording = heard[position].recording
        n_before = sum(
            own.recording.free_speech == recording.free_speech for own in heard[:position]
        )
        kind = "free speech" if recording.free_speech else "take"
        return f"{kind} {n_before + 1}" + (f" ({recording.name})" if recording.name else "")

    if reasons:
        text = "; ".join(f"{name(at)} {reason}" for at, reason in reasons.items())
        raise EnrollmentError(f"{text[0].upper()}{text[1:]}.", code, min(reasons))


def check_count(recordings: Sequence[Recording]) -> None:
    """Refuse too many takes, or none, before any is read."""
    n_takes = sum(not own.free_speech for own in recordings)
    if not 0 < n_takes <= MAX_TAKES:
        raise EnrollmentError(
            f"Give from 1 to {MAX_TAKES} takes of the pass-phrase, not {n_takes}.",
            "number of takes",
        )


def _check_usable(heard: Sequence[Heard]) -> None:
    _refuse(heard, "too long", {at: TOO_LONG for at, own in enumerate(heard) if is_too_long(own)})
    _refuse(
        heard, "no speech", {at: NO_SPEECH_HEARD for at, own in enumerate(heard) if not own.speech}
    )


def _check_quality(
    system: System, heard: Sequence[Heard], earlier: Sequence[Speech] = (), *, is_word: bool = False
) -> None:
    """Refuse poor recordings, copies, and takes not of one phrase with the `earlier` ones."""
    sounds = judged_together(heard, examine(heard))
    problems = [
        find_problems(*own, *[_LEAST_WORD_SNR] * is_word) for own in zip(heard, sounds, strict=True)
    ]
    for code in (code for own in problems for code in own):
        _refuse(heard, code, {at: own[code] for at, own in enumerate(problems) if code in own})
    takes = [at for at, own in enumerate(heard) if not own.recording.free_speech]
    copies = {
        at: "is the same recording as an earlier take; say the phrase anew for each take"
        for n, at in enumerate(takes)
        if any(_is_copy(own, heard[at].speech) for own in earlier)
        or any(is_same_recording(sounds[at], sounds[other]) for other in takes[:n])
    }
    _refuse(heard, "copy", copies)
    shared = {
        at: "holds a recorded sound that an earlier take holds too; record with nothing playing"
        for n, at in enumerate(takes)
        if any(_share_a_sound(heard[other].speech[0], heard[at].speech[0]) for other in takes[:n])
    }
    _refuse(heard, "copy", shared)
    speech = [*earlier, *(heard[at].speech for at in takes)]
    if len(speech) > 1 and "phrase" in (system.calibration or ()):
        disagreement = _disagreement(system.first, speech, len(earlier))
        if disagreement.max() > _WORD_SLACK * is_word:
            odd = takes[disagreement.argmax()]
            if heard[odd].snr < NOISY_SNR:
                _refuse(heard, "too noisy", {odd: too_noisy(heard[odd])})
            text = "does not sound like the same phrase as the other takes"
            _refuse(heard, "other phrase", {odd: text})


def _disagreement(system: System, takes: list[Speech], n_earlier: int) -> np.ndarray:
    """Try each new take on a model of some of the others; a positive result is another phrase."""
    new = np.arange(n_earlier, len(takes))
    others = {n: (takes[n + 1 :] + takes[:n])[:MOST_FOLLOWED_TAKES] for n in new.tolist()}
    raw, tails = (
        system.engine.score(system.engine.enroll(others), new, takes, new),
        system.require_calibration(),
    )
    voice, phrase = (
        tails[name].plain.deviates(raw.evidence[name], {}) for name in ("voice", "phrase")
    )
    if system.engine.fusion is not None:  # The voice's tail may be that of the fused score.
        return _PLAINLY_LOW - phrase
    return np.maximum(_PLAINLY_LOW - phrase, (_LOW_VOICE - voice) * (phrase < _DOUBTFUL))


def _share_a_sound(first: Utterance, second: Utterance) -> bool:
    if "voice_commonness" not in first.columns or first.weights is None or second.weights is None:
        return False
    return overlap(first.frames, first.weights, second.frames, second.weights).shares_a_loud_sound


def _is_copy(first: Speech, second: Speech) -> bool:
    """Compare by their frames, as the audio of an earlier take is gone."""
    one, other = (unit_rows(np.asarray(own[0].frames, np.float32)) for own in (first, second))
    # Frames with a large common part, such as bare cepstra, are alike in any two recordings.
    is_centred = float(np.linalg.norm(one.mean(axis=0))) < 0.8
    return are_copies(first[0], second[0]) or (
        is_centred and warping_path(one, other)[0] > _COPY_SIMILARITY
    )


def _entries(system: System, heard: Sequence[Heard], keep_audio: bool) -> list[Entry]:
    # Scoring takes time in proportion to the free speech, so a minute's worth of frames is kept.
    free_seconds = sum(own.seconds for own in heard if own.recording.free_speech)
    stride = max(1, math.ceil(free_seconds / MAX_PHRASE_SECONDS))
    entries = []
    for one in heard:
        kept = system.engine.keep_for_enrollment(one.speech)
        if one.recording.free_speech:
            kept = tuple(thinned(own, stride) for own in kept)
        entries.append(make_entry(kept, one.recording if keep_audio else None))
        if not one.recording.free_speech and brevity(kept[0]) > 0:
            entries[-1]["speech_odds"] = max(examine([one])[0].speech_odds, 0.0)
    return entries


def build_voiceprint(
    system: System, heard: Sequence[Heard], *, check_takes: bool = True, keep_audio: bool = False
) -> Voiceprint:
    """Make a voiceprint of takes and free speech."""
    _check_usable(heard)
    if check_takes:
        _check_quality(system, heard)
    return join_entries(system.background, _entries(system, heard, keep_audio))


def read_words(words: Any) -> dict[str, list[Recording]]:
    """Check a caller's words and the number of their takes, before any is read."""
    if not isinstance(words, Mapping):
        raise ValueError("words must be a dict from each word to its takes.")
    found = {
        canonical_word(word): as_attempts([takes] if is_audio(takes) else takes, f"words[{word!r}]")
        for word, takes in words.items()
    }
    if not 2 <= len(found) == len(words) <= MAX_WORDS:
        raise EnrollmentError(f"Give from 2 to {MAX_WORDS} different words.", "number of takes")
    for word, takes in found.items():
        if len(takes) > MAX_WORD_TAKES:
            raise EnrollmentError(
                f"Give at most {MAX_WORD_TAKES} takes of {word!r}, not {len(takes)}.",
                "number of takes",
                word=word,
            )
    return found


def build_words(
    system: System, words: dict[str, list[Recording]], *, check_takes: bool, keep_audio: bool
) -> Voiceprint:
    """Make a voiceprint of words for prompts."""
    entries: list[Entry] = []
    earlier: list[Speech] = []
    for word, takes in words.items():
        try:
            heard = hear(system.engine, takes, examine=check_takes)
            _check_usable(heard)
            text = f"holds over {_LONGEST_WORD} s of speech, the limit for a word"
            _refuse(
                heard,
                "too long",
                {at: text for at, own in enumerate(heard) if own.seconds > _LONGEST_WORD},
            )
            text = "is also a take of another word"
            _refuse(
                heard,
                "copy",
                {
                    at: text
                    for at, own in enumerate(heard)
                    if any(are_copies(own.speech[0], other[0]) for other in earlier)
                },
            )
            if check_takes:
                _check_quality(system, heard, is_word=True)
        except EnrollmentError as error:
            raise EnrollmentError(
                f"Word {word!r}: {error}", error.code, error.position, word
            ) from None
        entries += [own | {"word": word} for own in _entries(system, heard, keep_audio)]
        earlier += [own.speech for own in heard]
    return join_entries(system.background, entries)


def combine(phrase: Voiceprint, words: Voiceprint) -> Voiceprint:
    """Join the pass-phrase and free speech of one voiceprint, if any, with the words of another."""
    entries = [own for own in entries_of(phrase) if "word" not in own]
    return join_entries(
        words.background, entries + [own for own in entries_of(words) if "word" in own]
    )


def extend_voiceprint(
    system: System,
    voiceprint: Voiceprint,
    heard: Sequence[Heard],
    *,
    check_takes: bool,
    threshold: float | None,
) -> Voiceprint:
    """Add takes that reach any `threshold`. Past the bound the oldest added ones go."""
    system.people([voiceprint])  # Refuses one of another background.
    _check_usable(heard)
    if check_takes:
        _check_quality(
            system, heard, [own for own in speech_of(voiceprint) if not own[0].free_speech]
        )
    if threshold is not None:
        positions = np.arange(len(heard))
        claims = make_claims([voiceprint], heard, np.zeros_like(positions), positions)
        rejected = positions[evidence_for(system, claims)[0].scores < threshold].tolist()
        text = "does not sound like the person enrolled, so `verify` would reject it"
        _refuse(heard, "other voice", dict.fromkeys(rejected, text))
    entries = entries_of(voiceprint)
    takes, rest = list(filter(is_take, entries)), [own for own in entries if not is_take(own)]
    takes += [own | {"added": True} for own in _entries(system, heard, voiceprint.has_audio)]
    n_anchors = min(_ANCHOR_TAKES, voiceprint.n_takes)
    n_recent = max(MOST_FOLLOWED_TAKES, voiceprint.n_takes) - n_anchors
    return join_entries(system.background, takes[:n_anchors] + takes[n_anchors:][-n_recent:] + rest)


def upgrade_voiceprint(system: System, voiceprint: Voiceprint) -> Voiceprint:
    """Make a voiceprint again from the audio that it kept, unless it already fits the system."""
    if not isinstance(voiceprint, Voiceprint):
        raise VoiceprintError(f"Give a Voiceprint, not {type(voiceprint).__name__}.")
    if voiceprint.background == system.background:
        return voiceprint
    if not voiceprint.has_audio:
        raise VoiceprintError(
            "The voiceprint was made without keep_audio=True, so it cannot move to another "
            "background. Enroll the person again."
        )
    heard = hear(system.engine, audio_of(voiceprint))
    _check_usable(heard)
    pairs = zip(_entries(system, heard, keep_audio=False), entries_of(voiceprint), strict=True)
    return join_entries(
        system.background, [old | {"utterances": new["utterances"]} for new, old in pairs]
    )
