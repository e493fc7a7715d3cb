"""The E-step of a diagonal Gaussian mixture.

A frame x is expanded to ``[1, x, x**2]``. Every component's log density is linear in that
vector (`exponents` holds the coefficients), and the sufficient statistics are its weighted sums.
"""

from typing import Any

import numpy as np
from numba import float32, int32
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from sklearn_tdsv._base.elementary import INT_MAX, bits_of, exp, largest, log
from sklearn_tdsv._base.jit import helper, kernel
from sklearn_tdsv._gmm.lanes import WIDTH

_SPAN = 64  # Frames at a time, one for each bit of a mask. Their densities stay in the cache.
_SPANS_PER_FLUSH = 32  # Float32 sums move to float64 this often.
_SMALL_PRODUCT = 950_000  # Multiplications. Up to a million, OpenBLAS does not copy its operands.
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


@register_jitable
def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return a float32 table whose vectors do not straddle cache lines."""
    spare = np.zeros(n_rows * n_columns + WIDTH, np.float32)
    skip = (WIDTH - np.int64(spare.ctypes.data) // 4) % WIDTH
    return spare[skip : skip + n_rows * n_columns].reshape((n_rows, n_columns))


@helper
def _next_frame(chosen: Any, shares: np.ndarray, rows: np.ndarray) -> tuple[Any, float, np.ndarray]:
    """Take the lowest bit off `chosen`; return the rest, and that frame's share (or 0) and row."""
    t = trailing_zeros(chosen) % np.uint64(_SPAN)
    return chosen & (chosen - np.uint64(1)), shares[t] if chosen else float32(0), rows[t]


@helper
def _add_frames(rows: np.ndarray, shares: np.ndarray, least: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` each row times its share, where that exceeds `least`; four rows to a pass."""
    chosen = np.uint64(0)
    for t in range(_SPAN):
        chosen |= np.uint64(shares[t] > least[t]) << np.uint64(t)
    while chosen:
        chosen, a, first = _next_frame(chosen, shares, rows)
        chosen, b, second = _next_frame(chosen, shares, rows)
        chosen, c, third = _next_frame(chosen, shares, rows)
        chosen, e, fourth = _next_frame(chosen, shares, rows)
        for d in range(len(sums)):
            sums[d] += a * first[d] + b * second[d] + c * third[d] + e * fourth[d]


@kernel
def accumulate(
    frames: np.ndarray,
    centre: np.ndarray,
    exponents: np.ndarray,
    sums: np.ndarray,
    log_likelihood: np.ndarray,
) -> None:
    """Add posterior-weighted expanded frames to `sums`; fill each frame's `log_likelihood`."""
    (n_components, width), n_features = sums.shape, frames.shape[1]
    rows, columns = aligned_zeros(_SPAN, width), aligned_zeros(exponents.shape[1], _SPAN)
    densities, partial = aligned_zeros(n_components, _SPAN), aligned_zeros(n_components, width)
    by_frame = aligned_zeros(3, _SPAN)
    peaks, masses, least = by_frame[0], by_frame[1], by_frame[2]
    n_at_once = max(_SMALL_PRODUCT // columns.size, WIDTH)
    columns[0] = 1
    for start in range(0, len(frames), _SPAN):
        block = frames[start : start + _SPAN]  # Stale rows fill up the last one.
        expand(block, centre, rows)
        for d in range(1, 1 + n_features):
            linear, squares = columns[d], columns[d + n_features]
            for t in range(_SPAN):
                linear[t] = rows[t, d]
            for t in range(_SPAN):
                squares[t] = linear[t] * linear[t]
        for c in range(0, n_components, n_at_once):
            np.dot(exponents[c : c + n_at_once], columns, densities[c : c + n_at_once])
        peaks[:], masses[:] = -np.inf, 0
        for c in range(n_components):
            row = densities[c]
            for t in range(len(row)):
                peaks[t] = row[t] if row[t] > peaks[t] else peaks[t]
        for c in range(n_components):
            row = densities[c]
            for t in range(len(row)):
                row[t] = exp(row[t] - peaks[t])
                masses[t] += row[t]
        for t in range(len(block)):
            log_likelihood[start + t] = peaks[t] + log(masses[t])
        # The rows are divided by the masses, as they are fewer numbers than the densities.
        for t in range(len(block)):
            row, scale = rows[t], 1 / masses[t]
            for d in range(width):
                row[d] *= scale
        for t in range(_SPAN):
            least[t] = masses[t] * float32(_LEAST_POSTERIOR if t < len(block) else np.inf)
        for c in range(n_components):
            _add_frames(rows, densities[c], least, partial[c])
        if (start // _SPAN + 1) % _SPANS_PER_FLUSH == 0 or start + _SPAN >= len(frames):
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
