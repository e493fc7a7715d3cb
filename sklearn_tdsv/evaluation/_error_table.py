"""Error rates for each kind of trial: of one system, by a column, and between two systems."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from sklearn_tdsv.datasets._protocol import UNSPECIFIED
from sklearn_tdsv.metrics._bootstrap import LEAST_SPEAKERS, confidence_interval, paired_test
from sklearn_tdsv.metrics._measures import summary

type ErrorTable = dict[str, dict[str, Any]]


def _contests(kinds: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each kind of non-target that there is, with its trials and the targets."""
    sets = {
        kind: kinds == kind
        for kind in ("impostor_known", "impostor_unknown", "wrong_phrase", UNSPECIFIED)
    }
    sets["all"] = sets["impostor_known"] | sets["impostor_unknown"]
    return ((name, own | (kinds == "target")) for name, own in sets.items() if own.any())


def error_table(
    kinds: np.ndarray, scores: np.ndarray, threshold: float | None = None, *, speakers: Any = None
) -> ErrorTable:
    """Measure targets against each kind of non-target, and against Larcher's ALL.

    Parameters
    ----------
    kinds, scores : ndarray of shape (n_trials,)
        The key and the scores.
    threshold : float, default=None
        Also give the error rates at this threshold.
    speakers : array-like of shape (n_trials, 2), default=None
        Each trial's claimed and real speaker. With these the EER gets a 95% `eer_interval`,
        which is None for a kind of trial with under three speakers.

    Returns
    -------
    dict of str to dict
        For each kind, `metrics.summary` and the counts. "all" is both kinds of impostor.
    """
    table, kinds, scores = {}, np.asarray(kinds), np.asarray(scores)
    for name, chosen in _contests(kinds):
        is_target, own = kinds[chosen] == "target", scores[chosen]
        row: dict[str, Any] = {
            "n_targets": int(is_target.sum()),
            "n_nontargets": int((~is_target).sum()),
        }
        table[name] = row = row | summary(is_target, own)
        if threshold is not None:
            row["false_accept"] = float(np.mean(own[~is_target] >= threshold))
            row["false_reject"] = float(np.mean(own[is_target] < threshold))
        if speakers is not None:
            pairs = np.asarray(speakers)[chosen]
            has_enough = len(np.unique(pairs)) >= LEAST_SPEAKERS
            row["eer_interval"] = (
                confidence_interval(is_target, own, pairs)[1:] if has_enough else None
            )
    return table


def error_tables_by(
    column: Any, kinds: np.ndarray, scores: np.ndarray, threshold: float | None = None
) -> dict[str, ErrorTable]:
    """Make an `error_table` for each value of a column, such as sex, phrase or condition.

    A value that only non-targets have, such as a kind of attack, is set against all the targets;
    one that only targets have is set against all the non-targets. Blank values get no table.

    Parameters
    ----------
    column : array-like of shape (n_trials,)
        Each trial's value.
    kinds, scores, threshold
        As for `error_table`.

    Returns
    -------
    dict of str to dict
    """
    check_consistent_length(column, kinds, scores)
    column, kinds, scores = np.asarray(column, str), np.asarray(kinds), np.asarray(scores)
    tables = {}
    for value in sorted(set(column.tolist()) - {""}):
        chosen = column == value
        for side in (kinds == "target", kinds != "target"):
            chosen = chosen if (chosen & side).any() else chosen | side
        tables[value] = error_table(kinds[chosen], scores[chosen], threshold)
    return tables


def compare_systems(kinds: np.ndarray, first: Any, second: Any, speakers: Any) -> ErrorTable:
    """Run `metrics.paired_test` on the EER, for each kind of non-target.

    Parameters
    ----------
    kinds : ndarray of shape (n_trials,)
        The key.
    first, second : array-like of shape (n_trials,)
        The two systems' scores.
    speakers : array-like of shape (n_trials, 2)
        Each trial's claimed and real speaker.

    Returns
    -------
    dict of str to dict
        For each kind: the `difference` of the second's EER from the first's, its 95%
        `difference_interval`, and the `p_value`.
    """
    table, kinds = {}, np.asarray(kinds)
    for name, chosen in _contests(kinds):
        rest = (np.asarray(own)[chosen] for own in (first, second, speakers))
        difference, *interval, p_value = paired_test(kinds[chosen] == "target", *rest)
        table[name] = {
            "difference": difference,
            "difference_interval": tuple(interval),
            "p_value": p_value,
        }
    return table
