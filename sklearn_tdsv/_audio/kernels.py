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
