"""Find the evidence for claims, and lower it where an attempt may not be speech."""

from collections.abc import Sequence

import numpy as np

from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._verifier.claims import Claims
from sklearn_tdsv._verifier.policy import UNPROVEN, Evidence
from sklearn_tdsv._verifier.system import Person, System
from sklearn_tdsv._verifier.take_checks import PLAIN_NOISE, speech_odds_at
from sklearn_tdsv._verifier.voiceprint import least_speech_odds

_CLOSE_MATCH = 0.27  # A voice score that about a tenth of true attempts reach.
# Some real speech is hard to recognise as such, so doubt lowers the evidence no further than this.
_DOUBTED = 2.0
_SURE_WORDS = 2.7  # In deviates. A noise alone stays below that on a phrase of several words.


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
    odds = speech_odds_at(claims.heard, test_of, (evidence.scores > UNPROVEN) & is_doubted)
    # A cut that is barely like speech may be only the likest part of a noise.
    around = speech_odds_at(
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
