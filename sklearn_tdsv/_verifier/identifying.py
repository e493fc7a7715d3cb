"""Find who is speaking among everybody enrolled, without scoring them all."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._template.summaries import n_lengths, summarise_attempt, summarise_takes
from sklearn_tdsv._verifier.claims import make_claims
from sklearn_tdsv._verifier.hearing import Heard
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.locating import scanner_of
from sklearn_tdsv._verifier.policy import Decision, decide, pick_one, threshold_for
from sklearn_tdsv._verifier.roster import Roster
from sklearn_tdsv._verifier.system import System
from sklearn_tdsv._verifier.voiceprint import speech_of

MOST_SEARCHED = 100  # With more people than this, only a shortlist is scored.
_SHORTLIST, _MOST_SHORTLISTS = 20, 20
_AT_ONCE, _PLACES_AT_ONCE = 512, 64  # People and places, which bounds memory.
# People tried to estimate how many share the phrase, and how near the threshold a score must be,
# in deviates, for the next and larger number to be tried.
_SAMPLES = ((16, 0.55), (64, 0.3), (512, 0.06), (4096, 0.0))


class Index(NamedTuple):
    """The summary of everybody with a pass-phrase, in the order of its class of length."""

    stamp: Any
    seals: dict[str, bytes]
    names: np.ndarray
    classes: np.ndarray
    summaries: np.ndarray

    def n_to_score(self, attempt: Utterance) -> int:
        """Size the shortlist. Each place in a longer attempt lifts some other people by chance."""
        usual = int(self.classes[len(self.classes) // 2])
        return _SHORTLIST * min(max(round(n_lengths(attempt, usual)), 1), _MOST_SHORTLISTS)

    def rank(self, attempt: Utterance) -> np.ndarray:
        """Order everybody by how well their summary matches some place in the attempt."""
        found = np.empty(len(self.names), np.float32)
        for length_class in range(self.classes[0], self.classes[-1] + 1):
            rows = slice(*np.searchsorted(self.classes, [length_class, length_class + 1]))
            if rows.start < rows.stop:
                places = summarise_attempt(attempt, length_class)
                each = (
                    places[at : at + _PLACES_AT_ONCE]
                    for at in range(0, len(places), _PLACES_AT_ONCE)
                )
                found[rows] = np.max(
                    [(own @ self.summaries[rows].T).max(axis=0) for own in each], axis=0
                )
        return self.names[np.argsort(-found)]


def _current_index(system: System, roster: Roster) -> Index | None:
    """Summarise whoever is new since the last call; None if few people have a pass-phrase."""
    stamp, old = (system.background, roster.stamp()), roster.index
    if old is None or old.stamp != stamp:
        seals = roster.seals()
        if len(seals) <= MOST_SEARCHED:
            roster.index = None
            return None
        known = old.seals if old and old.stamp[0] == stamp[0] else {}
        rows: dict[str, Any] = {
            name: row
            for name, *row in (zip(*old[2:], strict=True) if old else ())
            if known.get(name, b"") == seals.get(name)
        }
        new = [name for name, seal in seals.items() if known.get(name) != seal]
        for start in range(0, len(new), _AT_ONCE):
            for name, own in roster.with_phrase(new[start : start + _AT_ONCE]).items():
                speech = speech_of(system.check_background(own))
                rows[name] = summarise_takes([one[0] for one in speech if not one[0].free_speech])
        names = sorted(rows, key=lambda name: (rows[name][0], name))
        columns = (np.array([rows[name][n] for name in names]) for n in range(2))
        roster.index = old = Index(stamp, seals, np.array(names, object), *columns)
    return old if len(old.names) > MOST_SEARCHED else None


def _score(
    system: System, roster: Roster, names: list[str], heard: Heard
) -> tuple[list[str], Any, list[np.ndarray]]:
    """Return those of the named who have a pass-phrase, their evidence and where it was found."""
    scored: list[str] = []
    found, spans = [], []
    for start in range(0, len(names), _AT_ONCE):
        if some := roster.with_phrase(names[start : start + _AT_ONCE]):
            positions = np.arange(len(some)), np.zeros(len(some), int)
            claims = make_claims(list(some.values()), [heard], *positions, search_with=system)
            found.append(evidence_for(system, claims)[0])
            scored += some
            spans += list(claims.spans)
    return scored, join_rows(found) if found else None, spans


def _count_with_phrase(
    system: System, roster: Roster, ranked: Any, heard: Heard, rate: float, n_samples: int
) -> int:
    """Estimate whose words pass, from a sample that is densest among the likeliest people."""
    edges = np.unique(np.rint(np.geomspace(4, len(ranked) + 4, n_samples + 1)).astype(int) - 4)
    stands_for = dict(zip(ranked[(edges[:-1] + edges[1:]) // 2], np.diff(edges), strict=True))
    names, evidence, _ = _score(system, roster, list(stands_for), heard)
    passes = evidence.values["phrase"] >= threshold_for(rate) if names else ()
    return int(sum(stands_for[name] for name in compress(names, passes)))


def identify(system: System, roster: Roster, heard: Heard, rate: float) -> Decision | None:
    """Return the decision on the best person, if they are accepted."""
    if not heard.speech:
        return None
    index = _current_index(system, roster) if scanner_of(system.engine) else None
    shortlist, rest = (
        np.split(index.rank(heard.speech[0]), [index.n_to_score(heard.speech[0])])
        if index
        else (roster.names(), ())
    )
    names, evidence, spans = _score(system, roster, list(shortlist), heard)
    if not names or pick_one(evidence, rate)[0] is None:
        return None
    # Everybody else with these words shares the rate too. At worst that is all of them.
    best, threshold = pick_one(evidence, rate, len(rest))
    if best is None and len(rest):
        for n_samples, margin in _SAMPLES:
            n_more = _count_with_phrase(system, roster, rest, heard, rate, n_samples)
            best, threshold = pick_one(evidence, rate, n_more)
            if abs(evidence.scores.max() - threshold) > margin:
                break
    if best is None:
        return None
    return replace(decide(evidence, threshold, best, spans[best]), name=names[best])
