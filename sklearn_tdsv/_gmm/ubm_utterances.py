"""Utterances that carry their UBM."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.threads import map_items
from sklearn_tdsv._gmm.mixture import Mixture, TopComponents, supervector


@dataclass(frozen=True, eq=False, repr=False)
class UBMUtterances(PackedUtterances):
    """What `UBMTransformer.transform` returns: utterances, their UBM and their top components.

    Speaker models read it as it is. To anything else it is a table: ``np.asarray`` gives one
    supervector per utterance. Iterating or indexing with an integer gives `Utterance` items, and
    any other index gives a smaller container. It is no ndarray subclass, because `joblib.hash`
    would then ignore the utterances.
    """

    ubm: Mixture
    top: TopComponents
    relevance_factor: float
    dtype = np.dtype(np.float64)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table of supervectors."""
        return len(self), self.ubm.means.size

    def __repr__(self) -> str:
        return f"<UBMUtterances: {len(self)} utterances, {len(self.ubm.weights)} components>"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            if any(part is not Ellipsis and repr(part) != repr(slice(None)) for part in key[1:]):
                return np.asarray(self)[key]
            key = key[0]
        positions = np.arange(len(self))[key]
        return self.take(positions) if positions.ndim else self.utterance(int(positions))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Supervectors are computed on request, so they cannot be viewed.")
        table = np.empty(self.shape, dtype or self.dtype)
        rows = map_items(self._supervector, range(len(self)), n_jobs=None)
        return np.stack(rows, out=table) if rows else table

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        # The wrapper that scikit-learn gives to NumPy arrays, so that the two count as one kind.
        return import_module("sklearn.externals.array_api_compat.numpy")

    def _supervector(self, position: int) -> np.ndarray:
        return supervector(self.ubm, self.utterance(position).frames, self.relevance_factor)

    def _by_frame(self, rows: slice | np.ndarray) -> dict[str, Any]:
        return {**super()._by_frame(rows), "top": TopComponents(*(part[rows] for part in self.top))}
