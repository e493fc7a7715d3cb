"""How common a frame is: its cosine to the nearest of the background's typical frames.

Taking this out of every similarity is cross-domain similarity local scaling (CSLS). It does for
single frames what S-norm does for scores, with no cohort recordings to keep.
"""

import numpy as np
import scipy.sparse
from numba import float32

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.elementary import exp
from sklearn_tdsv._base.jit import kernel

_SHARPNESS = 60  # Of the soft maximum over the codebook.
_FRAMES_PER_CODE = 100
_LEAST_FRAMES_PER_CODE = 10  # Below this a code would be a copy of someone's frame.
_N_STEPS = 6
_BLOCK = 2048


def train_codebook(vectors: np.ndarray, n_codes: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster unit vectors by cosine (spherical k-means), and return unit centres."""
    n_codes = max(1, min(n_codes, len(vectors) // _LEAST_FRAMES_PER_CODE))
    sample = vectors[rng.permutation(len(vectors))[: n_codes * _FRAMES_PER_CODE]]
    codes = sample[:n_codes]
    for _ in range(_N_STEPS):
        blocks = np.split(sample, range(_BLOCK, len(sample), _BLOCK))
        nearest = np.concatenate([(block @ codes.T).argmax(axis=1) for block in blocks])
        ones = np.ones(len(sample), np.float32)
        members = scipy.sparse.csr_array(
            (ones, (nearest, np.arange(len(sample)))), (n_codes, len(sample))
        )
        codes = unit_rows(members @ sample + 1e-3 * codes)
    sizes = np.bincount(nearest, minlength=n_codes)
    return codes[sizes >= min(int(sizes.max()), _LEAST_FRAMES_PER_CODE // 2)]


@kernel
def commonness(vectors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the soft maximum of each vector's cosines to the codes."""
    result = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK]
        cosines = np.empty((len(block), len(codes)), np.float32)
        np.dot(block, codes.T, cosines)
        for t in range(len(cosines)):
            row, summed = cosines[t], float32(0)
            for c in range(len(row)):
                summed += exp(float32(_SHARPNESS) * row[c])  # Cosines keep this within float32.
            result[start + t] = np.log(summed / len(row)) / _SHARPNESS
    return result
