"""Read a caller's attempts and claims as trials, and find their evidence."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.validation import as_items
from sklearn_tdsv._scores.trials import Distinct
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._verifier.hearing import NOISY_SNR, Heard, hear_attempts
from sklearn_tdsv._verifier.locating import locate
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.policy import UNPROVEN, Evidence
from sklearn_tdsv._verifier.roster import Roster
from sklearn_tdsv._verifier.system import Person, System, Trials
from sklearn_tdsv._verifier.take_checks import PLAIN_NOISE, examine
from sklearn_tdsv._verifier.voiceprint import Voiceprint, least_speech_odds, may_be_noise

_CLOSE_MATCH = 0.27  # A voice score that about a tenth of true attempts reach.
# Some real speech is hard to recognise as such, so doubt lowers the evidence no further than this.
_DOUBTED = 2.0
_SURE_WORDS = 2.7  # In deviates. A noise alone stays below that on a phrase of several words.


class Claims(NamedTuple):
    """The people claimed, the trials on them, and whether each trial's attempt is noisy.

    `spans` has the start and end of each trial's phrase, in seconds. A trial's test may be a cut;
    `whole_of` has the position in `heard` of its whole attempt.
    """

    voiceprints: Sequence[Voiceprint]
    trials: Trials
    is_noisy: np.ndarray
    spans: np.ndarray
    heard: Sequence[Heard]
    whole_of: np.ndarray


def _speech_odds(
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


def make_claims(
    voiceprints: Sequence[Voiceprint],
    heard: Sequence[Heard],
    person_of: np.ndarray,
    test_of: np.ndarray,
    second_of: np.ndarray | None = None,
    *,
    search_with: System | None = None,
) -> Claims:
    """Make trials in which a noise counts as silence, wherever it could otherwise match.

    Given a system to `search_with`, a trial's test is the best place in its attempt.
    """

    def if_speech(positions: np.ndarray, is_doubted: np.ndarray) -> np.ndarray:
        return np.where(_speech_odds(heard, positions, is_doubted) <= 0, len(heard), positions)

    is_noisy = np.array([own.snr < NOISY_SNR for own in heard])[test_of]
    whole_of, chances, spans = test_of, None, np.full((len(test_of), 2), np.nan)
    if search_with is not None:
        heard, test_of, chances, spans = locate(
            search_with, search_with.people(voiceprints), heard, person_of, test_of
        )
    test_of = if_speech(test_of, np.array(list(map(may_be_noise, voiceprints)))[person_of])
    if second_of is not None:
        second_of = if_speech(second_of, np.ones(len(second_of), bool))
    speech = [*(own.speech for own in heard), ()]
    return Claims(
        voiceprints,
        Trials(speech, person_of, test_of, second_of, chances),
        is_noisy,
        spans,
        heard,
        whole_of,
    )


def read_claims(system: System, roster: Roster, X: Any, claims: Any, free_speech: Any) -> Claims:
    """Find the people claimed, and hear each distinct recording once."""
    claims = as_items(claims, "claims")
    spell = cache(canonical_name)  # A long list of trials names each person many times.
    claims = [
        own
        if isinstance(own, Voiceprint)
        else (spell if isinstance(own, str) else canonical_name)(own)
        for own in claims
    ]
    number_of = {claim: n for n, claim in enumerate(dict.fromkeys(claims))}
    enrolled = roster.require([own for own in number_of if isinstance(own, str)])
    voiceprints = [enrolled.get(own, own) for own in number_of]
    given = {"X": X} if free_speech is None else {"X": X, "free_speech": free_speech}
    distinct = Distinct()
    positions = [
        [distinct.number(item) for item in as_items(own, what)] for what, own in given.items()
    ]
    if any(len(own) != len(claims) for own in positions):
        raise ValueError(
            f"{' and '.join(given)} must hold one recording for each of the {len(claims)} claims."
        )
    try:
        heard = hear_attempts(system.engine, distinct.items)
    except AudioError as error:
        raise error.renumbered((n, at) for own in positions for at, n in enumerate(own)) from None
    person_of = np.array([number_of[own] for own in claims])
    return make_claims(voiceprints, heard, person_of, *map(np.array, positions), search_with=system)


def _doubt_of_speech(
    claims: Claims, people: Sequence[Person], evidence: Evidence, voice: np.ndarray
) -> np.ndarray:
    """Return by how many log-odds each test that might pass falls short of being speech.

    It is infinite for a plain noise. A noise can match a short phrase by chance, or any that it lay
    over at enrollment. A longer phrase whose words are sure is spared the test, as it takes a third
    as long as all the rest.
    """
    test_of, person_of = claims.trials.test_of, claims.trials.person_of
    is_short = np.array([own.conditions["brevity"] > 0.5 for own in people])[person_of]
    is_doubted = is_short | (voice > _CLOSE_MATCH) | (evidence.values["phrase"] < _SURE_WORDS)
    odds = _speech_odds(claims.heard, test_of, (evidence.scores > UNPROVEN) & is_doubted)
    # A cut that is barely like speech may be only the likest part of a noise.
    around = _speech_odds(
        claims.heard, claims.whole_of, (test_of != claims.whole_of) & (odds < -PLAIN_NOISE)
    )
    # The attempt should sound nearly as much like speech as the takes do. Steady noise makes speech
    # harder to recognise, so there only a plain noise fails.
    least = np.array([min(least_speech_odds(own) / 2, -PLAIN_NOISE) for own in claims.voiceprints])
    shortfall = np.where(claims.is_noisy, 0, np.maximum(least[person_of] - odds, 0))
    return np.where((odds < PLAIN_NOISE) | (odds + around < 0), np.inf, shortfall)


def evidence_for(system: System, claims: Claims) -> tuple[Evidence, np.ndarray]:
    """Return the calibrated evidence, and the engine's partial scores.

    Noise is the reason wherever it could explain a failure.
    """
    people = system.people(claims.voiceprints)
    evidence, parts = system.evidence(people, claims.trials)
    evidence.reasons[claims.is_noisy & claims.trials.spoken] = "too noisy"
    if isinstance((model := system.engine.models[0]).innermost, TemplateScorer):
        doubt = _doubt_of_speech(claims, people, evidence, model.name_parts(parts)["voice"])
        voice = evidence.values["voice"]  # It loses a deviate for each of those log-odds.
        lowered = np.maximum(voice - doubt, np.where(np.isinf(doubt), UNPROVEN, _DOUBTED))
        evidence.reasons[np.isinf(doubt) | (lowered < voice)] = "no speech"
        voice[:] = np.minimum(voice, lowered)
    return evidence, parts
