"""Compare sequences of embedded frames, in order (DTW) and regardless of order.

The similarity of two frames is their cosine less half the commonness of each: its cosine to
the background. Frames count by their weights, so faint ones matter little.
"""

import numpy as np
from numba import float32

from sklearn_tdsv._base.elementary import largest
from sklearn_tdsv._base.jit import kernel

UNREACHABLE = -1e30
_BOTH, _DOWN, _ACROSS = 0, 1, 2
FLOOR = -0.15  # A stray noise in one recording must not outweigh the frames that match.
PENALTY = 0.02
_BLOCK = 512  # Frames of free speech compared at a time.


@kernel
def advance(
    similarity: np.ndarray,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
    floor: float,
    penalty: float,
    steps: np.ndarray,
    totals: np.ndarray,
    late_start: float,
    ends: np.ndarray,
) -> None:
    """Extend the best warping paths by some rows.

    A path sums weighted similarities, with every frame of both sequences counted once. No frame
    counts below `floor`, and a step that holds one sequence still costs `penalty`. ``totals[1:]``
    holds the sums of the row before, and ``totals[0]`` that of a path yet to start. A path may also
    start at any row, with the sum `late_start`: 0 for a subsequence, or else `UNREACHABLE`. `steps`
    receives how each cell is best reached, and `ends` each row's sum at the last column.
    """
    n_columns = len(column_weights)
    lowest, cost, above = float32(floor), float32(penalty), totals[1:]
    from_above, across = np.empty(n_columns, np.float32), np.empty(n_columns, np.float32)
    for i in range(len(row_weights)):
        row, came, own = similarity[i], steps[i], row_weights[i]
        totals[0] = totals[0] if totals[0] > late_start else late_start
        for j in range(n_columns):
            value = row[j] if row[j] > lowest else lowest
            both = totals[j] + (own + column_weights[j]) * value
            down = above[j] + own * (value - cost)
            from_above[j] = both if both >= down else down
            came[j] = _BOTH if both >= down else _DOWN
            across[j] = column_weights[j] * (value - cost)
        totals[0] = left = float32(UNREACHABLE)
        for j in range(n_columns):  # The only loop in which a cell waits for its neighbour.
            left += across[j]
            above[j] = left = left if left > from_above[j] else from_above[j]
        for j in range(n_columns):
            came[j] = _ACROSS if above[j] > from_above[j] else came[j]
        ends[i] = left


@kernel
def warp(
    similarity: np.ndarray,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
    floor: float,
    penalty: float,
    steps: np.ndarray,
) -> float:
    """Return the weighted mean similarity on the best path from corner to corner; see `advance`."""
    totals = np.full(len(column_weights) + 1, UNREACHABLE, np.float32)
    ends, totals[0] = np.empty(len(row_weights), np.float32), 0
    advance(
        similarity, row_weights, column_weights, floor, penalty, steps, totals, UNREACHABLE, ends
    )
    return ends[-1] / (row_weights.sum() + column_weights.sum())


@kernel
def trace_back(steps: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> int:
    """Fill in the path that `warp` found, last step first, and return its length."""
    i, j, length = steps.shape[0] - 1, steps.shape[1] - 1, 0
    while i >= 0 and j >= 0:
        rows[length], columns[length] = i, j
        length += 1
        step = steps[i, j]
        i, j = i - (step != _ACROSS), j - (step != _DOWN)
    return length


@kernel
def similarities(
    test: np.ndarray,
    test_common: np.ndarray,
    reference: np.ndarray,
    reference_common: np.ndarray,
    test_best: np.ndarray,
    reference_best: np.ndarray,
) -> np.ndarray:
    """Return the similarities, and raise each frame's best to its nearest on the other side."""
    similarity = np.empty((len(test), len(reference)), np.float32)
    np.dot(test, reference.T, similarity)
    for i in range(len(test)):
        row, own = similarity[i], test_common[i]
        for j in range(len(row)):
            row[j] -= float32(0.5) * (own + reference_common[j])
            reference_best[j] = row[j] if row[j] > reference_best[j] else reference_best[j]
        test_best[i] = max(test_best[i], largest(row))
    return similarity


@kernel
def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Average the values."""
    summed, weight = 0.0, 0.0
    for n in range(len(weights)):
        summed += values[n] * weights[n]
        weight += weights[n]
    return summed / weight


@kernel
def coverage(
    test: np.ndarray,
    test_common: np.ndarray,
    weights: np.ndarray,
    speech: np.ndarray,
    speech_common: np.ndarray,
) -> float:
    """Return the mean similarity of a test's frames to the nearest of some speech."""
    nearest, unused = np.full(len(test), UNREACHABLE, np.float32), np.zeros(_BLOCK, np.float32)
    for first in range(0, len(speech), _BLOCK):
        block = slice(first, first + _BLOCK)
        similarities(test, test_common, speech[block], speech_common[block], nearest, unused)
    return weighted_mean(nearest, weights)


def agreement(
    vectors: np.ndarray, common: np.ndarray, weights: np.ndarray, offsets: np.ndarray
) -> float:
    """Return the mean `warp` score over the pairs of takes, which is the same either way round."""
    summed, n_takes, unused = 0.0, len(offsets) - 1, np.zeros(len(weights), np.float32)
    for n in range(1, n_takes):
        for k in range(n):
            a, b = slice(offsets[n], offsets[n + 1]), slice(offsets[k], offsets[k + 1])
            table = similarities(vectors[a], common[a], vectors[b], common[b], unused, unused[b])
            steps = np.empty(table.shape, np.uint8)
            summed += warp(table, weights[a], weights[b], FLOOR, PENALTY, steps)
    return summed / (n_takes * (n_takes - 1) / 2)


@kernel
def warp_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean cosine along the best path, for all pairs from two stacks of unit frames."""
    out, n_frames = np.empty((len(first), len(second))), first.shape[1]
    similarity, weights = np.empty((n_frames, n_frames), np.float32), np.ones(n_frames, np.float32)
    steps = np.empty(similarity.shape, np.uint8)
    for i in range(len(first)):
        for j in range(len(second)):
            np.dot(first[i], second[j].T, similarity)
            out[i, j] = warp(similarity, weights, weights, -1.0, 0.0, steps)
    return out
