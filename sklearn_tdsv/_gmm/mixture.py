"""Diagonal Gaussian mixtures: statistics, the M-step, MAP adaptation and top components."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_tdsv._base.utterance import fingerprint
from sklearn_tdsv._gmm.lanes import padded
from sklearn_tdsv._gmm.mixture_kernels import accumulate, expand, select_top

_BLOCK = 512  # Frames whose densities are held at a time.
_EMPTY = 1e-3  # A component that holds less than this much of one frame is started afresh.
_MAP_VARIANCE_FLOOR = 0.01  # As a share of the prior's variance.


class Statistics(NamedTuple):
    """Posterior-weighted sums of 1, x and x**2 by component, and the total log-likelihood.

    x is measured from the mixture's `centre`. Statistics of separate chunks add up.
    """

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    log_likelihood: float

    def plus(self, other: Statistics) -> Statistics:
        """Return the statistics of both chunks together."""
        return Statistics(*map(operator.add, self, other, strict=True))


class TopComponents(NamedTuple):
    """Each frame's best components, and their log posteriors among themselves."""

    components: np.ndarray
    log_posteriors: np.ndarray


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Gaussian mixture with diagonal covariances."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        # Without the cached tables, so that equal mixtures have equal hashes.
        return Mixture, (self.weights, self.means, self.variances)

    def equals(self, other: Mixture) -> bool:
        """Compare by value: workers and caches hold copies."""
        return self is other or all(
            map(np.array_equal, self.__reduce__()[1], other.__reduce__()[1], strict=True)
        )

    def check(self, n_features: int) -> None:
        """Refuse arrays, read from a file, that the kernels could not take on trust."""
        shape = (len(self.weights), n_features)
        fits = self.weights.ndim == 1 and self.means.shape == self.variances.shape == shape
        if not (fits and self.means.size and np.isfinite(self.means).all()):
            raise ValueError("a mixture has the wrong shape")
        if not all(
            0 < part.min() <= part.max() < np.inf for part in (self.weights, self.variances)
        ):
            raise ValueError("a mixture has a weight or a variance that is not positive")

    @cached_property
    def fingerprint(self) -> str:
        """A name for these very arrays."""
        return fingerprint(self.weights, self.means, self.variances)

    @cached_property
    def centre(self) -> np.ndarray:
        """The overall mean. Frames are measured from it, or float32 squares would cancel."""
        return (self.weights @ self.means).astype(np.float32)

    def coefficients(self, centre: np.ndarray) -> np.ndarray:
        """Write each log(weight * density) as a row of factors of ``[1, x, x**2]``."""
        means = self.means - centre
        linear = means / self.variances
        constant = (np.log(2 * np.pi * self.variances) + means * linear).sum(axis=1)
        return np.column_stack([np.log(self.weights) - constant / 2, linear, -0.5 / self.variances])

    @cached_property
    def own_coefficients(self) -> np.ndarray:
        """The `coefficients` about this mixture's own centre."""
        return self.coefficients(self.centre)

    @cached_property
    def exponents(self) -> np.ndarray:
        """The coefficients as the kernels take them."""
        return self.own_coefficients.astype(np.float32)

    def statistics(
        self, frames: np.ndarray, log_likelihood: np.ndarray | None = None, *, squares: bool = True
    ) -> Statistics:
        """Run the E-step; `log_likelihood`, if given, receives the value of each frame."""
        if log_likelihood is None:
            log_likelihood = np.empty(len(frames), np.float32)
        split = 1 + frames.shape[1]
        width = 2 * split - 1 if squares else split
        totals = np.zeros((len(self.weights), padded(width)))
        accumulate(frames, self.centre, self.exponents, totals, log_likelihood)
        summed = float(log_likelihood.sum(dtype=np.float64))
        return Statistics(totals[:, 0], totals[:, 1:split], totals[:, split:width], summed)

    def log_densities(self, frames: np.ndarray) -> np.ndarray:
        """Return log(weight * density), as (n_frames, n_components)."""
        expanded = np.empty((len(frames), self.exponents.shape[1]), np.float32)
        expand(frames, self.centre, expanded)
        return expanded @ self.exponents.T

    def fill_top(
        self, frames: np.ndarray, components: np.ndarray, log_posteriors: np.ndarray
    ) -> None:
        """Fill in each frame's best components, as many as the two arrays have columns."""
        for start in range(0, len(frames), _BLOCK):
            rows = slice(start, start + _BLOCK)
            select_top(self.log_densities(frames[rows]), components[rows], log_posteriors[rows])


def maximize(mixture: Mixture, statistics: Statistics, floor: np.ndarray) -> Mixture:
    """Run the M-step. An empty component takes over half of the most spread-out one."""
    counts = np.maximum(statistics.counts, _EMPTY)
    offsets = statistics.sums / counts[:, None]
    variances = np.maximum(statistics.squares / counts[:, None] - offsets**2, floor)
    means = offsets + mixture.centre
    is_empty = statistics.counts < _EMPTY
    for empty in np.flatnonzero(is_empty):
        donor = np.argmax(np.where(is_empty, 0, counts * (variances / floor).sum(axis=1)))
        nudge = 0.2 * np.sqrt(variances[donor])
        means[empty], means[donor] = means[donor] + nudge, means[donor] - nudge
        variances[empty] = variances[donor]
        counts[empty] = counts[donor] = counts[donor] / 2
    return Mixture(counts / counts.sum(), means, variances)


def adapt_weights(prior: np.ndarray, counts: np.ndarray, relevance: float) -> np.ndarray:
    """MAP-adapt mixture weights along the last axis (Larcher's Eq. 1 and 2).

    T in Eq. 1 is the number of frames behind `counts`.
    """
    alpha = counts / (counts + relevance)
    weights = alpha * counts / counts.sum(axis=-1, keepdims=True) + (1 - alpha) * prior
    return weights / weights.sum(axis=-1, keepdims=True)


def adapt(
    ubm: Mixture,
    utterances: Sequence[np.ndarray],
    relevance: float,
    *,
    weights: bool = False,
    variances: bool = False,
) -> Mixture:
    """MAP-adapt the means, and the rest on request (Reynolds, Quatieri and Dunn 2000)."""
    seen = ubm.statistics(np.concatenate(utterances), squares=variances)
    prior_means = ubm.means - ubm.centre
    mass = (seen.counts + relevance)[:, None]
    means = (seen.sums + relevance * prior_means) / mass
    new_variances = ubm.variances
    if variances:
        squares = (seen.squares + relevance * (ubm.variances + prior_means**2)) / mass
        new_variances = np.maximum(squares - means**2, _MAP_VARIANCE_FLOOR * ubm.variances)
    new_weights = adapt_weights(ubm.weights, seen.counts, relevance) if weights else ubm.weights
    return Mixture(new_weights, means + ubm.centre, new_variances)


def correction(ubm: Mixture, speaker: Mixture) -> np.ndarray:
    """Return what turns the UBM's coefficients into the speaker's, in padded float32 rows.

    With shared variances the factors of x**2 cancel, which halves the rows.
    """
    n_components, n_features = ubm.means.shape
    if speaker.variances is ubm.variances:
        shift = (speaker.means - ubm.means) / ubm.variances
        midpoints = (speaker.means + ubm.means) / 2 - ubm.centre
        constant = np.log(speaker.weights / ubm.weights) - np.einsum("cd,cd->c", shift, midpoints)
        rows = np.zeros((n_components, padded(1 + n_features)), np.float32)
        rows[:, 0], rows[:, 1 : 1 + n_features] = constant, shift
    else:
        rows = np.zeros((n_components, padded(1 + 2 * n_features)), np.float32)
        rows[:, : 1 + 2 * n_features] = speaker.coefficients(ubm.centre) - ubm.own_coefficients
    return rows


def corrected(ubm: Mixture, rows: np.ndarray) -> Mixture:
    """Recover the speaker's mixture from its `correction`."""
    coefficients = ubm.own_coefficients.copy()
    width = min(rows.shape[1], coefficients.shape[1])
    coefficients[:, :width] += rows[:, :width]
    linear, quadratic = np.hsplit(coefficients[:, 1:], 2)
    variances = -0.5 / quadratic
    unweighted = Mixture(np.ones(len(rows)), linear * variances + ubm.centre, variances)
    weights = np.exp(coefficients[:, 0] - unweighted.coefficients(ubm.centre)[:, 0])
    return Mixture(weights / weights.sum(), unweighted.means, variances)


def supervector(ubm: Mixture, frames: np.ndarray, relevance: float) -> np.ndarray:
    """Return the shift of the MAP means, scaled for a linear kernel (Campbell et al. 2006)."""
    shift = adapt(ubm, [frames], relevance).means - ubm.means
    return (shift * np.sqrt(ubm.weights[:, None] / ubm.variances)).ravel()
