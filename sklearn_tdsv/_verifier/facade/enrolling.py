"""Enroll, change and remove people."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.errors import AudioError
from sklearn_tdsv._base.recording import Recording, as_recording, is_audio
from sklearn_tdsv._base.validation import as_items, is_absent
from sklearn_tdsv._verifier.database import seal_of
from sklearn_tdsv._verifier.enrollment import (
    build_voiceprint,
    build_words,
    check_count,
    combine,
    extend_voiceprint,
    read_words,
    upgrade_voiceprint,
)
from sklearn_tdsv._verifier.errors import EnrollmentError
from sklearn_tdsv._verifier.facade.state import VerifierState
from sklearn_tdsv._verifier.hearing import hear, read_takes
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.take_checks import (
    TOO_BRIEF,
    TakeReport,
    is_too_brief_to_hear,
    report_on,
)
from sklearn_tdsv._verifier.voiceprint import Voiceprint


class Enrolling(VerifierState):
    """The verifier's methods that make voiceprints."""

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
            try:
                self._start_fitted_engine(recordings)
                return report_on(hear(self._system().engine, recordings, examine=True)[0])
            except AudioError:
                if is_too_brief_to_hear(recordings[0]):
                    return TOO_BRIEF
                raise

    def make_voiceprint(
        self,
        takes: Any = (),
        free_speech: Any = (),
        *,
        words: Mapping[Any, Any] | None = None,
        check_takes: bool = True,
        keep_audio: bool = False,
    ) -> Voiceprint:
        """Enroll one person for your own database. The verifier is not changed.

        Parameters
        ----------
        takes, free_speech, check_takes, keep_audio
            As for `enroll`.
        words : dict, default=None
            As for `enroll_words`. With these, `takes` may be left out.

        Returns
        -------
        Voiceprint

        Raises
        ------
        EnrollmentError, AudioError
            As for `enroll`.
        """
        options = {"check_takes": check_takes, "keep_audio": keep_audio}
        with self._working():
            if words is not None:
                vocabulary = read_words(words)
                self._start_fitted_engine(next(iter(vocabulary.values())))
                self._scanner("A prompt")
                voiceprint = build_words(self._system(), vocabulary, **options)
                if not (is_absent(takes) and is_absent(free_speech)):
                    voiceprint = combine(
                        self.make_voiceprint(takes, free_speech, words=None, **options), voiceprint
                    )
                return self._system().check(voiceprint)
            check_count(recordings := _with_free_speech(takes, free_speech))
            self._start_fitted_engine(recordings)
            system = self._system()
            return system.check(
                build_voiceprint(
                    system, hear(system.engine, recordings, examine=check_takes), **options
                )
            )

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
            Allow replacing someone of that name, with any words that they enrolled.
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
            if not is_absent(free_speech) or keep_audio:
                raise ValueError("free_speech and keep_audio cannot change a finished voiceprint.")
            voiceprint = self._system().check(takes)
        else:
            voiceprint = self.make_voiceprint(
                takes, free_speech, check_takes=check_takes, keep_audio=keep_audio
            )
        with self._working(), self.roster_.lock:
            before = self.roster_.seal(name)
            if before and not replace:
                if (earlier := self.get_voiceprint(name)).n_takes or voiceprint.words:
                    raise _already_enrolled(f"{name!r} is")
                voiceprint = combine(voiceprint, earlier)
            self.roster_.put(name, before, voiceprint)
        return self

    def enroll_words(
        self,
        name: str | Voiceprint,
        words: Mapping[Any, Any],
        *,
        replace: bool = False,
        check_takes: bool = True,
        keep_audio: bool = False,
    ) -> Any:
        """Enroll the words, such as the ten digits, that a person's prompts are drawn from.

        Any pass-phrase that the person has stays as it is.

        Parameters
        ----------
        name : str or Voiceprint
            Whom to enroll.
        words : dict
            From each of 2 to 50 words, in any language, to its takes: best three, each of the word
            alone.
        replace : bool, default=False
            Allow replacing the words that the person has.
        check_takes, keep_audio
            As for `enroll`.

        Returns
        -------
        self, or Voiceprint
            Given a voiceprint, a new one; the verifier is then not changed.

        Raises
        ------
        EnrollmentError, AudioError
            As for `enroll`. The error's `word` tells which to record again.
        """

        def added_to(earlier: Voiceprint, who: str) -> Voiceprint:
            if earlier.words and not replace:
                raise _already_enrolled(f"The words of {who} are")
            return combine(self._system().check(earlier), voiceprint)

        name = name if isinstance(name, Voiceprint) else canonical_name(name)
        voiceprint = self.make_voiceprint(
            words=words, check_takes=check_takes, keep_audio=keep_audio
        )
        with self._working(), self.roster_.lock:
            if isinstance(name, Voiceprint):
                return added_to(name, "this voiceprint")
            earlier = self.roster_.fetch([name]).get(name)
            self.roster_.put(
                name,
                seal_of(name, earlier),
                added_to(earlier, repr(name)) if earlier else voiceprint,
            )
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
                heard=hear(system.engine, recordings, examine=check_takes),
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
        return self._voiceprint_of(canonical_name(name))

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
            return system.check(upgrade_voiceprint(system, voiceprint))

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


def _already_enrolled(what: str) -> EnrollmentError:
    return EnrollmentError(f"{what} already enrolled; ask to replace them.", "already enrolled")


def _with_free_speech(takes: Any, free_speech: Any) -> list[Recording]:
    takes, free = ([items] if is_audio(items) else items for items in (takes, free_speech))
    free = [] if free is None else as_items(free, "free_speech")
    marked = [replace(as_recording(item), free_speech=True) for item in free]
    return read_takes(takes, "takes") + marked
