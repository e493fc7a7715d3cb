"""Save, load and change model files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, Self

from sklearn.base import clone

from sklearn_tdsv._base.container import checksum_of
from sklearn_tdsv._verifier.errors import ModelFileError, VoiceprintError, reading
from sklearn_tdsv._verifier.facade.enrolling import Enrolling
from sklearn_tdsv._verifier.header import Header, read_header, write_header
from sklearn_tdsv._verifier.locks import taking_turns
from sklearn_tdsv._verifier.model_file import convert_file
from sklearn_tdsv._verifier.opening import open_file
from sklearn_tdsv._verifier.roster import Home, Roster
from sklearn_tdsv._verifier.voiceprint import Voiceprint

SIZES = ("default", "large")


class Storing(Enrolling):
    """The verifier's methods that read or write a model file."""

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
    def pretrained(cls, false_accept_rate: float = 0.01, *, size: str = "default") -> Self:
        """Load a verifier that comes with the package, for any audio from 8 kHz up.

        Parameters
        ----------
        false_accept_rate : float, default=0.01
            As for the class.
        size : {"default", "large"}, default="default"
            "large" adds two public neural models, CAM++ for the voice and Whisper for the words.
            It needs the ``neural`` extra, and downloads them unless TDSV_MODELS names their folder.

        Returns
        -------
        PassphraseVerifier
            With nobody enrolled.
        """
        if size not in SIZES:
            raise ValueError(f"size must be one of {SIZES}, not {size!r}.")
        with resources.as_file(
            resources.files("sklearn_tdsv._verifier") / f"pretrained/{size}.tdsv"
        ) as path:
            verifier = cls._from_header(open_file(path.resolve()).header, path, ())
        verifier.false_accept_rate = false_accept_rate
        verifier._validate_params()
        for part in verifier.system_.engine.estimators():
            if hasattr(part, "checked_network"):  # So that a missing one shows now, not at a login.
                part.checked_network()
        return verifier

    @classmethod
    @contextmanager
    def editing(
        cls, path: str | os.PathLike, *, trusted: Sequence[Any] = (), size: str | None = None
    ) -> Iterator[Self]:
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
        size : {"default", "large"}, default=None
            The size that a new file starts from. If it is given, a file of the other is refused.

        Yields
        ------
        PassphraseVerifier
        """
        with taking_turns(target := Path(path).resolve()):
            if target.exists():
                verifier = cls.load(path, trusted=trusted)
                if size not in (None, verifier.system_.size):
                    raise ValueError(
                        f"{path} exists, and is not of size {size!r}. To move its people, run "
                        f"`tdsv upgrade --pretrained --size {size}`."
                    )
            else:
                verifier = cls.pretrained(size=size or "default")
                verifier.roster_.settle(verifier._home(target, verifier._header().data))
            yield verifier
            verifier.save(target)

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
