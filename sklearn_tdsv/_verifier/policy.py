"""From calibrated evidence to a decision. Only this step knows the false accept rate."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

NO_SPEECH = -100.0  # The evidence of a recording with no speech; any other is higher.
# The most evidence of an attempt that fails a check for a fault. A sixth of impostors reach it.
UNPROVEN = 1.0


@dataclass(frozen=True)
class Decision:
    """The answer to one attempt. ``bool(decision)`` is `accepted`.

    Attributes
    ----------
    accepted : bool
        Whether `score` reached `threshold`.
    score : float
        The weakest of the evidence. It does not depend on the false accept rate.
    threshold : float
        The verifier's `threshold_`, or a higher one if several people share the rate.
    reason : str
        "match", or what failed: "no match" (the voice, and perhaps the words too), "wrong phrase",
        "incomplete phrase", "backwards", "no speech" or "too noisy". It is for your logs: shown to
        whoever attempts, any but the last two would guide an impostor.
    evidence : dict of str to float
        "voice" and, if the engine checks the words, "phrase". Each is a standard normal deviate:
        1% of impostors reach a voice evidence of 2.33, and 0.1% reach 3.09.
    start, end : float or None
        Where the phrase was found, in seconds from the start of the recording or the stream.
        None if there is no speech, or the engine's front end does not tell.
    name : str or None
        Whom `listen` or `identify_decision` found. It is None from `verify`.
    """

    accepted: bool
    score: float
    threshold: float
    reason: str
    evidence: dict[str, float] = field(default_factory=dict, hash=False)
    start: float | None = None
    end: float | None = None
    name: str | None = None

    def __bool__(self) -> bool:
        return self.accepted


class Evidence(NamedTuple):
    """Calibrated evidence for some trials, by name, and why each would be rejected."""

    values: dict[str, np.ndarray]
    reasons: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """The weakest evidence of each trial, so that the voice never pays for a wrong word."""
        return np.minimum.reduce(list(self.values.values()))


def threshold_for(false_accept_rate: float) -> float:
    """Return the least score to accept. No rate lets in the average impostor, whose score is 0."""
    return max(-NormalDist().inv_cdf(false_accept_rate), 0.0)


def decide(evidence: Evidence, threshold: float, row: int, span: Iterable[float]) -> Decision:
    """Decide one trial, whose phrase was found in this span."""
    score = float(evidence.scores[row])
    reason = "match" if score >= threshold else str(evidence.reasons[row])
    values = {name: float(own[row]) for name, own in evidence.values.items()}
    start, end = (None if np.isnan(own) else round(float(own), 3) for own in span)
    return Decision(score >= threshold, score, threshold, reason, values, start, end)


def pick_one(
    evidence: Evidence, false_accept_rate: float, n_more: int = 0
) -> tuple[int | None, float]:
    """Return the trial to accept among one attempt's trials on many people, and the threshold.

    Each person with this phrase gives an impostor another chance, so they share the rate; so do
    `n_more` who are in no trial here.
    """
    scores = evidence.scores
    phrase = evidence.values.get("phrase", np.full(len(scores), np.inf))
    n_chances = max(1, int(np.sum(phrase >= threshold_for(false_accept_rate)))) + n_more
    threshold = threshold_for(false_accept_rate / n_chances)
    return int(scores.argmax()) if scores.max() >= threshold else None, threshold
