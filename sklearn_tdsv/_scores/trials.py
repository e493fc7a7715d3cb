"""Trials, and their making from labelled utterances."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.progress import logger
from sklearn_tdsv._base.utterance import is_free_speech
from sklearn_tdsv._base.validation import Labels, as_items, label_codes

KINDS = ("target", "wrong_phrase", "impostor_known", "impostor_unknown")


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    """One claim: that `test` is the person of `enrollment` saying their pass-phrase.

    Items are audio or features, as the scorer needs. Trials that hold the same objects, or equal
    paths, share the work done on them.

    Parameters
    ----------
    enrollment : sequence of items
        The takes of the pass-phrase, and any speech marked `free_speech`.
    test : item
        The attempt.
    free_test : item, default=None
        A second utterance of whoever attempts, saying anything.
    kind, claimed_speaker, speaker : default=None
        The answer key, for metrics and splits: the kind of trial, whose the enrollment is, and who
        really speaks. Scoring never reads them.

    Examples
    --------
    >>> Trial(["a1.wav", "a2.wav"], "attempt.wav").enrollment
    ('a1.wav', 'a2.wav')
    """

    enrollment: Sequence[Any]
    test: Any
    free_test: Any = None
    kind: str | None = None
    claimed_speaker: Any = None
    speaker: Any = None

    def __post_init__(self) -> None:
        if getattr(self.enrollment, "ndim", 1) == 2 and isinstance(self.enrollment, np.ndarray):
            raise ValueError("enrollment must be a sequence of utterances; pass [x] for one.")
        items = as_items(self.enrollment, "enrollment")
        if not items:
            raise ValueError("enrollment holds no utterance.")
        if not isinstance(self.enrollment, tuple):
            object.__setattr__(self, "enrollment", tuple(items))


class Distinct:
    """Number the distinct items of a stream: paths by value, the rest by identity."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._numbers: dict[Any, int] = {}

    def number(self, item: Any) -> int:
        """Return the item's position in `items`, adding it if it is new."""
        key = item if isinstance(item, str | os.PathLike) else id(item)
        number = self._numbers.setdefault(key, len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number


def as_object_array(items: Sequence[Any]) -> np.ndarray:
    """Make a 1-D array, which splitters and masks can index."""
    return np.fromiter(items, object, len(items))


def split_speakers(
    speakers: np.ndarray,
    n_groups: int,
    rng: np.random.RandomState,
    sex_of: np.ndarray | None = None,
) -> np.ndarray:
    """Deal the speakers, a sex at a time, into groups of equal size; return each entry's group."""
    distinct, firsts, speaker_of = np.unique(speakers, return_index=True, return_inverse=True)
    check_scalar(n_groups, "n_groups", Integral, min_val=1)
    if len(distinct) < 2 * n_groups:
        raise ValueError(
            f"n_groups={n_groups} needs {2 * n_groups} speakers, two a group; there are "
            f"{len(distinct)}."
        )
    turns = rng.permutation(len(distinct))
    if sex_of is not None:
        turns = np.argsort(np.lexsort((turns, sex_of[firsts])))
    return (turns % n_groups)[speaker_of]


def kind_of(same_speaker: Any, same_phrase: Any) -> np.ndarray:
    """Name the kind of each trial."""
    return np.array(KINDS)[2 * np.logical_not(same_speaker) + np.logical_not(same_phrase)]


def plan_models(
    speakers: np.ndarray, phrases: np.ndarray, is_take: np.ndarray, n_enroll: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each model's takes, the first of its speaker and phrase, and the rest to test."""
    takes = np.flatnonzero(is_take)
    if not len(takes):
        raise ValueError("No recording has a phrase label, so there is no pass-phrase to enroll.")
    _, groups = group_positions(speakers[takes] * (phrases.max() + 1) + phrases[takes])
    models = [takes[own[:n_enroll]] for own in groups if len(own) > n_enroll]
    if not models:
        raise ValueError(
            f"No speaker says a phrase more than n_enroll={n_enroll} times: no target trial."
        )
    return models, np.setdiff1d(takes, np.concatenate(models))


def share_free_speech(
    speakers: np.ndarray, is_take: np.ndarray, models: list[np.ndarray]
) -> tuple[list[list[int]], np.ndarray]:
    """Add half of each speaker's free speech to their models; the rest are second utterances.

    Return the models, and for each utterance its second one, or -1.
    """
    enrolled, second_of = {}, np.full(len(speakers), -1)
    for speaker, own in zip(*group_positions(speakers), strict=True):
        enrolled[speaker], spare = np.array_split(own[~is_take[own]], 2)
        if len(spare):
            second_of[own] = np.resize(spare, len(own))
    return [[*own, *enrolled[speakers[own[0]]]] for own in models], second_of


def pair_up(
    model_speakers: np.ndarray,
    test_speakers: np.ndarray,
    most_impostors: int | None,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Pair every model with its own speaker's tests, and with a sample of the others'."""
    tests_of = dict(zip(*group_positions(test_speakers), strict=True))
    n_tests = len(test_speakers)
    own = np.concatenate([n * n_tests + tests_of[who] for n, who in enumerate(model_speakers)])
    n_others = len(model_speakers) * n_tests - len(own)
    if most_impostors is None or most_impostors >= n_others:
        ranks = np.arange(n_others)
    else:
        ranks = np.random.default_rng(rng.randint(2**31)).choice(
            n_others, most_impostors, replace=False
        )
    # The k-th pair that is not a speaker's own, found without listing them all.
    others = ranks + np.searchsorted(own - np.arange(len(own)), ranks, side="right")
    return np.divmod(np.sort(np.concatenate([own, others])), n_tests)


def pair_fairly(
    labels: Labels,
    sex_of: np.ndarray,
    models: Sequence[np.ndarray],
    members: Sequence[list[int]],
    tests: np.ndarray,
    most_impostors: int | None,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Do as `pair_up` within each sex, and without tests from a session that was enrolled.

    A test from the same session shares its channel with the takes, and the other sex is easy to
    reject, so either flatters a system. `members` holds each model's takes and free speech.
    Return the position of each trial's model, and its test.
    """
    firsts, found = np.array([own[0] for own in models]), []
    sexes = [
        (np.flatnonzero(sex_of[firsts] == own), tests[sex_of[tests] == own])
        for own in np.unique(sex_of[firsts])
    ]
    n_pairs = sum(len(own) * len(theirs) for own, theirs in sexes)
    for own, theirs in sexes:
        share = most_impostors and most_impostors * len(own) * len(theirs) // n_pairs
        rows, columns = pair_up(labels.speakers[firsts[own]], labels.speakers[theirs], share, rng)
        found.append([own[rows], theirs[columns]])
    model_of, test_of = np.hstack(found)
    is_own = labels.speakers[firsts[model_of]] == labels.speakers[test_of]
    if is_own.all() and len(sexes) > 1:
        raise ValueError("No two speakers are of one sex. Leave out sexes, or use fewer groups.")
    is_target = is_own & (labels.phrases[firsts[model_of]] == labels.phrases[test_of])
    # Free speech may come from every session. Then only those of the takes are avoided.
    for enrolled in (members, models):
        seen = [set(labels.sessions[own].tolist()) - {-1} for own in enrolled]
        is_fair = ~is_own
        for at in np.flatnonzero(is_own):
            is_fair[at] = labels.sessions[test_of[at]] not in seen[model_of[at]]
        if (is_fair & is_target).any():
            return model_of[is_fair], test_of[is_fair]
    logger.warning("No phrase is said again in another session, so targets share the takes' own.")
    return model_of, test_of


def sex_codes(sexes: Any, speakers: np.ndarray) -> np.ndarray:
    """Give each recording its speaker's sex as a code, even where its own row lacks the label."""
    spelled = (
        None
        if sexes is None
        else [own.lower() if isinstance(own, str) else own for own in as_items(sexes, "sexes")]
    )
    codes, of_speaker = (
        label_codes(spelled, "sexes", len(speakers)),
        np.full(speakers.max() + 1, -1),
    )
    np.maximum.at(of_speaker, speakers, codes)
    if (is_other := (codes >= 0) & (codes != of_speaker[speakers])).any():
        raise ValueError(
            f"Recording {is_other.argmax()} gives its speaker another sex than others do."
        )
    return of_speaker[speakers]


def make_trials(
    utterances: Any,
    speakers: Any,
    phrases: Any,
    n_groups: int = 3,
    *,
    sessions: Any = None,
    sexes: Any = None,
    n_enroll: int = 1,
    max_impostor_trials: int | None = None,
    random_state: Any = 0,
    return_kinds: bool = False,
) -> tuple[np.ndarray, ...]:
    """Make trials of all four kinds, in groups that share no speaker.

    Speakers are split first and paired only within a group. A model is the first `n_enroll` takes
    of a speaker and phrase; the other takes are tests. Of each speaker's utterances marked
    `free_speech`, the first half join the enrollment and the rest serve as `free_test`.

    Parameters
    ----------
    utterances : sequence of items
        Audio or features.
    speakers, phrases : array-like of shape (n_utterances,)
        Their labels. The phrase of free speech is not read.
    n_groups : int, default=3
        Groups, for :class:`~sklearn.model_selection.GroupKFold`.
    sessions, sexes : array-like of shape (n_utterances,), default=None
        With these, a speaker is tested only on sessions that their model did not enroll, and
        impostors are of the same sex; speakers with no label count as one more. Without them
        error rates come out too low.
    n_enroll : int, default=1
        Takes in a model.
    max_impostor_trials : int, default=None
        Keep at most this many trials by other speakers, drawn evenly from the groups.
    random_state : int, RandomState or None, default=0
        Seeds the split and the draw.
    return_kinds : bool, default=False
        Also return the kind of each trial.

    Returns
    -------
    trials : ndarray of Trial, of shape (n_trials,)
    is_target : ndarray of bool
        True for the right speaker with the right phrase.
    groups : ndarray of int
    kinds : ndarray of str
        "target", "wrong_phrase", "impostor_known" or "impostor_unknown", if asked for.

    Examples
    --------
    >>> files = [f"{who}{take}.wav" for who in "abcd" for take in (1, 2)]
    >>> trials, is_target, groups = make_trials(files, list("aabbccdd"), ["open"] * 8, n_groups=2)
    >>> len(trials), int(is_target.sum())
    (8, 4)
    """
    items = as_items(utterances, "utterances")
    check_scalar(n_enroll, "n_enroll", Integral, min_val=1)
    if max_impostor_trials is not None:
        check_scalar(max_impostor_trials, "max_impostor_trials", Integral, min_val=n_groups)
    names = as_items(speakers, "speakers")
    who, what, _ = labels = Labels.of(len(items), names, phrases, sessions)
    is_take = np.array([not is_free_speech(item) for item in items], bool)
    unlabelled = (who < 0) | (is_take & (what < 0))
    if unlabelled.any():
        raise ValueError(f"Utterance {unlabelled.argmax()} has no speaker, or no phrase.")
    rng = check_random_state(random_state)
    sex_of = sex_codes(sexes, who)
    group_of = split_speakers(who, n_groups, rng, sex_of)
    models, tests = plan_models(who, what, is_take, n_enroll)

    members, second_of = share_free_speech(who, is_take, models)
    enrollments = [tuple(items[at] for at in own) for own in members]
    second = {at: items[second_of[at]] for at in np.flatnonzero(second_of >= 0)}
    firsts = np.array([own[0] for own in models])

    model_of, test_of = [], []
    for group in np.unique(group_of[firsts]):
        own_models, own_tests = (
            np.flatnonzero(group_of[firsts] == group),
            tests[group_of[tests] == group],
        )
        share = max_impostor_trials and (max_impostor_trials + int(group)) // n_groups
        takes, speech = [models[at] for at in own_models], [members[at] for at in own_models]
        rows, tested = pair_fairly(labels, sex_of, takes, speech, own_tests, share, rng)
        model_of += own_models[rows].tolist()
        test_of += tested.tolist()
    claimed = firsts[model_of]
    kinds = kind_of(who[claimed] == who[test_of], what[claimed] == what[test_of])
    trials = [
        Trial(enrollments[m], items[t], second.get(t), kind, names[firsts[m]], names[t])
        for m, t, kind in zip(model_of, test_of, kinds.tolist(), strict=True)
    ]
    result = (as_object_array(trials), kinds == "target", group_of[claimed])
    return (*result, kinds) if return_kinds else result
