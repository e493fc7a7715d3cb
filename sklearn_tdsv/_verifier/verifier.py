"""An engine as an application sees it: names, recordings and decisions."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.container import checksum_of
from sklearn_tdsv._base.parameters import N_JOBS, PROBABILITY, SAMPLE_RATE, HasMethods
from sklearn_tdsv._base.recording import Recording, as_recording, is_audio
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import default_jobs
from sklearn_tdsv._base.validation import Labels, as_items, as_recordings
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._scores.pipelines import unfrozen
from sklearn_tdsv._scores.trials import KINDS
from sklearn_tdsv._systems import make_engine, with_settings
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._verifier.claims import evidence_for, make_claims, read_claims
from sklearn_tdsv._verifier.database import seal_of
from sklearn_tdsv._verifier.enrollment import (
    build_voiceprint,
    check_count,
    extend_voiceprint,
    upgrade_voiceprint,
)
from sklearn_tdsv._verifier.errors import EnrollmentError, ModelFileError, VoiceprintError, reading
from sklearn_tdsv._verifier.header import Header, read_header, write_header
from sklearn_tdsv._verifier.hearing import hear, hear_attempts
from sklearn_tdsv._verifier.locks import taking_turns
from sklearn_tdsv._verifier.model_file import convert_file, open_file
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.policy import Decision, Evidence, decide, pick_one, threshold_for
from sklearn_tdsv._verifier.roster import Home, Roster
from sklearn_tdsv._verifier.system import System, name_background
from sklearn_tdsv._verifier.take_checks import (
    TOO_BRIEF,
    TakeReport,
    is_too_brief_to_hear,
    report_on,
)
from sklearn_tdsv._verifier.training import calibrate_system, fit_system
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_PEOPLE_AT_ONCE = 512  # In `identify`, which bounds its memory.
_starting = threading.Lock()


class PassphraseVerifier(BaseEstimator):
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

    system_: System
    roster_: Roster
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
        system, voiceprints = self._system(), self.roster_.fetch(self.names_)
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

    def check_take(self, audio: Any) -> TakeReport:
        """Tell what is wrong with one take, while its speaker can still record another.

        Parameters
        ----------
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase.

        Returns
        -------
        TakeReport
        """
        recordings = _with_free_speech([audio], ())
        with self._working():
            if is_too_brief_to_hear(recordings[0]):
                return TOO_BRIEF
            self._start_fitted_engine(recordings)
            return report_on(hear(self._system().engine, recordings)[0])

    def make_voiceprint(
        self,
        takes: Any,
        free_speech: Any = (),
        *,
        check_takes: bool = True,
        keep_audio: bool = False,
    ) -> Voiceprint:
        """Enroll one person for your own database. The verifier is not changed.

        Parameters
        ----------
        takes, free_speech, check_takes, keep_audio
            As for `enroll`.

        Returns
        -------
        Voiceprint

        Raises
        ------
        EnrollmentError, AudioError
            As for `enroll`.
        """
        recordings = _with_free_speech(takes, free_speech)
        check_count(recordings)
        with self._working():
            self._start_fitted_engine(recordings)
            system = self._system()
            heard = hear(system.engine, recordings)
            voiceprint = build_voiceprint(
                system, heard, check_takes=check_takes, keep_audio=keep_audio
            )
            system.people([voiceprint])  # What the engine refuses must show now, not at a login.
        return voiceprint

    def enroll(
        self,
        name: str,
        takes: Any,
        free_speech: Any = (),
        *,
        replace: bool = False,
        check_takes: bool = True,
        keep_audio: bool = False,
    ) -> Self:
        """Enroll one person with one pass-phrase.

        Parameters
        ----------
        name : str
            Whom to enroll.
        takes : sequence of audio, or Voiceprint
            The pass-phrase, best said three times.
        free_speech : sequence of audio, default=()
            The same person saying anything, for `verify`'s second utterance.
        replace : bool, default=False
            Allow replacing someone of that name.
        check_takes : bool, default=True
            Refuse noises and music, and takes that are too short, clipped, very noisy, copies of
            each other or not of one phrase. Silence is always refused.
        keep_audio : bool, default=False
            Keep the recordings, so that `upgrade` can move the person to another background.
            Whoever gets hold of them can replay them.

        Returns
        -------
        self

        Raises
        ------
        EnrollmentError
            With the reason. Nothing is changed.
        AudioError
            If a recording cannot be read.
        """
        name = canonical_name(name)
        if isinstance(takes, Voiceprint):
            if free_speech or keep_audio:
                raise ValueError("free_speech and keep_audio cannot change a finished voiceprint.")
            self._system().people([voiceprint := takes])
        else:
            voiceprint = self.make_voiceprint(
                takes, free_speech, check_takes=check_takes, keep_audio=keep_audio
            )
        with self._working(), self.roster_.lock:
            before = self.roster_.seal(name)
            if before and not replace:
                raise EnrollmentError(
                    f"{name!r} is already enrolled; ask to replace them.", "already enrolled"
                )
            self.roster_.put(name, before, voiceprint)
        return self

    def add_takes(
        self,
        name: str | Voiceprint,
        takes: Any,
        *,
        check_takes: bool = True,
        confirmed: bool = False,
    ) -> Any:
        """Add recent takes of the pass-phrase, so that an enrollment follows a voice.

        A take that `verify` would reject is refused. A voiceprint grows to six takes. After that
        the oldest make room, but the first three always stay.

        Parameters
        ----------
        name : str or Voiceprint
            Whose they are.
        takes : sequence of audio
            The pass-phrase. Their audio is kept if the person's is.
        check_takes : bool, default=True
            Check them as `enroll` does.
        confirmed : bool, default=False
            True if another factor has shown that they are the owner's. They need then not pass
            `verify`, and such takes help most.

        Returns
        -------
        self, or Voiceprint
            Given a voiceprint, a new one; the verifier is then not changed.

        Raises
        ------
        EnrollmentError, AudioError
            As for `enroll`.
        """
        recordings = [replace(own, free_speech=False) for own in _with_free_speech(takes, ())]
        check_count(recordings)
        with self._working():
            system = self._system()
            extend = partial(
                extend_voiceprint,
                system,
                heard=hear(system.engine, recordings),
                check_takes=check_takes,
                threshold=None if confirmed else self._threshold(),
            )
            if isinstance(name, Voiceprint):
                system.people([after := extend(name)])
                return after
            with self.roster_.lock:
                before = self.get_voiceprint(name)
                system.people([after := extend(before)])
                self.roster_.put(name := canonical_name(name), seal_of(name, before), after)
        return self

    def get_voiceprint(self, name: str) -> Voiceprint:
        """Return an enrolled person's voiceprint, which `enroll` takes in place of takes.

        Parameters
        ----------
        name : str
            Whose.

        Returns
        -------
        Voiceprint
        """
        check_is_fitted(self)
        return self.roster_.require([name := canonical_name(name)])[name]

    def upgrade(self, voiceprint: Voiceprint) -> Voiceprint:
        """Move a voiceprint from another background or engine to this verifier's.

        Parameters
        ----------
        voiceprint : Voiceprint
            Made with ``keep_audio=True``. One that already fits is returned as it is.

        Returns
        -------
        Voiceprint
        """
        with self._working():
            system = self._system()
            system.people([upgraded := upgrade_voiceprint(system, voiceprint)])
        return upgraded

    def upgrade_file(self, path: str | os.PathLike) -> None:
        """Give a model file this verifier's engine and threshold, and `upgrade` everybody in it.

        If anybody cannot be moved, the file stays as it is. This verifier's people are not copied.
        The file is locked throughout, so stop whatever else uses it.

        Parameters
        ----------
        path : path
            The model file.
        """

        def convert(name: str, voiceprint: Voiceprint) -> Voiceprint:
            try:
                return self.upgrade(voiceprint)
            except ValueError as error:
                raise VoiceprintError(
                    f"{path}: {name!r} cannot be moved, so nobody was. {error}"
                ) from None

        self._system().require_calibration()
        convert_file(Path(path).resolve(), self._header(), convert)

    def remove(self, name: str) -> Self:
        """Forget a person. Once saved, the file holds nothing of them.

        Parameters
        ----------
        name : str
            Whom to remove.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        with self._working():
            self.roster_.remove(canonical_name(name))
            model = self.system_.engine.models[0]  # `scorer_` may have left everybody in it.
            model.__dict__ = model.with_models({}).__dict__
        return self

    def verify(self, name: str | Voiceprint, audio: Any, free_speech: Any = None) -> Decision:
        """Decide one attempt.

        Parameters
        ----------
        name : str or Voiceprint
            Who it claims to be. An unknown name is an error.
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase.
        free_speech : audio, default=None
            A second utterance of any words, fused with the first as in Mporas et al. Check
            yourself that it says what you prompted.

        Returns
        -------
        Decision
        """
        is_absent = free_speech is None or (
            isinstance(free_speech, tuple | list) and not free_speech
        )
        return decide(
            self._evidence([audio], [name], None if is_absent else [free_speech]), self._threshold()
        )

    def identify(self, audio: Any) -> str | None:
        """Find who is saying their pass-phrase, if anybody is.

        Each person with this phrase gives an impostor another chance, so the false accept rate
        is shared out among them.

        Parameters
        ----------
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase.

        Returns
        -------
        str or None
        """
        self._system().require_calibration()
        self._validate_params()
        names: list[str] = []
        found = []
        with self._working():
            system, everybody = self._system(), self.names_
            heard = hear_attempts(system.engine, as_recordings([audio]))
            for start in range(0, len(everybody), _PEOPLE_AT_ONCE):
                if some := self.roster_.fetch(everybody[start : start + _PEOPLE_AT_ONCE]):
                    positions = np.arange(len(some)), np.zeros(len(some), int)
                    claims = make_claims(list(some.values()), heard, *positions)
                    found.append(evidence_for(system, claims))
                    names += some
        best = pick_one(join_rows(found), self.false_accept_rate) if found else None
        return None if best is None else names[best]

    def score_trials(self, X: Any, claims: Any, free_speech: Any = None) -> np.ndarray:
        """Score many attempts as `verify` would; those from `threshold_` up are accepted.

        Parameters
        ----------
        X : sequence of audio
            One for each claim. Repeats of a path or an object are read once.
        claims : sequence of str or Voiceprint
            Who each claims to be.
        free_speech : sequence of audio, default=None
            A second utterance for each claim.

        Returns
        -------
        ndarray of shape (n_claims,)
        """
        return self._evidence(X, claims, free_speech).scores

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
            voiceprints, trials, _ = read_claims(system, self.roster_, X, claims, free_speech)
            if len(kinds) != len(trials.test_of):
                raise ValueError(f"kinds has {len(kinds)} labels for {len(trials.test_of)} claims.")
            system = calibrate_system(system, voiceprints, trials, kinds)
            targets = system.evidence(system.people(voiceprints), trials)[0].scores[
                kinds == "target"
            ]
        measured = (
            {self.false_accept_rate: float(np.mean(targets < threshold))} if len(targets) else {}
        )
        self.system_ = replace(system, false_rejects=measured)
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write the verifier and everybody enrolled, all at once or not at all.

        A verifier belongs to the file that it was loaded from or first saved to. There it writes
        only its own changes, and keeps those of others. Any other file is written over.
        A new file is for its owner's eyes only,
        since it is biometric data; an existing one keeps its owner and mode.

        Parameters
        ----------
        path : path
            By custom, ending in ``.tdsv``.

        Raises
        ------
        ConflictError
            If saving would undo a change that someone else made meanwhile.
        """
        system = self._system()
        self._validate_params()
        if system.changed_parameter:
            system.require_calibration()
        with self._working():
            self.roster_.save(Path(path).resolve(), system, self.false_accept_rate, self._header)

    @classmethod
    def load(cls, path: str | os.PathLike, *, trusted: Sequence[Any] = ()) -> Self:
        """Open what `save` wrote. No code in the file is ever run.

        People are read from the file when they are needed, as they are at that moment. So someone
        whom another process removes is no longer accepted.

        Parameters
        ----------
        path : path
            The model file.
        trusted : sequence of classes or their full names, default=()
            Classes from outside this package that the engine may use, such as your own
            `SpeakerModel`. Most of scikit-learn's need no mention.

        Returns
        -------
        PassphraseVerifier

        Raises
        ------
        ModelFileError
            If the file is damaged, is from a newer release, or needs a class that is not trusted.
        """
        opened = open_file(target := Path(path).resolve())
        verifier = cls._from_header(opened.header, path, trusted)
        verifier.roster_ = Roster(opened.people)
        verifier.roster_.settle(verifier._home(target, opened.header), opened.stamp)
        return verifier

    @classmethod
    def pretrained(cls, false_accept_rate: float = 0.01) -> Self:
        """Load the background model that comes with the package, for any audio from 8 kHz up.

        Parameters
        ----------
        false_accept_rate : float, default=0.01
            As for the class.

        Returns
        -------
        PassphraseVerifier
            With nobody enrolled.
        """
        with resources.as_file(resources.files(__package__) / "pretrained/default.tdsv") as path:
            verifier = cls._from_header(open_file(path.resolve()).header, path, ())
        verifier.false_accept_rate = false_accept_rate
        verifier._validate_params()
        return verifier

    @classmethod
    @contextmanager
    def editing(cls, path: str | os.PathLike, *, trusted: Sequence[Any] = ()) -> Iterator[Self]:
        """Lock a model file, load it, and save it again unless the block raises.

        Blocks in other threads and processes wait their turn, for up to ten seconds. A coroutine
        or a nested block never waits. Whatever overlaps is merged as by `save`: it is kept, or
        the later save raises `ConflictError`.

        Parameters
        ----------
        path : path
            A file that does not exist yet starts from `pretrained`.
        trusted : sequence, default=()
            As for `load`.

        Yields
        ------
        PassphraseVerifier
        """
        with taking_turns(target := Path(path).resolve()):
            if target.exists():
                verifier = cls.load(path, trusted=trusted)
            else:
                verifier = cls.pretrained()
                verifier.roster_.settle(verifier._home(target, verifier._header().data))
            yield verifier
            verifier.save(target)

    def __sklearn_is_fitted__(self) -> bool:
        return "system_" in vars(self)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if self.__sklearn_is_fitted__():
            twin.roster_ = self.roster_.copy()
        return twin

    def _system(self) -> System:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This verifier has no background. Call `fit`, or start from `pretrained`."
            )
        return self.system_.current()

    def _threshold(self) -> float:
        if not (isinstance(self.false_accept_rate, float) and 0 < self.false_accept_rate < 1):
            self._validate_params()  # It takes as long as a tenth of a `verify`.
        return threshold_for(self.false_accept_rate)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with single_threaded_blas(), default_jobs(self.n_jobs):
            yield

    def _start_fitted_engine(self, recordings: list[Recording]) -> None:
        """Take an engine that has nothing left to learn as it is. It only looks at the audio."""
        with _starting:
            if self.engine is not None and not self.__sklearn_is_fitted__():
                engine, labels = (
                    parse_engine(self.engine, keep_fitted=True),
                    Labels.of(len(recordings)),
                )
                if engine.is_ready:
                    engine = engine.fit_background(engine.analyse(recordings), labels)
                    self.roster_, self.system_ = Roster(), System(engine, name_background(engine))

    def _evidence(self, X: Any, claims: Any, free_speech: Any) -> Evidence:
        with self._working():
            system = self._system()
            system.require_calibration()
            return evidence_for(system, read_claims(system, self.roster_, X, claims, free_speech))

    def _header(self) -> Header:
        parameters = self.get_params(deep=False)
        del parameters["n_jobs"]  # It belongs to the machine.
        # Of a search, only its engine; and of that, neither what it learned nor whom it enrolled.
        parameters["engine"] = (
            None
            if self.engine is None
            else clone(getattr(self.engine, "best_estimator_", self.engine))
        )
        return write_header(parameters, self._system())

    @classmethod
    def _from_header(cls, header: bytes, path: Any, trusted: Sequence[Any]) -> Self:
        parameters, system = read_header(header, path, trusted)
        with reading(path, "tdsv model file", ModelFileError):
            verifier = cls().set_params(**parameters)
            verifier._validate_params()
        verifier.system_, verifier.roster_ = system, Roster()
        return verifier

    def _home(self, path: Path, header: bytes) -> Home:
        return Home(path, checksum_of(header), self.system_, self.false_accept_rate)


def _as_kinds(kinds: Any) -> np.ndarray:
    kinds = np.array(as_items(kinds, "kinds"))
    if kinds.dtype.kind in "biu" and np.isin(kinds, (0, 1)).all():
        kinds = np.where(kinds, "target", "impostor_known")
    if not set(kinds.tolist()) <= set(KINDS):
        raise ValueError(f"kinds must be True and False, or among {KINDS}.")
    return kinds


def _with_free_speech(takes: Any, free_speech: Any) -> list[Recording]:
    takes, free = ([items] if is_audio(items) else items for items in (takes, free_speech))
    free = [] if free is None else as_items(free, "free_speech")
    marked = [replace(as_recording(item), free_speech=True) for item in free]
    return as_recordings(takes, "takes") + marked
