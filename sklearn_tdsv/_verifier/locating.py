"""Find the pass-phrase inside attempts that hold more than it, and cut it out."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from sklearn_tdsv._audio.decoding import resampled
from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.threads import map_pieces
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._scores.pipelines import unfrozen
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.learned_features import LearnedFeatures
from sklearn_tdsv._template.spotting import (
    LEAST_SCORE,
    Frames,
    Scanner,
    Search,
    find_places,
    widened,
)
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._template.trajectories import FRAME_SECONDS
from sklearn_tdsv._verifier.hearing import Heard, hear
from sklearn_tdsv._verifier.system import Person, System, Trials

_PHRASE_ALONE = (0.75, 1.1)  # An attempt's frames over a take's, where nothing else is in it.
_LONGEST_PAUSE = 0.25  # Seconds, likewise.
_LEAST_OUTSIDE = 2.5  # The summed frame weights that a cut must leave out to be worth making.
_MOST_CUTS = 4  # Places, each cut in a few ways.
_REACHES = (2, 5)  # Frames, to look for the quiet on either side.
_SURE_SCORE = 0.12  # A place that scores this is a whole chance; other talk seldom does.
_WORTH_HEARING = 0.0  # The first model's evidence below which slower ones are not run on a cut.
_SHORTEST_CUT = 0.15  # Seconds.


class Located(NamedTuple):
    """The recordings with their cuts after them, and for each trial the one that scores best.

    `chances` counts the places that could have passed, and `spans` has start and end in seconds.
    Only the system's `first` model has heard the cuts.
    """

    heard: list[Heard]
    test_of: np.ndarray
    chances: np.ndarray
    spans: np.ndarray


def scanner_of(engine: Engine) -> Scanner | None:
    """Return the engine's first front end for running audio, if it begins as the default does."""
    features, *rest = map(unfrozen, engine.chains[0].steps)
    is_usual = isinstance(features, LearnedFeatures) and isinstance(
        engine.models[0], TemplateScorer
    )
    is_usual &= engine.reads_only_samples  # A cut has nothing else.
    if is_usual and len(rest) <= 1 and all(isinstance(own, CodebookNormalizer) for own in rest):
        return Scanner(features, rest[0] if rest else None)
    return None


def cutting_engine(system: System) -> Engine | None:
    """Return the first model, if it can cut an attempt alone.

    The other front ends are slower, and then need to hear only the part that is scored.
    """
    can_cut = system.first is not system and scanner_of(system.engine)
    return system.first.engine if can_cut else None


def cut_out(samples: np.ndarray, rate: int, start: float, end: float) -> Recording:
    """Make a recording of some seconds of the samples."""
    piece = samples[max(round(start * rate), 0) : round(end * rate)]
    return Recording((np.pad(piece, (0, max(round(_SHORTEST_CUT * rate) - len(piece), 0))), rate))


def _scan(scanner: Scanner, audio: tuple[np.ndarray, int]) -> Frames:
    narrow = resampled([audio[0]], audio[1], scanner.features.sample_rate_)
    return scanner.whole(np.concatenate(list(narrow)))


def span_of(heard: Heard) -> tuple[float, float]:
    """Return where the speech of a recording starts and ends; NaN if that is not known."""
    times = heard.speech[0].times if heard.speech else None
    if times is None:
        return np.nan, np.nan
    return max(times[0] - FRAME_SECONDS / 2, 0), times[-1] + FRAME_SECONDS / 2


def _has_pause(utterance: Utterance) -> bool:
    return utterance.times is not None and bool(
        (utterance.times[1:] - utterance.times[:-1] > _LONGEST_PAUSE).any()
    )


def _weight_outside(whole: Utterance, first: int, last: int) -> float:
    frames = np.asarray(whole.times) / FRAME_SECONDS
    return float(np.asarray(whole.weights) @ ((frames < first - 0.5) | (frames > last + 1.5)))


def locate(
    system: System,
    people: Sequence[Person],
    heard: Sequence[Heard],
    person_of: np.ndarray,
    test_of: np.ndarray,
) -> Located:
    """Choose for each trial between the whole attempt and the places that resemble the phrase."""
    engine, scanner = system.engine, scanner_of(system.engine)
    found = Located(
        list(heard),
        test_of.copy(),
        np.ones(len(test_of)),
        np.array(list(map(span_of, heard)))[test_of],
    )
    if scanner is None:
        return found
    lengths = np.array([len(own.speech[0]) if own.speech else 0 for own in heard])[test_of]
    ratios = (
        lengths
        / np.array(
            [
                len(own.models[0].takes.weights) / (len(own.models[0].takes.offsets) - 1)
                for own in people
            ]
        )[person_of]
    )
    has_pause = np.array([bool(own.speech) and _has_pause(own.speech[0]) for own in heard])[test_of]
    is_alone = (ratios > _PHRASE_ALONE[0]) & (ratios < _PHRASE_ALONE[1]) & ~has_pause
    searched = np.flatnonzero((lengths > 0) & ~is_alone)
    search_of = cache(lambda person: Search([people[person].models[0].takes]))
    cuts: dict[tuple[int, int, int], int] = {}
    options = []  # The trial, the position that a cut will have, its frames and its place.
    attempts, trials = group_positions(test_of[searched])
    scanned = map_pieces(
        partial(_scan, scanner), [(heard[at].samples, heard[at].rate) for at in attempts], None
    )
    for at, rows, frames in zip(attempts, trials, scanned, strict=True):
        whole = heard[at].speech[0]
        for row in searched[rows].tolist():
            places = find_places(search_of(person_of[row]), frames)
            shares = np.interp(
                [score for score, *_ in places[1:]], (LEAST_SCORE, _SURE_SCORE), (0, 1)
            )
            found.chances[row] += shares.sum()
            for number, (_, start, end) in enumerate(places[:_MOST_CUTS]):
                for first, last in {widened(frames, start, end, own) for own in _REACHES}:
                    if _weight_outside(whole, first, last) >= _LEAST_OUTSIDE:
                        cut = cuts.setdefault((at, first, last), len(heard) + len(cuts))
                        options.append((row, cut, start, end + 1, number))
    if options:
        pieces = [
            cut_out(heard[at].samples, heard[at].rate, a * FRAME_SECONDS, (b + 1.5) * FRAME_SECONDS)
            for at, a, b in cuts
        ]
        found.heard.extend(hear(engine, pieces, first=system.first.engine))
        _choose_best(system, people, person_of, found, np.array(options))
    return found


def _choose_best(
    system: System,
    people: Sequence[Person],
    person_of: np.ndarray,
    found: Located,
    options: np.ndarray,
) -> None:
    """Put in `found` each option that scores above the whole attempt and the trial's others."""
    wholes = np.unique(options[:, 0])
    rows, tests = np.r_[wholes, options[:, 0]], np.r_[found.test_of[wholes], options[:, 1]]
    spans = np.r_[found.spans[wholes], options[:, 2:4] * FRAME_SECONDS]
    trials = Trials([own.speech for own in found.heard], person_of[rows], tests)
    if system.calibration is None:  # As when `calibrate` is about to give it one.
        scores = np.full(len(rows), -np.inf)
        scores[trials.spoken] = system.raw_scores(people, trials.take(trials.spoken))[0].evidence[
            "voice"
        ]
    else:
        scores = system.first.evidence(people, trials)[0].scores
    for row, own in zip(*group_positions(rows), strict=True):
        best = own[scores[own].argmax()]
        if system.first is not system and scores[best] < _WORTH_HEARING:
            continue
        found.test_of[row], found.spans[row] = tests[best], spans[best]
        # A second place that matches about as well shows that the first was no luck (Simes 1986).
        if system.calibration and found.chances[row] > 1 and len(own) > 2:
            places = group_positions(options[own[1:] - len(wholes), 4])[1]
            logs = np.sort(log_ndtr([-scores[own[1:][one]].max() for one in places]))
            shared = (logs - np.log(np.arange(len(logs)) + 1)).min() - logs[0]
            found.chances[row] = max(found.chances[row] * np.exp(shared), 1)
