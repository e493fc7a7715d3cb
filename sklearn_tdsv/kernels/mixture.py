"""The E-step of a diagonal Gaussian mixture.

A frame x is expanded to ``[1, x, x**2]``. Every component's log density is linear in that
vector (`exponents` holds the coefficients), and the sufficient statistics are its weighted sums.
"""

import numpy as np
from numba import float32, int32
from numba.cpython.unsafe.numbers import trailing_zeros

from sklearn_tdsv.kernels.elementary import bits_of, exp, float_of
from sklearn_tdsv.kernels.jit import helper, kernel
from sklearn_tdsv.kernels.lanes import WIDTH, load, splat, store

BLOCK = 256  # Frames at a time: their densities and the sums stay in the L2 cache.
_BLOCKS_PER_FLUSH = 8  # Float32 sums move to float64 this often.
_REACH = 13.0  # A component this many nats below a frame's best adds nothing to the sums.
_INT_MAX = 2**31 - 1


@kernel
def log_joint(
    frames: np.ndarray,
    centre: np.ndarray,
    exponents: np.ndarray,
    expanded: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `expanded`, and `out` with log(weight * density) by frame and component."""
    n_features = frames.shape[1]
    for t in range(len(frames)):
        expanded[t, 0] = 1.0
        frame, linear, squares = frames[t], expanded[t, 1:], expanded[t, 1 + n_features :]
        for d in range(n_features):
            value = frame[d] - centre[d]
            linear[d] = value
            squares[d] = value * value
    np.dot(expanded, exponents, out)


@helper
def largest(row: np.ndarray) -> float:
    """Return the maximum of a float32 row."""
    # Integer maxima vectorise on every CPU. The map to integers keeps order and is its own inverse.
    best = int32(-_INT_MAX)
    for c in range(len(row)):
        bits = bits_of(row[c])
        best = max(best, int32(bits ^ ((bits >> 31) & _INT_MAX)))
    return float_of(best ^ ((best >> 31) & _INT_MAX))


@kernel
def accumulate(
    frames: np.ndarray,
    centre: np.ndarray,
    exponents: np.ndarray,
    sums: np.ndarray,
    log_likelihood: np.ndarray,
) -> None:
    """Add posterior-weighted ``[1, x, x**2]`` to `sums`; fill each frame's `log_likelihood`."""
    width, n_components = exponents.shape
    expanded = np.zeros((BLOCK, width), np.float32)
    densities = np.zeros((BLOCK, n_components), np.float32)
    partial = np.zeros(sums.shape, np.float32)
    in_reach = np.zeros(n_components + 8, np.uint8)
    groups_in_reach = in_reach[: (n_components + 7) // 8 * 8].view(np.uint64)
    chosen = np.zeros(n_components + 8, np.uint32)
    for start in range(0, len(frames), BLOCK):
        size = min(BLOCK, len(frames) - start)
        log_joint(
            frames[start : start + size], centre, exponents, expanded[:size], densities[:size]
        )
        for t in range(size):
            row = densities[t]
            best = largest(row)
            mass = float32(0)
            for c in range(n_components):
                gap = row[c] - best
                in_reach[c] = gap > float32(-_REACH)
                row[c] = exp(gap)
                mass += row[c]
            log_likelihood[start + t] = best + np.log(mass)
            n_chosen = 0
            for group in range(len(groups_in_reach)):
                flags = groups_in_reach[group]
                while flags:
                    chosen[n_chosen] = 8 * group + (trailing_zeros(flags) >> np.uint64(3))
                    n_chosen += 1
                    flags &= flags - np.uint64(1)
            for c in chosen[:n_chosen]:
                posterior = splat(row[c] / mass)
                for d in range(0, width, WIDTH):
                    at = c * width + d
                    store(
                        partial, at, load(partial, at) + posterior * load(expanded, t * width + d)
                    )
        if (start // BLOCK + 1) % _BLOCKS_PER_FLUSH == 0 or start + size == len(frames):
            for c in range(n_components):
                for d in range(width):
                    sums[c, d] += partial[c, d]
                    partial[c, d] = 0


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
            keys[c] = (bits_of(best - row[c]) & _INT_MAX & ~index_mask) | c
        taken = int32(-1)
        mass = float32(0)
        for k in range(n_top):
            nearest = int32(_INT_MAX)
            for c in range(n_components):
                nearest = min(nearest, keys[c] if keys[c] > taken else int32(_INT_MAX))
            taken = nearest
            components[t, k] = nearest & index_mask
            log_posteriors[t, k] = row[nearest & index_mask] - best
            mass += exp(log_posteriors[t, k])
        log_mass = np.log(mass)
        for k in range(n_top):
            log_posteriors[t, k] -= log_mass
