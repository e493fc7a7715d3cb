"""Walk two sorted score lists to find the corners of the ROC's convex hull."""

import numpy as np

from sklearn_tdsv._base.jit import kernel


@kernel
def convex_hull(
    targets: np.ndarray, nontargets: np.ndarray, misses: np.ndarray, rejections: np.ndarray
) -> int:
    """Fill the counts of targets and non-targets below each hull threshold; return how many.

    This is pool-adjacent-violators. Only a threshold at a target's score can be a corner, and
    tied scores always move together.
    """
    misses[0], rejections[0] = 0, 0
    n_corners, below = 1, 0
    for miss in range(len(targets) + 1):
        if miss == len(targets):
            below = len(nontargets)
        elif miss and targets[miss] == targets[miss - 1]:
            continue
        else:
            before = below
            while below < len(nontargets) and nontargets[below] < targets[miss]:
                below += 1
            if below == before:
                continue
        while n_corners > 1:
            run = rejections[n_corners - 1] - rejections[n_corners - 2]
            rise = misses[n_corners - 1] - misses[n_corners - 2]
            if run * (miss - misses[n_corners - 1]) > rise * (below - rejections[n_corners - 1]):
                break
            n_corners -= 1
        misses[n_corners], rejections[n_corners] = miss, below
        n_corners += 1
    return n_corners
