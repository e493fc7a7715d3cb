"""Run a whole system on a protocol folder."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_tdsv._audio.cepstral_features import CepstralFeatures
from sklearn_tdsv._audio.decoding import describe
from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.progress import Progress
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._gmm.map_model import MAPSpeakerModel
from sklearn_tdsv._gmm.schmm import SCHMMPassphraseScorer
from sklearn_tdsv._gmm.ubm import UBMTransformer
from sklearn_tdsv._scores.trials import as_object_array
from sklearn_tdsv._verifier.enrollment import unusable
from sklearn_tdsv._verifier.verifier import PassphraseVerifier
from sklearn_tdsv.datasets._boundaries import match_sync_points
from sklearn_tdsv.datasets._protocol import Protocol
from sklearn_tdsv.datasets._tables import StrPath

SYSTEMS = ("default", "gmm-ubm", "ebd", "ebd-constrained")
FRONT_ENDS: dict[str, Any] = {
    "mfcc": CepstralFeatures,
    "larcher": CepstralFeatures.larcher,
    "mporas": CepstralFeatures.mporas,
}
REJECTED = -1000.0  # The score of a trial that could not be run.


@dataclass
class Evaluation:
    """The outcome of `evaluate`.

    Attributes
    ----------
    scores : ndarray of shape (n_trials,)
        In the order of the protocol's trials; -1000 where a recording was bad.
    threshold : float or None
        The default system's.
    parts : ndarray of shape (n_trials, n_parts)
        The speaker model's partial scores.
    settings : dict
        What was run.
    problems : list of str
        The bad recordings that were skipped.
    model : speaker model
        With everybody enrolled.
    tests : list
        The features of each trial's attempt.
    """

    scores: np.ndarray
    threshold: float | None
    parts: np.ndarray
    settings: dict[str, Any]
    problems: list[str]
    model: Any = field(repr=False)
    tests: list[Any] = field(repr=False)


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


class _DefaultSystem:
    """`PassphraseVerifier`, with all of a protocol's models enrolled at once."""

    def __init__(self, verifier: PassphraseVerifier, enrolled: set[Recording]) -> None:
        self.verifier, self.enrolled = verifier, enrolled
        self.threshold: float | None = verifier.threshold_
        self.settings = {
            "sample_rate": verifier.sample_rate_,
            "false_accept_rate": verifier.false_accept_rate,
        }

    def prepare(self, recordings: list[Recording]) -> list[Any]:
        utterances = self.verifier.front_end_.transform(recordings)
        problems = {
            at: f"{describe(recording, at)} {reason}"
            for at, (recording, utterance) in enumerate(zip(recordings, utterances, strict=True))
            # A silent attempt is simply rejected.
            if (len(utterance) or recording in self.enrolled) and (reason := unusable(utterance))
        }
        if problems:
            raise AudioError(problems)
        return utterances

    def enroll(self, speech: list[Any], names: list[str]) -> Any:
        return self.verifier._new_scorer(speech, names)

    def combine(self, model: Any, claims: np.ndarray, parts: np.ndarray) -> np.ndarray:
        return self.verifier._final_scores(model, claims.tolist(), parts)


class _LarcherSystem:
    """One of the three systems in Larcher's Table 2."""

    threshold = None

    def __init__(
        self,
        name: str,
        front_end: CepstralFeatures,
        ubm: UBMTransformer,
        aligned: dict[Recording, Recording],
    ) -> None:
        self.front_end, self.aligned = front_end, aligned
        self.model = MAPSpeakerModel(FrozenEstimator(ubm))
        if name != "gmm-ubm":
            self.model = SCHMMPassphraseScorer(ubm=self.model.ubm, constrained=name != "ebd")
        self.settings = {"sample_rate": front_end.sample_rate_, "n_components": len(ubm.weights_)}

    def prepare(self, recordings: list[Recording]) -> list[Any]:
        return self.front_end.transform([self.aligned.get(own, own) for own in recordings])

    def enroll(self, speech: list[Any], names: list[str]) -> Any:
        return self.model.enroll(speech, names)

    def combine(self, model: Any, claims: np.ndarray, parts: np.ndarray) -> np.ndarray:
        return model._combine(parts)


def _run(
    protocol: Protocol,
    system: _DefaultSystem | _LarcherSystem,
    settings: dict[str, Any],
    problems: list[str],
    skip_bad: bool,
) -> Evaluation:
    audio, progress = protocol.client_audio, Progress()
    prepared, good = _without_bad(
        lambda good: system.prepare([audio[at] for at in good]), len(audio), problems
    )
    position = {audio[at]: n for n, at in enumerate(good)}
    models = {
        name: speech
        for name, speech in protocol.models.items()
        if all(own in position for own in speech)
    }
    test_of = np.array([position.get(test, -1) for test in protocol.tests])
    runnable = (test_of >= 0) & np.isin(protocol.claims, list(models))
    if (problems and not skip_bad) or not runnable.any():
        raise AudioError(dict(enumerate(problems)))

    progress.report(f"Enrolling {len(models)} models and scoring {runnable.sum()} trials")
    model = system.enroll(
        [prepared[position[own]] for speech in models.values() for own in speech],
        [name for name, speech in models.items() for _ in speech],
    )
    found = model.score_parts(prepared, protocol.claims[runnable], test_of[runnable])
    parts, scores = (
        np.full((len(runnable), found.shape[1]), REJECTED),
        np.full(len(runnable), REJECTED),
    )
    parts[runnable], scores[runnable] = (
        found,
        system.combine(model, protocol.claims[runnable], found),
    )
    settings = settings | system.settings | model.get_params(deep=False)
    settings = {name: value for name, value in settings.items() if name not in ("ubm", "n_jobs")}
    tests = [prepared[at] if at >= 0 else None for at in test_of]
    return Evaluation(
        scores, system.threshold, parts, settings, list(dict.fromkeys(problems)), model, tests
    )


def evaluate(
    protocol: Protocol,
    system: str = "default",
    *,
    features: str = "mfcc",
    n_components: int = 256,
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
    system : {"default", "gmm-ubm", "ebd", "ebd-constrained"}, default="default"
        `PassphraseVerifier`, or one of the three in Larcher's Table 2.
    features : {"mfcc", "larcher", "mporas"}, default="mfcc"
        The front end of Larcher's systems.
    n_components : int, default=256
        The size of their UBM.
    sync_points : int or path, default=None
        For "ebd-constrained": find this many in recordings that have none, or read them from a
        CTM file or a folder of TextGrids.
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
    if system not in SYSTEMS or features not in FRONT_ENDS:
        raise ValueError(
            f"system must be one of {SYSTEMS}, and features one of {tuple(FRONT_ENDS)}."
        )
    if verifier is not None and system != "default":
        raise ValueError(f"verifier has no use with system={system!r}.")
    if protocol.background is None and verifier is None:
        raise ValueError(
            "The protocol has no background.csv; only the pretrained system needs none."
        )
    problems: list[str] = []

    def train(fit: Callable[..., Any]) -> Any:
        background: Any = protocol.background
        columns = [
            as_object_array(background[name])
            for name in ("audio", "speakers", "phrases", "sessions")
        ]
        return _without_bad(
            lambda good: fit(*(own[good] for own in columns)), len(columns[0]), problems
        )[0]

    if system == "default":
        verifier = verifier or train(
            PassphraseVerifier(false_accept_rate, sample_rate=sample_rate).fit
        )
        enrolled = {own for speech in protocol.models.values() for own in speech}
        return _run(
            protocol, _DefaultSystem(verifier, enrolled), {"system": system}, problems, skip_bad
        )

    front_end, aligned = FRONT_ENDS[features](sample_rate=sample_rate), {}
    if sync_points is not None and not isinstance(sync_points, int):
        aligned = match_sync_points(protocol.client_audio, sync_points)
    ubm = UBMTransformer(n_components).fit(
        train(lambda audio, *labels: front_end.fit_transform(audio))
    )
    front_end.set_params(n_sync_points=sync_points if isinstance(sync_points, int) else None)
    larcher = _LarcherSystem(system, front_end, ubm, aligned)
    return _run(protocol, larcher, {"system": system, "features": features}, problems, skip_bad)
