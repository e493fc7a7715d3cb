"""Fit an engine and its calibration on a background."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.errors import taken_from
from sklearn_tdsv._base.progress import Progress, logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._template.template_scorer import MAX_PHRASE_SECONDS, TemplateScorer
from sklearn_tdsv._verifier.background_trials import Scored, cross_fitted_scores
from sklearn_tdsv._verifier.calibration import (
    KEEPS_OUT,
    LEAST_SCORES,
    Calibration,
    Tail,
    calibrated,
    fit_quantiles,
    recalibrated,
)
from sklearn_tdsv._verifier.format1 import convert_tails
from sklearn_tdsv._verifier.hearing import analyse_speech
from sklearn_tdsv._verifier.known_phrases import learn_phrases
from sklearn_tdsv._verifier.policy import threshold_for
from sklearn_tdsv._verifier.system import Person, System, Trials, name_background

_MOST_BACKGROUND = 4000  # Recordings held in memory after the first step.
_PRIOR_SPEAKERS = 30  # A background of this many speakers weighs as much as the reference.
_FEW_SPEAKERS = 12  # Below this, every tail is raised.
_LEAST_FUSION_TARGETS = 20
REFERENCE = convert_tails(
    {
        "known": [-0.135, 0.074],
        "novel": [-0.053, 0.086],
        "fused": [-0.224, 0.093],
        "wrong_phrase": [-0.111, 0.082],
    },
    0.06,
)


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


def _quantiles(name: str, scored: Scored | None) -> np.ndarray | None:
    if scored is None or name not in scored.raw.evidence:
        return None
    scores = scored.raw.evidence[name][scored.kinds == KEEPS_OUT[name]]
    scores = scores[~np.isnan(scores)]
    return fit_quantiles(name, scores) if len(scores) >= LEAST_SCORES else None


def estimate_calibration(
    scenarios: dict[str, Scored], n_speakers: int, reference: Calibration | None
) -> Calibration:
    """Estimate the tails that new speakers will have."""
    calibration = {}
    for name in KEEPS_OUT:
        plain = _quantiles(name, scenarios.get("plain"))
        if plain is None:
            if reference:
                calibration[name] = reference[name]
            continue
        shifts = dict(reference[name].shifts) if reference else {}
        if reference and plain[1] < reference[name].quantiles[1]:
            plain += (
                (reference[name].quantiles - plain)
                * _PRIOR_SPEAKERS
                / (n_speakers + _PRIOR_SPEAKERS)
            )
        for condition, scored in scenarios.items():
            if (
                condition != "plain"
                and (own := _quantiles(name, scored)) is not None
                and scored.amounts.any()
            ):
                shifts[condition] = (
                    np.maximum.accumulate(np.maximum(own - plain, 0)) / scored.amounts.mean()
                )
        calibration[name] = Tail(plain, shifts)
    margin = 1.25 * max(0, 1 - n_speakers / _FEW_SPEAKERS)
    return {
        name: own._replace(quantiles=own.quantiles + margin * own.spread)
        for name, own in calibration.items()
    }


def fit_system(
    engine: Engine, recordings: list[Recording], labels: Labels, seed: int, rate: float
) -> System:
    """Fit whatever is not frozen, and calibrate on trials among the background's speakers."""
    rng, progress = np.random.default_rng(seed), Progress()
    engine = engine.fit_analysis(recordings, labels)
    kept = np.sort(rng.permutation(len(recordings))[:_MOST_BACKGROUND])
    with taken_from(kept):
        heard = analyse_speech(engine, [recordings[at] for at in kept])
    labels = labels.take(kept)
    progress.report("Fitting the background")
    fitted = engine.fit_background([own.speech for own in heard], labels)
    progress.report("Scoring background trials for the threshold")
    # What is too long for an attempt is in no trial.
    speakers = np.where([own.seconds > MAX_PHRASE_SECONDS for own in heard], -1, labels.speakers)
    analysed, labels = [own.speech for own in heard], labels._replace(speakers=speakers)
    scenarios = cross_fitted_scores(engine, analysed, labels, rng)
    fitted = train_fusion(fitted, scenarios.get("plain"))
    scenarios = {name: own._replace(raw=fitted.fuse(own.raw)) for name, own in scenarios.items()}
    n_speakers = len(set(speakers)) if speakers.max() >= 0 else len(kept)
    is_default = type(fitted.models[0]) is TemplateScorer and fitted.fusion is None
    calibration = estimate_calibration(scenarios, n_speakers, REFERENCE if is_default else None)
    spoken = np.flatnonzero([bool(own) for own in analysed])
    with single_threaded_blas():
        known = learn_phrases([analysed[at][0] for at in spoken], *labels.take(spoken)[:2])
    false_rejects = {}
    plain = scenarios.get("plain")
    if plain is not None and labels.sessions.max() >= 0 and "target" in plain.kinds:
        conditions = dict.fromkeys(("novelty", "takes", "free_speech"), np.zeros(1))
        scores = calibrated(calibration, plain.raw, conditions).scores[plain.kinds == "target"]
        false_rejects[rate] = float(np.mean(scores < threshold_for(rate)))
    return System(fitted, name_background(fitted), known, calibration, calibration, false_rejects)


def calibrate_system(
    system: System, people: Sequence[Person], trials: Trials, kinds: np.ndarray
) -> System:
    """Calibrate on a user's own labelled trials."""
    if not trials.spoken.any():
        raise ValueError("No attempt holds speech.")
    if trials.second_of is not None:
        system.check_second_utterance(people)
    raw, kinds = system.raw_scores(people, trials.take(trials.spoken))[0], kinds[trials.spoken]
    calibration = recalibrated(system.base_calibration, raw, kinds)
    voice = raw.evidence["voice"]
    if "target" in kinds and np.median(voice[kinds == "target"]) < np.median(
        voice[kinds == "impostor_known"]
    ):
        raise ValueError("The targets score below the impostors; are the kinds swapped?")
    return replace(system, calibration=calibration, changed_parameter="")
