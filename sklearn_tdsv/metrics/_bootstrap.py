"""How sure an error rate is, by the bootstrap over speakers.

Trials of one speaker rise and fall together, so drawing trials would give far too narrow intervals.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state, check_scalar

from sklearn_tdsv.metrics._measures import eer

type Metric = Callable[[np.ndarray, np.ndarray], float]

# Fewer give so few different samples that an interval would look far surer than it is.
LEAST_SPEAKERS = 3


class Interval(NamedTuple):
    """A measure, and the range in which it would lie for other such speakers.

    Attributes
    ----------
    value, low, high : float
    """

    value: float
    low: float
    high: float


class Comparison(NamedTuple):
    """How two systems differ on the same trials.

    Attributes
    ----------
    difference : float
        The second system's measure less the first's.
    low, high : float
        Its confidence interval.
    p_value : float
        Two-sided: twice the share of draws on the rarer side of zero.
    """

    difference: float
    low: float
    high: float
    p_value: float


def draw_measures(
    y_true: Any, systems: list[Any], speakers: Any, metric: Metric, n_draws: int, random_state: Any
) -> np.ndarray:
    """Return the measure of each system on the same draws of speakers, as (draws, systems)."""
    check_scalar(n_draws, "n_draws", Integral, min_val=20)
    check_consistent_length(y_true, speakers, *systems)
    pairs = np.asarray(speakers, str)
    if pairs.shape[1:] not in ((), (2,)) or (pairs == "").any():
        raise ValueError("speakers must name the claimed and the real speaker of every trial.")
    names, codes = np.unique(pairs, return_inverse=True)
    if len(names) < LEAST_SPEAKERS:
        raise ValueError(f"A bootstrap needs three speakers, and better twenty; got {len(names)}.")
    claimed, real = codes.reshape(len(pairs), -1)[:, [0, -1]].T
    is_target, scores = np.asarray(y_true) == 1, np.array(systems, float)
    rng, found = check_random_state(random_state), []
    for counts in rng.multinomial(len(names), np.full(len(names), 1 / len(names)), n_draws):
        # A trial counts once for each pairing of its two speakers' copies.
        copies = counts[claimed] * np.where(claimed == real, 1, counts[real])
        drawn = np.repeat(is_target, copies)
        if 0 < drawn.sum() < len(drawn):
            found.append([metric(drawn, np.repeat(own, copies)) for own in scores])
    return np.array(found)


def _bounds(draws: np.ndarray, level: float) -> list[float]:
    check_scalar(level, "level", Real, min_val=0, max_val=1, include_boundaries="neither")
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist()


def confidence_interval(
    y_true: Any,
    y_score: Any,
    speakers: Any,
    *,
    metric: Metric = eer,
    level: float = 0.95,
    n_draws: int = 1000,
    random_state: Any = 0,
) -> Interval:
    """Compute a measure with its confidence interval, by drawing speakers with replacement.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.
    speakers : array-like of shape (n_trials, 2) or (n_trials,)
        Each trial's claimed and real speaker, such as `Protocol.speakers`; or the claimed alone.
    metric : callable, default=eer
        Any function of ``(y_true, y_score)``.
    level : float, default=0.95
        The share of draws that the interval holds.
    n_draws : int, default=1000
        Draws.
    random_state : int, RandomState or None, default=0
        Seeds them.

    Returns
    -------
    Interval
    """
    value = metric(y_true, y_score)
    draws = draw_measures(y_true, [y_score], speakers, metric, n_draws, random_state)
    return Interval(value, *_bounds(draws, level))


def paired_test(
    y_true: Any,
    first: Any,
    second: Any,
    speakers: Any,
    *,
    metric: Metric = eer,
    level: float = 0.95,
    n_draws: int = 1000,
    random_state: Any = 0,
) -> Comparison:
    """Test whether two systems differ, by measuring both on the same draws of speakers.

    That is far sharper than asking whether their own intervals overlap.

    Parameters
    ----------
    y_true : array-like of shape (n_trials,)
        Target flags.
    first, second : array-like of shape (n_trials,)
        The two systems' scores.
    speakers, metric, level, n_draws, random_state
        As for `confidence_interval`.

    Returns
    -------
    Comparison
    """
    difference = metric(y_true, second) - metric(y_true, first)
    draws = np.diff(draw_measures(y_true, [first, second], speakers, metric, n_draws, random_state))
    rarer = min(np.sum(draws <= 0), np.sum(draws >= 0))
    p_value = min(2 * (int(rarer) + 1) / (len(draws) + 1), 1.0)
    low, high = _bounds(draws, level)
    return Comparison(difference, low, high, p_value)
