"""Spread independent pieces of work over threads, or over an active joblib backend."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import joblib

from sklearn_tdsv._base.blas import join_running_call, single_threaded_blas

_default_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@contextmanager
def default_jobs(n_jobs: int | None) -> Iterator[None]:
    """Give these threads to the estimators inside the block whose own `n_jobs` is None."""
    token = _default_jobs.set(n_jobs)
    try:
        yield
    finally:
        _default_jobs.reset(token)


def _in_dask_worker() -> bool:
    try:
        return sys.modules["distributed"].get_worker() is not None
    except KeyError, ValueError:
        return False


def _run_alone[Piece, Result](function: Callable[[Piece], Result], piece: Piece) -> Result:
    with single_threaded_blas():
        return function(piece)


def map_pieces[Piece, Result](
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
    if len(pieces) < 2:
        with single_threaded_blas():
            yield from map(function, pieces)
        return
    n_jobs = n_jobs or _default_jobs.get()
    # Asked with no preference, joblib reports the n_jobs that was configured and not its own 1.
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    _, configured_jobs = joblib.parallel.get_active_backend()
    in_worker = bool(backend.nesting_level) or _in_dask_worker()
    n_jobs = (None if in_worker else configured_jobs) if n_jobs is None else n_jobs
    if not (local or in_worker or getattr(backend, "supports_sharedmem", False)):
        task = joblib.delayed(partial(_run_alone, function))
        yield from joblib.Parallel(n_jobs=n_jobs or -1)(map(task, pieces))
        return
    with single_threaded_blas() as allowed:
        if n_jobs is None:
            n_jobs = 1 if in_worker else allowed
        elif n_jobs < 0:
            n_jobs += joblib.cpu_count() + 1
        if n_jobs <= 1:
            yield from map(function, pieces)
        else:
            # joblib's own threads poll for results every 10 ms, too slow for one EM step.
            with ThreadPoolExecutor(n_jobs, initializer=join_running_call) as pool:
                yield from pool.map(function, pieces)


def map_items[Piece, Result](
    function: Callable[[Piece], Result],
    items: Sequence[Piece],
    n_jobs: int | None,
    per_piece: int = 16,
) -> list[Result]:
    """Apply `function` to many small items, a few to a task."""
    pieces = [items[start : start + per_piece] for start in range(0, len(items), per_piece)]
    done = map_pieces(lambda piece: [function(item) for item in piece], pieces, n_jobs)
    return [result for piece in done for result in piece]
