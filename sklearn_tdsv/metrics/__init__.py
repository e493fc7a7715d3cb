"""Measures of a verifier, and scorers for searches."""

from sklearn_tdsv.metrics._bootstrap import Comparison, Interval, confidence_interval, paired_test
from sklearn_tdsv.metrics._detection import Costs
from sklearn_tdsv.metrics._measures import (
    SRE08,
    SRE10,
    actual_dcf,
    cllr,
    det_points,
    eer,
    eer_threshold,
    min_cllr,
    min_dcf,
    sensitivity,
    sensitivity_at_specificity,
    specificity,
    summary,
)
from sklearn_tdsv.metrics._scorers import make_kind_scorer, neg_eer_scorer, neg_min_dcf_scorer

__all__ = [
    "SRE08",
    "SRE10",
    "Comparison",
    "Costs",
    "Interval",
    "actual_dcf",
    "cllr",
    "confidence_interval",
    "det_points",
    "eer",
    "eer_threshold",
    "make_kind_scorer",
    "min_cllr",
    "min_dcf",
    "neg_eer_scorer",
    "neg_min_dcf_scorer",
    "paired_test",
    "sensitivity",
    "sensitivity_at_specificity",
    "specificity",
    "summary",
]
