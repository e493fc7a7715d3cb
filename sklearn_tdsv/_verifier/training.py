"""Fit an engine and its calibration on a background."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.errors import taken_from
from sklearn_tdsv._base.progress import Progress, logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS
from sklearn_tdsv._verifier.background_trials import CONDITION_OF, Scored, cross_fitted_scores
from sklearn_tdsv._verifier.calibration import (
    KEEPS_OUT,
    LEAST_SCORES,
    Calibration,
    Tail,
    calibrated,
    shift_between,
    tail_of,
    with_margin,
)
from sklearn_tdsv._verifier.hearing import analyse_speech
from sklearn_tdsv._verifier.known_phrases import find_phrases, learn_phrases
from sklearn_tdsv._verifier.policy import threshold_for
from sklearn_tdsv._verifier.system import System, Trials, brevity, colouration_of, name_background
from sklearn_tdsv._verifier.voiceprint import Voiceprint, repeat_takes

_MOST_BACKGROUND = 4000  # Recordings held in memory after the first step.
_TYPICAL_SPEAKERS = 30  # A background of this many speakers weighs as much as the typical tail.
_FEW_SPEAKERS = 12  # A front end learned from fewer leaves all other voices sounding alike.
_LEAST_FUSION_TARGETS = 20
_NO_TRIALS = (
    "This background gives too few trials, so the verifier has no threshold until `calibrate`. "
    "For one from `fit`, label the speakers and phrases of a dozen people who share two phrases."
)
_MORE_TAKES = 2  # Times as many, in the trials of `calibrate` that measure what they change.


def train_fusion(engine: Engine, scored: Scored | None) -> Engine:
    """Fit the engine's fusion, unless it has none or a fitted one."""
    if engine.fusion is None or isinstance(engine.fusion, FrozenEstimator):
        return engine
    if scored is not None:
        is_whole = ~np.isnan(scored.raw.columns).any(axis=1)
        # With no repeated phrase, the owner and others both say another one. That still shows
        # how far each score can be trusted about the voice.
        for own, other in (("target", "impostor_known"), ("wrong_phrase", "impostor_unknown")):
            is_own, is_other = (is_whole & (scored.kinds == kind) for kind in (own, other))
            if min(is_own.sum(), is_other.sum()) >= _LEAST_FUSION_TARGETS:
                if own != "target":
                    logger.info(
                        "The background repeats no phrase, so the fusion learns from other phrases."
                    )
                return engine.fit_fusion(
                    scored.raw.columns[is_own | is_other], is_own[is_own | is_other]
                )
    raise ValueError(
        "The fusion cannot learn from this background. It needs speaker and phrase labels, and "
        "four or more recordings of most speakers. Or fit the trial pipeline on trials first."
    )


def background_tail(name: str, scenarios: dict[str, Scored]) -> Tail | None:
    """Fit the tail of the background's trials, and how each condition shifts it."""
    tails = {scenario: tail_of(name, own.raw, own.kinds) for scenario, own in scenarios.items()}
    if (plain := tails.pop("plain", None)) is None:
        return None
    shifts: dict[str, np.ndarray] = {}
    for scenario, own in tails.items():
        if own and scenarios[scenario].amounts.any():
            condition = CONDITION_OF.get(scenario, scenario)
            shift = shift_between(plain, own, scenarios[scenario].amounts.mean())
            shifts[condition] = np.maximum(shift, shifts.get(condition, 0))
    # Where no trial shows what a new phrase or more takes cost, they cost a whole deviate.
    deviate = np.full(3, plain.spread)
    if "takes" in shifts and "repeats" not in scenarios:
        one, copies = (scenarios[own].raw.evidence[name] for own in ("plain", "takes"))
        if np.allclose(one, copies, rtol=0, atol=1e-3 * plain.spread, equal_nan=True):
            shifts["takes"] = deviate
    return plain._replace(shifts={"novelty": deviate} | shifts)


def usual_colouration(takes: Sequence[Utterance]) -> float:
    """Return the mean of the takes that a tail was fitted on, for which it already allows."""
    return float(np.nan_to_num(list(map(colouration_of, takes))).mean())


def _for_new_speakers(tail: Tail, n_speakers: int, typical: Tail | None) -> Tail:
    """Allow for the close pairs of voices that a small background may lack.

    A tail below the `typical` one is pulled towards it. With none, it gets its standard error.
    """
    if typical is None or n_speakers < _FEW_SPEAKERS:
        tail = with_margin(tail, n_speakers)
    if typical is None:
        return tail
    share = _TYPICAL_SPEAKERS / (n_speakers + _TYPICAL_SPEAKERS)
    rise = share * max(typical.quantiles[1] - tail.quantiles[1], 0)
    novelty = np.maximum(tail.shifts["novelty"] - rise, 0)  # That tail was measured on its own.
    return Tail(tail.quantiles + rise, tail.shifts | {"novelty": novelty})


def _for_shorter_phrases(tail: Tail, briefest: float) -> Tail:
    """Charge a single word a whole deviate, if the background's phrases are all long.

    No trial shows what it costs with this engine. With the pretrained ones it is at most 0.6.
    """
    shifts = tail.shifts | {"brevity": np.full(3, tail.spread)}
    return Tail(tail.quantiles, shifts, tail.origins | {"brevity": briefest})


def _with_unseen(tail: Tail, strict: Tail, briefest: float, least_novelty: np.ndarray) -> Tail:
    """Give the `strict` tail to a new phrase that is a word, if the background's are longer."""
    novelty = np.maximum(tail.shifts["novelty"], least_novelty)
    if_new = Tail(tail.quantiles + novelty, {})
    shorter = np.maximum(
        strict.shifts["brevity"], shift_between(if_new, strict.plain, max(1 - briefest, 0.2))
    )
    shifts = tail.shifts | {"novelty": novelty, "brevity": shorter}
    return Tail(tail.quantiles, shifts, tail.origins | {"brevity": briefest})


def _joint_after(voice: Tail, before: Calibration) -> Tail:
    """With no trial of two utterances, let both rise as far as the first one did."""
    risen = max(voice.plain.quantiles[1] - before["voice"].plain.quantiles[1], 0)
    joint = before["joint"]
    return joint._replace(
        quantiles=joint.quantiles + 2 * risen * joint.spread / before["voice"].spread
    )


def _with_known_tails(engine: Engine, found: Mapping[str, Tail | None]) -> Calibration:
    known = engine.known_tails
    tails = {name: Tail(own, {}) for name, own in known.items()}
    for name, own in found.items():
        # A background's wrong phrases are easy ones, and so show nothing about a harder tail.
        if own and (name not in known or own.quantiles[1] > known[name][1]):
            tails[name] = own.at_least(known.get(name))
    return tails


def fit_system(
    engine: Engine,
    recordings: list[Recording],
    labels: Labels,
    seed: int,
    rate: float,
    pretrained: Calibration | None,
) -> System:
    """Fit whatever is not frozen, and calibrate on trials among the background's speakers.

    For the default system, `pretrained` holds the tails that are typical after such a fit, and
    strict ones in case the background gives too few trials.
    """
    rng, progress = np.random.default_rng(seed), Progress()
    engine = engine.fit_analysis(recordings, labels)
    kept = np.sort(rng.permutation(len(recordings))[:_MOST_BACKGROUND])
    with taken_from(kept):
        heard = analyse_speech(engine, [recordings[at] for at in kept])
    analysed, labels = [own.speech for own in heard], labels.take(kept)
    progress.report("Fitting the background")
    fitted = engine.fit_background(analysed, labels)
    progress.report("Scoring background trials for the threshold")
    # What is too long for an attempt is in no trial.
    speakers = np.where([own.seconds > MAX_PHRASE_SECONDS for own in heard], -1, labels.speakers)
    spoken = np.flatnonzero([bool(own) for own in analysed])
    labels = labels._replace(speakers=speakers)
    is_unlabelled = pretrained is not None and labels.phrases.max() < 0
    with single_threaded_blas():
        # As clients' speech will be: a later step may change the frames.
        utterances = [own[0] for own in fitted.adapt([analysed[at] for at in spoken])]
        if is_unlabelled:
            labels.phrases[spoken] = find_phrases(utterances, speakers[spoken])
        known = learn_phrases(utterances, *labels.take(spoken)[:2], rng.spawn(1)[0], is_unlabelled)

    # A frozen step may have heard these very speakers, and would then flatter every impostor.
    rounds = [
        cross_fitted_scores(own, analysed, labels, rng) for own in (engine, engine.thawed()) if own
    ]
    fitted = train_fusion(fitted, rounds[0].get("plain"))
    rounds = [
        {name: scored._replace(raw=fitted.fuse(scored.raw)) for name, scored in own.items()}
        for own in rounds
    ]
    n_speakers = len(set(speakers) - {-1}) or len(kept)
    takes = [analysed[at][0] for at in spoken if labels.phrases[at] >= 0]
    found: dict[str, Tail | None] = {}
    for name in KEEPS_OUT:
        tails = list(filter(None, (background_tail(name, own) for own in rounds)))
        typical = (pretrained or {}).get(f"typical {name}")
        tail = _for_new_speakers(_strictest(tails), n_speakers, typical) if tails else None
        found[name] = tail and tail._replace(origins={"colouration": usual_colouration(takes)})
    briefest = float(np.quantile(list(map(brevity, takes)), 0.99)) if takes else 0.0
    if not pretrained:
        for name in ("voice", "joint", "first"):
            if tail := found[name]:
                found[name] = _for_shorter_phrases(tail, briefest)
    else:
        strict = {name: pretrained[f"foreign {name}"] for name in ("voice", "joint")}
        for name, own in strict.items():
            if tail := found[name]:
                # If a phrase may lie in two groups, no trial is sure to be of a new one.
                least = pretrained[f"typical {name}"].shifts["novelty"] * is_unlabelled
                found[name] = _with_unseen(tail, own, briefest, least)
        if is_unlabelled:
            found["phrase"] = None
        if voice := found["voice"]:
            found["joint"] = found["joint"] or _joint_after(Tail(voice.quantiles, {}), pretrained)
        else:
            found |= strict
    calibration, plain = _with_known_tails(fitted, found), rounds[0].get("plain")
    system = System(fitted, name_background(fitted), known)
    if not {"voice", *(plain.raw.evidence if plain else ())} - {"joint"} <= set(calibration):
        warnings.warn(_NO_TRIALS, stacklevel=3)
        return system
    false_rejects = {}
    if plain and not is_unlabelled and labels.sessions.max() >= 0 and "target" in plain.kinds:
        conditions = dict.fromkeys(("novelty", "takes", "free_speech", "brevity"), np.zeros(1))
        scores = calibrated(calibration, plain.raw, conditions).scores[plain.kinds == "target"]
        false_rejects[rate] = float(np.mean(scores < threshold_for(rate)))
    return replace(
        system, base_calibration=calibration, calibration=calibration, false_rejects=false_rejects
    )


def _strictest(tails: list[Tail]) -> Tail:
    conditions = {name for own in tails for name in own.shifts}
    shifts = {
        name: np.max([own.shifts.get(name, np.zeros(3)) for own in tails], axis=0)
        for name in sorted(conditions)
    }
    return Tail(np.max([own.quantiles for own in tails], axis=0), shifts)


def calibrate_system(
    system: System, voiceprints: Sequence[Voiceprint], trials: Trials, kinds: np.ndarray
) -> System:
    """Take the tails from a user's own trials, and from `fit` any that they do not give."""
    people, base = system.people(voiceprints), system.base_calibration or {}
    if not trials.spoken.any():
        raise ValueError("No attempt holds speech.")
    if trials.second_of is not None:
        system.check_second_utterance(people)
    trials, kinds = trials.take(trials.spoken), kinds[trials.spoken]
    raw = system.raw_scores(people, trials)[0]
    # A repeated trial counts once, even if its recording was copied.
    scores = np.nan_to_num(np.column_stack([raw.parts, *raw.evidence.values()]))
    firsts = np.unique(scores, axis=0, return_index=True)[1]
    kinds = np.where(np.isin(np.arange(len(kinds)), firsts), kinds, "")
    found = {name: tail_of(name, raw, kinds) for name in raw.evidence}
    for name in found:
        if not found[name] and (name == "voice" or name not in base | system.engine.known_tails):
            raise ValueError(
                f"Calibration needs {LEAST_SCORES} distinct {KEEPS_OUT[name]} trials, "
                f"not {np.sum(kinds == KEEPS_OUT[name])}."
            )
    voice = raw.evidence["voice"]
    targets, impostors = voice[kinds == "target"], voice[kinds == "impostor_known"]
    if len(targets) and np.median(targets) < np.median(impostors):
        raise ValueError("The targets score below the impostors; are the kinds swapped?")

    # The trials speak for enrollments like theirs. One that goes further gets a higher bar.
    origins = {name: max(own.conditions[name] for own in people) for name in people[0].conditions}
    origins["brevity"] = float(np.mean([own.conditions["brevity"] for own in people]))
    conditions = system.conditions(people, trials)
    origins["colouration"] = float(conditions["colouration"].mean())
    share_new = conditions["novelty"].mean()
    with_more = None
    if not all(model.allows_for_enrollment_size for model in system.engine.models):
        more = system.people([repeat_takes(own, _MORE_TAKES) for own in voiceprints])
        with_more = system.raw_scores(more, trials)[0]
    tails = dict(base)
    for name, own in found.items():
        if own:
            shifts = dict(base[name].shifts) if name in base else {}
            if "novelty" in shifts:
                shifts["novelty"] = shifts["novelty"] * (1 - share_new)
            if with_more and (raised := tail_of(name, with_more, kinds)):
                of_copies = shift_between(own, raised, np.log(_MORE_TAKES))
                shifts["takes"] = np.maximum(of_copies, shifts.get("takes", 0))
            tails[name] = Tail(own.quantiles, shifts, origins)
    if "joint" in base and not found.get("joint"):
        tails["joint"] = _joint_after(tails["voice"], base)
    calibration = _with_known_tails(system.engine, tails)
    return replace(system, calibration=calibration, changed_parameter="")
