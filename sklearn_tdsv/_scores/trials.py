"""Trials, and their making from labelled utterances."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.utterance import is_free_speech
from sklearn_tdsv._base.validation import as_items, label_codes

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

    Examples
    --------
    >>> Trial(["a1.wav", "a2.wav"], "attempt.wav").enrollment
    ('a1.wav', 'a2.wav')
    """

    enrollment: Sequence[Any]
    test: Any
    free_test: Any = None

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


def split_speakers(speakers: np.ndarray, n_groups: int, rng: np.random.RandomState) -> np.ndarray:
    """Deal the speakers into groups of equal size, and return the group of each entry."""
    distinct, speaker_of = np.unique(speakers, return_inverse=True)
    check_scalar(n_groups, "n_groups", Integral, min_val=1)
    if len(distinct) < 2 * n_groups:
        raise ValueError(
            f"n_groups={n_groups} needs {2 * n_groups} speakers, two a group; there are "
            f"{len(distinct)}."
        )
    return (rng.permutation(len(distinct)) % n_groups)[speaker_of]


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


def make_trials(
    utterances: Any,
    speakers: Any,
    phrases: Any,
    n_groups: int = 3,
    *,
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
    who, what = (
        label_codes(speakers, "speakers", len(items)),
        label_codes(phrases, "phrases", len(items)),
    )
    is_take = np.array([not is_free_speech(item) for item in items], bool)
    unlabelled = (who < 0) | (is_take & (what < 0))
    if unlabelled.any():
        raise ValueError(f"Utterance {unlabelled.argmax()} has no speaker, or no phrase.")
    rng = check_random_state(random_state)
    group_of = split_speakers(who, n_groups, rng)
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
        rows, columns = pair_up(who[firsts[own_models]], who[own_tests], share, rng)
        model_of += own_models[rows].tolist()
        test_of += own_tests[columns].tolist()
    trials = [
        Trial(enrollments[m], items[t], second.get(t))
        for m, t in zip(model_of, test_of, strict=True)
    ]
    claimed = firsts[model_of]
    kinds = kind_of(who[claimed] == who[test_of], what[claimed] == what[test_of])
    result = (as_object_array(trials), kinds == "target", group_of[claimed])
    return (*result, kinds) if return_kinds else result
