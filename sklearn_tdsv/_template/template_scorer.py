"""The speaker model of the default system: the takes themselves, in the learned spaces."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions, split_by_cost
from sklearn_tdsv._base.parameters import FRACTION, N_JOBS, NON_NEGATIVE
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import map_items, map_pieces
from sklearn_tdsv._template import matching
from sklearn_tdsv._template.learned_features import check_embedded
from sklearn_tdsv._template.matching import MAX_FRAMES, NO_MATCH, EmbeddedUtterance, Template
from sklearn_tdsv._template.trajectories import FRAME_SECONDS

MAX_PHRASE_SECONDS = round(MAX_FRAMES * FRAME_SECONDS)
_CELLS_PER_TASK = 5e6  # Pairs of frames: about 40 ms.


def _check_length(utterance: EmbeddedUtterance, name: str) -> None:
    if len(utterance) > MAX_FRAMES:
        raise ValueError(
            f"{name} holds over {MAX_PHRASE_SECONDS} s of speech, the limit for a phrase."
        )


def _evidence_task(tests: matching.Tests, task: list[tuple[Template, np.ndarray]]) -> np.ndarray:
    return np.concatenate([matching.evidence(model, tests, chosen) for model, chosen in task])


class TemplateScorer(SpeakerModel):
    """Score an attempt against the enrolled takes, frame by frame, for the voice and the words.

    It follows `LearnedFeatures` and `CodebookNormalizer`. `score_parts` gives four columns:

    voice
        How near each frame lies to its nearest on the other side, both ways, and along the best
        time warp, in the voice space.
    phrase
        The best take's time warp in the phrase space.
    completeness
        Negative when part of the phrase seems to be missing.
    direction
        Negative when the attempt fits better played backwards.

    The score is ``min((1 - w) * voice + w * phrase, phrase + phrase_margin)``, so the right voice
    cannot make up for the wrong words. `PassphraseVerifier` also requires the last two parts to
    be positive. A recording with no speech scores -2.

    Parameters
    ----------
    phrase_weight : float, default=0.25
        The w above.
    phrase_margin : float, default=0.06
        How far the score may exceed the phrase evidence.
    n_jobs : int, default=None
        Threads; None takes as many as BLAS may use. The result is the same for any value.

    Attributes
    ----------
    classes_ : ndarray of shape (n_models,)
        The labels, sorted.

    Examples
    --------
    >>> from sklearn_tdsv import PassphraseVerifier
    >>> from sklearn_tdsv.datasets import make_passphrases
    >>> front_end = PassphraseVerifier.pretrained().front_end_
    >>> take, again, other, _ = front_end.transform(make_passphrases(2, 1, n_sessions=2).audio)
    >>> scores = TemplateScorer().enroll([take], ["alice"]).transform([again, other])
    >>> bool(scores[0, 0] > scores[1, 0])
    True
    """

    _parameter_constraints: dict = {
        "phrase_weight": [FRACTION],
        "phrase_margin": [NON_NEGATIVE],
        "n_jobs": N_JOBS,
    }
    _mixing_parameters = ("phrase_weight", "phrase_margin")

    def __init__(
        self, phrase_weight: float = 0.25, phrase_margin: float = 0.06, *, n_jobs: int | None = None
    ) -> None:
        self.phrase_weight = phrase_weight
        self.phrase_margin = phrase_margin
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def score_free_speech(self, X: Any, claims: Any) -> np.ndarray:
        """Score utterances of any words against all the speech of their claimed models.

        Parameters
        ----------
        X : sequence of EmbeddedUtterance
            The test speech.
        claims : array-like of shape (n_utterances,)
            The claimed model of each.

        Returns
        -------
        ndarray of shape (n_utterances,)
        """
        check_is_fitted(self)
        utterances, models = check_embedded(X), [self._model(label) for label in claims]
        if len(models) != len(utterances):
            raise ValueError(
                f"claims must hold one label for each of the {len(utterances)} utterances."
            )
        for position, utterance in enumerate(utterances):
            _check_length(utterance, f"Utterance {position}")

        def score(pair: tuple[Template, EmbeddedUtterance]) -> float:
            return matching.free_evidence(*pair) if len(pair[1]) else NO_MATCH

        return np.array(
            map_items(score, list(zip(models, utterances, strict=True)), self.n_jobs, 256)
        )

    def with_models(self, models: dict[Any, Template]) -> Self:
        """Return a scorer with the same settings that holds exactly these models.

        Parameters
        ----------
        models : dict
            Entries of some scorer's ``models_``.

        Returns
        -------
        TemplateScorer
        """
        scorer = type(self)(self.phrase_weight, self.phrase_margin, n_jobs=self.n_jobs)
        if models:
            scorer.models_, scorer.classes_ = dict(models), np.array(sorted(models))
        return scorer

    def _check_input(self, X: Any, *, reset: bool) -> list[EmbeddedUtterance]:
        return check_embedded(X)

    def _train(
        self, data: list[EmbeddedUtterance], positions: dict[Any, np.ndarray]
    ) -> list[Template]:
        for label, own in positions.items():
            takes = [at for at in own if not data[at].free_speech]
            if not takes:
                raise ValueError(
                    f"Model {label!r} has only free speech; it needs a pass-phrase take."
                )
            for at in takes:
                _check_length(data[at], f"Utterance {at}, a take of {label!r},")
                if not len(data[at]):
                    raise ValueError(f"Utterance {at}, a take of {label!r}, holds no speech.")
        speech = [[data[at] for at in own] for own in positions.values()]
        return map_items(matching.make_template, speech, self.n_jobs, 256)

    def _score(
        self,
        data: list[EmbeddedUtterance],
        models: list[Template],
        utterance_of: np.ndarray,
        model_of: np.ndarray,
    ) -> np.ndarray:
        parts = np.full((len(model_of), 4), NO_MATCH)
        lengths = np.array([len(utterance) for utterance in data])[utterance_of]
        longest = utterance_of[lengths.argmax()]
        _check_length(data[longest], f"Utterance {longest}")
        spoken = np.flatnonzero(lengths)
        if not len(spoken):
            return parts
        used, test_of = np.unique(utterance_of[spoken], return_inverse=True)
        tests = matching.join_tests([data[at] for at in used])
        claimed, claims = group_positions(model_of[spoken])
        work = [(models[model], test_of[own]) for model, own in zip(claimed, claims, strict=True)]
        costs = (
            len(model.takes.weights) * np.diff(tests.spans[chosen]).sum() for model, chosen in work
        )
        tasks = [work[run] for run in split_by_cost(costs, _CELLS_PER_TASK)]
        found = map_pieces(partial(_evidence_task, tests), tasks, self.n_jobs)
        parts[spoken[np.concatenate(claims)]] = np.concatenate(list(found))
        return parts

    def _combine(self, parts: np.ndarray) -> np.ndarray:
        voice, phrase = parts[..., 0], parts[..., 1]
        return np.minimum(
            voice + self.phrase_weight * (phrase - voice), phrase + self.phrase_margin
        )
