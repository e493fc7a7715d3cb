"""Compare sequences of embedded frames, in order (DTW) and regardless of order.

The similarity of two frames is their cosine less half the commonness of each: its cosine to
the background. Frames count by their weights, so faint ones matter little.
"""

import numpy as np
from numba import float32

from sklearn_tdsv._base.elementary import largest
from sklearn_tdsv._base.jit import kernel

_UNREACHABLE = -1e30
_BOTH, _DOWN, _ACROSS = 0, 1, 2
_STRETCH = 0.3  # About one word in three.
_FREE_BLOCK = 512  # Frames of free speech compared at a time.


@kernel
def warp(
    similarity: np.ndarray,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
    floor: float,
    penalty: float,
    steps: np.ndarray,
) -> float:
    """Return the weighted mean similarity on the best path from corner to corner.

    Every frame of both sequences is counted once, so paths of any shape compare. No frame counts
    below `floor`, and a step that holds one sequence still costs `penalty`. `steps` receives
    how each cell is best reached.
    """
    n_columns = len(column_weights)
    lowest, cost = float32(floor), float32(penalty)
    previous = np.full(n_columns + 1, _UNREACHABLE, np.float32)
    above, previous[0] = previous[1:], 0
    from_above, across = np.empty(n_columns, np.float32), np.empty(n_columns, np.float32)
    weight = float32(0)
    for i in range(len(row_weights)):
        row, came, own = similarity[i], steps[i], row_weights[i]
        weight += own
        for j in range(n_columns):
            value = row[j] if row[j] > lowest else lowest
            both = previous[j] + (own + column_weights[j]) * value
            down = above[j] + own * (value - cost)
            from_above[j] = both if both >= down else down
            came[j] = _BOTH if both >= down else _DOWN
            across[j] = column_weights[j] * (value - cost)
        previous[0] = left = float32(_UNREACHABLE)
        for j in range(n_columns):  # The only loop in which a cell waits for its neighbour.
            left += across[j]
            above[j] = left = left if left > from_above[j] else from_above[j]
        for j in range(n_columns):
            came[j] = _ACROSS if above[j] > from_above[j] else came[j]
    for j in range(n_columns):
        weight += column_weights[j]
    return previous[n_columns] / weight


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
def _compare(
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
def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    summed, weight = 0.0, 0.0
    for n in range(len(weights)):
        summed += values[n] * weights[n]
        weight += weights[n]
    return summed / weight


@kernel
def _weakest_stretch(
    steps: np.ndarray, similarity: np.ndarray, weights: np.ndarray, share: float
) -> float:
    """Return the path's lowest mean similarity over a run of columns with `share` of the weight."""
    longest = steps.shape[0] + steps.shape[1]
    rows, columns = np.empty(longest, np.int64), np.empty(longest, np.int64)
    best = np.full(len(weights), _UNREACHABLE, np.float32)
    for step in range(trace_back(steps, rows, columns)):
        best[columns[step]] = max(best[columns[step]], similarity[rows[step], columns[step]])
    needed = 0.0
    for j in range(len(weights)):
        needed += share * weights[j]
    weakest, summed, weight, first = -_UNREACHABLE, 0.0, 0.0, 0
    for j in range(len(weights)):
        summed, weight = summed + weights[j] * best[j], weight + weights[j]
        while weight - weights[first] >= needed:
            summed, weight = summed - weights[first] * best[first], weight - weights[first]
            first += 1
        if weight >= needed:
            weakest = min(weakest, summed / weight)
    return weakest


@kernel
def match(
    tests: np.ndarray,
    test_common: np.ndarray,
    test_weights: np.ndarray,
    test_spans: np.ndarray,
    model: np.ndarray,
    model_common: np.ndarray,
    model_weights: np.ndarray,
    take_offsets: np.ndarray,
    floor: float,
    penalty: float,
    out: np.ndarray,
) -> None:
    """Compare the tests at `test_spans` with a model, whose frames past its takes have no order.

    A row of `out` gets: how well the model's frames cover the test's; how well the test's cover
    a take's, on average; the `warp` score of each take; and the weakest stretch of each.
    """
    n_takes = len(take_offsets) - 1
    for n in range(len(test_spans)):
        start, end = test_spans[n, 0], test_spans[n, 1]
        test, common, weights = tests[start:end], test_common[start:end], test_weights[start:end]
        test_best = np.full(end - start, _UNREACHABLE, np.float32)
        out[n, 1] = 0
        first, take = 0, 0
        while first < len(model):
            last = (
                take_offsets[take + 1] if take < n_takes else min(first + _FREE_BLOCK, len(model))
            )
            model_best = np.full(last - first, _UNREACHABLE, np.float32)
            similarity = _compare(
                test, common, model[first:last], model_common[first:last], test_best, model_best
            )
            if take < n_takes:
                steps = np.empty(similarity.shape, np.uint8)
                take_weights = model_weights[first:last]
                out[n, 1] += _weighted_mean(model_best, take_weights) / n_takes
                out[n, 2 + take] = warp(similarity, weights, take_weights, floor, penalty, steps)
                out[n, 2 + n_takes + take] = _weakest_stretch(
                    steps, similarity, take_weights, _STRETCH
                )
            first, take = last, take + 1
        out[n, 0] = _weighted_mean(test_best, weights)
