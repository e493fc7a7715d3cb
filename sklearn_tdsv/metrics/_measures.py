"""Measures of a verifier.

Every function takes ``(y_true, y_score)`` as scikit-learn's do: 1 or True marks a target trial,
and a higher score means likelier a target. A score equal to the threshold is accepted.
"""

from typing import Any

import numpy as np

from sklearn_tdsv.metrics._detection import Costs, SortedScores

SRE08 = Costs(p_target=0.01, c_miss=10, c_false_accept=1)
SRE10 = Costs(p_target=0.001, c_miss=1, c_false_accept=1)


def _flags(values: Any, name: str) -> np.ndarray:
    values = np.asarray(values)
    flags = values if values.dtype == bool else values == 1
    if values.ndim != 1 or (
        values.dtype != bool and not (flags | (values == 0) | (values == -1)).all()
    ):
        raise ValueError(
            f"{name} must be 1-D, with 1 or True for a target and 0 or False otherwise."
        )
    return flags


def _sorted(y_true: Any, y_score: Any) -> SortedScores:
    is_target, scores = _flags(y_true, "y_true"), np.asarray(y_score, float)
    if scores.shape != is_target.shape:
        raise ValueError(f"y_score has shape {scores.shape}, and y_true {is_target.shape}.")
    both = SortedScores(scores[is_target], scores[~is_target])
    for part, name in zip(both, ("target", "non-target"), strict=True):
        if not len(part):
            raise ValueError(f"y_true holds no {name} trial; both kinds are needed.")
        part.sort()
        if np.isnan(part[-1]):
            raise ValueError(f"y_score is NaN at position {np.isnan(scores).argmax()}.")
    return both


def _checked(costs: Costs) -> Costs:
    costs = Costs(*costs)
    if not (0 < costs.p_target < 1 and costs.c_miss > 0 and costs.c_false_accept > 0):
        raise ValueError(f"costs needs 0 < p_target < 1 and positive costs, not {costs}.")
    return costs


def eer(y_true: Any, y_score: Any, *, convex_hull: bool = False) -> float:
    """Compute the equal error rate.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.
    convex_hull : bool, default=False
        Read it off the ROC's convex hull, as BOSARIS does, which gives a little less. By default
        neighbouring ROC points are joined by straight lines.

    Returns
    -------
    float
        A fraction, not a percentage.

    Examples
    --------
    >>> eer([1, 1, 0, 0], [3.0, 1.0, 2.0, 0.0])
    0.5
    """
    scores = _sorted(y_true, y_score)
    if not convex_hull:
        return scores.equal_error()[0]
    miss, false_accept = scores.hull()
    return float(np.interp(0, miss - false_accept, miss))


def eer_threshold(y_true: Any, y_score: Any) -> float:
    """Find the lowest score at which misses are no rarer than false accepts.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.

    Returns
    -------
    float
    """
    return _sorted(y_true, y_score).equal_error()[1]


def min_dcf(y_true: Any, y_score: Any, costs: Costs = SRE08) -> float:
    """Compute the normalised detection cost at the best threshold.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.
    costs : Costs, default=SRE08
        The prior and costs.

    Returns
    -------
    float
        1 is the cost of deciding without listening.
    """
    return _sorted(y_true, y_score).min_dcf(_checked(costs))


def actual_dcf(y_true: Any, y_score: Any, costs: Costs = SRE08) -> float:
    """Compute the normalised detection cost at the Bayes threshold.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags, and calibrated natural log-likelihood ratios.
    costs : Costs, default=SRE08
        The prior and costs.

    Returns
    -------
    float
    """
    return _sorted(y_true, y_score).actual_dcf(_checked(costs))


def cllr(y_true: Any, y_score: Any) -> float:
    """Compute the log-likelihood-ratio cost.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags, and calibrated natural log-likelihood ratios.

    Returns
    -------
    float
        In bits; 1 is the cost of always answering 0.
    """
    return _sorted(y_true, y_score).cllr()


def min_cllr(y_true: Any, y_score: Any) -> float:
    """Compute `cllr` after the best calibration that keeps the order of the scores.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.

    Returns
    -------
    float
    """
    return _sorted(y_true, y_score).min_cllr()


def summary(y_true: Any, y_score: Any) -> dict[str, float]:
    """Compute the measures that need no calibration, with one sort.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.

    Returns
    -------
    dict
        ``eer``, ``min_dcf08``, ``min_dcf10`` and ``min_cllr``.
    """
    scores = _sorted(y_true, y_score)
    return {
        "eer": scores.equal_error()[0],
        "min_dcf08": scores.min_dcf(SRE08),
        "min_dcf10": scores.min_dcf(SRE10),
        "min_cllr": scores.min_cllr(),
    }


def det_points(y_true: Any, y_score: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute both error rates at every distinct score, and above them all.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.

    Returns
    -------
    false_accept, miss, thresholds : ndarray of shape (n_points,)
        By rising threshold.
    """
    scores = _sorted(y_true, y_score)
    thresholds = np.append(np.union1d(*scores), np.inf)
    miss, false_accept = scores.rates(thresholds)
    return false_accept, miss, thresholds


def _share_right(y_true: Any, y_pred: Any, of_targets: bool) -> float:
    is_target, accepted = _flags(y_true, "y_true"), _flags(y_pred, "y_pred")
    if is_target.shape != accepted.shape or of_targets not in is_target:
        kind = "target" if of_targets else "non-target"
        raise ValueError(f"y_true needs a {kind} trial, and as many trials as y_pred.")
    return float((accepted[is_target == of_targets] == of_targets).mean())


def sensitivity(y_true: Any, y_pred: Any) -> float:
    """Compute the share of target trials that are accepted.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_trials,)
        Target flags and decisions.

    Returns
    -------
    float
    """
    return _share_right(y_true, y_pred, of_targets=True)


def specificity(y_true: Any, y_pred: Any) -> float:
    """Compute the share of non-target trials that are rejected.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_trials,)
        Target flags and decisions.

    Returns
    -------
    float
    """
    return _share_right(y_true, y_pred, of_targets=False)


def sensitivity_at_specificity(y_true: Any, y_score: Any, at_least: float = 0.99) -> float:
    """Compute the best sensitivity of any threshold that is specific enough.

    Parameters
    ----------
    y_true, y_score : array-like of shape (n_trials,)
        Target flags and scores.
    at_least : float, default=0.99
        The specificity to keep.

    Returns
    -------
    float
    """
    if not 0 <= at_least <= 1:
        raise ValueError(f"at_least must be between 0 and 1, not {at_least}.")
    false_accept, miss, _ = det_points(y_true, y_score)
    return float(1 - miss[false_accept <= 1 - at_least + 1e-12].min())
