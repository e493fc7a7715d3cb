"""Put each kind of evidence on one scale, from non-target scores alone.

The scale is the standard normal deviate: a score that a share p of non-targets exceeds becomes the
z that a standard normal variable exceeds with probability p. No false accept rate enters here.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from sklearn_tdsv._scores.engine import RawScores
from sklearn_tdsv._verifier.policy import UNPROVEN, Evidence

LEAST_SCORES = 50
_RATES = np.array([0.1, 0.01, 0.001])
_DEVIATES = -ndtri(_RATES)
_LEAST_IN_TAIL = 5  # Scores beyond a quantile, for it to be read and not extrapolated.
LOWEST_DEVIATE = -50.0
# Added takes come from more sessions than any that a tail was fitted on, and impostors gain from
# each. In deviates for each factor of e, as measured on telephone calls.
_GROWTH_COST = 0.1
# An estimate of a channel's lift falls short of the largest, and those let impostors in.
_COLOURATION_COST = 1.25
_ORDINARY_COLOURATION = 0.2  # Of speech from most microphones; for a tail that names none.
# On narrow-band speech an embedding's impostor scores differ from one corpus to the next, far more
# than a template's. So there a fusion may exceed its first model by only this many deviates.
_NARROWBAND_LEAD = 0.25
# A wrong phrase is in the owner's own voice, so this many times the rate of them may pass.
WRONG_PHRASE_ALLOWANCE = 3
# The kind of non-target trial that each evidence must keep out. "joint" is the voice in both
# utterances, and "first" is the voice by the first speaker model of a fusion alone.
KEEPS_OUT = dict.fromkeys(("voice", "joint", "first"), "impostor_known") | {
    "phrase": "wrong_phrase"
}


class Tail(NamedTuple):
    """The raw scores that 10%, 1% and 0.1% of non-targets exceed.

    `shifts` tells how far these rise for one unit of each condition, such as more takes. Only
    what exceeds the condition's entry in `origins` counts. "novelty" is no amount but a
    probability: that the whole of its shift applies.
    """

    quantiles: np.ndarray
    shifts: dict[str, np.ndarray]
    origins: dict[str, float] = {}

    def deviates(self, scores: np.ndarray, conditions: Mapping[str, np.ndarray]) -> np.ndarray:
        """Put raw scores on the common scale."""
        if "novelty" not in self.shifts:
            return self._along_quantiles(scores, conditions)
        # The share of non-targets above a score is the mean of both cases, by their probabilities.
        known, new = (
            log_ndtr(-self._along_quantiles(scores, {**conditions, "novelty": np.full(1, own)}))
            for own in (0.0, 1.0)
        )
        chance = np.clip(conditions["novelty"], 1e-9, 1 - 1e-9)
        mean = np.logaddexp(known + np.log1p(-chance), new + np.log(chance))
        return -ndtri_exp(np.minimum(mean, -1e-300))

    def _along_quantiles(
        self, scores: np.ndarray, conditions: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        quantiles = self.quantiles[:, None]
        for name, shift in self.shifts.items():
            quantiles = quantiles + shift[:, None] * np.maximum(
                conditions[name] - self.origins.get(name, 0), 0
            )
        low, middle, high = quantiles
        below, above = _DEVIATES[1] - _DEVIATES[0], _DEVIATES[2] - _DEVIATES[1]
        slope = np.where(scores > middle, above / (high - middle), below / (middle - low))
        return np.maximum(_DEVIATES[1] + slope * (scores - middle), LOWEST_DEVIATE)

    @property
    def plain(self) -> Tail:
        """The tail of a single word, with no allowance for any other condition."""
        rise = self.shifts.get("brevity", 0) * (1 - self.origins.get("brevity", 0))
        return Tail(self.quantiles + rise, {})

    def at_least(self, quantiles: np.ndarray | None) -> Tail:
        """Raise the tail to some quantiles, if there are any."""
        return (
            self
            if quantiles is None
            else self._replace(quantiles=np.maximum(self.quantiles, quantiles))
        )

    @property
    def spread(self) -> float:
        """The raw score of one deviate, below the 1% point."""
        return float((self.quantiles[1] - self.quantiles[0]) / (_DEVIATES[1] - _DEVIATES[0]))


type Calibration = dict[str, Tail]


def _tail_rates(evidence: str) -> np.ndarray:
    return _RATES * (WRONG_PHRASE_ALLOWANCE if evidence == "phrase" else 1)


def normal_quantiles(evidence: str, mean: float, spread: float) -> np.ndarray:
    """Return the quantiles of normally distributed scores."""
    return mean - spread * ndtri(_tail_rates(evidence))


def fit_quantiles(evidence: str, scores: np.ndarray) -> np.ndarray:
    """Read the quantiles off the scores. The highest is never below a normal tail's."""
    rates = _tail_rates(evidence)
    low, middle, high = np.quantile(scores, 1 - rates, method="higher")
    # A score at the threshold passes, so step over any ties, which a tree's scores are full of.
    tiny = 1e-6 * (np.ptp(scores) or 1)
    low, middle = low + tiny, max(middle + tiny, low + 2 * tiny)
    deviates = -ndtri(rates)
    normal = middle + (middle - low) * (deviates[2] - deviates[1]) / (deviates[1] - deviates[0])
    has_enough = len(scores) * rates[2] >= _LEAST_IN_TAIL
    return np.array([low, middle, max(normal, high + tiny) if has_enough else normal])


def check_calibration(calibration: Calibration) -> Calibration:
    """Refuse a calibration, read from a file, that does not rise with the score."""
    for quantiles, shifts, origins in calibration.values():
        rows = np.array([quantiles, *shifts.values()], float)
        is_sound = rows.shape[1:] == (3,) and np.isfinite([*rows.flat, *origins.values()]).all()
        if not (is_sound and (np.diff(rows[0]) > 0).all() and (np.diff(rows) >= 0).all()):
            raise ValueError("its calibration is not valid")
    return calibration


def calibrated(
    calibration: Calibration,
    raw: RawScores,
    conditions: Mapping[str, np.ndarray],
    is_repeat: np.ndarray | None = None,
) -> Evidence:
    """Calibrate an engine's scores; `is_repeat` is given with second utterances."""
    values: dict[str, np.ndarray] = {
        name: calibration[name].deviates(raw.evidence[name], conditions)
        for name in ("voice", "phrase")
        if name in raw.evidence
    }
    # Only the first model allows for a shared sound, which lifts the other models' scores too.
    lead = np.where(conditions.get("narrowband", 0), _NARROWBAND_LEAD, np.inf)
    lead = np.where(raw.shares_sound, 0, lead)
    if "first" in calibration and np.isfinite(lead).any():
        first = calibration["first"].deviates(raw.evidence["first"], conditions)
        values["voice"] = np.minimum(values["voice"], np.maximum(first + lead, UNPROVEN))
    usual = calibration["voice"].origins.get("colouration", _ORDINARY_COLOURATION)
    lift = _COLOURATION_COST * np.maximum(conditions.get("colouration", 0) - usual, 0)
    values["voice"] = values["voice"] - lift
    if is_repeat is not None:
        # The channel lifts both of the scores in this sum.
        joint = calibration["joint"].deviates(raw.evidence["joint"], conditions) - 2 * lift
        # Saying the pass-phrase again is no new evidence, and may only count against.
        values["voice"] = np.where(is_repeat, np.minimum(joint, values["voice"]), joint)
    values["voice"] = values["voice"] - _GROWTH_COST * conditions.get("growth", 0)
    # Other words fail the voice too, so the words are blamed only where the voice seems right.
    is_words = (values.get("phrase", np.inf) < values["voice"]) & (values["voice"] > _DEVIATES[0])
    reasons = np.full(len(is_words), "no match", object)
    for reason, applies in reversed([*raw.faults.items(), ("wrong phrase", True)]):
        reasons[is_words & applies] = reason
    return Evidence(values, reasons)


def best_of(deviates: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Lower the deviates of scores that were the best of several chances (Sidak 1967)."""
    lowered = np.minimum(ndtri_exp(chances * log_ndtr(deviates)), deviates)
    return np.where(chances > 1, np.maximum(lowered, LOWEST_DEVIATE), deviates)


def tail_of(name: str, raw: RawScores, kinds: np.ndarray) -> Tail | None:
    """Fit the tail of one kind of evidence, if enough trials give it."""
    scores = raw.evidence[name][kinds == KEEPS_OUT[name]] if name in raw.evidence else np.zeros(0)
    scores = scores[~np.isnan(scores)]
    return Tail(fit_quantiles(name, scores), {}) if len(scores) >= LEAST_SCORES else None


def shift_between(plain: Tail, raised: Tail, amount: float) -> np.ndarray:
    """Return how far one unit of a condition raises a tail; none lowers it."""
    return np.maximum.accumulate(np.maximum(raised.quantiles - plain.quantiles, 0)) / amount


def with_margin(tail: Tail, n_speakers: int) -> Tail:
    """Raise a tail by the standard error of a normal 1% point, estimated from so many speakers."""
    error = np.sqrt((1 + _DEVIATES[1] ** 2 / 2) / n_speakers)
    return tail._replace(quantiles=tail.quantiles + error * tail.spread)
