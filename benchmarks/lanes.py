"""Time the kernels that use the vector type of `_gmm/lanes.py` against plain Numba loops.

    python benchmarks/lanes.py

Hand-written LLVM is worth keeping only where it is 1.5 times as fast.
"""

from collections.abc import Iterator

import numpy as np
from common import machine, print_table
from numba import float32
from speed import duration, race, speech, ubms
from threadpoolctl import threadpool_limits

from sklearn_tdsv._base.elementary import exp, log
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._gmm import mixture_kernels, scoring_kernels, viterbi_kernels
from sklearn_tdsv._gmm.lanes import WIDTH, padded

BLOCK = mixture_kernels.BLOCK


@kernel
def plain_viterbi(emissions: np.ndarray, n_states: int, lattice: np.ndarray) -> float:
    lattice[:, 0], lattice[0] = -1e30, -1e30
    lattice[0, 1] = emissions[0, 0]
    for t in range(1, len(emissions)):
        stay, advance, out, row = lattice[t - 1, 1:], lattice[t - 1], lattice[t, 1:], emissions[t]
        for s in range(emissions.shape[1]):
            out[s] = (stay[s] if stay[s] > advance[s] else advance[s]) + row[s]
    return lattice[-1, n_states] / len(emissions)


@kernel
def plain_speaker_layer(expanded, components, log_posteriors, rows, shares, peaks, masses):
    n_frames, n_top = components.shape
    for t in range(n_frames):
        frame = expanded[t]
        for k in range(n_top):
            row, summed = rows[components[t, k]], float32(0)
            for d in range(len(row)):
                summed += frame[d] * row[d]
            shares[k, t] = log_posteriors[t, k] + summed
    for t in range(n_frames):
        peaks[t], masses[t] = shares[0, t], 0
    for share in shares[1:]:
        for t in range(n_frames):
            peaks[t] = share[t] if share[t] > peaks[t] else peaks[t]
    for k in range(n_top):
        share = shares[k]
        for t in range(n_frames):
            share[t] = exp(share[t] - peaks[t])
            masses[t] += share[t]
    summed = 0.0
    for t in range(n_frames):
        summed += peaks[t] + log(masses[t])
    return summed / n_frames


@kernel
def plain_state_emissions(components, shares, masses, ratios, flat):
    n_frames, stride = len(components), ratios.shape[1]
    out = flat.reshape((n_frames, stride))
    flat[:] = 0
    for t in range(n_frames):
        mixed = out[t]
        for k in range(components.shape[1]):
            share, row = shares[k, t] / masses[t], ratios[components[t, k]]
            for s in range(stride):
                mixed[s] += share * row[s]
    for n in range(len(flat)):
        flat[n] = log(flat[n])


@kernel
def plain_accumulate(frames, centre, exponents, sums, log_likelihood):
    """Sum the statistics by a second matrix product."""
    expanded = np.zeros((BLOCK, exponents.shape[1]), np.float32)
    densities = np.empty((len(exponents), BLOCK), np.float32)
    peaks, masses = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    partial = np.empty(exponents.shape, np.float32)
    for start in range(0, len(frames), BLOCK):
        mixture_kernels.expand(frames[start : start + BLOCK], centre, expanded)
        np.dot(exponents, expanded.T, densities)
        peaks[:], masses[:] = -1e30, 0
        for c in range(len(exponents)):
            row = densities[c]
            for t in range(BLOCK):
                peaks[t] = row[t] if row[t] > peaks[t] else peaks[t]
        for c in range(len(exponents)):
            row = densities[c]
            for t in range(BLOCK):
                row[t] = exp(row[t] - peaks[t])
                masses[t] += row[t]
        for t in range(BLOCK):
            log_likelihood[start + t] = peaks[t] + log(masses[t])
            frame, scale = expanded[t], 1 / masses[t]
            for d in range(len(frame)):
                frame[d] *= scale
        np.dot(densities, expanded, partial)
        for c in range(len(exponents)):
            total, part = sums[c], partial[c]
            for d in range(len(part)):
                total[d] += part[d]


# Kernels inline their helpers, and Python cannot call those.
@kernel
def speaker_layer(expanded, components, log_posteriors, rows, shares, peaks, masses):
    return scoring_kernels.speaker_layer(
        expanded, components, log_posteriors, rows, shares, peaks, masses
    )


@kernel
def state_emissions(components, shares, masses, ratios, flat):
    scoring_kernels.state_emissions(components, shares, masses, ratios, flat)


def rows() -> Iterator[list[str]]:
    def row(work: str, plain: object, lanes: object) -> list[str]:
        times, results = race(plain, lanes, seconds=2)
        np.testing.assert_allclose(*results, rtol=2e-3, atol=0.02)
        return [work, *map(duration, times), f"{times[0] / times[1]:.2f}x"]

    mixture, frames, rng = ubms()[0].mixture_, speech()[1][: 40 * BLOCK], np.random.default_rng(0)

    def statistics(accumulate: object) -> np.ndarray:
        sums = np.zeros((256, 128))
        accumulate(frames, mixture.centre, mixture.exponents, sums, np.empty(len(frames), "f4"))
        return sums[:, 0]

    yield row(
        f"E-step, {len(frames):,} frames",
        lambda: statistics(plain_accumulate),
        lambda: statistics(mixture_kernels.accumulate),
    )

    n, stride = 1000, padded(20)
    top, posteriors = np.empty((n, 6), np.int32), np.empty((n, 6), "f4")
    mixture.fill_top(frames[:n], top, posteriors)
    expanded, shares = np.zeros((n, padded(58)), "f4"), np.empty((6, n), "f4")
    mixture_kernels.expand(frames[:n], mixture.centre, expanded)
    corrections, masses = rng.normal(0, 0.05, (256, padded(58))).astype("f4"), np.empty(n, "f4")
    layer = (expanded, top, posteriors, corrections, shares, np.empty(n, "f4"), masses)
    yield row(
        "A speaker's GMM, 1,000 frames",
        lambda: plain_speaker_layer(*layer),
        lambda: speaker_layer(*layer),
    )

    states = (top, shares, masses, rng.uniform(0.1, 2, (256, stride)).astype("f4"))
    table, flat = np.empty((n, stride), "f4"), np.zeros(n * stride + WIDTH, "f4")
    yield row(
        "Its 20 states",
        lambda: plain_state_emissions(*states, table.ravel()) or table.ravel(),
        lambda: state_emissions(*states, flat) or flat[:-WIDTH],
    )

    plain_lattice, lattice = np.empty((n, stride + 1), "f4"), np.empty(3 * len(flat), "f4")
    cuts, no_path = (np.array([0, n]), np.array([0, 20])), np.empty(0, np.int64)
    yield row(
        "Viterbi through them",
        lambda: plain_viterbi(table, 20, plain_lattice),
        lambda: viterbi_kernels.decode(flat, stride, *cuts, lattice, no_path),
    )


if __name__ == "__main__":
    print(machine())
    with threadpool_limits(1):
        print_table(["Kernel", "Plain Numba", "With vectors", "Speed-up"], rows())
