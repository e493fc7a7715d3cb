"""The speaker model of the default system: the takes themselves, in the learned spaces."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_tdsv._base.batches import group_positions, split_by_cost
from sklearn_tdsv._base.errors import UtteranceError
from sklearn_tdsv._base.parameters import FRACTION, N_JOBS, NON_NEGATIVE
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.threads import map_items, map_pieces
from sklearn_tdsv._base.utterance import Utterance, check_front_end, takes_among
from sklearn_tdsv._base.validation import check_stored_array
from sklearn_tdsv._template import evidence, matching
from sklearn_tdsv._template.copies import find_copies
from sklearn_tdsv._template.matching import MAX_FRAMES, NO_MATCH, Template
from sklearn_tdsv._template.network import Network, check_network, shipped_networks
from sklearn_tdsv._template.spaces import EmbeddedUtterance, check_embedded
from sklearn_tdsv._template.trajectories import FRAME_SECONDS

MAX_PHRASE_SECONDS = round(MAX_FRAMES * FRAME_SECONDS)
_REPEAT_DIRECTION = 0.05  # Other words fit a take about as badly forwards as backwards.
_SHARED_SOUND = -0.02  # A correction below this shows a sound that both recordings hold.
_CELLS_PER_TASK = 5e6  # Pairs of frames: about 40 ms.


def _shipped() -> dict[str, Network]:
    return {
        name: {part: own.copy() for part, own in shipped_networks()[name].items()}
        for name in evidence.NETWORKS
    }


def _check_length(utterances: list[EmbeddedUtterance], position: int) -> None:
    if len(utterances[position]) > MAX_FRAMES:
        raise UtteranceError(
            position, f"holds over {MAX_PHRASE_SECONDS} s of speech, the limit for a phrase"
        )


def mixed(voice: np.ndarray, phrase: np.ndarray, phrase_weight: float) -> np.ndarray:
    """Give the voice its share of the phrase space, where the manner of speaking shows."""
    return voice + phrase_weight * (phrase - voice)


def _compare_task(
    networks: dict[str, Network], tests: matching.Tests, task: list[tuple[Template, np.ndarray]]
) -> np.ndarray:
    each = [matching.compare(model, tests, chosen) for model, chosen in task]
    copies = [
        find_copies(model, tests, chosen, own)
        for (model, chosen), own in zip(task, each, strict=True)
    ]
    found, (shares, part_margins) = np.concatenate(each), np.hstack(copies)
    correction = np.where(shares, -1, evidence.correction(networks, found))
    more = correction, evidence.words(networks, found, part_margins)
    return np.column_stack([found[:, : len(matching.PARTS)], *more])


class TemplateScorer(SpeakerModel):
    """Score an attempt against the enrolled takes, frame by frame, for the voice and the words.

    It follows `LearnedFeatures` and `CodebookNormalizer`. `score_parts` gives six columns:

    voice
        How near each frame lies to its nearest on the other side, both ways, and along the best
        time warp, in the voice space.
    phrase
        The best take's time warp in the phrase space.
    completeness
        Negative when part of the phrase seems to be missing.
    direction
        Negative when the attempt fits better played backwards.
    correction
        What noise and reverberation took from the score, less what a sound in both recordings
        added to it. Small networks estimate it. It is -1 where that sound is as loud as the speech.
    words
        How sure it is that all the words are there, in order. Another network reads them off the
        worst stretches of the time warp.

    The score is ``min((1 - w) * voice + w * phrase, phrase + phrase_margin)``, so the right voice
    cannot make up for the wrong words. A recording with no speech scores -2.

    `PassphraseVerifier` takes the weighted mean plus `correction` as its voice evidence, and
    `words` as its phrase evidence.

    Parameters
    ----------
    phrase_weight : float, default=0.25
        The w above.
    phrase_margin : float, default=0.06
        How far the score may exceed `phrase`.
    noise_allowance : float, default=0.9
        The share of a positive `correction` that the voice evidence gets. The estimate has its own
        error, so with all of it some impostors score higher in noise than in a quiet room.
    corrected : bool, default=False
        Make the score the voice evidence, as a fusion of voice scores needs it.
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
        "noise_allowance": [FRACTION],
        "corrected": ["boolean"],
        "n_jobs": N_JOBS,
    }
    part_names = (*matching.PARTS, "correction", "words")
    mixing_parameters = ("phrase_weight", "phrase_margin", "noise_allowance", "corrected")
    stored_attributes = ("front_end_", "networks_", "n_phrase_components_")
    no_speech_score = NO_MATCH
    allows_for_enrollment_size = True

    def __init__(
        self,
        phrase_weight: float = 0.25,
        phrase_margin: float = 0.06,
        *,
        noise_allowance: float = 0.9,
        corrected: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.phrase_weight = phrase_weight
        self.phrase_margin = phrase_margin
        self.noise_allowance = noise_allowance
        self.corrected = corrected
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
        utterances, labels = check_embedded(X), list(claims)
        check_front_end(utterances, self.front_end_)
        for label in labels:
            self._check_enrolled(label)
        models = [self.models_[label] for label in labels]
        if len(models) != len(utterances):
            raise ValueError(
                f"claims must hold one label for each of the {len(utterances)} utterances."
            )
        for position in range(len(utterances)):
            _check_length(utterances, position)

        def score(pair: tuple[Template, EmbeddedUtterance]) -> float:
            return matching.compare_free_speech(*pair) if len(pair[1]) else NO_MATCH

        return np.array(
            map_items(score, list(zip(models, utterances, strict=True)), self.n_jobs, 256)
        )

    def repeats_phrase(self, parts: Mapping[str, np.ndarray]) -> np.ndarray:
        """Tell which utterances, given as free speech, are no new evidence.

        They are the pass-phrase once more, or hold a sound that the takes hold too.

        Parameters
        ----------
        parts : dict of str to ndarray
            Their partial scores, by name.

        Returns
        -------
        ndarray of bool
        """
        is_phrase = (parts["phrase"] > 0) | (parts["direction"] > _REPEAT_DIRECTION)
        return is_phrase | self.shares_sound(parts)

    def shares_sound(self, parts: Mapping[str, np.ndarray]) -> np.ndarray:
        """Tell which utterances seem to hold a sound, such as music, that the takes hold too.

        Parameters
        ----------
        parts : dict of str to ndarray
            Their partial scores, by name.

        Returns
        -------
        ndarray of bool
        """
        return parts["correction"] < _SHARED_SOUND

    def with_models(self, models: Mapping[Any, Template]) -> Self:
        """Return a scorer with the same settings that holds exactly these models.

        Parameters
        ----------
        models : dict
            Entries of some scorer's ``models_``, all from one front end.

        Returns
        -------
        TemplateScorer
        """
        scorer = super().with_models(models)
        scorer.networks_ = getattr(self, "networks_", None) or _shipped()
        if models:
            known = getattr(self, "front_end_", None)
            front_ends = {known, *(model.front_end for model in models.values())} - {None}
            if len(front_ends) > 1:
                raise ValueError("These models were enrolled through another front end.")
            scorer.front_end_ = next(iter(front_ends), None)
        return scorer

    def check_input(self, X: Any, *, reset: bool) -> list[EmbeddedUtterance]:
        """Require the columns of `LearnedFeatures`."""
        utterances = check_embedded(X)
        widths = {
            at: own.columns["phrase"].shape[1]
            for at, own in enumerate(utterances)
            if "phrase" in own.columns
        }
        if reset:
            self.networks_, self.n_phrase_components_ = (
                _shipped(),
                next(iter(widths.values()), None),
            )
        for position, width in widths.items():
            if width != (getattr(self, "n_phrase_components_", None) or width):
                raise UtteranceError(position, "has phrase vectors of another length")
        return utterances

    def restore(self) -> None:
        """Check the networks. A model file keeps its own, as its calibration rests on them."""
        for name in evidence.NETWORKS:
            check_network(self.networks_[name], matching.MEASURES)
        check_stored_array(self.networks_["words"]["quantiles"], 3)

    def keep_for_enrollment(self, utterance: Utterance) -> Utterance:
        """Drop the backward frames, and the phrase space of free speech."""
        names = ["voice_commonness"]
        if not utterance.free_speech:
            names += ["phrase", "phrase_commonness", *{"colouration"} & set(utterance.columns)]
        return replace(utterance, columns={name: utterance.columns[name] for name in names})

    def make_models(
        self, data: list[EmbeddedUtterance], positions: dict[Any, np.ndarray]
    ) -> list[Template]:
        """Join the takes of each label."""
        for label, own in positions.items():
            takes_among([data[at] for at in own], label)
            for at in own:
                if not data[at].free_speech:
                    _check_length(data, at)
        speech = [[data[at] for at in own] for own in positions.values()]
        return map_items(matching.make_template, speech, self.n_jobs, 64)

    def score_claims(
        self,
        data: list[EmbeddedUtterance],
        labels: list[Any],
        utterance_of: np.ndarray,
        label_of: np.ndarray,
    ) -> np.ndarray:
        """Compare each model with the utterances that claim it."""
        used, test_of = np.unique(utterance_of, return_inverse=True)
        for at in used.tolist():
            _check_length(data, at)
        tests = matching.join_tests([data[at] for at in used])
        claimed, claims = group_positions(label_of)
        work = [
            (self.models_[labels[n]], test_of[own]) for n, own in zip(claimed, claims, strict=True)
        ]
        lengths = np.diff(tests.forward.offsets)
        costs = (len(model.takes.weights) * lengths[chosen].sum() for model, chosen in work)
        tasks = [work[run] for run in split_by_cost(costs, _CELLS_PER_TASK)]
        found = map_pieces(partial(_compare_task, self.networks_, tests), tasks, self.n_jobs)
        parts = np.empty((len(label_of), len(self.part_names)))
        parts[np.concatenate(claims)] = np.concatenate(list(found))
        return parts

    def evidence(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Correct the voice for the conditions, and take the network's word for the phrase."""
        allowed = np.minimum(parts["correction"], self.noise_allowance * parts["correction"])
        voice = mixed(parts["voice"], parts["phrase"], self.phrase_weight)
        return {"voice": voice + allowed, "phrase": parts["words"]}

    def known_tails(self) -> dict[str, np.ndarray]:
        """Give the tail of near misses, which few backgrounds hold."""
        return {"phrase": self.networks_["words"]["quantiles"].astype(float)}

    def explain(self, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Recognise a phrase that is played backwards, or has a part missing."""
        return {"backwards": parts["direction"] < 0, "incomplete phrase": parts["completeness"] < 0}

    def combine(self, parts: Mapping[str, np.ndarray]) -> np.ndarray:
        """Cap the weighted mean by the phrase's time warp."""
        if self.corrected:
            return self.evidence(parts)["voice"]
        voice = mixed(parts["voice"], parts["phrase"], self.phrase_weight)
        return np.minimum(voice, parts["phrase"] + self.phrase_margin)
