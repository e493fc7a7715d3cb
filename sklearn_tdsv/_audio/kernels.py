"""The per-sample and per-frame loops of the front ends."""

import numpy as np
from numba import float32

from sklearn_tdsv._base.jit import kernel


@kernel
def remove_offset(samples: np.ndarray) -> None:
    """Subtract the mean. The sum is in float64, so that a constant signal becomes exactly zero."""
    summed = 0.0
    for n in range(len(samples)):
        summed += samples[n]
    mean = float32(summed / len(samples))
    for n in range(len(samples)):
        samples[n] -= mean


@kernel
def cut_frames(
    samples: np.ndarray,
    first: int,
    step: int,
    window: np.ndarray,
    preemphasis: float,
    out: np.ndarray,
) -> None:
    """Fill the rows of `out` with pre-emphasised, windowed frames, from frame `first` on."""
    factor = float32(preemphasis)
    for t in range(len(out)):
        start = (first + t) * step
        now, row = samples[start : start + len(window)], out[t]
        if len(now):
            row[0] = window[0] * (now[0] - (factor * samples[start - 1] if start else 0))
        later, weights, rest = now[1:], window[1:], row[1:]
        for n in range(len(later)):
            rest[n] = weights[n] * (later[n] - factor * now[n])
        padding = row[len(now) :]
        for n in range(len(padding)):
            padding[n] = 0


@kernel
def squared_magnitudes(pairs: np.ndarray, out: np.ndarray) -> None:
    """Turn flat, interleaved real and imaginary parts into powers."""
    for n in range(len(out)):
        out[n] = pairs[2 * n] * pairs[2 * n] + pairs[2 * n + 1] * pairs[2 * n + 1]


@kernel
def keep_utterance(
    levels: np.ndarray,
    threshold: float,
    least_peak: float,
    longest_gap: int,
    least_frames: int,
    out: np.ndarray,
) -> None:
    """Mark the frames above `threshold`, but not bursts that stand alone and are brief or faint."""
    t = 0
    while t < len(levels):
        if levels[t] <= threshold:
            t += 1
            continue
        start, last, count, peak = t, t, 0, levels[t]
        while t < len(levels) and t - last <= longest_gap:
            if levels[t] > threshold:
                last, count, peak = t, count + 1, max(peak, levels[t])
            t += 1
        if count >= least_frames and peak >= least_peak:
            for u in range(start, last + 1):
                out[u] = levels[u] > threshold


@kernel
def running_maximum(values: np.ndarray, size: int) -> np.ndarray:
    """Return the maximum over an odd number of values around each. SciPy's costs more to call."""
    out = values.copy()
    for lag in range(1, min(size // 2 + 1, len(values))):
        later, earlier = values[lag:], out[:-lag]
        for t in range(len(later)):
            earlier[t] = later[t] if later[t] > earlier[t] else earlier[t]
        earlier, later = values[:-lag], out[lag:]
        for t in range(len(later)):
            later[t] = earlier[t] if earlier[t] > later[t] else later[t]
    return out


@kernel
def running_median(values: np.ndarray, size: int) -> np.ndarray:
    """Return the median of an odd number of values around each, with both ends mirrored."""
    n, out = len(values), values.copy()
    mirrored = np.empty(n + size - 1, values.dtype)
    for t in range(len(mirrored)):
        at = (t - size // 2) % (2 * n)
        mirrored[t] = values[min(at, 2 * n - 1 - at)]
    # The median is the least value that more than half of the window does not exceed.
    ranks = np.empty(n, np.int32)
    out[:] = np.inf
    for candidate in range(size):
        own = mirrored[candidate:]
        ranks[:] = 0
        for other in range(size):
            rival = mirrored[other:]
            for t in range(n):
                ranks[t] += rival[t] <= own[t]
        for t in range(n):
            out[t] = own[t] if ranks[t] > size // 2 and own[t] < out[t] else out[t]
    return out


@kernel
def spectral_change(bands: np.ndarray, n_bands: int) -> np.ndarray:
    """Return how far each frame's two neighbours differ, as a share of the later; 1 at the ends."""
    out = np.ones(len(bands), np.float32)
    for t in range(1, len(bands) - 1):
        before, after, change, size = bands[t - 1], bands[t + 1], 0.0, 0.0
        for b in range(n_bands):
            change += (np.float64(after[b]) - before[b]) ** 2
            size += np.float64(after[b]) ** 2
        if size > 0:
            out[t] = np.sqrt(change / size)
    return out
