"""Run a whole system on a protocol folder."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.progress import Progress, logger
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import default_jobs
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._scores.engine import Engine
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._scores.trials import as_object_array
from sklearn_tdsv._systems import default_features, make_engine, with_settings
from sklearn_tdsv._verifier.background_trials import cross_fitted_scores
from sklearn_tdsv._verifier.claims import make_claims
from sklearn_tdsv._verifier.enrollment import build_voiceprint
from sklearn_tdsv._verifier.hearing import NO_SPEECH_HEARD, TOO_LONG, Heard, hear, is_too_long
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.system import System, Trials
from sklearn_tdsv._verifier.training import train_fusion
from sklearn_tdsv._verifier.verifier import PassphraseVerifier
from sklearn_tdsv.datasets._boundaries import match_sync_points
from sklearn_tdsv.datasets._protocol import Protocol
from sklearn_tdsv.datasets._tables import StrPath

_N_SYNC_POINTS = 2  # As in Larcher's paper.
_N_PROBES = 20  # Recordings shown to a ready engine, in case the first are bad.
REJECTED = -1000.0  # The score of a trial that could not be run.


@dataclass
class Evaluation:
    """The outcome of `evaluate`.

    Attributes
    ----------
    scores : ndarray of shape (n_trials,)
        In the order of the protocol's trials; -1000 where a recording was bad.
    threshold : float or None
        The verifier's; None for a bare engine.
    parts : ndarray of shape (n_trials, n_parts)
        The partial scores of the first speaker model.
    settings : dict
        What was run.
    problems : list of str
        The bad recordings that were skipped.
    model : speaker model
        With everybody enrolled.
    tests : list
        The features of each trial's attempt.
    evidence : dict of str to ndarray of shape (n_trials,)
        "voice" and perhaps "phrase": calibrated for a verifier, and raw for a bare engine.
    """

    scores: np.ndarray
    threshold: float | None
    parts: np.ndarray
    settings: dict[str, Any]
    problems: list[str]
    model: Any = field(repr=False)
    tests: list[Any] = field(repr=False)
    evidence: dict[str, np.ndarray] = field(default_factory=dict, repr=False)


def _without_bad(
    job: Callable[[np.ndarray], Any], n_items: int, problems: list[str]
) -> tuple[Any, np.ndarray]:
    """Run a job on the positions of the recordings it can use, and note the others."""
    good = np.arange(n_items)
    while True:
        try:
            return job(good), good
        except AudioError as error:
            problems += error.problems.values()
            good = np.delete(good, list(error.problems))
            if not len(good):
                raise AudioError(dict(enumerate(problems))) from None


def _train(protocol: Protocol, fit: Callable[..., Any], problems: list[str]) -> Any:
    if protocol.background is None:
        raise ValueError(
            "The protocol has no background.csv; only a system that is already fitted needs none."
        )
    columns = [
        as_object_array(protocol.background[name])
        for name in ("audio", "speakers", "phrases", "sessions")
    ]
    return _without_bad(
        lambda good: fit(*(own[good] for own in columns)), len(columns[0]), problems
    )[0]


def _fit_engine(engine: Engine, audio: Any, *names: Any) -> Engine:
    recordings, labels = list(audio), Labels.of(len(audio), *names)
    engine = engine.fit_analysis(recordings, labels)
    analysed = engine.analyse(recordings)
    fitted = engine.fit_background(analysed, labels)
    if engine.fusion is None or isinstance(engine.fusion, FrozenEstimator):
        return fitted
    scenarios = cross_fitted_scores(engine, analysed, labels, np.random.default_rng(0), vary=False)
    return train_fusion(fitted, scenarios.get("plain"))


def _second_utterances(protocol: Protocol, engine: Engine) -> list[Any] | None:
    """Return the trials' second utterances, if the engine is made for them."""
    if not engine.has_free_speech_branch:
        return None
    if not any(protocol.free_tests):
        logger.warning(
            "trials.csv has no free_path, so the pass-phrase is scored alone, with no fusion."
        )
        return None
    if not all(protocol.free_tests):
        raise ValueError(
            f"Trial {protocol.free_tests.index(None) + 1} has no free_path, and others have one."
        )
    for name, speech in protocol.models.items():
        if not any(own.free_speech for own in speech):
            raise ValueError(f"Model {name!r} has no free speech, which this system needs.")
    return protocol.free_tests


def _hear(
    engine: Engine,
    is_verifier: bool,
    enrolled: set[Recording],
    audio: list[Recording],
    aligned: dict,
) -> list[Heard]:
    recordings = [aligned.get(own, own) for own in audio]
    if is_verifier:
        heard = hear(engine, recordings)
    else:
        heard = list(map(Heard, recordings, engine.adapt(engine.analyse(recordings)), strict=True))
    # A silent attempt is simply rejected.
    reasons = {
        at: NO_SPEECH_HEARD
        for at, own in enumerate(heard)
        if not own.speech and audio[at] in enrolled
    }
    if reasons := reasons | {at: TOO_LONG for at, own in enumerate(heard) if is_too_long(own)}:
        raise AudioError.about(recordings, reasons)
    return heard


class _Found(NamedTuple):
    scores: np.ndarray
    evidence: dict[str, np.ndarray]
    parts: np.ndarray
    model: SpeakerModel


def _decide(
    system: System, models: dict[str, list[Heard]], heard: list[Heard], trials: Trials
) -> _Found:
    voiceprints = [build_voiceprint(system, own, check_takes=False) for own in models.values()]
    claims = make_claims(voiceprints, heard, *trials[1:4], search_with=system)
    evidence, parts = evidence_for(system, claims)
    scorer = system.scorers(dict(zip(models, system.people(voiceprints), strict=True)))[0]
    return _Found(evidence.scores, evidence.values, parts, scorer)


def _score(engine: Engine, models: dict[str, list[Heard]], trials: Trials) -> _Found:
    scorers = engine.enroll({name: [own.speech for own in heard] for name, heard in models.items()})
    claims = np.array(list(models))[trials.person_of]
    raw = engine.fuse(
        engine.score(scorers, claims, trials.speech, trials.test_of, trials.second_of)
    )
    evidence = dict(raw.evidence)
    evidence["voice"] = evidence.pop("joint", evidence["voice"])
    return _Found(
        raw.columns[:, 0] if engine.fusion is None else evidence["voice"],
        evidence,
        raw.parts,
        scorers[0],
    )


def _settings(engine: Engine) -> dict[str, Any]:
    """List the plain parameters of the engine's parts; of two with one name, the later counts."""
    values = (pair for part in engine.estimators() for pair in part.get_params(deep=False).items())
    plain = {name: value for name, value in values if isinstance(value, str | int | float)}
    return {name: value for name, value in plain.items() if name not in ("n_jobs", "verbose")} | {
        "sample_rate": engine.sample_rate
    }


def _run(
    protocol: Protocol,
    engine: Engine,
    system: System | None,
    aligned: dict,
    problems: list[str],
    skip_bad: bool,
) -> Evaluation:
    seconds, progress = _second_utterances(protocol, engine), Progress()
    audio = list(dict.fromkeys([*protocol.client_audio, *(seconds or ())]))
    enrolled = {own for speech in protocol.models.values() for own in speech}
    heard, good = _without_bad(
        lambda good: _hear(
            engine, system is not None, enrolled, [audio[at] for at in good], aligned
        ),
        len(audio),
        problems,
    )
    position = {audio[at]: n for n, at in enumerate(good)}
    models = {
        name: [heard[position[own]] for own in speech]
        for name, speech in protocol.models.items()
        if all(own in position for own in speech)
    }
    number_of = {name: n for n, name in enumerate(models)}
    columns = [[number_of.get(name, -1) for name in protocol.claims.tolist()]]
    columns += [
        [position.get(own, -1) for own in tests] for tests in (protocol.tests, seconds) if tests
    ]
    trials = Trials([own.speech for own in heard], *map(np.array, columns))
    # A verifier has its own score for silence.
    runnable = (np.min(columns, axis=0) >= 0) & (system is not None or trials.spoken)
    if (problems and not skip_bad) or not runnable.any():
        raise AudioError(dict(enumerate(problems or ["No attempt holds speech"])))

    progress.report(f"Enrolling {len(models)} models and scoring {runnable.sum()} trials")
    chosen = trials.take(runnable)
    found = (
        _score(engine, models, chosen) if system is None else _decide(system, models, heard, chosen)
    )

    def for_all_trials(values: np.ndarray) -> np.ndarray:
        everything = np.full((len(runnable), *values.shape[1:]), REJECTED)
        everything[runnable] = values
        return everything

    return Evaluation(
        for_all_trials(found.scores),
        None,
        for_all_trials(found.parts),
        _settings(engine),
        list(dict.fromkeys(problems)),
        found.model,
        [heard[at].speech[0] if at >= 0 and heard[at].speech else None for at in trials.test_of],
        {name: for_all_trials(own) for name, own in found.evidence.items()},
    )


def default_sync_points(protocol: Protocol, system: Any) -> int | None:
    """Count the sync points to find, where a constrained system would else be the free one."""
    if system != "ebd-constrained" or any(own.sync_points for own in protocol.client_audio):
        return None
    logger.warning("No recording has sync points, so %d are found in each.", _N_SYNC_POINTS)
    return _N_SYNC_POINTS


def evaluate(
    protocol: Protocol,
    system: Any = "default",
    *,
    features: str | None = None,
    n_components: int | None = None,
    sync_points: int | StrPath | None = None,
    verifier: PassphraseVerifier | None = None,
    false_accept_rate: float = 0.01,
    sample_rate: int | None = None,
    skip_bad: bool = False,
) -> Evaluation:
    """Train on a protocol's background, enroll its models and score its trials.

    Scoring never reads the answer key.

    Parameters
    ----------
    protocol : Protocol
        From `datasets.load_protocol`.
    system : str, engine or PassphraseVerifier, default="default"
        An engine, or the name of one as for `make_engine`, gives its own scores and no threshold.
        Its frozen steps stay as they are. A verifier, or "default", gives calibrated scores and
        its threshold; it is fitted on the background unless it is fitted already.
    features : {"mfcc", "larcher", "mporas"}, default=None
        The front end of a paper's named system, as for `make_engine`.
    n_components : int, default=None
        The size of its UBM; by default 256.
    sync_points : int or path, default=None
        For "ebd-constrained": find this many in recordings that have none, or read them from a
        CTM file or a folder of TextGrids. If no recording has any, the default is to find two.
    verifier : PassphraseVerifier, default=None
        For "default": a fitted one to use in place of the background. It is not changed.
    false_accept_rate : float, default=0.01
        For "default", when it is trained here.
    sample_rate : int, default=None
        The rate to train at; by default the lowest in the background, at most 16 kHz.
    skip_bad : bool, default=False
        Carry on past bad recordings, and reject their trials.

    Returns
    -------
    Evaluation
    """
    settings: dict[str, Any] = {"system": system if isinstance(system, str) else "custom"}
    if verifier is not None and system != "default":
        raise ValueError(f"verifier has no use with system={system!r}.")
    if (features or n_components) and (
        system == "default" or isinstance(system, PassphraseVerifier)
    ):
        logger.warning("features and n_components are for the papers' systems, and are ignored.")
    if sync_points is None:
        sync_points = default_sync_points(protocol, system)
    if isinstance(system, PassphraseVerifier):
        verifier = system
    elif system == "default":
        verifier = verifier or PassphraseVerifier(false_accept_rate, sample_rate=sample_rate)
    else:
        given = {"n_components": n_components, "sample_rate": sample_rate}
        given["n_sync_points"] = sync_points if isinstance(sync_points, int) else None
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(system, str):
            settings["features"] = features or default_features(system)
            system = make_engine(system, features, **given)
        elif given:
            system = with_settings(system, given)
    aligned = {}
    if sync_points is not None and not isinstance(sync_points, int):
        aligned = match_sync_points(protocol.client_audio, sync_points)

    problems: list[str] = []
    if verifier is None:
        parsed = parse_engine(system)
        if parsed.is_ready:  # It learns nothing, and only looks at the kind of input.
            audio = as_object_array(protocol.client_audio[:_N_PROBES])
            engine = _without_bad(lambda good: _fit_engine(parsed, audio[good]), len(audio), [])[0]
        else:
            engine = _train(protocol, partial(_fit_engine, parsed), problems)
        result = _run(protocol, engine, None, aligned, problems, skip_bad)
    else:
        if not hasattr(verifier, "system_"):
            verifier = _train(protocol, copy.copy(verifier).fit, problems)
        threshold, fitted = verifier.threshold_, verifier.system_
        with default_jobs(verifier.n_jobs):
            result = _run(protocol, fitted.engine, fitted, aligned, problems, skip_bad)
        result.threshold, settings["false_accept_rate"] = threshold, verifier.false_accept_rate
    result.settings = settings | result.settings
    return result
