"""Score trials among the background's own speakers, as if the engine had never heard them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import group_positions, join_rows
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._scores.engine import Engine, RawScores, Speech
from sklearn_tdsv._scores.trials import KINDS
from sklearn_tdsv._verifier.system import enrollment_conditions

_N_FOLDS = 3
_MOST_MODELS = 200  # In a fold.
_MOST_TESTS = 30  # Of each kind, for a model.
_N_MORE = 3  # Takes, or recordings of free speech, in the trials that measure what they change.
CONDITION_OF = {"repeats": "takes"}  # Every other scenario is named after its condition.


class Scored(NamedTuple):
    """Trials: the kind and the scores of each, and how much of its scenario's condition it has."""

    kinds: np.ndarray
    raw: RawScores
    amounts: np.ndarray


class _Plan(NamedTuple):
    """The free speech and the repeats of each take that is enrolled, and the trials on it."""

    free_speech: dict[int, np.ndarray]
    repeats: dict[int, np.ndarray]
    kinds: np.ndarray
    model_of: np.ndarray
    test_of: np.ndarray
    second_of: np.ndarray


def _plan_trials(
    usable: np.ndarray, labels: Labels, kinds: Sequence[str], n_free: int, rng: np.random.Generator
) -> _Plan | None:
    """Enroll single recordings, and try the others on them wherever the labels tell the kind."""
    speakers, phrases, sessions = labels
    usable = usable & (speakers >= 0)
    labelled, own_of = (
        usable & (phrases >= 0),
        dict(zip(*group_positions(np.where(usable, speakers, -1)), strict=True)),
    )
    free_speech, repeats, trials = {}, {}, []
    for model in rng.permutation(np.flatnonzero(labelled))[:_MOST_MODELS].tolist():
        same_speaker, same_phrase = speakers == speakers[model], phrases == phrases[model]
        # Recordings with no phrase label come first, and half of the others are left for tests.
        spare = rng.permutation(np.flatnonzero(usable & same_speaker & ~same_phrase))
        spare = spare[np.argsort(labelled[spare], kind="stable")]
        free_speech[model] = spare[: min(n_free, len(spare) // 2)]
        again = np.flatnonzero(usable & same_speaker & same_phrase)
        repeats[model] = again[again != model][: _N_MORE - 1]
        is_open = usable.copy()
        is_open[[model, *free_speech[model]]] = False
        same_session = (sessions == sessions[model]) & (sessions >= 0)
        fits = {
            "target": same_speaker & same_phrase & ~same_session,
            "wrong_phrase": same_speaker & ~same_phrase,
            "impostor_known": ~same_speaker & same_phrase,
            "impostor_unknown": ~same_speaker & ~same_phrase,
        }
        can_be_second = is_open & ~same_phrase
        for kind in kinds:
            for test in rng.permutation(np.flatnonzero(fits[kind] & labelled & is_open))[
                :_MOST_TESTS
            ]:
                own = own_of[speakers[test]]
                others = own[can_be_second[own] & (own != test)]
                trials.append(
                    (kind, model, test, others[rng.integers(len(others))] if len(others) else -1)
                )
    return (
        _Plan(free_speech, repeats, *map(np.array, zip(*trials, strict=True))) if trials else None
    )


def score_among(
    engine: Engine,
    speech: Sequence[Speech],
    labels: Labels,
    rng: np.random.Generator,
    *,
    vary: bool = True,
) -> dict[str, Scored]:
    """Score trials with one take enrolled ("plain") and, if that may matter, with more speech.

    More takes are tried as copies of the one, which a GMM adapts to further than to real ones.
    A model that keeps its frames gains only from real ones, so any repeats are tried as well.
    """
    vary = vary and not all(model.allows_for_enrollment_size for model in engine.models)
    vary_free = vary and any(branch.speech == "all" for branch in engine.branches)
    n_free = _N_MORE if vary_free or engine.has_free_speech_branch else 0
    kinds = KINDS if engine.fusion is not None else KINDS[:3]
    plan = _plan_trials(np.array([bool(own) for own in speech]), labels, kinds, n_free, rng)
    if plan is None:
        return {}

    def as_role(at: int, free: bool) -> Speech:
        return tuple(
            replace(own, free_speech=free, sync_points=() if free else own.sync_points)
            for own in speech[at]
        )

    def takes_of(model: int, scenario: str) -> list[int]:
        if scenario == "repeats":
            return [model, *plan.repeats[model]]
        return [model] * (_N_MORE if scenario == "takes" else 1)

    def scored(scenario: str) -> Scored:
        condition = CONDITION_OF.get(scenario, scenario)
        with_free = condition == "free_speech" or engine.has_free_speech_branch
        people = {
            model: [as_role(at, False) for at in takes_of(model, scenario)]
            + [as_role(at, True) for at in (plan.free_speech[model] if with_free else ())]
            for model in np.unique(plan.model_of).tolist()
        }
        second_of = plan.second_of if engine.takes_second_utterance else None
        if engine.has_free_speech_branch:
            second_of = np.where(
                [len(plan.free_speech[own]) > 0 for own in plan.model_of], plan.second_of, -1
            )
        elif second_of is not None:
            second_of = np.where(plan.kinds == "impostor_known", second_of, -1)
        raw = engine.score(engine.enroll(people), plan.model_of, speech, plan.test_of, second_of)
        amount = {
            model: enrollment_conditions(own).get(condition, 1.0) for model, own in people.items()
        }
        return Scored(plan.kinds, raw, np.array([amount[own] for own in plan.model_of.tolist()]))

    # A few repeats would show too little, for a tail of all the trials.
    has_repeats = np.mean([len(own) > 0 for own in plan.repeats.values()]) > 0.5
    wanted = {
        "plain": True,
        "takes": vary,
        "repeats": vary and has_repeats,
        "free_speech": vary_free,
    }
    return {name: scored(name) for name, is_wanted in wanted.items() if is_wanted}


def cross_fitted_scores(
    engine: Engine,
    analysed: Sequence[Speech],
    labels: Labels,
    rng: np.random.Generator,
    *,
    vary: bool = True,
) -> dict[str, Scored]:
    """Run `score_among` on each third of the speakers, with a background of the other two.

    A speaker in the background looks common, which would lower every score and so the threshold.
    For the "novelty" trials the background also lacks the phrases tried, and any speech that may
    hold them.
    """
    has_speech = np.array([bool(own) for own in analysed])

    def held_out_scores(trained: np.ndarray, tried: np.ndarray, vary: bool) -> dict[str, Scored]:
        if not ((labels.phrases[tried] >= 0).any() and has_speech[trained].any()):
            return {}
        fitted = engine.fit_background(list(compress(analysed, trained)), labels.take(trained))
        speech = fitted.adapt(list(compress(analysed, tried)))
        return score_among(fitted, speech, labels.take(tried), rng, vary=vary)

    speaker_fold, phrase_fold = (
        rng.permutation(codes.max() + 2)[codes] % _N_FOLDS for codes in labels[:2]
    )
    found: dict[str, list[Scored]] = {}
    for fold in range(_N_FOLDS):
        is_tried, is_novel = speaker_fold == fold, phrase_fold == fold
        scenarios = held_out_scores(~is_tried, is_tried, vary)
        novel = (
            held_out_scores(
                ~is_tried & ~is_novel & (labels.phrases >= 0), is_tried & is_novel, False
            )
            if vary
            else {}
        )
        for name, own in (scenarios | ({"novelty": novel["plain"]} if novel else {})).items():
            found.setdefault(name, []).append(own)
    return {name: join_rows(parts) for name, parts in found.items()}
