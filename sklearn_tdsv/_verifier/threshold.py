"""Set a threshold from non-target scores alone, so that no repeated phrase is needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sklearn_tdsv._template.matching import NO_MATCH

FREE_SPEECH_WEIGHT = 1.0
_PRIOR_SPEAKERS = 30  # A background of this many speakers weighs as much as the reference.
_FEW_SPEAKERS = 12  # Below this, every tail is raised.
_WRONG_PHRASE_ALLOWANCE = 3  # Times the false accept rate; such a trial is the owner's own voice.
_SLIVER = 0.002  # The room under the threshold for scores that failed a higher bar.
LEAST_SCORES = 50


class Tail(NamedTuple):
    """The upper tail of some non-target scores, as the normal distribution that fits it."""

    location: float
    scale: float

    @classmethod
    def fit(cls, scores: np.ndarray, rate: float) -> "Tail":
        """Match two upper quantiles; the higher is `rate`'s if there are scores enough for it."""
        high = min(max(rate, min(5 / len(scores), 0.01)), 0.25)
        rates = np.array([min(10 * high, 0.5), high])
        (low_score, high_score), (low_z, high_z) = (
            np.quantile(scores, 1 - rates, method="higher"),
            -ndtri(rates),
        )
        scale = max((high_score - low_score) / (high_z - low_z), 1e-3)
        return cls(float(high_score - scale * high_z), float(scale))

    def passed_by(self, rate: float) -> float:
        """Return the score that this share of trials exceeds."""
        return float(self.location - self.scale * ndtri(rate))

    def towards(self, other: "Tail", share: float) -> "Tail":
        """Move part of the way to another tail."""
        return Tail(
            *(ours + share * (theirs - ours) for ours, theirs in zip(self, other, strict=True))
        )


class Calibration(NamedTuple):
    """The tail of each kind of trial that the threshold must keep out.

    Impostors who know the phrase have three: `known`, where the background has that phrase;
    `novel`, where it has not; and `fused`, which is `known` with a second utterance.
    """

    known: Tail
    novel: Tail
    fused: Tail
    wrong_phrase: Tail

    def phrase_threshold(self, false_accept_rate: float) -> float:
        """Return the least score that keeps out the owner saying something else."""
        return self.wrong_phrase.passed_by(min(_WRONG_PHRASE_ALLOWANCE * false_accept_rate, 0.5))

    def threshold(self, false_accept_rate: float) -> float:
        """Return the least score to accept."""
        return max(
            self.known.passed_by(false_accept_rate), self.phrase_threshold(false_accept_rate)
        )

    def final_scores(
        self, scores: np.ndarray, parts: np.ndarray, novelty: np.ndarray, rate: float
    ) -> np.ndarray:
        """Bring what must be rejected for other reasons under the one threshold.

        A novel phrase has a higher bar, and an incomplete or backwards one clears none. Such
        scores land just under the threshold, in their order, so that they still rank trials.
        """
        threshold = self.threshold(rate)
        bar = threshold + novelty * max(self.novel.passed_by(rate) - threshold, 0)
        doubt = parts[:, 2:].min(axis=1)
        scores = np.where(doubt < 0, np.minimum(scores, bar - _SLIVER + doubt / 100), scores)
        start = threshold - _SLIVER
        squeezed = start + _SLIVER * (scores - start) / (bar - start)
        return np.where(
            (start < scores) & (scores < bar), np.minimum(squeezed, threshold - 1e-9), scores
        )

    def fuse(self, scores: np.ndarray, free: np.ndarray, false_accept_rate: float) -> np.ndarray:
        """Add a second utterance's evidence, on a scale where the same threshold holds.

        The right voice in the second utterance cannot make up for wrong words in the first.
        """
        surprise = (scores + FREE_SPEECH_WEIGHT * free - self.fused.location) / self.fused.scale
        slack = self.threshold(false_accept_rate) - self.phrase_threshold(false_accept_rate)
        fused = np.minimum(self.known.location + self.known.scale * surprise, scores + slack)
        return np.where(np.minimum(scores, free) > NO_MATCH, fused, NO_MATCH)

    def moved_to(self, known: Tail, rate: float) -> "Calibration":
        """Use one tail for all phrases. The fused one follows, for both of its utterances."""
        shift = (known.passed_by(rate) - self.known.passed_by(rate)) * (1 + FREE_SPEECH_WEIGHT)
        fused = Tail(self.fused.location + shift, self.fused.scale)
        return self._replace(known=known, novel=known, fused=fused)

    def refitted(self, known: np.ndarray, wrong_phrase: np.ndarray, rate: float) -> "Calibration":
        """Take the tails from a user's own scores."""
        moved = self.moved_to(Tail.fit(known, rate), rate)
        if len(wrong_phrase) < LEAST_SCORES:
            return moved
        return moved._replace(wrong_phrase=Tail.fit(wrong_phrase, _WRONG_PHRASE_ALLOWANCE * rate))


# From held-out trials among 269 background speakers of WUW Corpus II and Speech Commands.
# `scripts/train_pretrained.py --reference` prints them.
REFERENCE = Calibration(
    Tail(-0.135, 0.074), Tail(-0.053, 0.086), Tail(-0.224, 0.093), Tail(-0.111, 0.082)
)


def estimate(scores: Sequence[np.ndarray], n_speakers: int, rate: float) -> Calibration:
    """Estimate the tails that new speakers will have, from scores in `Calibration`'s order.

    A small background may lack the close pairs of voices that set a tail, so a low one is pulled
    up towards the reference. A tail with no trials to go by is the reference's.
    """
    trust = n_speakers / (n_speakers + _PRIOR_SPEAKERS)

    def tail(own_scores: np.ndarray, reference: Tail, rate: float, trust: float) -> Tail:
        if len(own_scores) < LEAST_SCORES:
            return reference
        own = Tail.fit(own_scores, rate)
        return (
            reference.towards(own, trust)
            if own.passed_by(rate) < reference.passed_by(rate)
            else own
        )

    # The novel tail only ever raises the threshold, so it needs no pull.
    rates, trusts = (rate, rate, rate, _WRONG_PHRASE_ALLOWANCE * rate), (trust, 1, trust, trust)
    # A front end learned from a handful of voices leaves all others sounding alike.
    caution = 1.25 * max(0, 1 - n_speakers / _FEW_SPEAKERS)
    tails = map(tail, scores, REFERENCE, rates, trusts)
    calibration = Calibration(
        *(Tail(own.location + caution * own.scale, own.scale) for own in tails)
    )
    # With no phrase in common, every phrase is novel.
    return (
        calibration
        if len(scores[0]) >= LEAST_SCORES
        else calibration.moved_to(calibration.novel, rate)
    )
