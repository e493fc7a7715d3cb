"""Score claims on Larcher's layers 2 and 3, from the UBM's top components.

A speaker's Gaussians are computed once a frame, as a correction to the UBM's exponent. The HMM
states share them and only weigh them differently.
"""

import numpy as np
from numba import float32

from sklearn_tdsv._base.elementary import exp, log
from sklearn_tdsv._base.jit import helper, kernel
from sklearn_tdsv._gmm.lanes import WIDTH, load, splat, store
from sklearn_tdsv._gmm.mixture_kernels import aligned_zeros, expand
from sklearn_tdsv._gmm.viterbi_kernels import decode, lattice_size


@helper
def speaker_layer(
    expanded: np.ndarray,
    components: np.ndarray,
    log_posteriors: np.ndarray,
    rows: np.ndarray,
    vectors: tuple,
    shares: np.ndarray,
    peaks: np.ndarray,
    masses: np.ndarray,
) -> float:
    """Return Eq. 3 minus the UBM's; leave the speaker's posteriors as `shares` / `masses`."""
    n_frames, n_top = components.shape
    for t in range(n_frames):
        frame = expanded[t]
        for k in range(n_top):
            row, products = rows[np.uint64(components[t, k])], float32(0)
            for d in range(len(vectors) * WIDTH):
                products += frame[d] * row[d]
            shares[k, t] = log_posteriors[t, k] + products
    # Frames lie along the vectors from here on. The peak comes out before exp, or it overflows.
    for t in range(n_frames):
        peaks[t], masses[t] = shares[0, t], 0
    for k in range(1, n_top):
        share = shares[k]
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


@helper
def state_emissions(
    components: np.ndarray,
    shares: np.ndarray,
    masses: np.ndarray,
    ratios: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with each state's log-likelihood (Eq. 4) relative to the speaker GMM's."""
    n_frames, n_top = components.shape
    stride = ratios.shape[1]
    for t in range(n_frames):
        scale = splat(float32(1) / masses[t])
        for s in range(0, stride, WIDTH):
            mixed = splat(float32(0))
            for k in range(n_top):
                mixed = mixed + splat(shares[k, t]) * load(ratios, components[t, k] * stride + s)
            store(out, t * stride + s, mixed * scale)
    for n in range(n_frames * stride):
        out[n] = log(out[n])


@helper
def adapted_emissions(
    expanded: np.ndarray,
    components: np.ndarray,
    shares: np.ndarray,
    masses: np.ndarray,
    ratios: np.ndarray,
    state_rows: np.ndarray,
    row_of: np.ndarray,
    out: np.ndarray,
) -> None:
    """Do as `state_emissions`, for states whose means differ from the speaker's (HiLAM)."""
    stride = ratios.shape[1]
    for t in range(len(components)):
        for s in range(stride):
            mixed = float32(0)
            for k in range(components.shape[1]):
                component, products = components[t, k], float32(0)
                if row_of[component, s] >= 0:
                    row = state_rows[row_of[component, s]]
                    for d in range(len(row)):
                        products += expanded[t, d] * row[d]
                mixed += shares[k, t] * ratios[component, s] * exp(min(products, float32(40)))
            out[t * stride + s] = log(mixed / masses[t])


@kernel
def score_claims(
    frames: np.ndarray,
    centre: np.ndarray,
    components: np.ndarray,
    log_posteriors: np.ndarray,
    frame_offsets: np.ndarray,
    cuts: np.ndarray,
    cut_offsets: np.ndarray,
    claims: np.ndarray,
    claim_offsets: np.ndarray,
    corrections: np.ndarray,
    ratios: np.ndarray,
    state_cuts: np.ndarray,
    state_rows: np.ndarray,
    row_of: np.ndarray,
    vectors: tuple,
    out: np.ndarray,
) -> None:
    """Fill `out` with the LLR of the GMM and, if `ratios` has states, of the HMM, for each claim.

    Utterance u owns the frames, sync `cuts` and claimed models between its offsets. By model,
    `ratios` is state weight over speaker weight, and a row of `state_cuts` is their number,
    then the cuts. A test with another number of cuts than the model is decoded freely.
    `row_of` is empty, or tells for each component and state which of `state_rows` moves its mean.
    `vectors` has an item for each `WIDTH` columns of `corrections`. A tuple's length is part of its
    type, so the compiler knows how long a row is, and unrolls the loop over it.
    """
    width, stride = corrections.shape[2], ratios.shape[2]
    no_path = np.empty(0, np.int64)
    all_frames, all_states = np.zeros(2, np.int64), np.zeros(2, np.int64)
    for u in range(len(frame_offsets) - 1):
        start, n_frames = frame_offsets[u], frame_offsets[u + 1] - frame_offsets[u]
        top = components[start : start + n_frames]
        expanded = aligned_zeros(n_frames, width)
        expand(frames[start : start + n_frames], centre, expanded)
        shares = np.zeros((top.shape[1], n_frames), np.float32)
        peaks, masses = np.empty(n_frames, np.float32), np.empty(n_frames, np.float32)
        emissions = aligned_zeros(1, n_frames * stride + WIDTH)[0]
        lattice = np.empty(lattice_size(n_frames, stride), np.float32)
        frame_cuts = cuts[cut_offsets[u] : cut_offsets[u + 1]]
        all_frames[1] = n_frames
        for claim in range(claim_offsets[u], claim_offsets[u + 1]):
            model = claims[claim]
            out[claim, 0] = speaker_layer(
                expanded,
                top,
                log_posteriors[start:],
                corrections[model],
                vectors,
                shares,
                peaks,
                masses,
            )
            if stride:
                if row_of.shape[1]:
                    adapted_emissions(
                        expanded,
                        top,
                        shares,
                        masses,
                        ratios[model],
                        state_rows[model],
                        row_of[model],
                        emissions,
                    )
                else:
                    state_emissions(top, shares, masses, ratios[model], emissions)
                n_cuts = state_cuts[model, 0]
                all_states[1] = state_cuts[model, n_cuts]
                constrained = n_cuts == len(frame_cuts)
                out[claim, 1] = out[claim, 0] + decode(
                    emissions,
                    stride,
                    frame_cuts if constrained else all_frames,
                    state_cuts[model, 1 : 1 + n_cuts] if constrained else all_states,
                    lattice,
                    no_path,
                )
