"""Spread independent pieces of work over threads, or over an active joblib backend."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that it can be found.
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_lock = threading.Lock()
_n_holders = 0
_saved_threads: list[int] = []


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        # From 3.8 threadpoolctl heeds only the first thread that ever set OpenBLAS's limit, so
        # that threads cannot fight over it. Ours take turns by `_lock`, and any may be the last.
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Keep BLAS on one thread, and yield how many it had.

    Our matrices are too small to split, and one thread always rounds the same way. The limit is
    process-wide, so the first holder sets it and the last restores it.
    """
    global _n_holders, _saved_threads
    with _lock:
        allowed = 1
        if _n_holders == 0:
            _saved_threads = [library.num_threads for library in _blas_libraries()]
            allowed = min(_saved_threads, default=0) or joblib.cpu_count()
            _set_blas_threads([1] * len(_saved_threads))
        _n_holders += 1
    try:
        yield allowed
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _set_blas_threads(_saved_threads)


def _in_dask_worker() -> bool:
    try:
        return sys.modules["distributed"].get_worker() is not None
    except (KeyError, ValueError):
        return False


def _run_alone(function: Callable[[Piece], Result], piece: Piece) -> Result:
    with single_threaded_blas():
        return function(piece)


def map_pieces(
    function: Callable[[Piece], Result],
    pieces: Sequence[Piece],
    n_jobs: int | None,
    *,
    local: bool = False,
) -> Iterator[Result]:
    """Yield ``function(piece)`` for each piece, in order.

    With ``n_jobs=None`` this takes the threads BLAS was allowed, which follows
    ``OMP_NUM_THREADS``, threadpoolctl and the limits joblib gives its workers. A process or Dask
    backend chosen with `joblib.parallel_config` gets the pieces, unless they are `local`.
    """
    # Asked with no preference, joblib reports the n_jobs that was configured and not its own 1.
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    _, configured_jobs = joblib.parallel.get_active_backend()
    in_worker = bool(backend.nesting_level) or _in_dask_worker()
    n_jobs = (None if in_worker else configured_jobs) if n_jobs is None else n_jobs
    if not (local or in_worker or len(pieces) < 2 or getattr(backend, "supports_sharedmem", False)):
        task = joblib.delayed(partial(_run_alone, function))
        yield from joblib.Parallel(n_jobs=n_jobs or -1)(map(task, pieces))
        return
    with single_threaded_blas() as allowed:
        if n_jobs is None:
            n_jobs = 1 if in_worker else allowed
        elif n_jobs < 0:
            n_jobs += joblib.cpu_count() + 1
        if min(n_jobs, len(pieces)) <= 1:
            yield from map(function, pieces)
        else:
            # joblib's own threads poll for results every 10 ms, too slow for one EM step.
            with ThreadPoolExecutor(n_jobs) as pool:
                yield from pool.map(function, pieces)


def map_items(
    function: Callable[[Piece], Result],
    items: Sequence[Piece],
    n_jobs: int | None,
    per_piece: int = 16,
) -> list[Result]:
    """Apply `function` to many small items, a few to a task."""
    pieces = [items[start : start + per_piece] for start in range(0, len(items), per_piece)]
    done = map_pieces(lambda piece: [function(item) for item in piece], pieces, n_jobs)
    return [result for piece in done for result in piece]
