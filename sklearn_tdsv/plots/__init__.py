"""Plots, as scikit-learn Display classes. They need the ``plot`` extra."""

from sklearn_tdsv.plots._displays import (
    AlignmentDisplay,
    FusionDisplay,
    ScoreDistributionDisplay,
    TrialDetDisplay,
)

__all__ = ["AlignmentDisplay", "FusionDisplay", "ScoreDistributionDisplay", "TrialDetDisplay"]
