"""The default system as an application sees it: names, recordings and decisions."""

import os
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._audio.decoding import describe
from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.parameters import PROBABILITY
from sklearn_tdsv._base.progress import Progress
from sklearn_tdsv._base.recording import Recording, as_recording, is_audio
from sklearn_tdsv._base.threads import single_threaded_blas
from sklearn_tdsv._base.validation import as_items, as_recordings, label_codes
from sklearn_tdsv._scores.trials import KINDS, Distinct
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.learned_features import LearnedFeatures
from sklearn_tdsv._template.matching import MAX_FRAMES, NO_MATCH, EmbeddedUtterance
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._verifier import model_file
from sklearn_tdsv._verifier.background_trials import Labels, cross_fitted_scores
from sklearn_tdsv._verifier.enrollment import EnrollmentError, check_quality, check_usable, unusable
from sklearn_tdsv._verifier.familiarity import learn_phrases, novelty
from sklearn_tdsv._verifier.state import contents_of, restore
from sklearn_tdsv._verifier.threshold import LEAST_SCORES, estimate

_MOST_BACKGROUND = 4000  # Recordings held in memory for the codebook and the threshold.
_changing_names = threading.Lock()  # Readers need none: a change swaps in a new scorer.


@dataclass(frozen=True)
class Decision:
    """The answer to one attempt. ``bool(decision)`` is `accepted`.

    Attributes
    ----------
    accepted : bool
        Whether `score` reached `threshold`.
    score, threshold : float
        Similarities, not probabilities.
    reason : str
        "match", "no match", "no speech", "incomplete phrase" or "backwards". It is for your
        logs: shown to whoever attempts, it would guide an impostor.
    """

    accepted: bool
    score: float
    threshold: float
    reason: str

    def __bool__(self) -> bool:
        return self.accepted


def _canonical(name: Any) -> str:
    """Give one spelling to names that differ only in how their accents were typed."""
    if (
        not isinstance(name, str)
        or not name.strip()
        or any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    ):
        raise ValueError(
            f"A name must be text that is not blank and has no control characters, not {name!r}."
        )
    return unicodedata.normalize("NFC", str(name))


class PassphraseVerifier(BaseEstimator):
    """Decide whether a recording is an enrolled person saying their pass-phrase.

    This is `LearnedFeatures`, `CodebookNormalizer` and `TemplateScorer`, with a threshold. Start
    from `pretrained`, or `fit` on speech from your own microphones. It does not stop a replayed
    recording or a cloned voice. All methods but `fit` and `calibrate` may be called from several
    threads at once.

    Parameters
    ----------
    false_accept_rate : float, default=0.01
        The share of attempts to let through from impostors who know the phrase. It can be
        changed without fitting again.
    sample_rate : int, default=None
        The rate that `fit` works at; by default the lowest in its audio, at most 16 kHz.
    band : (float, float), default=None
        The frequencies that `fit` uses, in Hz; by default from 20 to half the rate.
    random_state : int, RandomState or None, default=0
        Seeds `fit`.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use.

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
    front_end_ : Pipeline
        From audio to embedded utterances.
    scorer_ : TemplateScorer

    Examples
    --------
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> audio = make_passphrases(n_speakers=2, n_phrases=1, n_sessions=4).audio
    >>> verifier = PassphraseVerifier.pretrained().enroll("alice", audio[:3])
    >>> bool(verifier.verify("alice", audio[3])), bool(verifier.verify("alice", audio[7]))
    (True, False)
    """

    _parameter_constraints: dict = {
        **LearnedFeatures._parameter_constraints,
        "false_accept_rate": [PROBABILITY],
    }

    def __init__(
        self,
        false_accept_rate: float = 0.01,
        *,
        sample_rate: int | None = None,
        band: tuple[float, float] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.false_accept_rate = false_accept_rate
        self.sample_rate = sample_rate
        self.band = band
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def threshold_(self) -> float:
        """The least score that is accepted."""
        check_is_fitted(self)
        self._validate_params()
        return self.calibration_.threshold(self.false_accept_rate)

    @property
    def names_(self) -> list[str]:
        """Who is enrolled, sorted."""
        return sorted(self._models())

    @property
    def sample_rate_(self) -> int:
        """The rate that audio is brought down to."""
        check_is_fitted(self)
        return self.front_end_[0].sample_rate_

    @property
    def false_reject_rate_(self) -> float | None:
        """The share of true attempts rejected, if it was measured at this `false_accept_rate`."""
        check_is_fitted(self)
        return self._false_rejects.get(self.false_accept_rate)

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
            What each says; None or "" where unknown. Without speakers who share a phrase, the
            threshold is a fixed, strict one.
        sessions : array-like of shape (n_files,), default=None
            When each was recorded. Repeats across sessions give `false_reject_rate_`.

        Returns
        -------
        self
        """
        self._validate_params()
        if hasattr(self, "scorer_") and self._models():
            raise ValueError("A new background would lose everybody enrolled; fit a new verifier.")
        recordings = as_recordings(files, "files")
        named = {"speakers": speakers, "phrases": phrases, "sessions": sessions}
        labels = Labels(
            *(label_codes(values, name, len(recordings)) for name, values in named.items())
        )
        seed = check_random_state(self.random_state).randint(2**31)
        rng, progress = np.random.default_rng(seed), Progress()

        features = LearnedFeatures(
            self.sample_rate, band=self.band, random_state=seed, n_jobs=self.n_jobs
        )
        known = [np.where(codes < 0, np.nan, codes) for codes in labels]
        features.fit(recordings, known[0], phrases=known[1])
        progress.report("Learned the frame spaces; clustering the background")
        kept = np.sort(rng.permutation(len(recordings))[:_MOST_BACKGROUND])
        try:
            utterances = features.transform([recordings[at] for at in kept])
        except AudioError as error:
            raise AudioError({int(kept[at]): text for at, text in error.problems.items()}) from None
        normalizer = CodebookNormalizer(random_state=seed, n_jobs=self.n_jobs).fit(utterances)
        scorer = TemplateScorer(n_jobs=self.n_jobs)
        progress.report("Scoring background trials for the threshold")
        labels = Labels(*(codes[kept] for codes in labels))
        scores = cross_fitted_scores(utterances, labels, normalizer, scorer, rng)

        n_speakers = len(set(labels.speakers)) if labels.speakers.max() >= 0 else len(kept)
        self.calibration_ = estimate(scores[:4], n_speakers, self.false_accept_rate)
        self.front_end_ = Pipeline([("features", features), ("codebook", normalizer)])
        self.scorer_ = scorer
        with single_threaded_blas():
            self.known_phrases_ = learn_phrases(utterances, labels.speakers, labels.phrases)
        self._measure_false_rejects(scores.target)
        return self

    def enroll(
        self,
        name: str,
        takes: Any,
        free_speech: Any = (),
        *,
        replace: bool = False,
        check_takes: bool = True,
    ) -> Self:
        """Enroll one person with one pass-phrase.

        Parameters
        ----------
        name : str
            Whom to enroll.
        takes : sequence of audio
            The pass-phrase, best said three times.
        free_speech : sequence of audio, default=()
            The same person saying anything, for `verify`'s second utterance.
        replace : bool, default=False
            Allow replacing someone of that name.
        check_takes : bool, default=True
            Refuse takes that are too short, copies of each other or plainly not the same phrase.
            A take with no speech is always refused.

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
        name = _canonical(name)
        recordings = _with_free_speech(takes, free_speech)
        speech = self._embed(recordings)
        names = [describe(recording, position) for position, recording in enumerate(recordings)]
        check_usable(speech, names)
        if check_takes:
            check_quality(speech, names)
        model = self._new_scorer(speech, [name] * len(speech)).models_
        with _changing_names:
            if name in self._models() and not replace:
                raise EnrollmentError(f"{name!r} is already enrolled; ask to replace them.")
            self.scorer_ = self.scorer_.with_models(self._models() | model)
        return self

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
        with _changing_names:
            models = dict(self._models())
            del models[self._enrolled(name, models)]
            self.scorer_ = self.scorer_.with_models(models)
        return self

    def verify(self, name: str, audio: Any, free_speech: Any = None) -> Decision:
        """Decide one attempt.

        Parameters
        ----------
        name : str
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
        second = None if is_absent else [free_speech]
        (score,), (parts,), threshold = self._score([audio], [name], second)
        if score >= threshold:
            reason = "match"
        elif score <= NO_MATCH:
            reason = "no speech"
        elif self.scorer_._combine(parts) < threshold or parts[2:].min() >= 0:
            reason = "no match"
        else:
            reason = "backwards" if parts[3] < 0 else "incomplete phrase"
        return Decision(reason == "match", float(score), threshold, reason)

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
        threshold, scorer = self.threshold_, self.scorer_
        utterances = self._embed_attempts([audio])
        if not hasattr(scorer, "classes_"):
            return None
        parts = scorer.score_parts(utterances)[0]
        n_same_phrase = max(1, int(np.sum(parts[:, 1] + scorer.phrase_margin >= threshold)))
        shared_rate = self.false_accept_rate / n_same_phrase
        scores = self._final_scores(scorer, scorer.classes_.tolist(), parts, rate=shared_rate)
        is_clear = scores.max() >= self.calibration_.threshold(shared_rate)
        return str(scorer.classes_[scores.argmax()]) if is_clear else None

    def score_trials(self, X: Any, claims: Any, free_speech: Any = None) -> np.ndarray:
        """Score many attempts as `verify` would; those from `threshold_` up are accepted.

        Parameters
        ----------
        X : sequence of audio
            One for each claim. Repeats of a path or an object are read once.
        claims : sequence of str
            The claimed names.
        free_speech : sequence of audio, default=None
            A second utterance for each claim.

        Returns
        -------
        ndarray of shape (n_claims,)
        """
        return self._score(X, claims, free_speech)[0]

    def calibrate(self, X: Any, claims: Any, kinds: Any) -> Self:
        """Set the threshold from labelled attempts on the people enrolled.

        Parameters
        ----------
        X, claims
            As for `score_trials`.
        kinds : array-like of shape (n_claims,)
            "target", "wrong_phrase", "impostor_known" or "impostor_unknown". Or True and False,
            where False must be impostors who say the right phrase: easier ones would make the
            threshold too low. At least 50 such impostor trials are needed.

        Returns
        -------
        self
        """
        kinds = np.array(as_items(kinds, "kinds"))
        if kinds.dtype.kind in "biu" and np.isin(kinds, (0, 1)).all():
            kinds = np.where(kinds, "target", "impostor_known")
        if not set(kinds.tolist()) <= set(KINDS):
            raise ValueError(f"kinds must be True and False, or among {KINDS}.")
        claims = as_items(claims, "claims")
        _, parts, _ = self._score(X, claims, None)
        if len(kinds) != len(parts):
            raise ValueError(f"kinds has {len(kinds)} labels for {len(parts)} claims.")
        scores = self.scorer_._combine(parts)
        known, wrong = (
            np.unique(
                scores[(kinds == kind) & (scores > NO_MATCH)]
            )  # A repeated trial counts once.
            for kind in ("impostor_known", "wrong_phrase")
        )
        if len(known) < LEAST_SCORES:
            raise ValueError(
                f"Calibration needs {LEAST_SCORES} distinct impostor_known trials, not "
                f"{len(known)}."
            )
        if "target" in kinds and np.median(scores[kinds == "target"]) < np.median(known):
            raise ValueError("The targets score below the impostors; are the kinds swapped?")
        self.calibration_ = self.calibration_.refitted(known, wrong, self.false_accept_rate)
        final = self._final_scores(self.scorer_, list(map(_canonical, claims)), parts)
        self._measure_false_rejects(final[kinds == "target"])
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write the verifier and everybody enrolled, atomically and for the owner's eyes only.

        The file is biometric data. To change one that others may be changing, use `editing`.

        Parameters
        ----------
        path : path
            By custom, ending in ``.tdsv``.
        """
        check_is_fitted(self)
        self._validate_params()
        model_file.write(path, contents_of(self))

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Read what `save` wrote. No code in the file is ever run.

        Parameters
        ----------
        path : path
            The model file.

        Returns
        -------
        PassphraseVerifier

        Raises
        ------
        ModelFileError
            If the file is damaged, too large or from a newer release.
        """
        return model_file.read(path, partial(restore, cls()))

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
        with resources.as_file(resources.files(__package__) / "pretrained.tdsv") as path:
            verifier = cls.load(path).set_params(false_accept_rate=false_accept_rate)
        verifier._validate_params()
        return verifier

    @classmethod
    @contextmanager
    def editing(cls, path: str | os.PathLike) -> Iterator[Self]:
        """Lock a model file, load it, and save it again unless the block raises.

        Parameters
        ----------
        path : path
            A file that does not exist yet starts from `pretrained`.

        Yields
        ------
        PassphraseVerifier
        """
        with model_file.lock(path):
            verifier = cls.load(path) if os.path.exists(path) else cls.pretrained()  # noqa: PTH110
            yield verifier
            verifier.save(path)

    def _models(self) -> dict[str, Any]:
        check_is_fitted(self)
        return getattr(self.scorer_, "models_", {})

    @staticmethod
    def _enrolled(name: str, models: dict[str, Any]) -> str:
        if _canonical(name) not in models:
            raise ValueError(f"Nobody is enrolled as {name!r}.")
        return _canonical(name)

    def _measure_false_rejects(self, targets: np.ndarray) -> None:
        self._false_rejects: dict[float, float | None] = {}
        if len(targets):
            self._false_rejects[self.false_accept_rate] = float(np.mean(targets < self.threshold_))

    def _embed(self, recordings: Sequence[Recording]) -> list[EmbeddedUtterance]:
        check_is_fitted(self)
        features, normalizer = self.front_end_.named_steps.values()
        features.n_jobs = normalizer.n_jobs = self.scorer_.n_jobs = self.n_jobs
        return normalizer.transform(features.transform(recordings))

    def _embed_attempts(self, audio: Any) -> list[EmbeddedUtterance]:
        recordings = [
            replace(own, free_speech=False) if own.free_speech else own
            for own in as_recordings(audio)
        ]
        utterances = self._embed(recordings)
        problems = {
            at: f"{describe(recordings[at], at)} {unusable(utterance)}"
            for at, utterance in enumerate(utterances)
            if len(utterance) > MAX_FRAMES
        }
        if problems:
            raise AudioError(problems)
        return utterances

    def _score(self, X: Any, claims: Any, free_speech: Any) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the final scores, the scorer's parts and the threshold."""
        threshold, scorer = self.threshold_, self.scorer_
        claims = as_items(claims, "claims")
        spelling = {
            name: self._enrolled(name, getattr(scorer, "models_", {})) for name in set(claims)
        }
        names = [spelling[name] for name in claims]
        given = {"X": X} if free_speech is None else {"X": X, "free_speech": free_speech}
        distinct = Distinct()
        positions = [
            [distinct.number(item) for item in as_items(items, what)]
            for what, items in given.items()
        ]
        if any(len(own) != len(names) for own in positions):
            raise ValueError(
                f"{' and '.join(given)} must hold one recording for each of the {len(names)} "
                "claims."
            )
        try:
            utterances = self._embed_attempts(distinct.items)
        except AudioError as error:
            problems: dict[int, str] = {}
            for own in positions:
                for at, n in enumerate(own):
                    if n in error.problems:
                        text = error.problems[n].replace(f"recording {n} ", f"recording {at} ", 1)
                        problems[at] = f"{problems[at]}; {text}" if at in problems else text
            raise AudioError(problems) from None
        parts = scorer.score_parts(utterances, names, positions[0])
        scores = self._final_scores(scorer, names, parts)
        if free_speech is not None:
            free = scorer.score_free_speech([utterances[at] for at in positions[1]], names)
            fused = self._final_scores(scorer, names, parts, free)
            # Saying the pass-phrase again is no new evidence, and may only count against.
            _, phrase, _, direction = scorer.score_parts(utterances, names, positions[1]).T
            is_repeat = (phrase > 0) | (direction > 0.05) | np.equal(positions[0], positions[1])
            scores = np.where(is_repeat, np.minimum(fused, scores), fused)
        return scores, parts, threshold

    def _new_scorer(
        self, speech: Sequence[EmbeddedUtterance], names: Sequence[str]
    ) -> TemplateScorer:
        """Enroll embedded speech in a scorer of its own."""
        models = self.scorer_.with_models({}).enroll(speech, names).models_
        with single_threaded_blas():
            rated = {
                name: model._replace(novelty=novelty(model.takes, self.known_phrases_))
                for name, model in models.items()
            }
        return self.scorer_.with_models(rated)

    def _final_scores(
        self,
        scorer: TemplateScorer,
        names: Sequence[str],
        parts: np.ndarray,
        free: np.ndarray | None = None,
        rate: float | None = None,
    ) -> np.ndarray:
        rate = rate or self.false_accept_rate
        scores = scorer._combine(parts)
        if free is not None:
            scores = self.calibration_.fuse(scores, free, rate)
        novelties = np.array([scorer.models_[name].novelty for name in names])
        return self.calibration_.final_scores(scores, parts, novelties, rate)


def _with_free_speech(takes: Any, free_speech: Any) -> list[Recording]:
    if is_audio(takes) and is_audio(free_speech):
        raise ValueError("Give the takes as one list: enroll(name, [first, second]).")
    takes, free = ([items] if is_audio(items) else items for items in (takes, free_speech))
    free = [] if free is None else as_items(free, "free_speech")
    marked = [replace(as_recording(item), free_speech=True) for item in free]
    return as_recordings(takes, "takes") + marked
