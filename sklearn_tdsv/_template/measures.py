"""All that is measured between an attempt and a take, or on one of them alone.

A mean over the whole phrase hides one wrong word, and is lifted by any sound that both recordings
share. So the same similarities are also read over their worst stretch, and over the loud and the
faint frames apart. Saved networks depend on every constant here.
"""

import numpy as np
from numba import float32

from sklearn_tdsv._base.elementary import exp
from sklearn_tdsv._base.jit import helper, kernel
from sklearn_tdsv._template.kernels import (
    FLOOR,
    PENALTY,
    UNREACHABLE,
    similarities,
    trace_back,
    warp,
    weighted_mean,
)

# How near the frames of one side lie to the nearest of the other side, in the voice space.
_COVERAGE = ("covered", "covered_loud", "covered_best", "covered_worst", "covered_worst_loud")
TEST_COVERAGE = tuple(f"test_{name}" for name in _COVERAGE)
PAIR_MEASURES = (
    *(f"take_{name}" for name in _COVERAGE),
    *(f"{space}_{name}" for space in ("voice", "phrase") for name in ("warp", "loud", "faint")),
    "voice_worst_stretch",
    "phrase_worst_sound",
    "phrase_worst_word",
    "phrase_worst_third",
    "phrase_worst_in_test",
    "backward_warp",
)
CONDITIONS = (
    *(f"{space}_commonness{part}" for part in ("", "_loud") for space in ("voice", "phrase")),
    *("brevity", "loud_share", "level", "decay", "steadiness"),
)
_N_CONDITIONS = len(CONDITIONS)
_FAINT, _LOUD = 0.62, 0.87  # Frame weights: 11 dB and 4 dB below the loudest speech.
_SHARPNESS = 12.0  # Of the soft maximum and minimum.
_SOUND, _STRETCH, _WORD = 5.0, 8.0, 12.0  # Summed weights: 100 to 240 ms of loud speech.


@helper
def _loud_weights(weights: np.ndarray) -> np.ndarray:
    loud = np.empty(len(weights), np.float32)
    for n in range(len(weights)):
        loud[n] = min(max((weights[n] - _FAINT) / (_LOUD - _FAINT), 1e-3), 1)
    return loud


@kernel
def _soft_extreme(values: np.ndarray, weights: np.ndarray, sharpness: float) -> float:
    summed, weight = float32(0), float32(0)
    for n in range(len(weights)):
        summed += weights[n] * exp(
            float32(sharpness) * min(max(values[n], float32(-2)), float32(2))
        )
        weight += weights[n]
    return np.log(summed / weight) / sharpness


@kernel
def _coverage(nearest: np.ndarray, weights: np.ndarray, loud: np.ndarray, out: np.ndarray) -> None:
    out[0], out[1] = weighted_mean(nearest, weights), weighted_mean(nearest, loud)
    out[2] = _soft_extreme(nearest, weights, _SHARPNESS)
    out[3] = _soft_extreme(nearest, weights, -_SHARPNESS)
    out[4] = _soft_extreme(nearest, loud, -_SHARPNESS)


@kernel
def worst_stretch(values: np.ndarray, weights: np.ndarray, needed: float) -> float:
    """Return the lowest mean over a shortest run with the `needed` weight, or else over all."""
    worst, summed, weight, first = -UNREACHABLE, 0.0, 0.0, 0
    for n in range(len(weights)):
        summed, weight = summed + weights[n] * values[n], weight + weights[n]
        while first < n and weight - weights[first] >= needed:
            summed, weight = summed - weights[first] * values[first], weight - weights[first]
            first += 1
        if weight >= needed or (n == len(weights) - 1 and not first):
            worst = min(worst, summed / weight)
    return worst


@kernel
def _align(
    similarity: np.ndarray,
    weights: np.ndarray,
    loud: np.ndarray,
    take_weights: np.ndarray,
    take_loud: np.ndarray,
    along: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the warp score, and its loud and faint parts.

    `along` gets each frame's mean similarity on the path: the test's frames, then the take's.
    """
    n_rows, steps = len(weights), np.empty(similarity.shape, np.uint8)
    out[0] = warp(similarity, weights, take_weights, FLOOR, PENALTY, steps)
    rows, columns = np.empty(len(along), np.int64), np.empty(len(along), np.int64)
    counts = np.zeros(len(along), np.float32)
    for n in range(len(along)):
        along[n] = 0
    for step in range(trace_back(steps, rows, columns)):
        for frame in (rows[step], n_rows + columns[step]):
            along[frame] += similarity[rows[step], columns[step]]
            counts[frame] += 1
    faint = np.empty(len(along), np.float32)
    for n in range(len(along)):
        along[n] /= max(counts[n], float32(1))
        if n < n_rows:
            faint[n] = weights[n] * (1.001 - loud[n])
        else:
            faint[n] = take_weights[n - n_rows] * (1.001 - take_loud[n - n_rows])
    test, take = along[:n_rows], along[n_rows:]
    out[1] = (weighted_mean(test, loud) + weighted_mean(take, take_loud)) / 2
    out[2] = (weighted_mean(test, faint[:n_rows]) + weighted_mean(take, faint[n_rows:])) / 2


@kernel
def worst_on_path(
    similarity: np.ndarray, weights: np.ndarray, take_weights: np.ndarray
) -> tuple[float, float]:
    """Warp a test to a take; return the mean of their worst sounds, and that of the loud frames."""
    loud, n_rows = _loud_weights(weights), len(weights)
    along, found = np.empty(n_rows + len(take_weights), np.float32), np.empty(3)
    _align(similarity, weights, loud, take_weights, _loud_weights(take_weights), along, found)
    in_take = worst_stretch(along[n_rows:], take_weights, _SOUND)
    return (in_take + worst_stretch(along[:n_rows], loud, 0.6 * _SOUND)) / 2, found[1]


@kernel
def describe(speech: tuple, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `CONDITIONS` and the mean voice vector of each utterance; see `measure`.

    Noise raises the level of an utterance, a room slows its decay, and a channel steadies it.
    """
    out = np.empty((len(offsets) - 1, _N_CONDITIONS))
    means = np.zeros((len(out), speech[0].shape[1]), np.float32)
    for n in range(len(out)):
        frames = slice(offsets[n], offsets[n + 1])
        vectors, own, mean = speech[0][frames], speech[4][frames], means[n]
        loud, weight, falls = _loud_weights(own), own.sum(), 0.0
        for t in range(len(own)):
            falls += max(own[max(t - 1, 0)] - own[t], 0) ** 2
            vector, share = vectors[t], own[t] / weight
            for d in range(len(mean)):
                mean[d] += share * vector[d]
        for at, weights in enumerate((own, loud)):
            out[n, 2 * at] = weighted_mean(speech[1][frames], weights)
            out[n, 2 * at + 1] = weighted_mean(speech[3][frames], weights)
        out[n, 4], out[n, 5] = 1 / np.sqrt(weight), loud.sum() / weight
        out[n, 6], out[n, 7] = weight / len(own), np.sqrt(falls / len(own))
        out[n, 8] = np.dot(mean, mean)
    return out, means


@kernel
def measure(
    tests: tuple,
    backward: tuple,
    spans: np.ndarray,
    takes: tuple,
    take_offsets: np.ndarray,
    coverage: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Compare the tests at `spans` with a model's takes.

    `tests` and `takes` hold voice vectors and their commonness, the same for the phrase, and the
    weights; `backward` holds the last three of these for all the tests reversed. `coverage` gets
    each test's `TEST_COVERAGE`, and `pairs` the `PAIR_MEASURES` of each test and take.
    """
    all_loud = _loud_weights(takes[4])
    for n in range(len(spans)):
        test = slice(spans[n, 0], spans[n, 1])
        mirror = slice(len(tests[4]) - spans[n, 1], len(tests[4]) - spans[n, 0])
        weights = tests[4][test]
        loud, n_rows = _loud_weights(weights), len(weights)
        nearest, unused = np.full(n_rows, UNREACHABLE, np.float32), np.zeros(n_rows, np.float32)
        for k in range(len(take_offsets) - 1):
            take, out = slice(take_offsets[k], take_offsets[k + 1]), pairs[n, k]
            own, own_loud = takes[4][take], all_loud[take]
            own_nearest = np.full(len(own), UNREACHABLE, np.float32)
            along = np.empty(n_rows + len(own), np.float32)
            table = similarities(
                tests[0][test], tests[1][test], takes[0][take], takes[1][take], nearest, own_nearest
            )
            _coverage(own_nearest, own, own_loud, out)
            _align(table, weights, loud, own, own_loud, along, out[5:])
            out[11] = worst_stretch(along[n_rows:], own, _STRETCH)

            phrase, common = takes[2][take], takes[3][take]
            table = similarities(
                tests[2][test], tests[3][test], phrase, common, unused, own_nearest
            )
            _align(table, weights, loud, own, own_loud, along, out[8:])
            out[12] = worst_stretch(along[n_rows:], own, _SOUND)
            out[13] = worst_stretch(along[n_rows:], own, _WORD)
            out[14] = worst_stretch(along[n_rows:], own, 0.3 * own.sum())
            # An attempt's faint frames may be noise, which no take can match.
            out[15] = worst_stretch(along[:n_rows], loud, _SOUND)

            table = similarities(
                backward[0][mirror], backward[1][mirror], phrase, common, unused, own_nearest
            )
            steps = np.empty(table.shape, np.uint8)
            out[16] = warp(table, backward[2][mirror], own, FLOOR, PENALTY, steps)
        _coverage(nearest, weights, loud, coverage[n])
