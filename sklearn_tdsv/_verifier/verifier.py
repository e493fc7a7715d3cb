"""An engine as an application sees it: names, recordings and decisions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.parameters import N_JOBS, PROBABILITY, SAMPLE_RATE, HasMethods
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import default_jobs
from sklearn_tdsv._base.validation import Labels, as_items, as_recordings
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._scores.pipelines import unfrozen
from sklearn_tdsv._scores.trials import KINDS
from sklearn_tdsv._systems import make_engine, with_settings
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._verifier.claims import read_claims
from sklearn_tdsv._verifier.facade.deciding import Deciding
from sklearn_tdsv._verifier.facade.storing import Storing
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.roster import Roster
from sklearn_tdsv._verifier.training import calibrate_system, fit_system


class PassphraseVerifier(Deciding, Storing):
    """Decide whether a recording is an enrolled person saying their pass-phrase.

    An engine finds the evidence, a calibration puts it on one scale, and a threshold decides.
    Start from `pretrained`, or `fit` any engine on speech from your own microphones. It does not
    stop a replayed recording or a cloned voice. All methods but `fit` and `calibrate` may be
    called from several threads at once.

    Parameters
    ----------
    false_accept_rate : float, default=0.01
        The share of attempts to let through from impostors who know the phrase. It can be
        changed without fitting again.
    engine : Pipeline, default=None
        A pipeline from audio that ends in a speaker model, or `TrialScorer` columns and a fusion.
        None is the default system. `fit` trains a copy: frozen steps stay as they are, and so
        does all of a trial pipeline that is already fitted, such as a search's
        ``best_estimator_``. With a fitted engine, `enroll` and `calibrate` can stand in for `fit`.
    sample_rate : int, default=None
        The rate that `fit` works at; by default the lowest in its audio, at most 16 kHz.
    band : (float, float), default=None
        The frequencies that `fit` uses, in Hz; by default from 20 to half the rate.
    random_state : int, RandomState or None, default=0
        Seeds `fit`.
    n_jobs : int, default=None
        Threads, for the steps whose own `n_jobs` is None. None takes as many as BLAS may use.

    Attributes
    ----------
    threshold_ : float
        The least score that is accepted.
    names_ : list of str
        Who is enrolled, sorted.
    sample_rate_ : int
        Audio below this rate is refused.
    false_reject_rate_ : float or None
        Measured by `fit` with one take enrolled, if `sessions` show repeats, or by `calibrate`.
    background_ : str
        A name for what the engine learned. A voiceprint works only with the same one.
    front_end_ : Pipeline
        From audio to the input of `scorer_`.
    scorer_ : speaker model
        The engine's first, with everybody enrolled; from a model file, that reads them all. A
        change to its parameters voids the threshold until `calibrate` is called.

    Examples
    --------
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> audio = make_passphrases(n_speakers=2, n_phrases=1, n_sessions=4).audio
    >>> verifier = PassphraseVerifier.pretrained().enroll("alice", audio[:3])
    >>> bool(verifier.verify("alice", audio[3])), bool(verifier.verify("alice", audio[7]))
    (True, False)
    """

    _parameter_constraints: dict = {
        "engine": [HasMethods(["fit"]), None],
        "sample_rate": SAMPLE_RATE,
        "band": [tuple, list, None],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
        "false_accept_rate": [PROBABILITY],
    }

    def __init__(
        self,
        false_accept_rate: float = 0.01,
        *,
        engine: Any = None,
        sample_rate: int | None = None,
        band: tuple[float, float] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.false_accept_rate = false_accept_rate
        self.engine = engine
        self.sample_rate = sample_rate
        self.band = band
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def threshold_(self) -> float:
        """The least score that is accepted."""
        self._system().require_calibration()
        return self._threshold()

    @property
    def names_(self) -> list[str]:
        """Who is enrolled, sorted."""
        check_is_fitted(self)
        return self.roster_.names()

    @property
    def sample_rate_(self) -> int | None:
        """The rate that audio is brought down to."""
        return self._system().engine.sample_rate

    @property
    def background_(self) -> str:
        """A name for what the engine learned from its background."""
        return self._system().background

    @property
    def front_end_(self) -> Pipeline:
        """The fitted steps from audio to the input of `scorer_`."""
        first, *rest = map(unfrozen, self._system().engine.chains[0].steps)
        names = (
            "codebook" if isinstance(own, CodebookNormalizer) else f"step{n}"
            for n, own in enumerate(rest, 1)
        )
        return Pipeline([("features", first), *zip(names, rest, strict=True)])

    @property
    def scorer_(self) -> SpeakerModel:
        """The engine's first speaker model, with everybody enrolled."""
        system, voiceprints = self._system(), self.roster_.with_phrase(self.names_)
        people = dict(zip(voiceprints, system.people(list(voiceprints.values())), strict=True))
        # The engine's own object, so that a change to its parameters is seen.
        model = system.engine.models[0]
        model.__dict__ = system.scorers(people)[0].__dict__
        return model

    @property
    def false_reject_rate_(self) -> float | None:
        """The share of true attempts rejected, if it was measured at this `false_accept_rate`."""
        return self._system().false_rejects.get(self.false_accept_rate)

    def fit(self, files: Any, speakers: Any, phrases: Any = None, sessions: Any = None) -> Self:
        """Learn the background and the threshold from people who will not be enrolled.

        Parameters
        ----------
        files : sequence of audio
            Paths, bytes, open files, ``(samples, sample_rate)`` pairs or `Recording` items.
            Aim for thirty speakers or more.
        speakers : array-like of shape (n_files,) or None
            Who speaks in each.
        phrases : array-like of shape (n_files,), default=None
            What each says; None or "" where unknown. If no speakers share a phrase, the default
            system takes a fixed, strict threshold, and any other has none until `calibrate`.
        sessions : array-like of shape (n_files,), default=None
            When each was recorded. Repeats across sessions give `false_reject_rate_`.

        Returns
        -------
        self
        """
        self._validate_params()
        if self.__sklearn_is_fitted__() and self.names_:
            raise ValueError("A new background would lose everybody enrolled; fit a new verifier.")
        recordings = as_recordings(files, "files")
        labels = Labels.of(len(recordings), speakers, phrases, sessions)
        seed = check_random_state(self.random_state).randint(2**31)
        engine = make_engine(random_state=seed) if self.engine is None else self.engine
        audio = {name: own for name in ("sample_rate", "band") if (own := getattr(self, name))}
        if audio and isinstance(parse_engine(engine).chains[0].analysis[-1], FrozenEstimator):
            raise ValueError(
                f"{' and '.join(audio)} cannot change a front end that is already fitted."
            )
        engine = parse_engine(with_settings(engine, audio) if audio else engine)
        prior = self.pretrained().system_.calibration if self.engine is None else None
        with default_jobs(self.n_jobs):
            system = fit_system(engine, recordings, labels, seed, self.false_accept_rate, prior)
        self.roster_ = self.roster_.emptied() if self.__sklearn_is_fitted__() else Roster()
        self.system_ = system
        return self

    def calibrate(self, X: Any, claims: Any, kinds: Any, free_speech: Any = None) -> Self:
        """Set the threshold from labelled attempts on the people enrolled.

        It starts from the calibration that `fit` or `pretrained` gave, whatever was called since.

        Parameters
        ----------
        X, claims, free_speech
            As for `score_trials`.
        kinds : array-like of shape (n_claims,)
            "target", "wrong_phrase", "impostor_known" or "impostor_unknown". Or True and False,
            where False must be impostors who say the right phrase: easier ones would make the
            threshold too low. At least 50 such impostor trials are needed.

        Returns
        -------
        self
        """
        threshold, kinds = self._threshold(), _as_kinds(kinds)
        with self._working():
            system = self._system()
            found = read_claims(system, self.roster_, X, claims, free_speech)
            voiceprints, trials = found.voiceprints, found.trials
            if len(kinds) != len(trials.test_of):
                raise ValueError(f"kinds has {len(kinds)} labels for {len(trials.test_of)} claims.")
            system = calibrate_system(system, voiceprints, trials, kinds)
            targets = evidence_for(system, found)[0].scores[kinds == "target"]
        measured = (
            {self.false_accept_rate: float(np.mean(targets < threshold))} if len(targets) else {}
        )
        self.system_ = replace(system, false_rejects=measured)
        return self

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if self.__sklearn_is_fitted__():
            twin.roster_ = self.roster_.copy()
        return twin


def _as_kinds(kinds: Any) -> np.ndarray:
    kinds = np.array(as_items(kinds, "kinds"))
    if kinds.dtype.kind in "biu" and np.isin(kinds, (0, 1)).all():
        kinds = np.where(kinds, "target", "impostor_known")
    if not set(kinds.tolist()) <= set(KINDS):
        raise ValueError(f"kinds must be True and False, or among {KINDS}.")
    return kinds
