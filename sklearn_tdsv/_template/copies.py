"""Recognise a recorded sound that two recordings share.

Where it is about as loud as the speech it would match by itself, and no correction of a score can
tell it from the owner. Played alone it is all found in the takes, where it was fainter, while
their speech is not found in it.
"""

from statistics import median
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._template.matching import MEASURES, Template, Tests

_BEST_COVERED, _MAY_BE_COPY = MEASURES.index("test_covered_best"), 0.25
_LOUD = 0.75  # The weight of a frame 7 dB below the loudest.
_ALIKE = 0.82  # A cosine that frames of two takes seldom reach, unless the voice is very steady.
# A copied run of frames lies ten times nearer its match than the take's frames do on average.
_RUN, _NEARER = 4, 0.1
# The distance from test to take, divided by that from take to test, is near 1 for an owner. Below
# this, the test is only a part of the take.
_CONTAINED = 0.82
_RAISED = 0.15  # In weight: 4.5 dB.


class Overlap(NamedTuple):
    """How a test and a take lie in each other.

    `run` is the best mean cosine over a few frames in a row, and `rise` how much more they weigh in
    the test. Of the loud frames, `test_best` is the best cosine that the test's find and
    `take_worst` the worst that the take's find. `test_mean` and `take_mean` are their means.
    """

    run: float
    rise: float
    test_best: float
    take_worst: float
    test_mean: float
    take_mean: float

    @property
    def shares_a_loud_sound(self) -> bool:
        """Whether the test copies part of the take, but not all."""
        is_copied = 1 - self.run < _NEARER * (1 - self.take_mean)
        return is_copied and self.test_best > _ALIKE > self.take_worst


@kernel
def _overlap(cosines: np.ndarray, weights: np.ndarray, take_weights: np.ndarray) -> tuple:
    run, row, column, test_best, test_mean, test_weight = -1.0, 0, 0, -1.0, 0.0, 1e-9
    covered = np.full(len(take_weights), -1, np.float32)
    for i in range(len(weights)):
        nearest = -1.0
        for j in range(len(covered)):
            nearest, covered[j] = max(nearest, cosines[i, j]), max(covered[j], cosines[i, j])
        test_best = max(test_best, nearest) if weights[i] > _LOUD else test_best
        test_mean += nearest * weights[i] ** 4
        test_weight += weights[i] ** 4
        if i + _RUN <= len(weights):
            for j in range(len(covered) - _RUN + 1):
                mean = 0.0
                for n in range(_RUN):
                    mean += cosines[i + n, j + n] / _RUN
                if mean > run:
                    run, row, column = mean, i, j
    rise, take_worst, take_mean, take_weight = 0.0, 1.0, 0.0, 1e-9
    for n in range(_RUN if run > -1 else 0):
        rise += (weights[row + n] - take_weights[column + n]) / _RUN
    for j in range(len(covered)):
        take_worst = min(take_worst, covered[j]) if take_weights[j] > _LOUD else take_worst
        take_mean += covered[j] * take_weights[j] ** 4
        take_weight += take_weights[j] ** 4
    return run, rise, test_best, take_worst, test_mean / test_weight, take_mean / take_weight


def overlap(
    test: np.ndarray, weights: np.ndarray, take: np.ndarray, take_weights: np.ndarray
) -> Overlap:
    """Compare two runs of unit vectors."""
    return Overlap(*_overlap(test @ take.T, weights, take_weights))


def find_copies(
    model: Template, tests: Tests, chosen: np.ndarray, found: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tell which tests share a loud sound with a take, and which hold only a part of the takes.

    The second is a margin, positive where they do. Only tests whose `MEASURES` leave it possible
    are looked at.
    """
    takes, forward = model.takes, tests.forward
    shares, margins = np.zeros(len(chosen), bool), np.zeros(len(chosen))
    for n in np.flatnonzero(found[:, _BEST_COVERED] > _MAY_BE_COPY):
        frames = slice(*tests.spans[chosen[n]])
        test = forward.voice.vectors[frames], forward.weights[frames]
        each = [
            overlap(*test, takes.voice.vectors[own], takes.weights[own])
            for own in map(slice, takes.offsets[:-1], takes.offsets[1:], strict=True)
        ]
        # A whole take played again is the owner's phrase, whatever else it holds.
        if all(own.take_worst <= _ALIKE for own in each):
            shares[n], likest = any(own.shares_a_loud_sound for own in each), max(each)
            ratio = median((1.01 - own.test_mean) / (1.01 - own.take_mean) for own in each)
            margins[n] = max(_CONTAINED - ratio, min(likest.run - _ALIKE, likest.rise - _RAISED))
    return shares, margins
