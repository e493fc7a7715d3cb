"""A speaker model for frames that tell the words, such as Whisper's."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sklearn_tdsv._base.batches import unit_rows
from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance, fingerprint, takes_among, thinned
from sklearn_tdsv._base.validation import INPUT_ATTRIBUTES, check_stored_array
from sklearn_tdsv._template.matching import MAX_FRAMES, NO_MATCH
from sklearn_tdsv._template.measures import worst_on_path

_MEAN_REMOVED = 0.5  # An utterance's mean is partly its channel, and partly its words.
# Takes that agree closely come from a steady voice, whose wrong phrases also score high.
_USUAL_AGREEMENT, _AGREEMENT_BOUNDS, _AGREEMENT_SHARE = 0.6, (0.45, 0.8), 0.3
_MOST_COMPARED = 6  # Takes, with each other.
_LOG_ODDS = 40  # For one unit of cosine, where this evidence is added to `TemplateScorer`'s.


class _Frames(NamedTuple):
    vectors: np.ndarray
    weights: np.ndarray


def _compare(test: _Frames, take: _Frames) -> tuple[float, float]:
    return worst_on_path(test.vectors @ take.vectors.T, test.weights, take.weights)


class WarpScorer(SpeakerModel):
    """Align an attempt with each take, and score the stretch that matches worst.

    A mean over the phrase hides one wrong word, and the worst stretch does not. It takes any
    frames, and suits those of `WhisperFeatures`. Each feature is standardised by the background.
    `score_parts` gives two cosines, each from the best take:

    worst
        The worst 100 ms or so of the take and of the attempt, averaged. It is the score.
    mean
        That of all the loud frames.

    Parameters
    ----------
    near_misses : (float, float, float), default=None
        The scores that 30%, 3% and 0.3% of near misses exceed, if you have measured them. A
        verifier's bar for the words is then never lower.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    mean_, scale_ : ndarray of shape (n_features,)
    n_features_in_ : int

    Examples
    --------
    >>> a, b, c = np.eye(3)[:, None].repeat(10, axis=1)
    >>> scorer = WarpScorer().fit_background([a, b, c]).enroll([np.r_[a, b, a]], ["alice"])
    >>> scorer.transform([np.r_[a, b, b, a], np.r_[a, c, a]]).ravel() > 0.5
    array([ True, False])
    """

    _parameter_constraints: dict = {"near_misses": ["array-like", None]}
    part_names = ("worst", "mean")
    stored_attributes = ("mean_", "scale_", *INPUT_ATTRIBUTES)
    no_speech_score = NO_MATCH
    allows_for_enrollment_size = True

    def __init__(self, near_misses: Any = None) -> None:
        self.near_misses = near_misses

    def learn_background(self, data: list[Utterance], speakers: np.ndarray | None) -> None:
        """Find the mean and the spread of each feature."""
        n_frames = sum(map(len, data))
        mean = sum(own.frames.sum(axis=0, dtype=float) for own in data) / n_frames
        variance = sum(np.square(own.frames - mean).sum(axis=0) for own in data) / n_frames
        self.mean_ = np.asarray(mean, np.float32)
        self.scale_ = np.sqrt(np.where(variance > 1e-12, variance, 1)).astype(np.float32)
        self.restore()

    def restore(self) -> None:
        """Check the mean and the spread, and derive their fingerprint."""
        for own in (self.mean_, self.scale_):
            check_stored_array(own, self.n_features_in_)
        self.fingerprint_ = fingerprint(self.mean_, self.scale_)

    def keep_for_enrollment(self, utterance: Utterance) -> Utterance:
        """Drop the columns, and all but one frame of free speech."""
        utterance = replace(utterance, columns={})
        return thinned(utterance, len(utterance)) if utterance.free_speech else utterance

    def make_model(self, utterances: list[Utterance]) -> tuple[list[_Frames], float]:
        """Keep the takes, and what their agreement takes off a score."""
        takes = list(map(self._standardized, takes_among(utterances)))
        pairs = [_compare(*own)[1] for own in combinations(takes[:_MOST_COMPARED], 2)]
        agreement = np.clip(np.mean(pairs or _USUAL_AGREEMENT), *_AGREEMENT_BOUNDS)
        return takes, _AGREEMENT_SHARE * float(agreement - _USUAL_AGREEMENT)

    def check_input(self, X: Any, *, reset: bool) -> list[Utterance]:
        """Refuse a phrase so long that aligning it would take minutes."""
        utterances = super().check_input(X, reset=reset)
        for position, own in enumerate(utterances):
            if len(own) > 2 * MAX_FRAMES and not (reset or own.free_speech):
                raise UtteranceError(
                    position, f"has over {2 * MAX_FRAMES} frames, a phrase's limit"
                )
        return utterances

    def score_claims(
        self,
        data: list[Utterance],
        labels: list[Any],
        utterance_of: np.ndarray,
        label_of: np.ndarray,
    ) -> np.ndarray:
        """Compare each claimed model's takes with the utterance."""
        tests = {at: self._standardized(data[at]) for at in np.unique(utterance_of).tolist()}
        parts = np.empty((len(label_of), 2))
        for row, (n, at) in enumerate(zip(label_of.tolist(), utterance_of.tolist(), strict=True)):
            takes, offset = self.models_[labels[n]]
            parts[row] = np.max([_compare(tests[at], own) for own in takes], axis=0) - offset
        return parts

    def evidence(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Take the mean for the voice, and the worst stretch for the words."""
        return {"voice": parts["mean"], "phrase": _LOG_ODDS * parts["worst"]}

    def known_tails(self) -> dict[str, np.ndarray]:
        """Give the tail of near misses, if it was measured."""
        if self.near_misses is None:
            return {}
        if np.shape(self.near_misses) != (3,) or not (np.diff(self.near_misses) > 0).all():
            raise ValueError(f"near_misses must be three rising scores, not {self.near_misses}.")
        return {"phrase": _LOG_ODDS * np.array(self.near_misses, float)}

    def _standardized(self, utterance: Utterance) -> _Frames:
        weights = np.ones(len(utterance)) if utterance.weights is None else utterance.weights
        frames, weights = utterance.frames.astype(np.float32), weights.astype(np.float32)
        frames = (frames - self.mean_) / self.scale_
        return _Frames(
            unit_rows(frames - _MEAN_REMOVED * weights @ frames / weights.sum()), weights
        )
