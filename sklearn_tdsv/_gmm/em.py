"""Train a mixture by EM, over frames in memory, on disk or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import offsets_of, split_by_cost
from sklearn_tdsv._base.threads import map_pieces
from sklearn_tdsv._base.validation import MAX_MAGNITUDE
from sklearn_tdsv._gmm.mixture import Mixture, Statistics, maximize

_CHUNK = 8192  # Most frames to a task. Tasks follow from the data alone, never from the threads.
_SHORT = 2048  # Fewer frames are not worth sharing out.
_JOINED_VALUES = 25_000_000  # Many short arrays are joined once, up to 100 MB.
# Before any full pass: (frames per component, EM steps), each step on another share of the frames.
_WARM_UP = ((30, 70), (100, 30), (300, 10))


def is_dask_array(X: Any) -> bool:
    """Recognise a Dask array without importing Dask."""
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


class LocalFrames:
    """The rows of some arrays, read a chunk at a time so that a memory map is never copied."""

    def __init__(self, arrays: Sequence[np.ndarray], n_jobs: int | None) -> None:
        n_rows = sum(map(len, arrays))
        if len(arrays) > 64 and n_rows * arrays[0].shape[1] < _JOINED_VALUES:
            arrays = [np.concatenate(arrays, dtype=np.float32)]
        # Equal chunks, a multiple of four of them, keep threads busy to the end of a short step.
        size = -(-n_rows // (4 * -(-n_rows // (4 * _CHUNK)))) if n_rows > _SHORT else _SHORT
        slices = [a[start : start + size] for a in arrays for start in range(0, len(a), size)]
        self._chunks = [slices[run] for run in split_by_cost(map(len, slices), 0.9 * size)]
        self._slices = slices
        self._offsets = offsets_of(slices)
        self.n_jobs = n_jobs
        self.shape = (int(self._offsets[-1]), arrays[0].shape[1])

    def reduce(self, function: Callable[[np.ndarray], Any], combine: Callable[..., Any]) -> Any:
        """Apply `function` to each chunk and combine the results in order."""

        def on_chunk(parts: list[np.ndarray]) -> Any:
            joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
            return function(np.ascontiguousarray(joined, np.float32))

        return reduce(combine, map_pieces(on_chunk, self._chunks, self.n_jobs, local=True))

    def every(self, stride: int, first: int) -> LocalFrames:
        """View every `stride`-th row, from row `first` on."""
        starts = (first - self._offsets[:-1]) % stride
        views = [
            own[start::stride] for own, start in zip(self._slices, starts.tolist(), strict=True)
        ]
        return LocalFrames(views, self.n_jobs)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return the given sorted rows as an array."""
        cuts = np.searchsorted(rows, self._offsets)
        used = np.flatnonzero(np.diff(cuts))
        return np.concatenate(
            [self._slices[k][rows[cuts[k] : cuts[k + 1]] - self._offsets[k]] for k in used]
        )


def _reduce_block(function: Any, combine: Any, block: np.ndarray) -> list[Any]:
    return [LocalFrames([block], n_jobs=1).reduce(function, combine)] if len(block) else []


def _combine_all(combine: Any, parts: Iterable[list[Any]]) -> list[Any]:
    results = [result for part in parts for result in part]
    return [reduce(combine, results)] if results else []


class DaskFrames:
    """The rows of a Dask array. They stay on the workers; only statistics travel."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        self._array = array.rechunk({1: -1})
        self._blocks = list(self._array.to_delayed().ravel())
        self.shape = array.shape

    def reduce(self, function: Callable[[np.ndarray], Any], combine: Callable[..., Any]) -> Any:
        """Apply `function` where each block lives, and combine the results in a tree."""
        from dask import delayed

        parts = [delayed(partial(_reduce_block, function, combine))(b) for b in self._blocks]
        while len(parts) > 1:
            merge = delayed(partial(_combine_all, combine))
            parts = [merge(parts[start : start + 8]) for start in range(0, len(parts), 8)]
        return parts[0].compute()[0]

    def every(self, stride: int, first: int) -> DaskFrames:
        """Select every `stride`-th row, from row `first` on, on the workers."""
        return DaskFrames(self._array[first::stride])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Fetch the given sorted rows."""
        return self._array[rows].compute()


type Frames = LocalFrames | DaskFrames


class Step(NamedTuple):
    """The mixture after an EM step, and the mean log-likelihood before it."""

    mixture: Mixture
    log_likelihood: float


def _moments(origin: np.ndarray, frames: np.ndarray) -> np.ndarray:
    if not -MAX_MAGNITUDE <= frames.min() <= frames.max() <= MAX_MAGNITUDE:
        return np.full((2, len(origin)), np.nan)
    shifted = frames - origin
    return np.array([np.einsum("td->d", shifted), np.einsum("td,td->d", shifted, shifted)], float)


def mean_and_variance(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Return both by feature, in one pass; NaN if any value is not usable."""
    origin = frames.take(np.zeros(1, int))[0].astype(np.float32)
    mean, mean_square = frames.reduce(partial(_moments, origin), np.add) / frames.shape[0]
    return origin + mean, np.maximum(mean_square - mean**2, 0)


def em_step(mixture: Mixture, frames: Frames, floor: np.ndarray) -> Step:
    """Run one E-step and one M-step."""
    statistics = frames.reduce(mixture.statistics, Statistics.plus)
    return Step(maximize(mixture, statistics, floor), statistics.log_likelihood / frames.shape[0])


def sample_rows(frames: Frames, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Draw distinct rows, sorted."""
    return np.sort(rng.choice(frames.shape[0], n_rows, replace=False, shuffle=False))


def warm_up(
    mixture: Mixture, frames: Frames, floor: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """Do the early, coarse EM steps on small samples, which is where k-means would stand.

    In the first stage all components share their weight and variances: a soft k-means.
    """
    n_components = len(mixture.weights)
    for stage, (per_component, n_steps) in enumerate(_WARM_UP):
        stride = frames.shape[0] // (per_component * n_components)
        if stride < 2:
            break
        for first in np.resize(rng.permutation(stride), n_steps).tolist():
            mixture = em_step(mixture, frames.every(stride, first), floor).mixture
            if stage == 0:
                shared = np.tile(mixture.weights @ mixture.variances, (n_components, 1))
                mixture = Mixture(np.full(n_components, 1 / n_components), mixture.means, shared)
    return mixture


def em_steps(mixture: Mixture, frames: Frames, floor: np.ndarray) -> Iterator[Step]:
    """Yield EM steps on all the frames, without end."""
    while True:
        step = em_step(mixture, frames, floor)
        mixture = step.mixture
        yield step
