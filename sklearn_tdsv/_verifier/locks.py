"""The two lock files beside a model file. SQLite's own locks guard each change inside it."""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_LONGEST_TURN_WAIT = 10  # Seconds.
_REPLACEMENT = ".partial.lock"
_turns = threading.local()


def _lock(path: Path, suffix: str) -> FileLock:
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    # It is empty, and whoever may write the model file must be able to take it, whoever made it.
    return FileLock(f"{path}{suffix}", mode=0o666)


def replacement_lock(path: Path) -> FileLock:
    """Return the lock for making or replacing the file itself. It is never held across a yield."""
    return _lock(path, _REPLACEMENT)


def note_change(path: Path) -> None:
    """Leave a trace of a change beside the file, where it stays if the file is moved away."""
    with suppress(PermissionError), replacement_lock(path):
        os.utime(f"{path}{_REPLACEMENT}", follow_symlinks=os.name != "posix")


def last_change(path: Path) -> int | None:
    """Return the time of the last trace, if there is one."""
    with suppress(OSError):
        return Path(f"{path}{_REPLACEMENT}").lstat().st_mtime_ns
    return None


def _in_event_loop() -> bool:
    try:
        return sys.modules["asyncio"].get_running_loop() is not None
    except KeyError, RuntimeError:
        return False


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Let `editing` blocks follow one another where waiting is safe, so that they seldom conflict.

    Safety does not rest on this: a save checks for conflicts in any case. So an event loop and a
    nested block never wait, and others give up waiting, as the holder may be waiting for them.
    """
    held = vars(_turns).setdefault("paths", set())
    lock = _lock(path, ".lock")
    with ExitStack() as stack:
        if path not in held and not _in_event_loop():
            held.add(path)
            stack.callback(held.discard, path)
            with suppress(Timeout, PermissionError):
                stack.enter_context(lock.acquire(_LONGEST_TURN_WAIT))
        yield
