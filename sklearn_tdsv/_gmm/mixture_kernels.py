"""The E-step of a diagonal Gaussian mixture.

A frame x is expanded to ``[1, x, x**2]``. Every component's log density is linear in that
vector (`exponents` holds the coefficients), and the sufficient statistics are its weighted sums.
"""

import numpy as np
from numba import float32, int32
from numba.cpython.unsafe.numbers import trailing_zeros

from sklearn_tdsv._base.elementary import INT_MAX, bits_of, exp, largest, log
from sklearn_tdsv._base.jit import helper, kernel
from sklearn_tdsv._gmm.lanes import WIDTH, above, load, maximum, splat, store

BLOCK = 256  # Frames at a time: their densities and the sums stay in the L2 cache.
SPAN = 4 * WIDTH  # Sums kept in registers at a time; also frames to a 64-bit mask.
_BLOCKS_PER_FLUSH = 8  # Float32 sums move to float64 this often.
_LEAST_POSTERIOR = 2e-6  # Most components lie below this for a frame, and add nothing to the sums.


@kernel
def expand(frames: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Write ``[1, x, x**2]`` into the rows of `out`, without the squares if they do not fit."""
    n_features = frames.shape[1]
    for t in range(len(frames)):
        out[t, 0] = 1
        frame, linear, squares = frames[t], out[t, 1:], out[t, 1 + n_features :]
        for d in range(n_features):
            linear[d] = frame[d] - centre[d]
        if len(squares) >= n_features:
            for d in range(n_features):
                squares[d] = linear[d] * linear[d]


@helper
def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return a float32 table whose vectors do not straddle cache lines."""
    spare = np.zeros(n_rows * n_columns + WIDTH, np.float32)
    skip = (WIDTH - np.int64(spare.ctypes.data) // 4) % WIDTH
    return spare[skip : skip + n_rows * n_columns].reshape((n_rows, n_columns))


@helper
def _add_frames(
    rows: np.ndarray, first: int, posteriors: np.ndarray, chosen: int, sums: np.ndarray
) -> None:
    """Add to `sums` the rows whose bits are set in `chosen`, each times its posterior."""
    width = len(sums)
    for d in range(0, width, SPAN):
        a, b = load(sums, d), load(sums, d + WIDTH)
        c, e = load(sums, d + 2 * WIDTH), load(sums, d + 3 * WIDTH)
        left = np.uint64(chosen)
        while left:
            t = first + np.int64(trailing_zeros(left))
            left &= left - np.uint64(1)
            share, at = splat(posteriors[np.uint64(t)]), t * width + d
            a, b = a + share * load(rows, at), b + share * load(rows, at + WIDTH)
            c, e = c + share * load(rows, at + 2 * WIDTH), e + share * load(rows, at + 3 * WIDTH)
        store(sums, d, a)
        store(sums, d + WIDTH, b)
        store(sums, d + 2 * WIDTH, c)
        store(sums, d + 3 * WIDTH, e)


@kernel
def accumulate(
    frames: np.ndarray,
    centre: np.ndarray,
    exponents: np.ndarray,
    sums: np.ndarray,
    log_likelihood: np.ndarray,
) -> None:
    """Add posterior-weighted expanded frames to `sums`; fill each frame's `log_likelihood`.

    The rows of `sums` are a multiple of `SPAN` long. Frames lie along the vectors throughout.
    """
    n_components, width = sums.shape
    expanded, rows = aligned_zeros(BLOCK, exponents.shape[1]), aligned_zeros(BLOCK, width)
    scratch = aligned_zeros(1, n_components * BLOCK)[0]
    partial = aligned_zeros(n_components, width)
    peaks, masses = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
    least = splat(float32(_LEAST_POSTERIOR))
    for start in range(0, len(frames), BLOCK):
        block = frames[start : start + BLOCK]
        size = (len(block) + SPAN - 1) // SPAN * SPAN  # Stale rows fill up the last block.
        expand(block, centre, expanded)
        expand(block, centre, rows)
        densities = scratch[: n_components * size].reshape((n_components, size))
        np.dot(exponents, expanded[:size].T, densities)
        for t in range(0, size, WIDTH):
            best = load(densities, t)
            for c in range(1, n_components):
                best = maximum(best, load(densities, c * size + t))
            store(peaks, t, best)
            store(masses, t, splat(float32(0)))
        for c in range(n_components):
            row = densities[c]
            for t in range(size):
                row[t] = exp(row[t] - peaks[t])
                masses[t] += row[t]
        for t in range(len(block)):
            log_likelihood[start + t] = peaks[t] + log(masses[t])
        for t in range(size):
            masses[t] = 1 / masses[t] if t < len(block) else 0
        for first in range(0, size, SPAN):
            for c in range(n_components):
                chosen = np.uint64(0)
                for t in range(first, first + SPAN, WIDTH):
                    posteriors = load(densities, c * size + t) * load(masses, t)
                    store(densities, c * size + t, posteriors)
                    chosen |= above(posteriors, least) << np.uint64(t - first)
                _add_frames(rows, first, densities[c], chosen, partial[c])
        if (start // BLOCK + 1) % _BLOCKS_PER_FLUSH == 0 or start + BLOCK >= len(frames):
            for c in range(n_components):
                total, part = sums[c], partial[c]
                for d in range(width):
                    total[d] += part[d]
                    part[d] = 0


@kernel
def select_top(densities: np.ndarray, components: np.ndarray, log_posteriors: np.ndarray) -> None:
    """Keep each frame's best components, with log posteriors normalised over those kept."""
    n_components, n_top = densities.shape[1], components.shape[1]
    index_mask = 1
    while index_mask < n_components - 1:
        index_mask = 2 * index_mask + 1
    # A key is the gap to the best with the index in its low bits, so one minimum finds both.
    keys = np.zeros(n_components, np.int32)
    for t in range(len(densities)):
        row = densities[t]
        best = largest(row)
        for c in range(n_components):
            keys[c] = (bits_of(best - row[c]) & INT_MAX & ~index_mask) | c
        taken = int32(-1)
        mass = float32(0)
        for k in range(n_top):
            nearest = int32(INT_MAX)
            for c in range(n_components):
                nearest = min(nearest, keys[c] if keys[c] > taken else int32(INT_MAX))
            taken = nearest
            components[t, k] = nearest & index_mask
            log_posteriors[t, k] = row[nearest & index_mask] - best
            mass += exp(log_posteriors[t, k])
        log_mass = np.log(mass)
        for k in range(n_top):
            log_posteriors[t, k] -= log_mass
