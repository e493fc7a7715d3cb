"""Error rates for each kind of trial."""

from typing import Any

import numpy as np

from sklearn_tdsv.datasets._protocol import UNSPECIFIED
from sklearn_tdsv.metrics._measures import summary


def error_table(
    kinds: np.ndarray, scores: np.ndarray, threshold: float | None = None
) -> dict[str, dict[str, Any]]:
    """Measure targets against each kind of non-target, and against Larcher's ALL.

    Parameters
    ----------
    kinds, scores : ndarray of shape (n_trials,)
        The key and the scores.
    threshold : float, default=None
        Also give the error rates at this threshold.

    Returns
    -------
    dict of str to dict
        For each kind, `metrics.summary` and the counts. "all" is both kinds of impostor.
    """
    is_target = kinds == "target"
    sets = {
        kind: kinds == kind
        for kind in ("impostor_known", "impostor_unknown", "wrong_phrase", UNSPECIFIED)
    }
    sets["all"] = sets["impostor_known"] | sets["impostor_unknown"]
    table = {}
    for name, chosen in sets.items():
        if chosen.any():
            row = {"n_targets": int(is_target.sum()), "n_nontargets": int(chosen.sum())}
            table[name] = row | summary(is_target[chosen | is_target], scores[chosen | is_target])
            if threshold is not None:
                table[name]["false_accept"] = float(np.mean(scores[chosen] >= threshold))
                table[name]["false_reject"] = float(np.mean(scores[is_target] < threshold))
    return table
