"""A fitted engine with its calibration: all of a verifier but the people and the rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from scipy.special import expit
from sklearn.exceptions import NotFittedError

from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.state import stored_state
from sklearn_tdsv._base.utterance import Utterance, are_copies, fingerprint
from sklearn_tdsv._scores.engine import Engine, RawScores, Speech
from sklearn_tdsv._scores.pipelines import unfrozen
from sklearn_tdsv._verifier.calibration import Calibration, Tail, best_of, calibrated
from sklearn_tdsv._verifier.errors import VoiceprintError
from sklearn_tdsv._verifier.known_phrases import NO_PHRASES, KnownPhrases, novelty_odds
from sklearn_tdsv._verifier.policy import NO_SPEECH, Evidence
from sklearn_tdsv._verifier.voiceprint import Voiceprint, growth, speech_of, words_of

_PLAIN = (str, int, float, tuple, type(None))
WIDEBAND = 6000  # The least bandwidth, in Hz, that is not a telephone's.
_LOUD_FRAMES = (10, 21)  # In one word, and in three.


class Trials(NamedTuple):
    """Distinct speech, and for each trial the position of its person, test and second utterance.

    `chances` counts the places in each attempt of which its test was the best.
    """

    speech: Sequence[Speech]
    person_of: np.ndarray
    test_of: np.ndarray
    second_of: np.ndarray | None = None
    chances: np.ndarray | None = None

    @property
    def spoken(self) -> np.ndarray:
        """Whether each trial has speech in all its recordings."""
        has_speech = np.array([bool(own) for own in self.speech])
        return has_speech[self.test_of] & (
            True if self.second_of is None else has_speech[self.second_of]
        )

    def take(self, rows: np.ndarray) -> Trials:
        """Select some trials."""
        second_of, chances = (None if own is None else own[rows] for own in self[3:])
        return Trials(self.speech, self.person_of[rows], self.test_of[rows], second_of, chances)


class Person(NamedTuple):
    """The model that each branch of the engine made of a voiceprint, and its conditions."""

    models: tuple[Any, ...]
    conditions: dict[str, float]
    novelty_odds: float


class Word(NamedTuple):
    """The takes of one word of a vocabulary, and the person as saying it."""

    takes: list[Speech]
    person: Person


def brevity(take: Utterance) -> float:
    """Return 1 for a single word, and 0 for three or more, over which chance averages out."""
    # The power keeps noise, or any other faint sound, from passing for more words.
    loud = len(take) if take.weights is None else np.sum(take.weights**4)
    return float(np.interp(np.log(loud), np.log(_LOUD_FRAMES), (1, 0)))


def colouration_of(take: Utterance) -> float:
    """Return the deviates by which its channel lifts impostors; NaN if no front end told."""
    return float(take.columns["colouration"].mean()) if "colouration" in take.columns else np.nan


def enrollment_conditions(speech: Sequence[Speech]) -> dict[str, float]:
    """Measure what, in an enrollment, makes impostors score higher."""
    takes = [own[0] for own in speech if not own[0].free_speech]
    n_frames = sum(len(own[0]) for own in speech)
    columns = [one.columns for own in speech for one in own if not one.free_speech]
    bandwidths = [own["bandwidth"].min() for own in columns if "bandwidth" in own]
    return {
        "narrowband": float(min(bandwidths, default=WIDEBAND) < WIDEBAND),
        "brevity": float(np.mean(list(map(brevity, takes)))),
        # An impostor need match only one take well.
        "colouration": float(np.fmax.reduce(list(map(colouration_of, takes)))),
        "takes": math.log(len(takes)),
        "free_speech": math.log(n_frames / sum(map(len, takes))),
    }


def name_background(engine: Engine) -> str:
    """Name all that an engine learned from its background, but not how it scores."""
    steps = [unfrozen(step) for chain in engine.chains for step in chain.steps]
    names = [getattr(step, "fingerprint_", None) or joblib.hash(step) for step in steps]
    for model in engine.models:
        inner: Any = model.innermost
        if hasattr(inner, "fingerprint_"):
            names.append(inner.fingerprint_)
        elif inner.needs_background([]):
            names.append(joblib.hash(stored_state(inner) | {"front_end_": None}))
    return fingerprint(*dict.fromkeys(names))


@dataclass(frozen=True, eq=False)
class System:
    """It never changes: `fit` and `calibrate` make a new one.

    `base_calibration` is the one from `fit`, which each `calibrate` starts from again.
    `false_rejects` maps a false accept rate to the false reject rate that was measured at it.
    `whole` is the system of which this one is the `first`.
    """

    engine: Engine
    background: str
    known_phrases: KnownPhrases = NO_PHRASES
    base_calibration: Calibration | None = None
    calibration: Calibration | None = None
    false_rejects: dict[float, float] = field(default_factory=dict)
    changed_parameter: str = ""
    whole: System | None = field(default=None, repr=False)
    _settings: list[tuple[Any, str, Any]] = field(init=False, repr=False)
    _people: WeakKeyDictionary = field(init=False, repr=False)
    _words: WeakKeyDictionary = field(init=False, repr=False)

    def __post_init__(self) -> None:
        settings = [
            (estimator, name, value)
            for estimator in self.engine.estimators()
            for name, value in estimator.get_params(deep=False).items()
            if name not in ("n_jobs", "verbose")
        ]
        # A model lives as long as its voiceprint, so a person is enrolled once.
        vars(self).update(
            _settings=settings, _people=WeakKeyDictionary(), _words=WeakKeyDictionary()
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_people", "_words", "first")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _people=WeakKeyDictionary(), _words=WeakKeyDictionary())

    @cached_property
    def first(self) -> System:
        """The first speaker model alone, if it is calibrated too: a quick way to rank cuts.

        Otherwise it is this system itself.
        """
        if not (self.calibration and "first" in self.calibration):
            return self
        engine = self.engine.first
        tails = {name: Tail(own, {}) for name, own in engine.known_tails.items()}
        tails["voice"] = self.calibration["first"]
        return System(engine, self.background, self.known_phrases, tails, tails, whole=self)

    @property
    def size(self) -> str:
        """The size of pretrained verifier that it is built like."""
        least, greatest = self.engine.rates  # Only neural front ends hear several rates.
        return "large" if self.first is not self and greatest > least else "default"

    def current(self) -> System:
        """Return this system or, if a parameter of its engine was changed, one not calibrated."""
        for estimator, name, old in self._settings:
            new = getattr(estimator, name)
            if new is not old and not (
                isinstance(new, _PLAIN) and isinstance(old, _PLAIN) and new == old
            ):
                changed = f"{name} of its {type(estimator).__name__}"
                # `calibrate` replaces the voice's tail, and keeps how the conditions shift it.
                base = self.base_calibration and {"voice": self.base_calibration["voice"]}
                return System(
                    self.engine,
                    self.background,
                    self.known_phrases,
                    base,
                    changed_parameter=changed,
                )
        return self

    def require_calibration(self) -> Calibration:
        """Return the calibration, or say how to get one."""
        if self.calibration is None:
            why = (
                f", since the {self.changed_parameter} was changed"
                if self.changed_parameter
                else ""
            )
            raise NotFittedError(f"This verifier has no threshold{why}. Call `calibrate` or `fit`.")
        return self.calibration

    def people(self, voiceprints: Sequence[Voiceprint]) -> list[Person]:
        """Return the models of the pass-phrases, and build those that are missing."""
        if self.whole is not None:  # This one reads only the first of each person's models.
            return self.whole.people(voiceprints)
        found: dict[Voiceprint, Any] = {own: self._people.get(own) for own in voiceprints}
        if missing := [own for own, person in found.items() if person is None]:
            if not all(own.n_takes for own in missing):
                raise ValueError("This person enrolled words and no pass-phrase; give a prompt.")
            built = self.people_of([speech_of(self.check_background(own)) for own in missing])
            for voiceprint, person in zip(missing, built, strict=True):
                person.conditions["growth"] = growth(voiceprint)
                found[voiceprint] = self._people[voiceprint] = person
        return [found[own] for own in voiceprints]

    def people_of(self, speech: Sequence[Sequence[Speech]]) -> list[Person]:
        """Build a person from each list of enrolled speech."""
        try:
            scorers = self.engine.enroll(dict(enumerate(speech)))
        except UtteranceError as error:
            raise VoiceprintError(f"The voiceprint is damaged ({error})") from error
        return [
            Person(
                tuple(getattr(scorer, "models_", {}).get(n) for scorer in scorers),
                enrollment_conditions(own),
                novelty_odds([one[0] for one in own if not one[0].free_speech], self.known_phrases),
            )
            for n, own in enumerate(speech)
        ]

    def vocabulary(self, voiceprint: Voiceprint) -> dict[str, Word]:
        """Return the models of a person's words."""
        if (found := self._words.get(voiceprint)) is None:
            if not voiceprint.words:
                raise ValueError("This person enrolled no words for prompts; see `enroll_words`.")
            takes = words_of(self.check_background(voiceprint))
            words = map(Word, takes.values(), self.people_of(list(takes.values())), strict=True)
            found = self._words[voiceprint] = dict(zip(takes, words, strict=True))
        return found

    def check(self, voiceprint: Voiceprint) -> Voiceprint:
        """Build all of a voiceprint's models, so that any fault shows now and not at a login."""
        if voiceprint.n_takes:
            self.people([voiceprint])
        if voiceprint.words:
            self.vocabulary(voiceprint)
        return voiceprint

    def scorers(self, people: Mapping[Any, Person]) -> list[SpeakerModel]:
        """Return the speaker model of each branch, holding these people."""
        return [
            model.with_models(
                {label: own.models[n] for label, own in people.items() if own.models[n] is not None}
            )
            for n, model in enumerate(self.engine.models)
        ]

    def raw_scores(
        self, people: Sequence[Person], trials: Trials
    ) -> tuple[RawScores, np.ndarray | None]:
        """Score trials that all hold speech; tell also which second utterances are repeats."""
        speech, person_of, test_of, second_of, _ = trials
        scorers = self.scorers(dict(enumerate(people)))
        raw = self.engine.fuse(self.engine.score(scorers, person_of, speech, test_of, second_of))
        if second_of is None:
            return raw, None
        is_copy = [
            are_copies(speech[a][0], speech[b][0]) for a, b in zip(test_of, second_of, strict=True)
        ]
        is_repeat = self.engine.repeats_phrase(scorers, person_of, speech, second_of) | is_copy
        return raw, is_repeat | raw.shares_sound  # The second is likely to hold that sound too.

    def conditions(self, people: Sequence[Person], trials: Trials) -> dict[str, np.ndarray]:
        """Return what the calibration must know of trials that all hold speech."""
        found = {
            name: np.array([own.conditions[name] for own in people])[trials.person_of]
            for name in people[0].conditions
        }
        # Takes of format 1 do not tell their channel. It lifts only attempts that share it.
        untold = np.isnan(found["colouration"])
        of_attempts = [colouration_of(trials.speech[at][0]) for at in trials.test_of[untold]]
        found["colouration"][untold] = np.nan_to_num(of_attempts)
        if not len(self.known_phrases.bounds):
            return found | {"novelty": np.ones(len(trials.person_of))}
        # An attempt that can pass holds the phrase too, and counts as one more take of it.
        tests = trials.test_of.tolist()
        odds = {at: novelty_odds([trials.speech[at][0]], self.known_phrases) for at in set(tests)}
        of_takes = np.array([own.novelty_odds for own in people])[trials.person_of]
        return found | {
            "novelty": expit(of_takes + np.exp(-found["takes"]) * [odds[at] for at in tests])
        }

    def evidence(self, people: Sequence[Person], trials: Trials) -> tuple[Evidence, np.ndarray]:
        """Return the calibrated evidence of the trials, and the engine's partial scores."""
        calibration, spoken = self.require_calibration(), trials.spoken
        if trials.second_of is not None:
            self.check_second_utterance(people)
            if "joint" not in calibration:
                raise ValueError(
                    "This verifier has no threshold for a second utterance. Call `fit` on speakers "
                    "who say more than one phrase, or `calibrate` with free_speech."
                )
        model = self.engine.models[0]
        names = ["voice", "phrase"] if "phrase" in calibration else ["voice"]
        values = {name: np.full(len(spoken), NO_SPEECH) for name in names}
        reasons = np.full(len(spoken), "no speech", object)
        parts = np.full((len(spoken), len(model.part_names)), model.no_speech_score)
        if spoken.any():
            trials = trials.take(spoken)
            raw, is_repeat = self.raw_scores(people, trials)
            found = calibrated(calibration, raw, self.conditions(people, trials), is_repeat)
            for name, own in found.values.items():
                if trials.chances is not None and trials.chances.max() > 1:
                    own = best_of(own, trials.chances)
                # An engine's NaN must reject, and no comparison with it would.
                values.setdefault(name, np.full(len(spoken), NO_SPEECH))[spoken] = np.fmax(
                    own, NO_SPEECH
                )
            reasons[spoken], parts[spoken] = found.reasons, raw.parts
        return Evidence(values, reasons), parts

    def check_background(self, voiceprint: Voiceprint) -> Voiceprint:
        """Refuse a voiceprint of another background."""
        if voiceprint.background != self.background:
            cure = "`upgrade` it" if voiceprint.has_audio else "enroll the person again"
            raise VoiceprintError(
                f"The voiceprint was made with background {voiceprint.background}, and this "
                f"verifier has {self.background}. Use the verifier that made it, or {cure}."
            )
        return voiceprint

    def check_second_utterance(self, people: Sequence[Person]) -> None:
        """Refuse a second utterance that cannot be scored."""
        if not self.engine.takes_second_utterance:
            raise ValueError("This engine scores no second utterance; leave out free_speech.")
        if any(model is None for person in people for model in person.models):
            raise ValueError(
                "This engine scores a second utterance only for people enrolled with free_speech."
            )
