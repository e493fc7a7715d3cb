"""The base of the transformers whose output is a sequence of utterances, not a table."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


def numbered_names(estimator: BaseEstimator, n_names: int) -> np.ndarray:
    """Name output features as scikit-learn does for those that have no meaning of their own."""
    return np.array([f"{type(estimator).__name__.lower()}{n}" for n in range(n_names)], object)


class SequenceTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that `set_output` leaves alone, since a data frame would lose the frames."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that a Pipeline's `set_output` reaches its later steps.

        Parameters
        ----------
        transform : str, default=None
            Ignored.

        Returns
        -------
        self
        """
        return self
