"""Find where a phrase lies in a longer recording, by subsequence DTW (Mueller 2007, section 4.4).

This only proposes places, from the words alone. Each is then cut out and scored like any attempt,
so that its level and its mean spectrum are its own and not those of what surrounds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._audio.spectra import band_energies
from sklearn_tdsv._base.batches import offsets_of, unit_rows
from sklearn_tdsv._base.jit import kernel
from sklearn_tdsv._template.codebook import commonness
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.kernels import UNREACHABLE, advance, similarities, trace_back
from sklearn_tdsv._template.learned_features import LearnedFeatures
from sklearn_tdsv._template.matching import Takes
from sklearn_tdsv._template.trajectories import LOOK_AHEAD, LOOK_BACK

LEAST_SCORE = 0.05  # Of a place that is worth scoring.
# A path sums its similarities. With this added to each, even a poor match gains by its length.
_BONUS = 0.1
_FLOOR, _PENALTY = -0.25, 0.06
# A match may last this many times as long as a take, plus this many frames of pause.
_MOST_STRETCH, _MOST_PAUSE = 2.5, 50
_MARGIN_FRAMES = 12  # How far to go on through a pause.
_PAUSE_DB = 6


class Frames(NamedTuple):
    """Frames of speech and pauses alike: phrase vectors, commonness, weights and dB levels."""

    vectors: np.ndarray
    commonness: np.ndarray
    weights: np.ndarray
    levels: np.ndarray

    def take(self, rows: slice) -> Frames:
        """Select a run of frames."""
        return Frames(*(own[rows] for own in self))


class Scanner(NamedTuple):
    """A fitted front end, run so that each frame depends only on the audio near it."""

    features: LearnedFeatures
    codebook: CodebookNormalizer | None

    @property
    def step(self) -> int:
        """Samples from one frame to the next."""
        return 2 * self.features.analyser_.framing.step

    @property
    def context(self) -> tuple[int, int]:
        """Samples that `frames` needs before and after those that it describes."""
        framing = self.features.analyser_.framing
        return LOOK_BACK * framing.step, LOOK_AHEAD * framing.step + framing.length

    def frames(self, samples: np.ndarray) -> Frames:
        """Describe the samples that lie between their `context`."""
        analyser = self.features.analyser_
        n_frames = -(-(len(samples) - sum(self.context)) // self.step)
        energies = band_energies(samples, analyser.framing, analyser.bank)
        trajectories, weights, levels = analyser.running_trajectories(energies, n_frames)
        vectors = unit_rows((trajectories - self.features.mean_) @ self.features.phrase_projection_)
        if self.codebook is None:
            return Frames(vectors, np.zeros_like(weights), weights, levels)
        return Frames(vectors, commonness(vectors, self.codebook.phrase_codes_), weights, levels)

    def whole(self, samples: np.ndarray) -> Frames:
        """Describe a recording that has silence around it."""
        before, after = (np.zeros(own, np.float32) for own in self.context)
        return self.frames(np.concatenate([before, samples, after]))


@kernel
def _follow(
    frames: tuple, takes: tuple, offsets: np.ndarray, totals: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Return each take's best score on a path that ends at each frame, as (takes, frames).

    `totals` carries the paths from call to call. `steps` is scratch; it ends as the last take's.
    """
    n_frames = len(frames[2])
    ends = np.empty((len(offsets) - 1, n_frames), np.float32)
    unused = np.zeros(max(n_frames, len(steps) // n_frames), np.float32)
    for k in range(len(ends)):
        take = slice(offsets[k], offsets[k + 1])
        weights = takes[2][take]
        table = similarities(frames[0], frames[1], takes[0][take], takes[1][take], unused, unused)
        own, came = totals[take.start + k : take.stop + k + 1], steps[: table.size]
        advance(
            table,
            frames[2],
            weights,
            _FLOOR,
            _PENALTY,
            came.reshape(table.shape),
            own,
            0.0,
            ends[k],
        )
        scale = 0.5 / weights.sum()
        for t in range(n_frames):
            ends[k, t] *= scale
    return ends


class Search:
    """The takes of some people, followed through frames that arrive in order."""

    def __init__(self, people: Sequence[Takes]) -> None:
        takes = [
            (
                own.phrase.vectors[a:b],
                own.phrase.commonness[a:b] - np.float32(2 * _BONUS),
                own.weights[a:b],
            )
            for own in people
            for a, b in zip(own.offsets[:-1], own.offsets[1:], strict=True)
        ]
        self._takes, self._joined = takes, tuple(map(np.concatenate, zip(*takes, strict=True)))
        self._offsets = offsets_of([weights for *_, weights in takes])
        self._longest = int(np.diff(self._offsets).max())
        self._firsts = offsets_of([own.offsets[1:] for own in people])
        self.restart()

    @property
    def reach(self) -> int:
        """The most frames that a place spans."""
        return int(_MOST_STRETCH * self._longest) + _MOST_PAUSE

    def restart(self) -> None:
        """Forget the frames so far."""
        self._totals = np.full(self._offsets[-1] + len(self._takes), UNREACHABLE, np.float32)

    def follow(self, frames: Frames) -> np.ndarray:
        """Score a place that ends at each of the next frames, as (people, frames)."""
        steps = np.empty(len(frames.weights) * self._longest, np.uint8)
        ends = _follow(frames[:3], self._joined, self._offsets, self._totals, steps)
        return np.maximum.reduceat(ends, self._firsts[:-1])

    def start_of(self, person: int, frames: Frames, last: int) -> int:
        """Return the first frame of the best place that ends at the `last`."""
        first = max(last + 1 - self.reach, 0)
        window, found = frames.take(slice(first, last + 1))[:3], []
        for take in self._takes[self._firsts[person] : self._firsts[person + 1]]:
            steps = np.empty((last + 1 - first, n_frames := len(take[2])), np.uint8)
            totals = np.full(n_frames + 1, UNREACHABLE, np.float32)
            score = _follow(window, take, np.array([0, n_frames]), totals, steps.ravel())[0, -1]
            path = np.empty((2, sum(steps.shape)), np.int64)
            found.append((score, path[0, trace_back(steps, path[0], path[1]) - 1]))
        return first + int(max(found)[1])


def _outwards(levels: np.ndarray, reach: int) -> int:
    """Count the frames to the nearest dip, and on through any pause that begins there."""
    dip = int(levels[:reach].argmin())
    is_pause = levels[dip : dip + _MARGIN_FRAMES] < levels[dip] + _PAUSE_DB
    return dip + (len(is_pause) if is_pause.all() else int(is_pause.argmin())) - 1


def widened(frames: Frames, first: int, last: int, reach: int = 4) -> tuple[int, int]:
    """Move both ends of a place out to a dip within `reach`, as a word begins and ends faintly."""
    return first - _outwards(frames.levels[first::-1], reach), last + _outwards(
        frames.levels[last:], reach
    )


def find_places(search: Search, frames: Frames) -> list[tuple[float, int, int]]:
    """Return the score, first and last frame of each place for one person, best first."""
    search.restart()
    scores = search.follow(frames)[0]
    places: list[tuple[float, int, int]] = []
    while scores[last := int(scores.argmax())] >= LEAST_SCORE:
        first = search.start_of(0, frames, last)
        if all(min(last, end) - max(first, start) < (last - first) / 4 for _, start, end in places):
            places.append((float(scores[last]), first, last))
        scores[first : last + 1 + (last - first) // 2] = -np.inf
    return places
