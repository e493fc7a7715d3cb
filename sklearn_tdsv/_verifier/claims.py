"""Read a caller's attempts and claims as trials."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.errors import AudioError, taken_from
from sklearn_tdsv._base.validation import as_items
from sklearn_tdsv._scores.trials import Distinct
from sklearn_tdsv._verifier.hearing import NOISY_SNR, Heard, hear_attempts, hear_fully
from sklearn_tdsv._verifier.locating import cutting_engine, locate
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.roster import Roster
from sklearn_tdsv._verifier.system import System, Trials
from sklearn_tdsv._verifier.take_checks import speech_odds_at
from sklearn_tdsv._verifier.voiceprint import Voiceprint, may_be_noise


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
        return np.where(speech_odds_at(heard, positions, is_doubted) <= 0, len(heard), positions)

    is_noisy = np.array([own.snr < NOISY_SNR for own in heard])[test_of]
    whole_of, chances, spans = test_of, None, np.full((len(test_of), 2), np.nan)
    if search_with is not None:
        heard, test_of, chances, spans = locate(
            search_with, search_with.people(voiceprints), heard, person_of, test_of
        )
    test_of = if_speech(test_of, np.array(list(map(may_be_noise, voiceprints)))[person_of])
    if second_of is not None:
        second_of = if_speech(second_of, np.ones(len(second_of), bool))
    if search_with is not None and search_with.first is not search_with:
        scored = np.unique(test_of if second_of is None else np.r_[test_of, second_of])
        origins = np.arange(len(heard) + 1)  # A fault in a cut is reported for its attempt.
        origins[test_of] = whole_of
        with taken_from(origins):
            heard = hear_fully(search_with.engine, heard, scored[scored < len(heard)])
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
    person_of = np.array([number_of[own] for own in claims])
    try:
        heard = hear_attempts(system.engine, distinct.items, cutting_engine(system))
        return make_claims(
            voiceprints, heard, person_of, *map(np.array, positions), search_with=system
        )
    except AudioError as error:
        raise error.renumbered((n, at) for own in positions for at, n in enumerate(own)) from None
