"""The model file as an SQLite database: its tables, and reading and writing them.

Each transaction has a connection of its own and never waits for the caller's code, so no thread,
coroutine or fork can meet one that is half done. Nothing else may open the file: closing any
descriptor of it would drop the locks that SQLite holds in this process.
"""

import errno
import hashlib
import os
import secrets
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.container import NewerVersionError, checksum_of
from sklearn_tdsv._verifier.errors import ModelFileError, VoiceprintError
from sklearn_tdsv._verifier.header import FORMAT_VERSION, Header
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_APPLICATION_ID = int.from_bytes(b"TDSV")
_TABLES = [
    "CREATE TABLE verifier (key TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE people (name TEXT PRIMARY KEY, seal BLOB NOT NULL, voiceprint BLOB NOT NULL)",
]
_BUSY_SECONDS = 60
_OS_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}


class NotADatabaseError(ModelFileError):
    """The file is not SQLite's; it may be of format 1."""


def seal_of(name: str, voiceprint: Voiceprint | None) -> bytes | None:
    """Tie a voiceprint to its name, so that no damage can hand it to another."""
    if voiceprint is None:
        return None
    return hashlib.sha256(checksum_of(voiceprint.to_bytes()) + name.encode()).digest()


class Tables:
    """The two tables, inside a transaction."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._run, self._path = connection.execute, path

    def create(self) -> None:
        """Lay out an empty file."""
        self._run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        for statement in _TABLES:
            self._run(statement)

    def check_format(self) -> None:
        """Refuse another program's database, a later format, and any trigger or view."""
        if self._run("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise self._damage("it is empty, or another program's database")
        if (version := self._run("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise ModelFileError(f"{self._path} {NewerVersionError(version, FORMAT_VERSION)}")
        found = self._run("SELECT sql FROM sqlite_master WHERE sql NOTNULL ORDER BY rowid")
        if [sql for (sql,) in found] != _TABLES:
            raise self._damage("its tables are not ours")

    def value(self, key: str) -> Any:
        """Read "header", "revision" (its checksum), "background", "n_people" or "stamp"."""
        row = self._run("SELECT value FROM verifier WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise self._damage(f"it has no {key}")
        return row[0]

    def set_header(self, header: Header) -> None:
        """Replace all of the verifier but its people."""
        self._set(
            header=header.data, revision=checksum_of(header.data), background=header.background
        )

    def renew_stamp(self) -> bytes:
        """Mark the file as changed, and return the mark."""
        self._set(stamp=(stamp := secrets.token_bytes(16)))
        return stamp

    def names(self) -> list[str]:
        """List who is enrolled."""
        names = [name for (name,) in self._run("SELECT name FROM people")]
        if len(names) != self.value("n_people") or not all(isinstance(own, str) for own in names):
            raise self._damage("people are missing")
        return names

    def seal(self, name: str) -> bytes | None:
        """Tell which voiceprint a person has, without reading it."""
        row = self._run("SELECT seal FROM people WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def voiceprint(self, name: str) -> Voiceprint:
        """Read the voiceprint of someone who is enrolled."""
        row = self._run("SELECT seal, voiceprint FROM people WHERE name = ?", (name,)).fetchone()
        try:
            if row and seal_of(name, voiceprint := Voiceprint(row[1])) == row[0]:
                return voiceprint
        except VoiceprintError as error:
            raise ModelFileError(f"{self._path}, the entry of {name!r}: {error}") from None
        raise self._damage(f"the entry of {name!r} is not theirs")

    def put(self, name: str, voiceprint: Voiceprint | None) -> None:
        """Enroll, replace or remove one person."""
        n_more = -self._run("DELETE FROM people WHERE name = ?", (name,)).rowcount
        if voiceprint is not None:
            row = (name, seal_of(name, voiceprint), voiceprint.to_bytes())
            n_more += self._run("INSERT INTO people VALUES (?, ?, ?)", row).rowcount
        self._run("UPDATE verifier SET value = value + ? WHERE key = 'n_people'", (n_more,))

    def fill(self, header: Header, people: Iterable[tuple[str, Voiceprint]]) -> bytes:
        """Replace everything, and return the new stamp."""
        self._run("DELETE FROM people")
        self._set(n_people=0)
        self.set_header(header)
        for name, voiceprint in people:
            self.put(name, voiceprint)
        return self.renew_stamp()

    def _set(self, **values: Any) -> None:
        for pair in values.items():
            self._run("INSERT OR REPLACE INTO verifier VALUES (?, ?)", pair)

    def _damage(self, what: str) -> ModelFileError:
        return ModelFileError(f"{self._path} is damaged, or is not a tdsv model file ({what}).")


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _OS_ERRORS:
            raise OSError(_OS_ERRORS[code], str(error), str(path)) from error
        kind = NotADatabaseError if code == sqlite3.SQLITE_NOTADB else ModelFileError
        raise kind(f"{path} is damaged, or is not a tdsv model file ({error}).") from error


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """Open an existing file, with `mode` "ro" or "rw"; the second also opens a read-only one."""
    if stat.S_ISDIR(path.stat().st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    with _naming_the_file(path):
        return sqlite3.connect(
            f"{path.as_uri()}?mode={mode}",
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )


@contextmanager
def transaction(
    path: Path, purpose: str = "read", connection: sqlite3.Connection | None = None
) -> Iterator[Tables]:
    """Hold a file to "read", "write" or "create" it; commit unless the block raises."""
    with ExitStack() as stack:
        stack.enter_context(single_threaded_blas())  # For its other job: a fork waits.
        stack.enter_context(_naming_the_file(path))
        connection = connection or stack.enter_context(closing(connect(path, "rw")))
        if purpose != "read":
            # Zero what is deleted, and make the commit last through a power cut.
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA")
        if purpose == "create":  # Nobody sees the file until it is whole, so it needs no journal.
            connection.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF")
        connection.execute("BEGIN" if purpose == "read" else "BEGIN IMMEDIATE")
        with connection:
            tables = Tables(connection, path)
            if purpose == "create":
                tables.create()
            tables.check_format()
            yield tables
