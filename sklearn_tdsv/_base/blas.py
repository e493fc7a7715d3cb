"""Hold BLAS to one thread while our calls run, and let a fork wait until none does.

Our matrices are too small to split, and one thread always rounds the same way. The limit is
process-wide, so the first call sets it and the last restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that it can be found.
from threadpoolctl import ThreadpoolController

_LONGEST_FORK_WAIT = 30  # Seconds. A call that itself waits for the fork must not hang it.


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        # threadpoolctl lets only one thread set the limit, so that threads cannot fight over it.
        # Ours take turns, and any of them may be the last, so none keeps that control.
        library.clear_controlling_thread(force=True)
        library.set_num_threads(count)
        library.clear_controlling_thread(force=True)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # Calls of this thread, one inside the other.
        self.allowed = 1


class _Calls:
    """The threads that are inside a call."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.n_running = self.n_forking = 0
        self.saved_threads: list[int] = []

    def enter(self) -> int:
        with self.changed:
            self.changed.wait_for(lambda: not self.n_forking)
            allowed = 1
            if not self.n_running:
                self.saved_threads = [library.num_threads for library in _libraries()]
                allowed = min(self.saved_threads, default=0) or joblib.cpu_count()
                _set_threads([1] * len(self.saved_threads))
            self.n_running += 1
            return allowed

    def leave(self) -> None:
        with self.changed:
            self.n_running -= 1
            if not self.n_running:
                _set_threads(self.saved_threads)
            self.changed.notify_all()

    def before_fork(self) -> None:
        """Wait, since a child inherits the locks that Numba, BLAS and SQLite hold in a call."""
        self.changed.acquire()
        self.n_forking += 1
        self.changed.wait_for(lambda: self.n_running <= bool(_own.depth), _LONGEST_FORK_WAIT)

    def after_fork_in_parent(self) -> None:
        self.n_forking -= 1
        self.changed.notify_all()
        self.changed.release()

    def after_fork_in_child(self) -> None:
        if self.n_running and not _own.depth:
            _set_threads(self.saved_threads)
        self.changed = threading.Condition()
        self.n_running, self.n_forking = int(bool(_own.depth)), 0


_calls, _own = _Calls(), _ThreadState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_calls.before_fork,
        after_in_parent=_calls.after_fork_in_parent,
        after_in_child=_calls.after_fork_in_child,
    )


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Keep BLAS on one thread and forks waiting; yield how many threads the caller may use."""
    state = vars(_own)  # A generator that holds this may be closed by another thread.
    if not state["depth"]:
        state["allowed"] = _calls.enter()
    state["depth"] += 1
    try:
        yield state["allowed"]
    finally:
        state["depth"] -= 1
        if not state["depth"]:
            _calls.leave()


def join_running_call() -> None:
    """Count this pool thread as part of the call that started it, which a fork waits for."""
    _own.depth = 1
