"""The errors of the verifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn_tdsv._base.container import NewerVersionError


class EnrollmentError(ValueError):
    """An enrollment was refused; the message says why, and nothing was changed.

    Parameters
    ----------
    message : str
        For a person to read. It counts takes from one.
    code : str, default=""
        For a program: those of `TakeReport`, or "copy", "other phrase", "other voice",
        "number of takes" or "already enrolled".
    position : int, default=None
        The index of the first recording at fault, from zero; free speech follows the takes.
    word : str, default=None
        From `enroll_words`: the word whose takes `position` counts.
    """

    def __init__(
        self, message: str, code: str = "", position: int | None = None, word: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.position, self.word = code, position, word


class VoiceprintError(ValueError):
    """A voiceprint is damaged, from a newer release, or made with another background."""


class ModelFileError(ValueError):
    """A model file is damaged, too large, from a newer release, or holds an untrusted class."""


class ConflictError(ModelFileError):
    """A save would undo what someone else changed. Nothing was written; load, and try again."""


@contextmanager
def reading(what: Any, kind: str, error_type: type[ValueError]) -> Iterator[None]:
    """Report any failure of the block as damage, which surfaces as a dozen types."""
    try:
        yield
    except error_type, MemoryError:
        raise
    except NewerVersionError as error:
        raise error_type(f"{what} {error}") from None
    except Exception as error:
        raise error_type(f"{what} is damaged, or is not a {kind} ({error}).") from error
