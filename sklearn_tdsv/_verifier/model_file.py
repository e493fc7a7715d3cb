"""Change and replace a model file of either format, so that no change is ever lost."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sklearn_tdsv._base.container import checksum_of
from sklearn_tdsv._verifier.database import NotADatabaseError, Tables, seal_of, transaction
from sklearn_tdsv._verifier.errors import ConflictError, ModelFileError
from sklearn_tdsv._verifier.header import Header
from sklearn_tdsv._verifier.locks import note_change, replacement_lock
from sklearn_tdsv._verifier.opening import outer_stamp, read_old
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_NOT_THE_OWNER = "Only its owner can bring it to the current format, as with `tdsv upgrade`"

type _Contents = tuple[Header, dict[str, Voiceprint]]


class Change(NamedTuple):
    """A person's voiceprint as it was last seen, and as it shall be. None is not enrolled."""

    seal_before: bytes | None
    after: Voiceprint | None


def _is_current(path: Path, *otherwise: type[Exception]) -> bool:
    with suppress(*otherwise), transaction(path):
        return True
    return False


def _check_writable(path: Path) -> None:
    # Root may write anything, so the mode is asked as well.
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))


def _partial_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def _replace(path: Path, header: Header, people: Iterable[tuple[str, Voiceprint]]) -> bytes:
    """Write a new file beside `path`, and rename it. The caller holds the replacement lock."""
    partial_file = _partial_of(path)
    partial_file.unlink(missing_ok=True)  # What a killed process left.
    try:
        partial_file.touch(0o600, exist_ok=False)
        with transaction(partial_file, "create") as tables:
            stamp = tables.fill(header, people)
        if path.exists():
            old, new = path.stat(), partial_file.stat()
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                try:
                    os.chown(partial_file, old.st_uid, old.st_gid)
                except PermissionError:
                    raise PermissionError(errno.EPERM, _NOT_THE_OWNER) from None
            shutil.copystat(path, partial_file)  # The mode, and on Linux the access control list.
            partial_file.touch()
        # SQLite would play a journal of an earlier file of this name back into the new one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        partial_file.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial_file.unlink(missing_ok=True)
    if os.name == "posix":  # Make the new name last through a power cut.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return stamp


def _conflict(path: Path, what: str) -> ConflictError:
    return ConflictError(
        f"{path}: {what} since this verifier read or wrote the file, so nothing was saved. Load it "
        "again, and repeat the change."
    )


def write_whole(
    path: Path, header: Header, people: Iterable[tuple[str, Voiceprint]], stamp: bytes | None
) -> bytes:
    """Write over any file at `path` or, given a `stamp`, only one that still has it."""
    _check_writable(path)
    if not _is_current(path, FileNotFoundError, ModelFileError):
        with replacement_lock(path):
            if not _is_current(path, FileNotFoundError, ModelFileError):
                if stamp is not None and path.exists() and outer_stamp(path.stat()) != stamp:
                    raise _conflict(path, "someone else wrote it")
                return _replace(path, header, people)
    with _changing(path) as tables:
        if stamp is not None and tables.value("stamp") != stamp:
            raise _conflict(path, "someone else wrote it")
        return tables.fill(header, people)


def _migrate(path: Path, change: Callable[[_Contents], _Contents] = lambda old: old) -> bool:
    """Replace a file of format 1 by one of the current format; tell whether it was one."""
    _check_writable(path)
    if not _is_current(path, NotADatabaseError):
        with replacement_lock(path):
            if not _is_current(path, NotADatabaseError) and (old := read_old(path)):
                header, people = change(old[:2])
                _replace(path, header, people.items())
                return True
    return False


@contextmanager
def _changing(path: Path, is_real: bool = True) -> Iterator[Tables]:
    """Start to change a file of the current format, or only to check it."""
    if is_real:
        note_change(path)
    with transaction(path, "write") as tables:
        _partial_of(path).unlink(missing_ok=True)  # A killed process may have left people in it.
        yield tables


def write_changes(
    path: Path,
    changes: Mapping[str, Change],
    background: str,
    revision: bytes,
    header: Header | None,
) -> tuple[bytes, bytes]:
    """Change some people, and a `header` that had this `revision`; return the old and new stamp."""
    _migrate(path)
    with _changing(path, bool(changes or header)) as tables:
        if tables.value("background") != background:
            raise _conflict(path, "its background was replaced")
        if header is not None:
            if tables.value("revision") not in (revision, checksum_of(header.data)):
                raise _conflict(path, "its settings or its calibration were changed")
            tables.set_header(header)
        for name, change in changes.items():
            if tables.seal(name) not in (change.seal_before, seal_of(name, change.after)):
                raise _conflict(path, f"{name!r} was enrolled, changed or removed")
            tables.put(name, change.after)
        before = tables.value("stamp")
        return before, tables.renew_stamp() if changes or header else before


def convert_file(
    path: Path, header: Header, convert: Callable[[str, Voiceprint], Voiceprint]
) -> None:
    """Give a file another header and each person another voiceprint, or do nothing at all."""
    if _migrate(
        path, lambda old: (header, {name: convert(name, own) for name, own in old[1].items()})
    ):
        return
    with _changing(path) as tables:
        for name in tables.names():
            tables.put(name, convert(name, tables.voiceprint(name)))
        tables.set_header(header)
        tables.renew_stamp()
