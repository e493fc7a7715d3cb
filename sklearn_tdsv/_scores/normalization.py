"""Z-, T-, S- and adaptive S-norm around any speaker model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sklearn_tdsv._base.packed import PackedUtterances
from sklearn_tdsv._base.parameters import between, one_of
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import as_items, as_utterances


class _Normalized(NamedTuple):
    """A model, and the mean and spread of the cohort's scores on it."""

    model: Any
    statistics: np.ndarray


class ScoreNormalizer(SpeakerModel):
    """A speaker model whose scores are standardised against a cohort of background speakers.

    Z-norm uses each model's scores on the cohort's utterances, and T-norm each test's scores on
    the cohort's models. S-norm is their mean; adaptive S-norm keeps only the highest cohort
    scores on each side. No other client and no other trial is involved. An utterance with no
    speech scores -1000.

    Parameters
    ----------
    estimator : speaker model
        With its UBM frozen in ``ubm=``, or reaching it from the step before this one.
    cohort : sequence of utterances
        Background speech, after the same steps as X. Each utterance is also one cohort model.
    method : {"z", "t", "s", "as"}, default="as"
        The normalisation.
    n_top : int, default=100
        Cohort scores that adaptive S-norm keeps.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
    estimator_ : speaker model
        With the clients enrolled.

    Examples
    --------
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn_tdsv import MAPSpeakerModel, UBMTransformer
    >>> rng = np.random.default_rng(0)
    >>> cohort = [rng.normal(rng.normal(size=3), size=(100, 3)) for _ in range(30)]
    >>> ubm = FrozenEstimator(UBMTransformer(n_components=4).fit(cohort))
    >>> take, again = rng.normal(1, size=(2, 100, 3))
    >>> model = ScoreNormalizer(MAPSpeakerModel(ubm=ubm), cohort, "s").enroll([take], ["alice"])
    >>> model.score_trials([again], ["alice"]) > 1
    array([ True])
    """

    _parameter_constraints: dict = {
        "estimator": [SpeakerModel],
        "cohort": ["array-like"],
        "method": [one_of("z", "t", "s", "as")],
        "n_top": [between(2, 10**9)],
    }
    stored_attributes = ("background_", "front_end_")

    def __init__(self, estimator: Any, cohort: Any, method: str = "as", n_top: int = 100) -> None:
        self.estimator = estimator
        self.cohort = cohort
        self.method = method
        self.n_top = n_top

    @property
    def part_names(self) -> tuple[str, ...]:  # type: ignore[override]
        """The normalised score, then the parts of `estimator` as they are."""
        return ("normalized", *self.estimator.part_names)

    @property
    def estimator_(self) -> SpeakerModel:
        """The speaker model, with the clients enrolled."""
        return self._holding(list(self.models_))

    @property
    def innermost(self) -> SpeakerModel:
        """The model whose scores are normalised."""
        return getattr(self, "background_", self.estimator).innermost

    def check_input(self, X: Any, *, reset: bool) -> Any:
        """List the utterances; `estimator` checks them further."""
        if isinstance(X, PackedUtterances):
            return X
        return super().check_input(as_items(X), reset=True)

    def needs_background(self, earlier_steps: list[Any]) -> bool:
        """Ask `estimator`."""
        return self.estimator.needs_background(earlier_steps)

    def learn_background(self, data: Any, speakers: np.ndarray | None) -> None:
        """Let `estimator` learn what it lacks from the cohort, and enroll the cohort."""
        # A packed batch brings the UBM of the step before.
        speech = data if isinstance(data, PackedUtterances) else self._spoken_cohort()
        self.background_ = clone(self.estimator).fit_background(speech)
        self.restore()

    def set_up(self, data: Any) -> None:
        """Enroll the cohort, if `estimator` has its background."""
        if not isinstance(data, PackedUtterances):
            super().set_up(data)
        self.learn_background(data, None)

    def restore(self) -> None:
        """Enroll each utterance of the cohort as a model."""
        self._cohort = self._spoken_cohort()
        self._cohort_models = self.background_.with_models({})
        if self.method != "z":
            self._cohort_models.enroll(self._cohort, np.arange(len(self._cohort)))

    def keep_for_enrollment(self, utterance: Utterance) -> Utterance:
        """Ask `estimator`."""
        return self.estimator.keep_for_enrollment(utterance)

    def evidence(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Take the normalised score for the voice, and the rest from `estimator`."""
        return self.background_.evidence(parts) | {"voice": self.combine(parts)}

    def known_tails(self) -> dict[str, np.ndarray]:
        """Ask `estimator` about all but the voice, which has a new scale here."""
        return {
            name: own for name, own in self.background_.known_tails().items() if name != "voice"
        }

    def explain(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Ask `estimator`."""
        return self.background_.explain(parts)

    def make_models(self, data: Any, positions: dict[Any, np.ndarray]) -> list[_Normalized]:
        """Enroll each label in `estimator`, and try the cohort on it."""
        number_of = np.empty(len(data), int)
        for number, own in enumerate(positions.values()):
            number_of[own] = number
        scorer = self.background_.with_models({}).enroll(data, number_of)
        statistics = np.tile([0.0, 1.0], (len(positions), 1))
        if self.method != "t":
            statistics = self._statistics(scorer.transform(self._cohort).T)
        return [_Normalized(scorer.models_[n], own) for n, own in enumerate(statistics)]

    def score_claims(
        self, data: Any, labels: list[Any], utterance_of: np.ndarray, label_of: np.ndarray
    ) -> np.ndarray:
        """Score with `estimator`, and standardise by the model, the test or both."""
        scorer = self._holding(labels)
        parts = scorer.score_parts(data, np.array(labels)[label_of], utterance_of)
        raw, sides = scorer.combine(scorer.name_parts(parts)), []
        if self.method != "t":
            sides.append(np.array([self.models_[label].statistics for label in labels])[label_of])
        if self.method != "z":
            sides.append(self._statistics(self._cohort_models.transform(data))[utterance_of])
        normalized = np.mean([(raw - side[:, 0]) / side[:, 1] for side in sides], axis=0)
        return np.column_stack([normalized, parts])

    def _holding(self, labels: list[Any]) -> SpeakerModel:
        return self.background_.with_models({label: self.models_[label].model for label in labels})

    def _spoken_cohort(self) -> list[Utterance]:
        """Leave out silence, and treat free speech as any other utterance."""
        cohort = [replace(own, free_speech=False) for own in as_utterances(self.cohort) if len(own)]
        if len(cohort) < 2:
            raise ValueError("cohort needs at least two utterances, and better a hundred.")
        return cohort

    def _statistics(self, cohort_scores: np.ndarray) -> np.ndarray:
        """Return the mean and spread of each row."""
        if self.method == "as":
            cohort_scores = np.sort(cohort_scores)[:, -self.n_top :]
        cohort_scores = np.ascontiguousarray(cohort_scores)  # So that any batch sums in one order.
        spread = cohort_scores.std(axis=1)
        return np.column_stack([cohort_scores.mean(axis=1), np.where(spread > 1e-9, spread, 1)])
