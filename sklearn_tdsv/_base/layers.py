"""A speaker model's scores that remember where they came from, for the next step of a Pipeline.

Larcher's HMM needs the speech that the GMM before it scored. A fusion needs to know that scores are
of the very takes that were enrolled, so that it can hold takes out in their place.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

_ATTRIBUTE = "_tdsv_layer"


class Layer(NamedTuple):
    """A fitted speaker model, what it scored, and the labels if it was fitted on just that."""

    model: Any
    input: Any
    labels: Any


class Scores(np.ndarray):
    """An array that can hold a `Layer`. Whatever is computed from it is a plain array."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()  # Whoever saves scores does not mean to save speech.


class EnrollmentScores(Scores):
    """Scores of the very takes that were enrolled, which are higher than any attempt's."""

    __array_priority__ = 1.0  # So that the type outlives a FeatureUnion's hstack.

    def __reduce__(self) -> Any:
        return _marked, (np.asarray(self), layer_of(self), True)  # For a Pipeline's cache.


def _marked(table: Any, layer: Layer | None, is_enrollment: bool) -> Any:
    if isinstance(table, np.ndarray):
        table = table.view(EnrollmentScores if is_enrollment else Scores)
    elif is_enrollment and hasattr(table, "attrs"):  # These outlive what pandas does to a frame.
        table.attrs[_ATTRIBUTE] = True
    object.__setattr__(table, _ATTRIBUTE, layer)
    return table


def marking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `transform` or `fit_transform`, outside what `set_output` does to their result."""

    @wraps(method)
    def marked(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        labels = args[0] if args else kwargs.get("y")
        table = method(self, X, *args, **kwargs)
        return _marked(table, Layer(self, X, labels), labels is not None)

    return marked


def layer_of(X: Any) -> Layer | None:
    """Return where some scores came from, if they are a speaker model's, untouched."""
    return getattr(X, "__dict__", {}).get(_ATTRIBUTE)


def are_enrollment_scores(X: Any) -> bool:
    """Tell whether X came from a speaker model's `fit_transform`, or is made of such tables."""
    layer = layer_of(X)
    is_marked = isinstance(X, EnrollmentScores) or _ATTRIBUTE in getattr(X, "attrs", ())
    return is_marked or (layer is not None and layer.labels is not None)
