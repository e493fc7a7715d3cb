"""Look inside the pipelines that users build."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_tdsv._base.speaker_model import SpeakerModel


def unfrozen(estimator: Any) -> Any:
    """Return the estimator inside any `FrozenEstimator`."""
    return unfrozen(estimator.estimator) if isinstance(estimator, FrozenEstimator) else estimator


def flat_steps(estimator: Any) -> list[Any]:
    """List the steps of nested pipelines; those of a frozen pipeline are frozen one by one."""
    if isinstance(estimator, FrozenEstimator) and isinstance(unfrozen(estimator), Pipeline):
        return [FrozenEstimator(unfrozen(step)) for step in flat_steps(unfrozen(estimator))]
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [inner for step in steps for inner in flat_steps(step)]


def parts_of(estimator: Any, *, frozen_too: bool) -> Iterator[Any]:
    """Yield an estimator, and all those among its steps and parameters."""
    if frozen_too:
        estimator = unfrozen(estimator)
    if isinstance(estimator, BaseEstimator) and not isinstance(estimator, FrozenEstimator):
        yield estimator
        is_pipeline = isinstance(estimator, Pipeline)
        for part in estimator if is_pipeline else estimator.get_params(deep=False).values():
            yield from parts_of(part, frozen_too=frozen_too)


def join_layers(steps: list[Any]) -> list[Any]:
    """Make one step of a speaker model and a last one that builds on it."""
    *front, last = steps
    if not (front and isinstance(unfrozen(front[-1]), SpeakerModel)):
        return steps
    if not hasattr(last, "after"):
        raise ValueError(f"{type(unfrozen(last)).__name__} cannot follow a speaker model here.")
    joined = unfrozen(last).after(unfrozen(front[-1]))
    return [*front[:-1], FrozenEstimator(joined) if isinstance(last, FrozenEstimator) else joined]
