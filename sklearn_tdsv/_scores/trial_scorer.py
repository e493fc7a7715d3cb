"""Turn trials into a column of scores, so that verification becomes classification."""

import hashlib
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, check_memory

from sklearn_tdsv import __version__
from sklearn_tdsv._audio.cepstral_features import CepstralFeatures
from sklearn_tdsv._audio.decoding import map_recordings
from sklearn_tdsv._base.errors import AudioError, UtteranceError, taken_from
from sklearn_tdsv._base.packed import take_items
from sklearn_tdsv._base.parameters import check_parameters, one_of
from sklearn_tdsv._base.recording import as_recording, content_digest, is_audio
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.state import stored_state
from sklearn_tdsv._base.transformer import SequenceTransformer
from sklearn_tdsv._base.utterance import Utterance, is_free_speech
from sklearn_tdsv._base.validation import as_items
from sklearn_tdsv._scores.pipelines import flat_steps, join_layers, parts_of
from sklearn_tdsv._scores.trials import Distinct, Trial


class _Plan(NamedTuple):
    """Trials as numbers: distinct items, distinct models made of them, and the claims."""

    items: list[Any]
    models: list[tuple[int, ...]]
    model_of: np.ndarray
    test_of: np.ndarray

    def first_trial_of(self, item: int) -> int:
        """Return the first trial that holds an item."""
        is_enrolled = np.array([item in members for members in self.models])
        return int(np.argmax(is_enrolled[self.model_of] | (self.test_of == item)))


def _plan(X: Any, speech: str) -> _Plan:
    distinct = Distinct()
    models: dict[tuple[int, ...], int] = {}
    model_by_identity: dict[int, int] = {}
    model_of, test_of = [], []
    for position, trial in enumerate(as_items(X)):
        if not isinstance(trial, Trial):
            raise ValueError(
                f"Item {position} is a {type(trial).__name__}, not a Trial; see make_trials."
            )
        if id(trial.enrollment) not in model_by_identity:
            used = [
                item
                for item in trial.enrollment
                if speech == "all" or is_free_speech(item) == (speech == "free")
            ]
            if not used:
                raise ValueError(f"Trial {position} has no enrollment for speech={speech!r}.")
            members = tuple(map(distinct.number, used))
            model_by_identity[id(trial.enrollment)] = models.setdefault(members, len(models))
        test = trial.free_test if speech == "free" else trial.test
        if test is None:
            raise ValueError(f"Trial {position} has no test utterance for speech={speech!r}.")
        model_of.append(model_by_identity[id(trial.enrollment)])
        test_of.append(distinct.number(test))
    if not model_of:
        raise ValueError("X holds no trial.")
    return _Plan(distinct.items, list(models), np.array(model_of), np.array(test_of))


def _digest(items: list[Any]) -> str:
    """Hash what the items hold. A path stands for its file's content, never its name."""
    audio = [as_recording(item) for item in items if is_audio(item)]
    contents = zip(audio, map_recordings(content_digest, audio, n_jobs=1), strict=True)
    digest = hashlib.sha256()
    for item in items:
        if is_audio(item):
            recording, content = next(contents)
            facts: Any = (content, recording.sync_points, recording.part)
        elif isinstance(item, Utterance | np.ndarray):
            frames = np.ascontiguousarray(item)
            digest.update(frames.data)
            facts = (frames.shape, frames.dtype.str)
            if isinstance(item, Utterance):
                facts += (list(item.sync_points), item.front_end, list(item.columns))
                for column in (item.weights, *item.columns.values()):
                    digest.update(b"" if column is None else column.tobytes())
        else:
            facts = joblib.hash(item, coerce_mmap=True)
        digest.update(repr((facts, is_free_speech(item))).encode())
    return digest.hexdigest()


def _train_shared_parts(
    key: Any, steps: list[Any], model: SpeakerModel, items: Any
) -> tuple[Any, Any]:
    steps = [clone(step) for step in steps]
    for step in steps:
        items = step.fit(items, None).transform(items)
    return steps, clone(model).fit_background(items)


@contextmanager
def _naming_the_trial(plan: _Plan) -> Iterator[None]:
    """Add its trial to an error that names an item by its position in the plan."""
    try:
        yield
    except (AudioError, UtteranceError) as error:
        position = min(error.problems) if isinstance(error, AudioError) else error.position
        error.add_note(f"That utterance first stands in trial {plan.first_trial_of(position)}.")
        raise


def _score_parts(key: Any, steps: list[Any], model: SpeakerModel, plan: _Plan) -> np.ndarray:
    labels = np.repeat(np.arange(len(plan.models)), [len(members) for members in plan.models])
    members = np.concatenate(plan.models)
    tests, test_of = np.unique(plan.test_of, return_inverse=True)
    with _naming_the_trial(plan):
        prepared = plan.items
        for step in steps:
            prepared = step.transform(prepared)
        with taken_from(members):
            enrolled = model.with_models({}).enroll(take_items(prepared, members), labels)
        with taken_from(tests):
            return enrolled.score_parts(take_items(prepared, tests), plan.model_of, test_of)


class TrialScorer(TransformerMixin, BaseEstimator):
    """Score each `Trial` with a speaker model enrolled from that trial's own enrollment.

    Each distinct model is enrolled once, and each distinct utterance prepared once.

    Parameters
    ----------
    estimator : speaker model, or Pipeline that ends in one
        Freeze a fitted background with :class:`~sklearn.frozen.FrozenEstimator`; one that is
        fitted and not frozen is refused, as a search would silently discard its training.
        `fit` trains a missing or unfitted one on the utterances of the training trials.
    speech : {"all", "passphrase", "free"}, default="all"
        What is enrolled: everything; only the takes; or only the free speech, which is then
        tested against `free_test`.
    memory : str, path or joblib.Memory, default=None
        A cache, keyed on the content of the utterances. `hmm_weight` is not part of the key.

    Attributes
    ----------
    steps_ : list of transformers
        The fitted steps before the speaker model.
    model_ : speaker model
        With its background, and nobody enrolled.

    Examples
    --------
    >>> from sklearn_tdsv import MAPSpeakerModel, UBMTransformer
    >>> rng = np.random.default_rng(0)
    >>> ubm = FrozenEstimator(UBMTransformer(n_components=4).fit(rng.normal(size=(2000, 3))))
    >>> take, again, other = (rng.normal(mean, size=(100, 3)) for mean in (0.5, 0.5, -0.5))
    >>> trials = [Trial([take], again), Trial([take], other)]
    >>> TrialScorer(MAPSpeakerModel(ubm=ubm)).fit_transform(trials).ravel() > 0
    array([ True, False])
    """

    _parameter_constraints: dict = {
        "estimator": [SpeakerModel, Pipeline],
        "speech": [one_of("all", "passphrase", "free")],
        "memory": "no_validation",
    }
    stored_attributes = ("steps_", "model_", "front_end_")

    def __init__(self, estimator: Any, speech: str = "all", memory: Any = None) -> None:
        self.estimator = estimator
        self.speech = speech
        self.memory = memory

    def __sklearn_clone__(self) -> Self:
        self._refuse_unfrozen_background()  # After this clone, nothing shows that it was fitted.
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train whatever in `estimator` is not frozen; nobody is enrolled yet.

        Parameters
        ----------
        X : sequence of Trial
            The training trials.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        self._refuse_unfrozen_background()
        *steps, model = join_layers(flat_steps(self.estimator))
        if not isinstance(model, SpeakerModel):
            raise ValueError(
                f"estimator must end in a speaker model, not in {type(model).__name__}."
            )
        check_parameters(model)
        trials = as_items(X)
        self.front_end_ = getattr(_plan(trials[:1], self.speech).items[0], "front_end", None)
        is_frozen = all(isinstance(step, FrozenEstimator) for step in steps)
        if is_frozen and not model.needs_background(steps):
            self.steps_, self.model_ = steps, clone(model)
        else:
            items = _plan(trials, self.speech).items
            self.steps_, trained = self._cached(_train_shared_parts, steps, model, items, items)
            mixing = {name: getattr(model, name) for name in model.mixing_parameters}
            self.model_ = trained.set_params(**mixing)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, then score the same trials; a generator is read only once.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_trials, 1)
        """
        trials = as_items(X)
        return self.fit(trials).transform(trials)

    def transform(self, X: Any) -> np.ndarray:
        """Score the trials.

        Parameters
        ----------
        X : sequence of Trial
            Of any speakers.

        Returns
        -------
        ndarray of shape (n_trials, 1)
        """
        check_is_fitted(self)
        plan = _plan(X, self.speech)
        claims = np.concatenate([*((len(m), *m) for m in plan.models), plan.model_of, plan.test_of])
        parts = self._cached(_score_parts, self.steps_, self.model_, plan, plan.items, claims)
        return self.model_.combine(self.model_.name_parts(parts))[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the one column.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return np.array(["score"], object)

    def _cached(
        self, function: Any, steps: Any, model: Any, data: Any, items: Any, *facts: Any
    ) -> Any:
        if self.memory is None:
            return function(None, steps, model, data)
        settings = model.get_params(deep=False) | stored_state(model)
        for name in (*model.mixing_parameters, "n_jobs"):
            settings.pop(name, None)
        described = (__version__, repr(type(model)), sorted(settings.items()), steps, facts)
        key = (joblib.hash(described, coerce_mmap=True), _digest(items))
        memory = check_memory(
            os.fspath(self.memory) if isinstance(self.memory, os.PathLike) else self.memory
        )
        others = list(inspect.signature(function).parameters)[1:]
        return memory.cache(function, ignore=others)(key, steps, model, data)

    def _refuse_unfrozen_background(self) -> None:
        for part in parts_of(self.estimator, frozen_too=False):
            # CepstralFeatures learns only a sample rate.
            learns = isinstance(part, SequenceTransformer) and not isinstance(
                part, CepstralFeatures
            )
            if learns and any(name.endswith("_") for name in vars(part)):
                raise ValueError(
                    f"The {type(part).__name__} is fitted but not frozen, so cloning would discard "
                    "its training. Wrap it in sklearn.frozen.FrozenEstimator."
                )
