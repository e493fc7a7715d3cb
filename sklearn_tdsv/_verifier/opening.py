"""Open a model file of either format, and read its people as they are at each moment."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._verifier.database import NotADatabaseError, Tables, connect, seal_of, transaction
from sklearn_tdsv._verifier.errors import ConflictError
from sklearn_tdsv._verifier.format1 import read_format1
from sklearn_tdsv._verifier.header import Header
from sklearn_tdsv._verifier.locks import last_change
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_SQLITE_MAGIC = b"SQLite format 3\0"
_MOST_REMEMBERED = 3000  # People whose voiceprints, and so their models, stay in memory.


class PeopleInMemory(dict[str, Voiceprint]):
    """People that no file is asked about."""

    def names(self) -> list[str]:
        """List who is enrolled."""
        return list(self)

    def stamp(self) -> bytes | None:
        """Return nothing, since these people never change."""
        return None

    def seals(self) -> dict[str, bytes | None]:
        """Tell which voiceprint each person has."""
        return {name: seal_of(name, own) for name, own in self.items()}

    def seal(self, name: str) -> bytes | None:
        """Tell which voiceprint a person has."""
        return seal_of(name, self.get(name))

    def fetch(self, names: Iterable[str]) -> dict[str, Voiceprint]:
        """Return those of the named who are enrolled."""
        return {name: self[name] for name in names if name in self}

    @contextmanager
    def everybody(self) -> Iterator[Iterable[tuple[str, Voiceprint]]]:
        """Yield all the names with their voiceprints."""
        yield self.items()


def _refuse_if_changed_unseen(path: Path, seen: int | None) -> None:
    """Refuse to go on with a copy of a file that is gone, if a change was made without it."""
    if last_change(path) not in (seen, None):
        raise ConflictError(
            f"{path} was replaced and changed, and is now gone, so this verifier may hold people "
            "who were removed. Load the file from where it is now."
        )


class PeopleInFile:
    """The people of a file of the current format, each read when needed and as they are then."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._remembered: dict[str, Voiceprint] = {}
        self._hold()

    def _hold(self) -> None:
        # For when the file is deleted, as a temporary one is. It is read-only, so it can never
        # mistake another file's journal for its own.
        self._status, self._kept = self.path.stat(), connect(self.path, "ro")
        self._let_go = weakref.finalize(self, self._kept.close)
        with transaction(self.path, connection=self._kept) as tables:
            self._seen = last_change(self.path), tables.value("stamp")

    def names(self) -> list[str]:
        """List who is enrolled."""
        with self._tables() as tables:
            return tables.names()

    def stamp(self) -> bytes | None:
        """Return the mark that any change to the file alters."""
        with self._tables() as tables:
            return tables.value("stamp")

    def seals(self) -> dict[str, bytes | None]:
        """Tell which voiceprint each person has, without reading any."""
        with self._tables() as tables:
            return {name: tables.seal(name) for name in tables.names()}

    def seal(self, name: str) -> bytes | None:
        """Tell which voiceprint a person has, without reading it."""
        with self._tables() as tables:
            return tables.seal(name)

    def fetch(self, names: Iterable[str]) -> dict[str, Voiceprint]:
        """Return those of the named who are enrolled."""
        found = {}
        with self._tables() as tables:
            for name in names:
                seal, known = tables.seal(name), self._remembered.pop(name, None)
                if seal is not None:
                    found[name] = (
                        known if known and seal_of(name, known) == seal else tables.voiceprint(name)
                    )
        self._remembered.update(found)
        if (n_excess := len(self._remembered) - _MOST_REMEMBERED) > 0:
            for name in list(self._remembered)[:n_excess]:
                self._remembered.pop(name, None)
        return found

    def is_at(self, path: Path) -> bool:
        """Tell whether this is the very file that was opened."""
        return path.exists() and os.path.samestat(path.stat(), self._status)

    def remember(self, people: Mapping[str, Voiceprint]) -> None:
        """Keep voiceprints that were just written, so that their models need not be built again."""
        self._remembered.update(people)

    @contextmanager
    def everybody(self) -> Iterator[Iterable[tuple[str, Voiceprint]]]:
        """Yield all the names with their voiceprints, as of one moment."""
        with self._tables() as tables:
            yield ((name, tables.voiceprint(name)) for name in tables.names())

    @contextmanager
    def _tables(self) -> Iterator[Tables]:
        if self.path.exists():
            with transaction(self.path) as tables:
                self._seen = last_change(self.path), tables.value("stamp")
                yield tables
            if not self.is_at(self.path):  # It was replaced, and the old one is out of date.
                with single_threaded_blas(), self._lock, suppress(FileNotFoundError):
                    let_go = self._let_go
                    self._hold()
                    let_go()
        else:
            with (
                single_threaded_blas(),
                self._lock,
                transaction(self.path, connection=self._kept) as tables,
            ):
                if tables.value("stamp") == self._seen[1]:
                    _refuse_if_changed_unseen(self.path, self._seen[0])
                yield tables


class PeopleInOldFile:
    """The people of a file of format 1, which is read again whenever it changes."""

    def __init__(self, path: Path, people: PeopleInMemory, stamp: bytes) -> None:
        self._path, self._seen = path, last_change(path)
        self._last: tuple[People, bytes | None] = people, stamp

    def _now(self) -> People:
        people, stamp = self._last
        try:
            if stamp is not None and outer_stamp(self._path.stat()) != stamp:
                people = open_file(self._path).people
                self._last = people, None  # Those follow the file by themselves.
        except FileNotFoundError:
            _refuse_if_changed_unseen(self._path, self._seen)
        return people

    def names(self) -> list[str]:
        """List who is enrolled."""
        return self._now().names()

    def stamp(self) -> bytes | None:
        """Return a mark that any change to the file alters."""
        return self._now().stamp() or self._last[1]

    def seals(self) -> dict[str, bytes | None]:
        """Tell which voiceprint each person has."""
        return self._now().seals()

    def seal(self, name: str) -> bytes | None:
        """Tell which voiceprint a person has."""
        return self._now().seal(name)

    def fetch(self, names: Iterable[str]) -> dict[str, Voiceprint]:
        """Return those of the named who are enrolled."""
        return self._now().fetch(names)

    def everybody(self) -> AbstractContextManager[Iterable[tuple[str, Voiceprint]]]:
        """Yield all the names with their voiceprints."""
        return self._now().everybody()


type People = PeopleInMemory | PeopleInFile | PeopleInOldFile


class Opened(NamedTuple):
    """A file's header, its people, and a mark that any change to the file would alter."""

    header: bytes
    people: People
    stamp: bytes


def outer_stamp(status: os.stat_result) -> bytes:
    """Mark the state of a file of format 1, which holds no stamp of its own."""
    return repr((status.st_ino, status.st_size, status.st_mtime_ns)).encode()


def read_old(path: Path) -> tuple[Header, dict[str, Voiceprint], bytes] | None:
    """Read a file that SQLite refused; None if it has been migrated since."""
    with path.open("rb") as file:
        if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
            return None
        return *read_format1(file, path), outer_stamp(os.fstat(file.fileno()))


def open_file(path: Path) -> Opened:
    """Read a file of any format."""
    with suppress(NotADatabaseError):
        return _open_current(path)
    if old := read_old(path):
        return Opened(old[0].data, PeopleInOldFile(path, PeopleInMemory(old[1]), old[2]), old[2])
    return _open_current(path)


def _open_current(path: Path) -> Opened:
    with transaction(path) as tables:
        header, stamp = tables.value("header"), tables.value("stamp")
    # Only now, as a second read inside the first could wait for a writer that waits for the first.
    return Opened(header, PeopleInFile(path), stamp)
