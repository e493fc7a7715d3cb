"""Time the kernels that use the vector type of `_gmm/lanes.py` against plain Numba loops.

    python benchmarks/lanes.py

Hand-written LLVM is worth keeping only where it is 1.5 times as fast.
"""

from collections.abc import Iterator

import numpy as np
from common import duration, machine, print_table, race
from speed import speech, ubms
from threadpoolctl import threadpool_limits

from sklearn_tdsv._base.elementary import log
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._gmm import scoring_kernels, viterbi_kernels
from sklearn_tdsv._gmm.lanes import WIDTH, padded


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


# Kernels inline their helpers, and Python cannot call those.


@kernel
def state_emissions(components, shares, masses, ratios, flat):
    scoring_kernels.state_emissions(components, shares, masses, ratios, flat)


def rows() -> Iterator[list[str]]:
    def row(work: str, plain: object, lanes: object) -> list[str]:
        times, results = race(plain, lanes, seconds=2)
        np.testing.assert_allclose(*results, rtol=2e-3, atol=0.02)
        return [work, *map(duration, times), f"{times[0] / times[1]:.2f}x"]

    mixture, frames, rng = ubms()[0].mixture_, speech()[1], np.random.default_rng(0)

    n, stride = 1000, padded(20)
    top, posteriors = np.empty((n, 6), np.int32), np.empty((n, 6), "f4")
    mixture.fill_top(frames[:n], top, posteriors)
    shares, masses = np.exp(posteriors).T.copy(), np.ones(n, "f4")
    states = (top, shares, masses, rng.uniform(0.1, 2, (256, stride)).astype("f4"))
    table, flat = np.empty((n, stride), "f4"), np.zeros(n * stride + WIDTH, "f4")
    yield row(
        "Emissions of 20 states, 1,000 frames",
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
