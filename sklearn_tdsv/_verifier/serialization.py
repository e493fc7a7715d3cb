"""Estimators as plain values and arrays, with no pickle.

An estimator with `stored_attributes` is written as its parameters and those attributes. Any other
object is left to skops. Our classes are named as in `_OUR_CLASSES`, which is part of the file
format: a class may move, but its name there stays.
"""

import os
import pkgutil
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.parameters import check_parameters
from sklearn_tdsv._base.state import stored_state
from sklearn_tdsv._base.utterance import Provenance

_PUBLIC_CLASSES = [
    "CepstralFeatures",
    "ClusteredScoreFusion",
    "CodebookNormalizer",
    "CosineScorer",
    "FrameWise",
    "IVectorTransformer",
    "LLRCalibrator",
    "LearnedFeatures",
    "MAPSpeakerModel",
    "PLDAScorer",
    "SCHMMPassphraseScorer",
    "ScoreNormalizer",
    "SpeakerEmbeddings",
    "TemplateScorer",
    "TrialScorer",
    "UBMTransformer",
    "WhisperFeatures",
    "EnrollmentCondition",
    "WarpScorer",
    "Utterance",
    "EmbeddedUtterance",
]
# Imported on demand, so that loading one engine does not import every other.
_OUR_CLASSES = dict.fromkeys(_PUBLIC_CLASSES, "sklearn_tdsv") | {
    "Mixture": "sklearn_tdsv._gmm.mixture",
    "Expert": "sklearn_tdsv._scores.fusion",
    "Logistic": "sklearn_tdsv._scores.fusion",
    "DiscretizedNaiveBayes": "sklearn_tdsv._scores.weka",
    "PrunedTree": "sklearn_tdsv._scores.weka",
    "Pipeline": "sklearn.pipeline",
    "FeatureUnion": "sklearn.pipeline",
    "FrozenEstimator": "sklearn.frozen",
}


def _full_name(kind: Any) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__qualname__}"


def _known_class(name: str) -> type:
    return getattr(import_module(_OUR_CLASSES[name]), name)


def encode(value: Any) -> Any:
    """Turn a value into what `to_container` takes."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (type(None), bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray):
        return {"objects": encode(value.tolist())} if value.dtype.hasobject else np.asarray(value)
    if type(value) is list or isinstance(value, PackedUtterances):
        return [encode(item) for item in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value))}
    if type(value) is dict:
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, Provenance):
        return {"provenance": value.key}
    kind = type(value)
    is_known = kind.__name__ in _OUR_CLASSES and _known_class(kind.__name__) is kind
    if not (is_known or hasattr(kind, "stored_attributes")):
        import skops.io  # It takes a second, and most engines need none of it.

        return {"skops": np.frombuffer(skops.io.dumps(value), np.uint8)}
    arguments = {}
    if isinstance(value, BaseEstimator):
        arguments = value.get_params(deep=False)
        arguments |= {"memory": None} if "memory" in arguments else {}  # A cache stays behind.
    elif is_dataclass(value):
        arguments = {own.name: getattr(value, own.name) for own in fields(value)}
    state = stored_state(value) if hasattr(kind, "stored_attributes") else {}
    return {
        "class": kind.__name__ if is_known else _full_name(kind),
        "arguments": {name: encode(item) for name, item in arguments.items()},
        "state": {name: encode(item) for name, item in state.items()},
    }


class UntrustedClassError(ValueError):
    """A file names classes that the caller has not vouched for."""


def decode_value(tree: Any, trusted: Sequence[Any]) -> Any:
    """Undo `encode`. No class but ours and the `trusted` ones is ever imported or called."""
    if isinstance(tree, np.ndarray):
        return tree.copy()
    if isinstance(tree, list):
        return [decode_value(item, trusted) for item in tree]
    if not isinstance(tree, dict):
        return tree
    match tree:
        case {"tuple": items}:
            return tuple(decode_value(items, trusted))
        case {"objects": items}:
            return np.array(decode_value(items, trusted), object)
        case {"dict": pairs}:
            return dict(decode_value(pairs, trusted))
        case {"provenance": key}:
            return Provenance(key)
        case {"skops": content}:
            return _from_skops(content.tobytes(), trusted)
    arguments, state = (
        {name: decode_value(item, trusted) for name, item in tree[part].items()}
        for part in ("arguments", "state")
    )
    kind: Any = (
        _known_class(tree["class"])
        if tree["class"] in _OUR_CLASSES
        else _trusted_class(tree["class"], trusted)
    )
    value = (
        kind(**arguments)
        if issubclass(kind, BaseEstimator) or is_dataclass(kind)
        else kind.__new__(kind)
    )
    if state:
        vars(value).update(state)
        if isinstance(value, BaseEstimator):
            check_parameters(value)
        if hasattr(value, "restore"):
            value.restore()
    return value


def _trusted_class(name: str, trusted: Sequence[Any]) -> Any:
    for kind in trusted:
        if kind == name:
            return pkgutil.resolve_name(name)
        # A script's class is in __main__ when it saves, and in its module when another loads.
        if not isinstance(kind, str) and name in (
            _full_name(kind),
            f"__main__.{kind.__qualname__}",
        ):
            return kind
    raise UntrustedClassError(name)


def _from_skops(content: bytes, trusted: Sequence[Any]) -> Any:
    import skops.io

    names = [_full_name(kind) for kind in trusted]
    if unknown := sorted(set(skops.io.get_untrusted_types(data=content)) - set(names)):
        raise UntrustedClassError(*unknown)
    return skops.io.loads(content, trusted=names)
