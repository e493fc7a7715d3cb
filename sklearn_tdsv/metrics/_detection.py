"""Detection measures on sorted target and non-target scores. A score at the threshold passes."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from sklearn_tdsv.metrics._kernels import convex_hull


class Costs(NamedTuple):
    """The prior and the costs of a detection cost function.

    Attributes
    ----------
    p_target : float
        The prior probability of a target trial.
    c_miss, c_false_accept : float
        The costs of the two errors.
    """

    p_target: float
    c_miss: float = 1.0
    c_false_accept: float = 1.0

    @property
    def threshold(self) -> float:
        """The Bayes threshold on log-likelihood ratios."""
        return float(
            np.log((1 - self.p_target) * self.c_false_accept / self.p_target / self.c_miss)
        )

    def normalised(self, miss: np.ndarray, false_accept: np.ndarray) -> np.ndarray:
        """Return the cost of these rates, over that of the better decision made blind."""
        weights = self.p_target * self.c_miss, (1 - self.p_target) * self.c_false_accept
        return (weights[0] * miss + weights[1] * false_accept) / min(weights)


class SortedScores(NamedTuple):
    """The scores of both classes, each in rising order."""

    targets: np.ndarray
    nontargets: np.ndarray

    def rates(self, thresholds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the miss and false accept rates at each threshold."""
        miss = np.searchsorted(self.targets, thresholds) / len(self.targets)
        return miss, 1 - np.searchsorted(self.nontargets, thresholds) / len(self.nontargets)

    def equal_error(self) -> tuple[float, float]:
        """Return where the ROC, drawn with straight lines, has equal errors, and a threshold."""

        def excess(threshold: float) -> float:
            miss, false_accept = self.rates(threshold)
            return float(miss - false_accept)

        cuts = [(scores, bisect_left(scores, 0.0, key=excess)) for scores in self]
        below = max(scores[cut - 1] for scores, cut in cuts if cut)
        above = [scores[cut] for scores, cut in cuts if cut < len(scores)]
        miss, false_accept = self.rates(below)
        next_miss, next_false_accept = self.rates(min(above)) if above else (1.0, 0.0)
        share = (false_accept - miss) / (false_accept - miss + next_miss - next_false_accept)
        return float(miss + share * (next_miss - miss)), float(min(above, default=below))

    def hull(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the miss and false accept rates at the corners of the ROC's convex hull."""
        misses, rejections = np.empty((2, min(map(len, self)) + 2), np.int64)
        n_corners = convex_hull(self.targets, self.nontargets, misses, rejections)
        return (
            misses[:n_corners] / len(self.targets),
            1 - rejections[:n_corners] / len(self.nontargets),
        )

    def min_dcf(self, costs: Costs) -> float:
        """Return the lowest normalised cost of any threshold; it lies on the hull."""
        return float(costs.normalised(*self.hull()).min())

    def actual_dcf(self, costs: Costs) -> float:
        """Return the normalised cost at the Bayes threshold."""
        return float(costs.normalised(*self.rates(costs.threshold)))

    def cllr(self) -> float:
        """Return the cost of the scores as log-likelihood ratios, in bits."""
        nats = np.logaddexp(0, -self.targets).mean() + np.logaddexp(0, self.nontargets).mean()
        return float(nats / (2 * np.log(2)))

    def min_cllr(self) -> float:
        """Return `cllr` after the best monotone calibration: one ratio for each hull edge."""
        shares = np.abs(np.diff(self.hull(), axis=1))
        return float(abs(xlogy(shares, shares / shares.sum(axis=0)).sum()) / (2 * np.log(2)))
