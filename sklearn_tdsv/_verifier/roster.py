"""Who is enrolled in a verifier: the people it was loaded with, and its changes since."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from sklearn_tdsv._base.container import checksum_of
from sklearn_tdsv._verifier.database import seal_of
from sklearn_tdsv._verifier.errors import ConflictError
from sklearn_tdsv._verifier.header import Header
from sklearn_tdsv._verifier.model_file import Change, write_changes, write_whole
from sklearn_tdsv._verifier.opening import People, PeopleInFile, PeopleInMemory
from sklearn_tdsv._verifier.system import System
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_NO_FILE = b""  # The stamp of a path that had no file, which no file can match.


class Home(NamedTuple):
    """The file that a verifier was loaded from or first saved to, and its header then."""

    path: Path
    revision: bytes
    system: System
    false_accept_rate: float


def _nobody(name: str) -> ValueError:
    return ValueError(f"Nobody is enrolled as {name!r}.")


class Roster:
    """People by name. Changes and saves take `lock`; readers need none."""

    def __init__(self, stored: People | None = None) -> None:
        self.lock = threading.RLock()
        self._stored: People = PeopleInMemory() if stored is None else stored
        self._changes: dict[str, Change] = {}
        self._home: Home | None = None
        self._stamps: dict[Path, bytes] = {}  # Of each file, when it was last read or written.
        self._n_changes = 0
        self.index: Any = None  # What `identify` keeps of everybody, with its `stamp`.

    def settle(self, home: Home, stamp: bytes = _NO_FILE) -> None:
        """From now on, save to this file only what has changed."""
        self._home, self._stamps[home.path] = home, stamp

    def copy(self) -> Roster:
        """Return a roster whose changes are its own."""
        with self.lock:
            twin = Roster(self._stored)
            twin._changes, twin._home, twin._stamps = (
                dict(self._changes),
                self._home,
                dict(self._stamps),
            )
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle may travel to another machine, so it holds everybody and has no home.
        with self.lock, self._everybody() as people:
            return Roster, (PeopleInMemory(people),), {"_stamps": dict(self._stamps)}

    def emptied(self) -> Roster:
        """Return a roster with nobody, which still writes over no change that it has not seen."""
        twin = Roster()
        twin._stamps = dict(self._stamps)
        return twin

    def names(self) -> list[str]:
        """List who is enrolled, sorted."""
        changes = dict(self._changes)
        kept = {*self._stored.names(), *changes}
        return sorted(name for name in kept if name not in changes or changes[name].after)

    def stamp(self) -> tuple[int, bytes | None]:
        """Return a mark that any change of people alters, here or in their file."""
        return self._n_changes, self._stored.stamp()

    def seals(self) -> dict[str, bytes]:
        """Tell which voiceprint each person has."""
        changes = dict(self._changes)
        seals = self._stored.seals() | {
            name: seal_of(name, own.after) for name, own in changes.items()
        }
        return {name: own for name, own in seals.items() if own}

    def fetch(self, names: Collection[str]) -> dict[str, Voiceprint]:
        """Return those of the named who are enrolled."""
        changes = {name: own.after for name in names if (own := self._changes.get(name))}
        unchanged = [name for name in names if name not in changes]
        stored = self._stored.fetch(unchanged) if unchanged else {}
        return stored | {name: own for name, own in changes.items() if own}

    def with_phrase(self, names: Collection[str]) -> dict[str, Voiceprint]:
        """Return those of the named who are enrolled with a pass-phrase."""
        return {name: own for name, own in self.fetch(names).items() if own.n_takes}

    def require(self, names: Collection[str]) -> dict[str, Voiceprint]:
        """Return the voiceprints of people who must be enrolled."""
        found = self.fetch(names)
        for name in names:
            if name not in found:
                raise _nobody(name)
        return found

    def seal(self, name: str) -> bytes | None:
        """Tell which voiceprint a person has, even a damaged one; None if they are not enrolled."""
        change = self._changes.get(name)
        return seal_of(name, change.after) if change else self._stored.seal(name)

    def put(self, name: str, seal_before: bytes | None, after: Voiceprint | None) -> None:
        """Change one person; the caller has held the lock since reading `seal_before`."""
        earlier = self._changes.get(name)
        self._changes[name] = Change(earlier.seal_before if earlier else seal_before, after)
        self._n_changes += 1

    def remove(self, name: str) -> None:
        """Remove a person who must be enrolled."""
        with self.lock:
            if (seal := self.seal(name)) is None:
                raise _nobody(name)
            self.put(name, seal, None)

    def save(
        self, path: Path, system: System, rate: float, make_header: Callable[[], Header]
    ) -> None:
        """Write the changes to its `Home`, and everything to any other."""
        with self.lock:
            if self._home is None or not self._is_home(path):
                whole = make_header()
                with self._everybody() as people:
                    self._stamps[path] = write_whole(path, whole, people, self._stamps.get(path))
                if self._home is None:  # From now on, a removal from that file counts here too.
                    self._saved_home(Home(path, checksum_of(whole.data), system, rate))
                return
            home = self._home
            header = (
                None if (system, rate) == (home.system, home.false_accept_rate) else make_header()
            )
            if not path.exists():
                header_now = header or make_header()
                # If another process makes the file first, our changes join theirs below.
                with self._everybody() as people, suppress(ConflictError):
                    self._stamps[path] = write_whole(path, header_now, people, _NO_FILE)
                    self._saved_home(Home(path, checksum_of(header_now.data), system, rate))
                    return
            before, after = write_changes(
                path, self._changes, system.background, home.revision, header
            )
            if self._stamps.get(path) == before:
                self._stamps[path] = after
            self._saved_home(
                Home(path, checksum_of(header.data) if header else home.revision, system, rate)
            )

    def _is_home(self, path: Path) -> bool:
        was_renamed = isinstance(self._stored, PeopleInFile) and self._stored.is_at(path)
        return was_renamed or (self._home is not None and path == self._home.path)

    def _saved_home(self, home: Home) -> None:
        stored = self._stored
        if not (
            isinstance(stored, PeopleInFile)
            and stored.path == home.path
            and stored.is_at(home.path)
        ):
            stored = PeopleInFile(home.path)
        stored.remember({name: own.after for name, own in self._changes.items() if own.after})
        # In this order, so that a reader in another thread misses no one.
        self._stored, self._home = stored, home
        self._changes = {}

    @contextmanager
    def _everybody(self) -> Iterator[Iterable[tuple[str, Voiceprint]]]:
        changes = dict(self._changes)
        with self._stored.everybody() as stored:
            unchanged = ((name, own) for name, own in stored if name not in changes)
            yield chain(
                unchanged, ((name, own.after) for name, own in changes.items() if own.after)
            )
