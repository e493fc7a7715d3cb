"""Read a user's pipeline as an `Engine`."""

import copy
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, make_pipeline

from sklearn_tdsv._audio.front_end import FrontEnd
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.transformer import SequenceTransformer
from sklearn_tdsv._base.utterance import Provenance
from sklearn_tdsv._scores.engine import Branch, Chain, Engine
from sklearn_tdsv._scores.pipelines import flat_steps, join_layers, parts_of, unfrozen
from sklearn_tdsv._scores.trial_scorer import TrialScorer

_FORMS = (
    "An engine is a Pipeline from audio that ends in a speaker model, or TrialScorers (alone or in "
    "a FeatureUnion) followed by a fusion"
)


def parse_engine(estimator: Any, *, keep_fitted: bool = False) -> Engine:
    """Take a pipeline apart, with whatever must stay as it is frozen.

    That is its frozen steps, and all of a fitted trial pipeline: its fusion learned from target
    trials, which a background seldom has, and is only right for the scorers that it learned with.
    `keep_fitted` treats any other fitted pipeline in the same way.
    """
    estimator = getattr(estimator, "best_estimator_", estimator)
    steps = flat_steps(estimator)
    if not steps or not isinstance(unfrozen(steps[0]), TrialScorer | FeatureUnion):
        if keep_fitted and steps and hasattr(steps[-1], "models_"):
            steps = list(map(FrozenEstimator, steps))
        ends = [n + 1 for n, own in enumerate(steps) if isinstance(unfrozen(own), SpeakerModel)]
        if ends and ends[-1] == len(steps) - 1 and hasattr(steps[-1], "decision_function"):
            return _assemble([(steps[:end], "all", 1.0) for end in ends], steps[-1])
        return _assemble([(steps, "all", 1.0)], None)

    columns = [_read_scorer(scorer, weight) for scorer, weight in _trial_scorers(steps[0])]
    if len(steps) == len(columns) == 1:
        return _assemble(columns, None)
    if not any(hasattr(steps[-1], name) for name in ("decision_function", "predict_proba")):
        raise ValueError(f"{_FORMS}; {type(unfrozen(steps[-1])).__name__} is no classifier.")
    if np.asarray(getattr(steps[-1], "classes_", [])).dtype.kind in "UO":
        raise ValueError(
            "The fusion was fitted on text labels, so nothing tells which is the target. "
            "Fit it on True and False."
        )
    fusion = make_pipeline(*steps[1:]) if len(steps) > 2 else steps[1]
    is_fitted = hasattr(steps[-1], "classes_") and _is_fitted(steps[0])
    return _assemble(
        columns,
        FrozenEstimator(copy.deepcopy(unfrozen(fusion)))
        if is_fitted or isinstance(fusion, FrozenEstimator)
        else fusion,
    )


def _is_fitted(first_step: Any) -> bool:
    return all(hasattr(scorer, "model_") for scorer, _ in _trial_scorers(first_step))


def _trial_scorers(step: Any, weight: float = 1.0) -> Iterator[tuple[TrialScorer, float]]:
    step = unfrozen(step)
    if isinstance(step, TrialScorer):
        yield step, weight
    elif isinstance(step, FeatureUnion):
        for name, member in step.transformer_list:
            if member != "drop":
                yield from _trial_scorers(
                    member, weight * (step.transformer_weights or {}).get(name, 1)
                )
    else:
        raise ValueError(f"{_FORMS}; its FeatureUnion holds a {type(step).__name__}.")


def _read_scorer(scorer: TrialScorer, weight: float) -> tuple[list[Any], str, float]:
    if not hasattr(scorer, "model_"):
        return flat_steps(scorer.estimator), scorer.speech, weight
    steps = list(map(FrozenEstimator, [*scorer.steps_, scorer.model_]))
    return _with_front_end(steps, scorer.front_end_), scorer.speech, weight


def _with_front_end(steps: list[Any], front_end: Provenance | None) -> list[Any]:
    """Put first the steps that made the utterances on which a pipeline was fitted."""
    return [*map(FrozenEstimator, front_end.steps if front_end else ()), *steps]


def _chain(steps: list[Any], model: Any) -> Chain:
    first = unfrozen(steps[0]) if steps else unfrozen(model)
    if isinstance(first, SpeakerModel | SequenceTransformer) and not isinstance(first, FrontEnd):
        known = (getattr(part, "front_end_", None) for part in parts_of(first, frozen_too=True))
        front_end = next((own for own in known if own and own.steps), None)
        if front_end is None:
            raise ValueError(
                f"An engine starts from audio, and {type(first).__name__} takes features. Put a "
                "front end such as CepstralFeatures before it."
            )
        steps = _with_front_end(steps, front_end)
    # Copies, so that what the caller does to their steps later cannot reach the engine.
    steps = [
        FrozenEstimator(copy.copy(unfrozen(own))) if isinstance(own, FrozenEstimator) else own
        for own in steps
    ]
    end = len(steps)
    while getattr(steps[end - 1], "keeps_frames", False):
        end -= 1
    split = next((n + 1 for n, own in enumerate(steps) if isinstance(unfrozen(own), FrontEnd)), end)
    return Chain(steps[:split], steps[split:end], steps[end:])


def _identity(step: Any) -> Any:
    return joblib.hash(unfrozen(step) if isinstance(step, FrozenEstimator) else clone(step))


def _assemble(columns: list[tuple[list[Any], str, float]], fusion: Any) -> Engine:
    """Make the engine; speaker models after equal steps share one chain."""
    chains: dict[Any, tuple[int, Chain]] = {}
    branches = []
    for steps, speech, weight in columns:
        if not steps or not isinstance(unfrozen(steps[-1]), SpeakerModel):
            found = type(unfrozen(steps[-1])).__name__ if steps else "nothing"
            raise ValueError(f"{_FORMS}; this one ends in {found}.")
        steps = join_layers(steps)
        if any(isinstance(unfrozen(step), SpeakerModel) for step in steps[:-1]):
            raise ValueError(f"{_FORMS}; this one has two speaker models in a row.")
        chain = _chain(steps[:-1], steps[-1])
        key = tuple(map(_identity, chain.steps)) if len(columns) > 1 else ()
        number, _ = chains.setdefault(key, (len(chains), chain))
        branches.append(Branch(number, steps[-1], speech, weight))
    if not any(own.speech != "free" and unfrozen(own.model).is_evidence for own in branches):
        raise ValueError(
            "An engine needs a speaker model of the pass-phrase, not only of free speech or of "
            "conditions."
        )
    return Engine([chain for _, chain in chains.values()], branches, fusion)
