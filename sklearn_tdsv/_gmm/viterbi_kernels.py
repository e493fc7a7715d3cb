"""Viterbi decoding of a left-to-right HMM, cut into sub-models at sync points.

Staying and advancing are equally likely (Larcher's E transitions), so they add the same to
every path and are left out. An S transition is open only at its sync point, which makes the
decoding a series of independent ones, each from the first to the last state of its sub-model.
"""

import numpy as np
from numba import float32

from sklearn_tdsv._base.jit import helper, kernel
from sklearn_tdsv._gmm.lanes import WIDTH, load, maximum, shift_in, splat, store

_UNREACHABLE = -1e30


@helper
def lattice_size(n_frames: int, n_states: int) -> int:
    """Return the scratch floats that `decode` needs."""
    return (n_states // WIDTH + 1) * (n_frames + 2 * n_states) * WIDTH


@kernel
def decode(
    emissions: np.ndarray,
    stride: int,
    frame_cuts: np.ndarray,
    state_cuts: np.ndarray,
    lattice: np.ndarray,
    path: np.ndarray,
) -> float:
    """Return the mean log emission along the best path; fill `path` unless it is empty.

    `emissions` is flat, `stride` floats a frame, with `WIDTH` spare floats at its end. Sub-model
    j has the frames and states between cuts j and j + 1. If it has fewer frames than states each
    frame is repeated, and if it has none it borrows one: every state is always visited.
    """
    score, n_scored = 0.0, 0
    unreachable = splat(float32(_UNREACHABLE))
    for j in range(len(frame_cuts) - 1):
        first = min(frame_cuts[j], frame_cuts[-1] - 1)
        n_frames = max(frame_cuts[j + 1] - first, 1)
        n_states = state_cuts[j + 1] - state_cuts[j]
        repeats = (n_states + n_frames - 1) // n_frames
        n_steps = n_frames * repeats
        # The lattice holds WIDTH states for all steps, then the next WIDTH states.
        for block in range((n_states + WIDTH - 1) // WIDTH):
            at = block * n_steps * WIDTH
            source = first * stride + state_cuts[j] + block * WIDTH
            best = unreachable
            below = splat(float32(0)) if block == 0 else unreachable
            repeated = 0
            for _ in range(n_steps):
                best = maximum(best, shift_in(below, best)) + load(emissions, source)
                store(lattice, at, best)
                below = load(lattice, at - n_steps * WIDTH) if block else unreachable
                at += WIDTH
                repeated += 1
                if repeated == repeats:
                    source, repeated = source + stride, 0
        state = n_states - 1
        score += lattice[_cell(state, n_steps - 1, n_steps)] / repeats
        n_scored += n_frames
        if len(path) and frame_cuts[j + 1] > frame_cuts[j]:
            for step in range(n_steps - 1, -1, -1):
                path[first + (step if repeats == 1 else step // repeats)] = state_cuts[j] + state
                if state and step:
                    stay = lattice[_cell(state, step - 1, n_steps)]
                    if lattice[_cell(state - 1, step - 1, n_steps)] > stay:
                        state -= 1
    return score / n_scored


@helper
def _cell(state: int, step: int, n_steps: int) -> int:
    return (state // WIDTH * n_steps + step) * WIDTH + state % WIDTH


@kernel
def best_path(
    emissions: np.ndarray, frame_cuts: np.ndarray, state_cuts: np.ndarray, path: np.ndarray
) -> float:
    """Run `decode` on a plain (n_frames, n_states) table."""
    flat = emissions.ravel()
    spare = np.zeros(len(flat) + WIDTH, np.float32)
    for n in range(len(flat)):
        spare[n] = flat[n]
    lattice = np.empty(lattice_size(len(emissions), emissions.shape[1]), np.float32)
    return decode(spare, emissions.shape[1], frame_cuts, state_cuts, lattice, path)
