"""The base of all speaker models: its hooks, enrollment by label, claims and identification."""

import copy
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions
from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.layers import are_enrollment_scores, marking
from sklearn_tdsv._base.utterance import Utterance, check_front_end
from sklearn_tdsv._base.validation import as_utterances, check_features, is_missing

_ONE_MODEL_ADVICE = (
    "Closed-set identification with one model would accept anybody. To verify claims, use "
    "`enroll` and `score_trials`, or `PassphraseVerifier`."
)


class SpeakerModel(ClassifierMixin, TransformerMixin, BaseEstimator):
    """The base of all speaker models: one enrolled model for each label, and scores against them.

    To write your own, implement `make_model` and `compare`. The subclass then works in a
    Pipeline, `TrialScorer`, `ScoreNormalizer`, `evaluate` and `PassphraseVerifier`. The other
    hooks are optional:

    ============================================ ===============================================
    Hook                                         Override it to
    ============================================ ===============================================
    `learn_background`                           learn what all models share
    `part_names`, `combine`                      return several partial scores from `compare`
    `evidence`, `known_tails`, `explain`         tell the verifier about the words as well
    `make_models`, `score_claims`, `new_store`   work on whole batches, for speed
    `check_input`, `needs_background`, `set_up`  take other input, or a ready background
    `stored_attributes`, `restore`               choose what a model file holds
    `keep_for_enrollment`                        make voiceprints smaller
    ============================================ ===============================================

    A verifier also uses `score_free_speech`, `repeats_phrase` and `shares_sound` if a model has
    them. `TemplateScorer` describes these.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.
    models_ : mapping
        The model of each label.
    part_names : tuple of str
        The names of the partial scores.
    mixing_parameters : tuple of str
        Parameters that only `combine` and `evidence` read, so that a cache can ignore them.
    stored_attributes : tuple of str or None
        The attributes that a model file holds beside the parameters. None stands for all of
        them. Enrolled models are never among them: a person is stored as their utterances.
    no_speech_score : float
        The score of an utterance with no frames. It must lie below any real score.
    allows_for_enrollment_size : bool
        True if impostors score no higher when more speech is enrolled. Otherwise the verifier
        measures by how much they do.
    is_evidence : bool
        False if the score says nothing of the voice, and only describes the trial to a fusion.

    Examples
    --------
    >>> class MeanDistance(SpeakerModel):
    ...     def make_model(self, utterances):
    ...         return np.concatenate(utterances).mean(axis=0)
    ...     def compare(self, model, utterance):
    ...         return -np.linalg.norm(utterance.frames.mean(axis=0) - model)
    >>> MeanDistance().enroll([np.zeros((5, 1))], ["alice"]).transform([np.ones((4, 1))])
    array([[-1.]])
    """

    models_: MutableMapping[Any, Any]
    classes_: np.ndarray
    _parameter_constraints: dict = {}
    part_names: tuple[str, ...] = ("score",)
    mixing_parameters: tuple[str, ...] = ()
    stored_attributes: tuple[str, ...] | None = None
    no_speech_score = -1000.0
    allows_for_enrollment_size = False
    is_evidence = True

    @property
    def innermost(self) -> SpeakerModel:
        """The model that compares the speech, which another may wrap."""
        return self

    def make_model(self, utterances: list[Utterance]) -> Any:
        """Build one person's model. The same speech must always give the same model.

        Parameters
        ----------
        utterances : list of Utterance
            Their takes, and any speech marked `free_speech`.

        Returns
        -------
        object
            Anything that `compare` understands.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement make_model.")

    def compare(self, model: Any, utterance: Utterance) -> Any:
        """Score one utterance against one model; higher means likelier that person.

        Parameters
        ----------
        model : object
            From `make_model`.
        utterance : Utterance
            With at least one frame.

        Returns
        -------
        float, or one for each of `part_names`
        """
        raise NotImplementedError(f"{type(self).__name__} must implement compare.")

    def learn_background(self, data: Any, speakers: np.ndarray | None) -> None:
        """Learn what all models share, and keep it in attributes.

        Parameters
        ----------
        data : list of Utterance
            Background speech, as `check_input` returned it.
        speakers : ndarray of shape (n_utterances,) or None
            Who speaks in each, if that is known.
        """

    def combine(self, parts: Mapping[str, np.ndarray]) -> np.ndarray:
        """Make one score of the partial scores; by default, take the first.

        Parameters
        ----------
        parts : dict of str to ndarray
            The scores for each of `part_names`.

        Returns
        -------
        ndarray
        """
        return parts[self.part_names[0]]

    def evidence(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Give the verifier the scores that it calibrates; an attempt must pass each.

        Parameters
        ----------
        parts : dict of str to ndarray
            As for `combine`.

        Returns
        -------
        dict of str to ndarray
            "voice": is it this person? If the model can tell, also "phrase": are these the words?
        """
        return {"voice": self.combine(parts)}

    def known_tails(self) -> dict[str, np.ndarray]:
        """Give the verifier the laxest calibration that it may use for some of the evidence.

        Returns
        -------
        dict of str to ndarray of shape (3,)
            The scores that 10%, 1% and 0.1% of impostors exceed; for "phrase", those that 30%, 3%
            and 0.3% of wrong phrases exceed. Trials can only raise them.
        """
        return {}

    def explain(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Give the verifier more exact reasons than "wrong phrase". They decide nothing.

        Parameters
        ----------
        parts : dict of str to ndarray
            As for `combine`.

        Returns
        -------
        dict of str to ndarray of bool
            Where each `Decision.reason` applies; the first that does is given.
        """
        return {}

    def make_models(self, data: Any, positions: dict[Any, np.ndarray]) -> Iterable[Any]:
        """Build many models; by default, call `make_model` for each.

        Parameters
        ----------
        data : list of Utterance
            As `check_input` returned it.
        positions : dict
            For each label, the positions of its utterances in `data`.

        Returns
        -------
        iterable
            The models, in the order of `positions`.
        """
        return (self.make_model([data[at] for at in own]) for own in positions.values())

    def score_claims(
        self, data: Any, labels: list[Any], utterance_of: np.ndarray, label_of: np.ndarray
    ) -> np.ndarray:
        """Score many claims; by default, call `compare` for each.

        Parameters
        ----------
        data : list of Utterance
            As `check_input` returned it.
        labels : list
            Keys of `models_`.
        utterance_of, label_of : ndarray of shape (n_claims,)
            The position of each claim's utterance in `data`, and of its label in `labels`.

        Returns
        -------
        ndarray of shape (n_claims, n_parts)
        """
        pairs = zip(label_of.tolist(), utterance_of.tolist(), strict=True)
        found = [self.compare(self.models_[labels[n]], data[at]) for n, at in pairs]
        return np.array(found, float).reshape(len(found), len(self.part_names))

    def new_store(self, n_expected: int) -> MutableMapping[Any, Any]:
        """Make an empty `models_`; by default a dict.

        Parameters
        ----------
        n_expected : int
            How many models are about to be added.

        Returns
        -------
        mutable mapping
        """
        return {}

    def check_input(self, X: Any, *, reset: bool) -> Any:
        """Validate a batch, and return it in the form that the other hooks take.

        Parameters
        ----------
        X : sequence of utterances
            What the caller passed.
        reset : bool
            True for the first batch, which later ones must resemble.

        Returns
        -------
        list of Utterance
        """
        return as_utterances(check_features(self, X, reset=reset, allow_silence=True))

    def needs_background(self, earlier_steps: list[Any]) -> bool:
        """Tell whether `fit_background` must come before `enroll`.

        Parameters
        ----------
        earlier_steps : list of fitted transformers
            The steps before this one.

        Returns
        -------
        bool
            By default, whether the class has its own `learn_background`.
        """
        return type(self).learn_background is not SpeakerModel.learn_background

    def set_up(self, data: Any) -> None:
        """Get ready when `enroll` is the first call, without learning anything from its speech.

        Parameters
        ----------
        data : list of Utterance
            The first enrollment speech, as `check_input` returned it.
        """
        if self.needs_background([]):
            raise ValueError(f"{type(self).__name__} has no background; call fit_background first.")

    def restore(self) -> None:
        """Check `stored_attributes` once they are read from a file, and rebuild the others."""

    def keep_for_enrollment(self, utterance: Utterance) -> Utterance:
        """Drop what `make_model` does not read, before an utterance goes into a voiceprint.

        Parameters
        ----------
        utterance : Utterance
            A take, or free speech.

        Returns
        -------
        Utterance
        """
        return utterance

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def fit_background(self, X: Any, speakers: Any = None) -> Self:
        """Forget all models, and learn what they share from the speech of other people.

        Parameters
        ----------
        X : sequence of utterances
            Background speech.
        speakers : array-like of shape (n_utterances,), default=None
            Who speaks in each.

        Returns
        -------
        self
            With nobody enrolled.
        """
        self._learn(self._first_input(X), None if speakers is None else np.asarray(speakers))
        return self

    def with_models(self, models: Mapping[Any, Any]) -> Self:
        """Return a copy with the same settings and background that holds exactly these models.

        Parameters
        ----------
        models : dict
            Entries of ``models_``, from a speaker model with the same background.

        Returns
        -------
        SpeakerModel
        """
        twin = copy.copy(self)
        twin._forget_models()
        if models:
            twin.models_ = self.new_store(len(models))
            twin.models_.update(models)
            twin.classes_ = np.array(sorted(models))
        return twin

    def fit(self, X: Any, y: Any) -> Self:
        """Forget all models, and enroll one for each label.

        Parameters
        ----------
        X : sequence of utterances
            The enrollment speech of all models.
        y : array-like of shape (n_utterances,)
            The model that each utterance belongs to. At least two are needed; see `enroll`.

        Returns
        -------
        self
        """
        data = self._first_input(X)
        labels, positions = self._group(y, len(data))
        if len(labels) < 2:
            raise ValueError(f"y holds 1 class, and `fit` needs two. {_ONE_MODEL_ADVICE}")
        self._learn(data, np.asarray(y).ravel())
        return self._add(data, labels, positions)

    def fit_transform(self, X: Any, y: Any) -> np.ndarray:
        """Fit, then score the enrollment speech itself.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_utterances, n_models)
        """
        return self.fit(X, y).transform(X)

    def enroll(self, X: Any, y: Any) -> Self:
        """Add or replace models, from one upward, and leave the others untouched.

        This never trains a background model, and needs no call to `fit` before it.

        Parameters
        ----------
        X : sequence of utterances
            The enrollment speech.
        y : array-like of shape (n_utterances,)
            The model that each utterance belongs to.

        Returns
        -------
        self
        """
        if hasattr(self, "front_end_"):
            self._validate_params()
            data = self.check_input(X, reset=False)
        else:
            data = self._first_input(X)
            self.set_up(data)
        labels, positions = self._group(y, len(data))
        is_text = labels.dtype.kind in "UO"
        if self.__sklearn_is_fitted__() and is_text != (self.classes_.dtype.kind in "UO"):
            raise ValueError("y mixes text and numbers with the labels already enrolled.")
        return self._add(data, labels, positions)

    def score_parts(self, X: Any, claims: Any = None, utterances: Any = None) -> np.ndarray:
        """Compute the partial scores that the final score combines; `part_names` lists them.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.
        claims, utterances : array-like of shape (n_claims,), default=None
            As for `score_trials`. With no claims, every model is scored.

        Returns
        -------
        ndarray of shape (n_claims, n_parts), or (n_utterances, n_models, n_parts)
        """
        check_is_fitted(self)
        data = self.check_input(X, reset=False)
        check_front_end(data, getattr(self, "front_end_", None))
        if claims is None:
            return self._score_all(data, self.classes_.tolist())
        claims = np.asarray(claims)
        utterance_of = np.arange(len(data)) if utterances is None else np.asarray(utterances)
        if claims.ndim != 1 or claims.shape != utterance_of.shape or not claims.size:
            raise ValueError(
                f"claims must hold one label for each of the {len(utterance_of)} utterances; "
                f"its shape is {claims.shape}."
            )
        if utterances is not None and not (
            utterance_of.dtype.kind in "iu"
            and 0 <= utterance_of.min() <= utterance_of.max() < len(data)
        ):
            raise ValueError(f"utterances must be positions in X, from 0 to {len(data) - 1}.")
        index: dict[Any, int] = {}
        label_of = np.array([index.setdefault(label, len(index)) for label in claims.tolist()])
        for label in index:
            self._check_enrolled(label)
        return self._score(data, list(index), utterance_of.astype(np.int64, copy=False), label_of)

    def name_parts(self, parts: np.ndarray) -> dict[str, np.ndarray]:
        """Split what `score_parts` returned by name, as `combine` and `evidence` take it.

        Parameters
        ----------
        parts : ndarray of shape (..., n_parts)
            Partial scores.

        Returns
        -------
        dict of str to ndarray
        """
        return {name: parts[..., n] for n, name in enumerate(self.part_names)}

    def score_trials(self, X: Any, claims: Any, utterances: Any = None) -> np.ndarray:
        """Score each claim, and no other pair.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.
        claims : array-like of shape (n_claims,)
            The claimed model of each trial.
        utterances : array-like of int of shape (n_claims,), default=None
            The position in X of each trial's utterance, where trials share them. By default
            claim i is about ``X[i]``.

        Returns
        -------
        ndarray of shape (n_claims,)
            Higher means likelier the claimed speaker.
        """
        if claims is None:
            raise ValueError(
                "claims must name a model for each trial; `transform` scores them all."
            )
        return self.combine(self.name_parts(self.score_parts(X, claims, utterances)))

    def transform(self, X: Any) -> np.ndarray:
        """Score every utterance against every model.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances, n_models)
            Columns are in the order of `classes_`.
        """
        return self.combine(self.name_parts(self.score_parts(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Score for closed-set identification.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances, n_models), or (n_utterances,)
            With two models, the second's score less the first's.
        """
        scores = self._closed_set_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Name the best model for each utterance, however poor the match.

        Parameters
        ----------
        X : sequence of utterances
            The test speech.

        Returns
        -------
        ndarray of shape (n_utterances,)
        """
        best = self._closed_set_scores(X).argmax(axis=1)
        return self.classes_[best]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform` after the models.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self)
        return self.classes_.astype(str).astype(object)

    def _closed_set_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if len(self.classes_) < 2:
            raise ValueError(f"`predict` needs two models. {_ONE_MODEL_ADVICE}")
        return self.combine(self.name_parts(self.score_parts(X)))

    def _check_enrolled(self, label: Any) -> None:
        if label not in self.models_:
            raise ValueError(f"No model is enrolled as {label!r}.")

    def _forget_models(self) -> None:
        for name in ("classes_", "models_"):
            self.__dict__.pop(name, None)

    def _first_input(self, X: Any) -> Any:
        self._validate_params()
        if are_enrollment_scores(X) and not self._takes_layer(X):
            raise ValueError(
                f"{type(self).__name__} was given another speaker model's scores, not features. "
                "Only SCHMMPassphraseScorer can follow a speaker model, and only MAPSpeakerModel."
            )
        self._forget_models()
        self.__dict__.pop("front_end_", None)
        return self.check_input(X, reset=True)

    def _takes_layer(self, X: Any) -> bool:
        """Tell whether X is the scores of a speaker model that this one builds on."""
        return False

    def _learn(self, data: Any, speakers: np.ndarray | None) -> None:
        self.learn_background(data, speakers)
        self._adopt_front_end(data)

    def _adopt_front_end(self, data: Any) -> None:
        # Having this attribute, even as None, marks a model whose background is settled.
        self.front_end_ = check_front_end(data, getattr(self, "front_end_", None))

    def _score_all(self, data: Any, labels: list[Any]) -> np.ndarray:
        pairs = np.divmod(np.arange(len(data) * len(labels)), len(labels))
        return self._score(data, labels, *pairs).reshape(len(data), len(labels), -1)

    def _score(
        self, data: Any, labels: list[Any], utterance_of: np.ndarray, label_of: np.ndarray
    ) -> np.ndarray:
        if not isinstance(data, list) or all(map(len, data)):
            return self.score_claims(data, labels, utterance_of, label_of)
        parts = np.full((len(label_of), len(self.part_names)), self.no_speech_score)
        spoken = np.array([len(utterance) > 0 for utterance in data])[utterance_of]
        if spoken.any():
            parts[spoken] = self.score_claims(data, labels, utterance_of[spoken], label_of[spoken])
        return parts

    def _group(self, y: Any, n_utterances: int) -> tuple[np.ndarray, list[np.ndarray]]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = np.asarray(y)
        if labels.ndim == 0:
            raise ValueError("y must be a sequence, with one label for each utterance.")
        if labels.ndim == 1 and labels.dtype.kind in "UO":
            for position, label in enumerate(np.asarray(y, object)):
                if is_missing(label):
                    raise ValueError(f"y has no label for utterance {position}.")
        if labels.ndim != 1 or labels.dtype.kind not in "Uiub":
            labels = column_or_1d(
                check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
            )
        if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: continuous. y must name a model for each utterance."
            )
        if len(labels) != n_utterances:
            raise ValueError(f"y has {len(labels)} labels for {n_utterances} utterances.")
        return group_positions(labels)

    def _add(self, data: Any, labels: np.ndarray, positions: list[np.ndarray]) -> Self:
        self._adopt_front_end(data)
        for position, utterance in enumerate(data if isinstance(data, list) else ()):
            if not (len(utterance) or utterance.free_speech):
                raise UtteranceError(position, "holds no speech, so it cannot be enrolled")
        by_label = dict(zip(labels.tolist(), positions, strict=True))
        made = zip(by_label, self.make_models(data, by_label), strict=True)
        if self.__sklearn_is_fitted__():
            self.models_.update(list(made))  # All are made first, so that an error changes none.
            if len(self.models_) > len(self.classes_):
                self.classes_ = np.union1d(self.classes_, labels)
        else:
            store = self.new_store(len(labels))
            store.update(made)
            self.models_, self.classes_ = store, labels
        return self


# Only now, since scikit-learn wraps these two for `set_output` while the class is being made.
for _name in ("transform", "fit_transform"):
    setattr(SpeakerModel, _name, marking(getattr(SpeakerModel, _name)))
